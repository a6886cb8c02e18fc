"""The first fit to rows in groups or in time: the drift, any trend, the slopes and the cycles."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

import numpy as np

from unbend.driver.family import Family, Request
from unbend.driver.irls import Fit, irls
from unbend.driver.penalised.mixed import MixedPredictor
from unbend.driver.penalised.regression import Regression
from unbend.fitting.additive import drifting
from unbend.frames.frame import ModelFrame
from unbend.terms import term_for
from unbend.terms.design import Design
from unbend.terms.group import GroupTerm
from unbend.terms.group_levels import GroupLevels
from unbend.terms.term import Term

_ROUNDS = 4  # of the drift and the terms in turn; each gains far less than the last
_ODDS = 3.0  # in log evidence, for a slope or a cycle: 20 to 1
_TREND = 10.0  # more, since part of a season looks like one, and a false one grows with distance
_MOST_SLOPES = 3  # each adds a row to D, and another set of sums for every group
_MOST_FEATURES = 2000  # with the slopes of a smaller grouping: the solve grows with their cube
_SLOW_STEPS = 40  # the averages and the groups' variance each wait on the other
_SURE = 0.01  # a group's variance given its rows, over the noise's: Laplace is then off by 1%
_SUSPECT = 1.5  # standard errors of the score test: a false alarm costs only time

SampleFit = Fit[Family, Regression]


def started(kind: type[Family], request: Request, frame: ModelFrame, design: Design) -> SampleFit:
    """Return a family's first fit. A latent drift needs a good start, so it is added after."""
    drift = design.drift
    if drift is None or not kind.discrete:
        return kind.start(frame, design, request)
    fit = kind.start(frame, design.without([drift]), request)
    designs = {}
    for part, solution in fit.solutions.items():
        guess = drifting.latent(drift, fit.likelihood.scale(part))
        own = drift.latent and part == fit.likelihood.parts[0]
        designs[part] = solution.design.with_terms(drift if own else guess)
    # A guess may take up all the noise, so the family's parameters wait until it is tuned.
    return refitted(frame, fit, designs, _ROUNDS if drift.latent and len(designs) == 1 else 0)


def refitted(
    frame: ModelFrame, fit: SampleFit, designs: Mapping[str, Design], rounds: int
) -> SampleFit:
    """Fit other random terms, in turn with the family's own parameters."""
    eta = {k: MixedPredictor.having(fit.eta[k], design) for k, design in designs.items()}
    fit = irls(frame.sample, replace(fit, eta={**fit.eta, **eta}), designs)
    for _ in range(rounds):
        before, fit = fit.likelihood, fit.likelihood.reestimated(frame, fit)
        if fit.likelihood == before:
            break
        fit = irls(frame.sample, fit, {part: fit.solutions[part].design for part in designs})
    return fit


def with_structure(
    frame: ModelFrame,
    start: Callable[[Design], SampleFit],
    fit: SampleFit,
) -> SampleFit:
    """Fit the drift and the slopes in turn with the terms. θ is chosen afresh each time."""
    design = fit.solutions[fit.likelihood.parts[0]].design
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
    # A slope comes last, or it would hide a straight trend.
    solution = fit.solutions[fit.likelihood.parts[0]]
    if not (design.drift and drifting.may_slope(design.drift, solution)):
        return fit
    design = drifting.retuned(solution, sloped=True)[0]
    return start(design) if design.drift and design.drift.process.slope else fit


def averaged(frame: ModelFrame, fit: SampleFit) -> SampleFit:
    """Average the likelihood over the groups' effects, where their rows leave those unsure."""
    designs = {part: fit.eta[part].design for part in fit.likelihood.parts}
    if not fit.likelihood.discrete or any(not d.groups or d.drift for d in designs.values()):
        return fit
    mixed = (fit.eta[part].mixed for part in designs)
    variances = (np.sum(m.half[m.zz[:, 0, 0] > 0, :, 0] ** 2, axis=1).mean() for m in mixed)
    noises = (fit.likelihood.scale(part).dispersion or 1.0 for part in designs)
    if all(variance < _SURE * noise for variance, noise in zip(variances, noises, strict=True)):
        return fit
    designs = {k: d.with_terms(replace(d.groups, averaged=True)) for k, d in designs.items()}
    fit = refitted(frame, fit, designs, _ROUNDS)
    return irls(frame.sample, fit, {k: fit.eta[k].design for k in designs}, _SLOW_STEPS, fine=0.03)


def without_weak_cycles(frame: ModelFrame, solution: Regression) -> Regression:
    """A cycle stays if it is real by itself, or in a pair: a weekend may only reshape the day."""
    trend = frame.index.trend.name if frame.index.trend else ""
    paired = {name for pair in solution.design.pairs if trend not in pair for name in pair}
    alone = {v.name for v in frame.index.cycles} - paired
    cycles = (term for term in solution.design.fixed if term.name in alone)
    weak = {term.name for term in cycles if solution.worth(term) < _ODDS}
    return solution.without([term for term in solution.design.fixed if term.columns[0] in weak])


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
    while scores := {
        pair: _slope_score(solution, *pair) for pair in _slopes(frame, solution, columns)
    }:
        groups, name = max(scores, key=lambda pair: scores[pair])
        if scores[groups, name] < _SUSPECT:
            break
        x = frame.sample.x[name]
        x, repeats = x[~np.isnan(x)], frame.sample.repeats[~np.isnan(x)]
        mean = float(np.average(x, weights=repeats))
        sd = float(np.sqrt(np.average((x - mean) ** 2, weights=repeats)))
        if isinstance(groups, GroupTerm):
            trial = solution.with_terms(groups.with_slope(name, mean, sd))
        else:
            trial = solution.with_terms(GroupLevels.on(groups.variables[0], name, (mean, sd)))
        if trial.log_evidence - solution.log_evidence < _ODDS + np.log(len(scores)):
            break
        solution = trial
    return solution


def _slopes(frame: ModelFrame, fit: Regression, columns: list[str]) -> Iterator[tuple[Term, str]]:
    """Yield each term of groups with each column in which it has room for a slope."""
    design, names = fit.design, {term.name for term in fit.design.terms}
    sets = len(design.groups.covariance) if design.groups else 1
    if design.groups and sets <= _MOST_SLOPES and (sets + 1) * design.n_features <= frame.room:
        yield from ((design.groups, name) for name in columns if name not in design.groups.slopes)
    for term in (t for t in design.fixed if isinstance(t, GroupLevels) and not t.slope):
        free = [name for name in columns if f"{term.name}:{name}" not in names]
        roomy = design.n_features + term.blocks[0] <= min(frame.room / sets, _MOST_FEATURES)
        yield from ((term, k) for k in free if roomy and len(columns) - len(free) < _MOST_SLOPES)


def _slope_score(solution: Regression, groups: Term, name: str) -> float:
    """Return the score test's z, for the residuals' slopes differing between the groups."""
    working, x = solution.sample, solution.sample.rows.x[name]
    codes = working.rows.x[groups.name].astype(np.int64)
    used = (codes >= 0) & ~np.isnan(x)
    weights, left = (working.rows.repeats * working.precision)[used], working.z - solution.fitted
    codes, x = codes[used], (x[used] - np.nanmin(x)) / (np.nanmax(x) - np.nanmin(x) or 1)
    x -= (np.bincount(codes, weights * x) / np.bincount(codes, weights).clip(1e-300))[codes]
    scores, information = (np.bincount(codes, weights * x * v) for v in (left[used], x))
    if np.count_nonzero(information > 1e-12 * weights.sum()) < 3:  # it barely varies within groups
        return 0.0
    excess = np.sum(scores**2) / solution.eta.unit - information.sum()
    return float(excess / np.sqrt(2 * np.sum(information**2)))
