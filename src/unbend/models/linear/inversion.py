"""What `Curve.invert` returns."""

from typing import Any

import numpy as np

from unbend.curves.inversion import Unknowns
from unbend.display.page import Page
from unbend.models.result import Result
from unbend.summaries.inversion import inversion_page


class Inversion(Result):
    """For one reading each attribute is one answer, and for several it has one for each.

    Where x holds dates, so do the answers, and an unbounded end is NaT.

    Attributes:
        estimate: The root nearest the middle of the data, or NaN where there is none.
        lower, upper: The ends of the interval that holds the estimate.
        roots: Every x at which the curve equals the reading.
        intervals: Every (lower, upper) in which the true x may lie.
    """

    n_rows: int
    n_dropped: int
    warnings: list[str]
    remarks: list[str]

    def __init__(self, unknowns: Unknowns, alone: bool = False) -> None:
        self._unknowns, self.level, as_x = unknowns, unknowns.level, unknowns.as_x
        self.warnings, self.remarks = unknowns.warnings, unknowns.remarks
        self.n_dropped = int(np.isnan(unknowns.readings).sum())
        self.n_rows = len(unknowns.readings) - self.n_dropped
        roots = [as_x(roots) for roots, _ in unknowns.regions]
        intervals = [[(*as_x(ends),) for ends in its] for _, its in unknowns.regions]
        answers = [*map(as_x, unknowns.chosen), roots, intervals]
        answers = [each[0] for each in answers] if alone else answers
        self.estimate, self.lower, self.upper, self.roots, self.intervals = answers

    def _facts(self) -> dict[str, Any]:
        names = ("estimate", "lower", "upper", "roots", "intervals", "level")
        return {name: getattr(self, name) for name in names}

    def page(self) -> Page:
        return inversion_page(self._unknowns)
