#include "modes.h"

#include "segments.h"
#include "vectors.h"

enum { UNAVAILABLE_STATE = 0, INTRA_STATE = REF_INTRA + 1 };

/* A block and its two neighbours, each of which is NULL if unavailable. */
typedef struct {
    const Frame *frame;
    Run *run;
    CodedBlock *coded;
    const CodedBlock *above, *left;
} Site;

static Symbol *put_partition(Symbol *out, const Site *site, int level, int partition)
{
    const Frame *frame = site->frame;
    int context = 4 * level;
    if (site->above)
        context += partition_context_lookup[site->above->block.size][0] >> level & 1;
    if (site->left)
        context += 2 * (partition_context_lookup[site->left->block.size][1] >> level & 1);

    const Path *path = &frame->lookups->partition[partition];
    const int half = (1 << level) / 2;
    const bool has_lower = site->coded->row + half < frame->layout->units_high;
    const bool has_right = site->coded->column + half < frame->layout->units_wide;
    const bool is_key = frame->header.is_key;
    if (has_lower && has_right)
        return put_symbol(out, SYMBOL(partition[is_key][context][partition]));

    /* At the edge, only the node that tells the two possible partitions apart is coded. */
    const int coded_node = has_right ? 1 : has_lower ? 2 : -1;
    for (int node = 0; node < path->length; node++) {
        const Bin step = path->steps[node];
        if (node == coded_node)
            out = put_symbol(out, SYMBOL(partition_bit[is_key][context][node][step & 1]));
        else
            site->run->implied_partitions[2 * (PARTITIONS - 1) * context + step]++;
    }
    return out;
}

/* Every square that starts at the block is split, down to the one that the block is part of. */
static Symbol *put_partitions(Symbol *out, const Site *site)
{
    static const uint8_t partition_of[BLOCK_SIZES] = {
        [BLOCK_4X4] = PARTITION_SPLIT,  [BLOCK_4X8] = PARTITION_VERT,
        [BLOCK_8X4] = PARTITION_HORZ,   [BLOCK_8X16] = PARTITION_VERT,
        [BLOCK_16X8] = PARTITION_HORZ,  [BLOCK_16X32] = PARTITION_VERT,
        [BLOCK_32X16] = PARTITION_HORZ, [BLOCK_32X64] = PARTITION_VERT,
        [BLOCK_64X32] = PARTITION_HORZ,
    };
    const CodedBlock *coded = site->coded;
    const int size = coded->block.size, own_level = imax(size - 1, 0) / 3;
    for (int level = __builtin_ctz(coded->row | coded->column | SB_UNITS); level >= own_level;
         level--)
        out = put_partition(out, site, level,
                            level > own_level ? PARTITION_SPLIT : partition_of[size]);
    return out;
}

static int state_of(const CodedBlock *neighbour)
{
    return neighbour ? neighbour->block.reference + 1 : UNAVAILABLE_STATE;
}

int vp9w_is_inter_context(int above_state, int left_state)
{
    int intra = (above_state == INTRA_STATE) + (left_state == INTRA_STATE);
    if (above_state == UNAVAILABLE_STATE || left_state == UNAVAILABLE_STATE)
        return 2 * intra;
    return intra == 2 ? 3 : intra;
}

static int tx_size_context(const Site *site, int largest)
{
    const CodedBlock *above = site->above ? site->above : site->left;
    const CodedBlock *left = site->left ? site->left : site->above;
    if (!above)
        return 1;
    return (above->block.skip ? largest : above->block.tx_size) +
               (left->block.skip ? largest : left->block.tx_size) >
           largest;
}

static Symbol key_frame_y_mode(const Site *site, int quarter)
{
    const uint8_t *own = site->coded->block.y_modes;
    int above = quarter & 2   ? own[quarter - 2]
                : site->above ? site->above->block.y_modes[quarter + 2]
                              : DC_PRED;
    int left = quarter & 1  ? own[quarter - 1]
               : site->left ? site->left->block.y_modes[quarter + 1]
                            : DC_PRED;
    return SYMBOL(key_y_mode[above][left][own[quarter]]);
}

static Symbol *put_intra_modes(Symbol *out, const Site *site)
{
    const Block *block = &site->coded->block;
    const bool is_key = site->frame->header.is_key;
    const int group = size_group_lookup[block->size];
    for (int y = 0; y < 2; y += num_4x4_blocks_high_lookup[block->size])
        for (int x = 0; x < 2; x += num_4x4_blocks_wide_lookup[block->size])
            out = put_symbol(out, is_key ? key_frame_y_mode(site, 2 * y + x)
                                         : SYMBOL(y_mode[group][block->y_modes[2 * y + x]]));
    return put_symbol(out, SYMBOL(uv_mode[is_key][block->y_modes[3]][block->uv_mode]));
}

static Symbol *put_inter_modes(Symbol *out, const Site *site, CodedFilter filter)
{
    const Frame *frame = site->frame;
    Block *block = &site->coded->block;
    const InterMode named = vp9w_name_inter_mode(frame, site->run, site->coded);
    block->inter_mode = (uint8_t)named.mode;

    const bool is_selected = frame->plan.reference_mode == REFERENCE_MODE_SELECT;
    const int above = state_of(site->above), left = state_of(site->left);
    out = put_symbol(out, SYMBOL(reference[is_selected][above][left][block->reference]));
    out = put_symbol(out, SYMBOL(inter_mode[named.context][named.mode]));
    out = put_symbol_if(frame->plan.switchable_filter, out,
                        SYMBOL(filter[filter.context][filter.filter]));
    if (named.mode == NEWMV)
        for (int half = 0; out && half <= is_compound(block->reference); half++)
            out = vp9w_put_vector(out, block->mv[half], named.nearest[half]);
    return out;
}

Symbol *vp9w_put_modes(Symbol *out, const Frame *frame, Run *run, FilterContexts *filters,
                       CodedBlock *coded)
{
    const CodedBlock *above = block_above(frame, coded), *left = block_left(frame, run, coded);
    const Site site = {frame, run, coded, above, left};
    const Block *block = &coded->block;
    const bool is_inter = block->reference != REF_INTRA;

    out = put_partitions(out, &site);
    if (frame->plan.segmentation.update_map)
        out = vp9w_put_segment(out, frame, coded, above, left);
    int skip_context = (above && above->block.skip) + (left && left->block.skip);
    out = put_symbol(out, SYMBOL(skip[skip_context][block->skip]));
    const int inter_context = vp9w_is_inter_context(state_of(above), state_of(left));
    out = put_symbol_if(!frame->header.is_key, out, SYMBOL(is_inter[inter_context][is_inter]));
    const int largest = max_txsize_lookup[block->size];
    const bool has_tx_size = !is_lossless(&frame->header) & !(is_inter & block->skip);
    out = put_symbol_if(has_tx_size, out,
                        SYMBOL(tx_size[largest][tx_size_context(&site, largest)][block->tx_size]));
    const CodedFilter filter = frame->plan.switchable_filter
                                   ? vp9w_next_filter(filters, frame, run, coded)
                                   : (CodedFilter){.filter = frame->plan.filter};
    return is_inter ? put_inter_modes(out, &site, filter) : put_intra_modes(out, &site);
}
