import numpy as np
import pytest
from numpy.testing import assert_allclose
from twins import dense_spline

from unbend.bases.quantiles import distinct, quantile_knots
from unbend.bases.spline import Spline
from unbend.moments.strips import matrix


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


@pytest.mark.parametrize("form", [{"extends": True, "missing": True}, {"periodic": True}])
def test_inserted_knots_leave_a_function_as_it_was(form):
    spline, x = Spline(np.linspace(0, 6, 7), **form), np.r_[np.linspace(-2, 8, 501), np.nan]
    features = np.hstack(spline.blocks(np.zeros(spline.size)))
    finer = spline.inserting(np.array([0.01, 2.5, 2.500001, 3, 3 + 1e-15, 5.9]))
    assert len(finer.knots) == 11
    after = matrix(finer, x) @ finer.expressing(spline, features)
    assert_allclose(after, matrix(spline, x) @ features, atol=1e-12)
