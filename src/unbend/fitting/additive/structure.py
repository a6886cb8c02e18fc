"""The first fit to rows in groups or in time: the drift, any trend, the slopes and the cycles."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from unbend.driver.family import Family
from unbend.driver.irls import Fit
from unbend.driver.penalised.regression import Regression
from unbend.fitting.additive import drifting
from unbend.frames.frame import ModelFrame
from unbend.terms import term_for
from unbend.terms.design import Design

_ROUNDS = 4  # of the drift and the terms in turn; each gains far less than the last
_ODDS = 3.0  # in log evidence, for a slope or a cycle: 20 to 1
_TREND = 10.0  # more, since part of a season looks like one, and a false one grows with distance
_MOST_SLOPES = 3  # each adds a row to D, and another set of sums for every group
_SUSPECT = 1.5  # standard errors of the score test: a false alarm costs only time


def with_structure(
    frame: ModelFrame, start: Callable[[Design], Fit[Family, Regression]], design: Design
) -> Fit[Family, Regression]:
    """Fit the drift and the slopes in turn with the terms. θ is chosen afresh each time."""
    fit = start(design)
    for step in range(0 if design.independent else _ROUNDS):
        solution = fit.solutions[fit.likelihood.parts[0]]
        design, gain = drifting.retuned(solution)
        if gain < _ODDS or step:  # the drift is near enough to judge the rest by
            richer = _with_slopes(frame, _with_trend(frame, solution))
            gain += _ODDS * (richer is not solution)
            design = richer.design.with_terms(design.drift)
        if gain < 1 and (step or not design.drift):  # a first drift is only a guess
            break
        fit = start(design)
    return fit


def without_weak_cycles(frame: ModelFrame, solution: Regression) -> Regression:
    """A cycle stays if it is real by itself, or in a pair: a weekend may only reshape the day."""
    paired = {name for pair in solution.design.pairs for name in pair}
    alone = {v.name for v in frame.index.cycles} - paired
    cycles = (term for term in solution.design.fixed if term.name in alone)
    return solution.without([term for term in cycles if solution.worth(term) < _ODDS])


def _with_trend(frame: ModelFrame, solution: Regression) -> Regression:
    """Add a line in time, if the series keeps to one direction more than its drift would."""
    time, trend, names = (
        frame.index.time,
        frame.index.trend,
        {t.name for t in solution.design.terms},
    )
    if not (solution.design.drift and time and trend) or {time.name, trend.name} & names:
        return solution
    line = term_for(replace(frame.covariate(trend), straight=True), 1, main=True)
    trial = solution.with_terms(line)
    return trial if trial.worth(line) > _TREND else solution


def _with_slopes(frame: ModelFrame, solution: Regression) -> Regression:
    """Add them one at a time, the most suspect first, while the evidence supports them."""
    columns = [v.name for v in frame.variables if not v.periodic and len(v.labels) <= 2]
    columns = [name for name in columns if name not in frame.options.monotone]
    while (groups := solution.design.groups) and len(groups.slopes) < _MOST_SLOPES:
        scores = {k: _slope_score(solution, k) for k in columns if k not in groups.slopes}
        roomy = (len(groups.covariance) + 1) * solution.design.n_features <= frame.room
        if not roomy or max(scores.values(), default=0) < _SUSPECT:
            break
        x = frame.sample.x[name := max(scores, key=lambda k: scores[k])]
        x, repeats = x[~np.isnan(x)], frame.sample.repeats[~np.isnan(x)]
        mean = float(np.average(x, weights=repeats))
        sd = float(np.sqrt(np.average((x - mean) ** 2, weights=repeats)))
        trial = solution.with_terms(groups.with_slope(name, mean, sd))
        if trial.log_evidence - solution.log_evidence < _ODDS + np.log(len(scores)):
            break
        solution = trial
    return solution


def _slope_score(solution: Regression, name: str) -> float:
    """Return the score test's z, for the residuals' slopes differing between the groups."""
    assert solution.design.groups is not None
    working, x = solution.sample, solution.sample.rows.x[name]
    codes = solution.design.groups.codes(working.rows.x)
    used = (codes >= 0) & ~np.isnan(x)
    weights, left = (working.rows.repeats * working.precision)[used], working.z - solution.fitted
    codes, x = codes[used], (x[used] - np.nanmin(x)) / (np.nanmax(x) - np.nanmin(x) or 1)
    x -= (np.bincount(codes, weights * x) / np.bincount(codes, weights).clip(1e-300))[codes]
    scores, information = (np.bincount(codes, weights * x * v) for v in (left[used], x))
    if np.count_nonzero(information > 1e-12 * weights.sum()) < 3:  # it barely varies within groups
        return 0.0
    excess = np.sum(scores**2) / solution.eta.unit - information.sum()
    return float(excess / np.sqrt(2 * np.sum(information**2)))
