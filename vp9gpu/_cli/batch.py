"""The `vp9gpu-batch` command."""

import argparse
import glob
import logging
import os
import sys
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import vp9gpu
from vp9gpu import _system
from vp9gpu._batch import records
from vp9gpu._cli.batch_report import Report
from vp9gpu._cli.console import (
    FAILURE,
    Interruption,
    answer_questions,
    has_terminal,
    notices,
    run_command,
    say,
)
from vp9gpu._cli.flags import (
    _FILE,
    COMMAND_FLAGS,
    ENCODER_FLAGS,
    Value,
    _integer,
    _own,
    _parse_device,
    _parse_ratio,
    _refused,
)
from vp9gpu._cli.parser import Parser, in_flag_terms
from vp9gpu._media.paths import shown

PROGRAM = "vp9gpu-batch"
REPORT_NAME = "report.json"
#: What is taken from a folder. A file that is named may have any suffix.
VIDEO_SUFFIXES = frozenset(
    {".y4m", ".yuv", ".mp4", ".m4v", ".mov", ".mkv", ".webm", ".ivf", ".avi", ".flv", ".wmv"}
    | {".ts", ".mts", ".m2ts", ".mpg", ".mpeg", ".vob", ".mxf", ".ogv", ".3gp", ".gif", ".nut"}
    | {".264", ".h264", ".265", ".h265", ".hevc"}
)
_SHARED = (
    "--help",
    "--version",
    "--disable-warnings",
    "--disable-warning-prompt",
    "--list-devices",
)

logger = logging.getLogger("vp9gpu")


def _parse_devices(text: str) -> list[int | str]:
    if not all(names := text.split(",")):
        raise ValueError
    return [_parse_device(name) for name in names]


_SECONDS = Value("S", "a positive number of seconds", _parse_ratio)
_DEVICES = Value("LIST", "indices or names with commas between them", _parse_devices)
_BOTH_PASSES = "each job runs both of --passes=2 by itself"
# fmt: off
GROUPS = {
    "the batch": (
        *(flag for flag in COMMAND_FLAGS["the command"] if flag.name in _SHARED),
        _own("-q --quiet", "no progress bar and no closing line"),
        _own("--out-dir", "the folder for the outputs", Value("DIR", "a folder", str)),
        _own("--report", f"the JSON report (DIR/{REPORT_NAME})", _FILE),
        _own("--overwrite", "also encode inputs whose outputs are there", None, "overwrite"),
        _own("--device", "indices or names from --list-devices, as in 0,2 (all GPUs)", _DEVICES,
             "devices"),
        _own("--streams", "jobs or chunks at once on each device (4 to 12)", _integer(1, 256),
             "streams"),
        _own("--processes", "the most that share a batch of small clips (1 to 6)",
             _integer(1, 64), "processes"),
        _own("--chunk-seconds", "cut longer inputs into chunks, to encode side by side", _SECONDS,
             "chunk_seconds"),
        _own("--scheduler", "run on this Dask cluster, whose workers see the same files",
             Value("ADDRESS", "an address", str), "client"),
        _refused("--pass", _BOTH_PASSES, _integer(1, 2)),
        _refused("--fpf", _BOTH_PASSES, _FILE),
        _refused("--ladder", "each job writes one file; run vp9gpu for each input",
                 Value("LIST", "heights", str)),
    ),
    **{title: tuple(flag for flag in flags if flag.name != "--device")
       for title, flags in ENCODER_FLAGS.items()},
}
# fmt: on


class _BatchParser(Parser):
    """Lets inputs stand between flags."""

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        options, rest = super().parse_known_args(args, namespace)
        options.inputs += [word for word in rest if not word.startswith("-")]
        return options, [word for word in rest if word.startswith("-")]


def make_parser() -> Parser:
    parser = _BatchParser(
        GROUPS,
        prog=PROGRAM,
        usage="%(prog)s [flags] INPUT... --out-dir DIR",
        description="Encodes many videos to VP9 on every GPU. Defaults are in brackets.",
    )
    parser.add_argument("inputs", nargs="*", metavar="INPUT", help="a video, or a folder of them")
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    """Runs the command and returns its exit status."""
    return run_command(PROGRAM, partial(_run, sys.argv[1:] if arguments is None else arguments))


def _run(arguments: Sequence[str], interruption: Interruption) -> int:
    parser = make_parser()
    options = parser.parse(arguments)
    with notices(PROGRAM, enabled=not options.disable_warnings), _each_notice_once():
        return 0 if answer_questions(parser, options) else _encode(options, interruption)


@contextmanager
def _each_notice_once() -> Iterator[None]:
    """Every job would repeat a notice about the flags, and every chunk one about its input."""
    seen: set[str] = set()

    def is_new(record: logging.LogRecord) -> bool:
        count = len(seen)
        seen.add(record.getMessage())
        return len(seen) > count

    logger.addFilter(is_new)
    try:
        yield
    finally:
        logger.removeFilter(is_new)


def _encode(options: argparse.Namespace, interruption: Interruption) -> int:
    if not options.inputs:
        raise vp9gpu.ConfigError(f"no input was named; see {PROGRAM} --help")
    if not options.out_dir:
        raise vp9gpu.ConfigError("no folder for the outputs was named; give --out-dir DIR")
    report = Report(Path(options.report or Path(options.out_dir, REPORT_NAME)))
    jobs = _jobs(options, report)
    report.check_place(jobs)
    if not options.settings.get("overwrite"):
        report.restore_records(jobs)
        report.check_owners(jobs)
    started = time.perf_counter()
    interruption.defer()
    results = vp9gpu.encode_many(
        jobs,
        progress=not options.quiet and has_terminal(),
        on_result=_say_failure,
        stop=interruption.stop,
        **options.settings,
    )
    seconds = time.perf_counter() - started
    counts = Counter(result.status for result in results)
    report.write(results, seconds)
    if not options.quiet:
        frames = sum(result.frames or 0 for result in results)
        devices = sorted({device for result in results for device in result.devices})
        line = ", ".join(f"{count} {status}" for status, count in sorted(counts.items()))
        if frames:
            line += f"; {frames} frames, {frames / seconds:.1f} frames/s, on {'; '.join(devices)}"
        if counts["skipped"]:
            line += "; --overwrite encodes skipped inputs again"
        say(f"{PROGRAM}: {line}")
    return FAILURE if counts["failed"] else 0


def _say_failure(result: "vp9gpu.BatchResult") -> None:
    if result.error:
        say(f"{PROGRAM}: failed: {shown(result.source)}: {in_flag_terms(result.error)}")


def _jobs(options: argparse.Namespace, report: Report) -> list[tuple[Path, Path]]:
    folder, suffix = Path(options.out_dir), options.settings.get("container", "webm")
    names = [name for word in options.inputs for name in _expanded(word)]
    jobs = []
    for name in names:
        if name in ("", "-"):
            raise vp9gpu.ConfigError(f"an input is {name!r}, but must be a file or a folder")
        path = Path(name)
        root, sources = (
            (path, _videos(path, folder, report)) if os.path.isdir(path) else (path.parent, [path])
        )
        for source in sources:
            jobs.append(
                (source, folder / source.parent.relative_to(root) / f"{source.stem}.{suffix}")
            )
    return _without_outputs(list(dict.fromkeys(jobs)), folder, set(map(Path, names)))


def _expanded(word: str) -> list[str]:
    """Does what Windows' shells leave undone. A name there may hold `[`, but never `*` or `?`."""
    if _system.SHELL_EXPANDS_WILDCARDS or os.path.lexists(word):
        return [word]
    return sorted(glob.glob(word.replace("[", "[[]"))) or [word]


def _without_outputs(
    jobs: list[tuple[Path, Path]], out_dir: Path, named: set[Path]
) -> list[tuple[Path, Path]]:
    """Drops what a run that was killed, or is still going, has made and not yet reported."""
    outputs = {os.path.realpath(destination) for _, destination in jobs}
    inputs = {os.path.realpath(source) for source, _ in jobs}
    folder = os.path.realpath(out_dir)

    def is_output(path: Path) -> bool:
        real = os.path.realpath(path)
        record = records.read(path) if Path(real).is_relative_to(folder) else None
        return record is not None and (real in outputs or record.source in inputs)

    return [job for job in jobs if job[0] in named or not is_output(job[0])]


def _videos(root: Path, out_dir: Path, report: Report) -> list[Path]:
    """The videos at any depth, but for hidden ones, FIFOs and the outputs."""

    def refuse(error: OSError) -> None:
        raise vp9gpu.InputError(f"cannot read {error.filename!r}: {error.strerror}")

    outputs = os.path.realpath(out_dir)
    found: list[Path] = []
    for parent, folders, files in os.walk(root, onerror=refuse):
        folders[:] = [
            name
            for name in folders
            if not name.startswith(".") and os.path.realpath(Path(parent, name)) != outputs
        ]
        paths = (Path(parent, name) for name in files if not name.startswith("."))
        videos = (path for path in paths if path.suffix.lower() in VIDEO_SUFFIXES)
        for path in videos:
            if os.path.exists(path) and not os.path.isfile(path):
                logger.warning("passing over %r, which is not a regular file", str(path))
            elif not report.has_output(path):
                found.append(path)
    if not found:
        raise vp9gpu.ConfigError(f"the folder {str(root)!r} holds no file with a video's suffix")
    return sorted(found)


if __name__ == "__main__":
    sys.exit(main())
