#include "stages/code.h"

#include <string.h>

#include "entropy/lanes.h"

/* The symbols that a slice's first range is guessed from. */
enum { LEAD_IN = 1024 };

/* So many pieces are expanded into bools at a time, on the stack. */
enum { BATCH_PIECES = 256 };

enum { USUAL_PIECE_BYTES = 2 * CACHE_LINE };

/* Fewer pieces than these, in a slice and in a step of the lanes, are coded sooner one by one. */
enum { FEWEST_FOR_LANES = 14, FEWEST_BUSY_LANES = 2 };

static size_t piece_count(const Slice *slice)
{
    return (slice->bool_count + PIECE_BOOLS - 1) / PIECE_BOOLS;
}

bool vp9w_reserve_pieces(Slice *slice)
{
    return reserve(&slice->pieces, piece_count(slice) * sizeof(Piece)) &&
           reserve(&slice->bytes, piece_count(slice) * PIECE_ROOM);
}

/* A place in a slice's bools. */
typedef struct {
    const Symbol *symbol;
    size_t bools_done; /* of that symbol */
} SymbolCursor;

static inline CodedBool *expand_symbol(CodedBool *out, const SymbolBools *symbol_bools,
                                       const uint8_t *lengths, size_t symbol)
{
    const size_t length = lengths[symbol];
    memcpy(out, &symbol_bools[symbol], sizeof *symbol_bools);
    return out + length;
}

/* May store MAX_SYMBOL_BINS bools past the end that it returns. */
static inline CodedBool *expand_symbols(CodedBool *out, const WriterFrame *frame,
                                        const Symbol *symbols, size_t count)
{
    enum { UNROLL = 8 }; /* by hand, since GCC's pragma has no effect here under -flto */
    const SymbolBools *symbol_bools = frame->symbol_bools;
    const uint8_t *lengths = frame->tables->binarisation.lengths;
    size_t done = 0;
    for (; done + UNROLL <= count; done += UNROLL)
        for (size_t i = 0; i < UNROLL; i++)
            out = expand_symbol(out, symbol_bools, lengths, symbols[done + i]);
    for (; done < count; done++)
        out = expand_symbol(out, symbol_bools, lengths, symbols[done]);
    return out;
}

/* Writes the next `count` bools, and may store MAX_SYMBOL_BINS more on either side. */
static void expand(CodedBool *out, size_t count, SymbolCursor *cursor, const WriterFrame *frame)
{
    const Symbol *symbol = cursor->symbol;
    const CodedBool *end = out + count;
    for (out -= cursor->bools_done; out < end;) {
        /* At least so many symbols start before the end. */
        const size_t sure = (size_t)(end - out + MAX_SYMBOL_BINS - 1) / MAX_SYMBOL_BINS;
        out = expand_symbols(out, frame, symbol, sure);
        symbol += sure;
    }
    symbol--;
    *cursor =
        (SymbolCursor){symbol, frame->tables->binarisation.lengths[*symbol] - (size_t)(out - end)};
}

static uint32_t range_after(const WriterFrame *frame, const Symbol *symbols, size_t count,
                            uint32_t range)
{
    CodedBool bools[LEAD_IN * MAX_SYMBOL_BINS];
    const CodedBool *end = expand_symbols(bools, frame, symbols, count);
    return vp9w_range_after(bools, (size_t)(end - bools), range);
}

static uint32_t guess_first_range(const WriterFrame *frame, const Slice *slice)
{
    const Slice *earlier = slice;
    size_t symbols = 0;
    while (earlier->mi_row_start > 0 && symbols < LEAD_IN)
        symbols += (--earlier)->symbol_count;

    uint32_t range = FIRST_RANGE;
    for (size_t skipped = symbols - smaller(symbols, LEAD_IN); earlier < slice; earlier++) {
        range = range_after(frame, (const Symbol *)earlier->symbols.data + skipped,
                            earlier->symbol_count - skipped, range);
        skipped = 0;
    }
    return range;
}

/* Some of a slice's pieces, with their bools expanded. Only the last may be short. */
typedef struct {
    const CodedBool *bools;
    size_t bool_count;
    Piece *pieces;
    uint8_t *bytes;
} Batch;

static uint8_t *bytes_of(const Slice *slice, size_t piece)
{
    return (uint8_t *)slice->bytes.data + piece * PIECE_ROOM;
}

/* The piece that a lane codes next, and the range that it starts from. */
typedef struct {
    size_t index;
    uint32_t range;
} LaneCursor;

/* Codes a piece at each of the first `count` cursors, and moves them on. */
static void step_lanes(const Batch *batch, LaneCursor *cursors, size_t count)
{
    Lane lanes[LANES];
    for (size_t i = 0; i < LANES; i++) {
        const LaneCursor *cursor = &cursors[smaller(i, count - 1)];
        lanes[i] = (Lane){batch->bools + cursor->index * PIECE_BOOLS,
                          batch->bytes + cursor->index * PIECE_ROOM,
                          {.first_range = cursor->range}};
        prefetch(lanes[i].out, USUAL_PIECE_BYTES);
    }
    vp9w_code_lanes(lanes);
    for (size_t i = 0; i < count; i++) {
        batch->pieces[cursors[i].index] = lanes[i].piece;
        cursors[i] = (LaneCursor){cursors[i].index + 1, lanes[i].piece.last_range};
    }
}

/* Keeps the cursors whose piece was coded from another range, and returns how many they are. */
static size_t keep_unmet(const Piece *pieces, size_t end, LaneCursor *cursors, size_t count)
{
    size_t kept = 0;
    for (const LaneCursor *cursor = cursors; cursor < cursors + count; cursor++)
        if (cursor->index < end && pieces[cursor->index].first_range != cursor->range)
            cursors[kept++] = *cursor;
    return kept;
}

/* Gives each lane a share of the batch's whole pieces, from a guessed range. A lane then goes on
 * into the next share until it meets the range found there. Returns how many pieces it coded. */
static size_t code_in_lanes(const Batch *batch, uint32_t first_range)
{
    const size_t count = batch->bool_count / PIECE_BOOLS, share = (count + LANES - 1) / LANES;
    if (count < FEWEST_FOR_LANES)
        return 0;
    LaneCursor cursors[LANES];
    for (size_t i = 0; i < LANES; i++)
        cursors[i] = (LaneCursor){i * (count - share) / (LANES - 1), first_range};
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
    for (size_t i = 0, first = 0; first < batch->bool_count; i++, first += PIECE_BOOLS) {
        if (i >= done || batch->pieces[i].first_range != range)
            batch->pieces[i] = vp9w_code_piece(batch->bools + first,
                                               smaller(batch->bool_count - first, PIECE_BOOLS),
                                               range, batch->bytes + i * PIECE_ROOM);
        range = batch->pieces[i].last_range;
    }
    return range;
}

void vp9w_code_slice(const WriterFrame *frame, Slice *slice)
{
    CodedBool room[MAX_SYMBOL_BINS + BATCH_PIECES * PIECE_BOOLS + MAX_SYMBOL_BINS];
    CodedBool *bools = room + MAX_SYMBOL_BINS;
    SymbolCursor cursor = {slice->symbols.data, 0};
    uint32_t range = guess_first_range(frame, slice);
    for (size_t i = 0; i < piece_count(slice); i += BATCH_PIECES) {
        const size_t count =
            smaller(slice->bool_count - i * PIECE_BOOLS, BATCH_PIECES * PIECE_BOOLS);
        const Batch batch = {bools, count, (Piece *)slice->pieces.data + i, bytes_of(slice, i)};
        expand(bools, count, &cursor, frame);
        range = code_batch(&batch, range, frame->layout->has_avx2);
    }
}

/* They are in another core's cache, and too far apart for the CPU to foresee. */
static ALWAYS_INLINE void prefetch_pieces(const Slice *slice)
{
    for (size_t i = 0; i < smaller(piece_count(slice), BATCH_PIECES); i++)
        prefetch(bytes_of(slice, i), USUAL_PIECE_BYTES);
}

/* Each of a slice's pieces starts from the range of the one before, so only the first few can have
 * started from a wrong one. */
void vp9w_join_slice(Piece *whole, uint8_t *out, const WriterFrame *frame, const Slice *slice)
{
    const Piece *pieces = slice->pieces.data;
    SymbolCursor cursor = {slice->symbols.data, 0};
    size_t i = 0;
    prefetch_pieces(slice);
    for (; i < piece_count(slice) && pieces[i].first_range != whole->last_range; i++) {
        CodedBool room[MAX_SYMBOL_BINS + PIECE_BOOLS + MAX_SYMBOL_BINS];
        CodedBool *bools = room + MAX_SYMBOL_BINS;
        uint8_t bytes[PIECE_ROOM];
        const size_t count = smaller(slice->bool_count - i * PIECE_BOOLS, PIECE_BOOLS);
        expand(bools, count, &cursor, frame);
        vp9w_join_piece(whole, out, vp9w_code_piece(bools, count, whole->last_range, bytes), bytes);
    }
    for (; i < piece_count(slice); i++)
        vp9w_join_piece(whole, out, pieces[i], bytes_of(slice, i));
}
