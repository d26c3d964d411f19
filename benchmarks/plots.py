"""Rate-distortion curves, and speed against BD-rate."""

import math
from collections.abc import Mapping
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullLocator

from benchmarks.curves import Curves, Preset

DPI = 80
COLUMNS = 4


def rate_distortion(curves: Curves, path: Path) -> None:
    """A panel for each clip, with our presets and the anchor."""
    columns, rows = min(COLUMNS, len(curves.clips)), math.ceil(len(curves.clips) / COLUMNS)
    figure = Figure(figsize=(3.2 * columns, 2.8 * rows), layout="constrained")
    for index, clip in enumerate(curves.clips):
        axes = figure.add_subplot(rows, columns, index + 1, title=clip, xscale="log")
        for preset in curves.presets:
            if preset.encoder == "vp9gpu" or preset == curves.anchor:
                curve = curves.curve(clip, preset)
                style = "k.--" if preset == curves.anchor else ".-"
                axes.plot([r for r, _ in curve], [q for _, q in curve], style, label=str(preset))
        anchor = curves.points(clip, curves.anchor)
        rates = [round(p.get("target_kbps") or p["kbps"]) for p in anchor if "kbps" in p]
        axes.set_xticks(rates, map(str, rates))
        axes.xaxis.set_minor_locator(NullLocator())
        axes.grid(alpha=0.3)
    figure.axes[0].legend(fontsize="small")
    figure.supxlabel("kbit/s")
    figure.supylabel("PSNR, dB")
    figure.savefig(path, dpi=DPI)


def speed_against_bd_rate(points: Mapping[Preset, tuple[float, float]], path: Path) -> None:
    """`points` holds each preset's frames a second and mean BD-rate."""
    figure = Figure(figsize=(6.4, 4.2), layout="constrained")
    axes = figure.add_subplot(xscale="log", xlabel="Frames a second")
    axes.set_ylabel("BD-rate, % (lower is better)")
    for encoder in sorted({preset.encoder for preset in points}):
        line = [points[preset] for preset in sorted(points) if preset.encoder == encoder]
        style = "ko--" if encoder == "vpxenc" else "o-"
        axes.plot([fps for fps, _ in line], [bd for _, bd in line], style, label=encoder)
    for preset, point in points.items():
        axes.annotate(str(preset.cpu_used), point, xytext=(6, -10), textcoords="offset points")
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_locator(NullLocator())
    axes.margins(0.08)
    axes.grid(alpha=0.3)
    axes.legend(title="Labels are presets")
    figure.savefig(path, dpi=DPI)
