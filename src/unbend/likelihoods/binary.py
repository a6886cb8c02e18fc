"""A target of two classes: logistic regression, in which η is the log odds of the later class."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.special import expit, log_expit, logit

from unbend.arguments import probabilities
from unbend.arrays import Encoded, Floats, Record
from unbend.display.page import Line, Panel, Points, Section, Table, figures
from unbend.errors import InputError, counted
from unbend.gam.family import Family, Request
from unbend.gam.frame import ModelFrame
from unbend.gam.irls import MEAN, Etas, Fit, irls
from unbend.gam.posterior import LinearPredictor
from unbend.gam.regression import Scale, Working
from unbend.gam.rows import Rows
from unbend.gam.validation import Checks, Folds, HeldOut
from unbend.predictive.distribution import Distribution
from unbend.tables.column import Label, plain
from unbend.tables.variable import Variable
from unbend.terms.design import Design

# In log odds, 5 takes a probability from 1% to a half, and larger effects are rare (Gelman et al.
# 2008). With no wider a prior, classes that a column separates get a finite effect.
_LARGEST_EFFECT = 5.0
# Where the fit is sure of every row, their weights vanish, and the normal posterior forgets that
# they rule out the other side. It holds only within a log odds or two of its mode.
_MOST_VARIANCE = 2.0**2
_LEAST_WEIGHT = 1e-6  # keeps z finite; it shortens Newton's step, and does not move its end
_FEWEST_EVENTS = 10  # the usual least for one coefficient (Peduzzi et al. 1996)
_NODES = 32  # of Gauss and Hermite's rule
_BINS = 10  # of equal count, as in Hosmer and Lemeshow's table


class Logit:
    """log(p / (1 - p)): from the later class's probability to the scale on which terms add up."""

    closest = None

    def __call__(self, p: Any) -> Any:
        return logit(p)

    def inverse(self, z: Any) -> Any:
        """The probability whose log odds are z."""
        return expit(z)


@dataclass(frozen=True, repr=False)
class Bernoulli(Distribution):
    """For each row, 1 if it is of the later of the two `classes`, and otherwise 0.

    The probability of 1 is the mean of 1 / (1 + exp(-η)) for η ~ N(centre, variance). Where a
    method takes `y`, that may hold the classes themselves.

    Example:
        >>> import numpy as np
        >>> coin = Bernoulli(np.log([3.0]), np.zeros(1), ("no", "yes"))
        >>> coin.mean().round(6), coin.pmf("no").round(6)
        (array([0.75]), array([0.25]))
    """

    centre: Floats
    variance: Floats
    classes: tuple[Label, ...] = (0, 1)

    def __len__(self) -> int:
        return len(self.centre)

    @cached_property
    def probabilities(self) -> Floats:
        """Rows by classes. Each is summed for itself, so that a small one keeps its digits."""
        nodes, weights = np.polynomial.hermite_e.hermegauss(_NODES)
        total, sd = np.zeros((len(self), 2)), np.sqrt(self.variance)
        for node, weight in zip(nodes, weights, strict=True):
            total += weight * expit(np.outer(self.centre + node * sd, [-1, 1]))
        return np.asarray(total / total.sum(axis=1, keepdims=True))

    def mean(self) -> Floats:
        """The probability of the later class."""
        return self.probabilities[:, 1].copy()

    def var(self) -> Floats:
        return np.asarray(self.probabilities.prod(axis=1))

    def ppf(self, q: Any) -> Floats:
        return np.asarray(probabilities(q) > self.probabilities[:, 0], float)

    def cdf(self, y: Any) -> Floats:
        y = self._coded(y)
        return np.where(y < 0, 0.0, np.where(y < 1, self.probabilities[:, 0], 1.0 + 0 * y))

    def pmf(self, y: Any) -> Floats:
        """P(Y = y)."""
        y, (no, yes) = self._coded(y), self.probabilities.T
        return np.asarray(np.where(y == 1, yes, np.where(y == 0, no, 0.0 * y)), float)

    @np.errstate(divide="ignore")
    def logpmf(self, y: Any) -> Floats:
        """The log of `pmf`."""
        return np.asarray(np.log(self.pmf(y)))

    def logpdf(self, y: Any) -> Floats:
        return self.logpmf(y)

    def residuals(self, y: Floats) -> Floats:
        """Deviance residuals."""
        return np.asarray(np.copysign(np.sqrt(-2 * self.logpmf(y)), self._coded(y) - 0.5))

    def columns(self) -> dict[str, Any]:
        each = {f"p_{name}": p for name, p in zip(self.classes, self.probabilities.T, strict=True)}
        return {"class": np.array(self.classes)[self.probabilities.argmax(axis=1)], **each}

    def _coded(self, y: Any) -> Floats:
        given = np.asarray(y, object)
        if np.all((given == self.classes[0]) | (later := given == self.classes[1])):
            return np.asarray(later, float)
        try:
            return given.astype(float)
        except (TypeError, ValueError):
            raise InputError(f"Give y as the classes {self.classes}, or as 0 and 1.") from None


@dataclass(frozen=True)
class Binary(Family):
    """P(the later class) = 1 / (1 + exp(-η)).

    η's posterior is skewed, so a normal one about its mode predicts too many of the rarer class.
    Moving the intercept by `skew` times its variance restores the total, and fades as rows come.
    """

    name, link = "binary", Logit()

    skew: float = 0.0

    @classmethod
    def suits(cls, target: Variable, y: Floats) -> str | None:
        two = len(target.labels) == 2 or np.all((y == target.low) | (y == target.high))
        return "has only two values" if two and target.kind != "date" else None

    @classmethod
    def reads(cls, target: Variable, y: Floats) -> Variable:
        if not cls.suits(target, y):
            holds = "dates" if target.kind == "date" else f"{len(np.unique(y)):,} different values"
            raise InputError(
                f"A binary target has two values, and {target.name!r} holds {holds}. Make it "
                "two, or give another `family`."
            )
        classes = target.labels or (plain(target.low), plain(target.high))
        return Variable(target.name, "level", classes)

    @classmethod
    def start(cls, frame: ModelFrame, design: Design, request: Request) -> Fit[Self]:
        if request.response != "auto":
            raise InputError(
                f"{frame.target.name!r} is binary, so its terms add up as log odds. Leave "
                "`response` out, or give family='continuous'."
            )
        rows = frame.sample
        share = (rows.repeats @ rows.y + 0.5) / (rows.repeats.sum() + 1)  # never quite 0 or 1
        return irls(
            rows, Fit(cls(), {MEAN: LinearPredictor.constant(logit(share))}), {MEAN: design}
        )

    def working(self, part: str, rows: Rows, eta: Etas) -> Working:
        """W = p (1 - p), and z = η + (y - p) / W."""
        p = expit(log_odds := eta[MEAN](rows.x))
        weights = np.maximum(p * (1 - p), _LEAST_WEIGHT)
        deviance = -2 * float(rows.repeats @ log_expit((2 * rows.y - 1) * log_odds))
        return Working(rows, log_odds + (rows.y - p) / weights, weights, deviance)

    def scale(self, part: str) -> Scale:
        return Scale(np.pi**2 / 3, _LARGEST_EFFECT)  # the variance of the logistic distribution

    def tolerance(self, part: str, eta: Etas) -> float:
        return 0.05  # a Newton step leaves at most half its square: 0.1% of the odds

    def locate(self, x: Encoded, eta: Etas) -> Floats:
        centre, variance, between, _ = eta[MEAN].forecast(x)
        return np.array([centre, np.minimum(variance, _MOST_VARIANCE) + between])

    def distribution(
        self, located: Floats, eta: Etas, classes: tuple[Label, ...] = ()
    ) -> Bernoulli:
        shift = self.skew * eta[MEAN].intercept_variance
        return Bernoulli(located[0] + shift, located[1], classes or (0, 1))

    def calibrated(
        self, fit: Fit[Self], final: Etas, folds: Folds | None
    ) -> tuple[Self, list[Distribution]]:
        own, rows = self, fit.regressions[MEAN].sample.rows
        located = self.locate(rows.x, final)
        for _ in range(3):  # Newton's method
            p = own.distribution(located, final).mean()
            shift = rows.mean(expit(located[0]) - p) / (rows.mean(p * (1 - p)) + _LEAST_WEIGHT)
            own = replace(own, skew=own.skew + shift / final[MEAN].intercept_variance)
        return own, [own.distribution(each, final) for each in folds.located] if folds else []

    def scores(self, held: HeldOut) -> Record:
        y, repeats, (p, rank) = held.y, held.repeats, np.unique(held.mean, return_inverse=True)
        no, yes = np.bincount(rank, repeats * (1 - y)), np.bincount(rank, repeats * y)
        bins = (_BINS * (np.cumsum(no + yes) - (no + yes) / 2) / repeats.sum()).astype(np.int64)
        count, expected, found = (
            np.bincount(bins, each)[np.unique(bins)] for each in (no + yes, p * (no + yes), yes)
        )
        return {
            "log_loss": -held.average(held.log_density),
            "brier": held.average((held.mean - y) ** 2),
            "auc": float(yes @ (np.cumsum(no) - no / 2) / (yes.sum() * no.sum() or np.nan)),
            "share": held.average(y),
            "reliability": {"predicted": expected / count, "actual": found / count, "n": count},
        }

    def cautions(self, frame: ModelFrame, fit: Fit[Self], held: HeldOut) -> list[str]:
        target, sample, found = frame.target, frame.sample, []
        counts = np.bincount(sample.y.astype(np.int64), sample.weights, 2)
        if counts.min() < _FEWEST_EVENTS:
            among = "" if len(sample) == frame.survey.n_rows else f" of the {len(sample):,} sampled"
            found.append(
                f"The target {target.name!r} is {target.labels[counts.argmin()]!r} in only "
                f"{counted(counts.min(), 'row')}{among}, which is too few to learn its causes "
                "or to check the model. Trust little but its overall rate."
            )
        log_odds = fit.regressions[MEAN].fitted
        if not found and log_odds[sample.y == 0].max() < log_odds[sample.y == 1].min():
            leading = max(fit.eta[MEAN].effects, key=lambda effect: effect.importance).term.name
            found.append(
                f"The columns, {leading!r} most of all, separate the classes of {target.name!r} "
                "perfectly, so only the prior limits the effects. If a column gives the answer "
                "away, exclude it."
            )
        return found

    def findings(self, target: Variable, checks: Checks, eta: Etas) -> tuple[list[str], list[str]]:
        scores, share, event = checks.scores, checks.scores["share"], _event(target)
        guessing = -sum(p * np.log(p) for p in (share, 1 - share) if p)
        return [
            f"The model gives the probability that {event}, true of {100 * share:.3g}% of rows. "
            f"On {checks.scope} its log loss is {figures(scores['log_loss'])}, against "
            f"{figures(guessing)} for that rate alone. It ranks such a row above another "
            f"{scores['auc']:.0%} of the time (AUC).",
            "The effects add up on the scale of log odds: a rise of 0.7 doubles the odds.",
        ], []

    def axis(self, part: str, target: Variable) -> str:
        return "log odds"

    def checked(self, target: Variable, checks: Checks) -> Section:
        guide = (
            f"{checks.method} Each dot stands for about a tenth of the rows, and lies near the "
            "line if their probabilities were right. The table lists the largest surprises."
        )
        header = ["fits worst", target.name, f"probability that {_event(target)}"]
        rows = [
            [place, target.show(row["actual"]), figures(row["mean"])]
            for place, row in checks.listed
        ]
        predicted, actual = (100 * checks.scores["reliability"][k] for k in ("predicted", "actual"))
        ends = np.array([0, max(predicted.max(), actual.max())])
        layers = Line(ends, ends, faint=True), Points(predicted, actual)
        panel = Panel("Reliability", "predicted (%)", f"{_event(target)} (%)", layers)
        return Section("Checks", [guide], [Table(header, rows, numeric=(2,))], lambda: [panel])

    def record(self) -> Record:
        return {"skew": self.skew}

    @classmethod
    def restored(cls, record: Record) -> Self:
        return cls(record["skew"])


def _event(target: Variable) -> str:
    return f"{target.name} is {target.show(1)}"
