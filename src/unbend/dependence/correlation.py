"""One pair's correlation: its strength once what chance adds is taken off, and its interval.

With i and j functions on n rows, a true value s shows as r, where (Benaych-Georges and
Nadakuditi 2012)

    r² = (s² + a)(s² + b) / s²      a = i(1 - r²) / n      b = j(1 - r²) / n
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from scipy.special import ndtri

from unbend.arrays import Floats
from unbend.dependence.crosstab import Crosstab
from unbend.dependence.independence import DRAWS, PValue, independence_test, null_distribution
from unbend.dependence.margins import smoothed
from unbend.dependence.spectrum import Modes, decompose
from unbend.solve.scalar import root

SIGNIFICANCE = 0.05  # by convention: the level of a test, and a scan's false discovery rate


@dataclass(frozen=True)
class Strength:
    r: float  # the top singular value
    sizes: tuple[int, int]  # i and j
    n: float
    pvalue: float
    moments: Floats  # E f²g², E fg(f² + g²) and E f⁴ + g⁴
    multiplicity: int  # modes that may be as strong as the first, itself included

    @classmethod
    def of(cls, table: Crosstab, modes: Modes, pvalue: float) -> Self:
        counts, (rows, columns) = table.counts, table.totals
        f, g, n, r = modes.f[:, 0], modes.g[:, 0], float(rows.sum()), float(modes.values[0])
        f2, g2 = f * f, g * g
        joint = f2 @ (counts @ g2), (f2 * f) @ (counts @ g) + f @ (counts @ (g2 * g))
        moments = np.array([*joint, rows @ (f2 * f2) + columns @ (g2 * g2)]) / n
        # Equal modes spread over about 2√(2m) standard errors, and the top one is taken.
        spread = (2 * np.sqrt(2 * np.arange(1, len(modes.values) + 1)) + 1) / np.sqrt(n)
        # The error is taken two rows' worth below r, since at r = 1 it vanishes.
        close = r - modes.values <= spread * _influence_sd(moments, r, r - min(r, 2 / n))
        return cls(r, modes.sizes, n, pvalue, moments, int(np.cumprod(close).sum()))

    @property
    def adjusted(self) -> float:
        return self._debiased(self.r) if self.pvalue <= SIGNIFICANCE else 0.0

    def interval(self, upper_tail: float) -> tuple[float, float]:
        z = float(ndtri(upper_tail)) / np.sqrt(self.n)
        high = self.r
        for _ in range(2):  # as in Wilson's interval, the error is the one at the value tried
            errors = (_influence_sd(self.moments, self.r, tried) for tried in (self.r, high))
            high = min(1.0, self.r + z * max(errors))
        # A value below this one cannot be told from none.
        hidden = (self.sizes[0] * self.sizes[1]) ** 0.25 * np.sqrt((1 - high**2) / self.n)
        high = max(self._debiased(high, spared=1), min(float(hidden), 1.0))
        z += (np.sqrt(2 * self.multiplicity) - np.sqrt(2)) / np.sqrt(self.n)
        if self.pvalue > 2 * (1 - upper_tail) or self.r <= z:
            return 0.0, high

        def excess(tried: float) -> float:
            return float(self.r - tried - z * _influence_sd(self.moments, self.r, tried))

        # The search stops just short of r, which is itself a root where the error there is 0.
        return self._debiased(root(excess, 0.0, self.r - 1e-3 * z**2)), high

    def _debiased(self, r: float, spared: int = 0) -> float:
        a, b = ((size - spared) * (1 - r**2) / self.n for size in self.sizes)
        if r <= np.sqrt(a) + np.sqrt(b):
            return 0.0
        middle = (r**2 - a - b) / 2
        return float(np.sqrt(middle + np.sqrt(max(middle**2 - a * b, 0))))


def _influence_sd(moments: Floats, r: float, s: float) -> float:
    """Return the sd of a row's influence fg - s(f² + g²)/2, in a table diluted from r to s."""
    kept = s / r if r > 1e-9 else 0.0  # a smaller r is rounding
    both, odd = kept * moments[0] + 1 - kept, kept * moments[1]
    return float(np.sqrt(max(both - s * odd + s**2 * (moments[2] + 2 * both) / 4, 0)))


@dataclass(frozen=True)
class History(Sequence[float]):
    """Each step's rho, as a sequence. It is empty for "svd".

    Attributes:
        rho: The same, as an array.
        f, g: Steps by levels: the first mode's functions. None past 200 levels in all.
    """

    rho: Floats = field(default_factory=lambda: np.zeros(0))
    f: Floats | None = None
    g: Floats | None = None

    def __len__(self) -> int:
        return len(self.rho)

    def __getitem__(self, step: Any) -> Any:
        return self.rho[step]


@dataclass(frozen=True, repr=False, eq=False)
class Correlation:
    """The result of analysing one pair of columns."""

    table: Crosstab
    spectrum: Floats
    scores: tuple[Floats, Floats]  # f and g, as levels by modes
    method: str
    converged: bool
    history: History
    independence: float | None  # the p-value, which a table of probabilities lacks
    strength: Strength | None  # None there too, and where too few levels are common
    plotted: Floats | None
    n_rows: int
    n_dropped: int
    warnings: list[str]
    remarks: list[str]

    @property
    def rho(self) -> float:
        """The maximal correlation in these rows. Chance raises it: see `rho_adjusted`."""
        return float(self.spectrum[0])

    @property
    def rho_adjusted(self) -> float:
        """`rho` without rare levels and what chance adds; 0 unless the test rejects at 5%."""
        if self.independence is None:
            return self.rho
        return self.strength.adjusted if self.strength else 0.0


def top_mode(table: Crosstab, seed: int) -> Modes:
    return decompose(table.counts, *smoothed(table.counts, *table.margins()), 1, seed)


def inference(
    table: Crosstab,
    top: Modes,
    seed: int,
    draws: int = DRAWS,
    level: float = 1.0,
    inflation: float = 1.0,
) -> tuple[PValue, Strength | None]:
    """Test the whole table and, if that rejects at `level`, measure its common levels' strength.

    So many rows as `inflation` count as one.
    """
    if inflation > 1:
        return _of_fewer_rows(table, top, inflation)
    test = independence_test(table.counts, *table.margins(), seed, draws)
    if test.value > level or not (common := table.without_rare()).varies:
        return test, None
    if common is table:
        return test, Strength.of(table, top, test.value)
    rest = independence_test(common.counts, *common.margins(), seed, draws).value
    strength = Strength.of(common, top_mode(common, seed), max(test.value, rest))
    # Random tables cannot show a very small p. The common levels can, at half the level.
    return PValue(2 * rest) if test.at_floor and 2 * rest < test.value else test, strength


def _of_fewer_rows(table: Crosstab, top: Modes, inflation: float) -> tuple[PValue, Strength]:
    x, y = table.margins()
    null = null_distribution(x, y)
    # Finer functions are less alike between neighbours, so they must not count against the rest.
    pvalue = float(null.pvalue(np.maximum(null.statistic(table.counts) / inflation, null.mean)))
    strength = Strength.of(table, top, pvalue)
    return PValue(pvalue), replace(strength, n=strength.n / inflation)
