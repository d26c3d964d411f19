#include "frame/frame.h"

#include <stdalign.h>

#include "base/system.h"

bool vp9w_init_frame(WriterFrame *frame, const Layout *layout)
{
    const size_t units = (size_t)(layout->units_wide * layout->units_high);
    frame->layout = layout;
    frame->tables = vp9w_entropy_tables();
    frame->blocks = malloc((1 + units) * sizeof *frame->blocks);
    frame->maps = calloc(superblock_count(layout), sizeof *frame->maps);
    frame->symbol_bools = vp9c_alloc_aligned(alignof(SymbolBools), SYMBOLS * sizeof(SymbolBools));
    frame->slices = vp9c_alloc_aligned(alignof(Slice), (size_t)layout->slice_count * sizeof(Slice));
    frame->largest_first = malloc((size_t)layout->slice_count * sizeof(Slice *));
    if (!frame->blocks || !frame->maps || !frame->symbol_bools || !frame->slices ||
        !frame->largest_first) {
        vp9c_free_aligned(frame->slices);
        frame->slices = NULL;
        return false;
    }

    frame->blocks[NO_BLOCK] = no_block;
    CodedBlock *blocks = frame->blocks + 1;
    for (int i = 0; i < layout->slice_count; i++) {
        const int tile = i / layout->slices_per_tile, index = i % layout->slices_per_tile;
        Slice *slice = frame->largest_first[i] = &frame->slices[i];
        *slice = (Slice){
            .mi_row_start = vp9w_slice_start(layout, index),
            .mi_row_end = vp9w_slice_start(layout, index + 1),
            .mi_col_start = vp9w_tile_start(layout, tile),
            .mi_col_end = vp9w_tile_start(layout, tile + 1),
            .blocks = blocks,
        };
        blocks +=
            (slice->mi_row_end - slice->mi_row_start) * (slice->mi_col_end - slice->mi_col_start);
    }
    return true;
}

void vp9w_free_frame(WriterFrame *frame)
{
    for (int i = 0; frame->slices && i < frame->layout->slice_count; i++) {
        free(frame->slices[i].symbols.data);
        free(frame->slices[i].tallies.data);
        free(frame->slices[i].pieces.data);
        free(frame->slices[i].bytes.data);
    }
    vp9c_free_aligned(frame->slices);
    free(frame->largest_first);
    free(frame->packet.data);
    vp9c_free_aligned(frame->symbol_bools);
    free(frame->maps);
    free(frame->blocks);
}
