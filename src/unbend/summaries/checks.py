"""How a model did on held-out rows: a headline, and pictures for its family."""

from collections.abc import Iterable, Sequence

import numpy as np

from unbend.arrays import Record
from unbend.bases.quantiles import bulk
from unbend.display.page import LEVEL, Line, Panel, Points, Section, figures
from unbend.driver.family import Family
from unbend.errors import counted
from unbend.fitting.checks.checks import Checks
from unbend.fitting.checks.holdout import LEVELS, SHOWN
from unbend.likelihoods.amounts import Amounts
from unbend.likelihoods.binary import Binary
from unbend.likelihoods.categorical import Categorical
from unbend.likelihoods.censored import Censored
from unbend.likelihoods.ordinal import Ordinal
from unbend.summaries import worst
from unbend.summaries.targets import event
from unbend.tables.variable import Variable

_BY_TENTHS = (
    "Each dot stands for many rows whose predictions are about alike, and lies near the line if "
    "those were right."
)
_SURVIVAL = (
    "The line is the share of rows that the model expects above each value, and the dots are "
    "the share counted from the rows, with no model and allowing for the bounds (Kaplan-Meier)."
)
_SCALED = (
    "A scaled error is the error over the size that the model expected of it. A cross at the edge "
    "is a row far beyond it."
)


def described(
    family: Family, target: Variable, checks: Checks, columns: Sequence[Variable] = ()
) -> tuple[str, Section]:
    """Return the headline, and the report's section. `columns` help to find the worst rows."""
    scores, name, guide = checks.scores, target.name, _BY_TENTHS
    scope, unseen = {
        "new group": (f"held-out groups of {checks.groups}", f"any row of its {checks.groups}"),
        "future": ("later rows", "it or any later row"),
    }.get(checks.question, ("held-out rows", "it"))
    match family:
        case Binary():
            share, what, unit = scores["share"], event(target), "row" if target.labels else "trial"
            headline = (
                f"In {100 * share:.3g}% of {unit}s, {what}. On {scope}, given one such {unit} and "
                f"one other, the model tells which is which {scores['auc']:.0%} of the time (AUC; "
                f"a coin gets 50%), and {_log_loss(scores, [share, 1 - share])} for guessing by "
                "that share alone."
            )
            panels = [_agreement("Reliability", what, scores["reliability"])]
        case Categorical() | Ordinal():
            shares = scores["share"]
            headline = (
                f"The model gives the probability of each of the {len(shares)} classes of {name}. "
                f"On {scope} {_log_loss(scores, shares)} for their shares alone. The likeliest "
                f"class is right in {scores['accuracy']:.0%} of rows, against {shares.max():.0%} "
                "for the commonest."
            )
            panels = [_agreement("Reliability", "came true", scores["reliability"])]
        case Amounts():
            total, zeros = scores["total"], scores["zeros"]
            headline = (
                f"On {scope} the predictions of {name} add up to {figures(total['predicted'])}, "
                f"against a real {figures(total['actual'])}, and expect 0 in "
                f"{zeros['predicted']:.1%} of rows, against {zeros['actual']:.1%}. The typical "
                f"error (RMSE) is {_error(scores['rmse'], scores)}, and the {_coverage(checks)}."
            )
            totals = _agreement("Totals", f"mean of {name}", scores["means"], 1)
            panels = [totals, _agreement("Zeros", f"{name} is 0", scores["reliability"])]
        case Censored():
            guide, (at, predicted, actual) = _SURVIVAL, scores["survival"].values()
            k = len(at) * 3 // 4
            headline = (
                f"In {scores['censored']:.0%} of rows, {name} is known only to be "
                f"{'longer' if family.lifetime else 'lower'} than what is recorded, and the model "
                f"allows for that. On {scope} "
                f"it tells which of two has the greater {name} in {scores['concordance']:.0%} of "
                f"pairs (concordance; a coin gets 50%). It expects {predicted[k]:.0%} of rows to "
                f"pass {target.show(at[k], 3)}, and a count that allows for the bounds "
                f"(Kaplan-Meier) gives {actual[k]:.0%}."
            )
            title = (
                "Survival, on held-out rows" if family.lifetime else "The share above each value"
            )
            layers = Points(at, 100 * actual), Line(at, 100 * predicted)
            panels = [Panel(title, name, "rows above (%)", layers, target.wants_log(at))]
        case _:
            headline = f"On {scope} the model predicts {name} with {_rmse(scores)}. "
            headline += f"Its {_coverage(checks)}."
            guide, panels = _SCALED if checks.has_rows else "", _of_measurements(target, checks)
    checked = counted(checks.n_checked, "row")
    guides = [
        f"Each of {checked} was predicted by a fit that had not seen {unseen}. {guide}".strip()
    ]
    if not checks.has_rows:
        return headline, Section("Checks", guides, [], lambda: panels)
    table = worst.table(family, target, checks, columns)
    return headline, Section("Checks", [*guides, worst.GUIDE], [table], lambda: panels)


def _log_loss(scores: Record, shares: Iterable[float]) -> str:
    guessing = -sum(p * np.log(p) for p in shares if p)
    return (
        f"its surprise at what happened (log loss; less is better) is "
        f"{_error(scores['log_loss'], scores)}, against {_error(guessing, scores)}"
    )


def _error(value: float, scores: Record) -> str:
    """With under 100 trials, chance moves an average error by a tenth, so two digits are enough."""
    return figures(value, 2 if scores.get("n_trials", 100) < 100 else 3)


def _coverage(checks: Checks) -> str:
    return f"{LEVEL:.0%} intervals hold {checks.coverage[SHOWN]:.0%} of those rows"


def _rmse(scores: Record) -> str:
    r2, error, rival = scores["r2"], scores["rmse"], ", no better than its mean does"
    if r2 >= 1 - 1e-12:
        rival = ""
    elif r2 >= 0.005:
        rival = f", against {_error(error / np.sqrt(1 - r2), scores)} for guessing its mean"
    return f"a typical error (RMSE) of {_error(error, scores)}{rival}"


def _agreement(title: str, what: str, pair: Record, factor: float = 100) -> Panel:
    """Draw actual against predicted, with the line on which they agree."""
    predicted, actual = factor * pair["predicted"], factor * pair["actual"]
    ends, unit = np.array([0, max(predicted.max(), actual.max())]), " (%)" if factor == 100 else ""
    layers = Line(ends, ends, faint=True), Points(predicted, actual)
    return Panel(title, f"predicted{unit}", f"{what}{unit}", layers)


def _of_measurements(target: Variable, checks: Checks) -> list[Panel]:
    (y, median, errors), name = checks.dots, target.name
    log, across = target.wants_log(y) and median.min() > 0, f"predicted {name}"
    ends, whole = np.exp(bulk(np.log(median))) if log else bulk(median), np.array([0.0, 100.0])
    held = Line(whole, whole, faint=True), Points(100 * LEVELS, 100 * checks.coverage)
    fit = Points(median, y), Line(ends, ends)
    residuals = Points(median, errors), Line(ends, 0 * ends)
    calibration = Panel("Calibration", "interval (%)", "rows that it held (%)", held)
    if not checks.has_rows:  # the model was saved without its rows
        return [calibration]
    return [
        Panel("Actual against predicted", across, name, fit, log, log),
        Panel("Residuals", across, "scaled error", residuals, log),
        calibration,
    ]
