import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from support import seeds
from twins import arrowhead, dense_levels, dense_product, dense_spline

from unbend.bases.arrowhead import Arrowhead
from unbend.bases.spline import Spline
from unbend.moments import kernels, strips


def spline(x, knots, **options):
    basis = Spline(knots, **options)
    return strips.SplineStrips(basis, x), dense_spline(basis, x)


def levels(x, size):
    return strips.LevelStrips(x, size), dense_levels(size, x)


def product(first, second):
    return strips.ProductStrips(first[0], second[0]), dense_product(first[1], second[1])


def every_basis(rng, n):
    """Each as strips, and as a matrix."""
    x = np.where(rng.random((4, n)) < 0.1, np.nan, rng.normal(size=(4, n)))
    knots, columns = np.sort(rng.normal(size=9)), rng.normal(size=(n, 5))
    codes = rng.integers(-1, 3, n).astype(float)
    return [
        spline(x[0], knots, extends=True, missing=True),
        spline(x[1], knots[:2], extends=True),
        spline(x[2], knots),
        spline(x[3], np.linspace(0, 1, 7), periodic=True, missing=True),
        levels(rng.integers(-1, 3, n).astype(float), 3),
        levels(rng.integers(0, 150, n).astype(float), 150),
        product(spline(x[0], knots, missing=True), spline(x[1], knots[:3], missing=True)),
        product(levels(codes, 3), spline(x[2], knots)),
        product(spline(x[2], knots), levels(codes, 3)),
        (strips.DenseStrips(columns), np.column_stack([np.ones(n), columns])),
    ]


@given(seeds, st.sampled_from([1, 7, 300, 600, 5000]))
def test_the_kernels_match_the_dense_twin(seed, n):
    rng = np.random.default_rng(seed)
    (inputs, matrices), weights = zip(*every_basis(rng, n), strict=True), rng.random(n)
    dense = np.hstack(matrices)
    gram = dense.T * weights @ dense
    assert_allclose(strips.products(inputs, weights), gram, rtol=1e-9, atol=1e-9)

    some = np.arange(0, n, 3)
    assert_allclose(strips.products(inputs, None, some), dense[some].T @ dense[some], 1e-9, 1e-9)

    coefficients = rng.normal(size=len(gram))
    mean, variance = strips.both_forms(inputs, coefficients, Arrowhead.of(gram))
    assert_allclose(mean, dense @ coefficients, rtol=1e-9, atol=1e-9)
    assert_allclose(variance, np.sum(dense @ gram * dense, axis=1), rtol=1e-9)
    assert_allclose(strips.linear_form(inputs, coefficients), mean, rtol=1e-9, atol=1e-9)
    basis, x = Spline(np.arange(4.0), extends=True, missing=True), inputs[0].x
    assert_allclose(strips.matrix(basis, x), dense_spline(basis, x), atol=1e-9)


def test_coefficients_of_the_wrong_size_never_reach_a_kernel():
    with pytest.raises(ValueError, match="do not match"):
        strips.linear_form([strips.LevelStrips(np.zeros(3), 5)], np.zeros(2))


@pytest.mark.parametrize("others", [0, 10], ids=["alone", "among other bases"])
@pytest.mark.parametrize("few", [0, 600], ids=["compiled", "uncompiled"])
def test_a_diagonal_block_kept_as_a_vector_matches_the_dense_twin(others, few, monkeypatch):
    monkeypatch.setattr(strips, "FEW_ROWS", few)
    rng = np.random.default_rng(0)
    bases, codes = every_basis(rng, 600)[:others], rng.integers(-1, 40, 600).astype(float)
    bases.insert(2, (strips.LevelStrips(codes, 40, diagonal=True), dense_levels(40, codes)))
    (inputs, matrices), weights = zip(*bases, strict=True), rng.random(600)
    dense, found = np.hstack(matrices), strips.arrowhead(inputs, weights)
    gram = dense.T * weights @ dense
    assert len(found.diagonal) == 40
    assert_allclose(found @ np.eye(len(gram)), gram, rtol=1e-9, atol=1e-9)

    root, coefficients = rng.normal(size=gram.shape), rng.normal(size=len(gram))
    both = strips.both_forms(inputs, coefficients, arrowhead(root @ root.T, found.span))
    assert_allclose(both, [dense @ coefficients, np.sum((dense @ root) ** 2, axis=1)], 1e-9, 1e-9)


@pytest.mark.parametrize("n_knots", [1, 7, 8, 9, 16, 21, 63])
def test_the_search_finds_every_bin_at_its_very_edges(n_knots):
    lows = np.r_[-9, np.sort(np.random.default_rng(n_knots).normal(size=n_knots))]
    x = np.r_[lows, np.nextafter(lows, -np.inf), -np.inf, np.inf, np.nan]
    expected = np.r_[np.sum(x[:-1, None] >= lows[1:], axis=1), len(lows)]
    assert kernels.bin_codes(x, lows).tolist() == expected.tolist()


@pytest.mark.parametrize("n", [100, 1000])
@pytest.mark.parametrize("weighted", [False, True])
def test_counts_come_with_their_margins_and_without_missing_values(n, weighted):
    rng, sizes = np.random.default_rng(n), (3, 11, 5)
    codes = np.array([rng.integers(0, size + 1, n) for size in sizes], np.uint32)
    weights, plan, expected = rng.random(n) if weighted else np.ones(n), [], []
    for x, y in (0, 1), (2, 1), (0, 2):
        plan.append((x, y, sizes[x], sizes[y], len(expected)))
        table = np.eye(sizes[x] + 1)[:-1, codes[x]] * weights @ np.eye(sizes[y] + 1)[codes[y], :-1]
        expected += [*table.flat, *table.sum(axis=1), *table.sum(axis=0)]
    out = np.zeros(len(expected))
    strips.loops(n).count(codes, np.array(plan), weights if weighted else np.zeros(0), out)
    assert np.allclose(out, expected, rtol=1e-12)
