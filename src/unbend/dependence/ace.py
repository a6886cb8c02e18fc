"""ACE: one pass for the moments of five folds, then eigenproblems."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from unbend.arrays import Floats
from unbend.bases.quantiles import quantiles
from unbend.bases.spline import Spline
from unbend.columns.table import Chunk
from unbend.dependence.scale import Scale, best_response, fitted, whitening
from unbend.driver.penalised.inference import pvalues
from unbend.driver.penalised.posterior import LinearPredictor
from unbend.driver.penalised.sums import FeatureSums, grams
from unbend.errors import InputError, counted
from unbend.frames.frame import ModelFrame
from unbend.frames.rows import Encoder, Rows
from unbend.moments import strips
from unbend.moments.gram import Folded, Gram
from unbend.passes.threads import in_order
from unbend.solve import evidence
from unbend.solve.closest import closest
from unbend.solve.evidence import Tuned
from unbend.solve.ridge import Centred
from unbend.solve.rising import RisingBasis
from unbend.tables.schema import Schema
from unbend.tables.survey import plotted_rows
from unbend.terms import term_for
from unbend.terms.design import Design
from unbend.terms.periodic import PeriodicTerm
from unbend.terms.spline import SplineTerm
from unbend.terms.term import Covariate, Term

SAMPLE_ROWS = 2**14  # enough for knots, which is all that rests on them
_BINS = 8  # of y for each knot, for the Jacobian
_DOMINANT = 0.25  # the share of θ's variance that one row should not hold


@dataclass(frozen=True)
class Ace:
    """θ(y) ≈ Σ fⱼ(xⱼ) in each mode. θ is a term of the target, with a feature for each mode."""

    schema: Schema
    theta: Term
    closest: str | None
    modes: tuple[LinearPredictor, ...]
    r2: Floats
    r2_cv: float
    shown: Rows  # a few training rows, to draw
    n_rows: int
    n_dropped: int
    warnings: list[str]


def scores(theta: Term, y: Floats, mode: int = 0) -> Floats:
    return strips.linear_form([theta.strips({theta.name: y})], theta.features[:, mode])


def score_grid(theta: Term, points: int) -> Floats:
    """Return the target's levels, or values spread as θ's knots are."""
    marks = theta.landmarks()
    places = np.linspace(0, len(marks) - 1, points)
    return marks if theta.variables[0].labels else np.interp(places, np.arange(len(marks)), marks)


class _Problem:
    """A design, and a term of the target whose features are the functions that θ may mix."""

    def __init__(self, design: Design, column: Covariate, mass: float) -> None:
        self.design, self.constraints = design, design.constraints()
        self.upward: Floats | None = None  # the mix that is y itself
        self.scale: Scale | None = None  # for a target with too many values to score each one
        if column.variable.labels:
            self.theta = term_for(column, 0, main=False)
            return
        # Every knot of an eigenvector is free, with no prior to hold it, so small tables get few.
        intervals, values = int(np.clip(mass ** (1 / 3) / 2, 1, 16)), column.values
        if column.period:
            knots = values[0] + np.linspace(0, column.period, max(intervals, 4) + 1)
            basis = Spline(knots, periodic=True)
            features, self.upward = basis.bends(), np.eye(len(knots) - 2)[0]
        elif column.straight or mass < 10:
            basis = Spline(values[[0, -1]], extends=True)
            features, self.upward = basis.line() * (column.direction or 1), np.ones(1)
        else:
            pieces = min(4 * intervals, 32)
            bins = _BINS * (pieces + 1)
            rising = RisingBasis(values, column.mass, pieces, bins, strips.matrix, across_bins=True)
            basis = replace(rising.spline, extends=True)
            features = basis.steps() * (column.direction or 1)
            self.upward = np.diff(rising.spline.line()[:, 0])
            if column.direction or len(values) > intervals + 1:
                self.scale = Scale(rising, self.upward, 0 if column.direction else intervals + 1)
        kind: type[SplineTerm] = PeriodicTerm if column.period else SplineTerm
        self.theta = kind((column.variable,), features, features.shape[1:], basis, basis.knots)

    def fold_grams(self, encode: Encoder, seed: int, chunk: Chunk) -> Folded:
        rows = encode(chunk)
        bases = [*self.design.strips(rows.x), self.theta.strips({self.theta.name: rows.y})]
        return grams(rows, bases, None, rows.folds(seed))

    def centred(self, gram: Gram) -> Centred:
        responses = np.column_stack([self.theta.unit, self.theta.features])
        return Centred.of(gram.matrix, gram.count, responses)

    def first(self, data: Centred, held: Floats | None = None) -> tuple[Tuned, Floats, Floats]:
        """Return the first mode's fit, its γ, and the mixes among which to seek further modes."""
        if self.scale is None:
            within = np.eye(len(data.yy))
        else:
            tuned, within = self.scale.rising(data, self.design.blocks, held)
            if tuned is not None:
                return tuned, tuned.mix * np.sqrt(data.mass / data.square_y(tuned.mix)), within
        return *self.mode(data, whitening(data.yy, within), held), within

    def mode(
        self, data: Centred, white: Floats, held: Floats | None = None
    ) -> tuple[Tuned, Floats]:
        """Return the fit and γ of the best mode among `white`, with precisions tuned or `held`."""
        tuned = fitted(data, self.design.blocks, held, best_response(white))
        mix = self._oriented(data, tuned.mix / np.sqrt(data.square_y(tuned.mix)))
        if len(constraints := self.constraints):
            mixes = [mix] if self.upward is not None else [mix, -mix]
            mixes = [_alternate(tuned, start, white, constraints) for start in mixes]
            ridge = tuned.ridge
            mix = min(mixes, key=lambda m: ridge.residual(m, ridge.coefficients(m, constraints)))
        return tuned, mix * np.sqrt(data.mass)

    def _oriented(self, data: Centred, mix: Floats) -> Floats:
        """Choose θ's sign so that it rises with y on the whole, or else has a long upper tail."""
        scores = self.theta.features @ mix - data.y_mean @ mix
        if self.upward is not None:
            trend = self.upward @ data.yy @ mix / np.sqrt(data.square_y(self.upward))
            clues = [trend * 1e-3, scores[0] + scores[-1]]
        else:  # nothing here may depend on the levels' names or order, short of an exact tie
            along = data.xy @ mix / np.sqrt(data.mass)
            clues = [data.y_mean @ (scores * np.sqrt(data.mass)) ** 3, along.sum(), scores[-1]]
        return mix * next((np.sign(clue) for clue in clues if abs(clue) > 1e-9), 1.0)


def _alternate(tuned: Tuned, mix: Floats, white: Floats, constraints: Floats) -> Floats:
    """Refine γ by ACE's alternating iteration, since monotone terms leave no eigenproblem.

    It stops before θ can turn over, which would undo the directions that were asked for.
    """
    data, first = tuned.ridge.data, mix
    for _ in range(200):
        image = white.T @ data.xy.T @ tuned.ridge.coefficients(mix, constraints)
        length = float(np.linalg.norm(image))
        # Nothing is left, or θ has turned by over 60°.
        if length < 1e-9 or image @ white.T @ data.yy @ first < 0.5 * length:
            break
        mix = white @ image / length
    return mix


def alternated(frame: ModelFrame, n_modes: int) -> Ace:
    design, column = frame.main_effects(), frame.covariate(frame.target)
    problem = _Problem(design, column, frame.survey.mass)
    folds = frame.source.total(partial(problem.fold_grams, frame.encode, frame.seed))
    folds = folds.reduced(design.reduce)
    data = problem.centred(folds.total())
    tuned, mix, within = problem.first(data)
    taken, precision = np.zeros((len(data.yy), 0)), tuned.precision
    most = whitening(data.yy, within).shape[1]
    if n_modes > most:
        raise InputError(
            f"The target {frame.target.name!r} has only {counted(most, 'mode')} here, and "
            f"`modes` asks for {n_modes}. Ask for fewer."
        )
    modes, r2, features = [], [], FeatureSums.of(design, data)
    for mode in range(n_modes):
        if mode:
            tuned, mix = problem.mode(data, whitening(data.yy, within, taken))
        taken = np.column_stack([taken, mix])
        wide = evidence.cautious(tuned.ridge, design.blocks)
        eta = LinearPredictor.of(design, tuned.ridge, mix, features, for_bands=wide)
        # A θ that was free to suit the columns is tested in every direction that it had.
        free = np.eye(len(mix)) if problem.scale is None else mix[:, None]
        mixes = whitening(tuned.ridge.misfit / eta.dof, free)
        term_tests = pvalues(design, wide, mixes, np.full(len(design.terms), eta.dof))
        modes.append(replace(eta, coefficients=np.r_[eta.coefficients[:-1], 0], tests=term_tests))
        r2.append(_correlation(data, mix, eta.coefficients[:-1]) ** 2)
    slots = problem.theta.features @ taken - np.outer(problem.theta.unit, data.y_mean @ taken)
    theta = replace(problem.theta, features=slots, blocks=(n_modes,))
    marks = quantiles(column.values, column.mass)
    return Ace(
        replace(frame.schema, weights=None),
        theta,
        closest(marks, scores(theta, marks)) if frame.target.kind == "number" else None,
        tuple(modes),
        np.array(r2),
        _cross_validated_r2(problem, folds, precision),
        frame.sample.take(plotted_rows(len(frame.sample))),
        frame.survey.n_rows,
        frame.n_dropped,
        frame.warnings + _dominant_rows(frame, theta),
    )


def _correlation(data: Centred, mix: Floats, w: Floats) -> float:
    """Return the correlation of θ with Σ fⱼ, on the rows behind `data`."""
    spread = data.square_y(mix) * data.square(w)
    if spread <= 1e-24 * data.mass**2:
        return 0.0
    return float(np.clip(w @ data.xy @ mix / np.sqrt(spread), -1, 1))


def _cross_validated_r2(problem: _Problem, folded: Folded, precision: Floats) -> float:
    """Return the square of the mean correlation on each fold, of a fit to the other four."""
    counts = [gram.count for gram in folded.folds]
    held = None if evidence.is_delicate(sum(counts), problem.design.blocks) else precision

    def correlation(fold: int) -> float:
        rest = problem.centred(folded.without(fold))
        if np.trace(rest.yy) < 1e-12 * rest.mass:  # the target varies only inside this fold
            return 0.0
        tuned, mix, _ = problem.first(rest, held)
        w = tuned.ridge.coefficients(mix, problem.constraints)
        return _correlation(problem.centred(folded.folds[fold]), mix, w)

    correlations = [*in_order(correlation, (k for k, count in enumerate(counts) if count >= 2))]
    return max(0.0, float(np.mean(correlations))) ** 2 if correlations else 0.0


def _dominant_rows(frame: ModelFrame, theta: Term) -> list[str]:
    """Warn if θ scores one odd row so far from the rest that ACE fits that row alone."""
    tally, target, sample = frame.survey.tallies[frame.target.name], frame.target, frame.sample
    y, numbers, repeats = sample.y, sample.numbers, sample.repeats
    if target.kind != "level":  # the sample may have missed the extremes
        y = np.r_[y, tally.lowest[0], tally.highest[0]]
        numbers, repeats = np.r_[numbers, tally.lowest[1], tally.highest[1]], np.r_[repeats, 1, 1]
    squares = scores(theta, y) ** 2
    shares = squares * np.minimum(repeats, 1) / frame.survey.mass
    worst = int(shares.argmax())
    if shares[worst] < max(_DOMINANT, 8 / frame.survey.mass):
        return []
    return [
        f"One outlier, {frame.source.table.place(int(numbers[worst]))}, where {target.name!r} is "
        f"{target.show(y[worst])}, holds {shares[worst]:.0%} of the variance of the transformed "
        "target, so r2 is mostly about that row. Trust r2_cv, and check or remove the row."
    ]
