"""The descent of `laws/squares.py` from one start, where the linear coefficients are distinct.

On a few rows a step costs what its calls cost, so this one leaves nearly all to two of LAPACK's.
"""

from math import expm1, sqrt
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from unbend.arrays import Floats
from unbend.laws.descent import LEAST_DAMPING, STUCK
from unbend.laws.squares import LOST, Squares

_ROUNDING = 1e-15  # of y's length: what rounding may add to that of the residuals
_TINY = 1e-290  # a column's length, under which it has lost digits, or LAPACK takes it as 0
_LONGEST = 2.3  # a step in a log: tenfold
_DISTINCT = 1e-6  # of a slope: where the others leave less of it, the fit has run to a limit
_NEAR = 1e-14  # of the RSS: a descent that can go no further, with less to gain, is at a minimum


class End(NamedTuple):
    point: Floats
    rss: float  # infinite where the formula is not defined, or its linear part is not determined
    is_settled: bool = False  # whether it is a minimum inside the bounds, which determines them all


@np.errstate(all="ignore")
def descended(squares: Squares, start: Floats, steps: int, tolerance: float) -> End:
    """It stops after the step that could gain under that share of the RSS."""
    law, x, y, roots = squares.law, [*squares.x], squares.y, squares.roots
    linear, moving = squares.linear.nonzero()[0], (law.free & ~squares.linear).nonzero()[0]
    columns_at, slopes_at = law.tape(linear, zeroed=True), law.tape(moving)
    k, size = len(linear), len(linear) + len(moving)
    if len(y) <= size:
        return End(start, np.inf)
    eye, plateaus = np.eye(len(moving)), law.plateaus if squares.ordered else []
    is_upper, (low, high) = np.tri(len(moving)).T, law.ends[:, moving]
    logged = (low == 0).nonzero()[0].tolist()
    is_bounded = np.isfinite(law.ends[:, moving]).sum() > len(logged)

    def projected(point: Floats) -> tuple[float, Floats]:
        """Solve the linear coefficients in place. Return the RSS, and the columns of a step."""
        value, *columns = columns_at(*point, *x)
        matrix = np.empty((size + 1, len(y)))
        for j, column in enumerate(columns):
            np.multiply(column, roots, matrix[j])
        left = np.multiply(y - value, roots, matrix[-1])
        if k:
            upper, left, failed = lapack.dgels(matrix[:k].T, left)
            point[linear], left = left[:k], left[k:]
            if failed or any(abs(upper[j, j]) < LOST * abs(upper[0, j]) + _TINY for j in range(k)):
                return np.inf, matrix
        if plateaus and point[plateaus[1]] < point[plateaus[0]]:
            return np.inf, matrix
        rss = float(left.dot(left))
        return rss if rss + 0 * sum(point.tolist()) < np.inf else np.inf, matrix

    point, damping, is_new = start.copy(), 1e-3, True
    rss, matrix = projected(point)
    if rss == np.inf or k == size:
        return End(point, rss, rss < np.inf)
    for steps_left in reversed(range(steps)):
        if is_new:
            for j, slope in enumerate(slopes_at(*point, *x)[1:], k):
                np.multiply(slope, roots, matrix[j])
            upper = lapack.dgeqrf(matrix.T)[0]
            if not abs(upper[size, size]) < np.inf:  # a slope that is not finite has the limit 0
                upper = lapack.dgeqrf(np.where(np.isfinite(matrix), matrix, 0).T)[0]
            slopes, left = upper[k:size, k:size] * is_upper, upper[k:size, size]  # Kaufman's
            lengths = np.hypot.reduce(slopes, initial=0)
            # A coefficient stays where the linear ones can do all that it does.
            lengths[lengths <= LOST * np.hypot.reduce(upper[:k, k:size], initial=_TINY)] = np.inf
            slopes /= lengths
            square, gradient, promise = slopes.T.dot(slopes), left.dot(slopes), left.dot(left)
        step, at = lapack.dposv(square + damping * eye, gradient)[1], point[moving]
        change = step / lengths
        for j in logged:  # a positive coefficient moves by its log, in which valleys are straighter
            change[j] = at[j] * expm1(min(max(change[j] / at[j], -_LONGEST), _LONGEST))
        trial = point.copy()
        if is_bounded:  # a step goes at most nine tenths of the way to a bound
            change = change.clip(0.9 * (low - at), 0.9 * (high - at))
        trial[moving] = at + change
        reached, its_matrix = projected(trial)
        # The last steps are too small for the RSS to judge, and are trusted.
        if is_new := reached <= rss + 2 * _ROUNDING * sqrt(rss):
            point, rss, matrix = trial, reached, its_matrix
        enough = tolerance if is_new and steps_left else max(tolerance, _NEAR)
        if promise <= enough * rss + _ROUNDING**2 / 10:
            upper = np.abs(upper[:size, :size]) * np.tri(size).T
            return End(point, rss, bool((upper.diagonal() > _DISTINCT * upper.max(axis=0)).all()))
        damping = max(damping * (0.1 if is_new else 10.0), LEAST_DAMPING)
        if damping > STUCK or abs(step.dot(gradient)) * (1 + 1e3 * damping) < tolerance * rss / 100:
            break
    return End(point, rss)
