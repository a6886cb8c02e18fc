"""The average answer over some rows, had they all one value of a column: partial dependence.

Its doubt follows from the posterior by the delta method. Each average carries its *deviations*: how
far it moves with each independent cause of doubt. A contrast's variance is then a sum of squares.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self, TypeVar

import numpy as np
from scipy.special import expit, logit

from unbend.answers.question import Question, given
from unbend.arrays import Encoded, Floats, Ints
from unbend.driver.regression import centred
from unbend.errors import InputError, no_such
from unbend.fitting.additive.pipeline import AdditiveFit
from unbend.moments import strips
from unbend.passes.threads import in_order, merged, serial_blas
from unbend.solve import evidence, student
from unbend.solve.ridge import Ridge
from unbend.tables.applying import watched
from unbend.terms.term import Effect

_TILE = 2**14  # rows times settings
_STEP = 1e-5  # of η's own size, for its derivative
_ROWS_A_CONTROL = 25
_MOST_LOGIT = 2.0  # sd: where the fit is sure of its rows, the normal posterior forgets them

T = TypeVar("T")
Settings = Mapping[str, Floats]  # for each column that is set, its value in each setting


def main_effect(gam: AdditiveFit, column: Any) -> Effect:
    """The column's own term, in the part where that matters most."""
    effects = [effect for part in gam.family.parts for effect in gam.reported[part].effects]
    alone = [effect for effect in effects if len(effect.term.columns) == 1]
    if not (own := [effect for effect in alone if effect.term.name == str(column)]):
        raise InputError(no_such("predictor", str(column), (each.term.name for each in alone)))
    return max(own, key=lambda effect: effect.importance)


@dataclass(frozen=True)
class Averages:
    values: Floats  # answers by settings
    deviations: Floats  # the same, by causes
    mass: float  # of the rows

    def merge(self, other: Self) -> Self:
        share = other.mass / (self.mass + other.mass or 1)
        values = self.values + share * (other.values - self.values)
        deviations = self.deviations + share * (other.deviations - self.deviations)
        return type(self)(values, deviations, self.mass + other.mass)


@dataclass(frozen=True)
class Averaging:
    """Over the rows that the model keeps, or at most `most` of them."""

    question: Question
    most: int | None = None

    def reach(self, column: str, level: float) -> float:
        return student.critical_value(level, main_effect(self.question.gam, column).dof)

    def change(self, found: Averages, reach: float, ratio: bool = False, k: int = 0) -> Floats:
        """From the first setting to the second: the estimate, and the ends of its interval."""
        values, deviations = found.values[k], found.deviations[k]
        if ratio:
            values, deviations = np.log(values), deviations / values[:, None]
        error = np.linalg.norm(deviations[1] - deviations[0])
        change = values[1] - values[0] + reach * error * np.array([0, -1, 1])
        if ratio:
            return np.asarray(np.exp(change.clip(max=700)))
        return np.asarray(change.clip(-1, 1) if self.question.classes else change)

    def band(self, found: Averages, reach: float, k: int = 0) -> Floats:
        """The averages and their intervals, which stay between 0 and 1, or above 0, as they do."""
        mean, half = found.values[k], reach * np.linalg.norm(found.deviations[k], axis=-1)
        sides = np.array([[-1], [1]])
        if self.question.classes:
            p = mean.clip(1e-300, 1 - 1e-16)
            half = np.minimum(half / (p * (1 - p)), reach * _MOST_LOGIT)
            return np.vstack([mean, expit(logit(p) + sides * half)])
        if self.question.gam.schema.target.low >= 0:  # as a log's, but no further up than so
            lower = mean * np.exp(-half / np.abs(mean).clip(1e-300))
            lower = np.where(mean > 0, lower, mean - half)
            return np.array([mean, lower, mean + half + (lower - (mean - half))])
        return np.vstack([mean, mean + sides * half])

    def over(self, data: Any, settings: Settings) -> Averages:
        """Over the rows of a table instead. It need not have the columns that are set."""
        schema = self.question.gam.schema.without(settings)

        def task(x: Encoded, chunk: Any) -> Averages:
            weights = np.full(len(chunk), 1 / max(len(chunk), 1))
            return Averages(*self._summed(x, weights, settings), len(chunk))

        if not (source := schema.source(data)).table.n_rows:
            raise InputError("`data` has no rows to average over. Give some, or leave it out.")
        return merged(watched(source, schema.variables, schema.encode, task))

    def __call__(self, settings: Settings) -> Averages:
        x, weights, sampling = self._rows
        return Averages(*self._summed(x, weights, settings, sampling), 1.0)

    @serial_blas()
    def roughly(self, settings: Settings) -> Floats:
        """Answers by settings, with no deviations and no regard for `monotone`: enough to rank."""
        question, (x, weights, _) = self.question, self._rows

        def tile(which: Ints, some: Encoded) -> Floats:
            answers = question(some, family=question.gam.family.readable.unconstrained)
            return answers.reshape(-1, len(which), len(weights)) @ weights

        return np.hstack(self._by_tile(tile, x, len(weights), settings))

    @cached_property
    def _rows(self) -> tuple[Encoded, Floats, Callable[[Floats], Floats]]:
        """The rows; their weights; and the deviations that come of their being only a sample.

        Each term has mean 0 over all the training rows, and the weights are moved to match that
        (Deville and Särndal 1992). Then only what the terms do not explain is left to chance.
        """
        gam = self.question.gam
        rows, eta = gam.shown.thinned(self.most or len(gam.shown)), gam.eta[gam.family.parts[0]]
        ranked = sorted(eta.effects[: len(eta.design.terms)], key=lambda own: -own.importance)
        root = np.sqrt(rows.repeats / rows.repeats.sum())
        controls = [root]
        for effect in ranked[: len(rows) // _ROWS_A_CONTROL * (len(rows) < gam.n_rows)]:
            values = effect(rows.x)
            if rows.mean(values) ** 2 < 0.1 * rows.mean(values**2):  # or the sample has missed it
                controls.append(root * values / np.sqrt(rows.mean(values**2)))
        matrix = np.column_stack(controls)
        inverse = np.linalg.pinv(matrix, 1e-3)
        weights = root * inverse[0] / (root @ inverse[0])
        unseen = np.sqrt(max(1 - len(rows) / gam.n_rows, 0)) * weights / root

        def sampling(values: Floats) -> Floats:
            return np.asarray(unseen * (values * root - (values * root) @ inverse.T @ matrix.T))

        return rows.x, weights, sampling

    @serial_blas()
    def _summed(
        self,
        x: Encoded,
        weights: Floats,
        settings: Settings,
        sampling: Callable[[Floats], Floats] = lambda values: values[..., :0],
    ) -> tuple[Floats, Floats]:
        question, family = self.question, self.question.gam.family.readable
        n, size = len(weights), len(next(iter(settings.values())))

        def tile(which: Ints, some: Encoded) -> tuple[Floats, Floats]:
            forecasts, codes = question.forecasts(some), np.arange(len(which)).repeat(n)
            base = question.at(some, forecasts)
            shape, found = (len(base), len(which), n), list[Floats]()
            values = (base if family.unconstrained is family else question(some)).reshape(shape)
            for part, now in forecasts.items():
                eta = question.gam.eta[part]
                step = _STEP * np.sqrt(eta.dispersion + eta.variances.sum())
                moved = question.at(some, forecasts | {part: now._replace(mean=now.mean + step)})
                slopes = (moved - base) / step * np.tile(weights, len(which))
                if (groups := eta.group_effect) and groups.term.name in settings:
                    found.append(_of_groups(groups, some, slopes.reshape(shape), which, size))
                else:
                    found.append(self._of_coefficients(part, some, codes, slopes))
            for other in family.doubted(question.gam.n_rows):
                moved = question.at(some, forecasts, other) - base
                found.append((moved.reshape(shape) @ weights)[..., None])
            return values @ weights, np.concatenate([*found, sampling(values)], axis=-1)

        values, deviations = zip(*self._by_tile(tile, x, n, settings), strict=True)
        return np.concatenate(values, axis=1), np.concatenate(deviations, axis=1)

    def _by_tile(
        self, task: Callable[[Ints, Encoded], T], x: Encoded, n: int, settings: Settings
    ) -> list[T]:
        """The task gets a few of the settings at a time, and the n rows under each in turn."""

        def tile(which: Ints) -> T:
            some = {name: np.tile(own, len(which)) for name, own in x.items()}
            return task(which, some | {k: own[which].repeat(n) for k, own in settings.items()})

        size = len(next(iter(settings.values())))
        few = max(n, self.question.gam.n_rows) <= strips.FEW_ROWS  # so nothing need be compiled
        each = max((strips.FEW_ROWS if few else _TILE) // max(n, 1), 1)
        tiles = np.array_split(np.arange(size), -(-size // each))
        return [*(map(tile, tiles) if few else in_order(tile, tiles))]

    def _of_coefficients(self, part: str, x: Encoded, codes: Ints, slopes: Floats) -> Floats:
        """From the slope of each answer in each row's η. The groups' own effects are held."""
        eta, size = self.question.gam.eta[part], int(codes.max(initial=0)) + 1
        gradient = np.zeros((size, len(slopes), len(eta.coefficients)))
        gradient[..., -1] = slopes.reshape(len(slopes), size, -1).sum(axis=-1).T
        known, factors = given(eta, x), np.ascontiguousarray(slopes.T)
        for effect, own in zip(eta.effects, eta.design.features, strict=False):
            if effect in known:
                term = effect.term
                sums = strips.by_level([term.strips(x)], codes, size, factors)
                gradient[..., own] = sums if term.diagonal else sums @ term.features
                gradient[..., own] -= (sums @ term.unit)[..., None] * effect.centre
        white = self._whitenings[part](gradient.reshape(-1, gradient.shape[-1]).T)
        return white.T.reshape(size, len(slopes), -1).swapaxes(0, 1)

    @cached_property
    def _whitenings(self) -> dict[str, Callable[[Floats], Floats]]:
        return {part: _whitening(self.question.gam, part) for part in self.question.gam.eta}


def _whitening(gam: AdditiveFit, part: str) -> Callable[[Floats], Floats]:
    """From gradients in the centred coefficients to deviations, under the bands' cautious prior."""
    eta = gam.eta[part]
    if part not in gam.learned:
        sizes, axes = np.linalg.eigh(eta.covariance.dense)
        return lambda gradients: np.asarray((axes * np.sqrt(sizes.clip(0))).T @ gradients)
    (sums, precision), blocks = gam.learned[part], eta.design.blocks
    ridge = Ridge(centred(sums.gram, eta.design), np.repeat(precision, blocks))
    ridge, shift = evidence.cautious(ridge, blocks), np.append(eta.centre - ridge.data.origin, 0)
    noise = gam.family.inflation * (1.0 if gam.family.scale(part).dispersion else eta.dispersion)
    return lambda own: np.sqrt(noise) * ridge.whitened(own + np.outer(shift, own[-1]))


def _of_groups(groups: Effect, x: Encoded, slopes: Floats, which: Ints, size: int) -> Floats:
    """Where the group itself is set, the doubt is that of its effect."""
    found = np.zeros((len(slopes), len(which), size))
    errors = np.sqrt(groups.moments(x)[1]).reshape(slopes.shape[1:])
    found[:, np.arange(len(which)), which] = np.sum(slopes * errors, axis=-1)
    return found
