"""What counts and costs share: they are never negative, often 0, and people add them up."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

from unbend.driver.family import Family
from unbend.frames.rows import Fault, Rows
from unbend.tables.observation import EXPOSURE


@dataclass(frozen=True, kw_only=True)
class Amounts(Family):
    """Its means are scaled so that those of the training rows add up to the real total."""

    takes, expects = ("", "exposure"), "number"

    totals: tuple[float, float] = (0.0, 0.0)  # the actual one, and that of the unscaled means

    @property
    def factor(self) -> float:
        return self.totals[0] / self.totals[1] if all(self.totals) else 1.0

    def with_totals(self, actual: float, predicted: float) -> Self:
        """Return the family once it has counted some more rows, which have these totals."""
        totals = self.totals[0] + actual, self.totals[1] + predicted / self.factor
        return replace(self, totals=totals)

    @classmethod
    def faults(cls, rows: Rows) -> Iterator[Fault]:
        yield rows.y < 0, "is negative", "Correct it, or give family='continuous'."
        if EXPOSURE in rows.x:
            remedy = "Correct the exposure, or leave the target empty."
            yield (rows.y > 0) & (rows.x[EXPOSURE] == 0), "is above 0 with an exposure of 0", remedy
