"""Many small symmetric systems at once. The last axis of each array runs over the systems."""

import numpy as np

from unbend.arrays import Bools, Floats

RIDGE = 1e-11
_LOST = 1e-14  # of a diagonal entry: a pivot this small is only rounding


def dot(a: Floats, b: Floats) -> Floats:
    return np.asarray(np.einsum("i...,i...->...", a, b))


def times(matrix: Floats, vector: Floats) -> Floats:
    return np.asarray(np.einsum("ij...,j...->i...", matrix, vector))


def product(a: Floats, b: Floats) -> Floats:
    return np.asarray(np.einsum("ij...,jk...->ik...", a, b))


def diagonal(matrix: Floats) -> Floats:
    """Return a view that can be written to."""
    return np.asarray(np.einsum("ii...->i...", matrix))


def solved(matrix: Floats, rights: Floats, held: Bools | None = None) -> Floats:
    """Solve by Gauss's elimination. `rights` is unknowns by right sides by systems.

    An unknown is 0 if it is `held`, or if the earlier ones leave nothing to tell it by.
    """
    size, floor = len(matrix), _LOST * diagonal(matrix)
    floor = floor if held is None else np.where(held, np.inf, floor)
    upper, rights = [matrix[k, k:].copy() for k in range(size)], np.array(rights, float)
    for k, row in enumerate(upper):
        scale = 1 / np.where(row[0] > floor[k], row[0], np.inf)
        factors = row[1:] * scale
        for j, factor in enumerate(factors, 1):
            upper[k + j] -= factor * row[j:]
        rights[k + 1 :] -= factors[:, None] * rights[k]
        rights[k] *= scale
        upper[k] = factors
    for k in reversed(range(size - 1)):
        rights[k] -= np.einsum("j...,jr...->r...", upper[k], rights[k + 1 :])
    return rights


def inverse(matrix: Floats, held: Bools | None = None) -> Floats:
    """A direction that the matrix has lost gets a variance that is huge, but finite."""
    eye, matrix = np.eye(len(matrix))[..., None], matrix.copy()
    diagonal(matrix)[:] *= 1 + RIDGE
    return solved(matrix, np.broadcast_to(eye, matrix.shape), held)
