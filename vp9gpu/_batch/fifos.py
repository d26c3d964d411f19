"""A job whose input is a FIFO waits in `open` until a program comes to write to it."""

import os
import stat
from contextlib import suppress

from vp9gpu import _system

#: How long a batch with nothing else to do waits for that program.
PATIENCE_SECONDS = 10


def end_wait(path: str) -> bool:
    """Makes a FIFO without a writer end, empty. One that has a writer notices nothing.

    Returns whether it is a FIFO that has a reader.
    """
    with suppress(OSError):
        if stat.S_ISFIFO(os.stat(path).st_mode):
            _system.poke_fifo(path)
            return True
    return False
