"""What counts and costs share: they are never negative, often 0, and people add them up."""

from collections.abc import Iterator
from dataclasses import dataclass

from unbend.driver.correction import Correction
from unbend.driver.family import Family
from unbend.frames.rows import Fault, Rows
from unbend.tables.observation import EXPOSURE


@dataclass(frozen=True, kw_only=True)
class Amounts(Family):
    """Its means always have a correction, so that those of the training rows add up."""

    takes, expects = ("", "exposure"), "number"

    correction: Correction | None = None

    @classmethod
    def faults(cls, rows: Rows) -> Iterator[Fault]:
        yield rows.y < 0, "is negative", "Correct it, or give family='continuous'."
        if EXPOSURE in rows.x:
            remedy = "Correct the exposure, or leave the target empty."
            yield (rows.y > 0) & (rows.x[EXPOSURE] == 0), "is above 0 with an exposure of 0", remedy
