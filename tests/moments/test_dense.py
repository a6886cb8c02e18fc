"""A large linear fit reads its rows where they lie, and must answer as the plain pass does."""

import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import unbend
from unbend.moments.dense import products

NONE = np.zeros(0)


@pytest.mark.parametrize("n", [1, 63, 512, 1300])
@pytest.mark.parametrize("size", [1, 4, 7])
def test_the_kernel_matches_a_matrix_product_at_any_stride(n, size):
    rng = np.random.default_rng(n)
    x, centres, roots = rng.normal(size=(n, size)), rng.normal(size=size), rng.random(n)
    slopes, packed = rng.normal(size=size - 1), np.zeros(n, [("odd", "u1"), ("x", float, size)])
    packed["x"], z = x, x - centres
    left = np.column_stack([z[:, :-1], z[:, -1] - z[:, :-1] @ slopes]) * roots[:, None]
    for stored in x, np.asfortranarray(x), x[::-1].copy()[::-1], packed["x"]:
        gram, ends = products([*stored.T], centres, NONE, NONE)
        assert_allclose(gram, z.T @ z, atol=1e-10)
        assert_array_equal(ends, [x.min(axis=0), x.max(axis=0)])
        assert_allclose(products([*stored.T], centres, roots, slopes)[0], left.T @ left, atol=1e-10)


@pytest.mark.parametrize("other", [np.ones(4), np.ones(5, np.float32)])
def test_the_kernel_is_given_no_column_that_it_would_overrun(other):
    with pytest.raises(ValueError, match="one length"):
        products([np.ones(5), other], np.zeros(2), NONE, NONE)


def outcome(x, y, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            fit = unbend.fit_linear(x, y, **options)
        except unbend.InputError as error:
            return str(error), []
    return (fit.warnings, fit.n_rows, fit.n_dropped), [*fit.coef, *fit.coef_sd]


def spoiled(x, y, fault):
    match fault:
        case "offset":
            x += 1e6
        case "close":
            y[:] = x.sum(axis=1) + 1e-4 * y
        case "constant":
            x[:, 2] = 3
        case "collinear":
            x[:, 2] = x[:, 1] + 1e-4 * x[:, 2]
        case "code":
            x[::50, 1] = -999
        case "outlier":
            y[7000] = 1e4
        case "infinite target":
            y[7000] = -np.inf
        case float():
            x[7000, 3] = fault


FAULTS = None, "offset", "close", "constant", "collinear", "code", "outlier", "infinite target"
LAYOUTS = np.asarray, pd.DataFrame, lambda x: np.asarray(x, np.float32)
OPTIONS = (
    {"intercept": False},
    {"alpha": 0},
    {"alpha": 1, "forgetting": 0.999},
    {"sigma": 2.0},
    {"sigma": 1.0 + np.arange(10_000) % 3},
    {"weights": np.arange(10_000) % 3},
)
CASES = [(fault, np.asarray, {}) for fault in (*FAULTS, np.nan, np.inf, 1e200)]
CASES += [(fault, layout, {}) for fault in (None, np.nan) for layout in LAYOUTS[1:]]
CASES += [(fault, np.asarray, options) for fault in (None, np.inf) for options in OPTIONS]


@pytest.mark.parametrize(("fault", "layout", "options"), CASES)
def test_a_fit_in_place_has_the_same_answers_and_messages(
    fault, layout, options, monkeypatch, small_chunks
):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(10_000, 5))
    y = x @ np.arange(1, 6) + rng.normal(size=len(x))
    spoiled(x, y, fault)
    small_chunks(5000)
    messages, numbers = outcome(layout(x), y, **options)
    monkeypatch.setattr("unbend.fitting.curves.sums._MANY_CELLS", 0)
    same_messages, same_numbers = outcome(layout(x), y, **options)
    assert same_messages == messages
    assert_allclose(same_numbers, numbers, rtol=1e-7, atol=1e-12)
