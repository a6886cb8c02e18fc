"""A mean that keeps a column's direction.

Under a curved θ the mean depends on the spread as well as on η, so a monotone η is not enough. The
spread may follow at most one monotone column, and along that column the means are made monotone.
"""

from collections.abc import Callable

import numpy as np

from unbend.arrays import Encoded, Floats
from unbend.bases.response import Response
from unbend.terms.term import Effect

Move = Floats | float  # of η or of log sd: in each row, or at each point of a grid in each row


def monotone_along(
    means: Callable[[Move, Move], Floats],
    x: Encoded,
    effect: Effect,
    spread: Effect,
    direction: int,
    theta: Response,
) -> Floats:
    """Return the means, with each row's curve along the effect's column made to keep its direction.

    The curve is taken on a grid. Its running maximum from one end, and its running minimum from the
    other, are both monotone, and their average is the curve itself wherever that was so already.
    """
    name, knots = effect.term.name, effect.term.landmarks()
    knots, values = knots[~np.isnan(knots)], x[name]
    grid = np.sort(np.r_[knots, (knots[1:] + knots[:-1]) / 2])
    moves = (moved({name: grid})[:, None] - moved(x) for moved in (effect, spread))
    curve = direction * theta(means(*moves))
    curve = np.maximum.accumulate(curve) + np.minimum.accumulate(curve[::-1])[::-1]
    # Between the grid's points the curve follows the effect, and past its ends it goes on with it.
    inside, cell = values.clip(grid[0], grid[-1]), np.searchsorted(grid[1:-1], values)
    at_grid, at_inside = effect({name: grid}), effect({name: inside})
    rise, even = np.diff(at_grid)[cell], (inside - grid[cell]) / np.diff(grid)[cell]
    steep = np.abs(rise) > 1e-6 * np.ptp(at_grid)  # a flat stretch rises by rounding alone
    share = np.divide(at_inside - at_grid[cell], rise, out=even, where=steep).clip(0, 1)
    before, after = (direction * curve[k, np.arange(len(values))] / 2 for k in (cell, cell + 1))
    along = theta.inverse(before + share * (after - before) + effect(x) - at_inside)
    return np.where(np.isnan(values), means(0.0, 0.0), along)
