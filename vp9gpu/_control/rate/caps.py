"""The limits on packets that hold hidden frames too: a buffer, a level, and the config's caps."""

import functools
import math
from collections.abc import Mapping
from dataclasses import dataclass

from vp9gpu._config import Config, is_fixed, pixel_format_of
from vp9gpu._control.lookahead.groups import SeenFrame
from vp9gpu._control.lookahead.plan import GroupFrame
from vp9gpu._control.rate.buffer import Buffer
from vp9gpu._control.rate.limits import Allowance, rate_limits
from vp9gpu._vp9.quantizer import LARGEST_STEP, MAX_QINDEX, lossy_qindex, step_of
from vp9gpu._vp9.superframe import index_bytes, show_existing_frame

COARSEST_STEP = 2.5 * LARGEST_STEP
"""Past the coarsest quantiser, steps up to this still raise lambda."""

_SAVINGS_SHARE = 0.9  # of a buffer or an allowance, that one packet may take
# Of the room in its packet, the most that a frame is planned to take, and may really take.
_SHOWN_SHARES = (0.85, 1.0)
_HIDDEN_SHARES = (0.65, 0.85)
_EMPTY_FRAME_BITS = 256  # kept back for each frame that may follow a hidden one in its packet
# The most that a superframe's index takes, and for each of its frames.
_INDEX_BITS = 16
_SIZE_BITS = 32


def step_range(config: Config) -> tuple[float, float]:
    depth = pixel_format_of(config).bit_depth
    return _step_range(config.min_q, config.max_q, depth, is_fixed(config))


@functools.cache
def _step_range(min_q: int, max_q: int, depth: int, fixed: bool) -> tuple[float, float]:
    least, most = step_of(min_q, depth), step_of(max_q, depth)
    has_headroom = lossy_qindex(max_q) == MAX_QINDEX and not fixed
    return least, COARSEST_STEP if has_headroom else most


def has_cap(config: Config, is_key: bool) -> bool:
    is_capped = config.rate_control == "cbr" or _cap_pct(config, is_key) > 0
    return (is_capped and not is_fixed(config)) or rate_limits(config) is not None


def _cap_pct(config: Config, is_key: bool) -> int:
    return config.max_intra_rate_pct if is_key else config.max_inter_rate_pct


@dataclass(slots=True)
class Cap:
    """One limit on the next packet. `spend` follows it through the frames, by their forecasts."""

    bits: float
    """What there is to spend."""
    share: float
    gain: float
    """With each packet."""
    most: float
    most_step: float
    """How far the step may rise to keep it."""
    frame_bits: float = math.inf
    used: float = 0

    def room(self, frame: GroupFrame) -> tuple[float, float]:
        """The size to plan a frame for at most, and the size that it must not pass."""
        is_shown = frame.spec.is_shown
        index = 0 if is_shown and not self.used else _INDEX_BITS + _SIZE_BITS
        reserve = 0 if is_shown else frame.height * _EMPTY_FRAME_BITS
        room = self.share * self.bits - self.used - index - reserve
        aim, cap = _SHOWN_SHARES if is_shown else _HIDDEN_SHARES
        return min(aim * room, _SHOWN_SHARES[0] * self.frame_bits), min(cap * room, self.frame_bits)

    def spend(self, frame: GroupFrame, bits: float) -> None:
        self.used += bits
        if frame.spec.is_shown:
            gained = self.gain * (1 + len(frame.then_shown))
            self.bits, self.used = min(self.bits - self.used + gained, self.most), 0
        else:
            self.used += _SIZE_BITS


def _index_bits(packet: list[int]) -> int:
    return 8 * index_bytes(len(packet), max(packet) // 8)


class Delivery:
    """Takes true sizes in coding order, and follows the packets that they make."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self.buffer = Buffer(config)
        self.allowance = self._new_allowance()
        self._packet: list[int] = []  # the bits of the next one's frames so far
        self._show_existing_bits = 8 * len(show_existing_frame(0, pixel_format_of(config).profile))

    def _new_allowance(self) -> Allowance | None:
        limits = rate_limits(self._config)
        return Allowance(limits, float(1 / self._config.fps)) if limits else None

    def forgive_past_bits(self) -> None:
        self.buffer.reset_to_goal()
        self.allowance = self._new_allowance()

    def caps(self, seen: SeenFrame, is_key: bool) -> list[Cap]:
        """On the next packet, which shows the frame `seen`."""
        config, buffer, caps = seen.config, self.buffer, []
        self._configure(config)
        most_step, gain = step_range(config)[1], buffer.bit_rate * seen.seconds
        if config.rate_control == "cbr":
            caps.append(
                Cap(buffer.level + gain, _SAVINGS_SHARE, gain, buffer.size + gain, most_step)
            )
        if percent := _cap_pct(config, is_key):
            most = buffer.bit_rate / float(config.fps) * percent / 100
            caps.append(Cap(most, 1, most, most, most_step))
        if allowance := self.allowance:
            limits, room = allowance.limits, allowance.room(seen.seconds)
            gain = limits.gain(seen.seconds)
            caps.append(
                Cap(room, _SAVINGS_SHARE, gain, math.inf, COARSEST_STEP, limits.max_frame_bits)
            )
        for cap in caps:
            cap.used = sum(self._packet) + _SIZE_BITS * len(self._packet)
        return caps

    def add(self, frame: GroupFrame, bits: int, seen: Mapping[int, SeenFrame]) -> None:
        self._packet.append(bits)
        if not frame.spec.is_shown:
            return
        packet, self._packet = self._packet, []
        self._deliver(
            frame.spec.display_index, sum(packet) + _index_bits(packet), max(packet), seen
        )
        for index, _ in frame.then_shown:
            self._deliver(index, self._show_existing_bits, 0, seen)

    def with_framing(self, frame: GroupFrame, bits: int) -> int:
        """The next frame's bits, with the index that it ends and the packets that show others."""
        if not frame.spec.is_shown:
            return bits
        shows = self._show_existing_bits * len(frame.then_shown)
        return bits + _index_bits([*self._packet, bits]) + shows

    def _deliver(self, index: int, bits: int, largest: int, seen: Mapping[int, SeenFrame]) -> None:
        self._configure(seen[index].config)
        entry = self.buffer.add(seen[index].seconds, bits)
        self.buffer.settle_oldest()
        if self.allowance:
            self.allowance.add(seen[index].seconds, entry)
            self.allowance.settle(entry, index, largest)

    def _configure(self, config: Config) -> None:
        if config is not self._config:
            self._config = config
            self.buffer.configure(config)
