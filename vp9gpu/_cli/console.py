"""What the commands say on stderr, and how they end."""

import argparse
import logging
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from types import FrameType

import vp9gpu
from vp9gpu import _system
from vp9gpu._cli.parser import Parser, ignored_notice, in_flag_terms
from vp9gpu._media.paths import reserve_standard_descriptors

FAILURE = 1
BAD_USAGE = 2
#: `timeout` and some shells deliver one signal twice.
_ECHO_SECONDS = 1.0


def say(text: str) -> None:
    """Prints a line above the progress bar, if there is one."""
    if sys.stderr is None:  # It was closed at the start, and `print` would take stdout instead.
        return
    with suppress(OSError):
        if bars := sys.modules.get("tqdm"):
            bars.tqdm.write(text, file=sys.stderr)
        else:
            print(text, file=sys.stderr, flush=True)


def has_terminal() -> bool:
    return sys.stderr is not None and sys.stderr.isatty()


class _Notices(logging.Handler):
    def __init__(self, program: str, enabled: bool) -> None:
        super().__init__(logging.WARNING if enabled else logging.CRITICAL)
        self._program = program

    def emit(self, record: logging.LogRecord) -> None:
        say(f"{self._program}: notice: {in_flag_terms(record.getMessage())}")


@contextmanager
def notices(program: str, *, enabled: bool = True) -> Iterator[None]:
    logger = logging.getLogger("vp9gpu")
    handler = _Notices(program, enabled)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)


class Interruption:
    """SIGINT, SIGTERM and SIGHUP. Once `defer` is called, the first only sets `stop`."""

    def __init__(self) -> None:
        self.stop = threading.Event()
        self.signal: int | None = None
        self._is_deferred = False
        self._reply = ""
        self._first_at = 0.0

    def defer(self, reply: str = "") -> None:
        """A terminal gets the `reply` to that first signal."""
        self._is_deferred, self._reply = True, reply

    def handle(self, number: int, frame: FrameType | None) -> None:
        if self.signal is None:
            self.signal, self._first_at = number, time.monotonic()
            self.stop.set()
            if not self._is_deferred:
                raise KeyboardInterrupt
            if self._reply and has_terminal():
                with suppress(OSError):  # The signal may have come within a write to `sys.stderr`.
                    os.write(2, f"\n{self._reply}\n".encode())
        elif number != _system.HANG_UP and time.monotonic() - self._first_at > _ECHO_SECONDS:
            raise KeyboardInterrupt


def run_command(program: str, command: Callable[[Interruption], int]) -> int:
    """Runs `command`, and turns its errors and signals into one line and an exit status."""
    # Nothing here uses BLAS, whose threads would spin on every core while NumPy loads.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    reserve_standard_descriptors()
    interruption = Interruption()
    is_main = threading.current_thread() is threading.main_thread()
    numbers = [signal.SIGINT, signal.SIGTERM]
    if signal.getsignal(_system.HANG_UP) != signal.SIG_IGN:  # as under nohup
        numbers.append(_system.HANG_UP)
    previous = {each: signal.signal(each, interruption.handle) for each in numbers if is_main}
    try:
        status = command(interruption)
    except vp9gpu.Error as error:
        is_usage = isinstance(error, vp9gpu.ConfigError)
        say(f"{program}: error: " + " ".join(in_flag_terms(str(error)).splitlines()))
        status = BAD_USAGE if is_usage else FAILURE
    except MemoryError:
        say(f"{program}: error: out of memory")
        status = FAILURE
    except KeyboardInterrupt:
        status = FAILURE
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler or signal.SIG_DFL)
    if interruption.signal is None:
        return status
    say(f"{program}: stopped by {signal.Signals(interruption.signal).name}")
    return 128 + interruption.signal


def answer_questions(parser: Parser, options: argparse.Namespace) -> bool:
    """Notes the ignored flags. Returns whether the command line only asked for information."""
    if options.ignored:
        logging.getLogger("vp9gpu").warning("%s", ignored_notice(options.ignored))
    for doubt in parser.doubts.values():
        logging.getLogger("vp9gpu").warning("%s", doubt)
    if "--cq-level" in options.ignored:
        del options.settings["cq_level"]  # Or there would be a second notice.
    if options.help:
        show(parser.format_help().rstrip())
    elif options.version:
        from importlib import metadata

        show(f"{parser.prog} {metadata.version('vp9gpu')}")
    elif options.list_devices:
        show(vp9gpu.device_report())
    else:
        return False
    return True


def show(text: str) -> None:
    """Prints a result on stdout."""
    try:
        print(text, flush=True)
    except OSError as error:
        with suppress(OSError):
            sys.stdout.close()  # Or Python would try again at exit, with a traceback.
        raise vp9gpu.OutputError(f"cannot write to stdout: {error.strerror}") from error
