"""A correction that makes a model's means consistent, whatever the shape of the noise.

Student's weights, a transform θ and the negative binomial all follow the typical row, so they give
the mean only if the noise has one shape everywhere. Where it has not, the mean m becomes

    m + δ(x)      or      m exp(δ(x))

where in the first form m is the median, which is far better known. δ is one more sum of terms,
which may include one of m itself. It is fitted to y by least squares or by Poisson's
quasi-likelihood, which need only the mean to be right (Wedderburn 1974).

Effects that multiply can also pile up, in an odd row, to many times anything seen. Where the target
is noisy, its largest value is already well past any true mean, and so serves as a ceiling.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from unbend.arrays import Encoded, Floats
from unbend.driver.likelihood import Likelihood
from unbend.driver.predictor import Etas, Predictor, Working
from unbend.frames.rows import Rows
from unbend.predictive.distribution import Distribution
from unbend.tables.observation import EXPOSURE

CORRECTION = "correction"  # the name of δ among a model's predictors
UNCORRECTED, LEVEL_OF_MEAN = "\0mean", "(uncorrected mean)"  # the columns of m, and as δ reads it
_LONGEST_STEP = 10.0  # in δ, for any one row


@dataclass(frozen=True)
class Correction(Likelihood):
    multiplies: bool
    total: float | None = None  # of the target so far, or None if δ is 0 and was not fitted
    count: float = 0.0
    ceiling: float = np.inf  # of a mean, for each unit of any exposure
    rescales: bool = False  # whether a cost's quantiles move with its mean, as a count's must

    def columns(self, x: Encoded, predicted: Distribution) -> dict[str, Floats]:
        """Return the columns that δ reads: those of x, and m for each unit of any exposure."""
        mean = self._capped(x, predicted.mean() if self.multiplies else predicted.median())
        level = mean / x[EXPOSURE].clip(1e-300) if EXPOSURE in x else mean
        level = np.log(level.clip(1e-300)) if self.multiplies else level
        return {**x, UNCORRECTED: mean, LEVEL_OF_MEAN: level}

    def __call__(self, x: Encoded, predicted: Distribution, eta: Etas) -> Floats:
        return self.applied(self.columns(x, predicted), eta[CORRECTION])

    def applied(self, x: Encoded, predictor: Predictor) -> Floats:
        """Return the corrected means, from the `columns` and δ."""
        mean, delta = x[UNCORRECTED], predictor(x)
        return self._capped(x, mean * np.exp(delta) if self.multiplies else mean + delta)

    def _capped(self, x: Encoded, mean: Floats) -> Floats:
        return (
            mean if np.isinf(self.ceiling) else np.minimum(mean, self.ceiling * x.get(EXPOSURE, 1))
        )

    def working(self, part: str, rows: Rows, eta: Etas) -> Working:
        if not self.multiplies:
            return Working(rows, rows.y - rows.x[UNCORRECTED])
        delta, typical = eta[part](rows.x), rows.mean(rows.y)
        mean = (rows.x[UNCORRECTED] * np.exp(delta)).clip(1e-6 * typical)
        deviance = 2 * float(rows.repeats @ (mean - rows.y * np.log(mean))) / typical
        # Where y is many times the mean, Fisher's weight would let the step run away.
        weight = np.maximum(mean, rows.y / _LONGEST_STEP)
        return Working(rows, delta + (rows.y - mean) / weight, weight / typical, deviance)

    def tolerance(self, part: str, eta: Etas) -> float:
        return 0.01 if self.multiplies else np.inf

    def joined(self, actual: float, predicted: float, count: float) -> tuple[Self, float]:
        """Return it with more rows, and the shift in δ that makes all the means add up again."""
        before = self.total or 0.0
        more = replace(self, total=before + actual, count=self.count + count)
        if not self.multiplies:
            return more, (actual - predicted) / more.count
        return more, float(np.log((before + actual) / (before + predicted))) if more.total else 0.0
