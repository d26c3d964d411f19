#include "blocks.h"

#include <stdalign.h>
#include <string.h>

enum { MAX_MV = 16382 };

Status vp9w_locate_rows(Frame *frame, const Band *bands, size_t band_count)
{
    const Layout *layout = frame->layout;
    int row = 0;
    frame->level_count = 0;
    for (const Band *band = bands; band < bands + band_count; band++) {
        if (band->sb_rows < 1 || band->sb_rows > layout->sbs_high - row)
            return VP9W_BAD_BANDS;
        size_t count = (size_t)band->sb_rows * (size_t)layout->sbs_wide;
        if (band->size < count * sizeof(Superblock) || (uintptr_t)band->data % alignof(Superblock))
            return VP9W_BAD_BANDS;
        const Superblock *superblocks = band->data;
        for (int i = 0; i < band->sb_rows; i++)
            frame->rows[row++] = (SuperblockRow){
                .superblocks = superblocks + i * layout->sbs_wide,
                .levels = (const int16_t *)(superblocks + count),
                .level_count = (band->size - count * sizeof(Superblock)) / sizeof(int16_t),
            };
        frame->level_count += superblocks[count - 1].first_level;
    }
    return row == layout->sbs_high ? VP9W_OK : VP9W_BAD_BANDS;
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

static bool vector_is_valid(uint32_t mv, bool is_used)
{
    if (!is_used)
        return mv == 0;
    return !(mv & 0x00010001) && abs(mv_row(mv)) <= MAX_MV && abs(mv_column(mv)) <= MAX_MV;
}

static bool tx_size_is_valid(const FrameHeader *header, const Block *block)
{
    int largest = max_txsize_lookup[block->size];
    if (block->skip && block->reference != REF_INTRA && block->tx_size == largest)
        return true;
    if (is_lossless(header))
        return block->tx_size == TX_4X4;
    return block->tx_size <= largest && (!block->skip || block->reference == REF_INTRA);
}

static Status check_block(const FrameHeader *header, const Block *block)
{
    bool is_inter = block->reference != REF_INTRA;
    int last_reference = header->is_key || block->size < BLOCK_8X8 ? REF_INTRA
                         : header->compound                        ? REF_GOLDEN_ALTREF
                                                                   : REF_ALTREF;
    if (block->reference > last_reference)
        return VP9W_BAD_REFERENCE;
    if (is_inter ? block->filter >= FILTERS : !intra_modes_are_valid(block))
        return VP9W_BAD_MODE;
    if (!vector_is_valid(block->mv[0], is_inter) ||
        !vector_is_valid(block->mv[1], is_compound(block->reference)))
        return VP9W_BAD_VECTOR;
    if (block->skip > 1)
        return VP9W_BAD_SKIP;
    if (!tx_size_is_valid(header, block))
        return VP9W_BAD_TX_SIZE;
    if (block->segment >= imax(header->segment_count, 1))
        return VP9W_BAD_SEGMENT;
    return VP9W_OK;
}

static bool refuse(Run *run, Status status, int row, int column)
{
    run->fault = (Fault){status, row, column};
    return false;
}

static const Block *unit_in(const Superblock *superblock, int row, int column)
{
    return &superblock->blocks[(row & (SB_UNITS - 1)) * SB_UNITS + (column & (SB_UNITS - 1))];
}

/* Units to the right belong to later blocks, so whole vectors may be stored over them. */
static void index_units(Frame *frame, const Run *run, const CodedBlock *coded)
{
    const int stride = frame->layout->units_wide, room = run->end_column - coded->column;
    const int high = imin(num_8x8_blocks_high_lookup[coded->block.size], run->end_row - coded->row);
    const uint32_t index = (uint32_t)(coded - frame->blocks);
    uint32_t *indices = &frame->block_index[coded->row * stride + coded->column];
    for (int y = 0; y < high; y++, indices += stride)
        if (room >= SB_UNITS)
            for (int x = 0; x < SB_UNITS; x++)
                indices[x] = index;
        else
            for (int x = 0; x < room; x++)
                indices[x] = index;
}

static bool gather_block(Frame *frame, Run *run, const Superblock *superblock, int row,
                         int column, int size)
{
    const Block *block = unit_in(superblock, row, column);
    Status status = block->size == size ? check_block(&frame->header, block) : VP9W_BAD_PARTITION;
    if (status)
        return refuse(run, status, row, column);

    CodedBlock *coded = &run->blocks[run->block_count++];
    *coded = (CodedBlock){.block = *block, .row = (uint16_t)row, .column = (uint16_t)column};

    index_units(frame, run, coded);
    run->usage.references[block->reference]++;
    run->usage.segments[block->segment] += !block->skip;
    const bool has_filter = filter_matters(block);
    run->usage.filters[block->filter * has_filter] += has_filter;
    return true;
}

/* Gathers the square of 8 << level samples a side. Its first block's size gives its partition. */
static bool gather_square(Frame *frame, Run *run, const Superblock *superblock, int row,
                          int column, int level)
{
    const Layout *layout = frame->layout;
    const int square = BLOCK_8X8 + 3 * level, half = (1 << level) / 2;
    const int size = unit_in(superblock, row, column)->size;
    const bool has_lower = row + half < layout->units_high;
    const bool has_right = column + half < layout->units_wide;

    if (size > square)
        return refuse(run, VP9W_BAD_PARTITION, row, column);
    if (level == 0 || (size == square && has_lower && has_right))
        return gather_block(frame, run, superblock, row, column, size);
    if (size == subsize_lookup[PARTITION_HORZ][square] && has_right)
        return gather_block(frame, run, superblock, row, column, size) &&
               (!has_lower || gather_block(frame, run, superblock, row + half, column, size));
    if (size == subsize_lookup[PARTITION_VERT][square] && has_lower)
        return gather_block(frame, run, superblock, row, column, size) &&
               (!has_right || gather_block(frame, run, superblock, row, column + half, size));

    const int lower = row + half, right = column + half;
    level--;
    return gather_square(frame, run, superblock, row, column, level) &&
           (!has_right || gather_square(frame, run, superblock, row, right, level)) &&
           (!has_lower || gather_square(frame, run, superblock, lower, column, level)) &&
           (!has_lower || !has_right || gather_square(frame, run, superblock, lower, right, level));
}

void vp9w_gather_blocks(Frame *frame, Run *run)
{
    run->fault = (Fault){.status = VP9W_OK};
    run->block_count = 0;
    memset(&run->usage, 0, sizeof run->usage);
    for (int row = run->first_row; row < run->end_row; row += SB_UNITS)
        for (int column = run->first_column; column < run->end_column; column += SB_UNITS) {
            const Superblock *next = superblock_after(frame, run, row, column);
            prefetch(next->blocks, sizeof next->blocks);
            CodedBlock *first = run->blocks + run->block_count;
            if (!gather_square(frame, run, superblock_at(frame, row, column), row, column, 3))
                return;
            first->blocks_in_superblock = (uint8_t)(run->blocks + run->block_count - first);
            for (int i = 0; i < first->blocks_in_superblock; i++)
                first->superblock_has_levels |= !first[i].block.skip;
        }
}
