"""Iterative refinement of least squares, which recovers the digits that rounding took.

The residuals r and the products Φᵀr are found in twice the precision, and the factor, which need
only be roughly right, turns them into a correction.
"""

from dataclasses import replace
from functools import reduce
from operator import add
from typing import Any

import numpy as np

from unbend.curves.fit import Fit
from unbend.curves.statistics import Batch
from unbend.solve.double_double import DoubleDouble

MOST_CELLS = 1_000_000  # rows times coefficients: all are held at once, as pairs of floats


@np.errstate(all="ignore")
def refined(fit: Fit, rows: Batch) -> Fit:
    basis: Any = fit.basis
    columns = list(basis.columns([DoubleDouble.of(x) for x in rows.x]))
    precision = (1.0 if rows.weights is None else rows.weights) / np.square(rows.sigma)
    mean, target = DoubleDouble.of(fit.mean), DoubleDouble.of(rows.y) - fit.origin
    for _ in range(2):  # the second step mends the first one's own rounding
        residuals = target - reduce(add, (column * mean[k] for k, column in enumerate(columns)))
        weighted = residuals * precision
        gradient = np.array([(column * weighted).total() for column in columns])
        mean = mean + fit.root @ (fit.root.T @ gradient)
    raw = reduce(add, (column * mean[k] for k, column in enumerate(basis.in_raw(DoubleDouble.of))))
    coef = (raw + fit.origin * np.eye(basis.size)[0]).high
    residual = float(weighted.high @ residuals.high)
    if not np.isfinite([*coef, residual]).all():  # the splitting overflows before floats do
        return fit
    variance = fit.variance
    if 0 < fit.dof < np.inf and residual > 0:
        variance = residual / fit.dof
    return replace(fit, mean=mean.high, coef=coef, residual=residual, variance=variance)
