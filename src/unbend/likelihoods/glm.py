"""What the generalised linear likelihoods share: one η, and a few parameters of their own."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from unbend.arrays import Encoded, Floats
from unbend.driver.family import Family, Request
from unbend.driver.irls import Fit, Solution, Solver, irls
from unbend.driver.penalised.mixed import MixedPredictor
from unbend.driver.penalised.posterior import LinearPredictor
from unbend.driver.penalised.regression import Regression
from unbend.driver.predictor import MEAN, Etas, Working
from unbend.errors import InputError
from unbend.frames.frame import ModelFrame
from unbend.frames.rows import Rows
from unbend.solve.propagation import parabola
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
_MOST_AVERAGED = 3.0**2  # in η: the nodes of a wider posterior would step over the bend in ℓ
_TURNS = 8  # between η and the other parameters: a backstop
_LAW_STEPS = 40  # Fisher's scoring closes in on a law more slowly than Newton's method would
_MARGIN = 1e-4
_ROWS = 2**13  # which tell those parameters to about 2%
_CHARGE = 1.0  # Akaike's, in log likelihood, for a parameter that could be left out


class Derivatives(NamedTuple):
    """Each row's log likelihood ℓ, and ℓ' and -ℓ'' in η."""

    value: Floats
    score: Floats
    weight: Floats


def offset(x: Encoded) -> Floats | float:
    """Return log(exposure), which joins η. An exposure of 0 is as good as impossible."""
    return np.log(x[EXPOSURE].clip(1e-30)) if EXPOSURE in x else 0.0


def check_response(name: str, target: str, request: Request, scale: str) -> None:
    if request.response not in ("auto", scale):
        raise InputError(
            f"{target!r} is {name}, so its terms add up as {scale}. Leave `response` out, or give "
            "family='continuous'."
        )


@dataclass(frozen=True)
class Glm(Family):
    """A family with one η. From the `guessed` fields and the `first` η, the driver fits η and
    `estimated` fits the fields, in turn.
    """

    scale_name: ClassVar[str] = "log odds"  # that on which the terms add up
    farthest: ClassVar[float] = 30.0  # W (z - η)², where the likelihood is averaged over η

    @classmethod
    def start(cls, frame: ModelFrame, design: Design, request: Request) -> Fit[Self, Regression]:
        check_response(cls.name, frame.target.name, request, cls.scale_name)
        return cls.guessed(frame.sample, len(frame.target.labels)).fitted(frame.sample, design)

    @classmethod
    def guessed(cls, rows: Rows, n_classes: int) -> Self:
        """Return the family with the parameters that would hold if no column mattered."""
        return cls()

    @abstractmethod
    def derivatives(self, rows: Rows, eta: Floats) -> Derivatives: ...

    def first(self, rows: Rows, design: Design) -> Fit[Self, Regression]:
        """Return the point from which Newton's method starts: by default, the target's mean."""
        level = float(self.link(np.array([rows.mean(rows.y)]))[0]) - self.origin
        return Fit(self, {MEAN: LinearPredictor.constant(level)})

    def estimated(self, solution: Solution) -> tuple[Self, float]:
        """Return the family with its fields estimated, and how far they moved, on a log scale."""
        return self, 0.0

    def fitted(self, rows: Rows, design: Design) -> Fit[Self, Regression]:
        return converged(rows, self.first(rows, design), design)

    def reestimated(self, frame: ModelFrame, fit: Fit[Self, Regression]) -> Fit[Self, Regression]:
        return replace(fit, likelihood=self.estimated(fit.solutions[MEAN])[0])

    def recalibrated(self, fit: Fit[Self, Regression]) -> Self:
        return self.estimated(fit.solutions[MEAN])[0]

    def working(self, part: str, rows: Rows, eta: Etas) -> Working:
        return eta[MEAN].linearised(rows, partial(self.working_at, rows))

    def working_at(self, rows: Rows, eta: Floats, variance: Floats | None = None) -> Working:
        """With η's variance, no deviance goes with z and W, since they are not ℓ's at any η."""
        if variance is not None:
            variance = variance.clip(1e-8 * self.unit**2, _MOST_AVERAGED * self.unit**2)
            score, weight = parabola(
                partial(self.derivatives, rows), eta + offset(rows.x), variance
            )
            # Where ℓ is nearly straight, z would lie so far out that one row would set a variance.
            far = np.minimum(score**2, self.unit**-2) / self.farthest
            weight = np.maximum(weight, np.maximum(far, LEAST_WEIGHT / self.unit**2))
            return Working(rows, eta + score / weight, weight)
        value, score, weight = self.derivatives(rows, eta + offset(rows.x))
        weight = np.maximum(weight, LEAST_WEIGHT / self.unit**2)
        return Working(rows, eta + score / weight, weight, -2 * float(rows.repeats @ value))

    @property
    def unit(self) -> float:
        """A change in η that clearly matters to one row."""
        return 1.0

    def tolerance(self, part: str, eta: Etas) -> float:
        return 0.05 * self.unit  # a Newton step leaves at most half its square: 0.1% of the odds


@dataclass(frozen=True)
class MeanGlm(Glm):
    """A family whose mean, or chance, a law can give. Then η = link(law).

    Under a law, the predicted mean is the law's value exactly, and η's variance only widens the
    distribution about it.
    """

    of_law: bool = field(default=False, kw_only=True)
    margin: float = field(default=_MARGIN, kw_only=True)  # see `mean_range`

    @classmethod
    def for_law(cls, rows: Rows) -> list[Self]:
        """Return the starting families, of which the evidence picks one."""
        return [replace(cls.guessed(rows, 0), of_law=True)]

    @abstractmethod
    def initial_means(self, rows: Rows) -> Floats:
        """Return a mean for each row that is near its target, and inside the link's range."""

    @abstractmethod
    def variance(self, mean: Floats, eta: Etas) -> Floats:
        """Return the variance of one reading, or one trial, that has this mean."""

    def noise_dof(self, rows: Rows, size: float) -> float:
        """Return the degrees of freedom behind `variance`, once a law has spent so many."""
        return np.inf

    def fitted_by(self, rows: Rows, solver: Solver) -> Fit[Self, Any]:
        """Fit a law from the `initial_means`. Better weights may favour another valley, so the
        solver then searches once more.
        """
        first = self.searched(rows, solver, self.working_of_means(rows, self.initial_means(rows)))
        second = first.likelihood.searched(rows, solver, first.solutions[MEAN].sample)
        return max(first, second, key=lambda fit: fit.likelihood.log_evidence(rows, fit))

    def searched(self, rows: Rows, solver: Solver, working: Working) -> Fit[Self, Any]:
        """A search may leave the link's range, where ℓ is so steep that any flat law would seem
        better. So the margin starts wide, and narrows as the law is drawn back.
        """
        fit: Fit[Self, Any] = Fit(self, {}).having({MEAN: solver.solve(working, self.scale(MEAN))})
        for margin in np.geomspace(1, _MARGIN, 5)[:-1].tolist():
            wider = replace(fit, likelihood=replace(self, margin=margin))
            fit = irls(rows, wider, {MEAN: fit.solutions[MEAN].design}, _LAW_STEPS)
        return converged(
            rows, replace(fit, likelihood=self), fit.solutions[MEAN].design, _LAW_STEPS
        )

    def working(self, part: str, rows: Rows, eta: Any) -> Working:
        """A law is fitted on its own scale, where its linear coefficients are solved exactly."""
        if not self.of_law:
            return super().working(part, rows, eta)
        return self.working_of_means(rows, eta[MEAN].law(rows.x))

    def working_of_means(self, rows: Rows, means: Floats) -> Working:
        value, score, weight = self.derivatives_in_mean(rows, means)
        return Working(rows, means + score / weight, weight, -2 * float(rows.repeats @ value))

    def derivatives_in_mean(self, rows: Rows, means: Floats) -> Derivatives:
        """A law may leave the link's range. So near its ends, ℓ goes on as a parabola."""
        inside = means.clip(*self.mean_range)
        value, score, weight = self.derivatives(rows, self.link(inside))
        weight = np.maximum(weight, LEAST_WEIGHT * np.abs(score) / self.unit + 1e-100)
        slope = self.link.slope(inside)
        score, weight, past = score * slope, weight * slope**2, means - inside
        return Derivatives(
            value + past * (score - weight * past / 2), score - weight * past, weight
        )

    @property
    def mean_range(self) -> tuple[float, float]:
        """The means at which ℓ is exact. They stop short of each end by `margin` small means."""
        return -np.inf, np.inf

    def tolerance(self, part: str, eta: Etas) -> float:
        """A law's steps are measured in its coefficients' standard errors."""
        return 1e-4 if self.of_law else super().tolerance(part, eta)


def converged(
    rows: Rows, fit: Fit[Any, Any], design: Design | Solver, *steps: int
) -> Fit[Any, Any]:
    """Fit η and the family's own parameters in turn, until those stand still."""
    fit = irls(rows, fit, {MEAN: design}, *steps)
    for _ in range(_TURNS):
        family, moved = fit.likelihood.estimated(solution := fit.solutions[MEAN])
        if moved:
            fit = irls(rows, replace(fit, likelihood=family), {MEAN: solution.design}, *steps)
        if moved < 0.05:
            break
    return fit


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
    stretches: bool  # whether η could shift and stretch, which a sum of terms can
    reach: float = np.inf  # how far a parameter may move before η must be fitted again

    @classmethod
    def of(cls, solution: Solution, strata: Floats, most: float = MOST_VARIANCE) -> "Expectation":
        rows = _thinned(solution.sample.rows, strata)
        if isinstance(solution.eta, MixedPredictor) and solution.eta.path:
            return _LeftOut.along(
                rows, solution.eta.sum(rows.x), solution.eta.path.at(rows.numbers)
            )
        eta, variance = solution.eta.moments(rows.x)
        rest = offset(rows.x) + np.outer([-1, 1], np.sqrt(variance.clip(max=most)))
        penalty, stretches = solution.penalty(solution.eta), isinstance(solution, Regression)
        return cls(rows, rows.mean(eta), eta - rows.mean(eta), rest, penalty, stretches)

    def __call__(self, family: Glm, shift: float = 0.0, stretch: float = 1.0) -> float:
        """η may shift and stretch, as it would in the next fit. Without that, turns are many."""
        points = self.mean + shift + stretch * self.about + self.rest
        total = sum(self.rows.repeats @ family.derivatives(self.rows, eta).value for eta in points)
        return float(total - stretch**2 * self.penalty) / 2

    def overdispersion(self, having: Callable[[float], Glm], most: float) -> float:
        """Return the best value from 0 to `most`, or 0 if that is nearly as good."""
        from scipy.optimize import minimize_scalar

        ends = -20.0, float(np.log(most))
        closely: Any = {"xatol": 0.01}
        best = minimize_scalar(lambda u: -self(having(np.exp(u))), bounds=ends, options=closely)
        return float(np.exp(best.x)) if -best.fun > self(having(0.0)) + _CHARGE else 0.0

    def best(
        self,
        having: Callable[[Floats], Glm],
        start: Floats,
        bounds: Any,
        unit: float = 1.0,
        log_prior: Callable[[Floats], float] = lambda point: 0.0,
    ) -> tuple[Floats, float]:
        """Return the parameters of highest likelihood, and that likelihood less Akaike's charge."""
        from scipy.optimize import minimize

        mass = self.rows.repeats.sum()
        base = self(having(start))

        def cost(point: Floats) -> float:
            value = self(having(point[2:]), unit * point[0], np.exp(point[1]))
            return float((base - value - log_prior(point[2:])) / mass)

        moves: Any = [(None, None), (-1, 1)] if self.stretches else [(0, 0)] * 2
        closely: Any = {"gtol": 0.03 / mass**0.5, "ftol": 0, "eps": 1e-6, "maxiter": 50}
        near = np.clip(np.add.outer(start, [-self.reach, self.reach]).T, *np.transpose(bounds)).T
        first, limits = np.r_[0, 0, start], [*moves, *near.tolist()]
        best = minimize(cost, first, method="L-BFGS-B", bounds=limits, options=closely)
        return best.x[2:], float(base - mass * best.fun - _CHARGE * len(bounds))


class _LeftOut(Expectation):
    """Under a drift, the log probability of each row given the others, by Laplace's method.

    A drift can take up much of the noise, so the average would need very many turns. `about` holds
    each row's η, and `rest` its mean and variance as the other rows tell them.
    """

    @classmethod
    def along(cls, rows: Rows, fixed: Floats, path: Floats) -> Self:
        level, _, of_others = path[:3] + fixed + offset(rows.x)
        return cls(rows, 0.0, level, np.array([of_others, path[3] + 1e-12]), 0.0, True, 0.2)

    def __call__(self, family: Glm, shift: float = 0.0, stretch: float = 1.0) -> float:
        eta, mean, variance = self.about + shift, self.rest[0] + shift, self.rest[1]
        for _ in range(2):  # Newton's steps toward the mode, which is near
            _, score, weight = family.derivatives(self.rows, eta)
            eta = eta + (score * variance + mean - eta) / (1 + weight * variance)
        value, _, weight = family.derivatives(self.rows, eta)
        value = value - ((eta - mean) ** 2 / variance + np.log1p(weight * variance)) / 2
        return float(self.rows.repeats @ value)


def _thinned(rows: Rows, strata: Floats) -> Rows:
    """Keep about as many rows of each stratum, weighted to stand for all. Rare ones stay whole."""
    if len(rows) <= _ROWS:
        return rows
    _, which, counts = np.unique(strata, return_inverse=True, return_counts=True)
    kept = spread_evenly(np.arange(len(rows))) < max(_ROWS / len(counts), 100) / counts[which]
    mass, kept_mass = np.bincount(which, rows.repeats), np.bincount(which, rows.repeats * kept)
    return rows.take(kept, (rows.repeats * (mass / kept_mass.clip(1e-300))[which])[kept])
