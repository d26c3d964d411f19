/* A frame on its way through the writer. Each stage fills its own part, and later ones read it. */
#pragma once

#include "buffer.h"
#include "symbols.h"
#include "writer.h"

enum { MAX_PICTURE_SIZE = 8192, MAX_SBS = MAX_PICTURE_SIZE / SB_SIZE, MAX_TILE_SBS = 64 };

/* What all frames of a stream have in common. */
typedef struct {
    int width, height;
    PixelFormat pixel_format;
    int units_wide, units_high, sbs_wide, sbs_high;
    int log2_tiles, min_log2_tiles, max_log2_tiles, tile_count;
    int runs_per_tile, run_count;
    bool has_avx2;
} Layout;

/* What later blocks' contexts need to know of a block, and only tokenising it finds out. */
typedef struct {
    uint8_t mode_weight; /* in the context of an inter mode */
    uint8_t filter;      /* that it is coded with */
} Outcome;

/* Stands for an intra or missing neighbour, and is also the context where neighbours disagree. */
enum { NO_FILTER = FILTERS };

/* The writer's own copy of a block, which outlives the band for the next frame's sake. */
typedef struct {
    Block block;            /* with the segment that is really coded */
    uint16_t row, column;   /* in units */
    uint8_t stored_segment; /* what the stored map predicts */
    uint8_t state;          /* as a neighbour's in Rates */
    Outcome outcome;
} CodedBlock;

enum { UNAVAILABLE_STATE, INTRA_STATE = REF_INTRA + 1 };

/* A frame's first block stands in for every neighbour that is unavailable. Its fields are those
 * that give the right contexts with no special case. */
enum { NO_BLOCK = 0 };
static const CodedBlock no_block = {
    .block = {.size = BLOCK_64X64, .tx_size = TX_32X32, .reference = REF_INTRA},
    .row = UINT16_MAX,
    .stored_segment = SEGMENTS,
    .state = UNAVAILABLE_STATE,
    .outcome = {.filter = NO_FILTER},
};

/* A superblock's blocks. */
typedef struct {
    uint8_t numbers[UNITS_PER_SB]; /* of each unit's, counted from 1; 0 outside the grid */
    uint32_t first;                /* its index among the frame's */
    uint8_t count;
    bool has_levels;
} SuperblockMap;

typedef struct {
    const Superblock *superblocks;
    const int16_t *levels; /* of the whole band */
    size_t level_count;
} SuperblockRow;

/* How often a run's or a frame's blocks use each tool. */
typedef struct {
    uint32_t filters[FILTERS]; /* only where the filter changes pixels */
    uint32_t references[REF_KINDS];
    uint32_t segments[SEGMENTS]; /* only of blocks with coefficients */
} Usage;

typedef struct {
    Status status;
    int row, column; /* in units */
} Fault;

static inline Fault fault_at(const CodedBlock *coded, Status status)
{
    return (Fault){status, coded->row, coded->column};
}

/* Some superblock rows of one tile, which are what a thread works on at a time. */
typedef struct {
    /* In units. Neighbours in memory belong to other threads, so they share no cache line. */
    _Alignas(CACHE_LINE) int first_row;
    int end_row, first_column, end_column;
    Fault fault;

    CodedBlock *blocks; /* in coding order */
    size_t block_count;
    Usage usage;

    Buffer symbols;
    size_t symbol_count, bin_count;
    Buffer tallies;                       /* of the symbols that occur */
    size_t tally_bounds[MODEL_PARTS + 1]; /* where each part's start, and the last one's end */
    /* Partition bits that the picture's edge implies. They are not coded, but adaptation counts
     * them. Indexed by bin, from the first partition slot's. */
    uint32_t implied_partitions[PARTITION_CONTEXTS * (PARTITIONS - 1) * 2];

    Buffer pieces, bytes;
} Run;

typedef enum { SINGLE_REFERENCE, COMPOUND_REFERENCE, REFERENCE_MODE_SELECT } ReferenceMode;

typedef struct {
    bool enabled, update_map, temporal, update_data;
    int16_t qindex_deltas[SEGMENTS];
    SegmentProbabilities probabilities;
} Segmentation;

/* The frame-wide choices that change no pixel. */
typedef struct {
    bool switchable_filter;
    int filter; /* the only one, or else the commonest */
    ReferenceMode reference_mode;
    Segmentation segmentation;
} Plan;

enum { MAX_UNCOMPRESSED_HEADER = 64 };
/* Each probability takes at most a flag and 11 bits, and the header has a few bits of its own. */
enum { MAX_HEADER_BINS = 12 * sizeof(FrameContext) + 16 };

typedef struct Frame {
    const Layout *layout;
    const Lookups *lookups;
    struct Frame *previous; /* in coding order */

    FrameHeader header;
    bool measure_only; /* only measured: it must leave the stream as it is */
    bool use_prev_frame_mvs;
    SuperblockRow rows[MAX_SBS];
    size_t level_count; /* roughly, and only to judge the work by */
    Fault fault;
    int64_t work_ns; /* guarded by the pipeline's lock */

    Run *runs;           /* tile by tile, each from the top */
    CodedBlock *blocks;  /* no_block, then all runs' */
    SuperblockMap *maps; /* in raster order */
    Plan plan;

    FrameContext inherited; /* what the forward updates change */
    bool follows_key;
    Model model;
    Spelling *spellings; /* of the symbols that occur, under the model */
    FrameContext statistics; /* what the rates after this frame are made from */
    uint8_t uncompressed_header[MAX_UNCOMPRESSED_HEADER];
    uint8_t compressed_header[MAX_HEADER_BINS + BOOL_CODER_SLACK];
    size_t uncompressed_size, compressed_size;

    Rates rates;
    Buffer packet;
    size_t packet_size;
} Frame;

/* The first fault in coding order is the frame's, whichever was found first. */
static inline bool has_failed(Frame *frame)
{
    for (int i = 0; i < frame->layout->run_count && !frame->fault.status; i++)
        frame->fault = frame->runs[i].fault;
    return frame->fault.status;
}

static inline const Superblock *superblock_at(const Frame *frame, int row, int column)
{
    return &frame->rows[row / SB_UNITS].superblocks[column / SB_UNITS];
}

/* The first unit of a superblock. */
typedef struct {
    int row, column;
} Corner;

static inline Corner first_corner(const Run *run)
{
    return (Corner){run->first_row, run->first_column};
}

static inline bool holds(const Run *run, Corner corner) { return corner.row < run->end_row; }

/* The next one in the run's tile. */
static inline Corner corner_after(const Run *run, Corner corner)
{
    return corner.column + SB_UNITS < run->end_column
               ? (Corner){corner.row, corner.column + SB_UNITS}
               : (Corner){corner.row + SB_UNITS, run->first_column};
}

/* A plain superblock takes less time than a read from memory, so the next one is too near. */
static inline Corner corner_to_prefetch(const Run *run, Corner corner)
{
    return corner_after(run, corner_after(run, corner));
}

static inline SuperblockMap *map_at(const Frame *frame, unsigned row, unsigned column)
{
    return &frame->maps[row / SB_UNITS * (unsigned)frame->layout->sbs_wide + column / SB_UNITS];
}

static inline uint32_t index_in(const SuperblockMap *map, int unit)
{
    return (map->first - 1 + map->numbers[unit]) & -(uint32_t)(map->numbers[unit] != 0);
}

/* The unit must lie inside the grid. */
static inline const CodedBlock *block_at(const Frame *frame, unsigned row, unsigned column)
{
    const SuperblockMap *map = map_at(frame, row, column);
    return &frame->blocks[index_in(map, row % SB_UNITS * SB_UNITS + column % SB_UNITS)];
}

/* A square of the partition tree is 1 << level units a side. */
enum { SIZES_PER_LEVEL = 3 };

/* Of the square that a block of this size is all or half of. */
static inline int square_level(int size)
{
    static const uint8_t levels[BLOCK_SIZES] = {0, 0, 0, 0, 1, 1, 1, 2, 2, 2, 3, 3, 3};
    return levels[size];
}

/* Of the largest square that starts at this unit. */
static inline int largest_level_at(int row, int column)
{
    return __builtin_ctz((unsigned)(row | column | SB_UNITS));
}

static inline bool is_lossless(const FrameHeader *header) { return header->qindex == 0; }

/* Whether decoders forget what earlier frames set up. */
static inline bool resets_state(const FrameHeader *header)
{
    return header->is_key || header->error_resilient;
}

/* With whole-sample vectors in luma and chroma, all filters predict the same. */
static inline bool filter_matters(const Block *block)
{
    return (block->mv[0] | block->mv[1]) & 0x000f000f;
}

static inline int mv_row(uint32_t mv) { return (int16_t)(mv & 0xffff); }
static inline int mv_column(uint32_t mv) { return (int16_t)(mv >> 16); }
static inline uint32_t make_mv(int row, int column)
{
    return (uint16_t)row | (uint32_t)(uint16_t)column << 16;
}
