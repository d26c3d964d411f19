"""A frame to be coded, and the `FrameParams` record that tells the kernels about it."""

import functools
from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple

from vp9gpu._control.lambdas import quantizer_fields
from vp9gpu._control.plan import FramePlan, Rates
from vp9gpu._control.presets import Preset, tools
from vp9gpu._native.writer import default_rates
from vp9gpu._opencl.queues import Event
from vp9gpu._stages.pictures import Picture
from vp9gpu._stages.results import Results
from vp9gpu._stages.workspace import BlankWorkspace, Workspace
from vp9gpu._vp9.records import const, field_offset, new_record

_NEVER_STOP_SPLITTING = 1 << 30
_MOST_STATIC_THRESHOLD = 1 << 20
_RATES, _SB_QUANTIZERS = (field_offset("FrameParams", name) for name in ("rates", "sb_quantizers"))


class FrameKind(NamedTuple):
    """All of a plan that decides which kernels run, and with which tools."""

    preset: Preset
    is_key: bool
    is_lossless: bool
    has_intra: bool

    @property
    def intra_layers(self) -> range:
        """Lossless frames have only 4x4 transforms."""
        if not self.has_intra:
            return range(0)
        if self.is_lossless:
            return range(const.INTRA_LAYERS - 1, const.INTRA_LAYERS)
        return range(const.INTRA_LAYERS) if self.is_key else range(*self.preset.intra_layers)


def frame_kinds(preset: Preset) -> list[FrameKind]:
    return [FrameKind(preset, *switches) for switches in product((False, True), repeat=3)]


def kind_of(plan: FramePlan) -> FrameKind:
    return _kind(plan.preset, plan.spec.is_key, plan.header.qindex == 0, plan.has_intra)


_kind = functools.cache(FrameKind)


@dataclass(slots=True, kw_only=True, eq=False)
class Job:
    """One frame's entry in a launch."""

    plan: FramePlan
    source: Picture
    original: Picture
    """The source before any filter."""
    filtered: Event | None
    """The end of that filter."""
    target: Picture
    references: list[Picture]
    workspace: Workspace
    previous: Workspace | BlankWorkspace
    """Of the frame whose vectors and matches this one builds on."""
    results: Results
    settled: Event | None = None
    """Once it is launched: the end of all that its results depend on."""
    finished: Event | None = None
    """And its last use of its pictures."""


def fill_kind(params: Any, kind: FrameKind) -> None:
    """Sets the fields that all frames of a kind share."""
    params.tools = _tools(kind)
    params.is_key, params.lossless = kind.is_key, kind.is_lossless
    layers = kind.intra_layers
    params.first_intra_layer, params.end_intra_layer = layers.start, layers.stop


def fill_params(params: Any, memory: memoryview, job: Job, serial: int, bit_depth: int) -> None:
    """Sets all but the kind. `memory` is the record's bytes."""
    plan = job.plan
    header = plan.header
    params.source, params.target = job.source.offset, job.target.offset
    params.references = [picture.offset for picture in job.references]
    params.original = job.original.offset
    _fill_proposals(params, job)
    params.geometry = job.workspace.geometry
    params.workspace, params.previous = job.workspace.record, job.previous.record
    qindices = header.segment_qindex or (header.qindex,)
    gain = 1 << bit_depth - 8 if header.qindex else 0
    params.quantizers = [
        _quantizer(qindices[segment], round(gain * step), bit_depth, segment, plan.preset)
        for segment, step in plan.quantizers
    ]
    params.serial = serial
    params.reference_mask = plan.spec.reference_mask
    params.altref_sign_bias = header.altref_sign_bias
    params.previous_mvs = plan.use_prev_frame_mvs
    params.previous_reference = plan.previous_references
    params.static_threshold = min(plan.static_threshold, _MOST_STATIC_THRESHOLD)
    params.filter_level, params.sharpness = header.filter_level, header.sharpness
    rates = _default_rates(plan.spec.is_key) if plan.rates is None else plan.rates
    memory[_RATES : _RATES + len(rates)] = rates
    superblocks = job.workspace.geometry.sbs
    indices = bytes(superblocks) if plan.quantizer_map is None else plan.quantizer_map.data
    memory[_SB_QUANTIZERS : _SB_QUANTIZERS + len(indices)] = indices


def _fill_proposals(params: Any, job: Job) -> None:
    """Each reference's search starts from the field whose distance is nearest to its own."""
    fields, references = job.original.motion, job.plan.spec.references
    if not job.plan.scales_proposals and len(fields) == 1:
        params.proposals = [*fields.values()] * len(references)
        params.proposal_scales = [1 << const.PROPOSAL_SCALE_SHIFT] * len(references)
        return
    distances = [each.distance for each in references]
    nearest, scales = _nearest_fields((*fields,), (*distances,), job.plan.scales_proposals)
    params.proposals, params.proposal_scales = [fields[each] for each in nearest], scales


@functools.lru_cache(maxsize=4096)
def _nearest_fields(
    fields: tuple[int, ...], distances: tuple[int, ...], is_scaled: bool
) -> tuple[list[int], list[int]]:
    """For each reference's distance: its field's, and the scale from that."""
    found, scales = [], []
    for distance in distances:
        nearest = min(fields, key=lambda own: (own * distance < 0, abs(own - distance)))
        scale = distance / nearest if is_scaled else 1
        found.append(nearest)
        scales.append(round(scale * (1 << const.PROPOSAL_SCALE_SHIFT)))
    return found, scales


@functools.lru_cache(maxsize=16384)
def _quantizer(qindex: int, step: int, bit_depth: int, segment: int, preset: Preset) -> Any:
    fields = quantizer_fields(qindex, step, bit_depth, preset)
    return new_record("Quantizer", fields | {"segment": segment})


@functools.cache
def _default_rates(is_key: bool) -> Rates:
    return memoryview(default_rates(is_key).tobytes())


@functools.cache
def _tools(kind: FrameKind) -> Any:
    """Intra blocks of key frames and lossless frames need every size."""
    fields = dict(tools(kind.preset))
    if kind.is_key:
        fields.update(intra_modes=const.INTRA_MODES, split_margin=(_NEVER_STOP_SPLITTING,) * 2)
    if kind.is_key or kind.is_lossless:
        fields.update(decide_depth=const.DEPTHS - 1)
    if kind.is_lossless:
        fields.update(filter_search=False, level_passes=1)
    return new_record("Tools", fields)
