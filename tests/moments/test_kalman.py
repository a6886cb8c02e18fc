"""The filter is the inverse Cholesky factor of the noise's covariance."""

import numpy as np
from hypothesis import given
from numpy.testing import assert_allclose
from support import seeds

from unbend.moments.kalman import Filter, Process

PROCESS = Process(0.3, 1.0, 2.0, 0.5, 0.01)


def covariance(series, time):
    apart, (white, fast, slow, fast_rate, slow_rate) = np.abs(time - time[:, None]), PROCESS
    levels = fast * np.exp(-fast_rate * apart) + slow * np.exp(-slow_rate * apart)
    return white * np.eye(len(time)) + levels * (series == series[:, None])


@given(seeds)
def test_rows_in_pieces_and_a_forecast_match_the_dense_formulas(seed):
    rng = np.random.default_rng(seed)
    series, time = rng.integers(0, 3, 61), np.cumsum(rng.choice([0, 0.1, 1, 30], 61))
    dense, given_rows = covariance(series, time), rng.normal(size=(60, 2))
    state, found = Filter.blank(3, 2), given_rows.copy()
    for piece in (slice(25), slice(25, 60)):
        state.whiten(PROCESS, series[piece], time[piece], found[piece])
    past, across = dense[:60, :60], dense[60, :60]
    assert_allclose(found, np.linalg.solve(np.linalg.cholesky(past), given_rows), atol=1e-9)
    mean, variance = state.before(series[60:], time[60:]).ahead(PROCESS, time[60:])
    weights = np.linalg.solve(past, across)
    assert_allclose(mean[0], weights @ given_rows, atol=1e-9)
    assert_allclose(variance[0], dense[60, 60] - weights @ across)
