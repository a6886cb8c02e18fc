"""The Gram matrix of a design and a response."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

from unbend.bases.arrowhead import Arrowhead
from unbend.passes.threads import in_order, merged


@dataclass(frozen=True)
class Gram:
    """Sums of products over the rows, and the number of rows that they stand for."""

    matrix: Arrowhead
    count: float

    def merge(self, other: Self) -> Self:
        return type(self)(self.matrix + other.matrix, self.count + other.count)

    def reduced(self, reduce: Callable[[Arrowhead], Arrowhead]) -> Self:
        """From products of a design's slots to those of its features."""
        return type(self)(reduce(self.matrix), self.count)


@dataclass(frozen=True)
class Folded:
    """A Gram matrix for each fold."""

    folds: tuple[Gram, ...]

    def merge(self, other: Self) -> Self:
        return type(self)(tuple(map(Gram.merge, self.folds, other.folds)))

    def reduced(self, reduce: Callable[[Arrowhead], Arrowhead]) -> Self:
        return type(self)(tuple(in_order(lambda gram: gram.reduced(reduce), self.folds)))

    def total(self) -> Gram:
        return merged(self.folds)

    def without(self, fold: int) -> Gram:
        return merged(self.folds[:fold] + self.folds[fold + 1 :])
