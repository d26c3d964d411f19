"""Work for the end of a process that multiprocessing has forked, which runs no `atexit` handler."""

import os
import sys
import threading
import weakref
from typing import Any

_due: "dict[int, set[weakref.finalize[Any, Any]]]" = {}  # by process


def also_in_workers(finaliser: "weakref.finalize[Any, Any]") -> None:
    """Makes a finaliser that is still due run as a worker ends, as it does in other processes."""
    multiprocessing = sys.modules.get("multiprocessing")
    if multiprocessing is None or multiprocessing.parent_process() is None:
        return
    from multiprocessing.util import Finalize

    first = {finaliser}
    if (due := _due.setdefault(os.getpid(), first)) is first:
        last = threading.Thread(target=_finalise, args=[due], name="vp9gpu-exit", daemon=False)
        Finalize(None, last.start, exitpriority=0)
    due.difference_update([each for each in due.copy() if not each.alive])
    due.add(finaliser)


def _finalise(due: "set[weakref.finalize[Any, Any]]") -> None:
    """The worker's other threads may still be at work when its main one ends."""
    own = threading.current_thread()
    while others := [
        t for t in threading.enumerate() if t.is_alive() and not t.daemon and t != own
    ]:
        others[0].join()
    for finaliser in due.copy():
        finaliser()
