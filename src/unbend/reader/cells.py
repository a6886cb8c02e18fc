"""One file or worksheet as rows of text cells, a block at a time."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import polars as pl

from unbend.arrays import Bools, Ints
from unbend.reader.header import Row
from unbend.reader.layout import Layout


@dataclass(frozen=True)
class Cells:
    frame: pl.DataFrame
    lines: Ints
    ragged: dict[int, int] = field(default_factory=dict)  # a line, and how many cells it has
    n_blank: int = 0  # lines that were left out unread
    # Where each line is one row and no more: this reads them again, with some as numbers.
    again: Callable[[list[str], Collection[str]], pl.DataFrame] | None = None

    @classmethod
    def of_rows(cls, rows: Iterable[Row], names: list[str]) -> Self:
        width, lines, flat, ragged = len(names), [], list[str](), {}
        for line, cells in rows:
            if len(cells) < width or "".join(cells[width:]).strip():
                ragged[line] = len(cells)
            lines.append(line)
            flat += cells if len(cells) == width else (cells + [""] * width)[:width]
        columns = (pl.Series(name, flat[k::width], pl.String) for k, name in enumerate(names))
        return cls(pl.DataFrame([*columns]), np.array(lines, np.int64), ragged)

    @classmethod
    def of_frame(cls, frame: pl.DataFrame, first_line: int, names: list[str]) -> Self:
        """From a row for each line. A row that fills a column past the names is ragged."""
        lines, ragged = first_line + np.arange(len(frame)), dict[int, int]()
        for count, spare in enumerate(frame.get_columns()[len(names) :], len(names) + 1):
            filled = (_trimmed(spare) != "").to_numpy()
            ragged |= dict.fromkeys(lines[filled].tolist(), count)
        return cls(pl.DataFrame(dict(zip(names, frame, strict=False))), lines, ragged)

    def __len__(self) -> int:
        return len(self.lines)

    def column(self, name: str) -> pl.Series:
        """It has no name, since Polars would take one such as ^x$ for a pattern."""
        return self.frame.get_column(name).alias("")

    def without(self, unwanted: Bools) -> Self:
        if not unwanted.any():
            return self
        gone = set(self.lines[unwanted].tolist())
        ragged = {line: count for line, count in self.ragged.items() if line not in gone}
        frame = self.frame.filter(pl.Series(~unwanted))
        return replace(self, frame=frame, lines=self.lines[~unwanted], ragged=ragged, again=None)

    def skipping(self, lines: Collection[int]) -> Self:
        return self.without(np.isin(self.lines, list(lines))) if lines else self

    def padding(self, heading: list[str]) -> Bools:
        """The rows that hold no data: blanks, comments, and the header again."""
        columns = self.frame.get_columns()
        first = _trimmed(columns[0])
        short = np.isin(self.lines, list(self.ragged))
        comments = first.str.starts_with("#").to_numpy() & short if self.ragged else short
        found = comments | _equal(columns, first, [""] * len(columns))
        return found | _equal(columns, first, heading) if len(heading) > 1 else found


def _trimmed(cells: pl.Series) -> pl.Series:
    return cells.alias("").fill_null("").str.strip_chars()


def _equal(columns: list[pl.Series], first: pl.Series, wanted: list[str]) -> Bools:
    """Which rows are these cells. Most fail early, so each look takes twice as many columns."""
    found, done = (first == wanted[0]).to_numpy(writable=True), 1
    while found.any() and (texts := wanted[done : 2 * done]):
        rows = pl.Series(found)
        some = columns[done : done + len(texts)]
        cells = pl.concat(column.filter(rows).cast(pl.String) for column in some)
        same = _trimmed(cells) == pl.Series(texts).gather(np.arange(len(cells)) // found.sum())
        found[found] = same.to_numpy().reshape(len(texts), -1).all(axis=0)
        done *= 2
    return found


# Reads its cells under the given names. A column among the second names may come as floats, if each
# of its cells is empty or a plain number. It pickles, so that a worker can be handed it.
Block = Callable[[list[str], Collection[str]], Cells]


@dataclass(frozen=True)
class RawTable:
    name: str
    layout: Layout
    blocks: Callable[[], Sequence[Block]]  # finding them may take a read of the whole file
    sep: str | None = None  # None for a worksheet

    @property
    def names(self) -> list[str]:
        return self.layout.names
