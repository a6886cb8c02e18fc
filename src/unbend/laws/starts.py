"""Starts for any formula, in any units, by dimensional analysis.

Terms that are added have one size, a function's argument is near 1, and the whole is the size of y.
Those are linear equations in the logs of the coefficients' sizes. Their solution gives each as
c · X^p · Y^q, and a start draws X from the lengths that x could show. Where a law has several
inputs, each is x in turn, and the others are numbers of their typical size.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from unbend.arrays import Floats
from unbend.bases.expression import Node
from unbend.laws.law import Law

_MOST_CYCLES = 2000  # in a periodogram
_PEAKS = 4


def dimensions(law: Law, others: Mapping[str, float]) -> Floats:
    """Return log c, p and q, by coefficients. `others` are the sizes of the inputs besides x."""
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
                return np.asarray(
                    sizes[0] * np.nan_to_num(node.args[1].at({}, {})[0]).clip(-99, 99)
                )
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
    gap: float  # the typical step between the values of x
    finest: float  # the shortest length that x could show

    @classmethod
    def of(cls, law: Law, inputs: Floats, y: Floats, which: int) -> Self:
        """`inputs` are by rows, and `which` of them is x."""
        x, others = inputs[which], dict(zip(law.inputs, np.abs(inputs).mean(axis=1), strict=True))
        del others[law.inputs[which]]
        gaps = np.diff(np.unique(x)) if np.ptp(x) else np.abs(x[:1]) + (x[0] == 0)
        least = np.abs(x[x != 0]).min(initial=np.inf)
        gap, height = float(np.median(gaps)), float(np.abs(y).max()) or 1.0
        return cls(
            law, x, height, dimensions(law, others), gap, min(gap, max(least, gaps.min())) / 3
        )

    @property
    def span(self) -> float:
        return float(np.ptp(self.x)) or self.gap

    @property
    def natural(self) -> Floats:
        """The log of each coefficient's size, where X is the span of x."""
        return np.asarray(np.log([np.e, self.span, self.height]) @ self.powers)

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
        pieces = np.array_split(tried, len(tried) // 500 + 1)
        power = np.concatenate([np.abs(np.exp(1j * np.outer(piece, u)) @ left) for piece in pieces])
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


def drawn(starts: list[Starts], rng: np.random.Generator, count: int, left: Floats) -> Floats:
    """Return starts by coefficients, with each drawn for an input whose units it has."""
    points, settled = starts[0].drawn(rng, count, left), starts[0].powers[1] != 0
    for other in starts[1:]:
        belongs = other.powers[1] != 0
        taken = belongs & (~settled | (rng.random(points.shape) < 0.5))
        points, settled = np.where(taken, other.drawn(rng, count, left), points), settled | belongs
    return points
