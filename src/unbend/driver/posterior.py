"""A fitted linear predictor, η = b + Σ fⱼ(xⱼ), with the normal posterior of its coefficients."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from unbend.arrays import Encoded, Floats, Ints
from unbend.bases.arrowhead import Arrowhead
from unbend.driver import dense
from unbend.frames.rows import Rows
from unbend.moments import strips
from unbend.moments.kalman import Filter, States
from unbend.passes.threads import in_order
from unbend.solve.mixed import Mixed
from unbend.solve.ridge import Centred, Ridge
from unbend.tables.variable import Variable
from unbend.terms.design import Design, Map, block_product, mapped
from unbend.terms.group import GroupEffect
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
        return cls(float(rows.repeats.sum()), np.concatenate([[], *sums]), tuple(squares))

    def merge(self, other: Self) -> Self:
        squares = tuple(a + b for a, b in zip(self.squares, other.squares, strict=True))
        return type(self)(self.count + other.count, self.sums + other.sums, squares)


class Forecast(NamedTuple):
    """η in each row, and what a new reading adds to it."""

    mean: Floats
    variance: Floats
    between: Floats | float = 0.0  # the further variance of a group that the fit never met
    noise: Floats | float = 1.0  # the noise's variance, over that of a typical step ahead


@dataclass(frozen=True)
class Groups:
    """What a fit knows of its groups."""

    sums: Floats  # as `Mixed` takes them
    effects: Floats  # b: groups by Z's columns
    widening: float = 1.0  # of a new group's variance, since D is itself in doubt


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
    tests: Floats | None = None  # for each effect: its p-value, and its band's degrees of freedom
    unit: float = 1.0  # the variance in which the groups' D is given
    groups: Groups | None = None
    state: Filter | None = None  # of the drift, from which to forecast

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
        known = design, centre, w, noise * covariance, bands, np.array(variances)
        return cls(*known, dispersion or noise, dof, unit=noise)

    @property
    def intercept(self) -> float:
        return float(self.coefficients[-1])

    @property
    def intercept_variance(self) -> float:
        return float(self.covariance.dense[-1, -1])

    @cached_property
    def effects(self) -> list[Effect]:
        """One for each of the design's terms, and then the groups'."""
        design, groups = self.design, self.design.groups
        between = self.unit * float(np.trace(groups.covariance)) if groups else 0.0
        noise = self.dispersion * (sum(design.drift.process[:2]) if design.drift else 1)
        total = self.variances.sum() + between + noise
        untested = [(np.nan, self.dof)] * (len(design.terms) + 1)
        tests = untested if self.tests is None else self.tests.tolist()
        each = design.terms, design.features, self.bands, self.variances, tests
        found = [
            Effect(term, self.centre[f], self.coefficients[f], band, size, size / total, dof, p)
            for term, f, band, size, (p, dof) in zip(*each, strict=False)
        ]
        if groups and self.groups:
            (p, dof), none = tests[-1], Arrowhead.of(np.zeros(0))
            common = np.zeros(0), self.groups.effects, none, between, between / total, dof, p
            new, met = self.unit * self.groups.widening * groups.covariance, self.mixed.own[:, 0, 0]
            found.append(GroupEffect(groups, *common, self._group_covariances, new, met > 0))
        return found

    @property
    def group_effect(self) -> GroupEffect | None:
        return next((own for own in self.effects[-1:] if isinstance(own, GroupEffect)), None)

    @cached_property
    def mixed(self) -> Mixed:
        assert self.groups is not None
        assert self.design.groups is not None
        return Mixed(self.groups.sums, self.design.groups.covariance)

    def __call__(self, x: Encoded) -> Floats:
        return self.forecast(x).mean if self.state else self.sum(x)

    def moments(self, x: Encoded) -> Floats:
        """The mean and variance of η in each row. A value never met adds to the variance."""
        mean, variance, between, _ = self.forecast(x)
        return np.array([mean, variance + between])

    def forecast(self, x: Encoded) -> Forecast:
        doubts = [effect.unseen_variance(x) for effect in self.effects]
        between = doubts.pop() if self.groups else 0.0
        if self.design.independent:
            both = strips.both_forms(self._bases(x), self._slot_coefficients, self._slot_covariance)
            return Forecast(both[0], both[1] + sum(doubts))
        drift, (mean, variance, noise) = (
            self.design.drift,
            np.ones((3, len(next(iter(x.values()))))),
        )
        for which, some, tile in dense.tiles(self.design, x, 0 * mean, self.centre):
            if drift:  # each column, less what the rows before foretell of it
                series, time = drift.of_rows(some)
                state = self.state or Filter.blank(1, tile.shape[1])
                foretold, noise[which] = state.before(series, time).ahead(drift.process, time)
                tile[:] -= foretold
            mean[which], variance[which] = self._of_tile(self._met(some), tile)
        noise += (drift.widening - 1) * (noise - 1).clip(0) if drift else 0
        return Forecast(mean, variance + sum(doubts), between, noise)

    def errors(self, x: Encoded, z: Floats) -> tuple[Floats, Floats | float]:
        """z less its prediction, scaled to the size of the noise; and the variance that drift
        gave each before that. Drift needs the rows by time.
        """
        left, groups, drift = z - self.sum(x), self.design.groups, self.design.drift
        if self.design.independent:
            return left, 1.0
        tile = np.column_stack([left, groups.within(x)] if groups else [left])
        variances: Floats | float = 1.0
        if drift:
            state = self._state_of_errors(drift.of_rows(x)[0].max(initial=0) + 1)
            variances = drift.whiten(x, tile, state)
        alone = dense.alone(self.design, self._met(x), tile) if groups else 0
        return np.asarray(tile[:, 0] / np.sqrt(1 + alone)), variances

    def own_variances(self, x: Encoded) -> Floats:
        """The variance of the prediction of each row that it was fitted to, given those before."""
        zeros = np.zeros(len(next(iter(x.values()))))
        tiles = dense.whitened(self.design, x, zeros, dense.blank(self.design, x, zeros))
        found = in_order(lambda own: self._of_tile(self._met(own[1]), own[2])[1], tiles)
        return np.concatenate([*found])

    def level(self, states: States) -> Floats:
        """The drift in some states of the filter."""
        return -self._mean(self._met_among(states.series), states.levels.sum(axis=1))

    def terms(self, x: Encoded) -> Iterator[Floats]:
        return (effect(x) for effect in self.effects)

    def uncentred(self, design: Design) -> Floats:
        """The coefficients in a design that holds these terms, then η where its features are 0."""
        w = self.coefficients[:-1]
        return np.append(design.carried(self.design, w, 0.0), self.intercept - self.centre @ w)

    def with_groups(self, directions: Floats) -> Floats:
        """Groups by Z's columns by directions: b's covariance with those of the coefficients."""
        moved = self.covariance.dense @ directions
        moved[-1] -= self.centre @ moved[:-1]
        half = self.mixed.half
        return np.asarray(-half.mT @ half @ (self.mixed.sums[:, :, : len(moved)] @ moved))

    def scaled(self, factor: float) -> Self:
        """With its covariance times the factor."""
        bands = tuple(factor * band for band in self.bands)
        return replace(self, covariance=factor * self.covariance, bands=bands)

    def with_variables(self, variables: Mapping[str, Variable]) -> Self:
        return replace(self, design=self.design.with_variables(variables))

    def sum(self, x: Encoded) -> Floats:
        total = strips.linear_form(self._bases(x), self._slot_coefficients)
        return total + self.effects[-1](x) if self.groups else total

    def _met(self, x: Encoded) -> Ints:
        groups = self.design.groups
        return self._met_among(groups.codes(x)) if groups else np.zeros(0, np.int64)

    def _met_among(self, codes: Ints) -> Ints:
        return self.group_effect.among(codes) if self.group_effect else codes

    def _mean(self, groups: Ints, tile: Floats) -> Floats:
        """Xw + Zb - z, for the rows of a tile."""
        w = np.append(self.uncentred(self.design), -1)
        if self.groups is None:
            return np.asarray(tile[:, : len(w)] @ w)
        own = np.einsum("ik,ik->i", tile[:, len(w) :], self.groups.effects[groups])
        return np.asarray(tile[:, : len(w)] @ w + own * (groups >= 0))

    def _of_tile(self, groups: Ints, tile: Floats) -> tuple[Floats, Floats]:
        """That mean, and its variance. A group's effect leans against the other coefficients."""
        size, own = len(self.coefficients), 0.0
        rows = tile[:, :size].copy()
        if self.groups:
            z = tile[:, size + 1 :] * (groups >= 0)[:, None]
            inner = np.einsum("ikj,ij->ik", half := self.mixed.half[groups], z)
            leaning, own = np.einsum("ikj,ik->ij", half, inner), np.sum(inner**2, axis=1)
            rows -= np.einsum("ij,ijc->ic", leaning, self.groups.sums[groups, :, :size])
        variance = np.einsum("ic,ic->i", rows @ self.uncentred_covariance, rows).clip(0)
        return self._mean(groups, tile), variance + self.unit * own

    @cached_property
    def uncentred_covariance(self) -> Floats:
        """That of `uncentred`, for a design with no diagonal block."""
        change = np.eye(len(self.coefficients))
        change[-1, :-1] = -self.centre
        return np.asarray(change @ self.covariance.dense @ change.T)

    def _group_covariances(self, codes: Ints) -> Floats:
        some = Mixed(self.mixed.sums[codes], self.mixed.covariance)
        own = np.einsum("gki,gkj->gij", some.half, some.half)
        return np.asarray(
            self.unit * own + own @ some.score_covariances(self.uncentred_covariance) @ own
        )

    def _state_of_errors(self, n_series: int) -> Filter | None:
        """The filter's state for the errors and for Z, which follows from that for the columns."""
        if self.state is None:
            return None
        latest, size = self.state.latest, len(self.coefficients)
        groups = self._met_among(latest.series)
        errors = np.column_stack([-self._mean(groups, latest.levels[:, k]) for k in (0, 1)])
        levels = np.dstack([errors, latest.levels[:, :, size + 1 :]])
        state = replace(Filter.blank(0, levels.shape[2]), latest=replace(latest, levels=levels))
        return state.carried(np.arange(levels.shape[2]), n_series)

    def _bases(self, x: Encoded) -> list[strips.Strips]:
        constant = strips.DenseStrips(np.zeros((len(next(iter(x.values()))), 0)))
        return [*self.design.strips(x), constant]

    @cached_property
    def _slot_coefficients(self) -> Floats:
        maps = [effect.to_slots for effect in self.effects[: len(self.design.terms)]]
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
