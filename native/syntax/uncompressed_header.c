#include "syntax/uncompressed_header.h"

#include <string.h>

enum { FRAME_MARKER = 2, SYNC_CODE = 0x498342, COLOR_SPACE_RGB = 7, SLOTS = 8 };

typedef struct {
    uint8_t *bytes; /* zeroed beforehand */
    size_t count;
} Bits;

static bool within(int32_t value, int32_t low, int32_t high)
{
    return low <= value && value <= high;
}

static bool all_within(const int32_t *values, int count, int32_t low, int32_t high)
{
    for (int i = 0; i < count; i++)
        if (!within(values[i], low, high))
            return false;
    return true;
}

bool vp9w_header_is_valid(const FrameHeader *header, PixelFormat format)
{
    if (header->color_space == COLOR_SPACE_RGB && (format.subsampling_x || format.subsampling_y))
        return false;
    if (header->is_key && !header->is_shown)
        return false;
    if (is_lossless(header) && header->segment_count)
        return false;
    if (header->altref_sign_bias && header->error_resilient)
        return false;
    return within(header->qindex, 0, 255) && within(header->filter_level, 0, 63) &&
           within(header->sharpness, 0, 7) &&
           all_within(header->reference_slots, REFERENCES, 0, SLOTS - 1) &&
           within(header->refresh_mask, 0, (1 << SLOTS) - 1) &&
           within(header->context, 0, FRAME_CONTEXTS - 1) &&
           within(header->segment_count, 0, SEGMENTS) &&
           all_within(header->segment_qindex, header->segment_count, 1, 255) &&
           within(header->color_space, 0, COLOR_SPACE_RGB);
}

static void put(Bits *bits, int value, int length)
{
    for (; length--; bits->count++)
        bits->bytes[bits->count / 8] |= (uint8_t)((value >> length & 1) << (7 - bits->count % 8));
}

/* Returns the flag, for the fields that depend on it. */
static bool put_flag(Bits *bits, bool flag)
{
    put(bits, flag, 1);
    return flag;
}

static void put_signed(Bits *bits, int value, int length)
{
    put(bits, abs(value), length);
    put_flag(bits, value < 0);
}

static bool is_deep(PixelFormat format) { return format.bit_depth > 8; }
static bool is_420(PixelFormat format) { return format.subsampling_x && format.subsampling_y; }

/* Its low bit comes first, and profile 3 has a reserved bit. */
static void put_profile(Bits *bits, PixelFormat format)
{
    put_flag(bits, !is_420(format));
    put_flag(bits, is_deep(format));
    if (is_deep(format) && !is_420(format))
        put_flag(bits, false);
}

static void put_color_config(Bits *bits, const FrameHeader *header, PixelFormat format)
{
    if (is_deep(format))
        put_flag(bits, format.bit_depth == 12);
    put(bits, header->color_space, 3);
    if (header->color_space != COLOR_SPACE_RGB)
        put_flag(bits, header->full_range);
    if (header->color_space != COLOR_SPACE_RGB && !is_420(format)) {
        put_flag(bits, format.subsampling_x);
        put_flag(bits, format.subsampling_y);
    }
    if (!is_420(format))
        put_flag(bits, false); /* reserved */
}

static void put_key_frame_setup(Bits *bits, const WriterFrame *frame)
{
    put(bits, SYNC_CODE, 24);
    put_color_config(bits, &frame->header, frame->layout->pixel_format);
    put(bits, frame->layout->width - 1, 16);
    put(bits, frame->layout->height - 1, 16);
    put_flag(bits, false); /* render_and_frame_size_different */
}

static void put_inter_frame_setup(Bits *bits, const WriterFrame *frame)
{
    const FrameHeader *header = &frame->header;
    if (!header->is_shown)
        put_flag(bits, false); /* intra_only */
    if (!header->error_resilient)
        put(bits, 0, 2); /* reset_frame_context */
    put(bits, header->refresh_mask, SLOTS);
    for (int reference = REF_LAST; reference <= REF_ALTREF; reference++) {
        put(bits, header->reference_slots[reference - REF_LAST], 3);
        put_flag(bits, header->altref_sign_bias && reference == REF_ALTREF); /* sign bias */
    }
    put_flag(bits, true);  /* the size is LAST's */
    put_flag(bits, false); /* render_and_frame_size_different */
    put_flag(bits, false); /* allow_high_precision_mv */
    if (!put_flag(bits, frame->choices.switchable_filter))
        put(bits, literal_to_type[frame->choices.filter], 2); /* the table is its own inverse */
}

static void put_loop_filter(Bits *bits, const FrameHeader *header)
{
    put(bits, header->filter_level, 6);
    put(bits, header->sharpness, 3);
    put_flag(bits, false); /* no deltas by reference or mode */
}

static void put_quantiser(Bits *bits, const FrameHeader *header)
{
    put(bits, header->qindex, 8);
    put(bits, 0, 3); /* no deltas for luma DC, chroma DC or chroma AC */
}

static void put_map_probabilities(Bits *bits, const uint8_t *probabilities, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (put_flag(bits, probabilities[i] != 255))
            put(bits, probabilities[i], 8);
}

static void put_segmentation(Bits *bits, const Segmentation *segmentation)
{
    const SegmentProbabilities *probabilities = &segmentation->probabilities;
    if (!put_flag(bits, segmentation->enabled))
        return;
    if (put_flag(bits, segmentation->update_map)) {
        put_map_probabilities(bits, probabilities->tree, sizeof probabilities->tree);
        if (put_flag(bits, segmentation->temporal))
            put_map_probabilities(bits, probabilities->predicted, sizeof probabilities->predicted);
    }
    if (!put_flag(bits, segmentation->update_data))
        return;
    put_flag(bits, false); /* the values are deltas */
    for (int id = 0; id < SEGMENTS; id++) {
        if (put_flag(bits, segmentation->qindex_deltas[id] != 0))
            put_signed(bits, segmentation->qindex_deltas[id], 8);
        put(bits, 0, 3); /* no filter, reference or skip feature */
    }
}

static void put_tiles(Bits *bits, const Layout *layout)
{
    for (int log2 = layout->min_log2_tiles; log2 < layout->max_log2_tiles; log2++)
        if (!put_flag(bits, log2 < layout->log2_tiles))
            break;
    put_flag(bits, false); /* one row of tiles */
}

void vp9w_write_uncompressed_header(WriterFrame *frame)
{
    const FrameHeader *header = &frame->header;
    memset(frame->uncompressed_header, 0, sizeof frame->uncompressed_header);
    Bits bits = {frame->uncompressed_header, 0};

    put(&bits, FRAME_MARKER, 2);
    put_profile(&bits, frame->layout->pixel_format);
    put_flag(&bits, false); /* show_existing_frame */
    put_flag(&bits, !header->is_key);
    put_flag(&bits, header->is_shown);
    put_flag(&bits, header->error_resilient);
    if (header->is_key)
        put_key_frame_setup(&bits, frame);
    else
        put_inter_frame_setup(&bits, frame);
    if (!header->error_resilient) {
        put_flag(&bits, true); /* refresh_frame_context */
        put_flag(&bits, header->frame_parallel);
    }
    put(&bits, resets_state(header) ? 0 : header->context, 2);
    put_loop_filter(&bits, header);
    put_quantiser(&bits, header);
    put_segmentation(&bits, &frame->choices.segmentation);
    put_tiles(&bits, frame->layout);
    put(&bits, (int)frame->compressed_size, 16);

    frame->uncompressed_size = (bits.count + 7) / 8;
}
