"""A fitted linear predictor with random terms: each group's effect, and the state of a drift."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from unbend.arrays import Encoded, Floats, Ints
from unbend.bases.arrowhead import Arrowhead
from unbend.driver.penalised import tiles
from unbend.driver.penalised.posterior import LinearPredictor
from unbend.driver.predictor import Forecast, n_rows
from unbend.moments.gram import Gram
from unbend.moments.kalman import Filter, States
from unbend.passes.threads import in_order
from unbend.solve.mixed import Mixed
from unbend.terms.design import Design
from unbend.terms.drift import DriftEffect
from unbend.terms.group import GroupEffect
from unbend.terms.term import Effect

_NO_COVARIANCE = Arrowhead.of(np.zeros(0))


class Groups(NamedTuple):
    """What a fit knows of its groups."""

    sums: Floats  # as `Mixed` takes them
    effects: Floats  # b: groups by Z's columns
    widening: float = 1.0  # of a new group's variance, since D is only an estimate


@dataclass(frozen=True)
class MixedPredictor(LinearPredictor):
    """η = b + Σ fⱼ(xⱼ) + Z b_group + drift(t). The groups' D is in units of `unit`."""

    groups: Groups | None = None
    state: Filter | None = None  # from which the drift is forecast; None while it is being fitted

    @classmethod
    def around(cls, fixed: LinearPredictor, groups: Groups | None, state: Filter | None) -> Self:
        fields = {name: getattr(fixed, name) for name in LinearPredictor.__dataclass_fields__}
        return cls(**fields, groups=groups, state=state)

    @cached_property
    def mixed(self) -> Mixed:
        assert self.groups is not None
        assert self.design.groups is not None
        return Mixed(self.groups.sums, self.design.groups.covariance)

    @property
    def total_variance(self) -> float:
        drift = self.design.drift
        noise = self.dispersion * (drift.process.white + drift.process.fast if drift else 1)
        return float(self.variances.sum() + self._between + noise)

    @cached_property
    def group_effect(self) -> GroupEffect | None:
        if (term := self.design.groups) is None or self.groups is None:
            return None
        size = self._between, self._between / self.total_variance, *self.test(-1)
        new = self.unit * self.groups.widening * term.covariance
        known = self._group_covariances, new, self.mixed.zz[:, 0, 0] > 0
        return GroupEffect(term, np.zeros(0), self.groups.effects, _NO_COVARIANCE, *size, *known)

    @property
    def effects(self) -> list[Effect]:
        """The drift is not listed, since users are told of it as part of the noise."""
        return [*self.fixed_effects, *filter(None, [self.group_effect])]

    @property
    def all_effects(self) -> list[Effect]:
        if (term := self.design.drift) is None:
            return self.effects
        none, untested = np.zeros(0), (0.0, 0.0, self.dof, np.nan)
        return [
            *self.effects,
            DriftEffect(term, none, none, _NO_COVARIANCE, *untested, self._drift),
        ]

    def __call__(self, x: Encoded) -> Floats:
        return self.forecast(x).mean if self.state else self.sum(x)

    def sum(self, x: Encoded) -> Floats:
        return super().sum(x) + (self.group_effect(x) if self.group_effect else 0)

    def forecast(self, x: Encoded) -> Forecast:
        drift, (mean, variance, noise) = self.design.drift, np.ones((3, n_rows(x)))
        for which, columns, tile in tiles.tiles(self.design, x, 0 * mean, self.centre):
            if drift:  # take from each column what the rows before predict of it
                series, time = drift.of_rows(columns)
                state = self.state or Filter.blank(1, tile.shape[1])
                predicted, noise[which] = state.before(series, time).ahead(drift.process, time)
                tile[:] -= predicted
            mean[which], variance[which] = self._moments(self._codes(columns), tile)
        noise += (drift.widening - 1) * (noise - 1).clip(0) if drift else 0
        between = self.group_effect.unseen_variance(x) if self.group_effect else 0.0
        return Forecast(mean, variance + self.unseen_variance(x), between, noise)

    def errors(self, x: Encoded, z: Floats) -> tuple[Floats, Floats | float]:
        """Under drift the rows must be in time order, and each is predicted from those before."""
        residuals, groups, drift = z - self.sum(x), self.design.groups, self.design.drift
        tile = np.column_stack([residuals, groups.within(x)] if groups else [residuals])
        widened = drift.whiten(x, tile, self._state_of_errors(drift.n_series(x))) if drift else 1.0
        ungrouped = tiles.ungrouped_variance(groups, self._codes(x), tile) if groups else 0
        return np.asarray(tile[:, 0] / np.sqrt(1 + ungrouped)), widened

    def training_variances(self, x: Encoded) -> Floats:
        """Return the variance of the prediction of each training row, given those before it."""
        whitened = tiles.whitened(self.design, x, np.zeros(n_rows(x)))
        pieces = in_order(lambda tile: self._moments(self._codes(tile[1]), tile[2])[1], whitened)
        return np.concatenate([*pieces])

    def level(self, states: States) -> Floats:
        """Return the drift in some states of the filter."""
        return -self._mean(self._known(states.series), states.levels.sum(axis=1))

    def group_cross_covariances(self, directions: Floats) -> Floats:
        """Return b's covariance with some mixes of the coefficients: groups by Z by mixes."""
        moved = self.covariance.dense @ directions
        moved[-1] -= self.centre @ moved[:-1]
        half = self.mixed.half
        return np.asarray(-half.mT @ half @ (self.mixed.sums[:, :, : len(moved)] @ moved))

    def squares(self, products: Gram, design: Design) -> float:
        total = super().squares(products, design)
        if products.by_group is None:
            return total
        w, b = np.r_[self.uncentred(design), -1], group_effects(self, products.by_group.shape[:2])
        both = np.hstack([np.broadcast_to(2 * w, (len(b), len(w))), b])
        return total + float(np.einsum("gi,gic,gc->", b, products.by_group, both))

    def halfway_from(self, old: LinearPredictor) -> Self:
        halfway = super().halfway_from(old)
        if self.groups is None:
            return halfway
        effects = (group_effects(old, self.groups.effects.shape) + self.groups.effects) / 2
        return replace(halfway, groups=self.groups._replace(effects=effects))

    @property
    def _between(self) -> float:
        groups = self.design.groups
        return self.unit * float(np.trace(groups.covariance)) if groups else 0.0

    def _drift(self, x: Encoded) -> Floats:
        forecast = self.forecast(x)
        variance = self.dispersion * np.abs(np.subtract(forecast.noise, 1))
        return np.array([forecast.mean - self.sum(x), variance])

    def _codes(self, x: Encoded) -> Ints:
        """Return each row's group, or -1 where the fit never met it."""
        groups = self.design.groups
        return self._known(groups.codes(x)) if groups else np.zeros(0, np.int64)

    def _known(self, codes: Ints) -> Ints:
        return self.group_effect.among(codes) if self.group_effect else codes

    def _mean(self, codes: Ints, tile: Floats) -> Floats:
        """Return Xw + Zb - z for the rows of a tile."""
        w = np.append(self.uncentred(self.design), -1)
        if self.groups is None:
            return np.asarray(tile[:, : len(w)] @ w)
        effects = np.einsum("ik,ik->i", tile[:, len(w) :], self.groups.effects[codes])
        return np.asarray(tile[:, : len(w)] @ w + effects * (codes >= 0))

    def _moments(self, codes: Ints, tile: Floats) -> tuple[Floats, Floats]:
        """Return that mean and its variance, in which b is correlated with the coefficients."""
        size, of_groups = len(self.coefficients), 0.0
        rows = tile[:, :size].copy()
        if self.groups:
            z, half = tile[:, size + 1 :] * (codes >= 0)[:, None], self.mixed.half[codes]
            inner = np.einsum("ikj,ij->ik", half, z)
            leaning, of_groups = np.einsum("ikj,ik->ij", half, inner), np.sum(inner**2, axis=1)
            rows -= np.einsum("ij,ijc->ic", leaning, self.groups.sums[codes, :, :size])
        variance = np.einsum("ic,ic->i", rows @ self._uncentred_covariance, rows).clip(0)
        return self._mean(codes, tile), variance + self.unit * of_groups

    @cached_property
    def _uncentred_covariance(self) -> Floats:
        change = np.eye(len(self.coefficients))
        change[-1, :-1] = -self.centre
        return np.asarray(change @ self.covariance.dense @ change.T)

    def _group_covariances(self, codes: Ints) -> Floats:
        mixed = Mixed(self.mixed.sums[codes], self.mixed.covariance)
        given_fixed = np.einsum("gki,gkj->gij", mixed.half, mixed.half)
        of_fixed = given_fixed @ mixed.score_covariances(self._uncentred_covariance) @ given_fixed
        return np.asarray(self.unit * given_fixed + of_fixed)

    def _state_of_errors(self, n_series: int) -> Filter | None:
        """Return the filter's state for the errors and Z, from its state for the columns."""
        if self.state is None:
            return None
        latest, size = self.state.latest, len(self.coefficients)
        codes = self._known(latest.series)
        errors = np.column_stack([-self._mean(codes, latest.levels[:, k]) for k in (0, 1)])
        levels = np.dstack([errors, latest.levels[:, :, size + 1 :]])
        state = replace(Filter.blank(0, levels.shape[2]), latest=replace(latest, levels=levels))
        return state.carried(np.arange(levels.shape[2]), n_series)


def group_effects(eta: LinearPredictor, shape: tuple[int, ...]) -> Floats:
    """Return the groups' effects, with 0 for any group or slope that has come since."""
    effects = np.zeros(shape)
    if isinstance(eta, MixedPredictor) and eta.groups:
        effects[tuple(map(slice, eta.groups.effects.shape))] = eta.groups.effects
    return effects
