"""Two columns that both drift look related by chance, so their rows count for less."""

from collections.abc import Sequence

import numpy as np

from unbend.arrays import Floats
from unbend.dependence.crosstab import Pair, SurveyedColumns
from unbend.errors import counted, listed
from unbend.solve import serial
from unbend.tables.ordering import spread_evenly

_ROWS = 2**13  # of the sample, which is plenty to see a slow drift
_KNOTS, _EXACT = 24, 0.04  # of a curve in ranks, and the share that it may miss of a smooth one
_SUSPECT = 2.0  # standard errors: a false alarm costs little, since its inflation is near 1
_LEAST = 1.2  # an inflation that takes a level of 5% to 7%


def inflations(columns: SurveyedColumns, pairs: Sequence[Pair]) -> dict[Pair, float]:
    """Return how many rows count as one, for such pairs.

    The rows are tried in their own order and by any date. A large table's sample has no close
    neighbours, so its first rows are tried too.
    """
    size = len(next(iter(columns.sample.values())))
    step = -(-size // _ROWS)
    views = [
        ({k: x[::step] for k, x in columns.sample.items()}, step * columns.survey.n_rows / size)
    ]
    for date in (k for k, axis in columns.axes.items() if axis.variable.kind == "date"):
        (view, stride), n = views[0], len(views[0][0][date])
        order = np.lexsort([spread_evenly(np.arange(n)), view[date]])
        views.append(({name: x[order] for name, x in view.items()}, stride))
    if step > 1:
        head = columns.source.head()
        views.append(({k: axis.variable.encode(head[k]) for k, axis in columns.axes.items()}, 1))
    factors = dict[Pair, float]()
    for view, stride in views:
        ranks = {name: _ranks(x) for name, x in _without_copies(view).items()}
        alike = {
            k: serial.autocorrelations(x)
            for k, x in ranks.items()
            if serial.likeness(x, True, _SUSPECT)
        }
        left = {name: _left_alike(ranks[name], {k: ranks[k] for k in alike}) for name in alike}
        for x, y in ((x, y) for x, y in pairs if y in left.get(x, ()) and x in left[y]):
            # A real trend would make the two alike by itself, so one is taken less its line.
            either = ((alike[a], _about_line(ranks[a], ranks[b])) for a, b in [(x, y), (y, x)])
            factor = 1 + stride * float(min(serial.inflation(*both) for both in either) - 1)
            factors[x, y] = max(factor, factors.get((x, y), 1))
    return {pair: factor for pair, factor in factors.items() if factor > _LEAST}


def remarks(factors: dict[Pair, float]) -> list[str]:
    if not factors:
        return []
    return [
        f"In {counted(len(factors), 'pair')}, neighbouring rows are alike in both columns, so the "
        f"p-value counts up to {max(factors.values()):,.0f} rows as one: "
        f"{listed(f'{x} with {y}' for x, y in factors)}."
    ]


def _about_line(x: Floats, y: Floats) -> Floats:
    """Return the autocorrelations of what a line in x leaves of y."""
    x, y = (np.nan_to_num(each - np.nanmean(each)) for each in (x, y))
    return serial.autocorrelations(y - x * (x @ y) / (x @ x))


def _left_alike(x: Floats, others: dict[str, Floats]) -> set[str]:
    """Return the columns whose neighbours are still alike about their curve in x.

    In rows that were only sorted, a curve in the other column leaves independent noise, or none.
    """
    y, x = np.array([*others.values()]).T, np.nan_to_num(x, nan=-len(x))
    y = np.nan_to_num(y - np.nanmean(y, axis=0))
    knots = np.unique(np.quantile(x, np.linspace(0, 1, min(len(x) // 8, _KNOTS))))
    hats = np.array([np.interp(x, knots, hat) for hat in np.eye(len(knots))]).T
    left = y - hats @ np.linalg.lstsq(hats, y)[0]
    # The curve may miss a sharp bend in a tail, and that is no drift.
    typical = np.median(np.abs(left), axis=0)
    left, noisy = left.clip(-2 * typical, 2 * typical), typical > _EXACT * y.std(axis=0)
    # Two columns that each change only a few times are what the rows were sorted by.
    noisy &= np.count_nonzero(np.diff(y, axis=0), axis=0) + np.count_nonzero(np.diff(x)) > _KNOTS
    if serial.is_sorted(x):  # a curve's steps keep their direction, and a drift's do not
        steps = y[4:] - y[:-4]
        noisy &= np.sum(steps[4:] * steps[:-4], axis=0) < np.sum(steps**2, axis=0) / 3
    tests = zip(others, left.T, noisy, strict=True)
    return {
        name for name, errors, keep in tests if keep and serial.likeness(errors, False, _SUSPECT)
    }


def _without_copies(x: dict[str, Floats]) -> dict[str, Floats]:
    """Keep one row from each run of copies, as if the run's length were given as a weight."""
    bits = np.array([*x.values()], float).view(np.int64)  # so that NaN equals NaN
    new = np.r_[True, np.any(bits[:, 1:] != bits[:, :-1], axis=0)][: bits.shape[1]]
    return dict(
        zip(x, (bits if new.all() else bits.compress(new, axis=1)).view(float), strict=True)
    )


def _ranks(x: Floats) -> Floats:
    order, ranks = np.argsort(x), np.empty(len(x))
    ordered = x[order]
    ranks[order] = np.arange(0.5, len(x))
    if (tied := ordered[1:] == ordered[:-1]).any():
        edges = np.flatnonzero(np.r_[True, ~tied, True])
        ranks[order] = np.repeat((edges[:-1] + edges[1:]) / 2, np.diff(edges))
    ranks[np.isnan(x)] = np.nan
    return ranks
