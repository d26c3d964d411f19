/* Records and symbols that the kernels, the bitstream writer and Python share.
 *
 * This is their only definition: OpenCL and C compile it, and Python reads it through cffi, less
 * its preprocessor lines. It therefore holds nothing but enums and structs of fixed-width integers.
 *
 * A cell is 4x4 samples, a unit 8x8 luma samples and a superblock (SB) 64x64. The grid is the
 * picture rounded up to whole units. */
#pragma once

#include "shared/integers.h"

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
    uint8_t size;      /* BLOCK_*; under 8x8 intra only, above not tall in 4:2:2 or wide in 4:4:0 */
    uint8_t tx_size;   /* luma TX_*; the largest that fits in a skipped inter block */
    uint8_t skip;      /* 1 exactly when the block has no coefficients */
    uint8_t segment;
    uint8_t reference; /* REF_* */
    uint8_t filter;    /* FILTER_*, inter only */
    uint8_t uv_mode;   /* intra only */
    uint8_t inter_mode; /* the mode that the decision expected; the writer names the real one */
} Block;

/* A superblock's 4x4 cells: 256 of Y, then 64, 128 or 256 of U and as many of V. A plane's areas of
 * 32x32 samples come in raster order, and an area's cells in Z-order (bit 0 of the index is bit 0
 * of the cell's column, bit 1 is bit 0 of its row, and so on). */
enum { CELLS_PER_AREA = 64, SB_LUMA_CELLS = 256, MAX_SB_CELLS = 768, MAX_SB_SAMPLES = 12288 };

/* A sub-frame of results is one Superblock for each of its superblocks, in raster order, followed
 * at once by int16_t quantised levels. Each record is cut short after the format's last cell. */
typedef struct {
    Block blocks[UNITS_PER_SB]; /* raster order; units outside the grid are undefined */
    /* Index of this superblock's first level among the sub-frame's. Its transform blocks follow
     * in the order of `eobs`, each with eob levels in scan order. */
    uint32_t first_level;
    /* Over the sub-frame up to and with this superblock. The writer reads neither. */
    uint32_t levels_so_far, estimated_bits_so_far;
    uint32_t filter_level; /* the frame's, on its way to the header; the writer does not read it */
    /* At each transform block's top-left cell, the number of levels up to its last nonzero one.
     * 0 in every other cell. */
    uint16_t eobs[MAX_SB_CELLS];
} Superblock;

/* Rates are in 1/64 bit. */
enum { RATE_SHIFT = 6, RATE_ONE_BIT = 64 };
enum { COEF_BANDS = 6, COEF_CONTEXTS = 6, MV_RATE_SPAN = 512, NEIGHBOUR_STATES = 7 };

/* A token's rates in one context. Entries 0 to 10 are the tokens zero to cat6, without the
 * more_coefs bit, with the sign and one bit for each extra bit. Then come more_coefs = 0 and 1. */
enum { TOKEN_CAT1 = 5, TOKEN_CAT6 = 10, RATE_END = 11, RATE_MORE = 12, TOKEN_RATES = 16 };

/* What each symbol is expected to cost. The writer fills it; the kernels decide by it. */
typedef struct {
    /* [tx size][chroma][inter][band][context][entry] */
    uint16_t token[TX_SIZES][2][2][COEF_BANDS][COEF_CONTEXTS][TOKEN_RATES];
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
