"""All that the stages know of a stream. Streams with equal settings can swap their stages."""

from dataclasses import dataclass
from typing import Any

from vp9gpu._config import Config
from vp9gpu._control.level import geometry_of
from vp9gpu._control.presets import Preset
from vp9gpu._vp9.geometry import Geometry


@dataclass(frozen=True, kw_only=True)
class StageSettings:
    geometry: Geometry
    presets: tuple[Preset, ...]
    """All that frames may have. The first one's sets the search between sources."""
    sub_frames: int
    color_space: str
    color_range: str
    psnr: bool
    reconstruction: bool
    profile_stages: bool

    source_pictures: int
    motion_fields: int
    coded_pictures: int
    results: int
    """The most frames between their launch and their packet."""
    searches_at_once: int
    frames_at_once: int
    """The most frames of the stream that one launch codes."""
    lookahead: int = 0
    """The most frames whose importance is propagated at once."""
    filtered_pictures: int = 0


def stage_settings(config: Config, **own: Any) -> StageSettings:
    """`own` are the fields that depend on the pipeline."""
    return StageSettings(
        geometry=geometry_of(config),
        sub_frames=config.sub_frames,
        color_space=config.color_space,
        color_range=config.color_range,
        psnr=config.psnr,
        reconstruction=config.reconstruction,
        profile_stages=config.profile_stages,
        **own,
    )
