"""Which family a fit gets, from its `family` argument and its target."""

from typing import Literal, NamedTuple

import numpy as np

from unbend.arguments import one_of
from unbend.display.page import figures
from unbend.driver.family import Family, Request
from unbend.errors import InputError, listed
from unbend.fitting.additive.pipeline import tried
from unbend.frames.frame import ModelFrame
from unbend.likelihoods import FAMILIES
from unbend.likelihoods.continuous.family import Continuous
from unbend.likelihoods.count import Count
from unbend.likelihoods.hurdle import Hurdle

_ARGUMENTS = {
    "trials": "`trials`",
    "exposure": "`exposure`",
    "censoring": "`event`, `below_limit` or cells such as <0.05",
}
_FEWEST_SIZES = 20  # rows above 0: with fewer, a hurdle's second part cannot be judged


class Choice(NamedTuple):
    kind: type[Family]
    reason: str = ""  # if it was chosen for the user
    warnings: tuple[str, ...] = ()


def expected(name: str | None, observed: bool) -> Literal["level", "number", "any"]:
    """How to read the target. `observed` means that `trials` or the like was given."""
    if name is not None:
        one_of("family", name, dict.fromkeys(["auto", *(k.name for k in FAMILIES.values())]))
    return (
        "number"
        if observed
        else next((k.expects for k in FAMILIES.values() if k.name == name), "any")
    )


def chosen(name: str | None, frame: ModelFrame, request: Request) -> Choice:
    target, facts = frame.target, frame.encode.observation.facts
    able = [kind for kind in FAMILIES.values() if {*kind.takes} >= (facts or {""})]
    given = " and ".join(_ARGUMENTS[fact] for fact in sorted(facts))
    if not able:
        raise InputError(f"No family takes both {given}. Leave one out.")
    if name not in (None, "auto"):
        if not (named := [kind for kind in able if kind.name == name]):
            others = listed(kind.name for kind in able)
            raise InputError(
                f"The family {name!r} does not take {given}. Give one that does: {others}."
            )
        return Choice(named[0])
    suited = {kind: why for kind in able if (why := kind.suits(frame))}
    if not (suited or facts):
        raise InputError(
            f"The target {target.name!r} holds dates, and `fit` predicts numbers or classes. Give "
            "it as a number of days, or use `ace`, which takes any target."
        )
    best = next(iter(suited or able))  # one that does not suit will name the row at fault
    if name is None and target.kind == "number" and not facts:
        # Programs that were written before there was a choice go on getting a continuous model.
        rival = " With family='auto', a hurdle is tried too." * (best is Count)
        warning = (
            f"The target {target.name!r} {suited[best]}, and the model takes it for a measurement. "
            f"Give family={best.name!r}, which suits it, or family='continuous' to keep this model."
        ) + rival
        return Choice(Continuous, "", (warning,) * (best is not Continuous))
    trial = ""
    if best is Count and Hurdle in suited:
        best, trial = _count_or_hurdle(frame, request)
    return Choice(
        best, f"The family is {best.name}, since {target.name} {suited.get(best)}.{trial}"
    )


def _count_or_hurdle(frame: ModelFrame, request: Request) -> tuple[type[Family], str]:
    """The hurdle has twice the terms, so it must win by a standard error, and by 20 to 1."""
    y = frame.sample.y
    if min(np.sum(y > 0), np.sum(y == 0)) < _FEWEST_SIZES:
        return Count, ""
    try:
        count, hurdle = (tried(kind, frame, request) for kind in (Count, Hurdle))
    except InputError:  # the trial's rows are too few, or one is at fault and the fit will name it
        return Count, ""
    gains = hurdle.log_density - count.log_density
    error = np.sqrt(count.average((gains - count.average(gains)) ** 2) / count.repeats.sum())
    first, second = (figures(-each.average(each.log_density), 4) for each in (count, hurdle))
    return Hurdle if count.average(gains) > max(error, 3 / count.repeats.sum()) else Count, (
        f" In a trial on held-out rows, the log loss was {first} for a count and {second} for a "
        "hurdle."
    )
