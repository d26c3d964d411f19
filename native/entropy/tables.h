/* The tables of entropy coding that are derived from the format's own. */
#pragma once

#include "entropy/binarisation.h"
#include "entropy/costs.h"
#include "entropy/trees.h"

typedef struct {
    Costs costs;
    Trees trees;
    Binarisation binarisation;
} EntropyTables;

/* The first call in a process makes them, and they never change. */
const EntropyTables *vp9w_entropy_tables(void);
