"""The loops of a nearest-neighbour Gaussian process: a small covariance matrix for each row.

`points` is rows by coordinates by sites: a row's neighbours, and then the row itself. `shape` is
the A, B and ρ of A exp(-d² / 2) + B exp(-ρ d).
"""

import numpy as np

from unbend.arrays import Floats
from unbend.moments.compiled import fma, kernel, load, splat, store


@kernel
def _exp(x: float) -> float:
    """Return exp(x) for x ≤ 0, to eleven digits. Unlike the library's, it vectorises."""
    x = max(x, -40.0) / 1024
    x = 1 + x * (1 + x * (1 / 2 + x * (1 / 6 + x * (1 / 24 + x * (1 / 120 + x / 720)))))
    for _ in range(10):
        x *= x
    return x


@kernel
def _covariances(points: Floats, shape: Floats, parts: Floats) -> None:
    """Fill in the distance and the smooth and rough covariances of each pair of sites."""
    distance, smooth, rough, size = parts[0], parts[1], parts[2], points.shape[1]
    padded, squares = np.zeros(points.size + 3), np.empty(len(distance) + 3)  # for the last four
    padded[: points.size] = points.ravel()
    for i in range(size):
        for j in range(0, i, 4):  # what runs past one site's end, the next site overwrites
            total = splat(1e-8)  # so that no slope divides by 0
            for first in range(0, points.size, size):
                gap = fma(splat(-1.0), splat(padded[first + i]), load(padded, first + j))
                total = fma(gap, gap, total)
            store(squares, i * (i - 1) // 2 + j, total)
    a, b, rate = shape[0], shape[1], shape[2]
    for k in range(len(distance)):
        smooth[k] = a * _exp(-squares[k] / 2)
    for k in range(len(distance)):
        distance[k] = np.sqrt(squares[k])
        rough[k] = b * _exp(-rate * distance[k])


@kernel
def condition(points: Floats, shape: Floats, nuggets: Floats, residuals: Floats) -> Floats:
    """Return K⁻¹k followed by the variance, and K⁻¹r followed by the mean, for each row."""
    n_rows, _, size = points.shape
    last, out = size - 1, np.zeros((2, n_rows, size))
    width = size // 4 * 4 + 4  # whole fours, with room for the residuals
    parts, upper = np.empty((3, size * last // 2)), np.empty((size, width))
    for n in range(n_rows):
        upper[:] = 0
        _covariances(points[n], shape, parts)
        for i in range(size):
            first = i * (i - 1) // 2
            for j in range(i):
                upper[j, i] = parts[1, first + j] + parts[2, first + j]
            upper[i, i] = shape[0] + shape[1] + nuggets[n, i]
            upper[i, size] = residuals[n, i] if i < last else 0.0
        for k in range(last):  # Gauss's elimination, on the upper half
            inverse = 1 / upper[k, k]
            for i in range(k + 1, size):
                factor = splat(-upper[k, i] * inverse)
                for j in range(i // 4 * 4, width, 4):  # what lies left of the diagonal is not used
                    at = i * width + j
                    store(upper, at, fma(factor, load(upper, k * width + j), load(upper, at)))
        for i in range(last - 1, -1, -1):
            weight, pull = upper[i, last], upper[i, size]
            for j in range(i + 1, last):
                weight -= upper[i, j] * out[0, n, j]
                pull -= upper[i, j] * out[1, n, j]
            out[0, n, i], out[1, n, i] = weight / upper[i, i], pull / upper[i, i]
        out[0, n, last], out[1, n, last] = upper[last, last], -upper[last, size]
    return out


@kernel
def slopes(points: Floats, shape: Floats, left: Floats, right: Floats) -> Floats:
    """Differentiate Σ Gᵢⱼ Kᵢⱼ over i ≠ j, in the log of each scale and of A, B and ρ.

    For each row, G is left.T @ right, which is symmetric, and both are two by sites.
    """
    n_rows, n_coordinates, size = points.shape
    parts, out = np.empty((3, size * (size - 1) // 2)), np.zeros(n_coordinates + 3)
    sums = np.zeros((n_coordinates + 3, size))
    for n in range(n_rows):
        _covariances(points[n], shape, parts)
        a, b, c, d = left[n, 0], right[n, 0], left[n, 1], right[n, 1]
        for i in range(size):
            first = i * (i - 1) // 2
            distance, smooth, rough = parts[0, first:], parts[1, first:], parts[2, first:]
            for j in range(i):
                g = 2 * (a[i] * b[j] + c[i] * d[j])
                sums[n_coordinates, j] += g * smooth[j]
                sums[n_coordinates + 1, j] += g * rough[j]
                sums[n_coordinates + 2, j] -= g * rough[j] * shape[2] * distance[j]
                smooth[j] = g * (smooth[j] + rough[j] * shape[2] / distance[j])
            for k in range(n_coordinates):
                coordinate, total = points[n, k], sums[k]
                for j in range(i):
                    total[j] -= smooth[j] * (coordinate[j] - coordinate[i]) ** 2
    for k, j in np.ndindex(sums.shape):
        out[k] += sums[k, j]
    return out
