/* The scan orders, in the form that the contexts of levels are found from. */
#pragma once

#include "base/vp9.h"

enum { SCAN_DEFAULT, SCAN_ROW, SCAN_COLUMN, SCAN_KINDS };
enum { MAX_LEVELS = 1024 };

/* Sixteen steps of a scan. Each step's context comes from two earlier steps, its neighbours. */
enum { SCAN_GROUP = 16, NO_NEIGHBOUR = UINT8_MAX };
typedef struct {
    _Alignas(CACHE_LINE) uint8_t neighbours[2][SCAN_GROUP]; /* counted from first_neighbour */
    /* Twice the first set of the step's band, plus one. Adding the neighbours' energies and halving
     * gives the step's set. */
    uint8_t doubled_sets[SCAN_GROUP];
    uint32_t first_neighbour, span; /* all neighbours lie among so many steps from that one on */
} ScanGroup;

typedef struct {
    /* Each has a blank group after its end. */
    ScanGroup small_scans[TX_32X32][SCAN_KINDS][256 / SCAN_GROUP + 1];
    ScanGroup largest_scan[MAX_LEVELS / SCAN_GROUP + 1];
    const ScanGroup *scans[TX_SIZES][SCAN_KINDS];
} ScanTables;

/* The first call in a process makes them, and they never change. */
const ScanTables *vp9w_scan_tables(void);
