"""What a curve or a linear model has learned, and the fitted model that follows from it."""

from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any, Self

import numpy as np

from unbend.arguments import positive
from unbend.arrays import Floats
from unbend.bases.polynomial import Affine, Polynomial
from unbend.driver.conjugate.posterior import CurvePosterior, Settings, solve
from unbend.driver.conjugate.statistics import (
    NUMBER,
    REPEATS,
    SAMPLE_ROWS,
    SD,
    Basis,
    Statistics,
    Y,
)
from unbend.driver.curve import CurvePredictor
from unbend.driver.nonlinear import LawPosterior
from unbend.driver.predictor import MEAN
from unbend.errors import InputError
from unbend.fitting.model import FittedModel
from unbend.frames.features import Features
from unbend.frames.rows import Rows
from unbend.laws.law import Law
from unbend.likelihoods.gaussian import DOF_KEPT, Gaussian, PowerSpread
from unbend.likelihoods.glm import MeanGlm
from unbend.moments.factor import VARIANCE
from unbend.tables.observation import SIGMA
from unbend.tables.schema import Schema

QUICK = "quick"  # in place of "auto": rank only the laws that promise well at a glance
NO_RESIDUAL = (
    "The fit passes through every row, so no residual is left to tell the noise, and there are no "
    "errors or intervals. Give `beta` or `sigma`, or fit fewer coefficients."
)


@dataclass(frozen=True)
class Kept:
    """All the rows of a law, or of a curve with a spread, since no sums can stand for those."""

    rows: Rows
    basis: Basis
    law: Law | str | None  # "auto", QUICK, or None for the basis alone
    family: MeanGlm
    probabilities: dict[str, float] | None = None  # of each law, under "auto"
    precision: Floats | None = None  # each row's weight in the last step

    @property
    def n_rows(self) -> int:
        return len(self.rows)


@dataclass
class CurveState:
    features: Features
    settings: Settings
    learned: Statistics | Kept
    n_dropped: int = 0
    notes: tuple[str, ...] = ()  # the warnings that reading and screening the rows gave
    robust: bool = False  # whether outliers are set aside
    n_outliers: int = 0
    spread: PowerSpread | None = None  # by which the rows in the sums were weighted
    plain: bool = False  # whether its shape and its spread were left to the evidence
    # Fields, since a `cached_property` or a read of `__dict__` slows the rank-one update.
    solved: CurvePosterior | None = field(default=None, init=False)
    _model: tuple[CurvePosterior, FittedModel] | None = field(default=None, init=False)

    @property
    def posterior(self) -> CurvePosterior:
        """Sums are solved at first use, so that a stream of updates does not pay for it."""
        if self.solved is None:
            assert isinstance(self.learned, Statistics)
            self.solved = solve(self.learned, self.settings, self.coef_names)
            if self.spread:
                self.solved = replace(self.solved, dof=self.solved.dof * DOF_KEPT)
        return self.solved

    def with_posterior(self, posterior: CurvePosterior) -> Self:
        """Return a copy that answers from this posterior, until its rows change."""
        copy = replace(self)
        copy.solved = posterior
        return copy

    @property
    def model(self) -> FittedModel:
        if self._model is None or self._model[0] is not self.posterior:
            schema, family = self.schema, self.family
            eta = {MEAN: CurvePredictor(self.features, self.posterior, family.link)}
            self._model = (
                self.posterior,
                FittedModel(schema, family, eta, self.sample, self.n_fitted),
            )
        return self._model[1]

    @property
    def eta(self) -> CurvePredictor:
        return CurvePredictor(self.features, self.posterior, self.family.link)

    @property
    def kept(self) -> Kept | None:
        return self.learned if isinstance(self.learned, Kept) else None

    @property
    def family(self) -> MeanGlm:
        if self.kept:
            return self.kept.family
        return Gaussian(
            self.typical_sigma, not self.settings.relative, bool(self.spread), self.spread
        )

    @property
    def n_fitted(self) -> int:
        return self.learned.n_rows

    @property
    def n_rows(self) -> int:
        return self.n_fitted + self.n_outliers

    @property
    def count(self) -> float:
        """How many rows the fitted ones count as, with their repeats and any forgetting."""
        if isinstance(self.learned, Kept):
            return float(self.learned.rows.repeats.sum())
        return self.learned.factor.count

    @property
    def schema(self) -> Schema:
        """The columns, with the ranges that the rows have had. A missing value is not new."""
        schema, ends = self.features.schema, zip(self.features.columns, *self.ranges, strict=False)
        ranged = {v.name: replace(v, low=a, high=b, has_missing=True) for (v, _), a, b in ends}
        return replace(schema, variables=(*ranged.values(),))

    @property
    def ranges(self) -> Floats:
        """The lowest and the highest value of each feature, and then of the target."""
        if isinstance(self.learned, Statistics):
            return self.learned.seen[:2, : Y + 1]
        columns = np.array([*self.features.expand(self.learned.rows.x), self.learned.rows.y])
        return np.array([columns.min(axis=1), columns.max(axis=1)])

    @property
    def sample(self) -> Rows:
        """Some of the rows, evenly spread."""
        if isinstance(self.learned, Kept):
            rows, size = self.learned.rows, SAMPLE_ROWS
            return rows.take(np.arange(size) * len(rows) // size) if len(rows) > size else rows
        sample = self.learned.sample.T.copy()
        sigma = np.ones(sample.shape[1]) if self.spread else sample[SD]
        x = self.features.collapse(sample) | {SIGMA: sigma}
        return Rows(sample[NUMBER].astype(np.int64), x, sample[Y], sample[REPEATS])

    @property
    def why_unsolved(self) -> str | None:
        """Why a model that is still waiting for rows has no fit yet."""
        try:
            _ = self.posterior
        except InputError as error:
            return str(error)
        return None

    @property
    def is_curve(self) -> bool:
        return not isinstance(self.learned.basis, Affine)

    @property
    def has_one_input(self) -> bool:
        return self.is_curve and len(self.features.columns) == 1

    @property
    def law(self) -> Law | None:
        return self.solved.law if isinstance(self.solved, LawPosterior) else None

    @property
    def borrows(self) -> bool:
        """Whether it is one of many curves, and rests on the others' rows too."""
        return isinstance(self.solved, LawPosterior) and self.solved.borrowed is not None

    @property
    def coef_names(self) -> list[str]:
        """Those of the whole basis. A chosen degree uses the first few."""
        basis, names = self.learned.basis, self.features.names
        if self.law:
            return list(self.law.names)
        if isinstance(basis, Polynomial):
            names = [names[0] + (f"^{k}" if k > 1 else "") for k in range(1, basis.degree + 1)]
        elif self.is_curve:
            names = [f"spline{k}({names[0]})" for k in range(1, basis.size)]
        return ["intercept", *names] if basis.intercept else names

    @property
    def typical_sigma(self) -> float:
        """The root mean square of the rows' own sigmas."""
        if isinstance(self.learned, Kept):
            rows = self.learned.rows
            return self.settings.sigma or float(np.sqrt(rows.mean(rows.x[SIGMA] ** 2)))
        return self.settings.sigma or float(
            np.sqrt(self.learned.factor.sums[VARIANCE] / self.count)
        )

    @property
    def noise_sd(self) -> float:
        if isinstance(self.family, Gaussian):
            return float(np.sqrt(self.posterior.variance) * self.typical_sigma)
        rows = self.sample
        return float(np.sqrt(rows.mean(self.noise_variance(self.eta.mean(rows.x)))))

    def noise_variance(self, mean: Floats, sigma: Any = None) -> Floats:
        """Return a reading's variance at this mean. By default its sigma is the typical one."""
        variance = self.family.variance(mean, {MEAN: self.eta})
        return variance if sigma is None else variance * (sigma / self.typical_sigma) ** 2

    def residuals(self, rows: Rows) -> Floats:
        """Return the errors in units of each row's noise, at a dispersion of 1."""
        if isinstance(family := self.family, Gaussian):
            return (rows.y - (mean := self.eta(rows.x))) / family.sd(mean, rows.x)
        return self.model.predictive(rows.x).residuals(rows.y)

    def require_noise(self) -> None:
        if np.isnan(self.posterior.variance):
            raise InputError(NO_RESIDUAL)

    def sigma_for(self, sigma: Any, columns: list[str]) -> tuple[Any, float | None]:
        """Return the sigma of new rows, as a column or an array, or else as one number."""
        if sigma is None:
            column = self.features.sigma
            return (column, None) if column in columns else (None, self.settings.sigma)
        if not self.settings.stated:
            raise InputError(
                "The model estimates its own noise, so it cannot take a `sigma` now. Fit it with "
                "`sigma` or `beta`, or leave `sigma` out."
            )
        return (None, positive("sigma", sigma)) if isinstance(sigma, Real) else (sigma, None)
