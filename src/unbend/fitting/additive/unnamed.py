"""Groups that nobody named: whole numbers that no curve explains, or a panel's times."""

from collections.abc import Callable
from functools import partial

import numpy as np

from unbend.arrays import Floats
from unbend.driver.penalised.regression import LEAST_GAIN
from unbend.fitting.additive import neighbours
from unbend.fitting.additive.knots import with_knots
from unbend.fitting.additive.structure import SampleFit, with_structure
from unbend.frames.frame import ModelFrame
from unbend.limits import MOST_LEVELS
from unbend.solve import serial
from unbend.terms.design import Design
from unbend.terms.group_levels import GroupLevels

_FEWEST = 5  # values: a curve can pass through fewer
_ROWS = 4  # for each value: in smaller groups, alike rows raise a variance but little
_SUSPECT = 3.0  # standard errors of the score test
_ODDS = 3.0  # in log evidence: what each added knot is charged, since it was placed by a search
# In log evidence. A bumpy curve serves nearly as well, unless another column goes by the groups.
_CLEAR, _IF_CONFOUNDED = 8.0, 1.0
_MOST = 2  # columns, since each takes another fit
_MOST_FEATURES = 600  # where they cannot be eliminated: the solve grows with their cube
_MOST_TIMES = 500  # since the filter runs over a column for each

Start = Callable[[ModelFrame, Design], SampleFit]


def with_knots_or_groups(
    frame: ModelFrame, start: Start, first: SampleFit, groups: bool
) -> tuple[ModelFrame, SampleFit]:
    """Knots can follow a few odd groups, and groups a step, so the evidence chooses."""

    def refined(frame: ModelFrame, fit: SampleFit) -> tuple[float, SampleFit]:
        fit = with_knots(lambda design: start(frame, design), fit)
        terms = fit.eta[fit.likelihood.parts[0]].design.terms
        knots = sum(len(getattr(term, "added", ())) for term in terms)
        return fit.likelihood.log_evidence(frame.sample, fit) - _ODDS * knots, fit

    (evidence, best), scores = refined(frame, first), _scores(frame, first) if groups else {}
    for name in sorted((k for k in scores if scores[k] > _SUSPECT), key=lambda k: -scores[k])[
        :_MOST
    ]:
        grouping = frame.found(name)
        wider, design = frame.grouped(grouping), first.eta[first.likelihood.parts[0]].design
        design = design.with_terms(GroupLevels.on(grouping.variable))
        dense = design.n_features - (design.eliminated.stop - design.eliminated.start)
        if dense > min(_MOST_FEATURES, frame.room / 2):
            continue
        tried, fit = refined(wider, plain := start(wider, design))
        bar = _IF_CONFOUNDED if _sets_another(frame, name) else _CLEAR
        if tried > evidence + max(bar, LEAST_GAIN * frame.sample.repeats.sum()):
            frame, first, evidence, best = wider, plain, tried, fit
    return frame, best


def with_common_shocks(
    frame: ModelFrame, start: Start, fit: SampleFit
) -> tuple[ModelFrame, SampleFit]:
    """Where the groups' series may move together, the rows of each time are a group too."""
    solution, time = fit.solutions[fit.likelihood.parts[0]], frame.index.time
    if not (time and frame.index.groups and solution.design.drift):
        return frame, fit
    # The curve of a column that varies only with time would take up the shocks, and hide them.
    if not (_sets_another(frame, time.name) or neighbours.shared_shocks(frame, solution)):
        return frame, fit
    grouping = frame.found(time.name)
    size = solution.design.n_features + len(grouping.variable.labels)
    if size > min(_MOST_TIMES, frame.room / 2):
        return frame, fit
    frame, design = (
        frame.grouped(grouping),
        solution.design.with_terms(GroupLevels.on(grouping.variable)),
    )
    return frame, with_structure(frame, partial(start, frame), start(frame, design))


def _sets_another(frame: ModelFrame, name: str) -> bool:
    """Whether some other column hardly varies among the rows that share this one's value."""
    x = frame.sample.x
    codes = np.unique(x[name], return_inverse=True)[1]
    for column in (np.nan_to_num(x[v.name]) for v in frame.encode.variables if v.name != name):
        means = np.bincount(codes, column) / np.bincount(codes)
        if np.var(column - means[codes]) < np.var(column) / 4:
            return True
    return False


def _scores(frame: ModelFrame, fit: SampleFit) -> dict[str, float]:
    """Return a z for each column whose values' means scatter, and not as a curve's would."""
    options, solution = frame.options, fit.solutions[fit.likelihood.parts[0]]
    taken = {*options.linear, *options.monotone, *options.periodic}
    taken |= {grouping.column for grouping in frame.index.groupings}
    working, scores = solution.sample, dict[str, float]()
    effects = {effect.term.name: effect for effect in solution.eta.fixed_effects}
    for v in (v for v in frame.encode.variables if v.kind == "number" and v.name not in taken):
        values = frame.covariates[v.name].values
        if not _FEWEST <= len(values) <= min(len(working.z) / _ROWS, MOST_LEVELS) or np.any(
            values % 1
        ):
            continue
        left, x = working.z - solution.fitted, working.rows.x[v.name]
        if not left.var() > serial.EXACT * working.z.var():
            break
        present, partial = ~np.isnan(x), left + effects[v.name](working.rows.x)
        weights = working.rows.repeats * working.precision / solution.eta.unit
        met, codes = np.unique(x[present], return_inverse=True)
        mass, sums = (
            np.bincount(codes, (weights * each)[present]).astype(float) for each in (1, partial)
        )
        if len(met) >= _FEWEST:
            scores[v.name] = _scatter(met, sums / mass, mass)
    return scores


def _scatter(values: Floats, means: Floats, precisions: Floats) -> float:
    """Return the z of χ² about a parabola, or 0 unless each strays from its neighbours too."""
    place, roots = (values - values[0]) / np.ptp(values), np.sqrt(precisions)
    basis, dof = np.vander(place, 3) * roots[:, None], len(values) - 3
    left = means * roots - basis @ np.linalg.lstsq(basis, means * roots)[0]
    # A curve's second differences are small. Independent means give 6 times their variance.
    bends = np.mean(np.diff(left, 2) ** 2) / 6
    rough = bends > max(1 + 2 / np.sqrt(dof), left @ left / dof / 4)
    return float((left @ left - dof) / np.sqrt(2 * dof) * rough)
