"""Arithmetic that cannot fail. PostgreSQL aborts a query at one overflow, underflow or log of 0.

Each node is given bounds, by interval arithmetic. Where those cannot rule out a failure, its
arguments are moved into range. A row that this would make wrong is counted as a fault.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from unbend.bases.building import labelled, postorder, total
from unbend.bases.expression import Node, node

_HUGE, _ROOT = 1e300, 1e150
_MOST_LOG = 300.0  # past which an exponential holds still, as far as a logistic can tell
_DIGITS = 1e-17  # the least that a difference can leave of its smaller term
_BOUNDED = {"sin": 1, "cos": 1, "erf": 1, "atan": 2, "asin": 2, "acos": 4, "tan": 2e16}

_TERMS = 20
_L = (_TERMS / 2**0.5) ** 0.5
_ANGLES = np.pi * (np.arange(4 * _TERMS) + 0.5) / (4 * _TERMS)
_T = _L * np.tan(_ANGLES / 2)
_SERIES = [
    float(np.mean(np.exp(-(_T**2)) * (_L**2 + _T**2) * np.cos(k * _ANGLES)))
    for k in range(_TERMS, 0, -1)
]


class Bounds(NamedTuple):
    low: float
    high: float
    least: float  # the smallest size of any value but 0

    @property
    def size(self) -> float:
        return max(-self.low, self.high)


def guarded(trees: Mapping[str, Node], limits: Mapping[str, float]) -> tuple[dict[str, Node], Node]:
    """Return the trees, and a count of each row's faults. `limits` bound the inputs' sizes."""
    guards, done = _Guards(limits), dict[int, Node]()
    for tree in postorder(trees.values()):
        args = [done[id(arg)] for arg in tree.args]
        safe = guards.rebuilt(tree, args)
        done[id(tree)] = safe
    return {name: done[id(tree)] for name, tree in trees.items()}, total(guards.faults)


class _Guards:
    def __init__(self, limits: Mapping[str, float]) -> None:
        self.limits, self.faults = limits, list[Node]()
        self._known: dict[int, tuple[Bounds, Node]] = {}  # the node is held, to keep its id its own

    def __getitem__(self, tree: Node) -> Bounds:
        return self._known[id(tree)][0]

    def __call__(self, op: str, *given: Node | float) -> Node:
        """Apply an operation safely."""
        args = [arg if isinstance(arg, Node) else self.made(node(arg)) for arg in given]
        return self.rebuilt(Node(op), args)

    def rebuilt(self, tree: Node, args: list[Node]) -> Node:
        x = args[0] if args else tree
        match tree.op:
            case "^":
                return self._power(*args)
            case "voigt":
                return self._voigt(*args)
            case "tanh":
                return self("-", 1, self("/", 2, self("+", 1, self("exp", self("*", 2, x)))))
            case "sinh" | "cosh":
                rising, sign = self("exp", x), "-" if tree.op == "sinh" else "+"
                return self("/", self(sign, rising, self("/", 1, rising)), 2)
            case "exp":
                args = [self._within(x, -_MOST_LOG, _MOST_LOG, fault=False)]
            case "log" | "log2" | "log10" if self[x].low <= 0:
                args = [self._within(x, 1 / _HUGE, np.inf)]
            case "sqrt":
                args = [self._within(x, 0, np.inf)]
            case "asin" | "acos":
                args = [self._within(x, -1, 1)]
            case "*":
                args = self._factors(*args)
            case "/":
                args = self._ratio(*args)
            case "quadratic":  # whose printer sees to any underflow
                most = _ROOT / len(args) / max(np.abs(tree.value.keys).max() ** 0.5, 1)
                args = [self._within(arg, -most, most) for arg in args]
                args = [arg if arg.label else self.made(labelled(arg, "bounded")) for arg in args]
        return self.made(replace(tree, args=tuple(args)))

    def made(self, tree: Node) -> Node:
        low, high, least = map(float, self._bounds(tree, [self[arg] for arg in tree.args]))
        self._known[id(tree)] = Bounds(low, high, max(least, low, -high, 1e-320)), tree
        return tree

    def _within(self, x: Node, low: float, high: float, fault: bool = True) -> Node:
        if self[x].low < low:
            self.faults += [self("below", x, low, 1, 0)] if fault else []
            x = self("max", x, low)
        if self[x].high > high:
            self.faults += [self("below", high, x, 1, 0)] if fault else []
            x = self("min", x, high)
        return x

    def _coarse(self, x: Node, least: float) -> Node:
        """Round away any size under `least`."""
        return x if self[x].least >= least else self("rounded", x, least / _DIGITS)

    def _factors(self, a: Node, b: Node) -> list[Node]:
        def each(x: Node, other: Node) -> Node:
            most = _HUGE / min(max(self[other].size, 1), _ROOT)
            least = 1 / _HUGE / min(max(self[other].least, 1 / _ROOT), 1)
            return self._coarse(self._within(x, -most, most), least)

        if self[a].size * self[b].size <= _HUGE and self[a].least * self[b].least >= 1 / _HUGE:
            return [a, b]
        first = each(a, b)
        return [first, first if b is a else each(b, a)]

    def _ratio(self, a: Node, b: Node) -> list[Node]:
        if self[b].low <= 0 <= self[b].high:
            self.faults.append(self("below", size := self("abs", b), 1 / _ROOT, 1, 0))
            b = self("below", size, 1 / _ROOT, 1, b)
            self._known[id(b)] = self[b]._replace(least=max(self[b].least, 1 / _ROOT)), b
        if self[a].size / self[b].least > _HUGE:
            if self[b].least < 1 / _ROOT:
                b = self("max", b, 1 / _ROOT) if self[b].low > 0 else self("min", b, -1 / _ROOT)
            a = self._within(a, -_HUGE * self[b].least, _HUGE * self[b].least)
        if self[a].least / self[b].size < 1 / _HUGE:
            least, b = self[b].least, self._within(b, -_ROOT, _ROOT)
            self._known[id(b)] = self[b]._replace(least=least), b
            a = self._coarse(a, self[b].size / _HUGE)
        return [a, b]

    def _power(self, x: Node, power: Node) -> Node:
        if power.op != "number" or power.value % 1 or abs(power.value) > _MOST_LOG:
            positive = self._within(self._within(x, 0, np.inf), 1 / _HUGE, np.inf, fault=False)
            return self("exp", self("*", power, self("log", positive)))
        if (k := int(power.value)) < 2:
            return x if k == 1 else self("/", 1, self("^", x, -k) if k else 1)
        half = self("^", x, k // 2)
        square = self("*", half, half)
        return self("*", square, x) if k % 2 else square

    def _voigt(self, u: Node, v: Node) -> Node:
        """No engine has the function, so this is Weideman's (1994) series, to about nine digits.

        With d = L - iz for z = (u + iv) / √2, it is Re(2 p(2L/d - 1) / d² + 1 / (d √π)).
        """
        u, v = (self._within(k, low, 1e8, False) for k, low in [(u, -1e8), (v, 0)])
        real, imaginary = self("+", _L, self("*", v, 0.5**0.5)), self("*", u, 0.5**0.5)
        size = self("+", self("*", real, real), self("*", imaginary, imaginary))
        a, b = (self._within(self("/", k, size), -1 / _L, 1 / _L, False) for k in (real, imaginary))
        x, y = self("-", self("*", 2 * _L, a), 1), self("*", 2 * _L, b)
        p, q = self.made(node(0)), self.made(node(0))
        for term in _SERIES:
            p, q = (
                self("+", term, self("-", self("*", p, x), self("*", q, y))),
                self("+", self("*", p, y), self("*", q, x)),
            )
        square, cross = self("-", self("*", a, a), self("*", b, b)), self("*", a, b)
        series = self("-", self("*", p, square), self("*", self("*", 2, q), cross))
        return self("+", self("*", 2, series), self("*", a, np.pi**-0.5))

    def _bounds(self, tree: Node, args: list[Bounds]) -> tuple[float, float, float]:
        a, b, *_ = *args, Bounds(0, 0, 1), Bounds(0, 0, 1)
        match tree.op:
            case "number":
                return tree.value, tree.value, abs(tree.value) or _HUGE
            case "value":
                return -self.limits[tree.value.name], self.limits[tree.value.name], 0
            case "cell" if isinstance(values := tree.value.values, np.ndarray):
                least = np.abs(values[values != 0] * 1.0).min(initial=_HUGE)
                return float(values.min()), float(values.max()), float(least)
            case "missing" | "blank" | "cell":
                return 0, 1, 1
            case "level" | "find":
                return 0, 1e9, 1
            case "negative":
                return -a.high, -a.low, a.least
            case "abs":
                return max(a.low, -a.high, 0), a.size, a.least
            case "floor":
                return a.low - 1, a.high, 1
            case "rounded":
                return min(a.low, 0), max(a.high, 0), b.low * _DIGITS
            case "sum" | "+" | "-":
                terms = [a, Bounds(-b.high, -b.low, b.least)] if tree.op == "-" else args
                low, high, _ = map(sum, zip(*terms, strict=True))
                cancels = terms[1:] and any(term.low < 0 for term in terms)
                return low, high, min(term.least for term in terms) * (_DIGITS if cancels else 1)
            case "*":
                ends = [x * y for x in a[:2] for y in b[:2]]
                is_square = tree.args[0] is tree.args[1]
                return max(min(ends), 0) if is_square else min(ends), max(ends), a.least * b.least
            case "/" if b.low <= 0 <= b.high:
                return -a.size / b.least, a.size / b.least, a.least / b.size
            case "/":
                ends = [x / y for x in a[:2] for y in b[:2]]
                return min(ends), max(ends), a.least / b.size
            case "min" | "max":
                pick = min if tree.op == "min" else max
                return pick(a.low, b.low), pick(a.high, b.high), min(a.least, b.least)
            case "below":
                lows, highs, leasts = zip(*args[2:], strict=True)
                return min(lows), max(highs), min(leasts)
            case "exp" | "sqrt" | "log" | "log2" | "log10":
                low, high = getattr(np, tree.op)(a[:2]).tolist()
                return low, high, {"exp": 0, "sqrt": a.least**0.5}.get(tree.op, _DIGITS)
            case "quadratic":
                root = sum(arg.size for arg in args) * float(np.abs(tree.value.keys).max()) ** 0.5
                return -root * root, root * root, 0
        return -_BOUNDED[tree.op], _BOUNDED[tree.op], min(a.least, _DIGITS**2)
