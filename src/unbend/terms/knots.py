"""Add knots to a spline where its residuals ask for them. `fit` and `fit_curve` both do so here.

The old features stay the same functions. The new ones are bumps and steps, in a block for each
width, so that the prior is loose where they stand and as firm as before elsewhere.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from unbend.arrays import Floats
from unbend.bases.arrowhead import Arrowhead
from unbend.bases.spline import Spline
from unbend.moments import strips
from unbend.solve import evidence, scan
from unbend.solve.ridge import Centred
from unbend.terms.details import Details, Pursuit

MOST_DETAILS = 300  # in a model, each with at most five knots; more would slow every solve
_CELLS = 4096  # they bound the search's time, and a peak over 0.2% of the rows still has 8
_FEWEST_CELLS = 24  # with fewer values, a spline has a knot at nearly every one
_JUMPS = 64  # the largest always part two cells, so that a tall step is placed to the row
_ROUNDS = 4  # each judges the noise and the smoothness better than the last
_ALARM = 1.5  # the scan's surprise that starts a search: a false alarm costs only time
_LEAST_GAIN = 4.5  # in log evidence: odds of 90 to 1, as for a pair
_PLACE = 3.0  # in log evidence, for each shape that was picked: as if it were the best of twenty
_MANY = 10  # shapes, from which a whole level may describe them better
_LEAST_SHARE = 1e-6  # of the target's variance: an exact smooth curve needs no closer fit


class Smooth(NamedTuple):
    """A spline, its slots by features, and how many features share each prior precision."""

    spline: Spline
    features: Floats
    blocks: tuple[int, ...]


@dataclass(frozen=True)
class Residuals:
    """The residuals `left` of a fit to z. A row counts `repeats` times, at this `precision`."""

    z: Floats
    left: Floats
    repeats: Floats
    precision: Floats
    least_noise: float = 0.0  # 1 where the precisions are exact, however small the residuals are
    unit: float = np.inf  # the change in η over which exact precisions may grow e-fold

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
        """Return a score that is positive if a scan finds the residuals straying along x.

        The score is corrected for testing `n_columns` columns.
        """
        rising = np.zeros(spline.size)
        rising[spline.splines] = np.linspace(0, 1, spline.n_splines)
        place, sums = strips.linear_form([strips.SplineStrips(spline, x)], rising), self._scanned
        if spline.missing:
            sums = sums[0] * (present := ~np.isnan(x)), sums[1] * present, sums[2] * present
        return (
            scan.surprise(place, *sums, self.negligible, self.unit)
            - float(np.log(n_columns))
            - _ALARM
        )


class _CellFit(NamedTuple):
    """A smooth's fit to the cells. Its features `x` and residuals are scaled by `root`."""

    smooth: Smooth
    tuned: evidence.Tuned
    x: Floats
    root: Floats
    left: Floats

    @property
    def hat(self) -> Floats:
        """A root of the hat matrix."""
        ridge = self.tuned.ridge
        lower = np.linalg.cholesky(self.x.T @ self.x + np.diag(ridge.precision))
        return np.vstack([self.root / np.sqrt(ridge.data.mass), np.linalg.inv(lower) @ self.x.T])


@dataclass(frozen=True)
class _Cells:
    """Runs of neighbouring values of x, with the weighted means of x, y and the residuals."""

    x: Floats
    y: Floats
    left: Floats
    weights: Floats
    gaps: Floats  # the last value of each, and the first of the next

    @classmethod
    def of(cls, spline: Spline, x: Floats, y: Floats, left: Floats, weights: Floats) -> Self:
        used, (low, high) = ~np.isnan(x) & (weights > 0), spline.knots[[0, -1]]
        # Values count as one unless there is room for knots between them.
        ticks = int(np.clip((high - low) / np.spacing(max(-low, high)) / 32, 1, 2**32))
        at = np.rint((spline.wrapped(x[used]) - low) / (high - low) * ticks)
        at, which = np.unique(at % ticks if spline.periodic else at, return_inverse=True)
        values = low + at / ticks * (high - low)
        mass, total, missed = (np.bincount(which, (weights * v)[used]) for v in (1, y, left))
        parts = np.diff((np.arange(len(at)) + 0.5) * _CELLS // len(at)) > 0
        parts[np.argsort(np.abs(np.diff(missed / mass)))[-_JUMPS:]] = True
        firsts = np.flatnonzero(np.r_[True, parts])
        sums = np.add.reduceat([mass, mass * at, total, missed], firsts, axis=1)
        gaps = np.c_[values, np.r_[values[1:], high]][np.r_[parts, True]]
        means = np.clip(low + sums[1] / sums[0] / ticks * (high - low), values[firsts], gaps[:, 0])
        return cls(means, sums[2] / sums[0], sums[3] / sums[0], sums[0], gaps)

    def fit(self, smooth: Smooth, variance: float) -> _CellFit:
        x, weights = strips.matrix(smooth.spline, self.x) @ smooth.features, self.weights / variance
        mass, root = weights.sum(), np.sqrt(weights)
        x = root[:, None] * (x - weights @ x / mass)
        y = root * (self.y - weights @ self.y / mass)
        rows = np.column_stack([x, root, y])
        data = Centred.of(Arrowhead.of(rows.T @ rows), len(y), np.eye(2))
        blocks = np.array([size for size in smooth.blocks if size])
        tuned = evidence.tune(data, blocks, evidence.known_noise, tolerance=0.1)
        return _CellFit(smooth, tuned, x, root, y - x @ tuned.ridge.coefficients(tuned.mix))


def refined(
    smooth: Smooth, x: Floats, effect: Floats, residuals: Residuals, most: int = MOST_DETAILS
) -> tuple[Smooth, Floats] | None:
    """Add up to `most` features, and return the smooth with its new residuals.

    Return None if none raises the evidence. `effect` is the smooth's fitted value in each row.
    """
    y, weights, tuned = effect + residuals.left, residuals.weights, None
    cells = _Cells.of(smooth.spline, x, y, residuals.left, weights)
    if len(cells.x) < _FEWEST_CELLS:
        return None
    details = Details(smooth.spline, cells.x, cells.gaps)
    left, limit = cells.left, sum(smooth.blocks) + most
    for _ in range(_ROUNDS):
        noise = scan.roughness(left, cells.weights)
        floor = max(residuals.least_noise, residuals.negligible / len(noise), 1e-300)
        variance = max(noise.mean(), floor)
        # Beside a step the residuals are rough, though the rows are not.
        noise = np.minimum(noise, scan.roughness(cells.y, cells.weights))
        noise = np.maximum(noise, np.convolve(noise, np.full(9, 1 / 9), "same"))  # a patch
        now, least = cells.fit(smooth, variance), residuals.negligible / variance
        pursuit = Pursuit(details, now.root, now.hat, now.left, noise / variance, least)
        best, bar = now, now.tuned.log_evidence + _LEAST_GAIN
        for chosen, cost in _proposals(pursuit, limit - sum(smooth.blocks)):
            trial = cells.fit(_with(smooth, details, chosen, cells.weights), variance)
            if trial.tuned.log_evidence - cost > bar:
                best, bar = trial, trial.tuned.log_evidence - cost
        if best is now:
            break
        smooth, left, tuned = best.smooth, best.left / best.root, best.tuned
    if tuned is None:
        return None
    curve, present = smooth.features @ tuned.ridge.coefficients(tuned.mix), ~np.isnan(x)
    left = y - strips.linear_form([strips.SplineStrips(smooth.spline, x)], curve)
    left -= np.average(left, weights=weights * present)
    return smooth, np.where(present, left, residuals.left)


def _proposals(pursuit: Pursuit, most: int) -> list[tuple[list[int], float]]:
    """Return sets of shapes, each with what its choice costs in log evidence."""
    details, best = pursuit.shapes, pursuit.chosen(most)
    # Bumps may have crowded out two sharp steps that stand close.
    steps = pursuit.chosen(min(most, _MANY), details.levels == 0) if len(best) > 2 else []
    proposals = [(chosen, _PLACE * len(chosen)) for chosen in (best, steps) if chosen]
    if len(best) >= _MANY:
        levels = map(details.whole, range(1, len(details.looks)))
        proposals += [(bumps, _PLACE) for bumps in levels if len(best) / 2 < len(bumps) <= most]
    return proposals


def _with(smooth: Smooth, details: Details, chosen: list[int], weights: Floats) -> Smooth:
    """Return the smooth with the chosen shapes as its last features, centred like the rest."""
    chosen = sorted(chosen, key=lambda k: details.levels[k])
    shapes = [details.shape(k) for k in chosen]
    spline = smooth.spline.inserting(np.concatenate([knots for _, _, knots in shapes]))
    new = np.hstack([spline.expressing(coarse, shape[:, None]) for coarse, shape, _ in shapes])
    new[spline.splines] -= details.products(weights)[chosen] / weights.sum()
    features = np.hstack([spline.expressing(smooth.spline, smooth.features), new])
    sizes = np.unique(details.levels[chosen], return_counts=True)[1]
    return Smooth(spline, features, (*smooth.blocks, *sizes.tolist()))
