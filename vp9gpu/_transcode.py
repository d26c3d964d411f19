"""`encode`: a whole input to a whole output in one call."""

import os
import threading
from collections.abc import Callable, Iterable
from contextlib import closing
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any

from vp9gpu._config import Config, checked_integer, refuse_two_passes
from vp9gpu._device import Device
from vp9gpu._errors import ConfigError
from vp9gpu._input.filter_syntax import movies
from vp9gpu._media.files import File, OutputFile
from vp9gpu._media.image_files import Input, open_input
from vp9gpu._media.paths import FixedPath
from vp9gpu._opencl.runtime import runtime_for
from vp9gpu._output.sinks import open_sink
from vp9gpu._packet import Packet
from vp9gpu._session.ladder import Ladder, is_manifest
from vp9gpu._session.options import Opened, Options
from vp9gpu._session.session import Session
from vp9gpu._session.summary import Summary
from vp9gpu._session.two_passes import Passes, notices_once


@dataclass(frozen=True, kw_only=True)
class StreamInfo:
    """What `encode` is about to do, once it has read the input's header and has a device."""

    config: Config
    device: Device
    source: str
    """The input's kind and size, such as "y4m 1920x1080"."""
    container: str
    frames: int | None
    """How many frames to expect, where the input tells."""
    renditions: tuple[Config, ...] = ()
    """Of a ladder, from the largest down. `config` is that one's."""


def encode(
    source: Input,
    destination: File,
    *,
    container: str | None = None,
    raw_format: str | None = None,
    skip: int = 0,
    limit: int | None = None,
    start: float | str | timedelta | None = None,
    end: float | str | timedelta | None = None,
    filters: str | None = None,
    audio: bool = True,
    audio_track: int | str | None = None,
    audio_bitrate: float | str | None = None,
    audio_channels: int | None = None,
    subtitles: bool = True,
    alpha: bool = False,
    fragmented: bool = False,
    ladder: Iterable[int] | None = None,
    on_start: Callable[[StreamInfo], None] | None = None,
    on_packet: Callable[[Packet], None] | None = None,
    stop: threading.Event | None = None,
    only_pass: int | None = None,
    first_pass_file: str | os.PathLike[str] | None = None,
    **settings: Any,
) -> Summary:
    """Encodes `source` to `destination`, each a path or a binary file object, which stays open.

    An image sequence is a list of paths, a folder, or a pattern such as `frames/%04d.png`.

    `settings` are the fields of `Config`. Size, frame rate and colour tags come from the input
    unless given; `width` and `height` rescale, or state the size of raw video. A regular file
    gets look-ahead by default, and a pipe is live.

    Args:
        container: ivf, webm, mkv or mp4, for a destination whose name does not tell.
        raw_format: i420 (or yuv420p), yv12 or nv12, for input without a header.
        skip: Frames to pass over at the start.
        limit: Frames of the input to stop after, the skipped ones included.
        start: The time in the source to begin at, in seconds or such as "1:05".
        end: The time in the source before which to stop.
        filters: An FFmpeg filter graph for the pictures.
        audio: Whether the source's audio comes along, where the container holds audio.
        audio_track: A number from 1, a language such as "eng", or "all".
        audio_bitrate: For each track, in kbit/s or such as "96k".
        audio_channels: 1, 2, 6 or 8.
        subtitles: Whether the source's text subtitles come along.
        alpha: Whether to keep the source's transparency, which needs WebM.
        fragmented: Whether MP4 is written in fragments, one for each key frame.
        ladder: The heights of the renditions, for a destination that ends in .mpd or .m3u8.
        on_start: Called once, before the first frame is encoded.
        on_packet: Called with each packet once it is written.
        stop: Set it from another thread or a signal handler to finish the file early.
        only_pass: 1 or 2 runs that one of two passes. The first leaves the destination alone.
        first_pass_file: Where the first pass writes its statistics, and the second reads them.

    The destination is not touched before the first packet. If an error is raised after that, it
    holds the frames so far, and plays.
    """
    if only_pass is not None:
        only_pass = checked_integer("only_pass", only_pass, 1, 2)
        settings = {"passes": 2} | settings
    options = Options(
        container=container,
        raw_format=raw_format,
        skip=skip,
        limit=limit,
        start=start,
        end=end,
        filters=filters,
        audio=audio,
        audio_track=audio_track,
        audio_bitrate=audio_bitrate,
        audio_channels=audio_channels,
        subtitles=subtitles,
        alpha=alpha,
        fragmented=fragmented,
        **settings,
    )
    _check_passes(options.settings.base, only_pass, first_pass_file)
    overlays = movies(options.edits.filters) if options.edits.filters else []
    if ladder is not None or is_manifest(destination):
        steps = Ladder(ladder, destination, options)
        with closing(open_input(source, overlays)) as file:
            steps.files.refuse_to_overwrite(file)
            with options.open(file, steps.files.kind) as opened:
                configs = steps.configs(file.name, opened)
                if on_start:
                    stream = _stream_info(opened, runtime_for(configs[0]).device, steps.files.kind)
                    on_start(replace(stream, config=configs[0], renditions=tuple(configs)))
                return steps.run(opened, configs, on_packet, stop)
    if first_pass_file is not None:
        first_pass_file = FixedPath(first_pass_file)
    output = OutputFile(destination)
    container = options.container_for(output)
    with closing(open_input(source, overlays)) as file:
        output.refuse_to_overwrite(file)
        if file.is_live:
            runtime_for(options.settings.base)  # OpenCL starts while the producer does.
        output.refuse_to_overwrite_parts(file)
        if first_pass_file is not None and only_pass != 2:
            OutputFile(first_pass_file).refuse_to_overwrite_parts(file)
        if options.settings.base.passes == 2:
            if file.is_stream and (only_pass is None or options.settings.base.target_size):
                refuse_two_passes(options.settings.base, f"{file.name} cannot be read twice")
            passes = Passes(options, file, output, container, stop)
            with notices_once(file.name), options.open(file, container) as opened:
                if on_start:
                    on_start(_stream_info(opened, runtime_for(opened.config).device, container))
                return passes.run(opened, only_pass, first_pass_file, on_packet)
        with options.open(file, container) as opened:
            video, config, info, alpha = opened.video, opened.config, opened.info, opened.alpha
            sink = open_sink(output, container, config, info, alpha=alpha, live=file.is_live)
            with (
                Session(
                    config, sink, opened.most_frames, alpha=alpha, on_packet=on_packet
                ) as session,
                closing(video.frames(session.encoder, config)) as frames,
            ):
                if on_start:
                    on_start(_stream_info(opened, session.encoder.device, container))
                return session.run(frames, stop)


def _stream_info(opened: Opened, device: Device, container: str) -> StreamInfo:
    own = opened.video.info
    return StreamInfo(
        config=opened.config,
        device=device,
        source=f"{opened.info.kind} {own.width}x{own.height}",
        container=container,
        frames=opened.info.frames,
    )


def _check_passes(config: Config, only_pass: int | None, path: object) -> None:
    if not isinstance(path, str | os.PathLike | None):
        raise ConfigError(f"first_pass_file is {path!r}, but must be a path")
    if only_pass and path is None:
        raise ConfigError("first_pass_file is missing, but must be given to run one of two passes")
    if config.passes == 1 and path is not None:
        name = "only_pass" if only_pass else "first_pass_file"
        raise ConfigError(f"{name} is {only_pass or path}, but must be left out with one pass")
