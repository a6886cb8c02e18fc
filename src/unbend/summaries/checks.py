"""The report's section on the held-out rows: the worst of them, and pictures that suit the target."""

import numpy as np

from unbend.arrays import Record
from unbend.bases.quantiles import bulk
from unbend.display.page import Line, Panel, Points, Section, Table, figures
from unbend.driver.family import Family
from unbend.errors import counted
from unbend.fitting.checks.checks import Checks
from unbend.fitting.checks.holdout import LEVELS
from unbend.likelihoods.amounts import Amounts
from unbend.likelihoods.binary import Binary
from unbend.likelihoods.categorical import Categorical
from unbend.likelihoods.censored import Censored
from unbend.likelihoods.ordinal import Ordinal
from unbend.predictive.scores import LEVEL
from unbend.summaries.targets import event
from unbend.tables.variable import Variable

_BY_TENTHS = (
    "Each dot stands for many rows whose predictions are about alike, and lies near the line if "
    "those were right. The table lists the largest surprises."
)
_SURVIVAL = (
    "The line is the share of rows that the model expects above each value, and the dots are Kaplan "
    "and Meier's estimate of it, which assumes no shape."
)
_SCALED = (
    "A scaled error is the error over the size that the model expected of it. The table lists the "
    "largest. A cross at the edge is a row far beyond it."
)


def section(family: Family, target: Variable, checks: Checks) -> Section:
    scores, name, guide = checks.scores, target.name, _BY_TENTHS
    columns = {"predicted": "median", f"{LEVEL:.0%} from": "lower", "to": "upper"}
    match family:
        case Binary():
            columns = {
                f"probability that {event(target)}" if target.labels else "predicted": "mean"
            }
            panels = [_agreement("Reliability", event(target), scores["reliability"])]
        case Categorical() | Ordinal():
            columns = {"its probability": "density"}
            panels = [_agreement("Reliability", "came true", scores["reliability"])]
        case Amounts():
            columns["predicted"] = "mean"
            zeros = _agreement("Zeros", f"{name} is 0", scores["reliability"])
            panels = [_agreement("Totals", f"mean of {name}", scores["means"], 1), zeros]
        case Censored():
            guide, (at, predicted, actual) = _SURVIVAL, scores["survival"].values()
            title = "Survival" if family.lifetime else "The share above each value"
            layers = Points(at, 100 * actual), Line(at, 100 * predicted)
            panels = [Panel(title, name, "rows above (%)", layers, target.wants_log(at))]
        case _:
            guide, panels = _SCALED, _of_measurements(target, checks)
    rows = [
        [row["place"].partition(" (")[0], target.show(row["actual"], 4)]
        + [figures(row[key], 4) for key in columns.values()]
        for row in checks.worst[:5]
    ]
    header = ["fits worst", name, *columns]
    table = Table(header, rows, range(2 if target.labels else 1, len(header)))
    return Section("Checks", [f"{_method(checks)} {guide}"], [table], lambda: panels)


def _method(checks: Checks) -> str:
    unseen = {"new group": f"any row of its {checks.groups}", "future": "it or any later row"}
    rows, what = counted(checks.n_checked, "row"), unseen.get(checks.question, "it")
    return f"Each of {rows} was predicted by a fit that had not seen {what}."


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
    fit, residuals = (
        (Points(median, y), Line(ends, ends)),
        (Points(median, errors), Line(ends, 0 * ends)),
    )
    return [
        Panel("Actual against predicted", across, name, fit, log, log),
        Panel("Residuals", across, "scaled error", residuals, log),
        Panel("Calibration", "interval (%)", "rows that it held (%)", held),
    ]
