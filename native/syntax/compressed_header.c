#include "syntax/compressed_header.h"

#include <string.h>

#include "entropy/deltas.h"

enum { TX_MODE_SELECT = 4 };

typedef struct {
    const uint8_t *old, *new; /* by index */
    CodedBool *out;
} HeaderWriter;

/* Most significant bit first. */
static void put_bits(HeaderWriter *writer, int value, int bits)
{
    while (bits--)
        *writer->out++ = vp9w_coded_bool(EVEN_ODDS, value >> bits & 1);
}

/* Returns whether the probability has an update, which must follow. */
static bool put_flag(HeaderWriter *writer, unsigned prob_index)
{
    const bool is_updated = writer->new[prob_index] != writer->old[prob_index];
    *writer->out++ = vp9w_coded_bool(UPDATE_PROBABILITY, is_updated);
    return is_updated;
}

static void put_updates(HeaderWriter *writer, unsigned first, unsigned count)
{
    for (unsigned prob_index = first; prob_index < first + count; prob_index++)
        if (put_flag(writer, prob_index)) {
            const Delta delta = delta_between(writer->old[prob_index], writer->new[prob_index]);
            put_bits(writer, delta.value, delta.bits);
        }
}

#define PUT_UPDATES(writer, member)                                                                \
    put_updates(writer, PROB_INDEX(context.member), sizeof((FrameContext *)0)->member)

static void put_coefficients(HeaderWriter *writer, int tx_size)
{
    const ProbRange range = prob_range_of(tx_size);
    const bool has_updates =
        memcmp(writer->old + range.first, writer->new + range.first, range.end - range.first) != 0;
    put_bits(writer, has_updates, 1);
    for (int set = 0; has_updates && set < COEF_SETS_PER_TX; set++)
        if (coef_set_exists(set))
            PUT_UPDATES(writer, coef[tx_size * COEF_SETS_PER_TX + set]);
}

static void put_transforms(HeaderWriter *writer, bool lossless)
{
    if (!lossless) {
        put_bits(writer, 3, 2);
        put_bits(writer, TX_MODE_SELECT - 3, 1);
        for (unsigned largest = TX_8X8; largest < TX_SIZES; largest++)
            for (int context = 0; context < 2; context++)
                put_updates(writer, PROB_INDEX(context.tx_size[largest][context]), largest);
    }
    for (int tx_size = TX_4X4; tx_size <= (lossless ? TX_4X4 : TX_32X32); tx_size++)
        put_coefficients(writer, tx_size);
}

static void put_inter_symbols(HeaderWriter *writer, const WriterFrame *frame)
{
    const ReferenceMode mode = frame->choices.reference_mode;
    PUT_UPDATES(writer, inter_mode);
    if (frame->choices.switchable_filter)
        PUT_UPDATES(writer, filter);
    PUT_UPDATES(writer, is_inter);
    if (frame->header.altref_sign_bias) {
        put_bits(writer, mode != SINGLE_REFERENCE, 1);
        if (mode != SINGLE_REFERENCE)
            put_bits(writer, mode == REFERENCE_MODE_SELECT, 1);
    }
    if (mode == REFERENCE_MODE_SELECT)
        PUT_UPDATES(writer, comp_mode);
    if (mode != COMPOUND_REFERENCE)
        PUT_UPDATES(writer, single_ref);
    if (mode != SINGLE_REFERENCE)
        PUT_UPDATES(writer, comp_ref);
    PUT_UPDATES(writer, y_mode);
    PUT_UPDATES(writer, partition);
    for (unsigned prob_index = PROB_INDEX(context.mv_joint);
         prob_index < PROB_INDEX(context.uv_mode); prob_index++)
        if (put_flag(writer, prob_index))
            put_bits(writer, writer->new[prob_index] >> 1, MV_UPDATE_BITS);
}

void vp9w_write_compressed_header(WriterFrame *frame)
{
    CodedBool bools[MAX_HEADER_BOOLS];
    HeaderWriter writer = {(const uint8_t *)&frame->inherited, probabilities_of(&frame->model),
                           bools};
    put_transforms(&writer, is_lossless(&frame->header));
    PUT_UPDATES(&writer, skip);
    if (!frame->header.is_key)
        put_inter_symbols(&writer, frame);

    const size_t count = (size_t)(writer.out - bools);
    frame->compressed_size =
        vp9w_piece_size(vp9w_code_piece(bools, count, FIRST_RANGE, frame->compressed_header));
}
