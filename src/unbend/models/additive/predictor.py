"""From encoded rows to their predictive distribution."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from unbend.arrays import Floats
from unbend.bases.response import Response
from unbend.models.additive.noise import Spread
from unbend.models.shapes.rows import Rows
from unbend.models.shapes.surface import Surface
from unbend.predictive.student import Predictive
from unbend.solve import student
from unbend.tables.variable import Variable


@dataclass(frozen=True)
class Predictor:
    """θ(y) = origin + mean(x) + width · √(noise · spread(x) + var mean(x)) · T."""

    response: Response
    origin: float  # taken off θ before its squares are summed, so that they do not cancel
    highest: float  # of the target
    spread: Spread | None
    tails: float | None  # the degrees of freedom that rows are weighted by; None for no weighting
    width: float = 1.0
    dof: float = np.inf  # of T, as held-out rows showed it

    def locate(
        self, mean: Surface, variables: Sequence[Variable], x: Mapping[str, Floats]
    ) -> Floats:
        """The centre and the scale of θ(y) for each row."""
        centre, variance = mean.value_and_variance(x)
        unknown = {v.name: v.unknown(x[v.name]) for v in variables}
        for j, part in enumerate(mean.design.components):
            for name in part.columns:
                variance[unknown[name]] += mean.unknown_variance(j)
        variance += mean.noise * self._spread(x, centre)
        return np.array([self.origin + centre, self.width * np.sqrt(variance)])

    def distribution(self, mean: Surface, located: Floats) -> Predictive:
        dof = max(min(mean.dof, self.dof), student.FEWEST_DOF)
        return Predictive(located[0], located[1], dof, self.response, self.highest)

    def weights(self, mean: Surface, rows: Rows, z: Floats) -> Floats | None:
        """Each row's precision: less where the spread is wide, or where z lies far from `mean`."""
        if self.spread is None and self.tails is None:
            return None
        centre = mean.value(rows.x)
        spread = self._spread(rows.x, centre) * np.ones(len(rows))
        if self.tails is None:
            return 1 / spread
        squares, variance = (z - centre) ** 2, mean.noise * spread
        if len(far := np.flatnonzero(squares > 9 * variance)):  # the fault may be the mean's
            variance[far] += mean.value_and_variance(rows.take(far).x)[1]
        return student.trust(squares / variance, self.tails) / spread

    def _spread(self, x: Mapping[str, Floats], centre: Floats) -> Floats | float:
        if self.spread is None:
            return 1.0
        return self.spread.variance(x, self.response.inverse(self.origin + centre))
