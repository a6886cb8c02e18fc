"""From the sufficient statistics and the prior to the posterior, choosing the degree if asked."""

from dataclasses import dataclass, replace
from functools import cached_property, reduce
from operator import add
from typing import Any

import numpy as np
from scipy.special import softmax

from unbend.arrays import Floats, Ints
from unbend.bases.polynomial import Affine, Polynomial
from unbend.curves.spline import SplineBasis
from unbend.curves.statistics import Basis, Batch, Statistics
from unbend.curves.tangent import Tangent
from unbend.errors import InputError, counted, listed
from unbend.moments.factor import LOG_VARIANCE
from unbend.solve import priors
from unbend.solve.double_double import DoubleDouble
from unbend.solve.posterior import Posterior, explaining, first_undetermined
from unbend.solve.priors import SLACK, FactoredData

# With fewer spare rows than this, a wrong curve can come close by chance, and its intervals then
# miss. So a curved degree starts with odds 20 times lower, for each spare row that it lacks.
_FEWEST_DOF = 3
_DOUBT = np.log(20)


@dataclass(frozen=True)
class Settings:
    """`sigma` is None where each row brings its own. Unknown noise is a `relative` sigma of 1."""

    alpha: float | None  # None for "auto"
    mean: tuple[float, ...]  # of the prior; one number stands for all
    sigma: float | None
    relative: bool
    stated: str | None  # the argument that gave the noise: "beta" or "sigma"
    forgetting: float
    choose_degree: bool = False


@dataclass(frozen=True, kw_only=True)
class Fit(Posterior):
    """y = origin + basis(x) · v, with v ~ N(mean, variance · root rootᵀ)."""

    basis: Basis | Tangent
    origin: float
    coef: Floats  # on the raw features
    by_degree: Floats  # the log evidence, or -∞ for a degree that was not tried
    rivals: tuple[
        tuple[float, "Fit"], ...
    ] = ()  # other laws that fit nearly as well, with their chances

    @cached_property
    def coef_root(self) -> Floats:
        return np.asarray(to_raw(self.basis) @ self.root * np.sqrt(self.variance))

    @property
    def coef_sd(self) -> Floats:
        return np.asarray(np.hypot.reduce(self.coef_root, axis=1, initial=0))

    @property
    def degree_probabilities(self) -> Floats:
        return np.asarray(softmax(self.by_degree))

    def features(self, x: Any) -> Floats:
        return np.array([*self.basis.columns(x)])

    def at(self, x: Any) -> tuple[Floats, Floats]:
        """The curve's mean, and its variance, which takes in how far any rivals lie from it."""
        mean, own = self.alone(x)
        variance = own
        for chance, rival in self.rivals:
            centre, spread = rival.alone(x)
            with np.errstate(all="ignore"):
                more = spread + (centre - mean) ** 2 - own
            variance = variance + chance * np.where(np.isfinite(more), more, 0)
        return mean, variance

    def alone(self, x: Any) -> tuple[Floats, Floats]:
        features = self.features(x)
        spread = self.root.T @ features
        variance = self.variance * np.einsum("ki,ki->i", spread, spread)
        return self.origin + self.mean @ features, variance


def to_raw(basis: Basis | Tangent) -> Floats:
    return np.array([*basis.in_raw()]).T


def solve(statistics: Statistics, settings: Settings, names: list[str]) -> Fit:
    if statistics.n_rows and isinstance(statistics.basis, Polynomial):
        statistics = statistics.moved(statistics.basis.on(*statistics.span()), statistics.origin)
    basis, factor = statistics.basis, statistics.factor
    needed = 0.0 if settings.alpha else SLACK
    if settings.relative:
        needed = SLACK + basis.intercept * (settings.alpha is None)
    if factor.count < needed:
        raise InputError(
            f"Too few rows: the model has {counted(factor.count, 'row')} to learn from. "
            "Give it more, or give numbers for both `alpha` and `beta`."
        )
    largest = 1.0  # of the target, in units of the smallest sigma
    if statistics.n_rows:
        largest = np.abs(statistics.seen[:2, -2]).max() / statistics.seen[0, -1]
    floor = max(float(np.finfo(float).eps * largest / 4) ** 2, 1e-300)  # rounding in y; never 0
    data = FactoredData(factor.upper, factor.count, basis.intercept, not settings.relative, floor)

    by_degree = np.zeros(0)
    if isinstance(basis, Polynomial):
        by_degree = np.r_[np.full(basis.degree, -np.inf), 0.0]
        if settings.choose_degree:
            by_degree = _by_degree(statistics, basis, data, settings)
            basis = replace(basis, degree=int(by_degree.argmax()))
    live = np.arange(basis.size)
    if not settings.alpha and not isinstance(basis, SplineBasis):
        live = _varying(statistics, basis, settings)
    if len(live) < statistics.basis.size:
        data = data.keeping(live)
    if settings.alpha == 0:
        _check_determined(data, basis, [names[k] for k in live])
    found = _estimate(data, basis, statistics.origin, settings.alpha, settings)

    mean, root = np.zeros(basis.size), np.zeros((basis.size, len(live)))
    mean[live], root[live] = found.mean, found.root
    coef = to_raw(basis) @ mean
    coef[0] += statistics.origin
    sigmas = factor.sums[LOG_VARIANCE] / 2  # the factor's rows were divided by them
    by_degree = by_degree - sigmas * settings.choose_degree
    found = replace(found, mean=mean, root=root, log_evidence=found.log_evidence - sigmas)
    return Fit(**vars(found), basis=basis, origin=statistics.origin, coef=coef, by_degree=by_degree)


def _estimate(
    data: FactoredData, basis: Basis, origin: float, alpha: float | None, settings: Settings
) -> Posterior:
    if alpha is None:
        blocks = np.array(basis.blocks) if isinstance(basis, SplineBasis) else None
        return priors.by_evidence(data, blocks)
    if alpha == 0:
        return priors.least_squares(data)
    mean = np.zeros(basis.size) + settings.mean
    mean[0] -= origin
    return priors.given_prior(data, alpha, np.column_stack([to_raw(basis), mean]))


def _by_degree(
    rows: Statistics, basis: Polynomial, data: FactoredData, settings: Settings
) -> Floats:
    """Nested degrees share one factor. Least squares has no evidence, so it borrows "auto"'s."""
    most = min(basis.size, rows.n_rows, int(data.count + SLACK) - settings.relative)
    if (lost := first_undetermined(data.upper)) is not None:
        most = min(most, lost)
    found = np.full(max(most, 1) + 1 - basis.intercept, -np.inf)
    for size in range(1, max(most, 1) + 1):
        nested = replace(basis, degree=size - basis.intercept)
        part = data.keeping(np.arange(size))
        estimate = _estimate(part, nested, rows.origin, settings.alpha or None, settings)
        short = max(0, _FEWEST_DOF - (data.count - size)) * (settings.relative and size > 2)
        found[nested.degree] = estimate.log_evidence - short * _DOUBT
    return found


def _varying(statistics: Statistics, basis: Basis, settings: Settings) -> Ints:
    """Without a prior of the user's own, a constant feature is held at 0."""
    low, high = statistics.low, statistics.high
    varies = ~statistics.constant if basis.intercept else (low != 0) | (high != 0)
    if isinstance(basis, Affine):
        return np.flatnonzero(np.r_[[True] * basis.intercept, varies])
    return np.arange(basis.size if varies[0] or settings.alpha == 0 else 1)


def _check_determined(data: FactoredData, basis: Basis, names: list[str]) -> None:
    lost = first_undetermined(data.upper)
    if lost is None:
        return
    remedy = "or give `alpha` a number above 0, or 'auto'."
    if isinstance(basis, Polynomial):
        raise InputError(
            f"Least squares cannot determine degree {basis.degree}: these values of x fix only "
            f"{counted(lost, 'coefficient')}. Lower the degree, {remedy}"
        )
    if isinstance(basis, SplineBasis) or lost >= data.count:
        raise InputError(
            f"Least squares cannot determine {counted(basis.size, 'coefficient')} from these "
            f"{counted(data.count, 'row')}. Add rows, {remedy}"
        )
    partners = [names[k] for k in explaining(data.upper, lost)]
    raise InputError(
        f"Least squares cannot tell {names[lost]!r} from {listed(partners)}: they are collinear. "
        f"Exclude one, {remedy}"
    )


@np.errstate(all="ignore")
def refined(fit: Fit, rows: Batch) -> Fit:
    """Iterative refinement of least squares, which recovers the digits that rounding took.

    The residuals r and the products Φᵀr are found in twice the precision, and the factor, which
    need only be roughly right, turns them into a correction.
    """
    basis: Any = fit.basis
    columns = list(basis.columns([DoubleDouble.of(x) for x in rows.x]))
    precision = (1.0 if rows.weights is None else rows.weights) / np.square(rows.sigma)
    mean, target = DoubleDouble.of(fit.mean), DoubleDouble.of(rows.y) - fit.origin
    for _ in range(2):  # the second step mends the first one's own rounding
        residuals = target - reduce(add, (column * mean[k] for k, column in enumerate(columns)))
        weighted = residuals * precision
        gradient = np.array([(column * weighted).total() for column in columns])
        mean = mean + fit.root @ (fit.root.T @ gradient)
    raw = reduce(add, (column * mean[k] for k, column in enumerate(basis.in_raw(DoubleDouble.of))))
    coef = (raw + fit.origin * np.eye(basis.size)[0]).high
    residual = float(weighted.high @ residuals.high)
    if not np.isfinite([*coef, residual]).all():  # the splitting overflows before floats do
        return fit
    variance = fit.variance
    if 0 < fit.dof < np.inf and residual > 0:
        variance = residual / fit.dof
    return replace(fit, mean=mean.high, coef=coef, residual=residual, variance=variance)
