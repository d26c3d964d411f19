"""The streams of a device share one thread, and none may hold up another."""

import gc
import subprocess
import sys
import threading
import time
import weakref

import pytest
import scenes
from media import PATIENCE
from round_trip import encode, encoder_for, feed, payloads

from vp9gpu import BitstreamError, Error
from vp9gpu._core import submitter
from vp9gpu._threads import Queue

FRAMES = scenes.moving(48, 32, 30)


def pipeline_of(encoder):
    return encoder._stream.call(lambda pipeline: pipeline)


def test_a_flood_of_messages_stops_no_stream():
    expected, has_finished = payloads(encode(FRAMES[:4])), threading.Event()
    with encoder_for(FRAMES) as encoder:
        inbox, deadline = encoder._stream._submitter.inbox, time.monotonic() + PATIENCE / 10

        def flood():
            if not has_finished.is_set() and time.monotonic() < deadline:
                inbox.put(flood)

        inbox.put(flood)
        packets = feed(encoder, FRAMES[:4])
        has_finished.set()
        assert time.monotonic() < deadline
    assert payloads(packets) == expected


def test_on_a_gpu_the_caller_and_the_submitter_end_each_other_s_spin_waits(monkeypatch):
    expected, limit = payloads(encode(FRAMES[:6])), PATIENCE / 10
    monkeypatch.setattr(submitter, "_COPY_S", limit)
    monkeypatch.setattr(submitter, "_CODING_S", limit)
    with encoder_for(FRAMES) as encoder:
        monkeypatch.setattr(encoder._stream._submitter, "_is_gpu", True)
        counter, started = encoder._stream._submitter._caller_spinner.counter, time.monotonic()
        before, packets = counter[0], feed(encoder, FRAMES[:3])
        assert time.monotonic() - started < limit
        with encoder_for(FRAMES):
            alone = counter[0]
            packets += feed(encoder, FRAMES[3:6])
        assert before < alone == counter[0]
    assert payloads(packets) == expected


def test_a_stream_that_fails_or_is_never_read_harms_no_other():
    def fail():
        raise BitstreamError("broken")

    expected = payloads(encode(FRAMES[:8]))
    good, bad, unread = (encoder_for(FRAMES, max_delay=8) for _ in range(3))
    with good, bad, unread:
        packets = feed(good, FRAMES[:4])
        feed(unread, FRAMES[:8])
        feed(bad, FRAMES[:4])
        pipeline_of(bad)._poll_writer = fail
        with pytest.raises(BitstreamError, match="broken"):
            feed(bad, FRAMES)
        with pytest.raises(Error, match="closed"):
            bad.flush()
        packets += feed(good, FRAMES[4:8]) + good.flush()
    assert payloads(packets) == expected


@pytest.mark.parametrize(("lookahead", "count"), [(0, 3), (8, 1), (8, 8), (8, 13), (16, 30)])
def test_a_stream_that_waits_for_frames_is_not_polled(lookahead, count):
    settings = {"lookahead": lookahead, "max_delay": 4}
    with encoder_for(FRAMES, **settings) as encoder:
        packets, deadline = feed(encoder, FRAMES[:count]), time.monotonic() + PATIENCE / 10
        while not encoder._stream.call(lambda pipeline: pipeline.is_idle):
            assert time.monotonic() < deadline
            time.sleep(0.001)
        pipeline = pipeline_of(encoder)
        pipeline.advance = lambda: 1 / 0
        time.sleep(0.02)
        del pipeline.advance
        packets += feed(encoder, FRAMES[count:]) + encoder.flush()
    assert payloads(packets) == payloads(encode(FRAMES, **settings))


@pytest.mark.parametrize("lookahead", [0, 8])
def test_closing_frees_the_memory_without_the_garbage_collector(lookahead):
    gc.disable()
    try:
        with encoder_for(FRAMES, lookahead=lookahead, max_delay=4) as encoder:
            feed(encoder, FRAMES[:14])
            block = weakref.ref(pipeline_of(encoder).stages.block)
        assert block() is None
    finally:
        gc.enable()


def test_a_short_wait_for_a_message_always_ends():
    """`SimpleQueue.get` hangs within some thousands of these."""
    queue = Queue()
    for _ in range(20_000):
        queue.put(None)
        queue.notify()
        assert queue.wait(1e-6)
        queue.get()
        assert not queue.wait(1e-6)


def test_a_thread_that_has_ended_is_listed_no_more():
    program = """
import threading
from vp9gpu._threads import uninterrupted

for _ in range(50):
    uninterrupted(int)
    assert threading.enumerate() == [threading.main_thread()], threading.enumerate()
"""
    subprocess.run([sys.executable, "-c", program], check=True, timeout=PATIENCE)
