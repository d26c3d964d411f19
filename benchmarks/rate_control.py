"""How well the rate holds, on clips lengthened by playing them forwards and backwards.

cbr   the rate's error and the lowest buffer, with the yardstick's settings
vbr   the rate's error, with the default settings
step  cbr, reconfigured to a quarter of the clip's highest rate and back: the time to settle

These take any clip, at the rates that constant quality takes at --levels:

lookahead  vbr's errors and its BD-rate against constant quality; cbr's error and lowest buffer over
           4 s; the error of two passes over 1 s; and how much of a target size a file of 3 s takes
passes     vbr's errors and that BD-rate alone, in one pass and in two
"""

import io
import math
import sys
import tempfile
from collections.abc import Sequence
from concurrent.futures import as_completed
from fractions import Fraction
from functools import partial
from pathlib import Path
from typing import Any

import vp9gpu
from benchmarks import options, results, tables
from benchmarks.anchor import CORES
from benchmarks.bd_rate import bd_rate
from benchmarks.clips import Clip
from benchmarks.encoding import (
    MAX_DELAY,
    describe,
    device_name,
    encode_frames,
    packets,
    worker_pool,
)
from benchmarks.yardstick import BUFFER_INITIAL_MS, buffer_levels_ms, rate_kbps, yardstick_config
from vp9gpu._modes import AUTO, DEFAULT_LOOKAHEAD

STEP = 4
STEP_SECONDS = 4
SETTLED_WITHIN = 0.2
LOOKAHEAD: dict[str, Any] = {"lookahead": AUTO, "max_delay": 64}
CBR_SECONDS, TWO_PASS_SECONDS, SIZE_SECONDS = 4, 1, 3

Point = tuple[float, float]
"""The rate and the overall PSNR."""


def cbr(clip: Clip, kbps: int, settings: dict[str, Any]) -> results.Record:
    config = yardstick_config(clip, kbps, **settings)
    sizes = [len(packet.data) for packet in encode_frames(config, clip.frames())]
    lowest = min(buffer_levels_ms(sizes, kbps, clip.fps))
    return _rate_error(clip, kbps, sizes) | {"lowest buffer, ms": lowest}


def vbr(clip: Clip, kbps: int, settings: dict[str, Any]) -> results.Record:
    config = vp9gpu.Config(
        width=clip.width, height=clip.height, fps=clip.fps, bitrate_kbps=kbps, **settings
    )
    return _rate_error(clip, kbps, [len(p.data) for p in encode_frames(config, clip.frames())])


def step(clip: Clip, kbps: int, settings: dict[str, Any]) -> results.Record:
    count = round(STEP_SECONDS * clip.fps)
    frames = list(clip.with_length(3 * count).frames())
    figures: results.Record = {"kbit/s": kbps}
    levels = [float(BUFFER_INITIAL_MS)]
    key_frames = 0
    with vp9gpu.Encoder(yardstick_config(clip, kbps, **settings)) as encoder:
        for index, (name, rate) in enumerate([("", kbps), ("down", kbps // STEP), ("up", kbps)]):
            if name:
                encoder.reconfigure(bitrate_kbps=rate)
            coded = list(packets(encoder, frames[index * count : (index + 1) * count]))
            sizes = [len(packet.data) for packet in coded]
            levels += buffer_levels_ms(sizes, rate, clip.fps, levels[-1])
            if name:
                key_frames += sum(packet.is_keyframe for packet in coded)
                figures[f"{name}: settled after, s"] = settling_time_s(sizes, rate, clip.fps)
                second = sizes[math.ceil(clip.fps) :][: round(clip.fps)]
                figures[f"{name}: second second, %"] = 100 * (
                    rate_kbps(second, clip.fps) / rate - 1
                )
    return figures | {"lowest buffer, ms": min(levels), "later key frames": key_frames}


def settling_time_s(sizes: Sequence[int], kbps: int, fps: Fraction) -> float | None:
    """When the first whole second begins whose rate is within `SETTLED_WITHIN` of `kbps`."""
    window = math.ceil(fps)
    for start in range(len(sizes) - window + 1):
        if abs(rate_kbps(sizes[start : start + window], fps) / kbps - 1) <= SETTLED_WITHIN:
            return float(start / fps)
    return None


def lookahead(
    levels: Sequence[int], clip: Clip, _: int, settings: dict[str, Any]
) -> results.Record:
    steady = _steady_points(levels, clip, settings)
    kbps = math.ceil(min(rate for rate, _ in steady))
    short = clip.with_length(round(CBR_SECONDS * clip.fps))
    config = yardstick_config(short, kbps, **settings | {"lookahead": DEFAULT_LOOKAHEAD})
    sizes = [len(packet.data) for packet in encode_frames(config, short.frames())]
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "out.webm")

        def encode(seconds: int, **goal: Any) -> vp9gpu.Summary:
            frames = round(seconds * clip.fps)
            return vp9gpu.encode(clip.y4m, output, limit=frames, **goal, **settings)

        two_passes = encode(TWO_PASS_SECONDS, passes=2, bitrate_kbps=kbps)
        size = 125 * kbps * SIZE_SECONDS
        encode(SIZE_SECONDS, target_size=size)
        used = output.stat().st_size / size
    return {
        "kbit/s": kbps,
        **_against(steady, "vbr", clip, settings),
        "cbr: error, %": 100 * (rate_kbps(sizes, clip.fps) / kbps - 1),
        "cbr: lowest buffer, ms": min(buffer_levels_ms(sizes, kbps, clip.fps)),
        "two passes: error, %": 100 * (two_passes.bitrate_kbps / kbps - 1),
        "size used, %": 100 * used,
    }


def passes(levels: Sequence[int], clip: Clip, _: int, settings: dict[str, Any]) -> results.Record:
    steady = _steady_points(levels, clip, settings)
    one = _against(steady, "one pass", clip, settings)
    return one | _against(steady, "two passes", clip, settings | {"passes": 2})


def _steady_points(levels: Sequence[int], clip: Clip, settings: dict[str, Any]) -> list[Point]:
    return [_point(clip, rate_control="q", cq_level=level, **settings) for level in levels]


def _against(
    steady: Sequence[Point], name: str, clip: Clip, settings: dict[str, Any]
) -> results.Record:
    """vbr at the rates of those points."""
    steered = [_point(clip, bitrate_kbps=rate, **settings) for rate, _ in steady]
    errors = [100 * (own[0] / goal[0] - 1) for own, goal in zip(steered, steady, strict=True)]
    return {
        f"{name}: least error, %": min(errors),
        f"{name}: most error, %": max(errors),
        f"{name}: BD-rate, %": bd_rate(steady, steered),
    }


def _point(clip: Clip, **settings: Any) -> Point:
    """Only two passes need the lengthened clip as a file."""
    if settings.get("passes") == 2:
        summary = vp9gpu.encode(clip.file(), io.BytesIO(), container="ivf", psnr=True, **settings)
        assert summary.psnr
        return summary.bitrate_kbps, summary.psnr.overall
    config = vp9gpu.Config(
        width=clip.width, height=clip.height, fps=clip.fps, psnr=True, **settings
    )
    coded = list(encode_frames(config, clip.frames()))
    error = sum(sum(packet.squared_error or ()) for packet in coded)
    psnr = 10 * math.log10(255**2 * clip.frame_bytes * clip.length / max(error, 1))
    return rate_kbps([len(packet.data) for packet in coded], clip.fps), psnr


LIVE_PARTS = {"cbr": cbr, "vbr": vbr, "step": step}
LOOKAHEAD_PARTS = {"lookahead": lookahead, "passes": passes}


def main() -> int:
    parser = options.clip_parser(__doc__, ".bench/rate_control.json")
    add = parser.add_argument
    add("--parts", nargs="+", choices=[*LIVE_PARTS, *LOOKAHEAD_PARTS], default=list(LIVE_PARTS))
    add("--levels", nargs="+", type=int, default=[30, 45], help="of quality")
    add("--seconds", type=options.positive, default=20)
    add("--all-rates", action="store_true", help="cbr and vbr at every rate, not only the lowest")
    options.add_job_options(parser)
    args = parser.parse_args()
    if len(set(args.levels)) < 2:
        parser.error("a BD-rate needs two --levels or more")
    clips = options.load_clips(parser, args, needs_rates=bool(LIVE_PARTS.keys() & args.parts))
    levels = sorted(set(args.levels))
    parts = LIVE_PARTS | {name: partial(part, levels) for name, part in LOOKAHEAD_PARTS.items()}

    def rates(part: str, clip: Clip) -> Sequence[int]:
        if part in LOOKAHEAD_PARTS:
            return [0]  # It finds its own.
        if part == "step":
            return [max(clip.rates_kbps)]
        return clip.rates_kbps if args.all_rates else [min(clip.rates_kbps)]

    record: results.Record = {"benchmark": "rate control", "cores": CORES}
    settings = options.device_settings(args)
    with worker_pool(args.jobs) as pool:
        record["device"] = pool.submit(device_name, settings).result()
        rows = {
            pool.submit(
                parts[part],
                clip.with_length(round(args.seconds * clip.fps)),
                kbps,
                settings
                | {"speed": preset}
                | (LOOKAHEAD if part in LOOKAHEAD_PARTS else {"max_delay": MAX_DELAY})
                | dict(args.set),
            ): {"part": part, "clip": clip.name, "encoder": "vp9gpu", "preset": preset}
            for part in args.parts
            for clip in clips
            for preset in args.presets
            for kbps in rates(part, clip)
        }
        record["rows"] = []
        for future in as_completed(rows):
            error = future.exception()
            rows[future]["figures"] = {"fault": describe(error)} if error else future.result()
            record["rows"] = [row for row in rows.values() if "figures" in row]
            results.save(args.output, record)
    print(tables.figures(record))
    return any("fault" in row["figures"] for row in record["rows"])


def _rate_error(clip: Clip, kbps: int, sizes: Sequence[int]) -> results.Record:
    return {
        "kbit/s": kbps,
        "seconds": float(clip.length / clip.fps),
        "rate error, %": 100 * (rate_kbps(sizes, clip.fps) / kbps - 1),
        "dropped": clip.length - len(sizes),
    }


if __name__ == "__main__":
    sys.exit(main())
