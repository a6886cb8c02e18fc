"""unbend as scikit-learn estimators. They need the `sklearn` extra.

X may be a data frame with text, date and boolean columns. Options name a column, or give its
place. Each estimator keeps unbend's own result, for its summary, `plot` and `report`.
"""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from numbers import Integral
from typing import Any, Self

import narwhals as nw
import numpy as np
from narwhals.dependencies import is_into_dataframe
from sklearn.base import (
    BaseEstimator,
    ClassifierMixin,
    OneToOneFeatureMixin,
    RegressorMixin,
    TransformerMixin,
)
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import check_consistent_length, check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_is_fitted, column_or_1d, validate_data

import unbend
from unbend.arguments import one_of, positive, whole
from unbend.arrays import Bools, Floats
from unbend.columns.labels import plain
from unbend.columns.table import Frame, indexed_like
from unbend.columns.values import as_cells, declared_order, floats_would_spoil, unmasked
from unbend.dependence.correlation import SIGNIFICANCE
from unbend.errors import warn
from unbend.fitting.curves.sums import with_first_rows
from unbend.models.linear.fitting import checked_settings, empty_linear
from unbend.models.linear.model import LinearModel
from unbend.tables.roles import with_roles
from unbend.tables.sources import open_table

__all__ = [
    "ACETransformer",
    "AdditiveClassifier",
    "AdditiveRegressor",
    "BayesianRegressor",
    "MaximalCorrelationSelector",
]

_NAMING = {"categorical", "linear", "monotone", "periodic", "groups", "time", "exposure"}


class _Estimator(BaseEstimator):
    """Checks X and y as scikit-learn expects, without turning a data frame into numbers."""

    _allow_nan = True

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required, tags.input_tags.allow_nan = True, self._allow_nan
        return tags

    @property
    def _names(self) -> list[str]:
        given = getattr(self, "feature_names_in_", None)
        return [f"x{j}" for j in range(self.n_features_in_)] if given is None else [*given]

    def _table(self, X: Any, reset: bool = False, fewest: int = 1) -> Any:
        if not reset:
            check_is_fitted(self)
        if is_into_dataframe(X):
            validate_data(self, X, reset=reset, skip_check_array=True)
        else:
            X = as_cells(X)
            dtype = None if floats_would_spoil(X) else float
            finite = "allow-nan" if self._allow_nan else True
            checks = {"dtype": dtype, "ensure_all_finite": finite, "ensure_min_samples": fewest}
            X = validate_data(self, X, reset=reset, **checks)
        table = open_table(X)
        assert isinstance(table, Frame)
        if table.names == self._names:
            return table
        return dict(zip(self._names, table.cells.values(), strict=True))  # matched by place

    def _target(self, y: Any, numeric: bool) -> Any:
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        if hasattr(y, "name") and not numeric:  # a series may know that it holds levels
            return y
        # A masked row is dropped as missing, though scikit-learn's rule is to refuse NaN.
        checks = {"dtype": float if numeric else None, "ensure_all_finite": not np.ma.is_masked(y)}
        values = check_array(unmasked(y), ensure_2d=False, input_name="y", **checks)
        return indexed_like(y, column_or_1d(values, warn=True))

    def _options(self) -> dict[str, Any]:
        """Return the parameters as unbend's own arguments."""
        options: dict[str, Any] = self.get_params(deep=False)
        for key in _NAMING & {*options}:
            options[key] = self._named(options[key])
        if isinstance(options.get("interactions"), list | tuple):
            options["interactions"] = self._named(options["interactions"])
        if "random_state" in options:
            state = options.pop("random_state")
            fixed = isinstance(state, Integral)
            options["seed"] = int(state if fixed else check_random_state(state).randint(2**31))
        return options

    def _named(self, given: Any) -> Any:
        if isinstance(given, Mapping):
            return {self._named(key): value for key, value in given.items()}
        if isinstance(given, list | tuple | np.ndarray):
            return [self._named(item) for item in given]
        if isinstance(given, Integral):
            return self._names[whole("a column's place", given, 0, self.n_features_in_ - 1)]
        return given


def _weights(given: Any) -> Any:
    if given is None:
        return None
    checks = {"input_name": "sample_weight", "ensure_all_finite": not np.ma.is_masked(given)}
    weights = column_or_1d(check_array(unmasked(given), ensure_2d=False, **checks))
    if not weights.any():
        raise unbend.InputError("Every sample weight is zero. Give some row a weight.")
    return indexed_like(given, weights)


class _Regressor(RegressorMixin, _Estimator):
    model_: Any

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """The predictive mean of each row; with `return_std`, its standard deviation too."""
        table = self._table(X)
        if not return_std:
            return self.model_.predict(table)
        predicted = self.model_.predict_dist(table)
        return predicted.mean(), predicted.std()

    def predict_quantiles(self, X: Any, quantiles: Any) -> Any:
        """Rows by quantiles, for probabilities such as [0.1, 0.5, 0.9]."""
        table = self._table(X)
        return self.model_.predict_quantiles(table, quantiles)


@dataclass(repr=False, eq=False, kw_only=True)
class AdditiveRegressor(_Regressor):
    """θ(y) = b + Σ fⱼ(xⱼ) + Σ fⱼₖ(xⱼ, xₖ) + σ(x) T. The parameters are those of `unbend.fit`.

    Attributes:
        model_: What `unbend.fit` returned.

    Example:
        >>> x = np.linspace(0, 3, 100)[:, None]
        >>> AdditiveRegressor().fit(x, 1 + x[:, 0] ** 2).predict([[2.0]]).round(1)
        array([5.])
    """

    categorical: Any = ()
    linear: Any = ()
    monotone: Any = None
    periodic: Any = None
    response: str = "auto"
    interactions: Any = "auto"
    spread: bool = True
    heavy_tails: bool = True
    random_state: Any = 0
    groups: Any = None
    time: Any = None
    family: str | None = None
    exposure: Any = None
    remainder: bool = False
    relative_weights: bool | None = None

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, time: Any = None
    ) -> Self:
        """`sample_weight` is `weights` in `unbend.fit`.

        `groups` and `time` here hold a value for each row, which `predict` will not have. The
        parameters of those names instead name a column of X, so that it knows each row's own.
        """
        table, y = self._table(X, True, 2), self._target(y, True)
        options = self._options()
        one_of("family", self.family or "auto", ("auto", "continuous", "count", "hurdle"))
        if self.family in (None, "auto") and len(values := np.unique(y)) == 2:
            # A binary model predicts a chance, which is the mean only of 0 and 1.
            options["family"] = "auto" if [*values] == [0, 1] else "continuous"
        self.model_ = _additive(table, y, sample_weight, options, groups=groups, time=time)
        return self


@dataclass(repr=False, eq=False, kw_only=True)
class AdditiveClassifier(ClassifierMixin, _Estimator):
    """P(class k) ∝ exp(bₖ + Σ fⱼₖ(xⱼ) + pairs), by `unbend.fit`, whose parameters these are.

    Args:
        family: "auto" is binary for two classes, and otherwise categorical, or ordinal if y is an
            ordered categorical. Give "ordinal" for classes that are numbers in order.

    Attributes:
        classes_: The classes, sorted.
        model_: What `unbend.fit` returned.

    Example:
        >>> x = np.random.default_rng(0).normal(size=(300, 2))
        >>> kind = np.where(x[:, 0] + x[:, 1] > 0, "wet", "dry")
        >>> AdditiveClassifier().fit(x[:, :1], kind).predict([[-2.0], [2.0]]).tolist()
        ['dry', 'wet']
    """

    family: str = "auto"
    categorical: Any = ()
    linear: Any = ()
    monotone: Any = None
    periodic: Any = None
    interactions: Any = "auto"
    random_state: Any = 0
    groups: Any = None
    time: Any = None
    relative_weights: bool | None = None

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, time: Any = None
    ) -> Self:
        """The last three arguments are as for `AdditiveRegressor`."""
        table, y, options = self._table(X, True, 2), self._target(y, False), self._options()
        one_of("family", self.family, ("auto", "binary", "categorical", "ordinal"))
        check_classification_targets(y)
        self.classes_ = np.unique(y)
        weights = _weights(sample_weight)
        check_consistent_length(y, weights)
        if len(np.unique(y if weights is None else np.asarray(y)[np.asarray(weights) > 0])) < 2:
            raise unbend.InputError("y holds only one class. Give rows of at least two.")
        if self.family == "auto" and len(self.classes_) > 2 and not declared_order(y):
            options["family"] = "categorical"
        self.model_ = _additive(table, y, sample_weight, options, groups=groups, time=time)
        return self

    def predict_proba(self, X: Any) -> Floats:
        """Rows by `classes_`. A class whose rows all had no weight has the probability 0."""
        table = self._table(X)
        probabilities = self.model_.predict_proba(table)
        by_class = dict(zip(self.model_.classes, probabilities.T, strict=True))
        zeros = np.zeros(len(probabilities))
        return np.column_stack([by_class.get(plain(label), zeros) for label in self.classes_])

    def predict(self, X: Any) -> Any:
        """The likeliest class of each row."""
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]


def _additive(table: Any, y: Any, weights: Any, options: dict[str, Any], **arrays: Any) -> Any:
    for key, given in arrays.items():
        if given is not None and options[key] is not None:
            raise unbend.InputError(f"`{key}` is both a parameter and given to `fit`. Give one.")
        options[key] = options[key] if given is None else given
    return unbend.fit(table, y, weights=_weights(weights), **options)


@dataclass(repr=False, eq=False, kw_only=True)
class BayesianRegressor(_Regressor):
    """y = w₀ + Σ wⱼxⱼ + noise, by `unbend.fit_linear`.

    Args:
        prior_precision: That of the coefficients: `alpha` in `fit_linear`. 0 is least squares.
        noise_precision: One over the noise's variance, if it is known: `beta` in `fit_linear`.
        fit_intercept, forgetting, categorical, relative_weights: As in `fit_linear`.

    Attributes:
        model_: What `unbend.fit_linear` returned.
        coef_, intercept_: The posterior means. `model_.coef_names` names them.

    Example:
        >>> line = BayesianRegressor(prior_precision=0).fit([[0], [1], [2]], [1, 3, 5])
        >>> line.partial_fit([[3]], [7]).coef_.round(6)
        array([2.])
    """

    prior_precision: float | str = "auto"
    noise_precision: float | None = None
    fit_intercept: bool = True
    forgetting: float = 1.0
    categorical: Any = ()
    relative_weights: bool | None = None
    _allow_nan = False

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Start afresh. `sample_weight` is `weights` in `unbend.fit`."""
        alpha, beta = self._precisions()
        self.model_ = unbend.fit_linear(
            self._table(X, True, 2 if alpha == "auto" or beta is None else 1),
            self._target(y, True),
            categorical=self._named(self.categorical),
            intercept=self.fit_intercept,
            alpha=alpha,
            beta=beta,
            weights=_weights(sample_weight),
            relative_weights=self.relative_weights,
            forgetting=self.forgetting,
        )
        return self

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn from one row or many. The first call must meet every level of a text column."""
        first, weights = not hasattr(self, "model_"), _weights(sample_weight)
        table, y = self._table(X, first), self._target(y, True)
        if not first:
            self.model_.update(table, y, weights=weights)
            return self
        settings = checked_settings(*self._precisions(), 0, self.forgetting)
        table, roles = with_roles(table, target=y, weights=weights)
        levels = self._named(self.categorical)
        form = self.fit_intercept, settings, self.relative_weights
        empty, rows = empty_linear(table, roles, self._names, levels, *form)
        self.model_ = LinearModel(with_first_rows(empty, rows))
        warn(self.model_.state.notes)
        return self

    def _precisions(self) -> tuple[float | str, float | None]:
        alpha, beta = self.prior_precision, self.noise_precision
        return (
            alpha if alpha == "auto" else positive("prior_precision", alpha, zero=True),
            None if beta is None else positive("noise_precision", beta),
        )

    @property
    def coef_(self) -> Any:
        return self.model_.coef[int(self.fit_intercept) :]

    @property
    def intercept_(self) -> float:
        return float(self.model_.coef[0] * self.fit_intercept)


@dataclass(repr=False, eq=False, kw_only=True)
class ACETransformer(OneToOneFeatureMixin, TransformerMixin, _Estimator):
    """Turn each xⱼ into the fⱼ(xⱼ) that minimise E[θ(y) - Σ fⱼ(xⱼ)]², by `unbend.ace`.

    Columns keep their names. One that `ace` leaves out, such as a constant, becomes 0.

    Args:
        categorical, linear, monotone, periodic, relative_weights: As in `unbend.ace`.
        random_state: Its `seed`.

    Attributes:
        result_: What `unbend.ace` returned. θ is `result_.response`.

    Example:
        >>> x = np.linspace(-1, 1, 100)[:, None]
        >>> straightened = ACETransformer().fit_transform(x, x[:, 0] ** 2)
        >>> bool(np.corrcoef(straightened[:, 0], x[:, 0] ** 2)[0, 1] > 0.99)
        True
    """

    categorical: Any = ()
    linear: Any = ()
    monotone: Any = None
    periodic: Any = None
    random_state: Any = 0
    relative_weights: bool | None = None

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """y may hold numbers or levels. `sample_weight` is `weights` in `unbend.fit`."""
        table, y = self._table(X, True, 2), self._target(y, False)
        self.result_ = unbend.ace(table, y, weights=_weights(sample_weight), **self._options())
        return self

    def transform(self, X: Any) -> Floats:
        """Rows by columns: each fⱼ(xⱼ)."""
        table = self._table(X)
        terms = self.result_.transform(table)
        columns = np.zeros((len(terms), self.n_features_in_))
        columns[:, [self._names.index(name) for name in self.result_.terms]] = terms
        return columns


@dataclass(repr=False, eq=False)
class MaximalCorrelationSelector(SelectorMixin, _Estimator):
    """Keep the columns of highest ρ = max corr(f(xⱼ), g(y)), by `unbend.scan`.

    Args:
        k: Keep at most so many, or "all".
        fdr: Keep only those found at this false discovery rate. With neither, it is 0.05.
        categorical, relative_weights: As in `scan`, whose `seed` is `random_state`.

    Attributes:
        scores_, pvalues_, qvalues_: For each column; the score is `rho_adjusted`.
        result_: What `unbend.scan` returned.

    Example:
        >>> x = np.random.default_rng(0).normal(size=(300, 3))
        >>> MaximalCorrelationSelector(k=1).fit(x, x[:, 1] ** 2).get_support()
        array([False,  True, False])
    """

    k: int | str | None = None
    _: KW_ONLY
    fdr: float | None = None
    categorical: Any = ()
    random_state: Any = 0
    relative_weights: bool | None = None

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """y may hold numbers or levels. `sample_weight` is `weights` in `unbend.fit`."""
        table, y, options = self._table(X, True, 2), self._target(y, False), self._options()
        k, fdr = options.pop("k"), options.pop("fdr")
        most = self.n_features_in_ if k in (None, "all") else whole("k", k)
        rate = positive("fdr", fdr) if fdr is not None else SIGNIFICANCE if k is None else 1.0
        if rate > 1:
            raise unbend.InputError(f"`fdr` is a share, such as 0.05; it is {fdr!r}.")
        self.result_ = unbend.scan(table, y, weights=_weights(sample_weight), **options)
        pairs = self.result_.pairs
        ranked = np.array([self._names.index(name) for name in pairs["x"]], int)
        by_column = np.tile([[0.0], [1.0], [1.0]], self.n_features_in_)
        by_column[:, ranked] = pairs["rho_adjusted"], pairs["pvalue"], pairs["qvalue"]
        self.scores_, self.pvalues_, self.qvalues_ = by_column
        kept = ranked[pairs["qvalue"] <= rate][:most]
        self._support = np.isin(np.arange(self.n_features_in_), kept)
        return self

    def transform(self, X: Any) -> Any:
        """The chosen columns. A data frame with dates stays one, since an array has one type."""
        if not is_into_dataframe(X):
            return super().transform(as_cells(X))
        frame = nw.from_native(X, eager_only=True)
        if not any(dtype.is_temporal() for dtype in frame.schema.dtypes()):
            return super().transform(X)
        self._table(X)  # which checks the columns
        return frame[:, self.get_support(indices=True).tolist()].to_native()

    def _get_support_mask(self) -> Bools:
        check_is_fitted(self)
        return self._support
