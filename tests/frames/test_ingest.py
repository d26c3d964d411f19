"""Frames of every kind against NumPy references, compared over the whole device picture."""

import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing
from unittest import mock

import av
import numpy as np
import pyopencl as cl
import pytest
from ingest_rig import Rig

from vp9gpu._errors import InputError
from vp9gpu._frames.layout import FrameLayout
from vp9gpu._opencl.launches import Launch
from vp9gpu._opencl.queues import CommandQueue
from vp9gpu._stages import staging
from vp9gpu._stages.conversion_weights import color_matrix, resize_taps
from vp9gpu._stages.staging import BUFFERS, SPARE_BUFFERS, StagingPool

SIZES = [(1, 1), (2, 3), (17, 1), (64, 64), (65, 49), (160, 66), (131, 130)]


def noise(*shape, seed=0):
    """Random samples, a third of them at the extremes."""
    return np.random.default_rng(seed).integers(-64, 320, shape).clip(0, 255).astype(np.uint8)


def yuv_noise(width, height):
    shapes = FrameLayout("i420", width, height).plane_shapes
    return tuple(noise(*shape, seed=seed) for seed, shape in enumerate(shapes))


def assert_same(got, expected):
    for name, plane, wanted in zip("YUV", got, expected, strict=True):
        np.testing.assert_array_equal(plane, wanted, err_msg=name)


def quad_sums(plane):
    even = np.pad(plane, ((0, plane.shape[0] % 2), (0, plane.shape[1] % 2)), "edge")
    return even[::2, ::2] + even[::2, 1::2] + even[1::2, ::2] + even[1::2, 1::2]


def rgb_reference(rgb, color_space="unknown", color_range="limited"):
    matrix = color_matrix(color_space, color_range).astype(np.int64)
    y, u, v = (rgb @ row[:3] for row in matrix)
    sums = y, quad_sums(u) >> 2, quad_sums(v) >> 2
    return [((s + row[3] + 32768) >> 16).clip(0, 255) for s, row in zip(sums, matrix, strict=True)]


def dense_taps(source, target):
    dense = np.zeros((target, source), np.int64)
    for row, (first, *weights) in zip(dense, resize_taps(source, target).tolist(), strict=True):
        row[first : first + len(weights)] = weights
    return dense


def resize_reference(plane, height, width):
    rows = (plane @ dense_taps(plane.shape[1], width).T + (1 << 7)) >> 8
    return ((dense_taps(plane.shape[0], height) @ rows + (1 << 19)) >> 20).clip(0, 255)


@pytest.mark.parametrize(("width", "height"), SIZES)
def test_every_yuv_layout_gives_the_same_picture(width, height):
    rig = Rig(width, height)
    y, u, v = yuv_noise(width, height)
    uv = np.dstack([u, v])
    flat = np.concatenate([y, u, v], axis=None)
    frames = [
        ((y, u, v), None),
        ([np.asfortranarray(y), u[::-1].copy()[::-1], np.repeat(v, 2, axis=1)[:, ::2]], None),
        (flat, None),
        (flat.tobytes(), "i420"),
        (bytearray(flat), None),
        (np.concatenate([y, v, u], axis=None), "yv12"),
        (np.concatenate([y, uv], axis=None), "nv12"),
        ((y, uv), None),
        ((y, uv.reshape(len(uv), -1)), "nv12"),
    ]
    if width % 2 == height % 2 == 0:
        frames.append((flat.reshape(-1, width), None))
    for frame, format in frames:
        assert_same(rig.planes(frame, format), (y, u, v))


@pytest.mark.parametrize(("width", "height"), SIZES)
def test_every_pixel_layout_gives_the_same_picture(width, height):
    rig = Rig(width, height)
    rgba = noise(height, width, 4)
    rgb = rgba[..., :3].copy()
    bgr = rgb[..., ::-1].copy()
    for frame, format in [
        (rgb, None),
        (rgba, None),
        (rgba[..., :3], None),
        (bgr, "bgr"),
        (bgr[..., ::-1], None),
        (rgb[..., ::-1], "bgr"),
        (rgba[..., [2, 1, 0, 3]], "bgra"),
        (rgb.transpose(2, 0, 1).copy().transpose(1, 2, 0), "rgb"),
        (rgb.tobytes(), "rgb"),
    ]:
        assert_same(rig.planes(frame, format), rgb_reference(rgb))
    for grey in (rgb[..., 0], rgb[..., :1]):
        assert_same(rig.planes(grey), rgb_reference(rgb[..., [0, 0, 0]]))


@pytest.mark.parametrize("color_range", ["limited", "full"])
@pytest.mark.parametrize(
    ("color_space", "red", "blue"),
    [
        ("unknown", 0.299, 0.114),
        ("bt601", 0.299, 0.114),
        ("smpte170", 0.299, 0.114),
        ("bt709", 0.2126, 0.0722),
        ("smpte240", 0.212, 0.087),
        ("bt2020", 0.2627, 0.0593),
    ],
)
def test_colours_are_the_standards_rounded(color_space, red, blue, color_range):
    rgb = noise(64, 64, 3)
    luma = rgb @ [red, 1 - red - blue, blue] / 255
    u = quad_sums(rgb[..., 2] / 255 - luma) / (8 - 8 * blue)
    v = quad_sums(rgb[..., 0] / 255 - luma) / (8 - 8 * red)
    if color_range == "full":
        exact = 255 * luma, 128 + 255 * u, 128 + 255 * v
    else:
        exact = 16 + 219 * luma, 128 + 224 * u, 128 + 224 * v
    got = Rig(64, 64, color_space=color_space, color_range=color_range).planes(rgb)
    assert_same(got, rgb_reference(rgb, color_space, color_range))
    for plane, wanted in zip(got, exact, strict=True):
        assert np.abs(plane - wanted).max() < 0.51


@pytest.mark.parametrize("color_range", ["limited", "full"])
def test_alpha_passes_unchanged(color_range):
    rig = Rig(16, 16, color_range=color_range, color_space="bt709")
    rgba = noise(16, 16, 4)
    rgba[..., 3] = alpha = np.arange(256, dtype=np.uint8).reshape(16, 16)
    frame = av.VideoFrame.from_ndarray(rgba, "rgba")
    for source in (rgba, alpha, frame, frame.reformat(format="argb")):
        assert_same(rig.planes(source, "alpha"), (alpha, 128, 128))


def av_frame(format, width, height, planes):
    frame = av.VideoFrame(width, height, format)
    for target, plane in zip(frame.planes, planes, strict=True):
        rows = np.frombuffer(target, np.uint8).reshape(len(plane), -1)
        rows[:, : plane[0].size] = plane.reshape(len(plane), -1)
    return frame


def test_pyav_frames_of_odd_size():
    rig = Rig(35, 19)
    y, u, v = yuv_noise(35, 19)
    rgb = noise(19, 35, 3)
    assert_same(rig.planes(av_frame("yuv420p", 35, 19, (y, u, v))), (y, u, v))
    assert_same(rig.planes(av_frame("nv12", 35, 19, (y, np.dstack([u, v])))), (y, u, v))
    with_alpha = av_frame("yuva420p", 35, 19, (y, u, v, ~y))
    assert_same(rig.planes(with_alpha), (y, u, v))
    assert_same(rig.planes(with_alpha, "alpha"), (~y, 128, 128))
    assert_same(rig.planes(av_frame("yuv444p", 35, 19, (y, y * 0 + 7, y * 0 + 9))), (y, 7, 9))
    assert_same(rig.planes(av_frame("gray", 35, 19, (y,))), rig.planes(y))
    for format in ("rgb24", "bgr24", "bgra", "argb", "gbrp"):
        frame = av.VideoFrame.from_ndarray(rgb, "rgb24").reformat(format=format)
        assert_same(rig.planes(frame), rgb_reference(rgb))


def test_bottom_up_pyav_frame():
    planes = yuv_noise(34, 18)
    graph = av.filter.Graph()
    source = graph.add("buffer", "video_size=34x18:pix_fmt=yuv420p:time_base=1/30")
    graph.link_nodes(source, graph.add("vflip"), graph.add("buffersink")).configure()
    graph.push(av_frame("yuv420p", 34, 18, planes))
    flipped = graph.pull()
    assert flipped.planes[0].line_size < 0
    assert_same(Rig(34, 18).planes(flipped), [plane[::-1] for plane in planes])


@pytest.mark.parametrize(("color_range", "white"), [("limited", 235), ("full", 255)])
def test_full_range_pyav_frame_takes_the_streams_range(color_range, white):
    y, chroma = np.full((16, 16), 255, np.uint8), np.full((8, 8), 128, np.uint8)
    tagged = av_frame("yuv420p", 16, 16, (y, chroma, chroma))
    tagged.color_range = av.video.reformatter.ColorRange.JPEG
    for frame in (tagged, av_frame("yuvj420p", 16, 16, (y, chroma, chroma))):
        assert_same(Rig(16, 16, color_range=color_range).planes(frame), (white, 128, 128))


@pytest.mark.parametrize(
    ("source", "target"),
    [
        ((40, 24), (131, 77)),
        ((200, 150), (65, 49)),
        ((33, 120), (90, 17)),
        ((64, 50), (64, 49)),
        ((1, 1), (20, 9)),
        ((3, 2), (2, 3)),
        ((700, 300), (1, 1)),
    ],
)
def test_resizing_equals_the_reference(source, target):
    rig = Rig(*target)
    rgb = noise(*source[::-1], 3)
    yuv = yuv_noise(*source)
    for format, arrays, planes in (("i420", yuv, yuv), ("rgb", [rgb], rgb_reference(rgb))):
        shapes = map(rig.geometry.plane_shape, range(3))
        expected = [resize_reference(p, *shape) for p, shape in zip(planes, shapes, strict=True)]
        assert_same(rig.resized(FrameLayout(format, *source), *arrays), expected)


@pytest.mark.parametrize(
    ("target", "shape", "window"),
    [
        ((71, 45), 0.3, (24, 0, 22, 45)),
        ((40, 91), 3, (0, 30, 40, 30)),
        ((64, 8), 0.001, (30, 0, 2, 8)),
        ((1, 1), 0.5, (0, 0, 1, 1)),
    ],
)
def test_another_shape_is_resized_between_bars(target, shape, window):
    rig, planes, expected = Rig(*target), yuv_noise(33, 50), []
    for number, plane in enumerate(planes):
        left, top, width, height = (-(-each // 2) if number else each for each in window)
        expected.append(np.full(rig.geometry.plane_shape(number), 128 if number else 16))
        expected[-1][top : top + height, left : left + width] = resize_reference(
            plane, height, width
        )
    assert_same(rig.resized(FrameLayout("i420", 33, 50, shape), *planes), expected)


@pytest.mark.parametrize(
    ("source", "target"), [(1, 9), (9, 9), (7, 50), (50, 7), (1920, 1280), (8192, 1), (100, 99)]
)
def test_resize_weights_are_catmull_roms(source, target):
    centres = (np.arange(target)[:, None] + 0.5) * source / target
    x = np.abs(np.arange(source) + 0.5 - centres) / max(source / target, 1)
    cubic = np.where(x < 1, np.polyval([3, -5, 0, 2], x), np.polyval([-1, 5, -8, 4], x)) * (x < 2)
    dense = dense_taps(source, target)
    assert (dense.sum(axis=1) == 1 << 14).all()
    assert np.abs(dense - cubic / cubic.sum(axis=1, keepdims=True) * (1 << 14)).max() <= 1


@pytest.mark.parametrize(
    ("frame", "format", "message"),
    [
        (np.zeros((6, 8, 3), np.int64), None, "dtype int64, but must be uint8"),
        (np.zeros((9, 8)), "yuv420p", "floats, but as i420 it must be uint8"),
        ((np.zeros((6, 8)), np.zeros((3, 8))), None, "floats, but as planes of nv12"),
        (np.zeros((8, 6, 3), np.uint8), None, r"shape \(8, 6, 3\), but 8x6 needs .*\(6, 8, 3\)"),
        (np.zeros((6, 8, 3), np.uint8), "nv12", r"8x6 needs \(9, 8\) for nv12"),
        (np.zeros((6, 8, 3), np.uint8), "yuyv", "'yuyv', but must be one of i420, yv12"),
        (np.zeros((6, 8, 3), np.uint8), ["rgb"], "must be a name"),
        ([np.zeros((6, 7), np.uint8)] * 3, None, r"have shapes \(\(6, 8\), \(3, 4\), \(3, 4\)\)"),
        ((), None, "planes of 8x6 i420"),
        (b"short", None, r"shape \(5,\)"),
        (None, None, "NoneType, but must be a uint8 array"),
        ("frame.png", None, "str, but must be a uint8 array"),
        (av.VideoFrame(16, 16, "yuv420p"), None, "is 16x16, but the stream is 8x6"),
    ],
)
def test_a_wrong_frame_says_what_was_expected(frame, format, message):
    with pytest.raises(InputError, match=message):
        Rig(8, 6).stage(frame, format)


def test_a_stalled_device_holds_up_the_caller_and_adds_no_buffers():
    rig = Rig(16, 16, pictures=BUFFERS)
    gate = cl.UserEvent(rig.runtime.context)
    cl.enqueue_barrier(rig.queue, wait_for=[gate])
    reused = np.empty(384, np.uint8)
    addresses = set()

    def feed(numbers):
        for number in numbers:
            reused[:] = number
            staged = rig.stage(reused)
            addresses.add(staged.data.ctypes.data)
            rig.upload(staged, rig.pictures[number])

    feed(range(SPARE_BUFFERS))
    with ThreadPoolExecutor(1) as pool:
        rest = pool.submit(feed, range(SPARE_BUFFERS, BUFFERS))
        try:
            rig.poll()
            with pytest.raises(TimeoutError):
                rest.result(timeout=0.1)
        finally:
            gate.set_status(cl.command_execution_status.COMPLETE)
            while not wait([rest], timeout=0.001).done:
                rig.poll()
        rest.result()
    for number, picture in enumerate(rig.pictures):
        assert_same(rig.read(picture), [number] * 3)
    assert len(addresses) == SPARE_BUFFERS


def test_readers_that_ask_at_once_do_not_count_on_the_same_spare_buffer(monkeypatch):
    class SlowLoan(staging.Loan):
        def __init__(self, *arguments):
            time.sleep(0.01)
            super().__init__(*arguments)

    monkeypatch.setattr(staging, "Loan", SlowLoan)
    rig, layout = Rig(16, 16), FrameLayout("i420", 16, 16)
    dropped = [rig.acquire(layout) for _ in range(SPARE_BUFFERS)]
    dropped.clear()
    with ThreadPoolExecutor(6) as pool, closing(rig.ingest):
        held = list(pool.map(rig.acquire, [layout] * 6, timeout=10))
        assert len({staged.data.ctypes.data for staged in held}) == 6


def test_waiting_readers_get_a_dropped_buffer_or_learn_of_the_close():
    rig, layout = Rig(16, 16), FrameLayout("i420", 16, 16)
    held = [rig.acquire(layout) for _ in range(BUFFERS)]
    assert len({staged.data.ctypes.data for staged in held}) == BUFFERS
    with ThreadPoolExecutor(2) as pool, closing(rig.ingest):
        waiting = pool.submit(rig.acquire, layout)
        address = held.pop().data.ctypes.data
        assert waiting.result(timeout=30).data.ctypes.data == address
        refused = [pool.submit(rig.acquire, layout) for _ in range(2)]
    for reader in refused:
        with pytest.raises(InputError, match="closed"):
            reader.result()


@pytest.mark.parametrize("format", ["i420", "nv12", "rgb"])
@pytest.mark.parametrize(
    ("frames", "pictures", "copies", "launches"),
    [
        ((0, 1, 2, 3), (0, 1, 2, 3), 1, 1),
        ((0, 1, 2, 3, 4, 5), (0, 1, 2, 3, 4, 5), 2, 2),
        ((0, 2, 3, 1), (0, 1, 2, 3), 3, 1),
        ((0, 1, 2, 3), (5, 1, 4, 0), 1, 1),
    ],
)
def test_neighbours_share_a_copy_and_a_launch(format, frames, pictures, copies, launches):
    rig, layout = Rig(67, 21, pictures=6, max_delay=12), FrameLayout(format, 67, 21)
    samples = noise(6, layout.nbytes)
    expected = [rig.resized(layout, each) for each in samples]
    run = rig.ingest.staging.lend(layout, rig.ingest.allocate, 6)
    with (
        mock.patch.object(
            CommandQueue, "write", autospec=True, side_effect=CommandQueue.write
        ) as copy,
        mock.patch.object(Launch, "__call__", autospec=True, side_effect=Launch.__call__) as launch,
    ):
        for frame, picture in zip(frames, pictures, strict=True):
            run[frame].data[:] = samples[frame]
            rig.upload(run[frame], rig.pictures[picture])
        rig.ingest.convert()
    assert copy.call_count == copies + launches, "each launch has its pictures' offsets copied too"
    assert launch.call_count == launches * (1 + (format == "rgb"))
    for frame, picture in zip(frames, pictures, strict=True):
        assert_same(rig.read(rig.pictures[picture]), expected[frame])


def test_a_staged_frame_is_uploaded_once():
    rig = Rig(8, 6)
    staged = rig.stage(bytes(72))
    rig.uploaded(staged)
    with pytest.raises(InputError, match="encoded once"):
        rig.uploaded(staged)


@pytest.mark.skipif(not shutil.which("oclgrind"), reason="Oclgrind is not installed")
def test_no_stray_access_or_race_under_oclgrind(tmp_path):
    log = tmp_path / "log"
    command = ["oclgrind", "--data-races", "--log", str(log), sys.executable, __file__]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "Oclgrind" in result.stdout
    assert log.read_text() == ""


if __name__ == "__main__":
    simulated = Rig(19, 5)
    print(simulated.runtime.device)
    samples = yuv_noise(19, 5)
    assert_same(simulated.planes((samples[0], np.dstack(samples[1:]))), samples)
    assert_same(simulated.planes(noise(5, 19, 3)), rgb_reference(noise(5, 19, 3)))
    levels = noise(5, 19, 3)
    for dtype in (np.float16, np.float32):
        floats = np.ascontiguousarray(levels.transpose(2, 0, 1) / 255, dtype)
        assert_same(simulated.planes(floats), rgb_reference(levels))
    larger = yuv_noise(33, 19)
    luma, *_ = simulated.resized(FrameLayout("i420", 33, 19), *larger)
    np.testing.assert_array_equal(luma, resize_reference(larger[0], 5, 19))
    luma, *_ = simulated.resized(FrameLayout("i420", 33, 19, 0.5), *larger)
    np.testing.assert_array_equal(luma[:, 4:14], resize_reference(larger[0], 5, 10))


@pytest.mark.parametrize(("spare_frames", "buffers"), [(0, SPARE_BUFFERS), (32, 8)])
def test_so_many_runs_may_wait_for_the_device(spare_frames, buffers):
    pool, layout, waiting = StagingPool(spare_frames), FrameLayout("i420", 16, 16), []

    def lend():
        run = pool.lend(layout, lambda nbytes: np.empty(nbytes, np.uint8), 4)
        for staged in run:
            staged.post()
        waiting.append(run)

    for _ in range(buffers):
        lend()
    with ThreadPoolExecutor(1) as threads:
        blocked = threads.submit(lend)
        with pytest.raises(TimeoutError):
            blocked.result(timeout=0.05)
        del waiting[0]
        blocked.result(timeout=30)
