"""A score test: what a term could add to a fit, judged on the residuals and with no new solve."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from unbend.arrays import Encoded, Floats
from unbend.driver.penalised.regression import Regression
from unbend.driver.predictor import Working
from unbend.moments import strips
from unbend.solve import evidence
from unbend.terms.term import Term


@dataclass(frozen=True)
class ScoreTest:
    x: Encoded
    weights: Floats
    left: strips.DenseStrips  # the residuals, scaled to have the variance 1 / weights

    @classmethod
    def of(cls, solution: Regression, working: Working) -> Self:
        weights, left = working.rows.repeats * working.precision, working.z - solution.fitted
        left -= np.average(left, weights=weights)
        if not solution.scale.dispersion:
            left /= np.sqrt(weights @ left**2 / solution.eta.dof) + 1e-300
        return cls(working.rows.x, weights, strips.DenseStrips(left))

    @classmethod
    def unfitted(cls, working: Working) -> Self:
        """Take the residuals about the mean alone, and their own variance."""
        rows = working.rows
        left = working.z - rows.mean(working.z)
        left = left / (np.sqrt(rows.mean(left**2)) + 1e-300)
        return cls(rows.x, rows.repeats, strips.DenseStrips(left))

    def thinned(self, most: int) -> Self:
        every = slice(None, None, -(-len(self.weights) // most))
        x = {name: column[every] for name, column in self.x.items()}
        return type(self)(x, self.weights[every], strips.DenseStrips(self.left.x[every, 1]))

    def promise(self, term: Term, fitted: int = 0) -> float:
        """Return the most log evidence that it could add, past its first `fitted` features."""
        products = strips.products([term.strips(self.x), self.left], self.weights)
        mixes = np.column_stack([term.unit, term.features])
        xx, xr = mixes.T @ products[:-2, :-2] @ mixes, products[-1, :-2] @ mixes
        k = 1 + fitted
        slopes = np.linalg.lstsq(xx[:k, :k], xx[:k, k:])[0].T
        return evidence.promise(xx[k:, k:] - slopes @ xx[:k, k:], xr[k:] - slopes @ xr[:k])
