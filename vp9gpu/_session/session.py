"""The loop that takes frames through the encoder into a container."""

import threading
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing, suppress
from itertools import repeat
from typing import Self

from vp9gpu._config import Config
from vp9gpu._encoder import SessionEncoder
from vp9gpu._errors import Error, InputError
from vp9gpu._media.video import InputFrame
from vp9gpu._output.sinks import Sink
from vp9gpu._packet import Packet, WithAlpha
from vp9gpu._session.alpha import AlphaTrack
from vp9gpu._session.summary import Summary, Totals


class Session:
    """One stream's encoders and sink. However it ends, it leaves a file that plays."""

    def __init__(
        self,
        config: Config,
        sink: Sink,
        most_frames: int | None = None,
        *,
        alpha: bool,
        on_packet: Callable[[Packet], None] | None,
    ) -> None:
        self._sink = sink
        self._on_packet = on_packet
        self._totals = Totals(config)
        self._is_closed = self._is_pending = False
        self.encoder = SessionEncoder(config, most_frames)
        try:
            self._alpha = AlphaTrack(config, most_frames) if alpha else None
        except BaseException:
            self.encoder.close()
            raise

    def run(
        self, frames: Iterable[InputFrame | None], stop: threading.Event | None = None
    ) -> Summary:
        """Encodes until the frames end or `stop` is set, and finishes the file."""
        return run_side_by_side([self], frames, stop)[0]

    def take(self, frame: InputFrame | None) -> None:
        """`None` is a pause. It writes out all that is pending, or with look-ahead what is ready,
        since a flush would change the bytes.
        """
        if frame is not None:
            self._encode(frame)
        elif self.encoder.config.lookahead:
            self._deliver(self.encoder.ready(), flush=False)
        elif self._is_pending:
            self.flush()
        self._is_pending = frame is not None

    def flush(self) -> None:
        self._deliver(self.encoder.flush(), flush=True)

    def summary(self, seconds: float, *, stopped: bool) -> Summary:
        return self._totals.summary(self.encoder, seconds, stopped=stopped)

    def _encode(self, frame: InputFrame) -> None:
        self._sink.note(frame)
        if frame.picture is None:
            return
        if self._alpha and frame.alpha is not None:
            self._alpha.add(frame.pts, frame.alpha, frame.picture.layout.shape)
        self._totals.add_frame(frame)
        packets = self.encoder.encode(frame.picture, pts=frame.pts, keyframe=frame.keyframe)
        self._deliver(packets, flush=False)

    def _deliver(self, packets: list[Packet], *, flush: bool) -> None:
        pairs: list[WithAlpha] = list(
            self._alpha.pair(packets, flush=flush) if self._alpha else zip(packets, repeat(None))
        )
        for packet, alpha in self._sink.write_all(pairs) if pairs else ():
            self._totals.add_packet(packet, len(alpha or b""))
            if self._on_packet:
                self._on_packet(packet)

    def close(self) -> None:
        if not self._is_closed:
            with closing(self.encoder), closing(self._alpha or self.encoder):
                self._sink.close()
            self._is_closed = True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *details: object) -> None:
        if kind is None:
            self.close()
        else:
            with suppress(Error):  # The first failure names the cause.
                self.close()


def run_side_by_side(
    sessions: Sequence[Session], frames: Iterable[InputFrame | None], stop: threading.Event | None
) -> list[Summary]:
    """Gives each session every frame. The sound goes to the first."""
    started = time.perf_counter()
    first, *others = sessions
    iterator = iter(frames)
    while not (stopped := stop is not None and stop.is_set()):
        try:
            frame = next(iterator)
        except StopIteration:
            break
        except (InputError, KeyboardInterrupt):  # The frames before it are whole.
            for session in sessions:
                session.flush()
            raise
        first.take(_shared(frame) if others else frame)
        for session in others:
            session.take(frame and _shared(frame._replace(audio=())))
    for session in sessions:
        session.flush()
    seconds = time.perf_counter() - started
    summaries = [each.summary(seconds, stopped=stopped) for each in sessions]
    for session in sessions:
        session.close()  # If this is interrupted, `__exit__` does the rest.
    return summaries


def _shared(frame: InputFrame | None) -> InputFrame | None:
    return frame._replace(picture=frame.picture.share()) if frame and frame.picture else frame
