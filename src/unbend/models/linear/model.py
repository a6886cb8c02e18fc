"""What `fit_linear` returns, and all that a curve shares with it."""

from collections.abc import Iterator
from contextlib import suppress
from copy import deepcopy
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np

from unbend.answers import stand_ins
from unbend.arguments import flag, tails
from unbend.arrays import Bools, Floats, Record
from unbend.display.explorer import Explorer
from unbend.display.page import Page
from unbend.driver.conjugate.posterior import CurvePosterior, to_raw
from unbend.driver.nonlinear import LawPosterior
from unbend.errors import InputError, warn
from unbend.export import curves
from unbend.export.inverse import inverse
from unbend.export.program import Program
from unbend.export.spreadsheet import formula
from unbend.fitting.checks.checks import Checks
from unbend.fitting.curves import prediction
from unbend.fitting.curves.cautions import cautions
from unbend.fitting.curves.checking import checks
from unbend.fitting.curves.kept import coef_interval
from unbend.fitting.curves.rank_one import add_row
from unbend.fitting.curves.state import CurveState
from unbend.fitting.curves.updating import merged, updated
from unbend.fitting.model import FittedModel
from unbend.models.decisions import Deciding
from unbend.models.result import Predictor
from unbend.predictive.distribution import Distribution
from unbend.storage.columns import CHECKS
from unbend.storage.curves import curve_record, restored_curve
from unbend.storage.layout import optional
from unbend.summaries.curve import page
from unbend.summaries.explorer import of_curve
from unbend.tables.familiar import Familiar
from unbend.tables.observation import TRIALS, Observation

_QUICK_TO_SOLVE = 100  # coefficients; past this, an update leaves its cautions in `warnings`
_FACTS = (
    *("target", "coef", "coef_sd", "coef_cov", "coef_names", "alpha", "beta"),
    *("noise_sd", "dof", "chi2", "log_evidence", "diagnostics"),
)


class LinearModel(Deciding, Predictor):
    """y = wᵀφ(x) + noise, with the posterior w ~ N(`coef`, `coef_cov`).

    Where the noise is estimated, the posterior is Student's t with `dof` degrees of freedom,
    and `coef_sd` holds the standard errors.
    """

    def __init__(self, state: CurveState) -> None:
        self.state = state
        self._checked: tuple[CurvePosterior | None, Checks | None] = None, None
        self._cautioned: tuple[CurvePosterior | None, list[str]] = None, []

    @property
    def target(self) -> str:
        """The name of the column that is predicted."""
        return self.state.features.target

    @property
    def n_rows(self) -> int:
        return self.state.n_rows

    @property
    def n_dropped(self) -> int:
        return self.state.n_dropped

    @property
    def warnings(self) -> list[str]:
        """Those that reading the rows gave, and any about the model as it now stands."""
        return [*self.state.notes, *self._cautions]

    @property
    def remarks(self) -> list[str]:
        return self.state.features.schema.reading.remarks

    @property
    def coef(self) -> Floats:
        """The intercept, then one for each feature, or for each ascending power of x."""
        return self.state.posterior.coef.copy()

    @property
    def coef_names(self) -> list[str]:
        """The name of each of `coef`. A level's is "column=level"."""
        return self.state.coef_names[: len(self.state.posterior.coef)]

    @property
    def coef_sd(self) -> Floats:
        """The square roots of the diagonal of `coef_cov`."""
        return self.state.posterior.coef_sd

    @property
    def coef_cov(self) -> Floats:
        """S = (αI + βΦᵀΦ)⁻¹, for the raw coefficients. `fit_linear`'s default widens it."""
        with np.errstate(over="ignore", invalid="ignore"):  # past 1e308, an entry is not finite
            covariance = self.state.posterior.coef_root @ self.state.posterior.coef_root.T
        return np.where(np.diag(np.isinf(self.coef_sd)), np.inf, covariance)

    @property
    def alpha(self) -> float | None:
        """The prior precision; under "auto", of the standardised features. None for a law."""
        return None if self.state.law else self.state.posterior.alpha

    @property
    def noise_sd(self) -> float:
        """The standard deviation of a reading; its root mean square, where each has its own."""
        return self.state.noise_sd

    @property
    def beta(self) -> float:
        """1 / noise_sd²."""
        return self.noise_sd**-2

    @property
    def dof(self) -> float:
        """n - edf, or infinity where the noise is known."""
        return self.state.posterior.dof

    @property
    def chi2(self) -> float | None:
        """Σ (residual / sigma)², where `sigma` or `beta` was given."""
        return self.state.posterior.residual if self.state.settings.stated else None

    @property
    def log_evidence(self) -> float:
        """log p(y), with the coefficients integrated out. Least squares has none, so NaN."""
        return float(self.state.posterior.log_evidence)

    @property
    def diagnostics(self) -> dict[str, Any] | None:
        """How the model does on held-out rows, with the keys that a model from `fit` has.

        It is None while the rows are too few to hold any out.

        Example:
            >>> import numpy as np, unbend
            >>> x = np.linspace(0, 1, 400)
            >>> y = 3 * x + np.random.default_rng(0).normal(0, 0.5, 400)
            >>> round(unbend.fit_curve(x, y).diagnostics["rmse"], 1)
            0.5
        """
        return deepcopy(self._checks.diagnostics()) if self._checks else None

    def coef_interval(self, level: float = 0.95) -> tuple[Floats, Floats]:
        """The lower and upper end for each of `coef`: ± t standard errors.

        For a law it is the profile interval, which may be lopsided or infinite.

        Example:
            >>> import unbend
            >>> line = unbend.fit_curve([0, 1, 2, 3], [1.1, 2.9, 4.9, 7.1], degree=1, alpha=0)
            >>> [end.round(1) for end in line.coef_interval(0.9)]
            [array([0.7, 1.8]), array([1.3, 2.2])]
        """
        self.state.require_noise()
        lower, upper = coef_interval(self.state, level)
        return lower, upper

    def design_matrix(self, x: Any) -> Floats:
        """Rows by coefficients: Φ, for which Φ @ coef is the prediction."""
        basis, expand = self.state.posterior.basis, self.state.features.expand
        return prediction.on_rows(
            self.state, x, lambda rows: basis.raw_columns(expand(rows)), ranges=False
        ).T

    def formula(self, *cells: str) -> str:
        """The mean as a spreadsheet formula, at full precision.

        Args:
            cells: What to call each column, such as "A2". By default, x or the columns' names.

        Example:
            >>> import unbend
            >>> unbend.curve_prior(1, alpha=1, beta=1, mean=[1, 2]).formula("A2")
            '=1.0+2.0*A2'
        """
        return formula(self.state, cells)

    def explorer(self) -> Explorer:
        return of_curve(self.state)

    def programs(self, level: float, outside: bool) -> dict[str, Program]:
        programs = {"Predict": curves.program(self.state, level, outside)}
        return programs | ({"Read back": back} if (back := inverse(self.state, level)) else {})

    def predict(self, x: Any) -> Floats:
        """The predictive mean of each row."""
        eta = self.state.eta
        return prediction.on_rows(
            self.state, x, lambda rows: eta.mean(rows) * rows.get(TRIALS, 1.0)
        )

    def predict_quantiles(self, x: Any, quantiles: Any, *, sigma: Any = None) -> Floats:
        """Rows by quantiles, for probabilities such as [0.1, 0.5, 0.9]."""
        return self.predict_dist(x, sigma=sigma).quantiles(quantiles)

    def predict_dist(self, x: Any, noise: bool = True, *, sigma: Any = None) -> Distribution:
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
        if noise:
            model = self.state.model
            return model.distribution(
                prediction.on_rows(self.state, x, model.parameters, sigma=sigma)
            )
        self.state.require_noise()
        moments = partial(prediction.band_moments, self.state)
        return prediction.of_curve(self.state, prediction.on_rows(self.state, x, moments))

    def outside(self, x: Any, *, joint: bool = False) -> Bools:
        """For each row, whether a column lies outside its training range or has a new level.

        With `joint`, usual values in a new combination are marked too.
        """
        schema, familiar = replace(self.state.schema, observation=Observation()), None
        if flag("joint", joint) and self.n_rows:
            familiar = Familiar.of(schema.variables, self.state.sample.x)
        return schema.outside(self.state.features.table(x), familiar)

    def evaluate(
        self, x: Any, y: Any = None, *, level: float = 0.95, weights: Any = None, sigma: Any = None
    ) -> dict[str, float]:
        """Score the model: "rmse", "r2", "nll" and "coverage", as for a model from `fit`.

        Args:
            x, y, weights, sigma: Rows with a known target, as for `update`.
            level: That of the intervals whose coverage is counted.
        """
        tails(level)
        return prediction.scores(self.state, x, y, level, weights, sigma).value()

    def sample_coef(self, size: int = 1, rng: Any = None) -> Floats:
        """Draws by coefficients, from the posterior.

        Args:
            size: How many draws.
            rng: A seed or a NumPy generator. Without one, each call is fresh.
        """
        self.state.require_noise()
        fit = self.state.posterior
        draws = prediction.deviations(fit, fit.root_of_coef, size, np.random.default_rng(rng))
        draws = self.coef + draws @ to_raw(fit.basis).T
        return draws.clip(*fit.law.ends) if isinstance(fit, LawPosterior) else draws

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
        return prediction.curves(self.state, x, size, rng)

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
        before = self.state
        if weights is None and sigma is None and (after := add_row(before, x, y)):
            self.state = after
            return
        after, warnings = updated(before, x, y, weights, sigma)
        if after.n_rows > before.n_rows + 1 and after.learned.basis.size <= _QUICK_TO_SOLVE:
            old = self._cautions
            warnings += [caution for caution in cautions(after) if caution not in old]
        warn(warnings)  # first, since warnings may be set to raise
        self.state = after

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
        return type(self)(merged(self.state, other.state)).came_from(
            self._origin, self._keeps_rows and other._keeps_rows
        )

    def copy(self) -> Self:
        """A model that learns apart from this one."""
        return deepcopy(self)

    __copy__ = copy  # a shallow copy would share the arrays that `update` writes to

    def forecasts(self, data: Any, sigma: Any = None) -> Iterator[Distribution]:
        model = self.state.model
        return map(
            model.distribution, prediction.by_chunk(self.state, data, model.parameters, sigma)
        )

    def page(self) -> Page:
        return page(self.state, self.warnings, self._checks)

    def record(self, rows: bool) -> Record:
        """The checks and the cautions need the real rows, so they are stored beside stand-ins."""
        state = self.state if rows else stand_ins.curve(self.state)
        if state.sample.are_real or state.why_unsolved:
            return curve_record(state)
        checked = self._checks and CHECKS.write(
            self._checks if rows else self._checks.without_rows()
        )
        return curve_record(state) | {"checks": checked, "cautions": self._cautions}

    @classmethod
    def restored(cls, record: Record) -> Self:
        model = cls(restored_curve(record))
        if "checks" in record:
            model._checked = model.state.posterior, optional(CHECKS).read(record["checks"])
            model._cautioned = model.state.posterior, record["cautions"]
        return model

    @property
    def _cautions(self) -> list[str]:
        stored, told = self._cautioned
        return told if stored and stored is self.state.solved else [*cautions(self.state)]

    @property
    def _model(self) -> FittedModel:
        self.state.require_noise()
        if not self.n_rows:
            raise InputError(
                "The model has no rows yet to average over. Give it some with `update`."
            )
        return self.state.model

    @property
    def _checks(self) -> Checks | None:
        """They are kept until the posterior changes."""
        if not self.state.why_unsolved and self._checked[0] is not self.state.posterior:
            self._checked = self.state.posterior, checks(self.state)
        return self._checked[1]

    def _facts(self) -> dict[str, Any]:
        if self.state.why_unsolved:
            return {"target": self.target}
        facts = {name: getattr(self, name) for name in _FACTS} | {"formula": None}
        with suppress(InputError):  # it is too long for a cell
            facts["formula"] = self.formula()
        return facts
