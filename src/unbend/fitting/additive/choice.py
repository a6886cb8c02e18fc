"""Which family a fit gets, from its `family` argument and its target."""

from typing import Literal, NamedTuple

import numpy as np

from unbend.arguments import one_of
from unbend.arrays import Floats
from unbend.columns.labels import spelled
from unbend.display.page import figures
from unbend.driver.family import Family, Request
from unbend.errors import InputError, listed
from unbend.fitting.additive.pipeline import trial
from unbend.fitting.checks.holdout import HeldOut
from unbend.frames.frame import ModelFrame
from unbend.likelihoods import FAMILIES, able_to_take
from unbend.likelihoods.amounts import Amounts
from unbend.likelihoods.binary import Binary, has_two_values
from unbend.likelihoods.categorical import Categorical
from unbend.likelihoods.censored import check_durations
from unbend.likelihoods.continuous.family import Continuous
from unbend.likelihoods.count import Count
from unbend.likelihoods.hurdle import Hurdle
from unbend.likelihoods.ordinal import Ordinal
from unbend.predictive.scores import LEVEL
from unbend.tables.marks import BOUND
from unbend.tables.source import naming_rows

_FEWEST_SIZES = 20  # rows above 0: with fewer, a hurdle's second part cannot be judged
_OFTEN = 0.05  # of the rows: a smaller share of zeros fits in the tail of a 90% interval
_FEWEST_ZEROS = 3
_WORSE, _FAR_WORSE = 1.02, 1.3  # times a loss: enough to matter, and too much to risk


class Choice(NamedTuple):
    kind: type[Family]
    reason: str = ""  # if it was chosen for the user


def expected(name: str, observed: bool) -> Literal["level", "number", "any"]:
    """Return how to read the target. `observed` means that `trials` or the like was given."""
    one_of("family", name, dict.fromkeys(["auto", *(kind.name for kind in FAMILIES)]))
    return "number" if observed else next((k.expects for k in FAMILIES if k.name == name), "any")


def chosen(name: str, frame: ModelFrame, request: Request, remainder: bool) -> Choice:
    target, facts = frame.target, frame.encode.observation.facts
    able = able_to_take(facts, name)
    if "censoring" in facts and request.response != "identity":
        with naming_rows(frame.source.table):
            check_durations(frame.sample, target.name, frame.survey.tallies[target.name].lowest)
    words = [k for k in target.labels if isinstance(k, str) and isinstance(spelled(k), str)]
    if name == "ordinal" and words and not target.ordered:
        raise InputError(
            f"The classes of {target.name!r} are words, {listed(words)}, so their order is not "
            f"known. Give it from the lowest, as in order={{{target.name!r}: ['low', 'high']}} or "
            f"--order {target.name}=low,high."
        )
    if name != "auto":
        return Choice(able[0])
    best, why = _suited(frame, able[0])
    # These options are for a measurement, so they say that numbers are one.
    measured = remainder or request.response != "auto"
    measured &= not (request.response == "log" and issubclass(best, Amounts))
    if best is Continuous or (measured and target.kind == "number" and not facts):
        return Choice(Continuous)
    best, tried = _tried(frame, request, best) if issubclass(best, Amounts) else (best, "")
    if best is Continuous:
        return Choice(best, f"{target.name} is taken as a measurement, though it {why}.{tried}")
    return Choice(best, f"The family is {best.name}, since {target.name} {why}.{tried}")


def _is_often_zero(frame: ModelFrame) -> bool:
    """Return whether the target is never negative, and is 0 as often as a count or a cost."""
    least = max(_OFTEN, _FEWEST_ZEROS / frame.sample.repeats.sum())
    return frame.target.low >= 0 and frame.sample.mean(frame.sample.y == 0) >= least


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
            return Ordinal, "holds classes that are in order"
        if target.labels:
            return Categorical, f"holds {len(target.labels)} classes with no order"
        if target.kind == "date":
            raise InputError(
                f"The target {target.name!r} holds dates, and `fit` predicts numbers or classes. "
                "Give it as a number of days, or use `ace`, which takes any target."
            )
        if not _is_often_zero(frame):
            return Continuous, "holds numbers of many values"
    why = f"is never negative, and is exactly 0 in {rows.mean(rows.y == 0):.0%} of the rows"
    if not _is_often_zero(frame):
        why = f"grows with the exposure {observation.columns['exposure']}"
    return (Hurdle, why) if np.any(rows.y % 1) else (Count, f"is a whole number that {why}")


def _tried(frame: ModelFrame, request: Request, best: type[Family]) -> tuple[type[Family], str]:
    """Return the family that does best on held-out rows, and what the trial showed."""
    y, told = frame.sample.y, ""
    if y.min() < 0:  # the fit will name the row
        return best, ""
    has_exposure, enough = bool(frame.encode.observation.facts), np.sum(y > 0) >= _FEWEST_SIZES
    both = best is Count and enough and np.sum(y == 0) >= _FEWEST_SIZES
    if has_exposure and not both:
        return best, ""
    try:
        held = trial(best, frame, request)
        hurdle = trial(Hurdle, frame, request) if both else None
    except InputError:  # the rows are too few, or one is at fault and the fit will name it
        return best if has_exposure or best is Count else Continuous, ""
    if hurdle:
        # The hurdle has twice the terms, so it must win by a standard error, and by 20 to 1.
        ours, theirs, error = _compared(held, -held.log_density, hurdle, -hurdle.log_density)
        told = (
            f" In a trial on held-out rows, the log loss was {figures(ours, 4)} for a count and "
            f"{figures(theirs, 4)} for a hurdle."
        )
        if ours - theirs > max(error, 3 / held.repeats.sum()):
            best, held = Hurdle, hurdle
    if not has_exposure and _is_worse(held, frame, request):
        return Continuous, f" In a trial on held-out rows, that did better than a {best.name}."
    return best, told


def _is_worse(held: HeldOut, frame: ModelFrame, request: Request) -> bool:
    """Return whether a measurement clearly does better, by its means or by its intervals."""
    try:
        plain = trial(Continuous, frame, request)
    except InputError:
        return False
    chance = 2 * np.sqrt(LEVEL * (1 - LEVEL) / held.n_units)
    if held.average(held.covered) < min(plain.average(plain.covered), LEVEL) - chance:
        return True
    for loss in (lambda rows: rows.squares, _interval_score):
        ours, theirs, error = _compared(held, loss(held), plain, loss(plain))
        if not ours <= min(max(_WORSE * theirs, theirs + 2 * error), _FAR_WORSE * theirs):
            return True
    return False


def _interval_score(held: HeldOut) -> Floats:
    """Return each interval's width, plus a charge for any miss (Gneiting and Raftery 2007)."""
    missed = np.maximum(held.lower - held.y, held.y - held.upper).clip(0)
    return np.asarray(held.upper - held.lower + 2 / (1 - LEVEL) * missed)


def _compared(first: HeldOut, a: Floats, second: HeldOut, b: Floats) -> tuple[float, float, float]:
    """Return two mean losses on the rows that both trials have, and the error of their gap."""
    _, i, j = np.intersect1d(first.numbers, second.numbers, return_indices=True)
    weights = np.bincount(np.unique(first.numbers, return_inverse=True)[1], first.repeats)
    weights = weights[np.isin(np.unique(first.numbers), second.numbers)]
    ours, theirs = (float(np.average(loss, weights=weights)) for loss in (a[i], b[j]))
    variance = np.average((a[i] - b[j] - ours + theirs) ** 2, weights=weights)
    return ours, theirs, float(np.sqrt(variance / weights.sum()))
