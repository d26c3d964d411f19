#include "syntax/modes.h"

#include "syntax/filters.h"
#include "syntax/mv.h"
#include "syntax/mv_refs.h"

static uint8_t intra_counter(void) { return mode_2_counter[DC_PRED]; }
static uint8_t inter_counter(InterMode inter) { return mode_2_counter[INTRA_MODES + inter.mode]; }

void vp9w_begin_modes(NeighbourWindow *window, const WriterFrame *frame, const Slice *slice)
{
    window->frame = frame;
    window->slice = slice;
    if (slice->mi_row_start == 0)
        return;
    vp9w_find_filters_above(window->above, frame, slice);
    for (int column = slice->mi_col_start; column < slice->mi_col_end;) {
        if (column % SB_UNITS == 0)
            vp9w_move_window(window, slice->mi_row_start - 1, column);
        const CurrentBlock current =
            current_block(window, block_at(frame, slice->mi_row_start - 1, column));
        window->above[column - slice->mi_col_start].mode_counter =
            current.coded->state == INTRA_STATE ? intra_counter()
                                                : inter_counter(vp9w_find_inter_mode(&current));
        column += num_8x8_blocks_wide_lookup[current.coded->block.size];
    }
}

static Symbol *put_partition(Symbol *out, Slice *slice, const CurrentBlock *current, int side_log2,
                             int partition)
{
    const WriterFrame *frame = current->window->frame;
    const int above = partition_context_lookup[current->above->block.size][0] >> side_log2 & 1;
    const int left = partition_context_lookup[current->left->block.size][1] >> side_log2 & 1;
    const int context = 4 * side_log2 + 2 * left + above, half = (1 << side_log2) / 2;
    const bool has_lower = current->coded->mi_row + half < frame->layout->units_high;
    const bool has_right = current->coded->mi_col + half < frame->layout->units_wide;
    const bool is_key = frame->header.is_key;
    if (has_lower && has_right)
        return put_symbol(out, SYMBOL(partition[is_key][context][partition]));

    /* At the edge, only the node that tells the two possible partitions apart is coded. */
    const TreePath *path = &frame->tables->trees.partition[partition];
    const int coded_node = has_right ? 1 : has_lower ? 2 : -1;
    for (int node = 0; node < path->length; node++) {
        const Bin step = path->steps[node];
        if (node == coded_node)
            out = put_symbol(out, SYMBOL(partition_bit[is_key][context][node][step & 1]));
        else
            slice->implied_partitions[2 * (PARTITIONS - 1) * context + step]++;
    }
    return out;
}

/* Every square that starts at the block is split, down to the one that the block is part of. */
static Symbol *put_partitions(Symbol *out, Slice *slice, const CurrentBlock *current)
{
    static const uint8_t partition_of[BLOCK_SIZES] = {
        [BLOCK_4X4] = PARTITION_SPLIT,  [BLOCK_4X8] = PARTITION_VERT,
        [BLOCK_8X4] = PARTITION_HORZ,   [BLOCK_8X16] = PARTITION_VERT,
        [BLOCK_16X8] = PARTITION_HORZ,  [BLOCK_16X32] = PARTITION_VERT,
        [BLOCK_32X16] = PARTITION_HORZ, [BLOCK_32X64] = PARTITION_VERT,
        [BLOCK_64X32] = PARTITION_HORZ,
    };
    const CodedBlock *coded = current->coded;
    const int size = coded->block.size, own_log2 = square_log2(size);
    for (int side_log2 = largest_square_log2(coded->mi_row, coded->mi_col); side_log2 >= own_log2;
         side_log2--)
        out = put_partition(out, slice, current, side_log2,
                            pick(side_log2 > own_log2, PARTITION_SPLIT, partition_of[size]));
    return out;
}

/* In a frame that updates the map. */
static Symbol *put_segment(Symbol *out, const WriterFrame *frame, const CodedBlock *coded,
                           const CodedBlock *above, const CodedBlock *left)
{
    const bool temporal = frame->choices.segmentation.temporal;
    const int context = is_predicted(above) + is_predicted(left);
    out = put_symbol_if(temporal, out, SYMBOL(segment_predicted[context][is_predicted(coded)]));
    return put_symbol_if(!(temporal & is_predicted(coded)), out,
                         SYMBOL(segment[coded->block.segment]));
}

/* A missing neighbour counts as the other. */
static int tx_size_context(const CurrentBlock *current, int largest)
{
    const Block *above = &(current->above->state ? current->above : current->left)->block;
    const Block *left = &(current->left->state ? current->left : current->above)->block;
    return pick(above->skip, largest, above->tx_size) + pick(left->skip, largest, left->tx_size) >
           largest;
}

static Symbol key_frame_y_mode(const CurrentBlock *current, int quarter)
{
    const uint8_t *own = current->coded->block.y_modes;
    const int above = quarter & 2 ? own[quarter - 2] : current->above->block.y_modes[quarter + 2];
    const int left = quarter & 1 ? own[quarter - 1] : current->left->block.y_modes[quarter + 1];
    return SYMBOL(key_y_mode[above][left][own[quarter]]);
}

static Symbol *put_intra_modes(Symbol *out, const CurrentBlock *current)
{
    const Block *block = &current->coded->block;
    const bool is_key = current->window->frame->header.is_key;
    const int group = size_group_lookup[block->size];
    for (int y = 0; y < 2; y += num_4x4_blocks_high_lookup[block->size])
        for (int x = 0; x < 2; x += num_4x4_blocks_wide_lookup[block->size])
            out = put_symbol(out, is_key ? key_frame_y_mode(current, 2 * y + x)
                                         : SYMBOL(y_mode[group][block->y_modes[2 * y + x]]));
    return put_symbol(out, SYMBOL(uv_mode[is_key][block->y_modes[3]][block->uv_mode]));
}

static Symbol *put_inter_modes(Symbol *out, const CurrentBlock *current, BlockContext *own)
{
    const FrameChoices *choices = &current->window->frame->choices;
    const Block *block = &current->coded->block;
    const InterMode inter = vp9w_find_inter_mode(current);
    const int context = filter_context(context_of(current, current->above).filter,
                                       context_of(current, current->left).filter);
    const int filter = coded_filter(choices, block, context);

    const bool is_selected = choices->reference_mode == REFERENCE_MODE_SELECT;
    const int above = current->above->state, left = current->left->state;
    out = put_symbol(out, SYMBOL(reference[is_selected][above][left][block->reference]));
    out = put_symbol(out, SYMBOL(inter_mode[vp9w_inter_mode_context(current)][inter.mode]));
    out = put_symbol_if(choices->switchable_filter, out, SYMBOL(filter[context][filter]));
    if (inter.mode == NEWMV)
        for (int ref_list = 0; out && ref_list <= is_compound(block->reference); ref_list++)
            out = vp9w_put_mv(out, block->mv[ref_list], inter.nearest[ref_list]);
    *own = (BlockContext){inter_counter(inter), (uint8_t)filter};
    return out;
}

Symbol *vp9w_put_modes(Symbol *out, const NeighbourWindow *window, Slice *slice, CodedBlock *coded)
{
    const WriterFrame *frame = window->frame;
    const CurrentBlock current = current_block(window, coded);
    const CodedBlock *above = current.above, *left = current.left;
    const Block *block = &coded->block;
    const bool is_inter = block->reference != REF_INTRA;

    out = put_partitions(out, slice, &current);
    if (frame->choices.segmentation.update_map)
        out = put_segment(out, frame, coded, above, left);
    out = put_symbol(out, SYMBOL(skip[above->block.skip + left->block.skip][block->skip]));
    const int inter_context = is_inter_context(above->state, left->state);
    out = put_symbol_if(!frame->header.is_key, out, SYMBOL(is_inter[inter_context][is_inter]));
    const int largest = max_txsize_lookup[block->size];
    const bool has_tx_size = !is_lossless(&frame->header) & !(is_inter & block->skip);
    out =
        put_symbol_if(has_tx_size, out,
                      SYMBOL(tx_size[largest][tx_size_context(&current, largest)][block->tx_size]));
    if (is_inter)
        return put_inter_modes(out, &current, &coded->context);
    coded->context = (BlockContext){intra_counter(), NO_FILTER};
    return put_intra_modes(out, &current);
}
