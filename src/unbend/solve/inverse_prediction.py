"""Inverse prediction: where a curve equals a reading, and where the curve's band holds it."""

from collections.abc import Callable

import numpy as np

from unbend.arrays import Floats

# The curve's mean at some values of x, and the variances that give its band below and above.
Curve = Callable[[Floats], tuple[Floats, Floats]]
Region = tuple[Floats, list[tuple[float, float]]]  # the roots, and the intervals

ROUNDING = 1e-9  # of the range of x: a root this far past an end still lies on it
_GRID = 2001  # a thousand cells over the data, far more than a curve has turns
_AT_TURNS = 200  # finer points about each turn, where two roots may hide in one cell
_HALVINGS = 60  # more than a float has bits of precision


def on_line(line: Floats, covariance: Floats, y: float, noise: float, reach: float) -> Region:
    """Solve (a + b u - y)² ≤ reach² (variance + noise) for u, which is Fieller's interval."""
    gap, slope = line[0] - y, line[1]
    roots = np.array([-gap / slope] if slope else [])
    # Expand about the root, or a precise line would lose its interval to cancellation.
    at = float(roots[0]) if len(roots) and slope**2 > reach**2 * covariance[1, 1] else 0.0
    gap, point = gap + slope * at, np.array([1, at])
    a = slope**2 - reach**2 * covariance[1, 1]
    b = gap * slope - reach**2 * covariance[1] @ point
    c = gap**2 - reach**2 * (point @ covariance @ point + noise)
    if b**2 <= a * c:
        return roots, [(-np.inf, np.inf)] if c <= 0 else []
    larger = -b - np.copysign(np.sqrt(b**2 - a * c), b)
    low, high = sorted([at + (larger / a if a else np.copysign(np.inf, larger)), at + c / larger])
    return roots, [(low, high)] if a >= 0 else [(-np.inf, low), (high, np.inf)]


@np.errstate(invalid="ignore")  # a law's variance may be infinite far from its data
def on_curve(
    curve: Curve, low: float, high: float, y: Floats, noise: Floats, reach: float, onward: bool
) -> list[Region]:
    """Find the roots between `low` and `high`, and the intervals that reach into that range.

    An interval is followed past the data for half their range, and beyond that is unbounded.
    Failing any other root, one that lies past the data in such an interval counts. With
    `onward`, for a law that holds past its data, so does any from 0 to that far.
    """
    span = high - low
    grid = np.r_[np.linspace(low - span / 2, high + span / 2, _GRID), low, high]
    grid = np.unique(np.r_[grid, [0.0] if grid[0] < 0 < low else []])
    mean, variance = curve(grid)
    # A law may not be defined all the way, as a power is not below 0. An interval stops there.
    gaps = grid[~np.isfinite(mean + variance.sum(axis=0))]
    below, above = gaps[gaps < low].max(initial=-np.inf), gaps[gaps > high].min(initial=np.inf)
    grid, mean = (array[(below < grid) & (grid < above)] for array in (grid, mean))
    first, last = np.where(np.isinf([below, above]), [below, above], grid[[0, -1]]).tolist()
    turns = np.flatnonzero(np.diff(np.diff(mean) > 0))
    grid = np.unique(np.r_[grid, np.linspace(grid[turns], grid[turns + 2], _AT_TURNS).ravel()])
    mean, variance = curve(grid)

    # Each crossing of the lower edge, the mean or the upper edge: its reading, side and cell.
    sides, crossings = np.array([-1.0, 0.0, 1.0]), [np.zeros((0, 4), np.int64)]
    for k in range(len(y)):
        above = mean + sides[:, None] * reach * np.sqrt(variance[[0, 0, 1]] + noise[k]) > y[k]
        side, cell = np.nonzero(np.diff(above))
        crossings.append(np.column_stack([np.full(len(side), k), side, cell, above[side, cell]]))
    which, side, cell, was_above = np.vstack(crossings).T
    left, right = grid[cell], grid[cell + 1]
    for _ in range(_HALVINGS):
        middle = (left + right) / 2
        centre, spread = curve(middle)
        edge = centre + sides[side] * reach * np.sqrt(np.where(side, *spread[::-1]) + noise[which])
        same = (edge > y[which]) == was_above
        left, right = np.where(same, middle, left), np.where(same, right, middle)

    regions: list[Region] = []
    low, high = (0.0, high + span / 2) if onward else (low, high)
    starts, slack = np.searchsorted(which, np.arange(len(y) + 1)), ROUNDING * span
    for k in range(len(y)):
        x, is_root = left[starts[k] : starts[k + 1]], side[starts[k] : starts[k + 1]] == 1
        inside = abs(mean[0] - y[k]) <= reach * np.sqrt(variance[int(y[k] > mean[0]), 0] + noise[k])
        ends = ([first] if inside else []) + sorted(x[~is_root].tolist()) + [last]
        pairs = [*zip(ends[::2], ends[1::2], strict=False)]
        pairs = [(a, b) for a, b in pairs if a <= high and b >= low]
        roots, past = x[is_root], np.maximum(low - x[is_root], x[is_root] - high)
        kept = past <= slack
        if len(roots) and not kept.any():  # as for a blank, which noise may put just below the data
            nearest = past.argmin()
            kept[nearest] = any(a <= roots[nearest] <= b for a, b in pairs)
        regions.append((roots[kept], pairs))
    return regions
