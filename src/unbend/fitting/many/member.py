"""One of many curves as a curve of its own, which remembers what it learned from the others."""

from dataclasses import replace

import numpy as np

from unbend.arrays import Floats
from unbend.bases.polynomial import Polynomial
from unbend.driver.nonlinear import Borrowed, LawPosterior, Profiles, Tangent
from unbend.fitting.curves.state import CurveState, Kept
from unbend.fitting.many.posterior import Posterior
from unbend.solve.stacked import RIDGE
from unbend.tables.observation import CURVE


def member(posterior: Posterior, unit: int, interval: Floats) -> CurveState:
    """A typical curve has the rows of all its subjects."""
    fit, space, units = posterior.fit, posterior.fit.coordinates, np.array([unit])
    curves = units
    if unit >= fit.n_curves:
        assert fit.population
        curves = np.flatnonzero(fit.population.levels == unit - fit.n_curves)
    which = np.concatenate([np.arange(*fit.firsts[k : k + 2]) for k in curves])
    rows, point = fit.rows.take(which), posterior.points[:, units]
    rows = replace(rows, x={name: x for name, x in rows.x.items() if name != CURVE})
    coef, variance = space.coef(point)[:, 0], float(posterior.variance[unit])
    covariance, root = posterior.covariance[..., unit], np.zeros((len(coef), len(point)))
    root[fit.law.free] = space.slopes(point) * roots(covariance) / np.sqrt(variance)
    tangled, borrowed = np.zeros(len(coef), bool), None
    if (prior := (fits := posterior.fits(units)).batch.prior) is not None:
        borrowed = Borrowed(
            space, prior.precision[..., 0], prior.pull[:, 0], bool(fit.population), fits.between
        )
    if not fit.population:
        inflation = np.diag(covariance) * np.diag(fit.local.information[..., unit])
        tangled[fit.law.free] = (inflation > 0.01 / RIDGE) | (np.diag(covariance) <= 0)
    squares = float(fit.local.deviance[curves] @ fit.variance[curves]) if fit.is_gaussian else 0.0
    edf = np.sum(fit.local.information[..., curves[0]] * posterior.covariance[..., curves[0]])
    law = LawPosterior(
        *(
            0 * coef,
            root,
            squares,
            float(np.clip(edf, 0, len(point))),
            0.0,
            variance,
            float(posterior.dof[unit]),
        ),
        basis=Tangent(fit.law, coef),
        origin=0.0,
        coef=coef,
        by_degree=np.zeros(0),
        tangled=tangled,
        limits=Profiles(
            np.where(np.isnan(interval), fit.law.ends, interval), np.zeros((0, len(coef)))
        ),
        borrowed=borrowed,
    )
    learned = Kept(rows, Polynomial(0, True), fit.law, fit.family, None, fit.precision[which])
    state = CurveState(fit.features, fit.settings, learned, robust=fit.request.robust)
    state.n_outliers = int(np.isin(fit.outlying_curves, curves).sum())
    return state.with_posterior(law)


def roots(covariance: Floats) -> Floats:
    """Return R, for which RRᵀ is the covariance. Any leading axes run over several."""
    sds = np.sqrt(np.einsum("...ii->...i", covariance).clip(1e-300))
    values, axes = np.linalg.eigh(np.nan_to_num(covariance / sds[..., None] / sds[..., None, :]))
    return np.asarray(sds[..., None] * axes * np.sqrt(values.clip(0))[..., None, :])
