"""What a likelihood reads of a fitted η, whether that is a sum of terms or a law."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from unbend.arrays import Encoded, Floats
from unbend.frames.rows import Rows
from unbend.terms.term import Effect

MEAN = "mean"  # the name of the predictor, where there is only one


class Forecast(NamedTuple):
    """The posterior mean and variance of η in each row, and what a new reading adds to them."""

    mean: Floats
    variance: Floats
    between: Floats | float = 0.0  # the further variance of a group that the fit never met
    noise: Floats | float = 1.0  # the noise's variance, over that of a typical step ahead


@dataclass(frozen=True)
class Working:
    """The working response z of some rows, and its weights, which are None where all are 1."""

    rows: Rows
    z: Floats
    weights: Floats | None = None
    deviance: float = np.nan  # at the η that gave z; NaN where a step cannot overshoot

    @property
    def precision(self) -> Floats:
        return np.ones(len(self.z)) if self.weights is None else self.weights


# From each row's η, and the variance of its random part if the likelihood is averaged over that.
Linearise = Callable[[Floats, Floats | None], Working]


class Predictor(ABC):
    """η as a function of the columns, with its posterior."""

    dispersion: float  # the variance of the noise on the scale of η
    dof: float  # the degrees of freedom behind that

    @abstractmethod
    def __call__(self, x: Encoded) -> Floats:
        """Return the posterior mean of η in each row."""

    @abstractmethod
    def forecast(self, x: Encoded) -> Forecast: ...

    @property
    def effects(self) -> Sequence[Effect]:
        """The fitted terms that users see listed. A law has none."""
        return ()

    @property
    def intercept(self) -> float:
        return 0.0

    @property
    def intercept_variance(self) -> float:
        return 0.0

    def sides(self, x: Encoded) -> Floats | None:
        """Return the variances that give η's band below and above, if that is lopsided."""
        return None

    def linearised(self, rows: Rows, at: Linearise) -> Working:
        """Return the working response of some training rows, which `at` gives for any η."""
        return at(self(rows.x), None)

    def moments(self, x: Encoded) -> Floats:
        """Return the mean and variance of η in each row. A new group adds to the variance."""
        mean, variance, between, _ = self.forecast(x)
        return np.array([mean, variance + between])


Etas = Mapping[str, Predictor]  # by part


@dataclass(frozen=True)
class Assumed:
    """Stands in for a predictor whose forecast for some rows is assumed, to ask "what if".

    The `derived` effects are of columns that the likelihood works out itself, so they still move.
    """

    eta: Predictor
    assumed: Forecast
    derived: Sequence[Effect] = ()

    def __getattr__(self, name: str) -> Any:
        return getattr(self.eta, name)

    def __call__(self, x: Encoded) -> Floats:
        return sum((effect(x) for effect in self.derived), self.assumed.mean)

    def forecast(self, x: Encoded) -> Forecast:
        return self.assumed._replace(mean=self(x))

    moments = Predictor.moments


def n_rows(x: Encoded) -> int:
    return len(next(iter(x.values())))
