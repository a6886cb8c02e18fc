"""A model without its training rows, whose averages are still those over the real ones.

Its stand-ins are weighted by entropy balancing (Hainmueller 2012): the weights are moved as little
as will make their averages match, with each leading column set to each of a few values.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.special import logsumexp, softmax

from unbend.answers.averages import Averaging, Axis
from unbend.answers.question import Question
from unbend.arrays import Encoded, Floats
from unbend.dependence.ace import Ace
from unbend.driver.conjugate.statistics import Statistics
from unbend.fitting.additive.model import AdditiveFit
from unbend.fitting.curves.state import CurveState
from unbend.fitting.curves.updating import as_sums
from unbend.fitting.model import FittedModel
from unbend.frames.blends import blended, secret
from unbend.frames.rows import Rows
from unbend.passes.threads import serial_blas
from unbend.tables.marks import BOUND
from unbend.tables.schema import Schema

_FEWEST = 400  # stand-ins: fewer leave the weights too little freedom
# The averages are matched at so many values of each leading column. These bound the time.
_VALUES, _CLASSES = [17] * 5 + [7] * 15, 10
_REACHES = 1, 1.3, 2, 3  # the wider ones are for where a few far rows make up most of an average
_TOLERANCE = 0.001  # of an effect: to miss it by so much costs as much as half a nat of entropy


@serial_blas()
def additive(model: AdditiveFit) -> AdditiveFit:
    if not np.any(model.rows.numbers >= 0):
        return model
    effects = (effect for part in model.family.parts for effect in model.eta[part].effects)
    ranked = sorted((e for e in effects if e.term.is_simple), key=lambda e: -e.importance)
    columns = [*dict.fromkeys(effect.term.name for effect in ranked)]
    rows = _stand_ins(model, columns, -(-_FEWEST // len(model.rows)))
    remainder = model.remainder and model.remainder.with_only_its_columns(model.eta)
    new = replace(model, rows=rows, checks=model.checks.without_rows(), remainder=remainder)
    farthest = new.familiar.strangeness(model.rows.x)[0].max(initial=model.farthest)
    return replace(new, farthest=float(farthest))


@serial_blas()
def curve(state: CurveState) -> CurveState:
    """A law keeps its points, since it is fitted to them again at each update."""
    needs_rows = state.kept and (state.kept.law or state.features.sigma_x)
    if needs_rows or not np.any(state.sample.numbers >= 0):
        return state
    posterior, state = state.solved, as_sums(state)
    if state.why_unsolved or np.isnan(state.posterior.variance):
        rows = blended(state.sample, _levels(state.schema), 1, secret(state.sample))
    else:
        rows = _stand_ins(state.model, [], 1)
    assert isinstance(state.learned, Statistics)
    new = replace(state, learned=state.learned.with_sample(state.features.expand(rows.x), rows))
    return new.with_posterior(posterior) if posterior else new


def ace(result: Ace) -> Ace:
    if not (rows := result.shown).are_real:
        return result
    rows = blended(rows, _levels(result.schema), 1, secret(rows))
    return replace(result, shown=replace(rows, y=0 * rows.y))


def _levels(schema: Schema) -> set[str]:
    return {v.name for v in (*schema.variables, *schema.index.variables) if v.labels}


@np.errstate(all="ignore")
def _stand_ins(model: FittedModel, columns: list[str], rounds: int) -> Rows:
    """Their targets are drawn from the model, for `update` to weigh new rows against."""
    size, rng, tries = len(model.classes), secret(model.rows), list[tuple[float, Rows]]()
    question = Question(model, (1,) if size == 2 else tuple(range(min(size, _CLASSES))))
    real, weights, _ = Averaging(question).rows
    targets = [(k @ weights, np.abs(k).max()) for k in _answers(question, columns, real)]
    for reach in _REACHES:
        rows = blended(model.rows, _levels(model.schema), rounds, rng, reach)
        x = {**rows.x, BOUND: 0 * rows.y} if BOUND in rows.x else rows.x
        scaled = [
            (ours - theirs[:, None]) / (_TOLERANCE * (np.abs(theirs).max() + 1e-3 * largest))
            for ours, (theirs, largest) in zip(_answers(question, columns, x), targets, strict=True)
        ]
        misses = np.nan_to_num(np.vstack(scaled).T, posinf=0, neginf=0)
        shares = _balanced(misses, rows.repeats)
        rows = replace(rows, x=x, weights=shares * rows.repeats.sum())
        tries.append((miss := np.abs(shares @ misses).max(), rows))
        if miss < 2:
            break
    rows = min(tries, key=lambda tried: tried[0])[1]
    y = model.predictive(rows.x).ppf(rng.uniform(1e-3, 1 - 1e-3, len(rows)))
    return replace(rows, y=np.nan_to_num(y))


def _answers(question: Question, columns: list[str], x: Encoded) -> Iterator[Floats]:
    """Yield sets of values on these rows: their answers, each column's effects, and the terms."""
    model = question.model
    yield (plain := question.answers(model.predictive(x)))
    for name, size in zip(columns, _VALUES, strict=False):
        grid = Axis.of(model, name, size).grid
        grid = grid[np.unique(np.linspace(0, len(grid) - 1, size).round().astype(int))]
        if not Axis.of(model, name).variable.labels:  # effects are also asked for past the data
            grid = np.r_[grid[0] - np.ptp(grid) / 8, grid, grid[-1] + np.ptp(grid) / 8]
        settings = model.schema.index.implied({name: grid.repeat(plain.shape[1])})
        tiled = {key: np.tile(x[key], len(grid)) for key in x} | settings
        answers = question.answers(model.predictive(tiled)).reshape(len(plain), len(grid), -1)
        yield answers.mean(axis=1)
        yield np.diff(answers, axis=1, append=answers[:, :1]).reshape(-1, plain.shape[1])
    # A large table's averages are steadied by each term's having the mean 0.
    effects = model.eta[model.family.parts[0]].effects if len(model.rows) < model.n_rows else ()
    yield from (effect(x)[None] for effect in effects if not effect.term.drawn)


def _balanced(misses: Floats, weights: Floats) -> Floats:
    """Return the shares w that minimise KL(w, weights) + |wᵀ misses|² / 2, by Newton's method."""
    axes, sizes, _ = np.linalg.svd(misses, full_matrices=False)
    z, start = (axes * sizes)[:, sizes > 0.1], np.log(weights / weights.sum())

    def dual(multipliers: Floats) -> float:
        return float(logsumexp(start + z @ multipliers) + multipliers @ multipliers / 2)

    multipliers = np.zeros(z.shape[1])
    for _ in range(100):
        shares = softmax(start + z @ multipliers)
        mean = shares @ z
        curvature = (z - mean).T * shares @ (z - mean) + np.eye(len(mean))
        step = np.linalg.solve(curvature, mean + multipliers)
        if step @ (mean + multipliers) < 1e-10:
            break
        trials, now = (multipliers - step / 2**k for k in range(50)), dual(multipliers)
        multipliers = next((trial for trial in trials if dual(trial) < now), multipliers)
    return np.asarray(softmax(start + z @ multipliers).clip(1e-12))
