#include "stream.h"

#include <string.h>

#include "packet.h"
#include "updates.h"

static void add(uint32_t *restrict totals, const uint32_t *restrict counts, size_t length)
{
    for (size_t i = 0; i < length; i++)
        totals[i] += counts[i];
}

static void plan_filter(Plan *plan, const Usage *usage)
{
    int filters_used = 0;
    plan->filter = FILTER_REGULAR;
    for (int filter = 0; filter < FILTERS; filter++) {
        filters_used += usage->filters[filter] > 0;
        if (usage->filters[filter] > usage->filters[plan->filter])
            plan->filter = filter;
    }
    plan->switchable_filter = filters_used > 1;
}

static ReferenceMode reference_mode_for(const Usage *usage)
{
    const uint32_t *uses = usage->references;
    if (!uses[REF_LAST_ALTREF] && !uses[REF_GOLDEN_ALTREF])
        return SINGLE_REFERENCE;
    return uses[REF_LAST] || uses[REF_GOLDEN] || uses[REF_ALTREF] ? REFERENCE_MODE_SELECT
                                                                  : COMPOUND_REFERENCE;
}

void vp9w_plan_frame(Stream *stream, Frame *frame)
{
    if (has_failed(frame))
        return;
    Usage usage = {.filters = {0}};
    for (const Run *run = frame->runs; run < frame->runs + frame->layout->run_count; run++) {
        add(usage.filters, run->usage.filters, FILTERS);
        add(usage.references, run->usage.references, REF_KINDS);
        add(usage.segments, run->usage.segments, SEGMENTS);
    }
    plan_filter(&frame->plan, &usage);
    frame->plan.reference_mode = reference_mode_for(&usage);
    vp9w_plan_segments(frame, &usage, &stream->segments);
}

/* Returns the number of tallies. */
static size_t sum_tallies(Stream *stream, const Frame *frame)
{
    for (const Run *run = frame->runs; run < frame->runs + frame->layout->run_count; run++) {
        const Tally *tallies = run->tallies.data;
        for (size_t i = 0; i < run->tally_count; i++)
            stream->symbol_counts.of[tallies[i].symbol] += tallies[i].count;
    }
    return vp9w_take_tallies(stream->tallies, &stream->symbol_counts, frame->layout->has_avx2);
}

/* Updates the frame's model, writes both headers, and spells the symbols. */
static void settle_model(Stream *stream, Frame *frame)
{
    const size_t tally_count = sum_tallies(stream, frame);
    memset(&stream->counts, 0, sizeof stream->counts);
    vp9w_count_bins(&stream->counts, frame->lookups, stream->tallies, tally_count);
    vp9w_write_compressed_header(frame, &stream->counts);
    vp9w_write_uncompressed_header(frame);
    vp9w_complete_model(&frame->model);
    vp9w_list_chances(slots_of(&frame->model), sizeof(Model), stream->chances);
    vp9w_spell_symbols(frame->spellings, frame->lookups, stream->chances, stream->tallies,
                       tally_count);
}

static void add_implied_partitions(Counts *totals, const Frame *frame)
{
    for (const Run *run = frame->runs; run < frame->runs + frame->layout->run_count; run++)
        add((uint32_t *)totals + 2 * SLOT(context.partition), run->implied_partitions,
            sizeof run->implied_partitions / sizeof(uint32_t));
}

static void reset(FrameContext contexts[FRAME_CONTEXTS])
{
    for (int i = 0; i < FRAME_CONTEXTS; i++)
        vp9w_default_context(&contexts[i]);
}

/* Does to the saved contexts what decoders do. */
static void save_context(Stream *stream, const Frame *frame, FrameContext *saved)
{
    const FrameHeader *header = &frame->header;
    const FrameContext *updated = &frame->model.context;
    if (resets_state(header))
        reset(stream->contexts);
    if (header->error_resilient)
        return;
    if (header->frame_parallel) {
        *saved = *updated;
        return;
    }
    /* Adaptation starts from the saved probabilities, so only those that a key frame does not
     * adapt keep their forward updates. */
    vp9w_adapt(saved, &stream->counts, header->is_key, stream->follows_key);
    if (header->is_key) {
        memcpy(saved->tx_size, updated->tx_size, sizeof saved->tx_size);
        memcpy(saved->skip, updated->skip, sizeof saved->skip);
    }
}

void vp9w_model_frame(Stream *stream, Frame *frame)
{
    const FrameHeader *header = &frame->header;
    if (!has_failed(frame) && !header->is_key && !stream->has_key_frame)
        frame->fault.status = VP9W_NEEDS_KEY_FRAME;
    if (!frame->fault.status && !vp9w_reserve_packet(frame))
        frame->fault.status = VP9W_NO_RESOURCES;
    if (!frame->is_trial)
        stream->has_key_frame = !frame->fault.status;
    if (frame->fault.status)
        return;

    const int index = header->is_key ? 0 : header->context;
    if (resets_state(header))
        vp9w_default_context(&frame->model.context);
    else
        frame->model.context = stream->contexts[index];
    frame->model.segment = frame->plan.segmentation.probabilities;
    settle_model(stream, frame);

    add_implied_partitions(&stream->counts, frame);
    if (header->is_key)
        vp9w_default_context(&frame->statistics);
    else
        frame->statistics = stream->statistics[index];
    vp9w_adapt(&frame->statistics, &stream->counts, header->is_key, stream->follows_key);
    if (frame->is_trial)
        return;

    save_context(stream, frame, &stream->contexts[index]);
    if (header->is_key)
        reset(stream->statistics);
    stream->statistics[index] = frame->statistics;
    stream->follows_key = header->is_key;
}
