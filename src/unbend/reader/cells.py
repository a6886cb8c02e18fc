"""One file or worksheet as rows of text cells, a block at a time."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import polars as pl

from unbend.arrays import Bools, Ints
from unbend.reader.header import Row
from unbend.reader.layout import Layout, Partition

Reread = Callable[[Collection[str]], pl.DataFrame]


@dataclass(frozen=True)
class Cells:
    frame: pl.DataFrame
    lines: Ints
    ragged: dict[int, int] = field(default_factory=dict)  # each ragged line's number of cells
    n_blank: int = 0  # lines that were left out unread
    # If each line is exactly one row, this reads them again, with the given columns as numbers.
    reread: Reread | None = None

    @classmethod
    def of_rows(cls, rows: Iterable[Row], names: list[str]) -> Self:
        width = len(names)
        lines, flat, ragged = [], list[str](), {}
        for line, cells in rows:
            if len(cells) < width or "".join(cells[width:]).strip():
                ragged[line] = len(cells)
            lines.append(line)
            flat += cells if len(cells) == width else (cells + [""] * width)[:width]
        columns = (pl.Series(name, flat[k::width], pl.String) for k, name in enumerate(names))
        return cls(pl.DataFrame([*columns]), np.array(lines, np.int64), ragged)

    @classmethod
    def of_frame(cls, frame: pl.DataFrame, first_line: int, names: list[str]) -> Self:
        """Take a frame with a row for each line. A row that fills a spare column is ragged."""
        lines, ragged = first_line + np.arange(len(frame)), dict[int, int]()
        for count, spare in enumerate(frame.get_columns()[len(names) :], len(names) + 1):
            filled = (_trimmed(spare) != "").to_numpy()
            ragged |= dict.fromkeys(lines[filled].tolist(), count)
        return cls(pl.DataFrame(dict(zip(names, frame, strict=False))), lines, ragged)

    def __len__(self) -> int:
        return len(self.lines)

    def column(self, name: str) -> pl.Series:
        """Return the column unnamed, since Polars would take a name like ^x$ for a pattern."""
        return self.frame.get_column(name).alias("")

    def without(self, unwanted: Bools) -> Self:
        if not unwanted.any():
            return self
        gone = set(self.lines[unwanted].tolist())
        ragged = {line: count for line, count in self.ragged.items() if line not in gone}
        frame = self.frame.filter(pl.Series(~unwanted))
        return replace(self, frame=frame, lines=self.lines[~unwanted], ragged=ragged, reread=None)

    def skipping(self, lines: Collection[int]) -> Self:
        return self.without(np.isin(self.lines, list(lines))) if lines else self

    def with_constants(self, constants: Partition) -> Self:
        """Add columns that have the same text in every row."""
        if not constants:
            return self
        columns = [pl.lit(text, pl.String).alias(name) for name, text in constants.items()]
        ragged = {line: count + len(constants) for line, count in self.ragged.items()}
        return replace(self, frame=self.frame.with_columns(columns), ragged=ragged, reread=None)

    def padding(self, heading: list[str]) -> Bools:
        """Mark the rows that hold no data: blanks, comments and repeats of the header."""
        columns = self.frame.get_columns()
        first = _trimmed(columns[0])
        padding = _rows_equal(columns, first, [""] * len(columns))
        if self.ragged:
            padding |= first.str.starts_with("#").to_numpy() & np.isin(self.lines, [*self.ragged])
        if len(heading) > 1:
            padding |= _rows_equal(columns, first, heading)
        return padding


def _trimmed(cells: pl.Series) -> pl.Series:
    return cells.alias("").fill_null("").str.strip_chars()


def _rows_equal(columns: list[pl.Series], first: pl.Series, wanted: list[str]) -> Bools:
    """Mark the rows equal to `wanted`. Most differ early, so each step doubles the columns."""
    equal, done = (first == wanted[0]).to_numpy(writable=True), 1
    while equal.any() and (texts := wanted[done : 2 * done]):
        rows = pl.Series(equal)
        batch = columns[done : done + len(texts)]
        cells = pl.concat(column.filter(rows).cast(pl.String) for column in batch)
        same = _trimmed(cells) == pl.Series(texts).gather(np.arange(len(cells)) // equal.sum())
        equal[equal] = same.to_numpy().reshape(len(texts), -1).all(axis=0)
        done *= 2
    return equal


# A block is called with the names of the columns that may come as floats, if each of their cells is
# empty or a plain number. It pickles, so that it can be sent to a worker.
Block = Callable[[Collection[str]], Cells]


@dataclass(frozen=True)
class RawTable:
    name: str
    layout: Layout
    blocks: Callable[[], Sequence[Block]]  # finding them may take a read of the whole file
    sep: str | None = None  # None for a worksheet

    @property
    def names(self) -> list[str]:
        return self.layout.names

    def with_partition(self, partition: Partition) -> Self:
        """Add the partition's columns, except any that the file already has."""
        added = {name: text for name, text in partition.items() if name not in self.names}
        layout = replace(self.layout, names=[*self.names, *added], partition=added)
        return replace(self, layout=layout)
