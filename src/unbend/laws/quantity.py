"""A quantity: a formula in a curve's coefficients, and in what can be read along the curve."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from unbend.bases.expression import FUNCTIONS, OPERATIONS, Node, node
from unbend.errors import InputError, no_such
from unbend.laws.along import Along
from unbend.laws.coordinates import Dual
from unbend.laws.law import Law
from unbend.laws.parsing import parse

_CALLS = {"at": 1, "slope": 1, "where": 1, "area": 2, "ec": 1}
_PEAK = "peak_x", "peak_y"
_PLACES = "where", "ec", "peak_x"  # whose values lie along x


@dataclass(frozen=True)
class Quantity:
    text: str
    tree: Node

    @classmethod
    def of(cls, given: Any, names: Sequence[str], law: Law | None = None, along: int = 0) -> Self:
        """Check a formula. It may use the `names` of the coefficients, and a law's other inputs."""
        if not isinstance(given, str):
            raise InputError(f"A quantity is a formula, such as 'log(2)/rate'; this is {given!r}.")
        if given in names:
            return cls(given, Node("name", value=given))
        known = {name: Node(name) for name in _PEAK} | {"inf": node(np.inf)}
        derived: Mapping[str, str] = law.named.derived if law and law.named else {}
        known |= {name: parse(formula) for name, formula in derived.items()}
        inputs = enumerate(law.inputs if law else ())
        known |= {name: Node("input", value=k) for k, name in inputs if k != along}
        tree = parse(given, _CALLS).filled({k: v for k, v in known.items() if k not in names})
        for part in tree:
            if part.op == "name" and part.value not in names:
                absent = no_such("coefficient", part.value, [*names, *derived])
                raise InputError(
                    f"{absent} A quantity may also use at(x), slope(x), where(y), area(a, b), "
                    "ec(percent), peak_x and peak_y."
                )
            if part.op == "ec" and part.args[0].op == "number" and not 0 < part.args[0].value < 100:
                raise InputError(f"In {given!r}, `ec` takes a percentage between 0 and 100.")
        return cls(given, tree)

    @property
    def coefficient(self) -> str | None:
        """Its name, if the quantity is just one coefficient."""
        return self.tree.value if self.tree.op == "name" else None

    @property
    def names(self) -> set[str]:
        return {part.value for part in self.tree if part.op == "name"}

    @property
    def reads_curve(self) -> bool:
        return any(part.op in (*_CALLS, *_PEAK, "input") for part in self.tree)

    @property
    def needs_shape(self) -> bool:
        """Whether it has no meaning on a flat curve."""
        return any(part.op in (*_PLACES, *_PEAK) for part in self.tree)

    @property
    def is_place(self) -> bool:
        return self.tree.op in _PLACES

    @np.errstate(all="ignore")
    def __call__(self, curves: Along) -> Dual:
        value, gradient = _evaluated(self.tree, curves)
        return value + np.zeros(curves.points.shape[1]), gradient + np.zeros(curves.points.shape)


def _evaluated(tree: Node, curves: Along) -> Dual:
    args = [_evaluated(arg, curves) for arg in tree.args]
    match tree.op:
        case "number":
            return np.float64(tree.value), 0.0
        case "input":
            return curves.span.inputs[tree.value], 0.0
        case "name":
            return curves.coordinates.coefficient(tree.value, curves.points)
        case "negative":
            return -args[0][0], -args[0][1]
        case op if op in (*_CALLS, *_PEAK):
            return getattr(curves, op)(*args)  # type: ignore[no-any-return]
    rule: Any = OPERATIONS.get(tree.op) or FUNCTIONS[tree.op]
    values = [value for value, _ in args]
    value = rule[0](*values)
    pairs = zip(rule[1:], args, strict=True)
    return value, sum(slope(*values, value) * moves for slope, (_, moves) in pairs if np.any(moves))
