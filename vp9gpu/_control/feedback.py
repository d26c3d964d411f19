"""What coded frames teach. It is applied with fixed delays, so timing never changes the bytes."""

from collections import deque
from collections.abc import Sequence

from vp9gpu._control.plan import Rates
from vp9gpu._control.rate.live import RateControl
from vp9gpu._vp9.frame_header import FrameHeader
from vp9gpu._vp9.records import const


class Feedback:
    """Frames are known by their display index."""

    def __init__(self, rate: RateControl, least_golden_share: float) -> None:
        self._rate, self._least_golden_share = rate, least_golden_share
        self._estimates: deque[tuple[int, int]] = deque()
        self._sizes: deque[tuple[int, int, FrameHeader | None, Rates | None, bool]] = deque()
        self._rates: dict[int, Rates] = {}  # by frame context
        self._latest_rates: Rates | None = None
        self.golden_used_at = 0
        """The latest frame in which at least that share of the blocks chose GOLDEN."""

    def note_estimate(self, index: int, bits: int) -> None:
        self._estimates.append((index, bits))

    def note_size(
        self,
        index: int,
        bits: int,
        header: FrameHeader,
        rates: Rates | None,
        references: Sequence[int],
    ) -> None:
        """Every frame's size or drop must be noted, in order. `references` counts its blocks."""
        golden = references[const.REF_GOLDEN] + references[const.REF_GOLDEN_ALTREF]
        uses_golden = golden >= self._least_golden_share * sum(references)
        self._sizes.append((index, bits, header, rates, uses_golden))

    def note_drop(self, index: int) -> None:
        self._sizes.append((index, 0, None, None, False))

    def apply(self, estimates_until: int, sizes_until: int) -> None:
        while self._sizes and self._sizes[0][0] <= sizes_until:
            index, bits, header, rates, uses_golden = self._sizes.popleft()
            self._rate.note_size(bits)
            if header and not header.is_key and rates is not None:
                self._rates[header.context] = self._latest_rates = rates
            if uses_golden:
                self.golden_used_at = index
        while self._estimates and self._estimates[0][0] <= estimates_until:
            index, bits = self._estimates.popleft()
            if index > sizes_until:
                self._rate.note_estimate(index, bits)

    def rates(self, header: FrameHeader) -> Rates | None:
        """What symbols are expected to cost in a frame."""
        return None if header.is_key else self._rates.get(header.context, self._latest_rates)
