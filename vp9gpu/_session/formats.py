"""The format and the colour tags of the stream that an input becomes."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from vp9gpu._config import Config, pixel_format_of
from vp9gpu._errors import ConfigError
from vp9gpu._frames.notices import note_conversion, note_if_hdr_in_8_bits
from vp9gpu._frames.samples import (
    BT709,
    BT2020,
    HLG,
    PQ,
    TRANSFER_CODES,
    Hdr,
    Samples,
    as_read,
    needs_tone_map,
    stream_samples,
    with_format_for,
)
from vp9gpu._media.colour import RGB_COLOR_SPACE
from vp9gpu._media.video import UNSPECIFIED, HdrMetadata, VideoInfo
from vp9gpu._vp9.pixel_format import PixelFormat


def checked_format(config: Config, given: Mapping[str, Any], *, alpha: bool) -> Config:
    """Only a caller who names `lossless` gets another format for its sake, and never with alpha."""
    format = pixel_format_of(config)
    if config.color_space == "srgb" and given.get("color_range") == "limited":
        raise ConfigError("color_range is 'limited', but must be full for RGB")
    if alpha and format != PixelFormat():
        raise ConfigError(f"alpha needs 8-bit 4:2:0, but the stream is {format}")
    if alpha or (config.lossless and "lossless" not in given):
        return replace(config, bit_depth=format.bit_depth, chroma=format.chroma)
    return config


def settled_format(
    name: str, info: VideoInfo, asked: Config, given: Mapping[str, Any], *, alpha: bool
) -> tuple[Config, VideoInfo]:
    """The config with its depth, chroma, matrix and range, and the output's other tags."""
    samples = as_read(info.samples, asked)
    if samples.kind == "rgb" and given.get("color_range") == "limited":
        asked = replace(asked, color_space=given.get("color_space", RGB_COLOR_SPACE))
    config = with_format_for(samples, asked, name)
    transfer = TRANSFER_CODES.get(config.input_transfer or "", info.color_transfer)
    hdr = Hdr(transfer) if needs_tone_map(samples, transfer, config) else None
    if hdr:
        tags: dict[str, Any] = {"color_primaries": BT709, "color_transfer": BT709}
        info = replace(info, color_space="bt709", hdr_metadata=HdrMetadata(), **tags)
    elif config.input_transfer or (transfer in (PQ, HLG) and samples.depth > 8):
        info = _as_hdr(info, transfer)
    is_full = config.color_space == "srgb" or (config.lossless and samples.kind == "grey")
    color_space = given.get("color_space", info.color_space)
    config = replace(
        config,
        color_space="srgb" if config.color_space == "srgb" else color_space,
        color_range=given.get("color_range", "full" if is_full else info.color_range),
    )
    note_conversion(name, samples, hdr, config, alpha=alpha)
    note_if_hdr_in_8_bits(name, samples, transfer, config)
    return config, replace(info, chroma_siting=_siting(info, stream_samples(config)))


def _siting(info: VideoInfo, stream: Samples) -> str:
    """Where the device leaves the chroma. FFmpeg takes 8-bit video to 8-bit 4:2:0."""
    own = info.samples
    if own.kind == stream.kind != "422" or not own.is_yuv or (own.depth, stream) == (8, Samples()):
        return info.chroma_siting
    return "left" if own.kind in ("420", "422") and info.is_cosited else "center"


def _as_hdr(info: VideoInfo, transfer: int) -> VideoInfo:
    """What the input leaves open is BT.2100's."""
    has_matrix = info.samples.is_yuv and info.color_space != "unknown"
    return replace(
        info,
        color_space=info.color_space if has_matrix else "bt2020",
        color_primaries=BT2020 if info.color_primaries == UNSPECIFIED else info.color_primaries,
        color_transfer=transfer,
    )
