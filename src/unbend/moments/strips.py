"""Bases on rows: XᵀWX, Xc and diag(XMXᵀ), a tile of rows at a time and without building X."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from unbend.arrays import Floats, Ints
from unbend.bases.design import Basis
from unbend.bases.simple import Dense, Levels
from unbend.bases.spline import Spline
from unbend.bases.tensor import Tensor
from unbend.moments import kernels
from unbend.moments.kernels import Slots

# A basis and what it reads: an array with the rows down its first axis, or two for a tensor.
Inputs = Sequence[tuple[Basis, Any]]

_TILE = 8192  # rows: enough to pay for emptying the scratch, and a strip still fits in the cache
_SPARE = 3


def products(inputs: Inputs, weights: Floats | None, rows: Ints | None = None) -> Floats:
    """XᵀWX over the given rows, or over all. `weights`, at least 0, has one for each row used."""
    size = _size(inputs)
    half = np.zeros((size + _SPARE, size + _SPARE))
    for tile, starts, values in _tiles(inputs, rows):
        if weights is not None:
            kernels.weigh(values, np.sqrt(weights[tile]))
        kernels.add_products(starts, values, half)
    return half[:size, :size] + half[:size, :size].T


def linear_form(inputs: Inputs, coefficients: Floats) -> Floats:
    """X c."""
    padded, out = _padded(inputs, coefficients), np.zeros(_length(inputs))
    for basis, x in inputs:
        if isinstance(basis, Spline):
            kernels.add_curve(_ready(basis, x), basis.knots, *basis.pieces, padded, out)
        else:
            for tile, starts, values in _tiles([(basis, x)]):
                kernels.add_form(starts, values, padded, out[tile])
        padded = padded[basis.size :]
    return out


def both_forms(inputs: Inputs, coefficients: Floats, matrix: Floats) -> tuple[Floats, Floats]:
    """X c and diag(X M Xᵀ): the mean and variance of a function with uncertain coefficients."""
    coefficients, matrix = _padded(inputs, coefficients), _padded(inputs, matrix)
    mean, variance = np.zeros((2, _length(inputs)))
    for tile, starts, values in _tiles(inputs):
        kernels.add_form(starts, values, coefficients, mean[tile])
        kernels.quadratic_form(starts, values, matrix, variance[tile])
    return mean, np.maximum(variance, 0)


def matrix(basis: Basis, x: Floats) -> Floats:
    """X itself, for the few rows where that is the simpler way."""
    out = np.zeros((len(x), basis.size + _SPARE))
    for tile, starts, values in _tiles([(basis, x)]):
        for slots, four in zip(starts, values, strict=True):
            out[tile][np.arange(len(slots))[:, None], slots[:, None] + np.arange(4)] += four
    return out[:, : basis.size]


def _length(inputs: Inputs) -> int:
    basis, x = inputs[0]
    return len(x[0] if isinstance(basis, Tensor) else x)


def _size(inputs: Inputs) -> int:
    return sum(basis.size for basis, _ in inputs)


def _padded(inputs: Inputs, array: Floats) -> Floats:
    if set(array.shape) != {_size(inputs)}:  # the kernels do not check their bounds
        raise ValueError("The coefficients do not match the basis.")
    padded = np.zeros([length + _SPARE for length in array.shape])
    padded[(slice(-_SPARE),) * array.ndim] = array
    return padded


def _tiles(inputs: Inputs, rows: Ints | None = None) -> Iterator[tuple[slice, Slots, Floats]]:
    """Each tile's strips. The arrays are reused from one tile to the next."""
    rows = np.arange(_length(inputs)) if rows is None else rows
    ready = [(basis, _ready(basis, x), basis.size, _count(basis)) for basis, x in inputs]
    n_strips, n_tiles = sum(each[3] for each in ready), -(-len(rows) // _TILE)
    length = -(-len(rows) // max(n_tiles, 1))
    all_starts = np.empty(n_strips * length, np.uint32)
    all_values = np.empty(4 * n_strips * length + 4)
    all_values = all_values[-all_values.ctypes.data % 32 // 8 :]  # no four straddles a cache line
    for first in range(0, len(rows), length or 1):
        some = rows[(tile := slice(first, first + length))]
        starts = all_starts[: n_strips * len(some)].reshape(n_strips, -1)
        values = all_values[: 4 * starts.size].reshape(n_strips, -1, 4)
        strip = slot = 0
        for basis, x, size, count in ready:
            mine = slice(strip, strip + count)
            _fill(basis, x, some, slot, starts[mine], values[mine])
            strip, slot = strip + count, slot + size
        yield tile, starts, values


def _ready(basis: Basis, x: Any) -> Any:
    """In one layout, since each would compile the kernels anew; and within one period."""
    if isinstance(basis, Tensor):
        return _ready(basis.first, x[0]), _ready(basis.second, x[1])
    if isinstance(basis, Spline) and basis.periodic:
        return basis.knots[0] + (x - basis.knots[0]) % (basis.knots[-1] - basis.knots[0])
    return np.require(x, float, ["C", "W"])


def _count(basis: Basis) -> int:
    if isinstance(basis, Tensor):
        return 1 if isinstance(basis.first, Levels) else 4
    return -(-basis.size // 4) if isinstance(basis, Dense) else 1


def _fill(basis: Basis, x: Any, rows: Ints, slot: int, starts: Slots, values: Floats) -> None:
    match basis:
        case Spline():
            kernels.evaluate_cubics(x, rows, basis.knots, *basis.pieces, slot, starts[0], values[0])
        case Levels():
            codes = x[rows]
            known = (codes >= 0) & (codes < basis.size)
            starts[0] = slot + np.where(known, codes, 0)
            values[0] = 0
            values[0, :, 0] = known
        case Tensor(first, second):
            slots, fours = np.empty((2, len(rows)), np.uint32), np.empty((2, len(rows), 4))
            for k, margin in enumerate((first, second)):
                _fill(margin, x[k], rows, 0, slots[k : k + 1], fours[k : k + 1])
            kernels.multiply(slots, fours, slot, first.size, second.size, starts, values)
        case Dense():
            kernels.copy_columns(x, rows, slot, starts, values)
