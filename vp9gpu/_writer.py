"""`Writer`: a video file made from a program's own frames."""

import _thread
import atexit
import logging
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any, Self

import numpy as np

from vp9gpu import _system
from vp9gpu._config import Config, refuse_two_passes, tick_of
from vp9gpu._errors import Error, InputError
from vp9gpu._frames.arrays import Plane, depth_to_check, on_host, own_samples, recognise, size_of
from vp9gpu._frames.av_frames import has_other_tags, is_av_frame, range_of
from vp9gpu._frames.downloads import Download, download_of
from vp9gpu._frames.layout import YUV_FORMATS, FrameLayout, Picture
from vp9gpu._frames.notices import LaterFrames, note_if_dark
from vp9gpu._input.readahead import DEPTH, PauseDetector
from vp9gpu._media.colour import RGB_COLOR_SPACE
from vp9gpu._media.files import File, OutputFile
from vp9gpu._media.video import DEFAULT_FPS, InputFrame, VideoInfo, check_size, frame_ticks, nearest
from vp9gpu._opencl.process import refuse_forked_child
from vp9gpu._output.sinks import choose_container, open_sink
from vp9gpu._packet import Packet
from vp9gpu._session.session import Session
from vp9gpu._session.settings import Settings
from vp9gpu._session.summary import Summary
from vp9gpu._session.worker_exit import also_in_workers
from vp9gpu._stages.staging import Staged, run_length
from vp9gpu._threads import Condition, Queue, Thread, checked

_MOST_QUEUED = 16
_MAX_PTS = 2**62 - 1
# FFmpeg's muxers count microseconds in 63 bits.
_MAX_MUXED_SECONDS = 2**62 // 10**6
_CLOSED = "the writer is closed, and takes no more frames"

logger = logging.getLogger("vp9gpu")


class Writer:
    """Writes frames to `destination`, a path or a binary file object, which stays open.

    `settings` are the fields of `Config`; the size comes from the first frame unless given.
    Encoding runs on a thread of its own, beside the caller's work, and writes each packet as soon
    as it is ready. What goes wrong there is raised by the next `write` or by `close`.
    It looks ahead by default, unless it has `on_packet` or the destination cannot seek.

    Args:
        container: ivf, webm, mkv or mp4, for a destination whose name does not tell.
        format: The frames' layout, as for `Encoder.encode`, where their shape does not tell.
        channels_first: Settles a shape that can be read both ways; by default they are last.
        alpha: Whether to keep the transparency of RGBA frames, which needs WebM.
        fragmented: Whether MP4 is written in fragments, one for each key frame.
        on_packet: Called, on the encoding thread, with each packet once it is written.
    """

    def __init__(
        self,
        destination: File,
        *,
        container: str | None = None,
        format: str | None = None,
        channels_first: bool | None = None,
        alpha: bool = False,
        fragmented: bool = False,
        on_packet: Callable[[Packet], None] | None = None,
        **settings: Any,
    ) -> None:
        self._settings = Settings(settings, alpha=alpha)
        refuse_two_passes(
            self._settings.base,
            "a Writer sees each frame once; vp9gpu.encode can read a file twice",
        )
        self._output = OutputFile(destination)
        self._container = choose_container(
            self._output, container, alpha=alpha, fragmented=fragmented
        )
        self._is_fragmented = bool(fragmented)
        self._format = format
        self._channels_first = channels_first
        self._alpha = alpha
        self._on_packet = on_packet
        self._worker: _Worker | None = None
        self._finaliser: weakref.finalize[[], Writer] | None = None
        self._lock = threading.RLock()
        self._is_closed = False
        self._last_pts: int | None = None
        self._anchor_pts = self._frames_since_anchor = 0

    @property
    def summary(self) -> Summary | None:
        """The result, once a writer that was given frames is closed."""
        return self._worker.summary if self._worker else None

    def write(
        self,
        frame: object,
        *,
        format: str | None = None,
        pts: int | None = None,
        keyframe: bool = False,
    ) -> None:
        """Adds a frame, whose memory the caller may reuse at once.

        `pts` counts ticks of `timebase`, by default frames, and must rise.
        """
        if self._worker:
            refuse_forked_child()  # Its copy of the lock may be held for ever.
        with checked(self._lock):
            self._write(frame, format or self._format, pts, keyframe)

    def _write(self, frame: object, format: str | None, pts: int | None, keyframe: bool) -> None:
        if self._is_closed:
            raise InputError(_CLOSED)
        # The host looks at the samples of the first frame, and at alpha.
        download = download_of(frame) if self._worker and not self._alpha else None
        frame = download.blank if download else on_host(frame, format)
        self._worker = worker = self._worker or self._open(frame, format)
        if not self._finaliser:
            # A writer that is dropped, or still open at exit, finishes its file too.
            self._finaliser = weakref.finalize(self, worker.finish_unattended)
            also_in_workers(self._finaliser)
        placed = self._place(pts, worker.config)
        picture = recognise(frame, format, self._input, self._channels_first, checks_depth=False)
        layout, arrays = picture
        self._later.check(own_samples(frame, layout, self._input), layout.hdr)
        if self._input.lossless and is_av_frame(frame) and has_other_tags(frame, self._input):
            self._later.note_fitted("colour tags")
        alpha = _alpha_of(frame, layout, arrays, self._input) if self._alpha else None
        staged = worker.stage(picture, depth_to_check(frame, layout), download)
        queued = self._with_sound(InputFrame(staged, placed, keyframe, alpha=alpha), worker.config)
        if pts is not None:
            self._anchor_pts, self._frames_since_anchor = placed, 0
        self._frames_since_anchor += 1
        self._last_pts = placed
        worker.frames.put(queued)  # No call comes between, so no interrupt does.
        worker.frames.notify()

    def _place(self, pts: object, config: Config) -> int:
        if pts is None:
            return self._anchor_pts + nearest(self._frames_since_anchor, frame_ticks(config))
        least = 0 if self._last_pts is None else self._last_pts + 1
        most = _MAX_PTS
        if self._container != "ivf":
            most = min(most, int(_MAX_MUXED_SECONDS / tick_of(config)))
        if not isinstance(pts, Integral) or not least <= int(pts) <= most:
            raise InputError(f"pts is {pts!r}, but must be an integer from {least} to {most}")
        return int(pts)

    def _open(self, frame: object, format: str | None) -> "_Worker":
        own = self._describe(frame, format)
        is_awaited = self._on_packet is not None or self._output.is_stream
        config, info = self._settings.complete(
            "the first frame", own, self._container, is_awaited=is_awaited
        )
        self._input = replace(config, width=own.width, height=own.height, level=None)
        layout, arrays = recognise(frame, format, self._input, self._channels_first)
        self._later = LaterFrames(own_samples(frame, layout, self._input), layout.hdr, config)
        if layout.depth == 16 and not is_av_frame(frame):
            note_if_dark(arrays, config)
        if not self._alpha and self._shows_through(frame, format):
            logger.warning("the first frame has transparency, which is kept only with alpha=True")
        info = replace(info, is_fragmented=self._is_fragmented)
        sink = open_sink(self._output, self._container, config, info, alpha=self._alpha, live=False)
        return _Worker(Session(config, sink, alpha=self._alpha, on_packet=self._on_packet))

    def _size(self, frame: Any, format: str | None) -> tuple[int, int]:
        width, height = self._settings.width, self._settings.height
        if width and height:
            return width, height
        if found := size_of(frame, format, self._channels_first):
            return width or found[0], height or found[1]
        shape = np.shape(frame[0] if isinstance(frame, list) and frame else frame)
        raise InputError(
            f"the first frame has shape {shape}, which does not tell its size: expected "
            "(height, width, 3 or 4), (3 or 4, height, width), (height, width) or planes"
            + (", or else give width and height" if len(shape) < 3 else "")
        )

    def _describe(self, frame: Any, format: str | None) -> VideoInfo:
        width, height = self._size(frame, format)
        check_size("the first frame", width, height)
        size = replace(self._settings.base, width=width, height=height, level=None)
        layout, _ = recognise(frame, format, size, self._channels_first)
        colours = {"color_space": "unknown" if layout.format in YUV_FORMATS else RGB_COLOR_SPACE}
        tags: dict[str, Any] = colours
        if is_av_frame(frame):
            from vp9gpu._input import pixels

            tags = pixels.colours(frame) | {"hdr_metadata": pixels.hdr_metadata(frame)}
            if size.lossless and frame.format.name.startswith("yuvj"):
                tags["color_range"] = range_of(frame, "full")
        tags["samples"] = own_samples(frame, layout, size)
        if layout.format not in YUV_FORMATS:
            tags["chroma_siting"] = "center"
        # Whoever passes decoded frames may expect their times to count, and must hear otherwise.
        fps = None if is_av_frame(frame) and frame.pts is not None else DEFAULT_FPS
        return VideoInfo(kind=layout.format, width=width, height=height, fps=fps, **tags)

    def _shows_through(self, frame: object, format: str | None) -> bool:
        """A fourth channel that is the same everywhere is taken for padding."""
        if is_av_frame(frame):
            return False
        layout, arrays = recognise(frame, format, self._input, self._channels_first)
        if layout.format not in ("rgba", "bgra"):
            return False
        alpha = _alpha_of(frame, layout, arrays, self._input)
        return bool((alpha != alpha[0, 0]).any())

    def _with_sound(self, frame: InputFrame, config: Config) -> InputFrame:
        """Only `write_video` has any."""
        return frame

    def close(self) -> None:
        """Encodes what is pending and finishes the file."""
        # Called from `on_packet`, it must not wait for a `write` that waits for that thread.
        is_own_thread = self._worker and self._worker.thread.is_current
        with nullcontext() if is_own_thread else checked(self._lock):
            was_closed, self._is_closed = self._is_closed, True
        if self._worker:
            self._worker.finish(self._finaliser)
        elif not was_closed:
            logger.warning("no frames were written, so %s was not created", self._output.name)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *details: object) -> None:
        self._is_closed = self._is_closed or kind is not None
        try:
            self.close()
        except Error:
            if kind is None:  # Otherwise the first failure names the cause.
                raise


class _Worker:
    """The thread that runs a session on the frames that a `Writer` stages."""

    def __init__(self, session: Session) -> None:
        self.config = session.encoder.config
        self.summary: Summary | None = None
        self._encoder = session.encoder
        self.frames: Queue[InputFrame | None] = Queue()
        self._changed = Condition()
        self._failure: BaseException | None = None
        self._is_failure_raised = self._is_finishing = False
        self.thread = Thread("vp9gpu-write", partial(self._run, session))

    def _run(self, session: Session) -> None:
        try:
            with session:
                summary = session.run(self._take_frames())
            self.summary = summary
        except BaseException as error:
            self._failure = error
        self._changed.notify(None)

    def _take_frames(self) -> Iterator[InputFrame | None]:
        pauses = PauseDetector()
        while True:
            while not pauses.wait(self.frames):
                yield None
            if (queued := self.frames.get()) is None:
                return
            self._changed.notify(None)
            yield queued

    def stage(self, picture: Picture, depth: int | None, download: Download | None) -> Staged:
        """Copies a frame, once `frames` has room."""
        self.thread.start()
        room = DEPTH - 1
        if self.config.lookahead:  # Nobody is waiting, so the threads take turns less often.
            room = max(room, run_length(picture.layout.nbytes, _MOST_QUEUED))
        self._changed.wait_for(
            lambda: self.frames.qsize() < room or self._failure or self._is_finishing
        )
        self._refuse_if_ended()
        try:
            return self._encoder.stage(picture, depth, download)
        except Error:
            if self._encoder.has_ended:
                self._wait()
                self._refuse_if_ended()
            raise

    def _refuse_if_ended(self) -> None:
        self._raise_failure()
        if self._is_finishing:
            if threading.current_thread().daemon and _is_exiting():
                raise SystemExit  # which ends a thread without a word
            raise InputError(_CLOSED)

    def _raise_failure(self) -> None:
        if self._failure:
            self._is_failure_raised = True
            raise self._failure from self._failure.__cause__

    def _wait(self) -> None:
        if not self.thread.is_current:  # Any thread may collect garbage.
            self.thread.join()

    def finish(self, finaliser: "weakref.finalize[[], Writer] | None" = None) -> None:
        self._is_finishing = True
        self.frames.put(None)
        self.frames.notify()
        self.thread.start()
        self._wait()
        if finaliser:
            finaliser.detach()
        if not self.thread.has_ended:  # It could not be waited for here.
            atexit.register(self.thread.join)
        if not self._is_failure_raised:
            self._raise_failure()

    def finish_unattended(self) -> None:
        """Python drops what a finaliser raises, so another thread sends an interrupt again."""
        try:
            self.finish()
        except KeyboardInterrupt:
            if _is_exiting():
                raise
            _thread.start_new_thread(_system.interrupt, (_thread.get_ident(),))


def _is_exiting() -> bool:
    return not threading.main_thread().is_alive()


def _alpha_of(frame: object, layout: FrameLayout, arrays: Sequence[Plane], config: Config) -> Plane:
    if is_av_frame(frame):
        return recognise(frame, "alpha", config)[1][0].copy()
    if layout.format not in ("rgba", "bgra"):
        raise InputError(f"the frame is {layout.format}, but keeping alpha needs rgba or bgra")
    plane = arrays[3] if layout.is_planar else arrays[0].reshape(layout.plane_shapes[0])[..., 3]
    return plane.copy()
