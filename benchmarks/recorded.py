"""Other encoders' curves on the file yardstick, kept as JSON so that they need not be run again.

The file maps an encoder's title to clips, and a clip to a point for each level, with "kbps",
"psnr" and perhaps "vmaf" and "shortfall_db". Under "clips" it may give each clip's width, height
and frames; a clip of that name and another shape then has no curve.
"""

import json
from pathlib import Path

from benchmarks import results
from benchmarks.clips import Clip
from benchmarks.file_yardstick import LEVELS
from benchmarks.results import Record

BUNDLED = Path(__file__).with_name("file-curves.json")
_FIGURES = ("kbps", "psnr", "vmaf", "shortfall_db")


class RecordedCurves:
    def __init__(self, path: Path) -> None:
        self._curves = results.load(path)
        if not isinstance(self._curves, dict) or not all(
            isinstance(clips, dict) for clips in self._curves.values()
        ):
            raise ValueError("it must map each encoder to its clips")
        self._shapes = self._curves.pop("clips", {})
        for title, clips in self._curves.items():
            for name, points in clips.items():
                if not _is_curve(points):
                    raise ValueError(f"{title}, {name} needs {len(LEVELS)} points of kbps and psnr")

    def get(self, title: str, clip: Clip) -> list[Record] | None:
        """A point for each level."""
        if self._shapes.get(clip.short_name, _shape(clip)) != _shape(clip):
            return None
        points: list[Record] | None = self._curves.get(title, {}).get(clip.short_name)
        return points

    def put(self, title: str, clip: Clip, points: list[Record]) -> None:
        if self._shapes.get(clip.short_name, _shape(clip)) != _shape(clip):
            for clips in self._curves.values():
                clips.pop(clip.short_name, None)
        self._shapes[clip.short_name] = _shape(clip)
        self._curves.setdefault(title, {})[clip.short_name] = [
            {name: round(point[name], 4) for name in _FIGURES if point.get(name) is not None}
            for point in points
        ]

    def save(self, path: Path) -> None:
        """With a line for each curve."""
        sections = []
        for title, clips in ({"clips": self._shapes} | self._curves).items():
            lines = (f"  {json.dumps(name)}: {json.dumps(value)}" for name, value in clips.items())
            sections.append(f" {json.dumps(title)}: {{\n" + ",\n".join(lines) + "\n }")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("{\n" + ",\n".join(sections) + "\n}\n")


def _shape(clip: Clip) -> list[int]:
    return [clip.width, clip.height, clip.length]


def _is_curve(points: object) -> bool:
    return (
        isinstance(points, list)
        and len(points) == len(LEVELS)
        and all(isinstance(point, dict) and {"kbps", "psnr"} <= point.keys() for point in points)
    )
