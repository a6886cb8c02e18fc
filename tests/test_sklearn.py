import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks
from support import extrapolates, grouped, mixed

import unbend
from unbend.sklearn import (
    ACETransformer,
    AdditiveClassifier,
    AdditiveRegressor,
    BayesianRegressor,
    MaximalCorrelationSelector,
)

DATA = pd.DataFrame(mixed())
X, Y = DATA.drop(columns="y"), DATA["y"]
ESTIMATORS = [
    AdditiveRegressor(),
    AdditiveClassifier(),
    BayesianRegressor(),
    ACETransformer(),
    MaximalCorrelationSelector(k=2),
]


def expected_failures(estimator):
    reason = "with 30 columns on 15 rows, many θ fit exactly, and rounding picks among them"
    failing = isinstance(estimator, AdditiveRegressor | ACETransformer)
    return {"check_sample_weight_equivalence_on_dense_data": reason} if failing else {}


@pytest.mark.slow
# scikit-learn's checks use tiny tables, class labels as targets, and rows beyond the data.
@pytest.mark.filterwarnings("ignore:Column .* is outside the range")
@pytest.mark.filterwarnings("ignore:Columns .* are duplicates, and one is the target")
@pytest.mark.filterwarnings("ignore:The target 'y' is .*(exactly 0|in only)")
@pytest.mark.filterwarnings("ignore:The columns, .* separate the classes")
@pytest.mark.filterwarnings("ignore:The model misses 'y' at")  # the irises of another class
@pytest.mark.filterwarnings("ignore:There are as many coefficients as rows")
@parametrize_with_checks(ESTIMATORS, expected_failed_checks=expected_failures)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("frame", [X, pl.from_pandas(X), X.to_numpy()], ids=["pd", "pl", "array"])
def test_text_columns_and_the_spread_of_a_prediction(frame):
    mean, sd = AdditiveRegressor().fit(frame, Y).predict(frame, return_std=True)
    assert mean == pytest.approx(unbend.fit(DATA, "y").predict(DATA))
    assert np.median(sd) == pytest.approx(0.3, rel=0.15)


def test_known_precisions_give_the_closed_form():
    x = X[["a", "b"]].to_numpy()
    line = BayesianRegressor(prior_precision=2, noise_precision=5, fit_intercept=False)
    for rows in np.split(np.arange(len(x)), [1, 2, 150]):
        line.partial_fit(x[rows], Y.to_numpy()[rows])
    covariance = np.linalg.inv(2 * np.eye(2) + 5 * x.T @ x)
    assert line.coef_ == pytest.approx(5 * covariance @ x.T @ Y)
    wanted = np.sqrt(1 / 5 + np.sum(x @ covariance * x, axis=1))
    assert line.predict(x, return_std=True)[1] == pytest.approx(wanted)


def test_partial_fit_a_row_at_a_time_equals_one_fit():
    x, y, line = X[["a", "b"]].to_numpy()[:30], Y.to_numpy()[:30], BayesianRegressor()
    for k in range(len(x)):
        line.partial_fit(x[k : k + 1], y[k : k + 1])
    assert line.coef_ == pytest.approx(BayesianRegressor().fit(x, y).coef_)


def test_the_transformer_keeps_names_and_index():
    frame = X.assign(same=1.0).set_index(X.index + 7)
    with pytest.warns(unbend.DataWarning, match="'same' is constant"):
        found = ACETransformer().set_output(transform="pandas").fit_transform(frame, Y)
    assert [*found.columns] == [*frame.columns]
    assert found.index.equals(frame.index)
    assert not found["same"].any()
    assert np.corrcoef(found["b"], X["b"] ** 2)[0, 1] > 0.98


def test_columns_can_be_given_by_place():
    model = AdditiveRegressor(linear=[1], interactions=[(0, 1)]).fit(X, Y).model_
    assert model.interactions == [("a", "b")]
    assert np.diff(model.terms["b"]([-1, 0, 1]), 2) == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize("options", [{"k": 3}, {"fdr": 0.01}, {}])
def test_the_selector_drops_the_noise(options):
    selector = MaximalCorrelationSelector(**options).fit(X, Y)
    assert [*selector.get_feature_names_out()] == ["a", "b", "kind"]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Column .* is outside the range")
def test_a_grid_search_over_a_pipeline_in_two_processes():
    steps = MaximalCorrelationSelector(), ACETransformer(), BayesianRegressor()
    grid = {"maximalcorrelationselector__k": [1, 3]}
    search = GridSearchCV(make_pipeline(*steps), grid, cv=3, n_jobs=2, error_score="raise")
    assert search.fit(X, Y).best_params_ == {"maximalcorrelationselector__k": 3}
    assert search.best_score_ > 0.85


@pytest.mark.parametrize(
    "analyse",
    [
        lambda: unbend.fit(DATA, "y"),
        lambda: unbend.ace(DATA, "y"),
        lambda: unbend.fit_linear(DATA, "y"),
        lambda: unbend.fit_curve(X["a"], Y, basis="spline"),
        lambda: unbend.maximal_correlation(X["a"], Y),
        lambda: unbend.scan(DATA),
    ],
)
def test_results_pickle(analyse):
    facts = (result := analyse()).to_dict()
    assert pickle.loads(pickle.dumps(result)).to_dict() == facts


@pytest.mark.parametrize("dtype", [float, int])
def test_masked_is_missing(dtype):
    x = np.arange(10, dtype=dtype)
    spoiled, line = np.ma.masked_equal(np.r_[x[:-1], -999], -999), BayesianRegressor()
    line.set_params(prior_precision=0, noise_precision=1)
    assert_allclose(line.fit(x[:, None], spoiled).coef_, 1)
    assert line.model_.n_dropped == 1
    assert MaximalCorrelationSelector().fit(x[:, None], spoiled).result_.n_dropped == 1
    pairs = MaximalCorrelationSelector().fit(spoiled[:, None], x).result_.pairs
    assert pairs["n_rows"].tolist() == [9]
    with pytest.raises(ValueError, match="NaN"):
        line.fit(spoiled[:, None], x)
    with pytest.raises(unbend.InputError, match="missing at row 9"):
        line.fit(x[:, None], x, sample_weight=spoiled + 1)


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas])
def test_the_selector_keeps_numbers_beside_dates(convert):
    x, noise = np.random.default_rng(0).normal(size=(2, 200))
    frame = pd.DataFrame({"x": x, "noise": noise, "day": pd.date_range("2024-01-01", periods=200)})
    chosen = MaximalCorrelationSelector(k=2).fit_transform(convert(frame), x + np.arange(200) / 50)
    assert chosen.equals(convert(frame[["x", "day"]]))


@pytest.mark.parametrize("levels", [("a", "b"), (2**60, 2**60 + 1)])
def test_each_column_of_a_list_of_rows_keeps_its_type(levels):
    rows, y = [[k / 2, levels[k % 2]] for k in range(20)], [k + 5 * (k % 2) for k in range(20)]
    line = BayesianRegressor(prior_precision=0, noise_precision=1, categorical=[1]).fit(rows, y)
    assert_allclose(line.coef_, [2, 5])
    assert MaximalCorrelationSelector(k=2, categorical=[1]).fit_transform(rows, y).tolist() == rows


@extrapolates
def test_groups_and_time_are_columns_of_x_or_arrays():
    table = pd.DataFrame(grouped(np.random.default_rng(0), 12)(np.arange(240) % 12))
    X, y = table[["x", "g"]].assign(t=np.arange(240)), table["y"]
    named = AdditiveRegressor(groups="g", time=2).fit(X, y)
    assert_allclose(named.predict(X), unbend.fit(X, y, groups="g", time="t").predict(X))
    given = AdditiveRegressor().fit(X[["x"]], y, groups=X["g"])
    assert_allclose(
        given.predict(X[["x"]]), unbend.fit(X[["x"]], y, groups=X["g"]).predict(X[["x"]])
    )
    assert given.model_.group_sd


@extrapolates
def test_the_classifier_and_a_count_regressor_are_those_of_fit():
    features, kind = DATA.drop(columns="kind"), DATA["kind"]
    classifier = AdditiveClassifier().fit(features, kind)
    assert_allclose(
        classifier.predict_proba(features), unbend.fit(DATA, "kind").predict_proba(DATA)
    )
    graded = AdditiveClassifier().fit(features, kind.astype(pd.CategoricalDtype([*"rqp"], True)))
    assert (graded.model_.classes, [*graded.classes_]) == ([*"rqp"], [*"pqr"])
    assert graded.score(features, kind) > 0.85
    table = pd.DataFrame({"a": X["a"], "e": X["b"] + 2})
    counts = np.random.default_rng(0).poisson(table["e"])
    found = AdditiveRegressor(exposure="e").fit(table, counts).predict(table)
    assert_allclose(found, table["e"], rtol=0.15)


def test_a_remainder_learns_three_columns_together():
    x = np.random.default_rng(0).uniform(-1, 1, (800, 3))
    y = x[:, 0] + 3 * x.prod(axis=1)
    plain, fuller = (AdditiveRegressor(remainder=k).fit(x[:600], y[:600]) for k in (False, True))
    inner = x[600:] * 0.9
    truth = inner[:, 0] + 3 * inner.prod(axis=1)
    assert plain.score(inner, truth) < 0.8 < 0.95 < fuller.score(inner, truth)
