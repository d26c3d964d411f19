"""Test clips: each is decoded to y4m once, then read from the page cache."""

import hashlib
import itertools
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple, TypeAlias, cast

import av
import numpy as np
from numpy.typing import NDArray

Plane: TypeAlias = NDArray[np.uint8]
Planes: TypeAlias = tuple[Plane, Plane, Plane]

FRAME_MARK = b"FRAME\n"


class ClipSettings(NamedTuple):
    rates_kbps: tuple[int, ...]
    anchor_aq_mode: int = 0


# By file stem. The aq-mode is the one with which vpxenc compresses that clip best.
KNOWN_CLIPS = {
    "talk_1080p": ClipSettings((400, 800, 1600, 3200), 3),
    "street_1080p": ClipSettings((2000, 3500, 6000, 10000)),
    "screen_1080p": ClipSettings((550, 900, 1500, 2500), 3),
    "sintel_cuts_818p": ClipSettings((600, 1100, 2000, 3600)),
    "skate_720p": ClipSettings((350, 650, 1200, 2200)),
    "ducks_720p": ClipSettings((400, 800, 1500, 3000)),
    "walk_480p": ClipSettings((500, 900, 1600, 2800)),
    "foreman_cif": ClipSettings((100, 200, 400, 800)),
    "grass_720p": ClipSettings((350, 650, 1200, 2200), 3),
    "surveillance_576p": ClipSettings((100, 200, 400, 800), 3),
    "text_768p": ClipSettings(()),  # For files only: live, vpxenc cannot hold a rate on it.
}


@dataclass(frozen=True)
class Clip:
    """The first `length` frames of a y4m file that plays forwards and backwards without end."""

    name: str
    y4m: Path
    width: int
    height: int
    fps: Fraction
    stored_frames: int
    length: int
    rates_kbps: tuple[int, ...]
    anchor_aq_mode: int

    @property
    def short_name(self) -> str:
        """The first word of a known clip's name."""
        return self.name.partition("_")[0] if self.name in KNOWN_CLIPS else self.name

    @property
    def frame_bytes(self) -> int:
        return _frame_bytes(self.width, self.height)

    @property
    def timing_kbps(self) -> int:
        """The rate at which speed is measured: the third."""
        return self.rates_kbps[:3][-1]

    def with_length(self, length: int) -> "Clip":
        return replace(self, length=length)

    def packed_frames(self, in_memory: bool = False) -> Iterator[Plane]:
        """Each frame as one flat I420 array, by default a read-only map of the file."""
        stride = len(FRAME_MARK) + self.frame_bytes
        body = np.asarray(np.memmap(self.y4m, np.uint8, "r"))[-stride * self.stored_frames :]
        stored = list(body.reshape(-1, stride)[: self.length, len(FRAME_MARK) :])
        stored = [frame.copy() for frame in stored] if in_memory else stored
        return itertools.islice(itertools.cycle(stored + stored[-2:0:-1]), self.length)

    def frames(self, in_memory: bool = False) -> Iterator[Planes]:
        for packed in self.packed_frames(in_memory):
            luma, chroma = np.split(packed, [self.width * self.height])
            u, v = chroma.reshape(2, (self.height + 1) // 2, -1)
            yield luma.reshape(self.height, self.width), u, v

    def fingerprint(self) -> str:
        """Tells apart clips of one name, by their first and last stored pictures."""
        first, *others = self.with_length(self.stored_frames).packed_frames()
        digest = hashlib.sha256(f"{self.width} {self.height} {self.fps}".encode())
        for packed in (first, *others[-1:]):
            digest.update(packed.data)
        return digest.hexdigest()[:12]

    def file(self) -> Path:
        """A y4m file of exactly this clip's frames, written if it is not there yet."""
        if self.length == self.stored_frames:
            return self.y4m
        path = self.y4m.with_stem(f"{self.y4m.stem}-{self.length}-{self.fingerprint()}")
        if not path.exists():
            _write_y4m(path, self.width, self.height, self.fps, self.frames())
        return path

    def cropped(self, left: int, top: int, width: int, height: int) -> "Clip":
        """A part of the picture, whose corner must be even, in a file of exactly these frames."""
        name = f"{self.y4m.stem}-{width}x{height}+{left}+{top}-{self.length}-{self.fingerprint()}"
        if not (path := self.y4m.with_stem(name)).exists():
            luma = np.s_[top : top + height, left : left + width]
            chroma = np.s_[top // 2 : (top + height + 1) // 2, left // 2 : (left + width + 1) // 2]
            parts = ((y[luma], u[chroma], v[chroma]) for y, u, v in self.frames())
            _write_y4m(path, width, height, self.fps, parts)
        return replace(self, y4m=path, width=width, height=height, stored_frames=self.length)

    def scaled(self, width: int, height: int) -> "Clip":
        """The same clip at another size, with its rates in proportion to the area."""
        path = self.y4m.with_stem(f"{self.y4m.stem}-{width}x{height}-{self.fingerprint()}")
        if not path.exists():
            frames = map(video_frame, self.with_length(self.stored_frames).frames())
            resized = (
                planes_of(f.reformat(width, height, interpolation="BICUBIC")) for f in frames
            )
            _write_y4m(path, width, height, self.fps, resized)
        area = width * height / (self.width * self.height)
        rates = tuple(round(kbps * area) for kbps in self.rates_kbps)
        return replace(self, y4m=path, width=width, height=height, rates_kbps=rates)


def load_clip(source: Path, work: Path, settings: ClipSettings | None = None) -> Clip:
    """Decodes `source` to work/STEM.y4m, unless that was done before."""
    settings = settings or KNOWN_CLIPS[source.stem]
    y4m = work / f"{source.stem}.y4m"
    if source.resolve() != y4m.resolve():
        _convert(source, y4m)
    with y4m.open("rb") as file:
        header = file.readline()
    tags = {tag[0]: tag[1:] for tag in header.decode().split()}
    width, height, fps = int(tags["W"]), int(tags["H"]), Fraction(tags["F"].replace(":", "/"))
    count = (y4m.stat().st_size - len(header)) // (len(FRAME_MARK) + _frame_bytes(width, height))
    return Clip(source.stem, y4m, width, height, fps, count, count, *settings)


def planes_of(frame: av.VideoFrame) -> Planes:
    """Views of a 4:2:0 frame's samples, without the padding of its rows."""
    y, u, v = (
        np.frombuffer(cast(bytes, plane), np.uint8).reshape(plane.height, -1)[:, : plane.width]
        for plane in frame.planes
    )
    return y, u, v


def video_frame(planes: Planes) -> av.VideoFrame:
    height, width = planes[0].shape
    frame = av.VideoFrame(width, height, "yuv420p")
    for target, plane in zip(planes_of(frame), planes, strict=True):
        target[:] = plane
    return frame


def _frame_bytes(width: int, height: int) -> int:
    return width * height + 2 * ((width + 1) // 2) * ((height + 1) // 2)


def _convert(source: Path, y4m: Path) -> None:
    with source.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    origin = y4m.with_suffix(".origin")
    if y4m.exists() and origin.exists() and origin.read_text() == digest:
        return
    y4m.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(source)) as container:
        stream = container.streams.video[0]
        codec = stream.codec_context
        codec.thread_type = "AUTO"
        # Full-range 4:2:0 is taken sample for sample: converting it would squeeze its range.
        frames = (
            planes_of(
                frame if frame.format.name == "yuvj420p" else frame.reformat(format="yuv420p")
            )
            for frame in container.decode(stream)
        )
        rate = stream.guessed_rate or Fraction(30)
        fps = Fraction(rate.numerator, rate.denominator)
        _write_y4m(y4m, codec.width, codec.height, fps, frames)
    origin.write_text(digest)


def _write_y4m(
    path: Path, width: int, height: int, fps: Fraction, frames: Iterable[Planes]
) -> None:
    header = f"YUV4MPEG2 W{width} H{height} F{fps.numerator}:{fps.denominator} Ip A1:1 C420jpeg\n"
    partial = path.with_suffix(f".{os.getpid()}.part")
    with partial.open("wb") as file:
        file.write(header.encode())
        for planes in frames:
            file.write(FRAME_MARK)
            file.writelines(np.ascontiguousarray(plane).data for plane in planes)
    partial.replace(path)
