"""From encoded rows to their predictive distribution."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from unbend.arrays import Floats
from unbend.bases.response import Response
from unbend.models.distribution import Predictive
from unbend.models.shapes.surface import Surface
from unbend.tables.variable import Variable

FEWEST_DOF = 2.5  # keeps the variance finite


@dataclass(frozen=True)
class Predictor:
    """θ(y) = origin + mean(x) + width · √(noise + var mean(x)) · T."""

    response: Response
    origin: float  # taken off θ before its squares are summed, so that they do not cancel
    width: float = 1.0

    def locate(
        self, mean: Surface, variables: Sequence[Variable], x: Mapping[str, Floats]
    ) -> Floats:
        """The centre and the scale of θ(y) for each row."""
        centre, variance = mean.value_and_variance(x)
        unknown = {v.name: v.unknown(x[v.name]) for v in variables}
        for j, part in enumerate(mean.design.components):
            for name in part.columns:
                variance[unknown[name]] += mean.unknown_variance(j)
        return np.array([self.origin + centre, self.width * np.sqrt(mean.noise + variance)])

    def distribution(self, mean: Surface, located: Floats) -> Predictive:
        return Predictive(located[0], located[1], max(mean.dof, FEWEST_DOF), self.response)
