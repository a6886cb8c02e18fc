"""Iterative refinement of least squares, which recovers the digits that rounding took.

The residuals r and the products Φᵀr are found in twice the precision, and the factor, which need
only be roughly right, turns them into a correction.
"""

from dataclasses import replace
from functools import reduce
from operator import add
from typing import Any

import numpy as np

from unbend.models.linear.record import Batch
from unbend.models.linear.solution import Solution
from unbend.solve.twofold import Twofold

MOST_CELLS = 1_000_000  # rows times coefficients


@np.errstate(all="ignore")
def polished(solution: Solution, rows: Batch) -> Solution:
    basis: Any = solution.basis
    columns = list(basis.columns([Twofold.of(x) for x in rows.x]))
    precision = (1.0 if rows.weights is None else rows.weights) / np.square(rows.sigma)
    mean, target = Twofold.of(solution.mean), Twofold.of(rows.y) - solution.origin
    for _ in range(2):
        residuals = target - reduce(add, (column * mean[k] for k, column in enumerate(columns)))
        weighted = residuals * precision
        gradient = np.array([(column * weighted).total() for column in columns])
        mean = mean + solution.root @ (solution.root.T @ gradient)
    raw = reduce(add, (column * mean[k] for k, column in enumerate(basis.in_raw(Twofold.of))))
    coef = (raw + solution.origin * np.eye(basis.size)[0]).high
    residual = float(weighted.high @ residuals.high)
    if not np.isfinite([*coef, residual]).all():  # the splitting overflows before floats do
        return solution
    variance = solution.variance
    if 0 < solution.dof < np.inf and residual > 0:
        variance = residual / solution.dof
    return replace(solution, mean=mean.high, coef=coef, residual=residual, variance=variance)
