"""The proposal stage, on its own queue: uploads a frame and searches it against the last."""

from collections import deque
from dataclasses import dataclass

import pyopencl as cl

from vp9gpu._config import Config
from vp9gpu._control.plan import Difficulty
from vp9gpu._control.presets import Preset
from vp9gpu._opencl.launches import Launcher, StageClock, Variable
from vp9gpu._opencl.runtime import Runtime
from vp9gpu._stages.ingest import Ingest, Staged
from vp9gpu._stages.program import clear, device_buffer, main_program, zeroed_buffer
from vp9gpu._stages.sheets import Sheet
from vp9gpu._stages.sub_frames import BandLayout
from vp9gpu._vp9.geometry import Geometry
from vp9gpu._vp9.records import const, record_dtype

_COARSE_BYTES = const.COARSE_NODES * 8  # a superblock
_PROPOSAL = record_dtype("Proposal")
_SHEETS = 3
_GROUP = (const.PROPOSE_GROUP, 1)


@dataclass(slots=True)
class Source:
    """One frame on the device, with its proposals."""

    picture: cl.Buffer
    proposals: cl.Buffer
    sheet: Sheet
    section: int

    def difficulty(self) -> Difficulty:
        """Waits for the search, after which other queues may use the picture and proposals."""
        return self.sheet.difficulty(self.section)


class Proposer:
    """A `Source` is overwritten `depth` frames later. Its difficulty must be read before more
    than `sheet_frames` + 1 later frames have started."""

    def __init__(
        self,
        runtime: Runtime,
        geometry: Geometry,
        config: Config,
        preset: Preset,
        depth: int,
        sheet_frames: int,
        clock: StageClock | None,
    ) -> None:
        self._queue = queue = runtime.queue(clock is not None)
        self.ingest = Ingest(runtime, geometry, config, queue, clock)
        layout = BandLayout(runtime, geometry, config.sub_frames)
        self._bands = layout.variables()
        self._sheets = deque(Sheet(runtime, queue, layout, sheet_frames) for _ in range(_SHEETS))
        self._pictures = [
            zeroed_buffer(runtime, queue, geometry.picture_bytes) for _ in range(depth)
        ]
        self._proposals = [
            zeroed_buffer(runtime, queue, geometry.sbs * _PROPOSAL.itemsize) for _ in range(depth)
        ]
        small_bytes = geometry.sbs_wide * const.SMALL_SB * (geometry.sbs_high * const.SMALL_SB + 2)
        self._small = small = [zeroed_buffer(runtime, queue, small_bytes) for _ in range(2)]
        self._count = 0

        program = main_program(runtime, geometry.pixel_format)
        self._launcher = launcher = Launcher(program, queue, clock)
        self._picture, self._earlier, self._proposal = Variable(), Variable(), Variable()
        own = (device_buffer(runtime, geometry.record()), self._picture)
        coarse = zeroed_buffer(runtime, queue, geometry.sbs * _COARSE_BYTES)
        self._coarse_searches = [
            launcher.prepare(
                "propose_coarse", _GROUP, (geometry.sbs, 1), *own, *pair, coarse, preset.reach
            )
            for pair in (small, small[::-1])
        ]
        self._starts_by_section = [layout.starts_for(section) for section in range(sheet_frames)]
        self._starts = [Variable() for _ in self._starts_by_section[0]]
        inputs = (*own, self._earlier, coarse, self._proposal)
        self._fine_searches = [
            launcher.prepare(
                "propose_fine", _GROUP, (groups, 1), *inputs, starts, *bands, preset.centres
            )
            for (groups, bands), starts in zip(
                layout.launches(self._bands), self._starts, strict=True
            )
        ]
        self._sheets[0].reopen(self._bands)

    def start(self, staged: Staged) -> Source:
        """Enqueues a frame's upload and search. The first frame is searched against itself."""
        now, depth = self._count, len(self._pictures)
        self._count += 1
        picture, proposals = self._pictures[now % depth], self._proposals[now % depth]
        self.ingest.upload(staged, picture)
        self._picture.bind(picture)
        self._coarse_searches[now % 2]()

        sheet = self._sheets[0]
        if not sheet.is_open:
            self._sheets.rotate()
            sheet = self._sheets[0]
            sheet.reopen(self._bands)
        section = sheet.take_section()
        self._earlier.bind(self._pictures[(now - 1) % depth] if now else picture)
        self._proposal.bind(proposals)
        for index, starts in enumerate(self._starts_by_section[section]):
            self._starts[index].bind(starts)
            self._fine_searches[index]()
        sheet.map_if_full()
        self._queue.flush()
        return Source(picture, proposals, sheet, section)

    def reset(self) -> None:
        """Forgets the stream so far."""
        self._count = 0
        clear(self._queue, self._small[1])

    def close(self) -> None:
        self.ingest.close()
        for sheet in self._sheets:
            sheet.bands.unmap_all()
        self._queue.finish()
