"""Tiny streams on the Oclgrind simulator, which checks every access that the kernels make."""

import hashlib
import os
import subprocess
import sys

import scenes
from media import PATIENCE, needs
from profiles import OTHER_FORMATS, each_format, name_of, scene_in, settings_for
from round_trip import encode, fixed, payloads
from sharing import encode_in_step, guarded_arena

import vp9gpu

# A key frame and inter frames that span two superblocks, across and down.
STREAMS = [
    (scenes.moving(70, 10, 3), (), {"psnr": True, **fixed(24)}),
    (scenes.moving(10, 70, 2, seed=1), (), fixed(45)),
]
# A key frame, a hidden anchor and three frames between them, with a temporal filter. As a screen's,
# the upper ones are searched exhaustively.
GROUP = scenes.moving(20, 10, 5, grain=6)


def digest(packets):
    return hashlib.sha256(b"".join(payloads(packets))).hexdigest()


def group_digest():
    return digest(encode(GROUP, lookahead=6, speed=6, content="screen", crf=30))


def format_digest(pixel_format):
    """Two superblocks, with every kernel of both modes."""
    frames = scene_in(pixel_format, scenes.moving, 66, 8, 2)
    settings = {"lookahead": 2, "speed": 3, "psnr": True, "crf": 30}
    return digest(encode(frames, **settings_for(pixel_format), **settings))


def square_digest():
    """Two superblocks by two, so that each has neighbours to wait for."""
    return digest(encode(scenes.moving(72, 72, 1), speed=9, **fixed(40)))


def simulated(what, log):
    command = ["oclgrind", "--data-races", "--max-errors", "5", "--log", log, sys.executable]
    command += [__file__, what]
    result = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)
    assert result.returncode == 0, result.stderr
    assert log.read_text() == ""
    return result.stdout.split()


@needs("oclgrind")
def test_no_stray_access_or_race_and_the_same_bytes_with_one_job_or_two(tmp_path):
    alone = [digest(encode(frames, **settings)) for frames, _, settings in STREAMS]
    assert simulated("live", tmp_path / "log") == ["Oclgrind", "2", "2", "1", *alone]


@needs("oclgrind")
def test_the_same_with_lookahead(tmp_path):
    assert simulated("lookahead", tmp_path / "log") == ["Oclgrind", group_digest()]


@needs("oclgrind")
def test_the_same_with_a_gpus_rounds(tmp_path, monkeypatch):
    expected = square_digest()
    monkeypatch.setenv("VP9GPU_SCHEDULE", "steps")
    assert simulated("square", tmp_path / "log") == ["Oclgrind", expected]


@needs("oclgrind")
@each_format
def test_the_same_in_other_formats(pixel_format, tmp_path):
    found = simulated(name_of(pixel_format), tmp_path / "log")
    assert found == ["Oclgrind", format_digest(pixel_format)]


if __name__ == "__main__":
    del os.environ["VP9GPU_ONE_QUEUE"]
    print(vp9gpu.devices()[0].platform)
    with guarded_arena(8 << 20):  # The simulator sees only what leaves the whole arena.
        if sys.argv[1] == "lookahead":
            print(group_digest())
        elif sys.argv[1] == "square":
            print(square_digest())
        elif own := [each for each in OTHER_FORMATS if name_of(each) == sys.argv[1]]:
            print(format_digest(*own))
        else:
            streams, launches = encode_in_step(STREAMS)
            print(*map(len, launches), *map(digest, streams))
