"""The columns that a fitted model reads from new data."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from unbend.arrays import Bools, Floats
from unbend.columns.column import Kind
from unbend.columns.labels import Label
from unbend.columns.missing import MISSING, SURELY_MISSING, USUAL_CODES, is_code
from unbend.columns.reading import NUMBERS, Reading
from unbend.columns.table import Chunk, Table
from unbend.errors import InputError, counted, no_such
from unbend.tables.familiar import Familiar
from unbend.tables.index import NEVER, Index
from unbend.tables.observation import Observation, marks_in
from unbend.tables.roles import with_roles
from unbend.tables.source import Screen, Source
from unbend.tables.sources import open_table
from unbend.tables.variable import Variable


@dataclass(frozen=True)
class Schema:
    target: Variable
    variables: tuple[Variable, ...]
    weights: str | None = None
    array_width: int | None = None
    reading: Reading = field(default_factory=Reading)
    index: Index = field(default_factory=Index)
    observation: Observation = field(default_factory=Observation)
    weight_unit: float | None = None  # as in `Screen`

    def encode(self, chunk: Chunk) -> dict[str, Floats]:
        x = {v.name: v.encode(chunk[v.name]) for v in self.variables}
        return x | self.index.encode(chunk) | self.observation.encode(chunk)

    def outside(self, data: Any, familiar: Familiar | None = None) -> Bools:
        """Mark the rows with a value that is unseen in training, or outside the training range.

        Given `familiar`, also mark those with a new combination of values.
        """

        def mark(chunk: Chunk) -> Bools:
            x = self.encode(chunk)
            flags = [v.outside(x[v.name]) | v.unknown(x[v.name]) for v in self.variables]
            flags.append(x.get(NEVER, np.zeros(len(chunk))) > 0)
            flags.append(familiar.is_new(x) if familiar else np.zeros(len(chunk), bool))
            return np.asarray(np.any(flags, axis=0))

        return np.concatenate([*self.source(data).map(mark)])

    def without(self, names: Collection[str]) -> Self:
        return replace(self, variables=tuple(v for v in self.variables if v.name not in names))

    def is_row(self, data: Any) -> bool:
        """Whether it is a pandas Series of one row, with the columns' names as its index."""
        series = hasattr(type(data), "iat") and data.ndim == 1
        return series and any(v.name in data.index for v in self.variables)

    def table(self, data: Any) -> Table:
        return open_table(data.to_dict() if self.is_row(data) else data).as_at(self.learned)

    @cached_property
    def learned(self) -> Reading:
        """How to read new rows. A word for missing is no such word where it was a label."""
        reading, codes, literal = self.reading, dict[str, tuple[Label, ...]](), []
        columns = {v.name: v for v in (self.target, *self.variables)}
        columns = {g.column: g.variable for g in self.index.named if not g.path[1:]} | columns
        spellings = dict(reading.spellings)
        for name, v in columns.items():
            if words := [label for label in v.labels if isinstance(label, str)]:
                literal += [name] if any(word.lower() in MISSING for word in words) else []
            elif v.labels and not any(isinstance(label, bool) for label in v.labels):
                spellings.setdefault(name, NUMBERS)
            if v.kind == "level" and name not in reading.as_written:
                codes[name] = (*{"NA", *SURELY_MISSING}.difference(words),)
        as_written = *reading.as_written, *literal
        return replace(reading.with_codes(codes), spellings=spellings, as_written=as_written)

    def wary(self, columns: Iterable[Variable]) -> Self:
        """Take the usual codes as missing in new rows, where they lie far from these columns."""
        numbers = (v for v in columns if v.kind == "number" and not v.periodic)
        codes = {
            v.name: far
            for v in numbers
            if v.name not in self.reading.as_written
            and (far := tuple(code for code in USUAL_CODES if is_code(code, v.low, v.high)))
        }
        return replace(self, reading=self.reading.with_codes(codes))

    def source(self, data: Any) -> Source:
        """Open new rows for prediction."""
        table = self.table(data)
        kinds = self.observation.kinds(table, labelled=False) | self.kinds(table)
        return Source(table, kinds, warnings=self._misspelt(table))

    def labelled(
        self, data: Any, y: Any, weights: Any, **more: Any
    ) -> tuple[Source, dict[str, str]]:
        """Open new rows with their target, and name each role's column, by default the fit's."""
        table = self.table(data)
        if weights is None and self.weights in table.names:
            weights = self.weights
        if y is None and self.target.name not in table.names:
            absent = no_such("column", self.target.name, table.names)
            raise InputError(f"{absent} Put the target in the data, or give it as `y`.")
        table, roles = with_roles(
            table, target=self.target.name if y is None else y, weights=weights, **more
        )
        target = roles["target"]
        if target != self.target.name:
            codes = {target: self.learned.codes.get(self.target.name, ())}
            table = table.as_at(table.learned.with_codes(codes))
        observed = self.observation.kinds(table, labelled=True)
        kinds = observed | self.kinds(table)
        kinds.update((name, "number") for name in roles.values())
        kinds[target] = self.target.kind
        marks = marks_in(table, target, numeric=True) if self.observation.censored else None
        screen = Screen((target, *observed), roles.get("weights"), marks=marks)
        return Source(table, kinds, screen, self._misspelt(table)), roles

    def kinds(self, table: Table) -> dict[str, Kind]:
        if self.array_width is not None and table.array_width is not None:
            target_was_last = self.target.name == f"x{self.array_width - 1}"
            if table.array_width not in (self.array_width, self.array_width - target_was_last):
                raise InputError(
                    f"The model was fitted on {counted(self.array_width, 'feature column')}, and "
                    f"this array has {table.array_width}. Give rows by the same columns."
                )
        for v in self.variables:
            if v.name not in table.names:
                absent = no_such("column", v.name, table.names)
                raise InputError(f"{absent} The model needs {v.name!r}: add it to the data.")
        return self.index.kinds(table) | {v.name: v.kind for v in self.variables}

    def _misspelt(self, table: Table) -> tuple[str, ...]:
        roles = self.target.name, self.weights, *self.observation.columns.values()
        return tuple(self.index.misspelt(table, {*roles, *(v.name for v in self.variables)}))
