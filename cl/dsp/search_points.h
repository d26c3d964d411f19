/* The rounds of a search for a vector between samples. A work-item tries one point on one unit. */
#pragma once

#include "base/platform.h"
#include "shared/kernel_records.h"

#define POINTS (SEARCH_GROUP / UNITS_PER_SB) /* that one round tries */
#define SUM_BUFFERS 3 /* one being added to, one being read, one being cleared */

/* The vectors that a round tries: x and y of each point. */
typedef struct { int4 x, y; } SearchPoints;

INLINE int2 point_mv(SearchPoints points, int point)
{
    const int4 chosen = (int4)(0, 1, 2, 3) == point;
    const int4 x = points.x & chosen, y = points.y & chosen;
    return (int2)(x.x | x.y | x.z | x.w, y.x | y.y | y.z | y.w);
}

/* The even offset just below the minimum of the parabola through three costs `arm` apart. */
INLINE int parabola_floor(int before, int centre, int after, int arm)
{
    const int curvature = max(before + after - 2 * centre, 1);
    const int reach = arm + 2;
    const int slope =
        clamp((before - after) * arm, -2 * curvature * reach, 2 * curvature * (reach - 1));
    return ((slope + 2 * curvature * reach) / (2 * curvature) - reach) & ~1;
}

INLINE SearchPoints cross_points(int2 centre, int arm)
{
    const SearchPoints points = {centre.x + (int4)(-arm, arm, 0, 0),
                                 centre.y + (int4)(0, 0, -arm, arm)};
    return points;
}

/* `errors` are those of the cross around `centre`. */
INLINE SearchPoints minimum_points(int2 centre, int arm, int centre_error,
                                   const __local uint *errors)
{
    const int x = centre.x + parabola_floor(errors[0], centre_error, errors[1], arm);
    const int y = centre.y + parabola_floor(errors[2], centre_error, errors[3], arm);
    const SearchPoints points = {x + (int4)(0, 2, 0, 2), y + (int4)(0, 0, 2, 2)};
    return points;
}
