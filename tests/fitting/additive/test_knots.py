"""Knots go where the residuals ask for them, in `fit` and in a spline curve alike."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import allowing, rows

import unbend

GRID = np.linspace(0.005, 0.995, 2000)
SHAPES = {
    "step": lambda x: 50.0 * (x > 0.37),
    "steps": lambda x: 20.0 * (x > 0.2) - 35 * (x > 0.23) + 8 * (x > 0.985) + 5 * x,
    "box": lambda x: 50.0 * (abs(x - 0.5) < 0.01),
    "peak": lambda x: 50 * np.exp(-(((x - 0.6) / 0.002) ** 2) / 2),
    "kink": lambda x: 300 * abs(x - 0.41),
    "sine": lambda x: 3 * np.sin(60 * np.pi * x),
}
step = SHAPES["step"]


def table(shape, n, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.uniform(size=n)
    return {"x": x, "y": shape(x) + rng.normal(size=n)}


def by_fit(data, **options):
    model = unbend.fit(data, "y", **options)
    return lambda x: model.predict({"x": x})


def by_curve(data, **options):
    return unbend.fit_curve("x", "y", data=data, basis="spline", **options).predict


both = pytest.mark.parametrize("fitted", [by_fit, by_curve])


@both
@pytest.mark.parametrize("name", SHAPES)
def test_sharp_shapes_are_followed(fitted, name):
    errors = fitted(table(SHAPES[name], 20_000))(GRID) - SHAPES[name](GRID)
    assert np.mean(abs(errors) < 0.5) > 0.98


@both
@pytest.mark.parametrize("n", [500, 100_000])
def test_a_step_in_few_rows_and_in_more_than_the_sample(fitted, n):
    assert np.mean(abs(fitted(table(step, n))(GRID) - step(GRID)) < 0.5) > 0.98


@both
def test_a_step_in_a_skewed_column(fitted):
    data, grid = table(step, 5000), np.linspace(0.1, 15, 2000)
    data["x"] = (data["x"] / (1 - data["x"])) ** 0.8
    truth = 50.0 * (grid > (0.37 / 0.63) ** 0.8)
    assert np.mean(abs(fitted(data)(grid) - truth) < 0.5) > 0.99


@both
def test_units_order_and_weights_change_nothing(fitted):
    data, rng = table(step, 800), np.random.default_rng(1)
    weights = rng.integers(1, 3, 800)
    expected = fitted(data, weights=weights)(GRID)
    repeated = rows(data, rng.permutation(np.repeat(np.arange(800), weights)))
    moved = {"x": 1e6 - 7 * repeated["x"], "y": 3 * repeated["y"]}
    assert_allclose(fitted(moved)(1e6 - 7 * GRID) / 3, expected, atol=0.01)


@allowing("pattern|tails", "misses 'y' at row 0", "grows with")
@pytest.mark.parametrize("noise", ["even", "outlier", "patch", "none"])
def test_a_smooth_curve_gets_no_knots(noise):
    rng = np.random.default_rng(0)
    x, e = rng.uniform(size=3000), rng.normal(size=3000)
    scales = {"outlier": np.r_[300, np.ones(2999)], "patch": 1 + 19 * (abs(x - 0.4) < 0.01)}
    y = np.sin(6 * x) + e * scales.get(noise, noise == "even")
    # The intercept, two lines, and the bends of 40 intervals.
    assert len(unbend.fit_curve(x, y, basis="spline").coef) == 1 + 2 + 41


def test_only_the_column_with_the_step_takes_it():
    data, rng = table(step, 4000), np.random.default_rng(1)
    data |= {"near": data["x"] + 0.05 * rng.normal(size=4000), "wave": rng.uniform(size=4000)}
    data["y"] += np.sin(6 * data["wave"])
    data["x"][:200] = np.nan
    data["y"][:200] = rng.normal(size=200) + np.sin(6 * data["wave"][:200])
    terms = unbend.fit(data, "y", response="identity").terms
    assert_allclose(np.diff(terms["x"]([0.36, 0.38, np.nan])), [50, -50], atol=0.5)
    assert np.ptp(terms["near"](GRID)) < 0.5
    assert np.std(terms["wave"](GRID) - np.sin(6 * GRID)) < 0.1


def test_a_step_in_a_probability():
    rng = np.random.default_rng(0)
    x, chance = rng.uniform(size=10_000), lambda x: 0.2 + 0.6 * (x > 0.37)
    model = unbend.fit({"x": x, "y": rng.uniform(size=10_000) < chance(x)}, "y", family="binary")
    assert np.mean(abs(model.predict_dist({"x": GRID}).mean() - chance(GRID)) < 0.05) > 0.99


def test_monotone_and_linear_terms_keep_their_form():
    data = table(step, 3000)
    rising = by_fit(data, monotone={"x": 1})(GRID)
    assert np.diff(rising).min() > -1e-8
    assert np.mean(abs(rising - step(GRID)) < 0.5) > 0.98
    line = unbend.fit(data, "y", linear=["x"]).terms["x"]
    assert_allclose(np.diff(line(GRID), 2), 0, atol=1e-10)


@pytest.mark.parametrize(
    "shape",
    [lambda x: 30 * (x % 1 > 0.37), lambda x: 30 * np.exp(-((np.sin(np.pi * x) / 0.02) ** 2))],
)
def test_a_periodic_term_takes_knots_and_still_joins_up(shape):
    data = table(lambda x: shape(3 * x), 6000)
    curve = by_fit(data | {"x": 3 * data["x"]}, periodic={"x": 1})
    assert np.mean(abs(curve(GRID) - shape(GRID)) < 0.5) > 0.97
    assert_allclose(curve(GRID + 1), curve(GRID), atol=1e-6)


def test_added_knots_are_saved_drawn_and_updated(tmp_path):
    peak = SHAPES["peak"]
    data, more = table(peak, 5000), table(peak, 5000, seed=1)
    unbend.fit(data, "y").save(tmp_path / "fit.unbend")
    unbend.fit_curve(data["x"], data["y"], basis="spline").save(tmp_path / "curve.unbend")
    model, curve = unbend.load(tmp_path / "fit.unbend"), unbend.load(tmp_path / "curve.unbend")
    assert np.sum(abs(np.asarray(model.terms["x"].table()["x"]) - 0.6) < 0.006) >= 10
    model.update(more)
    curve.update(more["x"], more["y"])
    for found in model.predict({"x": GRID}), curve.predict(GRID):
        assert np.mean(abs(found - peak(GRID)) < 0.5) > 0.98
