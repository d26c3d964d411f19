"""`vp9gpu.Writer`."""

import gzip
import io
import queue
import threading
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import av
import media
import numpy as np
import pytest
from media import HEIGHT, WIDTH, pictures, play
from PIL import Image

import vp9gpu

FRAMES = pictures(3)
ORANGE = (230, 120, 20)


def write(frames, **settings):
    output = io.BytesIO()
    with vp9gpu.Writer(output, **{"lossless": True, "profile": 0, "speed": 9} | settings) as writer:
        for frame in frames:
            writer.write(frame)
    return output.getvalue()


def filled(*channels):
    return np.full((HEIGHT, WIDTH, len(channels)), channels, np.uint8)


def stacked(picture):
    return np.frombuffer(picture, np.uint8).reshape(-1, WIDTH)


def av_frame(picture):
    return av.VideoFrame.from_ndarray(stacked(picture), "yuv420p")


@pytest.mark.parametrize(
    ("make", "settings"),
    [
        (stacked, {"format": "i420"}),
        (stacked, {"width": WIDTH, "height": HEIGHT}),
        (bytes, {"width": WIDTH, "height": HEIGHT}),
        (av_frame, {}),
        (lambda picture: media.plane_arrays(av_frame(picture)), {}),
    ],
)
def test_yuv_frames_give_their_own_size(make, settings):
    played = play(write(map(make, FRAMES), **settings))
    assert (played.pictures, played.rate, played.duration) == (FRAMES, 30, 0.1)


@pytest.mark.parametrize(
    ("frame", "settings", "colour", "tags"),
    [
        (filled(*ORANGE), {}, ORANGE, (1, 1)),
        (filled(*ORANGE[::-1]), {"format": "bgr", "color_space": "bt601"}, ORANGE, (5, 1)),
        (filled(*ORANGE, 9), {"color_range": "full"}, ORANGE, (1, 2)),
        (filled(77)[..., 0], {"lossless": False, "max_q": 0}, (77, 77, 77), (1, 1)),
    ],
)
def test_rgb_is_tagged_with_the_matrix_that_converted_it(frame, settings, colour, tags):
    played = play(write([frame], **settings))
    assert (played.size, played.tags[:2]) == ((WIDTH, HEIGHT), tags)
    matrix = {1: "itu709", 5: "itu601"}[tags[0]]
    rgb = played.frames[0].to_ndarray(
        format="rgb24", src_colorspace=matrix, src_color_range=tags[1]
    )
    assert abs(rgb.astype(int) - colour).max() <= 3


def test_one_array_can_be_reused_and_alpha_follows_the_key_frames():
    def frames():
        rgba = filled(*ORANGE, 0)
        for number in range(12):
            rgba[..., 3] = 20 * number + np.arange(WIDTH)
            yield rgba

    data = write(frames(), alpha=True, keyframe_max_distance=5)
    firsts = [media.plane_arrays(frame)[3][0, 0] for frame in play(data, "libvpx-vp9").frames]
    assert firsts == list(range(0, 240, 20))
    with media.open_media(data) as container:
        last_group = [packet for packet in container.demux() if packet.size][10:]
        (frame,) = av.CodecContext.create("libvpx-vp9", "r").decode(last_group[0])
    assert media.plane_arrays(frame)[3][0].tolist() == list(range(200, 232))


def test_timestamps_and_key_frames_on_request():
    output = io.BytesIO()
    with vp9gpu.Writer(output, fps=10, timebase=Fraction(1, 1000), speed=9) as writer:
        writer.write(filled(*ORANGE))
        writer.write(filled(*ORANGE), pts=250, keyframe=True)
        with pytest.raises(vp9gpu.InputError, match="pts is 250, but must be an integer from 251"):
            writer.write(filled(*ORANGE), pts=250)
        writer.write(filled(*ORANGE))
    played = play(output.getvalue())
    assert (played.times, played.keyframes, played.duration) == ([0, 0.25, 0.35], [0, 1], 0.45)
    assert (writer.summary.frames, writer.summary.duration) == (3, 0.45)


def test_mp4_keeps_long_gaps_between_fine_timestamps():
    output, nanoseconds = io.BytesIO(), [0, 1, 33 * 10**6, 3 * 10**9, 6 * 10**9]
    with vp9gpu.Writer(output, container="mp4", timebase=Fraction(1, 10**9), speed=9) as writer:
        for pts in nanoseconds:
            writer.write(filled(*ORANGE), pts=pts)
    assert play(output.getvalue()).times == pytest.approx(np.array(nanoseconds) / 1e9, abs=2e-5)


def test_a_gap_that_mp4_cannot_hold_is_an_error():
    writer = vp9gpu.Writer(io.BytesIO(), container="mp4", speed=9)
    for pts in (0, 10**9):
        writer.write(filled(*ORANGE), pts=pts)
    with pytest.raises(vp9gpu.OutputError, match="MP4 cannot hold 33333333 s between two frames"):
        writer.close()


@pytest.mark.parametrize("container", ["webm", "mp4"])
def test_a_pts_that_the_container_cannot_hold_is_refused_and_the_latest_is_kept(container):
    output = io.BytesIO()
    with vp9gpu.Writer(output, container=container, speed=9) as writer:
        with pytest.raises(vp9gpu.InputError, match="must be an integer from 0 to") as refusal:
            writer.write(filled(*ORANGE), pts=2**62 - 1)
        latest = int(str(refusal.value).split()[-1])
        writer.write(filled(*ORANGE), pts=latest)
        writer.write(filled(*ORANGE))
    assert play(output.getvalue()).times == pytest.approx(
        [latest / 30, (latest + 1) / 30], abs=0.01
    )


@pytest.mark.parametrize("container", ["ivf", "webm", "mp4"])
def test_a_destination_that_seeks_only_forwards(container, tmp_path):
    with (
        gzip.open(tmp_path / "out.gz", "wb") as file,
        vp9gpu.Writer(file, container=container, format="i420", lossless=True, speed=9) as writer,
    ):
        for picture in FRAMES:
            writer.write(stacked(picture))
    assert play(gzip.decompress((tmp_path / "out.gz").read_bytes())).pictures == FRAMES


@pytest.mark.parametrize("mode", ["P", "PA", "1", "LA", "CMYK", "YCbCr", "HSV", "RGBX"])
def test_an_image_from_pillow_gives_its_picture(mode):
    rgb = filled(*ORANGE)
    rgb[:, 16:] = (10, 60, 250)
    image = Image.fromarray(rgb).quantize().convert("RGB" if mode[0] != "P" else "P").convert(mode)
    expected = write([np.asarray(image.convert("RGB"))], lookahead=0)
    assert play(write([image], lookahead=0)).pictures == play(expected).pictures
    with pytest.raises(vp9gpu.InputError, match=f"mode {mode}, so it cannot be bgr"):
        write([image], format="bgr")


def test_the_transparency_of_a_palette_is_kept_or_noted(caplog):
    image = Image.fromarray(np.uint8(np.indices((HEIGHT, WIDTH))[1] < 8)).convert("P")
    image.info["transparency"] = 1
    (frame,) = play(write([image], alpha=True), "libvpx-vp9").frames
    assert media.plane_arrays(frame)[3][0].tolist() == [0] * 8 + [255] * 24
    assert "transparency" not in caplog.text
    write([image])
    assert "kept only with alpha=True" in media.notices(caplog)[-1]


@pytest.mark.parametrize(
    ("settings", "ignored"),
    [
        ({"cq_level": 5}, ["cq_level"]),
        ({"cq_level": 5, "rate_control": "cbr"}, ["cq_level"]),
        ({"cq_level": 5, "crf": 30}, ["cq_level"]),
        ({"drop_frame_pct": 30}, ["drop_frame_pct"]),
        ({"bitrate_kbps": 50, "rate_control": "q"}, ["bitrate_kbps"]),
        ({"bitrate_kbps": 50, "lossless": True}, ["bitrate_kbps"]),
        ({"bitrate_kbps": 50, "cq_level": 5, "rate_control": "cq"}, []),
    ],
)
def test_a_setting_that_the_rate_control_ignores_gets_one_notice(settings, ignored, caplog):
    write([filled(*ORANGE)], **{"lossless": False, "profile": None} | settings)
    assert [notice.split(" is ignored")[0] for notice in media.notices(caplog)] == ignored


def test_an_encoder_notes_an_ignored_quality_and_refuses_an_endless_pts(caplog):
    encoder = vp9gpu.Encoder(vp9gpu.Config(width=WIDTH, height=HEIGHT, cq_level=5))
    with encoder, pytest.raises(vp9gpu.InputError, match="must fit in 64 bits"):
        encoder.encode(filled(*ORANGE), pts=10**400)
    assert "cq_level is ignored" in caplog.text


def test_grey_has_both_spellings():
    frames = [filled(77)]
    assert write(frames, format="gray") == write(frames, format="grey")


def test_threads_take_turns():
    output = io.BytesIO()
    with vp9gpu.Writer(output, speed=9) as writer, ThreadPoolExecutor(3) as pool:
        list(pool.map(writer.write, [filled(*ORANGE)] * 24))
    assert play(output.getvalue()).times == pytest.approx(np.arange(24) / 30, abs=0.001)


def test_every_close_waits_for_the_file():
    gate = threading.Event()
    writer = vp9gpu.Writer(io.BytesIO(), speed=9, on_packet=lambda _: gate.wait(media.PATIENCE))
    writer.write(filled(*ORANGE))
    threading.Timer(0.2, gate.set).start()
    with ThreadPoolExecutor(2) as pool:
        assert all(pool.map(lambda _: writer.close() or writer.summary, range(2)))


def test_decoded_frames_without_a_frame_rate_get_a_notice(caplog):
    frame = av_frame(FRAMES[0])
    frame.pts = 0
    write([frame], fps=25)
    assert media.notices(caplog) == []
    write([frame])
    assert "using 30 frames a second" in media.notices(caplog)[0]


def test_each_packet_is_written_without_waiting_for_the_next_frame(tmp_path):
    written = queue.SimpleQueue()
    with vp9gpu.Writer(tmp_path / "out.ivf", on_packet=written.put, speed=9) as writer:
        for number in range(3):
            writer.write(filled(*ORANGE))
            assert written.get(timeout=media.PATIENCE).frame_number == number
            assert len(media.ivf_packets((tmp_path / "out.ivf").read_bytes())) == number + 1


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (np.zeros((HEIGHT, WIDTH, 3), np.int64), "int64, but must be uint8"),
        (np.zeros((HEIGHT, WIDTH, 5), np.uint8), r"width, 3 or 4\)|\(16, 32, 3\) for rgb"),
        (np.zeros(7, np.uint8), r"shape \(7,\)"),
        (np.zeros((0, WIDTH, 3), np.uint8), r"32x0|\(0, 32, 3\)"),
        ([[1, 2], [3]], "shape|dtype"),
        (None, "shape|NoneType"),
    ],
)
def test_a_bad_frame_says_what_was_expected_and_harms_nothing(frame, message):
    output = io.BytesIO()
    with vp9gpu.Writer(output, speed=9) as writer:
        for _ in range(2):
            with pytest.raises(vp9gpu.InputError, match=message):
                writer.write(frame)
            writer.write(filled(*ORANGE))
    assert play(output.getvalue()).times == [0, 0.033]


@pytest.mark.parametrize("shape", [(2, 16, 32), (16, 32, 2), (1, 16, 32, 3)])
def test_a_first_frame_with_misplaced_channels_is_not_taken_for_another_size(shape):
    with pytest.raises(vp9gpu.InputError, match=r"expected \(height, width, 3 or 4\)"):
        vp9gpu.Writer(io.BytesIO()).write(np.zeros(shape, np.uint8))


def test_alpha_needs_frames_that_have_it():
    with pytest.raises(vp9gpu.InputError, match="needs rgba or bgra"):
        write([filled(*ORANGE)], alpha=True)


def test_a_failure_of_the_output_reaches_the_caller():
    for count in (1, 40):
        file = io.BytesIO()
        with pytest.raises(vp9gpu.OutputError, match="closed file"):  # noqa: SIM117
            with vp9gpu.Writer(file, speed=9) as writer:
                file.close()
                for _ in range(count):
                    writer.write(filled(*ORANGE))


def test_a_device_error_reaches_the_caller_and_the_file_plays(monkeypatch):
    real = vp9gpu.Encoder.encode

    def fail_on_the_third(encoder, frame, **keywords):
        if keywords["pts"] == 2:
            encoder.close()
            raise vp9gpu.DeviceError("out of memory")
        return real(encoder, frame, **keywords)

    monkeypatch.setattr(vp9gpu.Encoder, "encode", fail_on_the_third)
    output = io.BytesIO()
    with (
        pytest.raises(vp9gpu.DeviceError),
        vp9gpu.Writer(output, max_delay=0, lookahead=0) as writer,
    ):
        for _ in range(40):
            writer.write(filled(*ORANGE))
    assert len(play(output.getvalue()).frames) == 2


def test_the_file_is_finished_however_the_writer_ends(tmp_path):
    with pytest.raises(ZeroDivisionError), vp9gpu.Writer(tmp_path / "a.mp4", speed=9) as writer:
        writer.write(filled(*ORANGE))
        raise ZeroDivisionError
    with pytest.raises(vp9gpu.InputError, match="closed"):
        writer.write(filled(*ORANGE))
    vp9gpu.Writer(tmp_path / "b.mp4", speed=9).write(filled(*ORANGE))
    assert len(play(tmp_path / "a.mp4").frames) == len(play(tmp_path / "b.mp4").frames) == 1


def test_no_frames_make_no_file(tmp_path, caplog):
    vp9gpu.Writer(tmp_path / "out.webm").close()
    assert not (tmp_path / "out.webm").exists()
    assert "no frames were written" in caplog.text
