"""A fitted linear predictor, η = b + Σ fⱼ(xⱼ), with the normal posterior of its coefficients."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from unbend.arrays import Encoded, Floats
from unbend.bases.arrowhead import Arrowhead
from unbend.driver.penalised.sums import FeatureSums
from unbend.driver.predictor import Forecast, Predictor, n_rows
from unbend.moments import strips
from unbend.moments.gram import Gram
from unbend.solve.ridge import Ridge
from unbend.tables.variable import Variable
from unbend.terms.design import Design, Map, block_product, mapped
from unbend.terms.term import Effect


@dataclass(frozen=True)
class LinearPredictor(Predictor):
    """Each term has mean 0 over the rows, so a value that the fit never met has no effect.

    `coefficients` and `covariance` are those of the features, and then of the intercept. The
    covariance's diagonal block is that of its term's effects, which are already centred.
    """

    design: Design
    centre: Floats  # the mean of each feature
    coefficients: Floats
    covariance: Arrowhead
    bands: tuple[Arrowhead, ...]  # the covariance behind each fixed term's band
    variances: Floats  # of each fixed term, over the rows
    dispersion: float
    dof: float
    tests: Floats | None = None  # for each effect: its p-value, and its band's degrees of freedom
    unit: float = 1.0  # the variance in which the priors are given
    shrinkage: Floats | None = None  # how far a looser prior would move each feature's coefficient
    serial: Floats | None = None  # the factor by which alike neighbours raise each term's variance

    @classmethod
    def constant(cls, value: float) -> Self:
        none, certain = np.zeros(0), Arrowhead.of(np.zeros((1, 1)))
        return cls(Design(), none, np.array([value]), certain, (), none, 1.0, np.inf)

    @classmethod
    def of(
        cls,
        design: Design,
        ridge: Ridge,
        mix: Floats,
        features: FeatureSums,
        dispersion: float | None = None,
        for_bands: Ridge | None = None,
    ) -> Self:
        """Return the posterior for the response Y @ mix. A given dispersion means exact weights."""
        data, w = ridge.data, ridge.coefficients(mix, design.constraints())
        dof = np.inf if dispersion else max(data.count - ridge.edf, 1.0)
        noise = 1.0 if dispersion else ridge.residual(mix, w) / dof
        centre = features.sums / features.count * ~np.repeat(design.drawn, design.blocks)
        covariance, wide = _covariance(ridge, centre), for_bands or ridge
        bands = tuple(
            noise
            * Arrowhead.of(_centred(wide, centre, f)[1] if t.diagonal else wide.covariance.block(f))
            for t, f in zip(design.fixed, design.features, strict=True)
        )
        variances = [
            noise / ridge.precision[f.start]  # the population's
            if term.drawn
            else max(w[f] @ square @ w[f] / features.count - (w[f] @ centre[f]) ** 2, 0.0)
            for term, f, square in zip(design.fixed, design.features, features.squares, strict=True)
        ]
        w = np.r_[w, data.y_mean @ mix + (centre - data.x_mean) @ w]
        known = design, centre, w, noise * covariance, bands, np.array(variances)
        return cls(*known, dispersion or noise, dof, unit=noise)

    @property
    def intercept(self) -> float:
        return float(self.coefficients[-1])

    @property
    def intercept_variance(self) -> float:
        return float(self.covariance.dense[-1, -1])

    @property
    def total_variance(self) -> float:
        """That of all the terms and the noise, of which an importance is a share."""
        return float(self.variances.sum() + self.dispersion)

    @cached_property
    def fixed_effects(self) -> list[Effect]:
        design, total = self.design, self.total_variance
        terms = zip(design.fixed, design.features, self.bands, self.variances, strict=True)
        effects = []
        for j, (term, f, band, size) in enumerate(terms):
            fitted = self.centre[f], self.coefficients[f], band, size, size / total, *self.test(j)
            shrinkage = None if self.shrinkage is None else self.shrinkage[f]
            effects.append(Effect(term, *fitted, shrinkage=shrinkage))
        return effects

    @property
    def effects(self) -> list[Effect]:
        return self.fixed_effects

    @property
    def all_effects(self) -> list[Effect]:
        """One for each of the design's terms, whether or not users see it listed."""
        return self.effects

    def test(self, j: int) -> tuple[float, float]:
        """Return the degrees of freedom of effect j, and its p-value."""
        return (self.dof, np.nan) if self.tests is None else tuple(self.tests[j, ::-1].tolist())

    def __call__(self, x: Encoded) -> Floats:
        return self.sum(x)

    def sum(self, x: Encoded) -> Floats:
        """Return the intercept plus the listed `effects`."""
        return strips.linear_form(self._bases(x), self._slot_coefficients)

    def forecast(self, x: Encoded) -> Forecast:
        bases = self._bases(x)
        mean, variance = strips.both_forms(bases, self._slot_coefficients, self._slot_covariance)
        return Forecast(mean, variance + self.unseen_variance(x), self.between(x))

    def unseen_variance(self, x: Encoded) -> Floats | float:
        """Return the variance that each row gains from values that no fixed term has met."""
        return sum(e.unseen_variance(x) for e in self.fixed_effects if not e.term.drawn)

    def between(self, x: Encoded) -> Floats | float:
        """Return the variance that each row gains from being of new groups."""
        return sum(effect.unseen_variance(x) for effect in self.effects if effect.term.drawn)

    def own_variance(self, x: Encoded) -> Floats:
        """Return the variance of each row's η that is not the coefficients'."""
        return np.zeros(n_rows(x)) + self.unseen_variance(x) + self.between(x)

    def errors(self, x: Encoded, z: Floats) -> tuple[Floats, Floats | float]:
        """Return the residuals of z, and the factor by which drift widened each before."""
        return z - self.sum(x), 1.0

    def terms(self, x: Encoded) -> Iterator[Floats]:
        return (effect(x) for effect in self.effects)

    def uncentred(self, design: Design) -> Floats:
        """Return the coefficients in a design that holds these terms, then η at features of 0."""
        w = self.coefficients[:-1]
        return np.append(design.carried(self.design, w, 0.0), self.intercept - self.centre @ w)

    def squares(self, products: Gram, design: Design) -> float:
        """Return the weighted sum of squared residuals of the rows behind these products."""
        w = np.r_[self.uncentred(design), -1]
        return float(w @ products.matrix @ w)

    def halfway_from(self, old: "LinearPredictor") -> Self:
        w = (old.uncentred(self.design) + self.uncentred(self.design)) / 2
        return replace(self, coefficients=np.r_[w[:-1], w[-1] + self.centre @ w[:-1]])

    def allowing_for(self, cautious: Floats) -> Self:
        """Return the predictor with bands about these coefficients, which are smoothed less.

        The evidence can flatten a weak wave, and a band must still hold it. The gap between the two
        fits counts as one more error.
        """
        shrinkage, bands = cautious - self.coefficients[:-1], list(self.bands)
        for j, (term, f) in enumerate(zip(self.design.fixed, self.design.features, strict=True)):
            if term.diagonal:
                shrinkage[f] = 0
            else:
                bands[j] += Arrowhead.of(np.outer(shrinkage[f], shrinkage[f]))
        return replace(self, bands=tuple(bands), shrinkage=shrinkage)

    def scaled(self, factor: float) -> Self:
        """Return the predictor with its covariance times the factor."""
        bands = tuple(factor * band for band in self.bands)
        return replace(self, covariance=factor * self.covariance, bands=bands)

    def with_variables(self, variables: Mapping[str, Variable]) -> Self:
        return replace(self, design=self.design.with_variables(variables))

    def _bases(self, x: Encoded) -> list[strips.Strips]:
        return [*self.design.strips(x), strips.DenseStrips(np.zeros((n_rows(x), 0)))]

    @cached_property
    def _slot_coefficients(self) -> Floats:
        maps = [effect.to_slots for effect in self.fixed_effects]
        return block_product(maps, self.design.features, self.coefficients)

    @cached_property
    def _slot_covariance(self) -> Arrowhead:
        maps: list[Map] = [effect.to_slots for effect in self.fixed_effects]
        return mapped(self.covariance, maps, self.design.features, self.design.slots)


def _covariance(ridge: Ridge, centre: Floats) -> Arrowhead:
    """Return the ridge's covariance with the intercept and the diagonal block centred."""
    inverse, shift = ridge.covariance, np.append(centre - ridge.data.origin, 1)
    intercept = ridge.solve(shift)
    intercept[-1] = shift @ intercept
    dense, cross = inverse.dense.copy(), inverse.cross.copy()
    dense[-1], cross[:, -1] = inverse.split(intercept)
    dense[:, -1] = dense[-1]
    mean, variances = _centred(ridge, centre, inverse.span)
    mean[-1] = shift @ mean
    return Arrowhead(dense, cross - inverse.split(mean)[0], variances, inverse.start)


def _centred(ridge: Ridge, centre: Floats, features: slice) -> tuple[Floats, Floats]:
    """Return the covariances with a diagonal term's mean, and its effects' variances about that."""
    weights = np.zeros(len(centre) + 1)
    weights[features] = centre[features]
    mean = ridge.solve(weights)
    return mean, ridge.variances[features] - 2 * mean[features] + weights @ mean
