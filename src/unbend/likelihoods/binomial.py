"""Successes out of a number of trials: logistic regression, with any overdispersion."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import expit, log_expit

from unbend.arrays import Encoded, Floats, Record
from unbend.bases.building import clip
from unbend.bases.expression import Node
from unbend.columns.column import Label
from unbend.display.page import figures
from unbend.driver.family import Asked
from unbend.driver.irls import MEAN, Etas, Fit
from unbend.driver.regression import Regression
from unbend.fitting.checks.validation import Checks, HeldOut
from unbend.frames.frame import ModelFrame
from unbend.frames.rows import Fault, Rows
from unbend.likelihoods import classes
from unbend.likelihoods.amounts import numbers_only
from unbend.likelihoods.binary import Binary, trials
from unbend.likelihoods.glm import Expectation, Slopes
from unbend.predictive import formulas
from unbend.predictive.discrete import BetaBinomial
from unbend.tables.observation import TRIALS
from unbend.tables.variable import Variable


@dataclass(frozen=True)
class Binomial(Binary):
    """Two trials of one row have a `correlation` ρ, so its n count as n / (1 + (n - 1) ρ)."""

    kind, takes, expects = "binomial", ("trials",), "number"

    correlation: float = 0.0
    exact: bool = False  # whether `slopes` gives the beta-binomial's likelihood, to choose ρ by

    @classmethod
    def suits(cls, frame: ModelFrame) -> str | None:
        return f"counts successes out of {frame.encode.observation.columns['trials']}"

    @classmethod
    def reads(cls, target: Variable, y: Floats) -> Variable:
        return numbers_only(target, "a count of successes")

    @classmethod
    def faults(cls, rows: Rows) -> Iterator[Fault]:
        remedy = "Give the number of successes, and not their share."
        yield rows.y < 0, "is negative", "A count of successes cannot be. Correct it."
        yield rows.y % 1 != 0, "is not a whole number", remedy
        yield rows.y > trials(rows), "is more than its trials", "Correct one or the other."

    @classmethod
    def guessed(cls, rows: Rows, n_classes: int) -> Self:
        return cls(correlation=0.05)

    def slopes(self, rows: Rows, eta: Floats) -> Slopes:
        """By quasi-likelihood (Williams 1982), which keeps the total of successes."""
        p, n = expit(eta), trials(rows)
        share = 1 / (1 + (n - 1) * self.correlation)
        value = share * (rows.y * log_expit(eta) + (n - rows.y) * log_expit(-eta))
        if self.exact:
            value = BetaBinomial(n, p, self.correlation).logpmf(rows.y)
        return Slopes(value, share * (rows.y - n * p), share * n * p * (1 - p))

    def estimated(self, found: Regression) -> tuple[Self, float]:
        rows = found.sample.rows
        expected = Expectation.of(found, np.sign(rows.y))
        best = expected.overdispersion(lambda r: replace(self, correlation=r, exact=True), 0.95)
        before, after = np.log1p(np.array([self.correlation, best]) * (rows.mean(trials(rows)) - 1))
        return replace(self, correlation=best), float(abs(after - before))

    @property
    def n_parameters(self) -> int:
        return 3

    def locate(self, x: Encoded, eta: Etas) -> Floats:
        return np.vstack([super().locate(x, eta), x[TRIALS]])

    def distribution(
        self, located: Floats, eta: Etas, classes: tuple[Label, ...] = ()
    ) -> BetaBinomial:
        """The doubt in η is shared by a row's trials, so it adds to their correlation."""
        p = self.chances(located, eta)
        doubt = (self.chances(located, eta, power=2) - p**2) / (p * (1 - p)).clip(1e-12)
        return BetaBinomial(located[2], p, 1 - (1 - self.correlation) * (1 - doubt.clip(0, 1)))

    def expressed(self, ask: Asked, eta: Etas) -> dict[str, Node]:
        p, square = (self.written_chance(ask(MEAN), eta[MEAN], power) for power in (1, 2))
        doubt, n = (square - p * p) / clip(p * (1 - p), 1e-12), ask.x[TRIALS].value
        correlation = 1 - (1 - self.correlation) * (1 - clip(doubt, 0, 1))
        ppf = formulas.beta_binomial(n, p, correlation)
        return {"mean": n * p} | {name: ppf(q) for name, q in ask.quantiles.items()} | {"p": p}

    def classes(self, target: Variable) -> tuple[Label, ...]:
        return 0, 1

    def cautions(self, frame: ModelFrame, fit: Fit[Self], held: HeldOut) -> list[str]:
        rows = frame.sample
        few = rows.repeats @ rows.y < classes.FEWEST_EVENTS
        rare = classes.few_events(frame, "above 0", rows.y > 0) if few else []
        return rare or self.separated(frame, fit) or held.shortfall(frame.target.name)

    def event(self, target: Variable) -> str:
        return f"a trial counts in {target.name}"

    def findings(self, target: Variable, checks: Checks, eta: Etas) -> tuple[list[str], list[str]]:
        return super().findings(target, checks, eta)[0], [
            f"Rows differ more than chance allows: the trials of one row correlate by "
            f"{figures(self.correlation, 2)}. The bands and intervals allow for that."
        ] * bool(self.correlation)

    def record(self) -> Record:
        return super().record() | {"correlation": self.correlation}

    @classmethod
    def restored(cls, record: Record) -> Self:
        return cls(record["skew"], record["correlation"])
