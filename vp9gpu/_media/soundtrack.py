"""An input's audio packets, moved into the output's time as its video is."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from fractions import Fraction

import av

AFTER_JUMP = "after a jump"
"""The `opaque` of a packet that does not follow on from the one before."""


class Soundtrack:
    """Where the input's time jumps, the audio waits to learn where the video goes on.

    Args:
        origin: The second in the input that is 0 in the output.
        is_jump: Judges the times of two packets in a row.
        longest_wait: The frames after which a jump is taken to be the audio's alone.
        skipped: If frames were skipped, how many jumps lay among them. Their audio is dropped.
    """

    def __init__(
        self,
        origin: Fraction,
        is_jump: Callable[[float, float], bool],
        longest_wait: int,
        skipped: int | None,
    ) -> None:
        self._origin = self._video_origin = origin
        self._is_jump = is_jump
        self._longest_wait = longest_wait
        self._trims = skipped is not None
        self._jumps_to_pass = skipped or 0
        self._waited = 0
        self._last: Fraction | None = None  # in the input
        self._end = Fraction(0)  # in the output

    def take(
        self,
        packets: deque[av.Packet[av.AudioStream]],
        video_origin: Fraction,
        *,
        is_last: bool = False,
    ) -> list[av.Packet[av.AudioStream]]:
        """Removes and returns the packets whose time is known. Call it after each frame."""
        taken = []
        while packets:
            packet = packets[0]
            if packet.pts is not None and packet.is_discard:  # Its time is outside the edit list.
                self._shift(packet)
            elif packet.pts is not None:
                seconds = packet.pts * packet.time_base
                if self._last is not None and self._is_jump(float(self._last), float(seconds)):
                    if not self._jump(seconds, seconds < self._last, video_origin, is_last):
                        break
                    packet.opaque = AFTER_JUMP
                self._last = seconds
                self._shift(packet)
                self._end = (packet.pts + (packet.duration or 0)) * packet.time_base
            packets.popleft()
            if not self._jumps_to_pass and not (self._trims and (packet.pts or 0) < 0):
                taken.append(packet)
        if packets or self._jumps_to_pass:
            self._waited += 1
            if self._waited > self._longest_wait:
                self._jumps_to_pass = 0
        return taken

    def _shift(self, packet: av.Packet[av.AudioStream]) -> None:
        packet.pts = packet.dts = (packet.pts or 0) - round(self._origin / packet.time_base)

    def _jump(self, to: Fraction, is_back: bool, video_origin: Fraction, is_last: bool) -> bool:
        """Returns False if it is too early to tell where that lies in the output."""
        if self._jumps_to_pass:
            self._jumps_to_pass -= 1
        elif video_origin != self._video_origin:
            self._origin = self._video_origin = video_origin
        elif not is_last and self._waited < self._longest_wait:
            return False
        elif is_back:
            self._origin = to - self._end
        self._waited = 0
        return True
