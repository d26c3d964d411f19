"""Tensors that pass for a card's, against the same tensors on the host."""

import io
from contextlib import contextmanager, nullcontext
from functools import partial
from unittest import mock

import media
import numpy as np
import pytest
from float_frames import CLIPPED, HEIGHT, WIDTH, floats, written

import vp9gpu
from vp9gpu._core import stream
from vp9gpu._frames import cuda_floats
from vp9gpu._frames.layout import FrameLayout
from vp9gpu._stages.staging import StagingPool


@pytest.fixture(scope="module")
def torch():
    return pytest.importorskip("torch")


class CudaRuntime:
    def __init__(self):
        self.registered, self.registrations = {}, 0

    def cudaHostRegister(self, address, nbytes, flags):
        assert address not in self.registered
        self.registered[address] = nbytes
        self.registrations += 1

    def cudaHostUnregister(self, address):
        del self.registered[address]


@pytest.fixture
def on_a_card(torch, monkeypatch):
    """Call it to have PyTorch's tensors pass for a card's, with memory that need not be pinned."""
    empty_like, runtime = torch.empty_like, CudaRuntime()

    def pretend():
        monkeypatch.setattr(torch.Tensor, "is_cuda", True)
        monkeypatch.setattr(torch, "empty_like", lambda own, **_: empty_like(own).fill_(1))
        monkeypatch.setattr(torch.cuda, "device", nullcontext)
        monkeypatch.setattr(torch.cuda, "cudart", lambda: runtime)
        return runtime

    yield pretend
    assert not runtime.registered


@pytest.mark.parametrize("is_list", [False, True])
@pytest.mark.parametrize("kind", ["float32", "float64", "float16", "bfloat16"])
@pytest.mark.parametrize(
    ("settings", "is_rounded"),
    [({}, True), ({"bit_depth": 10}, False), ({"format": "bgr"}, False)],
)
def test_a_video_that_is_rounded_on_its_card_gives_the_same_file(
    torch, on_a_card, monkeypatch, caplog, is_list, kind, settings, is_rounded
):
    values = floats(5, 3, HEIGHT, WIDTH)
    values[1, 0, 0, :] = (np.arange(WIDTH) + 0.5) / 255
    values[2:, 1, 1, :5] = [-0.2, 1.3, np.nan, np.inf, -np.inf]
    video = torch.from_numpy(values).to(getattr(torch, kind)).requires_grad_()
    expected, calls = written(video, **settings), []
    on_a_card()
    monkeypatch.setattr(cuda_floats, "_SAMPLES_AT_ONCE", 2 * values[0].size)
    monkeypatch.setattr(cuda_floats, "note_clipping", lambda: calls.append("clipped"))
    caplog.clear()
    assert written(list(video) if is_list else video, **settings) == expected
    assert (len(calls), caplog.messages.count(CLIPPED)) == (is_rounded, not is_rounded)


def test_a_list_of_unlike_frames_on_a_card_goes_frame_by_frame(torch, on_a_card):
    first, second, third = torch.from_numpy(floats(3, 3, HEIGHT, WIDTH))
    lists = [
        [first, each, third] for each in (second.half(), second.permute(1, 2, 0), second.numpy())
    ]
    expected, file = [written(frames) for frames in lists], io.BytesIO()
    on_a_card()
    assert [written(frames) for frames in lists] == expected
    with pytest.raises(vp9gpu.InputError, match=r"shape \(3, 16, 33\), but 33x17 needs"):
        vp9gpu.write_video(file, [first, second, third[:, 1:]], speed=9, lookahead=0)
    assert len(media.play(file.getvalue()).frames) == 2
    with pytest.raises(vp9gpu.InputError, match="frames is empty"):
        written([])


@pytest.mark.parametrize("settings", [{}, {"lookahead": 8}, {"alpha": True}])
def test_a_tensor_on_a_card_may_be_overwritten_once_it_is_written(torch, on_a_card, settings):
    video = torch.from_numpy(floats(12, 4, HEIGHT, WIDTH))
    expected, reused = written(video, **settings), torch.empty_like(video[0])
    on_a_card()
    assert written((reused.copy_(frame) for frame in video), **settings) == expected


def encoded(frames, format):
    config = vp9gpu.Config(width=WIDTH, height=HEIGHT, speed=9, max_q=10)
    with vp9gpu.Encoder(config) as encoder:
        return [packet.data for frame in frames for packet in encoder.encode(frame, format=format)]


ARRANGEMENTS = {
    "channels first": (lambda video: video, None, True),
    "channels last": (lambda video: video.permute(0, 2, 3, 1).contiguous(), "bgr", True),
    "permuted": (lambda video: video.permute(0, 2, 3, 1), None, True),
    "with gaps": (lambda video: video.repeat_interleave(2, 3)[..., ::2], None, True),
    "grey": (lambda video: video[:, 1], None, True),
    "by columns": (lambda video: video.mT.contiguous().mT, None, False),
}


@pytest.mark.parametrize("kind", ["uint8", "float32", "float16", "bfloat16"])
@pytest.mark.parametrize("name", ARRANGEMENTS)
def test_a_card_fills_the_staging_memory_itself(torch, on_a_card, monkeypatch, name, kind):
    arrange, format, is_direct = ARRANGEMENTS[name]
    video = torch.from_numpy(floats(6, 3, HEIGHT, WIDTH))
    video = arrange((video * (255 if kind == "uint8" else 1)).to(getattr(torch, kind)))
    expected = encoded(video, format), written(iter(video), format=format)
    runtime, copies, copy = on_a_card(), [], stream.copy_arrays
    monkeypatch.setattr(stream, "copy_arrays", lambda *given: copies.append(copy(*given)))
    assert encoded(video, format) == expected[0]
    assert len(copies) == (0 if is_direct else len(video))
    assert bool(runtime.registrations) == is_direct
    assert written(iter(video), format=format) == expected[1]


@pytest.mark.parametrize(("format", "order"), [("gbrp", (0, 1, 2, 3)), ("i444", (0, 2, 3, 1))])
def test_planes_that_lie_in_another_order_on_the_card(torch, on_a_card, format, order):
    video = (255 * torch.from_numpy(floats(3, 3, HEIGHT, WIDTH))).byte().permute(order).contiguous()
    expected = encoded(video, format)
    on_a_card()
    assert encoded(video, format) == expected


def test_a_download_that_fails_loses_only_its_frame(torch, on_a_card):
    video = torch.from_numpy(floats(3, 3, HEIGHT, WIDTH))
    expected, file = written(video), io.BytesIO()
    on_a_card()
    with vp9gpu.Writer(file, container="webm", speed=9, lookahead=0) as writer:
        for frame in video:
            writer.write(frame)
            for _ in range(30):  # more than there are staging buffers
                with pytest.raises(vp9gpu.InputError, match="the frame cannot be read"):
                    writer.write(frame.to("meta"))
    assert file.getvalue() == expected


def test_a_subclass_is_read_in_its_own_way(torch, on_a_card):
    class Copying(torch.Tensor):
        def __array__(self, *given, **named):
            return self.as_subclass(torch.Tensor).numpy().copy()

    video = torch.from_numpy(floats(2, 3, HEIGHT, WIDTH))
    expected = encoded(video, None)
    on_a_card()
    assert encoded([frame.as_subclass(Copying) for frame in video], None) == expected


def test_an_encoder_closes_after_cuda_has_failed(torch, on_a_card, monkeypatch):
    runtime = on_a_card()
    with vp9gpu.Encoder(vp9gpu.Config(width=WIDTH, height=HEIGHT, speed=9)) as encoder:
        encoder.encode(torch.from_numpy(floats(3, HEIGHT, WIDTH)))
        monkeypatch.setattr(torch.cuda, "device", mock.Mock(side_effect=RuntimeError("an assert")))
    assert torch.cuda.device.called
    runtime.registered.clear()


@pytest.mark.parametrize("end", [StagingPool.close, StagingPool.successor])
def test_a_buffer_is_registered_once_and_until_it_is_outgrown(end):
    pool, events = StagingPool(), []

    @contextmanager
    def registration(memory):
        events.append(memory.size)
        yield
        events.append(-memory.size)

    for width in (512, 512, 512, 1024):
        memory = pool.lend(FrameLayout("grey", width, 1), partial(np.empty, dtype=np.uint8))[0]
        memory = memory.loan.memory
        pool.register(memory, registration(memory))
        pool.register(memory, registration(memory))
    assert events == [512, 512, -512, 1024]
    end(pool)
    assert sorted(events[4:]) == [-1024, -512]
