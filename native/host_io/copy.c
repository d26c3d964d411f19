#include <string.h>

#include "api/copy.h"
#include "base/util.h"
#include "host_io/sharing.h"

/* A caller's words need not be aligned. */
static uint16_t bits_in(const uint8_t *words, size_t bytes)
{
    uint16_t bits = 0;
    for (size_t i = 0; i < bytes / sizeof bits; i++) {
        uint16_t word;
        memcpy(&word, words + i * sizeof word, sizeof word);
        bits |= word;
    }
    return bits;
}

static uint32_t copy_range(const void *job, size_t next, size_t end)
{
    const Copy *copy = job;
    uint16_t bits = 0;
    size_t start = 0;
    for (const Rows *rows = copy->parts; next < end; rows++) {
        const size_t stop = start + rows->count * rows->bytes;
        while (next < smaller(stop, end)) {
            const size_t row = (next - start) / rows->bytes, column = (next - start) % rows->bytes;
            const size_t length = smaller(rows->bytes - column, end - next);
            const uint8_t *source = rows->first + (ptrdiff_t)row * rows->stride + column;
            memcpy(copy->target + next, source, length);
            if (copy->finds_bits) /* The source is in the cache now. */
                bits |= bits_in(source, length);
            next += length;
        }
        start = stop;
    }
    return bits;
}

uint16_t vp9c_copy(const Copy *copy) { return (uint16_t)vp9c_share(copy_range, copy, copy->bytes); }
