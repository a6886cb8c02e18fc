import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import allowing

import unbend
from unbend import DataWarning, InputError


@pytest.mark.filterwarnings("ignore:The reading .* is matched by several")
@pytest.mark.filterwarnings("ignore:The reading .* is outside the range")
def test_a_slope_that_may_be_zero_gives_two_rays():
    curve = unbend.fit_curve([1, 2, 3, 4, 5], [1, 5, 2, 8, 3], degree=1, alpha=0)
    with pytest.warns(DataWarning, match="unbounded"):
        found = curve.invert(100)
    assert_allclose(found.estimate, 140.43, atol=0.005)
    assert_allclose(found.intervals, [(-np.inf, -39.44), (29.12, np.inf)], atol=0.005)
    with pytest.warns(DataWarning, match="unbounded"):
        assert curve.invert(4).intervals == [(-np.inf, np.inf)]


@pytest.mark.parametrize(
    "options",
    [{"degree": 1}, {"degree": 1, "intercept": False}, {"degree": 2}, {"basis": "spline"}],
)
def test_the_ends_are_where_the_band_meets_the_reading(options):
    x = np.linspace(0, 10, 20)
    curve = unbend.fit_curve(x, 3 * x + np.random.default_rng(0).normal(0, 0.3, 20), **options)
    found = curve.invert([5, 20, np.nan], level=0.9)
    assert (found.n_rows, found.n_dropped) == (2, 1)
    assert_allclose(curve.predict(found.estimate[:2]), [5, 20])
    assert_allclose(curve.predict_dist(found.lower[:2]).interval(0.9)[1], [5, 20])
    assert_allclose(curve.predict_dist(found.upper[:2]).interval(0.9)[0], [5, 20])


@pytest.mark.slow
@allowing("below the detection limit", "grows with")
def test_intervals_hold_with_replicates():
    rng, x, held = np.random.default_rng(0), np.linspace(0, 1, 8), []
    for _ in range(300):
        curve = unbend.fit_curve(x, x + x**2 + rng.normal(0, 0.03, 8), degree=2, alpha=0)
        true = rng.uniform(0.1, 0.9, 5)
        found = curve.invert(true + true**2 + rng.normal(0, 0.015, 5), replicates=4, level=0.9)
        held.append((found.lower <= true) & (true <= found.upper))
    assert 0.87 <= np.mean(held) <= 0.93


def test_two_roots_and_none():
    x = np.linspace(-1, 2, 30)
    curve = unbend.fit_curve(x, x**2, degree=2, sigma=1e-3)
    with pytest.warns(DataWarning, match="several"):
        assert_allclose(curve.invert(0.25).roots, [-0.5, 0.5], atol=1e-6)
    with pytest.warns(DataWarning, match="beyond the curve"):
        assert np.isnan(curve.invert(9).estimate)
    with pytest.raises(InputError, match="replicates"):
        curve.invert(1, replicates=0)


def test_a_curve_in_dates_gives_a_date():
    days = np.datetime64("2024-03-01") + np.arange(10)
    curve = unbend.fit_curve(days, np.arange(10.0), degree=1, alpha=0, sigma=0.01)
    assert abs(curve.invert(4).estimate - days[4]) < np.timedelta64(1, "s")


def test_of_two_roots_the_one_among_the_standards_is_chosen():
    x = np.array([0, 0.5, 1, 1.5, 2, 2.5, 3, 12])
    curve = unbend.fit_curve(x, x * (10 - x), degree=2, alpha=0, sigma=1e-3)
    with pytest.warns(DataWarning, match="several"):
        assert curve.invert(16).estimate == pytest.approx(2)
