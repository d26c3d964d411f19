"""Tiny streams on the Oclgrind simulator, which checks every access that the kernels make."""

import hashlib
import subprocess
import sys

import scenes
from media import PATIENCE, needs
from round_trip import encode, fixed, payloads
from sharing import encode_in_step, guarded_arena

import vp9gpu

# A key frame and inter frames that span two superblocks.
STREAMS = [
    (scenes.moving(70, 10, 3), (), {"psnr": True, **fixed(24)}),
    (scenes.moving(70, 10, 2, seed=1), (), fixed(45)),
]


def digest(packets):
    return hashlib.sha256(b"".join(payloads(packets))).hexdigest()


@needs("oclgrind")
def test_no_stray_access_or_race_and_the_same_bytes_with_one_job_or_two(tmp_path):
    log = tmp_path / "log"
    command = ["oclgrind", "--data-races", "--max-errors", "5", "--log", log, sys.executable]
    result = subprocess.run([*command, __file__], capture_output=True, text=True, timeout=PATIENCE)
    assert result.returncode == 0, result.stderr
    assert log.read_text() == ""
    alone = [digest(encode(frames, **settings)) for frames, _, settings in STREAMS]
    assert result.stdout.split() == ["Oclgrind", "2", "2", "1", *alone]


if __name__ == "__main__":
    with guarded_arena(8 << 20):  # The simulator sees only what leaves the whole arena.
        streams, launches = encode_in_step(STREAMS)
    print(vp9gpu.devices()[0].platform, *map(len, launches), *map(digest, streams))
