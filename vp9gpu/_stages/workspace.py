"""What the kernels hand to each other while they code one frame."""

from vp9gpu._opencl.arena import Block, Divider, aligned
from vp9gpu._stages.settings import StageSettings
from vp9gpu._vp9.geometry import Geometry
from vp9gpu._vp9.records import const, new_record, record_dtype

_WORD = 4


class Workspace:
    @staticmethod
    def nbytes(settings: StageSettings) -> int:
        return sum(map(aligned, _sizes(settings).values()))

    def __init__(self, memory: Divider, settings: StageSettings) -> None:
        sizes = _sizes(settings)
        offsets = {name: memory.take(size) for name, size in sizes.items()}
        self.record = new_record("Workspace", offsets)
        self.resize(settings.geometry)
        start = offsets["analyses"]
        self.analyses = Block(memory.arena, start, start + sizes["analyses"])
        """The only part that one frame leaves to the next, whatever that is."""

    def resize(self, geometry: Geometry) -> None:
        self.geometry = new_record("Geometry", geometry.fields())


class BlankWorkspace:
    """What a frame builds on if no other is a guide to its motion. It is never written."""

    @staticmethod
    def nbytes(settings: StageSettings) -> int:
        sizes = _sizes(settings)
        return aligned(max(sizes["analyses"], sizes["blocks"]))

    def __init__(self, memory: Divider, settings: StageSettings) -> None:
        zeros = memory.take(self.nbytes(settings))
        self.record = new_record("Workspace", dict.fromkeys(_sizes(settings), zeros))


def _sizes(settings: StageSettings) -> dict[str, int]:
    """In bytes, by the fields of the `Workspace` record."""
    geometry = settings.geometry
    counts, has_finalists = geometry.per_superblock, any(own.finalists for own in settings.presets)
    superblock_bytes = {
        "analyses": record_dtype("Analysis").itemsize,
        "finalists": has_finalists * record_dtype("Finalists").itemsize,
        "blocks": const.UNITS_PER_SB * record_dtype("Block").itemsize,
        "levels": 2 * counts.sb_samples,
        "edges": 2 * counts.sb_edges_8x8,
        "errors": 2 * _WORD * const.PLANES,
        "intra_progress": _WORD * const.PROGRESS_WORDS * counts.areas_per_sb,
        "filter_progress": _WORD * const.PROGRESS_WORDS * counts.filter_tasks,
    }
    sizes = {name: geometry.sbs * size for name, size in superblock_bytes.items()}
    return sizes | {"tickets": _WORD, "filter_search": record_dtype("FilterSearch").itemsize}
