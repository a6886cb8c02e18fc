import numpy as np
from numpy.testing import assert_allclose
from twins import dense_spline

from unbend.bases.quantiles import distinct, quantile_knots
from unbend.bases.spline import Spline


def test_the_line_is_straight_and_goes_on_while_the_bends_hold_still():
    spline, x = Spline(np.array([0, 1, 3, 10.0]), extends=True), np.linspace(-5, 20, 26)
    dense = dense_spline(spline, x)
    assert_allclose(dense @ spline.line()[:, 0], x / 10 - 0.5, atol=1e-12)
    assert_allclose(np.ptp(dense[x >= 10] @ spline.bends(), axis=0), 0, atol=1e-12)


def test_a_heavy_tie_does_not_swallow_the_knots():
    x = np.r_[np.zeros(900), np.linspace(1, 2, 100)]
    knots = quantile_knots(*distinct(x, None), 10)
    assert len(knots) == 11
    assert np.sum(knots >= 1) >= 9
