"""Prints result files as Markdown, and plots the first live and file result among them."""

import argparse
from pathlib import Path
from statistics import geometric_mean

from benchmarks import plots, results, tables
from benchmarks.curves import Curves, Preset

_PLOTS = (("compression", ("throughput", "live"), ""), ("files", ("file", "look-ahead"), "file-"))


def frame_rates(records: list[results.Record], *parts: str) -> dict[Preset, float]:
    """Each preset's geometric mean over the clips on which every preset was timed."""
    timed: dict[Preset, dict[str, float]] = {}
    for record in records:
        for row in record.get("rows", []):
            if row["part"] in parts and "frames/s" in row["figures"]:
                preset = Preset(row["encoder"], row["preset"])
                timed.setdefault(preset, {})[row["clip"]] = row["figures"]["frames/s"]
    clips = set.intersection(*map(set, timed.values())) if timed else set()
    return {p: geometric_mean(fps[clip] for clip in clips) for p, fps in timed.items() if clips}


def plot(records: list[results.Record], folder: Path) -> None:
    for benchmark, parts, prefix in _PLOTS:
        curves = next((Curves(r) for r in records if r.get("benchmark") == benchmark), None)
        if not curves:
            continue
        folder.mkdir(parents=True, exist_ok=True)
        plots.rate_distortion(curves, folder / f"{prefix}rate-distortion.png")
        points = {
            preset: (fps, bd_rate)
            for preset, fps in frame_rates(records, *parts).items()
            if (bd_rate := curves.mean_bd_rate(preset)) is not None
        }
        if points:
            plots.speed_against_bd_rate(points, folder / f"{prefix}speed-bd-rate.png")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path, metavar="RESULTS.json")
    parser.add_argument("--plots", type=Path, metavar="FOLDER", help="where the PNG files go")
    args = parser.parse_args()

    records = [results.load(path) for path in args.files]
    for path, record in zip(args.files, records, strict=True):
        if "points" not in record and "rows" not in record:
            parser.error(f"{path} holds no compression, speed or rate control results")
        by_benchmark = {"compression": tables.compression, "files": tables.files}
        table = by_benchmark.get(record.get("benchmark", ""), tables.figures)
        print(f"## {path.stem}\n\n{table(record)}\n")
    if args.plots:
        plot(records, args.plots)


if __name__ == "__main__":
    main()
