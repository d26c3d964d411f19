"""Two passes over an input: the first analyses it, and the second spends a rate or a size.

Where the second pass must land closely, it goes to a temporary file, and is repeated until it does.
"""

import logging
import os
import pickle
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import IO

from vp9gpu._config import MAX_BITRATE_KBPS, Config, is_fixed, is_steered
from vp9gpu._control.exact import clamp, total
from vp9gpu._control.rate.coefficient_model import Statistics
from vp9gpu._control.rate.passes import FirstPass, SecondPass
from vp9gpu._errors import ConfigError, OutputError
from vp9gpu._media.files import InputFile, OutputFile, reason
from vp9gpu._output.overhead import OverheadSink
from vp9gpu._output.sinks import Sink, open_sink
from vp9gpu._packet import Packet
from vp9gpu._session.alpha import BITRATE_SHARE
from vp9gpu._session.first_pass_file import read_first_pass, write_first_pass
from vp9gpu._session.options import Opened, Options
from vp9gpu._session.session import Session
from vp9gpu._session.summary import Summary
from vp9gpu._vp9.levels import LEVELS

# Feedback comes too late for a clip's last frames. It lands the clip by itself only if they hold
# no more than this share of the frames, and of the large coefficients.
_LAST_FRAMES = 128
_LAST_SHARE = 0.03
_LARGE = 4  # the index of their threshold
_MOST_ATTEMPTS = 8
# The least share of the goal that is accepted, the share that is aimed at, and the most.
_RATE_SHARES = (0.985, 1.0, 1.015)
_SIZE_SHARES = (0.955, 0.98, 1.0)
_CORRECTION_RANGE = (0.25, 4)
# An attempt had better miss than end coarsely. These are its `SecondPass.change`.
_FIRST_CHANGE, _LATER_CHANGE = (0.75, 1.2), (0.9, 1.1)
_FAR_SHARE = 0.1  # from the goal, a size that stays the same is held by a cap or a level
_SURELY_OVER = 1.1  # of the target size: the estimate of audio and container errs by less
_COPY_BYTES = 1 << 20

logger = logging.getLogger("vp9gpu")

OnPacket = Callable[[Packet], None] | None


@dataclass(slots=True)
class _Attempt:
    file: IO[bytes]
    packets: IO[bytes]
    """Pickled one after another, if the caller wants them."""
    summary: Summary
    video_bytes: int
    """Without alpha."""
    size: int
    """What counts towards the goal."""
    playable_bytes: float
    quantizers: set[int]


def _cannot_move(attempt: _Attempt, goal: float, config: Config) -> bool:
    """For a size that has stayed the same. From the quantiser's far bound it only starts late."""
    ahead, behind = {config.max_q}, {config.min_q}
    if attempt.size < goal:
        ahead, behind = behind, ahead
    is_far = abs(attempt.size - goal) > _FAR_SHARE * goal
    return attempt.quantizers == ahead or (is_far and attempt.quantizers != behind)


def _next_share(share: float, error: float, bounds: dict[bool, float]) -> float:
    """`error` is by how much of its video an attempt was too large, and `bounds` are the last
    shares that were too large and too small. On slides the size moves further than the share."""
    bounds[error > 0] = share
    wanted = share * clamp(1 - error, *_CORRECTION_RANGE)
    if len(bounds) < 2:
        return wanted
    middle = (bounds[False] + bounds[True]) / 2
    return clamp(wanted, *sorted((share, middle)))


class Passes:
    """Each run after the first opens the input again."""

    def __init__(
        self,
        options: Options,
        file: InputFile,
        output: OutputFile,
        container: str,
        stop: threading.Event | None,
    ) -> None:
        self._options, self._file = options, file
        self._output, self._container = output, container
        self._stop = stop
        self._target_size = options.settings.base.target_size
        self._overhead = 0

    def run(
        self,
        opened: Opened,
        only_pass: int | None,
        path: str | os.PathLike[str] | None,
        on_packet: OnPacket,
    ) -> Summary:
        """`path` is that of the statistics file."""
        if path is not None and (own := self._output.path) and _is_same(path, own):
            raise OutputError(f"{self._output.name} is also the statistics file")
        if only_pass == 2 and path is not None:
            frames, origin = read_first_pass(path, opened.config), str(path)
            return self._second(SecondPass(frames, origin), on_packet, opened)
        statistics = None if path is None else OutputFile(path)
        if statistics:
            statistics.refuse_to_overwrite(self._file)
        frames, summary = self._first(opened)
        if summary.stopped:
            return replace(summary, frames=0)
        if statistics:
            write_first_pass(statistics, opened.config, frames)
        if only_pass == 1:
            return summary
        opened.video.close()
        second = self._second(SecondPass(frames, "the first pass"), on_packet, None)
        return replace(second, seconds=summary.seconds + second.seconds)

    @contextmanager
    def _reopened(self) -> Iterator[Opened]:
        self._file.rewind()
        with self._options.open(self._file, self._container) as opened:
            yield opened

    def _encode(
        self,
        opened: Opened,
        config: Config,
        own: FirstPass | SecondPass,
        sink: Sink,
        on_packet: OnPacket = None,
    ) -> Summary:
        alpha = opened.alpha and isinstance(own, SecondPass)
        single = replace(config, passes=1, target_size=None)
        with (
            Session(single, sink, opened.most_frames, alpha=alpha, on_packet=on_packet) as session,
            closing(opened.video.frames(session.encoder, single)) as frames,
        ):
            session.encoder.begin_pass(own)
            return replace(session.run(frames, self._stop), config=opened.config)

    def _first(self, opened: Opened) -> tuple[Statistics, Summary]:
        config, own = opened.config, FirstPass()
        if config.target_size and opened.info.frames:
            config = _sized(opened, float(opened.info.frames / config.fps), 0)
        info = opened.info if self._target_size else replace(opened.info, audio=None)
        sink = OverheadSink(self._container, info)
        summary = self._encode(opened, replace(config, psnr=False, reconstruction=False), own, sink)
        self._overhead = sink.bytes
        frames = own.frames()
        return frames, replace(summary, frames=len(frames), dropped_frames=0)

    def _second(self, own: SecondPass, on_packet: OnPacket, opened: Opened | None) -> Summary:
        """`opened` is the input, if no first pass has read it."""
        seconds = total(own.frames["seconds"])
        with ExitStack() as stack:
            opened = opened or stack.enter_context(self._reopened())
            if (most := opened.most_frames) is not None and most < len(own.frames):
                raise own.wrong_length(most)
            config = opened.config
            if config.target_size:
                if opened.info.audio and self._overhead > _SURELY_OVER * config.target_size:
                    raise _too_small(config.target_size, f"over {self._overhead}", is_audio=True)
                config = _sized(opened, seconds, self._overhead)
            elif _is_long(own.frames) or self._file.is_stream or not is_steered(config):
                return self._write(opened, config, own, self._output, on_packet)
            opened.video.close()
        return self._land(config, own, on_packet, has_audio=bool(opened.info.audio))

    def _write(
        self, opened: Opened, config: Config, own: SecondPass, output: OutputFile, on: OnPacket
    ) -> Summary:
        sink = open_sink(
            output, self._container, config, opened.info, alpha=opened.alpha, live=False
        )
        summary = self._encode(opened, config, own, sink, on)
        if summary.frames != len(own.frames) and not summary.stopped:
            raise own.wrong_length(summary.frames)
        return summary

    def _land(
        self, config: Config, own: SecondPass, on_packet: OnPacket, *, has_audio: bool
    ) -> Summary:
        """Corrects the share that is aimed at, until the size is near enough or moves no more."""
        started, most_size = time.perf_counter(), self._target_size
        least, aim, most = _SIZE_SHARES if most_size else _RATE_SHARES
        best, last_size = None, 0
        bounds: dict[bool, float] = {}

        def miss(attempt: _Attempt) -> tuple[bool, float]:
            return bool(most_size and attempt.size > most_size), abs(attempt.size - goal)

        with ExitStack() as stack:
            for count in range(_MOST_ATTEMPTS):
                scales = deepcopy(own.scales)
                own.change = _LATER_CHANGE if count else _FIRST_CHANGE
                own.has_lost_quality = False
                attempt = self._attempt(stack, config, own, bool(on_packet))
                goal = most_size or config.target_kbps * 125 * attempt.summary.duration
                best, worse = sorted((attempt, best or attempt), key=miss)
                if worse is not best:
                    worse.file.close()
                    worse.packets.close()
                has_quality = config.rate_control == "cq" and not own.has_lost_quality
                is_enough = attempt.size >= least * goal or has_quality
                is_stuck = attempt.size == last_size and _cannot_move(attempt, goal, config)
                if (is_enough and attempt.size <= most * goal) or is_stuck or is_fixed(config):
                    break
                if attempt.summary.stopped:
                    break
                last_size = attempt.size
                if count:  # What the first attempt taught is kept, so that the rest are alike.
                    own.scales = scales
                if count or attempt.size != attempt.video_bytes:
                    error = (attempt.size - aim * goal) / attempt.video_bytes
                    own.share = _next_share(own.share, error, bounds if count else {})
            assert best
            if most_size and best.size > most_size:
                is_mostly_audio = has_audio and 2 * self._overhead > best.size
                raise _too_small(most_size, f"about {best.size} or more", is_audio=is_mostly_audio)
            self._publish(best, on_packet)
        return replace(best.summary, seconds=time.perf_counter() - started)

    def _attempt(
        self, stack: ExitStack, config: Config, own: SecondPass, keeps_packets: bool
    ) -> _Attempt:
        file, packets = (stack.enter_context(_temporary_file()) for _ in range(2))
        sizes, quantizers, log = [], set(), OutputFile(packets)

        def note(packet: Packet) -> None:
            sizes.append(len(packet.data))
            quantizers.add(packet.quantizer)
            if keeps_packets:
                log.write(pickle.dumps(packet))

        output = OutputFile(file)
        output.name = log.name = f"a temporary file in {tempfile.gettempdir()}"
        with self._reopened() as opened:
            summary = self._write(opened, config, own, output, note)
        size = file.seek(0, 2) if self._target_size else sum(sizes)
        return _Attempt(file, packets, summary, sum(sizes), size, output.playable_bytes, quantizers)

    def _publish(self, attempt: _Attempt, on_packet: OnPacket) -> None:
        if not attempt.summary.frames:
            return
        attempt.file.seek(0)
        self._output.open()
        self._output.playable_bytes = attempt.playable_bytes
        try:
            while data := attempt.file.read(_COPY_BYTES):
                self._output.write(data)
        finally:
            self._output.finish()
        attempt.packets.seek(0)
        if on_packet:
            for _ in range(attempt.summary.frames):
                on_packet(pickle.load(attempt.packets))


def _too_small(target_size: int, needed: str, *, is_audio: bool) -> ConfigError:
    advice = "; most of that is audio, so lower audio_bitrate or leave it out" if is_audio else ""
    return ConfigError(
        f"target_size is {target_size}, but must be {needed} for this input and these "
        f"settings{advice}"
    )


def _is_long(frames: Statistics) -> bool:
    counts = (frames["coefficients"][:, _LARGE] + 1).tolist()
    are_few = _LAST_SHARE * len(counts) >= _LAST_FRAMES
    return are_few and sum(counts[-_LAST_FRAMES:]) <= _LAST_SHARE * sum(counts)


def _is_same(path: str | os.PathLike[str], other: str) -> bool:
    return os.path.realpath(path) == os.path.realpath(other) != os.devnull


def _temporary_file() -> IO[bytes]:
    try:
        return tempfile.TemporaryFile()
    except OSError as error:
        raise OutputError(f"cannot write a temporary file: {reason(error)}") from error


def _sized(opened: Opened, seconds: float, overhead: int) -> Config:
    """With the bitrate that the target size leaves for the video."""
    config = opened.config
    assert config.target_size
    kbps = (_SIZE_SHARES[1] * config.target_size - overhead) / 125 / seconds
    kbps /= 1 + BITRATE_SHARE * opened.alpha
    mode = "cq" if config.rate_control == "q" else config.rate_control
    most = LEVELS[config.level].max_kbps if config.level in LEVELS else MAX_BITRATE_KBPS
    return replace(config, bitrate_kbps=clamp(kbps, 1, most), rate_control=mode, target_size=None)


@contextmanager
def notices_once(name: str) -> Iterator[None]:
    """Each pass would repeat those of this thread, and those about the input `name`."""
    said: set[str] = set()
    thread = threading.get_ident()

    def is_new(record: logging.LogRecord) -> bool:
        text = record.getMessage()
        if record.thread != thread and name not in text:
            return True
        was_said = text in said
        said.add(text)
        return not was_said

    logger.addFilter(is_new)
    try:
        yield
    finally:
        logger.removeFilter(is_new)
