"""How the kernels trade rate against distortion at a quantiser step."""

import math

from vp9gpu._control.presets import Preset
from vp9gpu._vp9.quantizer import coded_steps
from vp9gpu._vp9.records import const

# Lambda is in 1/16 squared error a bit, and steps are eight times an orthonormal transform's.
_LAMBDA_PER_SQUARED_STEP = 0.09 * 16 / 64
_LEAST_LAMBDA = 4
_MOST_LAMBDA = 1 << 19  # at 8 bits; keeps the kernels' products within their types
_LEVEL_LAMBDA_WEIGHT = 0.93
# A coded Hadamard coefficient costs this many bits, and more for each root of lambda in its size.
_MODEL_BITS = 2.5
_MODEL_SLOPE = 0.65


def quantizer_fields(qindex: int, step: int, bit_depth: int, preset: Preset) -> dict[str, object]:
    """A `Quantizer` record but for its segment, with lambda following `step`.

    Unlike a planner's, that is on the scale of the bit depth.
    Lossless frames must keep every level, whatever it costs.
    """
    extra_bits = bit_depth - 8
    lambda_ = max(round(_LAMBDA_PER_SQUARED_STEP * step * step), _LEAST_LAMBDA)
    lambda_ = min(lambda_, _MOST_LAMBDA << 2 * extra_bits)
    steps = coded_steps(qindex, bit_depth)
    # On the scale of the model's coefficients, squared.
    bit = 4 * lambda_ / (1 << 2 * max(bit_depth - const.MODEL_DEPTH, 0))
    return {
        "step": steps,
        "reciprocal": [-(-(1 << 32) // each) for each in steps],
        "rounding": [int(each * preset.rounding) for each in steps],
        "level_lambda": round(lambda_ * _LEVEL_LAMBDA_WEIGHT) if qindex else 0,
        "inverse_lambda": (1 << const.LAMBDA_SHIFT + extra_bits) // lambda_,
        "model_offset": round(_MODEL_BITS * bit),
        "model_slope": round(_MODEL_SLOPE * math.sqrt(bit)),
    }
