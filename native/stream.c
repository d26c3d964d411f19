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

static int context_index(const FrameHeader *header) { return header->is_key ? 0 : header->context; }

static void reset(FrameContext contexts[FRAME_CONTEXTS])
{
    for (int i = 0; i < FRAME_CONTEXTS; i++)
        vp9w_default_context(&contexts[i]);
}

static void inherit(FrameContext *context, const FrameContext *saved, bool is_reset)
{
    if (is_reset)
        vp9w_default_context(context);
    else
        *context = *saved;
}

void vp9w_inherit_model(Stream *stream, Frame *frame)
{
    const FrameHeader *header = &frame->header;
    if (!has_failed(frame) && !header->is_key && !stream->has_key_frame)
        frame->fault.status = VP9W_NEEDS_KEY_FRAME;
    if (!frame->fault.status && !vp9w_reserve_packet(frame))
        frame->fault.status = VP9W_NO_RESOURCES;
    if (!frame->measure_only)
        stream->has_key_frame = !frame->fault.status;
    if (frame->fault.status)
        return;

    inherit(&frame->inherited, &stream->contexts[context_index(header)], resets_state(header));
    inherit(&frame->statistics, &stream->statistics[context_index(header)], header->is_key);
    frame->follows_key = stream->follows_key;
    frame->model.context = frame->inherited;
    frame->model.segment = frame->plan.segmentation.probabilities;
    vp9w_fill_constants(&frame->model);
    if (frame->measure_only)
        return;

    if (resets_state(header))
        reset(stream->contexts);
    if (header->is_key)
        reset(stream->statistics);
    stream->follows_key = header->is_key;
}

/* Adds up the runs' tallies of one part. Returns the new end. */
static Tally *sum_tallies(Tally *out, const Frame *frame, int part)
{
    _Static_assert(SYMBOLS - TOKEN_SYMBOLS <= TOKENS_PER_TX, "no part may have more symbols");
    uint32_t counts[TOKENS_PER_TX] = {0};
    for (const Run *run = frame->runs; run < frame->runs + frame->layout->run_count; run++) {
        const Tally *tallies = run->tallies.data;
        for (size_t i = run->tally_bounds[part]; i < run->tally_bounds[part + 1]; i++)
            counts[tallies[i].symbol - first_symbol_of(part)] += tallies[i].count;
    }
    return vp9w_list_tallies(out, counts, part, frame->layout->has_avx2);
}

static void add_implied_partitions(Counts *totals, const Frame *frame)
{
    for (const Run *run = frame->runs; run < frame->runs + frame->layout->run_count; run++)
        add((uint32_t *)totals + 2 * SLOT(context.partition), run->implied_partitions,
            sizeof run->implied_partitions / sizeof(uint32_t));
}

static void copy_part(FrameContext *to, const FrameContext *from, int part)
{
    const Slots slots = slots_in(part);
    memcpy((uint8_t *)to + slots.first, (const uint8_t *)from + slots.first,
           slots.end - slots.first);
}

/* Does to the saved context what decoders do. */
static void save_part(FrameContext *saved, const Frame *frame, const Counts *counts, int part)
{
    const FrameHeader *header = &frame->header;
    const FrameContext *updated = &frame->model.context;
    if (header->error_resilient)
        return;
    if (header->frame_parallel) {
        copy_part(saved, updated, part);
        return;
    }
    /* Adaptation starts from the saved probabilities, so only those that a key frame does not
     * adapt keep their forward updates. */
    vp9w_adapt(saved, counts, part, header->is_key, frame->follows_key);
    if (header->is_key && part == MODE_PART)
        copy_part(saved, updated, part);
}

void vp9w_model_part(Stream *stream, Frame *frame, int part)
{
    Tally tallies[TOKENS_PER_TX];
    const Tally *end = sum_tallies(tallies, frame, part);
    Counts counts = {{{0}}};
    vp9w_count_bins(&counts, frame->lookups, tallies, end);
    vp9w_update(&frame->model.context, frame->lookups, &counts, part);
    if (part == MODE_PART)
        add_implied_partitions(&counts, frame);
    else
        vp9w_derive_tails(&frame->model, part);
    vp9w_spell_tallies(frame->spellings, frame->lookups, &frame->model, tallies, end);

    vp9w_adapt(&frame->statistics, &counts, part, frame->header.is_key, frame->follows_key);
    if (frame->measure_only)
        return;
    const int index = context_index(&frame->header);
    copy_part(&stream->statistics[index], &frame->statistics, part);
    save_part(&stream->contexts[index], frame, &counts, part);
}
