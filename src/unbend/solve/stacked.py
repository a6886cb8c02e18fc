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
    """Solve by Gauss and Jordan's method. `rights` is unknowns by right sides by systems.

    An unknown is 0 if it is `held`, or if the earlier ones leave nothing to tell it by.
    """
    size, floor = len(matrix), _LOST * diagonal(matrix)
    floor = floor if held is None else np.where(held, np.inf, floor)
    both = np.concatenate([matrix, rights], axis=1)
    for k in range(size):
        row = both[k, k + 1 :] / np.where(both[k, k] > floor[k], both[k, k], np.inf)
        both[:, k + 1 :] -= both[:, k, None] * row
        both[k, k + 1 :] = row
    return both[:, size:]


def inverse(matrix: Floats, held: Bools | None = None) -> Floats:
    """A direction that the matrix has lost gets a variance that is huge, but finite."""
    eye, matrix = np.eye(len(matrix))[..., None], matrix.copy()
    diagonal(matrix)[:] *= 1 + RIDGE
    return solved(matrix, np.broadcast_to(eye, matrix.shape), held)
