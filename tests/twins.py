"""Plain dense twins of the engine, built on SciPy's B-splines."""

import numpy as np
from scipy.interpolate import BSpline

from unbend.bases.arrowhead import Arrowhead


def dense_levels(size, x):
    return (x[:, None] == np.arange(size)).astype(float)


def dense_product(first, second):
    return np.einsum("ij,ik->ijk", first, second).reshape(len(first), -1)


def dense_spline(basis, x):
    knots, missing = basis.knots, np.isnan(x)
    x, span = np.where(missing, knots[0], x), knots[-1] - knots[0]
    beyond = np.arange(1, 4) * (knots[1] - knots[0]) * basis.periodic
    if basis.periodic:
        x = knots[0] + (x - knots[0]) % span
    padded = np.r_[knots[0] - beyond[::-1], knots, knots[-1] + beyond]
    columns = [BSpline.design_matrix(x.clip(knots[0], knots[-1]), padded, 3).toarray()]
    if basis.extends:
        columns = [
            np.minimum(x - knots[0], 0) / span,
            *columns,
            np.maximum(x - knots[-1], 0) / span,
        ]
    matrix = np.column_stack(columns) * ~missing[:, None]
    return np.column_stack([matrix, missing]) if basis.missing else matrix


def dense_basis(term, x):
    if term.kind == "pair":
        return dense_product(*(dense_basis(margin, x) for margin in term.margins))
    if term.kind == "levels":
        return dense_levels(len(term.features), x[term.name])
    return dense_spline(term.spline, x[term.name])


def dense_features(design, x):
    each = ((term, dense_basis(term, x)) for term in design.terms)
    return np.hstack([basis if term.diagonal else basis @ term.features for term, basis in each])


def dense_posterior(features, z, precision):
    """Mean, covariance in units of the noise, and edf, with a flat intercept last."""
    matrix = np.column_stack([features, np.ones(len(z))])
    covariance = np.linalg.inv(matrix.T @ matrix + np.diag(np.r_[precision, 0]))
    return covariance @ matrix.T @ z, covariance, np.trace(matrix @ covariance @ matrix.T)


def arrowhead(matrix, span):
    """A whole matrix in three parts, less all but the diagonal of the block at `span`."""
    rest = np.delete(np.arange(len(matrix)), span)
    parts = matrix[np.ix_(rest, rest)], matrix[span][:, rest], np.diag(matrix)[span].copy()
    return Arrowhead(*parts, span.start)
