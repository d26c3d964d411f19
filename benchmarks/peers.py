"""The encoders that the file yardstick compares with: two-pass vpxenc, SVT-AV1 and x264.

The last two are PyAV's. As a command this runs one of them, so that it is timed like the others.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import cast

import av

from benchmarks.anchor import CORES, vpxenc_version
from benchmarks.clips import Clip, ClipSettings, load_clip, video_frame
from benchmarks.curves import Preset
from benchmarks.file_yardstick import KEYFRAME_MAX_DISTANCE, LEVELS, file_flags
from benchmarks.quality import Run, measure_file

_ANCHOR_FLAGS = (
    *("--passes=2", "--lag-in-frames=25", "--auto-alt-ref=6"),
    *("--enable-tpl=1", "--frame-parallel=0"),
)


@dataclass(frozen=True)
class Peer:
    title: str
    """Its key in a file of recorded curves."""
    preset: Preset
    codec: str | None = None
    """PyAV's name for it; None is vpxenc."""
    crfs: tuple[int, ...] = LEVELS
    """Its own levels, which span about the same qualities as `LEVELS`."""
    tune: str | None = None

    def version(self) -> str:
        return f"PyAV {av.__version__}" if self.codec else vpxenc_version()

    def options(self, level: int) -> dict[str, str]:
        options = {"preset": str(self.preset.cpu_used), "crf": str(self.crfs[LEVELS.index(level)])}
        return (
            options | {"g": str(KEYFRAME_MAX_DISTANCE)} | ({"tune": self.tune} if self.tune else {})
        )

    def flags(self, level: int) -> list[str]:
        """Everything that decides its output on one thread."""
        if self.codec:
            return [self.codec, *map("=".join, self.options(level).items())]
        return [*file_flags(level, self.preset.cpu_used), *_ANCHOR_FLAGS]

    def command(self, level: int, threads: int = CORES) -> list[str]:
        """Without input and output."""
        if self.codec:
            script = [sys.executable, "-m", "benchmarks.peers", self.preset.encoder]
            return [*script, f"--level={level}", f"--threads={threads}"]
        flags = [*self.flags(level), f"--threads={threads}", f"--row-mt={int(threads > 1)}"]
        return ["vpxenc", "--quiet", "--disable-warning-prompt", *flags]


FILE_ANCHOR = Peer("libvpx two-pass speed 1", Preset("vpxenc", 1))
PEERS = {
    peer.preset.encoder: peer
    for peer in (
        FILE_ANCHOR,
        Peer("SVT-AV1 preset 8", Preset("SVT-AV1", 8), "libsvtav1", (27, 36, 45, 54)),
        Peer("x264 medium", Preset("x264", "medium"), "libx264", (22, 27, 32, 37), "psnr"),
    )
}


def run_peer(peer: Peer, clip: Clip, level: int, vmaf_stride: int = 0) -> Run:
    """On one thread, so that the host's cores do not change the bytes."""
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder) / "out"
        if peer.codec:
            _encode_with_pyav(peer, clip, level, 1, output)
        else:
            subprocess.run([*peer.command(level, 1), clip.file(), "-o", output], check=True)
        return measure_file(clip, output, vmaf_stride)


def _encode_with_pyav(peer: Peer, clip: Clip, level: int, threads: int, output: Path) -> None:
    assert peer.codec
    os.environ.setdefault("SVT_LOG", "1")  # errors only
    options = peer.options(level)
    if peer.codec == "libsvtav1" and threads == 1:
        options["svtav1-params"] = "lp=1"  # It does not heed the codec's count of threads.
    with av.open(str(output), "w", format="matroska") as container:
        stream = cast(av.VideoStream, container.add_stream(peer.codec, clip.fps, options))
        codec = stream.codec_context
        codec.width, codec.height, codec.pix_fmt = clip.width, clip.height, "yuv420p"
        # x264 would otherwise cut each frame into slices, which costs it bits.
        codec.thread_type = "FRAME"
        codec.thread_count = 1 if threads == 1 else 0
        for number, planes in enumerate(clip.frames()):
            frame = video_frame(planes)
            frame.pts = number
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("encoder", choices=[name for name, peer in PEERS.items() if peer.codec])
    add("input", type=Path, metavar="INPUT.y4m")
    add("-o", "--output", type=Path, required=True, help="Matroska, whatever its name")
    add("--level", type=int, choices=LEVELS, required=True)
    add("--threads", type=int, default=CORES, help="1, or else as many as the encoder likes")
    add("--limit", type=int, default=sys.maxsize, metavar="FRAMES")
    args = parser.parse_args()
    clip = load_clip(args.input, args.input.parent, ClipSettings(()))
    clip = clip.with_length(min(args.limit, clip.length))
    _encode_with_pyav(PEERS[args.encoder], clip, args.level, args.threads, args.output)


if __name__ == "__main__":
    main()
