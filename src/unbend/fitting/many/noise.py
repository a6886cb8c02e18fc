"""The noise of many curves: each one's variance, and the family's parameters, which they share."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from unbend.arrays import Floats
from unbend.driver.predictor import Working
from unbend.errors import InputError
from unbend.fitting.curves import feet
from unbend.fitting.curves.state import NO_RESIDUAL
from unbend.fitting.many.posterior import Posterior
from unbend.fitting.many.predictor import ManyPredictor
from unbend.fitting.many.state import Many
from unbend.likelihoods.gaussian import Gaussian
from unbend.solve.moderation import moderated
from unbend.tables.observation import SIGMA_X

_ROWS = 2048  # which tell a family's parameters to a few percent
_ROUNDING = 1e-11  # of the target's size: the least noise at which a profile still has digits


@dataclass(frozen=True)
class _Solution:
    """What a family reads of a fit, to estimate its parameters."""

    eta: ManyPredictor
    sample: Working
    fitted: Floats
    leverage: Floats

    def penalty(self, eta: Any) -> float:
        return 0.0


def with_variances(fit: Many, together: bool) -> Many:
    """Estimate each curve's variance. They are `together` once they share their coefficients."""
    if not len(fit.fitted):
        return fit
    size, shared = len(fit.points), fit.shared.sum() * together
    spent = np.zeros(fit.n_curves)
    spent[fit.fitted] = size - shared + shared / len(fit.fitted)
    if fit.population:  # as in nlme, a subject spends one
        spent[:] = 1 + (size - 1) * fit.population.typical.shape[1] / fit.n_curves
    dof = (fit.counts - spent)[fit.fitted]
    rows = (
        fit.rows
        if len(fit.fitted) == fit.n_curves
        else fit.rows.take(np.isin(fit.curve_of, fit.fitted))
    )
    total = max(fit.family.noise_dof(rows, float(spent.sum())), 0.5)
    variance, dofs = fit.variance.copy(), np.full(fit.n_curves, total)
    if fit.is_gaussian and fit.settings.relative and not fit.population:
        if not np.any(dof > 0.5):
            if together or not fit.shared.any():
                raise InputError(NO_RESIDUAL)
            return fit
        rss = (fit.local.deviance * fit.variance)[fit.fitted]
        if fit.shared.any() and fit.request.spread is False:  # plain least squares has one noise
            variance[:] = rss.sum() / dof.sum()
        else:
            variance[fit.fitted], own = moderated(rss, dof)
            dofs[fit.fitted] = np.minimum(own, total)
        sizes = np.bincount(fit.curve_of, fit.rows.y**2 * fit.precision, fit.n_curves)
        least = _ROUNDING**2 * sizes / fit.counts.clip(1e-9)
        variance = np.fmax(variance, np.where(least > 0, least, np.median(least) or 1e-200))
    return replace(fit, variance=variance, dof=dofs)


def reweighted(fit: Many) -> tuple[Many, bool]:
    """Estimate the family's parameters, or find the rows' feet, and say whether anything moved."""
    if not len(fit.fitted):
        return fit, False
    if SIGMA_X in fit.rows.x:
        dispersion = fit.variance[fit.curve_of]
        rows = feet.moved(fit.rows, fit.features, lambda x: fit.mean([x], fit.curve_of), dispersion)
        return _weighted(replace(fit, rows=rows)), not feet.have_settled(fit.rows, rows, 1e-3)
    if isinstance(fit.family, Gaussian) and fit.family.learns_spread is False:
        return fit, False
    family, moved = fit.family.estimated(_solution(fit))  # type: ignore[arg-type]
    return (_weighted(replace(fit, family=family)) if moved else fit), moved > 0.05


def _weighted(fit: Many) -> Many:
    if not isinstance(fit.family, Gaussian):
        return fit
    means = np.nan_to_num(fit.mean(fit.x, fit.curve_of))
    return replace(fit, precision=np.nan_to_num(fit.family.sd(means, fit.rows.x), nan=1) ** -2.0)


def _solution(fit: Many) -> _Solution:
    """Take some whole curves, with their errors on one scale, so that only the pattern tells."""
    step = -(-len(fit.rows) // _ROWS)
    some = np.flatnonzero(
        np.isin(fit.curve_of, fit.fitted[:: min(step, len(fit.fitted) // 8 or 1)])
    )
    rows, eta = fit.rows.take(some), ManyPredictor(Posterior.of(fit))
    variance, precision = fit.variance[fit.curve_of[some]], fit.precision[some]
    mean, error = eta.on_own_scale(rows.x)
    if fit.is_gaussian:
        rows = replace(rows, y=mean + (rows.y - mean) * np.sqrt(eta.dispersion / variance))
    leverage = (error * precision / eta.forecast(rows.x).noise / eta.dispersion).clip(0, 1)
    return _Solution(eta, Working(rows, rows.y, precision), mean, leverage)
