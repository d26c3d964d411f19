"""Programs that start or end in unusual ways. Each prints "ok" last, and nothing on stderr.

    python exits.py NAME FOLDER [ARGUMENT...]

Stdin must be a pipe. Only the public interface is used, so this also runs on other versions.
"""

import atexit
import gc
import io
import os
import random
import signal
import sys
import threading
import time
import warnings
from pathlib import Path

import vp9gpu

WIDTH, HEIGHT = 128, 96
FRAMES = [random.Random(number).randbytes(WIDTH * HEIGHT * 3 // 2) for number in range(4)]
Y4M = b"YUV4MPEG2 W128 H96 F30:1\n" + b"".join(b"FRAME\n" + frame for frame in FRAMES * 3)
SETTINGS = {"speed": 9, "threads": 2}
SIZED = {"width": WIDTH, "height": HEIGHT, **SETTINGS}
kept = []


def new_encoder(**settings):
    return vp9gpu.Encoder(vp9gpu.Config(**SIZED, **settings))


def payloads(encoder, frames):
    packets = [packet for frame in frames for packet in encoder.encode(frame)]
    return [packet.data for packet in packets + encoder.flush()]


def expected_payloads():
    with new_encoder() as encoder:
        return payloads(encoder, FRAMES)


def encode_short_streams(folder):
    with new_encoder() as encoder:
        payloads(encoder, FRAMES)


def encode_one_long_stream(folder):
    encoder = new_encoder(max_delay=12)
    while True:
        payloads(encoder, FRAMES * 10)


def write(folder):
    with vp9gpu.Writer(io.BytesIO(), **SIZED) as writer:
        for frame in FRAMES * 10:
            writer.write(frame)


def transcode(folder):
    vp9gpu.encode(io.BytesIO(Y4M), folder / "a.mp4", **SETTINGS)
    vp9gpu.encode(folder / "a.mp4", io.BytesIO(), **SETTINGS)


def transcode_silent_stdin(folder):
    reading, writing = os.pipe()
    os.dup2(reading, 0)
    os.write(writing, Y4M[:30_000])
    vp9gpu.encode(sys.stdin.buffer, io.BytesIO(), **SETTINGS)


DAEMONS = (encode_short_streams, encode_one_long_stream, write, transcode, transcode_silent_stdin)


def daemon_threads_encode(folder, seconds, *names):
    def repeat(work):
        while True:
            work(folder)

    expected_payloads()
    for work in DAEMONS:
        if work.__name__ in names or not names:
            threading.Thread(target=repeat, args=[work], daemon=True).start()
    time.sleep(float(seconds))
    print("ok")


def an_encoder_is_left_open(folder, lookahead=None):
    kept.append(new_encoder(max_delay=12, **({"lookahead": int(lookahead)} if lookahead else {})))
    for frame in FRAMES * 3:
        kept[0].encode(frame)
    print("ok")


def an_atexit_handler_encodes(folder):
    """It is registered first, so it runs after any of the package's."""

    def finish():
        assert [packet.data for packet in first] + payloads(encoder, FRAMES[2:]) == expected
        encoder.encode(FRAMES[0])
        encoder.close()
        assert expected_payloads() == expected
        assert vp9gpu.encode(io.BytesIO(Y4M), io.BytesIO(), **SETTINGS).frames == 12
        print("ok")

    atexit.register(finish)
    expected, encoder = expected_payloads(), new_encoder(max_delay=12)
    first = encoder.encode(FRAMES[0]) + encoder.encode(FRAMES[1])


def an_atexit_handler_makes_a_writer(folder):
    def finish():
        with vp9gpu.Writer(io.BytesIO(), container="ivf", **SIZED) as writer:
            writer.write(FRAMES[0])
        assert writer.summary.frames == 1
        print("ok")

    atexit.register(finish)
    expected_payloads()


class Owner:
    def __init__(self, expected):
        self.expected, self.encoder = expected, new_encoder(max_delay=12)
        self.first = self.encoder.encode(FRAMES[0]) + self.encoder.encode(FRAMES[1])

    def __del__(self):
        rest = payloads(self.encoder, FRAMES[2:])
        self.encoder.close()
        assert [packet.data for packet in self.first] + rest == self.expected
        os.write(1, b"ok\n")


def a_del_encodes_in_a_cycle(folder):
    gc.disable()
    owner = Owner(expected_payloads())
    owner.cycle = owner
    del owner
    gc.collect()


def a_del_encodes_as_python_ends(folder):
    kept.append(Owner(expected_payloads()))


def the_collector_closes_on_the_submitter(folder):
    class Cycle:
        def __init__(self, owned):
            self.owned, self.cycle = owned, self

        def __del__(self):
            self.owned.close()
            closers.append(threading.current_thread().name)

    def collect_elsewhere(frame, event, argument):
        if frame.f_code.co_name == "advance":
            gc.collect()

    expected, closers = expected_payloads(), []
    gc.disable()
    gc.freeze()
    threading.setprofile(collect_elsewhere)
    with new_encoder() as encoder:
        writer = vp9gpu.Writer(folder / "out.mp4", **SIZED)
        for frame in FRAMES:
            writer.write(frame)
        owned = [writer, new_encoder()]
        del writer
        while owned:
            Cycle(owned.pop())
        assert payloads(encoder, FRAMES) == expected
    assert closers == ["vp9gpu-submit"] * 2
    print("ok")


def a_writer_is_left_open(folder):
    kept.append(vp9gpu.Writer(folder / "out.mp4", **SIZED))
    for frame in FRAMES:
        kept[0].write(frame)
    print("ok")


def a_child_is_forked(folder, state):
    encoder, writer = new_encoder(), vp9gpu.Writer(folder / "out.mp4", **SIZED)
    expected = payloads(encoder, FRAMES)
    for frame in FRAMES:
        writer.write(frame)
    if state == "closed":
        encoder.close()
        writer.close()
    warnings.filterwarnings("ignore", ".*is multi-threaded", DeprecationWarning)
    if (child := os.fork()) == 0:
        for call in (new_encoder, encoder.flush):
            try:
                call()
            except vp9gpu.DeviceError as error:
                assert "forked" in str(error)
            else:
                sys.exit("no error")
        sys.exit(0)
    assert os.waitpid(child, 0)[1] == 0
    assert expected_payloads() == expected
    print("ok")


def the_first_import_is_interrupted(folder, module):
    class Interrupter:
        def find_spec(self, name, *details):
            if name == module and self in sys.meta_path:
                sys.meta_path.remove(self)
                signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    sys.meta_path.insert(0, Interrupter())
    try:
        write(folder)
    except KeyboardInterrupt:
        write(folder)
        print("ok")


if __name__ == "__main__":
    globals()[sys.argv[1]](Path(sys.argv[2]), *sys.argv[3:])
