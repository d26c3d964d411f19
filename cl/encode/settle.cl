/* Completes the blocks once their residuals are coded. */

#include "base/arena.h"
#include "base/blocks.h"
#include "base/frame.h"
#include "base/pixel.h"
#include "base/planes.h"
#include "base/platform.h"
#include "base/schedule.h"
#include "dsp/edge_widths.h"
#include "residual/tx_choice.h"
#include "shared/kernel_records.h"

/* Rough sizes of a block's modes; rate control scales the frame's sum by how true it has been. */
#define INTRA_BLOCK_BITS 9
#define INTER_BLOCK_BITS 4
#define NEW_MV_BITS 10
#define CODED_BLOCK_BITS 3

INLINE uint mode_bits(Block block)
{
    const uint vectors = block.inter_mode == NEWMV ? 1 + is_compound(block.reference) : 0;
    return block.reference == REF_INTRA ? INTRA_BLOCK_BITS
        : INTER_BLOCK_BITS + NEW_MV_BITS * vectors + (block.skip ? 0 : CODED_BLOCK_BITS);
}

/* Sets each block's skip flag and transform size, and from them the loop filter's edges. A
 * work-group owns a superblock and a work-item a unit. Both reconstructions must be finished. */
__kernel GROUP_SIZE(UNITS_PER_SB)
void settle(FramePointer restrict jobs, Arena arena)
{
    __local uint block_levels[UNITS_PER_SB], level_count;
    FramePointer frame = OWN_JOB(jobs);
    if (is_spare_group(frame, 1))
        return;
    __global Analysis *analyses = IN_ARENA(Analysis, arena, frame->workspace.analyses);
    __global Block *blocks = IN_ARENA(Block, arena, frame->workspace.blocks);
    __global Edges8x8 *edges = IN_ARENA(Edges8x8, arena, frame->workspace.edges);

    const int z = get_local_id(0), sb = get_group_id(0);
    const int2 within = z_position(z), unit = sb_position(frame, sb) * SB_UNITS + within;
    const bool in_grid = is_within(unit, grid_units(frame));
    __global Analysis *analysis = &analyses[sb];
    __global Block *own = &blocks[unit_index(frame, unit)];
    block_levels[z] = 0;
    if (z == 0)
        level_count = 0;
    LOCAL_BARRIER();

    const int first = in_grid ? first_unit(own->size, unit) : 0;
    const uint4 luma = convert_uint4(vload4(z, analysis->eobs));
    uint levels = luma.x + luma.y + luma.z + luma.w;
    UNROLL for (int plane = 1; plane < PLANES; plane++)
        UNROLL for (int i = 0; i < CHROMA_AREAS; i++)
            levels += analysis->eobs[first_cell(plane) + chroma_cell(z, i)];
    if (levels) {
        atomic_add(&block_levels[first], levels);
        atomic_add(&level_count, levels);
    }
    LOCAL_BARRIER();

    Edges8x8 luma_edges = {{0, 0}}, chroma_edges = luma_edges;
    if (in_grid) {
        Block block = *own;
        block.skip = block_levels[first] == 0;
        if (block.reference != REF_INTRA && (!block.skip || frame->lossless))
            block.tx_size = choose_tx_size(frame, &analysis->residuals[first], block.size);
        if (z == first)
            atomic_add(&analysis->estimated_bits, mode_bits(block));
        own->skip = block.skip;
        own->tx_size = block.tx_size;
        luma_edges = edges_8x8(frame, block, unit, false);
        chroma_edges = edges_8x8(frame, block, unit, true);
    }
    edges[sb * SB_EDGES_8X8 + within.y * SB_UNITS + within.x] = luma_edges;
    const int2 chroma = within >> subsampling(1);
    const int chroma_index = UNITS_PER_SB + chroma.y * plane_columns(1, SB_UNITS) + chroma.x;
    if (!(z & SUBSAMPLED_BITS))
        edges[sb * SB_EDGES_8X8 + chroma_index] = chroma_edges;
    if (z == 0)
        analysis->level_count = level_count;
    LAST_BARRIER();
}
