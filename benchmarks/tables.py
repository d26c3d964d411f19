"""Each benchmark's results as Markdown."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from statistics import fmean

from benchmarks.curves import Curves, Preset, if_all
from benchmarks.results import Record

MISSING = "n/a"


def markdown(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    cells = ([str(cell).replace("|", r"\|") for cell in line] for line in lines)
    return "\n".join(f"| {' | '.join(line)} |" for line in cells)


def compression(record: Record) -> str:
    curves = Curves(record)
    columns = [(preset, "psnr") for preset in curves.presets if preset != curves.anchor]
    if record["vmaf_stride"]:
        columns += [(preset, "vmaf") for preset in curves.presets if preset.encoder == "vp9gpu"]

    def cell(value: float | None, clips: list[str], preset: Preset) -> str:
        counts = all(curves.counts(clip, preset) for clip in clips)
        return (MISSING if value is None else f"{value:+.1f}%") + ("" if counts else " †")

    def row(clip: str) -> list[str]:
        anchor = " ".join(f"{psnr:.1f}" for _, psnr in curves.curve(clip, curves.anchor))
        return [clip, anchor, *(cell(curves.bd_rate(clip, p, m), [clip], p) for p, m in columns)]

    mean = ["**Mean**", "", *(cell(curves.mean_bd_rate(p, m), curves.clips, p) for p, m in columns)]
    table = markdown(
        ["Clip", "Anchor's PSNR, dB", *(f"{p}, {metric.upper()}" for p, metric in columns)],
        [*map(row, curves.clips), mean, *map(row, curves.lengthened_clips)],
    )
    notes = [
        f"BD-rate against vpxenc {record['vpxenc']} at `--cpu-used={record['anchor_preset']}`.",
        "Both encoders are error-resilient." if record["error_resilient"] else "",
    ]
    return _with_notes(record, curves, notes, [table])


def files(record: Record) -> str:
    curves = Curves(record)
    ours = [preset for preset in curves.presets if preset.encoder == "vp9gpu"]
    others = [preset for preset in curves.presets if preset not in (*ours, curves.anchor)]

    def table(
        title: str,
        presets: list[Preset],
        value: Callable[[str, Preset], float | None],
        form: str,
        worst: Callable[[list[float]], float] = max,
    ) -> list[str]:
        columns = []
        for preset in presets:
            values = [value(clip, preset) for clip in curves.clips]
            counts = [curves.counts(clip, preset) for clip in curves.clips]
            values += [if_all(fmean, values), if_all(worst, values)]
            counts += [all(counts)] * 2
            columns.append(
                [
                    (MISSING if each is None else form.format(each)) + ("" if ok else " †")
                    for each, ok in zip(values, counts, strict=True)
                ]
            )
        rows = zip([*curves.clips, "**Mean**", "**Worst**"], *columns, strict=True)
        return [f"### {title}", markdown(["Clip", *map(str, presets)], rows)] if presets else []

    blocks = []
    for metric in ("psnr", "vmaf") if record["vmaf_stride"] else ("psnr",):
        bd_rate = partial(curves.bd_rate, metric=metric)
        blocks += table(f"BD-rate by {metric.upper()}", ours + others, bd_rate, "{:+.1f}%")
    blocks += table(
        "PSNR above the anchor's at the same level, dB",
        ours,
        curves.psnr_difference,
        "{:+.2f}",
        worst=partial(max, key=abs),
    )
    blocks += table(
        "PSNR of the worst twentieth of the frames under the clip's, dB",
        [*ours, curves.anchor],
        partial(curves.mean, figure="shortfall_db"),
        "{:.2f}",
    )
    notes = [f"Against two-pass vpxenc at `--cpu-used={record['anchor_preset']}`."]
    return _with_notes(record, curves, notes, blocks)


def _with_notes(record: Record, curves: Curves, notes: list[str], tables: list[str]) -> str:
    notes = [
        *notes,
        f"Device: {record['device']}." if "device" in record else "",
        f"Settings: {record['settings']}." if record["settings"] else "",
        f"VMAF is of one frame in {record['vmaf_stride']}." if record["vmaf_stride"] else "",
        "Both decoders were compared with the reconstruction." if record["verified"] else "",
    ]
    faults = [
        f"- {clip}, {preset}, {_setting(point)}: {'; '.join(point['faults'])}"
        for clip in curves.clips + curves.lengthened_clips
        for preset in curves.presets
        for point in curves.points(clip, preset)
        if point["faults"]
    ]
    blocks = [" ".join(filter(None, notes)), *tables]
    if faults:
        blocks += ["† These runs do not count:", "\n".join(faults)]
    return "\n\n".join(blocks)


def _setting(point: Record) -> str:
    return f"level {point['level']}" if "level" in point else f"{point['target_kbps']} kbit/s"


def figures(record: Record) -> str:
    """A table for each part of a benchmark whose rows hold named figures."""
    parts: dict[str, list[Record]] = {}
    for row in record["rows"]:
        parts.setdefault(row["part"], []).append(row)
    blocks = [f"Device: {record.get('device', MISSING)}. Host: {record['cores']} cores."]
    for part, rows in parts.items():
        names = list(dict.fromkeys(name for row in rows for name in row["figures"]))
        lines = (
            [row["clip"], Preset(row["encoder"], row["preset"])]
            + [figure(row["figures"].get(name, "")) for name in names]
            for row in rows
        )
        blocks += [f"### {part}", markdown(["Clip", "Preset", *names], lines)]
    return "\n\n".join(blocks)


def figure(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.0f}" if abs(value) >= 100 else f"{value:.3g}"
    return MISSING if value is None else str(value)
