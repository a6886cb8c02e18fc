"""From the sufficient statistics and the prior to the posterior, choosing the degree if asked."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from operator import add
from typing import Any, Self

import numpy as np
from scipy.special import softmax

from unbend.arrays import Floats, Ints
from unbend.bases.polynomial import Affine, Polynomial
from unbend.driver.conjugate.spline import SplineBasis
from unbend.driver.conjugate.statistics import SD, Basis, Statistics, Y
from unbend.errors import InputError, counted, listed
from unbend.frames.rows import Rows
from unbend.moments.factor import LOG_VARIANCE
from unbend.solve import priors
from unbend.solve.double_double import DoubleDouble
from unbend.solve.posterior import Posterior, explaining, first_undetermined
from unbend.solve.priors import SLACK, FactoredData

# With fewer spare rows than this, a wrong curve can come close by chance, and its intervals then
# miss. So a curved degree starts with odds 20 times lower, for each spare row that it lacks.
_FEWEST_DOF = 3
_PRIOR_ODDS = np.log(20)
_SWING = 3.0  # times the noise: the most that a polynomial's sd may be between the rows
_LEAST_LEFT = 1e-6  # of the information in a direction, where the rows taken out held all of it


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
    guarded: bool = False  # whether it may depart from the conjugate model where that misleads


@dataclass(frozen=True, kw_only=True)
class CurvePosterior(Posterior):
    """y = origin + basis(x) · v, with v ~ N(mean, variance · root rootᵀ), for the features x."""

    basis: Any  # a `Basis`, or a law's slopes in its coefficients
    origin: float
    coef: Floats  # on the raw features
    by_degree: Floats  # the log evidence, or -∞ for a degree that was not tried
    rivals: tuple[tuple[float, "CurvePosterior"], ...] = ()  # laws nearly as good, by their chances

    @cached_property
    def coef_root(self) -> Floats:
        return np.asarray(to_raw(self.basis) @ self.root_of_coef * np.sqrt(self.variance))

    @property
    def root_of_coef(self) -> Floats:
        return self.root if self.wide_root is None else self.wide_root

    @property
    def coef_sd(self) -> Floats:
        return np.asarray(np.hypot.reduce(self.coef_root, axis=1, initial=0))

    @property
    def degree_probabilities(self) -> Floats:
        return np.asarray(softmax(self.by_degree))

    def gradient(self, x: Any) -> Floats:
        """Return the curve's slope in each of v, by rows."""
        return np.array([*self.basis.columns(x)])

    def curve(self, x: Any) -> Floats:
        return np.asarray(self.origin + self.mean @ self.gradient(x))

    def leverage(self, x: Any) -> Floats:
        """Return the curve's variance by linearisation, in units of the noise."""
        spread = self.root.T @ self.gradient(x)
        return np.asarray(np.einsum("ki,ki->i", spread, spread))

    def moments(self, x: Any) -> tuple[Floats, Floats]:
        """Return the curve's mean and its variance, taking its form as right."""
        spread = self.root.T @ (gradient := self.gradient(x))
        leverage = np.einsum("ki,ki->i", spread, spread)
        return self.origin + self.mean @ gradient, self.variance * leverage

    @property
    def is_lopsided(self) -> bool:
        return False

    def sides(self, x: Any) -> tuple[Floats, Floats]:
        """Return the curve's mean, and the variances that give its band below and above."""
        mean, variance = self.at(x)
        return mean, np.array([variance, variance])

    def at(self, x: Any) -> tuple[Floats, Floats]:
        """Return the curve's mean, and a variance that takes in how far any rivals lie from it."""
        mean, alone = self.moments(x)
        variance = alone
        for chance, rival in self.rivals:
            centre, spread = rival.moments(x)
            with np.errstate(all="ignore"):
                more = spread + (centre - mean) ** 2 - alone
            variance = variance + chance * np.where(np.isfinite(more), more, 0)
        return mean, variance

    def without(self, x: Any, y: Floats, weights: Floats, count: float) -> Self:
        """Take out some of its rows, which count as so many, by Woodbury's identity."""
        rows = self.root.T @ self.gradient(x) * np.sqrt(weights)
        residuals = (y - self.curve(x)) * np.sqrt(weights)
        sizes, axes = np.linalg.eigh(np.eye(len(rows)) - rows @ rows.T)
        half = axes / np.sqrt(sizes.clip(_LEAST_LEFT))
        pull, root = half.T @ (rows @ residuals), self.root @ half
        rest = replace(self, mean=self.mean - root @ pull, root=root)
        squares = self.variance * self.dof - residuals @ residuals - pull @ pull
        if not (np.isfinite(self.dof) and self.dof - count >= 1 and squares > 0):
            return rest  # the noise is known, or the other rows cannot tell it
        return replace(rest, variance=float(squares / (self.dof - count)), dof=self.dof - count)


def to_raw(basis: Any) -> Floats:
    return np.array([*basis.in_raw()]).T


def solve(statistics: Statistics, settings: Settings, names: list[str]) -> CurvePosterior:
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
    data = _factored(statistics, settings)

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
    estimate = _estimate(data, basis, statistics.origin, settings.alpha, settings)

    mean, root = np.zeros(basis.size), np.zeros((basis.size, len(live)))
    if settings.guarded and settings.alpha is None and isinstance(basis, Affine):
        estimate = priors.limited(data, estimate)
    mean[live], root[live] = estimate.mean, estimate.root
    if estimate.wide_root is not None:
        wide = np.zeros((basis.size, estimate.wide_root.shape[1]))
        wide[live] = estimate.wide_root
        estimate = replace(estimate, wide_root=wide)
    coef = to_raw(basis) @ mean
    coef[0] += statistics.origin
    sigmas = factor.sums[LOG_VARIANCE] / 2  # the factor's rows were divided by them
    by_degree = by_degree - sigmas * settings.choose_degree
    estimate = replace(estimate, mean=mean, root=root, log_evidence=estimate.log_evidence - sigmas)
    return CurvePosterior(
        **vars(estimate), basis=basis, origin=statistics.origin, coef=coef, by_degree=by_degree
    )


def _factored(statistics: Statistics, settings: Settings) -> FactoredData:
    largest = 1.0  # of the target, in units of the smallest sigma
    if statistics.n_rows:
        largest = np.abs(statistics.seen[:2, Y]).max() / statistics.seen[0, SD]
    floor = max(float(np.finfo(float).eps * largest / 4) ** 2, 1e-300)  # rounding in y; never 0
    factor, intercept = statistics.factor, statistics.basis.intercept
    return FactoredData(factor.upper, factor.count, intercept, not settings.relative, floor)


def nested_polynomials(
    statistics: Statistics, settings: Settings, most: int
) -> Iterator[CurvePosterior]:
    """Yield least squares for each degree from 0 that the rows fix, up to `most` coefficients."""
    basis, origin = statistics.basis.on(*statistics.span()), statistics.origin
    assert isinstance(basis, Polynomial)
    statistics, raw = statistics.moved(basis, origin), to_raw(basis)
    for degree, fit in enumerate(
        priors.nested(_factored(statistics, settings), min(most, basis.size))
    ):
        own, coef = replace(basis, degree=degree), raw[: degree + 1, : degree + 1] @ fit.mean
        if np.isnan(fit.variance) or (degree > 2 and swings(fit, own, statistics)):
            return
        coef[0] += origin
        by_degree = np.append(np.full(degree, -np.inf), 0.0)
        yield CurvePosterior(**vars(fit), basis=own, origin=origin, coef=coef, by_degree=by_degree)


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
    evidence = np.full(max(most, 1) + 1 - basis.intercept, -np.inf)
    for size in range(1, max(most, 1) + 1):
        nested = replace(basis, degree=size - basis.intercept)
        with np.errstate(all="ignore"):
            if size > 2 and not np.abs(to_raw(nested)).max() < 1e300:
                break  # x is in units so small that its powers' coefficients would overflow
        part = data.keeping(np.arange(size))
        estimate = _estimate(part, nested, rows.origin, settings.alpha or None, settings)
        short = max(0, _FEWEST_DOF - (data.count - size)) * (settings.relative and size > 2)
        if settings.guarded and size > 3 and swings(estimate, nested, rows):
            break
        evidence[nested.degree] = estimate.log_evidence - short * _PRIOR_ODDS
    return evidence


def swings(fit: Posterior, basis: Polynomial, rows: Statistics) -> bool:
    """The evidence sees only the rows, and not how wildly a curve may swing between them."""
    (low,), (high,) = rows.span()
    between = np.array([*basis.columns([np.linspace(low, high, 100)])])
    return bool(np.hypot.reduce(fit.root.T @ between).max() > _SWING * rows.seen[1, SD])


def _varying(statistics: Statistics, basis: Basis, settings: Settings) -> Ints:
    """Without a prior of the user's own, a constant feature is held at 0."""
    low, high = statistics.low, statistics.high
    varies = ~statistics.constant if basis.intercept else (low != 0) | (high != 0)
    if isinstance(basis, Affine):
        return np.flatnonzero(np.r_[True, varies] if basis.intercept else varies)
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
def refined(
    fit: CurvePosterior, x: list[Floats], rows: Rows, sigma: Floats | float
) -> CurvePosterior:
    """Refine least squares iteratively, which recovers the digits that rounding took.

    The residuals r and the products Φᵀr are worked out in twice the precision, and the factor,
    which need only be roughly right, turns them into a correction.
    """
    basis = fit.basis
    columns = list(basis.columns([DoubleDouble.of(column) for column in x]))
    precision = (1.0 if rows.weights is None else rows.weights) / np.square(sigma)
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
