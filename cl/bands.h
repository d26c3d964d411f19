/* Launches that write to sub-frames. One launch takes the sub-buffers of up to four bands, and has
 * a work-group for each of their superblocks. `starts` holds the first superblock of each band,
 * then the end of the last, then which frame's section of the bands to write. Bands that do not
 * exist are empty and have a null sub-buffer. */

enum { SECTION_AMONG_STARTS = 5 };

typedef struct { int sb, first, end, index; } BandPlace;

INLINE BandPlace band_place(const __global int *starts)
{
    BandPlace place = {starts[0] + get_group_id(0), 0, 0, 0};
    while (place.sb >= starts[place.index + 1])
        place.index++;
    place.first = starts[place.index];
    place.end = starts[place.index + 1];
    return place;
}

#define BAND_OF(place, a, b, c, d) \
    (place.index == 0 ? a : place.index == 1 ? b : place.index == 2 ? c : d)
