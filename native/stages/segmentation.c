#include "stages/segmentation.h"

#include <string.h>

/* A map probability of 255 is not sent, and any other costs 8 bits. */
enum { UNSENT_PROBABILITY = 255, PROBABILITY_COST = 8 * COST_ONE_BIT };

typedef struct {
    uint32_t ids[SEGMENTS];
    uint32_t flags[3][2]; /* [context][the stored map is right] */
} MapCounts;

static SegmentMasks *masks_at(const StoredSegments *stored, const Layout *layout,
                              const CodedBlock *coded)
{
    return &stored->map[coded->mi_row / SB_UNITS * layout->sbs_wide + coded->mi_col / SB_UNITS];
}

/* A bit for each of the block's units. Those outside the grid do no harm: two blocks that overlap
 * there also overlap inside. */
static uint64_t units_of(const CodedBlock *coded)
{
    int wide = num_8x8_blocks_wide_lookup[coded->block.size];
    int high = num_8x8_blocks_high_lookup[coded->block.size];
    uint64_t one_column = in_every_byte(1) >> SB_UNITS * (SB_UNITS - high);
    return one_column * ((1u << wide) - 1)
           << (coded->mi_row % SB_UNITS * SB_UNITS + coded->mi_col % SB_UNITS);
}

static uint8_t lowest_segment(const SegmentMasks *masks, uint64_t units)
{
    uint8_t id = 0;
    while (id < SEGMENTS - 1 && !(masks->units[id] & units))
        id++;
    return id;
}

/* Notes what the stored map predicts for each block, and counts what temporal coding would send.
 * Returns the number of blocks that the map gets wrong. */
static uint32_t predict_ids(WriterFrame *frame, const StoredSegments *stored, MapCounts *counts)
{
    for (Slice *slice = frame->slices; slice < frame->slices + frame->layout->slice_count; slice++)
        for (CodedBlock *coded = slice->blocks; coded < slice->blocks + slice->block_count;
             coded++) {
            coded->stored_segment =
                lowest_segment(masks_at(stored, frame->layout, coded), units_of(coded));
            const int row = coded->mi_row, column = coded->mi_col;
            const int context =
                (row > 0 && is_predicted(block_at(frame, row - 1, column))) +
                (column > slice->mi_col_start && is_predicted(block_at(frame, row, column - 1)));
            counts->flags[context][is_predicted(coded)]++;
            counts->ids[coded->block.segment] += !is_predicted(coded);
        }
    return counts->flags[0][0] + counts->flags[1][0] + counts->flags[2][0];
}

static int64_t choose_probability(const EntropyTables *tables, const uint32_t count[2],
                                  uint8_t *chosen)
{
    *chosen = UNSENT_PROBABILITY;
    int64_t unsent_cost = cost_of_counts(&tables->costs, count, UNSENT_PROBABILITY);
    if (!count[1])
        return unsent_cost;
    int ideal = ideal_probability(count);
    int64_t sent_cost = cost_of_counts(&tables->costs, count, ideal) + PROBABILITY_COST;
    if (unsent_cost <= sent_cost)
        return unsent_cost;
    *chosen = (uint8_t)ideal;
    return sent_cost;
}

/* Returns what the map costs with the probabilities chosen. */
static int64_t choose_probabilities(const EntropyTables *tables, const MapCounts *counts,
                                    SegmentProbabilities *chosen)
{
    uint32_t branches[SEGMENTS - 1][2] = {{0}};
    for (int id = 0; id < SEGMENTS; id++) {
        const TreePath *path = &tables->trees.segment[id];
        for (int i = 0; i < path->length; i++)
            branches[path->steps[i] >> 1][path->steps[i] & 1] += counts->ids[id];
    }
    int64_t cost = 0;
    for (int node = 0; node < SEGMENTS - 1; node++)
        cost += choose_probability(tables, branches[node], &chosen->tree[node]);
    for (int context = 0; context < 3; context++)
        cost += choose_probability(tables, counts->flags[context], &chosen->predicted[context]);
    return cost;
}

/* Finds the id that skipped blocks are cheapest with under direct coding. Returns the cost. */
static int64_t choose_direct_coding(const WriterFrame *frame, const Usage *usage, int *skipped_id,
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
        int64_t cost = choose_probabilities(frame->tables, &counts, &probabilities);
        if (cost < lowest) {
            lowest = cost;
            *skipped_id = id;
            *chosen = probabilities;
        }
    }
    return lowest;
}

static void settle_ids(WriterFrame *frame, int skipped_id, StoredSegments *stored)
{
    const Layout *layout = frame->layout;
    if (!frame->measure_only)
        memset(stored->map, 0, superblock_count(layout) * sizeof *stored->map);
    for (Slice *slice = frame->slices; slice < frame->slices + layout->slice_count; slice++)
        for (CodedBlock *coded = slice->blocks; coded < slice->blocks + slice->block_count;
             coded++) {
            Block *block = &coded->block;
            if (block->skip)
                block->segment = frame->choices.segmentation.temporal ? coded->stored_segment
                                                                      : (uint8_t)skipped_id;
            if (!frame->measure_only)
                masks_at(stored, layout, coded)->units[block->segment] |= units_of(coded);
        }
}

static void choose_map(WriterFrame *frame, const Usage *usage, StoredSegments *stored)
{
    Segmentation *segmentation = &frame->choices.segmentation;
    MapCounts temporal = {.ids = {0}};
    if (stored->has_map && !predict_ids(frame, stored, &temporal))
        return;

    int skipped_id = 0;
    int64_t direct_cost =
        choose_direct_coding(frame, usage, &skipped_id, &segmentation->probabilities);
    SegmentProbabilities probabilities;
    if (stored->has_map &&
        choose_probabilities(frame->tables, &temporal, &probabilities) < direct_cost) {
        segmentation->temporal = true;
        segmentation->probabilities = probabilities;
    }
    segmentation->update_map = stored->has_map = true;
    settle_ids(frame, skipped_id, stored);
}

void vp9w_choose_segmentation(WriterFrame *frame, const Usage *usage, StoredSegments *stored)
{
    const FrameHeader *header = &frame->header;
    Segmentation *segmentation = &frame->choices.segmentation;
    StoredSegments next = resets_state(header) ? (StoredSegments){.map = stored->map} : *stored;

    /* Deltas, unlike absolute values, often need no update when the frame's quantiser changes. */
    *segmentation = (Segmentation){.enabled = false};
    for (int id = 0; id < header->segment_count; id++) {
        int delta = header->segment_qindex[id] - header->qindex;
        if (usage->segments[id]) {
            segmentation->enabled |= delta != 0;
            segmentation->update_data |= delta != next.qindex_deltas[id];
        }
        if (usage->segments[id] || !header->error_resilient)
            segmentation->qindex_deltas[id] = (int16_t)delta;
    }
    if (segmentation->enabled) {
        if (segmentation->update_data)
            memcpy(next.qindex_deltas, segmentation->qindex_deltas, sizeof next.qindex_deltas);
        choose_map(frame, usage, &next);
    }
    if (!frame->measure_only)
        *stored = next;
}
