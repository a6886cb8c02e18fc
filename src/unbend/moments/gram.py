"""The Gram matrix of a design and a response."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

from unbend.arrays import Floats
from unbend.bases.arrowhead import Arrowhead
from unbend.moments.kalman import Filter
from unbend.passes.threads import in_order, merged


@dataclass(frozen=True)
class Gram:
    """Sums of products over the rows, and the number of rows that they stand for."""

    matrix: Arrowhead
    count: float
    by_group: Floats | None = None  # with groups: each one's own sums, as `Mixed` takes them
    state: Filter | None = None  # with drift: where the rows left the filter

    def merge(self, later: Self) -> Self:
        earlier, more = self.by_group, later.by_group
        by_group = earlier if earlier is None or more is None else earlier + more
        count, state = self.count + later.count, later.state or self.state
        return type(self)(self.matrix + later.matrix, count, by_group, state)

    def times(self, factor: float) -> Self:
        """Return the sums as if every row were repeated `factor` times."""
        by_group = None if self.by_group is None else factor * self.by_group
        return type(self)(factor * self.matrix, factor * self.count, by_group, self.state)

    def reduced(self, reduce: Callable[[Arrowhead], Arrowhead]) -> Self:
        """Turn the products of a design's slots into those of its features."""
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
