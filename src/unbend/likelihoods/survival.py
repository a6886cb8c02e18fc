"""How a censored target is checked and told of: concordance, and Kaplan and Meier's curve."""

from typing import Any

import numpy as np

from unbend.arrays import Floats, Record
from unbend.bases.response import Response
from unbend.display.page import Line, Panel, Points, Section, Table, figures
from unbend.driver.irls import Etas
from unbend.fitting.checks.validation import LEVEL, Checks, HeldOut
from unbend.frames.frame import ModelFrame
from unbend.frames.rows import Rows
from unbend.likelihoods import classes
from unbend.predictive.distribution import Distribution
from unbend.solve.log_gamma import LogGamma
from unbend.tables.marks import BOUND
from unbend.tables.variable import Variable

_SHARES = (np.arange(50) + 0.5) / 50  # quantiles that stand for a distribution, to within 1%
_FEW_ENDED = 0.1  # of the rows: with fewer, even the low end of an interval is hardly seen
_PAIRED = 3000  # rows, whose pairs tell the concordance to about 0.005


def kaplan_meier(y: Floats, censored: Any, repeats: Floats, at: Floats) -> Floats:
    """P(Y > at), where the censored rows are known only to lie above their y."""
    values, which = np.unique(y, return_inverse=True)
    risk = np.cumsum(np.bincount(which, repeats)[::-1])[::-1]
    surviving = np.cumprod(1 - np.bincount(which, repeats * ~censored) / risk)
    return np.asarray(np.r_[1, surviving][np.searchsorted(values, at, "right")])


def concordance(y: Floats, sides: Floats, repeats: Floats, predicted: Floats) -> float:
    """Harrell's: among the pairs whose order is known, the share that the predictions get right."""
    step = -(-len(y) // _PAIRED)
    y, sides, repeats, predicted = y[::step], sides[::step], repeats[::step], predicted[::step]
    before = (y[:, None] < y) | ((y[:, None] == y) & (sides[:, None] < sides))
    known = before & (sides <= 0)[:, None] & (sides >= 0)
    right = known * (np.sign(predicted - predicted[:, None]) + 1) / 2
    return float(repeats @ right @ repeats / (repeats @ known @ repeats or np.nan))


def _curves(held: HeldOut) -> Record:
    """The share of rows above each value, as predicted and by Kaplan and Meier."""
    sides, quantiles, y, repeats = held.noted[:, 0], held.noted[:, 1:], held.y, held.repeats
    at = np.unique(np.quantile(y, np.linspace(0.01, 0.99, 50), method="lower"))
    if sides @ repeats >= 0:
        actual = kaplan_meier(y, sides > 0, repeats, at)
    else:  # the same, from the top down
        actual = 1 - kaplan_meier(-y, sides < 0, repeats, np.nextafter(-at, -np.inf))
    passed = np.searchsorted(at, quantiles.ravel())
    mass = np.bincount(passed, repeats.repeat(len(_SHARES)), len(at) + 1)
    return {"at": at, "predicted": 1 - np.cumsum(mass)[:-1] / mass.sum(), "actual": actual}


def _giveaways(frame: ModelFrame) -> list[str]:
    """Of a predictor that is the flag itself, as when `event` was worked out from it."""
    bound = frame.sample.x[BOUND] != 0
    return [
        f"Column {v.name!r} tells exactly which rows are censored, so it gives the answer away. "
        "Exclude it."
        for v in frame.variables
        if min(bound.sum(), (~bound).sum()) >= classes.FEWEST_EVENTS
        and len(np.unique(frame.sample.x[v.name][bound])) == 1
        and frame.sample.x[v.name][bound][0] not in frame.sample.x[v.name][~bound]
    ]


def _negative(frame: ModelFrame) -> list[str]:
    name, (low, row) = frame.target.name, frame.survey.tallies[frame.target.name].lowest
    return [
        f"The target {name!r} is {low:g} at {frame.source.table.place(row)}, and is hardly ever "
        "negative elsewhere. That rules out the log scale, which lifetimes need. Check that row."
    ] * bool(low < 0 and frame.sample.mean(frame.sample.y < 0) <= 0.01)


class Wording:
    """The methods of `Censored` that check it and tell of it."""

    link: Response
    noise: LogGamma
    sigma: float
    lifetime: bool

    def noted(self, rows: Rows, predicted: Distribution) -> Floats:
        return np.column_stack([rows.x[BOUND], predicted.quantiles(_SHARES)])

    def scores(self, held: HeldOut) -> Record:
        return {
            "concordance": concordance(held.y, held.noted[:, 0], held.repeats, held.median),
            "censored": held.average(held.noted[:, 0] != 0),
            "survival": _curves(held),
        }

    def cautions(self, frame: ModelFrame, fit: Any, held: HeldOut) -> list[str]:
        name, sides, curves = frame.target.name, frame.sample.x[BOUND], _curves(held)
        ended = sides <= 0 if self.lifetime else sides >= 0
        found = _giveaways(frame) + (_negative(frame) if self.lifetime else [])
        if few := classes.few_events(
            frame, "known to have ended" if self.lifetime else "over its limit", ended
        ):
            return found + few
        if (share := frame.sample.mean(ended)) < _FEW_ENDED:
            found.append(
                f"The target {name!r} is only a bound in {1 - share:.0%} of the rows, so its mean, "
                "its intervals and their coverage rest on the model's shape alone. Trust only its "
                "probabilities within the range that was seen."
            )
        # The ends of Kaplan and Meier's curve rest on few rows. The bar is Kolmogorov's at 1%.
        tenth = len(curves["at"]) // 10
        gap = np.abs(curves["predicted"] - curves["actual"])[tenth : -tenth or None].max()
        exact = held.n_units * held.average(held.noted[:, 0] == 0)
        if exact and gap > 0.03 + 1.63 / np.sqrt(exact):
            found.append(
                f"On held-out rows, the predicted share of {name!r} above a value is off by up to "
                f"{gap:.0%}, so the noise does not have the model's shape. Trust the order of the "
                "predictions more than their probabilities."
            )
        return found + held.shortfall(name)

    def findings(self, target: Variable, checks: Checks, eta: Etas) -> tuple[list[str], list[str]]:
        scores, name, curves = checks.scores, target.name, checks.scores["survival"]
        at, predicted, actual = (own[len(own) * 3 // 4] for own in curves.values())
        log = self.link.closest == "log"
        scale = f"on a log scale, so they multiply {name}" if log else f"in the units of {name}"
        return [
            f"{name} is only a bound in {scores['censored']:.0%} of rows, and the model predicts "
            f"its true value. On {checks.scope} it puts {scores['concordance']:.0%} of pairs in "
            f"the right order (concordance). It expects {predicted:.0%} of rows to pass "
            f"{target.show(at, 3)}, where Kaplan-Meier gives {actual:.0%}.",
            f"The effects add up {scale}.",
        ], [
            f"The noise is a generalised gamma, with the scale {figures(self.sigma, 2)} and the "
            f"shape {self.noise.shape:.2f}. The shape 0 is lognormal, and 1 is Weibull."
        ] * log

    def checked(self, target: Variable, checks: Checks) -> Section:
        guide = (
            f"{checks.method} The line is the share of rows that the model expects above each "
            "value, and the dots are Kaplan and Meier's estimate of it, which assumes no shape."
        )
        keys, curves = ("actual", "median", "lower", "upper"), checks.scores["survival"]
        rows = [[at, *(figures(row[key], 4) for key in keys)] for at, row in checks.listed]
        header = ["fits worst", target.name, "predicted", f"{LEVEL:.0%} from", "to"]
        at, title = curves["at"], "Survival" if self.lifetime else "The share above each value"
        layers = Points(at, 100 * curves["actual"]), Line(at, 100 * curves["predicted"])
        panel = Panel(title, target.name, "rows above (%)", layers, target.wants_log(at))
        return Section("Checks", [guide], [Table(header, rows, (1, 2, 3, 4))], lambda: [panel])
