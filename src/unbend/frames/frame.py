"""The model frame: the columns that take part in a fit, a sample of the rows, and their terms."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from unbend.arrays import Floats
from unbend.bases.quantiles import distinct
from unbend.bases.spline import n_intervals
from unbend.columns.reading import NUMBERS
from unbend.columns.table import Chunk, Table
from unbend.errors import InputError, counted, listed
from unbend.frames.options import Options
from unbend.frames.rows import Encoder, Faults, Rows
from unbend.limits import FEWEST_ROWS, MOST_GROUP_SUMS, MOST_LEVELS, check_coefficients, check_range
from unbend.passes.threads import in_order
from unbend.tables import ordering
from unbend.tables.groupings import Grouping, Path
from unbend.tables.index import Index
from unbend.tables.schema import Schema
from unbend.tables.source import Fences, Source, naming_rows
from unbend.tables.survey import Survey
from unbend.tables.usable import unusable
from unbend.tables.variable import Variable
from unbend.terms import term_for
from unbend.terms.design import Design
from unbend.terms.group import GroupTerm
from unbend.terms.group_levels import GroupLevels
from unbend.terms.term import Covariate, MainEffect

_INTERVALS_IN_ALL = 200  # past which no column gets more than a small table's would
# Wide tables get fewer knots a column, to keep the solve quick. The least of these is quick anyway.
_FEATURES_A_ROW, _FEATURES_WANTED = 5, (300, 1500)
_FEW_COLUMNS = 30  # so few are quick to search, however few the rows
_ROWS_A_BEND = 10  # in a wide table: more bending columns would be slower, and mostly chance


@dataclass(frozen=True)
class ModelFrame:
    source: Source
    survey: Survey
    encode: Encoder
    sample: Rows
    options: Options
    seed: int
    warnings: list[str]
    in_order: Table | None = None  # the table by time, if the sample does not hold it all
    _terms: dict[tuple[str, int, bool], MainEffect] = field(default_factory=dict)  # made so far

    @property
    def target(self) -> Variable:
        return self.encode.target

    @property
    def variables(self) -> tuple[Variable, ...]:
        """The predictors: the table's own, and then the cycles of its time."""
        return *self.encode.variables, *self.index.cycles

    @property
    def index(self) -> Index:
        return self.encode.index

    @property
    def ordered(self) -> Source:
        return replace(self.source, table=self.in_order or self.source.table)

    @property
    def room(self) -> int:
        """How many sums each group may keep."""
        return MOST_GROUP_SUMS // (len(self.index.groups.labels) if self.index.groups else 1)

    @property
    def schema(self) -> Schema:
        source, encode = self.source, self.encode
        columns = encode.target, encode.variables, encode.weights, source.table.array_width
        schema = Schema(
            *columns, source.reading, self.index, encode.observation, source.screen.unit
        )
        return schema.wary([encode.target, *encode.variables])

    @property
    def n_dropped(self) -> int:
        return self.source.table.n_rows - self.survey.n_rows

    @property
    def is_wide(self) -> bool:
        """Whether the rows are too few to search among the columns for pairs or for a spread."""
        return len(self.variables) > max(self.survey.mass, _FEW_COLUMNS)

    def read_by(self, reads: Callable[[Variable, Floats], Variable]) -> Self:
        """With the target as a family reads it."""
        return self.targeting(reads(self.target, self.sample.y))

    def checked_by(self, faults: Faults) -> Self:
        """Rows that a family cannot take are refused: the sample's now, and others as they come."""
        with naming_rows(self.source.table):
            (encode := replace(self.encode, faults=faults)).check(self.survey.sample, self.sample)
        return replace(self, encode=encode)

    def targeting(self, target: Variable) -> Self:
        if target == self.target:
            return self
        source = replace(self.source, kinds={**self.source.kinds, target.name: target.kind})
        if self.target.kind == "number":  # its classes are values, however a file spells them
            learned = replace(source.table.learned, spellings={target.name: NUMBERS})
            source = replace(source, table=source.table.as_at(learned))
        y = target.encode(self.survey.sample[target.name].as_kind(target.kind, target.name))
        encode = replace(self.encode, target=target)
        return replace(self, source=source, encode=encode, sample=replace(self.sample, y=y))

    def rows_of(self, chunk: Chunk) -> Rows:
        """Rows of the first survey, which may have read the target as another kind."""
        y = chunk[self.target.name].as_kind(self.target.kind, self.target.name)
        return self.encode(Chunk(chunk.rows, {**chunk.columns, self.target.name: y}))

    def of_survey(self, source: Source, survey: Survey) -> "ModelFrame":
        """The frame of the same columns on other rows, less any that those leave constant."""
        names = [v.name for v in (self.target, *self.encode.variables)]
        new = framed(source, survey, names, self.options, self.seed, self.index, self.encode)
        warnings = list(dict.fromkeys(self.warnings + new.warnings))
        return replace(new, warnings=warnings, in_order=self.in_order)

    def within(self, chunk: Chunk) -> "ModelFrame":
        survey = Survey.of(self.source.screen.weights_of, MOST_LEVELS, None, chunk)
        return self.of_survey(self.source, survey)

    def indexed(self, index: Index) -> Self:
        return replace(self, encode=replace(self.encode, index=index))

    def grouping(self, path: Path) -> Grouping:
        """Return a grouping with no groups yet, under a name that no predictor has."""
        name, taken = path[-1], {v.name for v in (*self.variables, *self.index.variables)}
        while name in taken:
            name += " (group)"
        return Grouping(Variable(name, "level"), path)

    def found(self, name: str) -> Grouping:
        """Return the grouping by a predictor's values in the sample."""
        grouping = replace(self.grouping((name,)), role="found")
        return grouping.including(grouping.tally_of(self.survey.sample))

    def timed(self, name: str) -> "ModelFrame":
        """With one of its predictors as the time instead."""
        others = {v.name: v for v in self.encode.variables}
        time, variables = others.pop(name), tuple(others.values())
        encode = replace(self.encode, variables=variables, index=replace(self.index, time=time))
        return replace(self, encode=encode).of_survey(self.source, self.survey)

    def grouped(self, *groupings: Grouping) -> Self:
        index = replace(self.index, groupings=(*self.index.groupings, *groupings))
        codes = {g.variable.name: g.encode(self.survey.sample) for g in groupings}
        return replace(
            self.indexed(index), sample=replace(self.sample, x={**self.sample.x, **codes})
        )

    def in_time_order(self) -> "ModelFrame":
        """With a sample in time order, which keeps neighbours together."""
        if self.index.time is None:
            return self
        sample, table = self.survey.sample, None
        if len(sample) < self.survey.n_rows:
            source = ordering.ordered(self.source, self.index)
            sample = ordering.in_runs(source, self.index, self.survey.n_rows, self.seed)
            table = source.table
        survey = replace(self.survey, pieces=(ordering.by_time(sample, self.index.time.name),))
        return replace(self.of_survey(self.source, survey), in_order=table)

    def fenced(self, fences: Fences) -> "ModelFrame":
        """Without the rows beyond the fences, here and in every pass."""
        source = replace(self.source, screen=replace(self.source.screen, fences=fences))
        survey = source.survey(self.seed, MOST_LEVELS)
        new = self.of_survey(source, replace(survey, pieces=(source.screen(self.survey.sample),)))
        return new.targeting(self.target) if self.target.labels else new  # with every class

    def covariate(self, v: Variable) -> Covariate:
        """A column's values in the sample, with the extremes that the sample missed."""
        x, options = self.sample.x.get(v.name, self.sample.y), self.options
        said = options.monotone.get(v.name, 0), options.periodic.get(v.name, 0.0)
        if v in self.index.cycles and v.periodic:
            said = 0, v.high - v.low
        values, mass = distinct(x, self.sample.weights, (v.low, v.high))
        return Covariate(v, values, mass, v.name in options.linear, *said)

    @cached_property
    def covariates(self) -> dict[str, Covariate]:
        found = {each.variable.name: each for each in in_order(self.covariate, self.variables)}
        if self.is_wide:  # only the columns that say most by themselves may bend
            free = [k for k, each in found.items() if not (each.variable.labels or each.period)]
            free.sort(key=lambda name: _misfit(self.sample, name))
            straight = free[int(self.survey.mass / _ROWS_A_BEND) :]
            found |= {name: replace(found[name], straight=True) for name in straight}
        return found

    def term(self, name: str, intervals: int, main: bool = False) -> MainEffect:
        if (key := (name, intervals, main)) not in self._terms:
            trend = self.index.trend if name not in self.covariates else None
            column = self.covariate(trend) if trend else self.covariates[name]
            self._terms[key] = term_for(column if main else column.coarse, intervals, main)
        return self._terms[key]

    def main_effects(self, n_shares: int = 1) -> Design:
        """A spline has at most an interval for every four rows in one of so many shares."""
        for v in (self.target, *self.variables):
            check_range(v.name, 0 if v.labels else float(v.high) - float(v.low))
        mass, n_smooth = self.survey.mass, sum(not v.labels for v in self.variables)
        most = np.clip(
            _INTERVALS_IN_ALL / (len(self.variables) or 1), n_intervals(0), n_intervals(mass)
        )
        wanted = min(np.clip(_FEATURES_A_ROW * mass, *_FEATURES_WANTED), self.room / 2)
        intervals = int(np.clip(min(wanted // max(1, n_smooth) - 2, mass / n_shares / 4), 3, most))
        check_coefficients(sum(len(v.labels) or intervals + 3 for v in self.variables))
        terms = [self.term(v.name, intervals, True) for v in self.variables]
        design, levels = Design(tuple(terms)), {v.name for v in self.variables if v.labels}
        for grouping in self.index.named:
            groups = grouping.variable
            several = np.count_nonzero(np.unique(self.sample.x[groups.name]) >= 0) > 1
            # Groups that are a predictor's levels have their effects already.
            if several and (grouping.path[1:] or grouping.column not in levels):
                largest = grouping.role == "largest"
                design = design.with_terms(
                    GroupTerm.of(groups) if largest else GroupLevels.on(groups)
                )
        return design


def framed(
    source: Source,
    survey: Survey,
    columns: list[str],
    options: Options,
    seed: int,
    index: Index,
    like: Encoder,
) -> ModelFrame:
    """The frame of these columns, of which the first is the target. Its folds are `like` those."""
    check_size(survey, name := columns[0])
    sample, warnings, index = survey.sample, [], index.with_cycles(survey.sample)
    variables = {}
    for column in columns:
        fault = unusable(column, survey, sample, source.screen, missing_counts=True)
        if column == name and fault == "is constant" and like.observation.sizes:
            fault = None  # its share of the trials, or its rate, may still vary
        if fault and column == name:
            first = Variable(name, sample[name].kind, sample[name].labels).show(
                sample[name].values[0]
            )
            cell = f": it is {first!r} at {source.table.place(int(sample.rows[0]))}"
            raise InputError(f"The target {name!r} {fault}{cell}. Choose another target.")
        if fault:
            warnings.append(f"Column {column!r} {fault}, so it is left out.")
        elif survey.tallies[column].levels is None:
            raise InputError(
                f"Column {column!r} has more levels than the limit of {MOST_LEVELS:,}. "
                "Pool its rare levels, or exclude it."
            )
        else:
            unseen = Variable(column, source.kinds[column], periodic=column in options.periodic)
            variables[column] = unseen.including(survey.tallies[column])
            if column in options.order:
                variables[column] = variables[column].in_order(options.order[column])
    if len(variables) == 1 and not (index.time or like.groups or like.observation.facts):
        reasons = " ".join(warnings) or "Give the table a column besides the target."
        raise InputError(f"There is no predictor to use for {name!r}. {reasons}")

    target = variables.pop(name)
    target = like.target if like.target.ordered else target
    encode = replace(like, target=target, variables=(*variables.values(),), index=index)
    encode = replace(encode, weights=source.screen.weights, divisor=source.screen.unit or 1.0)
    with naming_rows(source.table):
        rows = encode(sample)
    return ModelFrame(source, survey, encode, rows, options, seed, warnings + _twins(encode, rows))


def _misfit(rows: Rows, name: str) -> float:
    """What a cubic in a column's ranks leaves of the target's. Missing values rank last."""
    x, y = (np.searchsorted(np.sort(each), each) / len(rows) for each in (rows.x[name], rows.y))
    root = np.sqrt(rows.repeats)
    cubic = root[:, None] * np.vander(x, 4)
    return float(np.sum((root * y - cubic @ np.linalg.lstsq(cubic, root * y)[0]) ** 2))


def check_size(survey: Survey, target: str) -> None:
    if survey.mass >= FEWEST_ROWS * (1 - 1e-9):  # a sum of weights is rounded
        return
    if survey.n_rows >= FEWEST_ROWS:
        raise InputError(
            f"The weights count repeats, and add up to {survey.mass:.3g}: too few rows. "
            "Leave `relative_weights` out."
        )
    raise InputError(
        f"Too few rows: {counted(survey.n_rows, 'row')} with a value for {target!r}, "
        f"and at least {FEWEST_ROWS} are needed."
    )


def _twins(encode: Encoder, rows: Rows) -> list[str]:
    """Warn of columns that say the same thing, up to units or the names of levels."""
    variables = [*encode.variables, encode.target]

    def alike(which: list[int], rows: Rows) -> Any:
        columns = [rows.x.get(variables[k].name, rows.y) for k in which]
        for j, k in enumerate(which):
            if variables[k].kind == "level":  # recode by the first row in which each level stands
                _, first, codes = np.unique(columns[j], return_index=True, return_inverse=True)
                columns[j] = first.argsort().argsort()[codes].astype(float)
        x = np.array(columns)
        x = np.nan_to_num(x - np.nansum(x, 1)[:, None] / np.isfinite(x).sum(1).clip(1)[:, None])
        x /= np.abs(x).max(axis=1, keepdims=True) + 1e-300
        x /= np.linalg.norm(x, axis=1, keepdims=True) + 1e-300
        return np.abs(x @ x.T) > 1 - 1e-9  # perfect, but for rounding

    warnings, told = [], set[int]()
    suspects = alike(list(range(len(variables))), rows.thinned(1000))
    for first, row in enumerate(np.triu(suspects)):
        which = np.flatnonzero(row).tolist()
        if first in told or len(which) < 2:
            continue
        same = [k for k, twin in zip(which, alike(which, rows)[0], strict=True) if twin]
        told.update(same)
        names = listed(variables[k].name for k in same)
        if len(same) > 1 and variables[same[-1]] is encode.target:
            warnings.append(
                f"Columns {names} are duplicates, and one is the target. Exclude its copy."
            )
        elif len(same) > 1:
            warnings.append(
                f"Columns {names} are duplicates (perfectly collinear), so they share one effect "
                "between them. Exclude all but one."
            )
    return warnings
