"""Published figures, closed forms and the dense formulas."""

import json
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from numpy.testing import assert_allclose
from scipy import stats
from support import CARS, factors, neighbours, public, seeds

import unbend
from unbend import DataWarning, InputError

# Bishop, Pattern Recognition and Machine Learning (2006), chapter 1.
X = (np.arange(10) / 9).round(6)
T = [
    0.349486,
    0.830839,
    1.007332,
    0.971507,
    0.133066,
    0.166823,
    -0.848307,
    -0.445686,
    -0.563567,
    0.261502,
]
LX = np.arange(10.0)
LY = 1 + 2 * LX + 0.1 * (-1) ** LX


@pytest.mark.filterwarnings("ignore:Between the rows the curve swings")
def test_bishops_table_of_coefficients():
    assert_allclose(unbend.fit_curve(X, T, degree=1, alpha=0).coef, [0.82, -1.27], atol=0.005)
    cubic = unbend.fit_curve(X, T, degree=3, alpha=0)
    assert_allclose(cubic.coef, [0.31, 7.99, -25.43, 17.37], atol=0.005)
    with pytest.warns(DataWarning, match="no residual"):
        ninth = unbend.fit_curve(X, T, degree=9, alpha=0)
    table = [
        0.35,
        232.37,
        -5321.83,
        48568.31,
        -231639.30,
        640042.26,
        -1061800.52,
        1042400.18,
        -557682.99,
        125201.43,
    ]
    assert_allclose(ninth.coef, table, rtol=1e-4, atol=0.005)
    assert_allclose(ninth.predict(X), T, atol=1e-9)
    with pytest.raises(InputError, match="Give `beta`"):
        ninth.predict_dist(X)


def test_bishops_predictive_band_and_evidence():
    prior = {"alpha": 0.005, "beta": 11.1}
    band = unbend.fit_curve(X, T, degree=9, **prior).predict_dist([0, 0.5, 1])
    assert_allclose(band.mean(), [0.432583, 0.185000, 0.253536], atol=1e-6)
    assert_allclose(band.std(), [0.401382, 0.344364, 0.422565], atol=1e-6)
    evidence = np.array(
        [-23.103, -17.884, -20.309, -13.934, -13.713, -14.359, -14.981, -15.481, -15.906, -16.290]
    )
    found = [unbend.fit_curve(X, T, degree=m, **prior).log_evidence for m in range(10)]
    assert_allclose(found, evidence, atol=1e-3)
    chosen = unbend.fit_curve(X, T, **prior)
    assert chosen.degree == 4
    assert_allclose(chosen.degree_probabilities, np.exp(evidence) / np.exp(evidence).sum(), 2e-3)
    assert unbend.fit_curve(X, T).degree == 3


@pytest.mark.parametrize(
    ("factor", "x_offset", "y_offset"), [(1e6, 0, 0), (1e-6, 0, 0), (1, 1e8, 0), (1, 0, 1e8)]
)
def test_a_line_in_any_units(factor, x_offset, y_offset):
    x, y = LX + x_offset, LY * factor + y_offset
    for line in (unbend.fit_curve(x, y), unbend.fit_linear({"x": x}, y)):
        found = np.array([line.coef[1], line.coef_sd[1], line.noise_sd]) / factor
        assert_allclose(found, [1.994, 0.0121, 0.1101], atol=2e-4)
        assert_allclose(line.predict_dist([4.5 + x_offset]).scale / factor, 0.1155, atol=1e-4)


def test_known_sigma_is_not_rescaled_unless_it_is_relative():
    known = unbend.fit_curve(LX, LY, degree=1, sigma=1, alpha=0)
    assert_allclose(known.coef_sd[1], 0.1101, atol=1e-4)
    assert "χ²" in str(known)
    sigma = 1 + LX / 3
    for relative, scaling in [(False, "unscaled"), (True, True)]:
        curve = unbend.fit_curve(LX, LY, degree=1, sigma=sigma, relative_sigma=relative, alpha=0)
        coef, covariance = np.polyfit(LX, LY, 1, w=1 / sigma, cov=scaling)
        assert_allclose(curve.coef, coef[::-1])
        assert_allclose(curve.coef_cov, covariance[::-1, ::-1])
        assert_allclose(curve.chi2, np.sum(((LY - np.polyval(coef, LX)) / sigma) ** 2))
    with pytest.warns(DataWarning, match="typical"):
        curve.predict_dist([1])
    with pytest.warns(DataWarning, match="scatter 11 times"):
        unbend.fit_curve(LX, LY, degree=1, sigma=0.01)


@pytest.mark.slow
@pytest.mark.parametrize(("options", "least"), [({"alpha": 0, "degree": 1}, 0.88), ({}, 0.86)])
def test_intervals_hold_on_five_rows(options, least):
    rng, held = np.random.default_rng(0), []
    for _ in range(500):
        x, new = np.linspace(0, 1, 5), rng.random(20)
        curve = unbend.fit_curve(x, 1 + 2 * x + rng.normal(0, 0.3, 5), **options)
        lower, upper = curve.predict_dist(new).interval(0.9)
        held.append(np.diff(stats.norm.cdf([lower, upper], 1 + 2 * new, 0.3), axis=0))
    assert least <= np.mean(held) <= 0.92


@given(seed=seeds)
@pytest.mark.parametrize(("n", "p"), [(5, 12), (40, 3), (5000, 4)])
@pytest.mark.filterwarnings("ignore:Column .* is outside the range")
@pytest.mark.filterwarnings("ignore:The rows scatter")
def test_the_dense_formulas(seed, n, p):
    rng = np.random.default_rng(seed)
    x, y, mean = rng.normal(size=(n, p)), rng.normal(size=n), rng.normal(size=p + 1)
    sigma, new = rng.uniform(0.5, 2, n), rng.normal(size=(4, p))
    line = unbend.fit_linear(x, y, alpha=0.7, sigma=sigma, mean=mean)
    phi, at = np.c_[np.ones(n), x], np.c_[np.ones(4), new]
    covariance = np.linalg.inv(0.7 * np.eye(p + 1) + phi.T / sigma**2 @ phi)
    assert_allclose(line.design_matrix(x), phi)
    assert_allclose(line.coef, covariance @ (0.7 * mean + phi.T @ (y / sigma**2)), atol=1e-11)
    assert_allclose(line.coef_cov, covariance, atol=1e-12)
    assert_allclose(line.predict_dist(new, sigma=2).var(), 4 + np.diag(at @ covariance @ at.T))
    assert_allclose(line.predict_dist(new, noise=False).var(), np.diag(at @ covariance @ at.T))
    if n < 100:
        marginal = stats.multivariate_normal(phi @ mean, np.diag(sigma**2) + phi @ phi.T / 0.7)
        assert_allclose(line.log_evidence, marginal.logpdf(y))


def test_unknown_noise_under_a_given_prior_has_the_highest_evidence():
    curve = unbend.fit_curve(X, T, degree=3, alpha=0.005)
    residual = np.sum((T - curve.predict(X)) ** 2)
    assert_allclose(curve.noise_sd**2, residual / curve.dof)
    near = [
        unbend.fit_curve(X, T, degree=3, alpha=0.005, beta=curve.beta * k) for k in (0.9, 1, 1.1)
    ]
    assert np.argmax([each.log_evidence for each in near]) == 1
    assert_allclose(near[1].coef, curve.coef)


def test_auto_is_the_ridge_of_highest_evidence_on_standardised_features():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(30, 6)) * [1, 10, 100, 1, 1, 1e-3] + 5
    z = (x - x.mean(axis=0)) / x.std(axis=0)
    y = z @ rng.normal(size=6) + 2 * rng.normal(size=30)
    line, across = unbend.fit_linear(x, y), np.linalg.svd(np.ones((30, 1))).U[:, 1:]

    def evidence(alpha, beta):
        covariance = across.T @ (z @ z.T / alpha + np.eye(30) / beta) @ across
        return stats.multivariate_normal(cov=covariance).logpdf(across.T @ y)

    others = [(0.95, 1), (1.05, 1), (1, 0.95), (1, 1.05)]
    assert evidence(line.alpha, line.beta) > max(
        evidence(line.alpha * a, line.beta * b) for a, b in others
    )
    ridge = np.linalg.solve(z.T @ z + line.alpha / line.beta * np.eye(6), z.T @ y)
    assert_allclose(line.coef[1:] * x.std(axis=0), ridge)


@pytest.mark.filterwarnings("ignore:Column .* is outside the range")
@pytest.mark.filterwarnings("ignore:There are as many coefficients as rows")
def test_intervals_hold_with_more_features_than_rows():
    rng, held = np.random.default_rng(0), []
    for _ in range(40):
        x = rng.normal(size=(230, 60))
        y = x @ rng.normal(size=60) + rng.normal(size=230)
        held.append(
            unbend.fit_linear(x[:30], y[:30]).evaluate(x[30:], y[30:], level=0.9)["coverage"]
        )
    assert 0.87 <= np.mean(held) <= 0.97


@given(seed=seeds, factor=factors)
@pytest.mark.parametrize("basis", ["polynomial", "spline"])
def test_units_and_offsets_change_nothing(basis, seed, factor):
    rng = np.random.default_rng(seed)
    x = rng.random(40)
    y = np.sin(6 * x) + rng.normal(0, 0.2, 40)
    before = unbend.fit_curve(x, y, basis=basis).predict_dist(x).interval()
    moved = (x + 2000) * factor
    after = unbend.fit_curve(moved, (y - 9) / factor, basis=basis).predict_dist(moved).interval()
    assert_allclose(np.multiply(after, factor) + 9, before, atol=1e-6)


@pytest.mark.parametrize("alpha", [0, "auto"])
@pytest.mark.parametrize(("origin", "step"), [(1990, 1), (1.7e9, 3600)])
def test_a_cubic_in_years_or_unix_time(alpha, origin, step):
    u = np.arange(30.0)
    y = 0.01 * (u - 12) ** 3 + np.random.default_rng(0).normal(size=30)
    far = unbend.fit_curve(origin + step * u, y, degree=3, alpha=alpha)
    near = unbend.fit_curve(u, y, degree=3, alpha=alpha)
    assert_allclose(
        far.predict_dist(origin + step * u).interval(), near.predict_dist(u).interval(), 1e-10
    )


def exact_posterior(x, y, degree, alpha):
    """The normal equations in rational arithmetic."""
    phi = np.array([[Fraction(v) ** k for k in range(degree + 1)] for v in x])
    rows = np.c_[phi.T @ phi, phi.T @ [Fraction(v) for v in y]]
    rows[np.diag_indices(degree + 1)] += Fraction(alpha)
    for k in range(degree + 1):
        pivot = rows[k] / rows[k, k]
        rows -= np.outer(rows[:, k], pivot)
        rows[k] = pivot
    return rows[:, -1].astype(float), (phi @ rows[:, -1]).astype(float)


@pytest.mark.parametrize(("origin", "step"), [(1990, 1), (1.7e9, 3600), (0, 1e-7)])
def test_a_raw_prior_keeps_its_digits_far_from_zero(origin, step):
    x, y = origin + step * np.arange(30.0), np.random.default_rng(0).normal(size=30)
    curve = unbend.fit_curve(x, y, degree=3, alpha=1e-6, beta=1)
    assert_allclose(curve.predict(x), exact_posterior(x, y, 3, 1e-6)[1], atol=1e-9)


def test_least_squares_has_every_digit_of_the_exact_answer():
    rng = np.random.default_rng(0)
    x = rng.uniform(-9, -3, 60)
    y = np.tanh(x + 6) + rng.normal(size=60) * 1e3
    assert_allclose(
        unbend.fit_curve(x, y, degree=10, alpha=0).coef, exact_posterior(x, y, 10, 0)[0], 1e-14
    )


@pytest.mark.parametrize(
    "name",
    [
        "Norris",
        "Pontius",
        "NoInt1",
        "NoInt2",
        "Filip",
        "Longley",
        *(f"Wampler{k}" for k in range(1, 6)),
    ],
)
def test_nist(name):
    path = public(f"nist/{name}.csv")
    known = json.loads((path.parent / "certified.json").read_text())[name]
    if known["degree"] is None:
        found = unbend.fit_linear(path, "y", alpha=0)
    else:
        found = unbend.fit_curve(
            "x", "y", data=path, alpha=0, degree=known["degree"], intercept=known["intercept"]
        )
    assert_allclose(found.coef, known["coef"], rtol=1e-12)
    if any(known["sd"]):
        assert_allclose(found.coef_sd, known["sd"], rtol=1e-7)


@pytest.mark.parametrize("options", [{"degree": 2}, {"degree": 2, "alpha": 0}, {}])
def test_coefficients_are_in_x_itself(options):
    x = np.arange(1, 6)
    assert_allclose(unbend.fit_curve(x, x**2, **options).coef, [0, 0, 1], atol=1e-10)


def test_a_spline_fits_what_no_polynomial_does():
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, 600)
    truth = 1 / (1 + 60 * x**2)
    y = truth + rng.normal(0, 0.03, 600)
    assert unbend.fit_curve(x, y).law == "lorentzian"
    with pytest.warns(DataWarning, match="basis='spline'|Neighbouring rows") as heard:
        unbend.fit_curve(x, y, law="polynomial")
    assert len(heard) == 2
    for options in ({}, {"sigma": 0.03}, {"alpha": 0}):
        curve = unbend.fit_curve(x, y, basis="spline", **options)
        lower, upper = curve.predict_dist(x, noise=False).interval()
        assert np.std(curve.predict(x) - truth) < 0.01
        assert np.mean((lower < truth) & (truth < upper)) > 0.8
        assert_allclose(curve.design_matrix(x) @ curve.coef, curve.predict(x), atol=1e-9)


@pytest.mark.parametrize("noise", [{"beta": 11.1}, {}])
def test_draws_are_joint_and_fresh(noise):
    curve = unbend.fit_curve(X, T, degree=3, **noise)
    draws = curve.sample_coef(200_000, rng=0)
    assert_allclose(np.cov(draws.T) * (1 - 2 / curve.dof), curve.coef_cov, rtol=0.05)
    assert_allclose(
        curve.sample(X, 5, rng=1), curve.sample_coef(5, rng=1) @ curve.design_matrix(X).T
    )
    assert not np.array_equal(curve.sample(X, 2), curve.sample(X, 2))


@pytest.mark.parametrize(
    "options", [{"degree": 3}, {"degree": 3, "intercept": False}, {"basis": "spline"}]
)
@pytest.mark.parametrize("origin", [0, 1.7e9])
@pytest.mark.filterwarnings("ignore:Column .* is outside the range")
def test_the_formula_gives_the_predictions(options, origin):
    curve = unbend.fit_curve(X + origin, T, **options)
    x, text = np.linspace(-0.2, 1.2, 15) + origin, curve.formula("A2")
    found = eval(text[1:].replace("^", "**"), {"A2": x, "MAX": np.maximum, "MIN": np.minimum})
    assert_allclose(found, curve.predict(x), atol=1e-11)


@neighbours
def test_levels_constants_and_duplicates():
    with pytest.warns(DataWarning, match="'name' looks like an identifier"):
        line = unbend.fit_linear(CARS, "mpg", features=["name", "origin"], alpha=0)
    assert line.coef_names == ["intercept", "origin=Japan", "origin=USA"]
    assert (line.n_rows, line.n_dropped) == (398, 8)
    assert_allclose(line.predict({"origin": ["USA"]}), 20.0835, atol=1e-4)  # the group's mean
    assert '(origin="USA")' in line.formula()
    with pytest.warns(DataWarning, match="'c' is constant"):
        assert unbend.fit_linear({"x": LX, "c": LX * 0 + 3}, LY, alpha=0).coef[2] == 0
    with pytest.warns(DataWarning, match="'a', 'b' are duplicates"):
        twice = unbend.fit_linear({"a": LX, "b": 3 * LX + 1}, LY)
    assert_allclose(twice.predict({"a": LX, "b": 3 * LX + 1}), 1.027 + 1.994 * LX, atol=2e-3)


def test_predicting_outside_the_data_warns():
    with pytest.warns(DataWarning, match=r"outside the range.*\(0 to 9\) in 1 row"):
        unbend.fit_curve(LX, LY).predict([3, 10])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"alpha": -1}, "`alpha` must"),
        ({"beta": -1}, "`beta` must"),
        ({"weights": -LX}, "negative"),
        ({"sigma": LX}, "sigma.*0 or negative at row 0"),
        ({"beta": 1, "sigma": 1}, "Give only one"),
        ({"degree": 12, "alpha": 0}, "cannot determine degree 12.*Lower the degree"),
        ({"degree": 31}, "0 to 30"),
        ({"forgetting": 1.5}, "at most 1"),
        ({"mean": [1, 2, 3], "alpha": 1, "degree": 1}, "2 coefficients"),
        ({"y": LY[:3]}, "lengths differ"),
        ({"y": LY * 0}, "'y' is constant"),
        ({"x": LX * 0}, "'x' is constant"),
        ({"x": np.r_[np.inf, LX[1:]]}, "infinity"),
        ({"x": list("abcdefghij")}, "text 'a'"),
    ],
)
def test_bad_input_says_what_to_change(options, message):
    with pytest.raises(InputError, match=message):
        unbend.fit_curve(**{"x": LX, "y": LY} | options)


def test_least_squares_names_collinear_columns():
    with pytest.raises(InputError, match=r"cannot tell 'b' from.*'a'"):
        unbend.fit_linear({"a": LX, "b": 2 * LX}, LY, alpha=0)
