"""What a full disk leaves of an MP4 in fragments."""

from vp9gpu._media.files import OutputFile

BOX_HEADER_BYTES = 8


def drop_torn_index(file: OutputFile) -> None:
    """FFmpeg refuses the whole file if it ends inside a `moof`, a fragment's index."""
    position = 0
    while header := file.read_at(position, BOX_HEADER_BYTES):
        size, kind = int.from_bytes(header[:4], "big"), header[4:]
        if len(kind) < 4 or (kind == b"moof" and not file.read_at(position + size, 1)):
            file.truncate(position)
            return
        if size < BOX_HEADER_BYTES:
            return
        position += size
