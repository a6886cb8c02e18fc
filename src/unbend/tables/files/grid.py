"""One file or worksheet as rows of text cells, a block at a time."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import polars as pl

from unbend.arrays import Bools, Ints
from unbend.tables.files.layout import Layout, Row


@dataclass(frozen=True)
class Cells:
    frame: pl.DataFrame
    lines: Ints
    ragged: dict[int, int] = field(default_factory=dict)  # a line, and how many cells it has

    @classmethod
    def of(cls, rows: Iterable[Row], names: list[str]) -> Self:
        width, lines, full, ragged = len(names), [], [], {}
        for line, cells in rows:
            if len(cells) != width:
                if len(cells) < width or "".join(cells[width:]).strip():
                    ragged[line] = len(cells)
                cells = (cells + [""] * width)[:width]  # noqa: PLW2901
            lines.append(line)
            full.append(cells)
        columns = zip(*full, strict=True) if full else [()] * width
        frame = pl.DataFrame(
            dict(zip(names, columns, strict=True)), dict.fromkeys(names, pl.String)
        )
        return cls(frame, np.array(lines, np.int64), ragged)

    def __len__(self) -> int:
        return len(self.lines)

    def without(self, unwanted: Bools) -> Self:
        if not unwanted.any():
            return self
        gone = set(self.lines[unwanted].tolist())
        ragged = {line: count for line, count in self.ragged.items() if line not in gone}
        frame = self.frame.filter(pl.Series(~unwanted))
        return replace(self, frame=frame, lines=self.lines[~unwanted], ragged=ragged)

    def skipping(self, lines: Collection[int]) -> Self:
        return self.without(np.isin(self.lines, list(lines))) if lines else self

    def padding(self, heading: list[str]) -> Bools:
        """The rows that hold no data: blanks, comments, and the header again."""
        columns = self.frame.get_columns()
        first = columns[0].fill_null("").str.strip_chars()
        short = np.isin(self.lines, list(self.ragged))
        comments = first.str.starts_with("#").to_numpy() & short if self.ragged else short
        found = comments | _equal(columns, first, [""] * len(columns))
        return found | _equal(columns, first, heading) if len(heading) > 1 else found


def _equal(columns: list[pl.Series], first: pl.Series, wanted: list[str]) -> Bools:
    """Which rows are these cells. Most fail at the first cell, and need no second look."""
    rows = np.flatnonzero((first == wanted[0]).to_numpy())
    for column, text in zip(columns[1:], wanted[1:], strict=False):
        if len(rows):
            rows = rows[(column.gather(rows).fill_null("").str.strip_chars() == text).to_numpy()]
    found = np.zeros(len(first), bool)
    found[rows] = True
    return found


# Reads its cells under the given names. It pickles, so that a worker can be handed it.
Block = Callable[[list[str]], Cells]


@dataclass(frozen=True)
class Grid:
    name: str
    layout: Layout
    blocks: Callable[[], Sequence[Block]]  # finding them may take a read of the whole file
    sep: str | None = None  # None for a worksheet

    @property
    def noun(self) -> str:
        return "row" if self.sep is None else "line"
