"""`ace`: one pass for the moments of five folds, then eigenproblems."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from unbend.arguments import Names, whole
from unbend.arrays import Floats
from unbend.bases.design import Design
from unbend.bases.quantiles import quantile_knots, quantiles
from unbend.bases.simple import Levels
from unbend.bases.spline import Spline
from unbend.errors import InputError, counted, warn
from unbend.models.ace.result import AceResult, Scoring
from unbend.models.shapes.layout import Layout, values_of
from unbend.models.shapes.options import Options
from unbend.models.shapes.pictures import Glimpse
from unbend.models.shapes.rows import Encoder
from unbend.models.shapes.study import Study, open_study
from unbend.models.shapes.surface import Surface
from unbend.moments.gram import Folded, Gram
from unbend.passes.threads import in_order, serial_blas
from unbend.solve import canonical, evidence
from unbend.solve.closest import closest
from unbend.solve.ridge import Centred
from unbend.tables.schema import Schema
from unbend.tables.table import Chunk

_SAMPLE_ROWS = 2**14  # enough for knots, which is all that rests on them
_DOMINANT = 0.25  # the share of θ's variance that one row should not hold


def ace(
    data: Any,
    target: Any,
    *,
    modes: int = 1,
    features: Names | None = None,
    exclude: Names | None = None,
    categorical: Names = (),
    linear: Names = (),
    monotone: Mapping[str, int] | None = None,
    periodic: Mapping[str, Any] | None = None,
    weights: Any = None,
    groups: Any = None,
    seed: int = 0,
) -> AceResult:
    """Find θ and fⱼ that minimise E[θ(y) - Σ fⱼ(xⱼ)]², where θ has mean 0 and variance 1.

    θ is any smooth function, or a score for each level, so it need not have an inverse.
    To predict, use `fit`.

    Args:
        data: A data frame, a dict of columns, a 2-D array or a file's path.
        target: A column's name or an array: numbers, dates or levels.
        modes: How many solutions to find, each with a θ uncorrelated with those before.
        features, exclude, categorical, linear, monotone, periodic, weights, groups, seed:
            As in `fit`. Here `categorical`, `linear`, `monotone` and `periodic` may also
            name the target.

    Example:
        >>> import numpy as np, unbend
        >>> x = np.linspace(1, 3, 200)
        >>> shapes = unbend.ace({"x": x, "y": np.exp(x)}, "y", linear=["x"])
        >>> round(shapes.r2, 3), shapes.response.closest
        (1.0, 'log')
    """
    modes = whole("modes", modes, 1)
    with serial_blas():
        study = open_study(
            data,
            target,
            features=features,
            exclude=exclude,
            options=Options.of(categorical, linear, monotone, periodic),
            weights=weights,
            groups=groups,
            seed=seed,
            numeric_target=False,
            sample_rows=_SAMPLE_ROWS,
        )
        result = _analyse(study, modes)
    warn(result.warnings)
    return result


@dataclass(frozen=True)
class _Problem:
    design: Design
    basis: Spline | Levels
    responses: Floats  # the target's slots by the functions that θ may mix
    rising: bool
    upward: Floats | None  # the mix that is y itself

    def centred(self, gram: Gram) -> Centred:
        return Centred.of(
            gram.matrix, gram.count, np.column_stack([self.basis.unit, self.responses])
        )

    def solve(
        self, data: Centred, taken: Floats, held: Floats | None = None
    ) -> tuple[evidence.Tuned, Floats]:
        """The next mode after those `taken`, and its γ. Precisions are tuned unless `held`."""
        respond = canonical.best_response(data.yy, taken, self.rising)
        if held is None:
            tuned = evidence.tune(data, self.design.blocks, respond)
        else:
            tuned = evidence.at(data, self.design.blocks, held, respond)
        mix = self._oriented(data, tuned.mix / np.sqrt(tuned.mix @ data.yy @ tuned.mix))
        if len(constraints := self.design.constraints()) and not self.rising:
            mixes = [mix] if self.upward is not None else [mix, -mix]
            mixes = [canonical.alternate(tuned, each, taken, constraints) for each in mixes]
            ridge = tuned.ridge
            mix = min(mixes, key=lambda m: ridge.residual(m, ridge.coefficients(m, constraints)))
        return tuned, mix * np.sqrt(data.mass)

    def _oriented(self, data: Centred, mix: Floats) -> Floats:
        """θ rises with y on the whole. Failing that, its long tail is the upper one."""
        if self.rising:
            return mix
        scores = self.responses @ mix - data.y_mean @ mix
        if self.upward is not None:
            trend = self.upward @ data.yy @ mix / np.sqrt(self.upward @ data.yy @ self.upward)
            clues = [trend * 1e-3, scores[0] + scores[-1]]
        else:  # nothing here may depend on the levels' names or order, short of an exact tie
            fitted = data.xy @ mix / np.sqrt(data.mass)
            clues = [data.y_mean @ (scores * np.sqrt(data.mass)) ** 3, fitted.sum(), scores[-1]]
        return mix * next((np.sign(clue) for clue in clues if abs(clue) > 1e-9), 1.0)


def _pose(study: Study, design: Design) -> _Problem:
    target, options = study.target, study.options
    if target.kind == "level":
        return _Problem(design, Levels(len(target.labels)), np.eye(len(target.labels)), False, None)
    values, mass = values_of(target, study.sample.y, study.sample)
    # Every knot of θ is free, with no prior to hold it, so small tables get few.
    intervals = int(np.clip(study.survey.mass ** (1 / 3) / 2, 1, 16))
    if target.periodic:
        knots = values[0] + np.linspace(0, options.periodic[target.name], max(intervals, 4) + 1)
        basis = Spline(knots, periodic=True)
        return _Problem(design, basis, basis.bends(), False, np.eye(len(knots) - 2)[0])
    straight = target.name in options.linear or study.survey.mass < 10
    basis = Spline(
        quantile_knots(values, mass, 1 if straight else intervals, tails=True), extends=True
    )
    responses = basis.line() if straight else basis.steps()
    upward = np.ones(1) if straight else np.diff(basis.line()[basis.splines, 0])
    direction = options.monotone.get(target.name, 0)
    return _Problem(design, basis, responses * (direction or 1), bool(direction), upward)


def _moments(encode: Encoder, problem: _Problem, seed: int, chunk: Chunk) -> Folded:
    rows = encode(chunk)
    return rows.folded(problem.design, (problem.basis, rows.y), seed)


def _analyse(study: Study, modes: int) -> AceResult:
    layout = Layout(study)
    problem = _pose(study, layout.main_effects())
    folds = study.source.total(partial(_moments, study.encode, problem, study.seed))
    folds = folds.reduced(problem.design)
    data = problem.centred(folds.total())
    taken = np.zeros((len(data.yy), 0))
    most = 1 if problem.rising else canonical.whitening(data.yy, taken).shape[1]
    if modes > most:
        raise InputError(
            f"The target {study.target.name!r} has only {counted(most, 'mode')} here, and "
            f"`modes` asks for {modes}. Ask for fewer."
        )
    surfaces, precisions, r2 = [], [], []
    for _ in range(modes):
        tuned, mix = problem.solve(data, taken)
        taken = np.column_stack([taken, mix])
        surface = Surface.of(problem.design, tuned.ridge, mix, banded=True)
        surfaces.append(replace(surface, weights=np.r_[surface.weights[:-1], 0]))
        precisions.append(tuned.precision)
        r2.append(_correlation(data, mix, surface.weights[:-1]) ** 2)

    slots = problem.responses @ taken - np.outer(problem.basis.unit, data.y_mean @ taken)
    response, sample = Scoring(study.target, problem.basis, slots.T.copy()), study.sample
    if study.target.kind == "number":
        marks = quantiles(*values_of(study.target, sample.y, sample), 200)
        response = replace(response, closest=closest(marks, response(marks)))
    return AceResult(
        r2_modes=np.array(r2),
        r2_cv=_held_out(problem, folds, precisions[0]),
        response=response,
        n_rows=study.survey.n_rows,
        n_dropped=study.n_dropped,
        warnings=study.warnings + _dominant_rows(study, response),
        _schema=Schema(
            study.target,
            study.variables,
            None,
            study.source.table.array_width,
            study.source.reading,
        ),
        _surfaces=tuple(surfaces),
        _marks=layout.marks,
        _glimpse=Glimpse.of(sample),
    )


def _correlation(data: Centred, mix: Floats, w: Floats) -> float:
    """Between θ and Σ fⱼ, on the rows behind `data`."""
    spread = (mix @ data.yy @ mix) * (w @ data.xx @ w)
    if spread <= 1e-24 * data.mass**2:
        return 0.0
    return float(np.clip(w @ data.xy @ mix / np.sqrt(spread), -1, 1))


def _held_out(problem: _Problem, folded: Folded, precision: Floats) -> float:
    """The square of the mean correlation on each fold, of a fit to the other four."""
    counts = [gram.count for gram in folded.folds]
    held = None if evidence.is_delicate(sum(counts), problem.design.blocks) else precision

    def correlation(fold: int) -> float:
        rest = problem.centred(folded.without(fold))
        if np.trace(rest.yy) < 1e-12 * rest.mass:  # the target varies only inside this fold
            return 0.0
        tuned, mix = problem.solve(rest, np.zeros((len(rest.yy), 0)), held)
        w = tuned.ridge.coefficients(mix, problem.design.constraints())
        return _correlation(problem.centred(folded.folds[fold]), mix, w)

    found = [*in_order(correlation, (k for k, count in enumerate(counts) if count >= 2))]
    return max(0.0, float(np.mean(found))) ** 2 if found else 0.0


def _dominant_rows(study: Study, response: Scoring) -> list[str]:
    """ACE can score one odd row far from the rest, and then fit that row alone."""
    tally, target, sample = study.survey.tallies[study.target.name], study.target, study.sample
    y, numbers, repeats = sample.y, sample.numbers, sample.repeats
    if target.kind != "level":  # the sample may have missed the extremes
        y = np.r_[y, tally.lowest[0], tally.highest[0]]
        numbers, repeats = np.r_[numbers, tally.lowest[1], tally.highest[1]], np.r_[repeats, 1, 1]
    squares = response._at(y) ** 2
    shares = squares * np.minimum(repeats, 1) / study.survey.mass
    worst = int(shares.argmax())
    if shares[worst] < max(_DOMINANT, 8 / study.survey.mass):
        return []
    return [
        f"One outlier, {study.source.table.place(int(numbers[worst]))}, where {target.name!r} is "
        f"{target.show(y[worst])}, holds {shares[worst]:.0%} of the variance of the transformed "
        "target, so r2 is mostly about that row. Trust r2_cv, and check or remove the row."
    ]
