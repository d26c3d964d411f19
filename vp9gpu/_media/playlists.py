"""The files that FFmpeg opens for an ffconcat script or an HLS playlist."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import IO

_CONCAT, _HLS = b"ffconcat", b"#EXTM3U"
RULE = "its parts must be local video files, and in an ffconcat script have plain relative names"
_MOST_BYTES = 1 << 24
_CONCAT_FILE = re.compile(rb"^[ \t]*file[ \t]+((?:'[^'\r\n]*'?|\\.|[^\s\\'])+)", re.MULTILINE)
_QUOTED = re.compile(rb"'([^']*)'?|\\(.)")
_HLS_ATTRIBUTE = re.compile(rb'URI="([^"]*)"')


def parts(name: str, peek: Callable[[int], bytes]) -> set[str]:
    """The real paths in a playlist, and in the playlists among them. Other input has none.

    `peek` returns so many of its first bytes.
    """
    return _followed(list(_listed(name, peek)))


def parts_of_file(path: str | os.PathLike[str]) -> set[str]:
    """Reads only a regular file, so a pipe loses nothing."""
    return _followed(_listed_in_file(os.fsdecode(path)))


def is_playlist(head: bytes) -> bool:
    return head.startswith((_CONCAT, _HLS))


def missing_parts(path: str) -> list[str]:
    """The names of the video files that it lists, and that are not there."""
    listed = _listed_in_file(path, attributes=False)
    local = (part for part in listed if "://" not in part and not part.endswith(".m3u8"))
    return [os.path.basename(part) for part in local if not os.path.exists(part)]


def _followed(waiting: list[str]) -> set[str]:
    found: set[str] = set()
    while waiting:
        path = waiting.pop()
        if "\0" not in path and (real := os.path.realpath(path)) not in found:
            found.add(real)
            waiting += _listed_in_file(path)
    return found


def _listed_in_file(path: str, *, attributes: bool = True) -> list[str]:
    with suppress(OSError):
        if os.path.isfile(path):
            with open(path, "rb") as file:
                return list(_listed(path, partial(_start_of, file), attributes))
    return []


def _start_of(file: IO[bytes], size: int) -> bytes:
    file.seek(0)
    return file.read(size)


def _listed(name: str, peek: Callable[[int], bytes], attributes: bool = True) -> Iterator[str]:
    head = peek(len(_CONCAT))
    if head == _CONCAT:
        words = _CONCAT_FILE.findall(peek(_MOST_BYTES).replace(b"\r", b"\n"))
        entries = [_QUOTED.sub(rb"\1\2", word) for word in words]
    elif head.startswith(_HLS):
        text = peek(_MOST_BYTES)
        entries = [line.strip() for line in text.splitlines() if not line.startswith(b"#")]
        entries += _HLS_ATTRIBUTE.findall(text) if attributes else []
    else:
        return
    for entry in filter(None, entries):
        yield os.path.join(os.path.dirname(name), os.fsdecode(entry).removeprefix("file:"))
