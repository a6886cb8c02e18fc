"""An effect that repeats: a cyclic cubic spline over one period."""

import numpy as np

from unbend.arrays import Floats
from unbend.bases.spline import Spline
from unbend.terms.spline import SplineTerm
from unbend.terms.term import Covariate, Effect

_FEWEST_INTERVALS = 6  # with fewer, the spline cannot follow a plain sine wave


class PeriodicTerm(SplineTerm):
    kind = "periodic"

    @classmethod
    def suits(cls, column: Covariate) -> bool:
        return column.period > 0

    @classmethod
    def basis(cls, column: Covariate, intervals: int, main: bool) -> Spline:
        steps = np.linspace(0, column.period, max(intervals, _FEWEST_INTERVALS) + 1)
        return Spline(column.values[0] + steps, periodic=True, missing=column.variable.has_missing)

    @property
    def period(self) -> float:
        return float(np.ptp(self.spline.knots))

    def grid(self, points: int) -> dict[str, Floats]:
        first, last = self.spline.knots[[0, -1]]
        if self.variable.high <= last:
            return super().grid(points)
        return {self.name: np.linspace(first, last, points)}

    def course(self, effect: Effect) -> str:
        grid = self.grid(200)
        peak = grid[self.name][effect(grid).argmax()]
        return f"repeats, with a peak at {self.variable.show(peak, 3)}"
