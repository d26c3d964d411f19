"""Threads that a KeyboardInterrupt cannot leave half started."""

import _thread
import threading
from collections.abc import Callable


class Thread:
    """A daemon thread, which runs from its construction on.

    `threading.Thread.start` waits on a condition, and an interrupt there can turn into another
    error. Here a bare thread, which no signal reaches, does that waiting.
    """

    def __init__(self, name: str, target: Callable[[], object]) -> None:
        self._starting = threading.Lock()
        self._starting.acquire()
        self._thread = threading.Thread(target=target, name=name, daemon=True)
        _thread.start_new_thread(self._start, ())

    def _start(self) -> None:
        try:
            self._thread.start()
        finally:
            self._starting.release()

    @property
    def is_current(self) -> bool:
        return self._thread.ident == threading.get_ident()

    def join(self, timeout: float | None = None) -> None:
        with self._starting:
            pass
        self._thread.join(timeout)
