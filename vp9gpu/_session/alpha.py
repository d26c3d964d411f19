"""Transparency, coded as the luma of a second VP9 stream."""

from collections import deque
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from vp9gpu._config import Config
from vp9gpu._encoder import SessionEncoder
from vp9gpu._frames.copy import copy_arrays
from vp9gpu._frames.layout import FrameLayout
from vp9gpu._packet import Packet

#: Alpha's bitrate, as a share of the colour's, on top of which it comes.
BITRATE_SHARE = 0.5


class AlphaTrack:
    """Pairs each colour packet with its alpha.

    A plane is coded only once its colour is, since it must be a key frame wherever a player may
    seek to, and be left out wherever the colour frame was dropped.
    """

    def __init__(self, colour: Config, most_frames: int | None) -> None:
        self._planes: deque[tuple[int, NDArray[np.uint8], float]] = deque()
        self._unpaired: deque[Packet] = deque()
        self._encoder = SessionEncoder(
            replace(
                colour,
                bitrate_kbps=max(colour.target_kbps * BITRATE_SHARE, 1),
                crf=None,  # With it, that bitrate would become a ceiling.
                drop_frame_pct=0,
                keyframe_min_distance=0,
                keyframe_max_distance=None,
                color_space="unknown",
                color_range="full",
                input_transfer=None,
                psnr=False,
                reconstruction=False,
            ),
            most_frames,
        )

    def add(self, pts: int, plane: NDArray[np.uint8], shape: float) -> None:
        self._planes.append((pts, plane.copy(), shape))  # A view would hold the whole picture.

    def pair(self, packets: list[Packet], *, flush: bool) -> list[tuple[Packet, bytes | None]]:
        """Takes colour packets in order, and returns those whose alpha is ready."""
        coded = []
        for packet in packets:
            pts, plane, shape = self._planes.popleft()
            while pts != packet.pts:
                pts, plane, shape = self._planes.popleft()
            self._unpaired.append(packet)
            height, width = plane.shape
            staged = self._encoder.acquire(FrameLayout("alpha", width, height, shape, plane.dtype))
            copy_arrays(staged.data, [plane])
            coded += self._encoder.encode(staged, pts=pts, keyframe=packet.is_keyframe)
        coded += self._encoder.flush() if flush else self._encoder.ready()
        return [(self._unpaired.popleft(), alpha.data) for alpha in coded]

    def close(self) -> None:
        self._encoder.close()
