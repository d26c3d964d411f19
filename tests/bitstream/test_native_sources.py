"""Rules for the C sources that no compiler enforces."""

import re
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import pytest

NATIVE = Path(__file__).parents[2] / "native"
LAYERS = ["api", "base", "entropy", "frame", "syntax", "stages", "writer"]
MAY_USE = {layer: LAYERS[: i + 1] for i, layer in enumerate(LAYERS)}
MAY_USE["host_io"] = ["api", "base", "host_io"]
FROM_ELSEWHERE = {"shared/bitstream_records.h", "vp9_tables.h"}


def read_sources():
    """Each file's text without its comments."""
    return {
        path.relative_to(NATIVE).as_posix(): re.sub(r"(?s)/\*.*?\*/", "", path.read_text())
        for path in NATIVE.rglob("*.[ch]")
    }


def dependencies(sources):
    """What each module, a header with its .c file, includes or calls.

    Calls count too, since a function need not be defined in the module that declares it.
    """
    homes = {
        function: name[:-2]
        for name, code in sources.items()
        for function in re.findall(r"(?m)^\w.*?(vp9[wc]_\w+)\([^;{]*\{", code)
    }
    graph = {name[:-2]: set() for name in sources}
    for name, code in sources.items():
        headers = set(re.findall(r'#include "(.*)"', code)) - FROM_ELSEWHERE
        assert headers <= sources.keys(), f"{name} must include by the path from native/"
        calls = re.findall(r"vp9[wc]_\w+", code) if name.endswith(".c") else []
        used = {header[:-2] for header in headers} | {homes[function] for function in calls}
        graph[name[:-2]] |= used - {name[:-2]}
    return graph


def breaches(graph):
    return [
        (user, used)
        for user in graph
        for used in graph[user]
        if used.partition("/")[0] not in MAY_USE[user.partition("/")[0]]
    ]


def test_offsetof_never_gets_a_subscript():
    """Compilers disagree on those. A macro could be handed one, so none may use offsetof."""
    code = "\n".join(read_sources().values()).replace("\\\n", "")
    uses = re.findall(r"^.*offsetof.*$", code, flags=re.MULTILINE)
    assert uses
    for line in uses:
        assert not line.startswith("#")
        assert "offsetof" not in re.sub(r"offsetof\(\w+, \w+\)", "", line)


def test_one_module_knows_the_system():
    portable = "assert errno immintrin stdalign stdatomic stdbool stddef stdint stdlib string"
    users = {
        name
        for name, code in read_sources().items()
        if set(re.findall(r"#include <(.*)\.h>", code)) - set(portable.split())
    }
    assert users == {"base/system.c", "base/system.h"}


def test_includes_and_calls_follow_the_layers():
    sources = read_sources()
    assert {name.partition("/")[0] for name in sources} == set(MAY_USE)
    assert breaches(dependencies(sources)) == []


def test_no_modules_depend_on_each_other_in_a_circle():
    TopologicalSorter(dependencies(read_sources())).prepare()


@pytest.mark.parametrize("line", ['#include "stages/gather.h"', "vp9w_close(writer);"])
def test_the_check_notices_a_use_of_a_higher_layer(line):
    sources = read_sources()
    sources["entropy/rates.c"] += line
    assert [user for user, _ in breaches(dependencies(sources))] == ["entropy/rates"]


def test_the_check_notices_a_circle_within_a_layer():
    sources = read_sources()
    sources["syntax/mv_refs.c"] += '#include "syntax/modes.h"'
    with pytest.raises(CycleError):
        TopologicalSorter(dependencies(sources)).prepare()
