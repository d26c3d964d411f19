#include "writer.h"

#include <stdalign.h>
#include <string.h>

#include "blocks.h"
#include "header.h"
#include "lanes.h"
#include "pipeline.h"

enum { MIN_TILE_SBS = 4 };
/* Fewer superblocks than this are not worth waking another thread for. */
enum { SBS_PER_THREAD = 32 };

struct Writer {
    Layout layout;
    Stream stream;
    Pipeline pipeline;

    /* A ring of depth + 1, since the oldest frame in flight reads the blocks of the one before. */
    Frame *frames;
    int depth, in_flight, next;
};

static bool wants_portable_code(void)
{
    const char *setting = getenv("VP9GPU_PORTABLE");
    return setting && !strcmp(setting, "1");
}

static bool init_layout(Layout *layout, int width, int height, int log2_tiles)
{
    if (width < 1 || width > MAX_PICTURE_SIZE || height < 1 || height > MAX_PICTURE_SIZE)
        return false;
    *layout = (Layout){
        .width = width,
        .height = height,
        .units_wide = (width + UNIT_SIZE - 1) / UNIT_SIZE,
        .units_high = (height + UNIT_SIZE - 1) / UNIT_SIZE,
        .sbs_wide = (width + SB_SIZE - 1) / SB_SIZE,
        .sbs_high = (height + SB_SIZE - 1) / SB_SIZE,
        .log2_tiles = log2_tiles,
        .has_avx2 = vp9w_has_avx2() && !wants_portable_code(),
    };
    while (layout->sbs_wide > MAX_TILE_SBS << layout->min_log2_tiles)
        layout->min_log2_tiles++;
    while (layout->sbs_wide >> (layout->max_log2_tiles + 1) >= MIN_TILE_SBS)
        layout->max_log2_tiles++;
    if (log2_tiles < layout->min_log2_tiles || log2_tiles > layout->max_log2_tiles)
        return false;
    layout->tile_count = 1 << log2_tiles;
    return true;
}

/* About two runs for each thread even out the load. Each run costs a little, and a thread that is
 * alone needs no more than the tiles. Frames that overlap are divided as if for two threads. */
static void divide_tiles(Layout *layout, int threads)
{
    layout->runs_per_tile = imin(1 + 2 * (threads - 1) / layout->tile_count, layout->sbs_high);
    layout->run_count = layout->runs_per_tile * layout->tile_count;
}

static int run_start(const Layout *layout, int index)
{
    return imin(index * layout->sbs_high / layout->runs_per_tile * SB_UNITS, layout->units_high);
}

static int tile_start(const Layout *layout, int tile)
{
    return imin((tile * layout->sbs_wide >> layout->log2_tiles) * SB_UNITS, layout->units_wide);
}

static bool init_frame(Frame *frame, const Writer *writer, const Frame *previous)
{
    const Layout *layout = &writer->layout;
    const size_t units = (size_t)(layout->units_wide * layout->units_high);
    frame->layout = layout;
    frame->lookups = vp9w_lookups();
    frame->previous = previous;
    frame->blocks = malloc((1 + units) * sizeof *frame->blocks);
    frame->maps = calloc((size_t)(layout->sbs_wide * layout->sbs_high), sizeof *frame->maps);
    frame->spellings = aligned_alloc(alignof(Spelling), SYMBOLS * sizeof(Spelling));
    frame->runs = aligned_alloc(alignof(Run), (size_t)layout->run_count * sizeof(Run));
    if (!frame->blocks || !frame->maps || !frame->spellings || !frame->runs) {
        free(frame->runs);
        frame->runs = NULL;
        return false;
    }

    frame->blocks[NO_BLOCK] = no_block;
    CodedBlock *blocks = frame->blocks + 1;
    for (int i = 0; i < layout->run_count; i++) {
        const int tile = i / layout->runs_per_tile, index = i % layout->runs_per_tile;
        Run *run = &frame->runs[i];
        *run = (Run){
            .first_row = run_start(layout, index),
            .end_row = run_start(layout, index + 1),
            .first_column = tile_start(layout, tile),
            .end_column = tile_start(layout, tile + 1),
            .blocks = blocks,
        };
        blocks += (run->end_row - run->first_row) * (run->end_column - run->first_column);
    }
    return true;
}

static void free_frame(Frame *frame)
{
    for (int i = 0; frame->runs && i < frame->layout->run_count; i++) {
        free(frame->runs[i].symbols.data);
        free(frame->runs[i].tallies.data);
        free(frame->runs[i].pieces.data);
        free(frame->runs[i].bytes.data);
    }
    free(frame->runs);
    free(frame->packet.data);
    free(frame->spellings);
    free(frame->maps);
    free(frame->blocks);
}

static bool allocate(Writer *writer)
{
    const int ring = writer->depth + 1;
    const size_t superblocks = (size_t)(writer->layout.sbs_wide * writer->layout.sbs_high);
    writer->stream.segments.map = calloc(superblocks, sizeof(SegmentMasks));
    writer->frames = calloc((size_t)ring, sizeof(Frame));
    if (!writer->stream.segments.map || !writer->frames)
        return false;
    for (int i = 0; i < ring; i++)
        if (!init_frame(&writer->frames[i], writer, &writer->frames[(i + ring - 1) % ring]))
            return false;
    return true;
}

Status vp9w_open(Writer **opened, int32_t width, int32_t height, int32_t log2_tile_columns,
                 int32_t threads, int32_t depth, bool prompt)
{
    Layout layout;
    *opened = NULL;
    if (!init_layout(&layout, width, height, log2_tile_columns) || threads < 1 || depth < 1 ||
        depth > MAX_DEPTH)
        return VP9W_BAD_SETTINGS;

    Writer *writer = calloc(1, sizeof *writer);
    if (!writer)
        return VP9W_NO_RESOURCES;
    const int useful =
        imax(depth * layout.tile_count, layout.sbs_wide * layout.sbs_high / SBS_PER_THREAD);
    threads = imin(threads, imin(useful, MAX_THREADS));
    divide_tiles(&layout, prompt ? threads : imin(threads, 2));
    writer->layout = layout;
    writer->depth = depth;
    if (!vp9w_start_pipeline(&writer->pipeline, &writer->stream, threads, prompt) ||
        !allocate(writer)) {
        vp9w_close(writer);
        return VP9W_NO_RESOURCES;
    }
    *opened = writer;
    return VP9W_OK;
}

void vp9w_close(Writer *writer)
{
    vp9w_stop_pipeline(&writer->pipeline);
    for (int i = 0; writer->frames && i <= writer->depth; i++)
        free_frame(&writer->frames[i]);
    free(writer->frames);
    free(writer->stream.segments.map);
    free(writer);
}

static Status start_frame(Writer *writer, const FrameHeader *header, const Band *bands,
                          size_t band_count, bool is_trial)
{
    Frame *frame = &writer->frames[writer->next];
    if (writer->in_flight >= (is_trial ? 1 : writer->depth))
        return VP9W_BUSY;
    if (!vp9w_header_is_valid(header))
        return VP9W_BAD_HEADER;
    Status status = vp9w_locate_rows(frame, bands, band_count);
    if (status)
        return status;

    frame->header = *header;
    frame->is_trial = is_trial;
    frame->work_ns = 0;
    frame->fault = (Fault){.status = VP9W_OK};
    vp9w_push_frame(&writer->pipeline, frame);
    writer->in_flight++;
    if (!is_trial)
        writer->next = (writer->next + 1) % (writer->depth + 1);
    return VP9W_OK;
}

Status vp9w_submit(Writer *writer, const FrameHeader *header, const Band *bands, size_t band_count)
{
    return start_frame(writer, header, bands, band_count, false);
}

bool vp9w_ready(Writer *writer) { return vp9w_oldest_is_finished(&writer->pipeline); }

Result vp9w_collect(Writer *writer, Rates *rates)
{
    if (!writer->in_flight)
        return (Result){.status = VP9W_NO_FRAME};
    const Frame *frame = vp9w_pop_frame(&writer->pipeline);
    writer->in_flight--;
    if (frame->fault.status)
        return (Result){.status = frame->fault.status,
                        .x = frame->fault.column * UNIT_SIZE,
                        .y = frame->fault.row * UNIT_SIZE};
    if (rates)
        *rates = frame->rates;
    return (Result){
        .data = frame->packet.data, .size = frame->packet_size, .work_ns = frame->work_ns};
}

Result vp9w_measure(Writer *writer, const FrameHeader *header, const Band *bands,
                    size_t band_count, Rates *rates)
{
    Status status = start_frame(writer, header, bands, band_count, true);
    return status ? (Result){.status = status} : vp9w_collect(writer, rates);
}
