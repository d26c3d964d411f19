"""Interrupts one way into vp9gpu again and again, and prints a line of JSON for each time.

    python interrupts.py WAY timed,placed COUNT [SEED]

`timed` has another process send SIGINT at a random time. `placed` raises it at a random place where
Python looks for signals, however short the time spent there, and each place at most once.
Only the public interface is used, so this also runs on other versions.
"""

import dis
import faulthandler
import gc
import io
import json
import os
import random
import signal
import subprocess
import sys
import tempfile
import threading
import time
import traceback
from collections import Counter
from functools import partial
from pathlib import Path

import av
import numpy as np
from media import HEIGHT, WIDTH, pictures, play, y4m

import vp9gpu

FRAMES = pictures(4)
SETTINGS = {"speed": 9, "threads": 2}
CONFIG = {"width": WIDTH, "height": HEIGHT, **SETTINGS}
HANG_SECONDS = int(os.environ.get("HANG_SECONDS", 120))
ENDING_SECONDS = HANG_SECONDS / 8
SENDER = """
import os, signal, sys, time
for line in sys.stdin:
    time.sleep(float(line))
    os.kill(os.getppid(), signal.SIGINT)
"""


class Way:
    """`run` is interrupted. `check` then names what is wrong, and lets go of everything."""

    def __init__(self, folder):
        self.folder = folder

    def prepare(self):
        pass

    def check(self):
        return []

    def tidy(self):
        pass


class Encoding(Way):
    def __init__(self, folder, **settings):
        self.config = vp9gpu.Config(**CONFIG, **settings, reconstruction=True)

    def prepare(self):
        self.encoder, self.packets = None, []

    def run(self):
        self.encoder = encoder = vp9gpu.Encoder(self.config)
        self.packets += encoder.encode(FRAMES[0])
        encoder.reconfigure(bitrate_kbps=20, fps=15)
        self.packets += encoder.encode(FRAMES[1])
        self.packets += encoder.flush()
        self.packets += encoder.encode(FRAMES[2])
        encoder.reconfigure(frame_parallel=True)
        self.packets += encoder.encode(FRAMES[3])
        self.packets += encoder.flush()
        encoder.close()

    def check(self):
        encoder, packets, self.encoder = self.encoder, self.packets, None
        if encoder is None:
            return []
        with encoder:
            try:
                packets += encoder.encode(FRAMES[1]) + encoder.encode(FRAMES[2]) + encoder.flush()
            except vp9gpu.Error as error:
                return [] if "closed" in str(error) else [f"wrong error: {error}"]
        return [] if decodes(packets) else ["does not decode"]


def decodes(packets):
    decoder = av.CodecContext.create("vp9", "r")
    decoder.thread_count = 1
    try:
        frames = [frame for each in packets for frame in decoder.decode(av.Packet(each.data))]
    except av.FFmpegError:
        return False
    return [frame.to_ndarray().tobytes() for frame in frames] == [
        np.concatenate(packet.reconstruction, axis=None).tobytes() for packet in packets
    ]


class Writing(Way):
    def prepare(self):
        self.output, self.writer, self.written = io.BytesIO(), None, 0

    def run(self):
        self.writer = writer = vp9gpu.Writer(self.output, container="mp4", **CONFIG)
        for frame in FRAMES * 2:
            writer.write(frame)
            self.written += 1
        writer.close()

    def check(self):
        writer, self.writer = self.writer, None
        if writer is None:
            return []
        with writer:
            if self.written < 2 * len(FRAMES):
                writer.write(FRAMES[0])
                self.written += 1
        return [] if frames_in(self.output) >= self.written else ["does not play"]


def frames_in(output):
    try:
        return len(play(output.getvalue()).frames)
    except (av.FFmpegError, IndexError):
        return 0


class Transcoding(Way):
    def __init__(self, folder, kind, container):
        self.kind, self.container = kind, container
        self.path = folder / "in"
        self.path.write_bytes(y4m(FRAMES))
        if "mp4" in kind:
            coded = io.BytesIO()
            vp9gpu.encode(self.path, coded, container="mp4", **SETTINGS)
            self.path.write_bytes(coded.getvalue())

    def prepare(self):
        self.output, self.packets, self.source, self.pipe = io.BytesIO(), [], self.path, []
        if "object" in self.kind:
            self.source = io.BytesIO(self.path.read_bytes())
        if "pipe" in self.kind:  # It stays open, so its reader is left waiting.
            self.pipe = list(map(open, os.pipe(), ("rb", "wb")))
            self.source, sender = self.pipe
            sender.write(self.path.read_bytes())
            sender.flush()

    def run(self):
        keywords = {"container": self.container, "on_packet": self.note, "stop": self}
        vp9gpu.encode(self.source, self.output, **keywords, **SETTINGS)

    def note(self, packet):
        self.packets.append(packet)

    def is_set(self):
        return bool(self.pipe) and len(self.packets) == len(FRAMES)

    def check(self):
        is_whole = not self.packets or frames_in(self.output) >= len(self.packets)
        return [] if is_whole else ["does not play"]

    def tidy(self):
        for end in reversed(self.pipe):
            end.close()


class Batch(Way):
    def __init__(self, folder):
        self.folder = folder
        (folder / "in.y4m").write_bytes(y4m(FRAMES[:2]))
        self.jobs = [(folder / "in.y4m", folder / f"{number}.ivf") for number in range(3)]

    def run(self):
        statuses = []
        keywords = {"streams": 2, "overwrite": True, "on_result": statuses.append}
        vp9gpu.encode_many(self.jobs, **keywords, **SETTINGS)
        assert [result.status for result in statuses] == ["done"] * 3, statuses

    def check(self):
        return ["unfinished files are left"] if list(self.folder.glob(".*")) else []


WAYS = {
    "Encoder": partial(Encoding, max_delay=0),
    "Encoder-delayed": partial(Encoding, max_delay=12),
    "Encoder-lookahead": partial(Encoding, max_delay=2, lookahead=4),
    "Writer": Writing,
    "encode-y4m": partial(Transcoding, kind="y4m", container="mp4"),
    "encode-pipe": partial(Transcoding, kind="y4m pipe", container="ivf"),
    "encode-mp4": partial(Transcoding, kind="mp4", container="webm"),
    "encode-mp4-object": partial(Transcoding, kind="mp4 object", container="ivf"),
    "encode_many": Batch,
}


class OtherStream(threading.Thread):
    """Encodes the same frames with one new encoder after another, once more after `finish`."""

    def __init__(self):
        super().__init__(daemon=True)
        self._is_ending, self._streams, self._has_ended = False, set(), False

    def run(self):
        while True:
            is_last = self._is_ending
            self._streams.add(short_stream())
            if is_last:
                self._has_ended = True
                return

    def finish(self):
        self._is_ending = True
        self.join()
        return self._streams if self._has_ended else set()


def short_stream():
    with vp9gpu.Encoder(vp9gpu.Config(**CONFIG, max_delay=2)) as encoder:
        packets = [packet for frame in FRAMES[:3] for packet in encoder.encode(frame)]
        return tuple(packet.data for packet in packets + encoder.flush())


class Interrupter:
    most = sys.maxsize

    def __init__(self):
        self.place = None
        signal.signal(signal.SIGINT, self._handle)

    def _handle(self, number, frame):
        self.place = [f"{f.f_code.co_qualname}:{line}" for f, line in traceback.walk_stack(frame)]
        raise KeyboardInterrupt


class Timed(Interrupter):
    def __init__(self, way, rng):
        super().__init__()
        self._sender = subprocess.Popen([sys.executable, "-c", SENDER], stdin=subprocess.PIPE)
        self._rng, started = rng, time.monotonic()
        undisturbed(way, way.run)
        self._seconds = time.monotonic() - started

    def run(self, way):
        delay = self._rng.uniform(0, 1.2 * self._seconds)
        os.write(self._sender.stdin.fileno(), b"%f\n" % delay)
        started = time.monotonic()
        way.run()
        self._seconds = time.monotonic() - started
        while not self.place:
            time.sleep(0.001)


class Placed(Interrupter):
    """Python looks for signals where a function starts or resumes, and after a call to C."""

    def __init__(self, way, rng):
        super().__init__()
        self._seen, self._target = Counter(), None
        undisturbed(way, partial(self._watch, way))
        self.left = [(place, rng.randint(1, count)) for place, count in self._seen.items()]
        rng.shuffle(self.left)
        self.most = len(self.left)

    def _observe(self, frame, event, argument):
        code = frame.f_code
        is_start = event == "call" and dis.opname[code.co_code[frame.f_lasti]] == "RESUME"
        if (is_start or event == "c_return") and argument is not sys.setprofile:
            place = (code, frame.f_lasti, frame.f_back.f_code, frame.f_back.f_lasti)
            self._seen[place] += 1
            if (place, self._seen[place]) == self._target:
                signal.raise_signal(signal.SIGINT)

    def _watch(self, way):
        self._seen.clear()
        try:
            sys.setprofile(self._observe)
            way.run()
        finally:
            sys.setprofile(None)

    def run(self, way):
        self._target = self.left.pop()
        self._watch(way)


def undisturbed(way, run):
    way.prepare()
    run()
    assert not way.check()
    way.tidy()


def threads():
    """Those of C too. A listing can miss one while another ends."""
    return {task for _ in range(3) for task in os.listdir("/proc/self/task")}


def threads_end(allowed):
    deadline = time.monotonic() + ENDING_SECONDS
    while threads() - allowed and time.monotonic() < deadline:
        time.sleep(0.001)
    return not threads() - allowed


def interrupt_once(way, interrupter, expected_stream):
    """The faults that follow. The collector is off, as no thread's end may depend on it.

    A place is not always reached, and then nothing is interrupted.
    """
    faults, allowed, other = [], threads(), OtherStream()
    way.prepare()
    interrupter.place = None
    other.start()
    try:
        interrupter.run(way)
        faults += ["swallowed"] if interrupter.place else []
    except KeyboardInterrupt:
        pass
    except Exception as error:
        faults.append(f"became {error!r}")
    try:
        faults += way.check()
    except Exception as error:
        faults.append(f"afterwards {error!r}")
    if other.finish() != {expected_stream}:
        faults.append("another stream suffered")
    if not threads_end(allowed):
        faults.append("a thread is left")
    way.tidy()
    gc.collect()
    return faults


def main(name, modes, count, seed=0):
    with tempfile.TemporaryDirectory() as folder:
        expected_stream, way = short_stream(), WAYS[name](Path(folder))
        undisturbed(way, way.run)
        gc.collect()
        gc.freeze()
        gc.disable()
        for mode in modes.split(","):
            interrupter = {"timed": Timed, "placed": Placed}[mode](way, random.Random(seed))
            for _ in range(min(int(count), interrupter.most)):
                faulthandler.dump_traceback_later(HANG_SECONDS, exit=True)
                faults = interrupt_once(way, interrupter, expected_stream)
                print(json.dumps({"place": interrupter.place, "faults": faults}), flush=True)
        faulthandler.cancel_dump_traceback_later()


if __name__ == "__main__":
    main(*sys.argv[1:])
