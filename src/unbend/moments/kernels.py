"""The loops over rows. They work on *strips*, and never see a design matrix.

A strip holds, for each row, four neighbouring basis functions: `starts[s, i]` is the first one's
slot and `values[s, i]` their values. A spline or a level is one strip, since the rest are zero.
A strip may overhang the last slot with zeros, so arrays of slots carry three spare entries.
"""

import numpy as np

from unbend.arrays import Floats, Ints
from unbend.moments.compiled import fma, kernel, load, splat, store

_RUN = 512  # rows whose search stays in the first-level cache


@kernel
def evaluate_cubics(
    x: Floats,
    knots: Floats,
    origin: Floats,
    scale: Floats,
    start: Ints,
    cubics: Floats,
    starts: Ints,
    values: Floats,
) -> None:
    """Fill one strip from a basis of piecewise cubics."""
    pieces = np.empty(_RUN, np.int64)
    for first in range(0, len(x), _RUN):
        run = x[first : first + _RUN]
        # Counting knots vectorises, and unlike a search it has no branch to mispredict.
        pieces[:] = 0
        for knot in knots:
            for i in range(len(run)):
                pieces[i] += run[i] >= knot
        run_starts = starts[first : first + _RUN]
        for i in range(len(run)):
            present = run[i] == run[i]
            piece = np.uint64(pieces[i] if present else len(knots) + 1)
            u = splat((run[i] - origin[piece]) * scale[piece] if present else 0.0)
            at = 16 * np.int64(piece)
            value = fma(load(cubics, at + 12), u, load(cubics, at + 8))
            value = fma(fma(value, u, load(cubics, at + 4)), u, load(cubics, at))
            store(values, 4 * (first + i), value)
            run_starts[i] = start[piece]


@kernel
def multiply(
    slots: Ints, fours: Floats, slot: int, height: int, width: int, starts: Ints, values: Floats
) -> None:
    """Fill a tensor's strips: each of one margin's four functions times the other's strip."""
    for k in range(len(starts)):
        right, out = fours[1], values[k]
        for i in range(slots.shape[1]):
            starts[k, i] = slot + min(slots[0, i] + k, height - 1) * width + slots[1, i]
            store(out, 4 * i, fma(splat(fours[0, i, k]), load(right, 4 * i), splat(0.0)))


@kernel
def add_products(starts: Ints, values: Floats, weights: Floats, half: Floats) -> None:
    """Add each pair of strips once, so that half + half.T gains XᵀWX."""
    n_strips, n_rows = starts.shape
    width, sums = half.shape[1], half.ravel()
    low, span = np.empty(n_strips, np.int64), np.empty(n_strips, np.int64)
    for a in range(n_strips):
        low[a] = starts[a].min()
        span[a] = starts[a].max() - low[a] + 1
    scratch = np.zeros(8 * n_rows + 4)
    weighted = np.empty((n_rows, 4))
    for a in range(n_strips):
        for b in range(a, n_strips):
            if b <= a + 1:
                share, left = 0.5 if b == a else 1.0, values[a]
                for i in range(n_rows):
                    product = fma(load(left, 4 * i), splat(share * weights[i]), splat(0.0))
                    store(weighted, 4 * i, product)
            height = span[a] + 3
            if height * span[b] > 2 * n_rows:
                _scatter(starts[a], weighted, starts[b], values[b], sums, 0, width, 1)
                continue
            # In `half`, the updates of neighbouring intervals partly overlap, which stalls the
            # processor. In the scratch each interval of b has lanes of its own.
            zero = -4 * (low[a] + height * low[b])
            _scatter(starts[a], weighted, starts[b], values[b], scratch, zero, 4, 4 * height)
            for j in range(span[b]):
                for k in range(height):
                    at, to = 4 * (k + height * j), (low[a] + k) * width + low[b] + j
                    store(sums, to, fma(load(scratch, at), splat(1.0), load(sums, to)))
                    store(scratch, at, splat(0.0))


@kernel
def _scatter(
    rows: Ints,
    left: Floats,
    columns: Ints,
    right: Floats,
    sums: Floats,
    zero: int,
    down: int,
    across: int,
) -> None:
    """Add each row's 4 by 4 outer product to sums[zero + row * down + column * across]."""
    for i in range(len(rows)):
        at, four = zero + rows[i] * down + columns[i] * across, load(right, 4 * i)
        first = fma(splat(left[i, 0]), four, load(sums, at))
        second = fma(splat(left[i, 1]), four, load(sums, at + down))
        third = fma(splat(left[i, 2]), four, load(sums, at + 2 * down))
        fourth = fma(splat(left[i, 3]), four, load(sums, at + 3 * down))
        store(sums, at, first)
        store(sums, at + down, second)
        store(sums, at + 2 * down, third)
        store(sums, at + 3 * down, fourth)


@kernel
def linear_form(starts: Ints, values: Floats, coefficients: Floats, out: Floats) -> None:
    """out = X c."""
    out[:] = 0.0
    for a in range(len(starts)):
        slots, four = starts[a], values[a]
        for i in range(len(out)):
            total = 0.0
            for k in range(4):
                total += four[i, k] * coefficients[np.uint64(slots[i] + k)]
            out[i] += total


@kernel
def quadratic_form(starts: Ints, values: Floats, matrix: Floats, out: Floats) -> None:
    """out = diag(X M Xᵀ), for a symmetric M."""
    n_strips, n_rows = starts.shape
    width = matrix.shape[1]
    lanes = np.zeros((n_rows, 4))
    for a in range(n_strips):
        for b in range(a, n_strips):
            rows, left, columns, right = starts[a], values[a], starts[b], values[b]
            share = splat(1.0 if b == a else 2.0)
            for i in range(n_rows):
                at, four = rows[i] * width + columns[i], splat(0.0)
                for k in range(4):
                    four = fma(splat(left[i, k]), load(matrix, at + k * width), four)
                four = fma(four, load(right, 4 * i), splat(0.0))
                store(lanes, 4 * i, fma(four, share, load(lanes, 4 * i)))
    for i in range(n_rows):
        out[i] = lanes[i, 0] + lanes[i, 1] + lanes[i, 2] + lanes[i, 3]
