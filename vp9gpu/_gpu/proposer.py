"""The proposal stage, on its own queue: uploads a frame and searches it against the last."""

from collections import deque
from dataclasses import dataclass

import pyopencl as cl

from vp9gpu._config import Config
from vp9gpu._control.plan import Difficulty
from vp9gpu._control.presets import Preset
from vp9gpu._gpu.bands import BandLayout
from vp9gpu._gpu.geometry import Geometry
from vp9gpu._gpu.ingest import Ingest, Staged
from vp9gpu._gpu.kernels import Kernel, StageClock, clear, device_buffer, zeroed_buffer
from vp9gpu._gpu.runtime import Runtime
from vp9gpu._gpu.sheets import Sheet
from vp9gpu._native.records import const, record_dtype

_COARSE_BYTES = const.COARSE_NODES * 8  # a superblock
_PROPOSAL = record_dtype("Proposal")
_SHEETS = 3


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
        self._geometry = geometry
        self._preset = preset
        self._clock = clock
        self.ingest = Ingest(runtime, geometry, config, queue)
        self._record = device_buffer(runtime, geometry.record())
        layout = BandLayout(runtime, geometry, config.sub_frames)
        self._starts = [layout.starts_for(section) for section in range(sheet_frames)]
        self._sheets = deque(Sheet(runtime, queue, layout, sheet_frames) for _ in range(_SHEETS))
        self._pictures = [
            zeroed_buffer(runtime, queue, geometry.picture_bytes) for _ in range(depth)
        ]
        self._proposals = [
            zeroed_buffer(runtime, queue, geometry.sbs * _PROPOSAL.itemsize) for _ in range(depth)
        ]
        small_bytes = geometry.sbs_wide * const.SMALL_SB * (geometry.sbs_high * const.SMALL_SB + 2)
        self._small = [zeroed_buffer(runtime, queue, small_bytes) for _ in range(2)]
        self._coarse = zeroed_buffer(runtime, queue, geometry.sbs * _COARSE_BYTES)
        self._search_coarse = Kernel(runtime, queue, clock, "propose_coarse", const.PROPOSE_GROUP)
        self._search_fine = Kernel(runtime, queue, clock, "propose_fine", const.PROPOSE_GROUP)
        self._count = 0

    def start(self, staged: Staged) -> Source:
        """Enqueues a frame's upload and search. The first frame is searched against itself."""
        now, depth = self._count, len(self._pictures)
        self._count += 1
        picture, earlier = self._pictures[now % depth], self._pictures[max(now - 1, 0) % depth]
        small, earlier_small = self._small[now % 2], self._small[1 - now % 2]
        events = self.ingest.upload(staged, picture)
        if self._clock:
            for stage, event in events.items():
                self._clock.note(stage, event)
        coarse = (self._record, picture, small, earlier_small, self._coarse)
        self._search_coarse(self._geometry.sbs, 1, coarse, self._preset.reach)

        sheet = self._open_sheet()
        source = Source(picture, self._proposals[now % depth], sheet, sheet.take_section())
        shared = (self._record, picture, earlier, self._coarse, source.proposals)
        launches = zip(sheet.bands.launches, self._starts[source.section], strict=True)
        for (groups, bands), starts in launches:
            self._search_fine(groups, 1, (*shared, starts, *bands), self._preset.centres)
        sheet.map_if_full()
        self._queue.flush()
        return source

    def _open_sheet(self) -> Sheet:
        if not self._sheets[0].is_open:
            self._sheets.rotate()
            self._sheets[0].reopen()
        return self._sheets[0]

    def reset(self) -> None:
        """Forgets the stream so far."""
        self._count = 0
        clear(self._queue, self._small[1])

    def close(self) -> None:
        self.ingest.close()
        for sheet in self._sheets:
            sheet.bands.unmap_all()
        self._queue.finish()
