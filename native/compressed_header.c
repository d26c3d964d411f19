#include "compressed_header.h"

#include <string.h>

#include "deltas.h"

enum { TX_MODE_SELECT = 4 };

typedef struct {
    const uint8_t *old, *new; /* by slot */
    Chance *out;
} Sender;

/* Most significant bit first. */
static void put_bits(Sender *sender, int value, int bits)
{
    while (bits--)
        *sender->out++ = vp9w_chance_of(EVEN_ODDS, value >> bits & 1);
}

/* Returns whether the slot has an update, which must follow. */
static bool put_flag(Sender *sender, unsigned slot)
{
    const bool is_updated = sender->new[slot] != sender->old[slot];
    *sender->out++ = vp9w_chance_of(UPDATE_PROBABILITY, is_updated);
    return is_updated;
}

static void put_updates(Sender *sender, unsigned first, unsigned count)
{
    for (unsigned slot = first; slot < first + count; slot++)
        if (put_flag(sender, slot)) {
            const Delta delta = delta_between(sender->old[slot], sender->new[slot]);
            put_bits(sender, delta.value, delta.bits);
        }
}

#define PUT_UPDATES(sender, member)                                                                \
    put_updates(sender, SLOT(context.member), sizeof((FrameContext *)0)->member)

static void put_coefficients(Sender *sender, int tx_size)
{
    const Slots slots = slots_in(tx_size);
    const bool has_updates =
        memcmp(sender->old + slots.first, sender->new + slots.first, slots.end - slots.first) != 0;
    put_bits(sender, has_updates, 1);
    for (int set = 0; has_updates && set < COEF_SETS_PER_TX; set++)
        if (coef_set_exists(set))
            PUT_UPDATES(sender, coef[tx_size * COEF_SETS_PER_TX + set]);
}

static void put_transforms(Sender *sender, bool lossless)
{
    if (!lossless) {
        put_bits(sender, 3, 2);
        put_bits(sender, TX_MODE_SELECT - 3, 1);
        for (unsigned largest = TX_8X8; largest < TX_SIZES; largest++)
            for (int context = 0; context < 2; context++)
                put_updates(sender, SLOT(context.tx_size[largest][context]), largest);
    }
    for (int tx_size = TX_4X4; tx_size <= (lossless ? TX_4X4 : TX_32X32); tx_size++)
        put_coefficients(sender, tx_size);
}

static void put_inter_symbols(Sender *sender, const Frame *frame)
{
    const ReferenceMode mode = frame->plan.reference_mode;
    PUT_UPDATES(sender, inter_mode);
    if (frame->plan.switchable_filter)
        PUT_UPDATES(sender, filter);
    PUT_UPDATES(sender, is_inter);
    if (frame->header.altref_sign_bias) {
        put_bits(sender, mode != SINGLE_REFERENCE, 1);
        if (mode != SINGLE_REFERENCE)
            put_bits(sender, mode == REFERENCE_MODE_SELECT, 1);
    }
    if (mode == REFERENCE_MODE_SELECT)
        PUT_UPDATES(sender, comp_mode);
    if (mode != COMPOUND_REFERENCE)
        PUT_UPDATES(sender, single_ref);
    if (mode != SINGLE_REFERENCE)
        PUT_UPDATES(sender, comp_ref);
    PUT_UPDATES(sender, y_mode);
    PUT_UPDATES(sender, partition);
    for (unsigned slot = SLOT(context.mv_joint); slot < SLOT(context.uv_mode); slot++)
        if (put_flag(sender, slot))
            put_bits(sender, sender->new[slot] >> 1, MV_UPDATE_BITS);
}

void vp9w_write_compressed_header(Frame *frame)
{
    Chance bins[MAX_HEADER_BINS];
    Sender sender = {(const uint8_t *)&frame->inherited, slots_of(&frame->model), bins};
    put_transforms(&sender, is_lossless(&frame->header));
    PUT_UPDATES(&sender, skip);
    if (!frame->header.is_key)
        put_inter_symbols(&sender, frame);

    const size_t count = (size_t)(sender.out - bins);
    frame->compressed_size =
        vp9w_piece_size(vp9w_code_piece(bins, count, FIRST_RANGE, frame->compressed_header));
}
