"""What every predictive distribution does."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

import numpy as np

from unbend.arguments import probabilities, tails
from unbend.arrays import Floats
from unbend.errors import InputError, counted

LOWEST_MEAN = 0.1  # as a quantile: a corrected mean below it could only be the correction's error


class Distribution(ABC):
    """One distribution for each row, with the methods of a frozen SciPy distribution.

    An argument `y` or `q` is one number, or one for each row.
    """

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def mean(self) -> Floats: ...

    @abstractmethod
    def var(self) -> Floats: ...

    @abstractmethod
    def ppf(self, q: Any) -> Floats:
        """The least y that has probability `q` at or below it."""

    @abstractmethod
    def cdf(self, y: Any) -> Floats:
        """P(Y ≤ y)."""

    @abstractmethod
    def logpdf(self, y: Any) -> Floats:
        """The log of `pdf`."""

    @abstractmethod
    def residuals(self, y: Floats) -> Floats:
        """Each row's error, over the size that was expected of it."""

    def __repr__(self) -> str:
        return f"<Predictive distribution of {counted(len(self), 'row')}>"

    def median(self) -> Floats:
        return self.ppf(0.5)

    def std(self) -> Floats:
        """The square root of `var`."""
        return np.sqrt(self.var())

    def isf(self, q: Any) -> Floats:
        """The y that has probability `q` above it."""
        return self.ppf(1 - probabilities(q))

    def sf(self, y: Any) -> Floats:
        """P(Y > y)."""
        return 1 - self.cdf(y)

    def pdf(self, y: Any) -> Floats:
        """The density in the target's units, or the probability where y is discrete."""
        return np.exp(self.logpdf(y))

    def quantiles(self, q: Any) -> Floats:
        """Rows by quantiles."""
        return self.ppf(probabilities(q).reshape(-1, 1)).T

    def interval(self, level: float = 0.95) -> tuple[Floats, Floats]:
        """The central interval that holds `level` of the probability."""
        lower, upper = self.ppf(tails(level)[:, None])
        return lower, upper

    def rvs(self, size: Any = None, random_state: Any = None, *, rng: Any = None) -> Floats:
        """One draw a row, or `size=(draws, rows)`. Fresh unless given a seed or generator."""
        shape = (len(self),) if size is None else tuple(np.atleast_1d(size))
        if len(self) not in (1, shape[-1]):
            raise InputError(f"`size` must end in the number of rows, as in ({size}, {len(self)}).")
        return self._draw(np.random.default_rng(random_state if rng is None else rng), shape)

    @property
    def probabilities(self) -> Floats:
        """Rows by classes, for a target that has some."""
        return np.zeros((len(self), 0))

    def holds(self, y: Floats, levels: Floats) -> Floats:
        """Return whether the interval at each level holds y, as rows by levels."""
        lower, upper = np.split(self.quantiles((1 + np.r_[-levels, levels]) / 2), 2, axis=1)
        return np.asarray((lower <= y[:, None]) & (y[:, None] <= upper), float)

    def with_mean(self, mean: Floats, rescaled: bool = True) -> "Distribution":
        """Return the distribution with these means. Unless `rescaled`, its quantiles may stay."""
        raise NotImplementedError

    def measured(self, y: Floats) -> Floats:
        """Return y as the columns of numbers whose variance is the denominator of r²."""
        return y[:, None]

    def squared_errors(self, y: Floats) -> Floats:
        """Return each row's (E y - y)², or NaN where y is only a bound."""
        return (self.mean() - y) ** 2

    def prediction(self) -> Any:
        """Return the point predictions that a model's `predict` gives."""
        return self.mean()

    def summary(self, quantiles: Mapping[str, float]) -> dict[str, Any]:
        """Return the first columns that `unbend predict` writes."""
        values = self.quantiles([*quantiles.values()]).T
        return {"mean": self.mean(), **dict(zip(quantiles, values, strict=True))}

    def columns(self) -> dict[str, Any]:
        """Return the last columns that `unbend predict` writes."""
        return {}

    def _draw(self, generator: np.random.Generator, shape: tuple[int, ...]) -> Floats:
        return self.ppf(generator.random(shape))
