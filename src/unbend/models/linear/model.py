"""What `fit_linear` returns, and all that a curve shares with it."""

from collections.abc import Iterator
from copy import deepcopy
from dataclasses import replace
from typing import Any, Self

import numpy as np

from unbend.arguments import flag
from unbend.arrays import Bools, Floats, Record
from unbend.curves import learning, prediction
from unbend.curves.diagnostics import doubts
from unbend.curves.fit import to_raw
from unbend.curves.law import LawFit
from unbend.curves.rank_one import add_row
from unbend.curves.regression import Regression
from unbend.display.page import Page
from unbend.errors import InputError, warn
from unbend.export import curves
from unbend.export.program import Program
from unbend.export.spreadsheet import formula
from unbend.models.result import Predictor
from unbend.predictive.student import Predictive
from unbend.storage.curves import regression_record, restored_regression
from unbend.summaries.curve import regression_page
from unbend.tables.familiar import Familiar

_QUICK_TO_SOLVE = 100  # coefficients; past this, an update leaves its doubts in `warnings`
_FACTS = (
    *("target", "coef", "coef_sd", "coef_cov", "coef_names", "alpha", "beta"),
    *("noise_sd", "dof", "chi2", "log_evidence"),
)


class LinearModel(Predictor):
    """y = wᵀφ(x) + noise, with the posterior w ~ N(`coef`, `coef_cov`).

    Where the noise is estimated, the posterior is Student's t with `dof` degrees of freedom,
    and `coef_sd` holds the standard errors.
    """

    def __init__(self, regression: Regression) -> None:
        self.regression = regression

    @property
    def target(self) -> str:
        """The name of the column that is predicted."""
        return self.regression.design.target

    @property
    def n_rows(self) -> int:
        return self.regression.statistics.n_rows

    @property
    def n_dropped(self) -> int:
        return self.regression.n_dropped

    @property
    def warnings(self) -> list[str]:
        """What the reading gave, and any doubts about the model as it now stands."""
        return [*self.regression.notes, *doubts(self.regression)]

    @property
    def remarks(self) -> list[str]:
        return self.regression.design.schema.reading.remarks

    @property
    def coef(self) -> Floats:
        """The intercept, then one for each feature, or for each ascending power of x."""
        return self.regression.fit.coef.copy()

    @property
    def coef_names(self) -> list[str]:
        """The name of each of `coef`. A level's is "column=level"."""
        return self.regression.coef_names[: len(self.regression.fit.coef)]

    @property
    def coef_sd(self) -> Floats:
        """The square roots of the diagonal of `coef_cov`."""
        return self.regression.fit.coef_sd

    @property
    def coef_cov(self) -> Floats:
        """S = (αI + βΦᵀΦ)⁻¹, for the raw coefficients."""
        with np.errstate(over="ignore", invalid="ignore"):  # past 1e308, an entry is not finite
            found = self.regression.fit.coef_root @ self.regression.fit.coef_root.T
        return np.where(np.diag(np.isinf(self.coef_sd)), np.inf, found)

    @property
    def alpha(self) -> float | None:
        """The prior precision; under "auto", of the standardised features. None for a law."""
        return None if isinstance(self.regression.fit, LawFit) else self.regression.fit.alpha

    @property
    def noise_sd(self) -> float:
        """The standard deviation of a reading; its root mean square, where each has its own."""
        return self.regression.noise_sd

    @property
    def beta(self) -> float:
        """1 / noise_sd²."""
        return self.noise_sd**-2

    @property
    def dof(self) -> float:
        """n - edf, or infinity where the noise is known."""
        return self.regression.fit.dof

    @property
    def chi2(self) -> float | None:
        """Σ (residual / sigma)², where `sigma` or `beta` was given."""
        return self.regression.fit.residual if self.regression.settings.stated else None

    @property
    def log_evidence(self) -> float:
        """log p(y), with the coefficients integrated out. Least squares has none, so NaN."""
        return float(self.regression.fit.log_evidence)

    def coef_interval(self, level: float = 0.95) -> tuple[Floats, Floats]:
        """The lower and upper end for each of `coef`: ± t standard errors.

        For a law it is the profile interval, which may be lopsided or infinite.

        Example:
            >>> import unbend
            >>> line = unbend.fit_curve([0, 1, 2, 3], [1.1, 2.9, 4.9, 7.1], degree=1, alpha=0)
            >>> [end.round(1) for end in line.coef_interval(0.9)]
            [array([0.7, 1.8]), array([1.3, 2.2])]
        """
        self.regression.require_noise()
        lower, upper = prediction.coef_interval(self.regression, level)
        return lower, upper

    def design_matrix(self, x: Any) -> Floats:
        """Rows by coefficients: Φ, for which Φ @ coef is the prediction."""
        return prediction.on_rows(self.regression, x, self.regression.fit.basis.raw_columns).T

    def formula(self, *cells: str) -> str:
        """The mean as a spreadsheet formula, at full precision.

        Args:
            cells: What to call each column, such as "A2". By default, x or the columns' names.

        Example:
            >>> import unbend
            >>> unbend.curve_prior(1, alpha=1, beta=1, mean=[1, 2]).formula("A2")
            '=1.0+2.0*A2'
        """
        return formula(self.regression, cells)

    def programs(self, level: float, outside: bool) -> dict[str, Program]:
        found = {"Predict": curves.program(self.regression, level, outside)}
        back = curves.inverse(self.regression, level)
        return found | ({"Read back": back} if back else {})

    def predict(self, x: Any) -> Floats:
        """The predictive mean of each row."""
        regression = self.regression
        return prediction.on_rows(regression, x, lambda f: regression.fit.at(f)[0], ranges=True)

    def predict_quantiles(self, x: Any, quantiles: Any, *, sigma: Any = None) -> Floats:
        """Rows by quantiles, for probabilities such as [0.1, 0.5, 0.9]."""
        return self.predict_dist(x, sigma=sigma).quantiles(quantiles)

    def predict_dist(self, x: Any, noise: bool = True, *, sigma: Any = None) -> Predictive:
        """Each row's distribution, of centre μᵀφ and squared scale 1/β + φᵀSφ.

        Args:
            x: The new rows.
            noise: False leaves out 1/β, for the uncertainty of the curve itself.
            sigma: The standard deviation of the new readings: a number, an array or a column.

        Example:
            >>> import unbend
            >>> line = unbend.fit_curve([0, 1, 2, 3], [1.1, 2.9, 4.9, 7.1], degree=1, alpha=0)
            >>> [end.round(2) for end in line.predict_dist([1.5]).interval(0.95)]
            [array([3.32]), array([4.68])]
        """
        centre, scale = np.hstack([*prediction.located(self.regression, x, noise, sigma)])
        return Predictive(centre, scale, self.dof)

    def outside(self, x: Any, *, joint: bool = False) -> Bools:
        """For each row, whether a column lies outside its training range or has a new level.

        With `joint`, usual values in a new combination are marked too.
        """
        design, statistics = self.regression.design, self.regression.statistics
        schema = replace(design.schema, variables=(*design.ranged(statistics),))
        familiar = None
        if flag("joint", joint) and statistics.n_rows:
            familiar = Familiar.of(schema.variables, design.collapse(statistics.sample.T))
        return schema.outside(design.table(x), familiar)

    def evaluate(
        self, x: Any, y: Any = None, *, level: float = 0.95, weights: Any = None, sigma: Any = None
    ) -> dict[str, float]:
        """Score the model: "rmse", "r2", "nll" and "coverage", as for a model from `fit`.

        Args:
            x, y, weights, sigma: Rows with a known target, as for `update`.
            level: That of the intervals whose coverage is counted.
        """
        return prediction.scores(self.regression, x, y, level, weights, sigma).value()

    def sample_coef(self, size: int = 1, rng: Any = None) -> Floats:
        """Draws by coefficients, from the posterior.

        Args:
            size: How many draws.
            rng: A seed or a NumPy generator. Without one, each call is fresh.
        """
        self.regression.require_noise()
        fit = self.regression.fit
        draws = prediction.deviations(fit, size, np.random.default_rng(rng))
        draws = self.coef + draws @ to_raw(fit.basis).T
        return draws.clip(*fit.law.ends) if isinstance(fit, LawFit) else draws

    def sample(self, x: Any, size: int = 1, rng: Any = None) -> Floats:
        """Draws by rows: whole curves from the posterior, without noise.

        Args:
            x: The rows at which to give each curve.
            size, rng: As for `sample_coef`.

        Example:
            >>> import unbend
            >>> line = unbend.fit_curve([0, 1, 2, 3], [1.1, 2.9, 4.9, 7.1], degree=1, alpha=0)
            >>> line.sample([0, 1, 2], size=5).shape
            (5, 3)
        """
        return prediction.curves(self.regression, x, size, rng)

    def update(self, x: Any, y: Any = None, *, weights: Any = None, sigma: Any = None) -> None:
        """Learn from one row or many, in place. The cost does not grow with the rows seen.

        The exceptions are a law and a curve with `spread`, which keep their rows and fit again.

        Args:
            x: The new rows, with the target among their columns unless `y` is given.
            y: The target's values, or the name of their column.
            weights, sigma: As at fitting. By default, the columns used then.

        Example:
            >>> import unbend
            >>> line = unbend.fit_curve([0, 1, 2, 3], [1.1, 2.9, 4.9, 7.1], degree=1, alpha=0)
            >>> line.update(4, 9.0)
            >>> line.n_rows, line.coef.round(2)
            (5, array([1., 2.]))
        """
        before = self.regression
        plain = weights is None and sigma is None and before.kept is None
        if plain and (after := add_row(before, x, y)):
            self.regression = after
            return
        (after, added), new = learning.updated(before, x, y, weights, sigma), []
        if added.statistics.n_rows > 1 and after.statistics.basis.size <= _QUICK_TO_SOLVE:
            old = doubts(before)
            new = [doubt for doubt in doubts(after) if doubt not in old]
        warn([*added.notes, *new])  # first, since warnings may be set to raise
        self.regression = after

    def merge(self, other: Self) -> Self:
        """A new model of both sets of rows. With forgetting, the other's rows come later.

        Args:
            other: A model with the same basis, prior and noise.

        Example:
            >>> import unbend
            >>> line = unbend.fit_curve([0, 1, 2, 3], [1.1, 2.9, 4.9, 7.1], degree=1, alpha=0)
            >>> line.merge(unbend.fit_curve([4, 5, 6], [9, 11.1, 13], degree=1, alpha=0)).n_rows
            7
        """
        if type(other) is not type(self):
            mine, theirs = type(self).__name__, type(other).__name__
            raise InputError(f"A {mine} cannot merge with a {theirs}. Fit both alike.")
        learning.check_alike(self.regression, other.regression)
        return type(self)(learning.merged(self.regression, other.regression))

    def copy(self) -> Self:
        """A model that learns apart from this one."""
        return deepcopy(self)

    __copy__ = copy  # a shallow copy would share the arrays that `update` writes to

    def forecasts(self, data: Any, sigma: Any = None) -> Iterator[Predictive]:
        for centre, scale in prediction.located(self.regression, data, True, sigma):
            yield Predictive(centre, scale, self.dof)

    def _facts(self) -> dict[str, Any]:
        if self.regression.why_unsolved:
            return {"target": self.target}
        return {name: getattr(self, name) for name in _FACTS} | {"formula": self.formula()}

    def page(self) -> Page:
        return regression_page(self.regression, self.warnings)

    def record(self) -> Record:
        return regression_record(self.regression)

    @classmethod
    def restored(cls, record: Record) -> Self:
        return cls(restored_regression(record))
