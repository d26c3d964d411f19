"""Any source, with its pictures sent through a filter graph."""

from __future__ import annotations

import itertools
from collections import deque
from collections.abc import Generator, Iterator
from dataclasses import replace
from fractions import Fraction
from typing import Any, Protocol

import av

from vp9gpu._config import Config, tick_of
from vp9gpu._errors import InputError
from vp9gpu._frames.notices import note_if_narrowed
from vp9gpu._input import pictures
from vp9gpu._input.decoder import fraction
from vp9gpu._input.edits import Edits
from vp9gpu._input.filter_graph import FilterGraph
from vp9gpu._input.frame_rate import FrameRate, filtered_rate
from vp9gpu._input.pictures import Decoded, Stager
from vp9gpu._input.readahead import read_ahead
from vp9gpu._input.shape import Crop, Framing
from vp9gpu._input.timestamps import Retimer
from vp9gpu._media.files import InputFile
from vp9gpu._media.video import InputFrame, VideoInfo, frame_ticks, settled_rate
from vp9gpu._opencl.process import keep_in_children
from vp9gpu._stages.staging import Staging

# PyAV does not tell a graph's frame rate, so it is measured on frames that wait in memory.
_FILE_FRAMES = 13
_PIPE_FRAMES = 3


class Decodable(Protocol):
    info: VideoInfo

    def decoded(self, config: Config) -> Iterator[InputFrame]:
        """Its frames, with a `Decoded` for each picture."""

    def close(self) -> None: ...


class FilteredSource:
    """The filters' times count from the output's start, and the sound keeps the input's."""

    def __init__(self, file: InputFile, source: Decodable, edits: Edits, *, alpha: bool) -> None:
        keep_in_children(self)
        self._file, self._source, self._text = file, source, edits.filters or ""
        own = source.info
        self._fps = settled_rate(file.name, own, edits.fps)
        self._input_times: list[Fraction] = []
        self._audio: deque[av.Packet[Any]] = deque()
        self._ends_input = self._is_closed = False
        self._failure: InputError | None = None
        try:
            self._rest = self._filtered(
                Config(width=1, height=1, fps=self._fps, timebase=own.timebase)
            )
            count = _PIPE_FRAMES if file.is_live else _FILE_FRAMES
            self._head = deque(itertools.islice(self._rest, count))
            if not self._head:
                raise self._failure or InputError(f"the filters leave no frame of {file.name}")
            self._first = first = self._head[0]
            self._tick = fraction(first.frame.time_base) or 1 / self._fps
            rate = self._rate()
            length = own.frames and round(own.frames * (rate.fps or self._fps) / self._fps)
            self.info = replace(
                pictures.described(file.name, own, first, alpha=alpha),
                fps=rate.fps,
                is_evenly_timed=rate.is_even,
                timebase=self._tick,
                frames=length,
                most_frames=None,
            )
            self._want_alpha = alpha and self.info.has_alpha
        except BaseException:
            self.close()
            raise

    def _rate(self) -> FrameRate:
        times = [(each.frame.pts or 0) * self._tick for each in self._head]
        if times == self._input_times[: len(times)]:
            return FrameRate(self._fps, self._source.info.is_evenly_timed)
        return filtered_rate(times, self._tick, self._fps)

    def _filtered(self, config: Config) -> Iterator[Decoded]:
        """Where the input's size or format changes, a new graph takes over."""
        tick = tick_of(config)
        graph: FilterGraph | None = None
        framing: Framing | None = None

        def run(frame: av.VideoFrame | None) -> Iterator[Decoded]:
            nonlocal framing
            if graph is None:
                return
            for result in graph.run(frame):
                aspect = framing.pixel_aspect if framing else graph.pixel_aspect()
                if framing is None or not framing.holds_for(result, aspect):
                    framing = Framing(result, Crop(), aspect)
                yield Decoded(result, framing)

        try:
            for item in self._source.decoded(config):
                self._audio.extend(item.audio)
                self._ends_input = item.ends_input
                if self._file.is_stopped:  # Filters may take long to give a frame.
                    return
                if item.picture is None:
                    continue
                frame, own = item.picture
                if graph is None or not graph.takes(frame, own):
                    yield from run(None)
                    order, framing = self._source.info.field_order, None
                    graph = FilterGraph(self._text, item.picture, tick, self._fps, order)
                frame.pts, frame.time_base = item.pts, tick
                frame.duration = item.duration or round(frame_ticks(config))
                if len(self._input_times) < _FILE_FRAMES:
                    self._input_times.append(item.pts * tick)
                yield from run(frame)
        except InputError as error:  # The frames before it are whole.
            self._failure = error
        yield from run(None)

    def frames(self, staging: Staging, config: Config) -> Generator[InputFrame | None, None, None]:
        staged = self._staged(staging, config)
        return read_ahead(self._file, lambda _: next(staged, None), None)

    def _staged(self, staging: Staging, config: Config) -> Iterator[InputFrame]:
        note_if_narrowed(self._file.name, self._source.info.samples, self.info.samples, config)
        stager = Stager(staging, self._first, self.info, config, alpha=self._want_alpha)
        start = (self._first.frame.pts or 0) * self._tick
        origin = min(start, Fraction(0)) if self.info.audio else start
        retimer = Retimer(self._file.name, self._tick, start, origin, config)
        while not self._is_closed and (
            each := self._head.popleft() if self._head else next(self._rest, None)
        ):
            # Filters that move frames in time may leave their durations as they were.
            stated = None if self.info.is_evenly_timed else each.frame.duration
            pts, duration = retimer.place(each.frame.pts, stated)
            yield stager.stage(InputFrame(each, pts, duration=duration, audio=self._take_audio()))
        yield InputFrame(None, 0, audio=self._take_audio(), ends_input=self._ends_input)
        if self._failure:
            raise self._failure

    def _take_audio(self) -> list[av.Packet[Any]]:
        return [self._audio.popleft() for _ in range(len(self._audio))]

    def close(self) -> None:
        """Also drops the graph, whose threads end when the garbage is next collected."""
        self._is_closed = True
        self._rest = iter(())
        self._source.close()
