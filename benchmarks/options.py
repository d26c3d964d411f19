"""The command-line options that the benchmarks share."""

import argparse
import json
import shutil
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from benchmarks.anchor import CORES
from benchmarks.clips import KNOWN_CLIPS, Clip, ClipSettings, load_clip

PRESETS = range(10)
DEFAULT_PRESET = 7


def clip_parser(
    description: str | None, output: str, has_rates: bool = True
) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("clips", nargs="+", type=Path, metavar="CLIP", help="any video that FFmpeg reads")
    add("-o", "--output", type=Path, default=Path(output), help="results (default: %(default)s)")
    add("--presets", nargs="*", type=int, choices=PRESETS, default=[DEFAULT_PRESET], metavar="N")
    if has_rates:
        add("--rates", nargs="+", type=positive, metavar="KBPS", help="for clips not in the table")
        add("--anchor-aq-mode", type=int, default=0, metavar="N", help="for clips not in the table")
    else:
        parser.set_defaults(rates=None, anchor_aq_mode=0)
    add(
        "--work",
        type=Path,
        default=Path(tempfile.gettempdir()) / "y4m",
        help="where decoded clips are kept (default: %(default)s)",
    )
    add("--device", help="index or part of the name")
    add("--gpu", action="store_true", help="fail unless a GPU is used")
    return parser


def add_job_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--set", action="append", type=setting, default=[], metavar="FIELD=JSON", help="of Config")
    add("--jobs", type=positive, default=CORES, help="worker processes")


def setting(text: str) -> tuple[str, Any]:
    field, value = text.split("=", 1)
    return field, json.loads(value)


def require_vpxenc(parser: argparse.ArgumentParser) -> None:
    if not shutil.which("vpxenc"):
        parser.error("this needs vpxenc, which Debian has in vpx-tools")


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text} is not positive")
    return int(text)


def load_clips(
    parser: argparse.ArgumentParser, args: argparse.Namespace, needs_rates: bool = True
) -> list[Clip]:
    known = {stem: settings for stem, settings in KNOWN_CLIPS.items() if settings.rates_kbps}
    stems = [source.stem for source in args.clips]
    for source in args.clips:
        if not source.is_file():
            parser.error(f"{source} is not a file")
        if needs_rates and source.stem not in known and not args.rates:
            parser.error(f"{source} has no rates in the table of clips: give its --rates")
        if stems.count(source.stem) > 1:
            parser.error(f"more than one clip is named {source.stem}")
    given = ClipSettings(tuple(args.rates or ()), args.anchor_aq_mode)

    def load(source: Path) -> Clip:
        try:
            return load_clip(source, args.work, known.get(source.stem, given))
        except (OSError, ValueError) as error:
            parser.error(f"{source}: {error}")

    with ThreadPoolExecutor() as pool:
        clips = list(pool.map(load, args.clips))
    names = [clip.short_name for clip in clips]
    if twice := [name for name in names if names.count(name) > 1]:
        parser.error(f"more than one clip is named {twice[0]}")
    return clips


def device_settings(args: argparse.Namespace) -> dict[str, Any]:
    """The Config fields for --device and --gpu."""
    device = int(args.device) if args.device and args.device.isdigit() else args.device
    return {"device": device, "require_gpu": args.gpu}
