import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import expit
from support import allowing, extrapolates, mixed, neighbours, real, seeds

import unbend
from unbend import DataWarning


def curved(n=500, seed=0):
    x, z, e = np.random.default_rng(seed).normal(size=(3, n))
    return {"x": x, "z": z, "y": 3 * x + np.sin(2 * z) + 0.5 * e}


def error(model):
    new = curved(2000, 1)
    return np.sqrt(np.mean((model.predict(new) - 3 * new["x"] - np.sin(2 * new["z"])) ** 2))


def changed(data, column, rows, value):
    data = {name: np.array(values) for name, values in data.items()}
    data[column][rows] = value
    return data


@pytest.mark.parametrize(("n", "rare"), [(200, 2), (200, 3), (100_000, 5)])
@pytest.mark.parametrize("usual", ["level", "number", "gap"])
def test_rare_rows_that_agree_are_a_signal(n, rare, usual, monkeypatch):
    monkeypatch.setattr("unbend.tables.source.SAMPLE_ROWS", 2000)  # which misses the rare rows
    rng = np.random.default_rng(0)
    x, odd = rng.normal(size=n), rng.permutation(n) < rare
    sign = {
        "level": np.where(odd, "rare", rng.choice([*"abcd"], n)),
        "number": 1.0 * odd,
        "gap": np.where(odd, np.nan, rng.normal(size=n)),
    }[usual]
    model = unbend.fit({"x": x, "sign": sign}, x + 100 * odd + rng.normal(size=n))
    errors = model.predict({"x": x, "sign": sign}) - x - 100 * odd
    assert np.abs(errors[odd]).max() < 3
    assert errors[~odd].std() < 0.3


@extrapolates
@pytest.mark.parametrize(
    ("column", "value"),
    [("y", 1e4), ("y", 2e30), ("y", -1e308), ("y", 40), ("x", 1e4), ("x", -1e308), ("z", 1e4)],
)
def test_a_mistyped_value_is_named_and_costs_little(column, value):
    data = curved()
    row = np.argsort(data["x"])[487]
    with pytest.warns(DataWarning, match=f"'{column}'.* at row {row} "):
        model = unbend.fit(changed(data, column, row, value), "y")
    assert error(model) < 1.1 * error(unbend.fit(data, "y"))
    assert model.diagnostics["worst_rows"][0]["row"] == row
    assert model.n_rows == 500


@extrapolates
def test_a_mistyped_value_outside_the_sample_is_found(monkeypatch, small_chunks):
    monkeypatch.setattr("unbend.tables.source.SAMPLE_ROWS", 500)
    small_chunks(7000)
    with pytest.warns(DataWarning, match="'x' is 10000 at row 12345 "):
        assert error(unbend.fit(changed(curved(20_000), "x", 12345, 1e4), "y")) < 0.04


def test_a_mistyped_value_does_not_take_a_rare_level_with_it():
    data = changed(mixed(), "kind", [5, 6, 7], "s")
    data["y"][[5, 6, 7, 100]] += [100, 100, 100, 1e6]
    with pytest.warns(DataWarning, match="at row 100 [^;]*$"):
        model = unbend.fit(data, "y")
    assert_allclose(model.predict(data)[5:8], data["y"][5:8], atol=3)


@extrapolates
def test_a_code_in_scattered_rows_is_no_rare_event():
    model = unbend.fit(changed(curved(), "y", slice(0, 500, 20), 9999), "y")
    assert (model.n_dropped, error(model) < 0.15) == (25, True)


def test_a_far_row_that_the_rest_predict_is_believed():
    data = changed(changed(curved(), "x", 0, 1000), "y", 0, 3000)
    assert unbend.fit(data, "y").predict(data)[0] == pytest.approx(3000, abs=2)


def test_without_heavy_tails_a_far_row_stays_and_is_named():
    data = changed(curved(), "y", 7, 1e4)
    with pytest.warns(DataWarning, match="at row 7 "):
        model = unbend.fit(data, "y", response="identity", heavy_tails=False, spread=False)
    assert model.predict(data).mean() == pytest.approx(data["y"].mean())


@extrapolates
def test_a_mistyped_predictor_does_not_flatten_a_binary_model():
    rng = np.random.default_rng(0)
    x = rng.normal(size=1000)
    y = rng.random(1000) < expit(2 * x)
    x[3], y[3] = 1e4, False
    with pytest.warns(DataWarning, match="at row 3 "):
        model = unbend.fit({"x": x}, y)
    assert_allclose(model.predict({"x": [-1, 0, 1]}), expit([-2, 0, 2]), atol=0.05)


@pytest.mark.parametrize(
    ("package", "name", "target", "features"),
    [("MASS", "mammals", "brain", ["body"]), ("MASS", "Boston", "crim", ["lstat", "rad", "dis"])],
)
@allowing("predicted means")
@neighbours
def test_skewed_real_tables_keep_all_their_rows(package, name, target, features):
    table = real(package, name)
    assert not unbend.fit(table, target, features=features).outside(table).any()


@extrapolates
@pytest.mark.parametrize(("column", "value"), [("y", 1e4), ("y", 1e200), ("x", 1e4)])
def test_an_update_names_a_mistyped_value_and_is_not_bent(column, value):
    model = unbend.fit(curved(), "y")
    before = error(model)
    with pytest.warns(DataWarning, match=f"{column!r} is .* at row 2 .*set aside"):
        model.update(changed(curved(5, 2), column, 2, value))
    assert error(model) < 1.1 * before


def test_an_update_believes_a_new_level_whose_rows_agree():
    model, more = unbend.fit(mixed(), "y"), mixed(30, 1)
    more["y"] += 200 - np.searchsorted(["p", "q", "r"], more["kind"])
    more["kind"][:] = "s"
    with warnings.catch_warnings(action="ignore", category=DataWarning):  # of rows near the ends
        model.update(more)
    assert_allclose(model.predict(more), more["y"], atol=3)


@st.composite
def tables(draw):
    """A smooth relation, on columns and scales of several shapes."""
    rng, n = np.random.default_rng(draw(seeds)), draw(st.sampled_from([60, 200, 600]))
    x = draw(st.sampled_from([rng.normal, rng.uniform, rng.exponential]))(size=(2, n))
    u = (x - x.mean(axis=1, keepdims=True)) / x.std(axis=1, keepdims=True)
    kind = rng.integers(0, 3, n)
    z = u[0] + np.sin(2 * u[1]) + kind + draw(st.sampled_from([0.1, 1])) * rng.normal(size=n)
    y = draw(st.sampled_from([z, 50 + z, np.exp(z / 2)]))
    return {"a": x[0], "b": x[1], "kind": kind.astype(str), "y": y}


def moved(data, column, row, value):
    """How far one cell moves the other rows' medians, in their own sd; and the warnings."""
    with warnings.catch_warnings(action="ignore", category=DataWarning):
        clean, model = unbend.fit(data, "y"), unbend.fit(changed(data, column, row, value), "y")
        before, after = (each.predict_dist(data) for each in (clean, model))
    shifts = np.delete((after.median() - before.median()) / before.std(), row)
    return np.sqrt(np.mean(shifts**2)), " ".join(model.warnings)


def test_a_mistyped_value_within_the_range_does_not_take_true_rows_with_it():
    moves = []
    for seed in range(8):
        a, b, noise = np.random.default_rng(seed).exponential(size=(3, 60))
        data = {"a": a, "b": b, "y": a + np.sin(2 * b) + 0.1 * (noise - noise[::-1])}
        moves.append(moved(data, "y", 0, data["y"][0] + 3)[0])
    assert max(moves) < 0.5


@pytest.mark.slow
@settings(max_examples=25)
@given(
    tables(),
    st.sampled_from(["a", "b", "y"]),
    st.integers(0, 59),
    st.floats(-100, 100) | st.floats(allow_nan=False, allow_infinity=False),
)
def test_one_cell_moves_the_other_rows_little_or_is_named(data, column, row, value):
    shift, told = moved(data, column, row, value)
    assert shift < 0.5 or f"row {row} " in told
