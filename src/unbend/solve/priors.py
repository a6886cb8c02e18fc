"""The three meanings of `alpha`: each gives a posterior, the noise and the log evidence."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import lgamma
from typing import Any

import numpy as np
from scipy.linalg import solve_triangular

from unbend.arrays import Floats, Ints
from unbend.bases.arrowhead import Arrowhead
from unbend.solve import evidence
from unbend.solve.posterior import Posterior, first_undetermined, keeping, posterior
from unbend.solve.ridge import Centred
from unbend.solve.scalar import peak, root
from unbend.solve.student import critical_value

_LOG_2PI = float(np.log(2 * np.pi))
SLACK = 1e-9  # rows: a count that is a sum of weights may be off by rounding
_LEAST_SHRINKAGE = 1e-22  # λ, as a share of the largest eigenvalue: it bounds an exact fit
_DOF_KEPT = 5.0  # for the noise, where features could fit every row; more would shrink real effects


@dataclass(frozen=True)
class FactoredData:
    """A factor of `count` rows. With `known_noise`, their noise has variance 1."""

    upper: Floats
    count: float
    intercept: bool
    known_noise: bool
    floor: float  # the variance that rounding alone gives the target

    def keeping(self, features: Ints) -> "FactoredData":
        return replace(self, upper=keeping(self.upper, features))


def least_squares(data: FactoredData) -> Posterior:
    fit = posterior(data.upper, data.upper[:0])
    return _with_noise(data, fit, len(fit.mean))


def nested(data: FactoredData, most: int) -> Iterator[Posterior]:
    """Yield least squares on the first feature, the first two, and so on, from one inverse."""
    upper, lost = data.upper, first_undetermined(data.upper)
    most = most if lost is None else min(most, lost)
    inverse = solve_triangular(upper[:most, :most], np.eye(most), check_finite=False)
    log_dets = 2 * np.log(np.abs(upper.diagonal()[:most])).cumsum()
    for size, log_det in enumerate(log_dets.tolist(), 1):
        root, rss = inverse[:size, :size], float(upper[size:, -1] @ upper[size:, -1])
        fit = Posterior(root @ upper[:size, -1], root, rss, size, misfit=rss, log_det=log_det)
        yield _with_noise(data, fit, size)


def _with_noise(data: FactoredData, fit: Posterior, edf: float) -> Posterior:
    """Estimate an unknown noise variance as RSS / (n - edf), on n - edf degrees of freedom."""
    if data.known_noise:
        return fit
    if (dof := data.count - edf) <= SLACK:
        return replace(fit, variance=np.nan, dof=0.0)
    return replace(fit, variance=max(fit.residual / dof, data.floor), dof=dof)


def given_prior(data: FactoredData, alpha: float, rows: Floats) -> Posterior:
    """Fit under the prior Pv - p ~ N(0, 1/α), where `rows` is [P p] and P is triangular.

    An unknown noise variance is chosen by the evidence.
    """
    log_prior = float(np.sum(np.log(alpha) + 2 * np.log(np.abs(np.diag(rows)))))

    def at(log_variance: float) -> tuple[float, Posterior]:
        fit = posterior(data.upper, rows * np.sqrt(alpha) * np.exp(log_variance / 2))
        cost = data.count * _LOG_2PI + (data.count - len(rows)) * log_variance
        return (log_prior - fit.log_det - fit.misfit / np.exp(log_variance) - cost) / 2, fit

    def slope(log_variance: float) -> float:
        fit = at(log_variance)[1]
        return float(fit.residual / np.exp(log_variance) - (data.count - fit.edf))

    best = 0.0
    if not data.known_noise:
        least = max(data.upper[-1, -1] ** 2 / data.count / 2, data.floor)
        # No noise can be larger than the scatter about the prior's own mean.
        about_prior = data.upper @ np.r_[np.linalg.solve(rows[:, :-1], rows[:, -1]), -1]
        most = max(2 * about_prior @ about_prior / data.count, 2 * least)
        grid = np.linspace(np.log(least), np.log(most), 16)  # few, since each costs a QR
        best = peak([at(v)[0] for v in grid], slope, grid)
    log_evidence, fit = at(best)
    dof = np.inf if data.known_noise else max(data.count - fit.edf, 0.0)
    variance = float(np.exp(best)) if dof > 1e-6 else np.nan  # less is an exact fit, to rounding
    return replace(fit, alpha=alpha, variance=variance, dof=dof, log_evidence=log_evidence)


def by_evidence(data: FactoredData, blocks: Ints | None = None) -> Posterior:
    """Fit with a flat prior on the intercept, and one tuned precision on standardised features.

    With `blocks`, the features keep their scale and each block has its own precision.
    """
    first, upper = int(data.intercept), data.upper
    centred, count = upper[first:, first:], data.count - first
    if blocks is None:
        # Rows of small sigma weigh more, but the scale of the weights is not the features'.
        mass = upper[0, 0] ** 2 if first else data.count
        sds = np.linalg.norm(centred[:, :-1], axis=0).clip(1e-150) / np.sqrt(mass)  # never 0
        shrinkage = _shrinkage(data, centred / np.r_[sds, 1], count) if len(sds) else np.nan
        roots = np.sqrt(shrinkage) * sds
    else:
        by_block = _block_shrinkage(data, centred, blocks)
        shrinkage, roots = by_block[-1], np.sqrt(np.repeat(by_block, blocks))
    fit = posterior(upper, roots[:, None] * np.eye(len(roots), upper.shape[1], first))
    fit = _with_noise(data, fit, fit.edf)
    occam = float(np.log(roots).sum()) - fit.log_det / 2
    log_evidence = occam + float(_fit_term(data, fit.misfit, count))
    return replace(fit, alpha=float(shrinkage) / fit.variance, log_evidence=log_evidence)


def limited(data: FactoredData, ridge: Posterior) -> Posterior:
    """Refit `by_evidence`'s ridge so that no strong coefficient is shrunk toward its weak fellows.

    A coefficient whose least-squares estimate is b ± s gets a prior variance of at least b² - 4s².
    Its errors are those of least squares, and the shrinkage is one more (Efron and Morris 1971).
    """
    first, upper = int(data.intercept), data.upper
    mass = upper[0, 0] ** 2 if first else data.count
    sds = np.linalg.norm(upper[first:, first:-1], axis=0).clip(1e-150) / np.sqrt(mass)
    if not len(sds) or np.isnan(ridge.variance):
        return ridge
    # Levels that add up to the intercept leave some directions to the prior.
    _, singular, axes = np.linalg.svd(upper[first:-1, first:-1] / sds)
    shrinkage, lost = ridge.alpha * ridge.variance, axes[singular <= 1e-8 * singular[0]]
    held = np.pad(np.sqrt(shrinkage) * lost * sds, [(0, 0), (first, 1)])
    rank = len(sds) + first - len(lost)
    if not data.known_noise and data.count - rank < _DOF_KEPT:
        return ridge
    plain = _with_noise(data, posterior(upper, held), rank)
    if plain.residual < 1e-20 * np.sum(upper[:, -1] ** 2):  # an exact fit is not shrunk
        return ridge
    squares = plain.mean**2 / plain.variance - 4 * np.sum(plain.root**2, axis=1)
    roots = np.maximum(1 / (shrinkage * sds**2), squares[first:]) ** -0.5
    fit = posterior(upper, roots[:, None] * np.eye(len(roots), upper.shape[1], first))
    fit = _with_noise(data, fit, fit.edf)
    fewer_dof = critical_value(0.95, plain.dof) / critical_value(0.95, fit.dof)
    wide = np.column_stack([fewer_dof * plain.variance**0.5 * plain.root, fit.mean - plain.mean])
    wide_root = wide / np.sqrt(fit.variance)
    return replace(fit, alpha=ridge.alpha, log_evidence=ridge.log_evidence, wide_root=wide_root)


def _fit_term(data: FactoredData, misfit: Any, count: float) -> Any:
    """Return the log likelihood of a misfit. Unknown noise is integrated out, under dσ²/σ²."""
    if data.known_noise:
        return -(misfit + count * _LOG_2PI) / 2
    return lgamma(count / 2) - count / 2 * np.log(np.pi * (misfit + count * data.floor))


def _shrinkage(data: FactoredData, upper: Floats, count: float) -> float:
    """Return the λ = α σ² of highest evidence, by an SVD of the standardised features."""
    axes, singular, _ = np.linalg.svd(upper[:-1, :-1])
    eigenvalues, along, beyond = singular**2, (axes.T @ upper[:-1, -1]) ** 2, upper[-1, -1] ** 2

    def shrunk(log_shrinkage: float | Floats) -> Floats:
        return np.asarray(1 / (1 + eigenvalues * np.exp(-log_shrinkage)))

    def slope(log_shrinkage: float) -> float:
        lost = shrunk(log_shrinkage)
        variance = 1 if data.known_noise else (beyond + along @ lost) / count + data.floor
        return float((1 - lost).sum() - along @ (lost * (1 - lost)) / variance)

    # At the top, the prior still allows an effect of one standard error: the evidence alone
    # would shrink a weak effect to 0, and its error with it.
    top = eigenvalues.sum() or 1.0
    low, high = np.log(_LEAST_SHRINKAGE * top), np.log(top)

    def spare_dof(log_shrinkage: float) -> float:
        return float(count - np.sum(1 - shrunk(log_shrinkage)) - min(_DOF_KEPT, count / 2))

    interpolates = count - np.sum(1 - shrunk(low)) < 0.5  # not one whole row is left for the noise
    if not data.known_noise and interpolates and spare_dof(low) < 0:
        low = root(spare_dof, low, high) if spare_dof(high) > 0 else high
    grid = np.linspace(low, high, 60)  # steps of 2.4 times
    lost = shrunk(grid[:, None])
    values = _fit_term(data, beyond + lost @ along, count) + np.log(lost).sum(axis=1) / 2
    return float(np.exp(peak(values, slope, grid)))


def _block_shrinkage(data: FactoredData, upper: Floats, blocks: Ints) -> Floats:
    gram, mass = upper.T @ upper, data.upper[0, 0] ** 2
    products = np.insert(np.insert(gram, -1, 0, axis=0), -1, 0, axis=1)
    products[-2, -2] = mass  # of the constant, to which the rest are already orthogonal
    centred = Centred.of(Arrowhead.of(products), data.count, np.eye(2))
    respond = evidence.known_noise if data.known_noise else evidence.one_response
    return evidence.tune(centred, blocks, respond).precision
