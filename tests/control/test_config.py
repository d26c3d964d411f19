"""Every setting's range, and what is stored for the forms in which it may be given."""

import pickle
from dataclasses import FrozenInstanceError, fields, replace
from fractions import Fraction

import numpy as np
import pytest

from vp9gpu._config import Config, buffer_levels_ms
from vp9gpu._errors import ConfigError

BASE = Config(width=1920, height=1080)
RANGES = [
    (("width", "height"), 1, 8192),
    (("speed",), -9, 9),
    (("min_q", "max_q", "cq_level", "crf"), 0, 63),
    (("buffer_ms",), 1, 3_600_000),
    (("buffer_initial_ms", "buffer_optimal_ms"), 0, 3_600_000),
    (("undershoot_pct", "overshoot_pct", "drop_frame_pct"), 0, 100),
    (("max_intra_rate_pct", "max_inter_rate_pct", "static_threshold", "device"), 0, 2**31 - 1),
    (("keyframe_min_distance", "keyframe_max_distance"), 0, 2**31 - 1),
    (("sharpness",), 0, 7),
    (("tile_columns",), 0, 6),
    (("threads",), 1, 256),
    (("temporal_layers",), 1, 3),
    (("max_delay",), 0, 1024),
    (("lookahead",), 0, 250),
    (("sub_frames",), 1, 128),
    (("bitrate_kbps",), 1, 10_000_000),
]


@pytest.mark.parametrize(
    ("field", "least", "most"), [(field, *bounds) for names, *bounds in RANGES for field in names]
)
def test_bounds_are_allowed_and_named(field, least, most):
    base = replace(BASE, keyframe_max_distance=None)
    for value in (least, most):
        replace(base, **{field: value})
    for value in (least - 1, most + 1, True, float("nan")):
        with pytest.raises(ConfigError, match=f"^{field} is {value}, .* from {least} to {most}$"):
            replace(base, **{field: value})


@pytest.mark.parametrize("field", [field.name for field in fields(Config)])
@pytest.mark.parametrize("value", [object(), [1], np.zeros(3), -1.5], ids=type)
def test_no_field_takes_nonsense(field, value):
    with pytest.raises(ConfigError, match=f"^{field} is "):
        replace(BASE, **{field: value})


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"rate_control": "abr"}, "'abr', but must be one of vbr, cbr, cq, q"),
        ({"content": "game"}, "one of default, screen, film"),
        ({"color_space": "sRGB"}, "one of unknown, bt601, bt709"),
        ({"color_range": "pc"}, "one of limited, full"),
        ({"aq_mode": 2}, "one of 0, 1, 3"),
        ({"lossless": "no"}, "True or False"),
        ({"width": None}, "from 1 to 8192"),
        ({"min_q": 30, "max_q": 20}, "min_q is 30, but must be from 0 to max_q, which is 20"),
        ({"keyframe_min_distance": 129}, "keyframe_max_distance, which is 128"),
        ({"timebase": 0}, "timebase is 0, but must be a positive"),
        *[({"fps": fps}, "must be a positive") for fps in (0, "1/0", "x", float("inf"), 2**31)],
    ],
)
def test_refusals_name_what_is_allowed(changes, message):
    with pytest.raises(ConfigError, match=message):
        replace(BASE, **changes)


@pytest.mark.parametrize(
    ("given", "stored"),
    [
        (25, "25"),
        (np.int64(60), "60"),
        (29.97, "2997/100"),
        (30000 / 1001, "30000/1001"),
        ("10000000/333333", "10000000/333333"),
        (Fraction(1, 5), "1/5"),
    ],
)
def test_frame_rate_is_exact(given, stored):
    fps = replace(BASE, fps=given).fps
    assert (type(fps), str(fps)) == (Fraction, stored)


@pytest.mark.parametrize(("given", "stored"), [(-6, 6), (9, 9), (5, 5), (-4, 5), (0, 5)])
def test_speed_loses_its_sign_and_says_when_it_is_raised(given, stored, caplog):
    assert replace(BASE, speed=given).speed == stored
    assert len(caplog.records) == (abs(given) < 5)


def test_default_bitrate_follows_size_and_rate():
    assert BASE.target_kbps == 2500
    assert 2500 < replace(BASE, fps=60).target_kbps < 5000
    assert 625 < replace(BASE, width=960, height=540).target_kbps < 2500
    assert replace(BASE, bitrate_kbps=77.5).target_kbps == 77.5


def test_levels_above_the_buffer_mean_a_full_one():
    config = replace(BASE, buffer_ms=4500)
    assert buffer_levels_ms(config) == (4000, 4500)
    assert replace(config, buffer_ms=BASE.buffer_ms) == BASE


def test_config_is_a_plain_immutable_value():
    config = Config(width=np.int32(1920), height=1080, lossless=np.False_)
    assert (type(config.width), type(config.lossless)) == (int, bool)
    assert {pickle.loads(pickle.dumps(config))} == {BASE}
    with pytest.raises(FrozenInstanceError):
        config.fps = 60


@pytest.mark.parametrize("size", [(1, 1), (352, 288), (1279, 719), (1920, 1080), (8192, 8192)])
@pytest.mark.parametrize("fps", [1 / 5, 24, 30000 / 1001, 240, 10**9])
def test_the_default_bitrate_follows_its_formula(size, fps):
    scaled = 2500 * (size[0] * size[1] / (1920 * 1080)) ** 0.75 * (fps / 30) ** 0.6
    config = Config(width=size[0], height=size[1], fps=fps)
    assert config.target_kbps == min(max(round(scaled), 20), 10_000_000)
