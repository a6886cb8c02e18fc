"""Expectation propagation: the parabola that stands best for a row's log likelihood ℓ(η).

Laplace's parabola touches ℓ at the mode. Where a random effect rests on a few yes-or-no rows, its
posterior is wide and skewed, and that parabola shrinks both the effects and their sd. This one
gives η the same posterior mean m and variance v as ℓ itself would (Minka 2001). Its slope a at m
and its curvature b satisfy

    a = E ℓ'      b = -E (η - m) ℓ' / v      under  N(m, v) exp(ℓ - parabola)
"""

from collections.abc import Callable, Sequence

import numpy as np

from unbend.arrays import Floats

_NODES, _WEIGHTS = (each[:, None] for each in np.polynomial.hermite_e.hermegauss(7))
_TURNS = 4  # each leaves about a fifth of the error


def parabola(
    derivatives: Callable[[Floats], Sequence[Floats]], mean: Floats, variance: Floats
) -> tuple[Floats, Floats]:
    """Return a and b. `derivatives` gives ℓ and then ℓ' in each row."""
    steps = _NODES * np.sqrt(variance)
    values, scores = np.swapaxes([derivatives(mean + step)[:2] for step in steps], 0, 1)
    shares = _WEIGHTS / _WEIGHTS.sum()
    for _ in range(_TURNS):
        centre, slope = np.sum(shares * steps, axis=0), np.sum(shares * scores, axis=0)
        spread = np.sum(shares * (steps - centre) ** 2, axis=0) + 1e-3 * variance
        curvature = np.sum(shares * (centre - steps) * scores, axis=0) / spread
        slope += curvature * centre
        logs = values - slope * steps + curvature * steps**2 / 2
        # Far from the end, ℓ may be far from any parabola, and no one node may take over.
        shares = _WEIGHTS * np.exp((logs - logs[len(logs) // 2]).clip(-4, 4))
        shares /= shares.sum(axis=0)
    return slope, curvature
