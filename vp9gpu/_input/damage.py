"""Saying what an input lacks, and where."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction

import av

from vp9gpu._errors import InputError
from vp9gpu._input.decoder import Decoder
from vp9gpu._input.demuxer import Demuxer
from vp9gpu._input.integrity import Integrity
from vp9gpu._media.files import InputFile, reason


class Damage:
    """Follows a demuxer and a decoder from their start."""

    def __init__(
        self, file: InputFile, demuxer: Demuxer, video: av.VideoStream, decoder: Decoder
    ) -> None:
        self._file, self._demuxer, self._video, self._decoder = file, demuxer, video, decoder
        self._integrity = Integrity(demuxer.reader, demuxer.head, video)
        demuxer.observers.append(self._integrity.note)
        self._is_torn = False
        self._read_failure: str | None = None

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Keeps a failure to read for later, so that the frames before it can be encoded."""
        try:
            yield
        except EOFError:
            self._is_torn = True
        except av.FFmpegError as error:
            self._read_failure = reason(error)

    def check_length(self, fps: Fraction | None, seconds: Fraction | None = None) -> None:
        """Raises if the input, which has ended after so many seconds, did so too soon."""
        name, number = self._file.name, self._decoder.frames + 1
        if self._is_torn or self._integrity.is_cut(fps):
            where = f", {float(seconds):.2f} s in" if seconds else ""
            zeros = "; it ends in zeros" if self._integrity.ends_in_zeros() else ""
            raise InputError(f"{name} is cut short at frame {number}{where}{zeros}")
        if missing := self._demuxer.missing_parts:  # In HLS, FFmpeg goes on with the next.
            others = f" and {len(missing) - 1} more" if missing[1:] else ""
            raise InputError(f"{name} lacks its part {missing[0]!r}{others}")
        if self._read_failure:
            raise InputError(f"cannot read frame {number} of {name}: {self._read_failure}")
        if not self._integrity.states_its_length and self._integrity.lacks_its_end():
            self._decoder.note_damage("it breaks off", number)

    def check_frames(self, skip: int, limit: int | None, passed: int = 0) -> None:
        """Raises if any between those are missing. It is a notice if the input states no length.

        They count from after the packets that were `passed` over without decoding.
        """
        decoder = self._decoder
        lost = [sent for sent in decoder.lost() if skip < sent.number <= (limit or math.inf)]
        if hole := self._integrity.first_hole(passed + skip, limit and passed + limit):
            number, pts, fault = hole.frame - passed, hole.pts, "frames are missing"
        elif lost:
            first = min(lost, key=lambda sent: sent.pts)
            number, pts = decoder.number_of(first), first.pts
            fault = f"{len(lost)} of its frames cannot be decoded"
        else:
            return
        if not self._integrity.states_its_length:
            decoder.note_damage(fault, number)
            return
        seconds = max(pts - (self._video.start_time or 0), 0) * float(self._video.time_base or 0)
        raise InputError(
            f"{self._file.name} is damaged at frame {number}, {seconds:.2f} s in: {fault}"
        )

    def explain_no_frames(self) -> None:
        """Raises, unless the input really holds none."""
        name = self._file.name
        if self._file.is_live and "mp4" in self._demuxer.container.format.name:
            raise InputError(
                f"no frame of {name} can be read: an MP4 with its index at the end "
                "cannot come through a pipe, so name the file instead"
            )
        if self._demuxer.is_animated_webp:
            raise InputError(f"{name} is an animated WebP, which FFmpeg reads only from version 9")
        self.check_length(None)
        if self._decoder.packets:
            cause = self._decoder.failure or "it has no key frame"
            raise InputError(f"no frame of {name} can be decoded: {cause}")
