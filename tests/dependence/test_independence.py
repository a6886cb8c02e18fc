from itertools import permutations

import numpy as np
import pytest

from unbend.dependence.independence import null_distribution, random_tables
from unbend.dependence.margins import margin


@pytest.mark.parametrize("scale", ["levels", "steps"])
def test_the_null_moments_are_those_of_all_shuffles(scale):
    x, y = np.array([0, 0, 0, 1, 1, 2, 3]), np.array([0, 0, 0, 0, 1, 2, 2])
    null = null_distribution(*(margin(np.bincount(v) * 1.0, scale) for v in (x, y)))
    tables = np.eye(4)[x].T @ np.eye(3)[list(permutations(y))]
    statistics = null.statistic(tables)
    assert null.mean == pytest.approx(statistics.mean(axis=0))
    assert null.sd == pytest.approx(statistics.std(axis=0))


@pytest.mark.parametrize("levels", [3, 12, 120])
def test_random_tables_keep_their_margins(levels):
    rows = np.random.default_rng(0).geometric(0.2, levels) * 1.0
    drawn = list(random_tables(rows, rows[::-1], 200, 0))
    assert sum(len(tables) if tables.ndim == 3 else 1 for tables in drawn) == 200
    for tables in drawn:
        assert (tables.sum(axis=-1) == rows).all()
        assert (tables.sum(axis=-2) == rows[::-1]).all()
