"""The rank-one update: one row of plain numbers, without the cost of a table.

This is the one place that changes a model in place. A row takes about a microsecond, and
copying the factor and the sample for each would take several times as long.
"""

from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from unbend.arrays import Floats
from unbend.bases.polynomial import Affine, Polynomial
from unbend.driver.conjugate.statistics import Statistics
from unbend.fitting.curves.state import CurveState

_FLOAT = np.dtype(float)
_NUMBERS = (float, int, np.floating, np.integer)
_FAR = 5.0  # standard errors: a row missed by more goes by a table, where outliers are judged
_ROOM = 1 / 8  # of the range of x, left at each end so that a stream seldom changes the basis


@cache
def _givens() -> Any:
    """Numba is imported only when a single row first needs it."""
    from unbend.moments import givens

    return givens


def add_row(state: CurveState, x: Any, y: Any) -> CurveState | None:
    """Return the state with this row; or None, with nothing changed, if it must go by a table."""
    statistics, names = state.learned, state.features.plain
    if type(statistics) is not Statistics or state.spread is not None:
        return None
    basis, factor, sigma = statistics.basis, statistics.factor, state.settings.sigma
    if type(y) is not float:
        y = _one_number(y)
    if y is None or names is None or sigma is None:
        return None
    upper, sums, fade = factor.upper, factor.sums, factor.forgetting
    seen, origin, far = statistics.seen, statistics.origin, _FAR if state.robust else 0.0
    if type(basis) is Affine:
        if type(x) is not np.ndarray or x.ndim != 1 or x.dtype is not _FLOAT:
            x = _one_row(x, names, state.features.schema.weights)
        add = _givens().add_affine
        if x is None or not add(upper, sums, fade, seen, origin, basis.centre, x, y, sigma, far):
            return None
    elif type(basis) is Polynomial and (x := _one_number(x)) is not None:
        add, centre, radius = _givens().add_polynomial, basis.centre, basis.radius
        if not add(
            upper, sums, fade, seen, origin, centre, radius, basis.intercept, x, y, sigma, far
        ):
            return _add_in_wider_basis(state, statistics, x, y)
    else:
        return None
    state.solved = None  # it was for the rows as they were
    return state


def _add_in_wider_basis(
    old: CurveState, statistics: Statistics, x: float, y: Any
) -> CurveState | None:
    basis: Any = statistics.basis
    if not (np.isfinite([x, y]).all() and statistics.low < statistics.high):
        return None
    low, high = statistics.span()
    low, high = np.minimum(low, x), np.maximum(high, x)
    wider = basis.on(low - _ROOM * (high - low), high + _ROOM * (high - low))
    if abs(x - basis.centre) <= basis.radius or abs(x - wider.centre) > wider.radius:
        return None
    return add_row(replace(old, learned=statistics.moved(wider, statistics.origin)), x, y)


def _one_number(value: Any) -> float | None:
    if type(value) in (np.ndarray, list, tuple) and np.shape(value) == (1,):
        value = value[0]
    return float(value) if isinstance(value, _NUMBERS) else None


def _one_row(x: Any, names: list[str], weights: str | None) -> Floats | None:
    if type(x) is dict and weights not in x:
        x = [*map(x.get, names)]
    elif type(x) not in (np.ndarray, list, tuple):
        return None
    try:
        row = np.asarray(x)
    except ValueError:  # ragged, which the table will explain
        return None
    if row.ndim == 1 and row.dtype is _FLOAT:
        return row
    one = row.dtype.kind in "fiu" and row.shape in [(len(names),), (1, len(names))]
    return row.astype(float).ravel() if one else None
