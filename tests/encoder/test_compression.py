"""Holds each preset to its recorded compression.

After a deliberate change, record the new figures with `python tests/encoder/test_compression.py`.
"""

import functools
import itertools
import json
import math
import sys
from pathlib import Path

import numpy as np
import pytest

if __name__ == "__main__":
    sys.path.append(str(Path(__file__).parents[1] / "support"))

import scenes
from round_trip import SPEEDS, encode, fixed

RECORD = Path(__file__).with_name("compression.json")
MARGIN = 0.002
LEAST_GAIN = 0.005
"""Of a preset over the next faster one. It passes twice the margin, so no two records overlap."""
QUANTIZERS = (12, 28, 44)
TARGET_DB = 36
DB_PER_DOUBLING = 4.5  # about the slope of this clip's curve


def curve(frames, **settings):
    """The mean PSNR and log2 of the size, at each of `QUANTIZERS`."""
    points = []
    for quantizer in QUANTIZERS:
        packets = encode(frames, psnr=True, **settings, **fixed(quantizer))
        size = sum(len(packet.data) for packet in packets)
        points.append((np.mean([packet.psnr for packet in packets]), math.log2(size)))
    return np.transpose(points)


@functools.cache
def bytes_needed(speed):
    """The clip's size at `TARGET_DB`, so that trading size for quality leaves it unchanged."""
    qualities, logs = curve(scenes.moving(192, 128, 12, grain=1), speed=speed)
    return round(2 ** np.mean(logs - (qualities - TARGET_DB) / DB_PER_DOUBLING))


@pytest.mark.parametrize("speed", SPEEDS)
def test_compression_is_as_recorded(speed):
    recorded = json.loads(RECORD.read_text())[str(speed)]
    assert bytes_needed(speed) == pytest.approx(recorded, rel=MARGIN), __doc__


@pytest.mark.parametrize(("slower", "faster"), list(itertools.pairwise(SPEEDS)))
def test_each_preset_compresses_better_than_the_next(slower, faster):
    assert bytes_needed(slower) < (1 - LEAST_GAIN) * bytes_needed(faster)


def test_screen_content_compresses_text_better_at_the_fastest_preset():
    frames = scenes.screen(192, 128, 12)
    curves = [curve(frames, speed=9, content=content) for content in ("default", "screen")]
    shared = np.linspace(max(db.min() for db, _ in curves), min(db.max() for db, _ in curves))
    default, screen = (np.interp(shared, *points[:, ::-1]).mean() for points in curves)
    assert 2 ** (screen - default) < 0.97, "of the size, at equal quality"


if __name__ == "__main__":
    RECORD.write_text(json.dumps({speed: bytes_needed(speed) for speed in SPEEDS}, indent=2) + "\n")
    print(RECORD.read_text(), end="")
