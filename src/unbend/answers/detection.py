"""How little a calibration can detect and quantify, as in ISO 11843 and DIN 32645."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import stdtrit

from unbend.arguments import tails
from unbend.arrays import Floats
from unbend.curves.regression import Regression
from unbend.solve.scalar import root

NAMES = "decision", "detection", "quantitation"


def is_calibration(regression: Regression) -> bool:
    """Whether x is an amount that starts near 0, and the curve goes one way from there."""
    statistics, x = regression.statistics, regression.design.schema.variables[0]
    if not regression.is_curve or x.kind != "number" or np.isnan(regression.fit.variance):
        return False
    low, high = statistics.low[0], statistics.high[0]
    if not 0 <= low <= high / 4 or not high:
        return False
    mean = regression.fit.alone([np.linspace(0, high, 101)])[0]
    steps = np.diff(mean) * np.sign(mean[-1] - mean[0])
    return bool(mean[-1] != mean[0] and np.all(steps >= 0))


@dataclass(frozen=True)
class Limits:
    """They are worked out on the scale of the readings, since a curve may be flat at 0."""

    regression: Regression
    level: float
    replicates: Floats | float
    sigma: Floats | float

    def margins(self, x: Floats) -> Floats:
        """By how much each x is past each of the three limits."""
        fit = self.regression.fit
        one, two = stdtrit(fit.dof, [self.level, tails(self.level)[1]])
        (blank, blank_sd), (mean, sd) = self._reading(0 * x), self._reading(x)
        way = np.sign(fit.alone([self.regression.statistics.high])[0] - blank)
        clear = way * (mean - blank) - one * blank_sd
        rise = way * (fit.alone([x * (1 + 1e-5)])[0] - fit.alone([x * (1 - 1e-5)])[0]) / 2e-5
        return np.array([clear, clear - one * sd, rise / 3 - two * sd])

    def solved(self) -> dict[str, float]:
        """The least x that is past each; NaN if none is within the standards' range."""
        grid = self.regression.statistics.high[0] * np.r_[0, np.geomspace(1e-18, 1, 400)]
        found = dict.fromkeys(NAMES, np.nan)
        for k, past in enumerate(self.margins(grid) > 0):
            if first := int(past.argmax()):
                low, high = grid[first - 1 : first + 1]
                found[NAMES[k]] = float(high * root(partial(self._margin, k, high), low / high, 1))
        return found

    def _margin(self, k: int, unit: float, x: float) -> float:
        return float(self.margins(np.array([x * unit]))[k, 0])

    def _reading(self, x: Floats) -> tuple[Floats, Floats]:
        mean, variance = self.regression.fit.at([x])
        noise = self.regression.noise_variance(mean, self.sigma) / self.replicates
        return mean, np.sqrt(variance + noise)
