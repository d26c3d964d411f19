"""The live pattern, whose groups are single frames: which are anchors, and their references.

LAST is the previous frame, ALTREF the latest anchor before that, and GOLDEN an older anchor.
"""

from vp9gpu._config import Config
from vp9gpu._control.level import level_of
from vp9gpu._control.plan import FrameSpec
from vp9gpu._control.presets import Preset
from vp9gpu._control.references import ReferenceSlots, key_frame
from vp9gpu._vp9.layers import LAYER_PATTERNS
from vp9gpu._vp9.records import const

_MOST_SLOTS = 6
_ANCHOR_PERIOD = 6
_GOLDEN_PERIOD = 12


def used_slots(config: Config) -> int:
    return min(level_of(config).reference_slots, _MOST_SLOTS)


class LiveGop:
    """Frames are known by their coding index."""

    def __init__(self, preset: Preset, config: Config) -> None:
        self._layers = LAYER_PATTERNS.get(config.temporal_layers)
        self.period = len(self._layers) if self._layers else _ANCHOR_PERIOD
        self.is_error_resilient = config.error_resilient or self._layers is not None
        self.has_compound = preset.compound and not self.is_error_resilient
        self._altref_kinds = self._kinds(
            const.REF_ALTREF, const.REF_LAST_ALTREF, preset.references >= 2
        )
        self._golden_kinds = self._kinds(
            const.REF_GOLDEN, const.REF_GOLDEN_ALTREF, preset.references >= 3
        )
        self.slots = ReferenceSlots(used_slots(config))
        self._next = self._key = self._golden = 0
        self._anchors = (0, 0)  # the latest first
        self._pattern_start = 1
        self._searched: dict[int, int] = {}  # by the previous frame: which reference each was

    def _kinds(self, single: int, compound: int, is_allowed: bool) -> int:
        return is_allowed * (1 << single | self.has_compound << compound)

    def configure(self, config: Config) -> None:
        """A level never falls within a stream, whose tile columns may need the earlier one."""
        self.slots.restrict(used_slots(config))

    @property
    def since_key(self) -> int:
        """How far the next frame is from the last key frame, in frames coded."""
        return self._next - self._key

    def restart_pattern(self) -> None:
        """Makes the next frame an anchor, unless temporal layers fix the pattern."""
        self._pattern_start = self._next

    def spec(self, display_index: int, is_key: bool, *, wants_golden: bool = True) -> FrameSpec:
        """The next frame's. Anchors ignore `wants_golden`. Nothing changes until `advance`."""
        if is_key:
            return key_frame(display_index, self._next)
        layers = self._layers
        place = (self._next - (self._key if layers else self._pattern_start)) % self.period
        layer, distance = layers[place] if layers else (0, 1)
        last = self._next - distance
        latest, before = self._anchors
        golden, altref = self._golden, before if last == latest else latest
        mask = 1 << const.REF_LAST
        if altref != last or self.has_compound:
            mask |= self._altref_kinds
        if (wants_golden or place == 0) and golden not in (last, altref):
            mask |= self._golden_kinds
        # Later frames need only these and this one, so in four slots it replaces its own LAST.
        needed = {self._golden, *self._anchors}
        if self.slots.count == _MOST_SLOTS:
            needed.add(last)
        reference = self.slots.reference
        return FrameSpec(
            display_index=display_index,
            coding_index=self._next,
            is_key=False,
            is_shown=True,
            level=0 if place == 0 else 1,
            temporal_layer=layer,
            references=(
                reference(last, display_index),
                reference(golden, display_index),
                reference(altref, display_index),
            ),
            reference_mask=mask,
            refresh_mask=1 << self.slots.free_slot(needed),
        )

    def previous_references(self, spec: FrameSpec) -> tuple[int, ...]:
        """As `FramePlan` has them."""
        searched, unknown = self._searched, const.NOT_SEARCHED
        return tuple([searched.get(own.coding_index, unknown) for own in spec.references])

    def advance(self, spec: FrameSpec) -> None:
        """Records that a frame was coded."""
        frame = spec.coding_index
        self.slots.store(spec)
        self._next = frame + 1
        self._searched = {
            spec.references[index].coding_index: index
            for index in reversed(range(const.REFERENCES))
            if spec.reference_mask >> const.REF_LAST + index & 1
        }
        if spec.is_key:
            self._key = self._golden = frame
            self._anchors, self._pattern_start = (frame, frame), frame + 1
        elif spec.is_anchor:
            latest, before = self._anchors
            if before - self._golden >= _GOLDEN_PERIOD or self._golden == self._key:
                self._golden = before
            self._anchors = (frame, latest)
