"""Bases on rows: XᵀWX, Xc and diag(XMXᵀ), a tile of rows at a time and without building X."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Sequence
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
    half = half[:size, :size]
    return Arrowhead(half + half.T, cross[:, :size], diagonal, span.start)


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
    size, count = len(matrix.dense), sum(basis.count for basis in dense)
    coefficients = _padded(bases, np.concatenate(matrix.split(coefficients)))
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
