"""Frames that are missing against a file's own index or length are an error that says where."""

import io
import re

import media
import numpy as np
import pytest
from media import Pipe, encode, made, notices, play

import vp9gpu

pytestmark = media.needs("ffmpeg")

FRAMES = 40
INPUTS = "-f lavfi -i testsrc2=s=32x32:r=20:d=2,noise=alls=60:allf=t -g 5 -bf 0 -q:v 2"
KINDS = {
    "mkv": "-c:v libx264 -crf 10 -cluster_time_limit 200",
    "mp4": "-c:v libx264 -crf 10 -movflags faststart",
    "mov": "-c:v mpeg4 -movflags faststart",
    "ismv": "-c:v libx264 -crf 10",
    "avi": "-c:v mpeg4",
    "flv": "-c:v libx264 -crf 10",
    "wmv": "",
    "ivf": "-c:v libvpx",
    "ts": "-c:v libx264 -crf 10",
    "mxf": "-r 25 -frames:v 40",
}
WITHOUT_LENGTH = {
    "m2ts": "",
    "mpg": "-s 96x96 -r 25 -frames:v 40",
    "vob": "-s 96x96",
    "ogv": "",
    "gif": "",
}


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    folder = tmp_path_factory.mktemp("whole")
    kinds = KINDS | WITHOUT_LENGTH
    return {k: made(folder / f"in.{k}", f"{INPUTS} {kinds[k]}").read_bytes() for k in kinds}


def start_of(data, frame):
    with media.open_media(data) as container:
        return list(container.demux())[frame].pos


def failure(source, tmp_path, **settings):
    """The frame and the second that the error names, and the times of the frames kept."""
    with pytest.raises(vp9gpu.InputError) as caught:
        vp9gpu.encode(source, tmp_path / "out.webm", speed=9, lookahead=0, **settings)
    place = re.search(r"at frame (\d+), ([\d.]+) s in", str(caught.value))
    return int(place[1]), float(place[2]), play(tmp_path / "out.webm").times


@pytest.mark.parametrize("kind", KINDS | WITHOUT_LENGTH)
def test_a_whole_file_passes_even_with_padding(kind, whole, caplog):
    assert len(media.ivf_packets(encode(whole[kind] + bytes(512), lookahead=0))) == FRAMES
    assert notices(caplog) == []


@pytest.mark.parametrize(
    ("kind", "source"), [(kind, io.BytesIO) for kind in KINDS] + [("mkv", Pipe), ("mp4", Pipe)]
)
def test_a_download_whose_second_half_is_still_zeros(kind, source, whole, tmp_path):
    data = whole[kind]
    half = data[: len(data) // 2].ljust(len(data), b"\0")
    frame, seconds, times = failure(source(half), tmp_path)
    assert 10 < len(times) < 30 and frame == len(times) + 1
    assert seconds == pytest.approx(times[-1] + 0.05, abs=0.06)


@pytest.mark.parametrize("kind", ["flv", "ivf", "wmv"])
def test_a_cut_between_packets(kind, whole, tmp_path):
    frame, _, times = failure(io.BytesIO(whole[kind][: start_of(whole[kind], 20)]), tmp_path)
    assert 15 < len(times) <= 20 and frame == len(times) + 1


def with_hole(data, filling=bytes):
    start, end = start_of(data, 12) - 16, start_of(data, 18) - 16
    return data[:start] + filling(end - start) + data[end:]


@pytest.mark.parametrize("filling", [bytes, np.random.default_rng(0).bytes], ids=["zeros", "junk"])
@pytest.mark.parametrize("kind", ["mkv", "mp4", "mov", "avi", "flv"])
def test_what_follows_a_hole_is_kept(kind, filling, whole, tmp_path):
    frame, seconds, times = failure(io.BytesIO(with_hole(whole[kind], filling)), tmp_path)
    assert frame in (12, 13) and seconds == pytest.approx(0.6, abs=0.06)
    assert 25 < len(times) < FRAMES
    assert times[-1] == 1.95 or kind == "avi", "only there are times counted from the packets"


def without_a_fifth(data):
    """As a download whose pieces come in any order."""
    fifth = len(data) // 5
    return data[: 2 * fifth] + bytes(fifth) + data[3 * fifth :]


def without_a_group(data):
    start, end = start_of(data, 15), start_of(data, 20)
    return data[:start] + bytes(end - start) + data[end:]


@pytest.mark.parametrize(
    ("kind", "source"),
    [(kind, Pipe) for kind in ("mkv", "avi", "flv", "wmv", "mxf")]
    + [("wmv", io.BytesIO), ("mxf", io.BytesIO)],
)
def test_a_hole_is_found_without_an_index(kind, source, whole, tmp_path):
    frame, _, times = failure(source(without_a_fifth(whole[kind])), tmp_path)
    assert 10 < frame < 22 and frame - 1 <= len(times) < FRAMES


@pytest.mark.parametrize(
    ("kind", "damage", "cause"),
    [(kind, without_a_fifth, "frames are missing") for kind in ("mpg", "vob")]
    + [(kind, without_a_group, "frames are missing") for kind in ("ts", "m2ts")]
    + [(kind, lambda data: data[: len(data) // 2], "it breaks off") for kind in ("ogv", "gif")]
    + [("gif", without_a_fifth, "it breaks off")],
)
def test_a_loss_in_an_input_that_states_no_length_gets_a_notice(kind, damage, cause, whole, caplog):
    assert 10 < len(media.ivf_packets(encode(damage(whole[kind]), lookahead=0))) < FRAMES
    (notice,) = notices(caplog)
    assert "is damaged near frame" in notice and cause in notice


def test_a_playlist_that_lacks_a_part(tmp_path):
    source = made(tmp_path / "in.m3u8", f"{INPUTS} -hls_time 0.5 -hls_list_size 0")
    assert len(media.ivf_packets(encode(source, lookahead=0))) == FRAMES
    (tmp_path / "in2.ts").unlink()
    with pytest.raises(vp9gpu.InputError, match=r"lacks its part 'in2\.ts'$"):
        encode(source, lookahead=0)


@pytest.mark.parametrize(
    ("part", "cause"), [("gone.mkv", "lacks its part 'gone.mkv'"), ("'a b.mkv'", "plain relative")]
)
def test_a_playlist_that_does_not_open_says_why(part, cause, whole, tmp_path):
    (tmp_path / "a b.mkv").write_bytes(whole["mkv"])
    (source := tmp_path / "in.ffconcat").write_text(f"ffconcat version 1.0\nfile {part}\n")
    with pytest.raises(vp9gpu.InputError, match=cause):
        encode(source)


def test_half_of_an_mp4_with_its_index_at_the_end_is_not_taken_for_raw_video(tmp_path):
    data = made(tmp_path / "in.mp4", INPUTS).read_bytes()
    with pytest.raises(vp9gpu.InputError, match="MP4 without a readable index: it is cut short"):
        encode(data[: len(data) // 2])


@pytest.mark.parametrize("kind", ["mkv", "mp4", "avi"])
def test_only_damage_among_the_frames_asked_for_counts(kind, whole, tmp_path):
    data = with_hole(whole[kind])
    assert len(play(encode(data, limit=10)).frames) == 10
    assert len(play(encode(data, skip=22)).frames) > 5
    assert failure(io.BytesIO(data), tmp_path, limit=20)[0] in (12, 13)


def test_a_damaged_last_frame_is_missed(whole, tmp_path):
    data = bytearray(whole["mp4"])
    data[start_of(whole["mp4"], FRAMES - 1)] = 0x7F  # the length of its first NAL unit
    assert failure(io.BytesIO(data), tmp_path)[0] == FRAMES


def test_a_transport_stream_has_no_index_so_a_loss_gets_a_notice(whole, caplog):
    start = start_of(whole["ts"], 11)
    assert len(play(encode(whole["ts"][: start + 188] + whole["ts"][start + 376 :])).frames) > 35
    (notice,) = notices(caplog)
    assert "is damaged near frame 1" in notice


@pytest.mark.parametrize("kind", ["mkv", "mp4"])
def test_a_batch_in_chunks_fails_too(kind, whole, tmp_path):
    (source := tmp_path / f"in.{kind}").write_bytes(with_hole(whole[kind]))
    job = vp9gpu.BatchJob(source, tmp_path / "out.webm")
    (result,) = vp9gpu.encode_many([job], chunk_seconds=0.5, speed=9, lookahead=0)
    assert "is damaged at frame" in str(result.error)


def test_a_file_without_a_key_frame_is_not_called_empty(tmp_path):
    source = made(tmp_path / "in.mkv", f"{INPUTS} -c:v libvpx -bsf:v noise=drop=key")
    with pytest.raises(vp9gpu.InputError, match=r"no frame of .* can be decoded"):
        encode(source)


def test_an_animated_webp_is_read_or_named(tmp_path):
    source = made(tmp_path / "in.webp", f"{INPUTS} -frames:v 3 -c:v libwebp_anim")
    if "webp_anim" in media.av.codecs_available:
        assert len(play(encode(source)).frames) == 3
    else:
        with pytest.raises(vp9gpu.InputError, match="is an animated WebP"):
            encode(source)
