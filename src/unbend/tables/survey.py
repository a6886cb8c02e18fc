"""The first pass over a table: each column's range or levels, and a bounded sample of rows."""

from collections import Counter
from dataclasses import dataclass
from typing import Self

import numpy as np

from unbend.arrays import Floats, Ints
from unbend.tables.column import Column, Label
from unbend.tables.table import Chunk

SAMPLE_ROWS = 2**16


@dataclass(frozen=True)
class Tally:
    """One column over all rows. An end is (value, row). `levels` is None once past `most`."""

    lowest: tuple[float, int]
    highest: tuple[float, int]
    n_missing: int
    levels: Counter[Label] | None
    most: int

    @classmethod
    def of(cls, column: Column, rows: Ints, weights: Floats | None, most: int) -> Self:
        values, levels = column.values, Counter[Label]()
        if n_missing := int(np.count_nonzero(np.isnan(values))):
            present = ~np.isnan(values)
            values, rows = values[present], rows[present]
            weights = None if weights is None else weights[present]
        if not len(values):
            return cls((np.inf, -1), (-np.inf, -1), n_missing, levels, most)
        if column.kind == "level":
            mass = np.bincount(values.astype(np.int64), weights)
            levels.update({column.labels[k]: mass[k] for k in np.flatnonzero(mass)[: most + 1]})
        low, high = (
            (float(values[at]), int(rows[at])) for at in (values.argmin(), values.argmax())
        )
        return cls(low, high, n_missing, levels if len(levels) <= most else None, most)

    def merge(self, other: Self) -> Self:
        levels = None if self.levels is None or other.levels is None else self.levels + other.levels
        return type(self)(
            min(self.lowest, other.lowest, key=lambda end: end[0]),
            max(self.highest, other.highest, key=lambda end: end[0]),
            self.n_missing + other.n_missing,
            levels if len(levels or ()) <= self.most else None,
            self.most,
        )


@dataclass(frozen=True)
class Survey:
    tallies: dict[str, Tally]
    n_rows: int
    mass: float
    fractional: bool  # whether any weight is not a whole number
    pieces: tuple[Chunk, ...]

    @classmethod
    def of(cls, chunk: Chunk, weights: Floats | None, wanted: Ints | None, most: int) -> Self:
        tallies = {k: Tally.of(c, chunk.rows, weights, most) for k, c in chunk.columns.items()}
        mass = len(chunk) if weights is None else float(weights.sum())
        fractional = weights is not None and bool(np.any(weights % 1))
        return cls(tallies, len(chunk), mass, fractional, (_pick(chunk, wanted),))

    def merge(self, other: Self) -> Self:
        return type(self)(
            {name: tally.merge(other.tallies[name]) for name, tally in self.tallies.items()},
            self.n_rows + other.n_rows,
            self.mass + other.mass,
            self.fractional or other.fractional,
            self.pieces + other.pieces,
        )

    @property
    def sample(self) -> Chunk:
        return Chunk.stack(self.pieces)


def draw(n_rows: int, size: int, seed: int) -> Ints | None:
    """One row at random from each of `size` equal runs, so that a sorted file is well covered.

    None stands for every row.
    """
    if n_rows <= size:
        return None
    edges = np.arange(size + 1) * n_rows // size
    return np.random.default_rng(seed).integers(edges[:-1], edges[1:])


def _pick(chunk: Chunk, wanted: Ints | None) -> Chunk:
    if wanted is None or not len(chunk):
        return chunk
    wanted = wanted[slice(*np.searchsorted(wanted, [chunk.rows[0], chunk.rows[-1] + 1]))]
    at = np.searchsorted(chunk.rows, wanted)
    picked = chunk.take(at[chunk.rows[at] == wanted])
    return Chunk(picked.rows, {name: _compact(c) for name, c in picked.columns.items()})


def _compact(column: Column) -> Column:
    """Drop the labels that no row uses, or a column of identifiers would fill the memory."""
    if column.kind != "level":
        return column
    used = np.unique(column.values[~np.isnan(column.values)])
    codes = np.where(np.isnan(column.values), np.nan, np.searchsorted(used, column.values))
    return Column("level", codes, tuple(column.labels[int(k)] for k in used))
