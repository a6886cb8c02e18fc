"""Before the fit: the rows that have a far value in some column.

Such a value would wreck the knots and θ, so a first fit leaves its row out. The row is then
believed unless the rule in `driver/outliers.py` calls it an outlier and no far rows bear it out.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from unbend.arrays import Bools, Floats
from unbend.bases.quantiles import far_gaps
from unbend.columns.table import Chunk
from unbend.driver.family import Family, Request
from unbend.driver.irls import Fit
from unbend.driver.likelihood import Working
from unbend.driver.outliers import VAGUE, Errors
from unbend.driver.penalised.regression import Regression
from unbend.errors import InputError, counted
from unbend.frames.frame import ModelFrame
from unbend.frames.rows import Rows
from unbend.likelihoods.amounts import Amounts
from unbend.passes.threads import in_order
from unbend.tables.source import Fences, Screen
from unbend.tables.variable import Variable

_TAILS = 30.0  # degrees of freedom for the errors of a first fit, which has not learned the tails
_ALIKE = 2.0  # scales, by which the errors of rows that agree may scatter
_MANY = 10  # rows with a far predictor: so many are a part of the table, whatever their errors
_GATHERED = 100  # far rows of a large table, which is plenty to tell whether they agree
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
            if issubclass(kind, Amounts) and column == frame.target:
                outcome, _ = _COUNTED, fences.pop(column.name)
            warnings.append(_warning(frame, column, sample.take(far), outcome))
    if not (fences and request.heavy_tails):
        return Screened(frame, None, warnings)
    return Screened(frame.fenced(fences), _beyond(fences, sample), warnings)


def _gaps(frame: ModelFrame) -> dict[Variable, tuple[float, Floats]]:
    """Return, for each column with far values, its median, and a distance inside each gap."""
    columns = [frame.covariate(frame.target), *frame.covariates.values()]
    ordered = (c for c in columns if not (c.variable.labels or c.period))
    by_column = in_order(lambda c: (c.variable, far_gaps(c.values, c.mass)), ordered)
    return {column: gaps for column, gaps in by_column if len(gaps[1])}


def _fences(gaps: dict[Variable, tuple[float, Floats]]) -> Fences:
    return {v.name: (centre - at[0], centre + at[0]) for v, (centre, at) in gaps.items()}


def _beyond(fences: Fences, chunk: Chunk) -> Chunk:
    return chunk.take(Screen(fences=fences).beyond(chunk))


def _with_far_rows(frame: ModelFrame, fences: Fences) -> ModelFrame:
    """A large table's sample may hold only one of a few rows that agree, or none."""
    sample = frame.survey.sample
    thin = {k: ends for k, ends in fences.items() if len(_beyond({k: ends}, sample)) < _MANY}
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
    first: Fit[Family, Regression],
    fences: Fences,
    column: Variable,
    group: Bools,
) -> bool:
    """Return whether the rest predict this group of far rows, or its rows bear each other out."""
    chunk, usual = frame.survey.sample.take(group), bulk.sample.thinned(1000)
    errors, widths = _judged(first, rows := bulk.rows_of(chunk))
    usual_errors, usual_widths = _judged(first, usual)
    # Far enough out, an interval is so wide that it holds anything. That bears nothing out, unless
    # the target has gone past its range too.
    telling = (widths < np.median(usual_widths) + np.log(VAGUE)) | bulk.target.outside(rows.y)
    errors = np.r_[usual_errors, errors]
    suspects = np.arange(len(errors)) >= len(usual)
    missed = Errors(errors, np.ones(len(errors)), _TAILS).beyond_chance(suspects)[suspects]
    if np.mean(telling & ~missed) >= 0.5:
        return True
    if len(chunk) < 2:
        return False
    if column == frame.target:
        return _foreseeable(frame.within(_clipped(fences, frame.survey.sample)), group)
    nearest = {v.name: (v.low, v.high) for v in bulk.variables if v.name in fences}
    errors = _judged(first, bulk.rows_of(_clipped(nearest, chunk)))[0]
    return len(chunk) >= _MANY or bool(errors.std(ddof=1) < _ALIKE)


@np.errstate(all="ignore")
def _judged(fit: Fit[Family, Regression], rows: Rows) -> Floats:
    """Return each row's scaled error, and the log of its distribution's width. Overflow is huge."""
    predicted = fit.likelihood.predictive(rows.x, fit.eta)
    errors = predicted.residuals(rows.y)
    both = np.array([errors, -predicted.logpdf(rows.y) - errors**2 / 2])
    return np.asarray(np.nan_to_num(both, nan=1e100).clip(-1e100, 1e100))


def _clipped(fences: Fences, chunk: Chunk) -> Chunk:
    held = {k: replace(chunk[k], values=chunk[k].values.clip(*ends)) for k, ends in fences.items()}
    return Chunk(chunk.rows, {**chunk.columns, **held})


def _foreseeable(frame: ModelFrame, group: Bools) -> bool:
    """Return whether the columns, fitted to half of the group, pick out its other half."""
    rows, members = frame.sample, np.flatnonzero(group)
    tested = members[np.argsort(rows.y[members], kind="stable")[::2]]
    training = np.setdiff1d(np.arange(len(rows)), tested)
    working = Working(rows.take(training), group[training].astype(float))
    solution = Regression.on(frame.main_effects(), working)
    # Rows that are scattered at random get the group's share, which is at most a tenth.
    return bool(solution.eta(rows.take(tested).x).mean() > 0.25)


def _warning(frame: ModelFrame, column: Variable, far: Chunk, outcome: str) -> str:
    first = zip(far[column.name].values[:5], far.rows[:5].tolist(), strict=True)
    some = "; ".join(f"{column.show(x)} at {frame.source.table.place(row)}" for x, row in first)
    more = f", and the like in {counted(len(far) - 5, 'other row')}" if len(far) > 5 else ""
    return (
        f"Column {column.name!r} is {some}{more}. That is far from its other values, and the rest "
        f"of the table does not bear it out. {outcome}"
    )
