"""Bases on rows: XᵀWX, Xc and diag(XMXᵀ), a tile of rows at a time and without building X."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import accumulate
from typing import Any

import numpy as np

from unbend.arrays import Floats, Ints, Slots
from unbend.bases.arrowhead import Arrowhead, diagonal_span
from unbend.bases.spline import Spline
from unbend.moments import uncompiled

_TILE = 8192  # rows: enough to pay for emptying the scratch, and a strip still fits in the cache
_SPARE = 3  # slots, since a strip of four may start at the last one
FEW_ROWS, _LITTLE_WORK = 512, 1e9  # past either, NumPy's extra time would soon pay for compiling


def loops(n_rows: int, n_slots: int = 0) -> Any:
    """Return the kernels or, for few rows, NumPy's twins. Size alone decides, so fits repeat."""
    if n_rows <= FEW_ROWS and n_rows * n_slots**2 <= _LITTLE_WORK:
        return uncompiled
    from unbend.moments import kernels

    return kernels


class Strips(ABC):
    """A basis of `size` functions on some rows, as `count` strips of four neighbouring ones."""

    width = 4  # how many of a strip's functions can be other than 0
    diagonal = False  # whether to keep its own products as a vector, which needs a width of 1

    def __init__(self, x: Floats, size: int, count: int = 1) -> None:
        # In one layout, since each would compile the kernels anew.
        self.x, self.size, self.count = np.require(x, float, ["C", "W"]), size, count

    @property
    def loops(self) -> Any:
        return loops(len(self.x))

    @abstractmethod
    def fill(self, rows: Ints, slot: int, starts: Slots, values: Floats) -> None:
        """Write the strips of these rows, for a basis that begins at `slot`."""

    def write(self, out: Floats) -> None:
        """Write the basis itself into an array of zeros, for a basis of width 1."""
        for tile, starts, values in _tiles([self]):
            out[tile][np.arange(starts.shape[1]), starts[0]] = values[0, :, 0]

    def add_form(self, coefficients: Floats, out: Floats) -> None:
        for tile, starts, values in _tiles([self]):
            self.loops.add_form(starts, values, coefficients, out[tile])


class SplineStrips(Strips):
    def __init__(self, spline: Spline, x: Floats) -> None:
        super().__init__(spline.wrapped(x), spline.size)
        self.cubics = spline.knots, *spline.pieces

    def fill(self, rows: Ints, slot: int, starts: Slots, values: Floats) -> None:
        self.loops.evaluate_cubics(self.x, rows, self.cubics, slot, starts[0], values[0])

    def add_form(self, coefficients: Floats, out: Floats) -> None:
        self.loops.add_curve(self.x, self.cubics, coefficients, out)


class LevelStrips(Strips):
    """An indicator for each of the codes 0 … size - 1. Any other code gives all zeros.

    With `heights`, a row's indicator has that value in place of 1.
    """

    width = 1

    def __init__(
        self, x: Floats, size: int, diagonal: bool = False, heights: Floats | None = None
    ) -> None:
        super().__init__(x, size)
        self.diagonal, self.heights = diagonal, heights

    def fill(self, rows: Ints, slot: int, starts: Slots, values: Floats) -> None:
        codes = self.x[rows]
        valid = (codes >= 0) & (codes < self.size)
        starts[0] = slot + np.where(valid, codes, 0)
        values[0] = 0
        values[0, :, 0] = valid if self.heights is None else valid * self.heights[rows]


class ProductStrips(Strips):
    """Slot i · second.size + j holds the first basis's slot i times the second's slot j."""

    def __init__(self, first: Strips, second: Strips) -> None:
        super().__init__(first.x, first.size * second.size, first.width)
        self.margins = first, second

    def fill(self, rows: Ints, slot: int, starts: Slots, values: Floats) -> None:
        slots, fours = np.empty((2, len(rows)), np.uint32), np.empty((2, len(rows), 4))
        for k, margin in enumerate(self.margins):
            margin.fill(rows, 0, slots[k : k + 1], fours[k : k + 1])
        first, second = self.margins
        self.loops.multiply(slots, fours, slot, first.size, second.size, starts, values)


class DenseStrips(Strips):
    """The constant 1, and then the columns of a matrix."""

    def __init__(self, columns: Floats) -> None:
        x = np.column_stack([np.ones(len(columns)), columns])
        super().__init__(x, x.shape[1], -(-x.shape[1] // 4))

    def fill(self, rows: Ints, slot: int, starts: Slots, values: Floats) -> None:
        self.loops.copy_columns(self.x, rows, slot, starts, values)


class ColumnStrips(Strips):
    """The constant 1, u = (x - middle) · scale and, with `gap`, the indicator of a missing x.

    A missing x has u = 0, and without `gap` it has all zeros.
    """

    def __init__(self, x: Floats, middle: float, scale: float, gap: bool) -> None:
        super().__init__(x, 2 + gap)
        self.middle, self.scale = middle, scale

    def columns(self, rows: Ints | slice) -> list[Floats]:
        """Return u, and the indicator of a missing x if it may be other than 0."""
        u = (self.x[rows] - self.middle) * self.scale
        if not self.has_gaps:
            return [u]
        return [np.where(missing := np.isnan(u), 0, u), missing.astype(float)]

    @cached_property
    def has_gaps(self) -> bool:
        return self.size > 2 or bool(np.isnan(self.x).any())

    @property
    def mixing(self) -> Floats:
        """Its slots, as mixes of 1 and its `columns`."""
        if self.has_gaps and self.size == 2:
            return np.array([[1.0, 0], [0, 1], [-1, 0]])
        return np.eye(self.size)

    def fill(self, rows: Ints, slot: int, starts: Slots, values: Floats) -> None:
        starts[0], values[0] = slot, 0
        values[0, :, : self.size] = (
            np.column_stack([np.ones(len(rows)), *self.columns(rows)]) @ self.mixing
        )

    def add_form(self, coefficients: Floats, out: Floats) -> None:
        constant, *weights = self.mixing @ coefficients[: self.size]
        out += constant
        for weight, column in zip(weights, self.columns(slice(None)), strict=True):
            out += weight * column


class _Packed(Strips):
    """Many `ColumnStrips` as one basis: they share the constant, and stand four to a strip."""

    def __init__(self, members: Sequence[ColumnStrips]) -> None:
        size = 1 + sum(1 + member.has_gaps for member in members)
        super().__init__(members[0].x, size, -(-size // 4))
        self.members = members

    def fill(self, rows: Ints, slot: int, starts: Slots, values: Floats) -> None:
        starts[:], values[-1] = slot + 4 * np.arange(self.count)[:, None], 0
        values[0, :, 0] = 1
        is_run = rows[-1] - rows[0] == len(rows) - 1 and bool(np.all(np.diff(rows) == 1))
        which = slice(rows[0], rows[-1] + 1) if is_run else rows
        columns = (column for member in self.members for column in member.columns(which))
        for k, column in enumerate(columns, 1):
            values[k // 4, :, k % 4] = column


def _packed(bases: Sequence[Strips]) -> tuple[list[Strips], Any] | None:
    """Return fewer bases X′ and the P for which X = X′P, if several are of single columns."""
    members = [basis for basis in bases if isinstance(basis, ColumnStrips)]
    if len(members) < 2:
        return None
    from scipy.sparse import csr_array

    fewer = [_Packed(members), *(basis for basis in bases if not isinstance(basis, ColumnStrips))]
    entries, column, own, other = list[tuple[int, int, float]](), 0, 0, fewer[0].size
    for basis in bases:
        if isinstance(basis, ColumnStrips):
            mixing = basis.mixing
            entries += [
                (j and own + j, column + k, mixing[j, k]) for j, k in np.argwhere(mixing).tolist()
            ]
            own += len(mixing) - 1
        else:
            entries += [(other + k, column + k, 1.0) for k in range(basis.size)]
            other += basis.size
        column += basis.size
    rows, columns, values = zip(*entries, strict=True)
    return fewer, csr_array((values, (rows, columns)), (other, column))


def products(bases: Sequence[Strips], weights: Floats | None, rows: Ints | None = None) -> Floats:
    """Return XᵀWX over the given rows, or all. Each row used has a weight of at least 0."""
    return _products(bases, slice(0, 0), weights, rows).dense


def arrowhead(
    bases: Sequence[Strips], weights: Floats | None, rows: Ints | None = None
) -> Arrowhead:
    """Return XᵀWX with its largest diagonal block kept as a vector."""
    span = diagonal_span([basis.size for basis in bases], [basis.diagonal for basis in bases])
    return _products(bases, span, weights, rows)


def extended(
    bases: Sequence[Strips], weights: Floats | None, rows: Ints, skipped: Collection[int]
) -> Floats:
    """Return XᵀWX, with the products among the bases at the places `skipped` left undefined."""
    order = sorted(range(len(bases)), key=lambda k: k not in skipped)
    count = sum(bases[k].count for k in skipped)
    gram = _products([bases[k] for k in order], slice(0, 0), weights, rows, count).dense
    back = np.argsort(np.repeat(order, [bases[k].size for k in order]), kind="stable")
    return np.asarray(gram.take(back, 0).take(back, 1))


def _products(
    bases: Sequence[Strips],
    span: slice,
    weights: Floats | None,
    rows: Ints | None,
    n_skipped: int = 0,
) -> Arrowhead:
    dense, last = _split_at_diagonal(bases, span)
    if packed := _packed(dense):
        # The packed basis comes first, and can be skipped only if all its members could.
        ends = accumulate(basis.count for basis in dense)
        rest = [basis for basis, end in zip(dense, ends, strict=True) if end > n_skipped]
        dense, is_whole = packed[0], not any(isinstance(basis, ColumnStrips) for basis in rest)
        n_skipped = sum(b.count for b in dense) - sum(b.count for b in rest) if is_whole else 0
    size, count = sum(basis.size for basis in dense), sum(basis.count for basis in dense)
    half = np.zeros((size + _SPARE, size + _SPARE))
    cross, diagonal = np.zeros((n := span.stop - span.start, size + _SPARE)), np.zeros(n)
    kernels = loops(len(bases[0].x), size)
    for tile, starts, values in _tiles(dense + last, rows):
        if weights is not None:
            kernels.weigh(values, np.sqrt(weights[tile]))
        if dense:
            kernels.add_products(starts[:count], values[:count], half, n_skipped)
        if last:
            kernels.add_border(starts, values, size, cross, diagonal)
    half, cross = half[:size, :size], cross[:, :size]
    if packed:
        half, cross = packed[1].T @ half @ packed[1], cross @ packed[1]
    return Arrowhead(half + half.T, cross, diagonal, span.start)


def by_level(bases: Sequence[Strips], codes: Ints, n_levels: int, factors: Floats) -> Floats:
    """Return each level's sum of its rows of X times each factor, as levels by factors by slots."""
    size = sum(basis.size for basis in bases)
    sums = np.zeros((n_levels, factors.shape[1], size + _SPARE))
    for tile, starts, values in _tiles(bases):
        bases[0].loops.add_by_level(starts, values, codes[tile], factors[tile], sums)
    return sums[:, :, :size]


def linear_form(bases: Sequence[Strips], coefficients: Floats) -> Floats:
    """Return X c."""
    padded, out = _padded(bases, coefficients), np.zeros(len(bases[0].x))
    for basis in bases:
        basis.add_form(padded, out)
        padded = padded[basis.size :]
    return out


def both_forms(bases: Sequence[Strips], coefficients: Floats, matrix: Arrowhead) -> Floats:
    """Return X c and diag(X M Xᵀ): the mean and variance of X w, where w ~ N(c, M)."""
    dense, last = _split_at_diagonal(bases, matrix.span)
    outside, inside = matrix.split(coefficients)
    if packed := _packed(dense):
        dense, mixing = packed
        outside = mixing @ outside
        matrix = replace(
            matrix, dense=mixing @ matrix.dense @ mixing.T, cross=matrix.cross @ mixing.T
        )
    size, count = len(matrix.dense), sum(basis.count for basis in dense)
    coefficients = _padded(dense + last, np.r_[outside, inside])
    square, cross = _padded(dense, matrix.dense), np.zeros((len(matrix.diagonal), size + _SPARE))
    cross[:, :size], diagonal = matrix.cross, _padded(last, matrix.diagonal)
    mean, variance = both = np.zeros((2, len(bases[0].x)))
    kernels = loops(len(bases[0].x), size)
    for tile, starts, values in _tiles(dense + last):
        kernels.add_form(starts, values, coefficients, mean[tile])
        kernels.quadratic_form(starts[:count], values[:count], square, variance[tile])
        if last:
            kernels.border_form(starts, values, size, cross, diagonal, variance[tile])
    np.maximum(variance, 0, out=variance)
    return both


def add_forms(basis: Strips, coefficients: Floats, first: int, out: Floats) -> None:
    """Add X times a matrix of coefficients to the columns of `out`, from `first` on."""
    padded = np.zeros((basis.size + _SPARE, coefficients.shape[1]))
    padded[: basis.size] = coefficients
    for tile, starts, values in _tiles([basis]):
        basis.loops.add_forms(starts, values, padded, first, out[tile])


def matrix(spline: Spline, x: Floats) -> Floats:
    """Build X itself, for the few rows where that is the simpler way."""
    out = np.zeros((len(x), spline.size + _SPARE))
    for tile, (slots,), (four,) in _tiles([SplineStrips(spline, x)]):
        out[tile][np.arange(len(slots))[:, None], slots[:, None] + np.arange(4)] = four
    return out[:, : spline.size]


def _split_at_diagonal(bases: Sequence[Strips], span: slice) -> tuple[list[Strips], list[Strips]]:
    """Return the bases outside a diagonal block's slots, and the one inside, if there is one."""
    ends = accumulate(basis.size for basis in bases)
    inside = [b for b, end in zip(bases, ends, strict=True) if slice(end - b.size, end) == span]
    return [basis for basis in bases if basis not in inside], inside


def _padded(bases: Sequence[Strips], array: Floats) -> Floats:
    if set(array.shape) != {sum(basis.size for basis in bases)}:  # kernels do not check bounds
        raise ValueError("The coefficients do not match the basis.")
    padded = np.zeros([length + _SPARE for length in array.shape])
    padded[(slice(-_SPARE),) * array.ndim] = array
    return padded


def _tiles(
    bases: Sequence[Strips], rows: Ints | None = None
) -> Iterator[tuple[slice, Slots, Floats]]:
    """Yield each tile's strips. The arrays are reused from one tile to the next."""
    rows = np.arange(len(bases[0].x)) if rows is None else rows
    n_strips, n_tiles = sum(basis.count for basis in bases), -(-len(rows) // _TILE)
    length = -(-len(rows) // max(n_tiles, 1))
    all_starts = np.empty(n_strips * length, np.uint32)
    all_values = np.empty(4 * n_strips * length + 4)
    all_values = all_values[-all_values.ctypes.data % 32 // 8 :]  # no four straddles a cache line
    for first in range(0, len(rows), length or 1):
        tile_rows = rows[(tile := slice(first, first + length))]
        starts = all_starts[: n_strips * len(tile_rows)].reshape(n_strips, -1)
        values = all_values[: 4 * starts.size].reshape(n_strips, -1, 4)
        strip = slot = 0
        for basis in bases:
            strips = slice(strip, strip + basis.count)
            basis.fill(tile_rows, slot, starts[strips], values[strips])
            strip, slot = strip + basis.count, slot + basis.size
        yield tile, starts, values
