"""The columns that say which rows are alike: their group, and their time."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from unbend.arrays import Floats
from unbend.columns.column import Kind
from unbend.columns.table import Chunk, Table
from unbend.errors import nearest
from unbend.limits import MOST_GROUPS
from unbend.tables import calendar
from unbend.tables.source import Source
from unbend.tables.survey import Survey, Tally
from unbend.tables.variable import UNSEEN, Variable


@dataclass(frozen=True)
class Index:
    """The group and time columns. A new row without them is of a new group, in the far future."""

    column: str = ""  # the column that holds the groups
    groups: Variable | None = None  # named after that column, unless a predictor has that name
    time: Variable | None = None
    cycles: tuple[Variable, ...] = ()

    @property
    def variables(self) -> tuple[Variable, ...]:
        return *(v for v in (self.groups, self.time) if v), *self.cycles

    @property
    def trend(self) -> Variable | None:
        """A copy of the time under another name, for the linear trend."""
        return self.time and replace(self.time, name=f"{self.time.name} (trend)")

    def kinds(self, table: Table) -> dict[str, Kind]:
        """Return the kinds of the group and time columns that the table has."""
        wanted: dict[str, Kind] = {self.time.name: self.time.kind} if self.time else {}
        wanted |= {self.column: "level"} if self.groups else {}
        return {name: kind for name, kind in wanted.items() if name in table.names}

    def misspelt(self, table: Table, used: Collection[str | None]) -> list[str]:
        """Warn if the group or time column is absent, and an unused column has a similar name."""
        taken = {self.time.name: "lie in the far future"} if self.time else {}
        taken |= {self.column: "be of a new group"} if self.groups else {}
        spare = [name for name in table.names if name not in used and name not in taken]
        return [
            f"There is no column {name!r}, and a row without it is taken to {instead}. "
            f"If {near!r} is that column, rename it."
            for name, instead in taken.items()
            if name not in table.names and (near := nearest(name, spare))
        ]

    def encode(self, chunk: Chunk) -> dict[str, Floats]:
        x = {}
        if self.groups and self.column in chunk.columns:
            levels = chunk[self.column].as_kind("level", self.column)
            x[self.groups.name] = self.groups.encode(levels)
        elif self.groups:
            x[self.groups.name] = np.full(len(chunk), UNSEEN)
        if self.time and self.trend:
            given = chunk.columns.get(self.time.name)
            days = np.full(len(chunk), np.nan) if given is None else given.values
            x[self.time.name] = days
            x |= {v.name: calendar.cycles(self.time)[v.name].place(days) for v in self.cycles}
            x |= {} if self.trend.name in chunk.columns else {self.trend.name: days}
        return x

    def with_cycles(self, sample: Chunk) -> Self:
        """Return the index with every cycle that the sample's dates could show."""
        if self.time is None:
            return self
        days, cycles = sample[self.time.name].values, calendar.cycles(self.time).items()
        shown = (replace(c.column, name=k) for k, c in cycles if calendar.shows(c, days))
        return replace(self, cycles=tuple(v for v in shown if v.name not in sample.columns))

    def including(self, source: Source, survey: Survey) -> Self:
        """Extend the index to these rows. Groups past the limit on their number stay unknown."""
        groups = self.groups
        time = self.time and self.time.including(survey.tallies[self.time.name])
        if groups and self.column in source.kinds:
            tally = group_tally(source, survey, self.column)
            groups = groups.including(replace(tally, n_missing=0))
        return replace(self, groups=groups, time=time)


def group_tally(source: Source, survey: Survey, name: str) -> Tally:
    """Tally the groups. The survey stops at fewer levels, and may have read them as numbers."""
    if len(sample := survey.sample) == survey.n_rows:
        return Tally.of(sample[name].as_kind("level", name), sample.rows, None, MOST_GROUPS)
    screen = replace(source.screen, fences={})
    kinds = {k: kind for k, kind in source.kinds.items() if k in (*screen.needed, screen.weights)}
    narrow = Source(source.table, kinds | {name: "level"}, screen)
    return narrow.survey(0, MOST_GROUPS, size=1).tallies[name]
