"""Polynomials, in bases that are well conditioned on the range of the data."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from unbend.arrays import Floats


@dataclass(frozen=True)
class Polynomial:
    """Legendre's Pₖ(u), with u = (x - centre) / radius. With no intercept, x Pₖ(u).

    The arithmetic is generic, so that it also runs in twice the precision.
    """

    degree: int
    intercept: bool = True
    centre: float = 0.0
    radius: float = 1.0

    @property
    def size(self) -> int:
        return self.degree + self.intercept

    def on(self, low: Floats, high: Floats) -> Self:
        """Return the basis of the same functions that suits x between these ends."""
        radius = float(high[0] - low[0]) / 2
        return replace(self, centre=float(low[0]) + radius, radius=radius or 1.0)

    def columns(self, x: Sequence[Any]) -> Iterator[Any]:
        u = (x[0] - self.centre) / self.radius
        return self._legendre(u * 0.0 + 1.0 if self.intercept else x[0], lambda p: p * u)

    def raw_columns(self, x: Sequence[Floats]) -> Floats:
        return np.asarray(x[0] ** np.arange(1 - self.intercept, self.degree + 1)[:, None])

    def in_raw(self, lift: Callable[[Floats], Any] = np.asarray) -> Iterator[Any]:
        """Yield each function's coefficients on the ascending powers of x."""
        up = np.arange(self.size) - 1
        first = lift(np.eye(self.size)[0])
        return self._legendre(first, lambda p: (p[up] - p * self.centre) / self.radius)

    def change(self, new: Self, varies: bool) -> Floats:
        """Return the upper triangular M for which the `new` columns are these columns times M.

        Rows that all have one x fix no radius, so then only the value at the centre counts.
        """
        k = np.arange(1.0, self.size)
        times_u = np.diag(k / (2 * k - 1), -1) + np.diag(k / (2 * k + 1), 1)
        shift = (self.centre - new.centre) * np.eye(self.size)
        times_new = (varies * self.radius * times_u + shift) / new.radius
        return np.array([*self._legendre(np.eye(self.size)[0], lambda p: times_new @ p)]).T

    def _legendre(self, first: Any, times_u: Callable[[Any], Any]) -> Iterator[Any]:
        """Run Bonnet's recursion, on values or on coefficients."""
        before, now = first * 0.0, first
        yield now
        for k in range(self.size - 1):
            before, now = now, (times_u(now) * (2.0 * k + 1) - before * float(k)) / (k + 1.0)
            yield now


@dataclass(frozen=True)
class Affine:
    """Degree 1 in several columns: 1 and x - centre, or x alone where there is no intercept.

    The centre keeps a large offset from costing digits. The methods are those of `Polynomial`.
    """

    centre: Floats
    intercept: bool = True

    @property
    def size(self) -> int:
        return len(self.centre) + self.intercept

    def on(self, low: Floats, high: Floats) -> Self:
        return replace(self, centre=low + (high - low) / 2) if self.intercept else self

    def columns(self, x: Sequence[Any]) -> Iterator[Any]:
        if self.intercept:
            yield x[0] * 0.0 + 1.0
        for column, centre in zip(x, self.centre, strict=True):
            yield column - centre

    def raw_columns(self, x: Sequence[Floats]) -> Floats:
        return np.array([np.ones(len(x[0])), *x] if self.intercept else x)

    def in_raw(self, lift: Callable[[Floats], Any] = np.asarray) -> Iterator[Any]:
        return map(lift, self._shift(-self.centre).T)

    def change(self, new: Self, varies: bool) -> Floats:
        return self._shift(self.centre - new.centre)

    def _shift(self, by: Floats) -> Floats:
        matrix = np.eye(self.size)
        if self.intercept:
            matrix[0, 1:] = by
        return matrix
