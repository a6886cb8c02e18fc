"""A straight effect of a number, for a table with too many columns to give each one a spline."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from unbend.arrays import Encoded, Floats
from unbend.bases.arrowhead import Arrowhead
from unbend.bases.building import below
from unbend.bases.expression import Node
from unbend.moments.strips import ColumnStrips, Strips
from unbend.tables.symbols import Symbols
from unbend.terms.spline import SplineTerm

_HIDDEN = 1.25  # squared standard errors: a band then holds weak bends as often as a spline's


@dataclass(frozen=True, eq=False)
class LineTerm(SplineTerm):
    """Its slots are 1, u and any indicator of a missing value, where u = 0.

    u runs from -1/2 to 1/2 over its spline's knots, so its features are that spline's line and gap.
    """

    kind, simplified = "line", True

    @classmethod
    def within(cls, term: SplineTerm) -> Self:
        """Return the straight part of a spline."""
        spline = replace(term.spline, knots=term.spline.knots[[0, -1]])
        typical = np.mean(term.quantiles - spline.knots.mean()) / np.ptp(spline.knots)
        size = 1 + spline.missing
        features = np.array([[-typical, 0], [1, 0], [typical, 1]])[: 1 + size, :size]
        return cls(term.variables, features, (1,) * size, spline, term.quantiles)

    @property
    def unit(self) -> Floats:
        return np.eye(1, len(self.features)).ravel()

    def strips(self, x: Encoded) -> Strips:
        return ColumnStrips(x[self.name], *self._scaling, self.spline.missing)

    def expressed(self, x: Symbols, name: str, slots: Floats) -> Node:
        (middle, per_unit), column = self._scaling, x[self.name]
        line = slots[0] + slots[1] * per_unit * (column.value - middle)
        return below(0, column.missing, slots[0] + slots[2] if self.spline.missing else 0, line)

    @cached_property
    def _block_variances(self) -> Floats:
        return np.array([np.var(self.quantiles * self._scaling[1]), 0.01])[: len(self.blocks)]

    def simplification_variance(self, x: Encoded, covariance: Arrowhead) -> Floats:
        """Allow for a parabola and a wave too weak to find, each known as well as the slope."""
        marks = self.quantiles * self._scaling[1]
        at = x[self.name].clip(*self.spline.knots) * self._scaling[1]
        parabola = np.nan_to_num((at - marks.mean()) ** 2 - marks.var())
        # A column of two clumps says nothing of a parabola, so it counts as one of three.
        size = max(np.var((marks - marks.mean()) ** 2), marks.var() ** 2 / 2)
        error = covariance.dense[0, 0] * marks.var()  # of the line, over the rows
        return np.asarray(_HIDDEN * error * (1 + parabola**2 / size))

    def grown(self) -> Self:
        if self.spline.missing or not self.variable.has_missing:
            return self
        features = np.block([[self.features, np.zeros((2, 1))], [-self.features[0, 0], 1]])
        spline = replace(self.spline, missing=True)
        return replace(self, spline=spline, features=features, blocks=(1, 1))

    @property
    def _scaling(self) -> tuple[float, float]:
        low, high = self.spline.knots.tolist()
        return low / 2 + high / 2, 1 / (high - low)
