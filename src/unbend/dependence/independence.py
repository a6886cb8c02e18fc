"""The test of independence in a table of counts, given its margins.

Each block n‖C[:i, :j]‖² is about χ² on ij degrees of freedom. Its p-value comes from a gamma
distribution with the block's own moments under shuffling, and the blocks combine by the Cauchy
rule (Liu and Xie 2020). Where a few rows could decide the matter, random tables take over.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from scipy.special import gammaincc

from unbend.arrays import Floats
from unbend.dependence.margins import Counts, Margin, chi_squares
from unbend.solve.significance import cauchy_combination

DRAWS = 1999  # with our own table, they show a p-value down to 1/2000
_FEWEST_DRAWS = 199  # fewer cannot show 0.005, and the gamma distribution serves instead
_ENOUGH = 100  # tables as extreme as ours end the drawing, with p good to a tenth (Besag-Clifford)
_MOST_EXCESS_SKEWNESS = 0.1  # for the gamma distribution; a lower limit is safer, but slower
_EXACT_UP_TO = 1000  # expected in a cell of a 2 by 2 table: beyond, χ² is close and quicker
_STACK = 250  # random tables at once: more would save calls, and stop later when there are enough
_LARGEST_STACKED = 2**13  # cells, so that a stack takes 16 MB at most
_MOST_SHUFFLED = 1e4  # rows that a draw may cost, on average, to bound the time


@dataclass(frozen=True)
class PValue:
    value: float
    at_floor: bool = False  # no random table was as extreme, so more draws would lower it


class NullDistribution:
    """The distribution of each block's statistic under shuffling, as x's blocks by y's.

    Its mean and variance are exact (Kazi-Aoual et al. 1995).
    """

    def __init__(self, x: Margin, y: Margin) -> None:
        self.x, self.y = x, y
        n, i, j = x.counts.sum(), x.blocks, y.blocks
        (x_square, x_skew, x_cube), (y_square, y_skew, y_cube) = x.kernel_moments, y.kernel_moments
        tails = [(n + 1) * s - (n - 1) * k * (k + 2) for k, s in [(i, x_square), (j, y_square)]]
        variance = 2 * np.outer(i * (n - 1 - i), j * (n - 1 - j)) / (n - 1)
        variance += np.outer(*tails) / (n * (n - 3))
        self.mean = np.outer(i, j) * n / (n - 1)
        self.sd = np.sqrt((variance * n**2 / ((n + 1) * (n - 1) * (n - 2))).clip(0))
        self.fixed = self.sd < 1e-6 * self.mean  # 0 to rounding, as for identifiers
        self.sd[self.fixed] = 1
        third_moment = 4 * np.outer(x_cube, y_cube) / n + np.outer(x_skew, y_skew) / n**2
        self.excess_skewness = third_moment / self.sd**3  # what single rows add to that of χ²
        self._shape = 4 / (2 * self.sd / self.mean + self.excess_skewness) ** 2
        # The blocks' weights trade power against fine patterns for power against monotone ones.
        self._weights = np.outer(np.where(i > 8, 0.25, 1.0), np.where(j > 8, 0.25, 1.0))
        self._weights[0, 0] *= 4

    def statistic(self, table: Counts) -> Floats:
        return chi_squares(table, self.x, self.y, self.x.blocks, self.y.blocks)

    def pvalue(self, statistic: Floats) -> Floats:
        place = self._shape + np.sqrt(self._shape) * (statistic - self.mean) / self.sd
        p = np.where(self.fixed, 1.0, gammaincc(self._shape, place.clip(0)))
        if self.mean.size == 1:
            return p[..., 0, 0]
        # Nested blocks overlap, so the rule alone rejects too often: by this factor, in simulation.
        excess = 1 + 0.08 * np.log(self.mean.size)
        # The cotangent is infinite at 0 and at 1, where one block would overrule all the others.
        return cauchy_combination(p.clip(1e-300, 0.99), self._weights, excess)

    def extremity(self, table: Counts) -> Floats:
        statistic = self.statistic(table)
        return statistic[..., 0, 0] if self.mean.size == 1 else -np.log(self.pvalue(statistic))


null_distribution = lru_cache(maxsize=64)(NullDistribution)  # columns without ties share one margin


def is_smooth(x: Margin, y: Margin) -> bool:
    """Whether the gamma distribution gives the p-value of every table with these margins."""
    n, cells = x.counts.sum(), len(x.counts) * len(y.counts)
    expected = x.counts.min() * y.counts.min() / n
    # Under 20 rows, or under 5 expected in a cell (Cochran's rules), a statistic takes too few
    # values for a smooth distribution. Over 100 cells, it takes many all the same.
    few = n < 20 or ("bins" not in (x.scale, y.scale) and expected < 5 and cells <= 100)
    if few or (cells == 4 and expected < _EXACT_UP_TO):
        return False
    return bool(null_distribution(x, y).excess_skewness.max() <= _MOST_EXCESS_SKEWNESS)


def independence_test(table: Counts, x: Margin, y: Margin, seed: int, draws: int) -> PValue:
    n, cells = x.counts.sum(), len(x.counts) * len(y.counts)
    if n < 4:  # the variance divides by n - 3
        return PValue(1.0)
    expected = x.counts.min() * y.counts.min() / n
    integral = n < 1e9 and not ((x.counts % 1).any() or (y.counts % 1).any())  # so it can be drawn
    if integral and cells == 4 and expected < _EXACT_UP_TO:
        return PValue(_exact(table, x, y))
    null = null_distribution(x, y)
    if cells > _LARGEST_STACKED:
        draws = int(draws * min(1, _MOST_SHUFFLED / n))
    if integral and draws >= _FEWEST_DRAWS and not is_smooth(x, y):
        return _simulated(x, y, float(null.extremity(table)), draws, seed)
    return PValue(float(null.pvalue(null.statistic(table))))


def _exact(table: Counts, x: Margin, y: Margin) -> float:
    """Return the exact p-value of a 2 by 2 table, whose margins leave one cell free."""
    from scipy.stats import hypergeom

    n, row, column = x.counts.sum(), x.counts.min(), y.counts.min()
    expected = row * column / n
    gap = abs(table[x.counts.argmin(), y.counts.argmin()] - expected) * (1 - 1e-12)  # ties count
    cell = hypergeom(round(n), round(row), round(column))
    tails = cell.cdf(np.floor(expected - gap)) + cell.sf(np.ceil(expected + gap) - 1)
    return min(1.0, float(tails))


def _simulated(x: Margin, y: Margin, observed: float, draws: int, seed: int) -> PValue:
    # Put in a fixed order, the margins give the same draws whatever the names, and x for y.
    both = [Margin(np.sort(m.counts), m.scale) if m.functions is None else m for m in (x, y)]
    null = null_distribution(*sorted(both, key=lambda m: (m.scale, m.counts.tolist())))
    threshold = observed - 1e-9 * max(abs(observed), 1)  # ties count as extreme
    drawn = extreme = 0
    for tables in random_tables(null.x.counts, null.y.counts, draws, seed):
        simulated = null.extremity(tables)
        drawn += simulated.size
        extreme += int(np.count_nonzero(simulated >= threshold))
        if extreme >= _ENOUGH:
            break
    return PValue((extreme + 1) / (drawn + 1), at_floor=not extreme)


def random_tables(rows: Floats, columns: Floats, draws: int, seed: int) -> Iterator[Any]:
    """Draw independent tables with these margins: in stacks, or sparse and one at a time."""
    from scipy.sparse import csr_array
    from scipy.stats import random_table

    rng, margins = np.random.default_rng(seed), [m.astype(np.int64) for m in (rows, columns)]
    if len(rows) * len(columns) <= _LARGEST_STACKED:
        tables = random_table(margins[0], margins[1], seed=rng)
        for first in range(0, draws, _STACK):
            yield tables.rvs(min(_STACK, draws - first)).astype(float)
        return
    codes, ends = np.repeat(np.arange(len(columns)), margins[1]), np.r_[0, np.cumsum(margins[0])]
    for _ in range(draws):
        table = csr_array((np.ones(len(codes)), rng.permutation(codes), ends.copy()))
        table.sum_duplicates()
        yield table
