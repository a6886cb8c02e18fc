"""Coefficients that all the curves share.

The information is block diagonal, with a border for those. So each curve's own coordinates are
eliminated, a step is taken in the shared ones, and each curve then descends again by itself.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import fdtrc

from unbend.arrays import Floats, Ints
from unbend.fitting.many import separate
from unbend.fitting.many.state import Many, Parallelism
from unbend.solve.stacked import diagonal, dot, inverse, product, solved, times

_STEPS, _HALVINGS = 60, 12
_SETTLED = 1e-11  # of the deviance
_LONGEST = 1.0  # a step in the log of a coefficient


class Border(NamedTuple):
    own: Floats  # each curve's covariance, if the shared coordinates were known
    follows: Floats  # how its coordinates move with those
    information: Floats  # what it tells of those


def border(fit: Many) -> Border:
    information = fit.local.information
    own = inverse(information, fit.shared[:, None])
    follows = (np.eye(len(own))[..., None] - product(own, information))[:, fit.shared]
    return Border(own, follows, product(follows.swapaxes(0, 1), product(information, follows)))


def tied(apart: Many, curves: Ints) -> Many:
    """Fit these curves together, starting from what they say of the shared coordinates apart."""
    told = apart.fitted
    start = np.where(apart.coordinates.logged, 0, 1.0).clip(*apart.coordinates.ends)
    if len(told):
        information = apart.local.information[..., told]
        variances = diagonal(inverse(information))
        # A curve that hardly bends is sure of a level, but not of which coefficient gives it.
        loose = np.where(variances > 0, variances, np.inf)[~apart.coordinates.linear]
        weights = (
            1
            / (1 + loose.max(axis=0, initial=0))
            / np.where(variances > 0, variances, np.inf) ** 0.5
        )
        start = np.array([*map(_median, apart.points[:, told], weights)])
    points = np.where(apart.shared[:, None] | np.isnan(apart.points), start[:, None], apart.points)
    fit = replace(apart, points=np.full(points.shape, np.nan)).with_points(
        curves, points[:, curves]
    )
    for _ in range(2):  # once the shared ones have moved, another valley may be the deepest
        fit = settled(separate.searched(fit, fit.fitted, fit.shared, keep=True))
    return fit


@np.errstate(all="ignore")
def settled(fit: Many) -> Many:
    """Take Gauss and Newton's steps in the shared coordinates, halving any that does not help."""
    if not len(fit.fitted):
        return fit
    fit, space, shared = separate.moved(fit, fit.shared), fit.coordinates, fit.shared
    for _ in range(_STEPS):
        _, follows, information = border(fit)
        score = times(follows.swapaxes(0, 1), fit.local.score).sum(axis=1)
        square, at = information.sum(axis=2), fit.points[shared, fit.fitted[0]]
        low, high = space.ends[:, shared] - at
        step = solved(square, score[:, None])[:, 0]
        if (stopped := (step < low) | (step > high)).any():
            fixed = step.clip(low, high) * stopped
            step = (fixed + solved(square, (score - square @ fixed)[:, None], stopped)[:, 0]).clip(
                low, high
            )
        step /= np.max(np.abs(step) * space.logged[shared] / _LONGEST, initial=1)
        deviance = fit.local.deviance.sum()
        if not dot(step, score) > _SETTLED * (deviance if fit.is_gaussian else fit.counts.sum()):
            break
        moves = times(follows, step[:, None])
        moves[~shared] *= (
            np.abs(moves * ~space.linear[:, None]).max(axis=0) < 3
        )  # a loose curve waits
        for share in 0.5 ** np.arange(_HALVINGS):
            points = (fit.points + share * moves).clip(*space.ends[..., None])
            trial = separate.moved(replace(fit, points=points), shared)
            if trial.local.deviance.sum() < deviance:
                break
        else:
            break
        fit = trial
    return fit


def parallelism(fit: Many, apart: Many) -> Parallelism | None:
    """Return the F test of the extra squares, or the likelihood ratio's if the noise is known."""
    both = np.intersect1d(fit.fitted, apart.fitted)
    starts = replace(fit, points=np.full(fit.points.shape, np.nan)).with_points(
        both, apart.points[:, both]
    )
    free = np.minimum(separate.moved(starts).local.deviance, separate.moved(fit).local.deviance)[
        both
    ]
    dof, left = (
        float(fit.shared.sum() * (len(both) - 1)),
        float(np.sum(fit.counts[both] - len(fit.points))),
    )
    if dof < 1 or (left < 1 and np.isfinite(fit.dof).any()):
        return None
    statistic = max(float(np.sum(fit.local.deviance[both] - free)) / dof, 0)
    if np.isinf(fit.dof).all():
        left = np.inf
    elif fit.is_gaussian:
        statistic /= max(free.sum() / left, 1e-300)
    return Parallelism(statistic, dof, left, float(fdtrc(dof, min(left, 1e9), statistic)))


def _median(values: Floats, weights: Floats) -> float:
    order = np.argsort(values)
    mass = np.cumsum(weights[order] + 1e-300)
    return float(values[order][np.searchsorted(mass, mass[-1] / 2)])
