"""Where a column's values lie, with weights counted as repeats."""

import numpy as np

from unbend.arrays import Bools, Floats

_MANY = 8192  # values, which tell a quantile well, and past which a sort is worth avoiding


def distinct(
    x: Floats, weights: Floats | None, ends: tuple[float, float] = (np.inf, -np.inf)
) -> tuple[Floats, Floats]:
    """Return the distinct values of x in order, and the weight on each.

    Where x is a sample that missed the column's `ends`, they join it with next to no weight.
    """
    present = ~np.isnan(x)
    if weights is None:
        values = np.sort(x)[: np.count_nonzero(present)]  # NaN sorts last
        mass = np.ones(len(values))
        if (tied := values[1:] == values[:-1]).any():
            firsts = np.flatnonzero(np.r_[True, ~tied])
            values, mass = values[firsts], np.diff(firsts, append=float(len(values)))
    else:
        values, which = np.unique(x[present], return_inverse=True)
        mass = np.bincount(which, weights[present], len(values)).astype(float)
    if ends[0] < values[:1].min(initial=np.inf):
        values, mass = np.r_[ends[0], values], np.r_[1e-9, mass]
    if ends[1] > values[-1:].max(initial=-np.inf):
        values, mass = np.r_[values, ends[1]], np.r_[mass, 1e-9]
    return values, mass


def quantiles(values: Floats, mass: Floats, count: int = 200) -> Floats:
    """Return `count` of the sorted `values`, each of which stands for an equal share of mass."""
    total = np.cumsum(mass)
    return np.asarray(values[np.searchsorted(total, (np.arange(count) + 0.5) / count * total[-1])])


def blurred(marks: Floats, n_rows: float) -> Floats:
    """Return quantiles that run straight between means of ten rows, so are no row's own."""
    places, n_runs = np.arange(len(marks)), max(int(min(n_rows / 10, len(marks))), 1)
    if n_runs == len(marks) or len(np.unique(marks)) <= 12:  # values that many rows share
        return marks
    sizes = len(marks) // n_runs + (np.arange(n_runs) < len(marks) % n_runs)
    firsts = np.cumsum(sizes) - sizes
    centres, means = firsts + (sizes - 1) / 2, np.add.reduceat(marks, firsts) / sizes
    return np.asarray(
        np.interp(places, np.r_[-1, centres, len(marks)], np.r_[marks[0], means, marks[-1]])
    )


def quantile_knots(values: Floats, mass: Floats, intervals: int, tails: bool = False) -> Floats:
    """Return knots from the first value to the last, with about equal mass between them.

    With `tails` they crowd toward the ends, where a response bends most.
    """
    if len(values) <= intervals + 1:
        return _apart(values)
    if mass.max() * intervals > mass.sum():
        # A heavy tie counts as one interval's worth, or it would swallow the knots.
        heaviest = np.sort(np.partition(mass, -intervals)[-intervals:])[::-1]
        rest = mass.sum() - np.cumsum(heaviest) + heaviest
        mass = np.minimum(mass, np.min(rest / np.arange(intervals, 0, -1)))
    ranks = np.cumsum(mass) - mass / 2
    shares = np.linspace(0, 1, intervals + 1)
    if tails:
        shares = np.sin(np.pi / 2 * shares) ** 2
    return _apart(np.interp(shares, (ranks - ranks[0]) / (ranks[-1] - ranks[0]), values))


def _apart(knots: Floats) -> Floats:
    """Drop each knot that only rounding sets apart from the next, given the whole range."""
    place = (knots - knots[0]) / (np.ptp(knots) or 1)
    apart = np.diff(place, append=2) > 1e-13 * place + 1e-50
    return np.unique(np.r_[knots[0], knots[apart & (place > 1e-50)]])


def middle(x: Floats, weights: Floats | None) -> float:
    """Return the weighted median."""
    return float(np.quantile(x, 0.5, weights=weights, method="inverted_cdf"))


@np.errstate(over="ignore")
def far_gaps(values: Floats, mass: Floats) -> tuple[float, Floats]:
    """Return the median, and a distance from it inside each gap that cuts off a few values.

    At a gap, the distance grows over fivefold from one value to the next. By chance that parts the
    largest value from 1 column in 100 of t with 3 degrees of freedom, and from none of the normal.
    """
    total = np.cumsum(mass)
    most = max(total[-1] / 10, 1)  # beyond a gap
    places = np.searchsorted(total, [1.01 * most, total[-1] / 2, total[-1] - 1.01 * most])
    low, centre, high = values.take(places, mode="clip").tolist()
    if max(centre - values[0], values[-1] - centre) <= 5 * max(centre - low, high - centre):
        return centre, np.zeros(0)  # a gap would lie past `low` and `high`, and there is no room
    distance = np.abs(values - centre)  # two runs, which a stable sort only has to merge
    order = np.argsort(distance, kind="stable")[1:]  # a tie at the median is no spread
    distance, beyond = distance[order], np.cumsum(mass[order][::-1])[::-1]
    few = beyond[1:] <= np.minimum(most, beyond[:1] / 2)
    return centre, 2 * distance[:-1][few & (distance[1:] > 5 * distance[:-1])]


def are_far(x: Floats, weights: Floats | None) -> Bools:
    """Flag the values that lie beyond one of the `far_gaps`."""
    if len(x) > _MANY and (weights is None or not np.ptp(weights)):
        # Nine tenths of the values lie within a gap, so a sample bounds where it can start.
        middle = np.median(some := x[:: len(x) // _MANY])
        if max(x.max() - middle, middle - x.min()) < 5 * np.quantile(np.abs(some - middle), 0.88):
            return np.zeros(len(x), bool)
    centre, gaps = far_gaps(*distinct(x, weights))
    return np.asarray(np.abs(x - centre) > gaps.min(initial=np.inf))


def bulk(x: Floats) -> Floats:
    """Return the range of x, without the few extremes that would stretch an axis by over half."""
    values = np.sort(x[np.isfinite(x)])
    if len(values) < 10:
        return values[[0, -1]] if len(values) else np.zeros(2)
    low, high = values[[(k := 1 + len(values) // 100), -1 - k]]
    room = (high - low) / 2 or np.inf
    return np.asarray(values[(low - room <= values) & (values <= high + room)][[0, -1]])
