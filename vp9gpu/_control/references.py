"""The decoder's reference slots. Nothing else knows which frame is in which."""

from collections.abc import Collection, Container

from vp9gpu._control.plan import FrameSpec, Reference

SLOTS = 8
ALL_SLOTS = (1 << SLOTS) - 1


class ReferenceSlots:
    """Frames are known by their coding index. A stream uses only its first `count` slots."""

    def __init__(self, count: int = SLOTS) -> None:
        self.count = count
        self._coding_indices = [0] * count
        self._display_indices = [0] * count

    @property
    def held(self) -> Collection[int]:
        """The frames that later ones may still use."""
        return self._coding_indices

    def restrict(self, count: int) -> None:
        """From now on `free_slot` gives only one of the first `count`."""
        self.count = min(self.count, count)

    def reference(self, coding_index: int, display_index: int) -> Reference:
        """A frame that is held, as the one at `display_index` sees it."""
        slot = self._coding_indices.index(coding_index)
        return Reference(slot, coding_index, self._display_indices[slot] - display_index)

    def free_slot(self, needed: Container[int]) -> int:
        """The first slot that can be refreshed without losing a frame that is needed."""
        held = self._coding_indices
        for slot, frame in enumerate(held[: self.count]):
            if frame not in needed or held.index(frame) < slot:
                return slot
        raise AssertionError(f"all {self.count} slots are needed")

    def store(self, spec: FrameSpec) -> None:
        """Does what a decoder does at the end of a frame."""
        mask = spec.refresh_mask & (1 << len(self._coding_indices)) - 1
        while mask:
            slot = mask.bit_length() - 1
            self._coding_indices[slot] = spec.coding_index
            self._display_indices[slot] = spec.display_index
            mask ^= 1 << slot


def key_frame(display_index: int, coding_index: int) -> FrameSpec:
    return FrameSpec(
        display_index=display_index,
        coding_index=coding_index,
        is_key=True,
        is_shown=True,
        level=0,
        temporal_layer=0,
        references=(),
        reference_mask=0,
        refresh_mask=ALL_SLOTS,
    )
