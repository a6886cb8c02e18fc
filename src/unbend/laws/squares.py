"""Least squares from many starts at once: Levenberg and Marquardt's method, by variable projection.

The coefficients in which a formula is linear are solved exactly for each value of the others (Golub
and Pereyra 1973), so only the others need a start. Each row of `points` is one start.
"""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np

from unbend.arrays import Bools, Floats
from unbend.laws.descent import LEAST_DAMPING, STUCK
from unbend.laws.law import Law

LOST = 1e-11  # of a column's length: what is left of it once others explain it, to rounding


class Projected(NamedTuple):
    points: Floats  # with the linear coefficients solved
    left: Floats  # the weighted residuals
    rss: Floats  # infinite where the formula is not defined
    axes: Floats  # starts by linear coefficients by rows: an orthonormal basis of their columns

    def take(self, which: Any) -> "Projected":
        return Projected(*(array[which] for array in self))


def _dot(a: Floats, b: Floats) -> Floats:
    return np.asarray(np.vecdot(a, b))


def _unit(column: Floats) -> tuple[Floats, Floats]:
    """Return the column over its largest entry, so that its square is a float; and that entry."""
    size = np.abs(column).max(axis=1)
    size[~(size > 0)] = 1
    return column / size[:, None], size


@dataclass(frozen=True)
class Squares:
    """Σ (root · (y - law(x)))², as a function of the coefficients."""

    law: Law
    x: Floats  # inputs by rows
    y: Floats
    roots: Floats  # of the rows' weights
    linear: Bools
    ordered: bool = field(default=False, kw_only=True)  # whether the law's plateaus must be so

    def on(self, rows: Any) -> Self:
        return replace(self, x=self.x[:, rows], y=self.y[rows], roots=self.roots[rows])

    @np.errstate(all="ignore")
    def projected(self, points: Floats, free: Any = True) -> Projected:
        """Solve the linear coefficients that are `free`, by modified Gram-Schmidt."""
        places = self.linear.nonzero()[0]
        solved = np.atleast_2d(self.linear & free)
        points = np.where(solved, 0.0, points)
        value, columns = self.law.at(self.x, points, places)
        left, count = (self.y - value) * self.roots, len(places)
        axes = np.empty((len(points), count, len(self.y)))
        upper = np.zeros((count, count + 1, len(points)))
        sizes = np.ones((count, len(points)))
        for k, j in enumerate(places):
            column, sizes[k] = _unit(columns[k] * self.roots)
            for i in range(k):
                upper[i, k] = _dot(axes[:, i], column)
                column -= upper[i, k][:, None] * axes[:, i]
            length = np.sqrt(_dot(column, column))
            upper[k, k] = np.where(solved[:, j] & (length > LOST), length, np.inf)
            axes[:, k] = column / upper[k, k][:, None]
            upper[k, -1] = _dot(axes[:, k], left)
            left -= upper[k, -1][:, None] * axes[:, k]
        for k in reversed(range(count)):
            coefficient = upper[k, -1] / upper[k, k]
            upper[:k, -1] -= upper[:k, k] * coefficient
            points[:, places[k]] += coefficient / sizes[k]
        rss = _dot(left, left) + 0 * points.sum(axis=1)
        if self.ordered:
            rss[np.greater(*points.T[self.law.plateaus])] = np.inf
        return Projected(points, left, np.where(rss >= 0, rss, np.inf), axes)

    @np.errstate(all="ignore")
    def descended(
        self, points: Floats, steps: int, tolerance: float = 1e-9, free: Bools | None = None
    ) -> tuple[Floats, Floats]:
        """Return each start's end and its RSS. One stops if it could gain under that share."""
        free = np.broadcast_to(self.law.free if free is None else free, points.shape)
        now = self.projected(points, free)
        points, rss, damping = now.points.copy(), now.rss.copy(), np.full(len(points), 1e-3)
        live = np.flatnonzero(np.isfinite(rss) & (free & ~self.linear).any(axis=1))
        now = now.take(live)
        for _ in range(steps):
            if not len(live):
                break
            moved, promise = self.step(now, free[live], damping[live])
            trial = self.projected(moved, free[live])
            better = trial.rss < now.rss
            for old, new in zip(now, trial, strict=True):
                old[better] = new[better]
            points[live], rss[live] = now.points, now.rss
            damping[live] = np.maximum(damping[live] * np.where(better, 0.2, 6.0), LEAST_DAMPING)
            if not (going := (promise > tolerance * now.rss) & (damping[live] < STUCK)).all():
                live, now = live[going], now.take(going)
        return points, rss

    @np.errstate(all="ignore")
    def step(self, now: Projected, free: Bools, damping: Floats) -> tuple[Floats, Floats]:
        """Return the next points, and about what an undamped step would gain."""
        places = np.flatnonzero(~self.linear & self.law.free)
        slopes = np.multiply(
            self.law.at(self.x, now.points, places)[1].swapaxes(0, 1), self.roots, order="C"
        )
        sizes = np.abs(slopes).max(axis=2).clip(1e-300)
        slopes /= sizes[:, :, None]
        slopes -= slopes @ now.axes.swapaxes(1, 2) @ now.axes  # Kaufman's (1975) Jacobian
        lengths = np.sqrt(np.einsum("sjn,sjn->sj", slopes, slopes))
        moving = free[:, places] & (lengths > LOST)
        slopes *= np.where(moving, 1 / lengths, 0)[:, :, None]
        sizes *= np.where(moving, lengths, 1)
        square, gradient = slopes @ slopes.swapaxes(1, 2), slopes @ now.left[:, :, None]
        eye, at = np.eye(len(places)), now.points[:, places]
        damped = square + damping[:, None, None] * eye
        step = np.linalg.solve(damped, gradient)[:, :, 0]
        # A step goes at most nine tenths of the way to a bound, and the others then allow for that.
        low, high = 0.9 * (self.law.ends[:, None, places] - at) * sizes
        if (held := (step < low) | (step > high)).any():
            wanted = np.where(held, step.clip(low, high), gradient[:, :, 0])[:, :, None]
            damped = np.where(held[:, :, None], eye, damped)
            step = np.linalg.solve(damped, wanted)[:, :, 0].clip(low, high)
        points = now.points.copy()
        points[:, places] = at + step / sizes
        return points, np.abs(np.sum(step * gradient[:, :, 0], axis=1)) * (1 + 1e3 * damping)
