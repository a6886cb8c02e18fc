"""How well predictions met the truth, as sums that merge."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from unbend.arrays import Floats
from unbend.errors import InputError
from unbend.predictive.distribution import Distribution


@dataclass(frozen=True)
class Scores:
    count: float
    y_mean: float
    y_squares: float  # about the mean
    losses: Floats  # squared error, negative log density, and rows inside their interval

    @classmethod
    def of(cls, predicted: Distribution, y: Floats, weights: Floats, level: float) -> Self:
        lower, upper = predicted.interval(level)
        losses = [(predicted.mean() - y) ** 2, -predicted.logpdf(y), (lower <= y) & (y <= upper)]
        return cls.of_losses(np.array(losses), y, weights)

    @classmethod
    def of_losses(cls, losses: Floats, y: Floats, weights: Floats) -> Self:
        count = float(weights.sum())
        mean = float(weights @ y) / (count or 1)
        return cls(count, mean, float(weights @ (y - mean) ** 2), losses @ weights)

    def merge(self, other: Self) -> Self:
        count, gap = self.count + other.count, other.y_mean - self.y_mean
        share = other.count / (count or 1)
        squares = self.y_squares + other.y_squares + gap**2 * self.count * share
        return type(self)(count, self.y_mean + gap * share, squares, self.losses + other.losses)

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
        error, nll, coverage = (self.losses / self.count).tolist()
        r2 = 1 - error * self.count / self.y_squares if self.y_squares else np.nan
        return {"rmse": error**0.5, "r2": r2, "nll": nll, "coverage": coverage}
