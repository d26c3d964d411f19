#include "stages/model.h"

#include <string.h>

#include "entropy/updates.h"
#include "stages/assemble.h"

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

void vp9w_inherit_model(StoredContexts *stored, WriterFrame *frame)
{
    const FrameHeader *header = &frame->header;
    if (!has_failed(frame) && !header->is_key && !stored->has_key_frame)
        frame->fault.status = VP9W_NEEDS_KEY_FRAME;
    if (!frame->fault.status && !vp9w_reserve_packet(frame))
        frame->fault.status = VP9W_NO_RESOURCES;
    if (!frame->measure_only)
        stored->has_key_frame = !frame->fault.status;
    if (frame->fault.status)
        return;

    inherit(&frame->inherited, &stored->contexts[context_index(header)], resets_state(header));
    inherit(&frame->statistics, &stored->statistics[context_index(header)], header->is_key);
    frame->follows_key = stored->follows_key;
    frame->model.context = frame->inherited;
    frame->model.segment = frame->choices.segmentation.probabilities;
    vp9w_fill_constants(&frame->model);
    if (frame->measure_only)
        return;

    if (resets_state(header))
        reset(stored->contexts);
    if (header->is_key)
        reset(stored->statistics);
    stored->follows_key = header->is_key;
}

/* Adds up the slices' tallies of one part. Returns the new end. */
static Tally *sum_tallies(Tally *out, const WriterFrame *frame, int part)
{
    _Static_assert(SYMBOLS - TOKEN_SYMBOLS <= TOKENS_PER_TX, "no part may have more symbols");
    uint32_t counts[TOKENS_PER_TX] = {0};
    for (const Slice *slice = frame->slices; slice < frame->slices + frame->layout->slice_count;
         slice++) {
        const Tally *tallies = slice->tallies.data;
        for (size_t i = slice->tally_bounds[part]; i < slice->tally_bounds[part + 1]; i++)
            counts[tallies[i].symbol - first_symbol_of(part)] += tallies[i].count;
    }
    return vp9w_list_tallies(out, counts, part, frame->layout->has_avx2);
}

static void add_implied_partitions(Counts *totals, const WriterFrame *frame)
{
    for (const Slice *slice = frame->slices; slice < frame->slices + frame->layout->slice_count;
         slice++)
        add_counts((uint32_t *)totals + 2 * PROB_INDEX(context.partition),
                   slice->implied_partitions, sizeof slice->implied_partitions / sizeof(uint32_t));
}

static void copy_part(FrameContext *to, const FrameContext *from, int part)
{
    const ProbRange range = prob_range_of(part);
    memcpy((uint8_t *)to + range.first, (const uint8_t *)from + range.first,
           range.end - range.first);
}

/* Does to the saved context what decoders do. */
static void save_part(FrameContext *saved, const WriterFrame *frame, const Counts *counts, int part)
{
    const FrameHeader *header = &frame->header;
    const FrameContext *updated = &frame->model.context;
    if (header->error_resilient)
        return;
    if (header->frame_parallel) {
        copy_part(saved, updated, part);
        return;
    }
    /* Adaptation starts from the saved probabilities, not the updated ones. A key frame does not
     * adapt its mode probabilities, and saves them as updated. */
    vp9w_adapt(saved, counts, part, header->is_key, frame->follows_key);
    if (header->is_key && part == MODE_PART)
        copy_part(saved, updated, part);
}

void vp9w_model_part(StoredContexts *stored, WriterFrame *frame, int part)
{
    Tally tallies[TOKENS_PER_TX];
    const Tally *end = sum_tallies(tallies, frame, part);
    Counts counts = {{{0}}};
    vp9w_count_bins(&counts, &frame->tables->binarisation, tallies, end);
    vp9w_update(&frame->model.context, &frame->tables->costs, &counts, part);
    if (part == MODE_PART)
        add_implied_partitions(&counts, frame);
    else
        vp9w_derive_tails(&frame->model, part);
    vp9w_resolve_symbols(frame->symbol_bools, &frame->tables->binarisation, &frame->model, tallies,
                         end);

    vp9w_adapt(&frame->statistics, &counts, part, frame->header.is_key, frame->follows_key);
    if (frame->measure_only)
        return;
    const int index = context_index(&frame->header);
    copy_part(&stored->statistics[index], &frame->statistics, part);
    save_part(&stored->contexts[index], frame, &counts, part);
}
