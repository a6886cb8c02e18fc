"""The columns that say which rows are alike: their group, and their time."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from unbend.arrays import Floats
from unbend.columns.column import Column, Kind
from unbend.columns.table import Chunk, Table
from unbend.errors import nearest
from unbend.tables import calendar
from unbend.tables.groupings import Grouping
from unbend.tables.source import Source
from unbend.tables.survey import Survey
from unbend.tables.variable import Variable

NEVER = "\0never"  # the column that is 1 at an hour, a weekday or a month that was never seen


@dataclass(frozen=True)
class Index:
    """The group and time columns. A new row without them is of a new group, in the far future."""

    groupings: tuple[Grouping, ...] = ()  # in the order in which they were named
    time: Variable | None = None
    cycles: tuple[Variable, ...] = ()
    never: Mapping[str, tuple[int, ...]] = field(default_factory=dict)  # by cycle: parts not seen

    @property
    def named(self) -> tuple[Grouping, ...]:
        return tuple(grouping for grouping in self.groupings if grouping.role != "found")

    @property
    def largest(self) -> Grouping | None:
        return next((grouping for grouping in self.groupings if grouping.role == "largest"), None)

    @property
    def groups(self) -> Variable | None:
        """The largest grouping's. In time, each of these groups has its own series."""
        return self.largest.variable if self.largest else None

    @property
    def variables(self) -> tuple[Variable, ...]:
        time = (self.time,) if self.time else ()
        return *(grouping.variable for grouping in self.groupings), *time, *self.cycles

    @property
    def _group_columns(self) -> list[str]:
        return [name for grouping in self.named for name in grouping.path]

    @property
    def trend(self) -> Variable | None:
        return self.time and calendar.trend_of(self.time)

    def kinds(self, table: Table) -> dict[str, Kind]:
        """Return the kinds of the group and time columns that the table has."""
        wanted: dict[str, Kind] = {self.time.name: self.time.kind} if self.time else {}
        wanted |= dict.fromkeys(self._group_columns, "level")
        return {name: kind for name, kind in wanted.items() if name in table.names}

    def misspelt(self, table: Table, used: Collection[str | None]) -> list[str]:
        """Warn if the group or time column is absent, and an unused column has a similar name."""
        taken = {self.time.name: "lie in the far future"} if self.time else {}
        taken |= dict.fromkeys(self._group_columns, "be of a new group")
        spare = [name for name in table.names if name not in used and name not in taken]
        return [
            f"There is no column {name!r}, and a row without it is taken to {instead}. "
            f"If {near!r} is that column, rename it."
            for name, instead in taken.items()
            if name not in table.names and (near := nearest(name, spare))
        ]

    def encode(self, chunk: Chunk) -> dict[str, Floats]:
        x = {grouping.variable.name: grouping.encode(chunk) for grouping in self.groupings}
        if self.time and self.trend:
            absent = Column(self.time.kind, np.full(len(chunk), np.nan))
            x |= self._at(chunk.columns.get(self.time.name, absent))
            if self.trend.name in chunk.columns:
                del x[self.trend.name]
        return x

    def implied(self, settings: Mapping[str, Floats]) -> dict[str, Floats]:
        """Return these values of some columns, with those that follow from them."""
        x = dict[str, Floats]()
        if self.time and self.time.name in settings:
            x = self._at(Column(self.time.kind, settings[self.time.name]))
        for grouping in self.groupings:
            if grouping.role == "found" and grouping.column in settings:
                time = self.time if self.time and self.time.name == grouping.column else None
                values = Column(time.kind if time else "number", settings[grouping.column])
                chunk = Chunk(np.arange(len(values)), {grouping.column: values})
                x[grouping.variable.name] = grouping.encode(chunk)
        return x | dict(settings)

    def _at(self, times: Column) -> dict[str, Floats]:
        assert self.time is not None
        assert self.trend is not None
        cycles, days = calendar.cycles(self.time), self.time.local(times)
        x = dict.fromkeys([self.time.name, self.trend.name], times.values)
        x |= {v.name: cycles[v.name].place(days) for v in self.cycles}
        if self.never:
            marks = [np.isin(cycles[k].part(days), parts) for k, parts in self.never.items()]
            x[NEVER] = np.any(marks, axis=0) * ~np.isnan(days) * 1.0
        return x

    def with_cycles(self, sample: Chunk) -> Self:
        """Return the index with every cycle that the sample's dates could show."""
        if self.time is None or not calendar.has_calendar(self.time):
            return self
        days, cycles = self.time.local(sample[self.time.name]), calendar.cycles(self.time).items()
        shown = (replace(c.column, name=k) for k, c in cycles if calendar.shows(c, days))
        never = {k: parts for k, c in cycles if (parts := calendar.never(c, days))}
        free = tuple(v for v in shown if v.name not in sample.columns)
        return replace(self, cycles=free, never=never)

    def including(self, source: Source, survey: Survey) -> Self:
        """Extend the index to these rows. Groups past the limit on their number stay unknown."""
        time = self.time and self.time.including(survey.tallies[self.time.name])
        never = dict(self.never)
        for name, cycle in calendar.cycles(time).items() if time else ():
            if time and name in never:
                seen = cycle.part(time.local(survey.sample[time.name]))
                never[name] = (*np.setdiff1d(never[name], seen).tolist(),)
        return replace(self.with_groups_of(source, survey), time=time, never=never)

    def with_groups_of(self, source: Source, survey: Survey | None = None) -> Self:
        groupings = (
            g.including(g.tally(source, survey)) if {*g.path} <= source.kinds.keys() else g
            for g in self.groupings
        )
        return replace(self, groupings=(*groupings,))
