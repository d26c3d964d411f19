"""The statistics file between two passes.

It is lines of JSON. The first is an object with the format's name and version, the settings that
shape the analysis, and the number of frames. Each frame then has an array: the fields of
`STATISTICS` in order, with the counts of coefficients last and not nested.
"""

import json
import os
from collections.abc import Iterator
from typing import Any

import numpy as np

from vp9gpu._config import Config
from vp9gpu._control.rate.coefficient_model import KINDS, STATISTICS, Statistics
from vp9gpu._errors import ConfigError, InputError
from vp9gpu._media.files import OutputFile, reason
from vp9gpu._vp9.records import const

_FORMAT = "vp9gpu first pass"
_VERSION = 1
_SETTINGS = (
    "width",
    "height",
    "fps",
    "lookahead",
    "keyframe_min_distance",
    "keyframe_max_distance",
)
_LONGEST_LINE = 1024
_MOST = 1 << 40  # of any number in it


def _settings(config: Config) -> dict[str, object]:
    return {name: getattr(config, name) for name in _SETTINGS} | {"fps": str(config.fps)}


def write_first_pass(file: OutputFile, config: Config, frames: Statistics) -> None:
    header = {"format": _FORMAT, "version": _VERSION, **_settings(config), "frames": len(frames)}
    lines = [header, *([*fields, *counts.tolist()] for *fields, counts in frames.tolist())]
    text = "".join(json.dumps(line, separators=(",", ":")) + "\n" for line in lines)
    file.open()
    try:
        file.write(text.encode())
    finally:
        file.finish()


def read_first_pass(path: str | os.PathLike[str], config: Config) -> Statistics:
    name = str(path)
    try:
        with open(path, "rb") as file:
            lines = map(_parsed, iter(lambda: file.readline(_LONGEST_LINE), b""))
            count = _check_header(name, next(lines, None), config)
            frames = np.fromiter(_frames(name, lines), STATISTICS)
    except OSError as error:
        raise InputError(f"cannot read {name}: {reason(error)}") from error
    if len(frames) != count or not count:
        raise InputError(f"{name} is damaged: it holds {len(frames)} frames, and states {count}")
    return frames


def _parsed(line: bytes) -> Any:
    try:
        return json.loads(line)
    except (ValueError, RecursionError):
        return None


def _check_header(name: str, header: Any, config: Config) -> object:
    """Returns the number of frames that it states."""
    if not isinstance(header, dict) or header.get("format") != _FORMAT:
        raise InputError(f"{name} is not from a first pass of vp9gpu")
    if (version := header.get("version")) != _VERSION:
        raise InputError(
            f"{name} has version {version} of its format, not {_VERSION}: run the first pass again"
        )
    for setting, value in _settings(config).items():
        if header.get(setting) != value:
            raise ConfigError(
                f"{setting} is {value}, but must be {header.get(setting)}, as it was for {name}"
            )
    return header.get("frames")


def _frames(name: str, lines: Iterator[Any]) -> Iterator[tuple[Any, ...]]:
    for number, line in enumerate(lines, 2):
        if not _is_frame(line):
            raise InputError(f"{name} is damaged at line {number}")
        kind, seconds, ratio, detail, *counts = line
        yield kind, seconds, ratio, detail, counts


def _is_frame(line: Any) -> bool:
    if not isinstance(line, list) or len(line) != 4 + const.THRESHOLDS:
        return False
    kind, seconds, ratio, *others = line
    return (
        all(type(each) is int and 0 <= each < _MOST for each in (kind, ratio, *others))
        and kind in KINDS
        and ratio > 0
        and type(seconds) in (int, float)
        and 0 < seconds < _MOST
    )
