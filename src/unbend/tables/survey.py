"""The first pass over a table: each column's range or levels, and a bounded sample of rows."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Self

import numpy as np

from unbend.arrays import Floats, Ints
from unbend.columns.clock import Zone
from unbend.columns.column import Column
from unbend.columns.labels import Label
from unbend.columns.table import Chunk

SAMPLE_ROWS = 2**16  # more would slow every search that runs on the sample
PLOTTED = 1000  # more would only blacken a picture

Weigh = Callable[[Chunk], Floats | None]


@dataclass(frozen=True)
class Tally:
    """A column's extremes, each as (value, row), and the weight on each of its levels."""

    lowest: tuple[float, int]
    highest: tuple[float, int]
    n_missing: int
    labels: tuple[Label, ...]
    mass: Floats | None  # the weight on each label, or None if there are over `most` levels
    most: int
    zone: Zone = None

    @classmethod
    def of(cls, column: Column, rows: Ints, weights: Floats | None, most: int) -> Self:
        values, labels = column.values, column.labels
        first = int(values.argmin()) if len(values) else 0  # NaN, if there is any
        if np.isnan(values[first : first + 1]).any():
            present = ~np.isnan(values)
            values, rows = values[present], rows[present]
            weights = None if weights is None else weights[present]
        n_missing = len(column) - len(values)
        if not len(values):
            return cls((np.inf, -1), (-np.inf, -1), n_missing, (), np.zeros(0), most)
        ends = values.argmin() if n_missing else first, values.argmax()
        low, high = ((float(values[at]), int(rows[at])) for at in ends)
        mass = np.bincount(values.astype(np.int64), weights, len(labels)) if labels else np.zeros(0)
        zone: Zone = column.zone or None
        if not zone and column.offsets is not None and column.offsets.any():
            zone = float(column.offsets[~np.isnan(column.values)].min())
        return cls(low, high, n_missing, *_bounded(labels, mass.astype(float), most), most, zone)

    def merge(self, other: Self) -> Self:
        labels, mass = self.labels, None
        if self.mass is not None and other.mass is not None:
            if other.labels is labels:  # as for all the chunks of a table in memory
                mass = self.mass + other.mass
            else:
                index = {label: code for code, label in enumerate(labels)}
                codes = [index.setdefault(label, len(index)) for label in other.labels]
                labels, mass = tuple(index), np.r_[self.mass, np.zeros(len(index) - len(labels))]
                mass[codes] += other.mass
        return type(self)(
            min(self.lowest, other.lowest, key=lambda end: end[0]),
            max(self.highest, other.highest, key=lambda end: end[0]),
            self.n_missing + other.n_missing,
            *_bounded(labels, mass, self.most),
            self.most,
            min((k for k in (self.zone, other.zone) if k is not None), key=_standard, default=None),
        )

    @property
    def ends(self) -> tuple[tuple[float, int], ...]:
        return self.lowest, self.highest

    def is_crowded(self, n_rows: int) -> bool:
        """Whether these may be 64-bit whole numbers, with fewer floats among them than rows."""
        low, high = self.lowest[0], self.highest[0]
        return 2**53 <= abs(high) <= 2**64 and high - low < n_rows * math.ulp(high)

    @cached_property
    def levels(self) -> dict[Label, float] | None:
        """The weight on each level that some row has, or None if there are too many."""
        if self.mass is None:
            return None
        return {self.labels[k]: self.mass[k] for k in np.flatnonzero(self.mass).tolist()}


def _standard(zone: str | float) -> float:
    """Rank a name first, and then the lowest offset, which is that of standard time."""
    return -np.inf if isinstance(zone, str) else zone


def _bounded(
    labels: tuple[Label, ...], mass: Floats | None, most: int
) -> tuple[tuple[Label, ...], Floats | None]:
    return ((), None) if mass is None or np.count_nonzero(mass) > most else (labels, mass)


@dataclass(frozen=True)
class Survey:
    tallies: dict[str, Tally]
    n_rows: int
    mass: float
    pieces: tuple[Chunk, ...]

    @classmethod
    def of(cls, weights_of: Weigh, most: int, wanted: Ints | None, chunk: Chunk) -> Self:
        weights = weights_of(chunk)
        tallies = {k: Tally.of(c, chunk.rows, weights, most) for k, c in chunk.columns.items()}
        mass = len(chunk) if weights is None else float(weights.sum())
        return cls(tallies, len(chunk), mass, (_pick(chunk, wanted),))

    def merge(self, other: Self) -> Self:
        return type(self)(
            {name: tally.merge(other.tallies[name]) for name, tally in self.tallies.items()},
            self.n_rows + other.n_rows,
            self.mass + other.mass,
            self.pieces + other.pieces,
        )

    @cached_property
    def sample(self) -> Chunk:
        return Chunk.stack(self.pieces)


def draw(n_rows: int, size: int, seed: int) -> Ints | None:
    """Draw one row from each of `size` equal runs, so that a sorted file is well covered.

    None stands for every row.
    """
    if n_rows <= size:
        return None
    edges = np.arange(size + 1) * n_rows // size
    return np.random.default_rng(seed).integers(edges[:-1], edges[1:])


@lru_cache(maxsize=1)  # a scan asks again for each pair
def plotted_rows(n_rows: int) -> Ints:
    """Choose the few rows that a result keeps to draw as dots."""
    return np.sort(np.random.default_rng(0).permutation(n_rows)[:PLOTTED])


def _pick(chunk: Chunk, wanted: Ints | None) -> Chunk:
    if wanted is None or not len(chunk):
        return chunk
    wanted = wanted[slice(*np.searchsorted(wanted, [chunk.rows[0], chunk.rows[-1] + 1]))]
    at = np.searchsorted(chunk.rows, wanted)
    return compacted(chunk.take(at[chunk.rows[at] == wanted]))


def compacted(chunk: Chunk) -> Chunk:
    """Drop the labels that no row uses, or a column of identifiers would fill the memory."""
    return Chunk(chunk.rows, {name: _compact(c) for name, c in chunk.columns.items()})


def _compact(column: Column) -> Column:
    if column.kind != "level":
        return column
    used = np.unique(column.values[~np.isnan(column.values)])
    codes = np.where(np.isnan(column.values), np.nan, np.searchsorted(used, column.values))
    return Column("level", codes, tuple(column.labels[int(k)] for k in used))
