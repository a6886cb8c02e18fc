"""The log of a gamma variable, scaled so that shape 0 is the normal (Prentice 1974).

With the shape Q and k = 1 / Q², the variable k exp(Q w) is gamma with k degrees. So exp(σ w) is
lognormal at Q = 0, Weibull at Q = 1, and gamma at Q = σ. Here T is w less its median.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from unbend.arrays import Floats

_NORMAL = 1e-3  # a shape that the formulas cannot tell from 0
_FAR = 30.0  # a normal's tail is still a float here
_HEAVIEST = 0.4  # -Q times a power of exp(T): at 0.5 the variance would be infinite


@dataclass(frozen=True)
class LogGamma:
    shape: float = 0.0

    @property
    def is_normal(self) -> bool:
        return abs(self.shape) < _NORMAL

    @cached_property
    def _k(self) -> float:
        return self.shape**-2

    @cached_property
    def _median(self) -> float:
        if self.is_normal:
            return 0.0
        return float(np.log(special.gammaincinv(self._k, 0.5) / self._k) / self.shape)

    @property
    def reach(self) -> tuple[float, float]:
        """The range of T outside which its tail probabilities would underflow."""
        q = abs(self.shape)
        steep = _FAR if self.is_normal else float(np.log1p(q * _FAR + (q * _FAR) ** 2 / 2) / q)
        low, high = (-_FAR, steep) if self.shape > 0 else (-steep, _FAR)
        return low - self._median, high - self._median

    @np.errstate(over="ignore", invalid="ignore")
    def logpdf(self, t: Any) -> Floats:
        if self.is_normal:
            return np.asarray(-(t**2 + np.log(2 * np.pi)) / 2)
        k, u = self._k, self.shape * (t + self._median)
        constant = (k - 0.5) * np.log(k) - k - special.gammaln(k)
        return np.where(np.isinf(t), -np.inf, constant + k * (u - np.expm1(u)))

    def slopes(self, t: Floats) -> tuple[Floats, Floats]:
        """Return the log density's first derivative, and minus its second."""
        if self.is_normal:
            return -t, np.ones(len(t))
        u = self.shape * (t + self._median)
        return -np.expm1(u) / self.shape, np.exp(u)

    @np.errstate(over="ignore")
    def tail(self, t: Any, side: float) -> Floats:
        """P(T > t) if the side is +1, and P(T < t) if it is -1."""
        if self.is_normal:
            return np.asarray(special.ndtr(-side * t))
        function = special.gammaincc if side * self.shape > 0 else special.gammainc
        return np.asarray(function(self._k, self._k * np.exp(self.shape * (t + self._median))))

    @np.errstate(divide="ignore")
    def ppf(self, q: Floats) -> Floats:
        if self.is_normal:
            return np.asarray(special.ndtri(q))
        function = special.gammaincinv if self.shape > 0 else special.gammainccinv
        return np.asarray(np.log(function(self._k, q) / self._k) / self.shape - self._median)

    @property
    def mean(self) -> float:
        if self.is_normal:
            return 0.0
        return float((special.digamma(self._k) - np.log(self._k)) / self.shape - self._median)

    @property
    def variance(self) -> float:
        return 1.0 if self.is_normal else float(special.polygamma(1, self._k) * self._k)

    def log_moment(self, scale: Floats, power: int = 1) -> Floats:
        """log E exp(power · scale · T). A tail too heavy to have a variance is taken as lighter."""
        if self.is_normal:
            return (power * scale) ** 2 / 2
        shape = np.maximum(self.shape, -_HEAVIEST / scale)
        k, step = shape**-2, power * scale / shape
        rise = special.gammaln(k + step) - special.gammaln(k) - step * np.log(k)
        return np.asarray(rise - power * scale * self._median)
