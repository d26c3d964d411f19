"""A stream's use of one coder: its workspaces there, and which jobs have used which pictures."""

from collections import deque
from collections.abc import Sequence

from vp9gpu._opencl.arena import Divider
from vp9gpu._stages.coder import Coder
from vp9gpu._stages.frame_params import Job
from vp9gpu._stages.pictures import Picture
from vp9gpu._stages.workspace import Workspace
from vp9gpu._vp9.geometry import Geometry


class CoderShare:
    def __init__(
        self, coder: Coder, memory: Divider, geometry: Geometry, frames_at_once: int, sets: int
    ) -> None:
        self.coder = coder
        self.workspaces = deque(
            [Workspace(memory, geometry) for _ in range(frames_at_once)] for _ in range(sets)
        )
        """A set is used again only when its last launch has been packed."""
        self._last_users: dict[Picture, Job] = {}
        self._last_writers: dict[Picture, Job] = {}

    def note(self, jobs: Sequence[Job]) -> None:
        for job in jobs:
            self._last_writers[job.target] = job
            self._last_users |= dict.fromkeys((job.target, *job.references), job)

    def awaited_by(self, jobs: Sequence[Job]) -> list[Job]:
        """Its jobs that make the references of another coder's, or still use their targets."""
        own = [self._last_users.get(job.target) for job in jobs]
        own += [self._last_writers.get(picture) for job in jobs for picture in job.references]
        return [job for job in dict.fromkeys(own) if job]
