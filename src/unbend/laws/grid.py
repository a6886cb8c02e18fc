"""Starts for many curves: one grid of the nonlinear coefficients serves them all.

At each point of the grid the linear coefficients are solved by least squares. The curves' rows are
summed at common values of x, so all those sums come from a few matrix products.
"""

import numpy as np

from unbend.arrays import Bools, Floats, Ints
from unbend.laws.batch import Batch
from unbend.laws.coordinates import LawCoordinates
from unbend.laws.starts import Starts, drawn
from unbend.solve.stacked import dot, solved

_VALUES = 256  # of x; where there are more, neighbours are merged
_CELLS = 2**15  # points of the grid times curves at a time, which stay in the cache


def grid(space: LawCoordinates, x: Floats, y: Floats, size: int) -> Floats:
    """Return so many points, drawn to suit these rows. The first has the user's own starts."""
    law = space.law
    starts = [Starts.of(law, x, y, k) for k in range(len(x))]
    coef = drawn(starts, np.random.default_rng(0), size, 0 * y)
    coef[0] = [law.start.get(name, value) for name, value in zip(law.names, coef[0], strict=True)]
    return space.of(np.where(np.abs(coef) < 1e200, coef, np.nanmedian(coef, axis=0)).T)


@np.errstate(all="ignore")
def best_starts(batch: Batch, points: Floats, solving: Bools, count: int) -> tuple[Floats, Ints]:
    """Return `count` starts for each curve, and which points they came from.

    Each is the best in its own share of the `points`. Those `solving` are linear coordinates.
    """
    space, n_curves = batch.coordinates, batch.y.shape[1]
    assert isinstance(space, LawCoordinates)
    values, which = _merged(batch.x)
    cells, weights = (which * n_curves + np.arange(n_curves)).ravel(), batch.roots**2
    weight, total = (
        np.bincount(cells, k.ravel(), values.shape[1] * n_curves).reshape(-1, n_curves)
        for k in (weights, weights * batch.y)
    )
    points = np.where(solving[:, None], 0, points[:, : points.shape[1] // count * count])
    fixed, slopes = space.at(values[..., None], points)
    shape = values.shape[1], points.shape[1]
    linear = [slopes[j] for j in np.flatnonzero(solving)]
    columns = np.array([np.broadcast_to(k, shape).T for k in (*linear, fixed)])
    undefined = ~np.isfinite(columns).all(axis=0)
    columns[:, undefined] = 0
    pairs, size = columns[:, None] * columns, len(linear)

    def some(part: slice) -> tuple[Floats, Ints]:
        gram, rights = pairs @ weight[:, part], columns @ total[:, part]
        left = rights[:size] - gram[:size, size]
        coef = solved(gram[:size, :size], left[:, None])[:, 0]
        rss = gram[size, size] - 2 * rights[size] - dot(coef, left)
        ends = space.ends[:, solving, None, None]
        if np.isfinite(ends).any():
            off = coef.clip(*ends) - coef
            coef, rss = coef + off, rss + np.einsum("i...,ij...,j...", off, gram[:size, :size], off)
        if undefined.any():
            rss[undefined @ weight[:, part] > 0] = np.inf
        rss[np.isnan(rss)] = np.inf
        if space.law.is_ordered:
            bottom, top = (
                space.units[j] * (coef[np.sum(solving[:j])] if solving[j] else points[j, :, None])
                for j in space.law.plateaus
            )
            rss = np.where(top < bottom, np.maximum(rss, 1e300), rss)
        shares = rss.reshape(-1, count, rss.shape[1])
        best = shares.argmin(axis=0) * count + np.arange(count)[:, None]
        starts = points[:, best]
        starts[solving] = coef[:, best, np.arange(rss.shape[1])]
        return starts, best

    width = max(_CELLS // points.shape[1], 1)
    starts, best = zip(*(some(slice(k, k + width)) for k in range(0, n_curves, width)), strict=True)
    return np.concatenate(starts, axis=-1), np.concatenate(best, axis=-1)


def _merged(x: Floats) -> tuple[Floats, Ints]:
    """Return a few values of the inputs, and which of them stands for each row."""
    if np.all(x == x[..., :1]) and x.shape[1] <= _VALUES:
        return x[..., 0], np.broadcast_to(np.arange(x.shape[1])[:, None], x.shape[1:])
    keys, most = np.zeros(x[0].size, np.int64), max(int(_VALUES ** (1 / len(x))), 4)
    for column in x:
        values, ranks = np.unique(column.ravel(), return_inverse=True)
        keys = keys * most + ranks * min(len(values), most) // len(values)
    _, first, which = np.unique(keys, return_index=True, return_inverse=True)
    rows = x.reshape(len(x), -1)
    moves = [np.bincount(which, column - column[first][which]) for column in rows]
    return rows[:, first] + moves / np.bincount(which), which.reshape(x.shape[1:])
