"""Errors in x."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import least_squares
from support import allowing

import unbend

YORK = pd.DataFrame(
    {
        "x": [0, 0.9, 1.8, 2.6, 3.3, 4.4, 5.2, 6.1, 6.5, 7.4],
        "y": [5.9, 5.4, 4.4, 4.6, 3.5, 3.7, 2.8, 2.8, 2.4, 1.5],
        "sx": np.array([1000, 1000, 500, 800, 200, 80, 60, 20, 1.8, 1]) ** -0.5,
        "sy": np.array([1, 1.8, 4, 8, 20, 20, 70, 70, 100, 500]) ** -0.5,
    }
)


@pytest.mark.parametrize("options", [{}, {"degree": 1}, {"law": "a + b*x"}])
def test_pearsons_points_with_yorks_weights(options, tmp_path):
    options |= {"sigma": "sy", "sigma_x": "sx"}
    unbend.fit_curve("x", "y", data=YORK[:7], **options).save(tmp_path / "m")
    (later := unbend.load(tmp_path / "m")).update(YORK[7:])
    for curve in (unbend.fit_curve("x", "y", data=YORK, **options), later):
        assert_allclose([*curve.coef, curve.chi2], [5.47991, -0.480533, 11.8664], rtol=1e-5)
        assert_allclose(curve.coef_sd, [0.29497, 0.057985], rtol=1e-4)


def test_a_law_is_fitted_by_orthogonal_distance_alone_and_among_many():
    rng, true = np.random.default_rng(0), np.linspace(0.2, 4, 15)
    x, y = true + rng.normal(0, 0.1, 15), 8 * np.exp(-true) + rng.normal(0, 0.1, 15)
    best = least_squares(lambda p: np.r_[p[0] * np.exp(-p[1] * p[2:]) - y, p[2:] - x], [8, 1, *x])
    options = {"law": "a*exp(-k*x)", "sigma": 0.1, "sigma_x": 0.1}
    assert_allclose(unbend.fit_curve(x, y, **options).coef, best.x[:2], rtol=1e-4)
    both = unbend.fit_curve(np.tile(x, 2), np.tile(y, 2), by=np.repeat([1, 2], 15), **options)
    assert_allclose(both.coef[1], best.x[:2], rtol=1e-3)


@pytest.mark.slow
@allowing("by far more")
def test_the_slope_is_not_flattened_where_the_noise_in_y_is_unknown():
    rng, true, held = np.random.default_rng(0), np.linspace(0, 10, 60), []
    for _ in range(60):
        x, y = true + rng.normal(0, 1, 60), 2 * true + rng.normal(0, 2, 60)
        lower, upper = unbend.fit_curve(x, y, degree=1, sigma_x=1).coef_interval()
        held.append(lower[1] < 2 < upper[1])
    assert np.mean(held) > 0.88


def test_what_it_cannot_go_with_is_refused():
    with pytest.raises(unbend.InputError, match="no `spread`"):
        unbend.fit_curve("x", "y", data=YORK, sigma_x="sx", spread=True)
    with pytest.raises(unbend.InputError, match="missing or negative at row 0"):
        unbend.fit_curve(YORK["x"], YORK["y"], sigma_x=-YORK["sx"].to_numpy())


def test_the_plain_call_keeps_a_line_and_finds_a_law():
    rng, true = np.random.default_rng(0), np.linspace(0, 10, 40)
    x, noise = true + rng.normal(0, 0.2, 40), rng.normal(0, 0.4, 40)
    line = unbend.fit_curve(x, 2 * true + noise, sigma_x=0.2)
    assert (line.degree, line.diagnostics["coverage"] > 0.8) == (1, True)
    assert unbend.fit_curve(x, 30 / (1 + np.exp(10 - 2 * true)) + noise, sigma_x=0.2).law
    with pytest.warns(unbend.DataWarning, match="accounts for all the scatter"):
        unbend.fit_curve(x, 2 * true + noise, degree=1, sigma_x=5)
