"""Count the values in new rows that are unseen in training, or outside the training range."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from unbend.arrays import Floats
from unbend.columns.labels import Label
from unbend.columns.table import Chunk
from unbend.columns.values import to_column
from unbend.errors import counted, listed
from unbend.tables.variable import Variable


@dataclass(frozen=True)
class Novelty:
    """Counts of the rows, by column, whose value is unseen or lies outside the range."""

    variables: Sequence[Variable]
    unknown: Counter[str]
    outside: Counter[str]
    examples: dict[str, list[Label]] = field(default_factory=dict)
    first_outside: dict[str, int] = field(default_factory=dict)

    @classmethod
    def of(cls, variables: Sequence[Variable], x: Mapping[str, Floats], chunk: Chunk) -> Self:
        novelty = cls(variables, Counter(), Counter())
        for v in variables:
            if v.low <= x[v.name].min(initial=np.inf) and x[v.name].max(initial=-np.inf) <= v.high:
                continue
            unknown = v.unknown(x[v.name])
            novelty.unknown[v.name] = int(np.count_nonzero(unknown))
            if len(rows := chunk.rows[v.outside(x[v.name])]):
                novelty.outside[v.name], novelty.first_outside[v.name] = len(rows), int(rows[0])
            if v.kind == "level" and novelty.unknown[v.name]:
                labels, values = chunk[v.name].labels, chunk[v.name].values
                codes = np.unique(values[unknown])[:5]  # as many as a message lists
                novelty.examples[v.name] = [None if np.isnan(k) else labels[int(k)] for k in codes]
        return novelty

    @classmethod
    def of_values(cls, variable: Variable, values: Any, skip_missing: bool = False) -> Self:
        """Count the novelty in values that a user passes without a table."""
        column = to_column(values, variable.name, variable.kind)
        chunk = Chunk(np.arange(len(column)), {variable.name: column})
        chunk = chunk.take(~np.isnan(column.values)) if skip_missing else chunk
        return cls.of([variable], {variable.name: variable.encode(chunk[variable.name])}, chunk)

    def merge(self, other: Self) -> Self:
        unknown, outside = self.unknown + other.unknown, self.outside + other.outside
        first = other.first_outside | self.first_outside
        return type(self)(self.variables, unknown, outside, other.examples | self.examples, first)

    def warnings(self, place: Callable[[int], str] | None = None) -> list[str]:
        """Warn of unknown values. Given `place`, which locates a row, warn of ranges too."""
        warnings = []
        for v in self.variables:
            if count := self.unknown[v.name]:
                what = "a missing value, where the training rows had none"
                if v.kind == "level" and self.examples.get(v.name) != [None]:
                    shown = f" ({listed(self.examples[v.name])})" if v.name in self.examples else ""
                    what = f"a level not seen in training{shown}"
                warnings.append(
                    f"Column {v.name!r} has, in {counted(count, 'row')}, {what}. "
                    "It is given the average effect. To learn it, fit with such rows."
                )
            if place and (count := self.outside[v.name]):
                warnings.append(
                    f"Column {v.name!r} is outside the range of the training data "
                    f"({v.show(v.low)} to {v.show(v.high)}) in {counted(count, 'row')}, "
                    f"first at {place(self.first_outside[v.name])}. "
                    "These are extrapolated, so trust them less."
                )
        return warnings
