"""Whether a frame that has been measured is coded again, and with which step."""

from vp9gpu._control.rate.live import Choice, RateControl, RateFrame

_SCENE_ATTEMPTS = 3  # to bring the first frames of a scene near their budget
_NEAR_ENOUGH = (0.88, 1.25)  # of the better step to the one measured
# Over its cap, a frame's step grows at least by the first, and later by the second times the
# number of its attempts.
_LEAST_GROWTH = 1.04
_LATE_GROWTH = 1.5


def recode_choice(
    rate: RateControl,
    frame: RateFrame,
    measured: Choice,
    bits: int,
    attempts: int,
    is_new_scene: bool,
) -> Choice | None:
    """None accepts the frame. Either way, rate control learns from its size."""
    rate.learn(frame, measured, bits)
    better = rate.choose(frame)
    change = better.step / measured.step
    if bits > measured.cap_bits:
        least = _LEAST_GROWTH if attempts <= _SCENE_ATTEMPTS else _LATE_GROWTH * attempts
        return rate.coarsened(frame, measured, bits, max(change, least))
    is_near = _NEAR_ENOUGH[0] < change < _NEAR_ENOUGH[1]
    return better if is_new_scene and attempts < _SCENE_ATTEMPTS and not is_near else None
