#include "packet.h"

#include <string.h>

#include "lanes.h"

enum { TILE_SIZE_BYTES = 4 };

/* The symbols that a run's first range is guessed from. */
enum { LEAD_IN = 1024 };

/* So many pieces are spelt out at a time, on the stack. */
enum { BATCH_PIECES = 256 };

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

/* A place in a run's bins. */
typedef struct {
    const Symbol *symbol;
    size_t bins_done; /* of that symbol */
} Speller;

static inline Chance *spell_symbol(Chance *out, const Spelling *spellings, const uint8_t *lengths,
                                   size_t symbol)
{
    const size_t length = lengths[symbol];
    memcpy(out, &spellings[symbol], sizeof *spellings);
    return out + length;
}

/* May store MAX_PATH bins past the end that it returns. */
static inline Chance *spell_symbols(Chance *out, const Frame *frame, const Symbol *symbols,
                                    size_t count)
{
    enum { UNROLL = 8 }; /* by hand, since GCC's pragma has no effect here under -flto */
    const Spelling *spellings = frame->spellings;
    const uint8_t *lengths = frame->lookups->lengths;
    size_t done = 0;
    for (; done + UNROLL <= count; done += UNROLL)
        for (size_t i = 0; i < UNROLL; i++)
            out = spell_symbol(out, spellings, lengths, symbols[done + i]);
    for (; done < count; done++)
        out = spell_symbol(out, spellings, lengths, symbols[done]);
    return out;
}

/* Writes the next `count` bins, and may store MAX_PATH more on either side. */
static void spell(Chance *out, size_t count, Speller *speller, const Frame *frame)
{
    const Symbol *symbol = speller->symbol;
    const Chance *end = out + count;
    for (out -= speller->bins_done; out < end;) {
        /* At least so many symbols start before the end. */
        const size_t sure = (size_t)(end - out + MAX_PATH - 1) / MAX_PATH;
        out = spell_symbols(out, frame, symbol, sure);
        symbol += sure;
    }
    symbol--;
    *speller = (Speller){symbol, frame->lookups->lengths[*symbol] - (size_t)(out - end)};
}

static uint32_t range_after(const Frame *frame, const Symbol *symbols, size_t count, uint32_t range)
{
    Chance bins[LEAD_IN * MAX_PATH];
    const Chance *end = spell_symbols(bins, frame, symbols, count);
    return vp9w_range_after(bins, (size_t)(end - bins), range);
}

static uint32_t guess_first_range(const Frame *frame, const Run *run)
{
    const Run *earlier = run;
    size_t symbols = 0;
    while (earlier->first_row > 0 && symbols < LEAD_IN)
        symbols += (--earlier)->symbol_count;

    uint32_t range = FIRST_RANGE;
    for (size_t skipped = symbols - smaller(symbols, LEAD_IN); earlier < run; earlier++) {
        range = range_after(frame, (const Symbol *)earlier->symbols.data + skipped,
                            earlier->symbol_count - skipped, range);
        skipped = 0;
    }
    return range;
}

/* Some of a run's pieces, with their bins spelt out. Only the last may be short. */
typedef struct {
    const Chance *bins;
    size_t bin_count;
    Piece *pieces;
    uint8_t *bytes;
} Batch;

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
static void step_lanes(const Batch *batch, Cursor *cursors, size_t count)
{
    Lane lanes[LANES];
    for (size_t i = 0; i < LANES; i++) {
        const Cursor *cursor = &cursors[smaller(i, count - 1)];
        lanes[i] = (Lane){batch->bins + cursor->index * PIECE_BINS,
                          batch->bytes + cursor->index * PIECE_ROOM,
                          {.first_range = cursor->range}};
        prefetch(lanes[i].out, 2 * CACHE_LINE); /* a usual piece's bytes */
    }
    vp9w_code_lanes(lanes);
    for (size_t i = 0; i < count; i++) {
        batch->pieces[cursors[i].index] = lanes[i].piece;
        cursors[i] = (Cursor){cursors[i].index + 1, lanes[i].piece.last_range};
    }
}

/* Keeps the cursors whose piece was coded from another range, and returns how many they are. */
static size_t keep_unmet(const Piece *pieces, size_t end, Cursor *cursors, size_t count)
{
    size_t kept = 0;
    for (const Cursor *cursor = cursors; cursor < cursors + count; cursor++)
        if (cursor->index < end && pieces[cursor->index].first_range != cursor->range)
            cursors[kept++] = *cursor;
    return kept;
}

/* Gives each lane a share of the batch's whole pieces, from a guessed range. A lane then goes on
 * into the next share until it meets the range found there. Returns how many pieces it coded. */
static size_t code_in_lanes(const Batch *batch, uint32_t first_range)
{
    const size_t count = batch->bin_count / PIECE_BINS, share = (count + LANES - 1) / LANES;
    if (count < FEWEST_FOR_LANES)
        return 0;
    Cursor cursors[LANES];
    for (size_t i = 0; i < LANES; i++)
        cursors[i] = (Cursor){i * (count - share) / (LANES - 1), first_range};
    for (size_t step = 0; step < share; step++)
        step_lanes(batch, cursors, LANES);
    size_t busy = LANES;
    while ((busy = keep_unmet(batch->pieces, count, cursors, busy)) >= FEWEST_BUSY_LANES)
        step_lanes(batch, cursors, busy);
    return count;
}

/* Returns the range that it leaves. */
static uint32_t code_batch(const Batch *batch, uint32_t range, bool has_avx2)
{
    const size_t done = has_avx2 ? code_in_lanes(batch, range) : 0;
    for (size_t i = 0, first = 0; first < batch->bin_count; i++, first += PIECE_BINS) {
        if (i >= done || batch->pieces[i].first_range != range)
            batch->pieces[i] =
                vp9w_code_piece(batch->bins + first, smaller(batch->bin_count - first, PIECE_BINS),
                                range, batch->bytes + i * PIECE_ROOM);
        range = batch->pieces[i].last_range;
    }
    return range;
}

void vp9w_code_run(const Frame *frame, Run *run)
{
    Chance room[MAX_PATH + BATCH_PIECES * PIECE_BINS + MAX_PATH], *bins = room + MAX_PATH;
    Speller speller = {run->symbols.data, 0};
    uint32_t range = guess_first_range(frame, run);
    for (size_t i = 0; i < piece_count(run); i += BATCH_PIECES) {
        const size_t count = smaller(run->bin_count - i * PIECE_BINS, BATCH_PIECES * PIECE_BINS);
        const Batch batch = {bins, count, (Piece *)run->pieces.data + i, bytes_of(run, i)};
        spell(bins, count, &speller, frame);
        range = code_batch(&batch, range, frame->layout->has_avx2);
    }
}

/* Each of a run's pieces starts from the range of the one before, so only the first few can have
 * started from a wrong one. */
static void join_run(Piece *whole, uint8_t *out, const Frame *frame, const Run *run)
{
    const Piece *pieces = run->pieces.data;
    Speller speller = {run->symbols.data, 0};
    size_t i = 0;
    for (; i < piece_count(run) && pieces[i].first_range != whole->last_range; i++) {
        Chance room[MAX_PATH + PIECE_BINS + MAX_PATH], *bins = room + MAX_PATH;
        uint8_t bytes[PIECE_ROOM];
        const size_t count = smaller(run->bin_count - i * PIECE_BINS, PIECE_BINS);
        spell(bins, count, &speller, frame);
        vp9w_join_piece(whole, out, vp9w_code_piece(bins, count, whole->last_range, bytes), bytes);
    }
    for (; i < piece_count(run); i++)
        vp9w_join_piece(whole, out, pieces[i], bytes_of(run, i));
}

/* Returns the tile's size. */
static size_t join_tile(uint8_t *out, const Frame *frame, int tile)
{
    const int runs = frame->layout->runs_per_tile;
    Piece whole = vp9w_code_piece(NULL, 0, FIRST_RANGE, out);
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
