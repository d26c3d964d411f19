"""The launches that code a frame, in order, from the motion search to the loop filter."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import pyopencl as cl

from vp9gpu._control.presets import Preset
from vp9gpu._opencl.launches import Launch, Launcher, Series
from vp9gpu._opencl.runtime import Runtime, device_buffer
from vp9gpu._stages import schedules
from vp9gpu._stages.frame_params import FrameKind, frame_kinds
from vp9gpu._stages.program import lookahead_program, scans
from vp9gpu._stages.schedules import Coverage
from vp9gpu._vp9.pixel_format import PixelFormat
from vp9gpu._vp9.records import const
from vp9gpu._vp9.superblock import superblock_counts


class _Kernel(NamedTuple):
    """The shape of its work-groups, and which program holds it."""

    width: int
    height: int = 1
    is_for_lookahead: bool = False


_KERNELS = {
    "search": _Kernel(const.SEARCH_GROUP),
    "trial_motions": _Kernel(const.AREA_SIZE),
    "trial_finalists": _Kernel(const.AREA_SIZE, is_for_lookahead=True),
    "intra_search": _Kernel(const.INTRA_GROUP),
    "trial_intra": _Kernel(const.AREA_SIZE),
    "decide": _Kernel(const.DECIDE_GROUP),
    "prepare_intra": _Kernel(const.UNITS_PER_SB, is_for_lookahead=True),
    "decide_intra": _Kernel(const.AREA_SIZE, const.INTRA_ROWS, is_for_lookahead=True),
    "predict": _Kernel(const.PREDICT_GROUP),
    "trial_blocks": _Kernel(const.AREA_SIZE),
    "reconstruct_inter": _Kernel(const.AREA_SIZE),
    "reconstruct_intra": _Kernel(const.AREA_SIZE),
    "settle": _Kernel(const.UNITS_PER_SB),
    "try_filter_levels": _Kernel(const.LEVEL_GROUP),
    "choose_filter_level": _Kernel(1),
    "loop_filter": _Kernel(const.FILTER_GROUP),
    "loop_filter_round": _Kernel(const.FILTER_GROUP),
    "loop_filter_step": _Kernel(const.FILTER_GROUP),
    "extend_borders": _Kernel(const.BORDER_GROUP),
    "measure_error": _Kernel(const.MEASURE_GROUP),
}
_INTRA_ROUNDS = 8
_FILTER_ROUNDS = 5  # which finish a frame in which every line has a gap
_INTRA_SUPERBLOCKS = 2048  # of a frame in one launch of `decide_intra`, for a desktop's watchdog


class CodingLaunches:
    """Every kernel takes the table of jobs, and then the arena."""

    def __init__(
        self,
        runtime: Runtime,
        launcher: Launcher,
        jobs: cl.Buffer,
        arena: cl.Buffer,
        coverage: Coverage,
        pixel_format: PixelFormat,
        presets: Sequence[Preset],
    ) -> None:
        self._runtime, self._launcher, self._shared = runtime, launcher, (jobs, arena)
        self.coverage, self._pixel_format = coverage, pixel_format
        self._counts = superblock_counts(pixel_format)
        self._scans = device_buffer(runtime, scans())
        self._prepared: dict[tuple[object, ...], Launch] = {}
        self._intra = schedules.intra_schedule(coverage, pixel_format)
        self._intra_order = device_buffer(runtime, self._intra.order)
        self._phase_lists: dict[int, list[tuple[int, cl.Buffer, int]]] = {}
        kinds = [kind for each in presets for kind in frame_kinds(each)]
        self.codings = {kind: Series(self._coding(kind)) for kind in kinds}
        """For each kind of frame, the launches from its search until it can be packed."""
        borders = self._launch("extend_borders", self._border_groups(), const.PLANES)
        self.finish_lossy = Series([*self._loop_filter(), borders])
        self.finish_lossless = Series([borders])
        self.measure_error = self._launch("measure_error", coverage.sbs, const.PLANES)

    def _launch(self, name: str, groups: int, layers: int, *arguments: Any) -> Launch:
        key = (name, groups, layers, *arguments)
        if key not in self._prepared:
            kernel, launcher = _KERNELS[name], self._launcher
            if kernel.is_for_lookahead:
                launcher = launcher.of(lookahead_program(self._runtime, self._pixel_format))
            self._prepared[key] = launcher.prepare(
                name, (kernel.width, kernel.height), (groups, layers), *self._shared, *arguments
            )
        return self._prepared[key]

    def _coding(self, kind: FrameKind) -> list[Launch]:
        preset, sbs = kind.preset, self.coverage.sbs
        intra_decision = []
        if preset.intra_phases and kind.has_intra and not kind.is_lossless:
            intra_decision = self._intra_decision(preset.intra_phases)
        launches = [] if kind.is_key else [self._launch("search", sbs, preset.references)]
        needs_model = not (kind.is_key and intra_decision)
        iterations = preset.iterations if needs_model else 1
        for iteration in range(iterations):
            if needs_model:
                launches += self._modelled_decision(kind, iteration)
            launches += [] if kind.is_key else self._inter_reconstruction(kind.is_lossless)
            launches += intra_decision if iteration == iterations - 1 else []
            launches += self._intra_reconstruction(iteration) if kind.has_intra else []
        launches.append(self._launch("settle", self.coverage.sbs, 1))
        if kind.preset.filter_search and not kind.is_lossless:
            launches.append(self._launch("try_filter_levels", self.coverage.sbs, 1))
            launches.append(self._launch("choose_filter_level", 1, 1))
        return launches

    def _modelled_decision(self, kind: FrameKind, iteration: int) -> list[Launch]:
        preset, launches = kind.preset, self._intra_search(kind, int(iteration > 0))
        for own_pass in range(1 if kind.is_key or iteration else preset.passes):
            is_later = int(iteration + own_pass > 0)
            launches += [] if kind.is_key else self._motion_trials(preset, is_later)
            launches += [
                self._launch("decide", count, 1, order, first, phase, is_later)
                for phase, (count, order, first) in enumerate(self._phases(preset.phases))
            ]
        return launches

    def _motion_trials(self, preset: Preset, is_later: int) -> list[Launch]:
        if not preset.calibrate:
            return []
        areas, depths = self.coverage.sbs * const.LUMA_AREAS, preset.calibrate + is_later
        launches = [self._launch("trial_motions", areas, depths, self._scans, is_later)]
        if is_later and preset.finalists:
            layers = (const.DEPTHS - 1) * preset.finalists
            launches.append(self._launch("trial_finalists", areas, layers, self._scans))
        return launches

    def _intra_search(self, kind: FrameKind, iteration: int) -> list[Launch]:
        sbs, layers = self.coverage.sbs, len(kind.intra_layers)
        if not layers:
            return []
        return [
            self._launch("intra_search", sbs, layers, iteration),
            self._launch("trial_intra", sbs * const.LUMA_AREAS, layers, self._scans, iteration),
        ]

    def _phases(self, phases: int) -> list[tuple[int, cl.Buffer, int]]:
        """For each: how many superblocks it has, their list, and where in that they start."""
        if phases not in self._phase_lists:
            schedule = schedules.decision_schedule(self.coverage, phases)
            order = device_buffer(self._runtime, schedule.order)
            self._phase_lists[phases] = [(count, order, first) for first, count in schedule.steps]
        return self._phase_lists[phases]

    def _intra_decision(self, phases: int) -> list[Launch]:
        launches = [self._launch("prepare_intra", self.coverage.sbs, 1)]
        for phase, (count, order, start) in enumerate(self._phases(phases)):
            for first in range(start, start + count, _INTRA_SUPERBLOCKS):
                groups = min(start + count - first, _INTRA_SUPERBLOCKS)
                arguments = self._scans, order, first, phase, phases
                launches.append(self._launch("decide_intra", groups, 1, *arguments))
        return launches

    def _inter_reconstruction(self, is_lossless: bool) -> list[Launch]:
        areas = self.coverage.sbs * self._counts.areas_per_sb
        trial = self._launch("trial_blocks", areas, const.TX_SIZES, self._scans)
        return [
            self._launch("predict", self.coverage.sbs, 1),
            *([] if is_lossless else [trial]),
            self._launch("reconstruct_inter", areas, 1, self._scans),
        ]

    def _intra_reconstruction(self, iteration: int) -> list[Launch]:
        def launch(schedule: int, first: int, count: int, rounds: int) -> Launch:
            arguments = self._scans, self._intra_order, schedule, first, rounds, iteration
            return self._launch("reconstruct_intra", count, 1, *arguments)

        traits, areas, steps = self._runtime.traits, len(self._intra.order), self._intra.steps
        if traits.groups_may_wait:
            return [launch(const.WAITING, 0, areas, 0)]
        # Each round finishes an anti-diagonal at least, and so takes the place of a step.
        rounds = min(_INTRA_ROUNDS * traits.wants_rounds, len(steps))
        return [launch(const.IN_ROUND, 0, areas, index) for index in range(rounds)] + [
            launch(const.IN_STEP, first, count, rounds) for first, count in steps[rounds:]
        ]

    def _loop_filter(self) -> list[Launch]:
        traits, tasks, sbs = self._runtime.traits, self._counts.filter_tasks, self.coverage.sbs
        if traits.groups_may_wait:
            return [self._launch("loop_filter", sbs * tasks, 1)]
        rounds = _FILTER_ROUNDS * traits.wants_rounds
        return [self._launch("loop_filter_round", sbs * tasks, 1, i) for i in range(rounds)] + [
            self._launch("loop_filter_step", rows, tasks, step, first_row, rounds)
            for step, first_row, rows in schedules.filter_steps(self.coverage)
        ]

    def _border_groups(self) -> int:
        borders, coverage = 2 * const.PICTURE_BORDER, self.coverage
        runs = (coverage.sbs_wide * const.SB_SIZE + borders) // const.BORDER_RUN
        items = coverage.sbs_high * const.SB_SIZE + borders * runs
        return int(-(-items // const.BORDER_GROUP))
