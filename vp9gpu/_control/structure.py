"""The pattern of frames: which are anchors, and what each may be predicted from.

LAST is the previous frame, ALTREF the latest anchor before that, and GOLDEN an older anchor.
"""

from vp9gpu._config import Config
from vp9gpu._control.plan import Role
from vp9gpu._control.presets import Preset
from vp9gpu._vp9.records import const

SLOTS = 6
"""Of the format's eight reference slots, these are used."""

_ANCHOR_PERIOD = 6
_GOLDEN_PERIOD = 12
_LAYER_PATTERNS = {2: (0, 1), 3: (0, 2, 1, 2)}
_KEY_ROLE = Role(True, True, 0, (0, 0, 0), 0, (const.NOT_SEARCHED,) * 3, 0)


class Structure:
    """Frames are known by their count since the last key frame, which is 0."""

    def __init__(self, preset: Preset, config: Config) -> None:
        self._layers = _LAYER_PATTERNS.get(config.temporal_layers)
        self.period = len(self._layers) if self._layers else _ANCHOR_PERIOD
        self.is_error_resilient = config.error_resilient or self._layers is not None
        self.has_compound = preset.compound and not self.is_error_resilient
        self._altref_kinds = self._kinds(
            const.REF_ALTREF, const.REF_LAST_ALTREF, preset.references >= 2
        )
        self._golden_kinds = self._kinds(
            const.REF_GOLDEN, const.REF_GOLDEN_ALTREF, preset.references >= 3
        )
        self.since_key = 0
        """The count of the next frame, unless it is a key frame."""
        self._slots = [0] * SLOTS
        self._anchors = (0, 0, 0)  # the latest first
        self._golden = 0
        self._pattern_start = 1
        self._searched: dict[int, int] = {}  # by the previous frame: which reference each was

    def _kinds(self, single: int, compound: int, is_allowed: bool) -> int:
        return is_allowed * (1 << single | self.has_compound << compound)

    def restart_pattern(self) -> None:
        """Makes the next frame an anchor, unless temporal layers fix the pattern."""
        self._pattern_start = self.since_key

    def role(self, is_key: bool) -> Role:
        """The next frame's role. Nothing changes until `advance`."""
        if is_key:
            return _KEY_ROLE
        slots, layers, searched = self._slots, self._layers, self._searched
        place = (self.since_key - (0 if layers else self._pattern_start)) % self.period
        last, golden, altref = self._references(place)
        mask = 1 << const.REF_LAST
        if altref != last or self.has_compound:
            mask |= self._altref_kinds
        if golden not in (last, altref):
            mask |= self._golden_kinds
        kept = {last, golden, altref, self._golden, *self._anchors[:2]}
        refreshed = 0
        while slots[refreshed] in kept and slots.index(slots[refreshed]) == refreshed:
            refreshed += 1
        missing = const.NOT_SEARCHED
        return Role(
            is_key=False,
            is_anchor=place == 0,
            temporal_layer=layers[place] if layers else 0,
            reference_slots=(slots.index(last), slots.index(golden), slots.index(altref)),
            reference_mask=mask,
            carried=(
                searched.get(last, missing),
                searched.get(golden, missing),
                searched.get(altref, missing),
            ),
            refreshed_slot=refreshed,
        )

    def _references(self, place: int) -> tuple[int, int, int]:
        latest, before, oldest = self._anchors
        last = latest if self._layers and place % 2 == 0 else self.since_key - 1
        altref, older = (before, oldest) if last == latest else (latest, before)
        golden = self._golden
        if golden in (last, altref) and older in self._slots:
            golden = older
        return last, golden, altref

    def advance(self, role: Role) -> None:
        """Records that a frame was coded in `role`."""
        if role.is_key:
            self._slots, self._anchors, self._golden = [0] * SLOTS, (0, 0, 0), 0
            self.since_key, self._pattern_start, self._searched = 1, 1, {}
            return
        self._searched = {
            self._slots[role.reference_slots[index]]: index
            for index in (2, 1, 0)
            if role.reference_mask >> const.REF_LAST + index & 1
        }
        self._slots[role.refreshed_slot] = self.since_key
        if role.is_anchor:
            latest, before, _ = self._anchors
            if before - self._golden >= _GOLDEN_PERIOD or self._golden == 0:
                self._golden = before
            self._anchors = (self.since_key, latest, before)
        self.since_key += 1
