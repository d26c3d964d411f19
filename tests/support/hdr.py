"""HDR in floating point, from ITU-R BT.2100, BT.2087 and BT.1886. Arrays have channels last."""

import numpy as np

WHITE_NITS = 203
PEAK_NITS = {"pq": 10000, "hlg": 1000}
LUMA = {"bt2020": np.array([0.2627, 0.678, 0.0593]), "bt709": np.array([0.2126, 0.7152, 0.0722])}
BT709_TO_BT2020 = np.array(
    [[0.627404, 0.329283, 0.043313], [0.069097, 0.919540, 0.011362], [0.016391, 0.088013, 0.895595]]
)
M1, M2, C1, C2, C3 = 0.1593017578125, 78.84375, 0.8359375, 18.8515625, 18.6875
A, B, C = 0.17883277, 0.28466892, 0.55991073


def nits_of(signal, transfer):
    if transfer == "pq":
        root = signal ** (1 / M2)
        return 10000 * (np.maximum(root - C1, 0) / (C2 - C3 * root)) ** (1 / M1)
    scene = np.where(signal <= 0.5, signal**2 / 3, (np.exp((signal - C) / A) + B) / 12)
    return 1000 * scene * (scene @ LUMA["bt2020"])[..., None] ** 0.2


def signal_of(nits, transfer):
    if transfer == "pq":
        power = (nits / 10000) ** M1
        return ((C1 + C2 * power) / (1 + C3 * power)) ** M2
    scene = nits / 1000 / (nits @ LUMA["bt2020"] / 1000)[..., None] ** (0.2 / 1.2)
    return np.where(scene <= 1 / 12, (3 * scene) ** 0.5, A * np.log(abs(12 * scene - B)) + C)


def _matrix(name):
    """From RGB to 8-bit YUV in limited range, less its black."""
    luma, (red, _, blue) = LUMA[name], np.eye(3)
    u, v = (blue - luma) / (2 - 2 * luma[2]), (red - luma) / (2 - 2 * luma[0])
    return np.array([219 * luma, 224 * u, 224 * v])


def yuv_of(signal, matrix, depth=8):
    """Not rounded."""
    return (signal @ _matrix(matrix).T + (16, 128, 128)) * 2 ** (depth - 8)


def rgb_of(yuv, matrix, depth=8):
    return (yuv / 2 ** (depth - 8) - (16, 128, 128)) @ np.linalg.inv(_matrix(matrix)).T


def tone_mapped(signal, transfer):
    """BT.709's signal for a BT.2100 one, as docs/pixel-formats.md describes it."""
    light = nits_of(signal.clip(0, 1), transfer) / WHITE_NITS
    luminance = (light @ LUMA["bt2020"])[..., None]
    light = light @ np.linalg.inv(BT709_TO_BT2020).T
    least = np.minimum(light.min(axis=-1, keepdims=True), 0)
    light = luminance + (light - luminance) * luminance / np.maximum(luminance - least, 1e-30)
    most = np.maximum(light.max(axis=-1, keepdims=True), 0.5)
    span = PEAK_NITS[transfer] / WHITE_NITS - 0.5
    above = np.minimum(most - 0.5, span)
    rolled = 0.5 + above / (1 + above * (2 - 1 / span))
    return (light * rolled / most).clip(0, 1) ** (1 / 2.4)
