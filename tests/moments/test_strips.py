import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from support import seeds
from twins import dense_basis

from unbend.bases.simple import Dense, Levels
from unbend.bases.spline import Spline
from unbend.bases.tensor import Tensor
from unbend.moments import strips


def every_basis(rng, n):
    x = np.where(rng.random((4, n)) < 0.1, np.nan, rng.normal(size=(4, n)))
    knots = np.sort(rng.normal(size=9))
    codes = rng.integers(-1, 3, n).astype(float)
    return [
        (Spline(knots, extends=True, missing=True), x[0]),
        (Spline(knots[:2], extends=True), x[1]),
        (Spline(knots), x[2]),
        (Spline(np.linspace(0, 1, 7), periodic=True, missing=True), x[3]),
        (Levels(3), rng.integers(-1, 3, n).astype(float)),
        (Levels(150), rng.integers(0, 150, n).astype(float)),
        (Tensor(Spline(knots, missing=True), Spline(knots[:3], missing=True)), (x[0], x[1])),
        (Tensor(Levels(3), Spline(knots)), (codes, x[2])),
        (Tensor(Spline(knots), Levels(3)), (x[2], codes)),
        (Dense(6), rng.normal(size=(n, 6))),
    ]


@given(seeds, st.sampled_from([1, 7, 600, 5000]))
def test_the_kernels_match_the_dense_twin(seed, n):
    rng = np.random.default_rng(seed)
    inputs, weights = every_basis(rng, n), rng.random(n)
    dense = np.hstack([dense_basis(*each) for each in inputs])
    gram = dense.T * weights @ dense
    assert_allclose(strips.products(inputs, weights), gram, rtol=1e-9, atol=1e-9)

    some = np.arange(0, n, 3)
    assert_allclose(strips.products(inputs, None, some), dense[some].T @ dense[some], 1e-9, 1e-9)

    coefficients = rng.normal(size=len(gram))
    mean, variance = strips.both_forms(inputs, coefficients, gram)
    assert_allclose(mean, dense @ coefficients, rtol=1e-9, atol=1e-9)
    assert_allclose(variance, np.sum(dense @ gram * dense, axis=1), rtol=1e-9)
    assert_allclose(strips.matrix(*inputs[0]), dense_basis(*inputs[0]), atol=1e-9)


def test_coefficients_of_the_wrong_size_never_reach_a_kernel():
    with pytest.raises(ValueError, match="do not match"):
        strips.linear_form([(Levels(5), np.zeros(3))], np.zeros(2))
