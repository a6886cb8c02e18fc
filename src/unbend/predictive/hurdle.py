"""A distribution that is exactly 0 with some probability, and otherwise positive."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from unbend.arguments import probabilities
from unbend.arrays import Floats
from unbend.predictive.discrete import Discrete
from unbend.predictive.distribution import LOWEST_MEAN, Distribution


@dataclass(frozen=True, repr=False)
class ZeroOrMore(Discrete):
    """y is 0 with probability 1 - `chance`, and otherwise has the distribution `size`.

    Where the sizes are whole numbers, y is 1 more than `size`. `logpdf(0)` is the log of a mass.

    Example:
        >>> from unbend.predictive.discrete import NegativeBinomial
        >>> visits = ZeroOrMore(np.array([0.2]), NegativeBinomial(np.array([2.0]), 0.0))
        >>> visits.mean().round(6), visits.pmf(0).round(6)
        (array([0.6]), array([0.8]))
    """

    chance: Floats
    size: Distribution
    means: Floats | None = None  # where they were corrected

    def __len__(self) -> int:
        return len(self.chance)

    @property
    def _least(self) -> int:
        return int(isinstance(self.size, Discrete))

    def mean(self) -> Floats:
        if self.means is not None:
            return self.means.copy()
        return self.chance * (self.size.mean() + self._least)

    def with_mean(self, mean: Floats, rescaled: bool = True) -> Self:
        if not (rescaled or self._least):
            return replace(self, means=np.maximum(mean, self.ppf(LOWEST_MEAN)))
        return self.times(np.divide(mean, now := self.mean(), out=1 + 0 * mean, where=now > 0))

    def times(self, factor: Floats) -> Self:
        """Scale the mean by the size. A count is at least 1, so past that the chance gives way."""
        size = factor * (self.size.mean() + self._least)
        if not self._least:
            return replace(self, size=self.size.with_mean(size))
        return type(self)(
            self.chance * size.clip(max=1), self.size.with_mean((size - 1).clip(1e-12))
        )

    def var(self) -> Floats:
        spread = self.size.var() + (1 - self.chance) * (self.size.mean() + self._least) ** 2
        return self.chance * spread

    def sf(self, y: Any) -> Floats:
        y = np.asarray(y, float)
        return np.where(y < 0, 1.0, self.chance * self.size.sf(y - self._least))

    def ppf(self, q: Any) -> Floats:
        within = 1 - (1 - probabilities(q)) / self.chance.clip(1e-300)
        return np.where(within > 0, self.size.ppf(within.clip(0, 1)) + self._least, 0.0)

    @np.errstate(divide="ignore")
    def logpdf(self, y: Any) -> Floats:
        y = np.asarray(y, float)
        positive = np.log(self.chance) + self.size.logpdf(y - self._least)
        return np.where(y == 0, np.log1p(-self.chance), positive)

    def logpmf(self, y: Any) -> Floats:
        return np.where(np.equal(y, 0) | bool(self._least), self.logpdf(y), -np.inf)

    def columns(self) -> dict[str, Any]:
        return {"p_zero": 1 - self.chance}
