"""A target of two classes: logistic regression, in which η is the log odds of the later class."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.special import expit, logit

from unbend.arrays import Encoded, Floats, Record
from unbend.bases.building import below, clip
from unbend.bases.expression import Node
from unbend.columns.column import Label, label_order, plain
from unbend.display.page import Section, Table, figures
from unbend.driver.family import Asked, Written
from unbend.driver.irls import MEAN, Etas, Fit
from unbend.driver.posterior import LinearPredictor
from unbend.driver.regression import Scale
from unbend.errors import InputError
from unbend.fitting.checks.validation import Checks, Folds, HeldOut
from unbend.frames.frame import ModelFrame
from unbend.frames.rows import Rows
from unbend.likelihoods import classes
from unbend.likelihoods.glm import LARGEST_EFFECT, LEAST_WEIGHT, MOST_VARIANCE, Glm, Slopes, offset
from unbend.predictive import formulas
from unbend.predictive.classes import Bernoulli
from unbend.predictive.distribution import Distribution
from unbend.tables.observation import TRIALS
from unbend.tables.variable import Variable
from unbend.terms.design import Design

LOGISTIC = Scale(np.pi**2 / 3, LARGEST_EFFECT)  # the variance of the logistic distribution
_NODES = 32  # of Gauss and Hermite's rule


class Logit:
    """log(p / (1 - p)): from a probability to the scale on which terms add up."""

    closest = None

    def __call__(self, p: Any) -> Any:
        return logit(p)

    def inverse(self, z: Any) -> Any:
        """The probability whose log odds are z."""
        return expit(z)


def averaged(centre: Floats, variance: Floats, power: int = 1) -> Floats:
    """The mean of (1 / (1 + exp(-η)))^power, for η ~ N(centre, variance)."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(_NODES)
    sd, each = np.sqrt(variance), zip(nodes, weights / weights.sum(), strict=True)
    return np.asarray(sum(weight * expit(centre + node * sd) ** power for node, weight in each))


def log_odds(x: Encoded, eta: LinearPredictor, most: float = MOST_VARIANCE) -> Floats:
    """Their mean and variance."""
    centre, variance, between, _ = eta.forecast(x)
    return np.array([centre + offset(x), np.minimum(variance, most) + between])


def written_log_odds(found: Written, most: float = MOST_VARIANCE) -> tuple[Node, Node]:
    return found.mean, clip(found.variance, high=most) + found.between


def trials(rows: Rows) -> Floats:
    return rows.x.get(TRIALS, np.ones(len(rows)))


@dataclass(frozen=True)
class Binary(Glm):
    """P(the later class) = 1 / (1 + exp(-η)).

    η's posterior is skewed, so a normal one about its mode predicts too many of the rarer class.
    Moving the intercept by `skew` times its variance restores the total, and fades as rows come.
    """

    name, link = "binary", Logit()

    skew: float = 0.0

    @classmethod
    def suits(cls, frame: ModelFrame) -> str | None:
        return "has only two values" if _has_two(frame.target, frame.sample.y) else None

    @classmethod
    def reads(cls, target: Variable, y: Floats) -> Variable:
        if not _has_two(target, y):
            holds = "dates" if target.kind == "date" else f"{len(np.unique(y)):,} different values"
            raise InputError(
                f"A binary target has two values, and {target.name!r} holds {holds}. Make it "
                "two, give its `trials`, or give another `family`."
            )
        labels = target.labels or (plain(target.low), plain(target.high))
        return Variable(target.name, "level", tuple(sorted(labels, key=label_order)))

    @classmethod
    def guessed(cls, rows: Rows, n_classes: int) -> Self:
        return cls()

    def first(self, rows: Rows, design: Design) -> Fit[Self]:
        share = (rows.repeats @ rows.y + 0.5) / (rows.repeats @ trials(rows) + 1)  # never 0 or 1
        return Fit(self, {MEAN: LinearPredictor.constant(float(logit(share)))})

    def slopes(self, rows: Rows, eta: Floats) -> Slopes:
        odds = np.exp(-np.abs(eta))  # of the less likely class: one exponential serves for all
        less, right = odds / (1 + odds), (sign := 2 * rows.y - 1) * eta
        score = sign * np.where(right < 0, 1 - less, less)
        return Slopes(np.minimum(right, 0) - np.log1p(odds), score, less * (1 - less))

    def scale(self, part: str) -> Scale:
        return LOGISTIC

    def locate(self, x: Encoded, eta: Etas) -> Floats:
        return log_odds(x, eta[MEAN])

    def chances(self, located: Floats, eta: Etas, sign: Any = 1, power: int = 1) -> Floats:
        """Of the later class or, with the sign -1, of the earlier."""
        shift = self.skew * eta[MEAN].intercept_variance
        return averaged(sign * (located[0] + shift), located[1], power)

    def distribution(
        self, located: Floats, eta: Etas, classes: tuple[Label, ...] = ()
    ) -> Distribution:
        # The smaller probability is summed for itself, so that it keeps its digits.
        later = located[0] > 0
        less = self.chances(located, eta, np.where(later, -1, 1))
        return Bernoulli(np.where(later, [less, 1 - less], [1 - less, less]).T, classes)

    def written_chance(self, found: Written, eta: LinearPredictor, power: int = 1) -> Node:
        centre, variance = written_log_odds(found)
        return formulas.chance(centre + self.skew * eta.intercept_variance, variance, power)

    def expressed(self, ask: Asked, eta: Etas) -> dict[str, Node]:
        p = self.written_chance(ask(MEAN), eta[MEAN])
        found = {name: below(1 - p, q) for name, q in ask.quantiles.items()}
        return {"mean": p} | found | formulas.by_class([1 - p, p], ask.classes)

    def calibrated(
        self, fit: Fit[Self], final: Etas, folds: Folds | None
    ) -> tuple[Self, list[Distribution]]:
        own, rows = self, fit.regressions[MEAN].sample.rows.thinned(2**14)
        located, mass = self.locate(rows.x, final), rows.repeats * trials(rows)
        for _ in range(3):  # Newton's method
            p = own.chances(located, final)
            shift = mass @ (expit(located[0]) - p) / (mass @ (p * (1 - p) + LEAST_WEIGHT))
            own = replace(own, skew=own.skew + shift / final[MEAN].intercept_variance)
        return own, [own.distribution(each, final) for each in folds.located] if folds else []

    def noted(self, rows: Rows, predicted: Distribution) -> Floats:
        return np.column_stack([predicted.probabilities, trials(rows)])

    def scores(self, held: HeldOut) -> Record:
        """Of single trials."""
        (q, p, n), yes = held.noted.T, held.repeats * held.y
        no, total = held.repeats * n - yes, held.repeats @ n
        return {
            "log_loss": -float(yes @ np.log(p.clip(1e-300)) + no @ np.log(q.clip(1e-300))) / total,
            "brier": float(yes @ q**2 + no @ p**2) / total,
            "auc": classes.auc(p, yes, no),
            "share": float(yes.sum() / total),
            "reliability": classes.reliability(p, yes, yes + no, yes + no),
        }

    def cautions(self, frame: ModelFrame, fit: Fit[Self], held: HeldOut) -> list[str]:
        return classes.rare_classes(frame) or self.separated(frame, fit)

    def separated(self, frame: ModelFrame, fit: Fit[Self]) -> list[str]:
        rows, fitted = frame.sample, fit.regressions[MEAN].fitted
        apart = fitted[rows.y < trials(rows)].max(initial=-np.inf) < fitted[rows.y > 0].min()
        return classes.separated(frame.target, fit) if apart else []

    def event(self, target: Variable) -> str:
        return f"{target.name} is {target.show(1)}"

    def findings(self, target: Variable, checks: Checks, eta: Etas) -> tuple[list[str], list[str]]:
        scores, share = checks.scores, checks.scores["share"]
        guessing, unit = (
            -sum(p * np.log(p) for p in (share, 1 - share) if p),
            "row" if target.labels else "trial",
        )
        return [
            f"The model gives the probability that {self.event(target)}, true of "
            f"{100 * share:.3g}% of {unit}s. On {checks.scope} it ranks such a {unit} above "
            f"another {scores['auc']:.0%} of the time (AUC), and its log loss is "
            f"{figures(scores['log_loss'])}, against {figures(guessing)} for that rate alone.",
            "The effects add up on the scale of log odds: a rise of 0.7 doubles the odds.",
        ], []

    def ratio(self, part: str) -> str:
        return "odds ratio"

    def checked(self, target: Variable, checks: Checks) -> Section:
        guide = (
            f"{checks.method} Each dot stands for about a tenth of the rows, and lies near the "
            "line if their probabilities were right. The table lists the largest surprises."
        )
        said = f"probability that {self.event(target)}" if target.labels else "predicted"
        rows = [[at, target.show(row["actual"]), figures(row["mean"])] for at, row in checks.listed]
        table = Table(["fits worst", target.name, said], rows, numeric=(2,))
        panel = classes.agreement("Reliability", self.event(target), checks.scores["reliability"])
        return Section("Checks", [guide], [table], lambda: [panel])

    def record(self) -> Record:
        return {"skew": self.skew}

    @classmethod
    def restored(cls, record: Record) -> Self:
        return cls(record["skew"])


def _has_two(target: Variable, y: Floats) -> bool:
    two = len(target.labels) == 2 or np.all((y == target.low) | (y == target.high))
    return bool(two) and target.kind != "date"
