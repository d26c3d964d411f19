/* Some superblock rows of one tile, which are what a thread works on at a time. The format does not
 * see slices: a tile's bytes are the same however it is cut. */
#pragma once

#include "base/buffer.h"
#include "entropy/probabilities.h"
#include "frame/blocks.h"
#include "frame/fault.h"

/* How often a slice's or a frame's blocks use each tool. */
typedef struct {
    uint32_t filters[FILTERS]; /* only where the filter changes pixels */
    uint32_t references[REF_KINDS];
    uint32_t segments[SEGMENTS]; /* only of blocks with coefficients */
} Usage;

typedef struct {
    /* In units. Other threads work on the slices next to it in memory, so it is aligned. */
    _Alignas(CACHE_LINE) int mi_row_start;
    int mi_row_end, mi_col_start, mi_col_end;
    Fault fault;

    CodedBlock *blocks; /* in coding order */
    size_t block_count;
    Usage usage;

    Buffer symbols;
    size_t symbol_count, bool_count;
    Buffer tallies;                       /* of the symbols that occur */
    size_t tally_bounds[MODEL_PARTS + 1]; /* where each part's start, and the last one's end */
    /* Partition bits that the picture's edge implies. They are not coded, but adaptation counts
     * them. Indexed by bin, from the first partition probability's. */
    uint32_t implied_partitions[PARTITION_CONTEXTS * (PARTITIONS - 1) * 2];

    Buffer pieces, bytes;
} Slice;

/* The first unit of a superblock. */
typedef struct {
    int mi_row, mi_col;
} SbPosition;

static inline SbPosition first_sb(const Slice *slice)
{
    return (SbPosition){slice->mi_row_start, slice->mi_col_start};
}

static inline bool is_in_slice(const Slice *slice, SbPosition sb)
{
    return sb.mi_row < slice->mi_row_end;
}

/* The next one in the slice's tile. */
static inline SbPosition next_sb(const Slice *slice, SbPosition sb)
{
    return sb.mi_col + SB_UNITS < slice->mi_col_end
               ? (SbPosition){sb.mi_row, sb.mi_col + SB_UNITS}
               : (SbPosition){sb.mi_row + SB_UNITS, slice->mi_col_start};
}

/* Two ahead, since a simple superblock takes less time than a read from memory. */
static inline SbPosition sb_to_prefetch(const Slice *slice, SbPosition sb)
{
    return next_sb(slice, next_sb(slice, sb));
}
