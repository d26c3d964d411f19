"""The pixel formats beyond profile 0 that whole streams are tested in.

Each costs a compilation of the kernels, so only those of USUAL are tested unless
VP9GPU_ALL_FORMATS=1.
"""

import os

import pytest
import scenes

from vp9gpu._vp9.pixel_format import PIXEL_FORMATS, PixelFormat

OTHER_FORMATS = PIXEL_FORMATS[1:]
USUAL = (PixelFormat(10, 1, 1), PixelFormat(8, 0, 0), PixelFormat(12, 1, 0))
TESTED = OTHER_FORMATS if os.environ.get("VP9GPU_ALL_FORMATS") == "1" else USUAL


def name_of(pixel_format):
    return f"{pixel_format.chroma}p{pixel_format.bit_depth}"


each_format = pytest.mark.parametrize("pixel_format", TESTED, ids=name_of)


def settings_for(pixel_format):
    depth = pixel_format.bit_depth
    return {"bit_depth": depth, "input_bit_depth": depth, "chroma": pixel_format.chroma}


def scene_in(pixel_format, scene, width, height, *arguments, **keywords):
    """One of `scenes`, with all the detail that the format holds."""
    return scenes.halved(scene(2 * width, 2 * height, *arguments, **keywords), pixel_format)
