"""Sound keeps its time and its speakers, copied or encoded."""

import struct

import av
import media
import numpy as np
import pytest
from media import encode, events, made, notices

from vp9gpu._cli.parser import in_flag_terms
from vp9gpu._output import channels

pytestmark = media.needs("ffmpeg")

INPUTS = media.flashes_and_beeps(4)
ROUTES = [("libopus", "webm"), ("aac", "webm"), ("libvorbis", "webm"), ("ac3", "mkv")]
ROUTES += [("aac", "mp4"), ("libopus", "mp4"), ("libvorbis", "mp4")]


def assert_in_step(source, container):
    """Returns the time of the output's first picture."""
    flashes, beeps, _ = events(source)
    our_flashes, our_beeps, start = events(encode(source, container, lookahead=0))
    assert len(beeps) >= 2
    assert our_flashes - our_flashes[0] == pytest.approx(flashes - flashes[0], abs=0.002)
    assert our_beeps - our_flashes[0] == pytest.approx(beeps - flashes[0], abs=0.022)
    return start


def test_a_resampler_that_awaits_the_garbage_collector_holds_no_threads(tmp_path, monkeypatch):
    source = made(tmp_path / "in.mp4", f"{INPUTS} -c:a aac")
    graphs = [av.filter.Graph() for _ in range(9)]
    monkeypatch.setattr(av.filter, "Graph", graphs.copy().pop)
    encode(source, "webm", lookahead=0)
    assert {graph.threads for graph in graphs if graph.configured} == {1}


@pytest.mark.parametrize(("codec", "container"), ROUTES)
def test_short_gaps_and_a_late_start_keep_their_length(codec, container, tmp_path):
    whole = made(tmp_path / "whole.mkv", f"{INPUTS} -c:a {codec}")
    gaps = "lt(pts*tb,0.2)+between(pts*tb,0.8,0.885)+between(pts*tb,1.8,1.84)"
    arguments = f"-i {whole} -c copy -bsf:a \"noise=drop='{gaps}'\" -output_ts_offset 100"
    assert_in_step(made(tmp_path / "in.mkv", arguments), container)


@pytest.mark.parametrize(("codec", "container"), [("libopus", "webm"), ("aac", "mp4")])
def test_a_gap_in_copied_sound_gets_one_notice(codec, container, tmp_path, caplog):
    gaps = "between(pts*tb,1,1.3)+between(pts*tb,2,3)"
    arguments = f"{INPUTS} -c:a {codec} -bsf:a \"noise=drop='{gaps}'\""
    source = made(tmp_path / "in.mp4", arguments)
    encode(source, container, lookahead=0, audio_bitrate=64)
    assert notices(caplog) == []
    encode(source, container, lookahead=0)
    (notice,) = notices(caplog)
    assert f"from {source} has a gap at 1.0 s" in notice
    assert in_flag_terms(notice).endswith("give --audio-bitrate")


@pytest.mark.parametrize("sound", ["libopus -frame_duration 120", "flac -ar 8000 -frame_size 4608"])
def test_long_packets_are_no_gap(sound, tmp_path, caplog):
    encode(made(tmp_path / "in.mkv", f"{INPUTS} -c:a {sound}"), "mkv", lookahead=0)
    assert notices(caplog) == []


@pytest.mark.parametrize(("codec", "container"), ROUTES)
def test_what_an_edit_list_hides_stays_hidden(codec, container, tmp_path):
    whole = made(tmp_path / "whole.mp4", f"{INPUTS} -c:a {codec}")
    source = made(tmp_path / "in.mp4", f"-ss 1.75 -i {whole} -c copy -strict -2")
    assert assert_in_step(source, container) < 0.01


@pytest.mark.parametrize(("codec", "container"), [("aac", "webm"), ("aac", "mp4"), ("ac3", "mkv")])
def test_an_edit_list_that_cuts_out_the_middle(codec, container, tmp_path):
    data = bytearray(made(tmp_path / "whole.mp4", f"{INPUTS} -c:a {codec}").read_bytes())
    at = data.find(b"moov")
    while (at := data.find(b"elst", at + 1)) > 0:
        (start,) = struct.unpack_from(">i", data, at + 16)
        (second,) = struct.unpack_from(">I", data, data.find(b"mdhd", at) + 16)
        edits = (1000, start, 1 << 16, 1000, start + 3 * second, 1 << 16)
        data[at + 8 : at + 24] = struct.pack(">7i", 2, *edits)
        for name in (b"elst", b"edts", b"trak", b"moov"):
            box = data.rfind(name, 0, at + 4) - 4
            struct.pack_into(">I", data, box, struct.unpack_from(">I", data, box)[0] + 12)
    assert_in_step(bytes(data), container)


def with_empty_packets(page):
    """An Ogg page with as many as fit after each packet, and its checksum."""
    sizes, body = page[27 : 27 + page[26]], page[27 + page[26] :]
    empty = bytes(255 // len(sizes) - 1)
    sizes = b"".join(bytes([size]) + empty * (size < 255) for size in sizes)
    page, crc = page[:22] + bytes(4) + bytes([len(sizes)]) + sizes + body, 0
    for byte in page:
        crc ^= byte << 24
        for _ in range(8):
            crc = crc << 1 ^ 0x104C11DB7 * (crc >> 31)
    return page[:22] + struct.pack("<I", crc) + page[26:]


@pytest.mark.parametrize("container", ["webm", "mp4"])
def test_empty_vorbis_packets_take_no_time(container, tmp_path):
    whole = made(tmp_path / "in.ogv", f"{INPUTS} -c:v libtheora -c:a libvorbis").read_bytes()
    pages = [b"OggS" + page for page in whole.split(b"OggS")[1:]]
    serial = next(page[14:18] for page in pages if b"\x01vorbis" in page)
    is_sound = [page[14:18] == serial and any(page[6:14]) for page in pages]
    source = b"".join(
        with_empty_packets(page) if is_changed else page
        for page, is_changed in zip(pages, is_sound, strict=True)
    )
    assert len(source) > len(whole) + 100
    flashes, beeps, _ = events(encode(whole, container, lookahead=0))
    our_flashes, our_beeps, _ = events(encode(source, container, lookahead=0))
    assert len(beeps) >= 2
    assert our_beeps - our_flashes[0] == pytest.approx(beeps - flashes[0], abs=0.025)


@pytest.mark.parametrize(
    "arguments",
    [
        "-c:a aac",
        "-c:a libopus",
        "-c:a flac -vf setpts=20*PTS -af asetpts=PTS+gt(T\\\\,0.5)*20/TB",
        "-c:a flac -vf setpts=50*PTS -af asetpts=PTS+gt(T\\\\,0.5)*90/TB",
    ],
    ids=["encoded", "copied", "a gap that is filled", "a gap that stays"],
)
def test_webm_blocks_never_step_back(arguments, tmp_path):
    inputs = "-f lavfi -i testsrc2=s=32x16:r=19:d=2 -f lavfi -i sine=d=2 -fps_mode passthrough"
    data = encode(made(tmp_path / "in.mkv", f"{inputs} {arguments}"), "webm", lookahead=0)
    with media.open_media(data) as container:  # FFmpeg takes Opus's delay off its times.
        blocks = [p.pts + 7 * (p.stream.type == "audio") for p in container.demux() if p.size]
    assert len(blocks) > 130 and blocks == sorted(blocks)


def speakers_of(layout, container, tmp_path):
    """For each channel, the speakers that it is heard from."""
    count = av.AudioLayout(layout).nb_channels
    tones = "|".join(f"0.5*sin(500*t)*between(t*10-{n},0.2,0.8)" for n in range(count))
    sound = f"aevalsrc='{tones}':c={layout}:s=48000:d={count / 10}"
    arguments = f'-f lavfi -i color=s=32x16:d=0.04 -f lavfi -i "{sound}" -c:a pcm_s16le'
    data = encode(made(tmp_path / "in.avi", arguments), container, lookahead=0)
    with media.open_media(data) as output:
        frames = list(output.decode(audio=0))
    samples = np.hstack([frame.to_ndarray() for frame in frames])[:, : count * 4800]
    is_heard = abs(samples.reshape(-1, count, 4800)[..., 1600:3200]).max(axis=2) > 0.05
    names = np.array([channel.name for channel in frames[0].layout.channels])
    return " ".join("+".join(names[column]) for column in is_heard.T)


@pytest.mark.parametrize(
    ("layout", "container", "expected"),
    [
        ("2.1", "webm", "FL FR LFE"),
        ("3.0", "webm", "FL FR FC"),
        ("4.0", "webm", "FL FR FC BC"),
        ("quad(side)", "webm", "FL FR BL BR"),
        ("5.0", "webm", "FL FR FC BL BR"),
        ("5.1(side)", "webm", "FL FR FC LFE BL BR"),
        ("6.1", "webm", "FL FR FC LFE BC SL SR"),
        ("6.1(back)", "webm", "FL FR FC LFE SL SR BC"),
        ("7.0", "webm", "FL FR FC BL BR SL SR"),
        ("7.1", "webm", "FL FR FC LFE BL BR SL SR"),
        ("3.1", "mp4", "FL FR FC LFE"),
        ("quad", "mp4", "FL FR BL BR"),
    ],
)
def test_each_channel_has_its_own_speaker(layout, container, expected, tmp_path, caplog):
    assert speakers_of(layout, container, tmp_path) == expected
    assert notices(caplog) == []


@pytest.mark.parametrize(
    ("layout", "container", "expected"),
    [
        ("7.1(wide)", "webm", "FL FR FC LFE BL BR FL FR"),
        ("octagonal", "webm", "FL FR FC BL BR BL+BR SL SR"),
        ("6.1", "mp4", "FL FR FC LFE BL+BR BL BR"),
    ],
)
def test_a_channel_without_a_speaker_is_mixed_in(layout, container, expected, tmp_path, caplog):
    assert speakers_of(layout, container, tmp_path) == expected
    (notice,) = notices(caplog)
    assert f"audio in {layout} is mixed" in notice


@pytest.mark.parametrize("source", ["5.1", "hexadecagonal", "22.2", "12 channels", "mono"])
@pytest.mark.parametrize("layout", ["mono", "stereo", "5.1"])
def test_a_layout_that_changes_loses_no_channel_and_cannot_clip(source, layout):
    names = [channel.name for channel in av.AudioLayout(source).channels]
    rows = [row.split("=")[1].split("+") for row in channels.mix(names, layout).pan.split("|")[1:]]
    terms = [[term.split("*c") for term in row] for row in rows]
    assert {int(number) for row in terms for _, number in row} == set(range(len(names)))
    assert max(sum(float(gain) for gain, _ in row) for row in terms) < 1.001
