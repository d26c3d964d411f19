/* A superblock's levels: where they lie, and their symbols. */
#pragma once

#include "entropy/alphabet.h"
#include "frame/sub_frames.h"
#include "syntax/scans.h"

/* The most symbols of one level: the more_coefs bit, the token, 18 extra bits and the sign. */
enum { MAX_LEVEL_SYMBOLS = 21 };

/* A superblock's levels, and what is known of each before its context is. Scan groups are read
 * whole, so the arrays have room past the last level. */
typedef struct {
    const int16_t *values;
    int bit_depth;
    size_t count;                                    /* of the superblock's own values */
    size_t readable;                                 /* of all values up to the sub-frame's end */
    uint16_t ends[MAX_SB_CELLS];                     /* running sums of the eobs */
    uint8_t leaves[MAX_SB_SAMPLES + 2 * SCAN_GROUP]; /* from LEAF_LARGE on for large levels */
    uint8_t energies[MAX_SB_SAMPLES + 3 * SCAN_GROUP];
} Levels;

/* A transform block that has levels. */
typedef struct {
    size_t first; /* among the superblock's levels */
    size_t eob, capacity;
    const ScanGroup *scan;
    unsigned base;    /* the symbol of leaf 0 in the first set of its kind */
    unsigned context; /* of its first level */
} LevelBlock;

/* Checks that the superblock's levels lie in its sub-frame, and starts to fetch them. */
Status vp9w_find_levels(Levels *levels, const Layout *layout, const SuperblockRow *row,
                        const Superblock *superblock, bool has_avx2);

/* Fills in the leaves and energies. There must be values, and each transform block among them must
 * end with a nonzero one. */
void vp9w_classify_levels(Levels *levels, bool has_avx2);

/* Writes the block's levels and their end, and may store SCAN_GROUP symbols past that. Returns NULL
 * if a level is too large, or the last is 0. */
Symbol *vp9w_put_levels(Symbol *out, const Levels *levels, const LevelBlock *block, bool has_avx2);
