"""The average answer over some rows, had they all one value of a column: partial dependence.

Its variance follows from the posterior by the delta method. Each average carries its *deviations*:
how far it moves with each independent source of error. A contrast's variance is then a sum of
squares.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self, TypeVar, cast

import numpy as np
from scipy.special import expit, logit

from unbend.answers.question import Question, given
from unbend.arrays import Encoded, Floats, Ints
from unbend.driver.correction import CORRECTION
from unbend.driver.curve import CurvePredictor
from unbend.driver.penalised.mixed import MixedPredictor
from unbend.driver.penalised.posterior import LinearPredictor
from unbend.driver.penalised.sums import centred
from unbend.driver.predictor import MEAN, Forecast, Predictor
from unbend.errors import InputError, no_such
from unbend.fitting.additive.model import AdditiveFit
from unbend.fitting.model import FittedModel
from unbend.likelihoods.gaussian import Gaussian
from unbend.moments import strips
from unbend.passes.threads import in_order, merged, serial_blas
from unbend.solve import evidence, student
from unbend.solve.ridge import Ridge
from unbend.tables.applying import watched
from unbend.tables.variable import Variable
from unbend.terms.term import Effect

_TILE = 2**14  # rows times settings
_STEP = 1e-5  # of η's size, for its derivative
_ROWS_A_CONTROL = 25
_NEAR, _SMOOTHED = 10, 0.05  # training rows for each one that is near; a share of the remainder
_MOST_LOGIT = 2.0  # sd: where the fit is sure of its rows, the normal posterior forgets them

T = TypeVar("T")
Settings = Mapping[str, Floats]  # for each column that is set, its value in each setting


def main_effect(model: AdditiveFit, column: Any) -> Effect:
    """Return the column's own term, in the part where that matters most."""
    effects = [effect for part in model.family.parts for effect in model.reported[part].effects]
    alone = [effect for effect in effects if effect.term.is_simple]
    if not (named := [effect for effect in alone if effect.term.name == str(column)]):
        raise InputError(no_such("predictor", str(column), (effect.term.name for effect in alone)))
    return max(named, key=lambda effect: effect.importance)


class Axis(NamedTuple):
    """A column along which a model can be asked about."""

    variable: Variable
    grid: Floats  # values at which to show it
    dof: float  # behind its intervals

    @classmethod
    def of(cls, model: FittedModel, column: Any, points: int = 2) -> Self:
        time = model.schema.index.time
        if time and str(column) == time.name:
            grid = np.linspace(time.low, time.high, points)
            return cls(time, grid, model.eta[model.family.parts[0]].dof)
        if isinstance(model, AdditiveFit):
            term, dof = (effect := main_effect(model, column)).term, effect.dof
            return cls(term.variables[0], term.grid(points)[term.name], dof)
        variables = {v.name: replace(v, has_missing=False) for v in model.schema.variables}
        if (v := variables.get(str(column))) is None:
            raise InputError(no_such("predictor", str(column), variables))
        grid = np.arange(float(len(v.labels))) if v.labels else np.linspace(v.low, v.high, points)
        return cls(v, grid, model.eta[MEAN].dof)


@dataclass(frozen=True)
class Averages:
    values: Floats  # answers by settings
    deviations: Floats  # the same, by sources of error. The first also moves an interval's centre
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
    apart: bool = False  # whether each setting is wanted by itself, and no contrast between them

    def critical_value(self, column: str, level: float) -> float:
        return student.critical_value(level, Axis.of(self.question.model, column).dof)

    def change(self, averages: Averages, t: float, ratio: bool = False, k: int = 0) -> Floats:
        """Return the change from the first setting to the second, and the ends of its interval."""
        values, deviations = averages.values[k], averages.deviations[k]
        if ratio:
            values, deviations = np.log(values), deviations / values[:, None]
        errors = deviations[1] - deviations[0]
        ends = errors[0] + t * np.linalg.norm(errors) * np.array([-1, 1])
        change = values[1] - values[0] + np.r_[0, ends]
        if ratio:
            return np.asarray(np.exp(change.clip(max=700)))
        return np.asarray(change.clip(-1, 1) if self.question.classes else change)

    def band(self, averages: Averages, t: float, k: int = 0) -> Floats:
        """Return the averages and their intervals, which stay within the target's own range."""
        mean, half = averages.values[k], t * np.linalg.norm(averages.deviations[k], axis=-1)
        ends = averages.deviations[k, :, 0] + half * np.array([[-1], [1]])
        if self.question.classes:
            p, most = mean.clip(1e-300, 1 - 1e-16), t * _MOST_LOGIT
            return np.vstack([mean, expit(logit(p) + (ends / (p * (1 - p))).clip(-most, most))])
        # A curve with normal noise keeps the symmetric band that its predictions have.
        model = self.question.model
        if model.schema.target.low >= 0 and not isinstance(model.family, Gaussian):
            # It is as a log's would be below, and is moved up no further than that takes it.
            lower = mean * np.exp(ends[0] / np.abs(mean).clip(1e-300))
            lower = np.where(mean > 0, lower, mean + ends[0])
            return np.array([mean, lower, lower + 2 * half])
        return np.vstack([mean, mean + ends])

    def over(self, data: Any, settings: Settings) -> Averages:
        """Average over the rows of a table instead. It need not have the columns that are set."""
        schema = self.question.model.schema.without(settings)

        def task(x: Encoded, chunk: Any) -> Averages:
            weights = np.full(len(chunk), 1 / max(len(chunk), 1))
            return Averages(*self._summed(x, weights, settings), len(chunk))

        if not (source := schema.source(data)).table.n_rows:
            raise InputError("`data` has no rows to average over. Give some, or leave it out.")
        return merged(watched(source, schema.variables, schema.encode, task))

    def __call__(self, settings: Settings) -> Averages:
        x, weights, sampling = self.rows
        return Averages(*self._summed(x, weights, settings, sampling), 1.0)

    def each(self, x: Encoded) -> Averages:
        """Take each of these rows as a setting of all the columns."""
        return Averages(*self._summed({}, np.ones(1), x), 1.0)

    @serial_blas()
    def roughly(self, settings: Settings) -> Floats:
        """Return answers by settings, with no deviations or regard for `monotone`, to rank by."""
        question, (x, weights, _) = self.question, self.rows
        settings = question.model.schema.index.implied(settings)

        def tile(which: Ints, some: Encoded) -> Floats:
            answers = question(some, family=question.model.family.unconstrained)
            return answers.reshape(-1, len(which), len(weights)) @ weights

        return np.hstack(self._by_tile(tile, x, len(weights), settings))

    @cached_property
    def rows(self) -> tuple[Encoded, Floats, Callable[[Floats], Floats]]:
        """The rows, their weights, and the deviations that come of their being only a sample.

        Each term has mean 0 over all the training rows, and the weights are moved to match that
        (Deville and Särndal 1992). Then only what the terms do not explain is left to chance.
        """
        model = self.question.model
        rows, eta = (
            model.rows.thinned(self.most or len(model.rows)),
            model.eta[model.family.parts[0]],
        )
        ranked = sorted((e for e in eta.effects if not e.term.drawn), key=lambda e: -e.importance)
        root = np.sqrt(rows.repeats / rows.repeats.sum())
        controls = [root]
        for effect in ranked[: len(rows) // _ROWS_A_CONTROL * (len(rows) < model.n_rows)]:
            values = effect(rows.x)
            if rows.mean(values) ** 2 < 0.1 * rows.mean(values**2):  # or the sample has missed it
                controls.append(root * values / np.sqrt(rows.mean(values**2)))
        matrix = np.column_stack(controls)
        inverse = np.linalg.pinv(matrix, 1e-3)
        weights = root * inverse[0] / (root @ inverse[0])
        unseen = np.sqrt(max(1 - len(rows) / model.n_rows, 0)) * weights / root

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
        question, family = self.question, self.question.model.family
        n, size = len(weights), len(next(iter(settings.values())))
        settings = question.model.schema.index.implied(settings)

        def tile(which: Ints, some: Encoded) -> tuple[Floats, Floats]:
            forecasts, codes = question.forecasts(some), np.arange(len(which)).repeat(n)
            base = question.at(some, forecasts)
            shape = len(base), len(which), n
            deviations = [shrinkage := np.zeros((*shape[:2], 1))]
            values = (base if family.unconstrained is family else question(some)).reshape(shape)
            if question.has_remainder:
                predicted = question.model.predictive(some)
                of_terms, values = values, question.answers(predicted).reshape(shape)
                sizes = predicted.std().reshape(shape), values - of_terms
                places = (0 * which, 1) if self.apart else (which, size)
                deviations.append(_of_remainder(question.model, *sizes, weights, *places))
            # A correction with terms makes up for any error in the spread and in the width.
            refitted = family.correction and question.model.eta[CORRECTION].effects
            for part, now in forecasts.items():
                if refitted and part not in (*family.parts, CORRECTION):
                    continue
                eta = question.model.eta[part]
                step = _STEP * _size(eta, now)
                moved = question.at(some, forecasts | {part: now._replace(mean=now.mean + step)})
                slopes = (moved - base) / step * np.tile(weights, len(which))
                random = _sets_random(eta, settings)
                if self.apart and isinstance(eta, LinearPredictor) and part in family.parts:
                    deviations.append((slopes * np.sqrt(eta.own_variance(some)))[..., None])
                elif random:
                    deviations.append(
                        _of_random(random, some, slopes.reshape(shape), which, settings)
                    )
                if isinstance(eta, CurvePredictor):
                    deviations.append(_of_curve(eta, some, slopes.reshape(shape)))
                else:
                    columns = some
                    if part == CORRECTION and family.correction:  # its terms' errors partly cancel
                        etas = question.model.eta
                        before = family.distribution(family.parameters(some, etas), etas)
                        columns = family.correction.columns(some, before)
                    following = random or _roaming(eta)
                    white = self._of_coefficients(part, columns, codes, slopes, following)
                    shrinkage += white[..., :1]
                    deviations.append(white[..., 1:])
            for other in () if refitted else family.perturbed(question.model.n_rows):
                moved = question.at(some, forecasts, other) - base
                deviations.append((moved.reshape(shape) @ weights)[..., None])
            return values @ weights, np.concatenate([*deviations, sampling(values)], axis=-1)

        values, deviations = zip(*self._by_tile(tile, x, n, settings), strict=True)
        return np.concatenate(values, axis=1), np.concatenate(deviations, axis=1)

    def _by_tile(
        self, task: Callable[[Ints, Encoded], T], x: Encoded, n: int, settings: Settings
    ) -> list[T]:
        """The task gets a few of the settings at a time, and the n rows under each in turn."""

        def tile(which: Ints) -> T:
            some = {name: np.tile(column, len(which)) for name, column in x.items()}
            return task(
                which, some | {k: column[which].repeat(n) for k, column in settings.items()}
            )

        size = len(next(iter(settings.values())))
        few = max(n, self.question.model.n_rows) <= strips.FEW_ROWS  # so nothing need be compiled
        per_tile = max((strips.FEW_ROWS if few else _TILE) // max(n, 1), 1)
        tiles = np.array_split(np.arange(size), -(-size // per_tile))
        return [*(map(tile, tiles) if few else in_order(tile, tiles))]

    def _of_coefficients(
        self, part: str, x: Encoded, codes: Ints, slopes: Floats, random: MixedPredictor | None
    ) -> Floats:
        """Find them from the slope of each answer in each row's η.

        Random effects are held, unless their own column is set or they are `_roaming`.
        """
        model, size = cast(AdditiveFit, self.question.model), int(codes.max(initial=0)) + 1
        eta = model.eta[part]
        gradient = np.zeros((size, len(slopes), len(eta.coefficients)))
        gradient[..., -1] = slopes.reshape(len(slopes), size, -1).sum(axis=-1).T
        known, factors = given(eta, x), np.ascontiguousarray(slopes.T)
        for effect, span in zip(eta.fixed_effects, eta.design.features, strict=True):
            if effect in known and not random:
                term = effect.term
                sums = strips.by_level([term.strips(x)], codes, size, factors)
                gradient[..., span] = sums if term.diagonal else sums @ term.features
                gradient[..., span] -= (sums @ term.unit)[..., None] * effect.centre
        if random:
            gradient[:] = 0
            for which, rows in random.sensitivities(x):
                np.add.at(gradient, codes[which], factors[which, :, None] * rows[:, None])
        white = self._whitenings[part](gradient.reshape(-1, gradient.shape[-1]).T)
        return white.T.reshape(size, len(slopes), -1).swapaxes(0, 1)

    @cached_property
    def _whitenings(self) -> dict[str, Callable[[Floats], Floats]]:
        model = cast(AdditiveFit, self.question.model)
        return {part: _whitening(model, part) for part in model.eta}


def _whitening(model: AdditiveFit, part: str) -> Callable[[Floats], Floats]:
    """Return the map from gradients to deviations, under the cautious prior of the bands."""
    eta = model.eta[part]
    if part not in model.learned:
        sizes, axes = np.linalg.eigh(eta.covariance.dense)
        root = np.pad(axes * np.sqrt(sizes.clip(0)), [(0, 0), (1, 0)])
        return lambda gradients: np.asarray(root.T @ gradients)
    (sums, precision), blocks = model.learned[part], eta.design.blocks
    ridge = Ridge(centred(sums.gram, eta.design), np.repeat(precision, blocks))
    ridge, shift = evidence.cautious(ridge, blocks), np.append(eta.centre - ridge.data.origin, 0)
    noise = model.family.inflation * (
        1.0 if model.family.scale(part).dispersion else eta.dispersion
    )
    shrinkage = np.zeros(len(shift) - 1) if eta.shrinkage is None else eta.shrinkage
    wider = np.ones((len(shift), 1))
    for span, factor in zip(
        eta.design.features, () if eta.serial is None else eta.serial, strict=False
    ):
        wider[span] = np.sqrt(factor)

    def whitened(slopes: Floats) -> Floats:
        of_noise = np.sqrt(noise) * ridge.whitened(wider * slopes + np.outer(shift, slopes[-1]))
        return np.vstack([shrinkage @ slopes[:-1], of_noise])

    return whitened


def _size(eta: Predictor, forecast: Forecast) -> float:
    """Return how much η varies, by which to scale a small step in it."""
    if isinstance(eta, LinearPredictor):
        return float(np.sqrt(eta.dispersion + eta.variances.sum()))
    return float(np.abs(forecast.mean).max()) or 1.0


def _sets_random(eta: Predictor, settings: Settings) -> MixedPredictor | None:
    """Return η if its groups or its time are among the columns that are set."""
    if not isinstance(eta, MixedPredictor):
        return None
    return eta if any(t.random and t.columns[0] in settings for t in eta.design.terms) else None


def _roaming(eta: Predictor) -> MixedPredictor | None:
    """Return η if its drift is so free that the intercept alone is hardly known."""
    if isinstance(eta, MixedPredictor) and eta.design.drift and eta.design.drift.roams:
        return eta
    return None


def _of_random(
    eta: MixedPredictor, x: Encoded, slopes: Floats, which: Ints, settings: Settings
) -> Floats:
    """Return the errors of the groups' effects and of the drift, which settings may share."""
    groups, drift = eta.design.groups, eta.design.drift
    deviations = [slopes[..., :0]]
    if groups and groups.name in settings:
        roots = eta.group_roots(x)[1].reshape(*slopes.shape[1:], -1)
        same = settings[groups.name][which, None] == np.unique(settings[groups.name])
        by_group = np.einsum("asn,snk,sg->asgk", slopes, roots, same)
        deviations.append(by_group.reshape(*slopes.shape[:2], -1))
    if drift and (name := drift.columns[0]) in settings:
        times, series = settings[name], drift.of_rows(x)[0][: slopes.shape[2]]
        basis = np.eye(3 * len(times)).reshape(len(times), 3, -1)
        for k in np.unique(series):  # each drifts by itself
            one = {key: x[key][series.tolist().index(k)].repeat(len(times)) for key in x}
            roots = eta.drift_errors(one | {name: times}, basis)[which]
            deviations.append(slopes[..., series == k].sum(axis=-1, keepdims=True) * roots)
    return np.concatenate(deviations, axis=-1)


def _of_remainder(
    model: FittedModel, sds: Floats, added: Floats, weights: Floats, which: Ints, size: int
) -> Floats:
    """Return the remainder's deviations: its noise in each setting, and its smoothing of all.

    Its noise is that of the mean of the training rows near these. Smoothing pulls it toward 0.
    """
    deviations = np.zeros((1, len(which), size + 1))
    n_near = min(len(weights), model.n_rows / _NEAR)
    deviations[:, np.arange(len(which)), which] = sds @ weights / np.sqrt(n_near)
    deviations[..., -1] = _SMOOTHED * added @ weights
    return deviations


def _of_curve(eta: CurvePredictor, x: Encoded, slopes: Floats) -> Floats:
    """Each row's gradient is scaled to its band, which a law's profiles or rivals may widen."""
    posterior = eta.posterior
    gradient = posterior.gradient(eta.features.expand(x))
    sizes = np.hypot.reduce(posterior.root.T @ gradient, initial=0) + 1e-300
    gradient = posterior.root_of_coef.T @ gradient * (np.sqrt(eta.forecast(x).variance) / sizes)
    return np.asarray(np.einsum("asn,ksn->ask", slopes, gradient.reshape(-1, *slopes.shape[1:])))
