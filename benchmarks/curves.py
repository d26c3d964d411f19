"""Rate-distortion curves and their BD-rates, from `benchmarks.compression` or `.files`."""

from collections.abc import Callable
from statistics import fmean
from typing import NamedTuple

from benchmarks.bd_rate import bd_rate
from benchmarks.results import Record


class Preset(NamedTuple):
    encoder: str
    cpu_used: int | str

    def __str__(self) -> str:
        return f"{self.encoder} {self.cpu_used}"


class Curves:
    def __init__(self, record: Record) -> None:
        self.anchor = Preset("vpxenc", record["anchor_preset"])
        self._points: dict[tuple[str, Preset], list[Record]] = {}
        lengthened = set()
        for point in sorted(record["points"], key=lambda p: p.get("level") or p["target_kbps"]):
            clip = point["clip"]
            if point.get("first_scored"):
                clip += f", last {point['frames'] - point['first_scored']} of {point['frames']}"
                lengthened.add(clip)
            preset = Preset(point["encoder"], point["preset"])
            self._points.setdefault((clip, preset), []).append(point)
        self.clips = sorted({clip for clip, _ in self._points} - lengthened)
        self.lengthened_clips = sorted(lengthened)  # these stay out of the mean
        self.presets = sorted({preset for _, preset in self._points})

    def points(self, clip: str, preset: Preset) -> list[Record]:
        return self._points.get((clip, preset), [])

    def curve(self, clip: str, preset: Preset, metric: str = "psnr") -> list[tuple[float, float]]:
        """(kbit/s, quality) at each rate that was measured."""
        return [(p["kbps"], p[metric]) for p in self.points(clip, preset) if p.get(metric)]

    def counts(self, clip: str, preset: Preset) -> bool:
        return not any(point["faults"] for point in self.points(clip, preset))

    def bd_rate(self, clip: str, preset: Preset, metric: str = "psnr") -> float | None:
        """None where a point is missing or the curves cannot be compared."""
        anchor, test = self.curve(clip, self.anchor, metric), self.curve(clip, preset, metric)
        if not len(anchor) == len(test) == len(self.points(clip, self.anchor)):
            return None
        try:
            return bd_rate(anchor, test)
        except ValueError:
            return None

    def mean_bd_rate(self, preset: Preset, metric: str = "psnr") -> float | None:
        return if_all(fmean, [self.bd_rate(clip, preset, metric) for clip in self.clips])

    def mean(self, clip: str, preset: Preset, figure: str) -> float | None:
        """Of a figure over the curve's points."""
        return if_all(fmean, [point.get(figure) for point in self.points(clip, preset)])

    def psnr_difference(self, clip: str, preset: Preset) -> float | None:
        """From the anchor's, on average over points at equal settings."""
        own, anchor = (self.mean(clip, each, "psnr") for each in (preset, self.anchor))
        return None if own is None or anchor is None else own - anchor


def if_all(summary: Callable[[list[float]], float], values: list[float | None]) -> float | None:
    """None if any value is missing, since a summary of the others would mislead."""
    known = [value for value in values if value is not None]
    return summary(known) if known and known == values else None
