"""A formula as a tree, and the rules for its derivatives. It is data, and never runs as code."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import erf, wofz


def _off_zero(u: Any, slope: Any, limit: Any) -> Any:
    return slope if np.asarray(u).all() else np.where(u == 0, limit, slope)


# Each function, and its derivative from its argument u and its value f.
FUNCTIONS: dict[str, tuple[Callable[[Any], Any], Callable[[Any, Any], Any]]] = {
    "exp": (np.exp, lambda u, f: f),
    "log": (np.log, lambda u, f: 1 / u),
    "log2": (np.log2, lambda u, f: 1 / (u * np.log(2))),
    "log10": (np.log10, lambda u, f: 1 / (u * np.log(10))),
    "sqrt": (np.sqrt, lambda u, f: 0.5 / f),
    "abs": (np.abs, lambda u, f: np.sign(u)),
    "sin": (np.sin, lambda u, f: np.cos(u)),
    "cos": (np.cos, lambda u, f: -np.sin(u)),
    "tan": (np.tan, lambda u, f: 1 + f**2),
    "asin": (np.arcsin, lambda u, f: (1 - u**2) ** -0.5),
    "acos": (np.arccos, lambda u, f: -((1 - u**2) ** -0.5)),
    "atan": (np.arctan, lambda u, f: 1 / (1 + u**2)),
    "sinh": (np.sinh, lambda u, f: np.cosh(u)),
    "cosh": (np.cosh, lambda u, f: np.sinh(u)),
    "tanh": (np.tanh, lambda u, f: 1 - f**2),
    "erf": (erf, lambda u, f: 2 / np.sqrt(np.pi) * np.exp(-(u**2))),
}
# Each operation of u and v, and its derivatives in u and in v.
OPERATIONS: dict[str, tuple[Callable[..., Any], ...]] = {
    "+": (np.add, lambda u, v, f: 1.0, lambda u, v, f: 1.0),
    "-": (np.subtract, lambda u, v, f: 1.0, lambda u, v, f: -1.0),
    "*": (np.multiply, lambda u, v, f: v, lambda u, v, f: u),
    "/": (np.divide, lambda u, v, f: 1 / v, lambda u, v, f: -f / v),
    "^": (
        lambda u, v: u**v,
        lambda u, v, f: _off_zero(u, v * f / u, v == 1),
        lambda u, v, f: _off_zero(u, f * np.log(u), 0.0),
    ),
    "min": (np.minimum, lambda u, v, f: 1.0 * (u <= v), lambda u, v, f: 1.0 * (u > v)),
    "max": (np.maximum, lambda u, v, f: 1.0 * (u >= v), lambda u, v, f: 1.0 * (u < v)),
    "voigt": (
        lambda u, v: wofz((u + 1j * v) / np.sqrt(2)).real,
        lambda u, v, f: v * wofz((u + 1j * v) / np.sqrt(2)).imag - u * f,
        lambda u, v, f: u * wofz((u + 1j * v) / np.sqrt(2)).imag + v * f - np.sqrt(2 / np.pi),
    ),
}


_Operator = Callable[["Node", Any], "Node"]


def _operators(op: str) -> tuple[_Operator, _Operator]:
    """Return an operation as a method, and as the reflected method."""
    return lambda a, b: apply(op, a, b), lambda a, b: apply(op, b, a)


@dataclass(frozen=True)
class Node:
    """`op` is "number", "name", "negative", or a key of FUNCTIONS or OPERATIONS.

    An export has a few more, which `bases/building.py` and `tables/symbols.py` make. Arithmetic on
    nodes gives nodes.
    """

    op: str
    args: tuple["Node", ...] = ()
    value: Any = None  # the number, or the name
    label: str = ""  # for a reader of an export

    __array_ufunc__ = None  # so that NumPy's numbers leave their arithmetic with a node to it

    __add__, __radd__ = _operators("+")
    __sub__, __rsub__ = _operators("-")
    __mul__, __rmul__ = _operators("*")
    __truediv__, __rtruediv__ = _operators("/")

    def __neg__(self) -> "Node":
        return node(-self.value) if self.op == "number" else Node("negative", (self,))

    def __iter__(self) -> Iterator["Node"]:
        """Yield this node and all its descendants, from left to right."""
        yield self
        for arg in self.args:
            yield from arg

    def filled(self, values: Mapping[str, "Node"]) -> "Node":
        """Return the tree with these trees in place of their names."""
        if self.op == "name":
            return values.get(self.value, self)
        return replace(self, args=tuple(arg.filled(values) for arg in self.args))

    def degree(self, names: Collection[str]) -> int:
        """Return 0 if it is free of these names, 1 if jointly linear in them, or else more."""
        degrees = [arg.degree(names) for arg in self.args]
        match self.op:
            case "name":
                return int(self.value in names)
            case "+" | "-" | "negative":
                return max(degrees)
            case "*":
                return sum(degrees)
            case "/" if not degrees[1]:
                return degrees[0]
        return 2 if any(degrees) else 0


def node(value: Any) -> Node:
    return value if isinstance(value, Node) else Node("number", value=float(value))


def apply(op: str, *given: Any) -> Node:
    """Apply a function or an operation, folding constants and identities such as 1 · x."""
    args = tuple(map(node, given))
    constants = [arg.value if arg.op == "number" else None for arg in args]
    if None not in constants:
        return node((OPERATIONS.get(op) or FUNCTIONS[op])[0](*constants))
    match op, *constants:
        case ("*", 0, _) | ("*", _, 0):
            return node(0)
        case ("+", 0, _) | ("*", 1, _):
            return args[1]
        case ("+" | "-", _, 0) | ("*" | "/", _, 1):
            return args[0]
    return Node(op, args)
