"""Counts: negative binomial regression, in which η is the log of the rate."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import gammaln

from unbend.arrays import Encoded, Floats
from unbend.bases.response import LOG
from unbend.columns.labels import Label
from unbend.driver.irls import Fit, Solution
from unbend.driver.likelihood import Scale
from unbend.driver.penalised.regression import Regression
from unbend.driver.predictor import MEAN, Etas
from unbend.frames.rows import Fault, Rows
from unbend.likelihoods.amounts import Amounts
from unbend.likelihoods.glm import (
    LARGEST_EFFECT,
    MOST_VARIANCE,
    Derivatives,
    Expectation,
    MeanGlm,
    offset,
)
from unbend.predictive.discrete import NegativeBinomial
from unbend.tables.observation import EXPOSURE
from unbend.terms.design import Design

MOST_LOG = 50.0  # of a mean, which far outside the data would overflow
_MOST_OVERDISPERSION = 1e3


@dataclass(frozen=True)
class Count(Amounts, MeanGlm):
    """y has the mean μ = exposure · exp(η), and the variance μ + overdispersion · μ²."""

    name, link, scale_name = "count", LOG, "log"

    overdispersion: float = 0.0
    typical: float = 1.0  # the mean count

    @classmethod
    def faults(cls, rows: Rows) -> Iterator[Fault]:
        yield from super().faults(rows)
        yield rows.y % 1 != 0, "is not a whole number", "Correct it, or give family='hurdle'."

    @classmethod
    def guessed(cls, rows: Rows, n_classes: int) -> Self:
        """Start overdispersed: a fit that took large counts for Poisson's would follow each."""
        return cls(0.5, float(rows.repeats @ rows.y + 0.5) / rows.repeats.sum())

    @property
    def mean_range(self) -> tuple[float, float]:
        return self.margin, float(np.exp(MOST_LOG))

    def initial_means(self, rows: Rows) -> Floats:
        """Go halfway to each count, since a step from one level overshoots the large ones."""
        exposure: Floats = np.exp(offset(rows.x)) + 0 * rows.y
        return np.add(rows.y / exposure, self.typical / rows.mean(exposure)) / 2

    def first(self, rows: Rows, design: Design) -> Fit[Self, Regression]:
        working = self.working_at(rows, np.log(self.initial_means(rows)))
        return Fit(self, {}).having({MEAN: Regression.on(design, working, scale=self.scale(MEAN))})

    def derivatives(self, rows: Rows, eta: Floats) -> Derivatives:
        """The weights are Fisher's."""
        means = np.exp(eta := eta.clip(-2 * MOST_LOG, MOST_LOG))
        if self.overdispersion:
            value = NegativeBinomial(means, self.overdispersion).logpmf(np.round(rows.y))
        else:
            value = rows.y * eta - means - gammaln(rows.y + 1)
        share = 1 / (1 + self.overdispersion * means)
        return Derivatives(value, share * (rows.y - means), share * means)

    def variance(self, mean: Floats, eta: Etas) -> Floats:
        return np.asarray(mean.clip(0) + self.overdispersion * mean**2)

    def estimated(self, solution: Solution) -> tuple[Self, float]:
        expected = Expectation.of(solution, np.floor(np.log2(1 + solution.sample.rows.y)))
        best = expected.overdispersion(
            lambda a: replace(self, overdispersion=a), _MOST_OVERDISPERSION
        )
        before, after = np.log1p(np.array([self.overdispersion, best]) * max(self.typical, 1))
        return replace(self, overdispersion=best), float(abs(after - before))

    def noise_dof(self, rows: Rows, size: float) -> float:
        return float(rows.repeats.sum() - size) if self.overdispersion else np.inf

    def scale(self, part: str) -> Scale:
        # The variance of a typical count on the log scale (Nakagawa et al. 2017).
        return Scale(float(np.log1p(1 / self.typical + self.overdispersion)), LARGEST_EFFECT)

    def parameters(self, x: Encoded, eta: Etas) -> Floats:
        """Return the mean, which for a gamma posterior is at the mode of η; and η's variance."""
        centre, variance, between, _ = eta[MEAN].forecast(x)
        mean = np.exp((centre + between / 2).clip(max=MOST_LOG)) * x.get(EXPOSURE, 1.0)
        return np.array([mean, np.minimum(variance, MOST_VARIANCE) + between])

    def mode_shift(self, part: str, variance: Floats) -> Floats:
        return -variance / 2

    def distribution(
        self, parameters: Floats, eta: Etas, classes: tuple[Label, ...] = ()
    ) -> NegativeBinomial:
        """The error in the rate is one more gamma variable, so it adds to the overdispersion."""
        spread = self.overdispersion + parameters[1] * (1 + self.overdispersion)
        return NegativeBinomial(parameters[0], spread)
