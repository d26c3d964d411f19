"""One stream's share of the device: its memory, and its way through the stages."""

from collections.abc import Callable, Collection, Sequence
from contextlib import ExitStack
from dataclasses import replace
from itertools import groupby, repeat
from typing import NamedTuple

from vp9gpu._control.plan import FramePlan
from vp9gpu._opencl.arena import Block, Divider
from vp9gpu._opencl.launches import StageClock
from vp9gpu._opencl.queues import CommandQueue, Event, finish_all
from vp9gpu._opencl.runtime import Runtime
from vp9gpu._stages.coder import Coder, CoderSettings, Role
from vp9gpu._stages.coder_share import CoderShare
from vp9gpu._stages.frame_params import Job, kind_of
from vp9gpu._stages.ingest import Ingest
from vp9gpu._stages.lookahead import LookaheadStages
from vp9gpu._stages.motion import MotionSearch
from vp9gpu._stages.pictures import Picture, PicturePool
from vp9gpu._stages.program import main_program
from vp9gpu._stages.results import ResultPool, Results
from vp9gpu._stages.schedules import Coverage
from vp9gpu._stages.settings import StageSettings, is_small, side_octave
from vp9gpu._stages.sources import SourcePool
from vp9gpu._stages.sub_frames import SubFrameLayout
from vp9gpu._stages.workspace import BlankWorkspace, Workspace


class Planned(NamedTuple):
    plan: FramePlan
    source: Picture
    original: Picture
    """The source before any filter, with its motion fields."""
    filtered: Event | None = None
    """If the source is a filtered one: the end of that filter."""


def _frames_at_once(settings: StageSettings) -> dict[Role, int]:
    """For each of the stream's coders."""
    counts = {Role.LOWER: settings.frames_at_once}
    if settings.upper_frames:  # Half of a pyramid's frames are of one height.
        counts[Role.UPPER] = min(-(-settings.upper_frames // 2), settings.frames_at_once)
        if is_small(settings.geometry):  # Among short clips, key frames would fill the upper one.
            counts[Role.KEY] = counts[Role.UPPER]
    return counts


def _workspace_sets(settings: StageSettings) -> int:
    """Only a live frame builds on the workspace of the one before."""
    return 1 if settings.lookahead else 2


def _leaf_pictures(settings: StageSettings) -> int:
    """A frame that nothing refers to needs its picture only during its launch."""
    return settings.frames_at_once if settings.lookahead else 0


def _by_launch(frames: Sequence[Planned], most: int) -> list[Sequence[Planned]]:
    if len(frames) == 1:
        return [frames]
    kinds = [list(alike) for _, alike in groupby(frames, lambda each: kind_of(each.plan))]
    return [alike[i : i + most] for alike in kinds for i in range(0, len(alike), most)]


class Stages:
    @staticmethod
    def nbytes(settings: StageSettings) -> int:
        """Of the block that they need."""
        geometry, coded = settings.geometry, settings.coded_pictures + _leaf_pictures(settings)
        workspaces = _workspace_sets(settings) * sum(_frames_at_once(settings).values())
        return (
            SourcePool.nbytes(settings)
            + PicturePool.nbytes(geometry, coded)
            + workspaces * Workspace.nbytes(settings)
            + (BlankWorkspace.nbytes(settings) if settings.lookahead else 0)
            + (LookaheadStages.nbytes(settings) if settings.lookahead else 0)
        )

    def __init__(
        self,
        runtime: Runtime,
        settings: StageSettings,
        block: Block,
        coder_for: Callable[[CoderSettings, Coverage], Coder],
    ) -> None:
        geometry, arena, memory = settings.geometry, block.arena, Divider(block)
        self.settings, self.traits, self.block = settings, runtime.traits, block
        self.clock = clock = StageClock() if settings.profile_stages else None
        self.queue = CommandQueue(runtime.queue(clock is not None))
        """Ingest, searches and analysis share it, so a source may be freed while they read it.
        They leave it to be flushed with other streams'."""
        self._spare_queue = CommandQueue(runtime.queue(clock is not None))
        self._queues = self.queue, self._spare_queue
        block.clear(self.queue)
        self.ingest = Ingest(runtime, self.queue, self._spare_queue.direct, arena, settings, clock)
        self.sources = SourcePool(memory, settings, self.queue, self.ingest.allocate)
        self._targets = PicturePool(memory, geometry, settings.coded_pictures)
        self._leaves = PicturePool(memory, geometry, _leaf_pictures(settings)).pictures
        self._coded: dict[int, Picture] = {}  # by coding index
        self._blank = BlankWorkspace(memory, settings) if settings.lookahead else None
        layout = SubFrameLayout(runtime, geometry, settings.sub_frames)
        self.motion = MotionSearch(runtime, self.queue, arena, layout, settings, clock)
        self.lookahead = None
        if settings.lookahead:
            self.lookahead = LookaheadStages(
                runtime, self.queue, memory, self.sources, layout, settings, clock
            )
        shared = CoderSettings(
            arena=arena,
            pixel_format=geometry.pixel_format,
            is_small=is_small(geometry),
            side_octave=side_octave(geometry),
            presets=settings.presets,
            groups_may_wait=runtime.traits.groups_may_wait,
            program=main_program(runtime, geometry.pixel_format),
            clock=clock,
            has_lookahead=bool(settings.lookahead),
        )
        coverage = Coverage.of(geometry)
        self._shares: dict[Role, CoderShare] = {}
        for role, frames in _frames_at_once(settings).items():
            lone_jobs = frames if block.is_whole_arena else 0  # Large tables are slow to allocate.
            coder = coder_for(shared._replace(role=role, lone_jobs=lone_jobs), coverage)
            sets = range(_workspace_sets(settings))
            workspaces = [[Workspace(memory, settings) for _ in range(frames)] for _ in sets]
            least = frames if role is Role.LOWER else 1  # The others' launches differ in size.
            results = ResultPool(runtime, self._spare_queue, coder.packer(layout), settings, least)
            self._shares[role] = CoderShare(coder, workspaces, results)
        self._lower = self._shares[Role.LOWER]
        self.coders = [share.coder for share in self._shares.values()]

    @property
    def has_room(self) -> bool:
        """For the results of one more launch of the lower coder."""
        return self._lower.results.in_use < self.settings.results

    def code(self, frames: Sequence[Planned], *, is_upper: bool = False) -> list[Job]:
        """Hands a coder frames that need nothing of each other. Their sources must be searched,
        and their references handed over before."""
        share = self._upper_share(frames[0].plan) if is_upper else self._lower
        jobs: list[Job] = []
        for planned in _by_launch(frames, len(share.workspaces[0])):
            share.workspaces.rotate()
            previous = repeat(self._blank or share.workspaces[1][0])
            results = share.results.take(len(planned))
            own = list(map(self._job, planned, share.workspaces[0], previous, results))
            after: list[Job] = []
            if len(self._shares) > 1:
                others = (each for each in self._shares.values() if each is not share)
                after = [job for other in others for job in other.awaited_by(own)]
                share.note(own)
            share.coder.add(self, own, after)
            share.last_job = own[-1]
            jobs += own
        return jobs

    def _upper_share(self, plan: FramePlan) -> CoderShare:
        return self._shares[
            Role.KEY if plan.spec.is_key and Role.KEY in self._shares else Role.UPPER
        ]

    def _job(
        self,
        planned: Planned,
        workspace: Workspace,
        previous: Workspace | BlankWorkspace,
        results: Results,
    ) -> Job:
        spec = planned.plan.spec
        if spec.refresh_mask:
            self._coded[spec.coding_index] = target = self._targets.take()
        else:
            target = self._leaves[results.index]
        return Job(
            plan=planned.plan,
            source=planned.source,
            target=target,
            references=[self._coded[each.coding_index] for each in spec.references],
            original=planned.original,
            filtered=planned.filtered,
            workspace=workspace,
            previous=previous,
            results=results,
        )

    def recode(self, job: Job, plan: FramePlan) -> None:
        """Codes a live stream's last frame again, once the writer has finished with its results."""
        job.plan = plan
        job.settled = job.finished = None
        job.results.buffer.expect(1)
        self.coders[0].add(self, [job])

    def keep_references(self, coding_indices: Collection[int]) -> None:
        """Frees all other coded pictures, for the frames handed over from now on."""
        self.release_references(self._coded.keys() - coding_indices)

    def release_references(self, coding_indices: Collection[int]) -> None:
        for index in sorted(coding_indices):
            self._targets.release(self._coded.pop(index))

    def release_results(self, job: Job) -> None:
        job.results.release()

    def reset(self) -> None:
        """Makes stages that have finished all their frames ready for another stream."""
        for coder in self.coders:
            coder.forget(self)
        self.keep_references(())
        self.ingest.reset()
        self.sources.release_all()
        if not self._blank:  # Otherwise no frame builds on another's workspace.
            for workspaces in self._lower.workspaces:
                for workspace in workspaces:
                    workspace.analyses.clear(self.queue)

    def can_take(self, settings: StageSettings) -> bool:
        """Whether those differ from their own at most in the size within the same superblocks."""
        own, other = self.settings.geometry, settings.geometry
        if Coverage.of(own) != Coverage.of(other) or own.pixel_format != other.pixel_format:
            return False
        return replace(settings, geometry=own) == self.settings

    def resize(self, settings: StageSettings) -> None:
        """After `reset`, for settings that they can take. It leaves their memory as if new."""
        jobs = (share.last_job for share in self._shares.values())
        self.block.clear(self.queue, [job.finished for job in jobs if job and job.finished])
        self.settings = settings
        self.ingest.resize(settings)
        for part in (self.motion, self.lookahead, *self._shares.values()):
            if part:
                part.resize(settings.geometry)

    def wait_for_device(self) -> None:
        finish_all([*(each for coder in self.coders for each in coder.queues), *self._queues])

    def close(self) -> None:
        """Afterwards no command uses the block, even if this raises."""
        for coder in self.coders:
            coder.forget(self)
        with ExitStack() as last_first:
            last_first.callback(finish_all, self._queues)
            last_first.callback(self._unmap)
            last_first.callback(self.sources.close)
            last_first.callback(self.wait_for_device)
            self.ingest.close()

    def _unmap(self) -> None:
        self.motion.close()
        if self.lookahead:
            self.lookahead.close()
        for share in self._shares.values():
            share.results.close()
