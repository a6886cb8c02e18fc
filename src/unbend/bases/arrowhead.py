"""A symmetric matrix with one diagonal block, which is kept as a vector.

No row of a table is at two levels of a factor, so a factor's block of XᵀWX is diagonal. Kept so,
the matrix grows with the levels and not with their square.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from unbend.arrays import Floats, Ints


@dataclass(frozen=True, eq=False)
class Arrowhead:
    """The block that begins at `start` is diagonal. It may be empty, and then all is dense.

    Example:
        >>> matrix = Arrowhead(np.array([[9.0]]), np.array([[1.0], [2.0]]), np.array([3.0, 4.0]), 1)
        >>> matrix @ np.eye(3)
        array([[9., 1., 2.],
               [1., 3., 0.],
               [2., 0., 4.]])
    """

    dense: Floats  # among the rows and columns outside the block
    cross: Floats  # the block's rows, in the columns outside it
    diagonal: Floats
    start: int = 0

    __array_ufunc__ = None  # so that NumPy leaves `vector @ matrix` to this class

    @classmethod
    def of(cls, array: Floats) -> Self:
        """Take a matrix as wholly dense, or a vector as wholly diagonal."""
        if array.ndim == 1:
            return cls(np.zeros((0, 0)), np.zeros((len(array), 0)), array)
        return cls(array, array[:0], np.zeros(0))

    def __len__(self) -> int:
        return len(self.dense) + len(self.diagonal)

    @property
    def span(self) -> slice:
        """The rows of the diagonal block."""
        return slice(self.start, self.start + len(self.diagonal))

    def split(self, array: Floats) -> tuple[Floats, Floats]:
        """Return an array's rows outside the diagonal block, and its rows inside it."""
        return np.concatenate([array[: self.start], array[self.span.stop :]]), array[self.span]

    def joined(self, outside: Floats, inside: Floats) -> Floats:
        """Undo `split`."""
        return np.concatenate([outside[: self.start], inside, outside[self.start :]])

    def diag(self) -> Floats:
        return self.joined(self.dense.diagonal(), self.diagonal)

    def block(self, rows: slice) -> Floats:
        """Return the square submatrix on a run of rows outside the diagonal block."""
        skipped = len(self.diagonal) if rows.start >= self.span.stop else 0
        kept = slice(rows.start - skipped, rows.stop - skipped)
        return self.dense[kept, kept]

    def __add__(self, other: Self) -> Self:
        parts = self.dense + other.dense, self.cross + other.cross, self.diagonal + other.diagonal
        return type(self)(*parts, self.start)

    def __rmul__(self, factor: float) -> Self:
        parts = factor * self.dense, factor * self.cross, factor * self.diagonal
        return type(self)(*parts, self.start)

    def __matmul__(self, array: Floats) -> Floats:
        outside, inside = self.split(array)
        in_block = self.cross @ outside + (self.diagonal * inside.T).T
        return self.joined(self.dense @ outside + self.cross.T @ inside, in_block)

    def __rmatmul__(self, array: Floats) -> Floats:
        return (self @ array.T).T

    def take(self, places: Ints, span: slice) -> Self:
        """Select rows and columns, with zeros for the place -1. The new diagonal is at `span`."""
        outside, inside = np.delete(places, span), places[span]
        columns = self._columns(outside)
        diagonal = np.r_[self.diag(), 0][inside]
        return type(self)(columns[outside], columns[inside], diagonal, span.start)

    def _columns(self, places: Ints) -> Floats:
        """Return whole columns, with an extra last row of zeros."""
        columns, size = np.zeros((len(self) + 1, len(places))), len(self.diagonal)
        inside = (places >= self.start) & (places < self.span.stop)
        outside, in_block = ~inside & (places >= 0), places[inside] - self.start
        others = places[outside] - size * (places[outside] >= self.start)
        columns[:-1, outside] = self.joined(self.dense[:, others], self.cross[:, others])
        picked = (np.arange(size)[:, None] == in_block) * self.diagonal[in_block]
        columns[:-1, inside] = self.joined(self.cross[in_block].T, picked)
        return columns


def diagonal_span(sizes: Sequence[int], diagonal: Sequence[bool]) -> slice:
    """Return the rows of the largest diagonal block. The other blocks are stored as dense."""
    if not any(diagonal):
        return slice(0, 0)
    k = int(np.argmax(np.multiply(sizes, diagonal)))
    return slice(sum(sizes[:k]), sum(sizes[: k + 1]))
