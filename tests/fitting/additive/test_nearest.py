"""The nearest-neighbour process, against the dense one and against differences."""

import numpy as np
from numpy.testing import assert_allclose
from scipy import stats
from scipy.spatial.distance import cdist

from unbend.fitting.additive.nearest import Field, Process, Shape, Sites, _Local

SCALES, SHAPE = np.array([0.5, 1.2, 2.0]), Shape(0.2, -1, 0.4, -2, 0.7, 1.3, 0.0, -0.5, 1.5)


def sites(n, seed):
    rng = np.random.default_rng(seed)
    return Sites(rng.normal(size=(n, 3)), rng.uniform(0.5, 2, n), rng.normal(size=n), rng.random(n))


def test_with_all_rows_near_it_is_the_dense_process():
    known, new = sites(40, 0), sites(5, 1)

    def covariance(a, b):
        d = cdist(a.points * SCALES, b.points * SCALES)
        shape = np.exp(0.2 - d**2 / 2) + np.exp(-1 - np.exp(0.4) * d) + 1e-4 * (d == 0)
        return (
            np.outer(a.spreads, b.spreads) ** 0.7 * shape
            + (d == 0) * np.exp(-2) * a.spreads[:, None] ** 2.6
        )

    inverse, cross = np.linalg.inv(covariance(known, known)), covariance(new, known)
    local = (1 + known.residuals @ inverse @ known.residuals / 40) / 2
    variance = local * np.diag(covariance(new, new) - cross @ inverse @ cross.T)
    expected = cross @ inverse @ known.residuals, variance + np.exp(-0.5) * new.variances
    assert_allclose(Field(Process(SCALES, SHAPE), known)(new), expected, rtol=5e-3, atol=1e-3)


def test_the_slopes_are_those_of_students_likelihood():
    new, point = sites(6, 1), np.r_[np.log(SCALES), SHAPE]
    near = Field(Process(SCALES, SHAPE), sites(200, 0)).around(new.points, 10)

    def cost(point):
        found = _Local(Process(np.exp(point[:3]), Shape(*point[3:])), near, new)
        scale, dof = np.sqrt(found.variance), 2 + np.exp(point[-1])
        return -stats.t.logpdf(new.residuals, dof, found.mean, scale).mean()

    expected = [(cost(point + step) - cost(point - step)) / 2e-5 for step in 1e-5 * np.eye(12)]
    assert_allclose(_Local(Process(SCALES, SHAPE), near, new).slopes(), expected, atol=1e-5)
