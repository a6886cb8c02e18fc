"""Classes in order, such as grades: the proportional-odds model."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, Self

import numpy as np
from scipy.special import expit, log_expit, logit

from unbend.arrays import Encoded, Floats, Record
from unbend.bases.expression import Node, node
from unbend.columns.column import Label
from unbend.driver.family import Asked
from unbend.driver.irls import MEAN, Etas, Fit
from unbend.driver.posterior import LinearPredictor
from unbend.driver.regression import Regression, Scale
from unbend.errors import listed
from unbend.fitting.checks.validation import Checks, HeldOut
from unbend.frames.frame import ModelFrame
from unbend.frames.rows import Rows
from unbend.likelihoods import classes
from unbend.likelihoods.binary import LOGISTIC, Logit, averaged, log_odds, written_log_odds
from unbend.likelihoods.glm import Expectation, Glm, Slopes
from unbend.predictive import formulas
from unbend.predictive.classes import Ordered
from unbend.tables.variable import Variable
from unbend.terms.design import Design

_WIDEST = 200.0  # between two cuts, where the columns separate their classes


@dataclass(frozen=True)
class Ordinal(classes.Several, Glm):
    """P(y is above class k) = 1 / (1 + exp(cutₖ - η)). The first cut is 0."""

    name, expects, link = "ordinal", "level", Logit()

    gaps: tuple[float, ...] = ()  # between the cuts

    @property
    def cuts(self) -> Floats:
        return np.cumsum([0.0, *self.gaps])

    @classmethod
    def suits(cls, frame: ModelFrame) -> str | None:
        return "holds classes that the data frame puts in order" if frame.target.ordered else None

    @classmethod
    def guessed(cls, rows: Rows, n_classes: int) -> Self:
        counts = np.bincount(rows.y.astype(np.int64), rows.weights, n_classes) + 0.5
        cuts = logit(np.cumsum(counts)[:-1] / counts.sum())
        return cls(tuple(np.diff(cuts).tolist()))

    def first(self, rows: Rows, design: Design) -> Fit[Self]:
        share = (rows.repeats @ (rows.y > 0) + 0.5) / (rows.repeats.sum() + 1)
        return Fit(self, {MEAN: LinearPredictor.constant(logit(share))})

    def slopes(self, rows: Rows, eta: Floats) -> Slopes:
        k, cuts = rows.y.astype(np.int64), np.r_[-np.inf, self.cuts, np.inf]
        over, under = eta - cuts[k], cuts[k + 1] - eta
        value = log_expit(over) + log_expit(under) + np.log(-np.expm1(-np.diff(cuts)))[k]
        over, under = expit(over), expit(under)
        return Slopes(value, under - over, over * (1 - over) + under * (1 - under))

    def estimated(self, found: Regression) -> tuple[Self, float]:
        """A class is never narrower than half a row would make it."""
        if not self.gaps:
            return self, 0.0
        rows = found.sample.rows
        bounds = [np.log([2 / rows.repeats.sum(), _WIDEST]).tolist()] * len(self.gaps)

        def having(logs: Floats) -> Any:
            return replace(self, gaps=tuple(np.exp(logs).tolist()))

        logs = Expectation.of(found, rows.y).best(having, np.log(self.gaps), bounds)[0]
        own = having(logs)
        return own, float(np.abs(own.cuts - self.cuts).max() / max(1, own.cuts[-1] / 4))

    def scale(self, part: str) -> Scale:
        return replace(LOGISTIC, largest_effect=LOGISTIC.largest_effect * max(1, len(self.gaps)))

    def locate(self, x: Encoded, eta: Etas) -> Floats:
        return log_odds(x, eta[MEAN])

    def distribution(self, located: Floats, eta: Etas, classes: tuple[Label, ...] = ()) -> Ordered:
        """Each class is taken from its nearer tail, so a small probability keeps its digits."""
        past, variance = located[0][:, None] - self.cuts, located[1][:, None]
        tails = averaged(-np.abs(past), variance)
        above, below = np.where(past < 0, [tails, 1 - tails], [1 - tails, tails])
        falling, rising = -np.diff(above, prepend=1, append=0), np.diff(below, prepend=0, append=1)
        return Ordered(np.where(np.pad(past < 0, [(0, 0), (1, 0)]), falling, rising), classes)

    def expressed(self, ask: Asked, eta: Etas) -> dict[str, Node]:
        centre, variance = written_log_odds(ask(MEAN))
        above = [formulas.chance(centre - cut, variance) for cut in self.cuts]
        found = formulas.ordered(above, ask.quantiles, ask.classes)
        chances = [more - less for more, less in pairwise([node(1), *above, node(0)])]
        return found | formulas.by_class(chances, ask.classes)

    def doubted(self, count: float) -> list[Self]:
        """A class of the width g holds at most tanh(g / 4) of the rows, and they tell its log."""
        moves = np.diag(self.gaps / np.sqrt(1 + count * np.tanh(np.divide(self.gaps, 4))))
        return [replace(self, gaps=tuple((self.gaps + move).tolist())) for move in moves]

    def cautions(self, frame: ModelFrame, fit: Fit[Self], held: HeldOut) -> list[str]:
        target, found = frame.target, classes.rare_classes(frame)
        y = frame.sample.y[np.argsort(fit.regressions[MEAN].fitted - 1e-9 * frame.sample.y)]
        if not found and np.all(np.diff(y) >= 0):
            found = classes.separated(target, fit)
        if not target.ordered and any(isinstance(label, str) for label in target.labels):
            found.append(
                f"The table gives no order for the classes of {target.name!r}, so they are taken "
                f"alphabetically: {listed(target.labels, 10)}. If that is wrong, give them as "
                "numbers or as an ordered categorical."
            )
        return found

    def findings(self, target: Variable, checks: Checks, eta: Etas) -> tuple[list[str], list[str]]:
        order = " < ".join(map(target.show, range(len(target.labels))))
        return [
            self.headline(target, checks),
            f"The classes are in the order {order}. The effects add up as log odds: a rise of 0.7 "
            "doubles the odds of a higher class, at every step.",
        ], []

    def axis(self, part: str, target: Variable) -> str:
        return "log odds of a higher class"

    def ratio(self, part: str) -> str:
        return "odds ratio"

    def record(self) -> Record:
        return {"gaps": self.gaps}

    @classmethod
    def restored(cls, record: Record) -> Self:
        return cls(tuple(record["gaps"]))
