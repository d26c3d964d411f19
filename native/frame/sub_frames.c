#include "frame/sub_frames.h"

#include <stdalign.h>

Status vp9w_locate_rows(FrameInput *input, const Layout *layout, const SubFrame *sub_frames,
                        size_t count)
{
    int row = 0;
    input->level_count = 0;
    for (const SubFrame *sub_frame = sub_frames; sub_frame < sub_frames + count; sub_frame++) {
        if (sub_frame->sb_rows < 1 || sub_frame->sb_rows > layout->sbs_high - row)
            return VP9W_BAD_SUB_FRAMES;
        const size_t sbs = (size_t)sub_frame->sb_rows * (size_t)layout->sbs_wide;
        if (sub_frame->size < sbs * sizeof(Superblock) ||
            (uintptr_t)sub_frame->data % alignof(Superblock))
            return VP9W_BAD_SUB_FRAMES;
        const Superblock *superblocks = sub_frame->data;
        for (int i = 0; i < sub_frame->sb_rows; i++)
            input->rows[row++] = (SuperblockRow){
                .superblocks = superblocks + i * layout->sbs_wide,
                .levels = (const int16_t *)(superblocks + sbs),
                .level_count = (sub_frame->size - sbs * sizeof(Superblock)) / sizeof(int16_t),
            };
        input->level_count += superblocks[sbs - 1].first_level;
    }
    return row == layout->sbs_high ? VP9W_OK : VP9W_BAD_SUB_FRAMES;
}
