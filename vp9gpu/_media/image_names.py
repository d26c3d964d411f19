"""The files of an image sequence: several paths, a folder, or a pattern such as `%04d.png`."""

import glob
import itertools
import logging
import os
import re
from collections.abc import Iterable, Sequence

from vp9gpu._errors import InputError

_SUFFIX = re.compile(r".*\.(a?png|jpe?g|bmp|tiff?|tga|webp|exr|dpx|p[abgpn]m|jp2|qoi)", re.I | re.S)
_NUMBER = re.compile(r"(?<!%)%(?:0?(\d{1,2}))?d")

logger = logging.getLogger("vp9gpu")


def is_image(path: str) -> bool:
    return bool(_SUFFIX.fullmatch(path))


def image_paths(source: object) -> list[str] | None:
    """In the order of their numbers, or `None` if the source is no sequence."""
    if isinstance(source, list | tuple):
        if not source or not all(isinstance(path, str | os.PathLike) for path in source):
            raise InputError("a list as the input must hold the paths of images")
        paths = [os.fsdecode(path) for path in source]
        if other := next((path for path in paths if not is_image(path)), None):
            raise InputError(f"{other!r} is not an image, and only images make a sequence")
        # A shell sorts what `*` finds as text. Names that differ otherwise keep their order.
        runs = itertools.groupby(paths, lambda path: _words(os.path.splitext(path)[0])[::2])
        return [path for _, run in runs for path in _by_number(run)]
    if not isinstance(source, str | os.PathLike):
        return None
    if os.path.isdir(path := os.fsdecode(source)):
        return _by_number(_in_folder(path))
    if os.path.lexists(path):
        return None
    folder, name = os.path.split(path)
    if len(_NUMBER.findall(name)) == 1:
        return _by_number(_matching(path))
    if "*" in name and is_image(name) and "\0" not in path:  # Windows' shells pass it on.
        return _by_number(glob.glob(os.path.join(glob.escape(folder), name))) or None
    return None


def _by_number(paths: Iterable[str]) -> list[str]:
    return sorted(paths, key=lambda path: (_words(path), path))


def _names(folder: str) -> list[str]:
    try:
        return os.listdir(folder or os.curdir)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read {folder!r}: {getattr(error, 'strerror', error)}") from error


def _in_folder(folder: str) -> list[str]:
    names = [name for name in _names(folder) if is_image(name) and not name.startswith(".")]
    if not names:
        raise InputError(f"cannot read {folder}: it is a folder that holds no images")
    return [os.path.join(folder, name) for name in names]


def _matching(pattern: str) -> list[str]:
    folder, name = os.path.split(pattern)
    before, width, after = (part and part.replace("%%", "%") for part in _NUMBER.split(name))
    number = rf"(?:\d{{{width or 1}}}|[1-9]\d{{{width or 1},}})"
    wanted = re.compile(re.escape(before) + number + re.escape(after), re.ASCII)
    if not (names := list(filter(wanted.fullmatch, _names(folder)))):
        raise InputError(f"cannot read {pattern}: no file has that name, or fits it as a pattern")
    return [os.path.join(folder, name) for name in names]


def _words(path: str) -> list[str | int]:
    """Text and numbers by turns."""
    parts = re.split(r"(\d+)", path, flags=re.ASCII)
    return [int(part) if place % 2 else part for place, part in enumerate(parts)]


def note_gaps(name: str, paths: Sequence[str]) -> None:
    """Where most numbers follow each other, one that is missing is a frame that failed."""
    words = [_words(os.path.splitext(path)[0]) for path in paths]
    pairs = [
        (int(a[-2]), int(b[-2]))
        for a, b in itertools.pairwise(words)
        if len(a) > 1 and (a[:-2], a[-1]) == (b[:-2], b[-1])
    ]
    gaps = [(a + 1, b - a - 1) for a, b in pairs if b > a + 1]
    if gaps and 2 * len(gaps) <= len(pairs):
        missing = sum(count for _, count in gaps)
        logger.warning("%s lacks %d of its numbers, first %d", name, missing, gaps[0][0])
