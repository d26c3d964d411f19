"""Spreading a process's streams over its devices."""

import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TypeAlias

from vp9gpu._device import Device
from vp9gpu._opencl.discovery import choose, devices, verdict_on

DeviceName: TypeAlias = int | str | Device

_streams: Counter[Device] = Counter()
_lock = threading.Lock()


def usable(wanted: Sequence[DeviceName], require_gpu: bool) -> list[Device]:
    """The devices named, or else the best one and all other GPUs of its driver.

    A GPU of another driver is either the same card again or, as a rule, a slow integrated one.
    """
    if wanted:
        return list(dict.fromkeys(choose(name, require_gpu) for name in wanted))
    best = choose(None, require_gpu)
    alike = [each for each in devices() if each.is_gpu and each.platform == best.platform]
    return [each for each in alike if not verdict_on(each).fault] or [best]


@contextmanager
def least_busy(candidates: Sequence[Device]) -> Iterator[Device]:
    """Counts one more stream on the candidate that has the fewest."""
    with _lock:
        device = min(candidates, key=_streams.__getitem__)
        _streams[device] += 1
    try:
        yield device
    finally:
        with _lock:
            _streams[device] -= 1
