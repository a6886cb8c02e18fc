"""A fitted sum of terms, b + Σ fⱼ(xⱼ), and its uncertainty."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from unbend.arrays import Floats
from unbend.bases.design import Design
from unbend.bases.simple import Dense
from unbend.models.shapes.rows import Rows
from unbend.moments import strips
from unbend.solve import evidence
from unbend.solve.ridge import Centred, Ridge


@dataclass(frozen=True)
class Usage:
    """How the rows use each term's features: what centring and sizing a term needs. It merges."""

    count: float
    sums: Floats
    squares: tuple[Floats, ...]

    @classmethod
    def of(cls, design: Design, data: Centred) -> Self:
        count, mean = data.count, data.x_mean
        squares = (data.xx[f, f] / data.mass + np.outer(mean[f], mean[f]) for f in design.features)
        return cls(count, count * mean, tuple(count * square for square in squares))

    @classmethod
    def of_rows(cls, design: Design, rows: Rows) -> Self:
        """For when the regression weighs the rows otherwise than by their repeats."""
        sums, squares = [], []
        for part in design.components:
            half = part.features.T @ strips.products([part.read(rows.x)], rows.weights)
            sums.append(half @ part.basis.unit)
            squares.append(half @ part.features)
        return cls(float(rows.repeats.sum()), np.concatenate(sums), tuple(squares))

    def merge(self, other: Self) -> Self:
        squares = tuple(a + b for a, b in zip(self.squares, other.squares, strict=True))
        return type(self)(self.count + other.count, self.sums + other.sums, squares)

    def variances(self, design: Design, w: Floats) -> Floats:
        """Each term's variance over the rows."""
        return np.array(
            [
                w[f] @ square @ w[f] / self.count - (w[f] @ self.sums[f] / self.count) ** 2
                for f, square in zip(design.features, self.squares, strict=True)
            ]
        ).clip(0)


@dataclass(frozen=True)
class Surface:
    """Each term has mean 0 over the rows, so a value that the fit never met has no effect.

    `weights` and `covariance` are those of the features, and then of the intercept.
    """

    design: Design
    centre: Floats
    weights: Floats
    covariance: Floats
    bands: tuple[Floats, ...]  # the covariance behind each term's band
    variances: Floats  # of each term, over the rows
    noise: float  # the variance left, at precision 1
    dof: float

    @classmethod
    def of(
        cls,
        design: Design,
        ridge: Ridge,
        mix: Floats,
        usage: Usage | None = None,
        banded: bool = False,
    ) -> Self:
        """The posterior for the response Y @ mix. Only one that users will see need be `banded`."""
        data = ridge.data
        usage = usage or Usage.of(design, data)
        w = ridge.coefficients(mix, design.constraints())
        dof = max(data.count - ridge.edf, 1.0)
        noise = ridge.residual(mix, w) / dof
        centre = usage.sums / usage.count
        shift = centre - data.x_mean
        cross = ridge.covariance @ shift
        covariance = np.block(
            [[ridge.covariance, cross[:, None]], [cross, shift @ cross + 1 / data.mass]]
        )
        weights = np.r_[w, data.y_mean @ mix + shift @ w]
        wide = evidence.cautious(ridge, design.blocks) if banded else ridge
        bands = tuple(noise * wide.covariance[f, f] for f in design.features)
        variances = usage.variances(design, w)
        return cls(design, centre, weights, noise * covariance, bands, variances, noise, dof)

    @property
    def intercept(self) -> float:
        return float(self.weights[-1])

    @cached_property
    def _centred(self) -> Design:
        parts = (
            replace(part, features=part.features - np.outer(part.basis.unit, self.centre[f]))
            for part, f in zip(self.design.components, self.design.features, strict=True)
        )
        return Design(tuple(parts))

    @cached_property
    def _coefficients(self) -> Floats:
        return self._centred.expand(self.weights)

    @cached_property
    def _slot_covariance(self) -> Floats:
        return self._centred.expand(self.covariance)

    def _inputs(self, x: Mapping[str, Floats]) -> strips.Inputs:
        return [*self.design.read(x), (Dense(1), np.ones((len(next(iter(x.values()))), 1)))]

    def value(self, x: Mapping[str, Floats]) -> Floats:
        if not self.design.components:
            return np.full(len(next(iter(x.values()))), self.intercept)
        return strips.linear_form(self.design.read(x), self._coefficients[:-1]) + self.intercept

    def value_and_variance(self, x: Mapping[str, Floats]) -> tuple[Floats, Floats]:
        return strips.both_forms(self._inputs(x), self._coefficients, self._slot_covariance)

    def widened(self, factor: float) -> Self:
        """With its covariance times the factor."""
        bands = tuple(factor * band for band in self.bands)
        return replace(self, covariance=factor * self.covariance, bands=bands)

    def term(self, j: int, x: Mapping[str, Floats]) -> Floats:
        inputs = [self.design.components[j].read(x)]
        return strips.linear_form(inputs, self._coefficients[self.design.slots[j]])

    def term_and_variance(self, j: int, x: Mapping[str, Floats]) -> tuple[Floats, Floats]:
        part, f = self._centred.components[j], self.design.features[j]
        covariance = Design((part,)).expand(self.bands[j])
        return strips.both_forms([part.read(x)], part.features @ self.weights[f], covariance)

    def terms(self, x: Mapping[str, Floats]) -> Iterator[Floats]:
        return (self.term(j, x) for j in range(len(self.design.components)))

    def unknown_variance(self, j: int) -> float:
        """The variance of the term at a value never met: that of a new draw from its effects."""
        part = self.design.components[j]
        if part.is_levels:
            return float(self.variances[j] * (part.basis.size + 1) / max(part.basis.size - 1, 1))
        return float(self.variances[j])
