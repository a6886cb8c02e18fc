"""A skewed distribution on the scale of y or of its log: for lifetimes, readings and costs."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.special import ndtri

from unbend.arguments import probabilities
from unbend.arrays import Floats
from unbend.bases.response import LOG, Response
from unbend.predictive.distribution import Distribution
from unbend.solve.log_gamma import LogGamma

SHARES = (np.arange(50) + 0.5) / 50  # quantiles that stand for a distribution, to within 1%
_TINY = 1e-300
_MOST_LOG = 300.0  # so that a square is still a float


@dataclass(frozen=True, repr=False)
class Skewed(Distribution):
    """θ(y) is centre + scale · T, where T is the log of a gamma variable.

    It is the distribution of the true value, whether or not a reading would be censored.

    Example:
        >>> exponential = Skewed(np.log([np.log(2)]), np.ones(1), LogGamma(1.0), LOG)
        >>> exponential.mean().round(6), exponential.sf(1).round(4)
        (array([1.]), array([0.3679]))
    """

    centre: Floats
    scale: Floats
    noise: LogGamma
    link: Response  # θ: the identity, the log or a bent log
    floor: float = 0.0  # what a reading of 0 stands for, under a log
    bounds: Floats | float = 0.0  # of the rows to score: +1 if the value is above y, -1 if below

    def __len__(self) -> int:
        return len(self.centre)

    def mean(self) -> Floats:
        if self.link.is_identity:
            return self.link.inverse(self.centre + self.scale * self.noise.mean)
        if self.link != LOG:
            return np.asarray(self.quantiles(SHARES).mean(axis=1))
        return np.exp(np.minimum(self.centre + self.noise.log_moment(self.scale), _MOST_LOG))

    def with_mean(self, mean: Floats, rescaled: bool = True) -> Self:
        """Scale a cost, whose θ is the log."""
        return replace(self, centre=self.centre + np.log(mean.clip(_TINY) / self.mean()))

    def var(self) -> Floats:
        if self.link.is_identity:
            return self.scale**2 * self.noise.variance
        if self.link != LOG:
            return np.asarray(self.quantiles(SHARES).var(axis=1))
        excess = self.noise.log_moment(self.scale, 2) - 2 * self.noise.log_moment(self.scale)
        return self.mean() ** 2 * np.expm1(np.minimum(excess, _MOST_LOG / 4))

    def ppf(self, q: Any) -> Floats:
        return self.link.inverse(self.centre + self.scale * self.noise.ppf(probabilities(q)))

    def cdf(self, y: Any) -> Floats:
        return self.noise.tail(self._standard(y), -1)

    def sf(self, y: Any) -> Floats:
        """P(Y > y): for a lifetime, the chance to survive past y."""
        return self.noise.tail(self._standard(y), 1)

    @np.errstate(divide="ignore", invalid="ignore")
    def logpdf(self, y: Any) -> Floats:
        y = self._seen(y)
        density = self.noise.logpdf(t := self._standard(y)) - np.log(self.scale)
        density = np.where(np.isinf(t), -np.inf, density + np.log(self.link.slope(y)))
        if not np.any(self.bounds):
            return density
        beyond = np.where(np.greater(self.bounds, 0), self.sf(y), self.cdf(y))
        return np.where(self.bounds, np.log(beyond.clip(_TINY)), density)

    def holds(self, y: Floats, levels: Floats) -> Floats:
        """As for any distribution, but a bound gets the chance that its true value is inside."""
        y, side = self._seen(y), np.reshape(self.bounds, (-1, 1))
        beyond = np.where(side[:, 0] > 0, self.sf(y), self.cdf(y)).clip(_TINY)[:, None]
        share = (beyond - (1 - levels) / 2).clip(0, levels) / beyond
        return np.where(side, share, super().holds(y, levels))

    def squared_errors(self, y: Floats) -> Floats:
        return np.where(self.bounds, np.nan, super().squared_errors(y))

    def residuals(self, y: Floats) -> Floats:
        """Return normal scores. A bound gets the mean score of the values beyond it."""
        below, above = (tail(self._seen(y)).clip(_TINY) for tail in (self.cdf, self.sf))
        z = np.where(below < above, ndtri(below), -ndtri(above))
        beyond = np.where(np.greater(self.bounds, 0), above, -below)
        return np.where(self.bounds, np.exp(LogGamma().logpdf(z)) / beyond, z)

    def _seen(self, y: Any) -> Floats:
        return np.where(np.equal(y, 0) & self.link.positive, self.floor, np.asarray(y, float))

    def _standard(self, y: Any) -> Floats:
        """A lifetime on its own scale stops at 0, where next to none of its probability lies."""
        t = (self.link(y) - self.centre) / self.scale
        return np.where(self.link.censored & np.less_equal(y, 0), -np.inf, t)
