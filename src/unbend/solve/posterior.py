"""The Gaussian posterior from a triangular factor, without ever squaring it.

With the data's factor [R r] and a prior written as rows [P p], the mean v minimises
‖Rv - r‖² + ‖Pv - p‖², and the covariance is S = (RᵀR + PᵀP)⁻¹ in units of the noise variance.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import qr, solve_triangular

from unbend.arrays import Floats, Ints


@dataclass(frozen=True)
class Posterior:
    mean: Floats
    root: Floats  # S = root @ root.T
    residual: float  # ‖Rv - r‖²
    edf: float  # the trace of the hat matrix
    alpha: float = 0.0
    variance: float = 1.0  # of a reading whose sigma is 1; NaN where no residual is left to tell
    dof: float = np.inf
    log_evidence: float = np.nan
    misfit: float = np.nan  # the residual, plus the prior's part
    log_det: float = np.nan  # of S⁻¹
    wide_root: Floats | None = None  # for the coefficients' errors, where S would understate them


def posterior(upper: Floats, prior: Floats) -> Posterior:
    size = upper.shape[1] - 1
    rows = np.vstack([upper, prior])
    # A prior on raw powers has rows of wildly different sizes. With the rows sorted and the
    # columns pivoted, each keeps its own digits (Cox and Higham 1998).
    order = np.argsort(-np.abs(rows[:, :-1]).max(axis=1, initial=0), kind="stable")
    q, r, pivots = qr(rows[order, :-1], mode="economic", pivoting=True, check_finite=False)
    both = np.empty((size, size + 1))
    rights = np.column_stack([np.eye(size), q.T @ rows[order, -1]])
    both[pivots] = solve_triangular(r, rights, check_finite=False)
    mean, root = both[:, -1].copy(), both[:, :-1].copy()
    # Projecting is safer than subtracting Pv, whose terms may be huge and cancel.
    squares = (rows[order, -1] - q @ (q.T @ rows[order, -1])) ** 2
    data = order < len(upper)
    log_det = 2 * float(np.log(np.abs(np.diag(r))).sum())
    residual, edf = float(squares[data].sum()), float(np.sum(q[data] ** 2))
    return Posterior(mean, root, residual, edf, misfit=float(squares.sum()), log_det=log_det)


def first_undetermined(upper: Floats) -> int | None:
    """Return the first feature that is a mix of those before it, to rounding."""
    lengths = np.linalg.norm(upper[:, :-1], axis=0)
    lost = np.abs(np.diag(upper)[:-1]) <= 1e-11 * lengths  # under five digits would be left
    return int(lost.argmax()) if lost.any() else None


def explaining(upper: Floats, feature: int) -> list[int]:
    """Return the earlier features of which an undetermined one is a mix."""
    before = upper[:feature, :feature]
    shares = np.abs(np.linalg.solve(before, upper[:feature, feature]))
    shares *= np.linalg.norm(before, axis=0)
    return list(np.flatnonzero(shares > 1e-6 * shares.max(initial=0)).tolist())  # past rounding


def keeping(upper: Floats, features: Ints) -> Floats:
    """Return the factor of these features and the target alone."""
    if (size := len(features)) < len(upper) and np.array_equal(features, np.arange(size)):
        few = upper[: size + 1, : size + 1].copy()  # the first features are triangular already
        few[:size, -1], few[-1, -1] = upper[:size, -1], np.hypot.reduce(np.abs(upper[size:, -1]))
        return few
    kept = qr(upper[:, np.r_[features, -1]], mode="r", check_finite=False)[0]
    return np.asarray(kept[: len(features) + 1], float)
