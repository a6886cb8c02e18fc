"""The first read of a text file: which lines are rows, and the statistics of each column."""

from collections.abc import Callable, Collection, Iterable, Iterator, Set
from dataclasses import dataclass, field, replace
from functools import cached_property, partial, reduce
from itertools import accumulate, islice
from operator import methodcaller
from typing import Any

import numpy as np

from unbend.arrays import Ints
from unbend.errors import InputError, counted
from unbend.passes.progress import announce
from unbend.reader import totals
from unbend.reader.cells import Block, Cells, RawTable, Reread
from unbend.reader.layout import Layout
from unbend.reader.options import Options
from unbend.reader.spellings import looks_like_value
from unbend.reader.statistics import ColumnStats, merged_by_key

_TAIL = 1000  # rows: enough to show the usual size of a value, against which a total stands out
# Only so many columns are studied unasked, for totals and the decimal mark. Each costs time, and
# any other that is wanted costs another read.
_FIRST_COLUMNS = 128
_AHEAD = 16  # columns studied for each one already asked for: more wastes work, and saves reads


@dataclass(frozen=True)
class BlockReader:
    """A block, with all that is needed to read its rows on any machine."""

    block: Block
    layout: Layout
    options: Options
    of_file: str  # " of <name>" for messages, or empty if there is only one file
    is_last: bool  # whether it ends its file, and so may hold a total
    studied: list[str]  # the columns whose statistics the first read gathers
    n_rows: int = 0
    jumps: tuple[Ints, ...] = ()  # the rows that follow a gap in the lines, and their lines
    reread: Reread | None = None  # as in `Cells`
    plain: frozenset[str] = frozenset()  # the columns that it can read as numbers

    @property
    def kept_as_text(self) -> set[str]:
        """The columns that tell padding from data: the first, and any headed by a number."""
        headed = zip(self.layout.names, self.layout.heading, strict=False)
        return {self.layout.names[0], *(k for k, text in headed if looks_like_value(text))}

    def where(self, line: int) -> str:
        return f"{self.layout.noun} {line}{self.of_file}"

    def place(self, row: int) -> str:
        rows, lines = self.jumps
        at = np.searchsorted(rows, row, "right") - 1
        return self.where(lines[at] + row - rows[at])

    def sifted(self, numbers: Collection[str] = ()) -> tuple[Cells, int, list[int]]:
        """Return the rows, the number of padding lines, and the ragged lines that were skipped."""
        cells = self.block(numbers).skipping(self.options.skip_lines)
        padding = cells.padding(self.layout.heading)
        padding |= self.options.skip_totals and totals.named(cells)
        cells = cells.without(padding).with_constants(self.layout.partition)
        ragged = list(cells.ragged) if self.options.ragged == "skip" else []
        return cells.skipping(ragged), cells.n_blank + int(padding.sum()), ragged

    def cells(self, numbers: Collection[str] = ()) -> Cells:
        """Return the rows. Plain columns in `numbers` may come as floats, at twice the speed."""
        if self.reread is None or not (numbers := self.plain.intersection(numbers)):
            return self.sifted()[0]
        lines = self.jumps[1] + np.arange(self.n_rows)
        return Cells(self.reread(numbers), lines)

    def statistics(self, names: list[str], cells: Cells | None = None) -> dict[str, ColumnStats]:
        cells = self.cells() if cells is None else cells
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
        """The decimal mark, if the first columns settle it."""
        columns = islice(self.columns.values(), _FIRST_COLUMNS)
        fits = {(stats.suits("point"), stats.suits("comma")) for stats in columns}
        marks = ["point" if point else "comma" for point, comma in fits if point != comma]
        return marks[0] if len(marks) == 1 else None

    def statistics(self, names: Collection[str], run: Callable[..., Any]) -> dict[str, ColumnStats]:
        """Return the columns' statistics, reading the file again for any that are lacking."""
        if lacking := [name for name in names if name not in self.columns]:
            # An analysis of all the columns asks for one at a time, and must not read for each.
            rest = [name for name in self.readers[0].layout.names if name not in self.columns]
            ahead = rest[: _AHEAD * (len(self.columns) - _FIRST_COLUMNS)]
            task = methodcaller("statistics", [*dict.fromkeys(lacking + ahead)])
            added: dict[str, ColumnStats] = reduce(merged_by_key, run(task, self.readers))
            self.columns.update(added)
        return {name: self.columns[name] for name in names}

    def merge(self, other: "Profile") -> "Profile":
        return Profile(
            self.readers + other.readers,
            merged_by_key(self.columns, other.columns),
            self.n_padding + other.n_padding,
            self.ragged + other.ragged,
            self.warnings + other.warnings,
        )


def profile_of(files: list[RawTable], options: Options, run: Callable[..., Any]) -> Profile:
    readers, studied = [], files[0].names[:_FIRST_COLUMNS]
    for table in files:
        of_file = f" of {table.name}" if len(files) > 1 else ""
        blocks = table.blocks()
        for k, block in enumerate(blocks, 1):
            is_last = k == len(blocks)
            readers.append(BlockReader(block, table.layout, options, of_file, is_last, studied))
    total, file = Profile(), Profile()
    announce("Reading", 0)
    for done, (profile, foot) in enumerate(_block_profiles(readers, run), 1):
        announce("Reading", done / len(readers))
        if foot is None:
            file = file.merge(profile)
        else:
            total, file = total.merge(_file_profile(file, profile, foot)), Profile()
    if not total.ragged:
        return total
    warning = f"Left out {counted(len(total.ragged), 'ragged row')}, first at {total.ragged[0]}."
    return replace(total, warnings=[*total.warnings, warning])


def _block_profiles(
    readers: list[BlockReader], run: Callable[..., Any]
) -> Iterator[tuple[Profile, Cells | None]]:
    """Profile each block. Columns with decimals in the first are read as floats in the rest."""
    (first,) = run(_block_profile, readers[:1])
    yield first
    decimals = {name for name, stats in first[0].columns.items() if stats.is_decimal}
    yield from run(partial(_block_profile, numbers=decimals), readers[1:])


def _block_profile(
    reader: BlockReader, numbers: Set[str] = frozenset()
) -> tuple[Profile, Cells | None]:
    """Profile a block. If it ends its file, also return its last rows as text, to find totals."""
    is_last, kept = reader.is_last, reader.options.keep_lines
    cells, n_padding, ragged = reader.sifted(() if is_last else numbers - reader.kept_as_text)
    footer = totals.labelled(cells, kept, reader.where) if is_last else {}
    cells, width = cells.skipping(footer), len(reader.layout.names)
    for line, count in cells.ragged.items():
        if count > width or reader.options.ragged != "fill":
            fill = ", or --ragged fill to take the last cells as missing" if count < width else ""
            raise InputError(
                f"There is a ragged row at {reader.where(line)}: it has {counted(count, 'cell')}, "
                f"and the table has {counted(width, 'column')}. Correct it, or give --ragged skip"
                f"{fill}."
            )
    rows = np.flatnonzero(np.diff(cells.lines, prepend=-1) != 1)
    reader = replace(reader.skipping(footer), n_rows=len(cells), jumps=(rows, cells.lines[rows]))
    columns = reader.statistics(reader.studied, cells)
    plain = frozenset(name for name, stats in columns.items() if stats.is_plain)
    reader = replace(reader, reread=cells.reread, plain=plain)
    places = [reader.where(line) for line in ragged]
    tail = Cells(cells.frame.tail(_TAIL), cells.lines[-_TAIL:]) if is_last else None
    return Profile([reader], columns, n_padding, places, [*footer.values()]), tail


def _file_profile(before: Profile, last: Profile, foot: Cells) -> Profile:
    """Add a file's last block to its profile, leaving out a last row that is surely a total."""
    whole, (reader,) = before.merge(last), last.readers
    kept, line = reader.options.keep_lines, int(foot.lines[-1:].sum())
    if line not in kept and totals.ends_with_sums(foot, whole.columns, reader.where):
        warning = (
            f"Left out {reader.where(line)} as a total row: it holds the sums of the rows above. "
            f"If it is data, give --keep-lines {line}."
        )
        shorter = _block_profile(replace(reader.skipping([line]), is_last=False))[0]
        whole = before.merge(replace(shorter, warnings=[*last.warnings, warning]))
    if not kept:
        totals.check_others(whole.columns)
    return whole
