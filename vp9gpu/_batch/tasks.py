"""What workers run. A task may be run twice, even at once, to the same effect."""

from __future__ import annotations

import logging
import os
import threading
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import closing
from dataclasses import dataclass, replace
from fractions import Fraction
from pathlib import Path
from typing import Any

from vp9gpu._batch.chunks import Chunk, cut
from vp9gpu._batch.order import Order
from vp9gpu._batch.pieces import PieceSink, read_piece
from vp9gpu._batch.seeking import SeekingSource
from vp9gpu._config import tick_of
from vp9gpu._control.level import geometry_of
from vp9gpu._device import Device
from vp9gpu._encoder import SessionEncoder
from vp9gpu._errors import InputError
from vp9gpu._media.files import OutputFile
from vp9gpu._media.paths import shown
from vp9gpu._media.video import InputFrame, frame_ticks, nearest
from vp9gpu._output.sinks import Sink, open_sink
from vp9gpu._packet import Packet, decibels
from vp9gpu._session.options import Opened
from vp9gpu._session.session import Session
from vp9gpu._transcode import encode

# The muxer gets audio this far ahead of the video, and holds it back itself.
_AUDIO_LEAD_SECONDS = 1.0

logger = logging.getLogger("vp9gpu")


@dataclass(frozen=True)
class Encoded:
    """The figures of a published output."""

    frames: int
    payload_bytes: int
    duration: float
    psnr: float | None
    chunks: int
    seconds: float
    devices: tuple[str, ...]


@dataclass(frozen=True)
class Piece:
    """An encoded chunk."""

    path: Path
    frames: int
    payload_bytes: int
    squared_error: int
    start_pts: int
    end_pts: Fraction
    ends_input: bool
    seconds: float
    device: str


@dataclass(frozen=True)
class Begin:
    """A job's first task."""

    order: Order

    def __call__(self, stop: threading.Event | None) -> Encoded | list[Chunk]:
        return begin(self.order, stop)


def begin(order: Order, stop: threading.Event | None) -> Encoded | list[Chunk]:
    """Returns the input's chunks or, if there is just one, encodes it."""
    if order.chunk_seconds is None or not os.path.isfile(order.source):
        return encode_whole(order, stop)
    if order.options.settings.base.passes == 2:
        logger.warning("a job with two passes is encoded in one piece")
        return encode_whole(order, stop)
    if order.options.edits.trims or order.options.edits.filters:
        logger.warning("a job with a start, an end or filters is encoded in one piece")
        return encode_whole(order, stop)
    order.scratch.new_file()
    chunks = []
    with order.open() as opened:
        try:
            chunks = cut(opened, order.options.span, order.chunk_seconds)
        except InputError as error:
            note_one_piece(error)
    return chunks if len(chunks) > 1 else encode_whole(order, stop)


def note_one_piece(cause: InputError) -> None:
    logger.warning("%s; encoding it in one piece", cause)


def encode_whole(order: Order, stop: threading.Event | None) -> Encoded:
    path = order.scratch.new_file()
    with order.device() as device, order.scratch.errors():
        keywords: dict[str, Any] = order.keywords | {
            "container": order.container(),
            "device": device,
        }
        summary = encode(order.source, path, stop=stop, **keywords)
    if summary.stopped:
        raise CancelledError
    order.publish(path)
    return Encoded(
        frames=summary.frames,
        payload_bytes=summary.payload_bytes,
        duration=summary.duration,
        psnr=summary.psnr.overall if summary.psnr else None,
        chunks=1,
        seconds=summary.seconds,
        devices=(_label(device),),
    )


def encode_chunk(order: Order, chunk: Chunk, stop: threading.Event | None) -> Piece:
    path = order.scratch.new_file()
    errors: list[int] = []

    def on_packet(packet: Packet) -> None:
        if sink.keeps(packet.pts):
            errors.append(sum(packet.squared_error or ()))

    with (
        order.open(chunk.span) as opened,
        order.device() as device,
        order.scratch.errors(),
        path.open("wb") as file,
    ):
        if isinstance(opened.video, SeekingSource):
            opened.video.narrow(chunk.stamps, chunk.entries)
        config, sink = replace(opened.config, device=device), PieceSink(file)
        most_frames = len(chunk.stamps) or opened.most_frames
        with (
            Session(config, sink, most_frames, alpha=opened.alpha, on_packet=on_packet) as session,
            closing(opened.video.frames(session.encoder, config)) as frames,
        ):
            summary = session.run(_placed(frames, chunk, session.encoder), stop)
    if summary.stopped:
        raise CancelledError
    if sink.first is None or sink.last is None:
        raise InputError(f"{shown(order.source)} has fewer frames than its size suggests")
    return Piece(
        path=path,
        frames=len(errors),
        payload_bytes=sink.payload_bytes,
        squared_error=sum(errors),
        start_pts=sink.first.pts,
        end_pts=Fraction(sink.last.pts + (sink.last.duration or frame_ticks(config))),
        ends_input=chunk.ends_input,
        seconds=summary.seconds,
        device=_label(device),
    )


def _placed(
    frames: Iterable[InputFrame | None], chunk: Chunk, encoder: SessionEncoder
) -> Iterator[InputFrame | None]:
    """The frames with the times that they have in the whole stream."""
    ticks = frame_ticks(encoder.config)
    for index, frame in enumerate(filter(None, frames)):
        number = chunk.start + index
        if number == chunk.key and index:
            yield None  # The session flushes the warm-up.
            encoder.forgive_past_bits()  # Or the chunk would open with a dip.
        pts, duration = chunk.stamps[index][1:] if chunk.stamps else (nearest(number, ticks), None)
        yield InputFrame(frame.picture, pts, number == chunk.key, duration, frame.alpha)


def join(order: Order, pieces: Sequence[Piece], stop: threading.Event | None) -> Encoded:
    """Writes the pieces' packets and the input's audio into the output."""
    path, container = order.scratch.new_file(), order.container()
    with order.open() as opened, order.scratch.errors():
        config, output = opened.config, OutputFile(path)
        sink = open_sink(output, container, config, opened.info, alpha=opened.alpha, live=False)
        with closing(sink):
            _mux(opened, pieces, sink, stop)
    order.publish(path)
    frames = sum(piece.frames for piece in pieces)
    geometry = geometry_of(config)
    samples, peak = frames * geometry.samples, geometry.pixel_format.max_sample
    squared_error = sum(piece.squared_error for piece in pieces)
    return Encoded(
        frames=frames,
        payload_bytes=sum(piece.payload_bytes for piece in pieces),
        duration=float((pieces[-1].end_pts - pieces[0].start_pts) * tick_of(config)),
        psnr=decibels(squared_error, samples, peak) if config.psnr else None,
        chunks=len(pieces),
        seconds=sum(piece.seconds for piece in pieces),
        devices=tuple(sorted({piece.device for piece in pieces})),
    )


def _mux(opened: Opened, pieces: Sequence[Piece], sink: Sink, stop: threading.Event | None) -> None:
    video, tick = opened.video, float(tick_of(opened.config))
    audio = video.audio(opened.config) if isinstance(video, SeekingSource) else iter(())
    audio_seconds = 0.0
    for piece in pieces:
        if stop and stop.is_set():
            raise CancelledError
        for packet in read_piece(piece.path):
            due = []
            horizon = (packet.pts + (packet.duration or 0)) * tick + _AUDIO_LEAD_SECONDS
            while audio_seconds < horizon and (sound := next(audio, None)) is not None:
                due.append(sound)
                audio_seconds = (sound.pts or 0) * float(sound.time_base)
            sink.note(InputFrame(None, packet.pts, duration=packet.duration, audio=due))
            sink.write(packet.data, packet.pts, packet.is_keyframe, packet.alpha)
    if pieces[-1].ends_input:
        sink.note(InputFrame(None, 0, audio=list(audio), ends_input=True))


def _label(device: Device) -> str:
    return f"{device.index}: {device}"
