"""Planes of any depth and subsampling: as arrays, as PyAV's frames and as y4m."""

import av
import numpy as np

from vp9gpu._frames.av_frames import view
from vp9gpu._frames.layout import FrameLayout


def dtype_of(depth):
    return np.uint8 if depth == 8 else np.uint16


def noise(shape, depth, seed=0):
    """Random samples, a third of them at the extremes."""
    top = 1 << depth
    samples = np.random.default_rng(seed).integers(-top // 4, top + top // 4, shape)
    return samples.clip(0, top - 1).astype(dtype_of(depth))


def yuv_noise(width, height, depth, chroma):
    shapes = FrameLayout(f"i{chroma}", width, height).plane_shapes
    return tuple(noise(shape, depth, seed) for seed, shape in enumerate(shapes))


def ffmpeg_name(depth, chroma):
    return f"yuv{chroma}p" + f"{depth}le" * (depth > 8)


def av_frame(format, planes, **tags):
    frame = av.VideoFrame(*planes[0].shape[::-1], format)
    for target, plane in zip(frame.planes, planes, strict=True):
        view(target, plane.shape, plane.dtype)[:] = plane
    for name, value in tags.items():
        setattr(frame, name, value)
    return frame


def raw(planes):
    return b"".join(plane.tobytes() for plane in planes)


def y4m_of(planes, tag, count=2):
    height, width = planes[0].shape
    header = f"YUV4MPEG2 W{width} H{height} F30:1 C{tag}\n".encode()
    return header + (b"FRAME\n" + raw(planes)) * count
