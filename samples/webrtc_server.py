"""Sends a moving pattern to a browser over WebRTC, as VP9. It needs aiortc.

python samples/webrtc_server.py

Then open http://127.0.0.1:8080/. It uses no STUN server, so peers must reach each other directly.
"""

import argparse
import asyncio
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import av
import numpy as np
from aiortc import RTCConfiguration, RTCPeerConnection, RTCSessionDescription, VideoStreamTrack

import vp9gpu.webrtc

PAGE = b"""<!doctype html><video autoplay muted playsinline></video><script type="module">
const peer = new RTCPeerConnection({iceServers: []});
peer.addTransceiver("video", {direction: "recvonly"});
peer.ontrack = ({track}) => document.querySelector("video").srcObject = new MediaStream([track]);
await peer.setLocalDescription();
while (peer.iceGatheringState !== "complete")
  await new Promise(resolve => peer.onicegatheringstatechange = resolve);
const answer = await fetch("/", {method: "POST", body: peer.localDescription.sdp});
await peer.setRemoteDescription({type: "answer", sdp: await answer.text()});
</script>"""


class Pattern(VideoStreamTrack):
    def __init__(self, width: int, height: int) -> None:
        super().__init__()
        y, x = np.mgrid[:height, :width]
        self.picture = np.dstack([x, y, x ^ y]).astype(np.uint8)

    async def recv(self) -> av.VideoFrame:
        self.picture = np.roll(self.picture, 2, axis=1)
        frame = av.VideoFrame.from_ndarray(self.picture, "rgb24")
        frame.pts, frame.time_base = await self.next_timestamp()
        return frame


class Server(ThreadingHTTPServer):
    """Serves the page, and answers its offers on a thread that runs the connections."""

    def __init__(self, port: int, size: tuple[int, int]) -> None:
        super().__init__(("127.0.0.1", port), Handler)
        self.size = size
        self.peers: set[RTCPeerConnection] = set()
        self.loop = asyncio.new_event_loop()
        threading.Thread(target=self.loop.run_forever, daemon=True).start()

    async def answer(self, offer: str) -> str:
        peer = RTCPeerConnection(RTCConfiguration(iceServers=[]))
        self.peers.add(peer)

        @peer.on("connectionstatechange")
        async def forget() -> None:
            if peer.connectionState in ("failed", "closed"):
                self.peers.discard(peer)
                await peer.close()

        await peer.setRemoteDescription(RTCSessionDescription(offer, "offer"))
        peer.addTrack(Pattern(*self.size))
        await peer.setLocalDescription(await peer.createAnswer())
        return peer.localDescription.sdp

    def server_close(self) -> None:
        for peer in list(self.peers):
            asyncio.run_coroutine_threadsafe(peer.close(), self.loop).result()
        self.loop.call_soon_threadsafe(self.loop.stop)
        super().server_close()


class Handler(BaseHTTPRequestHandler):
    server: Server

    def do_GET(self) -> None:
        self.reply("text/html", PAGE)

    def do_POST(self) -> None:
        offer = self.rfile.read(int(self.headers["Content-Length"])).decode()
        answer = asyncio.run_coroutine_threadsafe(self.server.answer(offer), self.server.loop)
        self.reply("application/sdp", answer.result().encode())

    def reply(self, kind: str, body: bytes) -> None:
        self.send_response(200)
        self.send_header("Content-Type", kind)
        self.end_headers()
        self.wfile.write(body)


def main() -> None:
    parser = argparse.ArgumentParser(description="Send a moving pattern to a browser.")
    parser.add_argument("--port", type=int, default=8080)
    parser.add_argument("--size", type=int, nargs=2, default=(640, 360), metavar=("W", "H"))
    options = parser.parse_args()
    vp9gpu.webrtc.register()
    with Server(options.port, options.size) as server:
        print(f"Open http://127.0.0.1:{server.server_port}/")
        server.serve_forever()


if __name__ == "__main__":
    main()
