"""The rising transform θ that makes a target additive, and its inverse."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from unbend.arrays import Floats
from unbend.bases.building import clip, exp, tabulated, total
from unbend.bases.expression import Node, apply

POWERS = {"identity": 1.0, "log": 0.0, "sqrt": 0.5, "square": 2.0, "reciprocal": -1.0}


@dataclass(frozen=True)
class Power:
    """y, log y, √y, y² or -1/y. The positive powers are odd, so they rise everywhere."""

    power: float

    def forward(self, y: Floats) -> Floats:
        if self.power <= 0:
            return np.log(y) if self.power == 0 else -1 / y
        return np.copysign(np.abs(y) ** self.power, y)

    def inverse(self, z: Floats) -> Floats:
        return np.exp(z) if self.power == 0 else Power(1 / self.power).forward(z)

    def expressed(self, z: Node) -> Node:
        """Return `inverse` as an expression, for an export."""
        if self.power <= 0:
            return exp(z) if self.power == 0 else -1 / z
        return z if self.power == 1 else z * apply("^", apply("abs", z), 1 / self.power - 1)

    def slope(self, y: Floats) -> Floats:
        return (abs(self.power) or 1.0) * np.abs(y) ** (self.power - 1)


@dataclass(frozen=True)
class LogOdds:
    """log(p / (1 - p)), for a probability p."""

    def forward(self, p: Floats) -> Floats:
        return np.asarray(np.log(p) - np.log1p(-p))

    def inverse(self, z: Floats) -> Floats:
        return np.asarray(np.exp(-np.logaddexp(0, -z)))

    def expressed(self, z: Node) -> Node:
        return 1 / (1 + exp(-z))

    def slope(self, p: Floats) -> Floats:
        return 1 / (p * (1 - p))


@dataclass(frozen=True)
class Polyline:
    """A θ that is linear between `nodes`, at which it runs in even steps from `low` to `high`.

    Even steps in θ make the inverse a look-up, which the predictive mean needs many times a row.
    """

    nodes: Floats
    low: float
    high: float

    @property
    def _step(self) -> float:
        return (self.high - self.low) / (len(self.nodes) - 1)

    def forward(self, y: Floats) -> Floats:
        return np.interp(y, self.nodes, np.linspace(self.low, self.high, len(self.nodes)))

    def inverse(self, z: Floats) -> Floats:
        place = (z - self.low) / self._step
        cell = np.fmin(place, len(self.nodes) - 2).astype(np.int64)
        return self.nodes[cell] + (place - cell) * np.diff(self.nodes)[cell]

    @cached_property
    def expressed(self) -> Callable[[Node], Node]:
        z, slopes = np.linspace(self.low, self.high, len(self.nodes)), np.gradient(self.nodes)
        return tabulated("the target's scale", z, self.nodes, slopes * len(z) / 10 + 1e-300)

    def slope(self, y: Floats) -> Floats:
        return self._step / np.diff(self.nodes)[np.searchsorted(self.nodes[1:-1], y)]


@dataclass(frozen=True)
class BentLog:
    """A θ that is straight in log y between `knots`, with a slope before, between and after them.

    Its inverse stops at `never`, since a last slope near 0 would take it past every float.
    """

    knots: tuple[float, ...]  # in log y
    slopes: tuple[float, ...]
    never: float

    @cached_property
    def _corners(self) -> tuple[Floats, Floats]:
        """The points (log y, θ), from far below the knots to far above. Midway, θ = log y."""
        logs = np.r_[self.knots[0] - 1e3, self.knots, self.knots[-1] + 1e3]
        values, middle = np.r_[0, np.cumsum(np.diff(logs) * self.slopes)], len(logs) // 2
        return logs, values - values[middle] + logs[middle]

    def forward(self, y: Floats) -> Floats:
        return np.asarray(np.interp(np.log(y), *self._corners))

    def inverse(self, z: Floats) -> Floats:
        return np.asarray(np.exp(np.interp(z, *self._corners[::-1]).clip(max=np.log(self.never))))

    def expressed(self, z: Node) -> Node:
        logs, values = self._corners
        pieces = zip(values, values[1:], self.slopes, strict=False)
        rise = total((clip(z, low, high) - low) / slope for low, high, slope in pieces)
        return exp(clip(logs[0] + rise, high=np.log(self.never)))

    def slope(self, y: Floats) -> Floats:
        return np.asarray(np.array(self.slopes)[np.searchsorted(self.knots, np.log(y))] / y)


@dataclass(frozen=True)
class Response:
    """θ: from the target's units to the scale on which the terms add up.

    It is `core` between `ends`, and goes on from there with the given `slopes`: straight above,
    and straight below unless the target is `positive`, where a log keeps the inverse above 0.
    With `censored`, the inverse stops at 0.

    Attributes:
        closest: "identity", "log", "sqrt", "square", "reciprocal" or None.

    Example:
        >>> import unbend
        >>> data = {"x": [1, 2, 3, 4, 5, 6], "y": [2.6, 7.6, 20, 55, 150, 400]}
        >>> response = unbend.fit(data, "y", response="log").response
        >>> float(response(1.0)), float(response.inverse(0.0)), response.closest
        (0.0, 1.0, 'log')
    """

    core: Power | LogOdds | Polyline | BentLog
    closest: str | None = None
    ends: tuple[float, float] = (-np.inf, np.inf)
    slopes: tuple[float, float] = (1.0, 1.0)
    positive: bool = False
    censored: bool = False

    @np.errstate(all="ignore")
    def __call__(self, y: Any) -> Floats:
        """θ(y). It is -∞ where a positive target cannot go."""
        y = np.asarray(y, float)
        (low, high), (under, over) = self.ends, self.slopes
        z = self.core.forward(y.clip(low, high))
        z = np.where(y > high, z + (y - high) * over, z)
        z = np.where(y < low, z + (low * np.log(y / low) if self.positive else y - low) * under, z)
        return np.where(self.positive & (y <= 0), -np.inf, z)[()]

    @np.errstate(all="ignore")
    def inverse(self, z: Any) -> Floats:
        """The y at which θ(y) = z."""
        z = np.asarray(z, float)
        (low, high), (under, over) = self.ends, self.slopes
        bottom = self(low) if np.isfinite(low) else -np.inf
        top = self(high) if np.isfinite(high) else np.inf
        y = np.asarray(self.core.inverse(z.clip(bottom, top)))
        above, below = z > top, z < bottom
        y[above] = high + (z[above] - top) / over
        short = (z[below] - bottom) / under
        y[below] = low * np.exp(short / low) if self.positive else low + short
        if self.positive:  # not even by rounding does it reach 0
            return np.maximum(y, np.finfo(float).tiny)[()]
        return (np.maximum(y, 0) if self.censored else y)[()]

    def expressed(self, z: Node) -> Node:
        """Return `inverse` as an expression, for an export."""
        (low, high), (under, over) = self.ends, self.slopes
        bottom, top = (float(self(end)) if np.isfinite(end) else end for end in self.ends)
        y = self.core.expressed(clip(z, bottom, top))
        if np.isfinite(high):
            y = y + clip(z - top, 0) / over
        if np.isfinite(low):
            short = clip(z - bottom, high=0) / under
            y = y * exp(short / low) if self.positive else y + short
        return clip(y, 0) if self.censored else y

    @np.errstate(all="ignore")
    def slope(self, y: Any) -> Floats:
        """dθ/dy."""
        y = np.asarray(y, float)
        (low, high), (under, over) = self.ends, self.slopes
        slope = np.where(y > high, over, self.core.slope(y.clip(low, high)))
        return np.where(y < low, under * low / y if self.positive else under, slope)[()]

    @property
    def is_identity(self) -> bool:
        return self.core == Power(1.0)


IDENTITY = Response(Power(1.0), "identity")
LOG = Response(Power(0.0), "log", positive=True)
LOGIT = Response(LogOdds())
