"""Pairs of columns as tables of counts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from unbend.arrays import Floats, Ints
from unbend.bases.quantiles import distinct
from unbend.bases.ranks import FEWEST_LEVEL_ROWS, Bins
from unbend.moments.counts import LARGEST_DENSE, Codes, Tables, bin_codes, cross
from unbend.passes.threads import in_order
from unbend.solve.sides import Counts, Scale
from unbend.tables.source import Screen, Source
from unbend.tables.table import Chunk
from unbend.tables.variable import Variable

SAMPLE_ROWS = 2**18  # that set the bins


@dataclass(frozen=True, eq=False)
class Axis:
    """A column as one side of a table: its levels, or else its bins."""

    variable: Variable
    bins: Bins | None = None

    @classmethod
    def of(cls, variable: Variable, sample: Floats, weights: Floats | None) -> Self:
        if variable.kind == "level":
            return cls(replace(variable, labels=tuple(k for k in variable.labels if k is not None)))
        return cls(variable, Bins.of(*distinct(sample, weights, (variable.low, variable.high))))

    @property
    def name(self) -> str:
        return self.variable.name

    @property
    def scale(self) -> Scale:
        return "levels" if self.bins is None else "steps" if self.bins.discrete else "bins"

    @property
    def points(self) -> Floats:
        """A value for each row of the table, as the variable encodes it."""
        return (
            np.arange(float(len(self.variable.labels))) if self.bins is None else self.bins.middles
        )

    def codes(self, x: Floats) -> Codes:
        """Each encoded value's row. One past the last stands for a missing or unknown value."""
        if self.bins is None:
            return np.where(x < 0, len(self.variable.labels), x).astype(np.uint32)
        return bin_codes(np.array(x), self.bins.lows)

    def take(self, rows: Ints) -> Self:
        if self.bins is None:
            labels = tuple(self.variable.labels[k] for k in rows.tolist())
            return replace(self, variable=replace(self.variable, labels=labels))
        bins = replace(self.bins, lows=self.bins.lows[rows], middles=self.bins.middles[rows])
        return replace(self, bins=bins)

    def rare(self, counts: Floats) -> Any:
        """Which rows of the table are too thin to trust. Bins are so only beside a heavy tie."""
        thin = counts < FEWEST_LEVEL_ROWS
        return (
            thin & (counts < np.median(counts) / 4) if self.scale == "bins" and thin.any() else thin
        )


@dataclass(frozen=True)
class Crosstab:
    x: Axis
    y: Axis
    counts: Counts

    @property
    def scales(self) -> tuple[Scale, Scale]:
        return self.x.scale, self.y.scale

    @property
    def varies(self) -> bool:
        return bool(min(self.counts.shape) > 1)

    @cached_property
    def margins(self) -> tuple[Floats, Floats]:
        return self.counts.sum(axis=1), self.counts.sum(axis=0)

    def without_empty(self) -> Self:
        return self._keeping(*(margin > 0 for margin in self.margins))

    def without_rare(self) -> Self:
        """The same object, if nothing is rare. Leaving a level out can make another one rare."""
        table = self
        while table.varies:
            rows, columns = table.margins
            kept = table._keeping(~table.x.rare(rows), ~table.y.rare(columns))
            if kept is table:
                break
            table = kept.without_empty()
        return table

    def _keeping(self, rows: Any, columns: Any) -> Self:
        if rows.all() and columns.all():
            return self
        rows, columns = np.flatnonzero(rows), np.flatnonzero(columns)
        counts = self.counts[rows][:, columns]
        if not isinstance(counts, np.ndarray) and len(rows) * len(columns) <= LARGEST_DENSE:
            counts = counts.toarray()
        return type(self)(self.x.take(rows), self.y.take(columns), counts)


def tabulate(source: Source, pairs: Sequence[tuple[Axis, Axis]]) -> list[Crosstab]:
    """One pass for all the pairs. Each leaves out the rows where either value is missing."""
    tables = source.total(partial(_count, source.screen, pairs)).tables
    return [Crosstab(x, y, t).without_empty() for (x, y), t in zip(pairs, tables, strict=True)]


def _count(screen: Screen, pairs: Sequence[tuple[Axis, Axis]], chunk: Chunk) -> Tables:
    axes = dict.fromkeys(axis for pair in pairs for axis in pair)
    found = in_order(lambda axis: axis.codes(axis.variable.encode(chunk[axis.name])), axes)
    codes, weights = dict(zip(axes, found, strict=True)), screen.weights_of(chunk)
    return Tables(
        tuple(cross(codes[x], codes[y], (len(x.points), len(y.points)), weights) for x, y in pairs)
    )
