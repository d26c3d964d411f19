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
from vp9gpu._media import matroska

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


@pytest.mark.parametrize(("lacking", "plays"), [(1, False), (5000, True)])
def test_a_disk_that_fills_as_the_file_ends(lacking, plays):
    room = len(encode(CLIP, "webm", **SETTINGS)) - lacking

    class Disk(io.BytesIO):
        def write(self, data):
            if self.tell() == room:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            return super().write(data[: room - self.tell()])

    disk = Disk()
    with pytest.raises(vp9gpu.OutputError, match="No space left") as failure:
        vp9gpu.encode(io.BytesIO(CLIP), disk, **SETTINGS)
    assert ("will not play" in str(failure.value)) != plays
    assert not plays or play(disk.getvalue()).pictures == FRAMES[:-1]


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


@media.needs("ffmpeg")
def test_fragments_keep_the_sound_in_step(tmp_path):
    source = made(tmp_path / "in.mkv", f"{media.flashes_and_beeps(2)} -c:a flac")
    data = encode(source, "mp4", fragmented=True, audio_bitrate=64, **SETTINGS)
    flashes, beeps, _ = media.events(data)
    assert len(beeps) == 2 and beeps == pytest.approx(flashes, abs=0.003)
