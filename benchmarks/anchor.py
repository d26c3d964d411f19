"""vpxenc's runs, which are deterministic and therefore cached."""

import functools
import os
import re
import subprocess
import tempfile
from dataclasses import asdict
from pathlib import Path

from benchmarks import results
from benchmarks.clips import Clip
from benchmarks.quality import Run, measure, read_frames
from benchmarks.yardstick import yardstick_flags

ANCHOR_PRESET = 6
CORES = len(os.sched_getaffinity(0))


def vpxenc_flags(
    clip: Clip, kbps: int, preset: int = ANCHOR_PRESET, error_resilient: bool = False
) -> list[str]:
    """Everything that decides vpxenc's output."""
    flags = [*yardstick_flags(kbps, preset), "--row-mt=1", f"--aq-mode={clip.anchor_aq_mode}"]
    return [*flags, "--error-resilient=1"] if error_resilient else flags


def vpxenc_command(flags: list[str]) -> list[str]:
    # Any two or more threads give the same bytes; a single thread gives others.
    return ["vpxenc", "--quiet", "--disable-warning-prompt", f"--threads={max(CORES, 2)}", *flags]


@functools.cache
def vpxenc_version() -> str:
    usage = subprocess.run(["vpxenc", "--help"], capture_output=True, text=True, check=True).stdout
    return str(re.findall(r"VP9 Encoder (\S+)", usage)[0])


def run_vpxenc(clip: Clip, kbps: int, flags: list[str], vmaf_stride: int = 0) -> Run:
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder) / "out.ivf"
        subprocess.run([*vpxenc_command(flags), clip.file(), "-o", output], check=True)
        return measure(clip, kbps, read_frames(output), vmaf_stride)


class AnchorCache:
    """Another encoder's runs in a JSON file, by clip, flags and version, by default vpxenc's."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._runs = results.load(path) if path.exists() else {}

    def get(
        self, clip: Clip, flags: list[str], vmaf_stride: int = 0, version: str = ""
    ) -> Run | None:
        """The cached run, if there is one that has VMAF at the stride asked for."""
        entry = self._runs.get(self._key(clip, flags, version))
        return Run(**entry) if entry and vmaf_stride in (0, entry["vmaf_stride"]) else None

    def put(self, clip: Clip, flags: list[str], run: Run, version: str = "") -> None:
        self._runs[self._key(clip, flags, version)] = asdict(run)
        results.save(self._path, self._runs)

    def curve(
        self,
        clip: Clip,
        preset: int = ANCHOR_PRESET,
        error_resilient: bool = False,
        vmaf_stride: int = 0,
    ) -> list[Run]:
        """A run for each of the clip's rates; missing ones are made now."""
        runs = []
        for kbps in clip.rates_kbps:
            flags = vpxenc_flags(clip, kbps, preset, error_resilient)
            run = self.get(clip, flags, vmaf_stride)
            if run is None:
                run = run_vpxenc(clip, kbps, flags, vmaf_stride)
                self.put(clip, flags, run)
            runs.append(run)
        return runs

    @staticmethod
    def _key(clip: Clip, flags: list[str], version: str) -> str:
        version = version or vpxenc_version()
        return " ".join([clip.name, clip.fingerprint(), str(clip.length), version, *flags])
