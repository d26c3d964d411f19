"""A stream's stages, driven by the test itself instead of a pipeline."""

import time
from contextlib import contextmanager

import numpy as np
from media import PATIENCE

from vp9gpu._frames.layout import FrameLayout
from vp9gpu._stages.resources import DeviceResources


@contextmanager
def open_stages(runtime, settings):
    resources = DeviceResources(runtime)
    stages = resources.open(settings)
    try:
        yield stages
    finally:
        resources.close(stages)


def uploaded(stages, frame):
    """The source picture that the frame is on its way to."""
    layout = FrameLayout("i420", *frame[0].shape[::-1])
    (staged,) = stages.ingest.staging.lend(layout, stages.ingest.allocate)
    staged.data[:] = np.concatenate(frame, axis=None)
    picture = stages.sources.take()
    stages.ingest.upload(staged, picture)
    stages.ingest.convert()
    return picture


def polled(poll):
    """Its first true result."""
    deadline = time.monotonic() + PATIENCE
    while not (result := poll()):
        assert time.monotonic() < deadline
        time.sleep(0.001)
    return result
