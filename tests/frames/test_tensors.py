"""Floats, channels first, and other libraries' arrays, against the bytes that they stand for."""

import media
import numpy as np
import pytest
from float_frames import CLIPPED, HEIGHT, WIDTH, floats, written
from ingest_rig import Rig

import vp9gpu
from vp9gpu._frames.tensors import BFLOAT16


@pytest.fixture(scope="module")
def torch():
    return pytest.importorskip("torch")


@pytest.fixture(scope="module")
def rig():
    return Rig(WIDTH, HEIGHT)


def rounded(array):
    with np.errstate(all="ignore"):
        return np.nan_to_num(np.rint(array.astype(np.float32) * 255)).clip(0, 255).astype(np.uint8)


def assert_alike(rig, frame, expected, format=None):
    np.testing.assert_equal(rig.planes(frame, format), rig.planes(expected.copy(), format))


class OnlyDlpack:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


class OnACard:
    """As the protocol has it: its memory is not the host's, but it exports a copy on request."""

    def __init__(self, array):
        self.array = array

    def __array__(self, *arguments, **keywords):
        raise TypeError("no implicit conversion")

    def __dlpack_device__(self):
        return 2, 1

    def __dlpack__(self, *, stream=None, max_version=None, dl_device=None, copy=None):
        assert dl_device == (1, 0) and copy is not False
        return self.array.copy().__dlpack__()


@pytest.mark.parametrize("dtype", ["u1", "f2", "f4", ">f4", "f8"])
@pytest.mark.parametrize(("channels", "format"), [(1, None), (3, None), (3, "bgr24"), (4, None)])
def test_every_type_and_order_gives_the_picture_of_its_bytes(rig, dtype, channels, format):
    last = floats(HEIGHT, WIDTH, channels)
    last = rounded(last) if dtype == "u1" else last.astype(dtype)
    expected = last if dtype == "u1" else rounded(last)
    first = last.transpose(2, 0, 1).copy()
    for frame in (
        last,
        first,
        last.transpose(2, 0, 1),
        first.transpose(1, 2, 0),
        np.pad(first, 1)[1:-1, 1:-1, 1:-1],
        np.pad(last, 1)[1:-1, 1:-1, 1:-1],
        first[::-1, ::-1, ::-1].copy()[::-1, ::-1, ::-1],
        last[..., ::-1].copy()[..., ::-1],
    ):
        assert_alike(rig, frame, expected, format)


def test_every_float_of_16_bits_and_every_tie_is_rounded_exactly():
    rig = Rig(256, 256, color_range="full")
    bits = np.arange(2**16, dtype=np.uint16).reshape(256, 256)
    ties = ((np.arange(256, dtype=np.float32) + 0.5) / 255).view(np.int32)
    near_ties = (ties + np.arange(-128, 128, dtype=np.int32)[:, None]).view(np.float32)
    for frame, values in (
        (bits.view(np.float16), bits.view(np.float16)),
        (bits.view(BFLOAT16), (bits.astype(np.uint32) << 16).view(np.float32)),
        (near_ties, near_ties),
    ):
        np.testing.assert_array_equal(rig.planes(frame)[0], rounded(values))


def test_dlpack_and_the_array_interface_are_each_enough(rig):
    array = floats(3, HEIGHT, WIDTH)
    described = type("Described", (), {"__array_interface__": array.__array_interface__})()
    for frame in (OnlyDlpack(array), OnACard(array), described):
        assert_alike(rig, frame, rounded(array))
    assert written(OnlyDlpack(array[None])) == written([array])


@pytest.mark.parametrize("dtype", ["uint8", "float16", "bfloat16", "float32", "float64"])
def test_pytorchs_tensors(torch, rig, dtype):
    tensor = torch.from_numpy(floats(2, 3, HEIGHT, WIDTH))
    if dtype == "uint8":
        expected = tensor = (tensor * 255).byte()
    else:
        tensor = tensor.requires_grad_().to(getattr(torch, dtype))
        expected = (tensor.float() * 255).round().byte()
    expected = expected.permute(0, 2, 3, 1).contiguous().numpy()
    channels_last = tensor.contiguous(memory_format=torch.channels_last)
    for frame in (tensor[1], channels_last[1], OnlyDlpack(tensor[1].detach())):
        assert_alike(rig, frame, expected[1])
    assert written(tensor) == written(expected)


def test_a_lazily_negated_tensor_keeps_its_sign(torch, rig):
    values = torch.from_numpy(floats(HEIGHT, WIDTH, 3))
    frame = torch.complex(values, -values).conj().imag
    assert frame.is_neg()
    assert_alike(rig, frame, (values * 255).round().byte().numpy())


def test_a_tensor_that_cannot_be_read_says_why(torch, rig):
    for frame, message in (
        (torch.zeros(3, HEIGHT, WIDTH, device="meta"), "cannot be read as an array: .*meta"),
        (torch.zeros(3, HEIGHT, WIDTH, dtype=torch.float8_e5m2), "cannot be read as an array"),
        (torch.zeros(3, HEIGHT, WIDTH, dtype=torch.int64), "dtype int64"),
        (torch.zeros(1, 3, HEIGHT, WIDTH), r"shape \(1, 3, 17, 33\), but 33x17 needs"),
    ):
        with pytest.raises(vp9gpu.InputError, match=message):
            rig.stage(frame)


def test_a_device_of_pytorchs_is_taken_by_its_name(torch):
    assert vp9gpu.Config(width=8, height=8, device=torch.device("cuda", 1)).device == "cuda:1"


def test_transparency_of_any_type_is_kept(torch, caplog):
    tensor = torch.from_numpy(floats(2, 4, HEIGHT, WIDTH)).bfloat16()
    tensor[0, 3, 0, 0] = 2
    expected = rounded(tensor.float().permute(0, 2, 3, 1).numpy())
    assert written(tensor, alpha=True) == written(expected.copy(), alpha=True)
    assert media.notices(caplog) == [CLIPPED]
    written(tensor[1:])
    assert "has transparency" in caplog.messages[-1]


@pytest.mark.parametrize("lookahead", [0, 8])
@pytest.mark.parametrize(
    ("place", "value", "notices"),
    [(np.s_[:], 255, 1), (np.s_[-1, 2, -1, -1], -0.01, 1), (0, np.nan, 1), (0, 1.0001, 0)],
)
def test_floats_out_of_range_are_clipped_with_one_notice(place, value, notices, lookahead, caplog):
    video = floats(3, 3, HEIGHT, WIDTH)
    video[place] = value
    assert written(video, lookahead=lookahead) == written(rounded(video), lookahead=lookahead)
    assert media.notices(caplog) == [CLIPPED] * notices


def test_a_shape_with_two_readings_has_its_channels_last_unless_told():
    frames = rounded(floats(1, 3, 8, 4))
    assert media.play(written(frames)).size == (8, 3)
    assert written(frames, channels_first=True) == written(frames.transpose(0, 2, 3, 1).copy())
    with pytest.raises(vp9gpu.InputError, match="does not tell its size"):
        written(floats(1, 3, 8, 8), channels_first=False)

    def coded(frame, **keywords):
        with vp9gpu.Encoder(vp9gpu.Config(width=3, height=3, speed=9, max_q=0)) as encoder:
            return encoder.encode(frame, **keywords)[0].data

    cube = floats(3, 3, 3)
    assert coded(cube, channels_first=True) == coded(cube.transpose(1, 2, 0)) != coded(cube)


def test_ffmpegs_names_are_formats():
    rgb, yuv = rounded(floats(1, 16, 32, 3)), rounded(floats(1, 24, 32))
    for frames, theirs, ours in (
        (rgb, "rgb24", "rgb"),
        (rgb, "bgr24", "bgr"),
        (yuv, "yuv420p", "i420"),
        (yuv, "gray", "grey"),
    ):
        assert written(frames, format=theirs) == written(frames, format=ours)


@pytest.mark.parametrize("chroma", ["420", "422", "440", "444"])
def test_yuvj_needs_a_stream_of_full_range(chroma):
    shape = 16 >> (chroma[2] == "0"), 32 >> (chroma[1] == "2")
    frames, name = [(rounded(floats(16, 32)), *rounded(floats(2, *shape)))], f"yuvj{chroma}p"
    expected = written(frames, format=f"i{chroma}", color_range="full")
    assert written(frames, format=name, color_range="full") == expected
    with pytest.raises(vp9gpu.InputError, match=f"{name}.*set color_range='full'"):
        written(frames, format=name)
    with pytest.raises(vp9gpu.InputError, match="an RGB stream needs RGB"):
        written(frames, format=name, color_space="srgb")


@pytest.mark.parametrize(("name", "bits"), [("gbrp", 8), ("gbrp10le", 10), ("gbrp16le", 16)])
def test_gbrp_is_planes_of_green_blue_and_red(name, bits):
    rgb = (floats(HEIGHT, WIDTH, 3) * (2**bits - 1)).astype(np.uint8 if bits == 8 else np.uint16)
    planes = rgb.transpose(2, 0, 1)[[1, 2, 0]]
    expected = Rig(WIDTH, HEIGHT, input_bit_depth=bits).planes(rgb)
    rig = Rig(WIDTH, HEIGHT)
    for frame in (planes, tuple(planes), planes.tobytes(), planes.reshape(-1, WIDTH)):
        np.testing.assert_equal(rig.planes(frame, name), expected)


@pytest.mark.parametrize("width", [3, 4])
def test_gbrp_that_is_as_narrow_as_channels_are_many(width):
    planes = np.random.default_rng(0).integers(0, 256, (2, 3, 20, width), np.uint8)
    assert written(planes, format="gbrp") == written(planes[:, [2, 0, 1]], channels_first=True)


def test_gbrp_tells_its_size_and_has_its_channels_first():
    rgb = rounded(floats(1, 16, 32, 3))
    assert written(rgb[..., [1, 2, 0]].transpose(0, 3, 1, 2), format="gbrp") == written(rgb)
    with pytest.raises(vp9gpu.InputError, match=r"shape \(3, 16, 32\).*the format 'rgb'"):
        written(rgb, format="gbrp")
