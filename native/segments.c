#include "segments.h"

#include <string.h>

/* A map probability is 255 for free, or anything for 8 bits. */
enum { UNSENT_PROBABILITY = 255, PROBABILITY_COST = 8 * COST_ONE_BIT };

typedef struct {
    uint32_t ids[SEGMENTS];
    uint32_t flags[3][2]; /* [context][the stored map is right] */
} MapCounts;

static SegmentMasks *masks_at(const StoredSegments *stored, const Layout *layout,
                              const CodedBlock *coded)
{
    return &stored->map[coded->row / SB_UNITS * layout->sbs_wide + coded->column / SB_UNITS];
}

/* Units outside the grid do no harm: two blocks that share one also share one inside. */
static uint64_t units_of(const CodedBlock *coded)
{
    int wide = num_8x8_blocks_wide_lookup[coded->block.size];
    int high = num_8x8_blocks_high_lookup[coded->block.size];
    uint64_t one_column = in_every_byte(1) >> SB_UNITS * (SB_UNITS - high);
    return one_column * ((1u << wide) - 1)
           << (coded->row % SB_UNITS * SB_UNITS + coded->column % SB_UNITS);
}

static uint8_t lowest_segment(const SegmentMasks *masks, uint64_t units)
{
    uint8_t id = 0;
    while (id < SEGMENTS - 1 && !(masks->units[id] & units))
        id++;
    return id;
}

/* A skipped block's id changes no pixel, so under temporal coding it takes the stored one. */
static bool is_predicted(const CodedBlock *coded)
{
    return coded->block.skip | (coded->block.segment == coded->stored_segment);
}

/* Notes what the stored map predicts for each block, and counts what temporal coding would send.
 * Returns the number of blocks that the map gets wrong. */
static uint32_t predict_ids(Frame *frame, const StoredSegments *stored, MapCounts *counts)
{
    for (Run *run = frame->runs; run < frame->runs + frame->layout->run_count; run++)
        for (CodedBlock *coded = run->blocks; coded < run->blocks + run->block_count; coded++) {
            coded->stored_segment =
                lowest_segment(masks_at(stored, frame->layout, coded), units_of(coded));
            const int row = coded->row, column = coded->column;
            const int context =
                (row > 0 && is_predicted(block_at(frame, row - 1, column))) +
                (column > run->first_column && is_predicted(block_at(frame, row, column - 1)));
            counts->flags[context][is_predicted(coded)]++;
            counts->ids[coded->block.segment] += !is_predicted(coded);
        }
    return counts->flags[0][0] + counts->flags[1][0] + counts->flags[2][0];
}

static int64_t choose_probability(const Lookups *lookups, const uint32_t count[2], uint8_t *chosen)
{
    *chosen = UNSENT_PROBABILITY;
    int64_t unsent_cost = cost_of_counts(lookups, count, UNSENT_PROBABILITY);
    if (!count[1])
        return unsent_cost;
    int ideal = ideal_probability(count);
    int64_t sent_cost = cost_of_counts(lookups, count, ideal) + PROBABILITY_COST;
    if (unsent_cost <= sent_cost)
        return unsent_cost;
    *chosen = (uint8_t)ideal;
    return sent_cost;
}

/* Returns what the map costs with the probabilities chosen. */
static int64_t choose_probabilities(const Lookups *lookups, const MapCounts *counts,
                                    SegmentProbabilities *chosen)
{
    uint32_t branches[SEGMENTS - 1][2] = {{0}};
    for (int id = 0; id < SEGMENTS; id++) {
        const Path *path = &lookups->segment[id];
        for (int i = 0; i < path->length; i++)
            branches[path->steps[i] >> 1][path->steps[i] & 1] += counts->ids[id];
    }
    int64_t cost = 0;
    for (int node = 0; node < SEGMENTS - 1; node++)
        cost += choose_probability(lookups, branches[node], &chosen->tree[node]);
    for (int context = 0; context < 3; context++)
        cost += choose_probability(lookups, counts->flags[context], &chosen->predicted[context]);
    return cost;
}

/* Finds the id that skipped blocks are cheapest with under direct coding. Returns the cost. */
static int64_t plan_direct_coding(const Frame *frame, const Usage *usage, int *skipped_id,
                                  SegmentProbabilities *chosen)
{
    uint32_t skipped = 0;
    for (int kind = 0; kind < REF_KINDS; kind++)
        skipped += usage->references[kind];
    for (int id = 0; id < SEGMENTS; id++)
        skipped -= usage->segments[id];

    int64_t lowest = INT64_MAX;
    for (int id = 0; id < frame->header.segment_count; id++) {
        MapCounts counts = {.ids = {0}};
        memcpy(counts.ids, usage->segments, sizeof counts.ids);
        counts.ids[id] += skipped;
        SegmentProbabilities probabilities;
        int64_t cost = choose_probabilities(frame->lookups, &counts, &probabilities);
        if (cost < lowest) {
            lowest = cost;
            *skipped_id = id;
            *chosen = probabilities;
        }
    }
    return lowest;
}

static void settle_ids(Frame *frame, int skipped_id, StoredSegments *stored)
{
    const Layout *layout = frame->layout;
    if (!frame->measure_only)
        memset(stored->map, 0, (size_t)(layout->sbs_wide * layout->sbs_high) * sizeof *stored->map);
    for (Run *run = frame->runs; run < frame->runs + layout->run_count; run++)
        for (CodedBlock *coded = run->blocks; coded < run->blocks + run->block_count; coded++) {
            Block *block = &coded->block;
            if (block->skip)
                block->segment =
                    frame->plan.segmentation.temporal ? coded->stored_segment : (uint8_t)skipped_id;
            if (!frame->measure_only)
                masks_at(stored, layout, coded)->units[block->segment] |= units_of(coded);
        }
}

static void plan_map(Frame *frame, const Usage *usage, StoredSegments *stored)
{
    Segmentation *plan = &frame->plan.segmentation;
    MapCounts temporal = {.ids = {0}};
    if (stored->has_map && !predict_ids(frame, stored, &temporal))
        return;

    int skipped_id = 0;
    int64_t direct_cost = plan_direct_coding(frame, usage, &skipped_id, &plan->probabilities);
    SegmentProbabilities probabilities;
    if (stored->has_map &&
        choose_probabilities(frame->lookups, &temporal, &probabilities) < direct_cost) {
        plan->temporal = true;
        plan->probabilities = probabilities;
    }
    plan->update_map = stored->has_map = true;
    settle_ids(frame, skipped_id, stored);
}

void vp9w_plan_segments(Frame *frame, const Usage *usage, StoredSegments *stored)
{
    const FrameHeader *header = &frame->header;
    Segmentation *plan = &frame->plan.segmentation;
    StoredSegments next = resets_state(header) ? (StoredSegments){.map = stored->map} : *stored;

    /* Deltas outlast a change of the frame's quantiser, where absolute values would not. */
    *plan = (Segmentation){.enabled = false};
    for (int id = 0; id < header->segment_count; id++) {
        int delta = header->segment_qindex[id] - header->qindex;
        if (usage->segments[id]) {
            plan->enabled |= delta != 0;
            plan->update_data |= delta != next.qindex_deltas[id];
        }
        if (usage->segments[id] || !header->error_resilient)
            plan->qindex_deltas[id] = (int16_t)delta;
    }
    if (plan->enabled) {
        if (plan->update_data)
            memcpy(next.qindex_deltas, plan->qindex_deltas, sizeof next.qindex_deltas);
        plan_map(frame, usage, &next);
    }
    if (!frame->measure_only)
        *stored = next;
}

Symbol *vp9w_put_segment(Symbol *out, const Frame *frame, const CodedBlock *coded,
                         const CodedBlock *above, const CodedBlock *left)
{
    const bool temporal = frame->plan.segmentation.temporal;
    const int context = is_predicted(above) + is_predicted(left);
    out = put_symbol_if(temporal, out, SYMBOL(segment_predicted[context][is_predicted(coded)]));
    return put_symbol_if(!(temporal & is_predicted(coded)), out,
                         SYMBOL(segment[coded->block.segment]));
}
