"""The `vp9gpu` command."""

import argparse
import dataclasses
import io
import itertools
import os
import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from functools import partial

import vp9gpu
from vp9gpu._cli.console import (
    FAILURE,
    Interruption,
    answer_questions,
    has_terminal,
    notices,
    run_command,
    say,
)
from vp9gpu._cli.flags import GROUPS
from vp9gpu._cli.parser import Parser
from vp9gpu._frames.samples import Samples, stream_samples
from vp9gpu._media.image_names import image_paths
from vp9gpu._media.playlists import parts_of_file

PROGRAM = "vp9gpu"


def make_parser() -> Parser:
    parser = Parser(
        GROUPS,
        prog=PROGRAM,
        usage="%(prog)s [flags] INPUT -o OUTPUT",
        description="Encodes video to VP9 on the GPU. Defaults are in brackets.",
        epilog="vpxenc's other flags are accepted with a notice, or refused with the reason.",
    )
    parser.add_argument(
        "input",
        nargs="?",
        metavar="INPUT",
        help="y4m, raw video, anything FFmpeg reads, or images: several, a folder or a pattern "
        "such as %%04d.png; - is stdin",
    )
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    """Runs the command and returns its exit status."""
    return run_command(PROGRAM, partial(_run, sys.argv[1:] if arguments is None else arguments))


def _run(arguments: Sequence[str], interruption: Interruption) -> int:
    parser = make_parser()
    options = parser.parse(_with_test_decode_value(arguments))
    with notices(PROGRAM, enabled=not options.disable_warnings):
        if answer_questions(parser, options):
            return 0
        if options.self_test:
            from vp9gpu._cli.self_test import self_test

            return 0 if self_test(options.settings) else FAILURE
        if options.benchmark:
            from vp9gpu._cli.benchmark import benchmark

            benchmark(options.settings)
        else:
            _encode(options, interruption)
    return 0


def _with_test_decode_value(arguments: Sequence[str]) -> list[str]:
    """Lets --test-decode stand alone, without taking the input's name for its value."""
    return [
        f"{word}=fatal"
        if word == "--test-decode" and after not in ("off", "fatal", "warn")
        else word
        for word, after in itertools.pairwise([*arguments, ""])
    ]


def _encode(options: argparse.Namespace, interruption: Interruption) -> None:
    only_analyses = options.settings.get("only_pass") == 1
    if options.output is None and only_analyses:
        options.output = os.devnull
    _check_files(options)
    is_checked = options.test_decode in ("fatal", "warn")
    listeners: list[Callable[[vp9gpu.Packet], object]] = []
    has_packets = False

    def on_start(stream: "vp9gpu.StreamInfo") -> None:
        _announce(stream, "statistics" if only_analyses else stream.container, options.verbose)
        listeners.extend(_open_reports(options, stream, stack, is_checked=is_checked))
        interruption.defer(f"{PROGRAM}: finishing the frames read so far; Ctrl-C again drops them")

    def on_packet(packet: "vp9gpu.Packet") -> None:
        nonlocal has_packets
        has_packets = True
        for listener in listeners:
            listener(packet)

    def note_if_empty(kind: type[BaseException] | None, *_: object) -> None:
        if kind is KeyboardInterrupt and not has_packets:
            say(f"{PROGRAM}: no frame was written")

    with ExitStack() as stack:
        stack.push(note_if_empty)
        summary = vp9gpu.encode(
            _standard(0, "r") if options.input == "-" else options.input,
            _standard(1, "w") if options.output == "-" else options.output,
            on_start=on_start,
            on_packet=on_packet,
            stop=interruption.stop,
            reconstruction=is_checked or bool(options.recon),
            **options.settings,
        )
    if not options.quiet:
        dropped = f" ({summary.dropped_frames} dropped)" if summary.dropped_frames else ""
        streams = summary.renditions or [summary]
        rates = " + ".join(f"{each.bitrate_kbps:.1f}" for each in streams)
        written = f"{dropped}, {sum(each.payload_bytes for each in streams)} bytes, {rates} kbit/s"
        say(
            f"{PROGRAM}: {summary.frames} frames{' analysed' if only_analyses else written}, "
            f"{summary.frames_per_second:.1f} frames/s"
        )
    if summary.psnr:
        say("Stream 0 PSNR (Overall/Avg/Y/U/V) " + " ".join(f"{db:.3f}" for db in summary.psnr))


def _standard(descriptor: int, mode: str) -> io.FileIO:
    """stdin or stdout without Python's buffer, whose lock a blocked reader would hold at exit."""
    name = ("stdin", "stdout")[descriptor]
    try:
        file = io.FileIO(descriptor, mode, closefd=False)
    except OSError as error:
        raise vp9gpu.ConfigError(f"cannot use {name}: {error.strerror}") from error
    if file.isatty():
        raise vp9gpu.ConfigError(f"{name} is a terminal; connect a pipe, or name a file")
    file.name = name
    return file


def _identity(path: str, descriptor: int) -> object:
    """Equal for two names of one file, whether or not it exists yet."""
    try:
        status = os.stat(descriptor if path == "-" else path)
    except OSError:
        return os.path.realpath(path)
    is_null = os.path.samestat(status, os.stat(os.devnull))
    return object() if is_null else (status.st_dev, status.st_ino)


def _check_files(options: argparse.Namespace) -> None:
    if options.input is None:
        raise vp9gpu.ConfigError(f"no input was named; see {PROGRAM} --help")
    if options.output is None:
        raise vp9gpu.ConfigError("no output was named; give -o FILE, or -o - for stdout")
    images = image_paths(options.input)
    source = images[0] if images else options.input
    taken = {_identity(source, 0): "the input", _identity(options.output, 1): "the output"}
    taken |= {_identity(part, 0): "a part of the input" for part in images or parts_of_file(source)}
    if _identity(options.output, 1) == _identity("-", 2) and not has_terminal():
        raise vp9gpu.ConfigError("the output is also stderr, whose text would land in the video")
    fpf = options.settings.get("first_pass_file")
    for flag, path in (("--recon", options.recon), ("--stats", options.stats), ("--fpf", fpf)):
        if path is not None and (owner := taken.setdefault(_identity(path, 1), flag)) != flag:
            raise vp9gpu.ConfigError(f"{flag}={path} is the same file as {owner}")


def _announce(stream: "vp9gpu.StreamInfo", product: str, verbose: bool) -> None:
    config = stream.config
    mode = f"look-ahead of {config.lookahead}" if config.lookahead else "live"
    mode += ", two passes" if config.passes == 2 else ""
    sizes = ", ".join(f"{each.width}x{each.height}" for each in stream.renditions or [config])
    samples = "" if stream_samples(config) == Samples() else f" {stream_samples(config)}"
    say(
        f"{PROGRAM}: {stream.source} to {product} {sizes}{samples} "
        f"at {float(config.fps):.5g} frames/s, {mode}, on {stream.device}"
    )
    if verbose:
        for field in dataclasses.fields(config):
            say(f"    {field.name:<24} {getattr(config, field.name)}")
        say(f"    {'target_kbps':<24} {config.target_kbps}")


def _open_reports(
    options: argparse.Namespace, stream: "vp9gpu.StreamInfo", stack: ExitStack, *, is_checked: bool
) -> list[Callable[["vp9gpu.Packet"], object]]:
    from vp9gpu._cli import reports

    listeners: list[Callable[[vp9gpu.Packet], object]] = []
    if options.stats:
        listeners.append(stack.enter_context(closing(reports.Stats(options.stats))).add)
    if options.recon:
        recon = reports.Reconstruction(options.recon, stream.config)
        listeners.append(stack.enter_context(closing(recon)).add)
    if is_checked:
        listeners.append(reports.DecodeCheck(fatal=options.test_decode == "fatal").add)
    if not options.quiet and has_terminal():
        from tqdm import tqdm

        bar = stack.enter_context(tqdm(total=stream.frames, unit="frame", leave=False))
        listeners.append(lambda packet: bar.update(packet.frame_number + 1 - bar.n))
    return listeners
