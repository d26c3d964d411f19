"""Plans each frame as it comes, from the pattern, the cuts, rate control and the segments."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from vp9gpu._config import Config, is_steered
from vp9gpu._control.aq import SEGMENT_RATIOS, AdaptiveQuantization
from vp9gpu._control.exact import exp2
from vp9gpu._control.feedback import Feedback
from vp9gpu._control.headers import frame_header
from vp9gpu._control.live_gop import LiveGop
from vp9gpu._control.plan import Difficulty, FramePlan, Quantizer
from vp9gpu._control.presets import Preset
from vp9gpu._control.rate.live import Choice, RateControl, RateFrame
from vp9gpu._control.rate.model import Complexity
from vp9gpu._control.rate.recode import recode_choice
from vp9gpu._control.scene_cuts import SceneCuts, is_key_due

# Ratios to the base step. An anchor's falls further with the life of coding errors.
_KEY_RATIO = 0.43
_ANCHOR_RATIO = 0.78
_LASTING_BOOST = 0.18
_LASTING_LAMBDA = 0.1  # the same for the rise of other frames' lambda step
_SERIAL_FRAMES = 4  # after a change of scene, each frame waits for the size of the one before
_SERIAL_FRAMES_AT_NEW_RATE = 2
_GOLDEN_FRAMES = 16  # for which GOLDEN is offered, from a scene's start or a frame that used it
_NOISE_FLOOR = 0.15  # a sample: even a still picture costs something


@dataclass(slots=True)
class Draft:
    """A frame between `begin` and `commit`."""

    frame: RateFrame
    difficulty: Difficulty
    choice: Choice
    is_unlike_recent: bool
    """Whether it opens a scene, or is much harder than the frames before."""
    needs_measuring: bool
    """Whether the writer must measure it for `accepts`."""
    needs_all_sizes: bool
    """Whether `plan` must wait for the true sizes of all earlier frames."""
    attempts: int = 0
    bits: int | None = None


class LivePlanner:
    """For each frame: `apply_feedback`, `begin`, `plan` (until `accepts`, if it needs measuring),
    and `commit`."""

    def __init__(self, preset: Preset, config: Config, samples: NDArray[np.int64]) -> None:
        self._preset = preset
        self._config = config
        self._samples = int(samples.sum())
        self._gop = LiveGop(preset, config)
        self._cuts = SceneCuts(self._samples)
        self._aq = AdaptiveQuantization(samples)
        self._rate = RateControl(config, self._gop.period)
        self.slots = self._gop.slots
        self.feedback = Feedback(self._rate, preset.least_golden_share)
        self._last_key = self._since_scene = 0
        self._anchor_ratio = _ANCHOR_RATIO
        self._lambda_ratio = 1.0
        self._last_base = 0.0
        self._has_dropped = False

    def configure(self, config: Config) -> None:
        self._config = config
        self._gop.configure(config)
        self._rate.configure(config)
        if self._rate.has_jumped:
            self._since_scene = min(self._since_scene, _SERIAL_FRAMES - _SERIAL_FRAMES_AT_NEW_RATE)

    def forgive_past_bits(self) -> None:
        """For a caller that throws away the packets so far."""
        self._rate.forgive_past_bits()

    def apply_feedback(self, index: int) -> None:
        """It needs all that the fixed delays call for, but not the frame itself."""
        self.feedback.apply(index - self._preset.estimate_delay, index - self._preset.size_delay)

    def begin(
        self, index: int, seconds: float, wants_key: bool, difficulty: Difficulty
    ) -> Draft | None:
        """None drops the frame."""
        rate = self._rate
        is_cut = self._cuts.is_cut(difficulty)
        is_key = wants_key or is_key_due(self._config, index - self._last_key, is_cut)
        self._has_dropped = not is_key and not self._has_dropped and rate.wants_drop()
        if is_cut or index == 0:
            self._since_scene = 0
            self._aq.forget()
            rate.open_scene()
        if self._has_dropped:
            rate.commit_drop(index, seconds)
            return None

        frame = self._rate_frame(index, seconds, is_key, difficulty)
        choice = rate.choose(frame)
        is_unlike_recent = frame.opens_scene or rate.is_much_harder(frame.complexity)
        has_rate = rate.has_level or is_steered(self._config)
        needs_measuring = choice.may_pass_cap or (has_rate and is_unlike_recent)
        return Draft(
            frame=frame,
            difficulty=difficulty,
            choice=choice,
            is_unlike_recent=is_unlike_recent,
            needs_measuring=needs_measuring,
            needs_all_sizes=needs_measuring or (has_rate and self._since_scene < _SERIAL_FRAMES),
        )

    def _rate_frame(
        self, index: int, seconds: float, is_key: bool, difficulty: Difficulty
    ) -> RateFrame:
        """A scene's first frame is often capped, so its second is an anchor too."""
        opens_scene = is_key or self._gop.since_key == 1 or self._since_scene <= 1
        if opens_scene:
            self._gop.restart_pattern()
        golden_idle = min(self._since_scene, index - self.feedback.golden_used_at)
        spec = self._gop.spec(index, is_key, wants_golden=golden_idle < _GOLDEN_FRAMES)
        if spec.is_anchor:
            if self._since_scene:
                self._aq.update(difficulty, self._last_base)
            self._anchor_ratio = _ANCHOR_RATIO * exp2(-_LASTING_BOOST * self._aq.mean_octaves)
            self._lambda_ratio = (
                1 if self._rate.is_fixed else exp2(_LASTING_LAMBDA * self._aq.mean_octaves)
            )
        return RateFrame(
            spec=spec,
            complexity=Complexity(
                new=difficulty.best + _NOISE_FLOOR * self._samples,
                inherited=difficulty.intra - difficulty.best,
            ),
            seconds=seconds,
            ratio=_KEY_RATIO if is_key else self._anchor_ratio if spec.is_anchor else 1,
            anchor_ratio=self._anchor_ratio,
            opens_scene=opens_scene,
        )

    def plan(self, draft: Draft) -> FramePlan:
        spec, gop, config = draft.frame.spec, self._gop, self._config
        if draft.needs_all_sizes and not draft.attempts:
            self.feedback.apply(spec.display_index, spec.display_index)
            draft.choice = self._rate.choose(draft.frame)
            draft.needs_measuring |= draft.choice.may_pass_cap
        step, segment_map = draft.choice.step, self._segment_map(draft)
        steps = () if segment_map is None else tuple(step * ratio for ratio in SEGMENT_RATIOS)
        header = frame_header(
            spec,
            replace(config, max_q=63) if self._rate.passes_max_q(draft.choice) else config,
            step,
            steps,
            context=spec.level,
            altref_sign_bias=gop.has_compound,
            error_resilient=gop.is_error_resilient,
        )
        ratio = 1 if spec.is_anchor else self._lambda_ratio
        has_intra = (
            (spec.is_anchor and self._preset.live_anchor_intra)
            or draft.is_unlike_recent
            or draft.difficulty.intra_gain >= self._preset.least_intra_gain
        )
        return FramePlan(
            spec=spec,
            header=header,
            preset=self._preset,
            quantizers=[Quantizer(i, ratio * own) for i, own in enumerate(steps or (step,))],
            quantizer_map=segment_map,
            rates=self.feedback.rates(header),
            has_intra=has_intra,
            use_prev_frame_mvs=not spec.is_key and not gop.is_error_resilient,
            previous_references=gop.previous_references(spec),
            static_threshold=config.static_threshold,
        )

    def _segment_map(self, draft: Draft) -> NDArray[np.uint8] | None:
        mode, spec = self._config.aq_mode, draft.frame.spec
        if mode == 0 or self._rate.is_fixed or (spec.is_key and mode != 1):
            return None
        if mode == 1:
            return self._aq.variance_map(draft.difficulty)
        if mode == 3:
            return self._aq.cyclic_refresh_map(self._gop.since_key)
        return self._aq.lasting_map() if spec.is_anchor else None

    def accepts(self, draft: Draft, bits: int) -> bool:
        """Judges the size of the last plan. If it fails, `plan` gives the one to recode with."""
        draft.attempts += 1
        draft.bits = bits
        is_new_scene = draft.frame.opens_scene and self._since_scene <= 1
        better = recode_choice(
            self._rate, draft.frame, draft.choice, bits, draft.attempts, is_new_scene
        )
        draft.choice = better or draft.choice
        return better is None

    def commit(self, draft: Draft) -> None:
        spec = draft.frame.spec
        self._rate.commit(draft.frame, draft.choice, draft.bits)
        self._gop.advance(spec)
        self._last_base = draft.choice.base
        self._since_scene += 1
        if spec.is_key:
            self._last_key = spec.display_index
