"""Student's t on the scale of a rising transform: the distribution of a continuous target."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import special

from unbend.arguments import probabilities
from unbend.arrays import Floats
from unbend.bases.response import IDENTITY, Power, Response
from unbend.passes.threads import in_order
from unbend.predictive.distribution import LOWEST_MEAN, Distribution
from unbend.solve import student

_REACH = 4.0  # scales from the centre, past which `mean` and `std` straighten the response
CEILING = 10.0  # times the largest value seen: past it, the mean would rest on no data
_LEGENDRE = np.polynomial.legendre.leggauss(24)
_TILE = 2048  # rows, whose nodes fit in the cache


@dataclass(frozen=True, repr=False)
class Predictive(Distribution):
    """The distribution of y for each row, where θ(y) = centre + scale · T.

    T is Student's t with `dof` degrees of freedom, or normal where that is infinite. The methods
    are those of a frozen SciPy distribution, in the target's own units. For a target that stops at
    0, all that would lie below is put at 0, and `logpdf(0)` is the log of that probability.

    Example:
        >>> import numpy as np
        >>> normal = Predictive(np.array([10.0]), np.array([2.0]))
        >>> [end.round(2) for end in normal.interval(0.95)]
        [array([6.08]), array([13.92])]
    """

    centre: Floats
    scale: Floats
    dof: float = np.inf
    response: Response = IDENTITY
    highest: float = np.inf  # the target's largest value in training
    means: Floats | None = None  # where they were corrected, or made to keep a column's direction

    def __len__(self) -> int:
        return len(self.centre)

    def median(self) -> Floats:
        """θ⁻¹(centre)."""
        return self.response.inverse(self.centre)

    def mean(self) -> Floats:
        """E y, with the far tail capped so that it is finite and useful.

        Past four scales, y goes on along its chord from the median. Under a log response, y up to
        there counts as at most ten times the median or the largest training value.
        """
        plain = self.response == IDENTITY and self.means is None
        return (self.centre if plain else self._mean).copy()

    def with_mean(self, mean: Floats, rescaled: bool = True) -> Self:
        """The quantiles always stay."""
        return replace(self, means=np.maximum(mean, self.ppf(LOWEST_MEAN)))

    def var(self) -> Floats:
        """The variance, under the same rule as `mean`."""
        if self.response != IDENTITY:
            return self._moments(True)
        return self.scale**2 / (1 - 2 / self.dof) if self.dof > 2 else self.scale + np.inf

    def ppf(self, q: Any) -> Floats:
        """The y that has probability `q` below it. `q` is one number, or one for each row."""
        return self.response.inverse(self.centre + self.scale * self._ppf(probabilities(q)))

    def isf(self, q: Any) -> Floats:
        """The y that has probability `q` above it."""
        return self.response.inverse(self.centre - self.scale * self._ppf(probabilities(q)))

    def cdf(self, y: Any) -> Floats:
        """P(Y ≤ y). `y` is one number, or one for each row."""
        return self._cdf(self._standard(y))

    def sf(self, y: Any) -> Floats:
        """P(Y > y)."""
        return self._cdf(-self._standard(y))

    @np.errstate(divide="ignore", invalid="ignore")
    def logpdf(self, y: Any) -> Floats:
        """The log of T's density times θ'(y) / scale."""
        t = self._standard(y)
        density = student.logpdf(t**2, self.dof) + np.log(self.response.slope(y) / self.scale)
        if self.response.censored:
            density = np.where(np.asarray(y) == 0, np.log(self._cdf(t).clip(1e-300)), density)
        return np.where(np.isinf(t), -np.inf, density)

    def residuals(self, y: Floats) -> Floats:
        t = self._standard(y)  # a zero is no error where zero is predicted
        return np.where(self.response.censored & (y == 0), t.clip(max=0), t)

    def _draw(self, generator: np.random.Generator, shape: tuple[int, ...]) -> Floats:
        normal = np.isinf(self.dof)
        t = generator.standard_normal(shape) if normal else generator.standard_t(self.dof, shape)
        return self.response.inverse(self.centre + self.scale * t)

    @np.errstate(divide="ignore", invalid="ignore")
    def _standard(self, y: Any) -> Floats:
        y = np.asarray(y, float)
        t = (self.response(y) - self.centre) / self.scale
        return np.where(self.response.censored & (y < 0), -np.inf, t)

    def _ppf(self, q: Floats) -> Floats:
        inside = special.ndtri(q) if np.isinf(self.dof) else special.stdtrit(self.dof, q)
        return np.where(q == 0, -np.inf, inside)

    def _cdf(self, t: Any) -> Floats:
        return np.asarray(special.ndtr(t) if np.isinf(self.dof) else special.stdtr(self.dof, t))

    @cached_property
    def _mean(self) -> Floats:
        return self._moments(False) if self.means is None else self.means

    @cached_property
    def quadrature(self) -> tuple[Floats, Floats]:
        """Nodes in T, and their weights for the first and second powers of y less its median."""
        nodes, weights = _LEGENDRE
        nodes, beyond = _REACH * np.r_[-1, nodes, 1], float(self._cdf(-_REACH))
        density = np.exp(student.logpdf(nodes**2, self.dof))
        weights = weights * density[1:-1]
        weights *= (1 - 2 * beyond) / weights.sum()
        # E[T; T > c] and E[T²; T > c], by parts.
        first = density[-1] * (1 + _REACH**2 / self.dof) / (1 - 1 / self.dof)
        second = (_REACH * first * (1 - 1 / self.dof) + beyond) / (1 - 2 / self.dof)
        ends = np.array([[first / _REACH], [second / _REACH**2]])
        return nodes, np.hstack([ends, [weights, weights], ends])

    def _moments(self, variance: bool) -> Floats:
        nodes, weights = self.quadrature

        def tile(first: int) -> Floats:
            centre, scale = self.centre[first : first + _TILE], self.scale[first : first + _TILE]
            median = self.response.inverse(centre)
            offsets = self.response.inverse(centre + scale * nodes[:, None])
            if self.response.core == Power(0.0):
                np.minimum(offsets, CEILING * np.maximum(median, self.highest), out=offsets)
            offsets -= median
            shift = np.einsum("k,ki->i", weights[0], offsets)
            if variance:
                return np.asarray(np.einsum("k,ki->i", weights[1], offsets**2) - shift**2).clip(0)
            mean: Floats = median + shift
            return np.maximum(mean, 0) if self.response.censored else mean

        return np.concatenate([*in_order(tile, range(0, max(len(self), 1), _TILE))])


@dataclass(frozen=True, repr=False, kw_only=True)
class Lopsided(Predictive):
    """y = centre + s T, where s is `below` for T < 0 and `scale` above. The mean is the centre."""

    below: Floats

    def _side(self, signs: Any) -> Floats:
        return np.where(np.less(signs, 0), self.below, self.scale)

    def var(self) -> Floats:
        return super().var() * (1 + (self.below / self.scale) ** 2) / 2

    def ppf(self, q: Any) -> Floats:
        t = self._ppf(probabilities(q))
        return self.centre + self._side(t) * t

    def isf(self, q: Any) -> Floats:
        t = -self._ppf(probabilities(q))
        return self.centre + self._side(t) * t

    @np.errstate(divide="ignore", invalid="ignore")
    def logpdf(self, y: Any) -> Floats:
        t = self._standard(y)
        return np.asarray(student.logpdf(t**2, self.dof) - np.log(self._side(t)))

    def _draw(self, generator: np.random.Generator, shape: tuple[int, ...]) -> Floats:
        return self.ppf(generator.random(shape))

    @np.errstate(divide="ignore", invalid="ignore")
    def _standard(self, y: Any) -> Floats:
        errors = np.asarray(y, float) - self.centre
        return np.asarray(errors / self._side(errors))


def of_scales(centre: Floats, scales: Floats, dof: float) -> Predictive:
    """Return the distribution that has one scale in each row, or one below and one above."""
    if len(scales) == 1:
        return Predictive(centre, scales[0], dof)
    return Lopsided(centre, scales[1], dof, below=scales[0])
