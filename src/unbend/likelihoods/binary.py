"""A target of two classes: logistic regression, in which η is the log odds of the later class."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.special import expit, logit

from unbend.arrays import Encoded, Floats
from unbend.bases.response import LOGIT
from unbend.columns.labels import Label, label_order, plain
from unbend.driver.family import Fold
from unbend.driver.irls import Fit
from unbend.driver.likelihood import Scale
from unbend.driver.penalised.posterior import LinearPredictor
from unbend.driver.penalised.regression import Regression
from unbend.driver.predictor import MEAN, Etas, Predictor
from unbend.errors import InputError
from unbend.frames.rows import Rows
from unbend.likelihoods.glm import (
    LARGEST_EFFECT,
    LEAST_WEIGHT,
    MOST_VARIANCE,
    Derivatives,
    MeanGlm,
    offset,
)
from unbend.predictive.classes import Bernoulli
from unbend.predictive.distribution import Distribution
from unbend.tables.observation import TRIALS
from unbend.tables.variable import Variable
from unbend.terms.design import Design

LOGISTIC = Scale(np.pi**2 / 3, LARGEST_EFFECT)  # the variance of the logistic distribution
_NODES = 32  # of Gauss and Hermite's rule


def averaged(centre: Floats, variance: Floats, power: int = 1) -> Floats:
    """Return the mean of (1 / (1 + exp(-η)))^power, for η ~ N(centre, variance)."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(_NODES)
    sd, rule = np.sqrt(variance), zip(nodes, weights / weights.sum(), strict=True)
    return np.asarray(sum(weight * expit(centre + node * sd) ** power for node, weight in rule))


def log_odds(x: Encoded, eta: Predictor, most: float = MOST_VARIANCE) -> Floats:
    """Return the mean and the variance of each row's log odds."""
    centre, variance, between, _ = eta.forecast(x)
    return np.array([centre + offset(x), np.minimum(variance, most) + between])


def trials(rows: Rows) -> Floats:
    return rows.x.get(TRIALS, np.ones(len(rows)))


def has_two_values(target: Variable, y: Floats) -> bool:
    two = len(target.labels) == 2 or np.all((y == target.low) | (y == target.high))
    return bool(two) and target.kind != "date"


@dataclass(frozen=True)
class Binary(MeanGlm):
    """P(the later class) = 1 / (1 + exp(-η)).

    η's posterior is skewed, so a normal one about its mode predicts too many of the rarer class.
    Moving the intercept by `skew` times its variance restores the total, and fades as rows come.
    """

    name, link = "binary", LOGIT

    skew: float = 0.0

    @classmethod
    def reads(cls, target: Variable, y: Floats) -> Variable:
        if not has_two_values(target, y):
            holds = "dates" if target.kind == "date" else f"{len(np.unique(y)):,} different values"
            raise InputError(
                f"A binary target has two values, and {target.name!r} holds {holds}. Make it "
                "two, give its `trials`, or give another `family`."
            )
        labels = target.labels or (plain(target.low), plain(target.high))
        return Variable(target.name, "level", tuple(sorted(labels, key=label_order)))

    def first(self, rows: Rows, design: Design) -> Fit[Self, Regression]:
        share = (rows.repeats @ rows.y + 0.5) / (rows.repeats @ trials(rows) + 1)  # never 0 or 1
        return Fit(self, {MEAN: LinearPredictor.constant(float(logit(share)))})

    @property
    def mean_range(self) -> tuple[float, float]:
        return self.margin / 20, 1 - self.margin / 20

    def initial_means(self, rows: Rows) -> Floats:
        return (rows.y + 0.5) / (trials(rows) + 1)

    def derivatives(self, rows: Rows, eta: Floats) -> Derivatives:
        odds = np.exp(-np.abs(eta))  # of the less likely class: one exponential serves for all
        less, right = odds / (1 + odds), (sign := 2 * rows.y - 1) * eta
        score = sign * np.where(right < 0, 1 - less, less)
        return Derivatives(np.minimum(right, 0) - np.log1p(odds), score, less * (1 - less))

    def variance(self, mean: Floats, eta: Etas) -> Floats:
        return (mean * (1 - mean)).clip(0)

    def scale(self, part: str) -> Scale:
        return LOGISTIC

    def parameters(self, x: Encoded, eta: Etas) -> Floats:
        return log_odds(x, eta[MEAN])

    def chances(self, parameters: Floats, eta: Etas, sign: Any = 1) -> Floats:
        """Return the chance of the later class or, with the sign -1, of the earlier."""
        centre = sign * (parameters[0] + self.skew * eta[MEAN].intercept_variance)
        return expit(centre) if self.of_law else averaged(centre, parameters[1])

    def distribution(
        self, parameters: Floats, eta: Etas, classes: tuple[Label, ...] = ()
    ) -> Distribution:
        # The smaller probability is summed for itself, so that it keeps its digits.
        later = parameters[0] > 0
        less = self.chances(parameters, eta, np.where(later, -1, 1))
        return Bernoulli(np.where(later, [less, 1 - less], [1 - less, less]).T, classes)

    def calibrated(self, fit: Fit[Self, Regression], final: Etas, folds: Sequence[Fold]) -> Self:
        design = fit.solutions[MEAN].design
        if design.drift or (design.groups and design.groups.averaged):  # η is its posterior's mean
            return self
        family, rows = self, fit.solutions[MEAN].sample.rows.thinned(2**14)
        parameters, mass = self.parameters(rows.x, final), rows.repeats * trials(rows)
        for _ in range(3):  # Newton's method
            p = family.chances(parameters, final)
            shift = mass @ (expit(parameters[0]) - p) / (mass @ (p * (1 - p) + LEAST_WEIGHT))
            family = replace(family, skew=family.skew + shift / final[MEAN].intercept_variance)
        return family
