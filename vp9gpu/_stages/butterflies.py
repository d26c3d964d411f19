"""Writes the 1-D transforms as straight-line OpenCL.

The inverse transforms are normative, rounding included (specification, section 8.7.1). Each is
built here once as a graph of weighted sums; the forward transform is that graph transposed.
"""

from collections.abc import Callable
from dataclasses import dataclass

from vp9gpu._vp9.tables import table

WEIGHT_BITS = 14
FORWARD_WEIGHT_BITS = 12  # leaves room for the forward transforms' scaled-up input
ADST4_ROWS = ((1, 3, 4, 2), (2, 3, -1, -4), (3, 0, -3, 3), (4, -3, 2, -1))

Term = tuple[int, int]  # weight, value


@dataclass(frozen=True)
class Sum:
    terms: tuple[Term, ...]
    is_rounded: bool

    @property
    def is_scaled(self) -> bool:
        """Whether the sum still carries the weights' fraction bits."""
        return not self.is_rounded and any(abs(weight) != 1 for weight, _ in self.terms)


class Graph:
    """Values 0 to size - 1 are the inputs; every later one is a weighted sum of earlier ones."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.sums: dict[int, Sum] = {}

    def add(self, *terms: Term, rounded: bool = False) -> int:
        value = self.size + len(self.sums)
        self.sums[value] = Sum(tuple(term for term in terms if term[0]), rounded)
        return value

    def fold(self, values: list[int], rounded: bool = False) -> list[int]:
        """The sums of a list's halves, then their differences."""
        half = len(values) // 2
        return [
            self.add((1, a), (sign, b), rounded=rounded)
            for sign in (1, -1)
            for a, b in zip(values[:half], values[half:], strict=True)
        ]


def _cos_sin(angle: int) -> tuple[int, int]:
    cosines = table("cos64_lookup")
    return int(cosines[angle]), int(cosines[32 - angle])


def _odd_input(size: int, place: int) -> int:
    return int(format(size // 2 + place, f"0{size.bit_length() - 1}b")[::-1], 2)


def _dct(graph: Graph, inputs: list[int]) -> list[int]:
    size, half = len(inputs), len(inputs) // 2
    if size == 2:
        c = _cos_sin(16)[0]
        return [graph.add((c, inputs[0]), (sign * c, inputs[1]), rounded=True) for sign in (1, -1)]
    even = _dct(graph, inputs[::2])
    odd = [inputs[_odd_input(size, place)] for place in range(half)]

    def turn(place: int, first: tuple[int, int], second: tuple[int, int]) -> None:
        x, y = odd[place], odd[-1 - place]
        odd[place] = graph.add((first[0], x), (first[1], y), rounded=True)
        odd[-1 - place] = graph.add((second[0], x), (second[1], y), rounded=True)

    for place in range(half // 2):
        c, s = _cos_sin(_odd_input(size, place) * 32 // size)
        turn(place, (s, -c), (c, s))
    group = 2
    while group <= half // 2:
        before = list(odd)
        for place in range(half):
            mirror = place ^ (group - 1)
            is_difference = (place < mirror) == bool(place // group % 2)
            odd[place] = graph.add((1, before[mirror]), (-1 if is_difference else 1, before[place]))
        run = 2 * group
        for place in range(half // 2):
            c, s = _cos_sin(_odd_input(size // run, place // run) * 32 * run // size)
            quarter = place % run * 4 // run
            if quarter == 1:
                turn(place, (-c, s), (s, c))
            elif quarter == 2:
                turn(place, (-s, -c), (-c, s))
        group = run
    folded = graph.fold(even + odd[::-1])
    return folded[:half] + folded[half:][::-1]


def _adst4(graph: Graph, inputs: list[int]) -> list[int]:
    sines = [int(sine) for sine in table("sinpi_9")]
    weights = [[sines[k] if k >= 0 else -sines[-k] for k in row] for row in ADST4_ROWS]
    return [graph.add(*zip(row, inputs, strict=True), rounded=True) for row in weights]


def _twist(graph: Graph, x: int, y: int, angle: int, swapped: bool = False) -> list[int]:
    c, s = _cos_sin(angle)
    if swapped:
        return [graph.add((-s, x), (c, y)), graph.add((c, x), (s, y))]
    return [graph.add((c, x), (s, y)), graph.add((s, x), (-c, y))]


# An output is (sign, stage value), or (sign, weighted pair that is scaled by cos 45 degrees).
_ADST_OUTPUTS: dict[int, list[tuple[int, tuple[Term, ...]]]] = {
    8: [
        (1, ((1, 0),)), (-1, ((1, 4),)), (1, ((1, 6), (1, 7))), (-1, ((1, 2), (1, 3))),
        (1, ((1, 2), (-1, 3))), (-1, ((1, 6), (-1, 7))), (1, ((1, 5),)), (-1, ((1, 1),)),
    ],
    16: [
        (1, ((1, 0),)), (-1, ((1, 8),)), (1, ((1, 12),)), (-1, ((1, 4),)),
        (1, ((1, 6), (1, 7))), (1, ((-1, 14), (-1, 15))), (1, ((1, 10), (1, 11))),
        (1, ((-1, 2), (-1, 3))), (1, ((1, 2), (-1, 3))), (1, ((1, 11), (-1, 10))),
        (1, ((1, 14), (-1, 15))), (1, ((1, 7), (-1, 6))),
        (1, ((1, 5),)), (-1, ((1, 13),)), (1, ((1, 9),)), (-1, ((1, 1),)),
    ],
}  # fmt: skip


def _adst(graph: Graph, inputs: list[int]) -> list[int]:
    size = len(inputs)
    if size == 4:
        return _adst4(graph, inputs)
    twisted: list[int] = []
    for i in range(size // 2):
        twisted += _twist(graph, inputs[-1 - 2 * i], inputs[2 * i], (4 * i + 1) * 16 // size)
    stage = graph.fold(twisted, rounded=True)
    group = size
    while group >= 8:
        for start in range(0, size, group):
            middle, end, eighth = start + group // 2, start + group, group // 8
            twisted = []
            for i in range(group // 4):
                x, y = stage[middle + 2 * i : middle + 2 * i + 2]
                twisted += _twist(graph, x, y, (4 * (i % eighth) + 1) * 64 // group, i >= eighth)
            stage[start:end] = graph.fold(stage[start:middle]) + graph.fold(twisted, rounded=True)
        group //= 2
    outputs = []
    for sign, terms in _ADST_OUTPUTS[size]:
        value = stage[terms[0][1]]
        if len(terms) == 2:
            c = _cos_sin(16)[0]
            value = graph.add(*((weight * c, stage[i]) for weight, i in terms), rounded=True)
        outputs.append(value if sign > 0 else graph.add((-1, value)))
    return outputs


def _expression(terms: tuple[Term, ...] | list[Term], rounding_bits: int) -> str:
    text = " ".join(
        f"{'-' if weight < 0 else '+'} t{value}"
        + (f" * (wide){abs(weight)}" if abs(weight) != 1 else "")
        for weight, value in terms
    ).removeprefix("+ ")
    return f"({text} + {1 << rounding_bits - 1}) >> {rounding_bits}" if rounding_bits else text


def _inverse_source(name: str, graph: Graph, outputs: list[int]) -> list[str]:
    lines = [
        f"INLINE uint inverse_{name}(__local coef *v, int stride)",
        "{",
        "int low = 0, high = 0;",
    ]
    lines += [f"const int t{i} = v[{i} * stride];" for i in range(graph.size)]
    for value, total in graph.sums.items():
        bits = WEIGHT_BITS if total.is_rounded else 0
        kind = "wide" if total.is_scaled else "int"
        lines.append(f"const {kind} t{value} = {_expression(total.terms, bits)};")
        if not total.is_scaled:
            lines.append(f"low = LESSER(low, t{value}); high = GREATER(high, t{value});")
    lines += [f"v[{i} * stride] = t{value};" for i, value in enumerate(outputs)]
    return [*lines, "return GREATER(-low, high);", "}"]


def _forward_source(name: str, graph: Graph, outputs: list[int]) -> list[str]:
    users: dict[int, list[Term]] = {}
    for value, total in graph.sums.items():
        for weight, operand in total.terms:
            users.setdefault(operand, []).append((weight, value))
    lines = [f"INLINE void forward_{name}(__local coef *v, int stride, int shift)", "{"]
    lines += [f"const int t{value} = v[{i} * stride];" for i, value in enumerate(outputs)]
    scale = 1 << WEIGHT_BITS - FORWARD_WEIGHT_BITS
    for value in sorted(users, reverse=True):
        terms, bits = users[value], 0
        if abs(terms[0][0]) != 1:
            terms, bits = [(round(w / scale), user) for w, user in terms], FORWARD_WEIGHT_BITS
        lines.append(f"const int t{value} = {_expression(terms, bits)};")
    lines.append("const int rounding = 1 << shift >> 1;")
    lines += [f"v[{i} * stride] = (t{i} + rounding) >> shift;" for i in range(graph.size)]
    return [*lines, "}"]


def transforms_header() -> str:
    """`inverse_dct4` ... `forward_adst16`, each working in place on a strided line."""
    kinds: list[tuple[str, Callable[[Graph, list[int]], list[int]], tuple[int, ...]]] = [
        ("dct", _dct, (4, 8, 16, 32)),
        ("adst", _adst, (4, 8, 16)),
    ]
    lines = [
        "#pragma once",
        '#include "base/pixel.h"',
        '#include "base/platform.h"',
        '#include "base/wide.h"',
        "#define LESSER(a, b) ((a) < (b) ? (a) : (b))",
        "#define GREATER(a, b) ((a) > (b) ? (a) : (b))",
    ]
    for kind, build, sizes in kinds:
        for size in sizes:
            graph = Graph(size)
            outputs = build(graph, list(range(size)))
            lines += _inverse_source(f"{kind}{size}", graph, outputs)
            lines += _forward_source(f"{kind}{size}", graph, outputs)
    return "\n".join(lines) + "\n"
