"""The Gram matrix and the ranges of dense columns, which are read once and where they lie."""

from collections.abc import Sequence

import numpy as np

from unbend.arrays import Floats, Ints
from unbend.moments.compiled import kernel, prefetch, read, summing

_TILE = 512  # rows: a hundred columns of them stay in the second-level cache
_RUN = 64  # rows: where a table is stored row by row, they stay in the first-level cache
_LINE = 8  # doubles in a cache line


def products(
    columns: Sequence[Floats], centres: Floats, roots: Floats, slopes: Floats
) -> tuple[Floats, Floats]:
    """Return the products of the columns less their centres, and their lowest and highest values.

    Each row is multiplied by its entry in `roots`, unless that is empty. The last column is taken
    less the others times any `slopes`. A value that is not finite spoils its column's products.
    """
    size, n_rows = len(columns), len(columns[0])
    if any(c.dtype != float or c.shape != (n_rows,) for c in columns):  # the kernel cannot check
        raise ValueError("The columns must be of doubles, and of one length.")
    places = np.array([(c.ctypes.data, c.strides[0]) for c in columns], np.int64)
    height = -(-size // 4) * 4
    # Each column begins on a cache line, and a spare line keeps them from the same cache set.
    room = np.zeros(height * (_TILE + _LINE) + _LINE)
    tile = room[-room.ctypes.data % 64 // 8 :][: len(room) - _LINE].reshape(height, -1)
    gram, ends = np.zeros((height, height)), np.repeat([[np.inf], [-np.inf]], size, axis=1)
    _add_rows(places, n_rows, centres, roots, slopes, tile, gram, ends)
    return np.triu(gram[:size, :size]) + np.triu(gram[:size, :size], 1).T, ends


@kernel
def _add_rows(
    places: Ints,
    n_rows: int,
    centres: Floats,
    roots: Floats,
    slopes: Floats,
    tile: Floats,
    gram: Floats,
    ends: Floats,
) -> None:
    target = tile[len(places) - 1]
    for first in range(0, n_rows, _TILE):
        count, factors = min(_TILE, n_rows - first), roots[first : first + _TILE]
        _fetch(places, first, count, tile)
        for j in range(len(places)):
            column, centre, low, high = tile[j], centres[j], ends[0, j], ends[1, j]
            beyond = False  # few tiles widen the range, and this test vectorises
            for i in range(count):
                beyond |= (column[i] < low) | (column[i] > high)
            for i in range(count if beyond else 0):
                low, high = min(low, column[i]), max(high, column[i])
            ends[0, j], ends[1, j] = low, high
            for i in range(count):
                column[i] -= centre
            for i in range(len(factors)):
                column[i] *= factors[i]
        for j in range(len(slopes)):
            column, slope = tile[j], slopes[j]
            for i in range(count):
                target[i] -= slope * column[i]
        _add_upper(tile, count, gram)


@kernel
def _fetch(places: Ints, first: int, count: int, tile: Floats) -> None:
    """Copy rows into the tile, from each column's address and stride."""
    for start in range(0, count, _RUN):
        for j in range(len(places)):
            out, stride = tile[j, start : min(start + _RUN, count)], places[j, 1]
            address = places[j, 0] + (first + start) * stride
            # The processor does not foresee so many streams, and would wait for each of them.
            for i in range(j % _LINE, _RUN, _LINE):
                prefetch(address + (2 * _RUN + i) * stride)
            for i in range(len(out)):
                out[i] = read(address + i * stride)


@summing
def _add_upper(tile: Floats, count: int, gram: Floats) -> None:
    """Add the products on and above the diagonal, with eight sums at a time in registers."""
    for a in range(0, len(tile), 4):
        for b in range(a, len(tile), 2):
            pu = pv = qu = qv = ru = rv = su = sv = 0.0
            for i in range(count):
                p, q, r, s = tile[a, i], tile[a + 1, i], tile[a + 2, i], tile[a + 3, i]
                u, v = tile[b, i], tile[b + 1, i]
                pu, pv, qu, qv = pu + p * u, pv + p * v, qu + q * u, qv + q * v
                ru, rv, su, sv = ru + r * u, rv + r * v, su + s * u, sv + s * v
            for k, total in enumerate((pu, pv, qu, qv, ru, rv, su, sv)):
                gram[a + k // 2, b + k % 2] += total
