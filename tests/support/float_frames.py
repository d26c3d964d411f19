"""Small frames of floats, and the file that `write_video` makes of any frames."""

import io

import numpy as np

import vp9gpu

WIDTH, HEIGHT = 33, 17
CLIPPED = "frames have floats outside 0 to 1, which are clipped"


def floats(*shape):
    return np.random.default_rng(0).random(shape, np.float32)


def written(frames, **settings):
    file = io.BytesIO()
    vp9gpu.write_video(file, frames, **{"speed": 9, "lookahead": 0} | settings)
    return file.getvalue()
