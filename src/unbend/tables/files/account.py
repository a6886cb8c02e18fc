"""The first read of a text file: which lines are rows, and a census of each column."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from unbend.arrays import Ints
from unbend.errors import InputError, counted
from unbend.passes.progress import tracked
from unbend.tables.files import totals
from unbend.tables.files.census import Census
from unbend.tables.files.grid import Block, Cells, Grid
from unbend.tables.files.layout import Layout
from unbend.tables.files.options import Options

Censuses = dict[str, Census]


@dataclass(frozen=True)
class Piece:
    """A block, with all that is needed to read its rows on any machine."""

    block: Block
    layout: Layout
    options: Options
    noun: str
    of_file: str  # empty where there is only one
    n_rows: int = 0
    jumps: Ints | None = None  # the rows at which lines stop following on, and their lines

    def where(self, line: int) -> str:
        return f"{self.noun} {line}{self.of_file}"

    def place(self, row: int) -> str:
        assert self.jumps is not None
        rows, lines = self.jumps
        at = np.searchsorted(rows, row, "right") - 1
        return self.where(lines[at] + row - rows[at])

    def sifted(self) -> tuple[Cells, int, list[int]]:
        """The rows; how many lines were padding; and the ragged lines that were skipped."""
        cells = self.block(self.layout.names).skipping(self.options.skip_lines)
        padding = cells.padding(self.layout.heading)
        cells = cells.without(padding)
        ragged = list(cells.ragged) if self.options.ragged == "skip" else []
        return cells.skipping(ragged), int(padding.sum()), ragged

    def cells(self) -> Cells:
        if len(cells := self.sifted()[0]) != self.n_rows:
            raise InputError(f"The lines{self.of_file} changed while they were read. Run it again.")
        return cells

    def skipping(self, lines: Iterable[int]) -> "Piece":
        skipped = *self.options.skip_lines, *lines
        return replace(self, options=replace(self.options, skip_lines=skipped))


@dataclass
class Account:
    pieces: list[Piece] = field(default_factory=list)
    censuses: Censuses = field(default_factory=dict)
    n_padding: int = 0
    ragged: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def merge(self, other: "Account") -> "Account":
        both = {k: v.merge(other.censuses[k]) for k, v in self.censuses.items()}
        return Account(
            self.pieces + other.pieces,
            both or other.censuses,
            self.n_padding + other.n_padding,
            self.ragged + other.ragged,
            self.warnings + other.warnings,
        )


def take_account(grids: list[Grid], options: Options, run: Callable[..., Iterator[Any]]) -> Account:
    work = []
    for grid in grids:
        of_file, blocks = f" of {grid.name}" * (len(grids) > 1), grid.blocks()
        pieces = (Piece(block, grid.layout, options, grid.noun, of_file) for block in blocks)
        work += [(piece, k == len(blocks)) for k, piece in enumerate(pieces, 1)]
    total, file = Account(), Account()
    for more, foot in tracked("Reading", run(_account, work), len(work)):
        if foot is None:
            file = file.merge(more)
        else:
            total, file = total.merge(_finished(file, more, foot)), Account()
    if total.ragged:
        total.warnings.append(
            f"Left out {counted(len(total.ragged), 'ragged row')}, first at {total.ragged[0]}."
        )
    return total


def _account(work: tuple[Piece, bool]) -> tuple[Account, Cells | None]:
    """For a file's last block, its last rows too."""
    piece, is_last = work
    cells, n_padding, skipped = piece.sifted()
    foot = totals.labelled(cells, piece.options.keep_lines, piece.where) if is_last else {}
    cells, width = cells.skipping(foot), len(piece.layout.names)
    for line, count in cells.ragged.items():
        if count > width or piece.options.ragged != "fill":
            raise InputError(
                f"There is a ragged row at {piece.where(line)}: it has {counted(count, 'cell')}, "
                f"and the table has {counted(width, 'column')}. Correct it, or give --ragged skip"
                f"{', or --ragged fill to take the last cells as missing' * (count < width)}."
            )
    place = partial(_place, piece, cells.lines)
    censuses = {column.name: Census.of(column, piece.options.na, place) for column in cells.frame}
    jumps = np.flatnonzero(np.diff(cells.lines, prepend=-1) != 1)
    piece = replace(
        piece.skipping(foot), n_rows=len(cells), jumps=np.array([jumps, cells.lines[jumps]])
    )
    found = Account([piece], censuses, n_padding, [*map(piece.where, skipped)], [*foot.values()])
    return found, Cells(cells.frame.tail(1000), cells.lines[-1000:]) if is_last else None


def _place(piece: Piece, lines: Ints, row: int) -> str:
    return piece.where(lines[row])


def _finished(before: Account, last: Account, foot: Cells) -> Account:
    """The account of a whole file, without an unlabelled total."""
    whole, (piece,) = before.merge(last), last.pieces
    told: list[str] = []
    if len(foot) and foot.lines[-1] not in piece.options.keep_lines:
        sure, told = totals.unlabelled(foot, whole.censuses, piece.where)
        if sure:
            again = _account((piece.skipping([int(foot.lines[-1])]), False))[0]
            whole = before.merge(replace(again, warnings=last.warnings))
    if not piece.options.keep_lines:
        told = told or totals.elsewhere(whole.censuses)
    return replace(whole, warnings=whole.warnings + told)
