/* Inter prediction of 8x8 samples by one work-item (specification, section 8.5.2). */
#pragma once

#include "base/arena.h"
#include "base/blocks.h"
#include "base/frame.h"
#include "base/pixel.h"
#include "base/platform.h"
#include "dsp/convolve.h"
#include "generated/tables.h"
#include "shared/kernel_records.h"

#define TAPS_BEFORE 3
#define CUBIC_FILTER FILTERS /* follows the format's in packed_filters */
#define MAX_MV 4000 /* eighth-pels; keeps every difference of two vectors codable */

INLINE const __global pixel *reference_picture(FramePointer frame, Arena arena, int reference)
{
    return IN_ARENA(pixel, arena, frame->references[reference - REF_LAST]);
}

INLINE uint2 packed_taps(int filter, int phase)
{
    return (uint2)(packed_filters[filter][phase][0], packed_filters[filter][phase][1]);
}

/* Beyond the picture all samples of a line are equal, so a block far outside can be pulled back
 * into the border with no change. */
INLINE int2 within_border(const __global Geometry *geometry, int plane, int2 at)
{
    const int2 size = plane_size(plane, geometry->width, geometry->height);
    return clamp(at, (int2)(-2 * UNIT_SIZE), size + TAPS_BEFORE);
}

/* Luma, for a vector of whole samples. */
INLINE Pixels8x8 copy_8x8(const __global Geometry *geometry, const __global pixel *picture, int2 at,
                          int2 mv)
{
    picture += plane_offset(geometry, 0, within_border(geometry, 0, at + (mv >> 3)));
    Pixels8x8 out;
    UNROLL for (int y = 0; y < 8; y++)
        out.rows[y] = load16(picture, y * geometry->stride).lo;
    return out;
}

INLINE Pixels8x8 interpolate(const __global Geometry *geometry, const __global pixel *picture,
                             int plane, int2 at, int2 mv, int filter, int length)
{
    const int2 sixteenths = mv * (2 - subsampling(plane));
    const int2 whole = within_border(geometry, plane, at + (sixteenths >> 4));
    return convolve_8x8(picture + plane_offset(geometry, plane, whole - TAPS_BEFORE),
                        geometry->stride, packed_taps(filter, sixteenths.x & 15),
                        packed_taps(filter, sixteenths.y & 15), length);
}

/* For searches: luma by a cubic of four taps, which is near the regular filter at half its cost. */
INLINE Pixels8x8 estimate_8x8(const __global Geometry *geometry, const __global pixel *picture,
                              int2 at, int2 mv)
{
    return interpolate(geometry, picture, 0, at, mv, CUBIC_FILTER, SHORT_FILTER);
}

/* The samples at `at` of a plane, displaced by `mv`. */
INLINE Pixels8x8 predict_8x8(const __global Geometry *geometry, const __global pixel *picture,
                             int plane, int2 at, int2 mv, int filter)
{
    return interpolate(geometry, picture, plane, at, mv, filter, FULL_FILTER);
}

/* The same for any kind of reference. A loop keeps one copy of the filter in the code. */
INLINE Pixels8x8 predict_motion(FramePointer frame, Arena arena, int plane, int2 at,
                                int reference, uint2 mvs, int filter)
{
    Pixels8x8 out = {{(pixel8)0}};
    const int count = 1 + is_compound(reference);
    NO_UNROLL for (int i = 0; i < count; i++) {
        const __global pixel *picture =
            reference_picture(frame, arena, i ? REF_ALTREF : first_reference(reference));
        const Pixels8x8 next =
            predict_8x8(&frame->geometry, picture, plane, at, unpack_mv(i ? mvs.y : mvs.x), filter);
        UNROLL for (int y = 0; y < 8; y++)
            out.rows[y] = average8(i ? out.rows[y] : next.rows[y], next.rows[y]);
    }
    return out;
}
