"""A formula and its derivatives as a flat list of steps, which is worked out once and run often.

On a few rows, walking the tree would cost more than the arithmetic. The steps are only the
functions of `bases/expression.py`, so a formula still never runs as code.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from unbend.bases.expression import FUNCTIONS, OPERATIONS, Node

_ZERO, _ONE = 0, 1  # the slots of those numbers

Step = tuple[Callable[..., Any], tuple[int, ...]]  # a function, and its arguments' slots


class Tape:
    """From the values of the `names` to the formula's, and its slopes in those that are `wanted`.

    If it is `seeded`, a factor for each slope follows the values. If `zeroed`, the wanted are 0.
    """

    def __init__(
        self,
        tree: Node,
        names: Sequence[str] = (),
        wanted: Sequence[str] = (),
        seeded: bool = False,
        zeroed: bool = False,
    ) -> None:
        given = len(names) + len(wanted) * seeded
        self._given = slice(2, 2 + given)
        self._slots: list[Any] = [np.float64(0), np.float64(1), *(None for _ in range(given))]
        self._named = {name: 2 + k for k, name in enumerate(names)}
        self._named |= dict.fromkeys(wanted if zeroed else (), _ZERO)
        self._seeds = {n: 2 + len(names) + k if seeded else _ONE for k, n in enumerate(wanted)}
        self._made: dict[Step, int] = {}
        value, slopes = self._traced(tree)
        self._results = [value, *(slopes.get(name, _ZERO) for name in wanted)]
        self._steps = self._needed()

    def __call__(self, *values: Any) -> list[Any]:
        slots = self._slots.copy()
        slots[self._given] = values
        for function, arguments, result, spent in self._steps:
            slots[result] = function(*arguments(slots))
            for slot in spent:  # or many rows would fill the memory
                slots[slot] = None
        return [slots[k] for k in self._results]

    def _traced(self, node: Node) -> tuple[int, dict[str, int]]:
        """Return the slots of a node's value and of its slopes."""
        if node.op == "number":
            self._slots.append(np.float64(node.value))
            return len(self._slots) - 1, {}
        if node.op == "name":
            name = node.value
            return self._named[name], {name: self._seeds[name]} if name in self._seeds else {}
        args, inner = zip(*map(self._traced, node.args), strict=True)
        value, slopes = self._applied(node.op, *args), dict[str, int]()
        for k, arg_slopes in enumerate(inner):
            for name, slope in arg_slopes.items():
                term = self._chained(node.op, k, args, value, slope)
                slopes[name] = self._applied("+", slopes.get(name, _ZERO), term)
        return value, slopes

    def _chained(self, op: str, k: int, args: tuple[int, ...], value: int, slope: int) -> int:
        """Return the slot of what the kth argument's slope adds to the result's."""
        match op, k:
            case ("+", _) | ("-", 0):
                return slope
            case "-" | "negative", _:
                return self._applied("negative", slope)
            case "*", _:
                return self._applied("*", args[1 - k], slope)
        rule: Any = OPERATIONS.get(op) or FUNCTIONS[op]
        return self._applied("*", self._step(rule[1 + k], *args, value), slope)

    def _applied(self, op: str, *args: int) -> int:
        if (op in ("*", "negative") and _ZERO in args) or (op == "/" and args[0] == _ZERO):
            return _ZERO
        if op in _IDENTITIES and args[1] == _IDENTITIES[op]:
            return args[0]
        if op in ("+", "*") and args[0] == _IDENTITIES[op]:
            return args[1]
        return self._step(_OPERATORS.get(op) or (OPERATIONS.get(op) or FUNCTIONS[op])[0], *args)

    def _step(self, function: Callable[..., Any], *args: int) -> int:
        if (function, args) not in self._made:
            self._made[function, args] = len(self._slots)
            self._slots.append(None)
        return self._made[function, args]

    def _needed(self) -> list[tuple[Any, Any, int, set[int]]]:
        """Return the steps that lead to a result, each with the slots that it is last to read."""
        read, steps = {*self._results}, []
        for (function, args), result in reversed(self._made.items()):
            if result in read:
                places: Any = args if args[1:] else [slice(args[0], args[0] + 1)]
                steps.append((function, operator.itemgetter(*places), result, {*args} - read))
                read |= {*args}
        return steps[::-1]


_IDENTITIES = {"+": _ZERO, "-": _ZERO, "*": _ONE, "/": _ONE}
# On one number these are ten times as quick as NumPy's functions.
_OPERATORS: dict[str, Callable[..., Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "^": operator.pow,
    "negative": operator.neg,
}
