"""Products with a matrix whose columns may be mostly 0, as where two groupings cross."""

from typing import Any

import numpy as np

from unbend.arrays import Floats
from unbend.passes.threads import shared_blas

_WIDE = 200  # columns: with fewer, it does not pay to look for the thin ones
_THIN = 0.1  # the share of a column that may be filled: BLAS is about ten times as quick


def times(matrix: Floats, right: Floats) -> Floats:
    """Return matrix @ right."""
    if not (thin := _thin(matrix)).any():
        with shared_blas(matrix.size * right.shape[1]):
            return matrix @ right
    return np.asarray(matrix[:, ~thin] @ right[~thin] + _sparse(matrix, thin) @ right)


def squared(matrix: Floats) -> Floats:
    """Return matrixᵀ @ matrix."""
    if not (thin := _thin(matrix)).any():
        with shared_blas(matrix.size * matrix.shape[1] / 2):
            return matrix.T @ matrix
    sparse, full = _sparse(matrix, thin), matrix[:, ~thin].T @ matrix
    products = np.asarray((sparse.T @ sparse).toarray())
    products[~thin], products[:, ~thin] = full, full.T
    return products


def _thin(matrix: Floats) -> Any:
    if matrix.shape[1] < _WIDE:
        return np.zeros(matrix.shape[1], bool)
    return np.mean(matrix[:: len(matrix) // 200 + 1] != 0, axis=0) < _THIN


def _sparse(matrix: Floats, thin: Any) -> Any:
    from scipy.sparse import csr_array

    rows, columns = np.divmod(np.flatnonzero((matrix != 0) & thin), matrix.shape[1])
    return csr_array((matrix[rows, columns], (rows, columns)), shape=matrix.shape)
