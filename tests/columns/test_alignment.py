"""Rows are matched by position, with a warning where their labels say otherwise."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import unbend
from unbend.sklearn import BayesianRegressor, MaximalCorrelationSelector

X = pd.DataFrame({"x": np.linspace(0, 1, 60)})
Y = X["x"].rename("y") + np.random.default_rng(0).normal(0, 0.1, 60)
ONES, GROUPS = pd.Series(np.ones(60)), pd.Series(np.arange(60) % 6)


def relabelled(series):
    return series.set_axis(series.index[::-1])


@pytest.mark.parametrize(
    "analyse",
    [
        lambda: unbend.fit(X, relabelled(Y)),
        lambda: unbend.fit(X, Y, weights=relabelled(ONES)),
        lambda: unbend.fit(X.assign(y=Y), "y", groups=relabelled(GROUPS)),
        lambda: unbend.fit({"x": X["x"], "y": relabelled(Y)}, "y"),
        lambda: unbend.ace(X, relabelled(Y)),
        lambda: unbend.scan(X, relabelled(Y)),
        lambda: unbend.fit_linear(X, relabelled(Y)),
        lambda: unbend.fit_curve(X["x"], relabelled(Y)),
        lambda: unbend.fit_curve(X["x"], Y, weights=relabelled(ONES)),
        lambda: unbend.maximal_correlation(X["x"], relabelled(Y)),
        lambda: unbend.fit(X, Y).update(X, relabelled(Y)),
        lambda: unbend.fit(X, Y).evaluate(X, relabelled(Y)),
        lambda: unbend.fit_linear(X, Y).update(X, relabelled(Y)),
        lambda: unbend.fit_curve(X["x"], Y).evaluate(X["x"], relabelled(Y)),
        lambda: BayesianRegressor().fit(X, relabelled(Y)),
        lambda: BayesianRegressor().fit(X, Y, sample_weight=relabelled(ONES)),
        lambda: MaximalCorrelationSelector().fit(X, relabelled(Y)),
    ],
)
def test_an_index_in_another_order_gets_one_warning(analyse):
    with pytest.warns(unbend.DataWarning, match="index.*another order.*by position") as caught:
        analyse()
    assert len(caught) == 1


def test_position_decides_and_other_labels_are_no_fault():
    expected = np.polyfit(X["x"], Y, 1)[::-1]
    with pytest.warns(unbend.DataWarning, match="index"):
        assert_allclose(unbend.fit_linear(X, relabelled(Y), alpha=0).coef, expected)
    assert_allclose(unbend.fit_linear(X, Y.set_axis(Y.index + 100), alpha=0).coef, expected)
