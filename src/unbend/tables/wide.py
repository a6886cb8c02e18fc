"""A table with a column for each curve, as a long one with a row for each reading."""

from collections.abc import Mapping, Sequence

import numpy as np

from unbend.columns.column import Column, Kind
from unbend.columns.labels import Label
from unbend.columns.reading import Reading
from unbend.columns.table import Frame, Table
from unbend.tables.source import Source


class Stacked(Frame):
    """`by` holds each reading's old column, and `target` its value. The `others` are repeated."""

    def __init__(self, wide: Table, curves: Sequence[str], others: Sequence[str]) -> None:
        self.wide, self.curves = wide, tuple(curves)
        self.kinds: dict[str, Kind] = {k: wide.kind(k) for k in others} | dict.fromkeys(
            curves, "number"
        )
        rows, count = Source(wide, self.kinds).gathered(), wide.n_rows
        self.by, self.target = (_free(name, others) for name in ("curve", "response"))
        self.columns = {k: rows[k].take(np.tile(np.arange(count), len(curves))) for k in others}
        self.columns[self.by] = Column(
            "level", np.repeat(np.arange(len(curves)) + 0.0, count), self.curves
        )
        self.columns[self.target] = Column(
            "number", np.concatenate([rows[k].values for k in curves])
        )
        super().__init__(self.columns, count * len(curves))

    def column(self, name: str, kind: Kind | None = None) -> Column:
        return self.columns[name].as_kind(kind, name)

    def order(self, name: str) -> tuple[Label, ...]:
        return self.curves if name == self.by else ()

    def place(self, row: int) -> str:
        curve, row = divmod(row, self.wide.n_rows)
        return f"{self.wide.place(row)}, in {self.curves[curve]!r}"

    def notes(self, kinds: Mapping[str, Kind]) -> list[str]:
        return self.wide.notes(self.kinds)

    def reading(self, kinds: Mapping[str, Kind]) -> Reading:
        return self.wide.reading(self.kinds)


def _free(name: str, taken: Sequence[str]) -> str:
    while name in taken:
        name += "_"
    return name
