"""The settings at which a model's mean is highest, lowest or nearest a value."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtr

from unbend.answers.averages import Averaging
from unbend.answers.estimates import estimated
from unbend.answers.question import Question
from unbend.answers.space import Factor, Space, by_column
from unbend.arrays import Bools, Encoded, Floats
from unbend.display.page import figures
from unbend.driver.penalised.posterior import LinearPredictor
from unbend.errors import InputError, listed
from unbend.fitting.additive.model import AdditiveFit
from unbend.fitting.model import FittedModel
from unbend.solve import student
from unbend.tables.variable import are_counts

_ALL = 20_000  # settings: a space with no more is searched whole
_MOST_LEVERAGE = 2.0  # over the noise: where the mean's variance is more, the runs give no support
_RIVALS, _DRAWS = 400, 2000


class Limit(NamedTuple):
    question: Question
    low: float
    high: float


@dataclass(frozen=True)
class Search:
    question: Question
    goal: str | float
    space: Space
    limits: Sequence[Limit]
    needs_support: bool

    def x(self, model: FittedModel, points: Floats) -> Encoded:
        return model.schema.encode(self.space.chunk(points))

    @np.errstate(all="ignore")
    def answers(self, question: Question, points: Floats) -> Floats:
        return np.asarray(
            question.answers(question.model.predictive(self.x(question.model, points)))[0]
        )

    def band(self, question: Question, points: Floats, level: float) -> Floats:
        """Return the answers, and the ends of their intervals."""
        model, x = question.model, self.x(question.model, points)
        if isinstance(model, AdditiveFit):
            return estimated(model, question, level, x)
        averaging, dof = Averaging(question, apart=True), model.eta[model.family.parts[0]].dof
        return averaging.band(averaging.each(x), student.critical_value(level, dof))

    def cost(self, answers: Floats) -> Floats:
        if isinstance(self.goal, str):
            return -answers if self.goal == "max" else answers
        return np.abs(answers - self.goal)

    def excess(self, points: Floats) -> Floats:
        """Return how far each point is from being allowed, which is 0 if it is."""
        total = np.zeros(len(points))
        for question, low, high in self.limits:
            target, values = question.model.schema.target, self.answers(question, points)
            size = 1.0 if question.classes else target.high - target.low
            total += np.nan_to_num(np.maximum(low - values, values - high).clip(0) / size, nan=1)
        return total + (self.strangeness(points) - 1).clip(0) if self.needs_support else total

    def strangeness(self, points: Floats) -> Floats:
        """Return a measure that is over 1 where the data give no support."""
        model = self.question.model
        x, eta = self.x(model, points), model.eta[model.family.parts[0]]
        worst = model.familiar.strangeness(x)[0] if model.familiar else np.zeros(len(points))
        if model.family.name == "continuous" and not (model.schema.index.variables):
            noise = eta.dispersion if isinstance(eta, LinearPredictor) else _noise(model, x)
            worst = np.maximum(worst, np.sqrt(eta.forecast(x).variance / noise / _MOST_LEVERAGE))
        return np.asarray(np.nan_to_num(worst))


def _noise(model: Any, x: Encoded) -> Floats:
    return np.asarray(model.family.variance(model.eta[model.family.parts[0]].mean(x), model.eta))


def space_of(models: Sequence[FittedModel], bounds: Any, given: Any) -> tuple[Space, bool]:
    """Return the settings of all these models' columns, and whether they must have support."""
    factors, fixed = dict[str, Factor](), by_column("given", given)
    for model in models:
        for v in model.schema.variables:
            whole = v.whole or (
                v.kind == "number" and model.rows.are_real and are_counts(model.rows.x[v.name])
            )
            factors.setdefault(v.name, Factor.of(v, whole))
    free = [name for name in factors if name not in fixed]
    for model in models:  # a group, a time or an exposure may be given, but is never chosen
        index, sizes = model.schema.index, model.schema.observation.sizes.values()
        others = [
            *(replace(g.variable, name=g.column) for g in index.named if not g.path[1:]),
            *filter(None, [index.time]),
        ]
        others += [
            replace(model.schema.target, name=name, kind="number", labels=()) for name in sizes
        ]
        factors |= {
            v.name: Factor.of(v, False) for v in others if v.name in fixed and v.name not in factors
        }
        if index.time and index.time.name not in fixed:
            raise InputError(
                f"The model drifts in time. Say when, as in given={{{index.time.name!r}: ...}}."
            )
    if both := [name for name in by_column("bounds", bounds) if name in fixed]:
        raise InputError(f"{listed(both)} is in both `bounds` and `given`. Keep one of them.")
    if many := [name for name, value in fixed.items() if np.size(value) != 1]:
        raise InputError(f"`given` takes one value for {listed(many)}. For several, use `bounds`.")
    space = Space([*factors.values()]).bounded(bounds).bounded(fixed, "given")
    reaches_out = any(
        k.variable.outside(np.array([k.low, k.high])).any() for k in space.factors if k.name in free
    )
    return space, not (reaches_out or {*free} <= {*by_column("bounds", bounds)})


def best(search: Search) -> tuple[Floats, Floats, Search]:
    """Return the best point, some rivals of it, and the search that found it.

    Where no setting with support is allowed, as when `given` is unusual, it goes without.
    """
    point, tried = _searched(search)
    if search.needs_support and search.strangeness(point[None])[0] > 1:
        return best(replace(search, needs_support=False))
    if search.excess(point[None])[0] > 0:
        each = (
            f"the {k.question.name()} is {figures(search.answers(k.question, point[None])[0])}"
            for k in search.limits
        )
        raise InputError(
            f"No settings meet the limits. At the nearest, {' and '.join(each)}. Loosen a limit, "
            "or "
            "widen `bounds`."
        )
    return point, np.vstack([point, tried[search.excess(tried) == 0][:_RIVALS]]), search


def _searched(search: Search) -> tuple[Floats, Floats]:
    """By differential evolution, and then along each column in turn, which finds the edges."""
    from scipy.optimize import differential_evolution

    space, rng = search.space, np.random.default_rng(0)
    is_finite = space.count <= _ALL
    tried = (
        rng.permutation(space.every())
        if is_finite
        else space.at(_with_edges(space.spread(11, rng)))
    )
    costs = search.cost(search.answers(search.question, tried))
    if not np.isfinite(costs).any():
        raise InputError("The model has no value within these bounds. Change them.")
    least, width = np.nanmin(costs), np.nanmax(costs) - np.nanmin(costs) or 1.0

    def ranked(points: Floats) -> Floats:
        """Any allowed point comes before any other. Of points that hit a value, the surest does."""
        cost = np.arcsinh((search.cost(search.answers(search.question, points)) - least) / width)
        cost += 0 if isinstance(search.goal, str) else 1e-3 * search.strangeness(points)
        excess = search.excess(points)
        return np.asarray(np.nan_to_num(np.where(excess > 0, 50 + excess, cost), nan=1e9))

    if is_finite:
        return tried[ranked(tried).argmin()], tried
    starts = np.vstack([space.shares(tried), _rows(search)]).clip(0, 1)
    size = int(np.clip(12 * len(space.factors), 40, 200))
    evolve: Any = differential_evolution
    evolved = evolve(
        lambda shares: ranked(space.at(shares.T)),
        [(0, 1)] * len(space.factors),
        init=starts[np.argsort(ranked(space.at(starts)))[: 4 * size : 4]],
        maxiter=120,
        tol=0,
        atol=1e-6,
        polish=False,
        rng=rng,
        vectorized=True,
        updating="deferred",
        strategy="randtobest1bin",
    )
    shares = _along_each(lambda many: ranked(space.at(many)), evolved.x)
    near = (shares + 0.15 * rng.normal(size=(_RIVALS // 2, len(shares)))).clip(0, 1)
    return space.at(shares[None])[0], np.vstack([space.at(near), tried])


def _with_edges(shares: Floats) -> Floats:
    return (1.3 * shares - 0.15).clip(0, 1)


def _rows(search: Search) -> Floats:
    """Return the shares of some training rows, which have support if anything has."""
    rows = search.question.model.rows.thinned(500)
    columns = [rows.x.get(k.name, k.low + 0 * rows.y) for k in search.space.factors]
    return np.nan_to_num(search.space.shares(np.column_stack(columns)), nan=0.5)


def _along_each(ranked: Callable[[Floats], Floats], shares: Floats) -> Floats:
    for reach in (1, 1, 0.02, 4e-4):
        for j in range(len(shares)):
            many = np.tile(shares, (102, 1))
            many[1:, j] = (shares[j] + reach * np.linspace(-1, 1, 101)).clip(0, 1)
            shares = many[ranked(many).argmin()]
    return shares


def interval(search: Search, rivals: Floats, level: float) -> Floats:
    """Return the answer at the first of these points, and an interval that allows for its choice.

    The best of many estimates is likelier too good than too bad. So errors are drawn, the best is
    chosen again under each, and the far end moves out to where the chosen ones' errors reach.
    """
    question, point = search.question, rivals[:1]
    ends = search.band(question, point, level)[:, 0]
    if not isinstance(search.goal, str):
        return ends
    averages = Averaging(
        replace(question, of_truth=isinstance(question.model, AdditiveFit)), apart=True
    ).each(search.x(question.model, rivals))
    errors = np.nan_to_num(averages.deviations[0, :, 1:])
    draws = errors @ np.random.default_rng(0).normal(size=(errors.shape[1], _DRAWS))
    chosen = np.argmin(search.cost(averages.values[0])[:, None] - draws, axis=0)
    gains = draws[chosen, np.arange(_DRAWS)] / np.linalg.norm(errors, axis=1).clip(1e-300)[chosen]
    wider = float(np.clip(2 * ndtr(np.quantile(gains, (1 + level) / 2)) - 1, level, 1 - 1e-6))
    side = 1 if search.goal == "max" else 2
    ends[side] = search.band(question, point, wider)[side, 0]
    return ends


def on_edge(search: Search, point: Floats) -> Bools:
    """Mark the numbers that stop at an end of their range, though going on would do better."""
    edges = np.zeros(len(point), bool)
    for j, factor in enumerate(search.space.factors):
        if (
            not factor.is_level
            and factor.low < factor.high
            and point[j] in (factor.low, factor.high)
        ):
            both = np.tile(point, (2, 1))
            both[1, j] += ((factor.low + factor.high) / 2 - point[j]) / 10
            here, inside = search.cost(search.answers(search.question, both))
            target = search.question.model.schema.target
            edges[j] = inside - here > 1e-4 * (
                1 if search.question.classes else target.high - target.low
            )
    return edges
