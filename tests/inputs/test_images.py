"""Image sequences: several files, a folder, or a pattern."""

from pathlib import Path

import av
import media
import numpy as np
import pytest
from media import encode, notices, play
from PIL import Image

import vp9gpu
from vp9gpu._cli.main import main


def draw(names, size=(32, 16)):
    """Each is lighter than the one before."""
    for number, name in enumerate(names, 1):
        Path(name).parent.mkdir(exist_ok=True)
        Image.new("RGB", size, (20 * number,) * 3).save(name)
    return names


def order(file):
    return [round(frame.to_ndarray(format="rgb24").mean() / 20) for frame in play(file).frames]


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_shells_list_is_sorted_by_number(capsys):
    names = sorted(draw([f"frames/f{n}.png" for n in range(1, 12)]))
    assert main([*names, "--fps=24", "--crf=24", "--cpu-used=9", "-o", "render.webm"]) == 0
    assert order("render.webm") == list(range(1, 12)) and play("render.webm").rate == 24
    assert len(capsys.readouterr().err.splitlines()) == 2


def test_a_list_keeps_the_order_of_names_that_differ():
    title, a, b, c, end = draw(["title.png", "8.png", "9.jpg", "10.png", "end.png"])
    assert order(encode([title, c, a, b, end], fps=1, lookahead=0)) == [1, 2, 3, 4, 5]


@pytest.mark.parametrize("source", ["a 100%", Path("a 100%"), "a 100%/é%04d.PNG", "a 100%/*.PNG"])
def test_a_folder_and_a_pattern(source, caplog):
    draw([f"a 100%/é{n:04}.PNG" for n in (9998, 9999, 10000)])
    for other in ("._é9999.PNG", "notes.txt"):
        Path("a 100%", other).write_text("no image")
    assert order(encode(source, fps=1, lookahead=0)) == [1, 2, 3]
    assert notices(caplog) == []


def test_a_file_outranks_the_pattern_of_its_name():
    draw(["1.png", "2.png", "%d.png"])
    assert order(encode("%d.png", lookahead=0)) == [3]


def test_edits_and_two_passes():
    names = draw([f"{n}.png" for n in range(8)])
    assert order(encode(names, fps=2, start=1, end=3, filters="reverse", passes=2)) == [6, 5, 4, 3]


def test_a_missing_number_and_a_missing_rate_get_notices(caplog):
    assert order(encode(draw([f"{n}.png" for n in (1, 2, 3, 6, 7)]), lookahead=0)) == [
        1,
        2,
        3,
        4,
        5,
    ]
    gap, rate = notices(caplog)
    assert "lacks 2 of its numbers, first 4" in gap and "states no frame rate" in rate


def test_other_sizes_and_formats_fit_the_first():
    draw(["1.png", "2.jpg"])
    Image.new("L", (64, 32), 60).save("3.png")
    Image.new("RGB", (32, 16), (80, 80, 80)).convert("P", palette=Image.Palette.ADAPTIVE).save(
        "4.png"
    )
    Image.fromarray(np.full((16, 32), 100 * 257, np.uint16)).save("5.png")
    assert order(encode(".", fps=1, lookahead=0)) == [1, 2, 3, 4, 5]


def test_later_images_of_another_format_get_one_notice(caplog):
    for number in range(6):
        Image.new("RGB", (32, 16)).save(f"{number}.jpg", subsampling="4:4:4" if number else "4:2:0")
    encode(".", fps=1, lookahead=0)
    (notice,) = notices(caplog)
    assert notice.startswith("a later frame is 8-bit 4:4:4")


def test_a_photo_is_turned_as_its_camera_says():
    exif = Image.Exif()
    exif[0x112] = 6
    for name in ("1.jpg", "2.jpg"):
        Image.new("RGB", (32, 16)).save(name, exif=exif)
    assert play(encode(".", fps=1, lookahead=0)).size == (16, 32)


def test_transparency():
    for number in (1, 2):
        Image.new("RGBA", (32, 16), (9, 9, 9, 100 * number)).save(f"{number}.png")
    frames = play(encode(".", "webm", alpha=True, fps=1, lookahead=0), "libvpx-vp9").frames
    assert [media.plane_arrays(f)[3].mean() for f in frames] == pytest.approx([100, 200], abs=2)


def test_a_broken_image_is_named_and_those_before_it_play():
    draw(["1.png", "2.png", "3.png", "4.png"])
    Path("3.png").write_bytes(Path("3.png").read_bytes()[:50])
    with pytest.raises(vp9gpu.InputError, match=r"cannot read the image \S*3\.png"):
        vp9gpu.encode("%d.png", "out.webm", speed=9, lookahead=0)
    assert order("out.webm") == [1, 2]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("1.png in.mp4 -o out.webm", "in.mp4 is one input too many"),
        ("%03d.png -o out.webm", "no file has that name, or fits it as a pattern"),
        ("empty -o out.webm", "a folder that holds no images"),
        ("%d.png -o 2.png", "2.png is a part of the input"),
        ("1.png 2.png -o out.webm --stats=2.png", "the same file as a part of the input"),
    ],
)
def test_what_is_refused(line, cause, capsys):
    draw(["1.png", "2.png"])
    before = Path("2.png").read_bytes()
    Path("empty").mkdir()
    assert main(line.split()) in (1, 2)
    assert cause in capsys.readouterr().err and Path("2.png").read_bytes() == before


def test_pngs_with_a_colour_profile():
    """Listing their frames' side data in PyAV corrupts the heap."""
    for name in draw(["1.png", "2.png", "3.png"]):
        with Image.open(name) as image:
            image.copy().save(name, icc_profile=bytes(200))
    assert order(encode(["1.png", "2.png", "3.png"], lookahead=0)) == [1, 2, 3]
    assert order(encode("2.png", filters="hflip", lookahead=0)) == [2]
    with av.open("3.png") as file:
        vp9gpu.write_video("out.webm", file.decode(video=0), speed=9, lookahead=0)
    assert order("out.webm") == [3]
