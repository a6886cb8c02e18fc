"""Sufficient statistics: all that a model keeps of its rows. They merge, and do not grow."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from unbend.arrays import Bools, Floats
from unbend.bases.polynomial import Affine, Polynomial
from unbend.driver.conjugate.spline import SplineBasis
from unbend.frames.rows import Rows
from unbend.moments.factor import STEPS, Factor
from unbend.tables.observation import SIGMA
from unbend.tables.usable import is_constant

Basis = Polynomial | Affine | SplineBasis

SAMPLE_ROWS = 500  # enough for a picture, and for a test of the residuals
_REMEMBERED = 6.0  # standard deviations of x, past which faded rows no longer set the basis


Y, SD, REPEATS, NUMBER = range(-4, 0)  # the columns of `Statistics.seen` that follow the features


@dataclass(frozen=True)
class Statistics:
    """The factor of [basis(x), y - origin]. The prior is added only when an answer is wanted.

    The columns of `seen` are each feature, y, sigma, the row's repeats and its number in the table.
    Its rows are the lowest values, the highest values, and then a sample.
    """

    basis: Basis
    origin: float
    factor: Factor
    seen: Floats

    @classmethod
    def empty(cls, basis: Basis, forgetting: float) -> Self:
        seen = _blank(len(basis.centre) if isinstance(basis, Affine) else 1)
        return cls(basis, 0.0, Factor.empty(basis.size + 1, forgetting), seen)

    @classmethod
    @np.errstate(all="ignore")  # the pass refuses an overflow, with its remedy
    def of(
        cls,
        basis: Any,
        forgetting: float,
        x: Sequence[Floats],
        rows: Rows,
        sigma: Floats | float,
        hard: bool = False,
    ) -> Self:
        """Sum the features x in the basis that suits them, so that no pass has to come first."""
        if not len(rows):
            return cls.empty(basis, forgetting)
        seen = _sampled(x, rows, sigma)
        seen[:2, :SD] = np.transpose([(column.min(), column.max()) for column in (*x, rows.y)])
        if isinstance(basis, Affine):
            basis = _on_typical(basis, seen[2 : 2 + len(rows)])
        else:
            basis = basis.on(*(seen[:2] if forgetting == 1 else _recent_range(x[0], forgetting)))
        origin = float(rows.y[-1]) if basis.intercept else 0.0
        columns = np.empty((basis.size + 1, len(rows)))
        for j, column in enumerate(basis.columns(x)):
            columns[j] = column
        columns[-1] = rows.y - origin
        factor = Factor.of(columns, rows.weights, sigma, forgetting, hard)
        return cls(basis, origin, factor, seen)

    @classmethod
    @np.errstate(all="ignore")
    def in_place(
        cls, basis: Any, forgetting: float, x: Sequence[Floats], rows: Rows, sigma: Floats | float
    ) -> Self | None:
        """Do as `of` does for an affine basis, in one reading. See `Factor.in_place` for None."""
        if not len(rows):
            return None
        seen, ones = _sampled(x, rows, sigma), np.broadcast_to(1.0, len(rows))
        basis = _on_typical(basis, seen[2 : 2 + len(rows)])
        origin, first = (float(rows.y[-1]), 0) if basis.intercept else (0.0, 1)
        columns, centres = [ones, *x, rows.y][first:], np.r_[0, basis.centre, origin][first:]
        factor, ends = Factor.in_place(columns, centres, rows.weights, sigma, forgetting)
        seen[:2, :SD] = ends[:, 1 - first :]
        return None if factor is None else cls(basis, origin, factor, seen)

    @property
    def n_rows(self) -> int:
        return self.factor.n_rows

    @property
    def low(self) -> Floats:
        return self.seen[0, :Y]

    @property
    def high(self) -> Floats:
        return self.seen[1, :Y]

    @property
    def sample(self) -> Floats:
        return self.seen[2 : 2 + self.n_rows]

    @property
    def constant(self) -> Bools:
        """Which features have had one value, but for rounding."""
        return is_constant(self.low, self.high, self.sample[:, :Y])

    def merge(self, later: Self) -> Self:
        if not self.n_rows or not later.n_rows:
            one = self if self.n_rows else later
            return one.moved(one.basis, one.origin)
        seen = np.zeros_like(self.seen)
        seen[0] = np.minimum(self.seen[0], later.seen[0])
        seen[1] = np.maximum(self.seen[1], later.seen[1])
        share = SAMPLE_ROWS * self.n_rows // (self.n_rows + later.n_rows)
        old = self.sample[_spread(len(self.sample), max(share, SAMPLE_ROWS - later.n_rows))]
        kept = np.vstack([old, later.sample[_spread(len(later.sample), SAMPLE_ROWS - len(old))]])
        seen[2 : 2 + len(kept)] = kept

        (low, high), ends = later.span(), self.span()
        if self.factor.forgetting ** later.factor.sums[STEPS] > 1e-30:  # its root is above rounding
            low, high = np.minimum(low, ends[0]), np.maximum(high, ends[1])
        basis = self.basis.on(low, high)
        first, second = (part.moved(basis, later.origin).factor for part in (self, later))
        return type(self)(basis, later.origin, first.merge(second), seen)

    def renumbered(self, first: int) -> Self:
        """Return the statistics of rows that follow so many others."""
        seen = self.seen.copy()
        seen[2:, NUMBER] += first * (seen[2:, NUMBER] >= 0)
        return replace(self, seen=seen)

    def with_sample(self, x: Sequence[Floats], rows: Rows) -> Self:
        """Return the same sums with other rows as their sample."""
        seen = self.seen.copy()
        columns = *x, rows.y, rows.x[SIGMA], rows.repeats, rows.numbers
        seen[2 : 2 + len(rows)] = np.column_stack(columns)
        return replace(self, seen=seen)

    def moved(self, basis: Any, origin: float) -> Self:
        """Return the same rows in another basis, with another origin for the target."""
        change = np.eye(basis.size + 1)
        change[:-1, :-1] = self.basis.change(basis, bool(np.any(self.low < self.high)))
        change[0, -1] = self.origin - origin
        factor = self.factor.times(change)
        return type(self)(basis, origin, factor, self.seen.copy())

    def span(self) -> tuple[Floats, Floats]:
        """Return the range of x that matters. With forgetting, it follows the recent rows."""
        basis, upper = self.basis, self.factor.upper
        if self.factor.forgetting < 1 and isinstance(basis, Polynomial) and basis.size > 1:
            mean, sd = upper[:2, 1] / (upper[0, 0] or np.inf) * basis.radius
            if sd and self.low < self.high:
                ends = basis.centre + mean + _REMEMBERED * abs(sd) * np.array([[-1], [1]])
                return ends[0].clip(self.low, self.high), ends[1].clip(self.low, self.high)
        return self.low, self.high


def _blank(n_features: int) -> Floats:
    seen = np.zeros((2 + SAMPLE_ROWS, n_features - Y))
    seen[0], seen[1] = np.inf, -np.inf
    return seen


def _sampled(x: Sequence[Floats], rows: Rows, sigma: Floats | float) -> Floats:
    """Return `Statistics.seen`, but for the ranges of the features and y."""
    seen, shown = _blank(len(x)), _spread(len(rows), SAMPLE_ROWS)
    sample = seen[2 : 2 + len(shown)]
    for j, column in enumerate([*x, rows.y, np.broadcast_to(sigma, len(rows))]):
        sample[:, j] = column[shown]
    sample[:, REPEATS] = 1 if rows.weights is None else rows.weights[shown]
    sample[:, NUMBER] = rows.numbers[shown]
    seen[:2, SD] = np.min(sigma), np.max(sigma)
    return seen


def _on_typical(basis: Affine, sample: Floats) -> Affine:
    """Centre the basis on a typical value, since the midpoint may be far from all."""
    typical = np.median(sample[:31, :Y], axis=0)  # a few will do
    return basis.on(typical, typical)


def _spread(n: int, size: int) -> Any:
    """Return up to `size` of n places, evenly spread."""
    return np.arange(min(n, size)) * n // max(min(n, size), 1)


def _recent_range(x: Floats, forgetting: float) -> tuple[Floats, Floats]:
    """Return the range of the rows that have not faded away."""
    recent = x[-2 - int(20 / (1 - forgetting)) :]  # the row before has under e⁻²⁰ of its weight
    recent = recent if recent.min() < recent.max() else x
    return recent.min(keepdims=True), recent.max(keepdims=True)
