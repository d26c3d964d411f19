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

    /* There are depth + 1, since the oldest frame in flight reads the blocks of the one before. */
    Frame *frames;
    int depth, in_flight;
    bool is_measuring;
    Frame *latest; /* the stream's last frame so far */
    /* The last to be freed is reused first, so a deep writer touches only the memory it needs. */
    Frame *spare[MAX_WRITER_DEPTH]; /* from index `in_flight` on */
};

static bool wants_portable_code(void)
{
    const char *setting = getenv("VP9GPU_PORTABLE");
    return setting && !strcmp(setting, "1");
}

static bool is_supported(PixelFormat format)
{
    return format.bit_depth == 8 && format.subsampling_x == 1 && format.subsampling_y == 1;
}

static bool init_layout(Layout *layout, const WriterSettings *settings)
{
    const int width = settings->width, height = settings->height;
    const int log2_tiles = settings->log2_tile_columns;
    if (width < 1 || width > MAX_PICTURE_SIZE || height < 1 || height > MAX_PICTURE_SIZE)
        return false;
    *layout = (Layout){
        .width = width,
        .height = height,
        .pixel_format = settings->pixel_format,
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

static bool init_frame(Frame *frame, const Layout *layout)
{
    const size_t units = (size_t)(layout->units_wide * layout->units_high);
    frame->layout = layout;
    frame->lookups = vp9w_lookups();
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
    const size_t superblocks = (size_t)(writer->layout.sbs_wide * writer->layout.sbs_high);
    writer->stream.segments.map = calloc(superblocks, sizeof(SegmentMasks));
    writer->frames = calloc((size_t)writer->depth + 1, sizeof(Frame));
    if (!writer->stream.segments.map || !writer->frames)
        return false;
    for (int i = 0; i <= writer->depth; i++)
        if (!init_frame(&writer->frames[i], &writer->layout))
            return false;
    for (int i = 0; i < writer->depth; i++)
        writer->spare[i] = &writer->frames[i];
    writer->latest = &writer->frames[writer->depth];
    return true;
}

Status vp9w_open(Writer **opened, const WriterSettings *settings)
{
    const int depth = settings->depth;
    const bool prompt = settings->prompt;
    Layout layout;
    *opened = NULL;
    if (!is_supported(settings->pixel_format))
        return VP9W_BAD_PIXEL_FORMAT;
    if (!init_layout(&layout, settings) || settings->threads < 1 || depth < 1 ||
        depth > MAX_WRITER_DEPTH)
        return VP9W_BAD_SETTINGS;

    Writer *writer = calloc(1, sizeof *writer);
    if (!writer)
        return VP9W_NO_RESOURCES;
    const int useful =
        imax(depth * layout.tile_count, layout.sbs_wide * layout.sbs_high / SBS_PER_THREAD);
    const int threads = imin(settings->threads, imin(useful, MAX_THREADS));
    divide_tiles(&layout, prompt ? threads : imin(threads, 2));
    writer->layout = layout;
    writer->depth = depth;
    if (!vp9w_start_pipeline(&writer->pipeline, &writer->stream, threads, prompt)) {
        free(writer);
        return VP9W_NO_RESOURCES;
    }
    if (!allocate(writer)) {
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

Status vp9w_submit(Writer *writer, const FrameHeader *header, const SubFrame *sub_frames,
                   size_t sub_frame_count, bool measure_only)
{
    if (writer->is_measuring || writer->in_flight >= (measure_only ? 1 : writer->depth))
        return VP9W_BUSY;
    if (!vp9w_header_is_valid(header))
        return VP9W_BAD_HEADER;
    Frame *frame = writer->spare[writer->in_flight];
    Status status = vp9w_locate_rows(frame, sub_frames, sub_frame_count);
    if (status)
        return status;

    frame->header = *header;
    frame->measure_only = measure_only;
    frame->previous = writer->latest;
    frame->use_prev_frame_mvs = !header->error_resilient && frame->previous->header.is_shown;
    frame->work_ns = 0;
    frame->fault = (Fault){.status = VP9W_OK};
    vp9w_push_frame(&writer->pipeline, frame);
    writer->in_flight++;
    writer->is_measuring = measure_only;
    if (!measure_only)
        writer->latest = frame;
    return VP9W_OK;
}

bool vp9w_wait(Writer *writer, int64_t timeout_ns)
{
    return writer->in_flight && vp9w_wait_for_oldest(&writer->pipeline, timeout_ns);
}

Result vp9w_collect(Writer *writer, Rates *rates)
{
    if (!writer->in_flight)
        return (Result){.status = VP9W_NO_FRAME};
    Frame *frame = vp9w_pop_frame(&writer->pipeline);
    writer->spare[--writer->in_flight] = frame->measure_only ? frame : frame->previous;
    writer->is_measuring = false;
    if (frame->fault.status)
        return (Result){.status = frame->fault.status,
                        .x = frame->fault.column * UNIT_SIZE,
                        .y = frame->fault.row * UNIT_SIZE};
    if (rates)
        *rates = frame->rates;
    return (Result){
        .data = frame->packet.data, .size = frame->packet_size, .work_ns = frame->work_ns};
}
