"""Variances that borrow from each other, as in limma (Smyth 2004).

Each has the prior s₀² d₀ / χ²(d₀), so with RSS on d degrees of freedom its estimate is
(d₀ s₀² + RSS) / (d₀ + d), on d₀ + d. A few variances say little of d₀, so that is averaged over.
"""

import numpy as np
from scipy.special import digamma, gammaln, softmax

from unbend.arrays import Floats

_PRIOR_DOFS = np.r_[0.25 * 2 ** np.arange(0, 10, 0.5), 1e3, 1e4]
_MOST = 2000  # variances, which are enough to tell their prior


def moderated(rss: Floats, dof: Floats) -> tuple[Floats, Floats]:
    """Return the variances and their degrees of freedom. Some `dof` must be above 0."""
    told = np.flatnonzero(dof > 0.5)
    # An exact fit, such as to readings that are all 0, says nothing of the others' noise.
    usual = rss[told] / dof[told] > 1e-8 * np.quantile(rss[told] / dof[told], 0.75)
    told = told[usual] if usual.any() else told
    total, told = dof[told].sum(), told[:: -(-len(told) // _MOST)]
    squares, d, d0 = rss[told] + 1e-300, dof[told], _PRIOR_DOFS[:, None]
    centre = np.exp(np.average(np.log(squares / 2) - digamma(d / 2), weights=d))
    squares, scale = squares / centre, np.ones((len(d0), 1))
    for _ in range(12):  # the likelihood's equation for s₀²
        shares = (d0 + d) / (d0 * scale + squares)
        scale = np.sum(shares * squares, 1, keepdims=True) / np.sum(d) * scale
    values, counts = np.unique(d, return_counts=True)
    fits = (gammaln((d0 + values) / 2) - gammaln(d0 / 2)) @ counts
    fits -= np.sum(d / 2 * np.log(d0 * scale) + (d0 + d) / 2 * np.log1p(squares / d0 / scale), 1)
    chances = softmax(fits)
    share = chances @ (_PRIOR_DOFS / (_PRIOR_DOFS + d.mean()))
    prior_dof, prior = (
        d.mean() * share / (1 - share),
        centre * np.exp(chances @ np.log(scale[:, 0])),
    )
    dof = np.maximum(dof, 0)
    return (prior_dof * prior + rss) / (prior_dof + dof), np.minimum(prior_dof + dof, total)
