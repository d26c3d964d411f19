"""What a stream holds on its device, when it fails, is dropped, or leaves it to the next."""

import gc
import threading
from contextlib import ExitStack
from unittest import mock

import numpy as np
import pyopencl as cl
import pytest
import scenes
from round_trip import SPEEDS, encode, encoder_for, feed, fixed, payloads
from sharing import close_kept_stages, guarded_arena
from stage_rig import polled

from vp9gpu import Config, DeviceError, Encoder, Error, InputError
from vp9gpu._core.submitter import reusing_stages
from vp9gpu._encoder import SessionEncoder
from vp9gpu._frames.arrays import recognise
from vp9gpu._opencl.arena import Arenas
from vp9gpu._opencl.queues import Event
from vp9gpu._opencl.runtime import runtime_for
from vp9gpu._stages.job_table import JobTable
from vp9gpu._stages.stages import Stages
from vp9gpu._stages.staging import BUFFERS, SPARE_BUFFERS

FRAMES = scenes.moving(72, 66, 12)
SMALL = scenes.moving(40, 24, 12)


class Watch:
    """All stages made, in order, which have been closed, and jobs launched for closed ones."""

    def __init__(self, monkeypatch):
        self.made, self.closed, self.stray_jobs = [], [], []
        construct, close, upload = Stages.__init__, Stages.close, JobTable.upload

        def note_made(stages, *arguments):
            construct(stages, *arguments)
            self.made.append(stages)

        def note_closed(stages):
            close(stages)
            self.closed.append(stages)

        def note_jobs(table, count, *rest):
            blocks = [self.made[number].block for number in self.open]
            for job in table.jobs[0:count] if hasattr(table.jobs[0], "target") else ():
                if not any(block.start <= job.target < block.end for block in blocks):
                    self.stray_jobs.append(job.target)
            return upload(table, count, *rest)

        monkeypatch.setattr(JobTable, "upload", note_jobs)
        monkeypatch.setattr(Stages, "__init__", note_made)
        monkeypatch.setattr(Stages, "close", note_closed)

    @property
    def open(self):
        return [number for number, stages in enumerate(self.made) if stages not in self.closed]


@pytest.fixture
def watch(monkeypatch):
    gc.collect()  # No earlier test's stream may close meanwhile.
    close_kept_stages()
    return Watch(monkeypatch)


def refused_call(*_):
    cl.Buffer(runtime_for(Config(width=16, height=16)).context, cl.mem_flags.READ_WRITE, 0)


def failed_command(*_):
    event = Event(None)
    event.made = cl.UserEvent(runtime_for(Config(width=16, height=16)).context)
    event.made.set_status(cl.status_code.OUT_OF_RESOURCES)
    event.is_done()


def encode_past_a_failure(clips, break_last):
    """Feeds the clips in turn, and breaks the last in mid-stream. Returns the others' packets."""
    with ExitStack() as stack:
        *others, doomed = (stack.enter_context(encoder_for(own, max_delay=3)) for own in clips)
        streams, failures = [[] for _ in others], []
        for number, frames in enumerate(zip(*clips, strict=True)):
            if number == 5:
                break_last()
            for packets, encoder, frame in zip(streams, others, frames, strict=False):
                packets += encoder.encode(frame)
            try:
                doomed.encode(frames[-1])
            except Error as error:
                failures.append(error)
        assert isinstance(failures[0], DeviceError)
        assert len(failures) > 1, "it takes no more frames"
        return [payloads(own + each.flush()) for own, each in zip(streams, others, strict=True)]


@pytest.mark.parametrize(
    ("part", "method", "failure"),
    [
        ("ingest", "upload", refused_call),
        ("motion", "poll", failed_command),
        (None, "keep_references", refused_call),  # which leaves a job with the shared coder
        (None, "release_results", failed_command),
    ],
)
def test_a_device_error_in_one_stream_leaves_the_others_going(watch, part, method, failure):
    def break_last():
        *others, stages = watch.made
        assert {own.coders[0] for own in others} == set(stages.coders)
        setattr(getattr(stages, part) if part else stages, method, failure)

    clips = [FRAMES, FRAMES[::-1], FRAMES]
    with guarded_arena(16 << 20):
        found = encode_past_a_failure(clips, break_last)
    assert watch.closed[0] is watch.made[-1]
    assert not watch.stray_jobs
    assert found == [payloads(encode(frames)) for frames in clips[:-1]]
    assert not watch.open


def refused_copy(stages):
    stages.queue.write(stages.block.arena, memoryview(b"four"), stages.block.arena.size)


def test_a_refused_copy_leaves_the_streams_going_that_were_flushed_with_it(watch):
    def break_last():
        stages = watch.made[-1]
        upload = stages.ingest.upload

        def upload_past_the_end(*arguments):
            refused_copy(stages)
            upload(*arguments)

        stages.ingest.upload = upload_past_the_end

    assert encode_past_a_failure([FRAMES, FRAMES], break_last) == [payloads(encode(FRAMES))]


def test_a_stream_whose_close_fails_too_leaves_no_job_and_no_map(watch):
    def fail_twice(_):
        refused_copy(watch.made[-1])
        refused_call()

    def break_last():
        watch.made[-1].keep_references = fail_twice

    with guarded_arena(16 << 20):
        found = encode_past_a_failure([FRAMES, FRAMES], break_last)
    other, broken = watch.made
    assert other.coders == broken.coders and broken not in watch.closed
    assert not broken.coders[0]._streams
    results = broken._lower.results._all
    assert {each.map_count for own in results for each in own.sub_frames.buffers} == {0}
    assert found == [payloads(encode(FRAMES))]


@pytest.mark.parametrize("failing", ["_core.submitter.flush_together", "_opencl.queues.Event.wait"])
def test_an_error_between_the_streams_turns_reaches_the_caller(monkeypatch, failing):
    expected = payloads(encode(FRAMES))
    with monkeypatch.context() as patch:
        patch.setattr(f"vp9gpu.{failing}", refused_call)
        with pytest.raises(DeviceError):
            encode(FRAMES, max_delay=0)
    assert payloads(encode(FRAMES)) == expected


def test_a_launch_that_fails_leaves_other_coders_streams_going(watch):
    def break_last():
        watch.made[-1].coders[0].launch = refused_call

    assert encode_past_a_failure([FRAMES, SMALL], break_last) == [payloads(encode(FRAMES))]
    assert len(encode(SMALL)) == len(SMALL)
    assert not watch.open


def submitters():
    return [thread for thread in threading.enumerate() if thread.name == "vp9gpu-submit"]


@pytest.mark.parametrize(("count", "max_delay"), [(0, 0), (3, 0), (6, 12)])
def test_a_dropped_encoder_frees_its_stream_and_the_thread_ends(watch, count, max_delay):
    with mock.patch.object(Arenas, "free", autospec=True, side_effect=Arenas.free) as free:
        encoders = [encoder_for(FRAMES, max_delay=max_delay) for _ in range(2)]
        feed(encoders[1], FRAMES[:count])
        del encoders[1]
        polled(lambda: free.called)
        assert watch.open == [0]
        assert feed(encoders[0], FRAMES[:2]) + encoders[0].flush()
        assert submitters()
        encoders.clear()
        polled(lambda: not submitters())
    assert not watch.open
    assert [call.args[1] for call in free.call_args_list] == [s.block for s in watch.made[::-1]]


def test_stages_are_kept_only_meanwhile_and_for_streams_like_theirs(watch):
    encode(FRAMES[:2])
    assert watch.open == []
    with reusing_stages(2):
        encode(FRAMES[:2])
        encode(FRAMES[:2], bitrate_kbps=77, rate_control="cbr")
        assert watch.open == [1]
        encode(FRAMES[:2], speed=9)
        assert watch.open == [1, 2]
        encode(SMALL[:2])
        assert watch.open == [2, 3], "the oldest go first"
        with encoder_for(SMALL), encoder_for(SMALL):
            assert watch.open == [2, 3, 4], "two streams never have the same"
    assert watch.open == []
    polled(lambda: not submitters())


def test_small_look_ahead_stages_are_kept_while_other_streams_are_open(watch):
    fresh = [packet.data for packet in encode(SMALL, lookahead=4)]
    with encoder_for(SMALL):
        for frames in (SMALL[::-1], SMALL):
            packets = encode(frames, lookahead=4)
        assert [packet.data for packet in packets] == fresh
        encode(SMALL)
        assert watch.open == [1, 2]
    assert watch.open == []


def test_the_last_small_clips_stages_wait_for_the_next_and_make_room_for_any_other(watch):
    fresh = payloads(encode(SMALL, lookahead=4))
    polled(lambda: not submitters())
    encode(SMALL[::-1], lookahead=4)
    assert payloads(encode(SMALL, lookahead=4)) == fresh
    assert (len(watch.made), watch.open) == (1, [0])
    with encoder_for(SMALL, lookahead=5):
        assert watch.open == [1]
    with encoder_for(SMALL):
        assert watch.open == [2]
    assert watch.open == []


def test_loans_that_outlive_their_streams_take_nothing_from_later_ones(watch):
    layout, held, memory = recognise(SMALL[0], None, Config(width=40, height=24)).layout, [], []
    for keeps_loan in [True] * BUFFERS + [False] * 4:
        with SessionEncoder(Config(width=40, height=24, lookahead=4)) as encoder:
            memory.append((staged := encoder.acquire(layout)).loan.memory)
            held += [staged] * keeps_loan
            pool, staged = watch.made[0].ingest.staging, None
        with pytest.raises(InputError, match="closed"):
            pool.lend(layout, bytearray)
    assert len(watch.made) == 1
    assert len(set(map(id, memory))) == BUFFERS + SPARE_BUFFERS, "free ones are passed on"


def test_no_last_stages_are_kept_that_hold_much_memory(watch, monkeypatch):
    with encoder_for(SMALL, lookahead=4):
        in_shared_arena = encoder_for(SMALL, lookahead=4)
    in_shared_arena.close()
    assert watch.open == []
    monkeypatch.setattr(Arenas, "most_spare_bytes", watch.made[0].block.end - 1)
    encode(SMALL, lookahead=4)
    assert watch.open == []


def test_kept_stages_serve_no_stream_with_another_schedule(watch, monkeypatch):
    for schedule in ("wait", "steps"):
        monkeypatch.setenv("VP9GPU_SCHEDULE", schedule)
        encode(SMALL[:2], lookahead=4)
    assert watch.open == [1]


def test_each_stream_on_kept_stages_is_told_of_its_own_clipped_floats(watch, caplog):
    told = []
    for level in (0.5, 2, 2, 0.5):
        caplog.clear()
        with Encoder(Config(width=16, height=16, lookahead=4)) as encoder:
            encoder.encode(np.full((16, 16, 3), level, np.float32))
            encoder.flush()
        told.append("clipped" in caplog.text)
    assert (len(watch.made), told) == (1, [False, True, True, False])


def test_after_a_burst_of_small_clips_as_many_stages_are_kept_as_it_had(watch):
    with encoder_for(SMALL):
        with ExitStack() as streams:
            for _ in range(3):
                streams.enter_context(encoder_for(SMALL, lookahead=4))
        assert watch.open == [0, 1, 2, 3]
        encode(SMALL, lookahead=5)
        assert watch.open == [0, 1, 2, 4]
        with ExitStack() as streams:
            for _ in range(10):
                streams.enter_context(encoder_for(SMALL, lookahead=4))
        assert len(watch.open) == 1 + 7, "nor very many for each stream that is left"
    assert watch.open == []


def test_a_stage_is_kept_for_each_open_stream_and_none_for_a_burst_of_live_ones(watch):
    with encoder_for(SMALL), encoder_for(SMALL):
        with ExitStack() as streams:
            for _ in range(4):
                streams.enter_context(encoder_for(SMALL))
        for lookahead in (4, 5, 6):
            encode(SMALL, lookahead=lookahead)
        assert watch.open == [0, 1, 7, 8]


def test_reusers_add_up(watch):
    with reusing_stages(1):
        with reusing_stages(1):
            for speed in (7, 8, 9):
                encode(SMALL[:1], speed=speed)
            assert watch.open == [1, 2]
        assert watch.open == [2]
    assert watch.open == []


def test_stages_that_failed_or_still_hold_frames_or_times_are_not_kept(watch):
    with reusing_stages(4):
        with encoder_for(SMALL) as encoder:
            watch.made[-1].motion.poll = failed_command
            with pytest.raises(DeviceError):
                encoder.encode(SMALL[0])
        with encoder_for(SMALL, max_delay=4) as encoder:
            watch.made[-1].coders[0].launch = lambda: False
            encoder.encode(SMALL[0])
        encode(SMALL[:1], profile_stages=True)
        assert (len(watch.made), watch.open) == (3, [])


@pytest.mark.parametrize("schedule", ["wait", "steps"])
@pytest.mark.parametrize("speed", [SPEEDS[0], Config.speed, SPEEDS[-1]])
def test_reused_stages_write_the_bytes_of_fresh_ones(watch, monkeypatch, speed, schedule):
    monkeypatch.setenv("VP9GPU_SCHEDULE", schedule)
    size, common = (136, 72), {"speed": speed, "max_delay": 12, "psnr": True}
    jumps = scenes.pan(*size, [(0, 0), (40, -25), (3, 1), (70, 20), (0, 0)])
    streams = [
        (scenes.noise(*size, 3), fixed(2)),
        (scenes.moving(*size, 9), {"bitrate_kbps": 150, "aq_mode": 1}),
        (jumps, fixed(30)),
        (scenes.moving(*size, 2, seed=1), {"lossless": True}),
        (scenes.screen(*size, 8), {"temporal_layers": 3, "static_threshold": 1000}),
        (scenes.flat(*size, [90]), {}),
        (scenes.moving(*size, 8, seed=2), {"rate_control": "cbr", "bitrate_kbps": 40}),
    ]

    def results():
        each = [encode(frames, **common | settings) for frames, settings in streams]
        return [[(packet.data, packet.squared_error) for packet in own] for own in each]

    fresh = results()
    watch.made.clear()
    with reusing_stages(1):
        assert results() == fresh
        (kept,) = watch.made
        assert kept.sources.available == kept.settings.source_pictures


@pytest.mark.parametrize("schedule", ["wait", "steps"])
@pytest.mark.parametrize("lookahead", [0, 8])
@pytest.mark.parametrize("extras", [{}, {"psnr": True, "reconstruction": True}])
def test_stages_serve_any_size_with_their_superblocks(
    watch, monkeypatch, schedule, lookahead, extras
):
    monkeypatch.setenv("VP9GPU_SCHEDULE", schedule)
    clips = [scenes.noise(128, 128, 3)]
    clips += [scenes.moving(*size, 7) for size in [(65, 65), (127, 70), (72, 121), (128, 128)]]

    def results(frames):
        packets = encode(frames, lookahead=lookahead, **extras, **fixed(20))
        planes = [plane.tolist() for plane in packets[-1].reconstruction or ()]
        return [(packet.data, packet.squared_error) for packet in packets], planes

    fresh = []
    for frames in clips:
        fresh.append(results(frames))
        close_kept_stages()
    watch.made.clear()
    with reusing_stages(1):
        assert list(map(results, clips)) == fresh
        assert len(watch.made) == 1
        results(scenes.moving(129, 128, 2))
        assert len(watch.made) == 2
