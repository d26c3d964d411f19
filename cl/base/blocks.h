/* Vectors, positions, the nodes of a superblock and the shapes of blocks. */
#pragma once

#include "base/pixel.h"
#include "base/platform.h"
#include "shared/kernel_records.h"

INLINE uint pack_mv(int2 mv) { return (uint)mv.x << 16 | ((uint)mv.y & 0xffff); }
INLINE int2 unpack_mv(uint mv) { return (int2)((int)mv >> 16, (short)mv); }

/* Z-order index of a position in a square of up to 16x16, and back for up to 8x8. */
INLINE int z_index(int2 at)
{
    at = (at | at << 2) & 0x33;
    at = (at | at << 1) & 0x55;
    return at.x | at.y << 1;
}

INLINE int2 z_position(int index)
{
    const int2 bits = (int2)(index, index >> 1);
    return (bits & 1) | (bits >> 1 & 2) | (bits >> 2 & 4);
}

INLINE int2 raster_position(int index, int width) { return (int2)(index % width, index / width); }
INLINE bool is_within(int2 at, int2 size) { return at.x < size.x && at.y < size.y; }

INLINE int first_node(int depth) { return ((1 << 2 * depth) - 1) / 3; }

INLINE int node_depth(int node)
{
    return (node >= 1) + (node >= first_node(2)) + (node >= first_node(3));
}

/* The node at `depth` that holds the unit with Z-order index `z`. */
INLINE int node_at(int depth, int z) { return first_node(depth) + (z >> (6 - 2 * depth)); }

INLINE int layer_depth(int layer) { return min(layer, DEPTHS - 1); }
INLINE int intra_node_at(int layer, int z)
{
    return layer < DEPTHS ? node_at(layer, z) : NODES + z;
}
INLINE int layer_tx_size(int layer) { return min(INTRA_LAYERS - 1 - layer, (int)TX_32X32); }
INLINE int square_size(int depth) { return BLOCK_64X64 - 3 * depth; }

/* Block sizes go square, tall, wide, square..., so their shapes follow from their numbers. */
INLINE int2 block_units(int size)
{
    return (int2)(1) << max((int2)((size + 1) / 3, size / 3 + size % 3 % 2) - 1, (int2)0);
}

INLINE int largest_tx_size(int size) { return min(size / 3, (int)TX_32X32); }

/* Subsampling along one axis leaves the shorter side of a rectangle as it is, since the format has
 * no block whose chroma would be four times as long as wide. */
INLINE int chroma_tx_size(int size, int luma_tx)
{
    const int halvings = SS_X == SS_Y ? SS_X : size % 3 == 0;
    return clamp(size / 3 - halvings, 0, luma_tx);
}

/* That rules out a partition of every square from 16x16 up in 4:2:2 and in 4:4:0. */
INLINE bool is_ruled_out(int partition)
{
    return SS_X != SS_Y && partition == (SS_X ? PARTITION_VERT : PARTITION_HORZ);
}

INLINE int plane_tx_size(int plane, int size, int luma_tx)
{
    return plane ? chroma_tx_size(size, luma_tx) : luma_tx;
}

/* Z-order index, in its superblock, of the first unit of the block that covers `unit`. */
INLINE int first_unit(int size, int2 unit)
{
    return z_index(unit & (SB_UNITS - 1) & -block_units(size));
}

INLINE bool is_compound(int reference) { return reference >= REF_LAST_ALTREF; }

/* The reference that mv[0] points into. */
INLINE int first_reference(int reference)
{
    return is_compound(reference) ? reference - REF_LAST_ALTREF + REF_LAST : reference;
}
