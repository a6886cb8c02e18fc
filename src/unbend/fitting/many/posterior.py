"""How sure each of many curves is, and each as a batch whose quantities can be profiled.

A *unit* is a curve: first one for each level of `by` or each subject, and then, in a population,
each level's typical curve. Given the coordinates β that they have in common, the units are
independent. So the covariance of two is T B Tᵀ, where B is β's and T says how each follows β, and
a unit's own adds its covariance K given β.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from unbend.arrays import Bools, Floats, Ints
from unbend.fitting.many import population, sharing
from unbend.fitting.many.state import Many
from unbend.laws.along import Span
from unbend.laws.batch import Batch, Prior
from unbend.laws.coordinates import Paired
from unbend.laws.fits import Between, Fits
from unbend.solve.stacked import inverse, product
from unbend.solve.subjects import inverted, summed


@dataclass(frozen=True)
class Posterior:
    """That of the curves of `by`. Each is profiled on its own rows, and on what the others tell of
    the shared coordinates.
    """

    fit: Many

    @staticmethod
    def of(fit: Many) -> "Posterior":
        return (OfPopulation if fit.population else Posterior)(fit)

    @property
    def points(self) -> Floats:
        return self.fit.points

    @property
    def dof(self) -> Floats:
        return self.fit.dof

    @property
    def variance(self) -> Floats:
        return self.fit.variance

    @property
    def span(self) -> Span:
        return self.fit.span

    @cached_property
    def covariance(self) -> Floats:
        own, follows, information = self._border
        common = inverted(information.sum(axis=2))[..., None]
        return own + product(product(follows, common), follows.swapaxes(0, 1))

    def blocks(self, units: Ints) -> list[Ints]:
        return self.fit.blocks(np.intersect1d(units, self.fit.fitted))

    def fits(self, units: Ints) -> Fits:
        fit, batch, points = self.fit, self.fit.batch(units), self.points[:, units]
        if fit.shared.any():
            information, precision = (
                self._border.information,
                np.zeros(self.covariance[..., units].shape),
            )
            precision[np.ix_(fit.shared, fit.shared)] = (
                self._total[..., None] - information[..., units]
            )
            batch = replace(
                batch,
                prior=Prior(points, precision, fit.local.score[:, units] * fit.shared[:, None]),
            )
        return Fits(batch, points, self.dof[units], self.span.take(units), self._tolerance)

    def pair(self, units: Ints) -> Fits:
        """Return two units as one curve."""
        fit, both = self.fit, self.fit.batch(units)
        space = Paired.sharing(fit.coordinates, fit.shared)
        point, shared = space.joined(*self.points[:, units].T)[:, None], np.flatnonzero(fit.shared)
        precision, pull = np.zeros((len(point), len(point), 1)), np.zeros(point.shape)
        others = self._total - self._border.information[..., units].sum(axis=2)
        precision[np.ix_(shared, shared)] = others[..., None]
        pull[shared, 0] = fit.local.score[np.ix_(shared, units)].sum(axis=1)

        def one(rows: Floats) -> Floats:
            return rows.reshape(*rows.shape[:-2], -1, 1)

        x = one(np.concatenate([both.x, 0 * both.x[:1] + np.arange(2)]))
        marks = {name: one(values) for name, values in both.marks.items()}
        prior = Prior(point, precision, pull)
        batch = Batch(space, x, one(both.y), one(both.roots), both.likelihood, marks, prior)
        return Fits(batch, point, self.dof[units].min(keepdims=True), self.span.take(units))

    @property
    def _tolerance(self) -> float:
        return 1e-8 if self.fit.are_few else 2e-2

    @cached_property
    def _border(self) -> sharing.Border:
        return sharing.border(self.fit)

    @cached_property
    def _total(self) -> Floats:
        return np.asarray(self._border.information.sum(axis=2))


class OfPopulation(Posterior):
    """The units' coordinates are taken as normal, which their prior makes nearly so."""

    @cached_property
    def levels(self) -> Ints:
        assert self.fit.population
        typical, _, levels, _ = self.fit.population
        return np.concatenate([levels, np.arange(typical.shape[1])])

    @cached_property
    def points(self) -> Floats:
        assert self.fit.population
        return np.hstack([self.fit.points, self.fit.population.typical])

    @cached_property
    def dof(self) -> Floats:
        return np.full(len(self.levels), self.fit.dof[0])

    @cached_property
    def variance(self) -> Floats:
        """The likelihood's maximum leaves out what β took up, and this puts it back."""
        count = self.fit.counts.sum()
        spent = self._places.max() + 1 if self.fit.is_gaussian and self.fit.settings.relative else 0
        return np.full(len(self.levels), self.fit.variance[0] * count / max(count - spent, 1))

    @property
    def between_dof(self) -> float:
        return float(2 * self.fit.n_curves - len(self.levels))

    @cached_property
    def span(self) -> Span:
        """A typical curve spans all the rows, with its other inputs at the subjects' mean."""
        own, count = self.fit.span, len(self.levels) - self.fit.n_curves
        low, high = (
            np.r_[own.low, [own.low.min()] * count],
            np.r_[own.high, [own.high.max()] * count],
        )
        levels = self.levels[: self.fit.n_curves]
        means = [np.bincount(levels, values) / np.bincount(levels) for values in own.inputs]
        return replace(own, low=low, high=high, inputs=np.hstack([own.inputs, means]))

    @cached_property
    def covariance(self) -> Floats:
        own, follows, common, _ = self._parts
        places = self._places[self.levels]
        blocks = common[places[:, :, None], places[:, None, :]]
        return np.asarray((own + follows @ blocks @ follows.mT).transpose(1, 2, 0))

    def blocks(self, units: Ints) -> list[Ints]:
        return np.array_split(units, len(units) // 2048 + 1)

    def fits(self, units: Ints) -> Fits:
        """The units are all subjects, or else all typical curves."""
        points = self.points[:, units]
        prior = Prior(points, inverse(self.covariance[..., units]), 0 * points)
        batch = Batch.of_prior(self.fit.coordinates, len(self.fit.x), prior)
        between = (
            np.stack([self._joint(units[[k]])[1] for k in range(len(units))], axis=2)
            if units[0] >= self.fit.n_curves
            else None
        )
        few = None if between is None else Between(between, self.between_dof)
        return Fits(batch, points, self.dof[units], self.span.take(units), self._tolerance, few)

    def pair(self, units: Ints) -> Fits:
        assert self.fit.population
        first, second = self._places[self.levels[units]]
        own: Bools = self.fit.population.varying & (units.min() < self.fit.n_curves)
        space = Paired.sharing(self.fit.coordinates, (first == second) & ~own)
        point = space.joined(*self.points[:, units].T)[:, None]
        kept = np.ix_(*[space.joined(*np.arange(2 * len(first)).reshape(2, -1))] * 2)
        covariance, between = (square[kept][..., None] for square in self._joint(units))
        batch = Batch.of_prior(
            space, len(self.fit.x) + 1, Prior(point, inverse(covariance), 0 * point)
        )
        few = Between(between, self.between_dof)
        return Fits(batch, point, self.dof[:1], self.span.take(units), between=few)

    @cached_property
    def _places(self) -> Ints:
        return population.places(self.fit)

    @cached_property
    def _parts(self) -> tuple[Any, ...]:
        """K and T, by units; B; and the part of B that is there because the subjects differ."""
        assert self.fit.population
        spread, information = (
            self.fit.population.covariance,
            self.fit.local.information.transpose(2, 0, 1),
        )
        places = self._places[self.fit.population.levels]
        padded = np.pad(information, [(0, len(self.levels) - len(places)), (0, 0), (0, 0)])
        follows = np.linalg.inv(np.eye(len(spread)) + spread @ padded)
        own = follows @ spread
        own[len(places) :] = 0
        common = inverted(summed(information @ follows[: len(places)], places))
        between = common - inverted(summed(information, places))
        scale = self.variance[0] / self.fit.variance[0]
        return scale * own, follows, scale * common, scale * between

    def _joint(self, units: Ints) -> tuple[Floats, Floats]:
        """Return the covariance of all these units' coordinates, and its part between subjects."""
        from scipy.linalg import block_diag

        own, follows, common, between = self._parts
        places, follows = self._places[self.levels[units]].ravel(), block_diag(*follows[units])
        whole, part = (follows @ k[np.ix_(places, places)] @ follows.T for k in (common, between))
        return whole + block_diag(*own[units]), part
