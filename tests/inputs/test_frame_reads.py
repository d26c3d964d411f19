"""The C that reads runs of frames from a file, on one thread or several."""

import sys

import numpy as np
import pytest

from vp9gpu._native.frame_reads import read_frames

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="it finds no frame there")


def read(path, offset, marker, size, count):
    targets = [np.zeros(size, np.uint8) for _ in range(count)]
    with path.open("rb") as file:
        missing = read_frames(file.fileno(), offset, marker, targets)
        assert file.tell() == 0
    return missing, [target.tobytes() for target in targets]


@pytest.mark.parametrize("marker", [b"", b"FRAME\n"])
@pytest.mark.parametrize("size", [1, 1000, 700_001])
def test_whole_frames_are_found_and_the_rest_are_named(marker, size, tmp_path):
    frames = [np.random.default_rng(seed).bytes(size) for seed in range(5)]
    (path := tmp_path / "in").write_bytes(b"head" + b"".join(marker + f for f in frames)[:-1])
    missing, found = read(path, 4, marker, size, 7)
    assert (missing, found[:4]) == (0b1110000, frames[:4])


@pytest.mark.parametrize("size", [1000, 700_001])
def test_a_frame_behind_another_marker_is_missing(size, tmp_path):
    markers = [b"FRAME\n", b"FRAME\n", b"FRAME ", b"FRAME\n"]
    (path := tmp_path / "in").write_bytes(b"".join(marker + bytes(size) for marker in markers))
    assert read(path, 0, b"FRAME\n", size, 4)[0] == 0b0100
