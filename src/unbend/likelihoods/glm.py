"""What the generalised linear likelihoods share: one η, and a few parameters of their own."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from unbend.arrays import Encoded, Floats
from unbend.driver.family import Family, Request
from unbend.driver.irls import MEAN, Etas, Fit, irls
from unbend.driver.posterior import LinearPredictor
from unbend.driver.regression import Regression, Working
from unbend.errors import InputError
from unbend.frames.frame import ModelFrame
from unbend.frames.rows import Rows
from unbend.tables.observation import EXPOSURE
from unbend.tables.ordering import spread_evenly
from unbend.terms.design import Design

# On a log scale, 5 is a factor of 150, and larger effects are rare (Gelman et al. 2008). With no
# wider a prior, a level that never has an event gets a finite effect.
LARGEST_EFFECT = 5.0
# Where the fit is sure of every row, their weights vanish, and the normal posterior forgets that
# they rule out the other side. It holds only within a unit or two of its mode.
MOST_VARIANCE = 2.0**2
LEAST_WEIGHT = 1e-6  # keeps z finite; it shortens Newton's step, and does not move its end
_TURNS = 8  # between η and the other parameters: a backstop
_ROWS = 2**13  # which tell those parameters to about 2%
_CHARGE = 1.0  # Akaike's, in log likelihood, for a parameter that could be left out


class Slopes(NamedTuple):
    """Each row's log likelihood ℓ, and ℓ' and -ℓ'' in η."""

    value: Floats
    score: Floats
    weight: Floats


def offset(x: Encoded) -> Floats | float:
    """log(exposure), which joins η. An exposure of 0 is as good as impossible."""
    return np.log(x[EXPOSURE].clip(1e-30)) if EXPOSURE in x else 0.0


def check_response(name: str, target: str, request: Request, scale: str) -> None:
    if request.response not in ("auto", scale):
        raise InputError(
            f"{target!r} is {name}, so its terms add up as {scale}. Leave `response` out, or give "
            "family='continuous'."
        )


@dataclass(frozen=True)
class Glm(Family):
    scale_name: ClassVar[str] = "log odds"

    @classmethod
    def start(cls, frame: ModelFrame, design: Design, request: Request) -> Fit[Self]:
        check_response(cls.name, frame.target.name, request, cls.scale_name)
        return cls.guessed(frame.sample, len(frame.target.labels)).converged(frame.sample, design)

    @classmethod
    @abstractmethod
    def guessed(cls, rows: Rows, n_classes: int) -> Self:
        """With the parameters that would hold if no column mattered."""

    @abstractmethod
    def slopes(self, rows: Rows, eta: Floats) -> Slopes: ...

    def first(self, rows: Rows, design: Design) -> Fit[Self]:
        """Where Newton's method starts."""
        return Fit(self, {MEAN: LinearPredictor.constant(0.0)})

    def estimated(self, found: Regression) -> tuple[Self, float]:
        """With its own parameters chosen anew, and about how far they moved, on a log scale."""
        return self, 0.0

    def converged(self, rows: Rows, design: Design) -> Fit[Self]:
        fit = irls(rows, self.first(rows, design), {MEAN: design})
        for _ in range(_TURNS):
            own, moved = fit.likelihood.estimated(found := fit.regressions[MEAN])
            if moved:
                fit = irls(rows, replace(fit, likelihood=own), {MEAN: found.design})
            if moved < 0.05:
                break
        return fit

    def refitted(self, frame: ModelFrame, fit: Fit[Self]) -> Fit[Self]:
        return replace(fit, likelihood=self.estimated(fit.regressions[MEAN])[0])

    def working(self, part: str, rows: Rows, eta: Etas) -> Working:
        value, score, weight = self.slopes(rows, (own := eta[MEAN](rows.x)) + offset(rows.x))
        weight = np.maximum(weight, LEAST_WEIGHT / self.unit**2)
        return Working(rows, own + score / weight, weight, -2 * float(rows.repeats @ value))

    @property
    def unit(self) -> float:
        """A change in η that clearly matters to one row."""
        return 1.0

    def tolerance(self, part: str, eta: Etas) -> float:
        return 0.05 * self.unit  # a Newton step leaves at most half its square: 0.1% of the odds

    def axis(self, part: str, target: Any) -> str:
        return self.scale_name


@dataclass(frozen=True)
class Expectation:
    """The log likelihood, averaged over η's posterior. Its maximum allows for what η has taken up.

    It is taken at η ± its sd. For normal noise that gives RSS / (n - edf), as REML does.
    """

    rows: Rows
    mean: float
    about: Floats  # η less its mean
    rest: Floats  # the offset, and the two points
    penalty: float

    @classmethod
    def of(cls, found: Regression, strata: Floats, most: float = MOST_VARIANCE) -> Self:
        rows = _thinned(found.sample.rows, strata)
        eta, variance = found.eta.moments(rows.x)
        rest = offset(rows.x) + np.outer([-1, 1], np.sqrt(variance.clip(max=most)))
        return cls(rows, rows.mean(eta), eta - rows.mean(eta), rest, found.penalty(found.eta))

    def __call__(self, own: Glm, shift: float = 0.0, stretch: float = 1.0) -> float:
        """η may shift and stretch, as it would in the next fit. Without that, turns are many."""
        points = self.mean + shift + stretch * self.about + self.rest
        total = sum(self.rows.repeats @ own.slopes(self.rows, each).value for each in points)
        return float(total - stretch**2 * self.penalty) / 2

    def overdispersion(self, having: Callable[[float], Glm], most: float) -> float:
        """The best value from 0 to `most`, or 0 if that is nearly as good."""
        from scipy.optimize import minimize_scalar

        ends = -20.0, float(np.log(most))
        closely: Any = {"xatol": 0.01}
        found = minimize_scalar(lambda u: -self(having(np.exp(u))), bounds=ends, options=closely)
        return float(np.exp(found.x)) if -found.fun > self(having(0.0)) + _CHARGE else 0.0

    def best(
        self, having: Callable[[Floats], Glm], start: Floats, bounds: Any, unit: float = 1.0
    ) -> tuple[Floats, float]:
        """The parameters of highest likelihood, and that likelihood less Akaike's charge."""
        from scipy.optimize import minimize

        mass = self.rows.repeats.sum()
        base = self(having(start))

        def cost(point: Floats) -> float:
            return float((base - self(having(point[2:]), unit * point[0], np.exp(point[1]))) / mass)

        limits = [(None, None), (-1, 1), *bounds]
        closely: Any = {"gtol": 0.03 / mass**0.5, "ftol": 0, "eps": 1e-6, "maxiter": 50}
        found = minimize(
            cost, np.r_[0, 0, start], method="L-BFGS-B", bounds=limits, options=closely
        )
        return found.x[2:], float(base - mass * found.fun - _CHARGE * len(start))


def _thinned(rows: Rows, strata: Floats) -> Rows:
    """About as many rows of each stratum, weighted to stand for all. Rare ones stay whole."""
    if len(rows) <= _ROWS:
        return rows
    _, which, counts = np.unique(strata, return_inverse=True, return_counts=True)
    kept = spread_evenly(np.arange(len(rows))) < max(_ROWS / len(counts), 100) / counts[which]
    mass, share = (np.bincount(which, rows.repeats * each) for each in (1, kept))
    return rows.take(kept, (rows.repeats * (mass / share.clip(1e-300))[which])[kept])
