"""What can be read along a curve: its height, slope, area, roots and peak, each with its slopes in
the coordinates. A root's slopes follow from the implicit function theorem.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from unbend.arrays import Floats
from unbend.laws.coordinates import Coordinates, Dual

_GRID = 24, 400  # the fewest and the most places in the data's range at which to look
_HALVINGS = 12  # of a grid's cell, after which a straight line finds a root to eight digits
_STEP = 1e-4  # of the distance between values of x, for a slope by differences
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(5)
_OUT = np.geomspace(1e-2, 1e4, 19)  # how far past the data to look, in their range
_FAR = 10.0 ** np.array([2, 4, 8, 16, 32, 64, 128])  # and where to look for a plateau


@dataclass(frozen=True)
class Span:
    """Where each curve has its data: from `low` to `high` along one input."""

    low: Floats
    high: Floats
    inputs: Floats  # by curves: the values at which the other inputs are held
    along: int
    pattern: Floats  # places from 0 to 1, which are dense where the data are

    @classmethod
    def of(cls, x: Floats) -> Self:
        """Return that of one curve. It runs along the input that has the most values."""
        along = int(np.argmax([len(np.unique(values)) for values in x]))
        ends = x[along].min(keepdims=True), x[along].max(keepdims=True)
        return cls(*ends, x.mean(axis=1, keepdims=True), along, cls.pattern_of(x[along]))

    @staticmethod
    def pattern_of(x: Floats) -> Floats:
        values = np.unique(x)
        places = np.linspace(0, len(values) - 1, np.clip(3 * len(values), *_GRID))
        shares = np.interp(places, range(len(values)), values - values[0]) / (np.ptp(values) or 1)
        # A blank stands any number of dilutions below the first dose.
        return np.unique(np.r_[shares, shares[1] * np.geomspace(1e-6, 0.1, 6), 1])

    def take(self, which: Any) -> Self:
        return replace(
            self, low=self.low[which], high=self.high[which], inputs=self.inputs[:, which]
        )

    @property
    def width(self) -> Floats:
        return np.where(self.high > self.low, self.high - self.low, 1.0)

    @property
    def grid(self) -> Floats:
        return self.low + self.pattern[:, None] * self.width


@dataclass(frozen=True)
class Along:
    """Some curves, each at one point. An argument is a `Dual`, and so is each result."""

    coordinates: Coordinates
    points: Floats
    span: Span

    def at(self, x: Dual) -> Dual:
        value, gradient = self._at(x[0])
        return value, (gradient + self._slope(x[0])[0] * x[1] if np.any(x[1]) else gradient)

    def slope(self, x: Dual) -> Dual:
        value, gradient = self._slope(x[0])
        return value, (gradient + self._bend(x[0]) * x[1] if np.any(x[1]) else gradient)

    def where(self, y: Dual) -> Dual:
        """The first x in the data at which the curve is y, or else the nearest outside them."""
        span, each = self.span, np.arange(self.points.shape[1])
        x = self.root(span.grid, y[0], 0 * span.grid[1:])
        if len(lost := each[np.isnan(x)]):
            span, some = span.take(lost), replace(self, points=self.points[:, lost])
            out, to_zero = (
                _OUT[:, None] * span.width,
                np.geomspace(1e-12, 0.5, 25)[:, None] * span.low,
            )
            grid = np.vstack(
                [span.low - out, to_zero, 0 * span.low, span.low, span.high, span.high + out]
            )
            grid = np.sort(grid, axis=0)
            away = np.maximum(span.low - grid[1:], grid[:-1] - span.high)
            away[away < 0] = np.inf  # the data's own range has no root
            x[lost] = replace(some, span=span).root(
                grid, np.broadcast_to(y[0], x.shape)[lost], away
            )
        return x, (y[1] - self._at(x)[1]) / self._slope(x)[0]

    def area(self, start: Dual, end: Dual) -> Dual:
        """By Gauss and Legendre's rule. An infinite end is mapped to a finite one."""
        a, b = (np.broadcast_to(k[0], self.span.low.shape) for k in (start, end))
        if np.isinf(a).any():
            middle = (self.span.low + self.span.high) / 2, 0.0
            (left, to_left), (right, to_right) = self.area(middle, start), self.area(middle, end)
            return right - left, to_right - to_left
        even = np.linspace(0, 1, len(self.span.pattern))
        edges = np.union1d(even, np.geomspace(1e-6, 1, 16))
        u = (edges[:-1] + np.diff(edges) * (_NODES[:, None] + 1) / 2).reshape(-1, 1)
        weights = np.outer(_WEIGHTS / 2, np.diff(edges)).reshape(-1, 1)
        if endless := np.isinf(b).any():
            reach = np.sign(b) * self.span.width
            x, weights = a + reach * u / (1 - u), weights * reach / (1 - u) ** 2
        else:
            x, weights = a + u * (b - a), weights * (b - a)
        values, slopes = self._values(x, True)
        value, gradient = np.sum(weights * values, 0), np.sum(weights * slopes, 1)
        if endless:  # a curve that does not die away has no such area
            value[np.abs(weights * values)[-1] > 1e-3 * np.abs(weights * values).sum(0)] = np.nan
        for sign, (place, moves) in [(-1, start), (1, end)]:
            gradient = gradient + sign * self._at(place)[0] * moves if np.any(moves) else gradient
        return value, gradient

    def ec(self, percent: Dual) -> Dual:
        """The x at which the curve has gone so far from its first plateau to its last.

        A curve with no first plateau, such as a decay, starts from x = 0.
        """
        (first, to_first), (last, to_last) = self._plateau(-1), self._plateau(1)
        from_zero = ~(np.abs(first - last) > 1e-6 * np.abs(last))
        zero, to_zero = self._at(0.0)
        first, to_first = np.where(from_zero, zero, first), np.where(from_zero, to_zero, to_first)
        share = percent[0] / 100
        moves = to_first + share * (to_last - to_first) + (last - first) * percent[1] / 100
        return self.where((first + share * (last - first), moves))

    def peak_x(self) -> Dual:
        """The highest point inside the data or, if that is at an end, the lowest."""
        grid, each = self.span.grid, np.arange(self.points.shape[1])
        values = np.nan_to_num(self._values(grid)[0])
        highest, lowest, last = values.argmax(0), values.argmin(0), len(grid) - 1
        ends, slack = values[[0, -1]], 1e-9 * np.ptp(values, axis=0)
        rises = values[highest, each] > ends.max(0) + slack
        falls = values[lowest, each] < ends.min(0) - slack
        # Beside a deep dip, a slight rise is only the background.
        middle = np.median(values, axis=0)
        rises &= ~falls | (values.max(0) - middle > (middle - values.min(0)) / 2)
        k = np.where(rises, highest, lowest).clip(1, last - 1)
        x = _bisected(lambda x: self._slope(x, False)[0], grid[k - 1, each], grid[k + 1, each])
        x = np.where(rises | falls, x, np.nan)
        return x, -self._slope(x)[1] / self._bend(x)

    def peak_y(self) -> Dual:
        return self._at(self.peak_x()[0])

    def _values(self, x: Floats, slopes: bool = False) -> tuple[Floats, Floats]:
        """x is places by curves."""
        inputs: Any = [
            x if k == self.span.along else held for k, held in enumerate(self.span.inputs)
        ]
        values, each = self.coordinates.at(inputs, self.points, slopes)
        gradient = np.array([np.broadcast_to(slope, x.shape) for slope in each])
        return values + np.zeros(x.shape), np.nan_to_num(gradient, posinf=0, neginf=0)

    def _at(self, x: Any) -> Dual:
        values, gradient = self._values(np.broadcast_to(x, (1, *self.span.low.shape)), True)
        return values[0], gradient[:, 0]

    def _step(self, x: Any) -> Floats:
        """Near 0, a law may change on the scale of x itself."""
        cell = self.span.width / len(self.span.pattern)
        return np.asarray(_STEP * np.where(x == 0, cell * _STEP, np.minimum(cell, np.abs(x))))

    def _slope(self, x: Any, slopes: bool = True) -> Dual:
        step = np.maximum(self._step(x), 1e-9 * np.abs(x))
        ends = np.array([x - step * (x != 0), x + step])  # a law may not be defined below 0
        values, gradient = self._values(ends, slopes)
        width = ends[1] - ends[0]
        return (values[1] - values[0]) / width, (
            gradient[:, 1] - gradient[:, 0]
        ) / width if slopes else 0

    def _bend(self, x: Any) -> Floats:
        step = 100 * self._step(x)
        return np.asarray(
            (self._slope(x + step, False)[0] - self._slope(x - step, False)[0]) / (2 * step)
        )

    def root(self, grid: Floats, y: Any, cost: Floats) -> Floats:
        """Return the crossing in the cell of least cost. A jump through infinity is none."""
        gaps, each = self._values(grid)[0] - y, np.arange(grid.shape[1])
        cost = np.where((gaps[:-1] * gaps[1:] <= 0) & (gaps[:-1] != gaps[1:]), cost, np.inf)
        k = cost.argmin(axis=0)
        x = _bisected(lambda x: self._values(x[None])[0][0] - y, grid[k, each], grid[k + 1, each])
        missed = np.abs(self._values(x[None])[0][0] - y) > np.abs(gaps[k, each] - gaps[k + 1, each])
        return np.where(np.isfinite(cost[k, each]) & ~missed, x, np.nan)

    def _plateau(self, side: int) -> Dual:
        """The curve's limit on one side: its farthest finite value, if that has stopped moving."""
        size, each = (
            np.maximum(np.abs(self.span.low), np.abs(self.span.high)),
            np.arange(len(self.span.low)),
        )
        values, gradient = self._values(side * _FAR[:, None] * size, True)
        k = (np.cumprod(np.isfinite(values), axis=0).sum(axis=0) - 1).clip(0)
        limit, before = values[k, each], values[(k - 1).clip(0), each]
        inside = np.ptp(np.nan_to_num(self._values(self.span.grid[[0, -1]])[0]), axis=0)
        is_level = (np.abs(limit - before) <= inside / 100) & (k > 0)
        return np.where(is_level, limit, np.nan), gradient[:, k, each]


def _bisected(function: Callable[[Floats], Floats], low: Floats, high: Floats) -> Floats:
    below, above = function(low), function(high)
    for _ in range(_HALVINGS):
        value = function(middle := (low + high) / 2)
        is_low = value * below > 0
        low, below = np.where(is_low, middle, low), np.where(is_low, value, below)
        high, above = np.where(is_low, high, middle), np.where(is_low, above, value)
    return np.where(below == above, low, low + (high - low) * below / (below - above))
