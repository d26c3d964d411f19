#include "entropy/trees.h"

static void trace_from(TreePath *paths, const int8_t (*tree)[2], int node, TreePath way)
{
    way.length++;
    for (int bit = 0; bit < 2; bit++) {
        way.steps[way.length - 1] = (Bin)(2 * node + bit);
        int next = tree[node][bit];
        if (next > 0)
            trace_from(paths, tree, next / 2, way);
        else
            paths[-next] = way;
    }
}

static void trace(TreePath *paths, const int8_t (*tree)[2])
{
    trace_from(paths, tree, 0, (TreePath){.length = 0});
}

void vp9w_init_trees(Trees *trees)
{
    trace(trees->intra_mode, intra_mode_tree);
    trace(trees->partition, partition_tree);
    trace(trees->inter_mode, inter_mode_tree);
    trace(trees->filter, interp_filter_tree);
    trace(trees->segment, segment_tree);
    trace(trees->mv_joint, mv_joint_tree);
    trace(trees->mv_class, mv_class_tree);
    trace(trees->mv_fraction, mv_fr_tree);
    trace(trees->tail, token_tail_tree);
}
