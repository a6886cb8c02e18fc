"""What an export's expression trees are built from: sums, choices, and tables to look up.

| Operation | Is |
|---|---|
| "sum" | The sum of its arguments |
| "floor" | The whole number at or below its argument |
| "below" | The third argument if the first is below the second, and otherwise the fourth |
| "blank" | No value |
| "find" | The last row of a `Lookup` whose key is at or below the argument, counting from 0 |
| "cell" | The entry of some `Cells` in the row that its argument gives |
| "quadratic" | aᵀMa, for its arguments a and a `Lookup` whose keys are M |
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from unbend.arrays import Floats
from unbend.bases.expression import Node, apply, node

LOWEST = -1e300  # the first key of a table to find a number in
BLANK = Node("blank")
_MOST_LOG = 300.0  # a database refuses a product that overflows or underflows
_RUN = 12  # terms of a sum that stand together, so that a long one can be cut into steps


@dataclass(frozen=True, eq=False)
class Lookup:
    """A table, whose columns are whichever `Cells` name it."""

    title: str
    keys: Any
    key: str = ""  # what they are


@dataclass(frozen=True, eq=False)
class Cells:
    table: Lookup
    name: str
    values: Sequence[Any] | Floats

    def __call__(self, row: Node) -> Node:
        if isinstance(self.values, np.ndarray) and not self.values.any():
            return node(0)
        return Node("cell", (row,), self)


def labelled(value: Node, label: str) -> Node:
    """It will stand as a step by itself."""
    return replace(value, label=label) if value.op == "sum" else Node("sum", (value,), label=label)


def total(terms: Iterable[Any]) -> Node:
    kept = [own for own in map(node, terms) if own.op != "number" or own.value]
    if len(kept) > _RUN:
        return total(total(kept[k : k + _RUN]) for k in range(0, len(kept), _RUN))
    return Node("sum", tuple(kept)) if kept[1:] else [*kept, node(0)][0]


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
    return apply("exp", clip(x, -_MOST_LOG, _MOST_LOG))


def floor(x: Node) -> Node:
    return node(np.floor(x.value)) if x.op == "number" else Node("floor", (x,))


def modulo(x: Node, period: float) -> Node:
    return x - period * floor(x / period)


def tabulated(title: str, low: float, high: float, values: Floats) -> Callable[[Node], Node]:
    """Straight between values at even steps from `low` to `high`, and level beyond them."""
    table, step = Lookup(title, np.linspace(low, high, len(values)), "at"), len(values) - 1
    value, rise = Cells(table, "value", values), Cells(table, "rise", np.r_[np.diff(values), 0])

    def at(x: Node) -> Node:
        row = floor(place := clip((x - low) * (step / (high - low)), 0, step))
        return value(row) + (place - row) * rise(row)

    return at


def interpolated(title: str, x: Floats, values: Floats) -> Callable[[Node], Node]:
    """The same, for any rising x."""
    table = Lookup(title, np.r_[LOWEST, x[1:]], "from")
    start, value = Cells(table, "start", x), Cells(table, "value", values)
    slope = Cells(table, "slope", np.r_[np.diff(values) / np.diff(x), 0])

    def at(given: Node) -> Node:
        row = Node("find", (inside := clip(given, x[0], x[-1]),), table)
        return value(row) + (inside - start(row)) * slope(row)

    return at
