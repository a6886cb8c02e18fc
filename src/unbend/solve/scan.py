"""Scan statistics: whether residuals, in the order of a column, stray together anywhere."""

from functools import cache

import numpy as np

from unbend.arrays import Floats, Ints

_CELLS = 1024  # the narrowest window has two, which is 0.2% of the rows
_SCALES = 8  # each twice the last, so that the widest window has a quarter of the rows
_MEDIAN_SQUARE = 0.443  # the mean square of the median in `roughness`, on simulated unit noise


def roughness(means: Floats, weights: Floats) -> Floats:
    """Estimate the noise variance at weight 1 in each cell, from its four neighbours.

    The median of its differences from them and itself is large for an outlier or two, and is 0
    at a step or on a slope.
    """
    near = np.arange(-2, len(means) - 2).clip(0, len(means) - 5)[:, None] + np.arange(5)
    spreads = np.sqrt(1 / weights[:, None] + 1 / weights[near])
    return np.asarray(np.sort((means[:, None] - means[near]) / spreads)[:, 2] ** 2 / _MEDIAN_SQUARE)


def surprise(
    place: Floats,
    weights: Floats,
    scores: Floats,
    squares: Floats,
    least: float,
    unit: float = np.inf,
) -> float:
    """Return the largest z²/2 - log(number of tests), over windows of every width.

    `place` is about each row's rank, from 0 to 1, and `scores` are weights times residuals. z is
    for the sum over a window, or the contrast of its halves. Its variance is the least that the
    neighbours or the scores' `squares` show there, but no less than the noise gives on average.
    A window must explain a square of `least`.

    Exact weights are the scores' variances, and may grow e-fold with each `unit` of η. Scores of
    rare events are skewed, so z²/2 is then replaced by Poisson's log likelihood ratio.
    """
    cells = np.minimum((place * _CELLS).astype(np.int64), _CELLS - 1)
    sums = np.zeros((4, _CELLS + 1))
    for row, values in zip(sums, (weights, scores, squares), strict=False):
        row[1:] = np.bincount(cells, values, _CELLS)
    if len(used := np.flatnonzero(sums[0])) < 5:
        return -np.inf
    mass = sums[0, used]
    sums[3, used] = mass * (noise := roughness(sums[1, used] / mass, mass))
    typical = min(noise.mean(), sums[2].sum() / mass.sum())
    typical = typical if np.isinf(unit) else max(typical, 1)
    edges, looks = _windows()
    low, middle, high = sums.cumsum(axis=1).take(edges, axis=1).swapaxes(0, 1)
    whole = high - low
    floor = typical * whole[0]  # a few cells show an excess over it poorly, so that counts twice
    variance = np.maximum(floor, np.minimum(whole[2], 2 * whole[3] - floor))
    square = (np.abs(high[1] - middle[1]) + np.abs(middle[1] - low[1])) ** 2
    square *= square > least * whole[0]
    if unit < np.inf:
        steps = (np.sqrt(square) / (unit * whole[0] + 1e-300)).clip(1e-4, 1e100)
        square *= 2 * ((1 + steps) * np.log1p(steps) - steps) / steps**2
    return float(np.max(square / (2 * variance + 1e-12 * sums[2].sum() + 1e-300) - looks))


@cache
def _windows() -> tuple[Ints, Floats]:
    """Return each window's start, middle and end, and the log of the tests at its width."""
    halves = 2 ** np.arange(_SCALES)
    middles = [np.arange(0, _CELLS + 1, max(int(half) // 4, 1)) for half in halves]
    half = halves.repeat([*map(len, middles)])
    edges = (np.concatenate(middles) + np.outer([-1, 0, 1], half)).clip(0, _CELLS)
    return edges, np.log(_SCALES * _CELLS / half)
