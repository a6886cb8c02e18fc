import numpy as np
from hypothesis import given
from numpy.testing import assert_allclose
from support import seeds

from unbend.moments.folds import Folds, fold_of


@given(seeds)
def test_folds_are_even_and_follow_no_cycle(seed):
    folds = fold_of(np.arange(5000), seed)
    assert np.bincount(folds).tolist() == [1000] * 5
    assert np.bincount(folds[::5]).min() > 140


def test_a_weighted_row_is_dealt_like_its_repeats():
    folds = Folds(np.array([3, 0, 1]), np.array([7.0, 1.0, 2.5]), dealt=True)
    shares = np.array([folds.share(fold) for fold in range(5)]).T
    assert_allclose(shares, [[1, 1, 1, 2, 2], [1, 0, 0, 0, 0], [0, 1, 1, 0.5, 0]])


@given(seeds)
def test_a_rows_fold_does_not_depend_on_the_rows_beside_it(seed):
    rows = np.arange(-7, 500)
    assert fold_of(rows, seed)[::37].tolist() == fold_of(rows[::37], seed).tolist()
