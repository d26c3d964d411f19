"""All that the stages know of a stream. Streams with like settings can swap their stages."""

from dataclasses import dataclass, replace
from typing import Any

from vp9gpu._config import Config
from vp9gpu._control.level import geometry_of
from vp9gpu._control.presets import Preset
from vp9gpu._vp9.geometry import Geometry

_SMALL_SUPERBLOCKS = 128
_LEAST_SIDE_SBS = 16
_SUB_FRAME_SUPERBLOCKS = 256
LAUNCH_SUPERBLOCKS = 8192
"""The most that a launch of several pictures takes, to end well before a desktop's watchdog."""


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
    resident_sources: int
    """How many of those the device holds. Any others are evicted to the host."""
    own_fields: int
    """The motion fields that each source has room for."""
    shared_fields: int = 0
    """For the sources that need more."""
    coded_pictures: int
    """For frames that others refer to."""
    results: int
    """How many frames' results may wait for their packets, besides those of a second coder. With
    look-ahead, more do only where none could be written otherwise."""
    searches_at_once: int
    frames_at_once: int
    """The most frames of the stream that one launch codes."""
    upper_frames: int = 0
    """The most frames at the top of a group that go to a second coder."""
    lookahead: int = 0
    """The most frames whose importance is propagated at once."""
    filtered_pictures: int = 0

    @property
    def evicts(self) -> bool:
        return self.resident_sources < self.source_pictures


def is_small(geometry: Geometry) -> bool:
    """Whether its frames take the host longer than a GPU."""
    return geometry.sbs <= _SMALL_SUPERBLOCKS


def side_octave(geometry: Geometry) -> int:
    """The same for all pictures of up to 1024 samples a side, and one more for each doubling."""
    return (max(geometry.sbs_wide, geometry.sbs_high, _LEAST_SIDE_SBS) - 1).bit_length()


def jobs_at_once(geometry: Geometry, most: int) -> int:
    """How many such pictures one launch may take."""
    return min(max(LAUNCH_SUPERBLOCKS // geometry.sbs, 1), most)


def _sub_frames(config: Config, geometry: Geometry) -> int:
    """To map one costs as much as a launch, so the default is only the most."""
    if config.sub_frames != Config.sub_frames:
        return config.sub_frames
    if config.lookahead and is_small(geometry):  # One launch covers many such frames.
        return 1
    return min(max(-(-geometry.sbs // _SUB_FRAME_SUPERBLOCKS), 2), config.sub_frames)


def stage_settings(config: Config, **own: Any) -> StageSettings:
    """`own` are the fields that depend on the pipeline."""
    geometry = geometry_of(config)
    return StageSettings(
        geometry=geometry,
        sub_frames=_sub_frames(config, geometry),
        color_space=config.color_space,
        color_range=config.color_range,
        psnr=config.psnr,
        reconstruction=config.reconstruction,
        profile_stages=config.profile_stages,
        **own,
    )


def for_short_stream(settings: StageSettings, most_frames: int | None) -> StageSettings:
    """With no more of anything than so many frames can use."""
    if most_frames is None:
        return settings
    most = 1 << (most_frames - 1).bit_length()  # Streams of like length still swap their stages.
    return replace(
        settings,
        source_pictures=min(settings.source_pictures, most),
        resident_sources=min(settings.resident_sources, most),
        coded_pictures=min(settings.coded_pictures, most),
        filtered_pictures=min(settings.filtered_pictures, most),
        results=min(settings.results, most),
        frames_at_once=min(settings.frames_at_once, max(most // 2, 1)),
        lookahead=min(settings.lookahead, most),
    )
