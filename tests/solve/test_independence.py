from itertools import permutations

import numpy as np
import pytest

from unbend.solve.independence import Profile, _Null, _random_tables
from unbend.solve.sides import Side


@pytest.mark.parametrize("scale", ["levels", "steps"])
def test_the_null_moments_are_those_of_all_shuffles(scale):
    x, y = np.array([0, 0, 0, 1, 1, 2, 3]), np.array([0, 0, 0, 0, 1, 2, 2])
    null = _Null(*(Profile.of(Side.of(np.bincount(v) * 1.0, scale)) for v in (x, y)))
    tables = np.eye(4)[x].T @ np.eye(3)[list(permutations(y))]
    statistics = null.statistic(tables)
    assert null.mean == pytest.approx(statistics.mean(axis=0))
    assert null.sd == pytest.approx(statistics.std(axis=0))


@pytest.mark.parametrize("levels", [3, 12, 120])
def test_random_tables_keep_their_margins(levels):
    rows = np.random.default_rng(0).geometric(0.2, levels) * 1.0
    for tables in _random_tables(rows, rows[::-1], 200, 0):
        assert (tables.sum(axis=-1) == rows).all()
        assert (tables.sum(axis=-2) == rows[::-1]).all()
