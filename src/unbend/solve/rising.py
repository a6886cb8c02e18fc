"""The rising response θ = Yγ of highest likelihood, where Y's columns rise and every γ > 0.

    maximise  -γᵀQγ / 2 + Σᵢ log θ'(yᵢ) + Σₖ log γₖ / 2

The objective is concave, so Newton's method finds its one maximum.
"""

import numpy as np

from unbend.arrays import Floats
from unbend.solve.evidence import Respond


def rising_response(slopes: Floats, mass: Floats) -> Respond:
    """The rule that picks γ, from Y's slopes at some values of y and the weight on each."""
    mix = np.ones(slopes.shape[1])  # each call starts from the last one's answer

    def respond(misfit: Floats, dof: float) -> tuple[Floats, float]:
        nonlocal mix
        # The last sum counts as rows too, so the weights make room for it.
        barrier = min(0.5, dof / (4 * len(mix)))  # at most a quarter of the rows
        weights = mass * (dof - barrier * len(mix)) / mass.sum()

        def value(mix: Floats) -> float:
            jacobian = weights @ np.log(slopes @ mix) + barrier * np.log(mix).sum()
            return float(jacobian - mix @ misfit @ mix / 2)

        mix = mix * np.sqrt(dof / (mix @ misfit @ mix))
        for _ in range(100):  # a backstop
            # In relative changes of γ, the system is well scaled.
            shares = slopes * mix / (slopes @ mix)[:, None]
            scaled = misfit * np.outer(mix, mix)
            gradient = weights @ shares + barrier - scaled.sum(axis=1)
            curvature = scaled + shares.T * weights @ shares + barrier * np.eye(len(mix))
            step = np.linalg.solve(curvature, gradient)
            if gradient @ step < 1e-10:  # twice the gain that is left
                break
            step *= 0.9 / max(0.9, -step.min())  # no γ falls below a tenth of itself
            before = value(mix)
            while value(mix * (1 + step)) < before and np.abs(step).max() > 1e-12:
                step /= 2
            mix = mix * (1 + step)
        return mix, value(mix)

    return respond
