"""How a table's columns become features, at fitting and after."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import unbend
from unbend import DataWarning, InputError


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(2, 90))
    y = 2 * a - b + np.tile([10, 20, 60], 30) + rng.normal(0, 0.1, 90)
    return pd.DataFrame({"a": a, "b": b, "kind": ["p", "q", "r"] * 30, "y": y})


@pytest.mark.parametrize("alpha", [0, "auto"])
def test_without_an_intercept_each_level_has_its_own(table, alpha):
    model = unbend.fit_linear(table, "y", intercept=False, alpha=alpha)
    assert_allclose(model.coef, [2, -1, 10, 20, 60], atol=0.06)


def test_a_new_level_is_the_average_with_a_wide_interval(table):
    model = unbend.fit_linear(table, "y", alpha=0)
    with pytest.warns(DataWarning, match="'kind'"):
        found = model.predict_dist({"a": [0], "b": [0], "kind": ["new"]})
    assert found.mean() == pytest.approx([30], abs=0.1)
    assert found.std() > np.std([10, 20, 60])


@pytest.mark.filterwarnings("ignore:Column .* is outside the range")
def test_one_row_is_read_by_name(table):
    model = unbend.fit_linear(table, "y", features=["a", "b"], alpha=0)
    expected = model.coef @ [1, 3, 5]
    assert model.predict(pd.Series({"b": 5.0, "a": 3.0})) == pytest.approx(expected)


def test_one_row_of_an_array_keeps_the_arrays_order(table):
    x, y = table[["a", "b"]].to_numpy(), table["y"].to_numpy()
    model = unbend.fit_linear(x[:-1], y[:-1], features=["x1", "x0"], alpha=0)
    model.update(x[-1], y[-1])
    assert_allclose(model.coef, np.linalg.lstsq(np.c_[np.ones(90), x[:, ::-1]], y)[0])


def test_one_row_counts_as_its_weight_says():
    model = unbend.fit_linear({"a": [0, 1], "y": [0, 1], "n": [2, 2]}, "y", weights="n", alpha=0)
    model.update({"a": 2.0, "n": 3}, 5.0)
    expected = np.polyfit([0, 0, 1, 1, 2, 2, 2], [0, 0, 1, 1, 5, 5, 5], 1)
    assert_allclose(model.coef, expected[::-1])


def test_a_level_that_was_constant_is_not_ignored_by_an_update(table):
    with pytest.warns(DataWarning, match="'kind=p' is constant"):
        model = unbend.fit_linear(table[table["kind"] == "p"], "y")
    with pytest.raises(InputError, match="'kind'"):
        model.update(table, table["y"])


def test_curves_of_different_columns_do_not_merge(table):
    first, second = (unbend.fit_curve(x, "y", data=table, degree=1, alpha=0) for x in "ab")
    with pytest.raises(InputError, match="'a'; 'b'"):
        first.merge(second)


@pytest.mark.parametrize("analysis", [unbend.fit, unbend.fit_linear])
def test_a_target_does_not_predict_itself_unnoticed(table, analysis):
    assert analysis(table, table["y"]).to_dict() == analysis(table, "y").to_dict()
    with pytest.warns(DataWarning, match="'y' is a predictor"):
        analysis(table, np.log(table["y"]))
