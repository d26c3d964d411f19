"""An input that may be an image sequence."""

import os
from collections.abc import Sequence
from typing import TypeAlias

from vp9gpu._media.files import File, InputFile
from vp9gpu._media.image_names import image_paths, note_gaps
from vp9gpu._media.paths import absolute, shown

Input: TypeAlias = File | Sequence[str | os.PathLike[str]]


class ImageFiles(InputFile):
    """As a file, it is the first image."""

    def __init__(self, name: str, paths: Sequence[str]) -> None:
        super().__init__(paths[0])
        self.name = shown(name)
        self.paths = [absolute(path) for path in paths]
        note_gaps(self.name, paths)

    def parts(self) -> set[str]:
        return self.companions | set(map(os.path.realpath, self.paths))


def open_input(source: Input, companions: Sequence[str] = ()) -> InputFile:
    """`companions` are other files that the job reads, which no output may overwrite either."""
    real = {os.path.realpath(path) for path in companions if os.path.exists(path)}
    file = _opened(source)
    file.companions = real
    return file


def _opened(source: Input) -> InputFile:
    if (paths := image_paths(source)) is None:
        return InputFile(source)  # type: ignore[arg-type]
    is_path = isinstance(source, str | os.PathLike)
    return ImageFiles(str(source) if is_path else f"{paths[0]} to {paths[-1]}", paths)
