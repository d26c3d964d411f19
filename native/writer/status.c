#include "api/writer.h"

const char *vp9w_describe(Status status)
{
    static const char *const descriptions[VP9W_STATUSES] = {
        [VP9W_OK] = "no error",
        [VP9W_NO_RESOURCES] = "out of memory or threads",
        [VP9W_BAD_SETTINGS] = "the size, tile columns, threads or depth are out of range",
        [VP9W_BAD_PIXEL_FORMAT] = "VP9 has no such bit depth or subsampling",
        [VP9W_BAD_HEADER] = "a field of the frame header is out of range or contradicts another",
        [VP9W_BAD_SUB_FRAMES] = "the sub-frames are misaligned, short, or do not fit the picture",
        [VP9W_BUSY] = "too many frames are in flight",
        [VP9W_NO_FRAME] = "no frame is in flight",
        [VP9W_NEEDS_KEY_FRAME] = "a key frame must come first, and after a frame that failed",
        [VP9W_BAD_PARTITION] = "no partition gives this block size in this pixel format",
        [VP9W_BAD_REFERENCE] = "the frame or the block size does not allow this reference",
        [VP9W_BAD_MODE] = "an intra mode or filter is out of range or does not fit the block size",
        [VP9W_BAD_TX_SIZE] = "the block cannot have this transform size",
        [VP9W_BAD_SEGMENT] = "the frame has no such segment",
        [VP9W_BAD_VECTOR] = "a motion vector is odd, out of range, or unused and not zero",
        [VP9W_BAD_SKIP] = "the skip flag is not 0 or 1, or is 0 without coefficients",
        [VP9W_BAD_EOB] = "an eob is too large, or lies where no coded transform block starts",
        [VP9W_BAD_LEVEL] = "a level is too large, or the last of a transform block is zero",
        [VP9W_SHORT_SUB_FRAME] = "the levels of a superblock run past the end of its sub-frame",
    };
    return (unsigned)status < VP9W_STATUSES ? descriptions[status] : "unknown status";
}
