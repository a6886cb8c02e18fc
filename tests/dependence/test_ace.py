import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import allowing, correlation, mixed, public, wang_murphy

import unbend
from unbend import DataWarning, InputError


def test_wang_and_murphy():
    x, y, truth = wang_murphy(5000)
    shapes = unbend.ace(x, y)
    columns, theta = shapes.transform(x), shapes.response(y)
    assert_allclose([shapes.r2, shapes.r2_cv], 0.991, atol=0.001)
    assert min(map(correlation, columns.T, truth)) > 0.998
    assert correlation(theta, np.exp(y)) > 0.9995
    assert_allclose([theta.mean(), theta.var()], [0, 1], atol=1e-9)
    assert_allclose(correlation(theta, columns.sum(axis=1)) ** 2, shapes.r2)


@pytest.mark.parametrize(("more", "acepack"), [([], 0.764), (["day"], 0.810)])
def test_ozone(more, acepack):
    features = ["sbtp", "ibht", "dgpg", "vsty", *more]
    assert abs(unbend.ace(public("field/ozone.csv"), "upo3", features=features).r2 - acepack) < 0.02


def test_levels_give_the_maximal_correlation_in_each_mode():
    # Eye and hair colour in Caithness (Fisher 1940).
    counts = [
        [326, 38, 241, 110, 3],
        [688, 116, 584, 188, 4],
        [343, 84, 909, 412, 26],
        [98, 48, 403, 681, 85],
    ]
    eye, hair = np.indices((4, 5)).reshape(2, -1).astype(str)
    shapes = unbend.ace({"eye": eye, "hair": hair}, "hair", weights=np.ravel(counts), modes=2)
    assert_allclose(np.sqrt(shapes.r2_modes), [0.4463684, 0.1734554], atol=1e-4)
    first, second = (shapes.response(hair, mode) for mode in (0, 1))
    assert_allclose(np.average(first * second, weights=np.ravel(counts)), 0, atol=1e-9)
    with pytest.raises(InputError, match="only 4 modes"):
        unbend.ace({"eye": eye, "hair": hair}, "hair", weights=np.ravel(counts), modes=5)


def test_renaming_the_targets_levels_keeps_the_signs():
    data = mixed()
    names = {"p": "z", "q": "m", "r": "a"}
    renamed = data | {"kind": [names[k] for k in data["kind"]]}
    after = unbend.ace(renamed, "kind").response(renamed["kind"])
    assert_allclose(after, unbend.ace(data, "kind").response(data["kind"]), atol=1e-6)


@allowing("One outlier")
def test_noise_scores_low_on_held_out_rows():
    draws = np.random.default_rng(0).normal(size=(60, 2, 100))
    assert np.mean([unbend.ace({"x": x}, y).r2_cv for x, y in draws]) < 0.05


@pytest.mark.parametrize("seed", range(5))
def test_one_far_row_is_named_and_does_not_carry_over(seed):
    x, y = np.c_[np.random.default_rng(seed).normal(size=(2, 200)), [20, 20]]
    with pytest.warns(DataWarning, match="row 200"):
        assert unbend.ace({"x": x}, y).r2_cv < 0.15


def test_theta_may_fold_unless_told_to_rise():
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 1, 3000)
    data = {"x": x, "y": x * rng.normal(size=3000)}
    grid = np.linspace(-2, 2, 50)
    assert np.diff(unbend.ace(data, "y").response(grid)).min() < 0
    assert np.diff(unbend.ace(data, "y", monotone={"y": 1}).response(grid)).min() > -1e-12


def test_all_linear_is_least_squares():
    x = np.random.default_rng(0).normal(size=(2000, 3))
    y = x[:, 0] + x[:, 1] + x[:, 2]
    fitted = x[:, :2] @ np.linalg.lstsq(x[:, :2] - x[:, :2].mean(axis=0), y)[0]
    shapes = unbend.ace(x[:, :2], y, linear=["x0", "x1", "y"])
    assert_allclose(shapes.r2, correlation(fitted, y) ** 2, atol=1e-6)


def test_groups_are_held_out_whole():
    rng = np.random.default_rng(0)
    site = np.repeat(np.arange(30), 20)
    data = {"site": site.astype(str), "y": rng.normal(size=30)[site] + rng.normal(0, 0.2, 600)}
    assert unbend.ace(data, "y").r2_cv > 0.9
    assert unbend.ace(data, "y", groups=site).r2_cv < 0.05


def recovered(make, n, seeds):
    """For each seed, the correlations of the term and of θ with the truth."""
    found = []
    for seed in range(seeds):
        x, term, z, y = make(np.random.default_rng(seed), n)
        shapes = unbend.ace({"x": x}, y)
        found.append([correlation(shapes.terms["x"](x), term), correlation(shapes.response(y), z)])
    return np.abs(found)


def law(shape, column="normal", noise="normal", response=np.positive):
    draws = {
        "normal": lambda rng, n: rng.normal(size=n),
        "lognormal": lambda rng, n: rng.lognormal(size=n),
        "t3": lambda rng, n: rng.standard_t(3, n),
    }

    def make(rng, n):
        x = draws[column](rng, n)
        z = shape(x) + draws[noise](rng, n)
        return x, shape(x), z, response(z)

    return make


@allowing("One outlier")
@pytest.mark.parametrize(("n", "seeds"), [(400, 20), (20_000, 1)])
def test_a_u_shape_is_not_lost_to_the_tails(n, seeds):
    terms = recovered(law(np.square), n, seeds)[:, 0]
    assert np.median(terms) > 0.98  # acepack's figures at 400 rows
    assert terms.min() > 0.93


@allowing("One outlier")
@pytest.mark.parametrize(
    "make",
    [
        law(np.square, response=np.exp),
        law(np.square, response=np.round),
        law(np.square, noise="t3"),
        law(np.abs, "t3"),
        law(np.positive, "lognormal"),
        law(np.log, "lognormal", response=lambda z: z**3),
        law(lambda x: x**3),
        law(lambda x: 2 * np.sin(2 * x), response=lambda z: np.exp(z / 3)),
    ],
)
def test_shapes_are_recovered_from_long_tails(make):
    assert np.median(recovered(make, 400, 5), axis=0).min() > 0.97


@pytest.mark.parametrize(
    ("shape", "noise"), [(lambda y: (4 * y - 2) ** 2, 0.5), (lambda y: np.sin(4 * np.pi * y), 0.3)]
)
def test_theta_folds_once_or_several_times(shape, noise):
    def make(rng, n):
        y = rng.uniform(size=n)
        x = shape(y) + noise * rng.normal(size=n)
        return x, x, shape(y), y

    assert recovered(make, 1000, 2).min() > 0.95


def test_the_modes_of_a_normal_pair_are_powers_of_its_correlation():
    x, e = np.random.default_rng(0).normal(size=(2, 20_000))
    y = 0.8 * x + 0.6 * e
    shapes = unbend.ace({"x": x}, y, modes=2)
    assert_allclose(shapes.r2_modes, [0.8**2, 0.8**4], atol=0.025)  # by Mehler's formula
    assert_allclose(np.cov([shapes.response(y, k) for k in (0, 1)], ddof=0), np.eye(2), atol=1e-9)
