/* Positions, vectors and block shapes: what every stage needs. */

typedef const __global FrameParams *FramePointer;

#define LOCAL_BARRIER() BARRIER(CLK_LOCAL_MEM_FENCE)
#define FULL_BARRIER() BARRIER(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)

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
INLINE int chroma_tx_size(int size, int luma_tx) { return clamp(size / 3 - 1, 0, luma_tx); }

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

INLINE int2 grid_units(FramePointer frame)
{
    return (int2)(frame->geometry.units_wide, frame->geometry.units_high);
}

INLINE int2 sb_position(FramePointer frame, int sb)
{
    return raster_position(sb, frame->geometry.sbs_wide);
}

INLINE int sb_index(FramePointer frame, int2 sb) { return sb.y * frame->geometry.sbs_wide + sb.x; }

/* Index of a unit in a field of Blocks, which is in raster order over whole superblocks. */
INLINE int unit_index(FramePointer frame, int2 unit)
{
    return unit.y * frame->geometry.sbs_wide * SB_UNITS + unit.x;
}

INLINE int sample_offset(FramePointer frame, int plane, int2 at)
{
    return frame->geometry.origin[plane] + at.y * frame->geometry.stride + at.x;
}

/* The first superblock column of the tile that holds column `sb_x`. */
INLINE int tile_start(FramePointer frame, int sb_x)
{
    const int sbs = frame->geometry.sbs_wide, log2_tiles = frame->geometry.log2_tile_columns;
    return ((((sb_x + 1) << log2_tiles) - 1) / sbs) * sbs >> log2_tiles;
}

INLINE const __global Quantizer *sb_quantizer(FramePointer frame, int sb)
{
    return &frame->quantizers[((const __global uchar *)(frame + 1))[sb]];
}

/* `samples` must be a multiple of eight bytes into its picture. */
INLINE Cell load_cell(const __global uchar *samples, int stride)
{
    Cell cell;
    UNROLL for (int y = 0; y < 8; y++)
        cell.rows[y] = *(const __global uint2 *)(samples + y * stride);
    return cell;
}
