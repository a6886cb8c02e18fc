"""Before a fit or an update: the rows that have a far value in some column.

Such a value would wreck the knots and θ, so a first fit leaves its row out. The row is then
believed unless the rule in `driver/outliers.py` calls it an outlier and no far rows bear it out.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from unbend.arrays import Bools, Floats
from unbend.bases.quantiles import distinct, far_gaps
from unbend.columns.table import Chunk
from unbend.driver.family import Family, Request
from unbend.driver.outliers import VAGUE, Errors, lone
from unbend.driver.penalised.regression import Regression
from unbend.driver.predictor import Etas, Working
from unbend.errors import InputError, counted
from unbend.fitting.additive.bends import straightened, with_bends
from unbend.fitting.additive.model import AdditiveFit
from unbend.frames.frame import ModelFrame
from unbend.frames.rows import Encoder, Rows
from unbend.passes.threads import in_order
from unbend.tables.observation import EXPOSURE
from unbend.tables.source import Fences, Screen, Source
from unbend.tables.survey import Survey
from unbend.tables.variable import Variable
from unbend.terms.term import Covariate

_TAILS = 30.0  # degrees of freedom for the errors of a first fit, which has not learned the tails
_ALIKE = 2.0  # scales, by which the errors of rows that agree may scatter
_MANY = 10  # rows with a far predictor: so many are a part of the table, whatever their errors
_GATHERED = 100  # far rows of a large table, which is plenty to tell whether they agree
_OUTCOMES = {
    True: "Such rows are set aside. Correct them, or to keep them, give heavy_tails=False.",
    False: "Such rows can bend the whole model. Correct them, or leave `heavy_tails` on.",
}

Gaps = dict[Variable, tuple[float, Floats]]  # a column's median, and a distance inside each gap


@dataclass(frozen=True)
class Screened:
    frame: ModelFrame  # without the rows that were set aside
    aside: Chunk | None  # those rows, or some of them
    warnings: list[str]


@dataclass(frozen=True)
class _Judge:
    """A fit that had none of the far rows."""

    family: Family
    eta: Etas
    usual: Rows  # some that it had
    columns: tuple[Variable, ...]  # its target, and then its predictors
    encode: Callable[[Chunk], Rows]
    foresees: Callable[[Bools], bool] = lambda group: False  # whether the columns pick rows out

    def fences(self, gaps: Gaps, chunk: Chunk) -> Fences:
        """Return the range of each column that has rows which are not believed, from outside in."""
        fences = {}
        for column, (centre, reaches) in gaps.items():
            distance = np.abs(chunk[column.name].values - centre)
            for reach, outer in zip(reaches[::-1], [np.inf, *reaches[:0:-1]], strict=True):
                group = (distance > reach) & (distance <= outer)
                if not group.any() or self._believes(column, chunk, group):
                    break
                fences[column.name] = centre - reach, centre + reach
        return fences

    def _believes(self, column: Variable, chunk: Chunk, group: Bools) -> bool:
        """Return whether the fit predicts a group of far rows, or its rows bear each other out."""
        rows, (target, *variables) = self.encode(far := chunk.take(group)), self.columns
        (errors, *widths), (usual_errors, *usual) = map(self._judged, (rows, self.usual))
        # Far enough out, an interval is so wide that it holds anything. That bears nothing out,
        # unless the target has gone past its range too.
        narrow = widths[0] < np.median(usual[0]) + np.log(VAGUE), widths[1] < VAGUE * usual[1].max()
        telling = np.all(narrow, axis=0) | target.outside(rows.y)
        errors = np.r_[usual_errors, errors]
        suspects = np.arange(len(errors)) >= len(self.usual)
        missed = Errors(errors, np.ones(len(errors)), _TAILS).beyond_chance(suspects)[suspects]
        if np.mean(telling & ~missed) >= 0.5:
            return True
        if len(rows) < 2:
            return False
        if column.name == target.name:
            slips = lone(np.ones(len(rows), bool), rows.y - np.median(self.usual.y))
            return not slips.all() or self.foresees(group)
        nearest = {v.name: (v.low, v.high) for v in variables if not (v.labels or v.periodic)}
        nearest = {name: ends for name, ends in nearest.items() if name in far.columns}
        errors = self._judged(self.encode(_clipped(nearest, far)))[0]
        return len(rows) >= _MANY or bool(errors.std(ddof=1) < _ALIKE)

    @np.errstate(all="ignore")
    def _judged(self, rows: Rows) -> Floats:
        """Return each row's scaled error, the log of its distribution's width at y, and its sd."""
        predicted = self.family.predictive(rows.x, self.eta)
        errors = predicted.residuals(rows.y)
        columns = np.array([errors, -predicted.logpdf(rows.y) - errors**2 / 2, predicted.std()])
        return np.asarray(np.nan_to_num(columns, nan=1e100).clip(-1e100, 1e100))  # overflow is huge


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
        first = with_bends(
            lambda design: kind.start(bulk, design, request),
            bulk.main_effects(kind.n_shares(bulk.target)),
        )
    except InputError:  # the far rows are all that there is to learn from
        return Screened(frame, None, [])
    columns, usual = (bulk.target, *bulk.variables), bulk.sample.thinned(1000)
    foresees = partial(_foreseeable, frame, _fences(gaps))
    judge = _Judge(first.likelihood, first.eta, usual, columns, bulk.rows_of, foresees)
    fences = judge.fences(gaps, sample)
    warnings = _warnings(frame.source, gaps, fences, sample, request.heavy_tails)
    if not (fences and request.heavy_tails):
        return Screened(frame, None, warnings)
    return Screened(frame.fenced(fences), _beyond(fences, sample), warnings)


def screened_update(
    old: AdditiveFit, source: Source, survey: Survey, encode: Encoder
) -> tuple[Source, list[str]]:
    """Return the new rows without those that a fit to all the rows would set aside."""
    gaps, target = Gaps(), replace(old.schema.target, name=encode.target.name)
    sizes = np.array([len(old.rows), len(survey.sample)])
    weights = np.repeat(np.array([old.n_rows, survey.n_rows]) / sizes, sizes)
    for v in (target, *old.schema.variables):
        (low, _), (high, _) = survey.tallies[v.name].ends
        if v.labels or v.periodic or (v.low <= low and high <= v.high):
            continue
        values = np.r_[old.rows.x.get(v.name, old.rows.y), survey.sample[v.name].values]
        values, mass = distinct(values, weights, (v.low, v.high))
        centre, reaches = far_gaps(*distinct(values, mass, (low, high)))
        if len(reaches := reaches[reaches > max(v.high - centre, centre - v.low)]):
            gaps[v] = centre, reaches
    if not gaps:
        return source, []
    far = source.gathered(lambda chunk: _beyond(_fences(gaps), chunk).take(slice(_GATHERED)))
    judge = _Judge(old.family, old.eta, old.rows, (target, *old.schema.variables), encode)
    fences = judge.fences(gaps, far)
    heavy_tails = getattr(old.family, "request", Request()).heavy_tails
    screen = replace(source.screen, fences=fences if heavy_tails else {})
    return replace(source, screen=screen), _warnings(source, gaps, fences, far, heavy_tails)


def _gaps(frame: ModelFrame) -> Gaps:
    columns = [frame.covariate(frame.target), *frame.covariates.values()]
    if name := frame.encode.observation.sizes.get(EXPOSURE):
        exposure = Variable(name, "number").including(frame.survey.tallies[name])
        values = np.append(frame.sample.x[EXPOSURE], 0)  # a scale, if all but one are equal
        columns.append(Covariate(exposure, *distinct(values, None, (0, exposure.high))))
    ordered = (c for c in columns if not (c.variable.labels or c.period))
    by_column = in_order(lambda c: (c.variable, far_gaps(c.values, c.mass)), ordered)
    return {column: gaps for column, gaps in by_column if len(gaps[1])}


def _fences(gaps: Gaps) -> Fences:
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


def _clipped(fences: Fences, chunk: Chunk) -> Chunk:
    held = {k: replace(chunk[k], values=chunk[k].values.clip(*ends)) for k, ends in fences.items()}
    return Chunk(chunk.rows, {**chunk.columns, **held})


def _foreseeable(frame: ModelFrame, fences: Fences, group: Bools) -> bool:
    """Return whether the columns, fitted to half of the group, pick out its other half."""
    frame = frame.within(_clipped(fences, frame.survey.sample))
    rows, members = frame.sample, np.flatnonzero(group)
    tested = members[np.argsort(rows.y[members], kind="stable")[::2]]
    training = np.setdiff1d(np.arange(len(rows)), tested)
    working = Working(rows.take(training), group[training].astype(float))
    solution = Regression.on(straightened(frame.main_effects()), working)
    # Rows that are scattered at random get the group's share, which is at most a tenth.
    return bool(solution.eta(rows.take(tested).x).mean() > 0.25)


def _warnings(source: Source, gaps: Gaps, fences: Fences, chunk: Chunk, aside: bool) -> list[str]:
    warnings = []
    for column in (column for column in gaps if column.name in fences):
        far = _beyond({column.name: fences[column.name]}, chunk)
        first = zip(far[column.name].values[:5], far.rows[:5].tolist(), strict=True)
        some = "; ".join(f"{column.show(x)} at {source.table.place(row)}" for x, row in first)
        more = f", and the like in {counted(len(far) - 5, 'other row')}" if len(far) > 5 else ""
        warnings.append(
            f"Column {column.name!r} is {some}{more}. That is far from its other values, and the "
            f"rest of the table does not bear it out. {_OUTCOMES[aside]}"
        )
    return warnings
