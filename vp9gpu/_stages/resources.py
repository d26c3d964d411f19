"""What the streams of one device share: arenas, coders, and stages kept for the next stream."""

from itertools import chain

from vp9gpu._opencl.arena import Arenas
from vp9gpu._opencl.runtime import Runtime
from vp9gpu._stages.coder import Coder, CoderSettings
from vp9gpu._stages.schedules import Coverage
from vp9gpu._stages.settings import StageSettings
from vp9gpu._stages.stages import Stages


class DeviceResources:
    """Only the device's submitter uses them."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._arenas = {is_profiled: Arenas(runtime) for is_profiled in (False, True)}
        """A profiled stream never has the same queue as a plain one."""
        self._coders: dict[CoderSettings, Coder] = {}
        self._open: list[Stages] = []
        self._idle: list[Stages] = []  # among the open ones, the oldest first

    def open(self, settings: StageSettings, expected: int = 0) -> Stages:
        """`expected` is how many streams like this one may be open at once."""
        equal = (each for each in self._idle if each.settings == settings)
        for stages in chain(equal, self._idle):
            if self._suit(stages, settings):
                if stages.settings != settings:
                    stages.resize(settings)
                self._idle.remove(stages)
                return stages
        arenas = self._arenas[settings.profile_stages]
        block = arenas.allocate(Stages.nbytes(settings), expected)
        try:
            self._open.append(Stages(self._runtime, settings, block, self._coder_for))
        except BaseException:
            arenas.free(block)
            self._drop_unused_coders()
            raise
        return self._open[-1]

    def _suit(self, stages: Stages, settings: StageSettings) -> bool:
        return stages.can_take(settings) and stages.traits == self._runtime.traits

    def _coder_for(self, settings: CoderSettings, coverage: Coverage) -> Coder:
        if settings not in self._coders:
            self._coders[settings] = Coder(self._runtime, settings, coverage)
        self._coders[settings].cover(coverage)
        return self._coders[settings]

    def _drop_unused_coders(self) -> None:
        used = {coder for stages in self._open for coder in stages.coders}
        self._coders = {key: coder for key, coder in self._coders.items() if coder in used}

    def keep(self, stages: Stages) -> None:
        """Takes back stages that have finished all their frames, until `trim`."""
        stages.reset()
        self._idle.append(stages)

    def trim(self, count: int) -> None:
        """Closes the oldest of the stages kept, down to `count`."""
        while len(self._idle) > count:
            self.close(self._idle.pop(0))

    def close_unlike(self, settings: StageSettings) -> None:
        """Closes the stages kept that such a stream has no use for."""
        for stages in [each for each in self._idle if not self._suit(each, settings)]:
            self._idle.remove(stages)
            self.close(stages)

    def takes_little(self, stages: Stages) -> bool:
        """Whether they hold no arena but their own, and that is one that the device can spare."""
        block, arenas = stages.block, self._arenas[stages.settings.profile_stages]
        return block.is_whole_arena and block.end <= arenas.most_spare_bytes

    def wait_for_device(self) -> None:
        for stages in self._open:
            stages.wait_for_device()

    def close(self, stages: Stages) -> None:
        self._open.remove(stages)
        try:
            stages.close()
        finally:
            self._arenas[stages.settings.profile_stages].free(stages.block)
            self._drop_unused_coders()
