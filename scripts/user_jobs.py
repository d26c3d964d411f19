"""Does the jobs that lean on the operating system, and prints what they wrote.

    python scripts/user_jobs.py samples/clip.y4m

Every system and device must print the same. `scripts/check_elsewhere` compares them.
"""

import hashlib
import io
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import chdir
from pathlib import Path

import av
import numpy as np

import vp9gpu

CLIP = "clip \N{EM DASH} \N{KATAKANA LETTER BI}.y4m"


def command(module: str, *arguments: str, stdin: bytes = b"", status: int = 0) -> bytes:
    start = f"from vp9gpu._cli.{module} import main; raise SystemExit(main())"
    result = subprocess.run(
        [sys.executable, "-c", start, *arguments], input=stdin, capture_output=True
    )
    if result.returncode != status:
        said = (result.stdout + result.stderr).decode(errors="replace")
        raise SystemExit(f"{arguments} ended with status {result.returncode}:\n{said}")
    return result.stdout


def frames_in(data: bytes) -> str:
    """Each release of FFmpeg lays a container out in its own way, so only the frames count."""
    with av.open(io.BytesIO(data), "r") as container:
        frames = [bytes(packet) for packet in container.demux(video=0) if packet.size]
    return f"{len(frames)} frames, {hashlib.sha256(b''.join(frames)).hexdigest()[:16]}"


def jobs() -> Iterator[tuple[str, object]]:
    clip = Path(CLIP).read_bytes()
    command("main", "--self-test")
    yield "pipes", frames_in(command("main", "-", "--rt", "--ivf", "-o", "-", stdin=clip))

    vp9gpu.encode(CLIP, "passes.webm", bitrate_kbps=100, passes=2)
    yield "two passes", frames_in(Path("passes.webm").read_bytes())

    ramps = np.indices((6, 48, 64, 3)).sum(axis=0).astype(np.uint8)
    with open("array.mp4", "wb") as file:
        vp9gpu.write_video(file, ramps, fps=24, container="mp4")
    mp4 = Path("array.mp4").read_bytes()
    yield "an array", frames_in(mp4)
    yield "its index is in front", mp4.index(b"moov") < mp4.index(b"mdat")

    reading, writing = os.pipe()
    os.close(reading)
    try:
        with io.FileIO(writing, "w") as pipe:
            vp9gpu.write_video(pipe, ramps, fps=24, container="ivf")
    except vp9gpu.OutputError as error:
        yield "a closed pipe", error

    command("main", "array.mp4", "--ladder=48,24", "-o", "ladder/film.mpd")
    yield "a ladder", sorted(path.name for path in Path("ladder").iterdir())

    clips = "clip*.y4m" if sys.platform == "win32" else CLIP  # as each system's shell hands it on
    for _ in range(2):
        command("batch", clips, "array.mp4", "--out-dir=batch", "--report=report.json")
    yield "a batch", [frames_in(path.read_bytes()) for path in sorted(Path("batch").glob("*.webm"))]
    yield (
        "its report",
        [job["status"] for job in json.loads(Path("report.json").read_bytes())["jobs"]],
    )

    command("main", CLIP, "--ivf", "-o", str(Path(CLIP).absolute()), status=1)
    yield "the input is spared", Path(CLIP).read_bytes() == clip


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        shutil.copy(sys.argv[1], Path(folder, CLIP))
        with chdir(folder):
            for name, result in jobs():
                print(f"{name}: {result}", flush=True)


if __name__ == "__main__":
    main()
