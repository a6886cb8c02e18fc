"""The best fit is found with no start: NIST's problems, and planted ones in awkward units."""

import json
from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from numpy.testing import assert_allclose
from scipy.optimize import curve_fit, least_squares
from support import LEAST_SQUARES, allowing, factors, public

import unbend
from unbend import DataWarning
from unbend.laws.law import Law

pytestmark = allowing("miss the curve alike", "eighbouring", "grows with", "pin down")
NIST = """Bennett5 BoxBOD Chwirut1 Chwirut2 DanWood ENSO Eckerle4 Gauss1 Gauss2 Gauss3 Hahn1 Kirby2
Lanczos1 Lanczos2 Lanczos3 MGH09 MGH10 MGH17 Misra1a Misra1b Misra1c Misra1d Rat42 Rat43 Roszman1
Thurber"""


def nist(name):
    x, y = np.loadtxt(public(f"nist_nonlinear/{name}.csv"), delimiter=",", skiprows=1).T
    return x, y, json.loads(public("nist_nonlinear/certified.json").read_text())[name]


@pytest.mark.parametrize("name", NIST.split())
def test_nist_with_no_start(name):
    """Like terms may come in any order. Lanczos1's residuals are those of rounding."""
    x, y, problem = nist(name)
    curve = unbend.fit_curve(x, y, law=problem["formula"], **LEAST_SQUARES)
    for key, rtol in [("coef", 1e-6), ("coef_sd", 1e-3 if name == "Lanczos1" else 1e-4)]:
        found, wanted = getattr(curve, key), [*problem[key].values()]
        assert_allclose(np.sort(np.abs(found)), np.sort(np.abs(wanted)), rtol=rtol)


@pytest.mark.parametrize("name", NIST.split())
def test_nist_from_its_far_start(name):
    x, y, problem = nist(name)
    curve = unbend.fit_curve(
        x, y, law=problem["formula"], start=problem["far_start"], **LEAST_SQUARES
    )
    assert_allclose(curve.coef, [problem["coef"][k] for k in curve.coef_names], rtol=1e-6)


# The coefficients, and the range of x.
PLANTED = {
    "a*exp(-x/tau)*cos(2*pi*f*x + phi) + c": ([3, 6, 1.7, 1, 0.5], 0, 10),
    "a*sin(w*x + p) + b*sin(v*x + q)": ([2, 31, 1, 1, 7, 2], 0, 10),
    "a*exp(-(x/tau)^beta)": ([5, 2, 0.6], 0, 20),
    "v*x/(k + x + x^2/ki)": ([10, 2, 15], 0.1, 60),
    "a*x^n/(k^n + x^n)": ([4, 3.5, 12], 0, 40),
    "a/(x^5*(exp(b/x) - 1))": ([50, 5], 0.3, 6),
    "a*(exp(-x/s) - exp(-x/t))": ([8, 6, 0.7], 0, 24),
    "a*exp(-((x-m)/s)^2) + b/(1+((x-n)/g)^2) + c*x": ([3, 1040, 3, 2, 1062, 5, 0.001], 1000, 1100),
    "a/sqrt((1 - (x/f)^2)^2 + (x/f/q)^2)": ([1, 50, 12], 1, 120),
    "a + b*max(x - k, 0)": ([1, 2, 6.3], 0, 10),
    "a*tanh((x - m)/w) + b": ([2, 1990, 3, 1], 1950, 2020),
    "a*b^x": ([3, 1.02], 0, 150),
    "a*log(1 + x/b)": ([2, 0.05], 0, 10),
    "1/(a + b*x + c*x^2)": ([2, -0.9, 0.12], 0, 8),
}


@pytest.mark.parametrize("text", PLANTED)
@pytest.mark.parametrize(("across", "up"), [(1, 1), (3e-7, 5e8), (4e5, 2e-12)])
def test_other_formulas_in_awkward_units(text, across, up):
    """It must fit as well as SciPy does when that starts from the truth."""
    (point, low, high), law, rng = PLANTED[text], Law.of(text), np.random.default_rng(0)
    x, across = np.linspace(low, high, 200), 10 if text == "a*b^x" and across < 1 else across
    y = law.at(x, np.array([point], float))[0][0]
    y += rng.normal(0, np.ptp(y) / 100, 200)
    least = least_squares(lambda own: law.at(x, own[None])[0][0] - y, point, x_scale="jac").cost
    curve = unbend.fit_curve(across * x, up * y, law=text)
    assert np.sum((curve.predict(across * x) / up - y) ** 2) / 2 < least * (1 + 1e-5)


@cache
def two_decays(across, up):
    x = np.linspace(0, 30, 40)
    y = 5 * np.exp(-x / 0.9) + 3 * np.exp(-x / 8) + np.random.default_rng(0).normal(0, 0.03, 40)
    return unbend.fit_curve(across * x, up * y, law="auto")


@pytest.mark.slow
@settings(max_examples=6)
@given(factors, factors)
def test_units_change_nothing(across, up):
    plain, scaled = two_decays(1, 1), two_decays(across, up)
    assert scaled.law == "biexponential"
    assert_allclose(scaled.coef / [up, across, up, across], plain.coef, rtol=1e-5)
    assert_allclose(
        np.divide(scaled.coef_interval(), [up, across] * 2), plain.coef_interval(), rtol=1e-3
    )
    assert scaled.law_probabilities == pytest.approx(plain.law_probabilities, abs=1e-4)


def test_bounds_and_known_noise_are_those_of_curve_fit():
    x, sigma = np.linspace(0, 5, 30), np.linspace(0.05, 0.2, 30)
    y = 3 * np.exp(-x / 2) + 1 + np.random.default_rng(0).normal(0, sigma)

    def decay(x, a, tau, c):
        return a * np.exp(-x / tau) + c

    point, covariance = curve_fit(decay, x, y, [3, 2, 1], sigma, absolute_sigma=True)
    curve = unbend.fit_curve(x, y, law="a*exp(-x/tau)+c", sigma=sigma)
    assert_allclose([curve.coef, *curve.coef_cov], [point, *covariance], rtol=1e-3)
    for name, low, high in [("c", [-9, 0, 1.5], 9), ("tau", -9, [9, 1, 9])]:
        point = curve_fit(decay, x, y, [3, 0.9, 2], bounds=(low, high))[0]
        bounds = {"c": (1.5, None)} if name == "c" else {"tau": (None, 1)}
        with pytest.warns(DataWarning, match=f"held at the bound of '{name}'"):
            assert_allclose(
                unbend.fit_curve(x, y, law="a*exp(-x/tau)+c", bounds=bounds).coef, point, rtol=1e-4
            )
    fixed = unbend.fit_curve(x, y, law="a*exp(-x/tau)+c", bounds={"c": (1, 1)})
    point, covariance = curve_fit(lambda x, a, tau: decay(x, a, tau, 1), x, y, [3, 2])
    assert_allclose(
        [fixed.coef, fixed.coef_sd], [[*point, 1], [*np.diag(covariance) ** 0.5, 0]], rtol=1e-3
    )


def test_many_rows_are_searched_on_a_sample_and_polished_on_all():
    x = (rng := np.random.default_rng(0)).uniform(0, 100, 50_000)
    y = 2 * np.sin(2 * np.pi * x / 1.3 + 1) + rng.normal(size=50_000)
    curve = unbend.fit_curve(x, y, law="auto")
    assert curve.law == "sine"
    assert np.all(np.abs(curve.coef - [2, 1.3, 1, 0]) < 3 * curve.coef_sd)
    assert curve.coef_sd[0] == pytest.approx((2 / 50_000) ** 0.5, rel=0.02)
    assert_allclose(np.ptp(curve.coef_interval(), axis=0), 3.92 * curve.coef_sd, rtol=0.05)
