"""A test that a term is zero, which does not depend on the smoothness chosen for the term.

With the other terms integrated out, a term's score u has the covariance I if the term is zero. So
uᵀ(I + Λ₀)⁻¹u is a weighted sum of χ², for any fixed Λ₀, and Satterthwaite's F gives its tail.
"""

import numpy as np
from scipy.special import fdtrc

from unbend.arrays import Floats, Ints
from unbend.solve.ridge import Ridge

# Λ₀ is this share of a block's mean information, which leaves a spline about four degrees of
# freedom. Less would find finer shapes, and plain ones less often.
_PRIOR = 1 / 3
# The tests overlap, and θ and the weights were chosen on the same rows. In simulations that let a
# useless column pass 0.05 in about 6% of tables, so p is raised by this factor.
_CAUTION = 1.2


def pvalue(ridge: Ridge, blocks: Ints, features: slice, mixes: Floats, dof: float) -> float:
    """Test these features, on responses Y @ mixes whose noises are independent and unit."""
    firsts = np.cumsum(blocks) - blocks
    in_term = (firsts >= features.start) & (firsts < features.stop)
    if features == ridge.data.shifted.span:
        return _diagonal_pvalue(ridge, blocks, int(in_term.argmax()), mixes, dof)
    precision, sizes = np.linalg.inv(ridge.covariance.block(features)), blocks[in_term]
    scores = precision @ np.column_stack([ridge.coefficients(mix)[features] for mix in mixes.T])
    information = precision - np.diag(ridge.precision[features])
    means = np.add.reduceat(np.diag(information), firsts[in_term] - features.start) / sizes
    # Information under a millionth of the prior's is what rounding left of the difference.
    prior = np.maximum(_PRIOR * means.repeat(sizes), 1e-6 * ridge.precision[features])

    def leading_pvalue(k: int) -> float:
        both = np.hstack([information[:k, :k], scores[:k]])
        solved = np.linalg.solve(information[:k, :k] + np.diag(prior[:k]), both)
        shares, square = solved[:, :k], np.sum(scores[:k] * solved[:, k:])
        return _f_tail(square, np.trace(shares), np.sum(shares * shares.T), mixes.shape[1], dof)

    # Combine a test of the simplest block alone, such as the straight line, with one of the whole.
    pvalues = np.clip([*map(leading_pvalue, {int(sizes[0]), len(prior)})], 1e-300, 1 - 1e-9)
    return float(cauchy_combination(pvalues, np.ones(len(pvalues)), _CAUTION))


def cauchy_combination(pvalues: Floats, weights: Floats, inflation: float) -> Floats:
    """Combine p-values (Liu and Xie 2020), and raise a small result by the factor `inflation`.

    The p-values lie along the last axes, in the shape of `weights`.
    """
    cauchy = (weights / np.tan(np.pi * pvalues)).sum(axis=tuple(range(-weights.ndim, 0)))
    combined = np.arctan2(weights.sum(), cauchy) / np.pi
    return np.asarray(-np.expm1(inflation * np.log1p(-combined)))


def _diagonal_pvalue(given: Ridge, blocks: Ints, block: int, mixes: Floats, dof: float) -> float:
    """Test a diagonal block, which is too large to invert, by solving again under Λ₀."""
    features, precision = given.data.shifted.span, given.precision.copy()
    precision[features] = prior = _PRIOR * given.data.shifted.diagonal.mean()
    ridge = Ridge(given.data, precision)
    square = sum(ridge.marginal(ridge.coefficients(mix), features)[1] for mix in mixes.T)
    unused = prior * ridge.variances[features].sum()
    twice = prior**2 * ridge.coupling(np.zeros(len(precision)), blocks)[block, block]
    size = blocks[block]
    return _f_tail(square, size - unused, size - 2 * unused + twice, mixes.shape[1], dof)


def _f_tail(square: float, total: float, squares: float, responses: int, dof: float) -> float:
    """Return Satterthwaite's tail of Σ aᵢχ², given Σ aᵢ and Σ aᵢ² for each response."""
    if total < 1e-6 or squares <= 0:  # the other terms leave nothing to test
        return 1.0
    ratio = max(square, 0) / total / responses
    return float(fdtrc(responses * total**2 / squares, min(dof, 1e9), ratio))
