"""The quick ways to a law's fit give what the thorough ways give."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import least_squares
from support import LEAST_SQUARES, allowing

import unbend
from unbend import DataWarning
from unbend.fitting.curves import kept
from unbend.laws import search
from unbend.laws.glance import bend, is_adequate
from unbend.laws.law import Law

pytestmark = allowing("eighbouring")
PLANTED = {
    "exponential": [5, 0.8, 1],
    "biexponential": [5, 0.5, 3, 6],
    "power": [2, 1.7],
    "logarithm": [1, 2],
    "michaelis_menten": [4, 1.5],
    "logistic": [3, -1.2, 4],
    "gompertz": [3, 0.9, 3],
    "4pl": [1, 4, 3, -3],
    "4pl_log": [1, 4, 5, 0.6],
    "5pl": [1, 4, 3, 4, 0.6],
    "gaussian": [-3, 6, 0.8, 1],
    "lorentzian": [3, 4, 0.7, 1],
    "voigt": [3, 5, 0.7, 0.5, 1],
    "sine": [2, 3.1, 1, 1],
    "arrhenius": [3, 20],
    "a*exp(-(x/tau)^beta)": [5, 2, 0.6],
    "v*x/(k + x + x^2/ki)": [10, 1, 5],
}


def planted(name, count=40):
    x = np.linspace(0.1, 10, count)
    y = Law.of(name).at(x, np.array([PLANTED[name]], float))[0][0]
    return x, y + np.random.default_rng(0).normal(0, np.ptp(y) / 300, count)


@pytest.mark.parametrize("name", PLANTED)
def test_slopes_are_those_of_differences(name):
    law, x, point = Law.of(name), np.linspace(0.1, 10, 9), np.array([PLANTED[name]], float)
    steps = 1e-6 * np.eye(point.size)
    differences = (law.at(x, point + steps)[0] - law.at(x, point - steps)[0]) / 2e-6
    assert_allclose(law.at(x, point, range(point.size))[1][:, 0], differences, 1e-6, 1e-7)


@pytest.mark.parametrize("name", PLANTED)
def test_clear_data_need_no_search(name, monkeypatch):
    monkeypatch.delattr(search, "_searched")
    law, (x, y) = Law.of(name), planted(name)
    best = least_squares(lambda own: law.at(x, own[None])[0][0] - y, PLANTED[name], xtol=1e-12)
    assert_allclose(unbend.fit_curve(x, y, law=name, **LEAST_SQUARES).coef, best.x, rtol=1e-4)


def test_a_fit_that_leaves_a_pattern_or_explains_little_is_not_adequate():
    def judged(x, y):
        squares = search.squares_of(Law.of("exponential"), x, y, np.ones(len(x)))
        return is_adequate(squares, search.best_fit(squares))

    x, y = planted("exponential")
    assert judged(x, y)
    assert not judged(x, y + 0.1 * np.sin(2 * x))
    assert not judged(x, y + np.random.default_rng(1).normal(0, 5, len(x)))
    assert not judged(x[::5], y[::5])


def test_the_bend_of_a_square_is_its_second_term():
    """With b = 2 + d, b²x leaves its tangent by d²x, and the tangent moves by 4dx."""
    x, roots = np.array([[3.0, 4.0]]), np.ones(2)
    assert bend(Law.of("b^2*x"), x, roots, np.array([2.0]), 10) == pytest.approx(0.5 / 4)
    assert bend(Law.of("a + b*x"), x, roots, np.ones(2), 10) < 1e-12
    assert bend(Law.of("a*x + b*x"), x, roots, np.ones(2), 10) == np.inf


@pytest.mark.parametrize("name", ["exponential", "4pl", "gaussian"])
def test_profiles_that_wait_are_those_of_the_rows_that_were_fitted(name, monkeypatch):
    x, y = planted(name)
    waiting = unbend.fit_curve(own_x := x.copy(), own_y := y.copy(), law=name)
    assert waiting.state.posterior.limits.interval is None
    own_x[:], own_y[:] = 1, 0
    copy = pickle.loads(pickle.dumps(waiting))
    copy_of_fit = copy.state.posterior
    copy.update(x, y + np.random.default_rng(1).normal(0, 0.01, len(y)))
    monkeypatch.setattr(kept, "_STRAIGHT", 0)
    at_once = unbend.fit_curve(x, y, law=name)
    assert_array_equal(waiting.coef_interval(), at_once.coef_interval())
    assert_array_equal(copy_of_fit.interval, at_once.coef_interval())
    assert_array_equal(waiting.predict_dist(x).interval(0.9), at_once.predict_dist(x).interval(0.9))


def test_a_lopsided_interval_is_warned_of_at_the_fit():
    x = np.linspace(0.1, 1, 12)
    y = 4 * x / (8 + x) + np.random.default_rng(0).normal(0, 0.02, 12)
    with pytest.warns(DataWarning, match="pin down"):
        unbend.fit_curve(x, y, law="michaelis_menten")


@pytest.mark.parametrize("seed", range(20))
def test_a_coefficient_that_a_linear_one_repeats_does_not_run_away(seed):
    x = (rng := np.random.default_rng(seed)).uniform(0, 1, 12)
    y = 1 + 2 * x + rng.normal(0, 0.1, 12)
    with pytest.warns(DataWarning, match="cannot tell 'p', 'q' apart"):
        curve = unbend.fit_curve(x, y, law="c + p*q*x", **LEAST_SQUARES)
    assert np.abs(curve.coef).max() < 1e6
