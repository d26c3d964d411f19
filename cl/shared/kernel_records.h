/* Records and constants that the kernels and Python share, and the writer never sees.
 *
 * Like bitstream_records.h, it holds nothing but enums and structs of fixed-width integers. */
#pragma once

#include "shared/bitstream_records.h"

/* Where the samples of a picture lie in its device buffer. The three planes share one stride.
 * Each covers whole superblocks and has PICTURE_BORDER samples more on every side. */
enum { PICTURE_BORDER = 32 };
typedef struct {
    int32_t width, height; /* of the true picture, in luma samples */
    int32_t units_wide, units_high;
    int32_t sbs_wide, sbs_high, sbs;
    int32_t log2_tile_columns;
    int32_t stride, rows;   /* of the buffer, in samples */
    int32_t origin[PLANES]; /* offset of each plane's sample (0, 0), a multiple of 32 */
    int32_t origin_column[PLANES], origin_row[PLANES]; /* the same places, in two dimensions */
} Geometry;

/* Work-items in a group of each kernel, whose heading says what they own. */
enum {
    PROPOSE_GROUP = 256, SEARCH_GROUP = 256, INTRA_GROUP = 256, DECIDE_GROUP = 128,
    PREDICT_GROUP = 192, PACK_GROUP = 128, FILTER_GROUP = 64, MEASURE_GROUP = 64, BORDER_GROUP = 64,
    INTRA_ROWS = 2
};

/* Ingest: the samples that a work-item converts, the side of the square that a group resizes, and
 * the fraction bits of the colour matrix and of the resizing filter. */
enum {
    INGEST_GROUP = 256, YUV_RUN = 16, RGB_RUN = 4, RESIZE_SIDE = 16, MATRIX_SHIFT = 16,
    TAP_SHIFT = 14, COLOR_GROUP = 128
};

/* Where the samples of a frame lie, counted in samples. Above 8 bits, each takes two bytes. The
 * planes of packed RGB are its channels. */
typedef struct {
    int32_t width, height, subsampling_x, subsampling_y, depth;
    int32_t start[PLANES], stride[PLANES], step[PLANES];
} FramePlanes;

/* A sample on its way to the stream's depth has FINE_BITS. In full range, white is not the same
 * share of every depth's values, so it needs a gain, which has MATRIX_SHIFT fraction bits. */
enum { FINE_BITS = 28 };
typedef struct { int32_t gain, chroma_offset, dithers; } DepthChange;

/* The weights have MATRIX_SHIFT fraction bits. */
typedef struct { int32_t zero_before[3], weights[3][3], zero_after[3]; } ColorMatrix;

/* Tone mapping's fraction bits: of a signal, of light with HDR's reference white at 1, and of a
 * gain. One table is indexed by a signal's top bits, and the others by the logarithm of light. */
enum {
    SIGNAL_BITS = 16, LIGHT_BITS = 24, GAIN_BITS = 30, SIGNAL_INDEX_BITS = 10, OCTAVE_BITS = 5,
    SIGNAL_ENTRIES = 1026, LIGHT_ENTRIES = 993
};
typedef struct {
    ColorMatrix to_signal, to_bt709, to_samples;
    int32_t luminance[3];
    int32_t light[SIGNAL_ENTRIES];
    int32_t system_gain[LIGHT_ENTRIES]; /* by luminance */
    int32_t roll_off[LIGHT_ENTRIES];    /* by the brightest primary */
    int32_t signal[LIGHT_ENTRIES];
} ToneMap;

/* Residuals are coded in areas of one plane: a superblock has four of luma, then U's and V's. */
enum { AREA_SIZE = 32, LUMA_AREAS = 4 };

/* The coarse search sees a superblock shrunk to SMALL_SB, and finds a vector for it and for each
 * quadrant, at most MAX_REACH shrunk samples away. The fine one looks around up to MAX_CENTRES. */
enum { SMALL_SB = 16, COARSE_NODES = 5, MAX_REACH = 127, MAX_CENTRES = 8 };

/* Borders are written in runs of so many samples. */
enum { BORDER_RUN = 16 };

/* A superblock's square blocks form a quadtree of nodes: 0 is the 64x64 one (depth 0), and the
 * children of node n are 4n + 1 to 4n + 4 in Z-order, down to 8x8 (depth 3). Intra choices have a
 * fifth layer, 8x8 blocks with 4x4 transforms, numbered on from NODES. */
enum { DEPTHS = 4, NODES = 85, INTRA_LAYERS = 5, INTRA_NODES = 149 };

/* What the search of one source picture against another finds for one superblock. A sub-frame of
 * proposals has a section for each job of a launch: its ProposalTotals, a ProposalSums for each of
 * its superblocks, then a Proposal for each. Here and in the look-ahead's jobs, samples count as if
 * of 8 bits. */
typedef struct {
    uint32_t moved; /* luma SAD with the best vector of each 16x16 block, and that vector's bias */
    uint32_t intra; /* luma SAD against the mean of each unit */
    uint32_t best;  /* the smaller of the two for each 16x16 block */
} ProposalSums;
typedef struct { uint64_t moved, intra, best; } ProposalTotals;
/* Vectors, packed as in Block. They are whole samples, except refined 16x16 nodes'. */
typedef struct { uint32_t mv[NODES]; } Proposal;

/* One superblock of a motion field. */
typedef struct {
    int32_t coarse[COARSE_NODES][2]; /* x and y, in whole samples */
    Proposal proposal;
    ProposalSums sums;
} SuperblockMotion;

/* The job of searching a picture against a reference. Places are offsets into the arena. */
typedef struct {
    uint64_t picture, reference, field;
    uint64_t guide; /* a finished field of the picture, whose vectors are tried too */
    Geometry geometry;
    int32_t guide_scale; /* what they are multiplied by, which may be 0 */
    int32_t reach, long_reach, centres, exhaustive_reach; /* as in vp9gpu/_control/presets.py */
} MotionJob;

/* Look-ahead works on macroblocks, which are the 16x16 nodes. A block's importance is how many
 * times its coding error counts: once in its own frame, and again wherever it is inherited. */
enum { MACROBLOCK_SIZE = 16, SB_MACROBLOCKS = 16, DIRECTIONS = 2, COSTS_GROUP = 256 };
enum { IMPORTANCE_SHIFT = 8, INNOVATION_SHIFT = 10, OCTAVE_SHIFT = 8 };
/* Coefficients are counted at or above FIRST_THRESHOLD, twice that, and so on. */
enum { THRESHOLDS = 10, FIRST_THRESHOLD = 4 };

typedef struct {
    uint32_t mv[DIRECTIONS]; /* to the past and the future reference */
    uint32_t directions;     /* a bit for each that predicts it; 0 is intra */
    uint32_t innovation;     /* the residual's energy over the water level */
    uint32_t detail;         /* how many coefficients an intra block would code */
    uint32_t inherited;      /* importance */
} Macroblock;

/* What leaves the device for each superblock, in a section of the sub-frames for each job. */
typedef struct {
    uint32_t octaves; /* log2 of the importance */
    uint16_t coefficients[THRESHOLDS];
} SuperblockSummary;

typedef struct {
    Macroblock macroblocks[SB_MACROBLOCKS]; /* in Z-order */
    SuperblockSummary summary;
} SuperblockCosts;

/* The job of estimating a source picture's costs, or of propagating its importance. */
typedef struct {
    uint64_t picture, costs;
    uint64_t references[DIRECTIONS], fields[DIRECTIONS], reference_costs[DIRECTIONS];
    Geometry geometry;
    uint32_t reference_count;
    uint32_t water_level;      /* the squared coefficient under which errors stay uncoded */
    uint32_t innovation_scale; /* in 1/256 */
    uint32_t compound_share;   /* of the importance that each of two references gets, in 1/256 */
    uint32_t gain;             /* on the importance, for frames beyond the look-ahead, in 1/256 */
} CostJob;

/* The job of filtering a source picture in time. A neighbour's weight, in 1/256 of the picture's
 * own, follows from its squared error times `inverse_error`, in 1/65536 of an entry. */
enum { MAX_NEIGHBOURS = 24, FILTER_WEIGHTS = 64, TEMPORAL_GROUP = 32 };
typedef struct {
    uint64_t picture, target, neighbours[MAX_NEIGHBOURS], fields[MAX_NEIGHBOURS];
    Geometry geometry;
    uint32_t neighbour_count, inverse_error;
    int32_t inverse_limit; /* 2^20 over the size from which a difference is left out */
    uint16_t nearness[MAX_NEIGHBOURS]; /* a factor on each one's weight, in 1/256 */
    uint16_t weights[FILTER_WEIGHTS];
} FilterJob;

/* Costs are distortion over lambda plus rate, in 1/64 bit. */
typedef struct { uint32_t mv, cost; } Match;
typedef struct {
    uint32_t cost, luma_cost; /* of modes and chroma; of the luma residual */
    uint8_t y_modes[4];
    uint32_t uv_mode;
} IntraChoice;

/* What coding one block's residual would cost, by transform size, and what dropping it would. */
typedef struct { uint32_t luma[TX_SIZES], chroma[TX_SIZES], dropped; } ResidualCosts;

typedef struct { uint32_t mv[2], reference, filter; } NodeMotion;

/* What the luma residual of a node's best motion costs: by the model, and coded with the largest
 * transform and with the next. */
typedef struct { uint32_t modelled, coded[2]; } Trial;

/* One of the motions that did best at a node of 16x16 or more, and what each quadrant's luma
 * residual really costs: with the node's largest transform, and with the next smaller ones. A
 * transform that covers the node counts in the first quadrant. */
enum { LARGE_NODES = 21, MAX_FINALISTS = 8, FINALIST_SIZES = 3 };
typedef struct { NodeMotion motion; uint32_t coded[FINALIST_SIZES][4]; } Finalist;
typedef struct { Finalist of[LARGE_NODES][MAX_FINALISTS]; } Finalists;

/* What the stages of one frame hand to each other for one superblock. */
typedef struct {
    Match matches[REFERENCES][NODES];
    NodeMotion decided[NODES]; /* the best that the decision's last pass found */
    Trial trials[LUMA_AREAS - 1 + NODES]; /* the 64x64 node has one for each area */
    IntraChoice intra[INTRA_NODES];
    ResidualCosts residuals[UNITS_PER_SB]; /* at each block's first unit, in Z-order */
    uint16_t eobs[MAX_SB_CELLS];
    uint32_t level_count, estimated_bits;
} Analysis;

/* How a superblock trades rate against distortion. Pairs are for DC and AC, and lambda is in 1/16
 * squared error a bit, all at the stream's own depth. */
enum { LAMBDA_SHIFT = 26, MODEL_DEPTH = 10 };
typedef struct {
    uint32_t step[2];
    uint32_t reciprocal[2];  /* 2^32 / step, rounded up */
    uint32_t rounding[2];    /* added to a magnitude before the division */
    uint32_t level_lambda;   /* for choosing levels */
    uint32_t inverse_lambda; /* for all else: 2^LAMBDA_SHIFT / lambda, doubled per bit over 8 */
    /* A coded Hadamard coefficient c costs offset + slope |c|, at MODEL_DEPTH bits at most. */
    uint32_t model_offset, model_slope;
    uint32_t segment;
} Quantizer;

/* Tools.search_steps lists the rounds after the first at a node, STEP_BITS each from the lowest. A
 * step is a cross, by its arm in quarter-pels, or the four vectors around the minimum of a parabola
 * through the last cross. */
enum { STEP_BITS = 4, MAX_STEPS = 32 / STEP_BITS };
enum { STEP_QUARTER_PEL = 1, STEP_HALF_PEL = 2, STEP_FULL_PEL = 4, STEP_TO_MINIMUM = 15 };

/* Blocks whose motion a node can borrow. ABOVE and LEFT touch the node's first unit, LOWER_LEFT its
 * bottom half and ABOVE_RIGHT its right half. PREVIOUS is at its centre in the previous frame, or
 * the node itself in the pass before. RIGHT and BELOW count as far as they have been decided. */
enum {
    BORROW_PARENT, BORROW_LOWER_LEFT, BORROW_ABOVE_RIGHT, BORROW_LEFT, BORROW_ABOVE,
    BORROW_PREVIOUS, BORROW_RIGHT, BORROW_BELOW, BORROW_SOURCES
};

/* Where each group starts in a node's list of candidate motions. The first four groups have one
 * for each REF_* from LAST on. Tools.candidates has a bit for each before the early variations. */
enum {
    INTER_KINDS = REF_KINDS - REF_LAST,
    NEAREST_CANDIDATES = NEARESTMV * INTER_KINDS,
    NEAR_CANDIDATES = NEARMV * INTER_KINDS,
    ZERO_CANDIDATES = ZEROMV * INTER_KINDS,
    MATCH_CANDIDATES = NEWMV * INTER_KINDS,                   /* the search's vectors */
    CHILD_CANDIDATES = INTER_MODES * INTER_KINDS,             /* each child's best match */
    BORROWED_CANDIDATES = CHILD_CANDIDATES + 4,               /* by BORROW_* */
    EARLY_CANDIDATES = BORROWED_CANDIDATES + BORROW_SOURCES,  /* the likeliest, by filter */
    VARIED_CANDIDATES = EARLY_CANDIDATES + FILTERS,           /* variations of the best so far */
    MAX_VARIATIONS = 16, MAX_VARIATION_ROUNDS = 3
};

/* The settings of a preset that kernels read; vp9gpu/_control/presets.py explains each. */
typedef struct {
    uint32_t search_steps[2], search_depth[2], search_floor;
    uint32_t phases, candidates, early_variations[3], variations[3], variation_rounds, finalists;
    uint32_t rectangles, decide_depth, split_margin[2], least_part_rate;
    uint32_t hadamard, calibrate, depth_scale[DEPTHS];
    uint32_t block_overhead, new_mv_weight, compound_match;
    uint32_t intra_modes, intra_gate, intra_weight, tx_depth, coding_penalty, tx_4x4_penalty;
    uint32_t level_passes, filter_search;
} Tools;

enum { NOT_SEARCHED = 255, MAX_ITERATIONS = 4 };

/* By how much more each level of the loop filter changes the squared error than the one before,
 * and the level chosen. */
enum { FILTER_LEVELS = 64, LEVEL_GROUP = 128 };
typedef struct { int32_t changes[FILTER_LEVELS], level; } FilterSearch;

/* The kinds of a wavefront's launches (cl/base/wavefront.h). Rounds take turns at a task's words of
 * progress. */
enum { WAITING, IN_ROUND, IN_STEP };
enum { PROGRESS_WORDS = 2 };

/* Offsets into the arena of what the kernels hand to each other. All but the tickets and the
 * filter's search have an entry for each superblock, or each of its units, samples or tasks. */
typedef struct {
    uint64_t analyses, finalists, blocks, levels, edges, errors;
    uint64_t tickets, filter_search, intra_progress, filter_progress;
} Workspace;

enum { MAX_SBS_WIDE = 128, MAX_SUPERBLOCKS = MAX_SBS_WIDE * MAX_SBS_WIDE };
enum { MAX_QUANTIZERS = 16, PROPOSAL_SCALE_SHIFT = 8 };

/* The job of coding one frame: its plan as kernels see it, and the offsets of its data. */
typedef struct {
    uint64_t source, original; /* what is coded, and that before the temporal filter */
    uint64_t target, references[REFERENCES];
    uint64_t proposals[REFERENCES]; /* the motion field that each reference's search starts from */
    Workspace workspace, previous;  /* this frame's, and that of the frame it builds on */
    int32_t proposal_scales[REFERENCES]; /* for a field that spans another distance */
    Geometry geometry;
    Tools tools;
    Quantizer quantizers[MAX_QUANTIZERS];
    uint32_t serial;         /* differs from launch to launch of the wavefronts, and is never 0 */
    uint32_t is_key, lossless;
    uint32_t reference_mask; /* bit REF_* is set for each kind that blocks may use */
    uint32_t altref_sign_bias;
    uint32_t previous_mvs;   /* whether the previous frame's vectors are candidates */
    /* For each reference, which of the previous frame's held the same picture, or NOT_SEARCHED. */
    uint32_t previous_reference[REFERENCES];
    uint32_t first_intra_layer, end_intra_layer;
    uint32_t static_threshold; /* the cost for each unit under which a residual is dropped */
    uint32_t filter_level, sharpness;
    Rates rates;
    uint8_t sb_quantizers[MAX_SUPERBLOCKS]; /* indices into `quantizers` */
} FrameParams;

/* Scan orders, [*_SCAN][4x4, 8x8, 16x16 and 32x32 one after another]. */
enum { DEFAULT_SCAN, ROW_SCAN, COLUMN_SCAN, SCAN_KINDS };
enum { SCAN_ENTRIES = 1360, SCAN_ROW_SHIFT = 5, SCAN_BAND_SHIFT = 10 };
typedef struct {
    uint16_t position[SCAN_KINDS][SCAN_ENTRIES]; /* by scan index: band, row and column, packed */
    uint16_t index[SCAN_KINDS][SCAN_ENTRIES];    /* by raster position */
} Scans;
