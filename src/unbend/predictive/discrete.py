"""Distributions with probability at single values: what all of them do, and those of counts."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.special import betainc, betaln, ndtri_exp, xlogy

from unbend.arguments import probabilities
from unbend.arrays import Floats
from unbend.predictive.distribution import Distribution

_LEAST = 1e-12  # overdispersion: it stands for none, and keeps the formulas finite
_SUMMED = 200  # terms of a beta-binomial's tail: with more, it is as smooth as a beta


class Discrete(Distribution):
    @abstractmethod
    def logpmf(self, y: Any) -> Floats:
        """The log of `pmf`."""

    def cdf(self, y: Any) -> Floats:
        """P(Y ≤ y), from `sf`, which a subclass defines."""
        return 1 - self.sf(y)

    def pmf(self, y: Any) -> Floats:
        """P(Y = y)."""
        return np.exp(self.logpmf(y))

    def logpdf(self, y: Any) -> Floats:
        return self.logpmf(y)

    def holds(self, y: Floats, levels: Floats) -> Floats:
        upto = self.cdf(y)[:, None]
        below = upto - self.pmf(y)[:, None]
        return np.asarray((upto >= (1 - levels) / 2) & (below < (1 + levels) / 2), float)

    @np.errstate(divide="ignore")
    def residuals(self, y: Floats) -> Floats:
        """The normal score of the middle of y's own probability."""
        above, half = self.sf(y), self.logpmf(y) - np.log(2)
        below = (1 - above - 2 * np.exp(half)).clip(0)
        low, high = (np.logaddexp(np.log(tail), half).clip(-1e3, 0) for tail in (below, above))
        return np.asarray(np.where(low < high, ndtri_exp(low), -ndtri_exp(high)))


class Counts(Discrete):
    """A distribution on 0, 1, 2, …"""

    @property
    def most(self) -> Floats | float:
        return np.inf

    @abstractmethod
    def _sf(self, k: Floats) -> Floats:
        """Return P(Y > k), for whole k with 0 ≤ k < `most`."""

    @abstractmethod
    def _logpmf(self, k: Floats) -> Floats: ...

    @np.errstate(all="ignore")
    def sf(self, y: Any) -> Floats:
        k = np.floor(np.asarray(y, float)) + np.zeros(len(self))
        inside = (k >= 0) & (k < self.most)
        return np.where(inside, self._sf(np.where(inside, k, 0)), np.heaviside(-k, 0))

    @np.errstate(all="ignore")
    def logpmf(self, y: Any) -> Floats:
        y = np.asarray(y, float)
        possible = (y >= 0) & (y <= self.most) & (y % 1 == 0)
        return np.where(possible, self._logpmf(y), np.where(np.isnan(y), np.nan, -np.inf))

    def ppf(self, q: Any) -> Floats:
        """Find the quantile by bisection, between the bounds of Cantelli's inequality."""
        q = probabilities(q)
        odds = np.sqrt((inner := q.clip(1e-15, 1 - 1e-15)) / (1 - inner))
        low = np.maximum(np.ceil(self.mean() - self.std() / odds) - 2, -1)
        high = np.minimum(np.ceil(self.mean() + self.std() * odds), self.most)
        while np.any(wide := (low < (middle := np.floor((low + high) / 2))) & (middle < high)):
            enough = self.cdf(middle) >= inner
            low, high = np.where(wide & ~enough, middle, low), np.where(wide & enough, middle, high)
        return np.where(q == 1, self.most, np.where(q == 0, 0.0, high))


@dataclass(frozen=True, repr=False)
class NegativeBinomial(Counts):
    """Counts with the mean μ and the variance μ + overdispersion · μ². At 0 that is Poisson's.

    Example:
        >>> geometric = NegativeBinomial(np.array([1.0]), np.array([1.0]))
        >>> geometric.pmf(0).round(6), geometric.ppf(0.9)
        (array([0.5]), array([3.]))
    """

    rate: Floats
    overdispersion: Floats | float

    def __len__(self) -> int:
        return len(self.rate)

    def mean(self) -> Floats:
        return self.rate.copy()

    def with_mean(self, mean: Floats, rescaled: bool = True) -> Self:
        return replace(self, rate=mean)

    def var(self) -> Floats:
        return self.rate + self.overdispersion * self.rate**2

    def _sf(self, k: Floats) -> Floats:
        size = 1 / np.maximum(self.overdispersion, _LEAST)
        return np.asarray(betainc(k + 1, size, self.rate / (self.rate + size)))

    def _logpmf(self, k: Floats) -> Floats:
        size = 1 / np.maximum(self.overdispersion, _LEAST)
        ways = -betaln(size, k + 1) - np.log(size + k)
        odds = self.rate / size
        return np.asarray(ways - size * np.log1p(odds) + xlogy(k, odds / (1 + odds)))


@dataclass(frozen=True, repr=False)
class BetaBinomial(Counts):
    """Successes in n trials that share a chance, whose mean is p.

    Two trials have the correlation ρ, so the variance is n p (1 - p) (1 + (n - 1) ρ).

    Example:
        >>> coins = BetaBinomial(np.array([2.0]), np.array([0.5]), 0.0)
        >>> coins.pmf(1).round(6), coins.mean()
        (array([0.5]), array([1.]))
    """

    trials: Floats
    chance: Floats
    correlation: Floats | float

    def __len__(self) -> int:
        return len(self.trials)

    @property
    def most(self) -> Floats:
        return self.trials

    @property
    def probabilities(self) -> Floats:
        """The probabilities of a failure and of a success in one trial."""
        return np.column_stack([1 - self.chance, self.chance])

    def mean(self) -> Floats:
        return self.trials * self.chance

    def var(self) -> Floats:
        return self.mean() * (1 - self.chance) * (1 + (self.trials - 1) * self.correlation)

    def columns(self) -> dict[str, Any]:
        return {"p": self.chance}

    @property
    def _shapes(self) -> tuple[Floats, Floats]:
        # The logs of gamma functions lose their digits beyond this size.
        size = 1 / np.clip(self.correlation, 1e-8, 1 - 1e-9) - 1
        return (size * self.chance).clip(1e-300), (size * (1 - self.chance)).clip(1e-300)

    def _logpmf(self, k: Floats) -> Floats:
        (a, b), n = self._shapes, self.trials
        ways = -betaln(k + 1, n - k + 1) - np.log1p(n)
        return np.asarray(ways + betaln(k + a, n - k + b) - betaln(a, b))

    def _sf(self, k: Floats) -> Floats:
        """Sum from the nearer end or, far from both, use the beta of equal mean and variance."""
        k, n, a, b, mean, var = np.broadcast_arrays(
            k, self.trials, *self._shapes, self.mean(), self.var()
        )
        share = (mean + 0.5) / (n + 1)
        size = (share * (1 - share) * (n + 1) ** 2 / (var + 1 / 12) - 1).clip(1e-9)
        tail, flipped = np.zeros(k.shape), k >= n / 2
        terms = np.where(flipped, n - k, k + 1)
        far, near = terms > _SUMMED, (terms <= _SUMMED) & (k < n)
        share, size = share[far], size[far]
        tail[far] = betainc(size * (1 - share), size * share, ((n - k) / (n + 1))[far])
        a, b = np.where(flipped, b, a)[near], np.where(flipped, a, b)[near]
        n, terms, total = n[near], terms[near], np.zeros(near.sum())
        log = betaln(a, n + b) - betaln(a, b)
        for j in range(int(terms.max(initial=0))):
            total += np.where(j < terms, np.exp(log), 0)
            log += np.log((n - j) * (j + a) / ((j + 1) * (n - j - 1 + b)))
        tail[near] = np.where(flipped[near], total, 1 - total)
        return tail.clip(0, 1)
