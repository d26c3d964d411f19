/* What each sample of a picture's buffer holds, for the kernels that fill all of it.
 *
 * A plane's share of the buffer starts PICTURE_BORDER above its origin and, for a V beside U, as
 * far to the left of it. A sample outside the true picture takes the nearest one inside. */
#pragma once

#include "base/pixel.h"
#include "base/platform.h"
#include "shared/kernel_records.h"

typedef struct {
    int plane, x, y;   /* x and y may lie outside the true picture */
    int width, height; /* of the true picture in this plane */
} PlanePosition;

/* Indexing a kernel's argument by a variable would copy it to memory. */
#define OF_PLANE(array, plane) ((plane) == 0 ? (array)[0] : (plane) == 1 ? (array)[1] : (array)[2])

INLINE PlanePosition plane_position(const Geometry *geometry, int column, int row)
{
    const int is_chroma = row >= geometry->origin_row[1] - PICTURE_BORDER;
    const int is_v = SS_X ? is_chroma && column >= geometry->origin_column[2] - PICTURE_BORDER
                          : row >= geometry->origin_row[2] - PICTURE_BORDER;
    const int plane = is_chroma + is_v;
    const int2 size = plane_size(is_chroma, geometry->width, geometry->height);
    const PlanePosition position = {plane, column - OF_PLANE(geometry->origin_column, plane),
                                    row - OF_PLANE(geometry->origin_row, plane), size.x, size.y};
    return position;
}
