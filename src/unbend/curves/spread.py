"""Noise that grows with the mean, as in most assays."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.special import logsumexp, softmax

from unbend.arrays import Floats

_FLOORS = np.geomspace(1e-3, 3, 24)  # from noise in proportion, to noise that is nearly even
_POWERS = np.linspace(0.4, 1.2, 9)  # counting noise has 0.5, and a constant percentage has 1
_ROWS = 4096  # which tell the shape to a few percent


@dataclass(frozen=True)
class Spread:
    """sd ∝ (floor² + (mean / top)²)^(power / 2): even near 0, and a power of the mean above it."""

    top: float
    floor: float
    power: float
    typical: float = 1.0  # its root mean square over the rows, by which it is divided

    def __call__(self, mean: Any) -> Floats:
        return np.asarray(np.hypot(self.floor, mean / self.top) ** self.power / self.typical)

    @classmethod
    def fitted(
        cls, mean: Floats, left: Floats, spare: Floats, repeats: Floats
    ) -> tuple[Self, float]:
        """The shape nearest its posterior mean, and the log evidence that it gains over even noise.

        `left` are the residuals, and `spare` is 1 less each row's leverage, as in REML.
        """
        top, some = float(np.abs(mean).max()) or 1.0, slice(None, None, -(-len(mean) // _ROWS))
        squares = repeats[some] * (left[some] / (np.abs(left).max() or 1)) ** 2 + 1e-30
        dof = (repeats * spare)[some]
        logs = _POWERS[:, None, None] * np.log(np.hypot(_FLOORS[:, None], mean[some] / top))
        fits = -logs @ dof - dof.sum() / 2 * np.log(np.exp(-2 * logs) @ squares / squares.sum())
        # The floor and the power trade against each other, so their own means would suit neither.
        sizes = np.exp(-2 * logs) @ squares
        apart = logs - np.log(np.tensordot(softmax(fits) * sizes, np.exp(2 * logs))) / 2
        misses = apart.var(axis=2)
        near = softmax(-misses / (misses.min() + 1e-12))
        floor, power = np.exp(near.sum(axis=0) @ np.log(_FLOORS)), near.sum(axis=1) @ _POWERS
        typical = np.sqrt(np.average(cls(top, floor, power)(mean) ** 2, weights=repeats))
        found = cls(top, float(floor), float(power), float(typical))
        return found, float(logsumexp(fits) - np.log(fits.size))
