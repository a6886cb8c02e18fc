"""Test whether a fit's means are right on the target's own scale, and correct them if not."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.special import chdtrc

from unbend.arrays import Floats
from unbend.bases.arrowhead import Arrowhead
from unbend.bases.quantiles import are_far
from unbend.columns.table import Chunk
from unbend.driver.coarse import coarse_design
from unbend.driver.correction import CORRECTION, UNCORRECTED, Correction
from unbend.driver.family import Family
from unbend.driver.irls import Fit, Stream, irls
from unbend.driver.outliers import RECURRING, lone
from unbend.driver.penalised.posterior import LinearPredictor
from unbend.driver.penalised.regression import Regression
from unbend.driver.predictor import Etas, Working
from unbend.frames.frame import ModelFrame
from unbend.frames.rows import Encoder, Rows
from unbend.likelihoods.amounts import Amounts
from unbend.likelihoods.continuous.family import Continuous
from unbend.solve import evidence
from unbend.tables.observation import EXPOSURE
from unbend.terms.design import Design
from unbend.terms.term import Term

_ROWS = 2**14  # in which an event of one row in a thousand still recurs
_CHANCE = 0.01  # that right means fail a test. The cost is only a wider band
_FAR = 10.0  # scales: heavy tails put rows this far out on both sides, and rare events on one
_HEAVY = 10.0  # degrees of freedom: with more, t is hard to tell from the normal
_LOPSIDED = 2.0  # the reach of one tail over that of the other
_RANGE = 3.0  # highest median over lowest: past it, errors are taken to be in proportion
_NOISY = 0.3  # sd over mean, in the highest rows: with less, a mean may well pass every value
_TESTED = "\0tested"  # the column of the means as they stand
_PAST = 2.0  # times the largest count or cost: no log link is trusted further
_TURNS = 2  # more of the shift in δ, since rows at the ceiling do not move with it
_WORSE = 1.05  # times the squared error
_CLEAR = 1.0  # in log evidence
_NONE = {CORRECTION: LinearPredictor.constant(0.0)}

Predictors = dict[str, LinearPredictor]


class Corrected(NamedTuple):
    family: Family
    eta: Predictors
    folds: Sequence[LinearPredictor] = ()  # δ without each fold, if it was fitted


def corrected(
    frame: ModelFrame, family: Family, eta: Predictors, every: Rows | Stream
) -> Corrected:
    """Return the model with a correction of its means, if they need one."""
    if (tested := _tested(family, eta, frame.sample.thinned(_ROWS), frame.target.high)) is None:
        return Corrected(family, eta)
    correction, rows, biased = tested
    known = {name: x for name, x in rows.x.items() if name not in (UNCORRECTED, _TESTED)}
    design = coarse_design(frame, Working(replace(rows, x=known), rows.y - rows.x[UNCORRECTED]))
    if monotone := frame.options.monotone:  # no term may undo a direction
        free = {v.name for v in frame.variables} - {*monotone}
        design = design.without(term for term in design.terms if term.name not in free)
    missed = [term for term in design.terms if _pvalue(term, rows) < _CHANCE / len(design.terms)]
    if isinstance(family, Amounts):
        design = Design(tuple(missed))
    elif not (biased or missed):
        if np.isinf(correction.ceiling):
            return Corrected(family, eta)
        return Corrected(_with(family, replace(correction, multiplies=True)), eta | _NONE)
    solution, folds = _fitted(correction, rows, design, frame.seed)
    delta = _with_sandwich(solution)
    if not solution.design.terms and isinstance(
        family, Amounts
    ):  # its own bands allow for the level
        delta = LinearPredictor.constant(delta.intercept)
    family, eta = _with(family, correction), eta | {CORRECTION: delta}
    slips = np.setdiff1d(frame.sample.thinned(_ROWS).numbers, rows.numbers)
    for _ in range(_TURNS if isinstance(every, Rows) and correction.ceiling < np.inf else 0):
        eta = _totalled(family, eta, every, slips)[1]
    return Corrected(*_totalled(family, eta, every, slips), folds)


def _fitted(
    correction: Correction, rows: Rows, design: Design, seed: int
) -> tuple[Regression, list[LinearPredictor]]:
    """Return δ, and δ without each fold. It has no terms if those do clearly worse there."""
    fits, errors, eta = [], [], dict(_NONE)
    for terms in [Design(), design] if design.terms else [design]:
        fit = irls(rows, Fit[Correction, Regression](correction, eta), {CORRECTION: terms})
        solution, eta = _loosened(fit.solutions[CORRECTION]), dict(fit.eta)
        fits.append((solution, deltas := [*solution.without_each_fold(seed, False)]))
        tested = (rows.take(*fold) for fold in rows.folds(seed))
        errors.append(sum(map(partial(_squares, correction), tested, deltas)))
    return fits[-1] if errors[-1] < _WORSE * errors[0] else fits[0]


def _loosened(solution: Regression) -> Regression:
    """Hardly shrink a term that the evidence supports, since δ is there to remove a bias."""
    design, precision = solution.design, solution.tuned.precision
    if not design.terms:
        return solution
    clear = [solution.worth(term) > _CLEAR for term in design.terms]
    looser = precision / np.repeat(np.where(clear, 10, 1), [len(t.blocks) for t in design.terms])
    return Regression.of(design, solution.sums, solution.scale, looser, None, solution.working)


def _squares(correction: Correction, rows: Rows, delta: LinearPredictor) -> float:
    return float(rows.repeats @ (rows.y - correction.applied(rows.x, delta)) ** 2)


def updated(family: Family, eta: Predictors, new: Stream, sample: Rows, old: Rows) -> Corrected:
    """Keep the totals right through an update. `old` are some earlier rows, weighted as all."""
    correction, slips = family.correction, np.zeros(0)
    if correction:
        correction = replace(correction, ceiling=max(correction.ceiling, _highest(sample)))
    if isinstance(family, Continuous) and (tested := _tested(_with(family, None), eta, sample)):
        slips = np.setdiff1d(sample.numbers, tested[1].numbers)
        if (correction is None or correction.total is None) and _pvalue(
            None, tested[1]
        ) < _CHANCE**2:
            count, kind = (
                float(old.repeats.sum()),
                correction or Correction(not family.link.is_identity),
            )
            correction, eta = replace(kind, total=count * old.mean(old.y), count=count), eta | _NONE
    family = _with(family, correction)
    if correction is None or correction.total is None:
        return Corrected(family, eta)
    return Corrected(*_totalled(family, eta, new, slips))


def _with(family: Any, correction: Correction | None) -> Any:
    return family if family.correction is correction else replace(family, correction=correction)


def _highest(rows: Rows) -> float:
    return float(np.max(rows.y / np.maximum(rows.x.get(EXPOSURE, 1.0), 1e-300), initial=0))


@np.errstate(all="ignore")
def _tested(
    family: Family, eta: Etas, rows: Rows, highest: float = np.inf
) -> tuple[Correction, Rows, bool] | None:
    """Return the kind of correction, the rows less any slip, and whether to doubt their means.

    It is None for a model whose means are consistent already, or cannot be tested.
    """
    if eta[family.parts[0]].design.drift:  # type: ignore[attr-defined]
        return None
    if isinstance(family, Continuous):
        if family.link.is_identity and not family.request.heavy_tails:  # least squares
            return None
    elif not isinstance(family, Amounts):
        return None
    predicted = family.predictive(rows.x, eta)
    mean, kept, doubted = predicted.mean(), np.ones(len(rows), bool), False
    multiplies = True
    if isinstance(family, Continuous):
        if not np.std(rows.y - mean) > 1e-6 * np.std(rows.y):
            return None  # the fit is exact
        scaled = predicted.residuals(rows.y)
        fewer, more = sorted(int(np.sum(side * scaled > _FAR)) for side in (-1, 1))
        kept = ~lone(are_far(scaled, rows.weights) & (np.abs(scaled) > _FAR), scaled)
        # Through a curved θ, a mean rests on how far heavy tails go, which nothing tells well.
        low, median, high = predicted.quantiles([0.005, 0.5, 0.995]).T
        above, below = np.mean(high - median), np.mean(median - low)
        curved = family.tail_dof <= _HEAVY and max(above / below, below / above) > _LOPSIDED
        doubted = curved or (more >= RECURRING and not fewer)
        multiplies = rows.y.min() >= 0 and median.max() >= _RANGE * median.min()
    top = family.predictive(rows.take(np.argsort(mean)[-len(rows) // 10 :]).x, eta)
    noisy = rows.y.min() >= 0 and np.median(top.std() / top.mean()) > _NOISY
    ceiling = _highest(rows) if EXPOSURE in rows.x else highest
    if family.link.is_identity or not noisy:
        ceiling *= _PAST if isinstance(family, Amounts) else np.inf
    correction = Correction(bool(multiplies), ceiling=ceiling)
    rows = replace(rows, x={**correction.columns(rows.x, predicted), _TESTED: mean}).take(kept)
    return (correction, rows, doubted or _pvalue(None, rows) < _CHANCE) if len(rows) else None


def _pvalue(term: Term | None, rows: Rows) -> float:
    """Test the errors against a term's features, or a constant, by the sandwich score test."""
    features = np.ones((len(rows), 1))
    if term:
        features = Design((term,)).matrix(rows.x, sum(term.blocks))
        features -= np.average(features, axis=0, weights=rows.repeats)
    errors = rows.y - rows.x[_TESTED]
    scores = features * (errors / (np.abs(errors).max() or 1))[:, None]
    sizes, axes = np.linalg.eigh(scores.T * rows.repeats @ scores)
    used = sizes > 1e-10 * sizes[-1]
    statistic = np.sum((rows.repeats @ scores @ axes[:, used]) ** 2 / sizes[used])
    return float(chdtrc(used.sum(), statistic)) if used.any() else 1.0


def _with_sandwich(solution: Regression) -> LinearPredictor:
    """Return δ with the covariance S (Λσ² + Σ r² x xᵀ) S / σ⁴, which needs no even noise."""
    design, working, eta = solution.design, solution.sample, solution.eta
    wide = evidence.cautious(solution.tuned.ridge, design.blocks)
    cautious = LinearPredictor.of(design, wide, np.ones(1), solution.sums.features)
    inverse, size = cautious.covariance.dense / cautious.unit, design.n_features
    x = design.matrix(working.rows.x, size + 1) - np.append(eta.centre, -1)
    squares = working.rows.repeats * (working.precision * (working.z - solution.fitted)) ** 2
    middle = x.T * squares @ x + np.diag(np.append(wide.precision * cautious.unit, 0))
    return replace(eta, covariance=Arrowhead.of(inverse @ middle @ inverse), shrinkage=None)


def _totalled(
    family: Family, eta: Predictors, data: Rows | Stream, slips: Any
) -> tuple[Family, Predictors]:
    """Move δ's intercept so that the means add up. It takes a pass: a sample's total is noisy."""
    assert family.correction is not None
    if isinstance(data, Rows):
        totals = _totals(family, eta, slips, data)
    else:
        chunks = data.source.map(partial(_of_chunk, family, eta, slips, data.encode))
        totals = sum(chunks, np.zeros(3))
    correction, shift = family.correction.joined(*totals.tolist())
    coefficients = eta[CORRECTION].coefficients.copy()
    coefficients[-1] += shift
    delta = replace(eta[CORRECTION], coefficients=coefficients)
    return _with(family, correction), eta | {CORRECTION: delta}


def _of_chunk(family: Family, eta: Etas, slips: Any, encode: Encoder, chunk: Chunk) -> Floats:
    return _totals(family, eta, slips, encode(chunk))


def _totals(family: Family, eta: Etas, slips: Any, rows: Rows) -> Floats:
    columns = np.array([rows.y, family.predictive(rows.x, eta).mean(), np.ones(len(rows))])
    return np.asarray(columns @ (rows.repeats * ~np.isin(rows.numbers, slips)))
