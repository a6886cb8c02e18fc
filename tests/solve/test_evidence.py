import numpy as np
from numpy.testing import assert_allclose
from scipy import linalg, optimize, stats
from twins import arrowhead, dense_levels, dense_posterior

from unbend.bases.arrowhead import Arrowhead
from unbend.solve import evidence
from unbend.solve.ridge import Centred, Ridge


def planted(n=80):
    rng = np.random.default_rng(1)
    x = rng.normal(size=(n, 9))
    y = 5 + x[:, :4] @ rng.normal(0, 2, 4) + x[:, 4:] @ rng.normal(0, 0.5, 5) + rng.normal(size=n)
    matrix = np.column_stack([x, np.ones(n), y])
    return x, y, Centred.of(Arrowhead.of(matrix.T @ matrix), n, np.eye(2))


def test_the_precisions_maximise_the_dense_marginal_likelihood():
    (x, y, data), blocks = planted(), np.array([4, 5])
    contrasts = linalg.null_space(np.ones((1, len(y)))).T

    def loss(logs):
        covariance = np.eye(len(y)) + x / np.repeat(np.exp(logs[:2]), blocks) @ x.T
        covariance = np.exp(logs[2]) * contrasts @ covariance @ contrasts.T
        return -stats.multivariate_normal.logpdf(contrasts @ y, cov=covariance)

    best, tuned = optimize.minimize(loss, np.zeros(3)), evidence.tune(data, blocks, tolerance=1e-9)
    assert_allclose(tuned.precision, np.exp(best.x[:2]), rtol=0.02)
    assert_allclose(tuned.log_evidence - 79 / 2 * np.log(2 * np.pi), -best.fun, atol=1e-3)


def test_many_precisions_of_alike_columns_reach_the_optimum_of_a_dense_search():
    rng, n, width = np.random.default_rng(0), 1000, 120
    x = rng.normal(size=(n, width)) + rng.normal(size=(n, 4)) @ rng.normal(0, 0.5, (4, width))
    y = x @ rng.choice([-1, 0.4, 2], width) + rng.normal(size=n)
    matrix, x, y = np.column_stack([x, np.ones(n), y]), x - x.mean(axis=0), y - y.mean()
    data = Centred.of(Arrowhead.of(matrix.T @ matrix), n, np.eye(2))
    tuned = evidence.tune(data, np.ones(width, int), evidence.known_noise, tolerance=1e-9)

    def loss(logs):
        inverse = np.linalg.inv(x.T @ x + np.diag(precision := np.exp(logs)))
        w = inverse @ x.T @ y
        value = y @ (y - x @ w) - logs.sum() - np.linalg.slogdet(inverse)[1]
        return value / 2, (precision * (w**2 + np.diag(inverse)) - 1) / 2

    best = optimize.minimize(loss, np.zeros(width), jac=True, method="L-BFGS-B")
    assert_allclose(tuned.precision, np.exp(best.x), rtol=0.02)


def test_constrained_coefficients_match_bounded_least_squares():
    x, y, data = planted()
    stacked, target = np.vstack([x - x.mean(axis=0), np.eye(9)]), np.r_[y - y.mean(), np.zeros(9)]
    expected = optimize.lsq_linear(stacked, target, (0, np.inf), "bvls").x
    assert expected.min() == 0
    assert_allclose(
        Ridge(data, np.ones(9)).coefficients(np.ones(1), np.eye(9)), expected, atol=1e-9
    )


def test_eliminating_a_factor_changes_no_answer():
    x, y, _ = planted()
    codes, blocks, span = np.arange(80) % 12, np.array([4, 13, 5]), slice(4, 17)
    x, y = np.column_stack([x[:, :4], dense_levels(13, codes), x[:, 4:]]), y + np.sin(codes)
    matrix = np.column_stack([x, np.ones(80), y])
    whole, parted = (
        evidence.tune(Centred.of(arrowhead(matrix.T @ matrix, own), 80, np.eye(2)), blocks)
        for own in (slice(0, 0), span)
    )
    assert_allclose(parted.precision, whole.precision, rtol=1e-8)
    assert_allclose(parted.log_evidence, whole.log_evidence)
    for features in (slice(0, 4), span, slice(17, 22)):
        assert_allclose(evidence.worth(parted, features), evidence.worth(whole, features))
    mix, rising = np.ones(1), np.eye(22)[:6]
    assert_allclose(*(t.ridge.coefficients(mix, rising) for t in (parted, whole)), atol=1e-9)

    ridge = parted.ridge
    w, covariance, edf = dense_posterior(x, y, ridge.precision)
    assert_allclose(ridge.coefficients(mix), w[:-1], atol=1e-9)
    assert_allclose([*ridge.variances, ridge.edf], [*np.diag(covariance)[:-1], edf])
    assert_allclose(ridge.residual(mix, w[:-1]), np.sum((y - matrix[:, :-1] @ w) ** 2))
    w, s, firsts = w[:-1], covariance[:-1, :-1], [0, 4, 17]
    pairs = np.add.reduceat(np.add.reduceat(s * (s + 2 * np.outer(w, w)), firsts), firsts, axis=1)
    assert_allclose(ridge.coupling(w, blocks), pairs)
