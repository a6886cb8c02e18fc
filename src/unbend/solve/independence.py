"""The test of independence in a table of counts, given its margins.

Each block n‖C[:i, :j]‖² is about χ² on ij degrees of freedom. Its p-value comes from a gamma
distribution with the block's own moments under shuffling, and the blocks combine by the Cauchy
rule (Liu and Xie 2020). Where a few rows could decide the matter, random tables take over.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, Self

import numpy as np
from scipy.special import gammaincc

from unbend.arrays import Floats, Ints
from unbend.solve.sides import Counts, Side, chi_squares

DRAWS = 1999
_ENOUGH = 100  # random tables as extreme as ours, at which the drawing stops (Besag and Clifford)
_LUMPY = 0.1  # skewness that single rows add
_LARGEST_STACKED = 2**13  # cells
_MOST_SHUFFLED = 1e4  # rows that a draw may cost, on average


@dataclass(frozen=True)
class Verdict:
    pvalue: float
    at_floor: bool = False  # no random table was as extreme, so more draws would lower it


@dataclass(frozen=True, eq=False)
class Profile:
    """What the test needs of one side, at each size. K is the sum of φ(a)φ(b) over functions."""

    side: Side
    least: float  # count
    whole: bool  # whether every count is
    sizes: Ints
    leverage_square: Floats  # E K(a, a)²
    leverage_skew: Floats  # the third central moment of K(a, a)
    kernel_cube: Floats  # E K(a, b)³

    @classmethod
    def of(cls, side: Side) -> Self:
        p = side.p
        if side.functions is None:
            sizes, leverage = np.array([side.size]), (1 / p - 1)[:, None]
            cubes = np.array([np.sum(1 / p) - 3 * len(p) + 2])
        else:
            sizes = np.unique(np.minimum(2 ** np.arange(6), side.size))
            kernels = np.array([side.functions[:, :k] @ side.functions[:, :k].T for k in sizes])
            leverage, cubes = kernels.diagonal(0, 1, 2).T, (kernels * kernels * kernels) @ p @ p
        skew, whole = np.abs(p @ (leverage - sizes) ** 3), not np.any(side.counts % 1)
        return cls(side, side.counts.min(), whole, sizes, p @ leverage**2, skew, cubes)

    def variance_factors(self, n: float) -> tuple[Floats, Floats]:
        """This side's share in the two terms of the exact variance (Kazi-Aoual et al. 1995)."""
        k = self.sizes
        return k * (n - 1 - k), (n + 1) * self.leverage_square - (n - 1) * k * (k + 2)


class _Null:
    def __init__(self, x: Profile, y: Profile) -> None:
        self.x, self.y, n = x, y, x.side.counts.sum()
        first, second = map(np.outer, x.variance_factors(n), y.variance_factors(n))
        variance = 2 * first / (n - 1) + second / (n * (n - 3))
        self.mean = np.outer(x.sizes, y.sizes) * n / (n - 1)
        self.sd = np.sqrt((variance * n**2 / ((n + 1) * (n - 1) * (n - 2))).clip(0))
        self.fixed = self.sd < 1e-6 * self.mean  # as for identifiers: every shuffle scores alike
        self.sd[self.fixed] = 1
        lumps = 4 * np.outer(x.kernel_cube, y.kernel_cube) / n
        self.lumps = (lumps + np.outer(x.leverage_skew, y.leverage_skew) / n**2) / self.sd**3
        self.weights = np.outer(*(np.where(s.sizes > 8, 0.25, 1.0) for s in (x, y)))
        self.weights[0, 0] *= 4

    def statistic(self, table: Counts) -> Floats:
        return chi_squares(table, self.x.side, self.y.side, self.x.sizes, self.y.sizes)

    def pvalue(self, statistic: Floats) -> Floats:
        shape = 4 / (2 * self.sd / self.mean + self.lumps) ** 2
        place = shape + np.sqrt(shape) * (statistic - self.mean) / self.sd
        p = np.where(self.fixed, 1.0, gammaincc(shape, place.clip(0)))
        if self.mean.size == 1:
            return p[..., 0, 0]
        cauchy = (self.weights / np.tan(np.pi * p.clip(1e-300, 0.99))).sum(axis=(-2, -1))
        # Nested blocks overlap, so the rule alone rejects too often: by this factor, in simulation.
        excess = 1 + 0.08 * np.log(self.mean.size)
        return np.asarray(
            -np.expm1(excess * np.log1p(-np.arctan2(self.weights.sum(), cauchy) / np.pi))
        )

    def extremity(self, table: Counts) -> Floats:
        statistic = self.statistic(table)
        return statistic[..., 0, 0] if self.mean.size == 1 else -np.log(self.pvalue(statistic))


_null = lru_cache(maxsize=64)(_Null)  # columns without ties all share one profile


def verdict(table: Counts, x: Profile, y: Profile, seed: int, draws: int = DRAWS) -> Verdict:
    n, cells = x.side.counts.sum(), len(x.side.counts) * len(y.side.counts)
    if n < 4:
        return Verdict(1.0)
    null = _null(x, y)
    expected, whole = x.least * y.least / n, x.whole and y.whole and n < 1e9
    if whole and cells == 4 and expected < 1000:
        return Verdict(_exact(null, table))
    discrete = "bins" not in (x.side.scale, y.side.scale)
    few = n < 20 or (discrete and expected < 5 and cells <= 100)
    if cells > _LARGEST_STACKED:
        draws = int(draws * min(1, _MOST_SHUFFLED / n))
    if whole and draws >= 199 and (few or null.lumps.max() > _LUMPY):
        return _simulated(null, float(null.extremity(table)), draws, seed)
    return Verdict(float(null.pvalue(null.statistic(table))))


def _exact(null: _Null, table: Counts) -> float:
    """For a 2 by 2 table, whose margins leave one cell free."""
    from scipy.stats import hypergeom

    margins = [profile.side.counts for profile in (null.x, null.y)]
    n, (row, column) = margins[0].sum(), (counts.min() for counts in margins)
    expected = row * column / n
    gap = abs(table[margins[0].argmin(), margins[1].argmin()] - expected) * (1 - 1e-12)
    cell = hypergeom(round(n), round(row), round(column))
    return min(
        1.0, float(cell.cdf(np.floor(expected - gap)) + cell.sf(np.ceil(expected + gap) - 1))
    )


def _simulated(null: _Null, ours: float, draws: int, seed: int) -> Verdict:
    # Put in a fixed order, the margins give the same draws whatever the names, and x for y.
    profiles = [
        replace(s, side=Side(np.sort(s.side.counts), "levels")) if s.side.functions is None else s
        for s in (null.x, null.y)
    ]
    null = _Null(*sorted(profiles, key=lambda s: (s.side.scale, s.side.counts.tolist())))
    drawn = extreme = 0
    for tables in _random_tables(null.x.side.counts, null.y.side.counts, draws, seed):
        theirs = null.extremity(tables)
        drawn += theirs.size
        extreme += int(np.count_nonzero(theirs >= ours - 1e-9 * max(abs(ours), 1)))
        if extreme >= _ENOUGH:
            break
    return Verdict((extreme + 1) / (drawn + 1), at_floor=not extreme)


def _random_tables(rows: Floats, columns: Floats, draws: int, seed: int) -> Iterator[Any]:
    """Tables with these margins under independence: in stacks, or sparse and one at a time."""
    from scipy.sparse import csr_array
    from scipy.stats import random_table

    rng, margins = np.random.default_rng(seed), [m.astype(np.int64) for m in (rows, columns)]
    if len(rows) * len(columns) <= _LARGEST_STACKED:
        tables = random_table(margins[0], margins[1], seed=rng)
        for first in range(0, draws, 250):
            yield tables.rvs(min(250, draws - first)).astype(float)
        return
    codes, ends = np.repeat(np.arange(len(columns)), margins[1]), np.r_[0, np.cumsum(margins[0])]
    for _ in range(draws):
        table = csr_array((np.ones(len(codes)), rng.permutation(codes), ends.copy()))
        table.sum_duplicates()
        yield table


def qvalues(pvalues: Floats) -> Floats:
    """The least false discovery rate at which each test counts (Benjamini and Hochberg 1995)."""
    order = np.argsort(pvalues)[: np.count_nonzero(~np.isnan(pvalues))]
    rates, q = pvalues[order] * len(order) / np.arange(1, len(order) + 1), pvalues.copy()
    q[order] = np.minimum.accumulate(rates[::-1])[::-1]
    return q
