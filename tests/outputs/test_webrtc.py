"""VP9 in aiortc: its encoder as aiortc drives it, and the sample against Chromium on loopback."""

import json
import os
import queue
import runpy
import signal
import subprocess
import threading
from fractions import Fraction

import aioice.ice
import av
import media
import numpy as np
import pytest
from aiortc import codecs, rtcpeerconnection, rtcrtpreceiver, rtcrtpsender
from aiortc.codecs.base import EncoderConfig
from aiortc.jitterbuffer import JitterFrame
from aiortc.rtcrtpparameters import RTCRtpCodecParameters

import vp9gpu.webrtc
from vp9gpu import rtp

VP9 = RTCRtpCodecParameters("video/VP9", 90000)
#: Put before the sample's page. It sends a colour back, and reports what it has received.
WATCHER = b"""<!doctype html><script>
const canvas = Object.assign(document.createElement("canvas"), {width: 64, height: 48});
const context = canvas.getContext("2d");
context.fillStyle = "rgb(200, 40, 30)";
setInterval(() => context.fillRect(0, 0, 64, 48), 100);
RTCPeerConnection = class extends RTCPeerConnection {
  addTransceiver() {
    super.addTransceiver(canvas.captureStream().getTracks()[0]);
    setInterval(async () => {
      const stats = await this.getStats();
      const video = [...stats.values()].find(each => each.type === "inbound-rtp");
      if (!video?.framesDecoded) return;
      const shown = new OffscreenCanvas(64, 48).getContext("2d");
      shown.drawImage(document.querySelector("video"), 0, 0);
      const green = [4, 44].map(y => shown.getImageData(20, y, 1, 1).data[1]);
      const body = JSON.stringify({...video, codec: stats.get(video.codecId), green});
      fetch("/stats", {method: "PUT", body});
    }, 200);
  }
};
</script>"""


@pytest.fixture(autouse=True)
def unpatch_aiortc(monkeypatch):
    monkeypatch.setitem(codecs.CODECS, "video", list(codecs.CODECS["video"]))
    for module, names in (
        (rtcrtpsender, ["get_encoder"]),
        (rtcrtpreceiver, ["get_decoder", "depayload", "is_keyframe"]),
        (rtcpeerconnection, ["find_common_codecs"]),
    ):
        for name in names:
            monkeypatch.setattr(module, name, getattr(module, name))


def noise(number, width=64):
    samples = np.random.default_rng(number).integers(100, 156, (72, width), np.uint8)
    frame = av.VideoFrame.from_ndarray(samples, "yuv420p")
    frame.pts, frame.time_base = number, Fraction(1, 30)
    return frame


def sent(encoder, frame, bitrate=None, **keywords):
    config = EncoderConfig(max_payload_size=300, target_bitrate=bitrate)
    payloads, timestamp = encoder.encode(frame, config=config, **keywords)
    assert max(map(len, payloads)) <= 300
    return JitterFrame(b"".join(rtcrtpreceiver.depayload(VP9, p) for p in payloads), timestamp)


def test_the_bitrate_follows_the_estimate_under_its_ceiling():
    vp9gpu.webrtc.register(bitrate_kbps="200k", speed=9)
    for estimate, kbps in ((60_000, 60), (5_000_000, 200)):
        encoder = rtcrtpsender.get_encoder(VP9)
        frames = [sent(encoder, noise(n), estimate if n > 3 else None) for n in range(150)]
        assert sum(len(f.data) for f in frames[90:]) * 8 / 2000 == pytest.approx(kbps, rel=0.2)
        assert sum(rtcrtpreceiver.is_keyframe(VP9, f.data) for f in frames) == 1


@pytest.mark.parametrize("layers", [1, 3])
def test_requests_sizes_and_new_tracks_give_key_frames(layers):
    vp9gpu.webrtc.register(speed=9, temporal_layers=layers)
    encoder, decoder = rtcrtpsender.get_encoder(VP9), rtcrtpreceiver.get_decoder(VP9)
    frames = [sent(encoder, noise(n), force_keyframe=n == 2) for n in (0, 1, 2, 0)]
    frames += [sent(encoder, noise(n, width=32)) for n in (4, 5)]
    encoder.reset()
    frames.append(sent(encoder, noise(0, width=32)))
    assert [rtcrtpreceiver.is_keyframe(VP9, f.data) for f in frames] == [1, 0, 1, 0, 1, 0, 1]
    decoded = [(each.width, each.pts // 3000) for f in frames for each in decoder.decode(f)]
    assert decoded == [(64, 0), (64, 1), (64, 2), (64, 3), (32, 7), (32, 8), (32, 0)]

    packet = av.Packet(frames[0].data)
    packet.pts, packet.time_base = 2, Fraction(1, 1000)
    payloads, timestamp = encoder.pack(packet, config=EncoderConfig(max_payload_size=100))
    assert (b"".join(map(rtp.depacketize, payloads)), timestamp) == (frames[0].data, 180)


def test_a_looped_file_keeps_its_pace():
    vp9gpu.webrtc.register(speed=9)
    encoder = rtcrtpsender.get_encoder(VP9)
    times = [sent(encoder, noise(n)).timestamp // 3000 for n in (0, 3, 6, 0, 3, 6)]
    assert times == [0, 3, 6, 7, 10, 13]


def test_only_profile_0_is_agreed_and_other_codecs_stay():
    vp9gpu.webrtc.register()
    vp9gpu.webrtc.register(speed=9)
    ours = codecs.CODECS["video"]
    assert [c.name for c in ours[:3]] == ["VP9", "rtx", "VP8"]
    assert len({c.payloadType for c in ours}) == len(ours)
    theirs = [
        RTCRtpCodecParameters("video/VP8", 90000, payloadType=96),
        RTCRtpCodecParameters("video/VP9", 90000, payloadType=98, parameters={"profile-id": "2"}),
        RTCRtpCodecParameters("video/VP9", 90000, payloadType=100),
    ]
    assert [c.payloadType for c in rtcpeerconnection.find_common_codecs(ours, theirs)] == [100, 96]
    assert isinstance(rtcrtpsender.get_encoder(theirs[0]), codecs.Vp8Encoder)


@pytest.mark.parametrize("wrong", [{"width": 8}, {"lookahead": 8}, {"sped": 9}, {"device": "none"}])
def test_a_wrong_setting_is_refused_at_once(wrong):
    with pytest.raises(vp9gpu.Error, match=next(iter(wrong))):
        vp9gpu.webrtc.register(**wrong)
    assert codecs.CODECS["video"][0].name == "VP8"


@pytest.mark.parametrize(
    "descriptor",
    [
        "0c",
        "8c 05",  # a short picture ID
        "ec 8105 20 07",  # layer indices and TL0PICIDX
        "fc 8105 20 03 05 06",  # flexible, with three references
        "0e 38 00400030 00800060 02 04 01 28 01 02",  # two sizes, and a group of two pictures
    ],
)
def test_every_form_of_descriptor_is_passed_over(descriptor):
    descriptor = bytes.fromhex(descriptor)
    assert rtp.depacketize(descriptor + b"frame") == b"frame"
    for length in range(len(descriptor) + 1):
        with pytest.raises(vp9gpu.InputError, match="descriptor"):
            rtp.depacketize(descriptor[:length])


@media.needs("chromium")
def test_chromium_plays_the_sample_and_is_heard(tmp_path, monkeypatch):
    monkeypatch.setattr(aioice.ice, "get_host_addresses", lambda **_: ["127.0.0.1"])
    sample = runpy.run_path(str(media.ROOT / "samples/webrtc_server.py"))
    vp9gpu.webrtc.register(speed=9, temporal_layers=3)
    sent(rtcrtpsender.get_encoder(VP9), noise(0))  # The kernels compile now.
    reports, estimates, requests, received = queue.SimpleQueue(), [], [], []
    breaks = threading.Event()
    encode, decode = vp9gpu.webrtc._Encoder.encode, vp9gpu.webrtc._Decoder.decode

    def watched_encode(self, frame, *, config, force_keyframe):
        estimates.append(config.target_bitrate)
        requests.append(force_keyframe)
        result = encode(self, frame, config=config, force_keyframe=force_keyframe)
        if breaks.is_set() and result[0][0][3] >> 5 == 0:  # A frame of the lowest layer is lost.
            breaks.clear()
            return [], 0
        return result

    def watched_decode(self, frame):
        received.extend(frames := decode(self, frame))
        return frames

    class Handler(sample["Handler"]):
        def do_GET(self):
            self.reply("text/html", WATCHER + sample["PAGE"])

        def do_PUT(self):
            reports.put(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.reply("text/plain", b"")

    class Server(sample["Server"]):
        def answer(self, offer):
            """Hides the browser's other addresses, so that aiortc keeps to loopback."""
            lines = offer.splitlines(keepends=True)
            kept = [line for line in lines if "a=candidate" not in line or " 127.0.0.1 " in line]
            return super().answer("".join(kept))

    def until(condition):
        for _ in range(300):
            if condition(report := reports.get(timeout=120)):
                return report
        raise AssertionError(report)

    monkeypatch.setattr(vp9gpu.webrtc._Encoder, "encode", watched_encode)
    monkeypatch.setattr(vp9gpu.webrtc._Decoder, "decode", watched_decode)
    with Server(0, (64, 48)) as server:
        server.RequestHandlerClass = Handler
        threading.Thread(target=server.serve_forever, daemon=True).start()
        command = [
            *("chromium", "--headless", "--disable-gpu", "--disable-quic", "--no-first-run"),
            *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
            *("--allow-loopback-in-peer-connection", "--use-fake-ui-for-media-stream"),
            "--disable-features=WebRtcHideLocalIpsWithMdns",
            *["--no-sandbox"] * (os.geteuid() == 0),
            f"--user-data-dir={tmp_path}",
            f"http://127.0.0.1:{server.server_port}/",
        ]
        with subprocess.Popen(command, start_new_session=True) as browser:
            try:
                before = until(lambda report: report["framesDecoded"] > 20)
                requests.clear()
                breaks.set()
                keys = before["keyFramesDecoded"]
                after = until(
                    lambda r: r["keyFramesDecoded"] > keys and any(estimates) and received
                )
            finally:
                os.killpg(browser.pid, signal.SIGKILL)
                server.shutdown()
    assert (before["codec"]["mimeType"], before["frameWidth"]) == ("video/VP9", 64)
    assert before["green"] == pytest.approx([4, 44], abs=10)
    assert after["pliCount"] > before["pliCount"] and any(requests)
    red, green, blue = received[-1].to_ndarray(format="rgb24")[24, 32]
    assert red > 170 and max(green, blue) < 70
