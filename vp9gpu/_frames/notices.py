"""Telling the caller what becomes of frames whose samples the stream does not hold."""

import logging
from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

from vp9gpu._config import Config
from vp9gpu._errors import InputError
from vp9gpu._frames.samples import (
    FLOAT_DEPTH,
    HLG,
    MOST_BITS,
    PQ,
    Hdr,
    Samples,
    depth_for,
    is_exact,
    stream_samples,
)
from vp9gpu._vp9.pixel_format import SUBSAMPLINGS, PixelFormat

logger = logging.getLogger("vp9gpu")


def note_clipping() -> None:
    logger.warning("frames have floats outside 0 to 1, which are clipped")


def note_conversion(
    name: str, samples: Samples, hdr: Hdr | None, config: Config, *, alpha: bool = False
) -> None:
    """RGB and floats are expected to become 8-bit 4:2:0, unless the stream is lossless."""
    stream, remedy = stream_samples(config), _remedy(samples, hdr, config)
    unless = ", as alpha needs" if alpha else f", unless you give {remedy}" if remedy else ""
    loses_bits = stream.depth < samples.depth < FLOAT_DEPTH
    if hdr:
        logger.warning("%s is HDR (%s); tone-mapping it to %s BT.709%s", name, hdr, stream, unless)
    elif not is_exact(samples, config) and (
        config.lossless or loses_bits or _loses_chroma(samples, stream)
    ):
        logger.warning("%s is %s; converting it to %s%s", name, samples, stream, unless)


def note_if_hdr_in_8_bits(name: str, samples: Samples, transfer: int, config: Config) -> None:
    if transfer in (PQ, HLG) and samples.depth == stream_samples(config).depth == 8:
        logger.warning(
            "%s is HDR (%s) in 8 bits, and stays so; only deeper frames are tone-mapped, "
            "as when --vf ends in format=yuv420p10le",
            *(name, Hdr(transfer)),
        )


def note_if_narrowed(name: str, before: Samples, after: Samples, config: Config) -> None:
    """FFmpeg converts without a word for a filter that lacks the input's format."""
    if before.kind == "rgb" and after.is_yuv:
        before = before._replace(kind="444")
    room = before if config.lossless else stream_samples(config)
    loses_bits = after.depth < min(before.depth, room.depth)
    has_room = room.kind == "rgb" or _loses_chroma(room, after)
    if loses_bits or (has_room and _loses_chroma(before, after)):
        logger.warning("the filters leave only %s of %s", after, name)


def _loses_chroma(samples: Samples, stream: Samples) -> bool:
    kept = SUBSAMPLINGS.get(stream.kind, (0, 0))
    own = SUBSAMPLINGS.get(samples.kind, (1, 1 if samples.kind != "411" else 0))
    return own[0] < kept[0] or own[1] < kept[1]


def _remedy(samples: Samples, hdr: Hdr | None, config: Config) -> str:
    """The settings that avoid a conversion. HDR is kept in 10 bits, however many more it has."""
    stream = kept = stream_samples(config)
    settings: dict[str, object] = {}
    if stream.depth < (depth := depth_for(samples)):
        settings["bit_depth"] = 10 if hdr and samples.depth > MOST_BITS else depth
        kept = kept._replace(depth=depth)
    if samples.kind in SUBSAMPLINGS and samples.kind != stream.kind:
        if _loses_chroma(samples, stream) or (config.lossless and stream.kind != "rgb"):
            settings["chroma"] = samples.kind
            kept = kept._replace(kind=samples.kind)
    elif samples.kind == "rgb" != stream.kind and not hdr:
        settings["color_space"] = "srgb"
        kept = kept._replace(kind="rgb")
    elif config.lossless and samples.kind == "grey" and config.color_range != "full":
        settings["color_range"] = "full"
    profile = PixelFormat(kept.depth, *SUBSAMPLINGS.get(kept.kind, (0, 0))).profile
    if config.profile not in (None, profile):
        settings = {"profile": profile, **settings}
    return " and ".join(f"{name}={value}" for name, value in settings.items())


def note_if_dark(arrays: Sequence[NDArray[Any]], config: Config) -> None:
    """For a first frame that is taken to have 16 bits."""
    if config.input_bit_depth:
        return
    if 0 < (most := max(int(array.max()) for array in arrays)) < 1 << MOST_BITS:
        logger.warning(
            "the first frame's samples reach only %d of 65535; if they have fewer bits, "
            "give input_bit_depth",
            most,
        )


class LaterFrames:
    """Watches a stream whose format was settled by its first frame."""

    def __init__(self, first: Samples, hdr: Hdr | None, config: Config) -> None:
        self._config = config
        self._seen = {(first, bool(hdr))}
        self._is_exact = config.lossless and is_exact(first, config)
        self._differences: set[str] = set()

    def note_fitted(self, difference: str) -> None:
        """For a frame that is converted to the stream's size or colour tags."""
        if self._is_exact and difference not in self._differences:
            self._differences.add(difference)
            logger.warning(
                "frames with other %s than the stream's are converted, and so not lossless; "
                "encode them on their own to keep them exact",
                difference,
            )

    def check(self, samples: Samples, hdr: Hdr | None) -> None:
        if (samples, bool(hdr)) in self._seen:
            return
        if self._is_exact and not is_exact(samples, self._config):
            remedy = _remedy(samples, hdr, self._config)
            raise InputError(
                f"a later frame is {samples}, which lossless {stream_samples(self._config)} "
                "cannot hold exactly" + (f"; give {remedy}" if remedy else "")
            )
        self._seen.add((samples, bool(hdr)))
        note_conversion("a later frame", samples, hdr, self._config)
