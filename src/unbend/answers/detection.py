"""How little a calibration can detect and quantify, after DIN 32645 and Massart et al. (1997)."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import stdtrit

from unbend.arguments import tails
from unbend.arrays import Floats
from unbend.fitting.curves.state import CurveState
from unbend.likelihoods.censored import Censored
from unbend.likelihoods.gaussian import Gaussian
from unbend.solve.scalar import root

NAMES = "decision", "detection", "quantitation"


def is_calibration(state: CurveState) -> bool:
    """Return whether x is an amount that starts near 0, and a reading goes one way from there."""
    x, family = state.schema.variables[0], state.family
    is_reading = isinstance(family, Gaussian) or (
        isinstance(family, Censored) and not family.lifetime
    )
    if (
        not (state.has_one_input and is_reading)
        or x.kind != "number"
        or np.isnan(state.posterior.variance)
    ):
        return False
    if not 0 <= x.low <= x.high / 4 or not x.high:
        return False
    mean = state.posterior.curve([np.linspace(0, x.high, 101)])
    steps = np.diff(mean) * np.sign(mean[-1] - mean[0])
    return bool(mean[-1] != mean[0] and np.all(steps >= 0))


@dataclass(frozen=True)
class Limits:
    """They are worked out on the scale of the readings, since a curve may be flat at 0."""

    state: CurveState
    level: float
    replicates: Floats | float
    sigma: Floats | float | None = None  # by default, a typical one

    def margins(self, x: Floats) -> Floats:
        """Return by how much each x is past each limit. The third needs the second."""
        fit = self.state.posterior
        one, two = stdtrit(fit.dof, [self.level, tails(self.level)[1]])
        (blank, blank_sd), (mean, sd) = self._reading(0 * x), self._reading(x)
        way = np.sign(fit.curve([self.state.ranges[1, :1]]) - blank)
        clear = way * (mean - blank) - one * blank_sd
        rise = way * (fit.curve([x * (1 + 1e-5)]) - fit.curve([x * (1 - 1e-5)])) / 2e-5
        detected = clear - one * sd
        return np.array([clear, detected, np.minimum(rise / 3 - two * sd, detected)])

    def solved(self) -> dict[str, float]:
        """Return the least x that is past each, or NaN if none is within the standards' range."""
        grid = self.state.ranges[1, 0] * np.r_[0, np.geomspace(1e-18, 1, 400)]
        limits = dict.fromkeys(NAMES, np.nan)
        for k, past in enumerate(self.margins(grid) > 0):
            if first := int(past.argmax()):
                low, high = grid[first - 1 : first + 1]
                limits[NAMES[k]] = float(high * root(partial(self._margin, k, high), low / high, 1))
        return limits

    def _margin(self, k: int, unit: float, x: float) -> float:
        return float(self.margins(np.array([x * unit]))[k, 0])

    def _reading(self, x: Floats) -> tuple[Floats, Floats]:
        mean, variance = self.state.posterior.at([x])
        noise = self.state.noise_variance(mean, self.sigma) / self.replicates
        return mean, np.sqrt(variance + noise)
