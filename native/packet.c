#include "packet.h"

#include <string.h>

#include "lanes.h"

enum { TILE_SIZE_BYTES = 4 };

/* The bins that a run's first range is guessed from. */
enum { LEAD_IN = 2048 };

/* Fewer pieces than this are coded sooner one by one. */
enum { FEWEST_FOR_LANES = 14 };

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

/* Gives each lane a stretch of the run's whole pieces. The stretches overlap, so a lane has
 * usually forgotten the range that it began with when it comes to pieces that are its alone.
 * Returns how many pieces it coded. */
static size_t code_in_lanes(const Frame *frame, Run *run, uint32_t first_range)
{
    const size_t count = run->bin_count / PIECE_BINS;
    const LaneCoder coder = frame->lookups->lane_coder;
    if (count < FEWEST_FOR_LANES || coder == NO_LANES)
        return 0;
    const size_t stretch = (count - 1 + LANES - 1) / LANES + 1;
    Piece *pieces = run->pieces.data;
    Lane lanes[LANES];
    for (size_t step = 0; step < stretch; step++) {
        size_t indices[LANES];
        for (size_t i = 0; i < LANES; i++) {
            indices[i] = i * (count - stretch) / (LANES - 1) + step;
            lanes[i] = (Lane){(const Bin *)run->bins.data + indices[i] * PIECE_BINS,
                              bytes_of(run, indices[i]),
                              {.first_range = step ? lanes[i].piece.last_range : first_range}};
        }
        vp9w_code_lanes(lanes, frame->chances, coder);
        for (size_t i = 0; i < LANES; i++)
            pieces[indices[i]] = lanes[i].piece;
    }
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
