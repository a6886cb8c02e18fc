import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from twins import arrowhead, dense_levels

from unbend.bases.arrowhead import diagonal_span


def two_factors():
    """The products of a number, a factor of three levels and one of four."""
    rng = np.random.default_rng(0)
    factors = (dense_levels(size, rng.integers(0, size, 50)) for size in (3, 4))
    x = np.column_stack([rng.normal(size=50), *factors])
    return x.T @ x


@pytest.mark.parametrize("span", [slice(0, 0), slice(1, 4), slice(4, 8)])
def test_it_multiplies_as_the_whole_matrix_does(span):
    whole, v = two_factors(), np.arange(8.0)
    matrix = arrowhead(whole, span)
    assert_allclose((matrix + 2 * matrix) @ np.eye(8), 3 * whole)
    assert_allclose(v @ matrix @ v, v @ whole @ v)
    assert_array_equal(matrix.diag(), np.diag(whole))


@pytest.mark.parametrize("span", [slice(0, 0), slice(1, 4), slice(4, 8)])
def test_a_factor_that_outgrows_the_other_becomes_the_diagonal_block(span):
    whole, places = two_factors(), np.array([1, 2, 3, -1, -1, 4, 5, 6, 7])
    taken = arrowhead(whole, span).take(places, slice(0, 5))
    assert_array_equal(taken @ np.eye(9), np.pad(whole, (0, 1))[np.ix_(places, places)])


def test_the_first_of_the_largest_diagonal_blocks_is_kept():
    assert diagonal_span([9, 2, 4, 4], [False, True, True, True]) == slice(11, 15)
    assert diagonal_span([9], [False]) == slice(0, 0)
