"""One stream's queues, kernels and buffers, and a shelf that keeps them between a batch's jobs."""

import threading

from vp9gpu._config import Config
from vp9gpu._control.planner import ESTIMATE_DELAY
from vp9gpu._control.presets import PRESETS, Preset
from vp9gpu._opencl.launches import StageClock
from vp9gpu._opencl.runtime import Runtime
from vp9gpu._stages.coder import Coder
from vp9gpu._stages.proposer import Proposer
from vp9gpu._vp9.geometry import Geometry

# All of a config that the stages read, besides the size and the preset.
_READ_SETTINGS = ("sub_frames", "psnr", "reconstruction", "color_space", "color_range")
PROPOSED_AHEAD = 2
"""How many frames a full sheet of proposals waits, where the delay allows, before it is read."""
_LEAST_FULL_DELAY = PROPOSED_AHEAD + max(preset.size_delay for preset in PRESETS.values())
_MOST_SHEET_FRAMES = 4


def sheet_frames(max_delay: int) -> int:
    """How many frames' proposals are mapped together. It takes only delay that is to spare."""
    return min(1 + max(max_delay - _LEAST_FULL_DELAY, 0), _MOST_SHEET_FRAMES)


class Stages:
    def __init__(
        self, runtime: Runtime, geometry: Geometry, config: Config, preset: Preset
    ) -> None:
        self.key = _key(runtime, geometry, config, preset)
        self.clock = StageClock() if config.profile_stages else None
        self.sheet_frames = frames = sheet_frames(config.max_delay)
        sources = PROPOSED_AHEAD + frames + ESTIMATE_DELAY + 1
        self.proposer = Proposer(runtime, geometry, config, preset, sources, frames, self.clock)
        self.coder = Coder(runtime, geometry, config, preset, self.clock)

    def close(self) -> None:
        self.proposer.close()
        self.coder.close()


def _key(runtime: Runtime, geometry: Geometry, config: Config, preset: Preset) -> object:
    settings = [getattr(config, name) for name in _READ_SETTINGS]
    return (
        runtime,
        geometry,
        preset,
        config.profile_stages,
        sheet_frames(config.max_delay),
        settings,
    )


class Shelf:
    """Allocating and freeing a stream's memory takes a quarter of the time of a short clip."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._idle: list[Stages] = []
        self._lock = threading.Lock()

    def serve_this_thread(self) -> None:
        _this_thread.shelf = self

    def take(self, key: object) -> Stages | None:
        with self._lock:
            found = next((stages for stages in self._idle if stages.key == key), None)
            if found:
                self._idle.remove(found)
        return found

    def put(self, stages: Stages) -> None:
        stages.proposer.reset()
        stages.coder.reset()
        with self._lock:
            self._idle.append(stages)
            oldest = self._idle.pop(0) if len(self._idle) > self._capacity else None
        if oldest:
            oldest.close()

    def close(self) -> None:
        """Once the threads that it serves have ended."""
        while self._idle:
            self._idle.pop().close()


class _Served(threading.local):
    shelf: Shelf | None = None


_this_thread = _Served()


def open_stages(runtime: Runtime, geometry: Geometry, config: Config, preset: Preset) -> Stages:
    shelf = _this_thread.shelf
    found = shelf.take(_key(runtime, geometry, config, preset)) if shelf else None
    return found or Stages(runtime, geometry, config, preset)


def release_stages(stages: Stages, is_idle: bool) -> None:
    """Only stages that have finished all their frames can serve another stream."""
    if _this_thread.shelf and is_idle and not stages.clock:
        _this_thread.shelf.put(stages)
    else:
        stages.close()
