#include "api/writer.h"

#include <string.h>

#include "syntax/uncompressed_header.h"
#include "writer/scheduler.h"

/* Fewer superblocks than this are not worth waking another thread for. */
enum { SBS_PER_THREAD = 32 };
/* Starting a thread takes as long as writing a small frame, so small frames get few. */
enum { SBS_IN_FLIGHT_PER_THREAD = 256, FEW_THREADS = 4 };

struct Writer {
    Layout layout;
    Stream stream;
    Scheduler scheduler;

    /* There are depth + 1, since the oldest frame in flight reads the blocks of the one before. */
    WriterFrame *frames;
    int depth, in_flight;
    bool is_measuring;
    WriterFrame *latest; /* the stream's last frame so far */
    /* The last to be freed is reused first, so a deep writer touches only the memory it needs. */
    WriterFrame *spare[MAX_WRITER_DEPTH]; /* from index `in_flight` on */
};

static bool allocate(Writer *writer)
{
    const size_t superblocks = superblock_count(&writer->layout);
    writer->stream.segments.map = calloc(superblocks, sizeof(SegmentMasks));
    writer->frames = calloc((size_t)writer->depth + 1, sizeof(WriterFrame));
    if (!writer->stream.segments.map || !writer->frames)
        return false;
    for (int i = 0; i <= writer->depth; i++)
        if (!vp9w_init_frame(&writer->frames[i], &writer->layout))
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
    const Status status = vp9w_init_layout(&layout, settings);
    if (status)
        return status;
    if (settings->threads < 1 || depth < 1 || depth > MAX_WRITER_DEPTH)
        return VP9W_BAD_SETTINGS;

    Writer *writer = calloc(1, sizeof *writer);
    if (!writer)
        return VP9W_NO_RESOURCES;
    const int sbs = layout.sbs_wide * layout.sbs_high;
    const int most =
        prompt ? MAX_THREADS : imax(depth * sbs / SBS_IN_FLIGHT_PER_THREAD, FEW_THREADS);
    const int useful = imax(imin(depth * layout.tile_count, most), sbs / SBS_PER_THREAD);
    const int threads = imin(settings->threads, imin(useful, MAX_THREADS));
    /* Frames that overlap keep the threads busy by themselves, and need few slices. */
    vp9w_cut_tiles(&layout, prompt ? threads : imin(threads, 2));
    writer->layout = layout;
    writer->depth = depth;
    if (!vp9w_start_scheduler(&writer->scheduler, &writer->stream, threads, prompt)) {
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
    vp9w_stop_scheduler(&writer->scheduler);
    for (int i = 0; writer->frames && i <= writer->depth; i++)
        vp9w_free_frame(&writer->frames[i]);
    free(writer->frames);
    free(writer->stream.segments.map);
    free(writer);
}

Status vp9w_submit(Writer *writer, const FrameHeader *header, const SubFrame *sub_frames,
                   size_t sub_frame_count, bool measure_only)
{
    if (writer->is_measuring || writer->in_flight >= (measure_only ? 1 : writer->depth))
        return VP9W_BUSY;
    if (!vp9w_header_is_valid(header, writer->layout.pixel_format))
        return VP9W_BAD_HEADER;
    WriterFrame *frame = writer->spare[writer->in_flight];
    Status status = vp9w_locate_rows(&frame->input, &writer->layout, sub_frames, sub_frame_count);
    if (status)
        return status;

    frame->header = *header;
    frame->measure_only = measure_only;
    frame->previous = writer->latest;
    frame->use_prev_frame_mvs = !header->error_resilient && frame->previous->header.is_shown;
    frame->work_ns = 0;
    frame->fault = (Fault){.status = VP9W_OK};
    vp9w_push_frame(&writer->scheduler, frame);
    writer->in_flight++;
    writer->is_measuring = measure_only;
    if (!measure_only)
        writer->latest = frame;
    return VP9W_OK;
}

void vp9w_expect(Writer *writer) { vp9w_expect_frame(&writer->scheduler); }

bool vp9w_ready(Writer *writer) { return vp9w_wait(writer, 0); }

bool vp9w_wait(Writer *writer, int64_t timeout_ns)
{
    return writer->in_flight && vp9w_wait_for_oldest(&writer->scheduler, timeout_ns);
}

Result vp9w_collect(Writer *writer, Rates *rates)
{
    if (!writer->in_flight)
        return (Result){.status = VP9W_NO_FRAME};
    WriterFrame *frame = vp9w_pop_frame(&writer->scheduler);
    writer->spare[--writer->in_flight] = frame->measure_only ? frame : frame->previous;
    writer->is_measuring = false;
    if (frame->fault.status)
        return (Result){.status = frame->fault.status,
                        .x = frame->fault.mi_col * UNIT_SIZE,
                        .y = frame->fault.mi_row * UNIT_SIZE};
    if (rates)
        *rates = frame->rates;
    Result result = {
        .data = frame->packet.data, .size = frame->packet_size, .work_ns = frame->work_ns};
    memcpy(result.references, frame->usage.references, sizeof result.references);
    return result;
}
