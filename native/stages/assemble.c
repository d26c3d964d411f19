#include "stages/assemble.h"

#include <string.h>

#include "stages/code.h"

enum { TILE_SIZE_BYTES = 4 };

bool vp9w_reserve_packet(WriterFrame *frame)
{
    size_t most = sizeof frame->uncompressed_header + sizeof frame->compressed_header;
    for (int i = 0; i < frame->layout->slice_count; i++)
        most += TILE_SIZE_BYTES + frame->slices[i].bool_count + BOOL_CODER_SLACK;
    return reserve(&frame->packet, most);
}

/* Returns the tile's size. */
static size_t join_tile(uint8_t *out, const WriterFrame *frame, int tile)
{
    const int slices = frame->layout->slices_per_tile;
    Piece whole = vp9w_code_piece(NULL, 0, FIRST_RANGE, out);
    for (int i = 0; i < slices; i++)
        vp9w_join_slice(&whole, out, frame, &frame->slices[tile * slices + i]);
    return vp9w_piece_size(whole);
}

static uint8_t *append(uint8_t *out, const void *bytes, size_t count)
{
    memcpy(out, bytes, count);
    return out + count;
}

void vp9w_assemble_packet(WriterFrame *frame)
{
    const Layout *layout = frame->layout;
    uint8_t *start = frame->packet.data;
    uint8_t *out = append(start, frame->uncompressed_header, frame->uncompressed_size);
    out = append(out, frame->compressed_header, frame->compressed_size);
    for (int tile = 0; tile < layout->tile_count; tile++) {
        int size_bytes = tile < layout->tile_count - 1 ? TILE_SIZE_BYTES : 0;
        size_t size = join_tile(out + size_bytes, frame, tile);
        while (size_bytes--)
            *out++ = (uint8_t)(size >> 8 * size_bytes);
        out += size;
    }
    /* A last byte of 110xxxxx would be taken for the end of a superframe index. */
    if (out[-1] >> 5 == 6)
        *out++ = 0;
    frame->packet_size = (size_t)(out - start);
}
