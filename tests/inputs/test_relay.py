"""Filling a buffer from a real pipe."""

import array
import fcntl
import os
import random
import signal
import socket
import termios
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from vp9gpu._errors import InputError
from vp9gpu._media.files import InputFile

DATA = random.Random(0).randbytes(3_000_001)


def send(descriptor, data, piece):
    with open(descriptor, "wb", buffering=0) as pipe:
        for start in range(0, len(data), piece):
            pipe.write(data[start : start + piece])


def wait_until_drained(descriptor):
    unread = array.array("i", [1])
    while unread[0]:
        time.sleep(0.001)
        fcntl.ioctl(descriptor, termios.FIONREAD, unread)


@pytest.mark.parametrize("piece", [1000, len(DATA)])
@pytest.mark.parametrize("blocking", [True, False])
@pytest.mark.parametrize("buffering", [0, -1])
def test_every_byte_arrives_once(piece, blocking, buffering):
    reading, writing = os.pipe()
    os.set_blocking(reading, blocking)
    first, second = bytearray(2_000_000), bytearray(2_000_000)
    with ThreadPoolExecutor() as pool, open(reading, "rb", buffering=buffering) as pipe:
        os.write(writing, DATA[:100])
        assert pipe.read(1) == DATA[:1]
        pool.submit(send, writing, DATA[100:], piece)
        file = InputFile(pipe)
        assert file.peek(5) == DATA[1:6]
        counts = [file.fill(memoryview(buffer)) for buffer in (first, second, first)]
    assert counts == [2_000_000, 1_000_000, 0]
    assert first + second == DATA[1:] + bytes(1_000_000)


@pytest.mark.parametrize("buffering", [0, -1])
def test_a_pause_in_a_non_blocking_pipe_is_no_end(buffering):
    reading, writing = os.pipe()
    os.set_blocking(reading, False)
    with open(reading, "rb", buffering=buffering) as pipe:
        threading.Timer(0.1, send, [writing, b"late", 4]).start()
        assert InputFile(pipe).take(10) == b"late"


@pytest.mark.parametrize("wanted", [10, 4095, 20_000])
def test_a_buffered_pipe_keeps_what_was_not_asked_for(wanted):
    reading, writing = os.pipe()
    send(writing, DATA[:30_000], 30_000)
    buffer = bytearray(wanted)
    with open(reading, "rb", buffering=4096) as pipe:
        first = pipe.read(1)
        assert InputFile(pipe).fill(memoryview(buffer)) == wanted
        assert first + buffer + pipe.read() == DATA[:30_000]


def test_a_failed_read_is_no_end():
    reading, writing = os.pipe()
    with open(reading, "rb"), open(writing, "wb", buffering=0) as wrong_end:
        file = InputFile(wrong_end)
        with pytest.raises(InputError, match="not open for reading"):
            file.fill(memoryview(bytearray(10)))


@pytest.mark.parametrize("buffering", [0, -1])
def test_closing_ends_a_fill_that_waits_and_leaves_later_bytes_in_the_pipe(buffering):
    reading, writing = os.pipe()
    with open(reading, "rb", buffering=buffering) as pipe, ThreadPoolExecutor() as pool:
        file = InputFile(pipe)
        filled = pool.submit(file.fill, memoryview(bytearray(10)))
        with open(writing, "wb", buffering=0) as sender:
            sender.write(b"a")
            wait_until_drained(writing)
            file.close()
            assert filled.result(timeout=30) <= 1
            sender.write(b"b")
        assert pipe.read() in (b"b", b"ab")


def test_closing_ends_the_wait_for_a_non_blocking_socket():
    ours, theirs = socket.socketpair()
    ours.setblocking(False)
    with ours, theirs, ours.makefile("rb", 0) as stream, ThreadPoolExecutor() as pool:
        file = InputFile(stream)
        taken = pool.submit(file.take, 10)
        time.sleep(0.05)
        file.close()
        theirs.send(b"later")
        assert taken.result(timeout=30) == b"" and ours.recv(10) == b"later"


def test_a_second_sender_does_not_complete_the_frame_of_one_that_died(tmp_path):
    os.mkfifo(fifo := tmp_path / "fifo")
    buffer = memoryview(bytearray(10))
    with ThreadPoolExecutor() as pool:
        pool.submit(fifo.write_bytes, b"cut")
        file = InputFile(fifo)
    assert file.fill(buffer) == 3
    fifo.write_bytes(bytes(10))
    assert file.fill(buffer) == 0
    file.close()


@pytest.mark.parametrize("sent", [b"", b"some"])
def test_one_signal_ends_the_wait_for_a_silent_pipe(sent):
    def interrupt(number, frame):
        raise KeyboardInterrupt

    reading, writing = os.pipe()
    os.write(writing, sent)
    main = threading.get_ident()
    timer = threading.Timer(0.3, signal.pthread_kill, [main, signal.SIGUSR1])
    rescue = threading.Timer(10, os.write, [writing, bytes(10)])
    before = signal.signal(signal.SIGUSR1, interrupt)
    with open(reading, "rb", buffering=0) as pipe, open(writing, "wb"):
        buffer = bytearray(b"?" * 10)
        rescue.start()
        with pytest.raises(KeyboardInterrupt):
            timer.start()
            InputFile(pipe).fill(memoryview(buffer))
        rescue.cancel()
    signal.signal(signal.SIGUSR1, before)
    assert buffer == sent.ljust(10, b"?")
