"""What `fit_curve` returns."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from unbend.arrays import Floats
from unbend.bases.polynomial import Polynomial
from unbend.models.linear import learning
from unbend.models.linear.inversion import Inversion, invert
from unbend.models.linear.model import LinearModel, kernels

_ROOM = 1 / 8  # of the range of x, left at each end so that a stream seldom changes the basis


@dataclass(repr=False, eq=False)
class Curve(LinearModel):
    """A polynomial or a spline in one variable, with its posterior."""

    @property
    def degree(self) -> int | None:
        """None for a spline."""
        basis = self._solution.basis
        return basis.degree if isinstance(basis, Polynomial) else None

    @property
    def degree_probabilities(self) -> Floats | None:
        """The probability of each degree from 0 up, among those tried. None for a spline."""
        return self._solution.degree_probabilities if len(self._solution.by_degree) else None

    def invert(
        self, y: Any, *, replicates: Any = 1, level: float = 0.95, sigma: Any = None
    ) -> Inversion:
        """From readings back to x: the roots of mean(x) = y, and the x that could have given y.

        Args:
            y: Each unknown's mean reading.
            replicates: How many readings each mean is of.
            level: The probability that an interval holds the true x.
            sigma: The standard deviation of one reading, if it is not the model's own.

        Example:
            >>> import unbend
            >>> curve = unbend.fit_curve([0, 1, 2, 3, 4], [0.1, 2.0, 3.9, 6.1, 7.9], degree=1)
            >>> found = curve.invert(5.0, replicates=3)
            >>> print(f"{found.estimate:.2f} ({found.lower:.2f} to {found.upper:.2f})")
            2.51 (2.39 to 2.63)
        """
        return invert(self, y, replicates, level, sigma)

    def _took_one(self, x: Any, y: Any) -> bool:
        record, sigma = self._record, self._settings.sigma
        basis, factor = record.basis, record.factor
        x, y = learning.one_number(x), learning.one_number(y)
        if None in (x, y, sigma, self._inputs.plain) or not isinstance(basis, Polynomial):
            return False
        if kernels().add_polynomial(
            *(factor.upper, factor.sums, factor.forgetting, record.seen, record.origin),
            *(basis.centre, basis.radius, basis.intercept, x, y, sigma),
        ):
            return True
        if not (np.isfinite([x, y]).all() and record.low < record.high):
            return False
        low, high = record.span()
        low, high = np.minimum(low, x), np.maximum(high, x)
        wider = basis.on(low - _ROOM * (high - low), high + _ROOM * (high - low))
        if abs(x - basis.centre) <= basis.radius or abs(x - wider.centre) > wider.radius:
            return False
        self._record = record.moved(wider, record.origin)
        return self._took_one(x, y)

    def _names(self) -> list[str]:
        basis, x = self._record.basis, self._inputs.names[0]
        if isinstance(basis, Polynomial):
            powers = ["intercept", x, *(f"{x}^{k}" for k in range(2, basis.degree + 1))]
            return powers[1 - basis.intercept : basis.degree + 1]
        return ["intercept", *(f"spline{k}({x})" for k in range(1, basis.size))]

    def _facts(self) -> dict[str, Any]:
        facts = super()._facts()
        if "coef" in facts:
            facts |= {"degree": self.degree, "degree_probabilities": self.degree_probabilities}
        return facts
