"""Student's t, fitted to squared errors."""

import numpy as np
from scipy.special import betaln, stdtrit

from unbend.arrays import Floats

FEWEST_DOF = 2.5  # keeps the variance finite
_DOFS = (FEWEST_DOF, 3.0, 3.5, 4.0, 5.0, 6.0, 8.0, 10.0, 14.0, 20.0, 30.0)
_NORMAL_BONUS = 2.5  # in log likelihood: what heavy tails must gain over the normal


def logpdf(squares: Floats, dof: float) -> Floats:
    """Return the log density at t, given t². With infinite `dof` it is the normal's."""
    if np.isinf(dof):
        return np.asarray(-(squares + np.log(2 * np.pi)) / 2)
    constant = -betaln(dof / 2, 0.5) - np.log(dof) / 2
    return np.asarray(constant - (dof + 1) / 2 * np.log1p(squares / dof))


def critical_value(level: float, dof: float) -> float:
    """Return the |t| within which `level` of the probability lies."""
    return float(stdtrit(dof, (1 + level) / 2))


def widening(dof: float) -> float:
    """Return how much wider Student's 90% interval is than the normal's."""
    return critical_value(0.9, max(dof, 1)) / critical_value(0.9, np.inf)


def weights(squares: Floats, dof: float) -> Floats:
    """Return each row's weight in least squares, given t². Even the normal discounts |t| > 8."""
    return 64 / np.maximum(squares, 64) if np.isinf(dof) else (dof + 1) / (dof + squares)


def fitted(squares: Floats, repeats: Floats) -> tuple[float, float]:
    """Return the squared scale and the degrees of freedom of highest likelihood."""
    # Bins of 5% in the square make the search cost the same for any number of rows.
    bins = np.floor(20 * np.log(squares.clip(1e-200, 1e200))).astype(np.int64)
    mass, sums = (np.bincount(bins - bins.min(), w) for w in (repeats, repeats * squares))
    squares, mass = sums[mass > 0] / mass[mass > 0] + 1e-200, mass[mass > 0]

    normal = float(np.average(squares, weights=mass))
    dofs, least = np.array(_DOFS)[:, None], 1e-16 * normal  # above 0, for exact fits
    # About 70% of a normal lies within one scale.
    start = squares[np.searchsorted(np.cumsum(mass), 0.7 * mass.sum())]
    variances = np.full_like(dofs, max(start, least))
    for _ in range(20):  # reweighting: more steps would be closer, and slower
        weights = mass / (dofs + squares / variances)
        variances = (weights @ squares / weights.sum(axis=1)).clip(least)[:, None]

    def scored(variance: float, dof: float) -> tuple[float, float, float]:
        likelihood = mass @ logpdf(squares / variance, dof) - mass.sum() * np.log(variance) / 2
        return float(likelihood + _NORMAL_BONUS * np.isinf(dof)), variance, dof

    return max(map(scored, [normal, *variances.ravel().tolist()], [np.inf, *_DOFS]))[1:]
