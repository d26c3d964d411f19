#include "stages/gather.h"

#include <string.h>

enum { MAX_MV = 16382, NUMBERS_SIDE = 2 * SB_UNITS };

static bool intra_modes_are_valid(const Block *block)
{
    const uint8_t *modes = block->y_modes;
    bool two_columns = block->size == BLOCK_4X4 || block->size == BLOCK_4X8;
    bool two_rows = block->size == BLOCK_4X4 || block->size == BLOCK_8X4;
    for (int i = 0; i < 4; i++)
        if (modes[i] >= INTRA_MODES || modes[i] != modes[i & (2 * two_rows + two_columns)])
            return false;
    return block->uv_mode < INTRA_MODES;
}

static bool vector_is_valid(uint32_t mv)
{
    const int is_even = !(mv & 0x00010001);
    return is_even & (abs(mv_row(mv)) <= MAX_MV) & (abs(mv_column(mv)) <= MAX_MV);
}

static bool vectors_are_valid(const Block *block)
{
    return (block->reference != REF_INTRA ? vector_is_valid(block->mv[0]) : !block->mv[0]) &&
           (is_compound(block->reference) ? vector_is_valid(block->mv[1]) : !block->mv[1]);
}

static bool tx_size_is_valid(const FrameHeader *header, const Block *block)
{
    const int largest = max_txsize_lookup[block->size];
    const bool is_implied = block->skip & (block->reference != REF_INTRA);
    if (is_lossless(header))
        return block->tx_size == TX_4X4 || (is_implied && block->tx_size == largest);
    return (block->tx_size <= largest) & (block->tx_size >= largest * is_implied);
}

static ALWAYS_INLINE Status check_block(const FrameHeader *header, const Block *block)
{
    bool is_inter = block->reference != REF_INTRA;
    int last_reference = header->is_key || block->size < BLOCK_8X8 ? REF_INTRA
                         : header->altref_sign_bias                ? REF_GOLDEN_ALTREF
                                                                   : REF_ALTREF;
    if (block->reference > last_reference)
        return VP9W_BAD_REFERENCE;
    if (is_inter ? block->filter >= FILTERS : !intra_modes_are_valid(block))
        return VP9W_BAD_MODE;
    if (!vectors_are_valid(block))
        return VP9W_BAD_VECTOR;
    if (block->skip > 1)
        return VP9W_BAD_SKIP;
    if (!tx_size_is_valid(header, block))
        return VP9W_BAD_TX_SIZE;
    if (block->segment >= imax(header->segment_count, 1))
        return VP9W_BAD_SEGMENT;
    return VP9W_OK;
}

/* The state of gathering one superblock. Rows and columns count from its corner. */
typedef struct {
    const FrameHeader *header;
    unsigned block_sizes;
    Slice *slice;
    const Superblock *superblock;
    SbPosition sb;
    int units_high, units_wide; /* that lie inside the grid */
    CodedBlock *blocks;
    int count;
    bool has_levels;
    uint8_t *numbers; /* as in SuperblockMap, with room to the right and below */
} GatherState;

/* Fills 8x8 units from a block's first, whatever its size, which needs no branch. The surplus lies
 * below and to the right, where no earlier block does, and later blocks overwrite it. */
static void number_units(GatherState *state, int row, int column, int number)
{
    const uint64_t numbers = in_every_byte(number);
    uint8_t *units = state->numbers + row * NUMBERS_SIDE + column;
    for (int y = 0; y < SB_UNITS; y++)
        memcpy(units + y * NUMBERS_SIDE, &numbers, sizeof numbers);
}

static bool refuse(const GatherState *state, Status status, int row, int column)
{
    state->slice->fault = (Fault){status, state->sb.mi_row + row, state->sb.mi_col + column};
    return false;
}

static void count_usage(Usage *usage, const Block *block)
{
    const bool has_filter = filter_matters(block);
    usage->references[block->reference]++;
    usage->segments[block->segment] += !block->skip;
    usage->filters[block->filter * has_filter] += has_filter;
}

static ALWAYS_INLINE bool gather_block(GatherState *state, int row, int column, int size)
{
    const Block *block = &state->superblock->blocks[row * SB_UNITS + column];
    Status status = block->size == size ? check_block(state->header, block) : VP9W_BAD_PARTITION;
    if (status)
        return refuse(state, status, row, column);

    state->blocks[state->count++] = (CodedBlock){
        .block = *block,
        .mi_row = (uint16_t)(state->sb.mi_row + row),
        .mi_col = (uint16_t)(state->sb.mi_col + column),
        .state = (uint8_t)(block->reference + 1),
    };
    state->has_levels |= !block->skip;
    number_units(state, row, column, state->count);
    count_usage(&state->slice->usage, block);
    return true;
}

/* Gathers a square that is one block of this size, or two. If the grid's edge cuts off the square's
 * lower or right half, it must be divided along that line. */
static bool gather_square(GatherState *state, int row, int column, int size)
{
    const int side = 1 << square_log2(size), half = side / 2;
    const int down = side - num_8x8_blocks_high_lookup[size];
    const int right = side - num_8x8_blocks_wide_lookup[size];
    const bool has_lower = row + half < state->units_high;
    const bool has_right = column + half < state->units_wide;
    if (!(has_lower || down) || !(has_right || right) || !(state->block_sizes >> size & 1))
        return refuse(state, VP9W_BAD_PARTITION, row, column);
    if (!gather_block(state, row, column, size))
        return false;
    const bool has_second = (down | right) && has_lower && has_right;
    return !has_second || gather_block(state, row + down, column + right, size);
}

/* Goes through the units in Z-order. Each square's first block gives its size. */
static bool gather_squares(GatherState *state)
{
    for (unsigned unit = 0; unit < UNITS_PER_SB;) {
        const int row = z_column(unit / 2), column = z_column(unit);
        int side_log2 = largest_square_log2(row, column);
        if (row < state->units_high && column < state->units_wide) {
            const int size = state->superblock->blocks[row * SB_UNITS + column].size;
            if (size > BLOCK_8X8 + SIZES_PER_SQUARE * side_log2)
                return refuse(state, VP9W_BAD_PARTITION, row, column);
            if (!gather_square(state, row, column, size))
                return false;
            side_log2 = square_log2(size);
        }
        unit += 1u << 2 * side_log2;
    }
    return true;
}

static bool gather_superblock(WriterFrame *frame, Slice *slice, SbPosition sb)
{
    uint8_t numbers[NUMBERS_SIDE * NUMBERS_SIDE];
    GatherState state = {
        .header = &frame->header,
        .block_sizes = frame->layout->block_sizes,
        .slice = slice,
        .superblock = superblock_at(frame, sb.mi_row, sb.mi_col),
        .sb = sb,
        .units_high = imin(slice->mi_row_end - sb.mi_row, SB_UNITS),
        .units_wide = imin(slice->mi_col_end - sb.mi_col, SB_UNITS),
        .blocks = slice->blocks + slice->block_count,
        .numbers = numbers,
    };
    if (!gather_squares(&state))
        return false;
    number_units(&state, state.units_high, 0, 0);
    number_units(&state, 0, state.units_wide, 0);

    SuperblockMap *map = map_at(frame, sb.mi_row, sb.mi_col);
    for (int y = 0; y < SB_UNITS; y++)
        memcpy(map->numbers + y * SB_UNITS, numbers + y * NUMBERS_SIDE, SB_UNITS);
    map->first = (uint32_t)(state.blocks - frame->blocks);
    map->count = (uint8_t)state.count;
    map->has_levels = state.has_levels;
    slice->block_count += map->count;
    return true;
}

void vp9w_gather_blocks(WriterFrame *frame, Slice *slice)
{
    slice->fault = (Fault){.status = VP9W_OK};
    slice->block_count = 0;
    memset(&slice->usage, 0, sizeof slice->usage);
    for (SbPosition at = first_sb(slice); is_in_slice(slice, at); at = next_sb(slice, at)) {
        const SbPosition ahead = sb_to_prefetch(slice, at);
        if (is_in_slice(slice, ahead))
            prefetch(superblock_at(frame, ahead.mi_row, ahead.mi_col), offsetof(Superblock, eobs));
        if (!gather_superblock(frame, slice, at))
            return;
    }
}
