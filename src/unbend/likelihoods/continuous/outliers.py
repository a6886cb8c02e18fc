"""Rows so far out that they have no say in θ, which could otherwise bend to fit them."""

from typing import Any

import numpy as np

from unbend.arrays import Bools, Floats
from unbend.bases.quantiles import distinct, quantiles
from unbend.gam.regression import Regression
from unbend.gam.rows import Rows

_GROSS = 10.0  # scales from the fit: under t with 4 degrees of freedom, one row in 2,000
_MOST = 0.1  # of the rows; more are a part of the process


def far_out(rows: Rows) -> Bools:
    """Before any fit: values far from the bulk, and from it on a log scale too if there is one."""

    def fences(values: Floats, weights: Floats) -> Any:
        low, high = _deciles(values, weights)
        reach = 2 * (high - low) or np.inf
        return low - reach, high + reach

    low, high = fences(rows.y, rows.repeats)
    if (above := rows.y > 0).any() and low < np.inf and rows.mean(rows.y < 0) < _MOST:
        high = max(high, np.exp(min(fences(np.log(rows.y[above]), rows.repeats[above])[1], 700)))
    return _few((rows.y < low) | (rows.y > high), rows)


def foreseen(found: Regression, far: Bools) -> Bools:
    """The `far` rows that the columns themselves put far out, on the side where they lie."""
    rows, (low, high) = found.sample.rows, _deciles(found.fitted, found.sample.rows.repeats)
    alike = far & np.where(found.sample.z > 0, found.fitted > high, found.fitted < low)
    return np.asarray(alike & (rows.mean(alike) > rows.mean(far) / 2))


def gross(squares: Floats, rows: Rows) -> Bools:
    """After a fit, from the squared errors in scales."""
    return _few(squares > _GROSS**2, rows)


def _deciles(values: Floats, weights: Floats) -> Any:
    return quantiles(*distinct(values, weights), 5)[[0, -1]]


def _few(flagged: Bools, rows: Rows) -> Bools:
    return flagged & (rows.mean(flagged) <= _MOST)
