"""What `fit_linear` returns, and all that a curve shares with it."""

import copy
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, Self

import numpy as np

from unbend.arguments import whole
from unbend.arrays import Bools, Floats
from unbend.display.page import Page
from unbend.errors import InputError, warn
from unbend.models.linear import learning, predicting, words
from unbend.models.linear.formula import formula
from unbend.models.linear.inputs import Inputs
from unbend.models.linear.record import Record
from unbend.models.linear.settings import Settings
from unbend.models.linear.solution import Solution, solve, to_raw
from unbend.models.result import Model
from unbend.moments.factor import VARIANCE
from unbend.predictive.student import Predictive

_QUICK_TO_SOLVE = 100  # coefficients; past this, an update leaves its doubts in `warnings`


@cache
def kernels() -> Any:
    """Numba is imported only when a single row first needs it."""
    from unbend.moments import givens

    return givens


@dataclass(repr=False, eq=False)
class LinearModel(Model):
    """y = wᵀφ(x) + noise, with the posterior w ~ N(`coef`, `coef_cov`).

    Where the noise is estimated, the posterior is Student's t with `dof` degrees of freedom,
    and `coef_sd` holds the standard errors.
    """

    n_dropped: int
    _notes: list[str]
    _inputs: Inputs
    _settings: Settings
    _record: Record
    _solved: Solution | None = None

    @property
    def target(self) -> str:
        """The name of the column that is predicted."""
        return self._inputs.schema.target.name

    @property
    def n_rows(self) -> int:
        return self._record.n_rows

    @property
    def warnings(self) -> list[str]:
        """What the reading gave, and any doubts about the model as it now stands."""
        return self._notes + words.doubts(self)

    @property
    def remarks(self) -> list[str]:
        return self._inputs.schema.reading.remarks

    @property
    def coef(self) -> Floats:
        """The intercept, then one for each feature, or for each ascending power of x."""
        return self._solution.coef.copy()

    @property
    def coef_names(self) -> list[str]:
        """The name of each of `coef`. A level's is "column=level"."""
        return self._names()[: len(self._solution.coef)]

    @property
    def coef_sd(self) -> Floats:
        """The square roots of the diagonal of `coef_cov`."""
        return np.asarray(np.hypot.reduce(self._solution.coef_root, axis=1, initial=0))

    @property
    def coef_cov(self) -> Floats:
        """S = (αI + βΦᵀΦ)⁻¹, for the raw coefficients."""
        return self._solution.coef_root @ self._solution.coef_root.T

    @property
    def alpha(self) -> float:
        """The prior precision. Under "auto", that of the standardised features' coefficients."""
        return self._solution.alpha

    @property
    def noise_sd(self) -> float:
        """The standard deviation of a reading; its root mean square, where each has its own."""
        return float(np.sqrt(self._solution.variance) * self._typical_sigma)

    @property
    def beta(self) -> float:
        """1 / noise_sd²."""
        return self.noise_sd**-2

    @property
    def dof(self) -> float:
        """n - edf, or infinity where the noise is known."""
        return self._solution.dof

    @property
    def chi2(self) -> float | None:
        """Σ (residual / sigma)², where `sigma` or `beta` was given."""
        return self._solution.residual if self._settings.stated else None

    @property
    def log_evidence(self) -> float:
        """log p(y), with the coefficients integrated out. Least squares has none, so NaN."""
        return float(self._solution.log_evidence)

    def design_matrix(self, x: Any) -> Floats:
        """Rows by coefficients: Φ, for which Φ @ coef is the prediction."""
        return predicting.on_rows(self, x, self._solution.basis.raw_columns).T

    def formula(self, *cells: str) -> str:
        """The mean as a spreadsheet formula, at full precision.

        Args:
            cells: What to call each column, such as "A2". By default, x or the columns' names.

        Example:
            >>> import unbend
            >>> unbend.curve_prior(1, alpha=1, beta=1, mean=[1, 2]).formula("A2")
            '=1.0+2.0*A2'
        """
        return formula(self._solution, self._inputs, self._record, cells)

    def predict(self, x: Any) -> Floats:
        """The predictive mean of each row."""
        return predicting.on_rows(self, x, lambda f: self._solution.at(f)[0], ranges=True)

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
        centre, scale = np.hstack([*predicting.located(self, x, noise, sigma)])
        return Predictive(centre, scale, self.dof)

    def outside(self, x: Any) -> Bools:
        """For each row, whether a column lies outside its training range or has a new level."""
        inputs = self._inputs
        schema = replace(inputs.schema, variables=(*inputs.ranged(self._record),))
        return schema.outside(inputs.table(x))

    def evaluate(
        self, x: Any, y: Any = None, *, level: float = 0.95, weights: Any = None, sigma: Any = None
    ) -> dict[str, float]:
        """Score the model: "rmse", "r2", "nll" and "coverage", as for a model from `fit`.

        Args:
            x, y, weights, sigma: Rows with a known target, as for `update`.
            level: That of the intervals whose coverage is counted.
        """
        return predicting.scored(self, x, y, level, weights, sigma).value()

    def sample_coef(self, size: int = 1, rng: Any = None) -> Floats:
        """Draws by coefficients, from the posterior.

        Args:
            size: How many draws.
            rng: A seed or a NumPy generator. Without one, each call is fresh.
        """
        return self.coef + self._draws(size, rng) @ to_raw(self._solution.basis).T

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
        solution = self._solution
        draws = solution.mean + self._draws(size, rng)
        return solution.origin + draws @ predicting.on_rows(self, x, solution.features)

    def update(self, x: Any, y: Any = None, *, weights: Any = None, sigma: Any = None) -> None:
        """Learn from one row or many, in place. The cost does not grow with the rows seen.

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
        if weights is None and sigma is None and self._took_one(x, y):
            self._solved = None
            return
        record, n_dropped, notes = learning.more(self, x, y, weights, sigma)
        after, doubts = replace(self, _record=record, _solved=None), []
        if record.n_rows > self.n_rows + 1 and record.basis.size <= _QUICK_TO_SOLVE:
            before = words.doubts(self)
            doubts = [doubt for doubt in words.doubts(after) if doubt not in before]
        warn(notes + doubts)  # first, since warnings may be set to raise
        self._record, self._solved = record, after._solved
        self._notes = list(dict.fromkeys(self._notes + notes))
        self.n_dropped += n_dropped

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
        learning.check_alike(self, other)
        return replace(
            self,
            n_dropped=self.n_dropped + other.n_dropped,
            _notes=list(dict.fromkeys(self._notes + other._notes)),
            _record=self._record.merge(other._record),
            _solved=None,
        )

    def copy(self) -> Self:
        """A model that learns apart from this one."""
        return copy.deepcopy(self)

    def __copy__(self) -> Self:
        return self.copy()  # a shallow copy would share the arrays that `update` writes to

    def _took_one(self, x: Any, y: Any) -> bool:
        """The short way for one row of plain numbers. Anything else goes through a table."""
        record, names, sigma = self._record, self._inputs.plain, self._settings.sigma
        if type(y) is not float:
            y = learning.one_number(y)
        if y is None or names is None or sigma is None:
            return False
        if type(x) is dict and self._inputs.schema.weights in x:
            return False
        if type(x) is not np.ndarray or x.ndim != 1 or x.dtype is not learning.FLOAT:
            x = learning.one_row(x, names)
        factor, centre = record.factor, record.basis.centre  # type: ignore[union-attr]
        return x is not None and kernels().add_affine(
            factor.upper,
            factor.sums,
            factor.forgetting,
            record.seen,
            record.origin,
            centre,
            x,
            y,
            sigma,
        )

    @property
    def _solution(self) -> Solution:
        if self._solved is None:
            self._solved = solve(self._record, self._settings, self._names())
        return self._solved

    @property
    def _typical_sigma(self) -> float:
        factor = self._record.factor
        return self._settings.sigma or float(np.sqrt(factor.sums[VARIANCE] / factor.count))

    def _names(self) -> list[str]:
        return ["intercept"] * self._record.basis.intercept + self._inputs.names

    def _require_noise(self) -> None:
        if np.isnan(self._solution.variance):
            raise InputError(words.NO_RESIDUAL)

    def _draws(self, size: int, rng: Any) -> Floats:
        self._require_noise()
        solution, generator = self._solution, np.random.default_rng(rng)
        draws = generator.standard_normal((whole("size", size), solution.root.shape[1]))
        if np.isfinite(solution.dof):
            draws /= np.sqrt(generator.chisquare(solution.dof, (size, 1)) / solution.dof)
        return np.asarray(np.sqrt(solution.variance) * draws @ solution.root.T)

    def forecasts(self, data: Any, sigma: Any = None) -> Iterator[Predictive]:
        for centre, scale in predicting.located(self, data, True, sigma):
            yield Predictive(centre, scale, self.dof)

    def _facts(self) -> dict[str, Any]:
        return words.facts(self)

    def page(self) -> Page:
        from unbend.models.linear.page import page

        return page(self)
