"""The text of an FFmpeg filter graph. PyAV adds filters only one at a time."""

import re
from typing import NamedTuple

from vp9gpu._errors import ConfigError

_LABELS = r"(?:\s*\[[^\[\]]+\])*"
_FILTER = re.compile(
    rf"(?P<inputs>{_LABELS})\s*(?P<name>\w+)(?:@\w+)?\s*"
    r"(?:=(?P<arguments>(?:'[^']*'|\\.|[^\[\],;'\\])*))?"
    rf"(?P<outputs>{_LABELS})\s*(?P<separator>[,;]|\Z)\s*",
    re.DOTALL,
)
_QUOTED = re.compile(r"'([^']*)'|\\(.)", re.DOTALL)
_OPTION = re.compile(r"(?:'[^']*'|\\.|[^:'\\])+", re.DOTALL)
_LABEL = re.compile(r"\[([^\]]+)\]")


class Filter(NamedTuple):
    name: str
    arguments: str
    inputs: list[str]
    outputs: list[str]
    is_chained: bool
    """Whether a comma leads on to the next one."""


def refusal(graph: str, cause: str) -> ConfigError:
    return ConfigError(f"filters is {graph!r}, but must be a graph that FFmpeg can run: {cause}")


def parse(graph: str) -> list[Filter]:
    filters: list[Filter] = []
    position = 0
    while position < len(graph) or not filters or filters[-1].is_chained:
        if not (found := _FILTER.match(graph, position)):
            rest = graph[position:]
            raise refusal(graph, f"cannot read {rest!r}" if rest else "a filter is missing")
        arguments = _QUOTED.sub(r"\1\2", (found["arguments"] or "").strip())
        inputs, outputs = _LABEL.findall(found["inputs"]), _LABEL.findall(found["outputs"])
        filters.append(Filter(found["name"], arguments, inputs, outputs, found["separator"] == ","))
        position = found.end()
    return filters


def movies(graph: str) -> list[str]:
    """The paths of the videos and pictures that its `movie` filters read."""
    paths = []
    for each in parse(graph):
        options = _OPTION.findall(each.arguments) if each.name in ("movie", "amovie") else []
        named = [option for option in options if option.startswith("filename=")]
        for option in named or options[:1]:
            path = _QUOTED.sub(r"\1\2", option.removeprefix("filename=").strip())
            paths.append(path.removeprefix("file:"))
    return paths
