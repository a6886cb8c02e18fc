"""A fitted linear predictor with random terms: each group's effect, and the state of a drift."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from unbend.arrays import Encoded, Floats, Ints
from unbend.bases.arrowhead import Arrowhead
from unbend.driver.penalised import tiles
from unbend.driver.penalised.posterior import LinearPredictor
from unbend.driver.predictor import Forecast, Linearise, Working, n_rows
from unbend.frames.rows import Rows
from unbend.moments.gram import Gram
from unbend.moments.kalman import Filter, States
from unbend.passes.threads import in_order
from unbend.solve.mixed import Mixed
from unbend.tables.index import NEVER
from unbend.terms.design import Design
from unbend.terms.drift import DriftEffect
from unbend.terms.group import GroupEffect
from unbend.terms.term import Effect

_MOST_TURNS = 30  # between a latent drift and the working response: a backstop
_NO_COVARIANCE = Arrowhead.of(np.zeros(0))


class Groups(NamedTuple):
    """What a fit knows of its groups."""

    sums: Floats  # as `Mixed` takes them
    effects: Floats  # b: groups by Z's columns
    widening: float = 1.0  # of a new group's variance, since D is only an estimate


class Path(NamedTuple):
    """A latent drift in the rows that it was fitted to, which are sorted by their numbers."""

    numbers: Ints
    values: Floats  # its mean and variance, given all the rows; and the same given the others

    def at(self, numbers: Ints) -> Floats:
        places = np.searchsorted(self.numbers, numbers).clip(max=len(self.numbers) - 1)
        return np.asarray(self.values[:, places] * (self.numbers[places] == numbers))


@dataclass(frozen=True)
class MixedPredictor(LinearPredictor):
    """η = b + Σ fⱼ(xⱼ) + Z b_group + drift(t). The groups' D is in units of `unit`."""

    groups: Groups | None = None
    state: Filter | None = None  # from which the drift is forecast; None while it is being fitted
    path: Path | None = None  # only while it is being fitted

    @classmethod
    def around(cls, fixed: LinearPredictor, groups: Groups | None, state: Filter | None) -> Self:
        fields = {name: getattr(fixed, name) for name in LinearPredictor.__dataclass_fields__}
        return cls(**fields, groups=groups, state=state)

    @classmethod
    def having(cls, eta: LinearPredictor, design: Design) -> "MixedPredictor":
        """Return η for a design whose random terms differ. A new one starts with no effect."""
        mixed = eta if isinstance(eta, MixedPredictor) else cls.around(eta, None, None)
        return replace(mixed, design=design)

    @cached_property
    def mixed(self) -> Mixed:
        assert self.groups is not None
        assert self.design.groups is not None
        return Mixed(self.groups.sums, self.design.groups.covariance)

    @property
    def total_variance(self) -> float:
        drift = self.design.drift
        noise = self.dispersion * (drift.process.white + drift.process.fast if drift else 1)
        noise = self.dispersion + drift.process.fast if drift and drift.latent else noise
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
        if self.groups and not self.design.drift:
            return self._without_drift(x)
        drift, (mean, variance, noise) = self.design.drift, np.ones((3, n_rows(x)))
        for which, columns, tile, noise[which] in self._ahead(x):
            mean[which], variance[which] = self._moments(self._codes(columns), tile)
        variance += self.unseen_variance(x)
        if drift and drift.latent:
            between = self.between(x) + np.minimum(drift.widening * noise, drift.latent)
            return Forecast(mean, variance, between)
        noise += (drift.widening - 1) * (noise - 1).clip(0) if drift else 0
        return Forecast(mean, variance, self.between(x), noise)

    def unseen_variance(self, x: Encoded) -> Floats | float:
        """An hour or a day that was never seen may differ by twice what all the others do."""
        return super().unseen_variance(x) + 2**2 * self.total_variance * x.get(NEVER, 0.0)

    def linearised(self, rows: Rows, at: Linearise) -> Working:
        """A latent drift is found again in turn with z and W, in steps that cannot overshoot."""
        if not (self.design.drift and self.design.drift.latent):
            return at(self(rows.x), self._group_variances(rows.x))
        fixed, longest = self.sum(rows.x), np.sqrt(self.design.drift.latent) / 2
        level, variance = self.path.at(rows.numbers)[:2] if self.path else np.zeros((2, len(rows)))
        for _ in range(_MOST_TURNS):
            working = at(fixed + level, variance)
            new, variance = self.smoothed(working, fixed)[:2]
            level += (move := new - level).clip(-longest, longest)
            if np.all(move**2 <= 0.1**2 * variance):
                break
        return working

    def with_path(self, rows: Rows) -> Floats:
        """Return η in rows that it is being fitted to."""
        return self.sum(rows.x) + (self.path.at(rows.numbers)[0] if self.path else 0)

    def smoothed(self, working: Working, fixed: Floats) -> Floats:
        """Return the `values` of a path, for rows in time order and the rest of their η."""
        drift, rows = self.design.drift, working.rows
        assert drift is not None
        state = self._state_of_errors(n := drift.n_series(rows.x)) or Filter.blank(n, 1)
        left, noise = working.z - fixed, 1 / (rows.repeats * working.precision)
        states = state.carried(np.zeros(1, int), n).latest
        errors, variances = states.left_out(drift.process, *drift.of_rows(rows.x), left, noise)
        of_others, share = (variances - noise).clip(0), noise / variances
        return np.array([left - share * errors, share * of_others, left - errors, of_others])

    def sensitivities(self, x: Encoded) -> Iterator[tuple[slice, Floats]]:
        """Yield how η's error in some rows follows that of the coefficients.

        The groups' effects and the drift were found from what those leave, so they undo some of it.
        """
        for which, columns, tile, _ in self._ahead(x):
            rows = self._given_groups(self._codes(columns), tile)[0]
            rows[:, :-1] -= np.outer(rows[:, -1], self.centre)
            yield which, rows

    def own_variance(self, x: Encoded) -> Floats:
        variance = super().own_variance(x) + (self.drift_variance(x) if self.design.drift else 0)
        if self.groups:
            variance += np.sum(self.group_roots(x)[1] ** 2, axis=1) * (self._codes(x) >= 0)
        return variance

    def group_roots(self, x: Encoded) -> tuple[Ints, Floats]:
        """Return each row's group, and its error's loadings on that group's own normals."""
        assert self.group_effect is not None
        inner = np.zeros((n_rows(x), len(self.mixed.covariance)))
        for which, columns, tile, _ in self._ahead(x):
            inner[which] = self._given_groups(self._codes(columns), tile)[1] * np.sqrt(self.unit)
        term, new = self.group_effect.term, np.linalg.cholesky(self.group_effect.new_covariance)
        return term.codes(x), np.where(self._codes(x)[:, None] < 0, term.within(x) @ new, inner)

    def drift_errors(self, x: Encoded, normals: Floats) -> Floats:
        """Turn normals, which are rows by 3 by draws, into joint errors of the drift's forecast."""
        drift = self.design.drift
        assert drift is not None
        assert self.state is not None
        origins = self.state.carried(np.zeros(0, int), 0).before(*drift.of_rows(x), drift.roams)
        errors = origins.errors(drift.process, *drift.of_rows(x), normals)
        plain = origins.ahead(drift.process, drift.of_rows(x)[1])[1] - drift.process.white
        return np.asarray(errors * np.sqrt(self.drift_variance(x) / plain.clip(1e-300))[:, None])

    def drift_variance(self, x: Encoded) -> Floats:
        """Return what the drift adds to the variance of a forecast, apart from any white noise."""
        forecast, drift = self.forecast(x), self.design.drift
        assert drift is not None
        if drift.latent:
            return np.asarray(forecast.between - self.between(x))
        return np.asarray(self.dispersion * (forecast.noise - drift.process.white))

    def errors(self, x: Encoded, z: Floats) -> tuple[Floats, Floats | float]:
        """Under drift the rows must be in time order, and each is predicted from those before."""
        residuals, groups, drift = z - self.sum(x), self.design.groups, self.design.drift
        tile = np.column_stack([residuals, groups.within(x)] if groups else [residuals])
        widened = drift.whiten(x, tile, self._state_of_errors(drift.n_series(x))) if drift else 1.0
        ungrouped = tiles.ungrouped_variance(groups, self._codes(x), tile) if groups else 0
        return np.asarray(tile[:, 0] / np.sqrt(1 + ungrouped)), widened

    def training_variances(self, x: Encoded) -> Floats:
        """Return the variance of the prediction of each training row, given those before it."""
        if not self.design.drift:
            return self.forecast(x).variance
        whitened = tiles.whitened(self.design, x, np.zeros(n_rows(x)))
        pieces = in_order(lambda tile: self._moments(self._codes(tile[1]), tile[2])[1], whitened)
        return np.concatenate([*pieces])

    def level(self, states: States) -> Floats:
        """Return the drift in some states of the filter."""
        return -self._mean(self._known(states.series), states.levels[:, :2].sum(axis=1))

    def state_without_predictors(self) -> Filter:
        """Return the filter with the predictors at their means in its earlier states.

        The drift stays as it was. One state after another would otherwise give each row away.
        """
        assert self.state is not None
        assert self.design.drift is not None
        earlier, size = self.state.earlier, len(self.coefficients)
        levels, codes = earlier.levels.copy(), self._known(earlier.series)
        time = self.design.drift.columns[0]
        for term, span in zip(self.design.fixed, self.design.features, strict=True):
            if not all(name == time or name.startswith(f"{time} (") for name in term.columns):
                levels[:, :, span] = levels[:, :, [size - 1]] * self.centre[span]
        levels[:, :, size + 2 :] = 0  # the groups' slopes
        for k in range(levels.shape[1]):
            levels[:, k, size] += self._mean(codes, levels[:, k] - earlier.levels[:, k])
        return replace(self.state, earlier=replace(earlier, levels=levels))

    def group_cross_covariances(self, directions: Floats) -> Floats:
        """Return b's covariance with some mixes of the coefficients: groups by Z by mixes."""
        moved, half = self.moved(directions), self.mixed.half
        return np.asarray(-half.mT @ half @ (self.mixed.sums[:, :, : len(moved)] @ moved))

    def moved(self, directions: Floats) -> Floats:
        """Return the uncentred coefficients' covariance with some mixes of the coefficients."""
        moved = self.covariance.dense @ directions
        moved[-1] -= self.centre @ moved[:-1]
        return np.asarray(moved)

    def of_tile(self, series: Ints, tile: Floats) -> tuple[Floats, Floats, Floats]:
        """Return each row's mean, and its error's loadings on the coefficients and on its group."""
        codes = self._known(series)
        return self._mean(codes, tile), *self._given_groups(codes, tile)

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

    def _ahead(self, x: Encoded) -> Iterator[tuple[slice, Encoded, Floats, Floats | float]]:
        """Yield the tiles less what the rows before predict of them, and the variance left."""
        for which, columns, tile in tiles.tiles(self.design, x, np.zeros(n_rows(x)), self.centre):
            noise: Floats | float = 1.0
            if drift := self.design.drift:
                series, time = drift.of_rows(columns)
                state = self.state or Filter.blank(1, tile.shape[1])
                predicted, noise = state.before(series, time, drift.roams).ahead(
                    drift.process, time
                )
                tile[:] -= predicted
            yield which, columns, tile, noise

    def _group_variances(self, x: Encoded) -> Floats | None:
        """Return the variance of each row's Zb, if the likelihood is averaged over it."""
        if not ((term := self.design.groups) and term.averaged and self.groups):
            return None
        codes, z = self._codes(x), term.within(x)
        roots = np.where(codes[:, None, None] < 0, self.mixed.root.T, self.mixed.half[codes])
        return np.asarray(np.sum(np.einsum("ikj,ij->ik", roots, z) ** 2, axis=1))

    def _drift(self, x: Encoded) -> Floats:
        forecast = self.forecast(x)
        return np.array([forecast.mean - self.sum(x), self.drift_variance(x)])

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
        rows, inner = self._given_groups(codes, tile)
        variance = np.einsum("ic,ic->i", rows @ self.uncentred_covariance, rows).clip(0)
        return self._mean(codes, tile), variance + self.unit * np.sum(inner**2, axis=1)

    def _given_groups(self, codes: Ints, tile: Floats) -> tuple[Floats, Floats]:
        """Return [X 1] less what each row's group takes up, and Hz."""
        rows = tile[:, : (size := len(self.coefficients))].copy()
        if self.groups is None:
            return rows, rows[:, :0]
        inner, leaning = self._leaning(codes, tile)
        rows -= np.einsum("ij,ijc->ic", leaning, self.groups.sums[codes, :, :size])
        return rows, inner

    @cached_property
    def uncentred_covariance(self) -> Floats:
        return uncentred(self.covariance.dense, self.centre)

    @cached_property
    def _moved(self) -> tuple[Floats, Floats]:
        """Each group's CS and CSCᵀ, as in `Mixed`."""
        moved = self.mixed.moved(self.uncentred_covariance)
        return moved, np.einsum("gic,gjc->gij", moved, self.mixed.cross[:, :, : moved.shape[2]])

    def _without_drift(self, x: Encoded) -> Forecast:
        """The rows stay sparse, so the fixed terms' variance is found first, as without groups."""
        assert self.group_effect is not None
        mean, variance, between, _ = super().forecast(x)
        (moved, squares), size = self._moved, len(self.coefficients)
        for which, columns, tile in tiles.tiles(self.design, x, 0 * mean, self.centre):
            codes = self._codes(columns)
            inner, leaning = self._leaning(codes, tile)
            twice = 2 * np.einsum("ijc,ic->ij", moved[codes], tile[:, :size])
            left = np.einsum("ij,ijk->ik", leaning, squares[codes]) - twice
            variance[which] += np.sum(leaning * left + self.unit * inner**2, axis=1)
        return Forecast(mean + self.group_effect(x), variance.clip(0), between)

    def _leaning(self, codes: Ints, tile: Floats) -> tuple[Floats, Floats]:
        """Return Hz and HᵀHz, where HᵀH is the covariance of b given the coefficients."""
        z, half = (
            tile[:, len(self.coefficients) + 1 :] * (codes >= 0)[:, None],
            self.mixed.half[codes],
        )
        inner = np.einsum("ikj,ij->ik", half, z)
        return inner, np.einsum("ikj,ik->ij", half, inner)

    def _group_covariances(self, codes: Ints) -> Floats:
        mixed = Mixed(self.mixed.sums[codes], self.mixed.covariance)
        given_fixed = np.einsum("gki,gkj->gij", mixed.half, mixed.half)
        of_fixed = given_fixed @ mixed.score_covariances(self.uncentred_covariance) @ given_fixed
        return np.asarray(self.unit * given_fixed + of_fixed)

    def _state_of_errors(self, n_series: int) -> Filter | None:
        """Return the filter's state for the errors and Z, from its state for the columns."""
        if self.state is None:
            return None
        latest, size = self.state.latest, len(self.coefficients)
        codes = self._known(latest.series)
        errors = np.column_stack([-self._mean(codes, latest.levels[:, k]) for k in range(3)])
        levels = np.dstack([errors, latest.levels[:, :, size + 1 :]])
        state = replace(Filter.blank(0, levels.shape[2]), latest=replace(latest, levels=levels))
        return state.carried(np.arange(levels.shape[2]), n_series)


def uncentred(covariance: Floats, centre: Floats) -> Floats:
    """Return the covariance with the intercept taken at features of 0, and not at the centre."""
    moved = covariance.copy()
    moved[-1] -= centre @ moved[:-1]
    moved[:, -1] -= moved[:, :-1] @ centre
    return moved


def group_effects(eta: LinearPredictor, shape: tuple[int, ...]) -> Floats:
    """Return the groups' effects, with 0 for any group or slope that has come since."""
    effects = np.zeros(shape)
    if isinstance(eta, MixedPredictor) and eta.groups:
        effects[tuple(map(slice, eta.groups.effects.shape))] = eta.groups.effects
    return effects
