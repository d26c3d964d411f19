/* Changes of colour that keep sixteen bits: RGB to the stream's planes, and tone mapping.
 *
 * Both kernels write `result`, which has 16-bit planes of the frame's size and subsampling. */

#include "base/platform.h"
#include "input/planes.h"
#include "shared/kernel_records.h"

#define SIGNAL_ONE (1 << SIGNAL_BITS)
#define SHARE_BITS 15

INLINE int weighted(const __global int *weights, int3 values)
{
    const long sum = (long)weights[0] * values.x + (long)weights[1] * values.y
        + (long)weights[2] * values.z;
    return (sum + (1 << (MATRIX_SHIFT - 1))) >> MATRIX_SHIFT;
}

INLINE int3 transformed(const __global ColorMatrix *matrix, int3 values)
{
    const int3 centred = values - vload3(0, matrix->zero_before);
    return (int3)(weighted(matrix->weights[0], centred), weighted(matrix->weights[1], centred),
                  weighted(matrix->weights[2], centred))
        + vload3(0, matrix->zero_after);
}

INLINE int read_sample(const __global uchar *frame, const FramePlanes *planes, int plane, int2 at)
{
    return sample_at(frame, planes, row_of(planes, plane, at.y), at.x);
}

INLINE void write_sample(__global ushort *result, const FramePlanes *planes, int plane, int2 at,
                         int value)
{
    result[row_of(planes, plane, at.y).x + at.x] = clamp(value, 0, USHRT_MAX);
}

/* A work-item owns a pixel. Launch: (width rounded up to whole groups, height). */
__kernel GROUP_SIZE(COLOR_GROUP)
void convert_rgb(__global ushort *result, const FramePlanes result_planes,
                 const __global uchar *frame, const FramePlanes frame_planes,
                 const __global ColorMatrix *matrix)
{
    const FramePlanes from = frame_planes, to = result_planes;
    const int2 at = (int2)(get_global_id(0), get_global_id(1));
    if (at.x >= from.width)
        return;
    const int3 gbr = (int3)(read_sample(frame, &from, 0, at), read_sample(frame, &from, 1, at),
                            read_sample(frame, &from, 2, at));
    const int3 samples = transformed(matrix, gbr);
    write_sample(result, &to, 0, at, samples.x);
    write_sample(result, &to, 1, at, samples.y);
    write_sample(result, &to, 2, at, samples.z);
}

/* A table's value at an index that has fraction bits. */
INLINE int interpolated(const __global int *table, int index, int fraction_bits)
{
    const __global int *below = table + (index >> fraction_bits);
    const int fraction = index & ((1 << fraction_bits) - 1);
    return below[0] + times(below[1] - below[0], fraction, fraction_bits);
}

INLINE int light_of(const __global ToneMap *map, int signal)
{
    return interpolated(map->light, clamp(signal, 0, SIGNAL_ONE), SIGNAL_BITS - SIGNAL_INDEX_BITS);
}

/* From a table that has 1 << OCTAVE_BITS entries for each doubling of light. */
INLINE int by_light(const __global int *table, int light)
{
    const int fraction_bits = 16, bits = OCTAVE_BITS + fraction_bits;
    const uint positive = max(light, 1);
    const int zeros = clz(positive);
    const int mantissa = positive << zeros << 1 >> (32 - bits);
    return interpolated(table, (31 - zeros) << bits | mantissa, fraction_bits);
}

INLINE int3 scaled(int3 light, int factor, int fraction_bits)
{
    return (int3)(times(light.x, factor, fraction_bits), times(light.y, factor, fraction_bits),
                  times(light.z, factor, fraction_bits));
}

/* Moves a colour that has a negative primary straight towards the grey of its luminance. */
INLINE int3 inside_gamut(int3 light, int luminance)
{
    const int least = min(light.x, min(light.y, light.z));
    if (least >= 0)
        return light;
    const uint distance = luminance - least;
    const int excess = max(32 - (int)clz(distance) - (SHARE_BITS + 1), 0);
    const int share = ((uint)luminance >> excess << SHARE_BITS) / (distance >> excess);
    /* The signal is so steep at 0 that the share's rounding would show there. */
    const int3 moved = luminance + scaled(light - luminance, share, SHARE_BITS);
    return select(moved, (int3)0, light == least);
}

/* One gain serves all three primaries, so hues hold. */
INLINE int3 tone_mapped(const __global ToneMap *map, int3 samples)
{
    const int3 signal = transformed(&map->to_signal, samples);
    int3 light = (int3)(light_of(map, signal.x), light_of(map, signal.y), light_of(map, signal.z));
    const int luminance = weighted(map->luminance, light);
    light = inside_gamut(transformed(&map->to_bt709, light), luminance);
    light = scaled(light, by_light(map->system_gain, luminance), GAIN_BITS);
    light = scaled(light, by_light(map->roll_off, max(light.x, max(light.y, light.z))), GAIN_BITS);
    const int3 sdr = (int3)(by_light(map->signal, light.x), by_light(map->signal, light.y),
                            by_light(map->signal, light.z));
    return transformed(&map->to_samples, sdr);
}

/* From HLG or PQ to BT.709. A chroma sample becomes the mean of its pixels' new chroma.
 *
 * A work-item owns a chroma sample and the pixels that share it.
 * Launch: (chroma columns rounded up to whole groups, chroma rows). */
__kernel GROUP_SIZE(COLOR_GROUP)
void tone_map(__global ushort *result, const FramePlanes result_planes,
              const __global uchar *frame, const FramePlanes frame_planes,
              const __global ToneMap *map)
{
    const FramePlanes from = frame_planes, to = result_planes;
    const int2 at = (int2)(get_global_id(0), get_global_id(1));
    const int2 shift = (int2)(from.subsampling_x, from.subsampling_y), corner = at << shift;
    if (corner.x >= from.width)
        return;
    const int2 chroma = (int2)(read_sample(frame, &from, 1, at), read_sample(frame, &from, 2, at));
    const int2 last = (int2)(from.width - 1, from.height - 1);
    const int log2_pixels = shift.x + shift.y;

    int2 sums = (int2)(1 << log2_pixels >> 1);
    for (int i = 0; i < 1 << log2_pixels; i++) {
        const int2 place = min(corner + (int2)(i & shift.x, i >> shift.x), last);
        const int3 samples = tone_mapped(map, (int3)(read_sample(frame, &from, 0, place), chroma));
        write_sample(result, &to, 0, place, samples.x);
        sums += samples.yz;
    }
    write_sample(result, &to, 1, at, sums.x >> log2_pixels);
    write_sample(result, &to, 2, at, sums.y >> log2_pixels);
}
