"""Counts: negative binomial regression, in which η is the log of the rate."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import gammaln

from unbend.arrays import Encoded, Floats, Record
from unbend.bases.building import clip, exp
from unbend.bases.expression import Node
from unbend.bases.response import Power, Response
from unbend.columns.column import Label
from unbend.display.page import figures
from unbend.driver.family import Asked, Written
from unbend.driver.irls import MEAN, Etas, Fit
from unbend.driver.regression import Regression, Scale, Sums, Working
from unbend.fitting.checks.validation import Checks
from unbend.frames.frame import ModelFrame
from unbend.frames.rows import Fault, Rows
from unbend.likelihoods.amounts import Amounts, often_zero
from unbend.likelihoods.glm import LARGEST_EFFECT, MOST_VARIANCE, Expectation, Glm, Slopes, offset
from unbend.predictive import formulas
from unbend.predictive.discrete import NegativeBinomial
from unbend.tables.observation import EXPOSURE
from unbend.tables.variable import Variable
from unbend.terms.design import Design

LOG = Response(Power(0.0), "log", positive=True)
_MOST_LOG = 50.0  # of a mean, which far outside the data would overflow
_MOST_OVERDISPERSION = 1e3


@dataclass(frozen=True)
class Count(Amounts, Glm):
    """y has the mean μ = exposure · exp(η), and the variance μ + overdispersion · μ²."""

    name, link, scale_name = "count", LOG, "log"

    overdispersion: float = 0.0
    typical: float = 1.0  # the mean count

    @classmethod
    def suits(cls, frame: ModelFrame) -> str | None:
        why = None if np.any(frame.sample.y % 1) else often_zero(frame)
        return why and f"is a whole number that {why}"

    @classmethod
    def faults(cls, rows: Rows) -> Iterator[Fault]:
        yield from super().faults(rows)
        yield rows.y % 1 != 0, "is not a whole number", "Correct it, or give family='hurdle'."

    @classmethod
    def guessed(cls, rows: Rows, n_classes: int) -> Self:
        """Overdispersed: a first fit that took large counts for Poisson's would follow each."""
        return cls(0.5, float(rows.repeats @ rows.y + 0.5) / rows.repeats.sum())

    def first(self, rows: Rows, design: Design) -> Fit[Self]:
        """From means halfway to each count, since a step from one level overshoots the large."""
        exposure = np.exp(offset(rows.x)) + 0 * rows.y
        means = (rows.y + self.typical * exposure / rows.mean(exposure)) / 2
        weights = means / (1 + self.overdispersion * means)
        working = Working(rows, np.log(means / exposure) + rows.y / means - 1, weights)
        found = Regression.of(design, Sums.of(design, working), self.scale(MEAN), working=working)
        return Fit(self, {}).having({MEAN: found})

    def slopes(self, rows: Rows, eta: Floats) -> Slopes:
        """With Fisher's weights."""
        means = np.exp(eta := eta.clip(-2 * _MOST_LOG, _MOST_LOG))
        if self.overdispersion:
            value = NegativeBinomial(means, self.overdispersion).logpmf(np.round(rows.y))
        else:
            value = rows.y * eta - means - gammaln(rows.y + 1)
        share = 1 / (1 + self.overdispersion * means)
        return Slopes(value, share * (rows.y - means), share * means)

    def estimated(self, found: Regression) -> tuple[Self, float]:
        expected = Expectation.of(found, np.floor(np.log2(1 + found.sample.rows.y)))
        best = expected.overdispersion(
            lambda a: replace(self, overdispersion=a), _MOST_OVERDISPERSION
        )
        before, after = np.log1p(np.array([self.overdispersion, best]) * max(self.typical, 1))
        return replace(self, overdispersion=best), float(abs(after - before))

    def scale(self, part: str) -> Scale:
        # The variance of a typical count on the log scale (Nakagawa et al. 2017).
        return Scale(float(np.log1p(1 / self.typical + self.overdispersion)), LARGEST_EFFECT)

    def locate(self, x: Encoded, eta: Etas) -> Floats:
        """The mean, which for a gamma posterior is at the mode of η; and η's variance."""
        centre, variance, between, _ = eta[MEAN].forecast(x)
        mean = np.exp((centre + between / 2).clip(max=_MOST_LOG)) * x.get(EXPOSURE, 1.0)
        return np.array([mean, np.minimum(variance, MOST_VARIANCE) + between])

    def distribution(
        self, located: Floats, eta: Etas, classes: tuple[Label, ...] = ()
    ) -> NegativeBinomial:
        """The doubt in the rate is one more gamma variable, so it adds to the overdispersion."""
        spread = self.overdispersion + located[1] * (1 + self.overdispersion)
        return NegativeBinomial(self.factor * located[0], spread)

    def written(self, found: Written) -> tuple[Node, Node]:
        """The mean at an exposure of 1, and the overdispersion."""
        mean = self.factor * exp(clip(found.mean + found.between / 2, high=_MOST_LOG))
        variance = clip(found.variance, high=MOST_VARIANCE) + found.between
        return mean, self.overdispersion + variance * (1 + self.overdispersion)

    def expressed(self, ask: Asked, eta: Etas) -> dict[str, Node]:
        mean, overdispersion = self.written(ask(MEAN))
        mean = mean * ask.x[EXPOSURE].value if EXPOSURE in ask.x else mean
        ppf = formulas.negative_binomial(mean, overdispersion)
        return {"mean": mean} | {name: ppf(q) for name, q in ask.quantiles.items()}

    def findings(self, target: Variable, checks: Checks, eta: Etas) -> tuple[list[str], list[str]]:
        noise = "The counts vary no more than Poisson's would."
        if self.overdispersion:
            times = figures(1 + self.overdispersion * self.typical, 2)
            noise = f"At their mean, the counts have {times} times the variance of Poisson's."
        scale = "The effects add up on a log scale, so they multiply the rate."
        return [self.headline(target, checks), scale], [noise]

    def axis(self, part: str, target: Variable) -> str:
        return "log rate"

    def ratio(self, part: str) -> str:
        return "rate ratio"

    def record(self) -> Record:
        return {"overdispersion": self.overdispersion, "mean": self.typical, "totals": self.totals}

    @classmethod
    def restored(cls, record: Record) -> Self:
        return cls(record["overdispersion"], record["mean"], totals=tuple(record["totals"]))
