#include "modes.h"

#include "filters.h"
#include "segments.h"
#include "vectors.h"

static uint8_t intra_weight(void) { return mode_2_counter[DC_PRED]; }
static uint8_t inter_weight(InterMode named) { return mode_2_counter[INTRA_MODES + named.mode]; }

void vp9w_begin_modes(Window *window, const Frame *frame, const Run *run)
{
    window->frame = frame;
    window->run = run;
    if (run->first_row == 0)
        return;
    vp9w_find_filters_above(window->above, frame, run);
    for (int column = run->first_column; column < run->end_column;) {
        if (column % SB_UNITS == 0)
            vp9w_move_window(window, run->first_row - 1, column);
        const Site site = site_of(window, block_at(frame, run->first_row - 1, column));
        window->above[column - run->first_column].mode_weight =
            site.coded->state == INTRA_STATE ? intra_weight()
                                             : inter_weight(vp9w_name_inter_mode(&site));
        column += num_8x8_blocks_wide_lookup[site.coded->block.size];
    }
}

static Symbol *put_partition(Symbol *out, Run *run, const Site *site, int level, int partition)
{
    const Frame *frame = site->window->frame;
    const int above = partition_context_lookup[site->above->block.size][0] >> level & 1;
    const int left = partition_context_lookup[site->left->block.size][1] >> level & 1;
    const int context = 4 * level + 2 * left + above, half = (1 << level) / 2;
    const bool has_lower = site->coded->row + half < frame->layout->units_high;
    const bool has_right = site->coded->column + half < frame->layout->units_wide;
    const bool is_key = frame->header.is_key;
    if (has_lower && has_right)
        return put_symbol(out, SYMBOL(partition[is_key][context][partition]));

    /* At the edge, only the node that tells the two possible partitions apart is coded. */
    const Path *path = &frame->lookups->partition[partition];
    const int coded_node = has_right ? 1 : has_lower ? 2 : -1;
    for (int node = 0; node < path->length; node++) {
        const Bin step = path->steps[node];
        if (node == coded_node)
            out = put_symbol(out, SYMBOL(partition_bit[is_key][context][node][step & 1]));
        else
            run->implied_partitions[2 * (PARTITIONS - 1) * context + step]++;
    }
    return out;
}

/* Every square that starts at the block is split, down to the one that the block is part of. */
static Symbol *put_partitions(Symbol *out, Run *run, const Site *site)
{
    static const uint8_t partition_of[BLOCK_SIZES] = {
        [BLOCK_4X4] = PARTITION_SPLIT,  [BLOCK_4X8] = PARTITION_VERT,
        [BLOCK_8X4] = PARTITION_HORZ,   [BLOCK_8X16] = PARTITION_VERT,
        [BLOCK_16X8] = PARTITION_HORZ,  [BLOCK_16X32] = PARTITION_VERT,
        [BLOCK_32X16] = PARTITION_HORZ, [BLOCK_32X64] = PARTITION_VERT,
        [BLOCK_64X32] = PARTITION_HORZ,
    };
    const CodedBlock *coded = site->coded;
    const int size = coded->block.size, own_level = square_level(size);
    for (int level = largest_level_at(coded->row, coded->column); level >= own_level; level--)
        out = put_partition(out, run, site, level,
                            pick(level > own_level, PARTITION_SPLIT, partition_of[size]));
    return out;
}

int vp9w_is_inter_context(int above_state, int left_state)
{
    enum { ANY_INTER_STATE = INTRA_STATE + 1 };
    static const uint8_t contexts[3][3] = {
        [UNAVAILABLE_STATE] = {0, 2, 0}, [INTRA_STATE] = {2, 3, 1}, [ANY_INTER_STATE] = {0, 1, 0}};
    return contexts[imin(above_state, ANY_INTER_STATE)][imin(left_state, ANY_INTER_STATE)];
}

/* A missing neighbour counts as the other. */
static int tx_size_context(const Site *site, int largest)
{
    const Block *above = &(site->above->state ? site->above : site->left)->block;
    const Block *left = &(site->left->state ? site->left : site->above)->block;
    return pick(above->skip, largest, above->tx_size) + pick(left->skip, largest, left->tx_size) >
           largest;
}

static Symbol key_frame_y_mode(const Site *site, int quarter)
{
    const uint8_t *own = site->coded->block.y_modes;
    const int above = quarter & 2 ? own[quarter - 2] : site->above->block.y_modes[quarter + 2];
    const int left = quarter & 1 ? own[quarter - 1] : site->left->block.y_modes[quarter + 1];
    return SYMBOL(key_y_mode[above][left][own[quarter]]);
}

static Symbol *put_intra_modes(Symbol *out, const Site *site)
{
    const Block *block = &site->coded->block;
    const bool is_key = site->window->frame->header.is_key;
    const int group = size_group_lookup[block->size];
    for (int y = 0; y < 2; y += num_4x4_blocks_high_lookup[block->size])
        for (int x = 0; x < 2; x += num_4x4_blocks_wide_lookup[block->size])
            out = put_symbol(out, is_key ? key_frame_y_mode(site, 2 * y + x)
                                         : SYMBOL(y_mode[group][block->y_modes[2 * y + x]]));
    return put_symbol(out, SYMBOL(uv_mode[is_key][block->y_modes[3]][block->uv_mode]));
}

static Symbol *put_inter_modes(Symbol *out, const Site *site, Outcome *outcome)
{
    const Plan *plan = &site->window->frame->plan;
    const Block *block = &site->coded->block;
    const InterMode named = vp9w_name_inter_mode(site);
    const int context =
        filter_context(outcome_of(site, site->above).filter, outcome_of(site, site->left).filter);
    const int filter = coded_filter(plan, block, context);

    const bool is_selected = plan->reference_mode == REFERENCE_MODE_SELECT;
    const int above = site->above->state, left = site->left->state;
    out = put_symbol(out, SYMBOL(reference[is_selected][above][left][block->reference]));
    out = put_symbol(out, SYMBOL(inter_mode[vp9w_inter_mode_context(site)][named.mode]));
    out = put_symbol_if(plan->switchable_filter, out, SYMBOL(filter[context][filter]));
    if (named.mode == NEWMV)
        for (int half = 0; out && half <= is_compound(block->reference); half++)
            out = vp9w_put_vector(out, block->mv[half], named.nearest[half]);
    *outcome = (Outcome){inter_weight(named), (uint8_t)filter};
    return out;
}

Symbol *vp9w_put_modes(Symbol *out, const Window *window, Run *run, CodedBlock *coded)
{
    const Frame *frame = window->frame;
    const Site site = site_of(window, coded);
    const CodedBlock *above = site.above, *left = site.left;
    const Block *block = &coded->block;
    const bool is_inter = block->reference != REF_INTRA;

    out = put_partitions(out, run, &site);
    if (frame->plan.segmentation.update_map)
        out = vp9w_put_segment(out, frame, coded, above, left);
    out = put_symbol(out, SYMBOL(skip[above->block.skip + left->block.skip][block->skip]));
    const int inter_context = vp9w_is_inter_context(above->state, left->state);
    out = put_symbol_if(!frame->header.is_key, out, SYMBOL(is_inter[inter_context][is_inter]));
    const int largest = max_txsize_lookup[block->size];
    const bool has_tx_size = !is_lossless(&frame->header) & !(is_inter & block->skip);
    out = put_symbol_if(has_tx_size, out,
                        SYMBOL(tx_size[largest][tx_size_context(&site, largest)][block->tx_size]));
    if (is_inter)
        return put_inter_modes(out, &site, &coded->outcome);
    coded->outcome = (Outcome){intra_weight(), NO_FILTER};
    return put_intra_modes(out, &site);
}
