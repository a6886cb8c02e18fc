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

# A basis and what it reads: an array with the rows down its first axis, or two for a tensor.
Inputs = Sequence[tuple[Basis, Any]]

_TILE = 4096  # rows; a dozen strips of them fit in the second-level cache
_SPARE = 3


def products(inputs: Inputs, weights: Floats | None, rows: Ints | None = None) -> Floats:
    """XᵀWX over the given rows, or over all. `weights` has an entry for each row used."""
    size = _size(inputs)
    half = np.zeros((size + _SPARE, size + _SPARE))
    for tile, starts, values in _tiles(inputs, rows):
        shares = np.ones(starts.shape[1]) if weights is None else np.array(weights[tile])
        kernels.add_products(starts, values, shares, half)
    return half[:size, :size] + half[:size, :size].T


def linear_form(inputs: Inputs, coefficients: Floats) -> Floats:
    """X c."""
    padded, out = _padded(inputs, coefficients), np.empty(_length(inputs))
    for tile, starts, values in _tiles(inputs):
        kernels.linear_form(starts, values, padded, out[tile])
    return out


def both_forms(inputs: Inputs, coefficients: Floats, matrix: Floats) -> tuple[Floats, Floats]:
    """X c and diag(X M Xᵀ): the mean and variance of a function with uncertain coefficients."""
    coefficients, matrix = _padded(inputs, coefficients), _padded(inputs, matrix)
    mean, variance = np.empty((2, _length(inputs)))
    for tile, starts, values in _tiles(inputs):
        kernels.linear_form(starts, values, coefficients, mean[tile])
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


def _tiles(inputs: Inputs, rows: Ints | None = None) -> Iterator[tuple[slice, Ints, Floats]]:
    """Each tile's strips. The arrays are reused from one tile to the next."""
    n_rows = _length(inputs) if rows is None else len(rows)
    counts = [_count(basis) for basis, _ in inputs]
    length = 0
    for first in range(0, n_rows, _TILE):
        tile = slice(first, min(first + _TILE, n_rows))
        if length != tile.stop - first:
            length = tile.stop - first
            starts = np.empty((sum(counts), length), np.int64)
            values = np.empty((sum(counts), length, 4))
        strip = slot = 0
        for (basis, x), count in zip(inputs, counts, strict=True):
            mine = slice(strip, strip + count)
            _fill(basis, _cut(x, tile, rows), slot, starts[mine], values[mine])
            strip, slot = strip + count, slot + basis.size
        yield tile, starts, values


def _cut(x: Any, tile: slice, rows: Ints | None) -> Any:
    if isinstance(x, tuple):
        return tuple(_cut(each, tile, rows) for each in x)
    return x[tile].copy() if rows is None else x.take(rows[tile], axis=0)


def _count(basis: Basis) -> int:
    if isinstance(basis, Tensor):
        return 1 if isinstance(basis.first, Levels) else 4
    return -(-basis.size // 4) if isinstance(basis, Dense) else 1


def _fill(basis: Basis, x: Any, slot: int, starts: Ints, values: Floats) -> None:
    match basis:
        case Spline(knots=knots):
            if basis.periodic:
                x = knots[0] + (x - knots[0]) % (knots[-1] - knots[0])
            origin, scale, start, cubics = basis.pieces
            kernels.evaluate_cubics(
                x, knots, origin, scale, start + slot, cubics, starts[0], values[0]
            )
        case Levels():
            known = (x >= 0) & (x < basis.size)
            starts[0] = slot + np.where(known, x, 0)
            values[0] = 0
            values[0, :, 0] = known
        case Tensor(first, second):
            slots, fours = np.empty((2, len(x[0])), np.int64), np.empty((2, len(x[0]), 4))
            for k, margin in enumerate((first, second)):
                _fill(margin, x[k], 0, slots[k : k + 1], fours[k : k + 1])
            kernels.multiply(slots, fours, slot, first.size, second.size, starts, values)
        case Dense():
            values[:] = 0
            for strip, at in enumerate(range(0, basis.size, 4)):
                starts[strip] = slot + at
                values[strip, :, : basis.size - at] = x[:, at : at + 4]
