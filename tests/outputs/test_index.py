"""A finished file has its index before its frames, and MP4 can be in fragments."""

import errno
import io
import os
import shutil

import media
import numpy as np
import pytest
from media import encode, made, notices, pictures, play, y4m

import vp9gpu
from vp9gpu import _system
from vp9gpu._media import matroska
from vp9gpu._output import index_move
from vp9gpu._output.boxes import with_offsets_moved

CUES = 0x1C53BB6B
SETTINGS = {"lossless": True, "lookahead": 0, "speed": 9, "keyframe_max_distance": 4}
# Several times the buffers in which FFmpeg moves them.
FRAMES = list(map(bytes, np.random.default_rng(1).integers(256, size=(12, 18432), dtype=np.uint8)))
CLIP = y4m(FRAMES, b"YUV4MPEG2 W128 H96 F4:1\n")


def boxes(data):
    names, position = [], 0
    while position < len(data):
        names.append(data[position + 4 : position + 8].decode())
        position += int.from_bytes(data[position : position + 4])
    assert position == len(data)
    return [name for name in names if name != "free"]


def is_index_first(data):
    if data[4:8] == b"ftyp":
        return boxes(data) == ["ftyp", "moov", "mdat"]
    ids, position = [], 0
    while found := matroska.element(data[position : position + matroska.HEAD_BYTES]):
        ids.append(found.id)
        position += found.head_bytes + (found.id != matroska.SEGMENT) * found.size
    assert position == len(data)
    return ids.index(CUES) < ids.index(matroska.CLUSTER)


def assert_plays_and_seeks(data):
    assert play(data).pictures == FRAMES
    with media.open_media(data) as container:
        container.seek(2_100_000)
        assert next(container.decode(video=0)).time == 2


@pytest.mark.parametrize("container", ["webm", "mkv", "mp4"])
def test_every_kind_of_file_gets_its_index_first(container, tmp_path, caplog):
    data = encode(CLIP, container, **SETTINGS)
    assert is_index_first(data)
    assert_plays_and_seeks(data)
    path = tmp_path / f"out.{container}"
    vp9gpu.encode(io.BytesIO(CLIP), path, **SETTINGS)
    assert path.read_bytes() == data
    with path.open("wb") as file:
        file.write(b"before")
        vp9gpu.encode(io.BytesIO(CLIP), file, **SETTINGS)
    assert path.read_bytes() == b"before" + data
    assert notices(caplog) == []


def test_without_proc_a_file_is_read_back_by_its_name_while_that_is_its_own(tmp_path, monkeypatch):
    monkeypatch.setattr(_system, "_OPEN_FILES", str(tmp_path / "absent"))
    path, moved = tmp_path / "out.webm", tmp_path / "moved.webm"
    vp9gpu.encode(io.BytesIO(CLIP), path, **SETTINGS)
    assert is_index_first(path.read_bytes())
    with path.open("wb") as file:
        vp9gpu.encode(io.BytesIO(CLIP), file, **SETTINGS)
    assert is_index_first(path.read_bytes())
    with path.open("wb") as file:
        path.rename(moved)
        path.write_bytes(b"another file")
        vp9gpu.encode(io.BytesIO(CLIP), file, **SETTINGS)
    assert_plays_and_seeks(moved.read_bytes())


@pytest.mark.parametrize("container", ["webm", "mp4"])
def test_an_object_that_cannot_be_read_gets_it_last(container, caplog):
    class Unreadable(io.BytesIO):
        def readable(self):
            return False

    file = Unreadable()
    vp9gpu.encode(io.BytesIO(CLIP), file, container=container, **SETTINGS)
    assert not is_index_first(file.getvalue())
    assert_plays_and_seeks(file.getvalue())
    assert notices(caplog) == ["the output cannot be read back, so its index comes last"]


KINDS = {
    "webm": {"container": "webm"},
    "mp4": {"container": "mp4"},
    "fragments": {"container": "mp4", "fragmented": True},
}


class Disk(io.FileIO):
    """A file with only so much room. It notes what a kill in or after each write would leave."""

    def __init__(self, path, room=2**40):
        super().__init__(path, "w")
        self.path, self.room, self.states = path, room, []

    def write(self, data):
        if self.tell() >= self.room:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        count = super().write(data[: min(self.room - self.tell(), 100_000)])
        self.states.append(self.path.read_bytes())
        return count


@pytest.mark.parametrize("kind", KINDS)
def test_a_kill_while_the_index_moves_loses_nothing(kind, tmp_path):
    with Disk(tmp_path / "out") as disk:
        vp9gpu.encode(io.BytesIO(CLIP), disk, **KINDS[kind], **SETTINGS)
    data = disk.path.read_bytes()
    assert data == encode(CLIP, **KINDS[kind], **SETTINGS)
    moving = [number for number, state in enumerate(disk.states) if len(state) > len(data)]
    assert len(moving) > 8
    for state in disk.states[moving[0] - 1 :]:
        assert play(state).pictures == FRAMES


@pytest.mark.parametrize("kind", KINDS)
def test_a_disk_with_room_for_the_file_alone_is_enough(kind, tmp_path, monkeypatch):
    data = encode(CLIP, **KINDS[kind], **SETTINGS)
    monkeypatch.setattr(index_move, "_COPY_BYTES", 50_000)
    with Disk(tmp_path / "out", len(data) + 3000) as disk:
        vp9gpu.encode(io.BytesIO(CLIP), disk, **KINDS[kind], **SETTINGS)
    assert disk.path.read_bytes() == data


@pytest.mark.parametrize(
    ("kind", "lacking", "frames"),
    [("webm", 1, 12), ("webm", 5000, 11), ("fragments", 1, 12), ("fragments", 150, 12)],
)
def test_a_disk_that_fills_as_the_file_ends(kind, lacking, frames, tmp_path):
    room = len(encode(CLIP, **KINDS[kind], **SETTINGS)) - lacking
    failure = pytest.raises(vp9gpu.OutputError, match=r"No space left on device$")
    with Disk(tmp_path / "out", room) as disk, failure:
        vp9gpu.encode(io.BytesIO(CLIP), disk, **KINDS[kind], **SETTINGS)
    assert play(disk.path).pictures == FRAMES[:frames]


def test_what_a_callers_file_holds_after_the_video_stays(tmp_path):
    data, path = encode(CLIP, "mp4", **SETTINGS), tmp_path / "out"
    path.write_bytes(bytes(len(data)) + b"after")
    with path.open("r+b") as file:
        vp9gpu.encode(io.BytesIO(CLIP), file, container="mp4", **SETTINGS)
        assert file.tell() == len(data)
    assert path.read_bytes() == data + b"after"


def test_offsets_that_pass_32_bits_get_64():
    def moov(kind, width, offsets):
        box = len(offsets).to_bytes(8) + b"".join(each.to_bytes(width) for each in offsets)
        for name in (kind, b"stbl", b"minf", b"mdia", b"trak", b"moov"):
            box = (8 + len(box)).to_bytes(4) + name + box
        return box

    near, far = moov(b"stco", 4, [40, 2**31]), moov(b"co64", 8, [2**31 + 40, 2**32])
    assert with_offsets_moved(near, 2**31) == far
    assert with_offsets_moved(far, -(2**31)) == moov(b"co64", 8, [40, 2**31])


def test_fragments_on_request(tmp_path):
    killed = tmp_path / "killed.mp4"

    def note(packet):
        if packet.frame_number == 9:
            shutil.copy(tmp_path / "out.mp4", killed)

    settings = SETTINGS | {"fragmented": True}
    vp9gpu.encode(io.BytesIO(CLIP), tmp_path / "out.mp4", on_packet=note, **settings)
    data = (tmp_path / "out.mp4").read_bytes()
    assert boxes(data) == ["ftyp", "moov", "sidx", *["moof", "mdat"] * 3, "mfra"]
    assert_plays_and_seeks(data)
    assert play(killed).pictures == FRAMES[:8]
    with pytest.raises(vp9gpu.ConfigError, match="fragmented needs MP4"):
        encode(y4m(pictures(1)), "webm", fragmented=True)


def test_a_programs_own_frames_in_fragments(tmp_path):
    path, size = tmp_path / "out.mp4", {"width": 128, "height": 96, "fps": 4}
    vp9gpu.write_video(path, FRAMES, fragmented=True, **size, **SETTINGS)
    assert boxes(path.read_bytes()) == ["ftyp", "moov", "sidx", *["moof", "mdat"] * 3, "mfra"]
    assert_plays_and_seeks(path.read_bytes())
    with pytest.raises(vp9gpu.ConfigError, match="fragmented needs MP4"):
        vp9gpu.Writer(tmp_path / "out.webm", fragmented=True)


@media.needs("ffmpeg")
def test_fragments_keep_the_sound_in_step(tmp_path):
    source = made(tmp_path / "in.mkv", f"{media.flashes_and_beeps(2)} -c:a flac")
    data = encode(source, "mp4", fragmented=True, audio_bitrate=64, **SETTINGS)
    flashes, beeps, _ = media.events(data)
    assert len(beeps) == 2 and beeps == pytest.approx(flashes, abs=0.003)
