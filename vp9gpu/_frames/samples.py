"""What a frame's samples are, and which stream holds them."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, NamedTuple

from numpy.typing import NDArray

from vp9gpu._config import Config, pixel_format_of
from vp9gpu._errors import InputError
from vp9gpu._vp9.pixel_format import BIT_DEPTHS, SUBSAMPLINGS

# Codes of ITU-T H.273: of transfers, and of primaries. BT.709 has the same one as either.
PQ, HLG = 16, 18
BT709, BT2020, DISPLAY_P3 = 1, 9, 12
TRANSFER_CODES = {"pq": PQ, "hlg": HLG}
FLOAT_DEPTH = 32
MOST_BITS = BIT_DEPTHS[-1]


class Samples(NamedTuple):
    kind: str = "420"
    """rgb, grey, or the subsampling of YUV."""
    depth: int = 8

    def __str__(self) -> str:
        kind = {"rgb": "RGB", "grey": "grey"}.get(self.kind, ":".join(self.kind))
        return f"{kind} in floats" if self.depth == FLOAT_DEPTH else f"{self.depth}-bit {kind}"

    @property
    def is_yuv(self) -> bool:
        return self.kind not in ("rgb", "grey")


class Hdr(NamedTuple):
    """What the samples of a frame mean that is to be tone-mapped."""

    transfer: int
    primaries: int = BT2020
    color_space: str = "bt2020"
    color_range: str = "limited"

    def __str__(self) -> str:
        return "PQ" if self.transfer == PQ else "HLG"


def needs_tone_map(samples: Samples, transfer: int, config: Config) -> bool:
    """8-bit video loses nothing in an 8-bit stream, so it stays as it is."""
    return transfer in (PQ, HLG) and samples.depth > 8 == pixel_format_of(config).bit_depth


def stated_hdr(samples: Samples, config: Config) -> Hdr | None:
    """For frames that have no tags of their own."""
    transfer = TRANSFER_CODES.get(config.input_transfer or "", 0)
    is_mapped = needs_tone_map(samples, transfer, config)
    return Hdr(transfer, color_range=config.color_range) if is_mapped else None


def uint16_depth(config: Config, *, is_yuv: bool) -> int:
    """The bits in use in samples that do not tell."""
    if config.input_bit_depth:
        return config.input_bit_depth
    if config.lossless and config.bit_depth is None and config.profile not in (0, 1):
        return MOST_BITS
    if (depth := pixel_format_of(config).bit_depth) > 8 and (is_yuv or config.lossless):
        return depth
    if is_yuv:
        raise InputError(
            "the frame is YUV in uint16, so it needs an input_bit_depth, a bit_depth above 8, "
            "or a format such as 'yuv420p10le'"
        )
    return 16


def as_read(samples: Samples, config: Config) -> Samples:
    """A decoder's grey of 16 bits is read like a uint16 array, as depth maps are stored so."""
    if samples == ("grey", 16):
        return Samples("grey", max(uint16_depth(config, is_yuv=False), 9))
    return samples


def check_depth(planes: Iterable[NDArray[Any]], depth: int, name: str = "the frame") -> None:
    """Raises if a sample has more bits."""
    if depth < 16 and (most := max(int(plane.max()) for plane in planes)) >> depth:
        raise InputError(
            f"{name} has a sample of {most}, but {depth} bits hold 0 to {(1 << depth) - 1} "
            f"exactly; give input_bit_depth=16 and bit_depth={MOST_BITS} to have 0 to 65535 scaled"
        )


def follows_frames(config: Config) -> bool:
    """Whether the stream's format depends on its frames'."""
    return config.lossless or bool(config.profile)


def with_format_for(samples: Samples, config: Config, name: str) -> Config:
    """The config, with what it leaves open of its format chosen for the frames called `name`."""
    format = pixel_format_of(config)
    changes: dict[str, Any] = {"bit_depth": format.bit_depth, "chroma": format.chroma}
    if config.bit_depth is None and config.profile in (2, 3):
        changes["bit_depth"] = max(depth_for(samples), 10)
    if config.chroma is None and config.profile in (1, 3) and samples.kind in ("422", "440"):
        changes["chroma"] = samples.kind
    if config.lossless:
        changes |= _exact_format(samples, config, name)
    return replace(config, **changes)


def depth_for(samples: Samples) -> int:
    return next((each for each in BIT_DEPTHS if each >= samples.depth), MOST_BITS)


def _exact_format(samples: Samples, config: Config, name: str) -> dict[str, Any]:
    changes: dict[str, Any] = {}
    if config.bit_depth is None and config.profile is None:
        if samples.depth > MOST_BITS:
            raise InputError(
                f"{name} is {samples}, but lossless needs integers of at most {MOST_BITS} bits; "
                f"give bit_depth={MOST_BITS} to have it converted"
            )
        changes["bit_depth"] = depth_for(samples)
    if samples.kind == "grey":
        changes["color_range"] = "full"
    elif samples.kind == "rgb":
        has_room = config.chroma in (None, "444") and config.profile not in (0, 2)
        if has_room and config.color_space == "unknown":
            changes |= {"chroma": "444", "color_space": "srgb"}
    elif config.chroma is None and config.profile is None:
        if samples.kind not in SUBSAMPLINGS:
            raise InputError(
                f"{name} is {samples}, but lossless needs 4:2:0, 4:2:2, 4:4:0 or 4:4:4; "
                "give chroma=444 to have it converted"
            )
        changes["chroma"] = samples.kind
    return changes


def stream_samples(config: Config) -> Samples:
    format = pixel_format_of(config)
    return Samples("rgb" if config.color_space == "srgb" else format.chroma, format.bit_depth)


def is_exact(samples: Samples, config: Config) -> bool:
    """Whether such samples can be had back from the stream's."""
    stream = stream_samples(config)
    holds_grey = samples.kind == "grey" and config.color_range == "full"
    is_gbr = (samples.kind, stream.kind) == ("444", "rgb")
    return samples.depth <= stream.depth and (samples.kind == stream.kind or holds_grey or is_gbr)
