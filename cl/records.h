/* Records and symbols that the kernels, the bitstream writer and Python share.
 *
 * This is their only definition: OpenCL and C compile it, and Python reads it through cffi.
 * It therefore holds nothing but enums and structs of fixed-width integers, with no
 * preprocessor lines.
 *
 * A unit is 8x8 luma samples, a superblock (SB) is 64x64, and the grid is the picture rounded up
 * to whole units. */

enum { UNIT_SIZE = 8, SB_SIZE = 64, SB_UNITS = 8, UNITS_PER_SB = 64, PLANES = 3 };

/* Width x height. */
enum {
    BLOCK_4X4, BLOCK_4X8, BLOCK_8X4, BLOCK_8X8, BLOCK_8X16, BLOCK_16X8, BLOCK_16X16, BLOCK_16X32,
    BLOCK_32X16, BLOCK_32X32, BLOCK_32X64, BLOCK_64X32, BLOCK_64X64, BLOCK_SIZES
};
enum { PARTITION_NONE, PARTITION_HORZ, PARTITION_VERT, PARTITION_SPLIT, PARTITIONS };
enum { TX_4X4, TX_8X8, TX_16X16, TX_32X32, TX_SIZES };
enum {
    DC_PRED, V_PRED, H_PRED, D45_PRED, D135_PRED, D117_PRED, D153_PRED, D207_PRED, D63_PRED,
    TM_PRED, INTRA_MODES
};
enum { NEARESTMV, NEARMV, ZEROMV, NEWMV, INTER_MODES };
enum { FILTER_REGULAR, FILTER_SMOOTH, FILTER_SHARP, FILTERS };

/* What a block is predicted from. ALTREF is the fixed half of every compound pair. */
enum {
    REF_INTRA, REF_LAST, REF_GOLDEN, REF_ALTREF, REF_LAST_ALTREF, REF_GOLDEN_ALTREF, REF_KINDS
};
enum { REFERENCES = 3, SEGMENTS = 8, FRAME_CONTEXTS = 4 };

/* One coded block. Every unit that the block covers inside the grid holds the same copy. */
typedef struct {
    /* Row in the low half and column in the high half, both signed eighth-pels and both even.
     * mv[1] is ALTREF's in a compound block. Unused vectors are 0. */
    uint32_t mv[2];
    /* Intra only: the modes of the four 4x4 quarters, all equal from 8x8 up. */
    uint8_t y_modes[4];
    uint8_t size;      /* BLOCK_*; sizes under 8x8 are intra only */
    uint8_t tx_size;   /* luma TX_*; the largest that fits in a skipped inter block */
    uint8_t skip;      /* 1 exactly when the block has no coefficients */
    uint8_t segment;
    uint8_t reference; /* REF_* */
    uint8_t filter;    /* FILTER_*, inter only */
    uint8_t uv_mode;   /* intra only */
    uint8_t inter_mode; /* the mode that the decision expected; the writer names the real one */
} Block;

/* A superblock's 4x4 cells: 256 of Y, then 64 of U and 64 of V, each plane in Z-order (bit 0 of
 * the index is bit 0 of the cell's column, bit 1 is bit 0 of its row, and so on). */
enum { SB_LUMA_CELLS = 256, SB_CHROMA_CELLS = 64, SB_CELLS = 384, SB_SAMPLES = 6144 };

/* A band of results is one Superblock for each of its superblocks, in raster order, followed at
 * once by int16_t quantised levels. */
typedef struct {
    Block blocks[UNITS_PER_SB]; /* raster order; units outside the grid are undefined */
    /* At each transform block's top-left cell, the number of levels up to its last nonzero one.
     * 0 in every other cell. */
    uint16_t eobs[SB_CELLS];
    /* Index of this superblock's first level among the band's. Its transform blocks follow in
     * the order of `eobs`, each with eob levels in scan order. */
    uint32_t first_level;
    /* Over the band up to and with this superblock. The writer reads neither. */
    uint32_t levels_so_far, estimated_bits_so_far;
} Superblock;

/* Rates are in 1/64 bit. */
enum { RATE_SHIFT = 6, RATE_ONE_BIT = 64 };
enum { COEF_BANDS = 6, COEF_CONTEXTS = 6, MV_RATE_SPAN = 512, NEIGHBOUR_STATES = 7 };

/* Slots of a token's rates. Slots 0 to 10 are the tokens zero to cat6, without the more_coefs
 * bit, with the sign and one bit for each extra bit. The last two are more_coefs = 0 and 1. */
enum { TOKEN_CAT1 = 5, TOKEN_CAT6 = 10, RATE_END = 11, RATE_MORE = 12, TOKEN_RATE_SLOTS = 16 };

/* What each symbol is expected to cost. The writer fills it; the kernels decide by it. */
typedef struct {
    /* [tx size][chroma][inter][band][context][slot] */
    uint16_t token[TX_SIZES][2][2][COEF_BANDS][COEF_CONTEXTS][TOKEN_RATE_SLOTS];
    uint16_t partition[16][PARTITIONS];    /* [4 * level + 2 * left + above] */
    uint16_t skip[3][2];                   /* [context][skip] */
    uint16_t tx_size[TX_SIZES][2][TX_SIZES]; /* [largest size][context][size] */
    /* is_inter and all reference bits: [above][left][REF_*], where a neighbour's state is 0 if it
     * is unavailable, else its REF_* + 1. */
    uint16_t reference[NEIGHBOUR_STATES][NEIGHBOUR_STATES][REF_KINDS];
    uint16_t inter_mode[7][INTER_MODES];   /* [context] */
    uint16_t filter[4][FILTERS];           /* [context] */
    uint16_t y_mode[4][INTRA_MODES];       /* [size group] */
    uint16_t uv_mode[INTRA_MODES][INTRA_MODES]; /* [luma mode] */
    uint16_t mv_joint[4];                  /* bit 0: the column differs, bit 1: the row */
    /* [row, column][magnitude of the difference in quarter-pels], sign included; 0 costs 0. */
    uint16_t mv_component[2][MV_RATE_SPAN];
} Rates;

/* Where the samples of a picture lie in its device buffer. The three planes share one stride.
 * Each covers whole superblocks and has PICTURE_BORDER samples more on every side. */
enum { PICTURE_BORDER = 32 };
typedef struct {
    int32_t width, height; /* of the true picture, in luma samples */
    int32_t units_wide, units_high;
    int32_t sbs_wide, sbs_high;
    int32_t log2_tile_columns;
    int32_t stride;
    int32_t origin[PLANES]; /* offset of each plane's sample (0, 0), a multiple of 32 */
} Geometry;

/* ---- The rest is between Python and the kernels alone. ---- */

/* Work-items in a group of each kernel, whose heading says what they own. */
enum {
    PROPOSE_GROUP = 256, SEARCH_GROUP = 256, INTRA_GROUP = 256, DECIDE_GROUP = 128,
    PREDICT_GROUP = 192, PACK_GROUP = 128, FILTER_GROUP = 64, MEASURE_GROUP = 64, BORDER_GROUP = 64
};

/* Residuals are coded in tiles of one plane: a superblock has four of luma, then U and V. */
enum { TILE = 32, LUMA_TILES = 4, TILES_PER_SB = 6 };

/* The coarse search sees a superblock shrunk to SMALL_SB, and finds a vector for it and for each
 * quadrant. The loop filter takes its luma and its chroma as two tasks; cl/edges.h has the cells.
 */
enum { SMALL_SB = 16, COARSE_NODES = 5, FILTER_TASKS = 2, SB_EDGE_CELLS = 80, BORDER_RUN = 16 };

/* A superblock's square blocks form a quadtree of nodes: 0 is the 64x64 one (depth 0), and the
 * children of node n are 4n + 1 to 4n + 4 in Z-order, down to 8x8 (depth 3). Intra choices have a
 * fifth layer, 8x8 blocks with 4x4 transforms, numbered on from NODES. */
enum { DEPTHS = 4, NODES = 85, INTRA_LAYERS = 5, INTRA_NODES = 149 };

/* What the search of source against earlier source finds for one superblock. A band of proposals
 * has a section for each of a few frames: a ProposalSums for each of its superblocks, then a
 * Proposal for each. */
typedef struct {
    uint32_t moved; /* luma SAD with the best vector of each 16x16 block, and that vector's bias */
    uint32_t intra; /* luma SAD against the mean of each unit */
    uint32_t best;  /* the smaller of the two for each 16x16 block */
} ProposalSums;
typedef struct { uint32_t mv[NODES]; } Proposal; /* whole-sample vectors, packed as in Block */

/* Costs are distortion over lambda plus rate, in 1/64 bit. */
typedef struct { uint32_t mv, cost; } Match;
typedef struct {
    uint32_t cost, luma_cost; /* of modes and chroma; of the luma residual */
    uint8_t y_modes[4];
    uint32_t uv_mode;
} IntraChoice;

/* What coding one block's residual would cost, by transform size, and what dropping it would. */
typedef struct { uint32_t luma[TX_SIZES], chroma[TX_SIZES], dropped; } ResidualCosts;

/* What the stages of one frame hand to each other for one superblock. */
typedef struct {
    Match matches[REFERENCES][NODES];
    uint32_t modelled[NODES], measured[NODES]; /* the best match by the model and by a real trial */
    IntraChoice intra[INTRA_NODES];
    ResidualCosts residuals[UNITS_PER_SB]; /* at each block's first unit, in Z-order */
    uint16_t eobs[SB_CELLS];
    uint32_t level_count, estimated_bits;
} Analysis;

/* How a superblock trades rate against distortion. Pairs are for DC and AC, and lambda is in 1/16
 * squared error a bit. */
typedef struct {
    uint32_t step[2];
    uint32_t reciprocal[2];  /* 2^32 / step, rounded up */
    uint32_t rounding[2];    /* added to a magnitude before the division */
    uint32_t level_lambda;   /* for choosing levels */
    uint32_t inverse_lambda; /* 2^26 / lambda, for all else */
    uint32_t model_offset,
        model_slope; /* a coded Hadamard coefficient c costs offset + slope |c| */
    uint32_t segment;
} Quantizer;

/* The settings of a preset that kernels read; vp9gpu/_control/presets.py explains each. */
typedef struct {
    uint32_t search_steps[2], search_depth[2], search_floor;
    uint32_t phases, slots, variations[3], rectangles, decide_depth, split_margin[2];
    uint32_t hadamard, calibrate, depth_scale[DEPTHS];
    uint32_t intra_modes, tx_depth;
} Tools;

enum { NOT_CARRIED = 255 };

/* One frame's plan as kernels see it. In its buffer one byte for each superblock follows it,
 * the index of that superblock's quantiser. */
typedef struct {
    Geometry geometry;
    Tools tools;
    Quantizer quantizers[SEGMENTS];
    uint32_t serial;         /* differs from launch to launch of the wavefronts, and is never 0 */
    uint32_t is_key, lossless;
    uint32_t reference_mask; /* bit REF_* is set for each kind that blocks may use */
    uint32_t sign_bias;      /* of ALTREF */
    uint32_t previous_mvs;   /* whether the previous frame's vectors are candidates */
    /* For each reference, which of the previous frame's references held the same picture. */
    uint32_t carried[REFERENCES];
    uint32_t first_intra_layer, end_intra_layer;
    uint32_t static_threshold; /* the cost for each unit under which a residual is dropped */
    uint32_t filter_level, sharpness;
    Rates rates;
} Frame;

/* Scan orders, [default, row, column][4x4, 8x8, 16x16 and 32x32 one after another]. */
enum { SCAN_KINDS = 3, SCAN_ENTRIES = 1360 };
typedef struct {
    uint16_t position[SCAN_KINDS][SCAN_ENTRIES]; /* by scan index: band << 10 | row << 5 | column */
    uint16_t index[SCAN_KINDS][SCAN_ENTRIES];    /* by raster position */
} Scans;
