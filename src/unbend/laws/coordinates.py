"""The coordinates in which a curve is stepped, and the curve as a function of them.

Points are coordinates by curves, and x is inputs by rows by curves.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol, Self

import numpy as np

from unbend.arrays import Bools, Floats, Ints
from unbend.laws.law import Law
from unbend.laws.starts import Starts

Dual = tuple[Any, Any]  # a value for each curve, and its slopes in the coordinates

MOST_LOG = 200.0  # past which a coefficient is as good as 0 or infinite


class Coordinates(Protocol):
    @property
    def ends(self) -> Floats:
        """The lowest values of the coordinates, and the highest."""

    @property
    def logged(self) -> Bools:
        """Those that are the log of a coefficient."""

    @property
    def linear(self) -> Bools:
        """Some in which together the curve is linear."""

    def at(self, x: Floats, points: Floats, slopes: bool = True) -> tuple[Floats, list[Any]]:
        """Return the curves' values, and their slopes in each coordinate."""

    def coefficient(self, name: str, points: Floats) -> Dual: ...


@dataclass(frozen=True, eq=False)
class LawCoordinates:
    """One for each free coefficient c: it is c / unit, or if `logged`, log(c / unit)."""

    law: Law
    units: Floats  # keep the squares of the slopes within a float's range
    logged: Bools

    @classmethod
    def natural(cls, law: Law, x: Floats, y: Floats) -> Self:
        """Take the units from the data. A positive coefficient is logged, unless it is linear."""
        logged = (law.ends[0] >= 0) & ~law.solvable
        units = np.exp(Starts.of(law, x, y, 0).natural.clip(-3 * MOST_LOG, 3 * MOST_LOG))
        return cls(law, units[law.free], logged[law.free])

    def about(self, coef: Floats, logged: Bools | None = None) -> Self:
        """Take the units from these coefficients where the data's would not serve."""
        logged, sizes = self.logged if logged is None else logged, coef[self.law.free]
        units = np.where(logged, sizes, np.abs(sizes))
        is_near = np.abs(np.log(np.abs(sizes / self.units).clip(1e-300))) < MOST_LOG / 2
        kept = (sizes == 0) | (is_near & (self.logged | ~logged))
        return type(self)(self.law, np.where(kept, self.units, units), logged)

    @cached_property
    def names(self) -> list[str]:
        return [name for name, free in zip(self.law.names, self.law.free, strict=True) if free]

    @cached_property
    def ends(self) -> Floats:
        return np.sort(self.of(self.law.ends.T).T, axis=0)

    @cached_property
    def linear(self) -> Bools:
        return self.law.solvable[self.law.free] & ~self.logged

    @np.errstate(all="ignore")
    def of(self, coef: Floats) -> Floats:
        """Return the points that have these coefficients."""
        points = coef[self.law.free] / self.units[:, None]
        points[self.logged] = np.log(points[self.logged].clip(0)).clip(-MOST_LOG, MOST_LOG)
        return points

    def coef(self, points: Floats) -> Floats:
        """Return all the coefficients at these points, with any that are fixed."""
        coef = np.repeat(self.law.ends[0][:, None], points.shape[1], axis=1)
        coef[self.law.free] = self._free(points)[0]
        return coef

    def slopes(self, points: Floats) -> Floats:
        """Return the slope of each free coefficient in its own coordinate."""
        return self._free(points)[1]

    def at(self, x: Floats, points: Floats, slopes: bool = True) -> tuple[Floats, list[Any]]:
        free, seeds = self._free(points)
        coef, places = [*self.law.ends[0]], self.law.free.nonzero()[0]
        for j, values in zip(places, free, strict=True):
            coef[j] = values
        if not slopes:
            return self.law.tape(())(*coef, *x)[0], []
        value, *each = self.law.tape(places, seeded=True)(*coef, *x, *seeds)
        return value, each

    def coefficient(self, name: str, points: Floats) -> Dual:
        is_it = np.equal(self.names, name)[:, None]
        return self.coef(points)[self.law.names.index(name)], is_it * self.slopes(points)

    def is_upside_down(self, points: Floats) -> Bools:
        """Whether a logistic has its top below its bottom, with no bounds to call for that."""
        if not self.law.is_ordered:
            return np.zeros(points.shape[1], bool)
        return np.asarray(np.diff(self.coef(points)[self.law.plateaus], axis=0)[0] < 0)

    def mirrored(self, points: Floats) -> Floats:
        """Return a logistic with its plateaus exchanged, and its slope reversed."""
        coef, plateaus = self.coef(points), self.law.plateaus
        coef[plateaus] = coef[plateaus[::-1]]
        coef[self.law.names.index("hill")] *= -1
        return self.of(coef)

    def _free(self, points: Floats) -> tuple[Floats, Floats]:
        logged, units = self.logged[:, None], self.units[:, None]
        free = units * np.where(logged, np.exp(points * logged), points)
        return free, np.where(logged, free, units)


@dataclass(frozen=True, eq=False)
class Paired:
    """Two curves as one, with the coordinates that they share held once.

    A further input is 1 in the second curve's rows.
    """

    single: Coordinates
    places: Ints  # of each curve's coordinates among these

    @classmethod
    def sharing(cls, single: Coordinates, shared: Bools) -> Self:
        first = np.arange(len(shared))
        return cls(
            single, np.array([first, np.where(shared, first, len(shared) + np.cumsum(~shared) - 1)])
        )

    @cached_property
    def selectors(self) -> Floats:
        """For each curve, the matrix that takes its coordinates from these."""
        return np.eye(self.places.max() + 1)[self.places]

    @cached_property
    def ends(self) -> Floats:
        return np.asarray(self.joined(self.single.ends.T, self.single.ends.T).T)

    @cached_property
    def logged(self) -> Bools:
        return np.asarray(self.joined(self.single.logged, self.single.logged))

    @cached_property
    def linear(self) -> Bools:
        return np.asarray(self.joined(self.single.linear, self.single.linear))

    def joined(self, first: Any, second: Any) -> Any:
        both = np.empty((self.places.max() + 1, *first.shape[1:]), first.dtype)
        both[self.places[1]], both[self.places[0]] = second, first
        return both

    def at(self, x: Floats, points: Floats, slopes: bool = True) -> tuple[Floats, list[Any]]:
        value, total = np.zeros(()), [np.zeros(())] * len(points)
        for k, places in enumerate(self.places):
            own, its_slopes = self.single.at(x[:-1], points[places], slopes)
            value = value + np.where(x[-1] == k, own, 0)
            for j, slope in zip(places, its_slopes, strict=False):
                total[j] = total[j] + np.where(x[-1] == k, slope, 0)
        return value, total

    def coefficient(self, name: str, points: Floats) -> Dual:
        return self.single.coefficient(name, points[self.places[0]])
