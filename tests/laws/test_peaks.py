"""Sums of named shapes."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import voigt_profile
from support import allowing

import unbend

X = np.linspace(1000, 1800, 300)


def bells(peaks):
    return sum(height * np.exp(-(((X - at) / sigma) ** 2) / 2) for height, at, sigma in peaks)


@pytest.mark.parametrize("seed", range(3))
def test_four_gaussians_on_a_line(seed):
    peaks = np.array([(100, 1180, 12), (60, 1340, 25), (45, 1395, 18), (120, 1590, 15)])
    y = bells(peaks) + 0.03 * X + np.random.default_rng(seed).normal(0, 2, 300)
    curve = unbend.fit_curve(X, y, law="4*gaussian + line")
    assert np.all(np.abs(curve.coef[:12] - peaks.ravel()) < 3.5 * curve.coef_sd[:12])
    table = curve.table()
    assert table["area2"] == pytest.approx(60 * 25 * np.sqrt(2 * np.pi), rel=0.08)
    assert table["fwhm4"] == pytest.approx(2.355 * 15, rel=0.03)


@pytest.mark.slow
@allowing("")
def test_peaks_placed_at_random_are_fitted_as_well_as_the_truth_fits():
    rng, worse = np.random.default_rng(0), 0
    for _ in range(30):
        count, noise = rng.integers(2, 7), rng.normal(0, 2, 300)
        peaks = rng.uniform([20, 1050, 8], [120, 1750, 35], (count, 3))
        y = rng.choice([-1, 1]) * bells(peaks) + 0.05 * X + noise
        curve = unbend.fit_curve(
            X, y, law=f"{count}*gaussian + line", spread=False, heavy_tails=False
        )
        worse += np.sum((y - curve.predict(X)) ** 2) > noise @ noise
    assert worse <= 1


def test_a_voigt_and_a_lorentzian_on_a_decay():
    y = 3000 * voigt_profile(X - 1550, 12, 9) + 50 / (1 + ((X - 1250) / 20) ** 2)
    y += 80 * np.exp(-(X - 1000) / 200) + np.random.default_rng(0).normal(0, 0.2, 300)
    table = unbend.fit_curve(X - 1000, y, law="Voigt + exponential + lorentzian").table()
    found = [
        table[name][0] for name in ("centre1", "sigma1", "gamma1", "area1", "centre2", "area2")
    ]
    assert_allclose(found, [550, 12, 9, 3000, 250, 1000 * np.pi], rtol=0.03)
    half = voigt_profile(table["fwhm1"] / 2, table["sigma1"], table["gamma1"])
    assert half / voigt_profile(0, table["sigma1"], table["gamma1"]) == pytest.approx(0.5, abs=1e-3)


@pytest.mark.parametrize(
    ("law", "message"),
    [
        ("2*gausian + line", "Did you mean 'gaussian'"),
        ("99999*gaussian", "limit"),
        ("12*gaussian", "37 coef"),
    ],
)
def test_a_bad_sum_is_refused(law, message):
    with pytest.raises(unbend.InputError, match=message):
        unbend.fit_curve(X, X, law=law)
