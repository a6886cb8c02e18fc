"""A fitted linear predictor, η = b + Σ fⱼ(xⱼ), with the normal posterior of its coefficients."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from unbend.arrays import Encoded, Floats
from unbend.bases.arrowhead import Arrowhead
from unbend.gam.rows import Rows
from unbend.moments import strips
from unbend.solve.ridge import Centred, Ridge
from unbend.tables.variable import Variable
from unbend.terms.design import Design, Map, block_product, mapped
from unbend.terms.term import Effect


@dataclass(frozen=True)
class FeatureSums:
    """Each term's features and their products, summed over the rows by their repeats alone.

    They centre a term and give its variance, whatever weights the likelihood gave the rows.
    """

    count: float
    sums: Floats
    squares: tuple[Arrowhead, ...]  # each is all dense, or all diagonal

    @classmethod
    def of(cls, design: Design, data: Centred) -> Self:
        """From a regression that weighted its rows by their repeats."""
        count, mean, squares = data.count, data.x_mean, []
        for term, f in zip(design.terms, design.features, strict=True):
            if term.diagonal:
                square = data.squares[f] / data.mass + mean[f] ** 2
            else:
                square = data.shifted.block(f) / data.mass + np.outer(mean[f], mean[f])
            squares.append(Arrowhead.of(count * square))
        return cls(count, count * mean, tuple(squares))

    @classmethod
    def of_rows(cls, design: Design, rows: Rows) -> Self:
        sums, squares = [], []
        for term in design.terms:
            products = strips.arrowhead([term.strips(rows.x)], rows.weights)
            sums.append(term.to_features(products @ term.unit))
            squares.append(Design((term,)).reduce(products))
        return cls(float(rows.repeats.sum()), np.concatenate(sums), tuple(squares))

    def merge(self, other: Self) -> Self:
        squares = tuple(a + b for a, b in zip(self.squares, other.squares, strict=True))
        return type(self)(self.count + other.count, self.sums + other.sums, squares)


@dataclass(frozen=True)
class LinearPredictor:
    """Each term has mean 0 over the rows, so a value that the fit never met has no effect.

    `coefficients` and `covariance` are those of the features, and then of the intercept. The
    covariance's diagonal block is that of its term's effects, which are already centred.
    """

    design: Design
    centre: Floats  # the mean of each feature
    coefficients: Floats
    covariance: Arrowhead
    bands: tuple[Arrowhead, ...]  # the covariance behind each term's band
    variances: Floats  # of each term, over the rows
    dispersion: float  # the variance of the noise on the scale of η
    dof: float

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
        """The posterior for the response Y @ mix. A given dispersion means exact weights."""
        data, w = ridge.data, ridge.coefficients(mix, design.constraints())
        dof = np.inf if dispersion else max(data.count - ridge.edf, 1.0)
        noise = 1.0 if dispersion else ridge.residual(mix, w) / dof
        centre = features.sums / features.count
        covariance, wide = _covariance(ridge, centre), for_bands or ridge
        bands = tuple(
            noise
            * Arrowhead.of(_centred(wide, centre, f)[1] if t.diagonal else wide.covariance.block(f))
            for t, f in zip(design.terms, design.features, strict=True)
        )
        variances = [
            max(w[f] @ square @ w[f] / features.count - (w[f] @ centre[f]) ** 2, 0.0)
            for f, square in zip(design.features, features.squares, strict=True)
        ]
        w = np.r_[w, data.y_mean @ mix + (centre - data.x_mean) @ w]
        sizes = np.array(variances)
        return cls(design, centre, w, noise * covariance, bands, sizes, dispersion or noise, dof)

    @property
    def intercept(self) -> float:
        return float(self.coefficients[-1])

    @property
    def intercept_variance(self) -> float:
        return float(self.covariance.dense[-1, -1])

    @cached_property
    def effects(self) -> list[Effect]:
        shares = self.variances / (self.variances.sum() + self.dispersion)
        each = self.design.terms, self.design.features, self.bands, self.variances, shares
        return [
            Effect(term, self.centre[f], self.coefficients[f], band, size, float(share), self.dof)
            for term, f, band, size, share in zip(*each, strict=True)
        ]

    def __call__(self, x: Encoded) -> Floats:
        return strips.linear_form(self._bases(x), self._slot_coefficients)

    def moments(self, x: Encoded) -> Floats:
        """The mean and variance of η in each row. A value never met adds to the variance."""
        both = strips.both_forms(self._bases(x), self._slot_coefficients, self._slot_covariance)
        both[1] += sum(effect.doubt(x) for effect in self.effects)
        return both

    def terms(self, x: Encoded) -> Iterator[Floats]:
        return (effect(x) for effect in self.effects)

    def uncentred(self, design: Design) -> Floats:
        """The coefficients in a design that holds these terms, then η where its features are 0."""
        w = self.coefficients[:-1]
        return np.append(design.carried(self.design, w, 0.0), self.intercept - self.centre @ w)

    def scaled(self, factor: float) -> Self:
        """With its covariance times the factor."""
        bands = tuple(factor * band for band in self.bands)
        return replace(self, covariance=factor * self.covariance, bands=bands)

    def seeing(self, variables: Mapping[str, Variable]) -> Self:
        return replace(self, design=Design(tuple(t.seeing(variables) for t in self.design.terms)))

    def _bases(self, x: Encoded) -> list[strips.Strips]:
        constant = strips.DenseStrips(np.zeros((len(next(iter(x.values()))), 0)))
        return [*self.design.strips(x), constant]

    @cached_property
    def _slot_coefficients(self) -> Floats:
        maps = [effect.to_slots for effect in self.effects]
        return block_product(maps, self.design.features, self.coefficients)

    @cached_property
    def _slot_covariance(self) -> Arrowhead:
        maps: list[Map] = [effect.to_slots for effect in self.effects]
        return mapped(self.covariance, maps, self.design.features, self.design.slots)


def _covariance(ridge: Ridge, centre: Floats) -> Arrowhead:
    """The ridge's, with the intercept moved to the centre, and the diagonal block centred."""
    own, shift = ridge.covariance, np.append(centre - ridge.data.origin, 1)
    intercept = ridge.solve(shift)
    intercept[-1] = shift @ intercept
    dense, cross = own.dense.copy(), own.cross.copy()
    dense[-1], cross[:, -1] = own.split(intercept)
    dense[:, -1] = dense[-1]
    mean, variances = _centred(ridge, centre, own.span)
    mean[-1] = shift @ mean
    return Arrowhead(dense, cross - own.split(mean)[0], variances, own.start)


def _centred(ridge: Ridge, centre: Floats, features: slice) -> tuple[Floats, Floats]:
    """For a diagonal term: every covariance with its mean, and its effects' variances about it."""
    weights = np.zeros(len(centre) + 1)
    weights[features] = centre[features]
    mean = ridge.solve(weights)
    return mean, ridge.variances[features] - 2 * mean[features] + weights @ mean
