"""ACE as an eigenproblem: the θ = Yγ of variance 1 whose misfit γᵀQγ is least.

This is the point to which Breiman and Friedman's alternating iteration converges.
"""

import numpy as np

from unbend.arrays import Floats
from unbend.solve.evidence import Respond, Tuned

# r2 is taken on the training rows, so chance fits flatter it. Counting the rows 1.4 times fewer
# (Kim and Gu 2004) smooths a little more, and costs nothing on held-out rows.
DISCOUNT = 1.4


def whitening(yy: Floats, within: Floats, taken: Floats | None = None) -> Floats:
    """Return B with Bᵀ yy B = I, spanning the mixes `within` uncorrelated with those `taken`."""
    variances, axes = np.linalg.eigh(within.T @ yy @ within)
    kept = variances > 1e-9 * variances[-1]  # the rest is rounding error
    white = within @ axes[:, kept] / np.sqrt(variances[kept])
    if taken is not None:
        white = white @ np.linalg.svd(white.T @ yy @ taken).U[:, taken.shape[1] :]
    return np.asarray(white)


def best_response(white: Floats) -> Respond:
    """Return the rule that picks the γ of least misfit among the mixes of a `whitening`."""

    def respond(misfit: Floats, dof: float) -> tuple[Floats, float]:
        mix = white @ np.linalg.eigh(white.T @ misfit @ white).eigenvectors[:, 0]
        dof /= DISCOUNT
        variance = float(mix @ misfit @ mix) / dof
        return mix / np.sqrt(variance), -dof / 2 * float(np.log(variance))

    return respond


def alternate(tuned: Tuned, mix: Floats, white: Floats, constraints: Floats) -> Floats:
    """Refine γ by ACE's alternating iteration, since monotone terms leave no eigenproblem.

    It stops before θ can turn over, which would undo the directions that were asked for.
    """
    data, first = tuned.ridge.data, mix
    for _ in range(200):
        image = white.T @ data.xy.T @ tuned.ridge.coefficients(mix, constraints)
        length = float(np.linalg.norm(image))
        # Nothing is left, or θ has turned by over 60°.
        if length < 1e-9 or image @ white.T @ data.yy @ first < 0.5 * length:
            break
        mix = white @ image / length
    return mix
