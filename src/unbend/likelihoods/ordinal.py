"""Classes in order, such as grades: the proportional-odds model."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.special import expit, log_expit, logit

from unbend.arrays import Encoded, Floats
from unbend.bases.response import LOGIT
from unbend.columns.labels import Label
from unbend.driver.irls import Fit, Solution
from unbend.driver.likelihood import Scale
from unbend.driver.penalised.posterior import LinearPredictor
from unbend.driver.penalised.regression import Regression
from unbend.driver.predictor import MEAN, Etas
from unbend.frames.rows import Rows
from unbend.likelihoods.binary import LOGISTIC, averaged, log_odds
from unbend.likelihoods.glm import Derivatives, Expectation, Glm
from unbend.limits import check_classes
from unbend.predictive.classes import Ordered
from unbend.tables.variable import Variable
from unbend.terms.design import Design

_WIDEST = 200.0  # between two cuts, where the columns separate their classes


@dataclass(frozen=True)
class Ordinal(Glm):
    """P(y is above class k) = 1 / (1 + exp(cutₖ - η)). The first cut is 0."""

    name, expects, link = "ordinal", "level", LOGIT

    gaps: tuple[float, ...] = ()  # between the cuts

    @property
    def cuts(self) -> Floats:
        return np.cumsum([0.0, *self.gaps])

    @classmethod
    def reads(cls, target: Variable, y: Floats) -> Variable:
        check_classes(target.name, len(target.labels))
        return target

    @classmethod
    def guessed(cls, rows: Rows, n_classes: int) -> Self:
        counts = np.bincount(rows.y.astype(np.int64), rows.weights, n_classes) + 0.5
        cuts = logit(np.cumsum(counts)[:-1] / counts.sum())
        return cls(tuple(np.diff(cuts).tolist()))

    def first(self, rows: Rows, design: Design) -> Fit[Self, Regression]:
        share = (rows.repeats @ (rows.y > 0) + 0.5) / (rows.repeats.sum() + 1)
        return Fit(self, {MEAN: LinearPredictor.constant(logit(share))})

    def derivatives(self, rows: Rows, eta: Floats) -> Derivatives:
        k, cuts = rows.y.astype(np.int64), np.r_[-np.inf, self.cuts, np.inf]
        over, under = eta - cuts[k], cuts[k + 1] - eta
        value = log_expit(over) + log_expit(under) + np.log(-np.expm1(-np.diff(cuts)))[k]
        over, under = expit(over), expit(under)
        return Derivatives(value, under - over, over * (1 - over) + under * (1 - under))

    def estimated(self, solution: Solution) -> tuple[Self, float]:
        """A class is never narrower than half a row would make it."""
        if not self.gaps:
            return self, 0.0
        rows = solution.sample.rows
        bounds = [np.log([2 / rows.repeats.sum(), _WIDEST]).tolist()] * len(self.gaps)

        def having(logs: Floats) -> Any:
            return replace(self, gaps=tuple(np.exp(logs).tolist()))

        logs = Expectation.of(solution, rows.y).best(having, np.log(self.gaps), bounds)[0]
        best = having(logs)
        return best, float(np.abs(best.cuts - self.cuts).max() / max(1, best.cuts[-1] / 4))

    def scale(self, part: str) -> Scale:
        return replace(LOGISTIC, largest_effect=LOGISTIC.largest_effect * max(1, len(self.gaps)))

    def parameters(self, x: Encoded, eta: Etas) -> Floats:
        return log_odds(x, eta[MEAN])

    def distribution(
        self, parameters: Floats, eta: Etas, classes: tuple[Label, ...] = ()
    ) -> Ordered:
        """Each class is taken from its nearer tail, so a small probability keeps its digits."""
        past, variance = parameters[0][:, None] - self.cuts, parameters[1][:, None]
        tails = averaged(-np.abs(past), variance)
        above, below = np.where(past < 0, [tails, 1 - tails], [1 - tails, tails])
        falling, rising = -np.diff(above, prepend=1, append=0), np.diff(below, prepend=0, append=1)
        return Ordered(np.where(np.pad(past < 0, [(0, 0), (1, 0)]), falling, rising), classes)

    def perturbed(self, count: float) -> list[Self]:
        """A class of the width g holds at most tanh(g / 4) of the rows, and they tell its log."""
        moves = np.diag(self.gaps / np.sqrt(1 + count * np.tanh(np.divide(self.gaps, 4))))
        return [replace(self, gaps=tuple((self.gaps + move).tolist())) for move in moves]
