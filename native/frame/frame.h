/* A frame on its way through the writer. Each stage fills its own part, and later ones read it. */
#pragma once

#include "entropy/tables.h"
#include "entropy/tallies.h"
#include "frame/choices.h"
#include "frame/layout.h"
#include "frame/slice.h"
#include "frame/sub_frames.h"

enum { MAX_UNCOMPRESSED_HEADER = 64 };
/* Each probability takes at most a flag and 11 bits, and the header has a few bits of its own. */
enum { MAX_HEADER_BOOLS = 12 * sizeof(FrameContext) + 16 };

typedef struct WriterFrame {
    const Layout *layout;
    const EntropyTables *tables;

    /* Set on submission. */
    FrameHeader header;
    FrameInput input;
    struct WriterFrame *previous; /* in coding order */
    bool use_prev_frame_mvs;
    bool measure_only; /* it must leave the stream as it is */

    Fault fault;     /* set by the stages that have one task */
    int64_t work_ns; /* guarded by the scheduler's lock */

    /* Gather fills these, and each later stage adds to the slices. */
    Slice *slices;       /* tile by tile, each from the top */
    CodedBlock *blocks;  /* no_block, then all slices' */
    SuperblockMap *maps; /* in raster order */

    /* Choose. */
    Usage usage;
    FrameChoices choices;
    Slice **largest_first; /* the order of tasks in which threads finish together */

    /* Inherit and model. */
    FrameContext inherited; /* before the forward updates */
    bool follows_key;
    Model model;
    SymbolBools *symbol_bools; /* by symbol; set only for those that occur */
    FrameContext statistics;   /* what the rates after this frame are made from */

    /* Code. */
    uint8_t uncompressed_header[MAX_UNCOMPRESSED_HEADER];
    uint8_t compressed_header[MAX_HEADER_BOOLS + BOOL_CODER_SLACK];
    size_t uncompressed_size, compressed_size;
    Rates rates;

    /* Assemble. */
    Buffer packet;
    size_t packet_size;
} WriterFrame;

/* The frame must be zeroed beforehand, and freed even if this fails. */
bool vp9w_init_frame(WriterFrame *frame, const Layout *layout);

void vp9w_free_frame(WriterFrame *frame);

/* The first fault in coding order is the frame's, whichever was found first. */
static inline bool has_failed(WriterFrame *frame)
{
    for (int i = 0; i < frame->layout->slice_count && !frame->fault.status; i++)
        frame->fault = frame->slices[i].fault;
    return frame->fault.status;
}

static inline const Superblock *superblock_at(const WriterFrame *frame, int mi_row, int mi_col)
{
    return superblock_in(&frame->input.rows[mi_row / SB_UNITS], frame->layout, mi_col / SB_UNITS);
}

static inline SuperblockMap *map_at(const WriterFrame *frame, unsigned mi_row, unsigned mi_col)
{
    return &frame->maps[mi_row / SB_UNITS * (unsigned)frame->layout->sbs_wide + mi_col / SB_UNITS];
}

/* The unit must lie inside the grid. */
static inline const CodedBlock *block_at(const WriterFrame *frame, unsigned mi_row, unsigned mi_col)
{
    const SuperblockMap *map = map_at(frame, mi_row, mi_col);
    return &frame->blocks[index_in(map, mi_row % SB_UNITS * SB_UNITS + mi_col % SB_UNITS)];
}
