"""Turns what is known about a frame into its plan.

Feedback is applied with fixed delays, whenever it arrives, so that timing never changes the bytes.
"""

from collections import deque

import numpy as np
from numpy.typing import NDArray

from vp9gpu._config import COLOR_SPACES, Config
from vp9gpu._control.exact import exp2
from vp9gpu._control.importance import CLASS_RATIOS, Importance
from vp9gpu._control.model import Load
from vp9gpu._control.plan import Difficulty, FramePlan
from vp9gpu._control.presets import Preset
from vp9gpu._control.rate import RateControl, Situation
from vp9gpu._control.structure import Structure
from vp9gpu._native.writer import default_rates
from vp9gpu._vp9.frame_header import FrameHeader
from vp9gpu._vp9.quantizer import AC_STEPS, lossy_qindex, qindex_of

ESTIMATE_DELAY = 2
"""Frame N is planned with the device's size estimates of frames up to N minus this."""

# Ratios to the base step. An anchor's falls further with the life of coding errors.
_KEY_RATIO = 0.43
_ANCHOR_RATIO = 0.78
_LASTING_BOOST = 0.18
_CAREFUL_FRAMES = 4  # after a change of scene, each frame waits for the size of the one before
_OPENING_TRIALS = 3
_NOISE_FLOOR = 0.15  # a sample: even a still picture costs something
_CUT_MARGIN = 2.0  # a sample: by how much motion must fail at a cut, which a fade does not reach
_FILTER_LEVELS = [min(int(2.8 + 0.064 * step), 63) for step in AC_STEPS]

Rates = NDArray[np.uint8]


class Planner:
    """For each frame: `begin`, `plan` (until `accepts`, if it `needs_trial`), and `commit`."""

    def __init__(self, preset: Preset, config: Config, samples: NDArray[np.int64]) -> None:
        self._preset = preset
        self._structure = Structure(preset, config)
        self._rate = RateControl(config, self._structure.period)
        self._importance = Importance(samples)
        self._samples = int(samples.sum())
        self._key_rates = np.frombuffer(default_rates(True), np.uint8)
        self._latest_rates = np.frombuffer(default_rates(False), np.uint8)
        self._rates: dict[int, Rates] = {}  # by frame context
        self._estimates: deque[tuple[int, int]] = deque()
        self._sizes: deque[tuple[int, int, FrameHeader | None, Rates | None]] = deque()
        self._last_key = 0
        self._since_scene = 0
        self._recent_moved = 0.0
        self._anchor_ratio = _ANCHOR_RATIO
        self.is_dropped = self.needs_trial = False
        self.configure(config)

    def configure(self, config: Config) -> None:
        self._config = config
        self._bounds = (lossy_qindex(config.min_q), lossy_qindex(config.max_q))
        self._colour = (COLOR_SPACES.index(config.color_space), config.color_range == "full")
        self._rate.configure(config)
        if self._rate.is_upset:
            self._since_scene = min(self._since_scene, 2)

    def forgive_past_bits(self) -> None:
        """For a caller that throws away the packets so far."""
        self._rate.buffer.reset_to_goal()

    def note_estimate(self, number: int, bits: int) -> None:
        self._estimates.append((number, bits))

    def note_size(
        self, number: int, bits: int, header: FrameHeader | None, rates: Rates | None
    ) -> None:
        """Every frame's size must be noted, in order; a dropped frame has no header."""
        self._sizes.append((number, bits, header, rates))

    def _apply_feedback(self, estimates_until: int, sizes_until: int) -> None:
        while self._sizes and self._sizes[0][0] <= sizes_until:
            _, bits, header, rates = self._sizes.popleft()
            self._rate.note_size(bits)
            if header and not header.is_key and rates is not None:
                self._rates[header.context] = self._latest_rates = rates
        while self._estimates and self._estimates[0][0] <= estimates_until:
            number, bits = self._estimates.popleft()
            if number > sizes_until:
                self._rate.note_estimate(number, bits)

    def begin(self, number: int, seconds: float, wants_key: bool, difficulty: Difficulty) -> bool:
        """Needs the feedback that the fixed delays call for. Returns whether the frame needs the
        true sizes of all earlier frames too, before `plan`."""
        rate = self._rate
        self._apply_feedback(number - ESTIMATE_DELAY, number - self._preset.size_delay)
        self._number, self._seconds, self._difficulty = number, seconds, difficulty
        self._trial_bits: list[int] = []
        is_cut = self._is_cut(difficulty)
        is_key = wants_key or self._is_key_due(is_cut)
        self.is_dropped = not is_key and not self.is_dropped and rate.wants_drop()
        if is_cut or number == 0:
            self._since_scene = 0
            self._importance.forget()
            rate.open_scene()
        if self.is_dropped:
            return False

        load = Load(
            difficulty.best + _NOISE_FLOOR * self._samples, difficulty.intra - difficulty.best
        )
        self._frame = frame = self._situation(load, is_key)
        self._choice = choice = rate.choose(frame)
        self._is_unusual = frame.opens_scene or rate.is_surprising(load)
        has_rate = not rate.is_fixed and self._config.rate_control != "q"
        self.needs_trial = choice.is_risky or (has_rate and self._is_unusual)
        self._is_careful = self.needs_trial or (has_rate and self._since_scene < _CAREFUL_FRAMES)
        return self._is_careful

    def _is_cut(self, difficulty: Difficulty) -> bool:
        recent, self._recent_moved = (
            self._recent_moved,
            max(difficulty.moved, 0.7 * self._recent_moved),
        )
        return difficulty.moved > max(
            0.8 * difficulty.intra + _CUT_MARGIN * self._samples, 2.5 * recent
        )

    def _is_key_due(self, is_cut: bool) -> bool:
        config, distance = self._config, self._number - self._last_key
        if distance == 0 or config.keyframe_max_distance is None:
            return distance == 0
        return distance >= config.keyframe_max_distance or (
            is_cut and distance >= max(config.keyframe_min_distance, 2)
        )

    def _situation(self, load: Load, is_key: bool) -> Situation:
        """A scene's first frame is often capped, so its second is an anchor too."""
        structure = self._structure
        opens_scene = is_key or structure.since_key == 1 or self._since_scene <= 1
        if opens_scene:
            structure.restart_pattern()
        role = structure.role(is_key)
        if role.is_anchor:
            if self._since_scene:
                self._importance.update(self._difficulty, self._choice.base)
            self._anchor_ratio = _ANCHOR_RATIO * exp2(
                -_LASTING_BOOST * self._importance.mean_octaves
            )
        ratio = _KEY_RATIO if is_key else self._anchor_ratio if role.is_anchor else 1
        return Situation(role, load, self._seconds, ratio, self._anchor_ratio, opens_scene)

    def plan(self) -> FramePlan:
        if self._is_careful and not self._trial_bits:
            self._apply_feedback(self._number, self._number)
            self._choice = self._rate.choose(self._frame)
            self.needs_trial |= self._choice.is_risky
        config, structure, role, step = (
            self._config,
            self._structure,
            self._frame.role,
            self._choice.step,
        )
        qindex = 0 if config.lossless else qindex_of(step, *self._bounds)
        classes = self._classes()
        steps = (step,) if classes is None else tuple(step * ratio for ratio in CLASS_RATIOS)
        segments = () if classes is None else tuple(qindex_of(own, *self._bounds) for own in steps)
        context = 0 if role.is_anchor else 1
        header = FrameHeader(
            is_key=role.is_key,
            qindex=qindex,
            filter_level=_FILTER_LEVELS[qindex] if qindex else 0,
            sharpness=config.sharpness,
            reference_slots=role.reference_slots,
            refresh_mask=1 << role.refreshed_slot,
            altref_sign_bias=structure.has_compound,
            context=context,
            error_resilient=structure.is_error_resilient,
            frame_parallel=config.frame_parallel,
            segment_qindex=segments,
            color_space=self._colour[0],
            full_range=self._colour[1],
        )
        return FramePlan(
            role=role,
            header=header,
            steps=steps,
            classes=classes,
            rates=self._key_rates if role.is_key else self._rates.get(context, self._latest_rates),
            has_intra=self._preset.intra_everywhere or role.is_anchor or self._is_unusual,
            previous_mvs=not role.is_key and not structure.is_error_resilient,
            static_threshold=config.static_threshold,
        )

    def _classes(self) -> NDArray[np.uint8] | None:
        mode, role = self._config.aq_mode, self._frame.role
        if mode == 0 or self._rate.is_fixed or (role.is_key and mode != 1):
            return None
        if mode == 1:
            return self._importance.flatness_classes(self._difficulty)
        if mode == 3:
            return self._importance.refresh_classes(self._structure.since_key)
        return self._importance.lasting_classes() if role.is_anchor else None

    def accepts(self, bits: int) -> bool:
        """Judges a trial of the last plan. If it fails, `plan` gives the next to try."""
        tried, frame = self._choice, self._frame
        self._trial_bits.append(bits)
        trials = len(self._trial_bits)
        self._rate.learn(frame, tried, bits)
        better = self._rate.choose(frame)
        change = better.step / tried.step
        if bits > tried.cap_bits:
            least = 1.04 if trials <= _OPENING_TRIALS else 1.5 * trials
            coarser = self._rate.coarsened(frame, tried, max(change, least))
            self._choice = coarser or tried
            return coarser is None
        is_new_scene = frame.opens_scene and self._since_scene <= 1
        if not is_new_scene or trials >= _OPENING_TRIALS or 0.88 < change < 1.25:
            return True
        self._choice = better
        return False

    def commit(self) -> None:
        if self.is_dropped:
            self._rate.commit_drop(self._number, self._seconds)
            return
        bits = self._trial_bits[-1] if self._trial_bits else None
        self._rate.commit(self._number, self._frame, self._choice, bits)
        self._structure.advance(self._frame.role)
        self._since_scene += 1
        if self._frame.role.is_key:
            self._last_key = self._number
