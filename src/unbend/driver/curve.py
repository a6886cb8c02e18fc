"""A curve as the predictor of a model: η = link(curve(x)), for a law or for a given basis."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from unbend.arrays import Encoded, Floats
from unbend.bases.response import IDENTITY, LOGIT, Response
from unbend.driver.conjugate.posterior import CurvePosterior, Settings, solve
from unbend.driver.conjugate.statistics import Basis, Statistics
from unbend.driver.irls import Solver
from unbend.driver.likelihood import Scale
from unbend.driver.predictor import Forecast, Predictor, Working
from unbend.frames.features import Features

_INSIDE = 1e-12  # how near a chance may come to 0 or 1, and a mean to 0 beside its largest value


class MeanPredictor(Predictor):
    """One that works out the mean itself, and then applies the link."""

    features: Features
    link: Response

    @abstractmethod
    def law(self, x: Encoded) -> Floats:
        """Return the curve itself, in the target's own units."""

    def mean(self, x: Encoded) -> Floats:
        return self.law(x).clip(*self.limits)

    def __call__(self, x: Encoded) -> Floats:
        return self.mean(x) if self.link == IDENTITY else self.link(self.mean(x))

    def linked(self, mean: Floats, variance: Floats) -> Forecast:
        if self.link == IDENTITY:
            return Forecast(mean, variance)
        mean = mean.clip(*self.limits)
        return Forecast(self.link(mean), variance * self.link.slope(mean) ** 2)

    @property
    def limits(self) -> tuple[float, float]:
        """The range within which the link is finite."""
        if self.link == LOGIT:
            return _INSIDE, 1 - _INSIDE
        least = -np.inf if self.link == IDENTITY else _INSIDE * self.features.schema.target.high
        return least, np.inf


@dataclass(frozen=True)
class CurvePredictor(MeanPredictor):
    features: Features
    posterior: CurvePosterior
    link: Response = IDENTITY

    @property
    def dispersion(self) -> float:  # type: ignore[override]
        return self.posterior.variance

    @property
    def dof(self) -> float:  # type: ignore[override]
        return self.posterior.dof

    def law(self, x: Encoded) -> Floats:
        return self.posterior.curve(self.features.expand(x))

    def forecast(self, x: Encoded) -> Forecast:
        columns, posterior = self.features.expand(x), self.posterior
        mean, variance = posterior.at(columns)
        slopes = posterior.coef[posterior.basis.intercept :]
        return self.linked(mean, variance + self.features.unseen_variance(columns, slopes))

    def sides(self, x: Encoded) -> Floats | None:
        posterior = self.posterior
        return posterior.sides(self.features.expand(x))[1] if posterior.is_lopsided else None

    def halfway_from(self, old: Self) -> Self:
        """Only a law takes a step that can overshoot."""
        return replace(self, posterior=self.posterior.halfway_from(old.posterior))  # type: ignore[attr-defined]


@dataclass(frozen=True)
class CurveSolution:
    """One step of the driver, for a curve whose rows are in memory."""

    design: Solver
    eta: CurvePredictor
    sample: Working  # on the curve's own scale
    log_occam = 0.0  # laws are compared by `fitting/curves/ranking.py`

    @property
    def edf(self) -> float:
        return self.eta.posterior.edf

    @cached_property
    def fitted(self) -> Floats:
        return self.eta(self.sample.rows.x)

    @cached_property
    def leverage(self) -> Floats:
        x = self.eta.features.expand(self.sample.rows.x)
        return self.eta.posterior.leverage(x) * self.sample.precision

    def penalty(self, eta: Any) -> float:
        return 0.0

    def distance(self, old: CurvePredictor | None) -> float:
        """Return how far the curve has moved, in standard errors of its coefficients."""
        if old is None:
            return np.inf
        rows = self.sample.rows
        change = self.eta.law(rows.x) - old.law(rows.x)
        return float(np.sqrt(change**2 @ (self.sample.precision * rows.repeats)))


@dataclass(frozen=True)
class ConjugateSolver:
    """The exact solver, for rows whose weights the driver has set."""

    features: Features
    basis: Basis
    settings: Settings
    names: list[str]  # of the coefficients

    def statistics(self, working: Working) -> Statistics:
        x = self.features.expand(working.rows.x)
        return Statistics.of(self.basis, 1.0, x, working.rows, working.precision**-0.5)

    def solve(self, working: Working, scale: Scale) -> CurveSolution:
        eta = CurvePredictor(
            self.features, solve(self.statistics(working), self.settings, self.names)
        )
        return CurveSolution(self, eta, working)
