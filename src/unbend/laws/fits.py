"""Fitted curves, and the profile interval of any quantity on each, or of a contrast of two."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import fdtri, stdtr, stdtrit

from unbend.arrays import Bools, Floats, Ints
from unbend.laws.along import Along, Span
from unbend.laws.batch import Batch, Local, Prior, chosen, put, taken
from unbend.laws.coordinates import Dual, LawCoordinates, Paired
from unbend.laws.descent import descended
from unbend.laws.profile import Ends, Measure, profile
from unbend.laws.quantity import Quantity
from unbend.solve import stacked
from unbend.solve.stacked import dot, times

NO_EFFECT = 0.03  # a curve is flat unless the chance of so good a fit to noise is below this
_WEAK = 5.0  # a coordinate's sd under the prior that tames a search's start
_RUNAWAY = 1e7  # times the size that the data give a coefficient
_LEVELS = np.geomspace(0.02, 40, 48)  # values of t, at which a contrast is profiled for its p-value


class Between(NamedTuple):
    """The part of the coordinates' covariance that rests on the few subjects of a population."""

    covariance: Floats
    dof: float


class Interval(NamedTuple):
    estimate: Floats
    lower: Floats
    upper: Floats
    is_open: Bools  # below and above: whether the data set no end there


@dataclass(frozen=True)
class Fits:
    """The batch's weights hold the noise, so an interval ends where the deviance is up by t²."""

    batch: Batch
    points: Floats
    dof: Floats
    span: Span
    tolerance: float = 1e-8
    between: Between | None = None

    def take(self, which: Ints) -> "Fits":
        batch, span, points = (
            self.batch.take(which),
            self.span.take(which),
            self.points.take(which, 1),
        )
        between = self.between and Between(self.between.covariance[..., which], self.between.dof)
        return Fits(batch, points, self.dof[which], span, self.tolerance, between)

    @cached_property
    def best(self) -> Local:
        return self.batch.local(self.points)

    def along(self, points: Floats, which: Ints) -> Along:
        return Along(self.batch.coordinates, points, self.span.take(which))

    @np.errstate(all="ignore")
    def is_flat(self, size: int) -> Bools:
        """Test each curve, with so many coefficients of its own, against a constant."""
        own = replace(self.batch, prior=None)
        if not len(own.y) or size < 2:
            return np.zeros(len(self.dof), bool)
        mean = np.nan_to_num(own.coordinates.at(own.x, self.points, False)[0] + 0 * own.y)
        flat = own.flat_deviance(dot(own.roots**2, mean) / dot(own.roots, own.roots))
        gain = flat - own.local(self.points).deviance
        return gain <= _f_quantile(size - 1, self.dof) + 1e-9 * np.abs(flat)

    @np.errstate(all="ignore")
    def ends(self, measure: Measure, level: float, is_log: Bools | bool = False) -> Ends:
        dof, inflation = self._dof_of(measure)
        values, which = np.unique(dof, return_inverse=True)  # the quantile is slow, and dofs repeat
        rise = inflation * stdtrit(values, (1 + level) / 2)[which] ** 2
        start, more = self._start
        # The start is a little worse than the best fit, so the limit is that much nearer.
        is_inside = more < rise / 2
        start, rise = chosen(is_inside, start, self.best), np.where(is_inside, rise - more, rise)
        ends = profile(self.batch, start, measure, rise, self.tolerance, is_log)
        best = measure(self.points, np.arange(len(rise)))[0]
        ends.values[:] = np.minimum(ends.values[0], best), np.maximum(ends.values[1], best)
        return ends

    @cached_property
    @np.errstate(all="ignore")
    def _start(self) -> tuple[Local, Floats]:
        """Return where to begin a search, and how much worse that fits than the best.

        A fit that has run to a step, or to a far plateau, has no slopes left by which to find its
        way back. So a weak prior first draws its loose coordinates toward their natural sizes.
        """
        nonlinear, more = ~self.batch.coordinates.linear, np.zeros(len(self.dof))
        variances = stacked.diagonal(stacked.inverse(self.best.information))
        loose = ~((variances > 0) & (variances < _WEAK**2 / 10)) & nonlinear[:, None]
        if not len(some := np.flatnonzero(loose.any(axis=0))):
            return self.best, more
        batch, points = self.batch.take(some), self.points[:, some]
        precision = np.eye(len(points))[..., None] * loose[:, some] / _WEAK**2
        weak = Prior(points, precision, times(precision, points))
        if batch.prior:  # it has the same centre
            weak = Prior(points, precision + batch.prior.precision, weak.pull + batch.prior.pull)
        tamed = batch.local(descended(replace(batch, prior=weak), points, 30, 1e-4).points)
        put(start := Local(*map(np.copy, self.best)), some, tamed)
        more[some] = tamed.deviance - self.best.deviance[some]
        return start, more

    def interval(self, quantity: Quantity, level: float) -> Interval:
        def measure(points: Floats, which: Ints) -> Dual:
            return quantity(self.along(points, which))

        estimate, ends = (
            measure(self.points, np.arange(len(self.dof)))[0],
            self.ends(measure, level),
        )
        vanishes = ends.is_open & (np.abs(ends.values) < 1e-6 * np.abs(estimate))
        lower, upper = np.where(vanishes, 0, ends.values)
        estimate = np.where(np.isnan(lower) | np.isinf(estimate), np.nan, estimate)
        return Interval(estimate, lower, upper, np.isinf(ends.values) | vanishes)

    def coefficients(self, level: float) -> tuple[Interval, Floats]:
        """Return the intervals of all a law's coefficients, and the points at their ends."""
        space, (size, count) = self.batch.coordinates, self.points.shape
        assert isinstance(space, LawCoordinates)
        which, unit = np.repeat(np.arange(size), count), np.eye(size)

        def measure(points: Floats, k: Ints) -> Dual:
            return points[which[k], np.arange(len(k))], unit[:, which[k]]

        copies, (start, more) = self.take(each := np.tile(np.arange(count), size)), self._start
        vars(copies).update(best=taken(self.best, each), _start=(taken(start, each), more[each]))
        ends = copies.ends(measure, level, space.logged[which])
        sides = ends.values.reshape(2, size, count)
        # So far out, it is only rounding that stops a search.
        far = (np.abs(sides) > _RUNAWAY) & (np.abs(sides) > 1e3 * np.abs(sides[::-1]))
        sides = np.where(far, np.copysign(np.inf, sides), sides)
        with np.errstate(all="ignore"):
            low, high = np.sort([space.coef(side) for side in sides], axis=0)
        lowest, highest = space.law.ends[:, :, None]
        coef, is_open = space.coef(self.points), np.zeros((2, *low.shape), bool)
        is_open[:, space.law.free] = np.where(
            space.units[:, None] > 0, np.isinf(sides), np.isinf(sides[::-1])
        )
        return Interval(coef, low.clip(lowest), high.clip(max=highest), is_open), ends.points

    @np.errstate(all="ignore")
    def contrast(self, quantity: Quantity, ratio: bool, level: float) -> tuple[Floats, float]:
        """Return a pair's second value less its first, or over it, the interval, and the p-value.

        The batch holds the one pair, and the span both of its curves.
        """
        pair = self.batch.coordinates
        assert isinstance(pair, Paired)

        def each(points: Floats) -> list[Dual]:
            spans = (self.span.take(np.full(points.shape[1], k)) for k in (0, 1))
            both = zip(pair.places, pair.selectors, spans, strict=True)
            duals = [
                (quantity(Along(pair.single, points[k], span)), back) for k, back, span in both
            ]
            return [(value, back.T @ gradient) for (value, gradient), back in duals]

        signs = np.sign([value[0] for value, _ in each(self.points)])

        def measure(points: Floats, which: Ints) -> Dual:
            (a, to_a), (b, to_b) = each(points)
            if not ratio:
                return b - a, to_b - to_a
            return b / a, (to_b - b / a * to_a) / a

        def logged(points: Floats, which: Ints) -> Dual:
            value, gradient = measure(points, which)
            return np.log(value), gradient / value

        estimate, null = float(measure(self.points, np.zeros(1, int))[0][0]), float(ratio)
        (dof,), (inflation,) = self._dof_of(measure)
        t = np.r_[stdtrit(dof, (1 + level) / 2), _LEVELS]
        copies = np.zeros(len(t), int)
        batch, rise = self.batch.take(copies), inflation * t**2
        best = batch.local(self.points[:, copies])
        ends = profile(batch, best, measure, rise, self.tolerance).values
        if ratio and signs[0] == signs[1] and np.all(ends[:, 0] > -1e-6 * estimate):
            # A ratio that cannot change its sign is nearer to a straight line as a log.
            ends = np.exp(profile(batch, best, logged, rise, self.tolerance, True).values)
        reach = np.abs(ends[int(estimate < null), 1:] - estimate).clip(max=1e300)
        # Far past any usual level a search may stray, so two levels in turn must reach the null.
        gap = abs(estimate - null)
        last = np.argmax(np.r_[np.minimum(reach[:-1], reach[1:]) >= gap, True]) + 1
        at_null = np.interp(gap, np.r_[0, np.sort(reach[:last])], np.r_[0, _LEVELS[:last]])
        return np.r_[estimate, ends[:, 0]], float(2 * stdtr(dof, -at_null))

    def _dof_of(self, measure: Measure) -> tuple[Floats, Floats]:
        """Return Satterthwaite's degrees of freedom, and a factor that unbiases the variance."""
        if self.between is None:
            return self.dof, np.ones(len(self.dof))
        gradient = measure(self.points, np.arange(len(self.dof)))[1]
        whole = dot(gradient, stacked.solved(self.best.information, gradient[:, None])[:, 0])
        share = dot(gradient, times(self.between.covariance, gradient)) / whole.clip(1e-300)
        share = np.nan_to_num(share).clip(1e-9, 1)
        dof = 1 / (share**2 / self.between.dof + (1 - share) ** 2 / self.dof)
        return dof, 1 + share / self.between.dof


def _f_quantile(size: int, dof: Floats) -> Floats:
    """Return the gain in deviance that so many idle coefficients pass with the chance NO_EFFECT."""
    values, which = np.unique(dof, return_inverse=True)
    return np.asarray(size * fdtri(size, values.clip(0.5, 1e9), 1 - NO_EFFECT))[which]
