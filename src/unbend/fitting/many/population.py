"""Subjects drawn from a population, by Lindstrom and Bates's (1990) method.

Each subject descends to its mode, under the population as its prior. The law is linearised there,
which gives a linear mixed model, whose fit moves the population. The two steps take turns.
"""

from dataclasses import replace

import numpy as np

from unbend.arrays import Bools, Floats, Ints
from unbend.errors import InputError
from unbend.fitting.many.state import Many, Population
from unbend.laws.batch import Prior
from unbend.laws.descent import descended
from unbend.laws.search import best_fit, spread_rows, squares_of
from unbend.solve.stacked import dot, times
from unbend.solve.subjects import Subjects, inverted

_TURNS = 60
_SEARCHED = 200  # rows, which are enough to start from
_SETTLED = 3e-3  # in standard errors
_ROUGHLY = 0.2  # which is enough to choose by
_LONGEST = 1.0  # a step in a nonlinear coordinate, over its size


def started(fit: Many, levels: Ints, subjects: Ints) -> Many:
    """Give every subject the one curve that best fits all the rows."""
    some = spread_rows(fit.x[fit.span.along], _SEARCHED)
    law, rows = fit.law, fit.rows.take(some)
    working = fit.family.working_of_means(rows, fit.family.initial_means(rows))
    coef = best_fit(
        squares_of(law, fit.x[:, some], working.z, np.sqrt(rows.repeats * working.precision))
    )
    if coef is None:
        raise InputError(
            f"No coefficients were found that make {law.text!r} finite in every row. Look for a "
            "log or a power of a negative number, or a division by 0. Leave such rows out."
        )
    # A rate or a scale varies by a factor, and keeps its sign.
    positive = (law.ends[0] >= 0) & (coef > 0)
    logged = positive | (law.factors & ~law.linear(law.free) & (coef != 0))
    space = fit.coordinates.about(coef, logged[law.free])
    typical = np.repeat(space.of(coef[:, None]), levels.max() + 1, axis=1)
    population = Population(typical, np.zeros((len(typical),) * 2), levels, subjects)
    return chosen(replace(fit, coordinates=space, points=typical[:, levels], population=population))


def chosen(fit: Many) -> Many:
    """Fit with every coefficient varying, and then with those that the evidence keeps.

    The choice is made again whenever the noise changes, since a wrong noise hides variation.
    """
    may_vary = np.ones(len(fit.points), bool) if fit.request.by else ~fit.shared
    fit = _settled(fit, may_vary, False, _ROUGHLY)
    varying = _linearised(fit).chosen(may_vary, _covariance(fit))
    fit = fit if np.array_equal(varying, may_vary) else _settled(fit, varying, False, _ROUGHLY)
    return _settled(fit, varying, _linearised(fit).are_correlated(varying, _covariance(fit)))


def places(fit: Many) -> Ints:
    """Return the place of each level's coordinates among all the typical ones."""
    assert fit.population
    size, count = fit.population.typical.shape
    codes = np.arange(count)[:, None] * size * ~fit.shared + np.arange(size)
    return np.unique(codes, return_inverse=True)[1].reshape(codes.shape)


def prior(fit: Many, curves: Ints) -> Prior:
    assert fit.population
    typical, covariance, levels, _ = fit.population
    varying, precision = (
        np.ix_(*[fit.population.varying] * 2),
        np.zeros((*covariance.shape, len(curves))),
    )
    precision[varying] = inverted(covariance[varying])[..., None]
    return Prior(typical[:, levels[curves]], precision, np.zeros(precision.shape[1:]))


def _covariance(fit: Many) -> Floats:
    """The weights already hold the last σ², so Ψ is a good start for the next fit as it stands."""
    assert fit.population
    return fit.population.covariance


def _linearised(fit: Many) -> Subjects:
    assert fit.population
    (_, deviance, score, information), levels = fit.local, fit.population.levels
    offset = fit.points - fit.population.typical[:, levels]
    back = times(information, offset)
    count = float(fit.counts.sum()) if fit.is_gaussian and fit.settings.relative else None
    deviance = deviance + dot(offset, 2 * score + back)
    return Subjects(
        information.transpose(2, 0, 1), (score + back).T, deviance, places(fit)[levels], count
    )


@np.errstate(all="ignore")
def _settled(fit: Many, varying: Bools, correlated: bool, tolerance: float = _SETTLED) -> Many:
    space, share, last = fit.coordinates, 1.0, np.inf
    for _ in range(_TURNS):
        assert fit.population
        before, start = fit.population, _covariance(fit)
        estimate = _linearised(fit).best(
            varying, correlated, start if start.any() else None, tolerance
        )
        shift = estimate.shift[places(fit)].T
        sizes = np.where(space.logged[:, None], 1, np.maximum(np.abs(before.typical), 1))
        step = share / np.max(
            np.abs(shift) * ~space.linear[:, None] / (_LONGEST * sizes), initial=1
        )
        covariance = estimate.covariance * estimate.variance
        if share < 1:
            covariance = share * covariance + (1 - share) * before.covariance * np.outer(
                varying, varying
            )
        while True:
            typical = (before.typical + step * shift).clip(*space.ends[..., None])
            population = before._replace(typical=typical, covariance=covariance)
            after = at_modes(
                replace(fit, population=population, variance=fit.variance * estimate.variance)
            )
            if np.isfinite(after.local.deviance).all() or (step := step / 4) < 1e-6:
                break
        if not np.isfinite(after.local.deviance).all():
            break
        change = after.points - fit.points
        moved = np.sqrt(dot(change, times(after.local.information, change)).mean())
        fit, share, last = after, share / 2 if moved > 0.9 * last and moved < 3 else share, moved
        if moved < tolerance:
            break
    return fit


def at_modes(fit: Many) -> Many:
    assert fit.population
    held, points = ~fit.population.varying, fit.points.copy()
    points[held] = fit.population.typical[held][:, fit.population.levels]
    for curves in fit.blocks(np.arange(fit.n_curves)):
        batch = replace(fit.batch(curves), prior=(known := prior(fit, curves)))
        own, usual = (batch.local(start) for start in (points[:, curves], known.centre))
        start = np.where(own.deviance < usual.deviance, own.points, usual.points)
        points[:, curves] = descended(batch, start, 30, 1e-9, held).points
    return replace(fit, points=points)
