"""Live cbr sharpens a still picture without emptying its buffer."""

import pytest
import scenes
from round_trip import encode

SIZE = (192, 128)


@pytest.mark.parametrize(
    ("scene", "kbps", "buffer_ms", "speed"),
    [
        (scenes.screen, 44, 2000, 7),
        (scenes.screen, 39, 1000, 7),
        (scenes.screen, 19, 1000, 7),
        (scenes.moving, 118, 1000, 9),
        (scenes.noise, 21, 1000, 9),
    ],
)
def test_the_buffer_holds(scene, kbps, buffer_ms, speed):
    packets = encode(
        scene(*SIZE, 1) * 40,
        rate_control="cbr",
        bitrate_kbps=kbps,
        buffer_ms=buffer_ms,
        buffer_initial_ms=buffer_ms // 2,
        buffer_optimal_ms=buffer_ms * 6 // 10,
        speed=speed,
        psnr=True,
    )
    assert min(packet.buffer_ms for packet in packets) >= 0
    assert packets[-1].psnr > packets[0].psnr
