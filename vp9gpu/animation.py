"""A movie writer for matplotlib's animations. Importing this registers it as "vp9gpu"."""

import io
import logging
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.animation import AbstractMovieWriter, writers
from matplotlib.figure import Figure

from vp9gpu._session.summary import Summary
from vp9gpu._writer import Writer

__all__ = ["MovieWriter"]

logger = logging.getLogger("vp9gpu")


@writers.register("vp9gpu")
class MovieWriter(AbstractMovieWriter):
    """For `Animation.save`. `bitrate` is in kbit/s, and `settings` are the keywords of `Writer`."""

    def __init__(
        self,
        fps: float = 5,
        metadata: dict[str, str] | None = None,
        codec: str | None = None,
        bitrate: int | None = None,
        extra_args: list[str] | None = None,
        **settings: Any,
    ) -> None:
        super().__init__(metadata=metadata, codec="vp9", bitrate=bitrate)
        vars(self)["fps"] = fps  # matplotlib declares an integer, but passes floats.
        is_other_codec = codec not in (None, "vp9", "libvpx-vp9")
        unused = {"metadata": metadata, "codec": is_other_codec, "extra_args": extra_args}
        if names := [name for name, value in unused.items() if value]:
            logger.warning("ignoring %s, which only ffmpeg's writer takes", " and ".join(names))
        self._settings = settings
        self._writer: Writer | None = None

    @classmethod
    def isAvailable(cls) -> bool:
        return True

    @property
    def summary(self) -> Summary | None:
        """The result, once the animation is saved."""
        return self._writer.summary if self._writer else None

    def _supports_transparency(self) -> bool:
        return bool(self._settings.get("alpha"))

    def setup(self, fig: Figure, outfile: str | Path, dpi: float | None = None) -> None:
        self.fig, self.outfile, self.dpi = fig, outfile, fig.dpi if dpi is None else dpi
        self._inches = fig.get_size_inches()
        rate = {"bitrate_kbps": self.bitrate} if self.bitrate > 0 else {}
        settings: dict[str, Any] = {"fps": self.fps, **rate, **self._settings}
        self._writer = Writer(outfile, format="rgba", **settings)

    def grab_frame(self, **savefig_kwargs: Any) -> None:
        assert self._writer, "setup comes first"
        self.fig.set_size_inches(*self._inches)  # Its window may have been resized.
        pixels = io.BytesIO()
        self.fig.savefig(pixels, format="rgba", dpi=self.dpi, **savefig_kwargs)
        width, height = self.frame_size
        self._writer.write(np.frombuffer(pixels.getbuffer(), np.uint8).reshape(height, width, 4))

    def finish(self) -> None:
        if self._writer:
            self._writer.close()
