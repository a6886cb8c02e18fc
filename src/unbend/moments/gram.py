"""The Gram matrix of a design and a response."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from unbend.arrays import Floats


@dataclass(frozen=True)
class Gram:
    """Sums of products over the rows, and the number of rows that they stand for.

    With a leading axis, there is one matrix and one count for each fold.
    """

    matrix: Floats
    count: Any

    @classmethod
    def stack(cls, folds: Sequence[Self]) -> Self:
        return cls(np.stack([f.matrix for f in folds]), np.array([f.count for f in folds]))

    def merge(self, other: Self) -> Self:
        return type(self)(self.matrix + other.matrix, self.count + other.count)

    def total(self) -> Self:
        """All the folds together."""
        return type(self)(self.matrix.sum(axis=0), self.count.sum())

    def fold(self, fold: int) -> Self:
        return type(self)(self.matrix[fold], self.count[fold])

    def without(self, fold: int) -> Self:
        others = np.arange(len(self.count)) != fold
        return type(self)(self.matrix[others], self.count[others]).total()
