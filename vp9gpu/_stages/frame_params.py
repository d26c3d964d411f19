"""Writes a plan into the `FrameParams` record that kernels read."""

import functools
import math
import struct
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from vp9gpu._control.plan import FramePlan
from vp9gpu._control.presets import Preset, tools
from vp9gpu._vp9.geometry import Geometry
from vp9gpu._vp9.quantizer import AC_STEPS, DC_STEPS
from vp9gpu._vp9.records import const, record_dtype

_FRAME = record_dtype("FrameParams")
_OFFSETS = {name: field[1] for name, field in (_FRAME.fields or {}).items()}
_QUANTIZER = struct.Struct(f"{record_dtype('Quantizer').itemsize // 4}I")
_SCALARS = struct.Struct(f"{(_OFFSETS['rates'] - _OFFSETS['serial']) // 4}I")
_TOOLS_START, _SCALARS_START = _OFFSETS["tools"], _OFFSETS["serial"]
_RATES, _CLASSES = slice(_OFFSETS["rates"], _FRAME.itemsize), slice(_FRAME.itemsize, None)
_SERIALS = (1 << 28) - 1

# Lambda is in 1/16 squared error a bit, and steps are eight times an orthonormal transform's.
_LAMBDA_PER_SQUARED_STEP = 0.09 * 16 / 64
_LEAST_LAMBDA = 4
_MOST_LAMBDA = 1 << 19  # keeps the kernels' products within 32 bits
_LEVEL_LAMBDA_WEIGHT = 0.93
_ROUNDING = 0.37  # of a step
# A coded Hadamard coefficient costs this many bits, and this many more for each root of lambda.
_MODEL_BITS = 2.5
_MODEL_SLOPE = 0.83


def record_bytes(geometry: Geometry) -> int:
    return _FRAME.itemsize + geometry.sbs


class FrameKind(NamedTuple):
    """All of a plan that decides which kernels run, and with which tools."""

    is_key: bool
    is_lossless: bool
    has_intra: bool


FRAME_KINDS = tuple(map(FrameKind._make, product((False, True), repeat=3)))


def intra_layers(preset: Preset, kind: FrameKind) -> range:
    """Lossless frames have only 4x4 transforms."""
    if not kind.has_intra:
        return range(0)
    if kind.is_lossless:
        return range(const.INTRA_LAYERS - 1, const.INTRA_LAYERS)
    return range(const.INTRA_LAYERS) if kind.is_key else range(*preset.intra_layers)


@functools.lru_cache(maxsize=2048)
def _quantizer(qindex: int, step: int, segment: int) -> bytes:
    """A `Quantizer` record. Lossless frames must keep every level, whatever it costs."""
    lambda_ = min(max(round(_LAMBDA_PER_SQUARED_STEP * step * step), _LEAST_LAMBDA), _MOST_LAMBDA)
    dc, ac = DC_STEPS[qindex], AC_STEPS[qindex]
    bit = 4 * lambda_  # on the scale of the steps, squared
    return _QUANTIZER.pack(
        *(
            dc,
            ac,
            -(-(1 << 32) // dc),
            -(-(1 << 32) // ac),
            int(dc * _ROUNDING),
            int(ac * _ROUNDING),
        ),
        round(lambda_ * _LEVEL_LAMBDA_WEIGHT) if qindex else 0,
        (1 << 26) // lambda_,
        round(_MODEL_BITS * bit),
        round(_MODEL_SLOPE * math.sqrt(bit)),
        segment,
    )


class FrameRecord:
    """A view of pinned memory, which must not be filled again before its upload has finished."""

    def __init__(self, memory: NDArray[np.uint8], geometry: Geometry, preset: Preset) -> None:
        self.memory = memory
        self._bytes = memory.data
        self._preset = preset
        self._record = memory[: _FRAME.itemsize].view(_FRAME)
        self._record["geometry"] = geometry.record()
        self._no_classes = bytes(geometry.sbs)
        self._kinds: dict[tuple[bool, ...], tuple[FrameKind, bytes, range]] = {
            kind: (kind, self._tools_record(kind), intra_layers(preset, kind))
            for kind in FRAME_KINDS
        }

    def fill(self, plan: FramePlan, launch_count: int) -> FrameKind:
        header, role, out = plan.header, plan.role, self._bytes
        kind, record, layers = self._kinds[role.is_key, header.qindex == 0, plan.has_intra]
        for segment, qindex in enumerate(header.segment_qindex or (header.qindex,)):
            record += _quantizer(qindex, round(plan.steps[segment]) if qindex else 0, segment)
        out[_TOOLS_START : _TOOLS_START + len(record)] = record
        _SCALARS.pack_into(
            out,
            _SCALARS_START,
            launch_count % _SERIALS + 1,
            kind.is_key,
            kind.is_lossless,
            role.reference_mask,
            header.altref_sign_bias,
            plan.previous_mvs,
            *role.carried,
            layers.start,
            layers.stop,
            min(plan.static_threshold, 1 << 20),
            header.filter_level,
            header.sharpness,
        )
        out[_RATES] = plan.rates.data
        out[_CLASSES] = self._no_classes if plan.classes is None else plan.classes.data
        return kind

    def _tools_record(self, kind: FrameKind) -> bytes:
        """Intra blocks of key frames and lossless frames need every size."""
        settings = tools(self._preset)
        if kind.is_key:
            settings.update(intra_modes=const.INTRA_MODES, split_margin=(1 << 30,) * 2)
        if kind.is_key or kind.is_lossless:
            settings.update(decide_depth=const.DEPTHS - 1)
        record = np.zeros((), record_dtype("Tools"))
        for name, value in settings.items():
            record[name] = value
        return record.tobytes()
