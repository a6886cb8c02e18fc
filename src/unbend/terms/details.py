"""The bumps and steps, of every width and at every place, that a spline could be given."""

from dataclasses import replace
from typing import Any

import numpy as np

from unbend.arrays import Floats, Ints
from unbend.bases.spline import Spline
from unbend.moments.strips import SplineStrips

_COARSEST = 4  # 2⁴ intervals: a spline's own bends serve for anything wider
_STEP_LOOKS = 256  # steps at neighbouring gaps are nearly one test, so they count as fewer


class Details:
    """A dictionary of shapes on some cells of x, which have the rising means `x`.

    Each level halves the intervals of the last, and offers its B-splines and their running sums,
    which are smooth steps. Level 0 has a sharp step in each of the `gaps` after a cell. A shape is
    held as its local part and the cell from which it is 1. In a period, a step slopes back to 0.
    """

    def __init__(self, spline: Spline, x: Floats, gaps: Floats) -> None:
        from scipy.sparse import csr_array, vstack

        self.x, self._gaps, self._splines = x, gaps, [spline]
        sharp = np.arange(len(x) - 1 + spline.periodic)
        parts: list[tuple[Any, Ints, Ints, int, bool]] = [
            (csr_array((len(sharp), len(x))), sharp + 1, sharp, 0, True)
        ]
        for level, power in enumerate(range(_COARSEST, int(np.log2(len(x)))), 1):
            ranks = np.arange(1, n := 2**power) / n * (len(x) - 1)
            knots = np.r_[spline.knots[0], np.interp(ranks, range(len(x)), x), spline.knots[-1]]
            self._splines.append(Spline(knots, periodic=spline.periodic))
            starts, values = np.empty((1, len(x)), np.uint32), np.empty((1, len(x), 4))
            SplineStrips(self._splines[-1], x).fill(np.arange(len(x)), 0, starts, values)
            slots, cells = starts[0, :, None] + np.arange(4), np.arange(len(x)).repeat(4)
            own, rising = np.arange(n if spline.periodic else n + 3), np.arange(3, n + 1)
            bumps = csr_array(
                (values.ravel(), (slots.ravel() % len(own), cells)), (len(own), len(x))
            )
            sums = values[0, :, ::-1].cumsum(axis=1)[:, ::-1] * [0, 1, 1, 1]
            steps = csr_array((sums.ravel(), (slots.ravel(), cells)), (n + 3, len(x)))[rising]
            parts.append((bumps, np.full(len(own), len(x)), own, level, False))
            parts.append((steps, np.searchsorted(starts[0], rising), rising, level, True))
        local, firsts, slots_of, levels, is_step = zip(*parts, strict=True)
        sizes = [*map(len, firsts)]
        self._local, self._first = vstack(local, "csr"), np.concatenate(firsts)
        self._local.eliminate_zeros()
        self._slot, self._is_step = np.concatenate(slots_of), np.repeat(is_step, sizes)
        self._ramp = (x - spline.knots[0]) / np.ptp(spline.knots) * spline.periodic
        self.levels: Ints = np.repeat(levels, sizes)
        self.looks = np.r_[min(len(sharp), _STEP_LOOKS), np.bincount(self.levels)[1:]]

    def column(self, k: int) -> Floats:
        """Shape k on the cells."""
        flat = np.arange(len(self.x)) >= self._first[k]
        return np.asarray(self._local[[k]].toarray()[0] + flat - self._is_step[k] * self._ramp)

    def products(self, values: Floats) -> Floats:
        """Each shape times a value for each cell, summed."""
        ramp = self._is_step * (self._ramp @ values)
        return np.asarray(self._local @ values + self._flat(values) - ramp)

    def squares(self, weights: Floats) -> Floats:
        """Each shape's weighted sum of squares."""
        ramp = 2 * self.products(weights * self._ramp) + weights @ self._ramp**2
        return np.asarray(self._local**2 @ weights + self._flat(weights) - self._is_step * ramp)

    def around(self, values: Floats) -> Floats:
        """The mean of the values where each shape bends, or in the few cells about a sharp step."""
        means = self._local @ values / self._local.sum(axis=1).clip(1e-300)
        sharp = self.levels == 0
        means[sharp] = np.convolve(values, np.full(8, 1 / 8))[4:][: sharp.sum()]
        return np.asarray(means)

    def whole(self, level: int) -> list[int]:
        """All the bumps of a level."""
        return [*map(int, np.flatnonzero((self.levels == level) & ~self._is_step))]

    def shape(self, k: int) -> tuple[Spline, Floats, Floats]:
        """A spline that holds shape k, its coefficients there, and the knots that it needs."""
        spline, slot = self._splines[self.levels[k]], self._slot[k]
        if not self.levels[k]:
            inside = np.linspace(self._gaps[slot, 0], self._gaps[slot, 1], 6)[1:-1]
            knots = np.r_[spline.knots[0], inside, spline.knots[-1]]
            spline, slot = replace(spline, knots=knots, extends=False, missing=False), 4
        slots, n = np.arange(spline.size), len(spline.knots) - 1
        if self._is_step[k]:
            step = (slots >= slot) - (spline.line()[:, 0] + 0.5) * spline.periodic
            return spline, step, spline.knots[slot - 3 : slot + 1]
        needed = np.arange(slot - 3, slot + 2)
        if spline.periodic:
            return spline, 1.0 * (slots % n == slot), spline.knots[needed % n]
        return spline, 1.0 * (slots == slot), spline.knots[needed.clip(0, n)]

    def _flat(self, values: Floats) -> Floats:
        return np.asarray(np.r_[values[::-1].cumsum()[::-1], 0][self._first])
