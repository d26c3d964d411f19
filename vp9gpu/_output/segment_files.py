"""The manifest of a ladder, and the files beside it that FFmpeg's muxers write."""

import glob
import os
import re
import zlib
from pathlib import PurePath

from vp9gpu._errors import OutputError
from vp9gpu._media.files import InputFile, OutputFile, files_among, reason
from vp9gpu._media.paths import FixedPath

SEGMENTED = {".mpd": "dash", ".m3u8": "hls"}


class SegmentFiles:
    """Segments go to the disk as they come, and manifests at the end. Nothing is touched before.

    The muxers would not notice a full disk, so they write through this.
    """

    def __init__(self, manifest: str | os.PathLike[str]) -> None:
        self._path = FixedPath(manifest)
        self.name = str(self._path)
        self.kind = SEGMENTED[PurePath(self.name).suffix.lower()]
        self._folder = os.path.realpath(os.path.dirname(self._path))
        stem = PurePath(self.name).stem
        # The names stand in URLs, in XML and in the muxers' templates, all without escapes.
        if (plain := re.sub(r"[^\w.-]", "_", stem, flags=re.ASCII)) != stem:
            plain += f"-{zlib.crc32(os.fsencode(stem)):08x}"
        self.prefix = f"{plain}-{self.kind}"
        """Every other file's name starts with it."""
        self.main = self.prefix + PurePath(self.name).suffix.lower()
        """The muxer's name for the manifest."""
        self.manifests: dict[str, bytes] = {}
        self.sizes: dict[str, int] = {}
        self._failure: OutputError | None = None

    def refuse_to_overwrite(self, source: InputFile) -> None:
        """Also raises if the folder is there, and the manifest cannot be written in it."""
        if os.path.isdir(self._folder):
            manifest = OutputFile(self._path)
            manifest.refuse_to_overwrite(source)
            manifest.refuse_to_overwrite_parts(source)
        ours = os.path.join(self._folder, f"{self.prefix}-")
        parts = source.parts()
        named = [each for each in parts if each.startswith(ours)]  # They may not exist yet.
        for path in named or files_among(glob.glob(glob.escape(ours) + "*"), source, parts):
            raise OutputError(f"{self.name} may overwrite the input {path}; choose another")

    def begin(self) -> None:
        """Empties an earlier manifest, which would list a mixture of old and new segments."""
        try:
            os.makedirs(self._folder, exist_ok=True)
        except OSError as error:
            raise OutputError(f"cannot make the folder of {self.name}: {reason(error)}") from error
        _save(OutputFile(self._path), b"")

    def open(self, url: str, flags: int, options: dict[str, str]) -> "_Part":
        name = url.rpartition("/")[2]
        if name.endswith(tuple(SEGMENTED)):
            self.manifests[name] = b""
        else:
            self._put(name, "wb", b"")
        return _Part(self, name)

    def append(self, name: str, data: bytes) -> None:
        if name in self.manifests:
            self.manifests[name] += data
        else:
            self._put(name, "ab", data)

    def _put(self, name: str, mode: str, data: bytes) -> None:
        path = os.path.join(self._folder, name)
        try:
            with open(path, mode) as file:
                file.write(data)
                self.sizes[name] = file.tell()
        except OSError as error:
            self._failure = self._failure or OutputError(f"cannot write {path}: {reason(error)}")

    def check(self) -> None:
        """Raises if a segment is not whole."""
        if self._failure:
            raise self._failure

    def finish(self, main: bytes) -> None:
        for name, data in self.manifests.items():
            self._put(name, "wb", data)
        self.check()
        _save(OutputFile(self._path), main)


class _Part:
    def __init__(self, files: SegmentFiles, name: str) -> None:
        self._files, self._name = files, name

    def write(self, data: bytes) -> None:
        self._files.append(self._name, data)


def _save(file: OutputFile, data: bytes) -> None:
    file.open()
    try:
        file.write(data)
    finally:
        file.finish()
