/* The uncompressed header. */
#pragma once

#include "frame/frame.h"

bool vp9w_header_is_valid(const FrameHeader *header, PixelFormat format);

/* Needs the size of the compressed header. */
void vp9w_write_uncompressed_header(WriterFrame *frame);
