"""`derive` on one curve."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from support import LEAST_SQUARES, real

import unbend

X = np.linspace(0, 10, 30)
NOISE = np.random.default_rng(0).normal(0, 0.1, 30)


def numbers(derived):
    return derived.estimate, derived.lower, derived.upper


def test_ryegrass_as_drc_has_it():
    data = real("drc", "ryegrass")
    curve = unbend.fit_curve("conc", "rootl", data=data, law="4pl", **LEAST_SQUARES)
    table = curve.table("ec(10)", "ec(50)", "ec(90)")
    assert_allclose([table[f"ec({k})"][0] for k in (10, 50, 90)], [1.4637, 3.0580, 6.3886], 1e-4)
    assert_allclose(numbers(curve.derive("ec(10)"))[1:], [1.10, 1.90], atol=0.005)
    assert_allclose(
        numbers(curve.derive("ec(50)"))[1:], np.array(curve.coef_interval())[:, 2], 1e-4
    )


@pytest.mark.parametrize(
    ("quantity", "closed"),
    [
        ("at(2)", "2*a*exp(-2*k)"),
        ("slope(2)", "a*(1 - 2*k)*exp(-2*k)"),
        ("peak_x", "1/k"),
        ("peak_y", "a/k*exp(-1)"),
        ("at(1/k)", "a/k*exp(-1)"),
        ("area(0, inf)", "a/k^2"),
        ("area(0, 1/k)", "a/k^2*(1 - 2*exp(-1))"),
        ("where(at(0.5))*k", "0.5*k"),
    ],
)
def test_what_is_read_along_a_curve_has_its_closed_forms_interval(quantity, closed):
    curve = unbend.fit_curve(X, 3 * X * np.exp(-X / 2) + NOISE, law="a*x*exp(-k*x)")
    assert_allclose(numbers(curve.derive(quantity)), numbers(curve.derive(closed)), rtol=1e-4)


def test_a_lines_root_has_fiellers_interval():
    line = unbend.fit_curve(X, 1 + X / 20 + NOISE, degree=1, alpha=0)
    (a, b), ((aa, ab), (_, bb)), t = line.coef - [1.2, 0], line.coef_cov, stats.t.ppf(0.95, 28)
    ends = np.sort(np.roots([b**2 - t**2 * bb, 2 * (a * b - t**2 * ab), a**2 - t**2 * aa]))
    assert_allclose(numbers(line.derive("where(1.2)", level=0.9)), [-a / b, *ends], rtol=1e-4)


@pytest.mark.slow
def test_a_spline_has_a_peak_and_a_band():
    rng, held = np.random.default_rng(0), []
    for _ in range(60):
        curve = unbend.fit_curve(
            X, np.sin(X / 2.5) + rng.normal(0, 0.1, 30), basis="spline", heavy_tails=False
        )
        held.append((peak := curve.derive("peak_x")).lower < 1.25 * np.pi < peak.upper)
    assert np.mean(held) > 0.9
    band = curve.predict_dist([4], noise=False).interval()
    assert_allclose(numbers(curve.derive("at(4)"))[1:], np.ravel(band), rtol=1e-5)


def test_log_doses_are_found_and_read_back():
    x = np.linspace(-10, -4.5, 12).repeat(2)
    y = 20 + 80 / (1 + 10 ** (x + 7)) + 10 * NOISE[:24]
    curve = unbend.fit_curve(x, y, law="auto")
    assert curve.law == "4pl_log"
    assert_allclose(curve.coef, [20, 100, -7, -1], rtol=0.07)
    ends = 10 ** np.array(curve.coef_interval())[:, 2]
    assert np.all(np.abs(numbers(curve.derive("ec50"))[1:] / ends - 1) < 1e-3)


def test_what_a_curve_lacks_is_nan_with_the_reason():
    curve = unbend.fit_curve(X, 5 * X / (2 + X) + NOISE, law="michaelis_menten")
    assert_allclose(numbers(curve.derive("ec(50)")), numbers(curve.derive("km")), rtol=1e-4)
    for quantity in ("peak_x", "area(0, inf)"):
        assert np.isnan((derived := curve.derive(quantity)).estimate)
        assert derived.note == f"the curve has no {quantity}"
    for quantity, message in [
        ("kn", "no coefficient 'kn'"),
        ("ec(0.0)", "percentage"),
        (3, "formula"),
    ]:
        with pytest.raises(unbend.InputError, match=message):
            curve.derive(quantity)


def test_an_area_that_may_never_end_has_no_upper_bound():
    data = real("datasets", "Indometh")
    law = "a*exp(-k1*x) + b*exp(-k2*x)"
    curve = unbend.fit_curve("time", "conc", data=data, law=law, by="Subject")[4]
    assert curve.derive("area(0, inf)").upper == curve.derive("a/k1 + b/k2").upper == np.inf
