"""Holds streams to their recorded bytes, on every device, and the self-test to its answers.

A change of bytes is a deliberate commit of its own. Record the new hashes with
`python tests/golden/test_hashes.py`, and say in the commit why the streams changed. Both that and
the test take in every pixel format only with VP9GPU_ALL_FORMATS=1.
"""

import hashlib
import io
import itertools
import json
import os
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest

if __name__ == "__main__":
    sys.path.append(str(Path(__file__).parents[1] / "support"))
    os.environ["VP9GPU_SELF_TEST"] = "0"

import profiles
import scenes

import vp9gpu
from vp9gpu._known_answers import STREAMS, digest
from vp9gpu._opencl.self_test import ANSWERS

RECORD = Path(__file__).with_name("hashes.json")

TINY = (64, 48)
SMALL = (136, 72)
"""Three superblocks by two, and the last of each way is one unit."""
SHORT_BUFFER = {"buffer_ms": 400, "buffer_initial_ms": 200, "buffer_optimal_ms": 250}
CBR = {"rate_control": "cbr", "bitrate_kbps": 60, **SHORT_BUFFER}
FIXED = {"min_q": 28, "max_q": 28}
QUALITY = {"rate_control": "q", "cq_level": 30}


def moving(size, count, seed=0):
    return scenes.moving(*size, count, seed)


def cuts(size):
    """A cut to other motion, a flash of noise, a still picture, and a dissolve."""
    still = scenes.pan(*size, [(0, 0)] * 8, seed=5)
    first, second = moving(size, 12), moving(size, 18, seed=7)
    dissolve = scenes.dissolve(still, second[10:])
    return first + scenes.screen(*size, 6) + scenes.noise(*size, 2) + second[:10] + still + dissolve


def half_still(size, count):
    """Errors live long on the left and not on the right, which gives the segments a job."""
    still = scenes.pan(*size, [(0, 0)], seed=3)[0]
    frames = moving(size, count)
    for frame, noise in zip(frames, scenes.noise(*size, count), strict=True):
        for plane, rest, new in zip(frame, still, noise, strict=True):
            half, corner = plane.shape[1] // 2, plane.shape[1] // 8
            plane[:, :half] = rest[:, :half]
            plane[:corner, -corner:] = new[:corner, -corner:]
    return frames


def far_pan(size):
    """Far jumps, and returns to what only the older references show."""
    corners = [(0, 0), (3, 1), (40, -25), (130, 20), (3, 1), (0, 0), (-70, 60), (-69, 61)]
    return scenes.pan(*size, corners)


def stream(make_frames, *, keyframes=(), changes=None, stamps=None, flushes=(), **settings):
    """`changes` has the keywords of `reconfigure` by frame. A new size crops the frames."""
    frames, packets = make_frames(), []
    height, width = frames[0][0].shape
    with vp9gpu.Encoder(vp9gpu.Config(width=width, height=height, **settings)) as encoder:
        for number, frame in enumerate(frames):
            encoder.reconfigure(**(changes or {}).get(number, {}))
            packets += encoder.encode(
                cropped(frame, encoder.config.width, encoder.config.height),
                pts=stamps and stamps[number],
                keyframe=number in keyframes,
            )
            if number in flushes:
                packets += encoder.flush()
        return packets + encoder.flush()


def cropped(frame, width, height):
    if frame[0].shape == (height, width):
        return frame
    y, *chroma = frame
    return (y[:height, :width], *(p[: (height + 1) // 2, : (width + 1) // 2] for p in chroma))


def array_stream(format, **settings):
    """Frames in another layout than I420, at an odd size."""
    width, height, packets = 71, 45, []
    red, green, blue = ([y for y, _, _ in moving((width, height), 3, seed)] for seed in range(3))
    config = vp9gpu.Config(width=width, height=height, min_q=4, max_q=4, **settings)
    with vp9gpu.Encoder(config) as encoder:
        for r, g, b in zip(red, green, blue, strict=True):
            frame = {
                "rgb": np.dstack((r, g, b)),
                "bgra": np.dstack((b, g, r, r)),
                "grey": g,
                "nv12": (g, np.dstack((b, r))[::2, ::2]),
            }[format]
            packets += encoder.encode(frame, format=format)
    return packets


def rescaled(width, height):
    """CBR is live whatever the source is."""
    y4m = b"YUV4MPEG2 W%d H%d F30:1 Ip C420jpeg\n" % SMALL
    for frame in moving(SMALL, 3):
        y4m += b"FRAME\n" + b"".join(plane.tobytes() for plane in frame)
    packets = []
    vp9gpu.encode(
        io.BytesIO(y4m),
        io.BytesIO(),
        container="ivf",
        width=width,
        height=height,
        rate_control="cbr",
        bitrate_kbps=900,
        on_packet=packets.append,
    )
    return packets


def case(scene, *arguments, **settings):
    return partial(stream, partial(scene, *arguments), **settings)


def format_cases(pixel_format):
    def own(*scene, **settings):
        settings |= profiles.settings_for(pixel_format)
        return case(profiles.scene_in, pixel_format, *scene, **settings)

    extremes = (scenes.chequers, *TINY, (2, 8, 64))
    cases = {
        "preset-5": own(scenes.moving, *SMALL, 4, speed=5, bitrate_kbps=300),
        "preset-9": own(scenes.moving, 99, 83, 10, speed=9, **CBR),
        "extremes-finest": own(*extremes, min_q=0, max_q=0),
        "extremes-coarse": own(*extremes, min_q=50, max_q=50),
        "lossless": own(scenes.moving, 70, 30, 3, lossless=True),
        "lookahead": own(scenes.moving, *SMALL, 7, lookahead=8, speed=3, **QUALITY),
    }
    return {f"{profiles.name_of(pixel_format)}-{name}": run for name, run in cases.items()}


# fmt: off
CASES = {
    **{f"preset-{speed}": case(moving, SMALL, 10, speed=speed, bitrate_kbps=150)
       for speed in range(5, 10)},
    **{f"preset-{speed}-long": case(moving, TINY, 44, speed=speed, **CBR)
       for speed in range(5, 10)},
    **{f"preset-{speed}-far-motion": case(far_pan, SMALL, speed=speed, **FIXED)
       for speed in (5, 7, 9)},
    "preset-5-phases": case(moving, (200, 136), 3, speed=5, **FIXED),
    "preset-6-phases": case(moving, (200, 136), 3, speed=6, **FIXED),

    "defaults": case(moving, TINY, 20),
    "vbr-cuts": case(cuts, TINY, bitrate_kbps=50),
    "cbr-cuts": case(cuts, TINY, **CBR),
    "cbr-cuts-no-key-frames": case(cuts, TINY, speed=9, keyframe_max_distance=None, **CBR),
    "cbr-drops": case(cuts, TINY, **CBR | {"bitrate_kbps": 14}, max_q=44, drop_frame_pct=60),
    "cbr-past-the-coarsest-quantiser": case(scenes.noise, *TINY, 12, **CBR | {"bitrate_kbps": 5}),
    "cbr-caps": case(cuts, TINY, max_intra_rate_pct=200, max_inter_rate_pct=130, **CBR),
    "cbr-bounds": case(moving, TINY, 20, min_q=20, max_q=36, undershoot_pct=5, overshoot_pct=90,
                       **CBR),
    "cbr-uneven-times": case(moving, TINY, 20, timebase="1/1000",
                             stamps=list(itertools.accumulate([33, 5, 60, 33, 900] * 4)), **CBR),
    "cbr-delayed-and-flushed": case(moving, TINY, 30, 1, max_delay=12, flushes=(9, 10), **CBR),
    "cq": case(cuts, TINY, rate_control="cq", cq_level=20, bitrate_kbps=40, **SHORT_BUFFER),
    "q": case(cuts, TINY, rate_control="q", cq_level=33),
    "q-capped": case(moving, TINY, 10, rate_control="q", cq_level=4, bitrate_kbps=60,
                     max_intra_rate_pct=300, max_inter_rate_pct=150),
    "finest": case(moving, TINY, 4, min_q=0, max_q=0),
    "coarsest": case(moving, SMALL, 4, min_q=63, max_q=63),
    "lossless": case(moving, (70, 66), 4, lossless=True),
    "extremes": case(scenes.chequers, *TINY, (1, 4, 16), min_q=50, max_q=50),

    "forced-key-frames": case(moving, TINY, 20, keyframes=(1, 9, 10), **CBR),
    "key-frame-distances": case(cuts, TINY, speed=8, keyframe_min_distance=9,
                                keyframe_max_distance=11, bitrate_kbps=50),
    "new-rates": case(moving, TINY, 44, **CBR, changes={
        8: {"bitrate_kbps": 70}, 14: {"bitrate_kbps": 15}, 22: {"bitrate_kbps": 200, "fps": 15},
        28: {"rate_control": "q", "cq_level": 8}, 33: {"rate_control": "vbr", "sharpness": 3},
        38: {"buffer_ms": 150, "aq_mode": 3}}),
    "new-sizes-and-presets": case(moving, SMALL, 18, max_delay=3, **CBR, changes={
        5: {"width": 64, "height": 48}, 10: {"width": 99, "height": 67}, 14: {"speed": 9}}),

    **{f"aq-{mode}": case(half_still, SMALL, 16, aq_mode=mode, bitrate_kbps=240,
                          max_intra_rate_pct=100)
       for mode in (None, 0, 1, 3)},
    "two-layers": case(moving, TINY, 30, temporal_layers=2, **CBR),
    "three-layers": case(cuts, TINY, speed=6, temporal_layers=3, keyframes=(6,), **CBR),
    "three-layers-drops": case(moving, TINY, 24, temporal_layers=3, max_q=30, drop_frame_pct=60,
                               **CBR | {"bitrate_kbps": 25}),
    "error-resilient": case(half_still, SMALL, 10, speed=6, error_resilient=True, **CBR),
    "frame-parallel": case(moving, TINY, 14, frame_parallel=True, **CBR),
    **{f"screen-preset-{speed}": case(scenes.screen, *SMALL, 6, speed=speed, content="screen",
                                      bitrate_kbps=300)
       for speed in (7, 9)},
    "static-threshold": case(half_still, SMALL, 6, static_threshold=1000, min_q=8, max_q=8),
    "sharpness": case(moving, TINY, 4, sharpness=6, min_q=45, max_q=45),

    **{f"size-{width}x{height}": case(moving, (width, height), 4, **FIXED)
       for width, height in ((1, 1), (7, 9), (65, 63), (24, 330))},
    **{f"many-superblocks-preset-{speed}": case(half_still, (392, 264), 9, speed=speed,
                                                bitrate_kbps=700)
       for speed in (7, 9)},
    "four-tiles": case(moving, (1032, 24), 3, tile_columns=2, **FIXED),
    "two-tiles-of-four": case(moving, (1032, 24), 3, tile_columns=1, **FIXED),
    "four-slots": case(moving, TINY, 30, level=50, **FIXED),
    "target-level": case(cuts, SMALL, level=10, rate_control="q", cq_level=0),
    "two-tiles-two-rows": case(moving, (520, 72), 3, tile_columns=1, bitrate_kbps=300),

    "rgb": partial(array_stream, "rgb"),
    "bgra-bt709-full": partial(array_stream, "bgra", color_space="bt709", color_range="full"),
    "grey": partial(array_stream, "grey"),
    "nv12": partial(array_stream, "nv12"),
    "scaled-down": partial(rescaled, 51, 30),
    "scaled-up": partial(rescaled, 160, 90),

    **{f"lookahead-preset-{speed}": case(moving, SMALL, 12, lookahead=16, speed=speed, **QUALITY)
       for speed in range(10)},
    "lookahead-many-superblocks": case(half_still, (392, 264), 6, lookahead=8, speed=6, **QUALITY),
    "lookahead-long-groups": case(moving, TINY, 70, lookahead=65, **QUALITY),
    "lookahead-vbr-cuts": case(cuts, TINY, lookahead=20, bitrate_kbps=50),
    "lookahead-vbr-ending": case(moving, TINY, 66, lookahead=20, speed=9),
    "lookahead-vbr-short": case(cuts, TINY, lookahead=65, bitrate_kbps=50, speed=9),
    "lookahead-vbr-slow": case(cuts, TINY, lookahead=20, bitrate_kbps=6, fps=3, speed=9),
    "lookahead-short-scenes": case(moving, TINY, 70, lookahead=65, keyframe_max_distance=3),
    "lookahead-cbr": case(moving, TINY, 30, lookahead=8, **CBR),
    "lookahead-fast-pan": case(scenes.pan, 520, 40, [(150 * n, n) for n in range(5)], 0, 1024,
                               lookahead=8, **QUALITY),
    "lookahead-screen": case(scenes.screen, *SMALL, 8, lookahead=8, content="screen", **QUALITY),
    "lookahead-recognised-screen": case(scenes.screen, *SMALL, 8, lookahead=8, **QUALITY),
    "lookahead-lossless": case(moving, (70, 66), 5, lookahead=8, lossless=True),
}
# fmt: on
EVERY_NAME = [*CASES, *(name for each in profiles.OTHER_FORMATS for name in format_cases(each))]
CASES |= {name: run for each in profiles.TESTED for name, run in format_cases(each).items()}


def facts(packet):
    names = ("frame_number", "pts", "is_keyframe", "qindex", "temporal_layer", "buffer_ms")
    return {name: getattr(packet, name) for name in names}


def fingerprint(packet):
    """A hash of the data, a colon, and a hash of the facts."""
    numbers = np.array(list(facts(packet).values()), "<f8").round(5).tobytes()
    return (
        f"{hashlib.sha256(packet.data).hexdigest()[:8]}:{hashlib.sha256(numbers).hexdigest()[:4]}"
    )


def recorded():
    return {name: line.split() for name, line in json.loads(RECORD.read_text()).items()}


@pytest.mark.parametrize("name", CASES)
def test_the_stream_is_as_recorded(name):
    packets, expected = CASES[name](), recorded()[name]
    for index, (packet, wanted) in enumerate(zip(packets, expected, strict=False)):
        if (found := fingerprint(packet)) != wanted:
            what = "the same data but other facts" if found[:8] == wanted[:8] else "other data"
            pytest.fail(
                f"{name}: packet {index} is the first to differ, with {what}: "
                f"{len(packet.data)} bytes, {facts(packet)}",
                pytrace=False,
            )
    assert len(packets) == len(expected), f"{name}: the number of packets differs"


def test_each_case_has_a_record_of_its_own():
    """Two equal records would mean that a setting has no effect on its case."""
    records = recorded()
    assert set(CASES) <= set(records) <= set(EVERY_NAME)
    assert len({tuple(record) for record in records.values()}) == len(records)


def self_test_answers():
    streams = {name: run for mode in STREAMS.values() for name, run in mode.items()}
    return {name: digest(run()) for name, run in streams.items()}


def test_the_self_test_has_the_right_answers():
    """With others it would refuse every device."""
    assert self_test_answers() == json.loads(ANSWERS.read_text())


if __name__ == "__main__":
    ANSWERS.write_text(json.dumps(self_test_answers(), indent=2) + "\n")
    hashes = json.loads(RECORD.read_text())
    hashes |= {name: " ".join(map(fingerprint, run())) for name, run in CASES.items()}
    hashes = {name: hashes[name] for name in EVERY_NAME if name in hashes}
    RECORD.write_text(json.dumps(hashes, indent=2) + "\n")
    print(f"recorded {len(CASES)} of {len(EVERY_NAME)} streams of {Path(vp9gpu.__file__).parent}")
