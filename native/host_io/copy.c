#include <string.h>

#include "api/copy.h"
#include "base/util.h"
#include "host_io/sharing.h"

#ifdef __x86_64__
#include <immintrin.h>

/* Writes past the caches. A card takes up to eight times as long to read what is left in them. */
static void write_out(uint8_t *target, const uint8_t *source, size_t bytes)
{
    const size_t head = smaller(-(uintptr_t)target % CACHE_LINE, bytes);
    const size_t tail = (bytes - head) % CACHE_LINE, end = bytes - tail;
    memcpy(target, source, head);
    for (size_t i = head; i < end; i += sizeof(__m128i))
        _mm_stream_si128((void *)(target + i), _mm_loadu_si128((const void *)(source + i)));
    memcpy(target + end, source + end, tail);
}

static void finish_writes(void) { _mm_sfence(); }
#else
static void write_out(uint8_t *target, const uint8_t *source, size_t bytes)
{
    memcpy(target, source, bytes);
}

static void finish_writes(void) {}
#endif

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
            write_out(copy->target + next, source, length);
            if (copy->finds_bits) /* The source is in the cache now. */
                bits |= bits_in(source, length);
            next += length;
        }
        start = stop;
    }
    finish_writes();
    return bits;
}

uint16_t vp9c_copy(const Copy *copy) { return (uint16_t)vp9c_share(copy_range, copy, copy->bytes); }
