"""Which of an input's streams are taken, and a notice of the rest."""

from __future__ import annotations

import logging
from collections.abc import Collection, Mapping, Sequence

import av
from av.stream import Disposition, Stream

from vp9gpu._errors import InputError
from vp9gpu._media.video import check_size

# FFmpeg would draw text files as pictures of a terminal.
_TEXT_CODECS = ("ansi", "bintext", "idf", "xbin")
# To the ffmpeg command, a default stream is worth this many pixels or channels.
_DEFAULT_WORTH = 5_000_000
_MOST_NAMED = 12

logger = logging.getLogger("vp9gpu")


def main_video(container: av.container.InputContainer, name: str) -> av.VideoStream:
    """As the ffmpeg command chooses: a default stream, then the largest, then the first."""
    streams = [
        stream
        for stream in container.streams.video
        if Disposition.attached_pic not in stream.disposition
        and codec_name(stream) not in _TEXT_CODECS
    ]
    if not streams:
        raise InputError(f"{name} holds no video")
    stream = max(streams, key=_worth)
    if (codec := stream.codec_context) is None:
        raise InputError(f"{name} holds video in a codec that PyAV cannot read")
    if codec.width or codec.height:
        check_size(name, codec.width, codec.height)
    return stream


def main_audio(
    container: av.container.InputContainer, video: av.VideoStream
) -> av.AudioStream | None:
    """Of the video's programme: a default stream, then the most channels, then the first."""
    streams = [
        stream
        for stream in container.streams.audio
        if stream.codec_context is not None and _share_a_programme(container, video, stream)
    ]
    return max(streams, key=_worth, default=None)


def _worth(stream: Stream) -> int:
    """A stream that is listed, but has shown no packet, has no size."""
    codec, size = stream.codec_context, 0
    if isinstance(codec, av.VideoCodecContext):
        size = codec.width * codec.height
    elif isinstance(codec, av.AudioCodecContext):
        size = codec.layout.nb_channels
    return size and size + _DEFAULT_WORTH * (Disposition.default in stream.disposition)


def _share_a_programme(container: av.container.InputContainer, *pair: Stream) -> bool:
    """PyAV lists no programmes, but FFmpeg's search for a related stream keeps to one."""
    streams = container.streams
    dispositions = [stream.disposition for stream in streams]
    try:
        for stream in streams:
            is_asked = any(stream is each for each in pair)
            stream.disposition = Disposition.default if is_asked else Disposition.hearing_impaired
        return all(
            streams.best(one.type, related=other) is one  # type: ignore[arg-type]
            for one, other in (pair, pair[::-1])
            if _worth(one)
        )
    finally:
        for stream, disposition in zip(streams, dispositions, strict=True):
            stream.disposition = disposition


def left_out(streams: Sequence[Stream], unnamed_types: Collection[str]) -> list[str]:
    """How the notice names each of these."""
    return [_described(stream) for stream in streams if stream.type not in unnamed_types]


def note_left_out(name: str, parts: Sequence[str]) -> None:
    if len(parts) > _MOST_NAMED:
        parts = [*parts[: _MOST_NAMED - 1], f"and {len(parts) - _MOST_NAMED + 1} more"]
    if parts:
        logger.warning("leaving out of %s: %s", name, ", ".join(parts))


def codec_name(stream: Stream) -> str | None:
    return None if stream.codec_context is None else stream.codec_context.codec.canonical_name


def _described(stream: Stream) -> str:
    kind = "cover picture" if Disposition.attached_pic in stream.disposition else stream.type
    return f"{kind} stream {stream.index}{details(stream)}"


def title(tags: Mapping[str, str]) -> str | None:
    return next((value for key, value in tags.items() if key.lower() == "title"), None)


def details(stream: Stream) -> str:
    unreadable = "which PyAV cannot read" if stream.type in ("audio", "video") else None
    language = stream.language if stream.language != "und" else None
    facts = [fact for fact in (language, codec_name(stream) or unreadable) if fact]
    return f" ({', '.join(facts)})" if facts and "".join(facts).isprintable() else ""
