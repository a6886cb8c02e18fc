"""From a record of the rows and the settings to the posterior, choosing the degree if asked."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import softmax

from unbend.arrays import Floats, Ints
from unbend.bases.affine import Affine
from unbend.bases.polynomial import Polynomial
from unbend.errors import InputError, counted, listed
from unbend.models.linear.record import Features, Record
from unbend.models.linear.settings import Settings
from unbend.models.linear.smooth import Smooth
from unbend.moments.factor import LOG_VARIANCE
from unbend.solve import priors
from unbend.solve.posterior import explaining, first_undetermined

_FEWEST_DOF = 3  # a curved degree that leaves the noise fewer than this
_DOUBT = np.log(20)  # starts with odds this much lower, for each one that it lacks


@dataclass(frozen=True)
class Solution:
    """y = origin + basis(x) · v, with v ~ N(mean, variance · root rootᵀ)."""

    basis: Features
    origin: float
    mean: Floats
    root: Floats
    coef: Floats  # on the raw features
    alpha: float
    variance: float  # of a reading whose sigma is 1
    dof: float
    residual: float
    edf: float
    log_evidence: float
    by_degree: Floats  # the log evidence, or -∞ for a degree that was not tried

    @cached_property
    def coef_root(self) -> Floats:
        return np.asarray(to_raw(self.basis) @ self.root * np.sqrt(self.variance))

    @property
    def degree_probabilities(self) -> Floats:
        return np.asarray(softmax(self.by_degree))

    def features(self, x: Any) -> Floats:
        return np.array([*self.basis.columns(x)])

    def at(self, x: Any) -> tuple[Floats, Floats]:
        """The curve's mean, and its variance."""
        features = self.features(x)
        spread = self.root.T @ features
        return self.origin + self.mean @ features, self.variance * np.einsum(
            "ki,ki->i", spread, spread
        )


def to_raw(basis: Features) -> Floats:
    return np.array([*basis.in_raw()]).T


def solve(record: Record, settings: Settings, names: list[str]) -> Solution:
    if record.n_rows and isinstance(record.basis, Polynomial):
        record = record.moved(record.basis.on(*record.span()), record.origin)
    basis, factor = record.basis, record.factor
    needed = 0.0 if settings.alpha else 1e-9
    if settings.relative:
        needed = 1e-9 + basis.intercept * (settings.alpha is None)
    if factor.count < needed:
        raise InputError(
            f"Too few rows: the model has {counted(factor.count, 'row')} to learn from. "
            "Give it more, or give numbers for both `alpha` and `beta`."
        )
    size = np.abs(record.seen[:2, -2]).max() / record.seen[0, -1] if record.n_rows else 1.0
    floor = max(float(np.finfo(float).eps * size / 4) ** 2, 1e-300)
    problem = priors.Problem(
        factor.upper, factor.count, basis.intercept, not settings.relative, floor
    )

    by_degree = np.zeros(0)
    if isinstance(basis, Polynomial):
        by_degree = np.r_[np.full(basis.degree, -np.inf), 0.0]
        if settings.choose_degree:
            by_degree = _by_degree(record, basis, problem, settings)
            basis = replace(basis, degree=int(by_degree.argmax()))
    live = np.arange(basis.size)
    if not settings.alpha and not isinstance(basis, Smooth):
        live = _varying(record, basis, settings)
    if len(live) < record.basis.size:
        problem = problem.keeping(live)
    if settings.alpha == 0:
        _check_determined(problem, basis, [names[k] for k in live])
    answer = _answer(problem, basis, record.origin, settings.alpha, settings)

    mean, root = np.zeros(basis.size), np.zeros((basis.size, len(live)))
    mean[live], root[live] = answer.posterior.mean, answer.posterior.root
    coef = to_raw(basis) @ mean
    coef[0] += record.origin
    sigmas = factor.sums[LOG_VARIANCE] / 2  # the factor's rows were divided by them
    return Solution(
        basis=basis,
        origin=record.origin,
        mean=mean,
        root=root,
        coef=coef,
        alpha=answer.alpha,
        variance=answer.variance,
        dof=answer.dof,
        residual=answer.posterior.residual,
        edf=answer.posterior.edf,
        log_evidence=answer.log_evidence - sigmas,
        by_degree=by_degree - sigmas * settings.choose_degree,
    )


def _answer(
    problem: priors.Problem, basis: Features, origin: float, alpha: float | None, settings: Settings
) -> priors.Answer:
    if alpha is None:
        blocks = np.array(basis.component.blocks) if isinstance(basis, Smooth) else None
        return priors.by_evidence(problem, blocks)
    if alpha == 0:
        return priors.least_squares(problem)
    mean = np.zeros(basis.size) + settings.mean
    mean[0] -= origin
    return priors.given_prior(problem, alpha, np.column_stack([to_raw(basis), mean]))


def _by_degree(
    record: Record, basis: Polynomial, problem: priors.Problem, settings: Settings
) -> Floats:
    """Nested degrees share one factor. Least squares has no evidence, so it borrows "auto"'s."""
    most = min(basis.size, record.n_rows, int(problem.count + 1e-9) - settings.relative)
    if (lost := first_undetermined(problem.upper)) is not None:
        most = min(most, lost)
    found = np.full(max(most, 1) + 1 - basis.intercept, -np.inf)
    for size in range(1, max(most, 1) + 1):
        nested = replace(basis, degree=size - basis.intercept)
        part = problem.keeping(np.arange(size))
        answer = _answer(part, nested, record.origin, settings.alpha or None, settings)
        # So few rows can come close to a wrong curve by chance, and its intervals then miss.
        short = max(0, _FEWEST_DOF - (problem.count - size)) * (settings.relative and size > 2)
        found[nested.degree] = answer.log_evidence - short * _DOUBT
    return found


def _varying(record: Record, basis: Features, settings: Settings) -> Ints:
    """Without a prior of the user's own, a constant feature is held at 0."""
    varies = record.low < record.high if basis.intercept else (record.low != 0) | (record.high != 0)
    if isinstance(basis, Affine):
        return np.flatnonzero(np.r_[[True] * basis.intercept, varies])
    return np.arange(basis.size if varies[0] or settings.alpha == 0 else 1)


def _check_determined(problem: priors.Problem, basis: Features, names: list[str]) -> None:
    lost = first_undetermined(problem.upper)
    if lost is None:
        return
    remedy = "or give `alpha` a number above 0, or 'auto'."
    if isinstance(basis, Polynomial):
        raise InputError(
            f"Least squares cannot determine degree {basis.degree}: these values of x fix only "
            f"{counted(lost, 'coefficient')}. Lower the degree, {remedy}"
        )
    if isinstance(basis, Smooth) or lost >= problem.count:
        raise InputError(
            f"Least squares cannot determine {counted(basis.size, 'coefficient')} from these "
            f"{counted(problem.count, 'row')}. Add rows, {remedy}"
        )
    partners = [names[k] for k in explaining(problem.upper, lost)]
    raise InputError(
        f"Least squares cannot tell {names[lost]!r} from {listed(partners)}: they are collinear. "
        f"Exclude one, {remedy}"
    )
