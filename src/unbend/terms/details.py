"""The bumps and steps of every width and place that a spline could gain, and the search."""

from dataclasses import replace
from typing import Any

import numpy as np

from unbend.arrays import Bools, Floats, Ints
from unbend.bases.spline import Spline
from unbend.moments.strips import SplineStrips

_COARSEST = 4  # 2⁴ intervals: a spline's own bends serve for anything wider
_STEP_LOOKS = 256  # steps at neighbouring gaps are nearly one test, so they count as fewer
_ODDS = 2.0  # the log odds that a shape needs, after the charge for searching over places
_FIRST = 0.03  # the chance that a level has a shape: ten levels, in one suspect column of three
_SPANNED = 1e-9  # a shape with less than this share of its square left adds only rounding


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
            size, rising = n if spline.periodic else n + 3, np.arange(3, n + 1)
            bumps = csr_array((values.ravel(), (slots.ravel() % size, cells)), (size, len(x)))
            sums = values[0, :, ::-1].cumsum(axis=1)[:, ::-1] * [0, 1, 1, 1]
            steps = csr_array((sums.ravel(), (slots.ravel(), cells)), (n + 3, len(x)))[rising]
            parts.append((bumps, np.full(size, len(x)), np.arange(size), level, False))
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
        """Return the values of shape k on the cells."""
        flat = np.arange(len(self.x)) >= self._first[k]
        return np.asarray(self._local[[k]].toarray()[0] + flat - self._is_step[k] * self._ramp)

    def products(self, values: Floats) -> Floats:
        """Return the inner product of each shape with a value for each cell."""
        ramp = self._is_step * (self._ramp @ values)
        return np.asarray(self._local @ values + self._flat(values) - ramp)

    def squares(self, weights: Floats) -> Floats:
        """Return each shape's weighted sum of squares."""
        ramp = 2 * self.products(weights * self._ramp) + weights @ self._ramp**2
        return np.asarray(self._local**2 @ weights + self._flat(weights) - self._is_step * ramp)

    def around(self, values: Floats) -> Floats:
        """Average the values where each shape bends, or in the few cells about a sharp step."""
        means = self._local @ values / self._local.sum(axis=1).clip(1e-300)
        sharp = self.levels == 0
        means[sharp] = np.convolve(values, np.full(8, 1 / 8))[4:][: sharp.sum()]
        return np.asarray(means)

    def whole(self, level: int) -> list[int]:
        """Return all the bumps of a level."""
        return list(np.flatnonzero((self.levels == level) & ~self._is_step).tolist())

    def shape(self, k: int) -> tuple[Spline, Floats, Floats]:
        """Return a spline that holds shape k, its coefficients there, and the knots it needs."""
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


class Pursuit:
    """Forward selection among the shapes, on top of a penalised fit.

    `root` scales the cells to a typical variance of 1, and `noise` is each one's variance then. The
    fit has the hat matrix hatᵀ hat and the scaled residuals `left`. A shape must explain `least`.
    """

    def __init__(
        self, shapes: Details, root: Floats, hat: Floats, left: Floats, noise: Floats, least: float
    ) -> None:
        self.shapes, self.root, self.hat = shapes, root, hat
        self.left, self.noise, self.least = left, noise, least
        # Each shape's sum of squares, and that of its part outside the fit so far.
        self._whole = shapes.squares(root**2)
        self._free = self._whole - sum(shapes.products(root * axis) ** 2 for axis in hat)

    def chosen(self, most: int, allowed: Bools | bool = True) -> list[int]:
        """Select up to `most` shapes, each with z²/2 above the log of the tests made to find it."""
        shapes, root = self.shapes, self.root
        scores, nearby = shapes.products(root * self.left), shapes.around(self.noise).clip(1)
        hat, free = np.vstack([self.hat, np.empty((most, len(root)))]), self._free * allowed
        taken, chosen = np.zeros(len(shapes.looks)), []
        for size in range(len(self.hat), len(hat)):
            # The more of a level's shapes are in, the less of a surprise the next one is.
            bars = (_ODDS + np.log(shapes.looks / taken.clip(_FIRST)))[shapes.levels]
            gains = scores**2 / np.where(free > _SPANNED * self._whole, free, np.inf)
            # The noise nearby says which shapes are real, and the closest fit chooses among those.
            if not (real := (gains > self.least) & (gains / nearby / 2 > bars)).any():
                break
            k = int(np.where(real, gains / 2 - bars, -np.inf).argmax())
            rest = (column := root * shapes.column(k)) - hat[:size] @ column @ hat[:size]
            # A shape that owes its score to noisy rows is fitted, to clear the way, but not kept.
            if _studentised(gains[k], rest**2 / (rest @ rest), self.noise) / 2 > bars[k]:
                taken[shapes.levels[k]] += 1
                chosen.append(k)
            hat[size] = rest / np.sqrt(free[k])
            along = shapes.products(root * hat[size])
            scores, free = scores - along * scores[k] / np.sqrt(free[k]), free - along**2
            free[k] = 0
        x = np.reshape([root * shapes.column(k) for k in chosen], (len(chosen), len(root)))
        inside = x @ self.hat.T
        kept = _backward_elimination(x @ x.T - inside @ inside.T, x @ self.left)
        return [chosen[j] for j in kept]


def _studentised(square: float, shares: Floats, noise: Floats) -> float:
    """Rescale z² by the noise variance of the rows that make it up, where that exceeds 1.

    The excess is estimated, so z is Student's t, on Satterthwaite's degrees of freedom.
    """
    if (variance := float(shares @ noise)) <= 1:
        return square
    dof = (variance / (variance - 1)) ** 2 / (shares @ shares) / 2  # neighbours share differences
    return float(dof * np.log1p(square / variance / dof))


def _backward_elimination(xx: Floats, xy: Floats) -> Ints:
    """Return the shapes that remain once those made needless by later ones are dropped."""
    kept, covariance = np.arange(len(xy)), np.linalg.inv(xx)
    while len(kept):
        gains = (covariance @ xy[kept]) ** 2 / np.diag(covariance) / 2
        if gains[j := gains.argmin()] > _ODDS:
            break
        covariance = covariance - np.outer(covariance[j], covariance[j]) / covariance[j, j]
        kept, covariance = np.delete(kept, j), np.delete(np.delete(covariance, j, 0), j, 1)
    return kept
