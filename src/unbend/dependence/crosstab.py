"""Pairs of columns as tables of counts."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import chain
from typing import Any, Self

import numpy as np

from unbend.arrays import Bools, Floats, Ints, Slots
from unbend.bases.quantiles import distinct
from unbend.columns.table import Chunk
from unbend.dependence.margins import Counts, Margin, Scale, margin
from unbend.moments.strips import loops
from unbend.passes.threads import in_order
from unbend.tables.source import Screen, Source
from unbend.tables.survey import Survey, plotted_rows
from unbend.tables.variable import Variable

SAMPLE_ROWS = 2**18  # that set the bins: 4,096 to a bin, so their counts are equal to about 2%
FEWEST_LEVEL_ROWS = 5  # in a level that is not rare: the customary least count for χ²
LARGEST_DENSE = 2**16  # cells: half a megabyte. Larger tables are kept sparse.
_BINS = 64  # more would see finer patterns, but a pair's table grows with their square
_FEW_VALUES = 12  # months, ratings and doses keep each value; more are better smoothed
_CELLS_A_PASS = 2**23  # 64 MB of counts for a chunk; more would save passes, and cost memory
_AXES_A_PASS = 256  # likewise, since each holds a code for every row of the chunk

Pair = tuple[str, str]


@dataclass(frozen=True, eq=False)
class Axis:
    """A column as one side of a table: its levels, or else its bins."""

    variable: Variable
    scale: Scale
    lows: Floats  # where each row of the table begins, as the variable encodes it
    points: Floats  # the value that stands for each row

    @classmethod
    def of(cls, variable: Variable, sample: Any = None, weights: Floats | None = None) -> Self:
        """Make a variable's axis. A numeric one needs a sample, to set its bins."""
        if variable.kind == "level":
            labels = tuple(label for label in variable.labels if label is not None)
            codes = np.arange(float(len(labels)))
            return cls(replace(variable, labels=labels), "levels", codes, codes)
        values, mass = distinct(sample, weights, (variable.low, variable.high))
        if len(values) <= max(2, min(_FEW_VALUES, mass.sum() / FEWEST_LEVEL_ROWS)):
            return cls(variable, "steps", values, values)
        return cls(variable, "bins", *_equal_count_bins(values, mass))

    @property
    def name(self) -> str:
        return self.variable.name

    def codes(self, x: Floats) -> Slots:
        """Return each encoded value's row. One past the last stands for missing or unknown."""
        if self.scale == "levels":
            return np.where(x < 0, len(self.variable.labels), x).astype(np.uint32)
        return np.asarray(loops(len(x)).bin_codes(np.require(x, float, ["C", "W"]), self.lows))

    def evaluate(self, scores: Floats, x: Floats) -> Floats:
        """Evaluate a function at encoded values. It is constant in a bin, so only ranks matter."""
        if self.scale == "steps":
            return np.interp(x, self.points, scores)
        return np.asarray(np.r_[scores, 0][self.codes(x)])

    def take(self, rows: Ints) -> Self:
        if self.scale == "levels":
            labels = tuple(self.variable.labels[k] for k in rows.tolist())
            return self.of(replace(self.variable, labels=labels))
        return replace(self, lows=self.lows[rows], points=self.points[rows])

    def rare(self, counts: Floats) -> Bools:
        """Flag the rows of the table that are too thin to trust, as a bin beside a tie can be."""
        thin = counts < FEWEST_LEVEL_ROWS
        if self.scale == "bins" and thin.any():  # in a small sample all are thin, and none is rare
            thin &= counts < np.median(counts) / 4  # far thinner than rounding the cuts leaves it
        return thin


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
    def totals(self) -> tuple[Floats, Floats]:
        return self.counts.sum(axis=1), self.counts.sum(axis=0)

    def margins(self, least: int = 1) -> tuple[Margin, Margin]:
        rows, columns = self.totals
        return margin(rows, self.x.scale, least), margin(columns, self.y.scale, least)

    def blurred(self, least: int) -> Self:
        """Spread the counts over runs of bins that have `least` rows, keeping both margins."""
        counts: Any = self.counts
        for totals, scale in zip(self.totals, self.scales, strict=True):
            if scale == "bins":
                n_runs = max(totals.sum() // (least + totals.max()), 1)
                runs = (np.cumsum(totals) - totals) * n_runs // totals.sum()
                shares = (runs[:, None] == runs) * totals[:, None]
                counts = shares / shares.sum(axis=0).clip(1e-300) @ counts
            counts = counts.T
        if "bins" not in self.scales:
            return self
        return type(self)(self.x, self.y, counts).with_totals(*self.totals)

    def with_totals(self, rows: Floats, columns: Floats) -> Self:
        """Give the counts margins that are known, which their sums may miss by a rounding."""
        vars(self)["totals"] = rows, columns
        return self

    def without_empty(self) -> Self:
        return self._keeping(*(total > 0 for total in self.totals))

    def without_rare(self) -> Self:
        """Drop rare levels until none is left. If there are none, return this same object."""
        table = self
        while table.varies:
            kept = table._keeping(~table.x.rare(table.totals[0]), ~table.y.rare(table.totals[1]))
            if kept is table:
                break
            table = kept.without_empty()
        return table

    def _keeping(self, keep_x: Bools, keep_y: Bools) -> Self:
        if keep_x.all() and keep_y.all():
            return self
        rows, columns = np.flatnonzero(keep_x), np.flatnonzero(keep_y)
        counts = self.counts[rows][:, columns]
        if not isinstance(counts, np.ndarray) and len(rows) * len(columns) <= LARGEST_DENSE:
            counts = counts.toarray()
        return type(self)(self.x.take(rows), self.y.take(columns), counts)


@dataclass(frozen=True)
class SurveyedColumns:
    """Columns that are ready to be counted in pairs, and the sample that set their bins."""

    source: Source
    survey: Survey
    sample: dict[str, Floats]  # encoded, with NaN where a value is missing
    weights: Floats | None
    axes: dict[str, Axis]
    _last: dict[Pair, Crosstab] = field(default_factory=dict)  # those of the latest pass

    @classmethod
    def of(cls, source: Source, survey: Survey, rows: Chunk, names: Sequence[str]) -> Self:
        variables = [Variable(k, source.kinds[k]).including(survey.tallies[k]) for k in names]
        sample = {v.name: v.encode(rows[v.name]) for v in variables}
        for k in (v.name for v in variables if v.kind == "level"):
            sample[k] = np.where(np.isnan(rows[k].values), np.nan, sample[k])
        weights = source.screen.weights_of(rows)
        axes = in_order(lambda v: Axis.of(v, sample[v.name], weights), variables)
        return cls(_only(source, set(names)), survey, sample, weights, {a.name: a for a in axes})

    def crosstabs(self, pairs: Sequence[Pair]) -> Iterator[Crosstab]:
        """Count pairs, as many to a pass as fit in memory, over the rows that have both values."""
        if all(pair in self._last for pair in pairs):  # copied, since they share one large array
            yield from (replace(self._last[k], counts=self._last[k].counts.copy()) for k in pairs)
            return
        batch: list[tuple[Axis, Axis]] = []
        cells, axes = 0, set[Axis]()
        for count, (x, y) in enumerate(pairs, 1):
            batch.append((self._axis(x, y), self._axis(y, x)))
            axes.update(batch[-1])
            # A sparse table grows with a chunk's rows, not its cells, so it counts as 8 MB at most.
            cells += min(len(batch[-1][0].points) * len(batch[-1][1].points), 16 * LARGEST_DENSE)
            if cells > _CELLS_A_PASS or len(axes) > _AXES_A_PASS or count == len(pairs):
                source = _only(self.source, {axis.name for axis in axes})
                self._last.clear()
                counted = source.total(partial(_Counted.of, source.screen, batch))
                for table in counted.tables(batch):
                    self._last[table.x.name, table.y.name] = table
                    yield table
                batch, cells, axes = [], 0, set()

    def plotted(self, x: str, y: str) -> Floats:
        """Return the x and the y of the few rows to draw as dots."""
        both = np.flatnonzero(~(np.isnan(self.sample[x]) | np.isnan(self.sample[y])))
        rows = both[plotted_rows(len(both))]
        return np.array([self.sample[x][rows], self.sample[y][rows]])

    def _axis(self, name: str, beside: str) -> Axis:
        """Return a column's axis, binned again if the other's missing values change its ranks."""
        axis, x = self.axes[name], self.sample[name]
        if axis.scale == "levels" or not self.axes[beside].variable.has_missing:
            return axis
        both = ~np.isnan(self.sample[beside]) & ~np.isnan(x)
        n_both, whole_table = np.count_nonzero(both), len(x) == self.survey.n_rows
        # New bins cost a sort. A few gaps in many rows do not repay it, nor does a thin sample.
        if n_both > max(1e4, 0.8 * len(x)) or n_both < (2 if whole_table else 1000):
            return axis
        x, weights = x[both], None if self.weights is None else self.weights[both]
        return Axis.of(replace(axis.variable, low=x.min(), high=x.max()), x, weights)


def _equal_count_bins(values: Floats, mass: Floats) -> tuple[Floats, Floats]:
    """Return each bin's lowest value and its median, given sorted distinct values and weights."""
    total = np.cumsum(mass)
    cuts = np.searchsorted(total, shares := np.arange(_BINS) * total[-1] / _BINS)
    cuts += total[cuts] - mass[cuts] / 2 < shares  # a value goes where most of its weight is
    firsts = np.unique(cuts[cuts < len(values)])
    halfway = total[firsts] - mass[firsts] + np.add.reduceat(mass, firsts) / 2
    return values[firsts], values[np.searchsorted(total[:-1], halfway)]


def _only(source: Source, names: set[str]) -> Source:
    """Keep only these columns of the source, and those that decide which rows count."""
    used = {*names, *source.screen.needed, source.screen.weights}
    return replace(source, kinds={k: kind for k, kind in source.kinds.items() if k in used})


@dataclass(frozen=True)
class _Counted:
    """The tables of many pairs. The dense ones share an array, so that they merge in one step."""

    plan: Ints  # as `kernels.count` takes it
    cells: Floats
    sparse: dict[int, Counts]  # by the pair's place

    @classmethod
    def of(cls, screen: Screen, pairs: Sequence[tuple[Axis, Axis]], chunk: Chunk) -> Self:
        axes = {axis: k for k, axis in enumerate(dict.fromkeys(chain(*pairs)))}
        coded = in_order(lambda axis: axis.codes(axis.variable.encode(chunk[axis.name])), axes)
        codes, weights = np.empty((len(axes), len(chunk)), np.uint32), screen.weights_of(chunk)
        for row, values in zip(codes, coded, strict=True):
            row[:] = values
        plan = np.array([(axes[x], axes[y], len(x.points), len(y.points), 0) for x, y in pairs])
        dense = plan[:, 2] * plan[:, 3] <= LARGEST_DENSE
        sizes = np.where(dense, (plan[:, 2] + 1) * (plan[:, 3] + 1) - 1, 0)
        plan[:, 4], cells = np.cumsum(sizes) - sizes, np.zeros(sizes.sum())
        repeats = np.zeros(0) if weights is None else np.array(weights)
        if dense.any():
            loops(len(chunk)).count(codes, plan[dense], repeats, cells)
        large = np.flatnonzero(~dense).tolist()
        sparse = {k: _sparse(codes[plan[k, :2]], plan[k, 2:4].tolist(), weights) for k in large}
        return cls(plan, cells, sparse)

    def merge(self, other: Self) -> Self:
        sparse = {k: self.sparse[k] + other.sparse[k] for k in self.sparse}
        return replace(self, cells=self.cells + other.cells, sparse=sparse)

    def tables(self, pairs: Sequence[tuple[Axis, Axis]]) -> Iterator[Crosstab]:
        for k, (_, _, height, width, at) in enumerate(self.plan.tolist()):
            if k in self.sparse:
                yield Crosstab(*pairs[k], self.sparse[k]).without_empty()
                continue
            end = at + height * width
            table = Crosstab(*pairs[k], self.cells[at:end].reshape(height, width))
            totals = self.cells[end : end + height + width]
            table = table.with_totals(totals[:height], totals[height:])
            yield table if np.count_nonzero(totals) == len(totals) else table.without_empty()


def _sparse(codes: Slots, shape: list[int], weights: Floats | None) -> Counts:
    """Count two rows of codes. A code one past the last stands for a missing value."""
    from scipy.sparse import csr_array

    both = (codes[0] < shape[0]) & (codes[1] < shape[1])
    repeats = np.ones(np.count_nonzero(both)) if weights is None else weights[both]
    x, y = codes[:, both].astype(np.int32)
    return csr_array((repeats, (x, y)), shape=(shape[0], shape[1]))
