"""From a table of counts to its modes, its test and its strength. A pair and a scan share this."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from unbend.arrays import Floats
from unbend.dependence.crosstab import Crosstab
from unbend.dependence.independence import DRAWS, PValue, independence_test
from unbend.dependence.margins import smoothed
from unbend.dependence.spectrum import Modes, decompose
from unbend.dependence.strength import Strength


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
    """All that was learned of one pair."""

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


def top_mode(table: Crosstab, seed: int) -> Modes:
    return decompose(table.counts, *smoothed(table.counts, *table.margins()), 1, seed)


def inference(
    table: Crosstab, top: Modes, seed: int, draws: int = DRAWS, level: float = 1.0
) -> tuple[PValue, Strength | None]:
    """The test of the whole table and, if it rejects at `level`, the common levels' strength."""
    whole = independence_test(table.counts, *table.margins(), seed, draws)
    if whole.value > level or not (common := table.without_rare()).varies:
        return whole, None
    if common is table:
        return whole, Strength.of(table, top, whole.value)
    rest = independence_test(common.counts, *common.margins(), seed, draws).value
    strength = Strength.of(common, top_mode(common, seed), max(whole.value, rest))
    # Random tables cannot show a very small p. The common levels can, at half the level.
    return PValue(2 * rest) if whole.at_floor and 2 * rest < whole.value else whole, strength
