"""The first read of a text file: which lines are rows, and the statistics of each column."""

from collections.abc import Callable, Collection, Iterable, Iterator, Set
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import accumulate
from typing import Any

import numpy as np

from unbend.arrays import Ints
from unbend.errors import InputError, counted
from unbend.passes.progress import announce
from unbend.reader import totals
from unbend.reader.cells import Block, Cells, RawTable
from unbend.reader.layout import Layout
from unbend.reader.options import Options
from unbend.reader.spellings import looks_like_value
from unbend.reader.statistics import ColumnStats

_TAIL = 1000  # rows: enough to show the usual size of a value, against which a total stands out
# Only so many columns are studied unasked, for totals and the decimal mark. Each costs time, and
# any other that is wanted costs another read.
_FIRST_COLUMNS = 128


@dataclass(frozen=True)
class BlockReader:
    """A block, with all that is needed to read its rows on any machine."""

    block: Block
    layout: Layout
    options: Options
    of_file: str  # empty where there is only one
    is_last: bool  # in its file, and so where a total may be
    studied: list[str]  # the columns whose statistics the first read gathers
    n_rows: int = 0
    jumps: tuple[Ints, ...] = ()  # the rows at which lines stop following on, and their lines
    again: Callable[[list[str], Collection[str]], Any] | None = None  # as in `Cells`
    plain: frozenset[str] = frozenset()  # the columns that it can read as numbers

    @property
    def telling(self) -> set[str]:
        """The columns whose text tells padding from data: the first, and any headed by a number."""
        headed = zip(self.layout.names, self.layout.heading, strict=False)
        return {self.layout.names[0], *(k for k, text in headed if looks_like_value(text))}

    def where(self, line: int) -> str:
        return f"{self.layout.noun} {line}{self.of_file}"

    def place(self, row: int) -> str:
        rows, lines = self.jumps
        at = np.searchsorted(rows, row, "right") - 1
        return self.where(lines[at] + row - rows[at])

    def sifted(self, numbers: Collection[str] = ()) -> tuple[Cells, int, list[int]]:
        """The rows; how many lines were padding; and the ragged lines that were skipped."""
        cells = self.block(self.layout.names, numbers).skipping(self.options.skip_lines)
        padding = cells.padding(self.layout.heading)
        cells = cells.without(padding)
        ragged = list(cells.ragged) if self.options.ragged == "skip" else []
        return cells.skipping(ragged), cells.n_blank + int(padding.sum()), ragged

    def cells(self, numbers: Collection[str] = ()) -> Cells:
        """Those of the `numbers` that are plain may come as floats, which is twice as quick."""
        if self.again is None or not (numbers := self.plain.intersection(numbers)):
            return self.sifted()[0]
        return Cells(self.again(self.layout.names, numbers), self.jumps[1] + np.arange(self.n_rows))

    def statistics(self, cells: Cells, names: Iterable[str]) -> dict[str, ColumnStats]:
        return {k: ColumnStats.of(cells.column(k), self.options.na, self.place) for k in names}

    def skipping(self, lines: Iterable[int]) -> "BlockReader":
        skipped = *self.options.skip_lines, *lines
        return replace(self, options=replace(self.options, skip_lines=skipped))


@dataclass(frozen=True)
class Profile:
    readers: list[BlockReader] = field(default_factory=list)
    columns: dict[str, ColumnStats] = field(default_factory=dict)
    n_padding: int = 0
    ragged: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @cached_property
    def firsts(self) -> list[int]:
        """The first row of each block, and then the number of rows."""
        return [0, *accumulate(reader.n_rows for reader in self.readers)]

    @cached_property
    def decimal(self) -> str | None:
        """The decimal mark that the columns leave no doubt of."""
        fits = {(stats.suits("point"), stats.suits("comma")) for stats in self.columns.values()}
        sure = ["point" if point else "comma" for point, comma in fits if point != comma]
        return sure[0] if len(sure) == 1 else None

    def merge(self, other: "Profile") -> "Profile":
        both = {k: v.merge(other.columns[k]) for k, v in self.columns.items()}
        return Profile(
            self.readers + other.readers,
            both or other.columns,
            self.n_padding + other.n_padding,
            self.ragged + other.ragged,
            self.warnings + other.warnings,
        )


def profile_of(files: list[RawTable], options: Options, run: Callable[..., Any]) -> Profile:
    work, studied = [], files[0].names[:_FIRST_COLUMNS]
    for table in files:
        of_file, blocks = f" of {table.name}" * (len(files) > 1), table.blocks()
        for k, block in enumerate(blocks, 1):
            work.append(
                BlockReader(block, table.layout, options, of_file, k == len(blocks), studied)
            )
    total, file = Profile(), Profile()
    announce("Reading", 0)
    for done, (more, foot) in enumerate(_each_profile(work, run), 1):
        announce("Reading", done / len(work))
        if foot is None:
            file = file.merge(more)
        else:
            total, file = total.merge(_finished(file, more, foot)), Profile()
    if not total.ragged:
        return total
    told = f"Left out {counted(len(total.ragged), 'ragged row')}, first at {total.ragged[0]}."
    return replace(total, warnings=[*total.warnings, told])


def statistics_of(
    profile: Profile, names: list[str], run: Callable[..., Any]
) -> dict[str, ColumnStats]:
    """Another read, for columns that the profile lacks."""
    found = dict.fromkeys(names, ColumnStats())
    for more in run(partial(_statistics, names), profile.readers):
        found = {name: stats.merge(more[name]) for name, stats in found.items()}
    return found


def _statistics(names: list[str], reader: BlockReader) -> dict[str, ColumnStats]:
    return reader.statistics(reader.cells(), names)


def _each_profile(
    work: list[BlockReader], run: Callable[..., Any]
) -> Iterator[tuple[Profile, Cells | None]]:
    """Once the first block shows that a column holds decimals, only its values are needed."""
    (first,) = run(_profiled, work[:1])
    yield first
    decimals = {name for name, stats in first[0].columns.items() if stats.is_decimal}
    yield from run(partial(_profiled, numbers=decimals), work[1:])


def _profiled(reader: BlockReader, numbers: Set[str] = frozenset()) -> tuple[Profile, Cells | None]:
    """For a file's last block, its last rows too. They are searched as text for totals."""
    cells, n_padding, skipped = reader.sifted(() if reader.is_last else numbers - reader.telling)
    foot = totals.labelled(cells, reader.options.keep_lines, reader.where) if reader.is_last else {}
    cells, width = cells.skipping(foot), len(reader.layout.names)
    for line, count in cells.ragged.items():
        if count > width or reader.options.ragged != "fill":
            raise InputError(
                f"There is a ragged row at {reader.where(line)}: it has {counted(count, 'cell')}, "
                f"and the table has {counted(width, 'column')}. Correct it, or give --ragged skip"
                f"{', or --ragged fill to take the last cells as missing' * (count < width)}."
            )
    rows = np.flatnonzero(np.diff(cells.lines, prepend=-1) != 1)
    reader = replace(reader.skipping(foot), n_rows=len(cells), jumps=(rows, cells.lines[rows]))
    columns = reader.statistics(cells, reader.studied)
    plain = frozenset(name for name, own in columns.items() if own.is_plain)
    reader = replace(reader, again=cells.again, plain=plain)
    found = Profile([reader], columns, n_padding, [*map(reader.where, skipped)], [*foot.values()])
    return found, Cells(cells.frame.tail(_TAIL), cells.lines[-_TAIL:]) if reader.is_last else None


def _finished(before: Profile, last: Profile, foot: Cells) -> Profile:
    """The profile of a whole file, without an unlabelled total."""
    whole, (reader,) = before.merge(last), last.readers
    told: list[str] = []
    if len(foot) and foot.lines[-1] not in reader.options.keep_lines:
        sure, told = totals.unlabelled(foot, whole.columns, reader.where)
        if sure:
            again, _ = _profiled(replace(reader.skipping([int(foot.lines[-1])]), is_last=False))
            whole = before.merge(replace(again, warnings=last.warnings))
    if not reader.options.keep_lines:
        told = told or totals.elsewhere(whole.columns)
    return replace(whole, warnings=whole.warnings + told)
