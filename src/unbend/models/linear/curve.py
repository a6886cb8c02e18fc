"""What `fit_curve` returns."""

from typing import Any

import numpy as np

from unbend.arrays import Floats
from unbend.bases.polynomial import Polynomial
from unbend.curves.inversion import invert
from unbend.models.linear.inversion import Inversion
from unbend.models.linear.model import LinearModel


class Curve(LinearModel):
    """A polynomial or a spline in one variable, with its posterior."""

    @property
    def degree(self) -> int | None:
        """None for a spline."""
        basis = self.regression.fit.basis
        return basis.degree if isinstance(basis, Polynomial) else None

    @property
    def degree_probabilities(self) -> Floats | None:
        """The probability of each degree from 0 up, among those tried. None for a spline."""
        return None if self.degree is None else self.regression.fit.degree_probabilities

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
        return Inversion(invert(self.regression, y, replicates, level, sigma), np.ndim(y) == 0)

    def _facts(self) -> dict[str, Any]:
        facts = super()._facts()
        if "coef" in facts:
            facts |= {"degree": self.degree, "degree_probabilities": self.degree_probabilities}
        return facts
