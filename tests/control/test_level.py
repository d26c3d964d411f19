"""Which level a config has, and what a target level refuses."""

from dataclasses import replace

import media
import pytest

from vp9gpu import Config, ConfigError
from vp9gpu._control.level import geometry_of, level_of
from vp9gpu._control.rate.buffer import Entry
from vp9gpu._control.rate.limits import Allowance, rate_limits

HD = Config(width=1920, height=1080)


@pytest.mark.parametrize(
    ("width", "height", "fps", "number", "slots", "tiles"),
    [
        (256, 144, 15, 10, 8, 1),
        (256, 144, "45/2", 10, 8, 1),
        (256, 144, 23, 11, 8, 1),
        (513, 8, 1, 11, 8, 1),
        (8, 513, 1, 11, 8, 1),
        (352, 288, 30, 20, 8, 1),
        (640, 360, 30, 21, 8, 2),
        (854, 480, 30, 30, 8, 2),
        (1280, 720, 30, 31, 8, 4),
        (1280, 720, 60, 40, 8, 4),
        (1920, 1080, "30000/1001", 40, 8, 4),
        (1920, 1080, 60, 41, 6, 4),
        (1920, 1080, 120, 50, 4, 4),
        (2048, 1080, 30, 40, 8, 4),
        (2048, 1080, 60, 41, 6, 4),
        (2048, 1080, 120, 50, 4, 8),
        (2560, 1440, 30, 50, 4, 8),
        (3840, 2160, 60, 51, 4, 8),
        (4096, 2160, 30, 50, 4, 8),
        (4096, 2160, 120, 52, 4, 8),
        (8192, 4320, 30, 60, 4, 16),
        (8192, 4320, 60, 61, 4, 16),
        (8192, 4320, 120, 62, 4, 16),
        (8192, 4320, 240, 0, 4, 16),
        (8192, 8192, 1, 0, 4, 16),
    ],
)
def test_the_size_and_the_frame_rate_set_the_level(width, height, fps, number, slots, tiles):
    config = Config(width=width, height=height, fps=fps)
    level = level_of(config)
    assert (level.number, level.reference_slots) == (number, slots)
    assert 1 << geometry_of(config).log2_tile_columns == tiles


@pytest.mark.parametrize(
    ("settings", "number"),
    [
        ({"bitrate_kbps": 18_000}, 40),
        ({"bitrate_kbps": 18_001}, 41),
        ({"bitrate_kbps": 40_000, "rate_control": "cbr"}, 50),
        ({"bitrate_kbps": 40_000, "rate_control": "cq"}, 40),
        ({"bitrate_kbps": 40_000, "rate_control": "q"}, 40),
        ({"bitrate_kbps": 40_000, "min_q": 20, "max_q": 20}, 40),
        ({"bitrate_kbps": 40_000, "width": 16, "height": 16}, 10),
    ],
)
def test_a_bitrate_counts_where_the_stream_will_reach_it(settings, number):
    assert level_of(replace(HD, **settings)).number == number


@pytest.mark.parametrize(
    ("asked", "level", "log2", "number"),
    [
        (6, None, 3, 50),
        (6, 255, 3, 50),
        (6, 0, 3, 50),
        (1, None, 1, 40),
        (6, 1, 2, 40),
        (6, 41, 2, 41),
        (1, 41, 1, 41),
        (None, 50, 3, 50),
    ],
)
def test_tile_columns_raise_the_level_unless_one_is_given(asked, level, log2, number):
    config = replace(HD, width=2048, tile_columns=asked, level=level)
    assert (geometry_of(config).log2_tile_columns, level_of(config).number) == (log2, number)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"level": 4}, "level is 4, but must be one of 0, 1, 10, 11, 20, "),
        ({"level": 4.1}, "level is 4.1, but must be one of"),
        ({"level": "41"}, "level is '41', but must be one of"),
        ({"level": 31}, "1920x1080, but must be at most 983040 samples at level 3.1"),
        ({"level": 21}, "width is 1920, but must be at most 1344 at level 2.1"),
        ({"level": 20, "width": 8}, "height is 1080, but must be at most 960 at level 2$"),
        ({"level": 40, "fps": 41}, "fps is 41, but must be at most 40.29 for 1920x1080 at level 4"),
        ({"level": 40, "lossless": True}, "lossless is True, but must be False at level 4"),
    ],
)
def test_what_is_beyond_the_level_is_refused(changes, message):
    with pytest.raises(ConfigError, match=message):
        replace(HD, **changes)


def test_a_bitrate_beyond_the_level_is_lowered_with_one_notice(caplog):
    config = replace(replace(HD, level=40, bitrate_kbps=25_000), speed=9)
    assert config.bitrate_kbps == 18_000
    assert media.notices(caplog) == ["25000 kbit/s is more than level 4 allows: using 18000"]


@pytest.mark.parametrize("level", [None, 0, 1, 255])
def test_only_a_named_level_limits_the_rate(level):
    assert rate_limits(replace(HD, level=level)) is None


def test_the_allowance_lends_at_first_and_saves_two_seconds_at_most():
    allowance, total = Allowance(rate_limits(replace(HD, level=40)), 1 / 30), 0
    assert allowance.room(1 / 30) > 7 * 600_000
    for number in range(200):
        entry = Entry(0, allowance.room(1 / 30) if number < 30 else 0)
        allowance.add(1 / 30, entry)
        allowance.settle(entry, number)
        total += entry.bits
        if 14 <= number < 30:
            assert total == pytest.approx(600_000 * (number + 1))
    assert allowance.room(1 / 30) == pytest.approx(61 * 600_000)
