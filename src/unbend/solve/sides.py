"""One side of a table of counts, and the functions that it may be scored by."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np

from unbend.arrays import Floats, Ints
from unbend.bases.ranks import rank_functions

# Counts with x down the rows and no empty row or column: an array, or a sparse array if large.
Counts = Any
# Levels have no order. Steps are the few values of a numeric column; bins are of the many.
Scale = Literal["levels", "steps", "bins"]

_MOST_FUNCTIONS = 32


@dataclass(frozen=True)
class Side:
    """Functions of mean 0, in coordinates where variance is squared length.

    Levels have all such functions, so theirs are implicit: the reflection that swaps the constant
    for the first coordinate. Otherwise `functions` lists them, smoothest first.
    """

    counts: Floats
    scale: Scale
    functions: Floats | None = None

    @classmethod
    def of(cls, counts: Floats, scale: Scale, least: int = 1) -> Self:
        if scale == "levels":
            return cls(counts, scale)
        n, size = counts.sum(), len(counts) - 1
        if scale == "bins":
            affordable = min(max(min(n / 5, 8), n / 50), _MOST_FUNCTIONS)
            size = min(size, max(int(affordable), least))
        return cls(counts, scale, rank_functions(counts / n, size))

    @cached_property
    def p(self) -> Floats:
        return np.asarray(self.counts / self.counts.sum())

    @cached_property
    def root(self) -> Floats:
        """√p, as a column."""
        return np.sqrt(self.p)[:, None]

    @property
    def size(self) -> int:
        return len(self.counts) - 1 if self.functions is None else self.functions.shape[1]

    def first(self, size: int) -> Self:
        return self if self.functions is None else replace(self, functions=self.functions[:, :size])

    def vectors(self, coordinates: Floats) -> Floats:
        """√p times the functions with these coordinates, in columns."""
        if self.functions is not None:
            return self.root * (self.functions @ coordinates)
        return self._reflected(np.vstack([np.zeros(coordinates.shape[1]), coordinates]))

    def coordinates(self, vectors: Floats) -> Floats:
        """The inverse of `vectors`. It drops the mean, and whatever else the functions lack."""
        if self.functions is not None:
            return self.functions.T @ (self.root * vectors)
        return self._reflected(vectors)[1:]

    def _reflected(self, vectors: Floats) -> Floats:
        normal = self.root.copy()
        normal[0] += 1
        return np.asarray(vectors - normal * (normal.T @ vectors / normal[0]))


def sides_of(table: Counts, scales: tuple[Scale, Scale], least: int = 1) -> tuple[Side, Side]:
    return Side.of(table.sum(axis=1), scales[0], least), Side.of(
        table.sum(axis=0), scales[1], least
    )


def chi_squares(table: Counts, x: Side, y: Side, x_sizes: Ints, y_sizes: Ints) -> Floats:
    """n‖C[:i, :j]‖² for each i and j, where C holds the correlations of the sides' functions.

    Dense tables may be stacked along a first axis.
    """
    n = x.counts.sum()
    if x.functions is None and y.functions is None:
        return np.asarray((table**2 @ (1 / y.counts)) @ (n / x.counts) - n)[..., None, None]
    if y.functions is None:
        turned = table.T if table.ndim == 2 else table.mT
        return chi_squares(turned, y, x, y_sizes, x_sizes).mT
    sums = table @ y.functions
    if x.functions is None:
        squares = ((1 / x.counts) @ sums**2)[..., None, :]
    else:
        squares = ((x.functions.T @ sums) ** 2 / n).cumsum(axis=-2)[..., x_sizes - 1, :]
    return np.asarray(squares.cumsum(axis=-1)[..., y_sizes - 1])


def smoothed(table: Counts, x: Side, y: Side, least: int = 1) -> tuple[Side, Side]:
    """The sides with as many functions as the counts bear out (Akaike's rule), for bins."""
    if "bins" not in (x.scale, y.scale):
        return x, y
    i, j = (np.arange(least if s.scale == "bins" else s.size, s.size + 1) for s in (x, y))
    gain = chi_squares(table, x, y, i, j) - 2 * np.outer(i, j)
    row, column = np.unravel_index(gain.argmax(), gain.shape)
    return x.first(i[row]), y.first(j[column])
