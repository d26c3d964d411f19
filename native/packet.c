#include "packet.h"

#include <string.h>

#include "lanes.h"

enum { TILE_SIZE_BYTES = 4 };

/* The bins that a run's first range is guessed from. */
enum { LEAD_IN = 2048 };

/* Fewer pieces than these, in a run and in a step of the lanes, are coded sooner one by one. */
enum { FEWEST_FOR_LANES = 14, FEWEST_BUSY_LANES = 2 };

static size_t piece_count(const Run *run) { return (run->bin_count + PIECE_BINS - 1) / PIECE_BINS; }

bool vp9w_reserve_pieces(Run *run)
{
    return reserve(&run->pieces, piece_count(run) * sizeof(Piece)) &&
           reserve(&run->bytes, piece_count(run) * PIECE_ROOM);
}

bool vp9w_reserve_packet(Frame *frame)
{
    size_t most = sizeof frame->uncompressed_header + sizeof frame->compressed_header;
    for (int i = 0; i < frame->layout->run_count; i++)
        most += TILE_SIZE_BYTES + frame->runs[i].bin_count + BOOL_CODER_SLACK;
    return reserve(&frame->packet, most);
}

static uint32_t guess_first_range(const Frame *frame, const Run *run)
{
    const Run *earlier = run;
    size_t bins = 0;
    while (earlier->first_row > 0 && bins < LEAD_IN)
        bins += (--earlier)->bin_count;

    uint32_t range = FIRST_RANGE;
    for (size_t skipped = bins > LEAD_IN ? bins - LEAD_IN : 0; earlier < run; earlier++) {
        range = vp9w_range_after((const Bin *)earlier->bins.data + skipped,
                                 earlier->bin_count - skipped, frame->chances, range);
        skipped = 0;
    }
    return range;
}

static Piece code_piece(const Frame *frame, const Run *run, size_t index, uint32_t range,
                        uint8_t *out)
{
    const size_t first = index * PIECE_BINS, rest = run->bin_count - first;
    return vp9w_code_piece((const Bin *)run->bins.data + first,
                           rest < PIECE_BINS ? rest : PIECE_BINS, frame->chances, range, out);
}

static uint8_t *bytes_of(const Run *run, size_t piece)
{
    return (uint8_t *)run->bytes.data + piece * PIECE_ROOM;
}

/* The piece that a lane codes next, and the range that it starts from. */
typedef struct {
    size_t index;
    uint32_t range;
} Cursor;

/* Codes a piece at each of the first `count` cursors, and moves them on. */
static void step_lanes(const Frame *frame, Run *run, Cursor *cursors, size_t count)
{
    Lane lanes[LANES];
    for (size_t i = 0; i < LANES; i++) {
        const Cursor *cursor = &cursors[i < count ? i : count - 1];
        lanes[i] = (Lane){(const Bin *)run->bins.data + cursor->index * PIECE_BINS,
                          bytes_of(run, cursor->index),
                          {.first_range = cursor->range}};
    }
    vp9w_code_lanes(lanes, frame->chances, frame->lookups->lane_coder);
    for (size_t i = 0; i < count; i++) {
        ((Piece *)run->pieces.data)[cursors[i].index] = lanes[i].piece;
        cursors[i] = (Cursor){cursors[i].index + 1, lanes[i].piece.last_range};
    }
}

/* Keeps the cursors whose piece was coded from another range, and returns how many they are. */
static size_t keep_unmet(const Run *run, size_t end, Cursor *cursors, size_t count)
{
    const Piece *pieces = run->pieces.data;
    size_t kept = 0;
    for (const Cursor *cursor = cursors; cursor < cursors + count; cursor++)
        if (cursor->index < end && pieces[cursor->index].first_range != cursor->range)
            cursors[kept++] = *cursor;
    return kept;
}

/* Gives each lane a stretch of the run's whole pieces, from a guessed range. A lane then goes on
 * into the next stretch until it meets the range found there. Returns how many pieces it coded. */
static size_t code_in_lanes(const Frame *frame, Run *run, uint32_t first_range)
{
    const size_t count = run->bin_count / PIECE_BINS, stretch = (count + LANES - 1) / LANES;
    if (count < FEWEST_FOR_LANES || frame->lookups->lane_coder == NO_LANES)
        return 0;
    Cursor cursors[LANES];
    for (size_t i = 0; i < LANES; i++)
        cursors[i] = (Cursor){i * (count - stretch) / (LANES - 1), first_range};
    for (size_t step = 0; step < stretch; step++)
        step_lanes(frame, run, cursors, LANES);
    size_t busy = LANES;
    while ((busy = keep_unmet(run, count, cursors, busy)) >= FEWEST_BUSY_LANES)
        step_lanes(frame, run, cursors, busy);
    return count;
}

void vp9w_code_run(const Frame *frame, Run *run)
{
    Piece *pieces = run->pieces.data;
    uint32_t range = guess_first_range(frame, run);
    const size_t done = code_in_lanes(frame, run, range);
    for (size_t i = 0; i < piece_count(run); i++) {
        if (i >= done || pieces[i].first_range != range)
            pieces[i] = code_piece(frame, run, i, range, bytes_of(run, i));
        range = pieces[i].last_range;
    }
}

static void join_run(Piece *whole, uint8_t *out, const Frame *frame, const Run *run)
{
    const Piece *pieces = run->pieces.data;
    uint8_t redone[PIECE_ROOM];
    for (size_t i = 0; i < piece_count(run); i++) {
        if (pieces[i].first_range == whole->last_range)
            vp9w_join_piece(whole, out, pieces[i], bytes_of(run, i));
        else
            vp9w_join_piece(whole, out, code_piece(frame, run, i, whole->last_range, redone),
                            redone);
    }
}

/* Returns the tile's size. */
static size_t join_tile(uint8_t *out, const Frame *frame, int tile)
{
    const int runs = frame->layout->runs_per_tile;
    Piece whole = vp9w_code_piece(NULL, 0, frame->chances, FIRST_RANGE, out);
    for (int i = 0; i < runs; i++)
        join_run(&whole, out, frame, &frame->runs[tile * runs + i]);
    return vp9w_piece_size(whole);
}

static uint8_t *append(uint8_t *out, const void *bytes, size_t count)
{
    memcpy(out, bytes, count);
    return out + count;
}

void vp9w_assemble_packet(Frame *frame)
{
    const Layout *layout = frame->layout;
    uint8_t *start = frame->packet.data;
    uint8_t *out = append(start, frame->uncompressed_header, frame->uncompressed_size);
    out = append(out, frame->compressed_header, frame->compressed_size);
    for (int tile = 0; tile < layout->tile_count; tile++) {
        int size_bytes = tile < layout->tile_count - 1 ? TILE_SIZE_BYTES : 0;
        size_t size = join_tile(out + size_bytes, frame, tile);
        while (size_bytes--)
            *out++ = (uint8_t)(size >> 8 * size_bytes);
        out += size;
    }
    /* A last byte of 110xxxxx would be taken for the end of a superframe index. */
    if (out[-1] >> 5 == 6)
        *out++ = 0;
    frame->packet_size = (size_t)(out - start);
}
