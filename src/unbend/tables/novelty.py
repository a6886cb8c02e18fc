"""What new rows hold that the training rows did not."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from unbend.arrays import Floats
from unbend.columns.column import Label
from unbend.columns.table import Chunk
from unbend.columns.values import to_column
from unbend.errors import counted, listed
from unbend.tables.variable import Variable


@dataclass(frozen=True)
class Novelty:
    """Counts of rows, by column, with a value never met or outside the range. It merges."""

    variables: Sequence[Variable]
    unknown: Counter[str]
    outside: Counter[str]
    examples: dict[str, list[Label]] = field(default_factory=dict)
    first_outside: dict[str, list[int]] = field(default_factory=dict)

    @classmethod
    def of(cls, variables: Sequence[Variable], x: Mapping[str, Floats], chunk: Chunk) -> Self:
        found = cls(variables, Counter(), Counter())
        for v in variables:
            found.first_outside[v.name] = []
            if v.low <= x[v.name].min(initial=np.inf) and x[v.name].max(initial=-np.inf) <= v.high:
                continue
            unknown = v.unknown(x[v.name])
            found.unknown[v.name] = int(np.count_nonzero(unknown))
            rows = chunk.rows[v.outside(x[v.name])]
            found.outside[v.name], found.first_outside[v.name] = len(rows), rows[:1].tolist()
            if v.kind == "level" and found.unknown[v.name]:
                column = chunk[v.name]
                codes = np.unique(column.values[unknown])[:5]  # as many as a message lists
                found.examples[v.name] = [
                    None if np.isnan(k) else column.labels[int(k)] for k in codes
                ]
        return found

    @classmethod
    def of_values(cls, variable: Variable, values: Any, skip_missing: bool = False) -> Self:
        """For values that a user passes by themselves."""
        column = to_column(values, variable.name, variable.kind)
        chunk = Chunk(np.arange(len(column)), {variable.name: column})
        chunk = chunk.take(~np.isnan(column.values)) if skip_missing else chunk
        return cls.of([variable], {variable.name: variable.encode(chunk[variable.name])}, chunk)

    def merge(self, other: Self) -> Self:
        unknown, outside = self.unknown + other.unknown, self.outside + other.outside
        first = {
            name: rows or other.first_outside[name] for name, rows in self.first_outside.items()
        }
        return type(self)(self.variables, unknown, outside, other.examples | self.examples, first)

    def warnings(self, place: Callable[[int], str] | None = None) -> list[str]:
        """With `place`, which says where the user finds a row, they cover the ranges too."""
        found = []
        for v in self.variables:
            if count := self.unknown[v.name]:
                what = "a missing value, where the training rows had none"
                if v.kind == "level" and self.examples.get(v.name) != [None]:
                    some = f" ({listed(self.examples[v.name])})" if v.name in self.examples else ""
                    what = f"a level not seen in training{some}"
                found.append(
                    f"Column {v.name!r} has, in {counted(count, 'row')}, {what}. "
                    "It is given the average effect. To learn it, fit with such rows."
                )
            if place and (count := self.outside[v.name]):
                found.append(
                    f"Column {v.name!r} is outside the range of the training data "
                    f"({v.show(v.low)} to {v.show(v.high)}) in {counted(count, 'row')}, "
                    f"first at {place(self.first_outside[v.name][0])}. "
                    "These are extrapolated, so trust them less."
                )
        return found
