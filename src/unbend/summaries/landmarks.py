"""The values of x that a curve is fitted to find: its halfway point, and its limits."""

from collections.abc import Iterator

import numpy as np

from unbend.answers.detection import Limits, is_calibration
from unbend.display.page import LEVEL, Rule, figures
from unbend.fitting.curves.kept import coef_interval
from unbend.fitting.curves.state import CurveState
from unbend.summaries.numbers import percent, with_interval

HALFWAY = {"ec50": "EC50", "log_ec50": "log EC50", "km": "Km", "midpoint": "midpoint"}
_LIMITS = {
    "decision": "a result above it is told from a blank, with {} confidence",
    "detection": "a sample that truly has so much passes the decision limit {} of the time",
    "quantitation": "the least amount that is measured to within a third, with {} confidence",
}


def halfway(state: CurveState) -> Iterator[tuple[Rule | None, str]]:
    """Yield any halfway point of a named law, as a sentence and, if it is known, a mark."""
    x, law = state.schema.variables[0], state.law
    if not (law and law.named and x.kind == "number") or np.isnan(state.posterior.variance):
        return
    for k, name in enumerate(law.names):
        if name not in HALFWAY:
            continue
        ends = np.r_[state.posterior.coef[k], coef_interval(state, LEVEL)[:, k]]
        subject = f"The {HALFWAY[name]}, where the curve has made half of its change,"
        if not law.ends[0, k] < ends[1] <= ends[2] < law.ends[1, k] and law.free[k]:
            yield None, f"{subject} is not determined: its {percent()} interval is open-ended."
            continue
        said = f"{subject} is at {x.name} = {with_interval(*ends)}."
        if name == "log_ec50":
            with np.errstate(over="ignore"):
                said += f" The EC50 is 10 to that power: {with_interval(*10**ends)}."
        if not x.low <= ends[0] <= x.high:
            said += " That lies outside the data, so it rests on the law alone."
        yield Rule(float(ends[0]), HALFWAY[name]), said


def rises_from_blank(state: CurveState) -> bool:
    """A curve that falls from its blank is more often a response to a dose than a calibration."""
    return is_calibration(state) and np.diff(state.posterior.curve([state.ranges[:, 0]]))[0] > 0


def limits(state: CurveState, level: float) -> dict[str, float]:
    """Return a calibration's limits for one reading, or none if it can detect nothing."""
    at = Limits(state, level, 1).solved() if is_calibration(state) else {}
    return at if at and not np.isnan(at["detection"]) else {}


def limit_marks(at: dict[str, float]) -> list[Rule]:
    return [Rule(x, f"{name} limit") for name, x in at.items() if x > 0]


def limit_sentences(at: dict[str, float], x: str, level: float) -> Iterator[str]:
    for name, value in at.items():
        opening = "As a calibration with one reading, the" if name == "decision" else "The"
        where = f"{x} = {figures(value, 2)}" if value > 0 else "out of reach"
        yield f"{opening} {name} limit is {where}: {_LIMITS[name].format(percent(level))}."
