"""Making inputs, reading outputs and running the command, for the tests of files and pipes."""

import io
import shlex
import shutil
import struct
import subprocess
import sys
from dataclasses import dataclass
from fractions import Fraction
from itertools import pairwise
from pathlib import Path

import av
import numpy as np
import pytest

import vp9gpu

ROOT = Path(__file__).parents[2]
COMMAND = [sys.executable, "-m", "vp9gpu"]
WIDTH, HEIGHT = 32, 16
HEADER = b"YUV4MPEG2 W32 H16 F30:1 Ip A1:1 C420jpeg\n"
#: Only ends a test that would hang; a first run may have to compile every kernel.
PATIENCE = 600


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"{program} is not installed")


def pictures(count, width=WIDTH, height=HEIGHT):
    """I420 frames as bytes, each unlike the others and unlike its own mirror images."""
    y, x = np.mgrid[:height, :width]
    frames = []
    for number in range(count):
        luma = 30 + (3 * x + 5 * y + 7 * number) % 190
        planes = (luma, 100 + luma[::2, ::2] // 8, 150 - luma[::2, ::2] // 8)
        frames.append(b"".join(plane.astype(np.uint8).tobytes() for plane in planes))
    return frames


def y4m(frames, header=HEADER, marker=b"FRAME\n"):
    return header + b"".join(marker + frame for frame in frames)


class Pipe(io.RawIOBase):
    """A stream that cannot seek, and moves only a few bytes at a time."""

    def __init__(self, data=b""):
        self.data = io.BytesIO(data)

    def readinto(self, buffer):
        return self.data.readinto(memoryview(buffer)[:101])

    def write(self, data):
        return self.data.write(data[:101])


def encode(source, container="ivf", **settings):
    """The bytes that `vp9gpu.encode` makes of a path, a file object or bytes."""
    output = io.BytesIO()
    source = io.BytesIO(source) if isinstance(source, bytes) else source
    vp9gpu.encode(source, output, container=container, **{"speed": 9} | settings)
    return output.getvalue()


def ivf_packets(data):
    """Each packet's pts and payload."""
    packets, position = [], 32
    while position < len(data):
        size, pts = struct.unpack_from("<IQ", data, position)
        packets.append((pts, data[position + 12 : position + 12 + size]))
        position += 12 + size
    assert position == len(data), "the last packet is cut short"
    return packets


def plane_arrays(frame):
    dtype = np.uint16 if frame.format.components[0].bits > 8 else np.uint8
    return [
        np.frombuffer(plane, dtype).reshape(plane.height, -1)[:, : plane.width]
        for plane in frame.planes
    ]


@dataclass
class Played:
    """A file as FFmpeg's libraries see it."""

    format: str
    frames: list
    times: list
    keyframes: list
    duration: float | None
    rate: Fraction
    aspect: Fraction | None
    tags: tuple

    @property
    def size(self):
        return self.frames[0].width, self.frames[0].height

    @property
    def pictures(self):
        return [b"".join(p.tobytes() for p in plane_arrays(frame)[:3]) for frame in self.frames]


def open_media(file):
    return av.open(io.BytesIO(file) if isinstance(file, bytes) else f"file:{file}")


def play(file, decoder=None):
    with open_media(file) as container:
        stream = container.streams.video[0]
        context = stream.codec_context
        tags = (context.colorspace, context.color_range, context.color_primaries, context.color_trc)
        if decoder:
            context = av.CodecContext.create(decoder, "r")
        packets = [packet for packet in container.demux(stream) if packet.size]
        frames = [frame for packet in [*packets, None] for frame in context.decode(packet)]
        aspect = stream.sample_aspect_ratio
        return Played(
            format=container.format.name,
            frames=frames,
            times=sorted(float(packet.pts * packet.time_base) for packet in packets),
            keyframes=[number for number, packet in enumerate(packets) if packet.is_keyframe],
            duration=container.duration and container.duration / av.time_base,
            rate=Fraction(stream.guessed_rate.numerator, stream.guessed_rate.denominator),
            aspect=Fraction(aspect.numerator, aspect.denominator) if aspect else None,
            tags=tags,
        )


def ffmpeg(*arguments):
    command = ["ffmpeg", "-v", "error", "-nostdin", "-y", *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, timeout=PATIENCE).stdout


def made(path, arguments):
    """The path, once ffmpeg has written it. The arguments are quoted as for a shell."""
    ffmpeg(*shlex.split(arguments), path)
    return path


def flashes_and_beeps(seconds):
    """Arguments for ffmpeg. A flash and a beep start in the middle of each second."""
    flashes = f"color=s=32x16:r=4:d={seconds},geq=lum='16+219*eq(mod(N,4),2)':cb=128:cr=128"
    beeps = f"aevalsrc='0.5*sin(6000*t)*between(mod(t,1),0.5,0.6)':s=48000:d={seconds}"
    return f'-f lavfi -i "{flashes}" -f lavfi -i "{beeps}" -c:v libx264 -strict -2'


def events(file):
    """When the flashes and the beeps start, and the first picture is shown."""
    with open_media(file) as container:
        frames = list(container.decode(video=0))
    flashes = [frame.time for frame in frames if frame.to_ndarray(format="gray").mean() > 128]
    with open_media(file) as container:
        loud = [
            frame.time + sample / frame.sample_rate
            for frame in container.decode(audio=0)
            for sample in np.flatnonzero(abs(frame.to_ndarray()[0]) > 0.15)
        ]
    beeps = [time for before, time in pairwise([-1, *loud]) if time - before > 0.2]
    return np.array(flashes), np.array(beeps), frames[0].time


def notices(caplog):
    return [message for message in caplog.messages if not message.startswith("compiling")]
