"""y4m and raw video, read straight into the encoder's pinned memory."""

import itertools
import logging
import os
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vp9gpu._config import Config
from vp9gpu._errors import InputError
from vp9gpu._frames.layout import FrameLayout
from vp9gpu._input import y4m
from vp9gpu._input.edits import Edits
from vp9gpu._input.readahead import DEPTH, read_ahead
from vp9gpu._media.files import InputFile
from vp9gpu._media.video import INTERLACED, InputFrame, Span, VideoInfo, frame_ticks, nearest
from vp9gpu._native.frame_reads import MAX_READ_FRAMES, read_frames
from vp9gpu._stages.staging import Staged, Staging, run_length

#: A pipe is hardly faster than the encoder, so it needs this many frames to ride out a slow one.
PIPE_DEPTH = 12
#: Look-ahead takes memory only for the frames of a file this short. A longer one may still grow.
SHORT_FRAMES = 64

logger = logging.getLogger("vp9gpu")


def open_y4m(file: InputFile, span: Span, edits: Edits) -> "UncompressedSource":
    info, planar = y4m.read_header(file)
    span = edits.in_frames(file.name, span, info.fps, None)
    if info.field_order and not edits.filters:
        logger.warning(INTERLACED, file.name)
    return UncompressedSource(file, span, info, y4m.MARKER, planar)


def open_raw(
    file: InputFile, span: Span, edits: Edits, format: str, depth: int, width: int, height: int
) -> "UncompressedSource":
    planar = y4m.Planar(FrameLayout(format, width, height).samples.kind, depth, order=format)
    info = VideoInfo(
        kind=f"raw {format.upper()}", width=width, height=height, samples=planar.samples
    )
    span = edits.in_frames(file.name, span, None, None)
    return UncompressedSource(file, span, info, b"", planar)


class UncompressedSource:
    """Frames of one size, each behind a marker line (y4m) or behind nothing (raw)."""

    def __init__(
        self, file: InputFile, span: Span, info: VideoInfo, marker: bytes, planar: y4m.Planar
    ) -> None:
        self._file = file
        self._span = span
        self._marker = marker
        self.info = info
        self._planar = planar
        self._nbytes = sum(rows * size for rows, size in planar.shapes(info.width, info.height))
        self._stride = len(marker) + self._nbytes
        self._frames_a_read = run_length(self._nbytes, MAX_READ_FRAMES)

        total = None
        if file.descriptor is not None:
            total = (os.fstat(file.descriptor).st_size - file.offset) // self._stride
        frames = span.kept(total)
        is_short = frames is not None and frames <= SHORT_FRAMES
        self.info = replace(info, frames=frames, most_frames=frames if is_short else None)
        self._skip()
        if total == 0:
            self._pass_over(0)  # Raises, naming what is wrong with the first frame.

    def _skip(self) -> None:
        for number in range(self._span.skip + 1):
            if not self._file.peek(1):
                raise self._span.nothing_left(self._file.name, number)
            if number < self._span.skip:
                self._pass_over(number)

    def _pass_over(self, number: int) -> None:
        self._take_marker(number)
        if self._file.descriptor is None:
            self._fill(number, np.empty(self._nbytes, np.uint8))
            return
        left = os.fstat(self._file.descriptor).st_size - self._file.offset
        if left < self._nbytes:
            raise self._cut_short(number, left)
        self._file.seek(self._nbytes, os.SEEK_CUR)

    def _cut_short(self, number: int, count: int) -> InputError:
        hint = "" if self._marker else f"; is it really {self.info.width}x{self.info.height}?"
        return InputError(
            f"{self._file.name} is cut short in frame {number + 1}, "
            f"after {count} of its {self._nbytes} bytes{hint}"
        )

    def _take_marker(self, number: int) -> bool:
        """Reads up to a frame's first sample. Returns False where the input ends instead."""
        if not self._marker:
            return bool(self._file.peek(1))
        line = self._file.take(len(self._marker))
        if line == self._marker:
            return True
        if line.startswith(b"FRAME"):
            line += self._file.take_line(y4m.MAX_LINE_BYTES - len(line))
        if y4m.is_marker(line):
            return True
        at_end = not self._file.peek(1)
        if at_end and not line.strip():  # Editors and `echo` leave a newline after the last frame.
            return False
        if at_end and b"FRAME".startswith(line[:5]):
            raise self._cut_short(number, 0)
        raise InputError(
            f"{self._file.name} has {line[:16]!r} where frame {number + 1} should start with a "
            "FRAME line; its header may give the wrong size or colour format"
        )

    def _fill(self, number: int, data: NDArray[np.uint8]) -> None:
        count = self._file.fill(data.data)
        if count < self._nbytes:
            raise self._cut_short(number, count)

    def frames(self, staging: Staging, config: Config) -> Generator[InputFrame | None, None, None]:
        pictures: Generator[Any, None, None]
        item: Any
        layout = self._planar.layout(self.info, config)
        if self._file.descriptor is not None and layout:
            pictures = self._read_in_runs(staging, layout, self._file.descriptor)
        else:
            read: Callable[[int], Any] = (
                partial(self._read_next, staging, layout)
                if layout
                else partial(self._read_and_convert, staging, config)
            )
            # A pipe never takes more memory than a file.
            depth = min(DEPTH * self._frames_a_read, PIPE_DEPTH)
            pictures = read_ahead(self._file, read, self._span.length, depth=depth)
        ticks = frame_ticks(config)
        index = 0
        with closing(pictures):
            for item in pictures:
                if item is None:
                    yield None
                    continue
                if config.lookahead and index == self.info.most_frames:
                    raise InputError(f"{self._file.name} grew while it was read; use a pipe")
                picture, alpha = (item, None) if layout else item
                if layout and 8 < layout.depth < 16 and (config.lossless or not index):
                    self._check_depth(picture)
                yield InputFrame(picture, nearest(index, ticks), alpha=alpha)
                index += 1
        if not index:
            raise self._span.nothing_left(self._file.name, self._span.skip)

    def decoded(self, config: Config) -> Iterator[InputFrame]:
        """For filters."""
        from vp9gpu._input import pictures, pixels, shape

        data, ticks, framing = np.empty(self._nbytes, np.uint8), frame_ticks(config), None
        for index in itertools.islice(itertools.count(), self._span.length):
            if not self._take_marker(self._span.skip + index):
                return
            self._fill(self._span.skip + index, data)
            frame = pixels.from_planar(data, self._planar, self.info)
            framing = framing or shape.Framing(frame, shape.Crop(), self.info.pixel_aspect)
            yield InputFrame(pictures.Decoded(frame, framing), nearest(index, ticks))

    def _check_depth(self, frame: Staged) -> None:
        """The device clips what a frame that is not checked has too much."""
        depth, most = frame.layout.depth, int(frame.data.view(frame.layout.dtype).max())
        if most >> depth:
            raise InputError(
                f"{self._file.name} has a sample of {most}, so it is not of {depth} bits, "
                "or they are not the low ones of little-endian words"
            )

    def _read_next(self, staging: Staging, layout: FrameLayout, index: int) -> Staged | None:
        number = self._span.skip + index
        if not self._take_marker(number):
            return None
        staged = staging.acquire(layout)
        self._fill(number, staged.data)
        return staged

    def _read_and_convert(
        self, staging: Staging, config: Config, index: int
    ) -> tuple[Staged, NDArray[np.uint8] | None] | None:
        from vp9gpu._input import pixels

        number = self._span.skip + index
        if not self._take_marker(number):
            return None
        data = np.empty(self._nbytes, np.uint8)
        self._fill(number, data)
        frame = pixels.from_planar(data, self._planar, self.info)
        picture, alpha = pixels.Converter(config).convert(frame, self.info.has_alpha)
        return pixels.stage(staging, picture), alpha

    def _read_in_runs(
        self, staging: Staging, layout: FrameLayout, descriptor: int
    ) -> Generator[Staged, None, None]:
        """Reads frames from where they lie if all markers are plain ones.

        Where that guess fails, or the file ends, the frame is read again the careful way.
        """
        file, length, index = self._file, self._span.length, 0
        position, is_plain = file.offset, True
        while length is None or index < length:
            count = min(self._frames_a_read, length - index) if length else self._frames_a_read
            run, guess = staging.acquire_run(layout, count), position
            missing = -1
            if is_plain:
                missing = read_frames(descriptor, guess, self._marker, [each.data for each in run])
            for place in range(count):
                staged = run.pop(0)
                if missing >> place & 1 or position != guess + place * self._stride:
                    file.seek(position - file.offset, os.SEEK_CUR)
                    if not self._take_marker(self._span.skip + index):
                        return
                    self._fill(self._span.skip + index, staged.data)
                    position, is_plain = file.offset, file.offset - position == self._stride
                else:
                    position += self._stride
                yield staged
                index += 1

    def close(self) -> None:
        """There is nothing but the file, which its owner closes."""
