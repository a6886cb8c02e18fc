"""The first fit to rows in groups or in time: the drift, any trend, the slopes and the cycles."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from unbend.driver.family import Family
from unbend.driver.irls import Fit
from unbend.driver.regression import Regression, Sums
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
    frame: ModelFrame, start: Callable[[Design], Fit[Family]], design: Design
) -> Fit[Family]:
    """The drift and the slopes in turn with the terms. θ is chosen afresh each time."""
    fit = start(design)
    for step in range(0 if design.independent else _ROUNDS):
        found = fit.regressions[fit.likelihood.parts[0]]
        design, gain = drifting.retuned(found)
        if gain < _ODDS or step:  # the drift is near enough to judge the rest by
            more = _with_slopes(frame, _with_trend(frame, found))
            gain += _ODDS * (more is not found)
            design = replace(more.design, drift=design.drift)
        if gain < 1 and (step or not design.drift):  # a first drift is only a guess
            break
        fit = start(design)
    return fit


def without_weak_cycles(frame: ModelFrame, found: Regression) -> Regression:
    """A cycle stays if it is real by itself, or in a pair: a weekend may only reshape the day."""
    doubted = {v.name for v in frame.index.cycles} - {
        k for pair in found.design.pairs for k in pair
    }
    terms = enumerate(found.design.terms)
    kept = [term.name not in doubted or found.worth(j) >= _ODDS for j, term in terms]
    return found if all(kept) else found.keeping(kept)


def _with_trend(frame: ModelFrame, found: Regression) -> Regression:
    """A straight line in time, if the series keeps to one direction more than its drift would."""
    design, time, trend = found.design, frame.index.time, frame.index.trend
    if not (design.drift and time and trend) or {time.name, trend.name} & {
        t.name for t in design.terms
    }:
        return found
    line = term_for(replace(frame.covariate(trend), straight=True), 1, main=True)
    trial = _tried(found, design.having([*design.terms, line]))
    return trial if trial.worth(len(design.terms)) > _TREND else found


def _tried(found: Regression, design: Design) -> Regression:
    sums = Sums.of(design, found.sample)
    return Regression.of(design, sums, found.scale, found.start(design), working=found.sample)


def _with_slopes(frame: ModelFrame, found: Regression) -> Regression:
    """One at a time, the most suspect first, while the evidence supports them."""
    columns = [v.name for v in frame.variables if not v.periodic and len(v.labels) <= 2]
    columns = [name for name in columns if name not in frame.options.monotone]
    while (groups := found.design.groups) and len(groups.slopes) < _MOST_SLOPES:
        scores = {k: _slope_score(found, k) for k in columns if k not in groups.slopes}
        roomy = (len(groups.covariance) + 1) * found.design.n_features <= frame.room
        if not roomy or max(scores.values(), default=0) < _SUSPECT:
            break
        x = frame.sample.x[name := max(scores, key=lambda k: scores[k])]
        x, repeats = x[~np.isnan(x)], frame.sample.repeats[~np.isnan(x)]
        mean = float(np.average(x, weights=repeats))
        sd = float(np.sqrt(np.average((x - mean) ** 2, weights=repeats)))
        trial = _tried(found, replace(found.design, groups=groups.sloping(name, mean, sd)))
        if trial.log_evidence - found.log_evidence < _ODDS + np.log(len(scores)):
            break
        found = trial
    return found


def _slope_score(found: Regression, name: str) -> float:
    """By how many standard errors the residuals' slopes differ between groups more than chance."""
    assert found.design.groups is not None
    working, x = found.sample, found.sample.rows.x[name]
    codes = found.design.groups.codes(working.rows.x)
    used = (codes >= 0) & ~np.isnan(x)
    weights, left = (working.rows.repeats * working.precision)[used], working.z - found.fitted
    codes, x = codes[used], (x[used] - np.nanmin(x)) / (np.nanmax(x) - np.nanmin(x) or 1)
    x -= (np.bincount(codes, weights * x) / np.bincount(codes, weights).clip(1e-300))[codes]
    scores, information = (np.bincount(codes, weights * x * v) for v in (left[used], x))
    if np.count_nonzero(information > 1e-12 * weights.sum()) < 3:  # it barely varies within groups
        return 0.0
    excess = np.sum(scores**2) / found.eta.unit - information.sum()
    return float(excess / np.sqrt(2 * np.sum(information**2)))
