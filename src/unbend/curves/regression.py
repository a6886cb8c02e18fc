"""The whole state of a curve or a linear model."""

from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any, Self

import numpy as np

from unbend.arguments import positive
from unbend.arrays import Floats
from unbend.bases.polynomial import Affine, Polynomial
from unbend.curves.design import Design
from unbend.curves.fit import Fit, Settings, solve
from unbend.curves.spread import Spread
from unbend.curves.statistics import Batch, Statistics
from unbend.curves.tangent import Tangent
from unbend.errors import InputError
from unbend.laws.law import Law
from unbend.moments.factor import VARIANCE

NO_RESIDUAL = (
    "The fit passes through every row, so no residual is left to tell the noise, and there are no "
    "errors or intervals. Give `beta` or `sigma`, or fit fewer coefficients."
)


@dataclass(frozen=True)
class Kept:
    """All the rows of a law or of a curve with a spread, and what only such a curve has."""

    rows: Batch
    law: Law | str | None  # "auto", or None for a polynomial or a spline
    has_spread: bool
    spread: Spread | None = None
    sigma: Floats | float = 1.0  # of the rows, with the spread
    probabilities: dict[str, float] | None = None  # of each law, under "auto"


@dataclass
class Regression:
    design: Design
    settings: Settings
    statistics: Statistics
    n_dropped: int = 0
    notes: tuple[str, ...] = ()  # the warnings that reading the rows gave
    kept: Kept | None = None
    # A field, since a `cached_property` or a read of `__dict__` slows the rank-one update.
    solved: Fit | None = field(default=None, init=False)

    @property
    def fit(self) -> Fit:
        """Solved at first use, so that a stream of updates does not pay for it."""
        if self.solved is None:
            self.solved = solve(self.statistics, self.settings, self.coef_names)
        return self.solved

    def with_fit(self, fit: Fit) -> Self:
        """A copy that answers from a refined or stored fit, until its rows change."""
        copy = replace(self)
        copy.solved = fit
        return copy

    @property
    def why_unsolved(self) -> str | None:
        """Why a model that is still waiting for rows has no fit yet."""
        try:
            _ = self.fit
        except InputError as error:
            return str(error)
        return None

    @property
    def is_curve(self) -> bool:
        return not isinstance(self.statistics.basis, Affine)

    @property
    def coef_names(self) -> list[str]:
        """For the whole basis. A chosen degree uses the first few."""
        basis, names = self.statistics.basis, self.design.names
        if self.solved and isinstance(self.solved.basis, Tangent):
            return list(self.solved.basis.law.names)
        if isinstance(basis, Polynomial):
            names = powers_of(names[0], basis.degree)
        elif self.is_curve:
            names = [f"spline{k}({names[0]})" for k in range(1, basis.size)]
        return ["intercept"] * basis.intercept + names

    @property
    def typical_sigma(self) -> float:
        factor = self.statistics.factor
        return self.settings.sigma or float(np.sqrt(factor.sums[VARIANCE] / factor.count))

    @property
    def noise_sd(self) -> float:
        return float(np.sqrt(self.fit.variance) * self.typical_sigma)

    def noise_variance(self, mean: Floats, sigma: Floats | float) -> Floats:
        """That of a reading with this sigma, where the curve has this mean."""
        ratio = self.kept.spread(mean) if self.kept and self.kept.spread else np.ones(len(mean))
        return np.asarray(self.fit.variance * (sigma * ratio) ** 2)

    @property
    def residual_dof(self) -> float:
        return self.statistics.factor.count - self.fit.edf

    def require_noise(self) -> None:
        if np.isnan(self.fit.variance):
            raise InputError(NO_RESIDUAL)

    def sigma_for(self, sigma: Any, columns: list[str]) -> tuple[Any, float | None]:
        """The sigma of new rows: a column or an array, or else one number, if there is one."""
        if sigma is None:
            column = self.design.sigma
            return (column, None) if column in columns else (None, self.settings.sigma)
        if not self.settings.stated:
            raise InputError(
                "The model estimates its own noise, so it cannot take a `sigma` now. Fit it with "
                "`sigma` or `beta`, or leave `sigma` out."
            )
        return (None, positive("sigma", sigma)) if isinstance(sigma, Real) else (sigma, None)


def powers_of(x: str, degree: int) -> list[str]:
    return [x if k == 1 else f"{x}^{k}" for k in range(1, degree + 1)]
