"""Telling outliers from signal, before the fit.

A value is *far* if it lies over five times as far from its column's median as the next value in.
A first fit leaves such rows out, so nothing can sway it much. They are then believed if that fit
predicts them, or if they bear each other out. Otherwise they are set aside.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.special import stdtr

from unbend.arrays import Bools, Floats
from unbend.bases.quantiles import far_gaps
from unbend.columns.table import Chunk
from unbend.driver.family import Family, Request
from unbend.driver.irls import Fit
from unbend.driver.regression import Regression, Working
from unbend.errors import InputError, counted
from unbend.frames.frame import ModelFrame
from unbend.frames.rows import Rows
from unbend.passes.threads import in_order
from unbend.tables.source import Fences, Screen
from unbend.tables.variable import Variable

_PREDICTED = 6.0  # scales: past all that chance gives a heavy tail's largest value, on a log scale
_ALIKE = 2.0  # scales, by which the errors of rows that agree may scatter
_MANY = 10  # rows with a far predictor: so many are a part of the table, whatever their errors
_GATHERED = 100  # far rows of a large table, which is plenty to tell whether they agree
FAINT = 1e-3  # the weight of a row that is left out, but keeps its place among the rows
_OUTCOMES = {
    True: "Such rows are set aside. Correct them, or to keep them, give heavy_tails=False.",
    False: "Such rows can bend the whole model. Correct them, or leave `heavy_tails` on.",
}
_COUNTED = "Such rows stay in, since they are part of the total. Correct any that are mistakes."


@dataclass(frozen=True)
class Screened:
    frame: ModelFrame  # without the rows that were set aside
    aside: Chunk | None  # those rows, or some of them
    warnings: list[str]


def screened(frame: ModelFrame, kind: type[Family], request: Request) -> Screened:
    """Without `heavy_tails`, rows that are not believed stay in, and are only named."""
    if not (gaps := _gaps(frame)):
        return Screened(frame, None, [])
    frame = _with_far_rows(frame, _fences(gaps))
    gaps, sample = _gaps(frame), frame.survey.sample
    try:
        bulk = frame.within(Screen(fences=_fences(gaps))(sample))
        bulk = bulk.targeting(frame.target) if frame.target.labels else bulk  # with every class
        bulk = bulk.read_by(kind.reads)
        first = kind.start(bulk, bulk.main_effects(), request)
    except InputError:  # the far rows are all that there is to learn from
        return Screened(frame, None, [])
    fences, warnings = {}, []
    for column, (centre, reaches) in gaps.items():
        distance = np.abs(sample[column.name].values - centre)
        for reach, outer in zip(reaches[::-1], [np.inf, *reaches[:0:-1]], strict=True):
            group = (distance > reach) & (distance <= outer)
            if _believed(frame, bulk, first, _fences(gaps), column, group):
                break
            fences[column.name] = centre - reach, centre + reach
        if column.name in fences:
            far, outcome = (
                distance > np.ptp(fences[column.name]) / 2,
                _OUTCOMES[request.heavy_tails],
            )
            if kind.keeps_total and column == frame.target:
                outcome, _ = _COUNTED, fences.pop(column.name)
            warnings.append(_named(frame, column, sample.take(far), outcome))
    if not (fences and request.heavy_tails):
        return Screened(frame, None, warnings)
    return Screened(frame.fenced(fences), _beyond(fences, sample), warnings)


def lone_row(found: Regression) -> Bools:
    """A row that the fit without it misses as far as chance would in one table in a thousand.

    In a small table it stiffens every curve, and true rows are then missed as widely as it is. So
    each of the worst rows is left out in turn. Under a tenth of the squared error, none has a say.
    """
    if not found.design.independent:
        return np.zeros(len(found.sample.z), bool)
    rows, z, squares = found.sample.rows, found.sample.z, found.squares
    large = (squares > squares @ rows.repeats / 10) & (rows.repeats <= 1)
    chances = np.ones(len(rows))
    for k in np.flatnonzero(large):
        weights = np.where(np.arange(len(rows)) == k, FAINT, 1)
        eta = Regression.on(found.design, Working(rows, z, weights), found.tuned.precision).eta
        (mean,), (variance,) = eta.moments(rows.take(np.array([k])).x)
        t = abs(z[k] - mean) / np.sqrt(eta.dispersion + variance)
        dof = max(eta.dof - 1 - len(found.design.terms), 1)  # tuning a term spends a row too
        chances[k] = 2 * stdtr(dof, -t) * len(rows)  # Bonferroni's bound
    return np.asarray(chances <= min(chances.min(), 1e-3))


def _gaps(frame: ModelFrame) -> dict[Variable, tuple[float, Floats]]:
    """For each column with far values: its median, and a distance inside each gap."""
    columns = [frame.covariate(frame.target), *frame.covariates.values()]
    ordered = (c for c in columns if not (c.variable.labels or c.period))
    found = in_order(lambda c: (c.variable, far_gaps(c.values, c.mass)), ordered)
    return {column: gaps for column, gaps in found if len(gaps[1])}


def _fences(gaps: dict[Variable, tuple[float, Floats]]) -> Fences:
    return {v.name: (centre - own[0], centre + own[0]) for v, (centre, own) in gaps.items()}


def _beyond(fences: Fences, chunk: Chunk) -> Chunk:
    return chunk.take(Screen(fences=fences).beyond(chunk))


def _with_far_rows(frame: ModelFrame, fences: Fences) -> ModelFrame:
    """A large table's sample may hold only one of a few rows that agree, or none."""
    sample = frame.survey.sample
    thin = {k: own for k, own in fences.items() if len(_beyond({k: own}, sample)) < _MANY}
    if len(sample) == frame.survey.n_rows or not thin:
        return frame
    far = frame.source.gathered(partial(_beyond, thin))
    ends = [row for name in thin for _, row in frame.survey.tallies[name].ends]
    wanted = np.isin(far.rows, ends) | (np.arange(len(far)) < _GATHERED)
    more = far.take(wanted & ~np.isin(far.rows, sample.rows))
    return frame.of_survey(frame.source, replace(frame.survey, pieces=(sample, more)))


def _believed(
    frame: ModelFrame,
    bulk: ModelFrame,
    first: Fit[Family],
    fences: Fences,
    column: Variable,
    group: Bools,
) -> bool:
    """Whether the rest predict this group of far rows, or its rows bear each other out."""
    chunk = frame.survey.sample.take(group)
    errors, widths = _judged(first, rows := bulk.rows_of(chunk))
    # Far enough out, an interval is so wide that it holds anything. That bears nothing out, unless
    # the target has gone past its range too.
    telling = widths < np.median(_judged(first, bulk.sample.thinned(1000))[1]) + np.log(5)
    if np.mean((np.abs(errors) <= _PREDICTED) & (telling | bulk.target.outside(rows.y))) >= 0.5:
        return True
    if len(chunk) < 2:
        return False
    if column == frame.target:
        return _foreseeable(frame.within(_clipped(fences, frame.survey.sample)), group)
    nearest = {v.name: (v.low, v.high) for v in bulk.variables if v.name in fences}
    errors = _judged(first, bulk.rows_of(_clipped(nearest, chunk)))[0]
    return len(chunk) >= _MANY or bool(errors.std(ddof=1) < _ALIKE)


@np.errstate(all="ignore")
def _judged(fit: Fit[Family], rows: Rows) -> Floats:
    """Each row's scaled error, and the log of its distribution's width. Overflow counts as huge."""
    predicted = fit.likelihood.distribution(fit.likelihood.locate(rows.x, fit.eta), fit.eta)
    errors = predicted.residuals(rows.y)
    found = np.array([errors, -predicted.logpdf(rows.y) - errors**2 / 2])
    return np.asarray(np.nan_to_num(found, nan=1e100).clip(-1e100, 1e100))


def _clipped(fences: Fences, chunk: Chunk) -> Chunk:
    held = {k: replace(chunk[k], values=chunk[k].values.clip(*own)) for k, own in fences.items()}
    return Chunk(chunk.rows, {**chunk.columns, **held})


def _foreseeable(frame: ModelFrame, group: Bools) -> bool:
    """Whether the columns, taught on half of the group, pick out its other half."""
    rows, members = frame.sample, np.flatnonzero(group)
    tested = members[np.argsort(rows.y[members], kind="stable")[::2]]
    taught = np.setdiff1d(np.arange(len(rows)), tested)
    working = Working(rows.take(taught), group[taught].astype(float))
    found = Regression.on(frame.main_effects(), working)
    # Rows that are scattered at random get the group's share, which is at most a tenth.
    return bool(found.eta(rows.take(tested).x).mean() > 0.25)


def _named(frame: ModelFrame, column: Variable, far: Chunk, outcome: str) -> str:
    first = zip(far[column.name].values[:5], far.rows[:5].tolist(), strict=True)
    some = "; ".join(f"{column.show(x)} at {frame.source.table.place(row)}" for x, row in first)
    more = f", and the like in {counted(len(far) - 5, 'other row')}" * (len(far) > 5)
    return (
        f"Column {column.name!r} is {some}{more}. That is far from its other values, and the rest "
        f"of the table does not bear it out. {outcome}"
    )
