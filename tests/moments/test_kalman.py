"""The filter is the inverse Cholesky factor of the noise's covariance."""

import numpy as np
import pytest
from hypothesis import given
from numpy.testing import assert_allclose
from scipy.linalg import expm, solve_continuous_lyapunov
from support import seeds

from unbend.moments.kalman import Filter, Process, States

PROCESSES = Process(0.3, 1.0, 2.0, 0.5, 0.01), Process(0.3, 1.0, 2.0, 0.5, 0.01, 0.002, 0.05)


def covariance(process, series, time):
    """From the stochastic differential equation of the fast level, the slow one and its slope."""
    white, fast, slow, fast_rate, slow_rate, slope, slope_rate = process
    rates = np.array([fast_rate, slow_rate, slope_rate])
    motion = np.outer([0, 1, 0], [0, 0, 1]) - np.diag(rates)
    still = solve_continuous_lyapunov(motion, -2 * np.diag(rates * [fast, slow, slope]))
    gaps, which = np.unique(np.abs(time - time[:, None]), return_inverse=True)
    levels = (expm(motion * gaps[:, None, None]) @ still)[:, :2, :2].sum(axis=(1, 2))[which]
    return white * np.eye(len(time)) + levels * (series == series[:, None])


def drawn(seed, n):
    rng = np.random.default_rng(seed)
    return rng, rng.integers(0, 3, n), np.cumsum(rng.choice([0, 0.5, 1, 30], n))


@pytest.mark.parametrize("process", PROCESSES)
@given(seed=seeds)
def test_rows_in_pieces_and_joint_forecasts_match_the_dense_formulas(process, seed):
    rng, series, time = drawn(seed, 66)
    dense, given_rows = covariance(process, series, time), rng.normal(size=(60, 2))
    state, found = Filter.blank(3, 2), given_rows.copy()
    for piece in (slice(25), slice(25, 60)):
        state.whiten(process, series[piece], time[piece], found[piece])
    past, across = dense[:60, :60], dense[60:, :60]
    assert_allclose(found, np.linalg.solve(np.linalg.cholesky(past), given_rows), atol=1e-9)
    origins, weights = state.before(series[60:], time[60:]), np.linalg.solve(past, across.T).T
    mean, variance = origins.ahead(process, time[60:])
    left = dense[60:, 60:] - weights @ across.T
    assert_allclose(mean, weights @ given_rows, atol=1e-9)
    assert_allclose(variance, left.diagonal())
    root = origins.errors(process, series[60:], time[60:], np.eye(18).reshape(6, 3, 18))
    assert_allclose(root @ root.T + process.white * np.eye(6), left, atol=1e-8)


@pytest.mark.parametrize("process", PROCESSES)
@given(seed=seeds)
def test_each_row_left_out_matches_the_dense_formulas(process, seed):
    rng, series, time = drawn(seed, 40)
    values, noise = rng.normal(size=40), rng.uniform(0.1, 5, 40)
    inverse = np.linalg.inv(covariance(process, series, time) + np.diag(noise))
    errors, variances = States.blank(3, 1).left_out(process, series, time, values, noise)
    assert_allclose(errors, inverse @ values / inverse.diagonal(), atol=1e-9)
    assert_allclose(variances, 1 / inverse.diagonal())
