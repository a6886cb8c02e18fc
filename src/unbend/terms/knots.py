"""Add knots to a spline where its residuals ask for them. `fit` and `fit_curve` both do so here.

The old features stay the same functions. The new ones are bumps and steps, in a block for each
width, so that the prior is loose where they stand and as firm as before elsewhere.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from unbend.arrays import Floats
from unbend.bases.spline import Spline
from unbend.moments import strips
from unbend.solve import evidence, scan
from unbend.solve.pursuit import pursued
from unbend.solve.ridge import Centred
from unbend.terms.details import Details

MOST_DETAILS = 300  # in a model, each with at most five knots; more would slow every solve
_CELLS = 8192  # they bound the search's time, and a peak over 0.2% of the rows still has 16
_FEWEST_CELLS = 24  # with fewer values, a spline has a knot at nearly every one
_JUMPS = 64  # the largest always part two cells, so that a tall step is placed to the row
_ROUNDS = 3  # each judges the noise and the smoothness better than the last
_ALARM = 1.5  # the scan's surprise that starts a search: a false alarm costs only time
_LEAST_GAIN = 4.5  # in log evidence: odds of 90 to 1, as for a pair
_LEAST_SHARE = 1e-6  # of the target's variance: an exact smooth curve needs no closer fit


class Smooth(NamedTuple):
    """A spline, its slots by features, and how many features share each prior precision."""

    spline: Spline
    features: Floats
    blocks: tuple[int, ...]


@dataclass(frozen=True)
class Residuals:
    """What a fit left of z. A row counts `repeats` times, each with this `precision`."""

    z: Floats
    left: Floats
    repeats: Floats
    precision: Floats

    @cached_property
    def weights(self) -> Floats:
        return self.repeats * self.precision

    @cached_property
    def negligible(self) -> float:
        """A weighted sum of squares that is not worth a knot."""
        centred = self.z - np.average(self.z, weights=self.weights)
        return _LEAST_SHARE * float(self.weights @ centred**2)

    @cached_property
    def _scanned(self) -> tuple[Floats, Floats, Floats]:
        scores = self.weights * self.left
        return self.weights, scores, scores * self.precision * self.left

    def alarm(self, spline: Spline, x: Floats, n_columns: int = 1) -> float:
        """Above 0 if a quick scan finds them straying together along x, of so many columns."""
        rising = np.zeros(spline.size)
        rising[spline.splines] = np.linspace(0, 1, spline.n_splines)
        place, sums = strips.linear_form([strips.SplineStrips(spline, x)], rising), self._scanned
        if spline.missing:
            sums = sums[0] * (present := ~np.isnan(x)), sums[1] * present, sums[2] * present
        return scan.surprise(place, *sums) - float(np.log(n_columns)) - _ALARM


@dataclass(frozen=True)
class _Cells:
    """Runs of neighbouring values of x, with the weighted means of x and y in each."""

    x: Floats
    y: Floats
    weights: Floats
    gaps: Floats  # the last value of each, and the first of the next

    @classmethod
    def of(cls, spline: Spline, x: Floats, y: Floats, weights: Floats) -> Self:
        used, (low, high) = ~np.isnan(x) & (weights > 0), spline.knots[[0, -1]]
        # Values count as one unless there is room for knots between them.
        ticks = int(np.clip((high - low) / np.spacing(max(-low, high)) / 32, 1, 2**32))
        at = np.rint((spline.wrapped(x[used]) - low) / (high - low) * ticks)
        at, which = np.unique(at % ticks if spline.periodic else at, return_inverse=True)
        values = low + at / ticks * (high - low)
        mass, total = (np.bincount(which, each[used]) for each in (weights, weights * y))
        parts = np.diff((np.arange(len(at)) + 0.5) * _CELLS // len(at)) > 0
        parts[np.argsort(np.abs(np.diff(total / mass)))[-_JUMPS:]] = True
        firsts = np.flatnonzero(np.r_[True, parts])
        sums = np.add.reduceat([mass, mass * at, total], firsts, axis=1)
        gaps = np.c_[values, np.r_[values[1:], high]][np.r_[parts, True]]
        means = np.clip(low + sums[1] / sums[0] / ticks * (high - low), values[firsts], gaps[:, 0])
        return cls(means, sums[2] / sums[0], sums[0], gaps)

    def fit(self, smooth: Smooth, variance: float) -> tuple[float, Floats, Floats]:
        """The log evidence, the coefficients, and a root of the hat matrix on the scaled rows."""
        x, weights = strips.matrix(smooth.spline, self.x) @ smooth.features, self.weights / variance
        mass, root = weights.sum(), np.sqrt(weights)
        x = root[:, None] * (x - weights @ x / mass)
        y = root[:, None] * (self.y - weights @ self.y / mass)[:, None]
        data = Centred(x.T @ x, x.T @ y, y.T @ y, np.zeros(x.shape[1]), np.zeros(1), mass, len(y))
        blocks = np.array([size for size in smooth.blocks if size])
        tuned = evidence.tune(data, blocks, evidence.known_noise, tolerance=0.1)
        lower = np.linalg.cholesky(data.xx + np.diag(tuned.ridge.precision))
        hat = np.vstack([root / np.sqrt(mass), np.linalg.inv(lower) @ x.T])
        return tuned.log_evidence, tuned.ridge.coefficients(tuned.mix), hat


def refined(
    smooth: Smooth, x: Floats, effect: Floats, residuals: Residuals, most: int = MOST_DETAILS
) -> tuple[Smooth, Floats] | None:
    """With up to `most` new features, if they raise the evidence; and what it then leaves.

    `effect` is the smooth's fitted value in each row.
    """
    y, weights, found = effect + residuals.left, residuals.weights, None
    cells = _Cells.of(smooth.spline, x, y, weights)
    if len(cells.x) < _FEWEST_CELLS:
        return None
    details, left = Details(smooth.spline, cells.x, cells.gaps), cells.y
    for _ in range(_ROUNDS):
        noise = scan.roughness(left, cells.weights)
        variance = max(noise.mean(), residuals.negligible / len(noise), 1e-300)
        before, _, hat = cells.fit(smooth, variance)
        root, least = np.sqrt(cells.weights / variance), residuals.negligible / variance
        chosen = pursued(details, root, root * cells.y, hat, noise / variance, least, most)
        if not chosen:
            break
        finer = _with(smooth, details, chosen, cells.weights)
        after, w, hat = cells.fit(finer, variance)
        if after - before < _LEAST_GAIN:
            break
        smooth, most, found = finer, most - len(chosen), finer.features @ w
        left = cells.y - hat @ (root * cells.y) @ hat / root
    if found is None:
        return None
    left, present = y - strips.linear_form([strips.SplineStrips(smooth.spline, x)], found), x == x
    left -= np.average(left, weights=weights * present)
    return smooth, np.where(present, left, residuals.left)


def _with(smooth: Smooth, details: Details, chosen: list[int], weights: Floats) -> Smooth:
    """The chosen shapes come last, each centred as the other features are."""
    chosen = sorted(chosen, key=lambda k: details.levels[k])
    shapes = [details.shape(k) for k in chosen]
    spline = smooth.spline.inserting(np.concatenate([knots for _, _, knots in shapes]))
    new = np.hstack([spline.expressing(own, shape[:, None]) for own, shape, _ in shapes])
    new[spline.splines] -= details.products(weights)[chosen] / weights.sum()
    features = np.hstack([spline.expressing(smooth.spline, smooth.features), new])
    sizes = np.unique(details.levels[chosen], return_counts=True)[1]
    return Smooth(spline, features, (*smooth.blocks, *sizes.tolist()))
