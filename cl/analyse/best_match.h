/* The likeliest motion of a node, from its matches on each reference. */
#pragma once

#include "analyse/cost.h"
#include "base/frame.h"
#include "base/platform.h"
#include "dsp/mv_refs.h"
#include "shared/kernel_records.h"

/* Where LAST and ALTREF match about equally well, their mean is likely to beat both. */
BULKY Motion best_match(FramePointer frame, const __global Analysis *analysis, int node)
{
    const Match last = analysis->matches[0][node];
    const Match altref = analysis->matches[REF_ALTREF - REF_LAST][node];
    if (max(last.cost, altref.cost)
        < min(last.cost, altref.cost) * frame->tools.compound_match >> WEIGHT_SHIFT)
        return make_motion(REF_LAST_ALTREF, last.mv, altref.mv, FILTER_REGULAR);
    const int reference = best_reference(frame, analysis, node);
    return make_motion(reference, analysis->matches[reference - REF_LAST][node].mv, 0,
                       FILTER_REGULAR);
}

/* After the decision's first pass, what that has found. */
INLINE Motion best_motion(FramePointer frame, const __global Analysis *analysis, int node, int pass)
{
    return pass ? kept_motion(&analysis->decided[node]) : best_match(frame, analysis, node);
}
