"""A long look-ahead whose far pictures wait on the host gives the bytes of one that holds all."""

import threading
import weakref
from dataclasses import replace
from unittest import mock

import media
import numpy as np
import pyopencl as cl
import pytest
import scenes
from round_trip import encode, encoder_for, feed, payloads
from sharing import close_kept_stages

import vp9gpu
from vp9gpu import Config
from vp9gpu._control.lookahead.planner import LookaheadPlanner
from vp9gpu._core import lookahead_settings as sizing
from vp9gpu._core import stream
from vp9gpu._core.lookahead_settings import lookahead_settings
from vp9gpu._core.submitter import reusing_stages
from vp9gpu._opencl.queues import CommandQueue
from vp9gpu._opencl.runtime import Runtime, failure
from vp9gpu._stages.sources import SourcePool
from vp9gpu._stages.stages import Stages

SIZE = 72, 40
FAR = {"lookahead": 161, "speed": 9, "fps": 30}
FRAMES = [
    *scenes.moving(*SIZE, 150, grain=0),
    *scenes.moving(*SIZE, 45, seed=1),
    *scenes.moving(*SIZE, 125, seed=2, grain=12),
]


def evict_as_at_1080p(monkeypatch):
    """Returns a spy on the evictions."""
    resident = sizing.resident_lookahead(1920, 1080)
    monkeypatch.setattr(sizing, "resident_lookahead", lambda *_: resident)
    spy = mock.create_autospec(SourcePool.evict, side_effect=SourcePool.evict)
    monkeypatch.setattr(SourcePool, "evict", spy)
    return spy


@pytest.mark.parametrize(
    "settings",
    [
        {"bitrate_kbps": 20, "max_delay": 64},
        {"bitrate_kbps": 20, "keyframes": (7, 200), "flushes": (180, 183)},
        {"crf": 30, "speed": 7, "lookahead": 250, "max_delay": 64},
        {"crf": 30, "keyframe_max_distance": 3},
        {"rate_control": "cbr", "bitrate_kbps": 40},
    ],
    ids=["vbr", "flushed", "longest", "short scenes", "cbr"],
)
def test_eviction_changes_no_byte(settings, monkeypatch):
    expected = payloads(encode(FRAMES, **FAR | settings))
    evictions = evict_as_at_1080p(monkeypatch)
    assert payloads(encode(FRAMES, **FAR | settings)) == expected
    assert evictions.call_count > 100


def test_evicted_pictures_come_back_when_the_window_is_analysed_again(monkeypatch):
    monkeypatch.setattr(LookaheadPlanner, "_renews_window", lambda _: True)
    expected = payloads(encode(FRAMES, bitrate_kbps=20, **FAR))
    evictions = evict_as_at_1080p(monkeypatch)
    assert payloads(encode(FRAMES, bitrate_kbps=20, **FAR)) == expected
    assert evictions.call_count > 2 * len(FRAMES)


def test_places_for_one_group_and_its_neighbours_suffice(monkeypatch):
    settings = FAR | {"bitrate_kbps": 20, "max_delay": 64}
    expected = payloads(encode(FRAMES, **settings))
    monkeypatch.setattr(
        stream,
        "lookahead_settings",
        lambda own: replace(lookahead_settings(own), resident_sources=62),
    )
    assert payloads(encode(FRAMES, **settings)) == expected


def test_two_passes_and_the_stream_after_them(monkeypatch):
    raw = (np.concatenate(frame, axis=None).tobytes() for frame in FRAMES)
    y4m = media.y4m(raw, b"YUV4MPEG2 W%d H%d F30:1\n" % SIZE)

    def coded(passes):
        return media.encode(y4m, bitrate_kbps=20, passes=passes, **FAR)

    expected = [coded(2), coded(1)]
    evictions = evict_as_at_1080p(monkeypatch)
    with reusing_stages(1):
        assert [coded(2), coded(1)] == expected
    assert evictions.called


def test_the_host_holds_no_more_than_the_device_lacks(monkeypatch):
    evictions = evict_as_at_1080p(monkeypatch)
    held, evict = set(), evictions.side_effect

    def note(pool, picture):
        evict(pool, picture)
        held.add(pool.evicted[picture].memory.ctypes.data)

    evictions.side_effect = note
    encode(FRAMES, bitrate_kbps=20, max_delay=64, **FAR)
    settings = lookahead_settings(Config(width=SIZE[0], height=SIZE[1], **FAR))
    assert 0 < len(held) <= settings.source_pictures - settings.resident_sources + 1


def test_a_driver_may_read_an_upload_as_it_is_enqueued(monkeypatch):
    settings = FAR | {"bitrate_kbps": 20, "max_delay": 64}
    expected = payloads(encode(FRAMES, **settings))
    evict_as_at_1080p(monkeypatch)
    read, write, copies = CommandQueue.read, CommandQueue.write, []

    def late_read(queue, *arguments):
        gate = cl.UserEvent(queue.direct.context)
        threading.Timer(0.1, gate.set_status, [cl.command_execution_status.COMPLETE]).start()
        cl.enqueue_barrier(queue.direct, [gate])
        read(queue, *arguments)

    def early_write(queue, buffer, memory, offset=0):
        copies.append(memoryview(bytes(memory)))
        write(queue, buffer, copies[-1], offset)

    monkeypatch.setattr(CommandQueue, "read", late_read)
    monkeypatch.setattr(CommandQueue, "write", early_write)
    assert payloads(encode(FRAMES, **settings)) == expected


def test_closing_in_the_middle_frees_the_hosts_memory(monkeypatch):
    evictions = evict_as_at_1080p(monkeypatch)
    with encoder_for(FRAMES, bitrate_kbps=20, **FAR) as encoder:
        feed(encoder, FRAMES[:200])
        pool = evictions.call_args.args[0]
        memories = [weakref.ref(each.memory) for each in pool.evicted.copy().values()]
    assert memories and not any(memory() is not None for memory in memories)


def test_a_host_without_the_memory_names_the_lookahead(monkeypatch):
    evictions = evict_as_at_1080p(monkeypatch)
    host_buffer = Runtime.host_buffer

    def refuse_once_evicting(runtime, nbytes):
        if evictions.called:
            raise failure(cl.status_code.OUT_OF_HOST_MEMORY, "refused")
        return host_buffer(runtime, nbytes)

    close_kept_stages()
    monkeypatch.setattr(Runtime, "host_buffer", refuse_once_evicting)
    with pytest.raises(vp9gpu.DeviceError, match=r"the host is out of memory.*lower lookahead"):
        encode(FRAMES, bitrate_kbps=20, **FAR)


@pytest.mark.parametrize("size", [(1920, 1080), (2560, 1440), (3840, 2160), (4096, 2160)])
@pytest.mark.parametrize("profile", range(4))
def test_the_default_lookahead_keeps_to_its_share_of_the_host(size, profile):
    shape = {"width": size[0], "height": size[1], "profile": profile}
    settings = lookahead_settings(Config(lookahead="auto", bitrate_kbps=4000, **shape))
    evicted = replace(settings, resident_sources=settings.source_pictures)
    assert SourcePool.nbytes(evicted) - SourcePool.nbytes(settings) < 1.3e9


@pytest.mark.parametrize("size", [(1920, 1080), (2560, 1440), (3840, 2160)])
@pytest.mark.parametrize("speed", [1, 5, 7, 9])
def test_no_lookahead_takes_more_of_the_device_than_the_default(size, speed):
    default, *longer = (
        Stages.nbytes(
            lookahead_settings(Config(width=size[0], height=size[1], speed=speed, lookahead=frames))
        )
        for frames in (65, 84, 129, 225, 250)
    )
    assert max(longer) < 1.01 * default
