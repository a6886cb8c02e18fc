"""Plain dense twins of the engine, built on SciPy's B-splines."""

import numpy as np
from scipy.interpolate import BSpline

from unbend.bases.simple import Levels
from unbend.bases.spline import Spline
from unbend.bases.tensor import Tensor


def dense_basis(basis, x):
    if isinstance(basis, Tensor):
        first, second = dense_basis(basis.first, x[0]), dense_basis(basis.second, x[1])
        return np.einsum("ij,ik->ijk", first, second).reshape(len(first), -1)
    if isinstance(basis, Levels):
        return (x[:, None] == np.arange(basis.size)).astype(float)
    if not isinstance(basis, Spline):
        return x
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


def dense_features(design, x):
    return np.hstack([dense_basis(*part.read(x)) @ part.features for part in design.components])


def dense_posterior(features, z, precision):
    """Mean, covariance in units of the noise, and edf, with a flat intercept last."""
    matrix = np.column_stack([features, np.ones(len(z))])
    covariance = np.linalg.inv(matrix.T @ matrix + np.diag(np.r_[precision, 0]))
    return covariance @ matrix.T @ z, covariance, np.trace(matrix @ covariance @ matrix.T)
