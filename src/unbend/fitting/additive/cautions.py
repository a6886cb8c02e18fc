"""Warnings about each kind of target, from the sample and from the held-out rows."""

from collections.abc import Iterator
from functools import singledispatch
from typing import Any

import numpy as np

from unbend.arrays import Bools, Floats
from unbend.bases.quantiles import distinct
from unbend.display import page
from unbend.driver import outliers
from unbend.driver.family import Family
from unbend.driver.irls import Fit
from unbend.driver.penalised.regression import Regression
from unbend.driver.predictor import MEAN
from unbend.errors import counted, listed
from unbend.fitting.checks.holdout import SHOWN, HeldOut
from unbend.fitting.checks.scores import survival
from unbend.frames.frame import ModelFrame
from unbend.likelihoods.amounts import Amounts
from unbend.likelihoods.binary import Binary, trials
from unbend.likelihoods.binomial import Binomial
from unbend.likelihoods.categorical import Categorical
from unbend.likelihoods.censored import Censored
from unbend.likelihoods.continuous.family import Continuous
from unbend.likelihoods.hurdle import Hurdle
from unbend.likelihoods.ordinal import Ordinal
from unbend.predictive.scores import LEVEL
from unbend.tables.marks import BOUND

_FEWEST_EVENTS = 10  # the usual least for one coefficient (Peduzzi et al. 1996)
_FEW_ENDED = 0.1  # of the rows: with fewer, even the low end of an interval is hardly seen

AnyFit = Fit[Any, Regression]


@singledispatch
def cautions(family: Family, frame: ModelFrame, fit: AnyFit, held: HeldOut) -> Iterator[str]:
    yield from _shortfall(frame, held)


@cautions.register
def _of_measurements(
    family: Continuous, frame: ModelFrame, fit: AnyFit, held: HeldOut
) -> Iterator[str]:
    name, sample = frame.target.name, frame.sample
    far, outcome = fit.likelihood.outliers(fit), outliers.SET_ASIDE
    slips = outliers.lone(far, fit.solutions[MEAN].sample.z - fit.solutions[MEAN].fitted)
    if not family.request.heavy_tails or fit.eta[MEAN].design.drift:
        outcome = "That may have bent it."
    elif family.correction and family.correction.total is not None and slips.sum() < far.sum():
        far, outcome = (
            far & (far.sum() < outliers.MANY_FAR),
            "Such rows recur, so the means count them.",
        )
    if far.any():
        yield outliers.warning(
            name, sample.numbers[far].tolist(), frame.source.table.place, outcome
        )
    yield from [*_ties(name, *distinct(sample.y, sample.weights))] or _shortfall(frame, held)


@cautions.register
def _of_two_classes(family: Binary, frame: ModelFrame, fit: AnyFit, held: HeldOut) -> Iterator[str]:
    rows, fitted = frame.sample, fit.solutions[MEAN].fitted
    apart = fitted[rows.y < trials(rows)].max(initial=-np.inf) < fitted[rows.y > 0].min()
    if not isinstance(family, Binomial):
        yield from _of_classes(frame, fit, apart)
    elif rows.repeats @ rows.y < _FEWEST_EVENTS:
        yield from _few_events(frame, "above 0", rows.y > 0)
    else:
        yield from (
            [_separated(frame, fit)]
            if apart and not fit.eta[MEAN].design.drift
            else _shortfall(frame, held)
        )


@cautions.register
def _of_unordered(
    family: Categorical, frame: ModelFrame, fit: AnyFit, held: HeldOut
) -> Iterator[str]:
    likeliest = np.argmax([fit.solutions[part].fitted for part in family.parts], axis=0)
    yield from _of_classes(frame, fit, np.all(likeliest == frame.sample.y))


@cautions.register
def _of_ordered(family: Ordinal, frame: ModelFrame, fit: AnyFit, held: HeldOut) -> Iterator[str]:
    y = frame.sample.y
    in_order = y[np.argsort(fit.solutions[MEAN].fitted - 1e-9 * y)]
    yield from _of_classes(frame, fit, np.all(np.diff(in_order) >= 0))


@cautions.register
def _of_amounts(family: Amounts, frame: ModelFrame, fit: AnyFit, held: HeldOut) -> Iterator[str]:
    if few := [*_few_events(frame, "above 0", frame.sample.y > 0)]:
        yield from few
        return
    yield from _shortfall(frame, held)
    zero, actual = held.average(held.chances[:, 0]), held.average(held.y == 0)
    if abs(zero - actual) > 0.03 + 1 / np.sqrt(held.n_units) and not isinstance(family, Hurdle):
        yield (
            f"On held-out rows the model expects {frame.target.name!r} to be 0 in {zero:.0%}, and "
            f"it is in {actual:.0%}. Give family='hurdle', which has a part for the zeros."
        )


@cautions.register
def _of_bounds(family: Censored, frame: ModelFrame, fit: AnyFit, held: HeldOut) -> Iterator[str]:
    name, sample, curves = frame.target.name, frame.sample, survival(held)
    ended = sample.x[BOUND] <= 0 if family.lifetime else sample.x[BOUND] >= 0
    yield from _giveaways(frame)
    seen = "known to have ended" if family.lifetime else "over its limit"
    if few := [*_few_events(frame, seen, ended)]:
        yield from few
        return
    if (share := sample.mean(ended)) < _FEW_ENDED:
        yield (
            f"The target {name!r} is only a bound in {1 - share:.0%} of the rows, so its mean, "
            "its intervals and their coverage rest on the model's shape alone. Trust only its "
            "probabilities within the range that was seen."
        )
    # The ends of Kaplan and Meier's curve rest on few rows. The bar is Kolmogorov's at 1%.
    tenth = len(curves["at"]) // 10
    gap = np.abs(curves["predicted"] - curves["actual"])[tenth : -tenth or None].max()
    exact = held.n_units * held.average(held.sizes == 0)
    if exact and gap > 0.03 + 1.63 / np.sqrt(exact):
        yield (
            f"On held-out rows, the predicted share of {name!r} above a value is off by up to "
            f"{gap:.0%}, so the noise does not have the model's shape. Trust the order of the "
            "predictions more than their probabilities."
        )
    yield from _shortfall(frame, held)


def _shortfall(frame: ModelFrame, held: HeldOut) -> Iterator[str]:
    """Warn of coverage that is low by enough to matter, and past chance.

    The test is at the fit's own level, where more rows fall outside. The words are at a page's.
    """
    coverage, shown = held.average(held.covered), held.average(held.inside[:, SHOWN])
    low = coverage < LEVEL - 0.03 - 2 * np.sqrt(LEVEL * (1 - LEVEL) / held.n_units)
    if low and shown < page.LEVEL - 0.005:  # or it would print as the level itself
        yield (
            f"On held-out rows, the {page.LEVEL:.0%} intervals for {frame.target.name!r} held only "
            f"{shown:.0%}. Ask for a higher level, and look at the rows that fit worst."
        )


def _ties(name: str, values: Floats, mass: Floats) -> Iterator[str]:
    """Warn of an end other than 0 that holds five rows or more, and far more than its neighbour."""
    shares = mass / mass.sum()
    for end, beside, what, flag in [(0, 1, "floor", "below_limit"), (-1, -2, "cap", "event")]:
        piled = len(values) > 2 and shares[end] >= max(0.03, 3 * shares[beside])
        if piled and mass[end] >= 5 and (values[end] or end):
            yield (
                f"The target {name!r} is exactly {values[end]:g} in {shares[end]:.0%} of the "
                f"rows, which looks like a {what}. The model predicts the values as recorded. If "
                f"the true ones lie past it, mark those rows with `{flag}`."
            )


def _few_events(frame: ModelFrame, what: str, which: Bools) -> Iterator[str]:
    sample = frame.sample
    among = f" of the {len(sample):,} sampled" if len(sample) < frame.survey.n_rows else ""
    if (count := float(sample.repeats @ which)) < _FEWEST_EVENTS:
        yield (
            f"The target {frame.target.name!r} is {what} in only {counted(count, 'row')}{among}, "
            "which is too few to learn its causes or to check the model. Trust little but its "
            "overall rate."
        )


def _of_classes(frame: ModelFrame, fit: AnyFit, separated: Any) -> Iterator[str]:
    labels, sample = frame.target.labels, frame.sample
    counts = np.bincount(sample.y.astype(np.int64), sample.weights, len(labels))
    if rare := [labels[k] for k in np.argsort(counts, kind="stable") if counts[k] < _FEWEST_EVENTS]:
        (rarest,) = _few_events(frame, listed(rare[:1]), sample.y == counts.argmin())
        yield rarest + (f" So it is for {listed(rare[1:])}." if rare[1:] else "")
    elif separated and not fit.eta[fit.likelihood.parts[0]].design.drift:  # which may part them
        yield _separated(frame, fit)


def _separated(frame: ModelFrame, fit: AnyFit) -> str:
    effects = (effect for eta in fit.eta.values() for effect in eta.effects)
    leading = max(effects, key=lambda effect: effect.importance).term.name
    return (
        f"The columns, {leading!r} most of all, separate the classes of {frame.target.name!r} "
        "perfectly, so only the prior limits the effects. If a column gives the answer away, "
        "exclude it."
    )


def _giveaways(frame: ModelFrame) -> Iterator[str]:
    """Warn of a predictor that is the flag itself, as when `event` was worked out from it."""
    bound = frame.sample.x[BOUND] != 0
    for v in frame.variables if min(bound.sum(), (~bound).sum()) >= _FEWEST_EVENTS else ():
        x = frame.sample.x[v.name]
        if len(np.unique(x[bound])) == 1 and x[bound][0] not in x[~bound]:
            yield (
                f"Column {v.name!r} tells exactly which rows are censored, so it gives the answer "
                "away. Exclude it."
            )
