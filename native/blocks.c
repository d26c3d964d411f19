#include "blocks.h"

#include <stdalign.h>
#include <string.h>

enum { MAX_MV = 16382, NUMBERS_SIDE = 2 * SB_UNITS };

Status vp9w_locate_rows(Frame *frame, const SubFrame *sub_frames, size_t sub_frame_count)
{
    const Layout *layout = frame->layout;
    int row = 0;
    frame->level_count = 0;
    for (const SubFrame *sub_frame = sub_frames; sub_frame < sub_frames + sub_frame_count; sub_frame++) {
        if (sub_frame->sb_rows < 1 || sub_frame->sb_rows > layout->sbs_high - row)
            return VP9W_BAD_SUB_FRAMES;
        size_t count = (size_t)sub_frame->sb_rows * (size_t)layout->sbs_wide;
        if (sub_frame->size < count * sizeof(Superblock) || (uintptr_t)sub_frame->data % alignof(Superblock))
            return VP9W_BAD_SUB_FRAMES;
        const Superblock *superblocks = sub_frame->data;
        for (int i = 0; i < sub_frame->sb_rows; i++)
            frame->rows[row++] = (SuperblockRow){
                .superblocks = superblocks + i * layout->sbs_wide,
                .levels = (const int16_t *)(superblocks + count),
                .level_count = (sub_frame->size - count * sizeof(Superblock)) / sizeof(int16_t),
            };
        frame->level_count += superblocks[count - 1].first_level;
    }
    return row == layout->sbs_high ? VP9W_OK : VP9W_BAD_SUB_FRAMES;
}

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
    return !(mv & 0x00010001) & (abs(mv_row(mv)) <= MAX_MV) & (abs(mv_column(mv)) <= MAX_MV);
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
                         : header->altref_sign_bias                        ? REF_GOLDEN_ALTREF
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
    Run *run;
    const Superblock *superblock;
    Corner corner;
    int units_high, units_wide; /* that lie inside the grid */
    CodedBlock *blocks;
    int count;
    bool has_levels;
    uint8_t *numbers; /* the map's, in a square with room to overshoot */
} Gatherer;

/* No earlier block lies below or to the right of a block's first unit, so each can take a whole
 * superblock's worth of units, whatever its size. */
static void number_units(Gatherer *gatherer, int row, int column, int number)
{
    const uint64_t numbers = in_every_byte(number);
    uint8_t *units = gatherer->numbers + row * NUMBERS_SIDE + column;
    for (int y = 0; y < SB_UNITS; y++)
        memcpy(units + y * NUMBERS_SIDE, &numbers, sizeof numbers);
}

static bool refuse(const Gatherer *gatherer, Status status, int row, int column)
{
    gatherer->run->fault =
        (Fault){status, gatherer->corner.row + row, gatherer->corner.column + column};
    return false;
}

static void count_usage(Usage *usage, const Block *block)
{
    const bool has_filter = filter_matters(block);
    usage->references[block->reference]++;
    usage->segments[block->segment] += !block->skip;
    usage->filters[block->filter * has_filter] += has_filter;
}

static ALWAYS_INLINE bool gather_block(Gatherer *gatherer, int row, int column, int size)
{
    const Block *block = &gatherer->superblock->blocks[row * SB_UNITS + column];
    Status status = block->size == size ? check_block(gatherer->header, block) : VP9W_BAD_PARTITION;
    if (status)
        return refuse(gatherer, status, row, column);

    gatherer->blocks[gatherer->count++] = (CodedBlock){
        .block = *block,
        .row = (uint16_t)(gatherer->corner.row + row),
        .column = (uint16_t)(gatherer->corner.column + column),
        .state = (uint8_t)(block->reference + 1),
    };
    gatherer->has_levels |= !block->skip;
    number_units(gatherer, row, column, gatherer->count);
    count_usage(&gatherer->run->usage, block);
    return true;
}

/* Gathers a square that is one block of this size, or two. If the grid's edge cuts off the square's
 * lower or right half, it must be divided along that line. */
static bool gather_square(Gatherer *gatherer, int row, int column, int size)
{
    const int side = 1 << square_level(size), half = side / 2;
    const int down = side - num_8x8_blocks_high_lookup[size];
    const int right = side - num_8x8_blocks_wide_lookup[size];
    const bool has_lower = row + half < gatherer->units_high;
    const bool has_right = column + half < gatherer->units_wide;
    if (!(has_lower || down) || !(has_right || right))
        return refuse(gatherer, VP9W_BAD_PARTITION, row, column);
    if (!gather_block(gatherer, row, column, size))
        return false;
    const bool has_second = (down | right) && has_lower && has_right;
    return !has_second || gather_block(gatherer, row + down, column + right, size);
}

/* Goes through the units in Z-order. Each square's first block gives its size. */
static bool gather_squares(Gatherer *gatherer)
{
    for (unsigned unit = 0; unit < UNITS_PER_SB;) {
        const int row = z_column(unit / 2), column = z_column(unit);
        int level = largest_level_at(row, column);
        if (row < gatherer->units_high && column < gatherer->units_wide) {
            const int size = gatherer->superblock->blocks[row * SB_UNITS + column].size;
            if (size > BLOCK_8X8 + SIZES_PER_LEVEL * level)
                return refuse(gatherer, VP9W_BAD_PARTITION, row, column);
            if (!gather_square(gatherer, row, column, size))
                return false;
            level = square_level(size);
        }
        unit += 1u << 2 * level;
    }
    return true;
}

static bool gather_superblock(Frame *frame, Run *run, Corner corner)
{
    uint8_t numbers[NUMBERS_SIDE * NUMBERS_SIDE];
    Gatherer gatherer = {
        .header = &frame->header,
        .run = run,
        .superblock = superblock_at(frame, corner.row, corner.column),
        .corner = corner,
        .units_high = imin(run->end_row - corner.row, SB_UNITS),
        .units_wide = imin(run->end_column - corner.column, SB_UNITS),
        .blocks = run->blocks + run->block_count,
        .numbers = numbers,
    };
    if (!gather_squares(&gatherer))
        return false;
    number_units(&gatherer, gatherer.units_high, 0, 0);
    number_units(&gatherer, 0, gatherer.units_wide, 0);

    SuperblockMap *map = map_at(frame, corner.row, corner.column);
    for (int y = 0; y < SB_UNITS; y++)
        memcpy(map->numbers + y * SB_UNITS, numbers + y * NUMBERS_SIDE, SB_UNITS);
    map->first = (uint32_t)(gatherer.blocks - frame->blocks);
    map->count = (uint8_t)gatherer.count;
    map->has_levels = gatherer.has_levels;
    run->block_count += map->count;
    return true;
}

void vp9w_gather_blocks(Frame *frame, Run *run)
{
    run->fault = (Fault){.status = VP9W_OK};
    run->block_count = 0;
    memset(&run->usage, 0, sizeof run->usage);
    for (Corner at = first_corner(run); holds(run, at); at = corner_after(run, at)) {
        const Corner ahead = corner_to_prefetch(run, at);
        if (holds(run, ahead))
            prefetch(superblock_at(frame, ahead.row, ahead.column), offsetof(Superblock, eobs));
        if (!gather_superblock(frame, run, at))
            return;
    }
}
