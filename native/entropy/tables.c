#include "entropy/tables.h"

#include "base/system.h"

static EntropyTables tables;

static void init_tables(void)
{
    vp9w_init_trees(&tables.trees);
    vp9w_init_costs(&tables.costs, &tables.trees);
    vp9w_init_binarisation(&tables.binarisation, &tables.trees);
}

const EntropyTables *vp9w_entropy_tables(void)
{
    static Once once = NOT_YET;
    vp9c_once(&once, init_tables);
    return &tables;
}
