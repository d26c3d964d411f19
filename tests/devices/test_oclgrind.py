"""A tiny stream on the Oclgrind simulator, which checks every access that the kernels make."""

import hashlib
import subprocess
import sys

import scenes
from media import PATIENCE, needs
from round_trip import encoder_for, feed, fixed, payloads


def tiny_stream():
    """The device, and a digest of a key frame and inter frames that span two superblocks."""
    frames = scenes.moving(70, 10, 3)
    with encoder_for(frames, psnr=True, **fixed(24)) as encoder:
        stream = b"".join(payloads(feed(encoder, frames)))
        return encoder.device.platform, hashlib.sha256(stream).hexdigest()


@needs("oclgrind")
def test_no_stray_access_or_race_and_the_same_bytes(tmp_path):
    log = tmp_path / "log"
    command = ["oclgrind", "--data-races", "--max-errors", "5", "--log", log, sys.executable]
    result = subprocess.run([*command, __file__], capture_output=True, text=True, timeout=PATIENCE)
    assert result.returncode == 0, result.stderr
    assert log.read_text() == ""
    assert result.stdout.split() == ["Oclgrind", tiny_stream()[1]]


if __name__ == "__main__":
    print(*tiny_stream())
