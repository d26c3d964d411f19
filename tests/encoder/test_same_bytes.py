"""The stream depends on the frames and the coding settings, and on nothing else."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import numpy as np
import pyopencl as cl
import pytest
import scenes
from round_trip import encode, encoder_for, feed, fixed, payloads
from sharing import close_kept_stages
from writer_frames import between_guard_pages

from vp9gpu import Config
from vp9gpu._core.live import live_settings
from vp9gpu._core.lookahead_settings import lookahead_settings
from vp9gpu._core.submitter import reusing_stages
from vp9gpu._encoder import SessionEncoder
from vp9gpu._native.writer import BitstreamWriter
from vp9gpu._opencl.runtime import runtime_for
from vp9gpu._stages import coding_launches
from vp9gpu._stages.sub_frames import SubFrames

GUARD = 0xA5
LIVE = {"rate_control": "cbr", "buffer_ms": 500, "bitrate_kbps": 60, "drop_frame_pct": 30}
LIVE |= {"max_q": 56}  # or noise would fit the rate, and no frame be dropped


def before(number, packets):
    return payloads(packet for packet in packets if packet.frame_number < number)


class Clip:
    def __init__(self, frames, **settings):
        self.frames, self.settings = frames, settings
        self.packets = encode(frames, **settings)
        self.expected = payloads(self.packets)

    def encode(self, **changes):
        return payloads(encode(self.frames, **self.settings | changes))


@pytest.fixture(scope="module")
def tall():
    """Seven rows of superblocks, with rate control that leans on the proposals."""
    frames = scenes.moving(70, 400, 3) + scenes.noise(70, 400, 1)
    return Clip(frames, sub_frames=1, bitrate_kbps=800, aq_mode=1)


@pytest.fixture(scope="module")
def eventful():
    """Long enough for every delayed feedback, with a cut, recodes and dropped frames."""
    frames = scenes.moving(72, 66, 14) + scenes.noise(72, 66, 6) + scenes.moving(72, 66, 10, 1)
    return Clip(frames, **LIVE)


@pytest.fixture(scope="module")
def varied():
    """Several tiles, every search tool, and the extremes of the arithmetic."""
    extremes = scenes.noise(67, 70, 2) + scenes.chequers(67, 70, (1, 3, 16))
    return [
        Clip(scenes.moving(520, 70, 3), tile_columns=1, **fixed(35)),
        Clip(scenes.moving(136, 200, 4), speed=5, **fixed(12)),
        Clip(scenes.moving(136, 136, 4), speed=9),
        Clip(extremes, keyframe_max_distance=None, **fixed(40)),
        Clip(scenes.moving(70, 70, 2), lossless=True),
    ]


@pytest.mark.parametrize("settings", [{"max_delay": 8, **LIVE}, {"lookahead": 8, "crf": 30}])
def test_one_queue_for_everything(monkeypatch, settings):
    clip = Clip(scenes.moving(72, 66, 20), **settings)
    monkeypatch.setenv("VP9GPU_ONE_QUEUE", "1")
    runtime = runtime_for(Config(width=1, height=1))
    assert runtime.queue() is runtime.queue()
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(lambda _: clip.encode(), range(2))) == [clip.expected] * 2


def test_a_profiled_stream_shares_neither_that_queue_nor_an_arena(monkeypatch):
    monkeypatch.setenv("VP9GPU_ONE_QUEUE", "1")
    frames = scenes.moving(72, 66, 1)
    close_kept_stages()
    with reusing_stages(4), ExitStack() as stack:
        plain, other, profiled = (
            stack.enter_context(encoder_for(frames, profile_stages=flag))._stream.call(
                lambda pipeline: (pipeline.stages.block.arena, pipeline.stages.queue.direct)
            )
            for flag in (False, False, True)
        )
        assert plain == other
        assert plain[0] != profiled[0] and plain[1] != profiled[1]


class Scatter:
    """Lays all sub-frames out of order, with guard bytes before and after each."""

    def __init__(self, monkeypatch):
        self.rng, self.made = np.random.RandomState(0), []
        construct, submit = SubFrames.__init__, BitstreamWriter.submit

        def guarded(instance, runtime, *shape):
            construct(instance, runtime, *shape)
            queue = runtime.queue()
            parent = instance.buffers[0].get_info(cl.mem_info.ASSOCIATED_MEMOBJECT)
            cl.enqueue_fill_buffer(queue, parent, np.uint8(GUARD), 0, parent.size).wait()
            self.made.append((queue, parent, self.offsets, instance.sizes))

        def submit_copies(writer, header, parts, **options):
            copies = [(rows, between_guard_pages(data)) for rows, data in parts]
            submit(writer, header, copies, **options)

        monkeypatch.setattr("vp9gpu._stages.sub_frames.place_sub_frames", self.place)
        monkeypatch.setattr(SubFrames, "__init__", guarded)
        monkeypatch.setattr(BitstreamWriter, "submit", submit_copies)

    def place(self, sizes, alignment):
        self.offsets, end = [0] * len(sizes), alignment
        for index in [*range(1, len(sizes), 2), *reversed(range(0, len(sizes), 2))]:
            self.offsets[index] = end
            end += (sizes[index] // alignment + self.rng.randint(2, 40)) * alignment
        return self.offsets, end

    def assert_guards_hold(self):
        for queue, parent, offsets, sizes in self.made:
            memory = np.empty(parent.size, np.uint8)
            cl.enqueue_copy(queue, memory, parent)
            for offset, size in zip(offsets, sizes, strict=True):
                memory[offset : offset + size] = GUARD
            assert np.flatnonzero(memory != GUARD).tolist() == []


@pytest.mark.parametrize(("sub_frames", "count"), [(1, 1), (2, 2), (3, 3), (4, 4), (5, 5), (16, 7)])
@pytest.mark.parametrize("max_delay", [0, 12])
def test_sub_frames_scattered_in_memory(tall, monkeypatch, max_delay, sub_frames, count):
    monkeypatch.setattr("vp9gpu._stages.settings._SUB_FRAME_SUPERBLOCKS", 1)
    scatter = Scatter(monkeypatch)
    assert tall.encode(sub_frames=sub_frames, max_delay=max_delay) == tall.expected
    scatter.assert_guards_hold()
    assert {len(sizes) for *_, sizes in scatter.made} == {count}
    assert len({sum(sizes) for *_, sizes in scatter.made}) == 2, "of proposals and of results"


@pytest.mark.parametrize(
    ("size", "settings", "count"),
    [
        ((640, 480), {}, 2),
        ((640, 480), {"lookahead": 8}, 1),
        ((640, 480), {"lookahead": 8, "sub_frames": 3}, 3),
        ((1920, 1080), {"lookahead": 8}, 2),
        ((3840, 2160), {}, 4),
    ],
)
def test_the_default_number_of_sub_frames_follows_the_size(size, settings, count):
    config = Config(width=size[0], height=size[1], **settings)
    assert (lookahead_settings if config.lookahead else live_settings)(config).sub_frames == count


def test_the_eventful_clip_has_its_events(eventful):
    assert len(eventful.packets) < len(eventful.frames)
    assert any(packet.is_keyframe for packet in eventful.packets[1:])


@pytest.mark.parametrize(
    ("max_delay", "threads"), [(1, 1), (2, 3), (3, 1), (6, 8), (9, 2), (10, 2), (16, 2)]
)
def test_any_delay_and_threads(eventful, max_delay, threads):
    assert eventful.encode(max_delay=max_delay, threads=threads) == eventful.expected


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("first_delay", [8, 12])
def test_flushing_and_changing_the_delay_at_any_time(eventful, first_delay, seed):
    rng, packets = np.random.RandomState(seed), []
    with encoder_for(eventful.frames, max_delay=first_delay, **LIVE) as encoder:
        for frame in eventful.frames:
            packets += encoder.encode(frame)
            if rng.randint(5) == 0:
                packets += encoder.flush()
            if rng.randint(5) == 0:
                encoder.reconfigure(max_delay=rng.randint(14))
        packets += encoder.flush()
    assert payloads(packets) == eventful.expected


def test_a_change_of_rate_meets_the_same_frame_at_any_delay(eventful):
    def stream(max_delay):
        packets = []
        with encoder_for(eventful.frames, max_delay=max_delay, **LIVE) as encoder:
            for number, frame in enumerate(eventful.frames[:14]):
                if number == 8:
                    encoder.reconfigure(bitrate_kbps=300)
                packets += encoder.encode(frame)
            return packets + encoder.flush()

    prompt = stream(0)
    assert payloads(stream(9)) == payloads(prompt)
    assert before(8, prompt) == before(8, eventful.packets)
    assert before(14, prompt) != before(14, eventful.packets)


def test_past_bits_are_forgiven_alike_at_any_delay(eventful):
    def stream(max_delay, forgives):
        config = Config(width=72, height=66, max_delay=max_delay, **LIVE)
        with SessionEncoder(config) as encoder:
            packets = feed(encoder, eventful.frames[:8]) + encoder.flush()
            if forgives:
                encoder.forgive_past_bits()
            return payloads(packets + feed(encoder, eventful.frames[8:14]) + encoder.flush())

    assert stream(9, True) == stream(0, True) != stream(0, False)


def test_later_frames_change_nothing(eventful):
    other_ending = eventful.frames[:12] + scenes.flat(72, 66, [0, 255, 0])
    assert before(12, encode(other_ending, max_delay=12, **LIVE)) == before(12, eventful.packets)


def test_measuring_changes_nothing(eventful):
    measured = eventful.encode(psnr=True, reconstruction=True, profile_stages=True)
    assert measured == eventful.expected


@pytest.mark.parametrize("max_delay", [0, 4, 12])
def test_encoders_in_threads(eventful, tall, max_delay):
    clips = [eventful, tall, eventful]
    with ThreadPoolExecutor(len(clips)) as pool:
        streams = list(pool.map(lambda clip: clip.encode(max_delay=max_delay), clips))
    assert streams == [clip.expected for clip in clips]


@pytest.mark.parametrize(
    ("variable", "value"),
    [("VP9GPU_SCHEDULE", "wait"), ("VP9GPU_SCHEDULE", "steps"), ("VP9GPU_PORTABLE", "1")],
)
def test_schedules_and_portable_twins(varied, monkeypatch, variable, value):
    monkeypatch.setenv(variable, value)
    for clip in varied:
        assert clip.encode() == clip.expected, clip.settings


@pytest.mark.parametrize("rounds", [1, 2, 3])
def test_steps_take_up_what_few_rounds_have_left(varied, monkeypatch, rounds):
    monkeypatch.setenv("VP9GPU_SCHEDULE", "steps")
    for name in ("_INTRA_ROUNDS", "_FILTER_ROUNDS"):
        monkeypatch.setattr(coding_launches, name, rounds)
    for clip in varied:
        assert clip.encode() == clip.expected, clip.settings
