"""The distributions of counts, classes, costs and lifetimes, against SciPy's."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from unbend.bases.response import IDENTITY, LOG
from unbend.predictive.classes import Ordered
from unbend.predictive.discrete import BetaBinomial, NegativeBinomial
from unbend.predictive.hurdle import ZeroOrMore
from unbend.predictive.skewed import Skewed
from unbend.solve.log_gamma import LogGamma

ONE, Q = np.ones(1), np.c_[[0.001, 0.051, 0.499, 0.93, 0.999]]


def skewed(theirs, scale, shape):
    return Skewed(np.log([theirs.median()]), scale * ONE, LogGamma(shape), LOG), theirs


TWINS = {
    "poisson": (NegativeBinomial(3.3 * ONE, 0.0), stats.poisson(3.3)),
    "negative binomial": (NegativeBinomial(400 * ONE, 2.0), stats.nbinom(0.5, 0.5 / 400.5)),
    "binomial": (BetaBinomial(30 * ONE, 0.2 * ONE, 0.0), stats.binom(30, 0.2)),
    "beta-binomial": (BetaBinomial(300 * ONE, 0.75 * ONE, 0.2), stats.betabinom(300, 3, 1)),
    "ordered": (
        Ordered(np.array([[0.2, 0.5, 0.3]]), (1, 2, 5)),
        stats.rv_discrete(values=([1, 2, 5], [0.2, 0.5, 0.3])),
    ),
    "hurdle": (
        ZeroOrMore(0.75 * ONE, NegativeBinomial(3 * ONE, 1.0)),  # a geometric has no memory
        stats.nbinom(1, 0.25),
    ),
    "lognormal": skewed(stats.lognorm(0.7, scale=3), 0.7, 0),
    "weibull": skewed(stats.weibull_min(2, scale=5), 0.5, 1),
    "gamma": skewed(stats.gamma(4), 0.5, 0.5),
    "inverse gamma": skewed(stats.invgamma(4), 0.5, -0.5),
    "gumbel": (
        Skewed(stats.gumbel_l.median() * ONE, ONE, LogGamma(1.0), IDENTITY),
        stats.gumbel_l(),
    ),
}


@pytest.mark.parametrize(("ours", "theirs"), TWINS.values(), ids=TWINS)
def test_it_is_scipys(ours, theirs):
    y = np.r_[theirs.ppf(Q), [[-1], [0], [2.5]]]
    density = getattr(theirs, "pmf" if hasattr(ours, "pmf") else "pdf")
    assert_allclose([ours.ppf(Q), ours.isf(Q)], [theirs.ppf(Q), theirs.isf(Q)], rtol=1e-6)
    found, wanted = (
        [ours.cdf(y), ours.sf(y), ours.pdf(y)],
        [theirs.cdf(y), theirs.sf(y), density(y)],
    )
    assert_allclose(found, wanted, rtol=1e-4, atol=1e-7)
    assert_allclose([*ours.mean(), *ours.var()], [theirs.mean(), theirs.var()], rtol=1e-5)
    assert ours.rvs(5000, rng=0).mean() == pytest.approx(theirs.mean(), abs=0.06 * theirs.std())
    lower, upper = theirs.interval(0.9)
    for value in theirs.ppf(Q):
        assert ours.holds(value, np.array([0.9])) == (lower <= value <= upper)


def test_many_trials_are_near_the_beta_binomial():
    ours, theirs = BetaBinomial(5000 * ONE, 0.3 * ONE, 1 / 101), stats.betabinom(5000, 30, 70)
    assert_allclose(ours.ppf(Q), theirs.ppf(Q), atol=2)
