#include "syntax/neighbours.h"

#include <string.h>

/* Does what index_in does, for whole rows of units. */
static ALWAYS_INLINE void show_rows(uint32_t *restrict out, const SuperblockMap *map, int first_row)
{
    typedef uint32_t Row __attribute__((vector_size(SB_UNITS * sizeof *out)));
    for (int y = first_row; y < SB_UNITS; y++, out += WINDOW_STRIDE) {
        const uint8_t *in = map->numbers + y * SB_UNITS;
        const Row numbers = {in[0], in[1], in[2], in[3], in[4], in[5], in[6], in[7]};
        const Row indices = (numbers + (map->first - 1)) & (Row)(numbers != 0);
        memcpy(out, &indices, sizeof indices);
    }
}

void vp9w_move_window(NeighbourWindow *window, int row, int column)
{
    static const SuperblockMap nothing = {.numbers = {0}};
    const WriterFrame *frame = window->frame;
    const SuperblockMap *own = map_at(frame, row, column);
    const bool has_above = row >= SB_UNITS;
    const bool has_left = column >= window->slice->mi_col_start + SB_UNITS;
    const SuperblockMap *above = has_above ? own - frame->layout->sbs_wide : &nothing;
    uint32_t *upper = window->indices, *lower = upper + MAX_NEIGHBOUR_DISTANCE * WINDOW_STRIDE;
    show_rows(upper, has_above && has_left ? above - 1 : &nothing,
              SB_UNITS - MAX_NEIGHBOUR_DISTANCE);
    show_rows(upper + SB_UNITS, above, SB_UNITS - MAX_NEIGHBOUR_DISTANCE);
    show_rows(lower, has_left ? own - 1 : &nothing, 0);
    show_rows(lower + SB_UNITS, own, 0);

    const int top = row - row % SB_UNITS, left = column - column % SB_UNITS;
    window->margin = imin(imin(top, frame->layout->units_high - SB_UNITS - top),
                          imin(left, frame->layout->units_wide - SB_UNITS - left));
}
