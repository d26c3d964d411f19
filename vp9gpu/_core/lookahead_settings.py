"""How much of everything a look-ahead stream's stages need."""

from itertools import pairwise

from vp9gpu._config import Config
from vp9gpu._control.level import geometry_of
from vp9gpu._control.lookahead.planner import longest_group
from vp9gpu._control.lookahead.presets import lookahead_preset
from vp9gpu._control.lookahead.pyramid import HELD_ANCHORS, most_frames
from vp9gpu._control.lookahead.short_scenes import most_filtered, most_joined
from vp9gpu._modes import resident_lookahead
from vp9gpu._stages.settings import StageSettings, is_small, jobs_at_once, stage_settings
from vp9gpu._vp9.records import const

_SEARCHES_AT_ONCE, _SMALL_SEARCHES_AT_ONCE = 16, 32
_FRAMES_AT_ONCE = 8
_SAMPLES_AT_ONCE = 4 * 1920 * 1088  # more in a launch would only take memory
_SPARE_SOURCES = 4  # for the frames that arrive while a group is analysed
_LEAST_SPARE_FILTERED = 4
_LAUNCHES_OF_RESULTS, _LEAST_RESULTS = 5, 8
_MOST_UPPER_FRAMES = 4  # of a group, for the second coder
_COSTS_PER_PLACE = 20  # So many evicted pictures' costs take as much memory as a resident picture.


def lookahead_settings(config: Config) -> StageSettings:
    preset, window = lookahead_preset(config), (config.lookahead or 0) + 1
    group, geometry = longest_group(preset, config), geometry_of(config)
    joined = most_joined(group, config, geometry.sbs)
    fitting = max(_SAMPLES_AT_ONCE // (config.width * config.height), 1)
    at_once = min(fitting, max(_FRAMES_AT_ONCE, joined // 2), group)
    searches = _SMALL_SEARCHES_AT_ONCE if is_small(geometry) else _SEARCHES_AT_ONCE
    upper = min(group // 4, _MOST_UPPER_FRAMES) if at_once > 1 else 0  # One large frame fills it.
    # Finalists take memory, and their presets are slow enough to need none to spare.
    is_slow = any(tools.finalists for tools in preset.all_tools)
    sources = window + 1 + group + (0 if is_slow else _SPARE_SOURCES)
    evicted = max(window - 1 - resident_lookahead(config.width, config.height), 0)
    launches = _LAUNCHES_OF_RESULTS - 1 if is_slow else _LAUNCHES_OF_RESULTS
    reach = preset.filter_reach
    # Each height counts with what it reaches further than the one below.
    gains = [above - below for below, above in pairwise((0, *reach.inner))]
    inner = sum(gain * (most_frames(group, height) - 1) for height, gain in enumerate(gains))
    filtered = most_frames(group, next(height for height, gain in enumerate(gains) if gain))
    # A long joined group filters more key frames and anchors, each with its own scene's frames.
    neighbours = 2 * (max(reach.key, reach.anchor) + inner + joined - group // 2)
    # The group before is still being coded when this one is filtered.
    spare_filtered = max(0 if is_slow else filtered, _LEAST_SPARE_FILTERED)
    # The next group's upper frames, and a key frame before them, may go before this one's lower.
    overtaking = upper + 1 if upper else 0
    return stage_settings(
        config,
        presets=preset.all_tools,
        source_pictures=sources,
        resident_sources=sources - evicted - evicted // _COSTS_PER_PLACE,
        own_fields=1 + const.DIRECTIONS,
        shared_fields=neighbours,
        coded_pictures=HELD_ANCHORS + max(most_frames(group, 1), joined) + overtaking,
        filtered_pictures=max(filtered + spare_filtered, most_filtered(joined)),
        results=max(launches * at_once, _LEAST_RESULTS),
        searches_at_once=jobs_at_once(geometry, searches),
        frames_at_once=at_once,
        upper_frames=upper,
        lookahead=window,
    )
