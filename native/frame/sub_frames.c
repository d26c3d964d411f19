#include "frame/sub_frames.h"

#include <stdalign.h>

Status vp9w_locate_rows(FrameInput *input, const Layout *layout, const SubFrame *sub_frames,
                        size_t count)
{
    const size_t row_bytes = (size_t)layout->sbs_wide * layout->superblock_bytes;
    int row = 0;
    input->level_count = 0;
    for (const SubFrame *sub_frame = sub_frames; sub_frame < sub_frames + count; sub_frame++) {
        if (sub_frame->sb_rows < 1 || sub_frame->sb_rows > layout->sbs_high - row)
            return VP9W_BAD_SUB_FRAMES;
        const size_t records = (size_t)sub_frame->sb_rows * row_bytes;
        if (sub_frame->size < records || (uintptr_t)sub_frame->data % alignof(Superblock))
            return VP9W_BAD_SUB_FRAMES;
        const uint8_t *superblocks = sub_frame->data;
        for (int i = 0; i < sub_frame->sb_rows; i++)
            input->rows[row++] = (SuperblockRow){
                .superblocks = superblocks + (size_t)i * row_bytes,
                .levels = (const int16_t *)(superblocks + records),
                .level_count = (sub_frame->size - records) / sizeof(int16_t),
            };
        const uint32_t first = ((const Superblock *)superblocks)->first_level;
        const uint32_t last =
            superblock_in(&input->rows[row - 1], layout, layout->sbs_wide - 1)->first_level;
        input->level_count += last > first ? last - first : 0;
    }
    return row == layout->sbs_high ? VP9W_OK : VP9W_BAD_SUB_FRAMES;
}
