"""Times for the frames of a stream whose packets are stamped in the order of decoding.

AVI knows no other times, and some muxers write them into MP4 and Matroska too. Where B-frames
reorder such a stream, the first time belongs to the first frame that is shown, and so on.
"""

from __future__ import annotations

from collections import deque
from typing import Any

import av
from av.video.frame import PictureType

# Packets that give no frame must not pile up.
_MOST_PENDING = 1 << 16


class PacketTimes:
    def __init__(self, *, is_avi: bool) -> None:
        self._is_avi = self._is_reordered = is_avi
        self._pending: deque[int] = deque(maxlen=_MOST_PENDING)
        self._latest: int | None = None
        self._rises = True

    def note(self, packet: av.Packet[Any]) -> None:
        """Takes each packet before it is decoded. True times of B-frames would step back."""
        if self._is_avi:
            packet.pts = packet.dts
        elif packet.pts is None or (self._latest is not None and packet.pts <= self._latest):
            self._rises = False
        if self._rises and packet.pts is not None:
            self._pending.append(packet.pts)
            self._latest = packet.pts

    def time_of(self, frame: av.VideoFrame, reorder_depth: int) -> int | None:
        """Of each frame in turn."""
        times, own = self._pending, frame.pts
        if not (self._rises and times):
            return own
        self._is_reordered |= frame.pict_type == PictureType.B
        depth = reorder_depth if self._is_reordered else 0
        while own is not None and len(times) > depth + 1 and times[depth] < own:
            times.popleft()  # It belongs to a packet that gave no frame.
        time = times.popleft()
        return time if self._is_reordered else own

    def clear(self) -> None:
        """After a seek."""
        self._pending.clear()
        self._latest = None
