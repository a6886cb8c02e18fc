"""How well predictions met the truth, as sums that merge."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from unbend.arrays import Floats
from unbend.errors import InputError
from unbend.predictive.distribution import Distribution

LEVEL = 0.9  # of the intervals by which a fit checks itself: few rows can test a higher one


@dataclass(frozen=True)
class Scores:
    count: float
    n_exact: float  # uncensored rows: the mean, the squares and the squared error use only these
    y_mean: Floats
    y_squares: float  # about the mean
    losses: Floats  # squared error, negative log density, and rows inside their interval

    @classmethod
    def of(cls, predicted: Distribution, y: Floats, weights: Floats, level: float) -> Self:
        inside = predicted.holds(y, np.array([level]))[:, 0]
        losses = np.array([predicted.squared_errors(y), -predicted.logpdf(y), inside])
        return cls.of_losses(losses, predicted.measured(y), weights)

    @classmethod
    def of_losses(cls, losses: Floats, y: Floats, weights: Floats) -> Self:
        exact = ~np.isnan(losses[0])
        y, mass = y[exact], weights[exact]
        mean = mass @ y / (mass.sum() or 1)
        totals = np.r_[losses[0, exact] @ mass, losses[1:] @ weights]
        squares = mass @ (y - mean) ** 2
        return cls(float(weights.sum()), float(mass.sum()), mean, float(squares.sum()), totals)

    def merge(self, other: Self) -> Self:
        n_exact, gap = self.n_exact + other.n_exact, other.y_mean - self.y_mean
        share = other.n_exact / (n_exact or 1)
        squares = self.y_squares + other.y_squares + float(gap @ gap) * self.n_exact * share
        count, losses = self.count + other.count, self.losses + other.losses
        return type(self)(count, n_exact, self.y_mean + gap * share, squares, losses)

    def warnings(self, target: str) -> list[str]:
        if np.isfinite(self.losses[1]):
            return []
        return [
            f"Some rows have a {target!r} that the model rules out, so nll is infinite. A target "
            "that is positive in training stays so. If it can pass 0, fit with such rows."
        ]

    def value(self) -> dict[str, float]:
        if not self.count:
            raise InputError(
                "No row has both a target and a prediction, so there is nothing to score."
            )
        counts = [self.n_exact or np.nan, self.count, self.count]
        error, nll, coverage = (self.losses / counts).tolist()
        r2 = 1 - error * self.n_exact / self.y_squares if self.y_squares else np.nan
        return {"rmse": error**0.5, "r2": r2, "nll": nll, "coverage": coverage}
