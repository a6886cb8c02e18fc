"""Successes out of a number of trials: logistic regression, with any overdispersion."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import expit, log_expit

from unbend.arrays import Encoded, Floats
from unbend.columns.labels import Label
from unbend.driver.irls import Solution
from unbend.driver.predictor import MEAN, Etas
from unbend.frames.rows import Fault, Rows
from unbend.likelihoods.binary import Binary, averaged, trials
from unbend.likelihoods.glm import Derivatives, Expectation
from unbend.predictive.discrete import BetaBinomial
from unbend.tables.observation import TRIALS
from unbend.tables.variable import Variable


@dataclass(frozen=True)
class Binomial(Binary):
    """Two trials of one row have a `correlation` ρ, so its n count as n / (1 + (n - 1) ρ)."""

    kind, takes, expects = "binomial", ("trials",), "number"

    correlation: float = 0.0

    @classmethod
    def reads(cls, target: Variable, y: Floats) -> Variable:
        return super(Binary, cls).reads(target, y)

    @classmethod
    def faults(cls, rows: Rows) -> Iterator[Fault]:
        remedy = "Give the number of successes, and not their share."
        yield rows.y < 0, "is negative", "A count of successes cannot be. Correct it."
        yield rows.y % 1 != 0, "is not a whole number", remedy
        yield rows.y > trials(rows), "is more than its trials", "Correct one or the other."

    def classes(self, target: Variable) -> tuple[Label, ...]:
        return 0, 1

    @classmethod
    def guessed(cls, rows: Rows, n_classes: int) -> Self:
        return cls(correlation=0.05)

    def derivatives(self, rows: Rows, eta: Floats) -> Derivatives:
        """Return those of the quasi-likelihood (Williams 1982), which keeps the total."""
        p, n = expit(eta), trials(rows)
        share = 1 / (1 + (n - 1) * self.correlation)
        value = share * (rows.y * log_expit(eta) + (n - rows.y) * log_expit(-eta))
        return Derivatives(value, share * (rows.y - n * p), share * n * p * (1 - p))

    def estimated(self, solution: Solution) -> tuple[Self, float]:
        rows = solution.sample.rows
        expected = Expectation.of(solution, np.sign(rows.y))
        best = expected.overdispersion(lambda rho: _Exact(correlation=rho), 0.95)
        before, after = np.log1p(np.array([self.correlation, best]) * (rows.mean(trials(rows)) - 1))
        return replace(self, correlation=best), float(abs(after - before))

    def noise_dof(self, rows: Rows, size: float) -> float:
        return float(rows.repeats.sum() - size) if self.correlation else np.inf

    @property
    def n_parameters(self) -> int:
        return 3

    def parameters(self, x: Encoded, eta: Etas) -> Floats:
        """A row that does not give its trials has one."""
        centre, variance = super().parameters(x, eta)
        return np.array([centre, variance, x.get(TRIALS, np.ones(len(centre)))])

    def distribution(
        self, parameters: Floats, eta: Etas, classes: tuple[Label, ...] = ()
    ) -> BetaBinomial:
        """A row's trials share the error in η, so its variance adds to their correlation."""
        centre = parameters[0] + self.skew * eta[MEAN].intercept_variance
        p, square = (averaged(centre, parameters[1], power) for power in (1, 2))
        shared = ((square - p**2) / (p * (1 - p)).clip(1e-12)).clip(0, 1)
        chance = expit(centre) if self.of_law else p
        return BetaBinomial(parameters[2], chance, 1 - (1 - self.correlation) * (1 - shared))


class _Exact(Binomial):
    """The beta-binomial's own likelihood, by which ρ is chosen."""

    def derivatives(self, rows: Rows, eta: Floats) -> Derivatives:
        value = BetaBinomial(trials(rows), expit(eta), self.correlation).logpmf(rows.y)
        return Derivatives(value, 0 * eta, 0 * eta)
