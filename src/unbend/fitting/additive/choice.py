"""Which family a fit gets, from its `family` argument and its target."""

from typing import Literal, NamedTuple

import numpy as np

from unbend.arguments import one_of
from unbend.display.page import figures
from unbend.driver.family import Family, Request
from unbend.errors import InputError
from unbend.fitting.additive.cautions import is_often_zero
from unbend.fitting.additive.pipeline import trial
from unbend.frames.frame import ModelFrame
from unbend.likelihoods import FAMILIES, able_to_take
from unbend.likelihoods.binary import Binary, has_two_values
from unbend.likelihoods.categorical import Categorical
from unbend.likelihoods.continuous.family import Continuous
from unbend.likelihoods.count import Count
from unbend.likelihoods.hurdle import Hurdle
from unbend.likelihoods.ordinal import Ordinal
from unbend.tables.marks import BOUND

_FEWEST_SIZES = 20  # rows above 0: with fewer, a hurdle's second part cannot be judged


class Choice(NamedTuple):
    kind: type[Family]
    reason: str = ""  # if it was chosen for the user
    warnings: tuple[str, ...] = ()


def expected(name: str | None, observed: bool) -> Literal["level", "number", "any"]:
    """Return how to read the target. `observed` means that `trials` or the like was given."""
    if name is not None:
        one_of("family", name, dict.fromkeys(["auto", *(kind.name for kind in FAMILIES)]))
    return "number" if observed else next((k.expects for k in FAMILIES if k.name == name), "any")


def chosen(name: str | None, frame: ModelFrame, request: Request) -> Choice:
    target, facts = frame.target, frame.encode.observation.facts
    able = able_to_take(facts, name)
    if name not in (None, "auto"):
        return Choice(able[0])
    best, why = _suited(frame, able[0])
    if name is None and target.kind == "number" and not facts:
        if best is Continuous:
            return Choice(best)
        rival = " With family='auto', a hurdle is tried too." if best is Count else ""
        warning = (
            f"The target {target.name!r} {why}, and the model takes it for a measurement. Give "
            f"family={best.name!r}, which suits it, or family='continuous' to keep this model."
        )
        return Choice(Continuous, "", (warning + rival,))
    best, tried = _count_or_hurdle(frame, request) if best is Count else (best, "")
    return Choice(best, f"The family is {best.name}, since {target.name} {why}.{tried}")


def _suited(frame: ModelFrame, first: type[Family]) -> tuple[type[Family], str]:
    """Return the family that suits the target, and why. `first` allows for its facts."""
    target, rows, observation = frame.target, frame.sample, frame.encode.observation
    if "trials" in observation.facts:
        return first, f"counts successes out of {observation.columns['trials']}"
    if observation.censored:
        return (
            first,
            f"is a number, and only a bound in {rows.mean(rows.x[BOUND] != 0):.0%} of the rows",
        )
    if not observation.facts:
        if has_two_values(target, rows.y):
            return Binary, "has only two values"
        if target.ordered:
            return Ordinal, "holds classes that the data frame puts in order"
        if target.labels:
            return Categorical, f"holds {len(target.labels)} classes with no order"
        if target.kind == "date":
            raise InputError(
                f"The target {target.name!r} holds dates, and `fit` predicts numbers or classes. "
                "Give it as a number of days, or use `ace`, which takes any target."
            )
        if not is_often_zero(frame):
            return Continuous, "holds numbers of many values"
    why = f"is never negative, and is exactly 0 in {rows.mean(rows.y == 0):.0%} of the rows"
    if not is_often_zero(frame):
        why = f"grows with the exposure {observation.columns['exposure']}"
    return (Hurdle, why) if np.any(rows.y % 1) else (Count, f"is a whole number that {why}")


def _count_or_hurdle(frame: ModelFrame, request: Request) -> tuple[type[Family], str]:
    """The hurdle has twice the terms, so it must win by a standard error, and by 20 to 1."""
    y = frame.sample.y
    if min(np.sum(y > 0), np.sum(y == 0)) < _FEWEST_SIZES or y.min() < 0:
        return Count, ""
    try:
        count, hurdle = (trial(kind, frame, request) for kind in (Count, Hurdle))
    except InputError:  # the trial's rows are too few, or one is at fault and the fit will name it
        return Count, ""
    gains = hurdle.log_density - count.log_density
    error = np.sqrt(count.average((gains - count.average(gains)) ** 2) / count.repeats.sum())
    first, second = (figures(-held.average(held.log_density), 4) for held in (count, hurdle))
    return Hurdle if count.average(gains) > max(error, 3 / count.repeats.sum()) else Count, (
        f" In a trial on held-out rows, the log loss was {first} for a count and {second} for a "
        "hurdle."
    )
