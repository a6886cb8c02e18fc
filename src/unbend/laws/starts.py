"""Starts for any formula, in any units, by dimensional analysis.

Terms that are added have one size, a function's argument is near 1, and the whole is the size of y.
Those are linear equations in the logs of the coefficients' sizes. Their solution gives each as
c · X^p · Y^q, and a start draws X from the lengths that x could show.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from unbend.arrays import Floats
from unbend.bases.expression import Node
from unbend.laws.law import Law

_MOST_CYCLES = 2000  # in a periodogram
_PEAKS = 4


def dimensions(law: Law) -> Floats:
    """log c, p and q, by coefficients."""
    count = len(law.names)
    unit = np.eye(count + 3)  # for the log of each coefficient's size, 1, log X and log Y
    equations = [np.zeros(count + 3)]

    def size(node: Node) -> Floats:
        each = [size(arg) for arg in node.args]
        match node.op:
            case "number":
                return np.asarray(unit[count] * np.log(abs(node.value) or 1))
            case "name":
                return np.asarray(
                    unit[count + 1 if node.value == law.x else law.names.index(node.value)]
                )
            case "negative" | "abs":
                return each[0]
            case "sqrt":
                return each[0] / 2
            case "*" | "/":
                return each[0] + each[1] if node.op == "*" else each[0] - each[1]
            case "+" | "-" | "min" | "max":
                equations.append(each[0] - each[1])
                return each[0] if each[1][:count].any() else each[1]
            case "^" if not node.args[1].degree([law.x, *law.names]):
                return np.asarray(each[0] * np.nan_to_num(node.args[1].at({}, ())[0]).clip(-99, 99))
            case "^":  # an unknown power is taken to be about 1
                equations.append(each[1])
                return each[0]
        equations.append(each[0])
        return 0 * each[0]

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
    def of(cls, law: Law, x: Floats, y: Floats) -> Self:
        gaps = np.diff(np.unique(x)) if np.ptp(x) else np.abs(x[:1]) + (x[0] == 0)
        least = np.abs(x[x != 0]).min(initial=np.inf)
        gap, height = float(np.median(gaps)), float(np.abs(y).max()) or 1.0
        return cls(law, x, height, dimensions(law), gap, min(gap, max(least, gaps.min())) / 3)

    @property
    def span(self) -> float:
        return float(np.ptp(self.x)) or self.gap

    @property
    def natural(self) -> Floats:
        """The log of each coefficient's size, where X is the span of x."""
        return np.asarray(np.log([np.e, self.span, self.height]) @ self.powers)

    @np.errstate(all="ignore")
    def drawn(self, rng: np.random.Generator, count: int, left: Floats) -> Floats:
        """Starts by coefficients. `left` is what the best fit so far leaves of y."""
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
        points = np.exp(logs + strays * (lengths - np.log(self.span) * (p != 0))) * np.where(
            some(0.3), -1, 1
        )
        points = np.where(
            some(0.05) & (p == 0), np.exp(np.sign(points) / np.exp(lengths)), points
        )  # as in b^x

        # A place along x: anywhere in the data, or where the fit is worst.
        weights = np.nan_to_num((left / (np.abs(left).max() or 1)) ** 2) + 1e-9
        places = np.where(
            some(0.5),
            rng.choice(self.x, shape),
            rng.choice(self.x, shape, p=weights / weights.sum()),
        )
        places += self.gap * rng.uniform(-0.5, 0.5, shape)
        points = np.where(
            some(0.5) & (p == 1) & (q == 0),
            np.exp(offset) * places * np.where(some(0.15), -1, 1),
            points,
        )
        if self.law.is_periodic:
            waves = np.exp(offset - p * np.log(rng.choice(self.frequencies(left), shape)))
            points = np.where(some(0.6) & (p != 0) & (q == 0), waves, points)
        return self._bounded(rng, points)

    def frequencies(self, left: Floats) -> Floats:
        """The highest peaks of the periodogram, up to the shortest wave that x could show."""
        u, cycles = (
            (self.x - self.x.mean()) / self.span,
            min(self.span / self.gap / 2, _MOST_CYCLES),
        )
        left = left / (np.abs(left).max() or 1)
        left = left - left.mean() - u * (u @ left) / (u @ u or 1)
        tried = 2 * np.pi * np.arange(0.5, max(cycles, 1), 0.2)
        power = np.concatenate(
            [
                np.abs(np.exp(1j * np.outer(own, u)) @ left)
                for own in np.array_split(tried, len(tried) // 500 + 1)
            ]
        )
        peaks = power * (power >= np.r_[0, power[:-1]]) * (power >= np.r_[power[1:], 0])
        return np.asarray(tried[np.argsort(-peaks)[:_PEAKS]] / self.span)

    def _bounded(self, rng: np.random.Generator, points: Floats) -> Floats:
        """One past a bound is moved inside it by its own size, or else to anywhere between."""
        low, high = self.law.ends
        inside = np.where(
            points < low, low + abs(points), np.where(points > high, high - abs(points), points)
        )
        between = low + rng.random(points.shape) * (high - low)
        return np.where((low <= inside) & (inside <= high), inside, between)
