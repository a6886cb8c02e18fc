"""What an export's expression trees are built from: sums, choices, and tables to look up.

| Operation | Is |
|---|---|
| "sum" | The sum of its arguments |
| "floor" | The whole number at or below its argument |
| "below" | The third argument if the first is below the second, and otherwise the fourth |
| "blank" | No value |
| "rounded" | Its first argument, plus and then minus its second, which rounds a tiny value to 0 |
| "find" | The last row of a `Lookup` whose key is at or below the argument, counting from 0 |
| "cell" | The entry of some `Cells` in the row that its argument gives |
| "quadratic" | aᵀMa, for its arguments a and a `Lookup` whose keys are M |
"""

import heapq
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from unbend.arrays import Floats
from unbend.bases.expression import Node, apply, node

LOWEST = -1e300  # the first key of a table to find a number in
BLANK = Node("blank")
_MOST_PIECES = 200  # PostgreSQL plans badly for a longer table that it knows nothing of
_RUN = 12  # terms of a sum that stand together, so that a long one can be cut into steps


@dataclass(frozen=True, eq=False)
class Lookup:
    """A table of keys. Its other columns are the `Cells` that refer to it."""

    title: str
    keys: Any
    key: str = ""  # what the keys stand for


@dataclass(frozen=True, eq=False)
class Cells:
    table: Lookup
    name: str
    values: Sequence[Any] | Floats

    def __call__(self, row: Node) -> Node:
        if isinstance(self.values, np.ndarray) and not self.values.any():
            return node(0)
        return Node("cell", (row,), self)


class Place(NamedTuple):
    """Only a straight piece goes past its ends, so the higher powers of u need never overflow."""

    u: Node
    inside: Node  # u, held above 0 and at or below 1


def labelled(value: Node, label: str) -> Node:
    """Label a value, so that an export writes it as a step of its own."""
    return replace(value, label=label) if value.op == "sum" else Node("sum", (value,), label=label)


def postorder(trees: Iterable[Node]) -> Iterator[Node]:
    """Yield each node once, after its arguments. Recursion could not go so deep."""
    seen, waiting = set[int](), [(tree, False) for tree in [*trees][::-1]]
    while waiting:
        tree, ready = waiting.pop()
        if ready:
            yield tree
        elif id(tree) not in seen:
            seen.add(id(tree))
            waiting += [(tree, True), *((arg, False) for arg in tree.args[::-1])]


def total(terms: Iterable[Any]) -> Node:
    kept = [term for term in map(node, terms) if term.op != "number" or term.value]
    if len(kept) > _RUN:
        return total(total(kept[k : k + _RUN]) for k in range(0, len(kept), _RUN))
    if len(kept) > 1:
        return Node("sum", tuple(kept))
    return kept[0] if kept else node(0)


def below(a: Any, b: Any, then: Any = 1, otherwise: Any = 0) -> Node:
    args = tuple(map(node, (a, b, then, otherwise)))
    if args[0].op == args[1].op == "number":
        return args[2 if args[0].value < args[1].value else 3]
    return Node("below", args)


def clip(x: Any, low: Any = -np.inf, high: Any = np.inf) -> Node:
    for op, end in [("max", low), ("min", high)]:
        x = apply(op, x, end) if isinstance(end, Node) or np.isfinite(end) else x
    return node(x)


def exp(x: Node) -> Node:
    return apply("exp", x)


def floor(x: Node) -> Node:
    return node(np.floor(x.value)) if x.op == "number" else Node("floor", (x,))


def modulo(x: Node, period: float) -> Node:
    return x - period * floor(x / period)


def tabulated(title: str, x: Floats, values: Floats, scale: Any = 1.0) -> Callable[[Node], Node]:
    """Interpolate values at a rising x by cubic pieces, and hold them constant beyond the ends.

    The worst piece is halved, until each errs by under a millionth of `scale` or they are many.
    """
    scale = np.broadcast_to(scale, x.shape)

    def piece(first: int, last: int) -> tuple[float, int, int, Floats]:
        u, y = (x[first : last + 1] - x[first]) / (x[last] - x[first]), values[first : last + 1]
        at = np.unique(np.searchsorted(u, [0, 0.25, 0.75, 1]))
        at = at if np.diff(u[at]).min() > 0.01 else at[[0, -1]]
        cubic = np.pad(np.linalg.solve(np.vander(u[at], increasing=True), y[at]), (0, 4 - len(at)))
        error = np.abs(np.polyval(cubic[::-1], u) - y) / scale[first : last + 1]
        return -float(error.max()) if last > first + 1 else 0.0, first, last, cubic

    pieces = [piece(0, len(x) - 1)]
    while len(pieces) < _MOST_PIECES and pieces[0][0] < -1e-6:
        _, first, last, _ = heapq.heappop(pieces)
        heapq.heappush(pieces, piece(first, (first + last) // 2))
        heapq.heappush(pieces, piece((first + last) // 2, last))
    _, firsts, lasts, cubics = map(np.array, zip(*sorted(pieces, key=lambda k: k[1]), strict=True))
    table = Lookup(title, np.r_[LOWEST, x[firsts[1:]]], "from")
    place, cubic = placing(table, x[firsts], 1 / (x[lasts] - x[firsts])), horner(table, "", cubics)

    def at(given: Node) -> Node:
        row = Node("find", (inside := clip(given, x[0], x[-1]),), table)
        return cubic(row, place(row, inside))

    return at


def placing(table: Lookup, origin: Floats, scale: Floats) -> Callable[[Node, Node], Place]:
    """Return the function from a piece's row and x to the position within that piece."""
    start, per_unit = Cells(table, "u is 0 at", origin), Cells(table, "u per unit", scale)
    return lambda row, x: Place(u := (x - start(row)) * per_unit(row), clip(u, 1e-20, 1))


def horner(table: Lookup, name: str, cubics: Floats) -> Callable[[Node, Place], Node]:
    """Return the function from a piece's row and u to its cubic. `cubics` is pieces by powers."""
    prefix, powers = f"{name}: " if name else "", ("1", "u", "u^2", "u^3")
    a, b, c, d = (Cells(table, prefix + power, cubics[:, k]) for k, power in enumerate(powers))
    return lambda row, at: a(row) + at.u * (b(row) + at.inside * (c(row) + at.inside * d(row)))
