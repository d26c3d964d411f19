"""Our WebM and MP4 in headless Chromium: it plays, seeks, and shows the right colours and alpha."""

import json

import av
import media
import numpy as np
import pytest
from browser import visit

import vp9gpu

#: One for each second of video, with a key frame at every other second.
COLOURS = [(220, 40, 30, 255), (30, 190, 60, 128), (40, 70, 210, 255), (200, 180, 40, 200)]
VARIANTS = {
    "live.webm": {"lookahead": 0},
    "bt601.webm": {"lookahead": 0, "color_space": "bt601"},
    "full.webm": {"lookahead": 0, "color_range": "full"},
    "alpha.webm": {"lookahead": 0, "alpha": True},
    "profile-1.webm": {"lookahead": 0, "chroma": 444},
    "profile-1.mp4": {"lookahead": 0, "chroma": 444},
    "rgb.webm": {"lookahead": 0, "color_space": "srgb"},
    "profile-2.webm": {"lookahead": 0, "bit_depth": 10},
    "profile-2.mp4": {"lookahead": 0, "bit_depth": 10},
    "profile-3.webm": {"lookahead": 0, "bit_depth": 12, "chroma": 422},
    "lookahead.webm": {},
    "lookahead.mp4": {},
    "lookahead-alpha.webm": {"alpha": True},
}
FPS = 8
SEEKS = [1, 3, 0, 2]
PAGE = """<!doctype html><script type="module">
const [names, seeks] = %s;
const next = (video, name) => new Promise((resolve, reject) => {
  video.addEventListener(name, resolve, {once: true});
  video.onerror = () => reject(video.error.message);
});
async function watch(name) {
  const video = document.createElement("video");
  video.muted = true;
  video.src = URL.createObjectURL(await (await fetch(name)).blob());
  await next(video, "loadeddata");
  video.playbackRate = 16;
  video.play();
  await next(video, "ended");
  const pixels = [];
  for (const second of seeks) {
    const shown = new Promise(resolve => {
      const check = (_, frame) =>
        frame.mediaTime === second ? resolve() : video.requestVideoFrameCallback(check);
      video.requestVideoFrameCallback(check);
    });
    video.currentTime = second + 0.01;
    await Promise.all([next(video, "seeked"), shown]);
    const canvas = new OffscreenCanvas(64, 48).getContext("2d");
    canvas.drawImage(video, 0, 0);
    pixels.push([...canvas.getImageData(32, 24, 1, 1).data]);
  }
  return [name, {duration: video.duration, width: video.videoWidth, pixels}];
}
const result = await Promise.all(names.map(watch)).then(Object.fromEntries, String);
fetch("result", {method: "POST", body: JSON.stringify(result)});
</script>"""
STREAMING_PAGE = """<!doctype html><script type="module">
const next = (target, name) => new Promise(resolve => target.addEventListener(name, resolve));
async function stream(name) {
  const video = document.createElement("video"), source = new MediaSource();
  const failed = next(video, "error").then(() => video.error.message);
  video.muted = true;
  video.src = URL.createObjectURL(source);
  await next(source, "sourceopen");
  const type = name.endsWith("mp4") ? "mp4" : "webm";
  const buffer = source.addSourceBuffer(`video/${type}; codecs="vp09.00.10.08,opus"`);
  buffer.appendBuffer(await (await fetch(name)).arrayBuffer());
  await next(buffer, "updateend");
  if (source.readyState !== "open") return [name, await failed];
  const {buffered} = buffer;
  source.endOfStream();  // It stretches the last range to the longest track's end.
  const seconds = (_, n) => buffered.end(n) - buffered.start(n);
  const ranges = Array.from({length: buffered.length}, seconds);
  if (ranges.length !== 1) return [name, ranges];
  video.playbackRate = 16;
  video.play();
  return [name, await Promise.race([failed, next(video, "ended").then(() => ranges)])];
}
const result = await Promise.all(%s.map(stream)).then(Object.fromEntries, String);
fetch("result", {method: "POST", body: JSON.stringify(result)});
</script>"""


@media.needs("chromium")
def test_chromium_plays_and_seeks_with_the_right_colours(tmp_path):
    for name, settings in VARIANTS.items():
        spacing = {"keyframe_min_distance": 2 * FPS, "keyframe_max_distance": 2 * FPS}
        with vp9gpu.Writer(
            tmp_path / name, fps=FPS, max_q=4, speed=9, **spacing, **settings
        ) as writer:
            for colour in np.repeat(COLOURS, FPS, axis=0):
                writer.write(np.full((48, 64, 4), colour, np.uint8))
        with av.open(tmp_path / name) as file:
            shows_a_slot = any(packet.size == 1 for packet in file.demux())
        assert shows_a_slot == name.startswith("lookahead")
    (tmp_path / "index.html").write_text(PAGE % json.dumps([list(VARIANTS), SEEKS]))
    seen = visit(tmp_path)
    assert isinstance(seen, dict), seen
    for name, settings in VARIANTS.items():
        expected = np.array([COLOURS[second] for second in SEEKS])
        if "alpha" not in settings:
            expected[:, 3] = 255
        assert (seen[name]["duration"], seen[name]["width"]) == (4, 64)
        # Chromium's software conversion caps the weight of Cb in blue at 2.
        assert (abs(seen[name]["pixels"] - expected) <= (5, 5, 12, 2)).all(), (name, seen[name])


@media.needs("chromium")
@media.needs("ffmpeg")
def test_media_source_extensions_play_webm_and_fragments(tmp_path):
    (tmp_path / "in.srt").write_text("1\n00:00:00,500 --> 00:00:01,000\nHello\n")
    inputs = "-f lavfi -i testsrc2=s=32x16:r=29:d=2 -f lavfi -i sine=d=2:r=48000"
    sources = {
        "encoded": "-c:a aac",
        "copied": "-c:a libopus",
        "subtitled": f"-i {tmp_path}/in.srt -c:a libopus",
        "surround": "-c:a flac -ac 6",
        "uneven": "-c:a aac -vf \"select='not(between(n,5,20))'\" -fps_mode passthrough",
    }
    for name, arguments in sources.items():
        source = media.made(tmp_path / f"{name}.mkv", f"{inputs} {arguments} -pix_fmt yuv420p")
        (tmp_path / name).write_bytes(media.encode(source, "webm", keyframe_max_distance=16))
    pipe = media.Pipe()
    vp9gpu.encode(media.Pipe((tmp_path / "encoded.mkv").read_bytes()), pipe, speed=9)
    (tmp_path / "piped").write_bytes(pipe.data.getvalue())
    vp9gpu.encode(tmp_path / "copied.mkv", tmp_path / "a.mp4", fragmented=True, speed=9)
    names = [*sources, "piped", "a.mp4"]
    (tmp_path / "index.html").write_text(STREAMING_PAGE % json.dumps(names))
    assert visit(tmp_path) == dict.fromkeys(names, pytest.approx([2], abs=0.06))
