"""A number that is sometimes only a bound: a lifetime that has not ended, or a faint reading."""

from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np

from unbend.arrays import Encoded, Floats
from unbend.bases.response import IDENTITY, LOG, BentLog, Response
from unbend.columns.labels import Label
from unbend.driver.family import Request
from unbend.driver.irls import Fit, Solution
from unbend.driver.likelihood import Scale
from unbend.driver.penalised.regression import Regression
from unbend.driver.predictor import MEAN, Etas
from unbend.errors import InputError
from unbend.frames.frame import ModelFrame
from unbend.frames.rows import Rows
from unbend.likelihoods.glm import (
    LARGEST_EFFECT,
    Derivatives,
    Expectation,
    MeanGlm,
    converged,
    offset,
)
from unbend.predictive import hazard
from unbend.predictive.skewed import Skewed
from unbend.solve import student
from unbend.solve.log_gamma import LogGamma
from unbend.tables.marks import BOUND
from unbend.tables.source import BadRowError
from unbend.tables.variable import Variable
from unbend.terms.design import Design

_SHAPES = -2.0, 3.0  # past which the density has a cliff
_NEGLIGIBLE = 1e-3
# In log evidence. Where the scales fit alike, a log keeps a sum of terms positive, and a law's
# readings get the plain normal noise that they would have without a limit.
_BONUS = 2.0


@dataclass(frozen=True)
class Censored(MeanGlm):
    """θ(y) = origin + η + σ T, where θ is the log or the identity, and T is a gamma's log.

    That takes in the lognormal, the Weibull and the gamma. Lifetimes that follow none of those get
    a bent log. A row that is only a bound has the probability of the tail beyond it.
    """

    name, kind, takes, expects = "continuous", "censored", ("censoring",), "number"
    farthest = 4.0  # a skewed noise's ℓ is straight all along one side

    link: Response = LOG
    origin: float = 0.0
    sigma: float = 1.0
    noise: LogGamma = LogGamma()  # noqa: RUF009  (it is frozen)
    spread: float = 1.0  # the sd of θ(y) as it was given
    floor: float = 0.0  # what a 0 stands for under a log: half the least positive value
    lifetime: bool = False  # whether the bounds are mostly lower ones

    @classmethod
    def start(cls, frame: ModelFrame, design: Design, request: Request) -> Fit[Self, Regression]:
        rows, links = frame.sample, _links(frame.sample, frame.target.low)
        if request.response == "log" and LOG not in links:
            raise InputError(
                f"The log response needs a positive target, and {frame.target.name!r} goes down to "
                f"{frame.target.low:g}. Use response='auto'."
            )
        links = [link for link in links if request.response in ("auto", link.closest)]
        fits = [cls.guessed(rows, 0, link).fitted(rows, design) for link in links]
        if len(fits) > 1 and fits[0].likelihood.lifetime:
            fits[1:] = _never_negative(rows, fits[1])
            some = rows.thinned(2**13)
            predicted = fits[0].likelihood.predictive(some.x, fits[0].eta)
            if bend := hazard.bend(some.y, some.x[BOUND] <= 0, some.repeats, predicted):
                link, weibull = Response(bend, positive=True), LogGamma(1.0)
                bent = replace(fits[0].likelihood, link=link, noise=weibull)
                fits.append(converged(rows, replace(fits[0], likelihood=bent), design))
        return max(fits, key=lambda fit: fit.likelihood.log_evidence(rows, fit))

    @classmethod
    def for_law(cls, rows: Rows) -> list[Self]:
        guesses = [cls.guessed(rows, 0, link) for link in _links(rows, rows.y.min())]
        guesses = guesses[:1] if guesses[0].lifetime else guesses
        return [replace(guess, origin=0.0, of_law=True) for guess in guesses]

    @classmethod
    def guessed(cls, rows: Rows, n_classes: int, link: Response = LOG) -> Self:
        floor = float(rows.y[rows.y > 0].min() / 2) if link == LOG else 0.0
        z = link(np.where(rows.y == 0, floor, rows.y))
        spread = float(np.sqrt(rows.mean((z - rows.mean(z)) ** 2))) or 1.0
        lifetime = rows.mean(rows.x.get(BOUND, 0 * z)) >= 0
        return cls(link, rows.mean(z), spread, LogGamma(), spread, floor, lifetime)

    @property
    def is_log(self) -> bool:
        return self.link == LOG

    @property
    def bend(self) -> BentLog | None:
        return self.link.core if isinstance(self.link.core, BentLog) else None

    @property
    def unit(self) -> float:
        return self.sigma

    def mean_shift(self, scale: Any) -> Any:
        """Return how far θ(mean y) lies above the centre, for noise of this scale."""
        return self.noise.log_moment(scale) if self.is_log else scale * self.noise.mean

    def log_evidence(self, rows: Rows, fit: Fit[Self, Any]) -> float:
        bonus = _BONUS if self.is_log != self.of_law else 0.0
        return super().log_evidence(rows, fit) + bonus - len(self.bend.slopes if self.bend else ())

    def fitted(self, rows: Rows, design: Design) -> Fit[Self, Regression]:
        if (groups := design.groups) and groups.is_guessed:  # η has the target's units here
            design = design.with_terms(replace(groups, covariance=np.eye(1) * self.sigma**2))
        return super().fitted(rows, design)

    @property
    def mean_range(self) -> tuple[float, float]:
        return self.margin * self.floor if self.is_log else -np.inf, np.inf

    def initial_means(self, rows: Rows) -> Floats:
        return np.where(rows.y == 0, self.floor, rows.y)

    def derivatives(self, rows: Rows, eta: Floats) -> Derivatives:
        """Where a tail would vanish, ℓ goes on straight."""
        y = np.where(rows.y == 0, self.floor, rows.y)
        z, sides = self.link.core.forward(y), rows.x.get(BOUND, 0 * y)
        t = (whole := (z - self.origin - eta) / self.sigma).clip(*self.noise.reach)
        value, (slope, curve) = self.noise.logpdf(t), self.noise.slopes(t)
        for side in (-1, 1):
            if len(bound := np.flatnonzero(sides == side)):
                tail = np.log(self.noise.tail(t[bound], side))
                rate = -side * np.exp(value[bound] - tail)
                value[bound], slope[bound], curve[bound] = tail, rate, rate * (rate - slope[bound])
        jacobian = np.log(self.bend.slope(y)) if self.bend else -z if self.is_log else 0.0
        value += slope * (whole - t) + (sides == 0) * (jacobian - np.log(self.sigma))
        return Derivatives(value, -slope / self.sigma, curve / self.sigma**2)

    def variance(self, mean: Floats, eta: Etas) -> Floats:
        centre = self.link(mean) - self.mean_shift(self.sigma)
        return Skewed(centre, self.sigma + 0 * mean, self.noise, self.link).var()

    def estimated(self, solution: Solution) -> tuple[Self, float]:
        """Estimate σ, and the shape too if that does better than the normal's."""
        rows = solution.sample.rows
        expected = Expectation.of(solution, rows.x.get(BOUND, 0 * rows.y), 2 * self.sigma**2)
        if self.bend:
            return self._bent(self.bend, expected)

        def having(point: Floats) -> Any:
            log, *shape = point.tolist()
            return replace(self, sigma=self.spread * float(np.exp(log)), noise=LogGamma(*shape))

        now, ends = np.array([np.log(self.sigma / self.spread), self.noise.shape or 0.1]), (-12, 5)
        # A drift is normal, so beside one, a sharper shape would fit the same rows as well.
        most = max(1.0, abs(self.noise.shape)) if getattr(solution.eta, "path", None) else np.inf
        shapes = np.clip(_SHAPES, -most, most)
        fits = [expected.best(having, now[:k], [ends, shapes][:k], self.sigma) for k in (1, 2)]
        plain = _BONUS if self.of_law and not self.lifetime else 0.0
        best = having(fits[int(fits[1][1] > fits[0][1] + plain)][0])
        moved = abs(np.log(best.sigma / self.sigma)) + abs(best.noise.shape - self.noise.shape) / 4
        if self.of_law:  # which gives the mean, so the origin must make up for the noise's own mean
            best = replace(best, origin=-float(best.mean_shift(best.sigma)))
        return best, moved + abs(best.origin - self.origin) / best.sigma

    def _bent(self, bend: BentLog, expected: Expectation) -> tuple[Self, float]:
        """Estimate θ's slopes, which take the place of σ and of the shape."""

        def having(logs: Floats) -> Any:
            core = replace(bend, slopes=tuple(np.exp(logs).tolist()))
            return replace(self, link=replace(self.link, core=core))

        now, bounds = np.log(bend.slopes), [(-8, 6)] * len(bend.slopes)
        logs = expected.best(having, now, bounds, self.sigma, hazard.log_prior)[0]
        return having(logs), float(np.abs(logs - now).mean())

    def noise_dof(self, rows: Rows, size: float) -> float:
        return float(rows.repeats @ (rows.x[BOUND] == 0) - size)

    def scale(self, part: str) -> Scale:
        largest = LARGEST_EFFECT * max(self.spread, self.sigma)
        return Scale(self.sigma**2 * self.noise.variance, largest)

    def for_range(self, old: Variable, new: Variable) -> Self | None:
        return None if new.low < 0 and (self.link.positive or self.link.censored) else self

    def perturbed(self, count: float) -> list[Self]:
        return [replace(self, sigma=self.sigma * (1 + count**-0.5))]

    @property
    def n_parameters(self) -> int:
        return 3

    @property
    def most_variance(self) -> float:
        """Of η. Under a log, more would give a mean that rests on no data."""
        return (2 * max(self.spread, self.sigma)) ** 2 if self.is_log else np.inf

    def parameters(self, x: Encoded, eta: Etas) -> Floats:
        """Return the centre, the scale and any bound.

        A new group's effect is normal, and not skewed like the noise, so the centre moves to keep
        the mean.
        """
        centre, variance, between, _ = eta[MEAN].forecast(x)
        known = np.sqrt(
            self.sigma**2 + np.minimum(variance, self.most_variance) / self.noise.variance
        )
        scale = np.sqrt(known**2 + between / self.noise.variance)
        scale *= student.widening(eta[MEAN].dof)  # a law's few rows leave σ itself unsure
        if not self.of_law:
            centre = centre + self.origin + self.mean_shift(known) + self.is_log * between / 2
        return np.array(
            [centre + offset(x) - self.mean_shift(scale), scale, x.get(BOUND, 0 * scale)]
        )

    def distribution(
        self, parameters: Floats, eta: Etas, classes: tuple[Label, ...] = ()
    ) -> Skewed:
        centre, scale, bounds = parameters
        return Skewed(centre, scale, self.noise, self.link, self.floor, bounds)

    @property
    def centre(self) -> Literal["mean", "median"]:
        """A lifetime's mean rests on a tail that was not seen, unless a law gives it."""
        return "median" if self.lifetime and not self.of_law else "mean"


def check_durations(rows: Rows, target: str, lowest: tuple[float, int]) -> None:
    """Refuse a negative value, with its row, among lifetimes that are hardly ever negative."""
    bounds, (value, row) = rows.x[BOUND], lowest
    if value < 0 <= rows.mean(bounds) and np.sum(rows.y < 0) <= max(len(rows) / 100, 2):
        remedy = (
            "A lifetime cannot be. Correct it. For a measurement, give `fit` response='identity'."
        )
        raise BadRowError(row, f"The target {target!r} is negative ({value:g})", remedy)


def _never_negative(rows: Rows, fit: Fit[Any, Regression]) -> list[Fit[Any, Regression]]:
    """Keep a lifetime's fit on its own scale only if that leaves next to no chance below 0."""
    if rows.mean(fit.likelihood.predictive(rows.x, fit.eta).cdf(0)) > _NEGLIGIBLE:
        return []
    return [replace(fit, likelihood=replace(fit.likelihood, link=replace(IDENTITY, censored=True)))]


def _links(rows: Rows, lowest: float) -> list[Response]:
    """Return the scales that the target allows."""
    if np.all(rows.x[BOUND] > 0) or np.all(rows.x[BOUND] < 0):
        raise InputError(
            "The target is only a bound in every row, so nothing fixes its size. `event` must be "
            "true where it was seen, and `below_limit` false."
        )
    positive = lowest >= 0 and not np.any((rows.y == 0) & (rows.x[BOUND] < 0))
    return [LOG, IDENTITY] if positive else [IDENTITY]
