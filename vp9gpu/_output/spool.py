"""The file that PyAV's muxer writes to."""

import os

from vp9gpu._media.files import OutputFile


class Spool:
    """Collects the muxer's bytes until `drain` passes them on.

    PyAV swallows a `KeyboardInterrupt` that is raised in a file's `write`, and loses those bytes.
    Signal handlers run only in Python code, so `write` is a built-in method that never blocks.
    """

    def __init__(self, file: OutputFile) -> None:
        self._file = file
        self._chunks: list[bytes] = []
        self._is_torn = False
        self.write = self._chunks.append
        self.seekable = file.seekable

    def drain(self) -> None:
        """A pipe gets nothing more after a write that did not end, as it may be stalled."""
        data = b"".join(self._chunks)
        self._chunks.clear()
        if data and not self._is_torn:
            self._is_torn = not self._file.seekable()
            self._file.write(data)
            self._is_torn = False

    def tell(self) -> int:
        self.drain()
        return self._file.tell()

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self.drain()
        return self._file.seek(offset, whence)
