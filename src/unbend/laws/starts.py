"""Starts for any formula, in any units, by dimensional analysis.

Terms that are added have one size, a function's argument is near 1, and the whole is the size of y.
Those are linear equations in the logs of the coefficients' sizes. Their solution gives each as
c · X^p · Y^q, and a start draws X from the lengths that x could show. Where a law has several
inputs, each is x in turn, and the others are numbers of their typical size.
"""

from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any, Self

import numpy as np

from unbend.arrays import Floats
from unbend.bases.expression import Node
from unbend.laws.law import REMEMBERED, Law
from unbend.laws.tape import Tape

_MOST_CYCLES = 2000  # in a periodogram
_PEAKS = 4
_BLOCK = 500  # frequencies at a time


@lru_cache(REMEMBERED)
def dimensions(text: str, inputs: tuple[str, ...], *sizes: tuple[str, float]) -> Floats:
    """Return log c, p and q, by coefficients. The `sizes` are those of the inputs besides x."""
    law, others = Law(text, text, inputs), dict(sizes)
    count = len(law.names)
    unit = np.eye(count + 3)  # for the log of each coefficient's size, 1, log X and log Y
    equations = [np.zeros(count + 3)]

    def size(node: Node) -> Floats:
        sizes = [size(arg) for arg in node.args]
        match node.op:
            case "number":
                return np.asarray(unit[count] * np.log(abs(node.value) or 1))
            case "name" if node.value in others:
                return np.asarray(unit[count] * np.log(others[node.value] or 1))
            case "name":
                is_x = node.value in law.inputs
                return np.asarray(unit[count + 1 if is_x else law.names.index(node.value)])
            case "negative" | "abs":
                return sizes[0]
            case "sqrt":
                return sizes[0] / 2
            case "*" | "/":
                return sizes[0] + sizes[1] if node.op == "*" else sizes[0] - sizes[1]
            case "+" | "-" | "min" | "max":
                equations.append(sizes[0] - sizes[1])
                return sizes[0] if sizes[1][:count].any() else sizes[1]
            case "^" if not node.args[1].degree([*law.inputs, *law.names]):
                return np.asarray(sizes[0] * np.nan_to_num(Tape(node.args[1])()[0]).clip(-99, 99))
            case "^":  # an unknown power is taken to be about 1
                equations.append(sizes[1])
                return sizes[0]
        equations.append(sizes[0])
        return 0 * sizes[0]

    with np.errstate(all="ignore"):
        whole = size(law.tree) - unit[count + 2]
    # The size of y counts for little: an unknown power, or a number with units, may be in the way.
    matrix = np.array([*equations, whole / 100])
    return np.asarray(np.linalg.lstsq(matrix[:, :count], -matrix[:, count:])[0].T.round(3))


@dataclass(frozen=True)
class Starts:
    law: Law
    x: Floats
    height: float  # Y
    powers: Floats  # from `dimensions`
    span: float
    gap: float  # the typical step between the values of x
    finest: float  # the shortest length that x could show

    @classmethod
    def of(cls, law: Law, inputs: Floats, y: Floats, which: int) -> Self:
        """`inputs` are by rows, and `which` of them is x."""
        x = inputs[which]
        others = [
            (name, np.abs(inputs[k]).mean()) for k, name in enumerate(law.inputs) if k != which
        ]
        ordered, sizes = np.sort(x), np.abs(x)
        gaps = np.sort(ordered[1:] - ordered[:-1])
        gaps = gaps[gaps > 0] if ordered[-1] > ordered[0] else sizes[:1] + (x[0] == 0)
        gap = float(gaps[len(gaps) // 2] + gaps[(len(gaps) - 1) // 2]) / 2
        finest = min(gap, max(sizes[sizes > 0].min(initial=np.inf), gaps[0])) / 3
        height, span = float(np.abs(y).max()) or 1.0, float(ordered[-1] - ordered[0]) or gap
        return cls(law, x, height, dimensions(law.text, law.inputs, *others), span, gap, finest)

    @property
    def natural(self) -> Floats:
        """The log of each coefficient's size, where X is the span of x."""
        return np.asarray(np.log([np.e, self.span, self.height]) @ self.powers)

    def spread(self, count: int, left: Floats) -> Floats:
        """Return a few starts, evenly over the likeliest values of the nonlinear coefficients."""
        law, (offset, p, q) = self.law, self.powers
        (low, high), nonlinear = law.ends, law.free & ~law.solvable
        is_signed = low < 0
        # A positive number without units, such as an asymmetry, starts at 1 if there are others.
        is_one = ~is_signed & (p == 0) & (len(law.nonlinear) > 2)
        shares, twice, signs = _lattice(count, (*(nonlinear & ~is_one).tolist(),))
        shares, signs = np.where(is_signed, twice, shares), np.where(is_signed, signs, 1)
        lengths = np.log(2 * self.finest) + shares * np.log(1.5 * self.span / self.finest)
        if law.is_periodic:
            waves = self.frequencies(left)
            lengths = -np.log(waves[(shares * len(waves)).astype(int)])
        logs = np.where(p == 0, 3.5 * (shares - 0.5) * ~is_one, p * lengths) + (
            offset + q * np.log(self.height)
        )
        points = signs * np.exp(logs)
        if (is_place := (p == 1) & (q == 0) & ~law.factors & is_signed & nonlinear).any():
            along = (shares + (signs < 0)) * (len(self.x) - 1) / 2
            places = np.interp(along, np.arange(len(self.x)), np.sort(self.x))
            points = np.where(is_place, np.exp(offset) * places, points)
        return np.asarray(points.clip(low, high))

    @np.errstate(all="ignore")
    def drawn(self, rng: np.random.Generator, count: int, left: Floats) -> Floats:
        """Return starts by coefficients. `left` is what the best fit so far leaves of y."""
        (offset, p, q), shape = self.powers, (count, len(self.law.names))

        def some(share: float) -> Any:
            return rng.random(shape) < share

        shortest = self.gap / np.pi if self.law.is_periodic else self.finest
        widest = np.where(some(0.2), 30 * max(self.span, np.abs(self.x).max()), 3 * self.span)
        lengths = np.log(shortest) + rng.random(shape) * np.log(widest / shortest)
        # A few take another power of X, for a formula whose units the analysis could not follow.
        strays = np.where(some(0.08), rng.integers(-2, 3, shape), 0)
        spread = np.where(p == 0, np.where(some(0.2), 3.0, 1.0), 0.3) + abs(q)
        logs = offset + p * lengths + q * np.log(self.height) + spread * rng.normal(size=shape)
        signs = np.where(some(0.3), -1, 1)
        points = signs * np.exp(logs + strays * (lengths - np.log(self.span) * (p != 0)))
        bases = np.exp(signs / np.exp(lengths))  # as in b^x
        points = np.where(some(0.05) & (p == 0), bases, points)

        # A place along x: anywhere in the data, or where the fit is worst.
        weights = np.nan_to_num((left / (np.abs(left).max() or 1)) ** 2) + 1e-9
        anywhere, evenly = some(0.5), rng.choice(self.x, shape)
        places = np.where(anywhere, evenly, rng.choice(self.x, shape, p=weights / weights.sum()))
        places += self.gap * rng.uniform(-0.5, 0.5, shape)
        is_place = some(0.5) & (p == 1) & (q == 0)
        points = np.where(is_place, np.exp(offset) * places * np.where(some(0.15), -1, 1), points)
        if self.law.is_periodic:
            waves = np.exp(offset - p * np.log(rng.choice(self.frequencies(left), shape)))
            points = np.where(some(0.6) & (p != 0) & (q == 0), waves, points)
        return self._bounded(rng, points)

    def frequencies(self, left: Floats) -> Floats:
        """Return the periodogram's highest peaks, down to the shortest wave that x could show."""
        u = (self.x - self.x.mean()) / self.span
        cycles = min(self.span / self.gap / 2, _MOST_CYCLES)
        left = left / (np.abs(left).max() or 1)
        left = left - left.mean() - u * (u @ left) / (u @ u or 1)
        tried = 2 * np.pi * np.arange(0.5, max(cycles, 1), 0.2)
        power, turn = np.empty(len(tried)), np.exp(0.4j * np.pi * u)
        for k in range(0, len(tried), _BLOCK):  # each wave is the last one turned a little further
            waves = np.tile(turn, (len(tried[k : k + _BLOCK]), 1))
            waves[0] = np.exp(1j * tried[k] * u)
            power[k : k + _BLOCK] = np.abs(np.cumprod(waves, axis=0, out=waves) @ left)
        peaks = power * (power >= np.r_[0, power[:-1]]) * (power >= np.r_[power[1:], 0])
        return np.asarray(tried[np.argsort(-peaks)[:_PEAKS]] / self.span)

    def _bounded(self, rng: np.random.Generator, points: Floats) -> Floats:
        """Move a start that is past a bound inside it by its own size, or to anywhere between."""
        low, high = self.law.ends
        inside = np.where(
            points < low, low + abs(points), np.where(points > high, high - abs(points), points)
        )
        between = low + rng.random(points.shape) * (high - low)
        return np.where((low <= inside) & (inside <= high), inside, between)


@cache
def _lattice(count: int, used: tuple[bool, ...]) -> tuple[Floats, Floats, Floats]:
    """Return points that fill a cube evenly; and those as a share of either half, with its sign.

    The first axis is in equal steps, and the others in multiples of irrational numbers.
    """
    steps = np.zeros(len(used))
    steps[[*used]] = [1 / count, *np.resize([0.618034, 0.414214, 0.302776], sum(used))][: sum(used)]
    shares = np.outer(np.arange(count) + 0.5, steps) % 1
    return shares, 2 * shares % 1, np.where(shares < 0.5, 1.0, -1.0)


def drawn(starts: list[Starts], rng: np.random.Generator, count: int, left: Floats) -> Floats:
    """Return starts by coefficients, with each drawn for an input whose units it has."""
    points, settled = starts[0].drawn(rng, count, left), starts[0].powers[1] != 0
    for other in starts[1:]:
        belongs = other.powers[1] != 0
        taken = belongs & (~settled | (rng.random(points.shape) < 0.5))
        points, settled = np.where(taken, other.drawn(rng, count, left), points), settled | belongs
    return points
