"""Which speaker each channel of a source is heard from. Speakers have FFmpeg's names."""

from collections.abc import Sequence
from typing import NamedTuple

# The layouts that every decoder of a codec knows, the smallest first.
_OPUS = {
    "mono": "FC",
    "stereo": "FL FR",
    "3.0": "FL FR FC",
    "quad": "FL FR BL BR",
    "5.0": "FL FR FC BL BR",
    "5.1": "FL FR FC LFE BL BR",
    "6.1": "FL FR FC LFE BC SL SR",
    "7.1": "FL FR FC LFE BL BR SL SR",
}
_AAC = {name: _OPUS[name] for name in ("mono", "stereo", "3.0")} | {"4.0": "FL FR FC BC"}
_AAC |= {name: _OPUS[name] for name in ("5.0", "5.1", "7.1")}
_LAYOUTS = {"libopus": _OPUS, "aac": _AAC}
_BY_COUNT = {len(speakers.split()): speakers.split() for speakers in _OPUS.values()}

# Where a channel goes if its own speaker is missing, the best first.
_FRONT, _CENTRE = ("FL", "FR"), ("FC",)
_LEFT, _RIGHT = (("FL",), _CENTRE), (("FR",), _CENTRE)
_STAND_INS: dict[str, tuple[tuple[str, ...], ...]] = {
    **dict.fromkeys(("FL", "FLC", "TFL", "BFL", "WL", "DL", "BIL"), _LEFT),
    **dict.fromkeys(("FR", "FRC", "TFR", "BFR", "WR", "DR", "BIR"), _RIGHT),
    **dict.fromkeys(("FC", "TC", "TFC", "BFC"), (_CENTRE, _FRONT)),
    **dict.fromkeys(("LFE", "LFE2"), (("LFE",), _FRONT, _CENTRE)),
    **dict.fromkeys(("BL", "TBL"), (("BL",), ("SL",), *_LEFT)),
    **dict.fromkeys(("BR", "TBR"), (("BR",), ("SR",), *_RIGHT)),
    **dict.fromkeys(("SL", "SDL", "SSL", "TSL", "TTL"), (("SL",), ("BL",), *_LEFT)),
    **dict.fromkeys(("SR", "SDR", "SSR", "TSR", "TTR"), (("SR",), ("BR",), *_RIGHT)),
    **dict.fromkeys(("BC", "TBC"), (("BC",), ("BL", "BR"), ("SL", "SR"), _FRONT, _CENTRE)),
}
# With one pair of surround speakers, files name it either way.
_SURROUND = {"SL": "BL", "SR": "BR", "BL": "SL", "BR": "SR"}
_HALF_POWER = 0.7071
# Where every gain is 1, the filter takes a shortcut that mixes by the channels' names after all.
_LOUDEST = 0.99999


class Mix(NamedTuple):
    pan: str
    """The arguments of FFmpeg's filter."""
    shared: list[str]
    """The channels that have no speaker to themselves."""


def layout_for(channels: Sequence[str], encoder: str) -> str:
    """The smallest that gives the most channels their own speaker."""
    if len(channels) <= 2:
        return "mono" if len(channels) == 1 else "stereo"
    layouts = [layout for layout in _LAYOUTS[encoder] if layout != "mono"]
    shared = {layout: mix(channels, layout).shared for layout in layouts}
    return min(layouts, key=lambda layout: ("LFE" in shared[layout], len(shared[layout])))


def mix(channels: Sequence[str], layout: str) -> Mix:
    """No channel is dropped, and no speaker can clip."""
    speakers = (_OPUS | _AAC)[layout].split()
    gains: dict[str, dict[int, float]] = {speaker: {} for speaker in speakers}
    names, shared = _named(channels), []
    for number, name in enumerate(names):
        targets = next(each for each in _STAND_INS[name] if set(each) <= set(speakers))
        is_own = targets[0] == name or (
            targets[0] == _SURROUND.get(name) and targets[0] not in names
        )
        if not is_own:
            shared.append(name)
        for speaker in targets:
            gains[speaker][number] = 1 if is_own else _HALF_POWER
    loudest = max(1, *(sum(row.values()) for row in gains.values())) / _LOUDEST
    rows = (
        f"{speaker}=" + "+".join(f"{gain / loudest:.5f}*c{number}" for number, gain in row.items())
        for speaker, row in gains.items()
        if row
    )
    return Mix("|".join([layout, *rows]), shared)


def _named(channels: Sequence[str]) -> Sequence[str]:
    """Unnamed channels take the usual layout, or past eight go left and right by turns."""
    if len(channels) > 2 and all(name in _STAND_INS for name in channels):
        return channels
    return _BY_COUNT.get(len(channels)) or [("DL", "DR")[n % 2] for n in range(len(channels))]
