"""The level that a stream keeps, and that its container states."""

from vp9gpu._config import Config, is_fixed, pixel_format_of
from vp9gpu._vp9.geometry import Geometry
from vp9gpu._vp9.levels import LEVELS, Level, lowest_level


def level_of(config: Config) -> Level:
    """The level asked for, or else the lowest that has room for what the config asks."""
    if config.level in LEVELS:
        return LEVELS[config.level]
    width, height, tiles = config.width, config.height, 0
    if config.level is None and config.tile_columns is not None:
        tiles = Geometry(width, height, config.tile_columns).log2_tile_columns
    return lowest_level(width, height, config.fps, _expected_kbps(config), tiles)


def hidden_distance(config: Config) -> int:
    """The fewest shown frames between two hidden ones. Only a level that is asked for has any."""
    return LEVELS[config.level].min_altref_distance if config.level in LEVELS else 0


def geometry_of(config: Config) -> Geometry:
    """With the tile columns asked for, or else as many as the level allows."""
    tiles = level_of(config).max_log2_tile_columns
    if config.tile_columns is not None:
        tiles = config.tile_columns if config.level is None else min(config.tile_columns, tiles)
    return Geometry(config.width, config.height, tiles, pixel_format_of(config))


def raw_frame_bits(config: Config) -> int:
    geometry = Geometry(config.width, config.height, pixel_format=pixel_format_of(config))
    return geometry.samples * geometry.pixel_format.bit_depth


def _expected_kbps(config: Config) -> float:
    """0 where a quality sets the rate. No target makes a stream much larger than its source."""
    if config.rate_control in ("q", "cq") or is_fixed(config):
        return 0
    return min(config.target_kbps, raw_frame_bits(config) * float(config.fps) / 1000)
