import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, stats

from unbend import InputError
from unbend.bases.response import Polyline, Power, Response
from unbend.predictive.student import Predictive

CENTRE, SCALE = np.array([0.5, 2.0]), np.array([0.3, 0.6])
LOG = Response(Power(0.0), positive=True)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (Predictive(CENTRE, SCALE), stats.norm(CENTRE, SCALE)),
        (Predictive(CENTRE, SCALE, 4), stats.t(4, CENTRE, SCALE)),
        (
            Predictive(CENTRE + 1e3, SCALE, 4, Response(Power(1.0), censored=True)),
            stats.t(4, CENTRE + 1e3, SCALE),
        ),
        (Predictive(CENTRE, SCALE, np.inf, LOG), stats.lognorm(SCALE, scale=np.exp(CENTRE))),
    ],
)
def test_it_matches_scipy(ours, theirs):
    y = theirs.ppf([[0.01], [0.7]])
    assert_allclose(ours.ppf([[0.01], [0.7]]), y)
    assert_allclose(ours.interval(0.9), theirs.interval(0.9))
    for method in ("cdf", "sf", "logpdf", "pdf"):
        assert_allclose(getattr(ours, method)(y), getattr(theirs, method)(y))
    for method in ("mean", "std", "median"):
        assert_allclose(getattr(ours, method)(), getattr(theirs, method)(), rtol=2e-3)
    assert stats.kstest(theirs.cdf(ours.rvs((2000, 2), rng=0)).ravel(), "uniform").pvalue > 0.01


def test_a_tabulated_response_has_a_density_that_integrates_to_one():
    core = Polyline(np.array([1, 2, 4, 5.0]), -1, 1)
    one = Predictive(np.zeros(1), np.ones(1), 8, Response(core, None, (1, 5), (0.9, 0.5), True))
    for top in (0.5, 3, 9):
        area = integrate.quad(lambda y: one.pdf(y)[0], 0, top, points=[1, 2, 4, 5])[0]
        assert_allclose(area, one.cdf(top), atol=1e-5)


def test_a_log_response_with_heavy_tails_has_a_useful_mean():
    heavy = Predictive(CENTRE, SCALE, 2.5, LOG)
    assert np.all((heavy.median() < heavy.mean()) & (heavy.mean() < 2 * heavy.median()))
    assert np.all(heavy.std() < 10 * heavy.median())


def test_censoring_puts_the_lower_tail_at_zero():
    one = Predictive(np.ones(1), np.ones(1), np.inf, Response(Power(1.0), censored=True))
    assert one.interval()[0] == 0
    assert_allclose(one.logpdf(0), stats.norm.logcdf(-1))
    assert (one.cdf(-0.1), one.pdf(-0.1)) == (0, 0)
    assert_allclose(one.mean(), stats.norm.cdf(1) + stats.norm.pdf(1), rtol=5e-3)


def test_draws_are_fresh_unless_seeded():
    normal = Predictive(CENTRE, SCALE)
    assert np.all(normal.rvs() != normal.rvs())
    assert_array_equal(normal.rvs(random_state=1), normal.rvs(rng=np.random.default_rng(1)))


def test_a_percentage_is_refused():
    with pytest.raises(InputError, match="between 0 and 1"):
        Predictive(CENTRE, SCALE).interval(95)
