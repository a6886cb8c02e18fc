"""How predicted probabilities are checked and told of, for any number of classes."""

import numpy as np

from unbend.arrays import Bools, Floats, Record
from unbend.display.page import Line, Panel, Points, Section, Table, figures
from unbend.driver.irls import Fit, Likelihood
from unbend.errors import InputError, counted, listed
from unbend.fitting.checks.validation import Checks, HeldOut
from unbend.frames.frame import ModelFrame
from unbend.frames.rows import Rows
from unbend.limits import MOST_CLASSES
from unbend.predictive.distribution import Distribution
from unbend.tables.variable import Variable

FEWEST_EVENTS = 10  # the usual least for one coefficient (Peduzzi et al. 1996)
_BINS = 10  # as in Hosmer and Lemeshow's table


def auc(p: Floats, yes: Floats, no: Floats) -> float:
    """How often an event has a higher p than a non-event. `yes` and `no` count them in each row."""
    rank = np.unique(p, return_inverse=True)[1]
    hits, misses = np.bincount(rank, yes), np.bincount(rank, no)
    return float(hits @ (np.cumsum(misses) - misses / 2) / (yes.sum() * no.sum() or np.nan))


def by_tenths(by: Floats, mass: Floats, *values: Floats) -> list[Floats]:
    """The sum of each of the values, in ten runs of `by` with about equal mass. Ties stay whole."""
    rank = np.unique(by, return_inverse=True)[1]
    tied = np.bincount(rank, mass)
    bins = (_BINS * (np.cumsum(tied) - tied / 2) / tied.sum()).astype(np.int64).clip(max=_BINS - 1)
    return [np.bincount(bins[rank], each)[np.unique(bins)] for each in values]


def reliability(p: Floats, yes: Floats, count: Floats, mass: Floats) -> Record:
    n, expected, found = by_tenths(p, mass, count, p * count, yes)
    return {
        "predicted": expected[n > 0] / n[n > 0],
        "actual": found[n > 0] / n[n > 0],
        "n": n[n > 0],
    }


def agreement(title: str, what: str, pair: Record, factor: float = 100) -> Panel:
    """Actual against predicted, with the line on which they agree."""
    predicted, actual = factor * pair["predicted"], factor * pair["actual"]
    ends, unit = np.array([0, max(predicted.max(), actual.max())]), " (%)" * (factor == 100)
    layers = Line(ends, ends, faint=True), Points(predicted, actual)
    return Panel(title, f"predicted{unit}", f"{what}{unit}", layers)


def few_events(frame: ModelFrame, what: str, which: Bools) -> list[str]:
    """A warning if these rows of the sample are few."""
    count = float(frame.sample.repeats @ which)
    among = f" of the {len(frame.sample):,} sampled" * (len(frame.sample) < frame.survey.n_rows)
    return [
        f"The target {frame.target.name!r} is {what} in only {counted(count, 'row')}{among}, which "
        "is too few to learn its causes or to check the model. Trust little but its overall rate."
    ] * bool(count < FEWEST_EVENTS)


def rare_classes(frame: ModelFrame) -> list[str]:
    target, sample = frame.target, frame.sample
    counts = np.bincount(sample.y.astype(np.int64), sample.weights, len(target.labels))
    rare = [
        target.labels[k] for k in np.argsort(counts, kind="stable") if counts[k] < FEWEST_EVENTS
    ]
    more = f" So it is for {listed(rare[1:])}." * (len(rare) > 1)
    return [
        told + more for told in few_events(frame, listed(rare[:1]), sample.y == counts.argmin())
    ]


def separated(target: Variable, fit: Fit[Likelihood], which: str = "the classes") -> list[str]:
    effects = (effect for eta in fit.eta.values() for effect in eta.effects)
    leading = max(effects, key=lambda effect: effect.importance).term.name
    return [
        f"The columns, {leading!r} most of all, separate {which} of {target.name!r} perfectly, so "
        "only the prior limits the effects. If a column gives the answer away, exclude it."
    ]


class Several:
    """The methods of a family with any number of classes."""

    @classmethod
    def reads(cls, target: Variable, y: Floats) -> Variable:
        if len(target.labels) > MOST_CLASSES:
            raise InputError(
                f"The target {target.name!r} has {len(target.labels):,} classes, and the limit is "
                f"{MOST_CLASSES}. Pool the rare ones."
            )
        return target

    def noted(self, rows: Rows, predicted: Distribution) -> Floats:
        return predicted.probabilities

    def scores(self, held: HeldOut) -> Record:
        """The AUC is the mean of each class's against the rest."""
        p, repeats = held.noted, held.repeats[:, None]
        hits = held.y[:, None] == np.arange(p.shape[1])
        yes, count = repeats * hits, np.broadcast_to(repeats, p.shape)
        each = [*map(auc, p.T, yes.T, (count - yes).T)]
        return {
            "log_loss": -held.average(held.log_density),
            "brier": held.average(np.sum((p - hits) ** 2, axis=1)),
            "auc": float(np.nanmean(each)) if np.isfinite(each).any() else np.nan,
            "share": yes.sum(axis=0) / yes.sum(),
            # Most classes are unlikely in most rows, so each bin holds as many expected events.
            "reliability": reliability(p.ravel(), yes.ravel(), count.ravel(), (count * p).ravel()),
            "accuracy": held.average(p.argmax(axis=1) == held.y),
        }

    def headline(self, target: Variable, checks: Checks) -> str:
        scores, shares = checks.scores, checks.scores["share"]
        guessing = -sum(p * np.log(p) for p in shares if p)
        return (
            f"The model gives the probability of each of the {len(shares)} classes of "
            f"{target.name}. On {checks.scope} its log loss is {figures(scores['log_loss'])}, "
            f"against {figures(guessing)} for their shares alone. The likeliest class is right in "
            f"{scores['accuracy']:.0%} of rows, against {shares.max():.0%} for the commonest."
        )

    def checked(self, target: Variable, checks: Checks) -> Section:
        guide = (
            f"{checks.method} Each dot stands for many probabilities of about one size, and lies "
            "near the line if they were right. The table lists the largest surprises."
        )
        rows = [
            [at, target.show(row["actual"]), figures(row["density"])] for at, row in checks.listed
        ]
        table = Table(["fits worst", target.name, "its probability"], rows, numeric=(2,))
        panel = agreement("Reliability", "came true", checks.scores["reliability"])
        return Section("Checks", [guide], [table], lambda: [panel])
