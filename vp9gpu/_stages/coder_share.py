"""A stream's use of one coder: its workspaces and results, and which jobs used which pictures."""

from collections import deque
from collections.abc import Iterable, Sequence
from itertools import chain

from vp9gpu._stages.coder import Coder
from vp9gpu._stages.frame_params import Job
from vp9gpu._stages.pictures import Picture
from vp9gpu._stages.results import ResultPool
from vp9gpu._stages.workspace import Workspace
from vp9gpu._vp9.geometry import Geometry


class CoderShare:
    def __init__(
        self, coder: Coder, workspaces: Iterable[list[Workspace]], results: ResultPool
    ) -> None:
        self.coder, self.results = coder, results
        self.workspaces = deque(workspaces)
        """Sets with one for each frame of a launch, between which the launches take turns."""
        self.last_job: Job | None = None
        self._last_users: dict[Picture, Job] = {}
        self._last_writers: dict[Picture, Job] = {}

    def resize(self, geometry: Geometry) -> None:
        self.results.geometry = geometry
        for workspace in chain.from_iterable(self.workspaces):
            workspace.resize(geometry)

    def note(self, jobs: Sequence[Job]) -> None:
        for job in jobs:
            self._last_writers[job.target] = job
            self._last_users |= dict.fromkeys((job.target, *job.references), job)

    def awaited_by(self, jobs: Sequence[Job]) -> list[Job]:
        """Its jobs that make the references of another coder's, or still use their targets."""
        own = [self._last_users.get(job.target) for job in jobs]
        own += [self._last_writers.get(picture) for job in jobs for picture in job.references]
        return [job for job in dict.fromkeys(own) if job]
