"""What coded frames teach. It is applied with fixed delays, so timing never changes the bytes."""

from collections import deque

from vp9gpu._control.plan import Rates
from vp9gpu._control.rate.live import RateControl
from vp9gpu._vp9.frame_header import FrameHeader


class Feedback:
    """Frames are known by their display index."""

    def __init__(self, rate: RateControl) -> None:
        self._rate = rate
        self._estimates: deque[tuple[int, int]] = deque()
        self._sizes: deque[tuple[int, int, FrameHeader | None, Rates | None]] = deque()
        self._rates: dict[int, Rates] = {}  # by frame context
        self._latest_rates: Rates | None = None

    def note_estimate(self, index: int, bits: int) -> None:
        self._estimates.append((index, bits))

    def note_size(
        self, index: int, bits: int, header: FrameHeader | None, rates: Rates | None
    ) -> None:
        """Every frame's size must be noted, in order; a dropped frame has no header."""
        self._sizes.append((index, bits, header, rates))

    def apply(self, estimates_until: int, sizes_until: int) -> None:
        while self._sizes and self._sizes[0][0] <= sizes_until:
            _, bits, header, rates = self._sizes.popleft()
            self._rate.note_size(bits)
            if header and not header.is_key and rates is not None:
                self._rates[header.context] = self._latest_rates = rates
        while self._estimates and self._estimates[0][0] <= estimates_until:
            index, bits = self._estimates.popleft()
            if index > sizes_until:
                self._rate.note_estimate(index, bits)

    def rates(self, header: FrameHeader) -> Rates | None:
        """What symbols are expected to cost in a frame."""
        return None if header.is_key else self._rates.get(header.context, self._latest_rates)
