"""Amounts that are often exactly 0, such as costs: whether there is any, and then how much."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import log_expit

from unbend.arrays import Encoded, Floats, Record
from unbend.bases.building import below, clip
from unbend.bases.expression import Node, apply, node
from unbend.columns.column import Label
from unbend.driver.family import Asked, Request
from unbend.driver.irls import MEAN, Etas, Fit
from unbend.driver.regression import Scale, Working
from unbend.errors import InputError, counted
from unbend.fitting.checks.validation import Checks, Folds
from unbend.frames.frame import ModelFrame
from unbend.frames.rows import Rows
from unbend.likelihoods.amounts import Amounts, often_zero
from unbend.likelihoods.binary import Binary, Logit
from unbend.likelihoods.censored import Censored
from unbend.likelihoods.count import Count
from unbend.likelihoods.glm import Glm, check_response, offset
from unbend.limits import FEWEST_ROWS
from unbend.predictive import formulas
from unbend.predictive.distribution import Distribution
from unbend.predictive.hurdle import ZeroOrMore
from unbend.tables.observation import EXPOSURE
from unbend.tables.variable import Variable
from unbend.terms.design import Design

OCCURRENCE, SIZE = "occurrence", "size"
_SMALL = 20  # a median under which whole numbers are counts; above it, their steps hardly show


@dataclass(frozen=True)
class Hurdle(Amounts):
    """A binary model of y > 0, and a model of those y: generalised gamma, or 1 plus a count.

    An exposure multiplies the odds of y > 0, and the size makes up the rest of the mean's rise.
    """

    name, link = "hurdle", Logit()

    occurrence: Binary
    size: Count | Censored
    exposure: float = 1.0  # the mean one, at which the two parts are as their terms say

    @property
    def parts(self) -> tuple[str, ...]:
        return OCCURRENCE, SIZE

    @classmethod
    def suits(cls, frame: ModelFrame) -> str | None:
        return often_zero(frame)

    @classmethod
    def start(cls, frame: ModelFrame, design: Design, request: Request) -> Fit[Self]:
        check_response("a hurdle", frame.target.name, request, "log")
        rows, sizes = frame.sample, frame.sample.y[frame.sample.y > 0]
        if len(sizes) < FEWEST_ROWS:
            raise InputError(
                f"The target {frame.target.name!r} is above 0 in only "
                f"{counted(len(sizes), 'row')}, and a hurdle needs {FEWEST_ROWS}. Model whether "
                "it is above 0, as a binary target."
            )
        whole = not np.any(sizes % 1) and np.median(sizes) < _SMALL
        if not (whole or np.ptp(sizes)):
            raise InputError(
                f"The target {frame.target.name!r} is always {sizes[0]:g} where it is not 0, so it "
                "has no size to model. Divide it by that, and fit it as binary or as a count."
            )
        own = cls(
            Binary(),
            Count() if whole else Censored(),
            rows.mean(rows.x.get(EXPOSURE, 1 + 0 * rows.y)),
        )
        first = own.occurrence.converged(own._rows(OCCURRENCE, rows, {}), design)
        positive = own._rows(SIZE, rows, {OCCURRENCE: first.eta[MEAN]})
        second = own.size.guessed(positive, 0).converged(positive, design)
        found = {OCCURRENCE: first.regressions[MEAN], SIZE: second.regressions[MEAN]}
        return Fit(replace(own, size=second.likelihood), {}).having(found)

    def origin_of(self, part: str) -> float:
        return self._of(part).origin

    def _of(self, part: str) -> Glm:
        return self.occurrence if part == OCCURRENCE else self.size

    def _relative(self, x: Encoded) -> Encoded:
        return {**x, EXPOSURE: x[EXPOSURE] / self.exposure} if EXPOSURE in x else x

    def _rows(self, part: str, rows: Rows, eta: Etas) -> Rows:
        """The rows as that part's own likelihood reads them."""
        rows = replace(rows, x=self._relative(rows.x))
        if part == OCCURRENCE:
            return replace(rows, y=np.sign(rows.y))
        rows = rows.take(rows.y > 0)
        if isinstance(self.size, Count):
            return replace(rows, y=(rows.y - 1).clip(0))
        if EXPOSURE not in rows.x:
            return rows
        log_odds = eta[OCCURRENCE](rows.x)
        rest = offset(rows.x) + log_expit(log_odds) - log_expit(log_odds + offset(rows.x))
        return replace(rows, x={**rows.x, EXPOSURE: np.exp(rest)})

    def working(self, part: str, rows: Rows, eta: Etas) -> Working:
        return self._of(part).working(MEAN, self._rows(part, rows, eta), {MEAN: eta[part]})

    def scale(self, part: str) -> Scale:
        return self._of(part).scale(MEAN)

    def tolerance(self, part: str, eta: Etas) -> float:
        return self._of(part).tolerance(MEAN, eta)

    def refitted(self, frame: ModelFrame, fit: Fit[Self]) -> Fit[Self]:
        return replace(
            fit, likelihood=replace(self, size=self.size.estimated(fit.regressions[SIZE])[0])
        )

    @property
    def n_parameters(self) -> int:
        return 3 + self.size.n_parameters

    def locate(self, x: Encoded, eta: Etas) -> Floats:
        """The relative exposure, and then each part's parameters at the mean one."""
        plain = {name: column for name, column in x.items() if name != EXPOSURE} or {
            "": x[EXPOSURE]
        }
        both = np.vstack([self._of(part).locate(plain, {MEAN: eta[part]}) for part in self.parts])
        return np.vstack([self._relative(x).get(EXPOSURE, np.ones(both.shape[1])), both])

    @np.errstate(divide="ignore", invalid="ignore")
    def distribution(
        self, located: Floats, eta: Etas, classes: tuple[Label, ...] = ()
    ) -> ZeroOrMore:
        exposure, first = located[0], {MEAN: eta[OCCURRENCE]}
        chance = usual = self.occurrence.chances(located[1:3], first)
        if np.any(exposure != 1):
            chance = self.occurrence.chances(
                np.array([located[1] + np.log(exposure), located[2]]), first
            )
        times = self.factor * np.where(chance > 0, exposure * usual / chance, 1)
        if isinstance(self.size, Censored):
            size = self.size.distribution(located[3:], eta)
            return ZeroOrMore(chance, replace(size, centre=size.centre + np.log(times)))
        counts = self.size.distribution(located[3:], eta)
        mean = times * (1 + counts.rate)  # a count is at least 1, so past that the chance gives way
        return ZeroOrMore(chance * mean.clip(max=1), replace(counts, rate=(mean - 1).clip(1e-12)))

    def expressed(self, ask: Asked, eta: Etas) -> dict[str, Node]:
        found, times = ask(OCCURRENCE), node(self.factor)
        chance = usual = self.occurrence.written_chance(found, eta[OCCURRENCE])
        if EXPOSURE in ask.x:
            exposure = clip(ask.x[EXPOSURE].value / self.exposure, 1e-30)
            found = found._replace(mean=found.mean + apply("log", exposure))
            chance = self.occurrence.written_chance(found, eta[OCCURRENCE])
            times = times * exposure * usual / chance
        if isinstance(self.size, Censored):
            mean, ppf = self.size.written(ask(SIZE))
            mean, least = times * mean, 0
        else:
            rate, overdispersion = self.size.written(ask(SIZE))
            mean = times * (1 + rate)
            chance, mean, times, least = chance * clip(mean, high=1), clip(mean, 1), node(1), 1
            ppf = formulas.negative_binomial(mean - 1, overdispersion)
        within = {name: 1 - (1 - q) / chance for name, q in ask.quantiles.items()}
        each = {name: below(0, q, least + times * ppf(q)) for name, q in within.items()}
        return {"mean": chance * mean} | each | {"p_zero": 1 - chance}

    def calibrated(
        self, fit: Fit[Self], final: Etas, folds: Folds | None
    ) -> tuple[Self, list[Distribution]]:
        first = Fit(self.occurrence, {}).having({MEAN: fit.regressions[OCCURRENCE]})
        occurrence = self.occurrence.calibrated(first, {MEAN: final[OCCURRENCE]}, None)[0]
        return replace(self, occurrence=occurrence), []  # the folds wait for the total

    def doubted(self, count: float) -> list[Self]:
        return [replace(self, size=size) for size in self.size.doubted(count)]

    def findings(self, target: Variable, checks: Checks, eta: Etas) -> tuple[list[str], list[str]]:
        return [
            self.headline(target, checks),
            f"The model has two parts. Effects on the {OCCURRENCE} multiply the odds that "
            f"{target.name} is above 0, and those on the {SIZE} multiply "
            f"{self._sized(target)} where it is.",
        ], []

    def _sized(self, target: Variable) -> str:
        return f"{target.name} - 1" if isinstance(self.size, Count) else target.name

    def axis(self, part: str, target: Variable) -> str:
        return "log odds of any" if part == OCCURRENCE else f"log({self._sized(target)})"

    def ratio(self, part: str) -> str:
        return "odds ratio" if part == OCCURRENCE else "ratio"

    def record(self) -> Record:
        size = {"kind": self.size.kind or self.size.name, **self.size.record()}
        own = {OCCURRENCE: self.occurrence.record(), SIZE: size}
        return own | {"exposure": self.exposure, "totals": self.totals}

    @classmethod
    def restored(cls, record: Record) -> Self:
        size = (Count if record[SIZE]["kind"] == Count.name else Censored).restored(record[SIZE])
        occurrence = Binary.restored(record[OCCURRENCE])
        return cls(occurrence, size, record["exposure"], totals=tuple(record["totals"]))
