"""Joins files of `cl/` into the one text that a driver compiles.

Drivers key their caches on that text, and not all of them on the files that it includes. So the
includes are expanded here, which also lets a header exist only in memory.
"""

import re
from collections.abc import Iterable, Iterator, Mapping

from vp9gpu._vp9.records import CL_FOLDER

_INCLUDE = re.compile(r'#include "(.+)"')


def read(name: str) -> str:
    """The text of a file, by its path under `cl/`."""
    return (CL_FOLDER / name).read_text(encoding="utf-8")


def expand(files: Iterable[str], generated: Mapping[str, str]) -> str:
    """The files and all that they include, each once, with their own names and line numbers.

    `generated` holds the text of those that are not in `cl/`. An include is expanded wherever it
    stands, so none may be under a condition.
    """
    seen: set[str] = set()

    def lines_of(name: str) -> Iterator[str]:
        if name in seen:
            return
        seen.add(name)
        yield f'#line 1 "{name}"'
        text = generated[name] if name in generated else read(name)
        for number, line in enumerate(text.splitlines(), 1):
            if include := _INCLUDE.match(line):
                yield from lines_of(include[1])
                yield f'#line {number + 1} "{name}"'
            else:
                yield "" if line == "#pragma once" else line

    return "".join(f"{line}\n" for name in files for line in lines_of(name))
