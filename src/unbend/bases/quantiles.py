"""Where a column's values lie, with weights counted as repeats."""

import numpy as np

from unbend.arrays import Floats


def distinct(
    x: Floats, weights: Floats | None, ends: tuple[float, float] = (np.inf, -np.inf)
) -> tuple[Floats, Floats]:
    """The values present in x, rising, and the weight on each.

    Where x is a sample that missed the column's `ends`, they join it with next to no weight.
    """
    present = ~np.isnan(x)
    if weights is None:
        values, counts = np.unique(x[present], return_counts=True)
        mass = counts.astype(float)
    else:
        values, which = np.unique(x[present], return_inverse=True)
        mass = np.bincount(which, weights[present], len(values)).astype(float)
    if ends[0] < values[:1].min(initial=np.inf):
        values, mass = np.r_[ends[0], values], np.r_[1e-9, mass]
    if ends[1] > values[-1:].max(initial=-np.inf):
        values, mass = np.r_[values, ends[1]], np.r_[mass, 1e-9]
    return values, mass


def quantiles(values: Floats, mass: Floats, count: int = 200) -> Floats:
    """`count` of the rising `values` that each stand for an equal share of the mass."""
    total = np.cumsum(mass)
    return np.asarray(values[np.searchsorted(total, (np.arange(count) + 0.5) / count * total[-1])])


def quantile_knots(values: Floats, mass: Floats, intervals: int, tails: bool = False) -> Floats:
    """Knots from the first value to the last, with about equal mass between them.

    With `tails` they crowd toward the ends, where a response bends most.
    """
    if len(values) <= intervals + 1:
        return values
    # A heavy tie counts as one interval's worth, or it would swallow the knots.
    heaviest = np.sort(mass)[::-1][:intervals]
    rest = mass.sum() - np.cumsum(heaviest) + heaviest
    mass = np.minimum(mass, np.min(rest / np.arange(intervals, 0, -1)))
    ranks = np.cumsum(mass) - mass / 2
    shares = np.linspace(0, 1, intervals + 1)
    if tails:
        shares = np.sin(np.pi / 2 * shares) ** 2
    return np.unique(np.interp(shares, (ranks - ranks[0]) / np.ptp(ranks), values))


def middle(x: Floats, weights: Floats | None) -> float:
    """The median, with each value counted as often as its weight says."""
    return float(np.quantile(x, 0.5, weights=weights, method="inverted_cdf"))
