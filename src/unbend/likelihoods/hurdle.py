"""Amounts that are often exactly 0, such as costs: whether there is any, and then how much."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import log_expit

from unbend.arrays import Encoded, Floats
from unbend.bases.response import LOGIT
from unbend.columns.labels import Label
from unbend.driver.family import Fold, Request
from unbend.driver.irls import Fit
from unbend.driver.likelihood import Scale
from unbend.driver.penalised.regression import Regression
from unbend.driver.predictor import MEAN, Etas, Working
from unbend.errors import InputError, counted
from unbend.frames.frame import ModelFrame
from unbend.frames.rows import Rows
from unbend.likelihoods.amounts import Amounts
from unbend.likelihoods.binary import Binary
from unbend.likelihoods.censored import Censored
from unbend.likelihoods.count import Count
from unbend.likelihoods.glm import Glm, check_response, offset
from unbend.limits import FEWEST_ROWS
from unbend.predictive.hurdle import ZeroOrMore
from unbend.tables.observation import EXPOSURE
from unbend.terms.design import Design

OCCURRENCE, SIZE = "occurrence", "size"
_SMALL = 20  # a median under which whole numbers are counts; above it, their steps hardly show


@dataclass(frozen=True)
class Hurdle(Amounts):
    """A binary model of y > 0, and a model of those y: generalised gamma, or 1 plus a count.

    An exposure multiplies the odds of y > 0, and the size makes up the rest of the mean's rise.
    """

    name, link = "hurdle", LOGIT

    occurrence: Binary
    size: Count | Censored
    exposure: float = 1.0  # the mean one, at which the two parts are as their terms say

    @property
    def parts(self) -> tuple[str, ...]:
        return OCCURRENCE, SIZE

    @classmethod
    def start(cls, frame: ModelFrame, design: Design, request: Request) -> Fit[Self, Regression]:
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
        exposure = rows.mean(rows.x.get(EXPOSURE, 1 + 0 * rows.y))
        hurdle = cls(Binary(), Count() if whole else Censored(), exposure)
        first = hurdle.occurrence.fitted(hurdle._rows(OCCURRENCE, rows, {}), design)
        positive = hurdle._rows(SIZE, rows, {OCCURRENCE: first.eta[MEAN]})
        second = hurdle.size.guessed(positive, 0).fitted(positive, design)
        solutions = {OCCURRENCE: first.solutions[MEAN], SIZE: second.solutions[MEAN]}
        return Fit(replace(hurdle, size=second.likelihood), {}).having(solutions)

    def origin_of(self, part: str) -> float:
        return self._of(part).origin

    def _of(self, part: str) -> Glm:
        return self.occurrence if part == OCCURRENCE else self.size

    def _relative(self, x: Encoded) -> Encoded:
        return {**x, EXPOSURE: x[EXPOSURE] / self.exposure} if EXPOSURE in x else x

    def _rows(self, part: str, rows: Rows, eta: Etas) -> Rows:
        """Return the rows as that part's own likelihood reads them."""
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

    def reestimated(self, frame: ModelFrame, fit: Fit[Self, Regression]) -> Fit[Self, Regression]:
        return replace(fit, likelihood=self.recalibrated(fit))

    def recalibrated(self, fit: Fit[Self, Regression]) -> Self:
        return replace(self, size=self.size.estimated(fit.solutions[SIZE])[0])

    @property
    def n_parameters(self) -> int:
        return 3 + self.size.n_parameters

    def parameters(self, x: Encoded, eta: Etas) -> Floats:
        """Return the relative exposure, and then each part's parameters at the mean one."""
        # The exposure is only renamed, since it may be the one column that counts the rows.
        plain = {"" if name == EXPOSURE else name: column for name, column in x.items()}
        both = np.vstack(
            [self._of(part).parameters(plain, {MEAN: eta[part]}) for part in self.parts]
        )
        return np.vstack([self._relative(x).get(EXPOSURE, np.ones(both.shape[1])), both])

    @np.errstate(divide="ignore", invalid="ignore")
    def distribution(
        self, parameters: Floats, eta: Etas, classes: tuple[Label, ...] = ()
    ) -> ZeroOrMore:
        exposure, first = parameters[0], {MEAN: eta[OCCURRENCE]}
        chance = usual = self.occurrence.chances(parameters[1:3], first)
        if np.any(exposure != 1):
            exposed = np.array([parameters[1] + np.log(exposure), parameters[2]])
            chance = self.occurrence.chances(exposed, first)
        predicted = ZeroOrMore(chance, self.size.distribution(parameters[3:], eta))
        if np.all(exposure == 1):
            return predicted
        return predicted.times(np.where(chance > 0, exposure * usual / chance, 1))

    def calibrated(self, fit: Fit[Self, Regression], final: Etas, folds: Sequence[Fold]) -> Self:
        first: Fit[Binary, Regression] = Fit(self.occurrence, {}, {MEAN: fit.solutions[OCCURRENCE]})
        occurrence = self.occurrence.calibrated(first, {MEAN: final[OCCURRENCE]}, ())
        return replace(self, occurrence=occurrence)

    def mode_shift(self, part: str, variance: Floats) -> Floats | float:
        return self._of(part).mode_shift(MEAN, variance)

    def perturbed(self, count: float) -> list[Self]:
        return [replace(self, size=size) for size in self.size.perturbed(count)]
