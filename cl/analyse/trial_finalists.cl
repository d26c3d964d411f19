/* Real trials of the motions that did best at each node in the decision's last pass. */

#include "analyse/trial_costs.h"
#include "base/arena.h"
#include "base/blocks.h"
#include "base/frame.h"
#include "base/pixel.h"
#include "base/platform.h"
#include "base/schedule.h"
#include "dsp/inter_predict.h"
#include "dsp/mv_refs.h"
#include "residual/area.h"
#include "shared/kernel_records.h"

/* A work-group owns a luma area (dimension 0) and one finalist of each node at one depth
 * (dimension 1). It crosses the area in strips, once for each transform size. */
__kernel CROWDED_GROUP_SIZE(AREA_SIZE)
void trial_finalists(FramePointer restrict jobs, Arena arena, const __global Scans *scans)
{
    __local ResidualScratch scratch;
    __local AreaPrediction prediction;
    __local uint costs[FINALIST_SIZES][AREA_UNITS]; /* at each quadrant's first unit, in Z-order */
    __local uint tried; /* a bit for each unit */
    FramePointer frame = OWN_JOB(jobs);
    if (is_spare_group(frame, LUMA_AREAS))
        return;
    const __global pixel *source = IN_ARENA(pixel, arena, frame->source);
    const int item = get_local_id(0), index = get_group_id(0) % LUMA_AREAS;
    const int depth = get_group_id(1) % (DEPTHS - 1), place = get_group_id(1) / (DEPTHS - 1);
    const Area area = area_at(frame, get_group_id(0) / LUMA_AREAS, index);
    const int z = index * AREA_UNITS + item % AREA_UNITS;
    const int quadrant_units = AREA_UNITS >> 2 * depth;
    __global Finalists *all = IN_ARENA(Finalists, arena, frame->workspace.finalists) + area.sb;
    __global Finalist *finalist = &all->of[node_at(depth, z)][place];
    if (item == 0)
        tried = 0;
    LOCAL_BARRIER();

    const int2 at = z_position(item) * UNIT_SIZE;
    if (item < AREA_UNITS) {
        UNROLL for (int smaller = 0; smaller < FINALIST_SIZES; smaller++)
            costs[smaller][item] = 0;
    }
    if (item < AREA_UNITS && is_within(at, area.inside) && finalist->motion.reference != REF_NONE) {
        const __global NodeMotion *motion = &finalist->motion;
        const Pixels8x8 predicted =
            predict_motion(frame, arena, 0, area.origin + at, motion->reference,
                           (uint2)(motion->mv[0], motion->mv[1]), motion->filter);
        keep_prediction(prediction, at, &predicted);
        atomic_or(&tried, 1u << item);
    }
    LOCAL_BARRIER();

    const CodingParams coding = area_coding(frame, scans, area, true);
    uint crossed = 0;
    do {
        const int smaller = crossed / AREA_SIZE;
        TxBlock tx = take_strip(depth, &crossed);
        const int unit = z_index(tx.at / UNIT_SIZE);
        if (!(tried >> unit & 1))
            tx.tx_size = IDLE;
        const uint cost = predicted_cost(frame, &scratch, coding, source, prediction, area, tx);
        if (tx.tx_size != IDLE && item == tx.at.y)
            atomic_add(&costs[smaller][unit & -quadrant_units], cost);
    } while (crossed / AREA_SIZE < FINALIST_SIZES && tried);
    LOCAL_BARRIER();

    if (item < AREA_UNITS && item % quadrant_units == 0) {
        UNROLL for (int each = 0; each < FINALIST_SIZES; each++)
            finalist->coded[each][z / quadrant_units % 4] = costs[each][item];
    }
    LAST_BARRIER();
}
