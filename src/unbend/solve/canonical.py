"""ACE as an eigenproblem: the θ = Yγ of variance 1 whose misfit γᵀQγ is least.

This is the point to which Breiman and Friedman's alternating iteration converges.
"""

import numpy as np

from unbend.arrays import Floats
from unbend.solve.evidence import Respond, Tuned

# r2 is taken on the training rows, so chance fits flatter it. Counting the rows 1.4 times fewer
# (Kim and Gu 2004) smooths a little more, and costs nothing on held-out rows.
_DISCOUNT = 1.4


def whitening(yy: Floats, taken: Floats) -> Floats:
    """Columns B with Bᵀ yy B = I, that span the responses uncorrelated with those `taken`."""
    sizes, axes = np.linalg.eigh(yy)
    kept = sizes > 1e-9 * sizes[-1]  # the rest is rounding error
    white = axes[:, kept] / np.sqrt(sizes[kept])
    free = np.linalg.svd(white.T @ yy @ taken).U[:, taken.shape[1] :]
    return np.asarray(white @ free)


def best_response(yy: Floats, taken: Floats, rising: bool) -> Respond:
    """The rule that picks γ for a given misfit. With `rising`, every γ is at least 0."""
    white = whitening(yy, taken)

    def respond(misfit: Floats, dof: float) -> tuple[Floats, float]:
        if rising:
            mix = _least_with_no_negative(misfit, yy)
        else:
            mix = white @ np.linalg.eigh(white.T @ misfit @ white).eigenvectors[:, 0]
        dof /= _DISCOUNT
        variance = float(mix @ misfit @ mix) / dof
        return mix / np.sqrt(variance), -dof / 2 * float(np.log(variance))

    return respond


def _least_with_no_negative(misfit: Floats, yy: Floats) -> Floats:
    """Inverse iteration, where each solve is by non-negative least squares."""
    from scipy.optimize import nnls

    # The ridge keeps an exact fit definite.
    upper = np.linalg.cholesky(misfit + 1e-10 * np.trace(yy) * np.eye(len(yy))).T
    mix = np.ones(len(yy))
    for _ in range(200):
        last, mix = mix, nnls(upper, np.linalg.solve(upper.T, yy @ mix), maxiter=10_000)[0]
        mix /= np.sqrt(mix @ yy @ mix)
        if (mix - last) @ yy @ (mix - last) < 1e-18:  # θ moved by 1e-9 of its sd
            break
    return mix


def alternate(tuned: Tuned, mix: Floats, taken: Floats, constraints: Floats) -> Floats:
    """Refine γ for monotone terms by the iteration itself, since they leave no eigenproblem.

    It stops before θ can turn over, which would undo the directions that were asked for.
    """
    data, first = tuned.ridge.data, mix
    white = whitening(data.yy, taken)
    for _ in range(200):
        image = white.T @ data.xy.T @ tuned.ridge.coefficients(mix, constraints)
        length = float(np.linalg.norm(image))
        # Nothing is left, or θ has turned by over 60°.
        if length < 1e-9 or image @ white.T @ data.yy @ first < 0.5 * length:
            break
        mix = white @ image / length
    return mix
