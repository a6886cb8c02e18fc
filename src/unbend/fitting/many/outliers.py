"""The rule for outliers, on many curves at once. The noise is what all the curves show."""

from dataclasses import replace

import numpy as np
from scipy.special import chdtri, stdtr

from unbend.arrays import Bools, Floats, Ints
from unbend.driver.outliers import CHANCE, GAP
from unbend.fitting.many import population, separate
from unbend.fitting.many.state import Many
from unbend.solve.moderation import moderated
from unbend.solve.stacked import dot, inverse, times
from unbend.tables.observation import CURVE

_SUSPECT = 0.01  # the chance at which a curve is fitted again without its worst rows
_TRIED = 3  # rows of such a curve, each left out in turn


def outlying(fit: Many, among: Ints) -> Bools:
    """Return each curve's worst row, where a fit without it misses it by more than chance would."""
    far, size = np.zeros(len(fit.rows), bool), 0 if fit.population else len(fit.points)
    dof, rss = fit.counts - size, fit.local.deviance * fit.variance
    able = fit.fitted[dof[fit.fitted] >= 3]
    if not len(able):
        return far
    usual = np.median(
        rss[able] / chdtri(float(np.median(dof[able])), 0.5) * np.median(dof[able]) / dof[able]
    )
    suspects = (_suspects(fit, block, usual) for block in fit.blocks(np.intersect1d(able, among)))
    curves, rows = np.hstack([np.zeros((2, 0), np.int64), *suspects])
    if not len(curves):
        return far
    trials = _without_each(fit, curves, rows)
    costs = (_deviances(fit, curves) - _deviances(trials, np.arange(len(rows)))) * trials.variance
    order = np.lexsort((-np.nan_to_num(costs, nan=0, neginf=0), curves))
    best = order[np.unique(curves[order], return_index=True)[1]]
    curves, rows, costs = curves[best], rows[best], costs[best]
    variance, dofs = fit.variance, fit.dof
    if fit.settings.relative and not fit.population:
        rss[curves], dof[curves] = (
            trials.local.deviance[best] * trials.variance[best],
            dof[curves] - 1,
        )
        variance, dofs = variance.copy(), dofs.copy()
        variance[fit.fitted], dofs[fit.fitted] = moderated(rss[fit.fitted], dof[fit.fitted])
    variance = np.maximum(variance[curves], 1e-14 * fit.rows.y[rows] ** 2 * fit.precision[rows])
    sizes = np.sqrt(costs.clip(0) / variance)
    squares = (trials.rows.y - trials.mean(trials.x, trials.curve_of)) ** 2 * trials.precision
    next_in = np.sqrt(np.maximum.reduceat(squares, trials.firsts[:-1])[best] / variance)
    # A population is one model, so its chance is for the whole table, and not for each curve.
    counts = fit.counts.sum() if fit.population else fit.counts[curves]
    unlikely = 2 * stdtr(dofs[curves], -sizes) * counts < CHANCE
    far[rows[unlikely & (sizes > GAP * next_in)]] = True
    return far


@np.errstate(all="ignore")
def _suspects(fit: Many, curves: Ints, usual: float) -> Ints:
    """Return the curves that have a large error, or fit badly, each with its worst few rows."""
    batch, points = fit.batch(curves), fit.points[:, curves]
    mean, each = fit.coordinates.at(batch.x, points)
    errors, information = (batch.y - mean) * batch.roots, fit.local.information[..., curves]
    if fit.population:
        information = information + population.prior(fit, curves).precision
    held = ~fit.population.varying[:, None] if fit.population else None
    slopes = np.nan_to_num([slope * batch.roots for slope in each], posinf=0, neginf=0)
    left = 1 - dot(slopes, times(inverse(information, held)[:, :, None], slopes))
    places, real = fit.places(curves)
    squares = errors**2 / left.clip(0.02) * (fit.rows.repeats[places] < 2)
    squares *= fit.variance[curves] / np.minimum(fit.variance[curves], 2 * usual)
    bar = chdtri(1, _SUSPECT / len(squares))
    (some,) = np.nonzero(squares.max(axis=0) > bar)
    worst = np.argsort(-squares[:, some], axis=0)[:_TRIED]
    return np.array([curves[some] + 0 * worst, places[worst, some]])[:, real[worst, some]]


def _without_each(fit: Many, curves: Ints, rows: Ints) -> Many:
    """Return a curve for each of these rows: its own, fitted again without it."""
    sizes = np.diff(fit.firsts)[curves]
    trial = np.repeat(np.arange(len(rows)), sizes)
    places = np.arange(len(trial)) + np.repeat(fit.firsts[curves] - np.cumsum(sizes) + sizes, sizes)
    trial, places = trial[places != rows[trial]], places[places != rows[trial]]
    kept = fit.rows.take(places)
    trials = replace(
        fit,
        rows=replace(kept, x={**kept.x, CURVE: trial + 0.0}),
        precision=fit.precision[places],
        points=fit.points[:, curves],
        variance=fit.variance[curves],
    )
    if fit.population:
        levels = fit.population.levels[curves]
        return population.at_modes(
            replace(trials, population=fit.population._replace(levels=levels))
        )
    return separate.searched(trials, np.arange(len(rows)), np.zeros(len(fit.points), bool), True)


def _deviances(fit: Many, curves: Ints) -> Floats:
    deviances = fit.local.deviance[curves]
    if not fit.population:
        return deviances
    centre, precision, _ = population.prior(fit, curves)
    offset = fit.points[:, curves] - centre
    return deviances + dot(offset, times(precision, offset))
