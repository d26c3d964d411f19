"""The launches that copy a stream's coded frames into its sub-frames."""

import pyopencl as cl

from vp9gpu._opencl.launches import Launcher, Variable
from vp9gpu._opencl.queues import Event
from vp9gpu._stages.sub_frames import SubFrameLayout, SubFrames
from vp9gpu._vp9.records import const


class Packer:
    def __init__(
        self, launcher: Launcher, jobs: cl.Buffer, arena: cl.Buffer, layout: SubFrameLayout
    ) -> None:
        self.layout, self._queue = layout, launcher.queue
        self._first_job, self._sub_frames = Variable(), layout.variables()
        shared = jobs, arena, self._first_job
        self._launches = [
            launcher.prepare("pack", (const.PACK_GROUP, 1), (groups, 1), *shared, *own)
            for groups, own in layout.launches(self._sub_frames)
        ]

    def pack(self, sub_frames: SubFrames, first_job: int, jobs: int, after: list[Event]) -> None:
        sub_frames.lend(self._sub_frames, self._queue)
        self._first_job.bind(first_job)
        self._queue.wait_for(after)
        for launch in self._launches:
            launch(jobs)
