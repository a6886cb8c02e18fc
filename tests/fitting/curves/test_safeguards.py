"""What curves share with `fit`: the rule for outliers, held-out checks, effects and profiles."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from support import allowing

import unbend

FORMS = {
    "spline": {"basis": "spline"},
    "polynomial": {"degree": 7},
    "law": {"law": "sine"},
    "auto": {"law": "auto"},
}


def sine(n, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.uniform(0, 6, n)
    return x, np.sin(x) + rng.normal(0, 0.1, n)


def error(curve):
    grid = np.linspace(0.2, 5.8, 100)
    return np.sqrt(np.mean((curve.predict(grid) - np.sin(grid)) ** 2))


@pytest.mark.parametrize("form", FORMS)
def test_a_mistyped_cell_is_named_and_does_no_harm(form):
    x, y = sine(200)
    y[77] = 10_000
    with pytest.warns(unbend.DataWarning, match="row 77"):
        curve = unbend.fit_curve(x, y, **FORMS[form])
    assert error(curve) < 0.03
    assert (curve.n_rows, curve.n_dropped) == (200, 0)
    assert_allclose(curve.noise_sd, 0.1, rtol=0.15)


def test_it_is_found_outside_the_sample_of_a_large_table():
    x, y = sine(20_000)
    y[12_345] = 10_000
    with pytest.warns(unbend.DataWarning, match="row 12,?345"):
        assert error(unbend.fit_curve(x, y, basis="spline")) < 0.005


def test_an_update_of_a_law_sets_it_aside():
    x, y = sine(200)
    curve = unbend.fit_curve(x[:100], y[:100], law="sine")
    y[177] = 10_000
    with pytest.warns(unbend.DataWarning, match="row 77"):
        curve.update(x[100:], y[100:])
    assert error(curve) < 0.03


@allowing("")
@pytest.mark.parametrize("options", [{"heavy_tails": False, "spread": False}, {"alpha": 0}])
def test_plain_least_squares_is_one_option_away(options):
    x, y = sine(200)
    y[77] = 10_000
    curve = unbend.fit_curve(x, y, degree=1, **({"alpha": 0} | options))
    assert_allclose(curve.coef, np.polynomial.polynomial.polyfit(x, y, 1))


@pytest.mark.parametrize("form", FORMS)
def test_diagnostics_foretell_new_rows(form):
    checks = unbend.fit_curve(*sine(400), **FORMS[form]).diagnostics
    assert checks.keys() >= {"rmse", "r2", "nll", "coverage", "calibration", "worst_rows"}
    assert_allclose(checks["rmse"], 0.1, rtol=0.1)
    assert 0.86 < checks["coverage"] < 0.94


def test_held_out_errors_are_those_of_true_refits():
    x, y = sine(30)
    curve = unbend.fit_curve(x, y, degree=3, alpha=0)
    design = np.vander(x, 4)
    hat = np.diag(design @ np.linalg.pinv(design))
    left_out = np.sqrt(np.mean(((y - curve.predict(x)) / (1 - hat)) ** 2))
    assert_allclose(curve.diagnostics["rmse_of_all"], left_out, rtol=0.2)
    assert curve.diagnostics["rmse_of_all"] > np.std(y - curve.predict(x))


@allowing("")
def test_the_effect_on_a_line_is_that_of_least_squares():
    x, y = sine(50)
    peer, curve = stats.linregress(x, y), unbend.fit_curve(x, y, degree=1, alpha=0)
    change, half = curve.effect("x", 1, 4), 3 * peer.stderr * stats.t.ppf(0.975, 48)
    assert_allclose([change.lower, change.upper], 3 * peer.slope + np.array([-half, half]), 1e-4)


@pytest.mark.parametrize("form", FORMS)
def test_a_profile_is_the_curve_with_its_band(form):
    curve = unbend.fit_curve(*sine(100), **FORMS[form])
    table = curve.profile("x", points=9)
    band = curve.predict_dist(table["x"], noise=False)
    assert_allclose(table["mean"], band.mean())
    assert_allclose([table["lower"], table["upper"]], band.interval(), atol=1e-4)
