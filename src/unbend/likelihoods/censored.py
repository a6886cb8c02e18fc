"""A number that is sometimes only a bound: a lifetime that has not ended, or a faint reading."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np

from unbend.arrays import Encoded, Floats, Record
from unbend.bases.building import clip, exp, tabulated
from unbend.bases.expression import Node, apply
from unbend.bases.response import IDENTITY, Response
from unbend.columns.column import Label
from unbend.driver.family import Asked, Request, Written
from unbend.driver.irls import MEAN, Etas, Fit
from unbend.driver.regression import Regression, Scale
from unbend.errors import InputError
from unbend.frames.frame import ModelFrame
from unbend.frames.rows import Rows
from unbend.likelihoods import survival
from unbend.likelihoods.amounts import numbers_only
from unbend.likelihoods.count import LOG
from unbend.likelihoods.glm import LARGEST_EFFECT, Expectation, Glm, Slopes, offset
from unbend.predictive import formulas
from unbend.predictive.skewed import Skewed
from unbend.solve.log_gamma import LogGamma
from unbend.tables.marks import BOUND
from unbend.tables.variable import Variable
from unbend.terms.design import Design

_SHAPES = -2.0, 3.0  # past which the density has a cliff
_LOG_BONUS = 2.0  # in log evidence: where the scales fit alike, a log stays positive


@dataclass(frozen=True)
class Censored(survival.Wording, Glm):
    """θ(y) = origin + η + σ T, where θ is the log or the identity, and T is a gamma's log.

    That takes in the lognormal, the Weibull and the gamma. A row that is only a bound has the
    probability of the tail beyond it, in place of a density.
    """

    name, kind, takes, expects = "continuous", "censored", ("censoring",), "number"

    link: Response = LOG
    origin: float = 0.0
    sigma: float = 1.0
    noise: LogGamma = LogGamma()  # noqa: RUF009  (it is frozen)
    spread: float = 1.0  # the sd of θ(y) as it was given
    floor: float = 0.0  # what a 0 stands for under a log: half the least positive value
    lifetime: bool = False  # whether the bounds are mostly lower ones

    @classmethod
    def suits(cls, frame: ModelFrame) -> str | None:
        share = frame.sample.mean(frame.sample.x[BOUND] != 0)
        return f"is a number, and only a bound in {share:.0%} of the rows"

    @classmethod
    def reads(cls, target: Variable, y: Floats) -> Variable:
        return numbers_only(target, "a time or a reading")

    @classmethod
    def start(cls, frame: ModelFrame, design: Design, request: Request) -> Fit[Self]:
        rows, name = frame.sample, frame.target.name
        if np.all(rows.x[BOUND] > 0) or np.all(rows.x[BOUND] < 0):
            raise InputError(
                f"The target {name!r} is only a bound in every row, so nothing fixes its size. "
                "`event` must be true where it was seen, and `below_limit` false."
            )
        positive = frame.target.low >= 0 and not np.any((rows.y == 0) & (rows.x[BOUND] < 0))
        if request.response == "log" and not positive:
            raise InputError(
                f"The log response needs a positive target, and {name!r} goes down to "
                f"{frame.target.low:g}. Use response='auto'."
            )
        links = {"log": [LOG], "identity": [IDENTITY], "auto": [LOG] * positive + [IDENTITY]}
        fits = [
            cls.guessed(rows, 0, link).converged(rows, design) for link in links[request.response]
        ]
        bonus = [_LOG_BONUS * fit.likelihood.is_log for fit in fits]
        return fits[
            np.argmax(np.add([fit.likelihood.log_evidence(rows, fit) for fit in fits], bonus))
        ]

    @classmethod
    def guessed(cls, rows: Rows, n_classes: int, link: Response = LOG) -> Self:
        floor = float(rows.y[rows.y > 0].min() / 2) if link == LOG else -np.inf
        z = link(np.where(rows.y == 0, max(floor, 0), rows.y))
        spread = float(np.sqrt(rows.mean((z - rows.mean(z)) ** 2))) or 1.0
        lifetime = rows.mean(rows.x.get(BOUND, 0 * z)) >= 0
        return cls(link, rows.mean(z), spread, LogGamma(), spread, max(floor, 0), lifetime)

    @property
    def is_log(self) -> bool:
        return self.link == LOG

    @property
    def unit(self) -> float:
        return self.sigma

    def converged(self, rows: Rows, design: Design) -> Fit[Self]:
        if (groups := design.groups) and groups.is_guessed:  # η has the target's units here
            design = replace(design, groups=replace(groups, covariance=np.eye(1) * self.sigma**2))
        return super().converged(rows, design)

    def slopes(self, rows: Rows, eta: Floats) -> Slopes:
        """Where a tail would vanish, ℓ goes on straight."""
        y = np.where(rows.y == 0, self.floor, rows.y)
        z, sides = np.log(y) if self.is_log else y, rows.x.get(BOUND, 0 * y)
        t = (whole := (z - self.origin - eta) / self.sigma).clip(*self.noise.reach)
        value, (slope, curve) = self.noise.logpdf(t), self.noise.slopes(t)
        for side in (-1, 1):
            if len(own := np.flatnonzero(sides == side)):
                tail = np.log(self.noise.tail(t[own], side))
                rate = -side * np.exp(value[own] - tail)
                value[own], slope[own], curve[own] = tail, rate, rate * (rate - slope[own])
        value += slope * (whole - t) - (sides == 0) * (np.log(self.sigma) + self.is_log * z)
        return Slopes(value, -slope / self.sigma, curve / self.sigma**2)

    def estimated(self, found: Regression) -> tuple[Self, float]:
        """σ, and the shape if it does better than the normal's."""
        rows = found.sample.rows
        expected = Expectation.of(found, rows.x.get(BOUND, 0 * rows.y), 2 * self.sigma**2)

        def having(point: Floats) -> Any:
            log, *shape = point.tolist()
            return replace(self, sigma=self.spread * float(np.exp(log)), noise=LogGamma(*shape))

        now, ends = np.array([np.log(self.sigma / self.spread), self.noise.shape or 0.1]), (-12, 5)
        each = [expected.best(having, now[:k], [ends, _SHAPES][:k], self.sigma) for k in (1, 2)]
        own = having(max(each, key=lambda both: both[1])[0])
        return own, abs(np.log(own.sigma / self.sigma)) + abs(
            own.noise.shape - self.noise.shape
        ) / 4

    def scale(self, part: str) -> Scale:
        return Scale(
            self.sigma**2 * self.noise.variance, LARGEST_EFFECT * max(self.spread, self.sigma)
        )

    def including(self, old: Variable, new: Variable, place: str) -> Self:
        if self.is_log and new.low < 0:
            raise InputError(
                f"{new.name!r} is {new.low:g} at {place}, and the model's response is for a "
                "positive target. Correct the row, or fit again with all the rows."
            )
        return self

    @property
    def n_parameters(self) -> int:
        return 3

    def locate(self, x: Encoded, eta: Etas) -> Floats:
        """The centre, the scale and any bound. A new group's effect is normal, and not skewed like
        the noise, so the centre moves to keep the mean.
        """
        centre, variance, between, _ = eta[MEAN].forecast(x)
        most = (2 * max(self.spread, self.sigma)) ** 2 if self.is_log else np.inf
        own = np.sqrt(self.sigma**2 + np.minimum(variance, most) / self.noise.variance)
        scale = np.sqrt(own**2 + between / self.noise.variance)
        shift = (own - scale) * self.noise.mean
        if self.is_log:
            shift = self.noise.log_moment(own) + between / 2 - self.noise.log_moment(scale)
        return np.array([self.origin + centre + offset(x) + shift, scale, x.get(BOUND, 0 * scale)])

    def distribution(self, located: Floats, eta: Etas, classes: tuple[Label, ...] = ()) -> Skewed:
        return Skewed(located[0], located[1], self.noise, self.is_log, self.floor, located[2])

    def written(self, found: Written) -> tuple[Node, Callable[[Any], Node]]:
        """The mean, and the function from a probability to its quantile."""
        noise, variance = self.noise, found.variance
        if self.is_log:
            variance = clip(variance, high=(2 * max(self.spread, self.sigma)) ** 2)
        own = apply("sqrt", self.sigma**2 + variance / noise.variance)
        scale = apply("sqrt", own * own + found.between / noise.variance)
        centre, ppf = self.origin + found.mean, formulas.standard_quantile(noise.ppf)
        if not self.is_log:
            mean = centre + own * noise.mean
            return mean, lambda q: mean + scale * (ppf(q) - noise.mean)
        scales = np.linspace(self.sigma, 6 * max(self.spread, self.sigma), 1000)
        moment = tabulated("the noise's mean", scales, noise.log_moment(scales))
        log_mean = centre + moment(own) + found.between / 2
        centre = log_mean - moment(scale)
        return exp(log_mean), lambda q: exp(centre + scale * ppf(q))

    def expressed(self, ask: Asked, eta: Etas) -> dict[str, Node]:
        mean, ppf = self.written(ask(MEAN))
        return {"mean": mean} | {name: ppf(q) for name, q in ask.quantiles.items()}

    @property
    def centre(self) -> Literal["mean", "median"]:
        """A lifetime's mean rests on a tail that was not seen."""
        return "median" if self.lifetime else "mean"

    def doubted(self, count: float) -> list[Self]:
        return [replace(self, sigma=self.sigma * (1 + count**-0.5))]

    def axis(self, part: str, target: Variable) -> str:
        return f"log({target.name})" if self.is_log else target.name

    def ratio(self, part: str) -> str:
        return ("time ratio" if self.lifetime else "ratio") * self.is_log

    def record(self) -> Record:
        own = {key: getattr(self, key) for key in ("origin", "sigma", "spread", "floor")}
        return own | {"log": self.is_log, "shape": self.noise.shape, "lifetime": self.lifetime}

    @classmethod
    def restored(cls, record: Record) -> Self:
        own = {key: record[key] for key in ("origin", "sigma", "spread", "floor", "lifetime")}
        return cls(LOG if record["log"] else IDENTITY, noise=LogGamma(record["shape"]), **own)
