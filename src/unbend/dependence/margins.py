"""One margin of a table of counts, and the functions that it may be scored by."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial
from typing import Any, Literal, Self

import numpy as np
from scipy.special import ndtri

from unbend.arrays import Floats, Ints

# Counts with x down the rows and no empty row or column: an array, or a sparse array if large.
Counts = Any
# Levels have no order. Steps are the few values of a numeric column; bins are of the many.
Scale = Literal["levels", "steps", "bins"]

_MOST_FUNCTIONS = 32  # half the bins, so that a cosine's wave spans four bins or more


@dataclass(frozen=True, eq=False)
class Margin:
    """A margin's totals, and orthonormal coordinates for the functions of mean 0 on it.

    Levels have all such functions, so theirs are implicit: the reflection that swaps the constant
    for the first coordinate. Otherwise `functions` lists them, smoothest first.
    """

    counts: Floats
    scale: Scale
    functions: Floats | None = None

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

    @cached_property
    def blocks(self) -> Ints:
        """How many functions each block of the test takes: 1, 2, 4 and so on, or all for levels."""
        if self.functions is None:
            return np.array([self.size])
        return np.unique(np.minimum(2 ** np.arange(_MOST_FUNCTIONS.bit_length()), self.size))

    @cached_property
    def kernel_moments(self) -> tuple[Floats, Floats, Floats]:
        """E K(a, a)², |E (K(a, a) - k)³| and E K(a, b)³, for each block's K(a, b) = Σ φ(a)φ(b)."""
        p, phi = self.p, self.functions
        if phi is None:
            leverage, cubes = (1 / p - 1)[:, None], np.array([np.sum(1 / p) - 3 * len(p) + 2])
        else:
            kernel = np.array([phi[:, :k] @ phi[:, :k].T for k in self.blocks])
            leverage, cubes = kernel.diagonal(0, 1, 2).T, (kernel * kernel * kernel) @ p @ p
        return p @ leverage**2, np.abs(p @ (leverage - self.blocks) ** 3), cubes

    def first(self, size: int) -> Self:
        return self if self.functions is None else replace(self, functions=self.functions[:, :size])

    def vectors(self, coordinates: Floats) -> Floats:
        """Return √p times the functions with these coordinates, in columns."""
        if self.functions is not None:
            return self.root * (self.functions @ coordinates)
        return self._reflected(np.vstack([np.zeros(coordinates.shape[1]), coordinates]))

    def coordinates(self, vectors: Floats) -> Floats:
        """Invert `vectors`, dropping the mean and whatever else the functions do not span."""
        if self.functions is not None:
            return self.functions.T @ (self.root * vectors)
        return self._reflected(vectors)[1:]

    def _reflected(self, vectors: Floats) -> Floats:
        normal = self.root.copy()
        normal[0] += 1
        return np.asarray(vectors - normal * (normal.T @ vectors / normal[0]))


def margin(counts: Floats, scale: Scale, least: int = 1) -> Margin:
    """Make a margin. Bins get as many functions as their rows support, and at least `least`."""
    build = _margin if len(counts) <= 1000 else _margin.__wrapped__  # holds the cache near 25 MB
    return build(counts.tobytes(), scale, least)


@lru_cache(maxsize=1024)  # a scan meets the margin of each of its columns again and again
def _margin(packed: bytes, scale: Scale, least: int) -> Margin:
    counts = np.frombuffer(packed)
    n, size = counts.sum(), len(counts) - 1
    if scale == "bins":
        # 5 rows a function up to 8, then 50: more functions see finer shapes, and more noise.
        affordable = min(max(min(n / 5, 8), n / 50), _MOST_FUNCTIONS)
        size = min(size, max(int(affordable), least))
    return Margin(counts, scale, None if scale == "levels" else _rank_functions(counts / n, size))


def _rank_functions(p: Floats, count: int) -> Floats:
    """Return orthonormal functions of mean 0 on the bins, as columns with the smoothest first.

    The first is the normal score, which is exact for normal pairs. Then come cos 2πu, cos 3πu and
    so on, where u is the rank.
    """
    density = np.exp(-(ndtri(np.cumsum(p[:-1]).clip(0, 1)) ** 2) / 2)
    score = -np.diff(density, prepend=0, append=0) / p
    # A heavy tie would squeeze the other bins into a corner, where all cosines look alike.
    widths = np.minimum(p, 4 * np.median(p))  # ordinary ties keep their width
    u = (np.cumsum(widths) - widths / 2) / widths.sum()
    raw = np.cos(np.pi * np.outer(u, np.arange(count + 1)))
    raw[:, 1] = score
    root = np.sqrt(p)[:, None]
    axes, triangle = np.linalg.qr(root * raw)
    return np.asarray((axes * np.copysign(1, np.diag(triangle)) / root)[:, 1:])


def chi_squares(table: Counts, x: Margin, y: Margin, x_sizes: Ints, y_sizes: Ints) -> Floats:
    """n‖C[:i, :j]‖² for each i and j, where C holds the correlations of the margins' functions.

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


def smoothed(table: Counts, x: Margin, y: Margin, least: int = 1) -> tuple[Margin, Margin]:
    """Return the margins with as many functions on their bins as `best_sizes` chooses."""
    if "bins" not in (x.scale, y.scale):
        return x, y
    i, j = best_sizes(partial(chi_squares, table, x, y), x, y, least)
    return x.first(i), y.first(j)


def best_sizes(
    squares: Callable[[Ints, Ints], Floats], x: Margin, y: Margin, least: int = 1
) -> tuple[Any, Any]:
    """Choose how many functions each margin keeps, by Akaike's rule.

    `squares` gives `chi_squares` at some sizes, for one table or for a stack.
    """
    i, j = (np.arange(least if s.scale == "bins" else s.size, s.size + 1) for s in (x, y))
    gain = squares(i, j) - 2 * np.outer(i, j)
    row, column = np.divmod(gain.reshape(*gain.shape[:-2], -1).argmax(axis=-1), len(j))
    return i[row], j[column]
