"""The held-out scores that only some kinds of target have."""

from functools import singledispatch

import numpy as np

from unbend.arrays import Bools, Floats, Record
from unbend.driver.family import Family
from unbend.fitting.checks.holdout import HeldOut
from unbend.likelihoods.amounts import Amounts
from unbend.likelihoods.binary import Binary
from unbend.likelihoods.categorical import Categorical
from unbend.likelihoods.censored import Censored
from unbend.likelihoods.ordinal import Ordinal
from unbend.predictive.skewed import SHARES

_BINS = 10  # as in Hosmer and Lemeshow's table
_PAIRED = 3000  # rows, whose pairs tell the concordance to about 0.005


@singledispatch
def scores(family: Family, held: HeldOut) -> Record:
    return {}


@scores.register
def _of_trials(family: Binary, held: HeldOut) -> Record:
    (q, p), yes = held.chances.T, held.repeats * held.y
    no, total = held.repeats * held.sizes - yes, held.repeats @ held.sizes
    return {
        "log_loss": -float(yes @ np.log(p.clip(1e-300)) + no @ np.log(q.clip(1e-300))) / total,
        "brier": float(yes @ q**2 + no @ p**2) / total,
        "auc": auc(p, yes, no),
        "share": float(yes.sum() / total),
        "reliability": _reliability(p, yes, yes + no, yes + no),
    }


@scores.register
def _of_classes(family: Categorical | Ordinal, held: HeldOut) -> Record:
    """The AUC is the mean of each class's against the rest."""
    p, repeats = held.chances, held.repeats[:, None]
    hits = held.y[:, None] == np.arange(p.shape[1])
    yes, count = repeats * hits, np.broadcast_to(repeats, p.shape)
    areas = [*map(auc, p.T, yes.T, (count - yes).T)]
    return {
        "log_loss": -held.average(held.log_density),
        "brier": held.average(np.sum((p - hits) ** 2, axis=1)),
        "auc": float(np.nanmean(areas)) if np.isfinite(areas).any() else np.nan,
        "share": yes.sum(axis=0) / yes.sum(),
        # Most classes are unlikely in most rows, so each bin holds as many expected events.
        "reliability": _reliability(p.ravel(), yes.ravel(), count.ravel(), (count * p).ravel()),
        "accuracy": held.average(p.argmax(axis=1) == held.y),
    }


@scores.register
def _of_amounts(family: Amounts, held: HeldOut) -> Record:
    repeats, zero = held.repeats, held.chances[:, 0]
    n, predicted, actual = _by_tenths(held.mean, repeats, repeats, *repeats * [held.mean, held.y])
    return {
        "log_loss": -held.average(held.log_density),
        "zeros": {"predicted": held.average(zero), "actual": held.average(held.y == 0)},
        "total": {"predicted": float(predicted.sum()), "actual": float(actual.sum())},
        "reliability": _reliability(zero, repeats * (held.y == 0), repeats, repeats),
        "means": {"predicted": predicted / n, "actual": actual / n, "n": n},
    }


@scores.register
def _of_bounds(family: Censored, held: HeldOut) -> Record:
    return {
        "concordance": concordance(held.y, held.sizes, held.repeats, held.median),
        "censored": held.average(held.sizes != 0),
        "survival": survival(held),
    }


def auc(p: Floats, yes: Floats, no: Floats) -> float:
    """Return how often an event has a higher p than a non-event. `yes` and `no` count them."""
    rank = np.unique(p, return_inverse=True)[1]
    hits, misses = np.bincount(rank, yes), np.bincount(rank, no)
    return float(hits @ (np.cumsum(misses) - misses / 2) / (yes.sum() * no.sum() or np.nan))


def kaplan_meier(y: Floats, censored: Bools, repeats: Floats, at: Floats) -> Floats:
    """Return P(Y > at), where the censored rows are known only to lie above their y."""
    values, which = np.unique(y, return_inverse=True)
    risk = np.cumsum(np.bincount(which, repeats)[::-1])[::-1]
    surviving = np.cumprod(1 - np.bincount(which, repeats * ~censored) / risk)
    return np.asarray(np.r_[1, surviving][np.searchsorted(values, at, "right")])


def concordance(y: Floats, sides: Floats, repeats: Floats, predicted: Floats) -> float:
    """Return Harrell's: among the pairs whose order is known, the share that are put in order."""
    step = -(-len(y) // _PAIRED)
    y, sides, repeats, predicted = y[::step], sides[::step], repeats[::step], predicted[::step]
    before = (y[:, None] < y) | ((y[:, None] == y) & (sides[:, None] < sides))
    known = before & (sides <= 0)[:, None] & (sides >= 0)
    right = known * (np.sign(predicted - predicted[:, None]) + 1) / 2
    return float(repeats @ right @ repeats / (repeats @ known @ repeats or np.nan))


def survival(held: HeldOut) -> Record:
    """Return the share of rows above each value, as predicted and by Kaplan and Meier."""
    sides, y, repeats = held.sizes, held.y, held.repeats
    at = np.unique(np.quantile(y, np.linspace(0.01, 0.99, 50), method="lower"))
    if sides @ repeats >= 0:
        actual = kaplan_meier(y, sides > 0, repeats, at)
    else:  # the same, from the top down
        actual = 1 - kaplan_meier(-y, sides < 0, repeats, np.nextafter(-at, -np.inf))
    passed = np.searchsorted(at, held.chances.ravel())
    mass = np.bincount(passed, repeats.repeat(len(SHARES)), len(at) + 1)
    return {"at": at, "predicted": 1 - np.cumsum(mass)[:-1] / mass.sum(), "actual": actual}


def _by_tenths(by: Floats, mass: Floats, *columns: Floats) -> list[Floats]:
    """Sum each column in ten runs of `by` that have about equal mass. Ties stay together."""
    rank = np.unique(by, return_inverse=True)[1]
    tied = np.bincount(rank, mass)
    bins = (_BINS * (np.cumsum(tied) - tied / 2) / tied.sum()).astype(np.int64).clip(max=_BINS - 1)
    return [np.bincount(bins[rank], column)[np.unique(bins)] for column in columns]


def _reliability(p: Floats, yes: Floats, count: Floats, mass: Floats) -> Record:
    n, expected, actual = _by_tenths(p, mass, count, p * count, yes)
    used = n > 0
    return {"predicted": expected[used] / n[used], "actual": actual[used] / n[used], "n": n[used]}
