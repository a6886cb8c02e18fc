"""The random effects of a grouping other than the largest, as a penalised term of levels."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from unbend.arrays import Encoded, Floats, Record
from unbend.bases.building import below
from unbend.bases.expression import Node, node
from unbend.moments.strips import LevelStrips, Strips
from unbend.tables.symbols import Symbols
from unbend.tables.variable import Variable
from unbend.terms.levels import LevelsTerm
from unbend.terms.term import Common, Effect


@dataclass(frozen=True, eq=False)
class GroupLevels(LevelsTerm):
    """Group g adds z b, with b ~ N(0, 1 / λ). z is 1 or, for a slope, its column standardised."""

    kind, drawn = "group levels", True

    slope: str = ""
    scaling: tuple[float, float] = (0.0, 1.0)  # the mean and sd of that column
    widening: float = 1.0  # of a new group's variance, since λ is only an estimate

    @classmethod
    def on(cls, groups: Variable, slope: str = "", scaling: tuple[float, float] = (0, 1)) -> Self:
        size = len(groups.labels)
        return cls((groups,), np.zeros((size, 0)), (size,), slope, scaling)

    @property
    def name(self) -> str:
        return f"{self.columns[0]}:{self.slope}" if self.slope else self.columns[0]

    def within(self, x: Encoded) -> Floats:
        """Return z. Where the slope's column is not given, z b is the slope itself."""
        (mean, sd), ones = self.scaling, np.ones(len(x[self.columns[0]]))
        return np.nan_to_num((x[self.slope] - mean) / sd) if self.slope in x else ones / sd

    def strips(self, x: Encoded) -> Strips:
        heights = self.within(x) if self.slope else None
        return LevelStrips(x[self.columns[0]], len(self.features), self.diagonal, heights)

    def unseen(self, x: Encoded) -> Floats:
        return super().unseen(x) * self.within(x) ** 2

    def new_value_variance(self, variance: float) -> float:
        return variance * self.widening

    def grid(self, points: int) -> dict[str, Floats]:
        return {self.columns[0]: np.arange(float(len(self.variable.labels)))}

    def landmarks(self) -> Floats:
        return np.zeros(0) if self.slope else super().landmarks()

    def describe(self, effect: Effect) -> str:
        if self.slope:
            return f"the slope in {self.slope} differs between the groups"
        return super().describe(effect)

    def expressed(self, x: Symbols, name: str, slots: Floats) -> Node:
        return x[self.columns[0]].by_level(name, slots) * self.written_within(x)

    def written_within(self, x: Symbols) -> Node:
        if not self.slope:
            return node(1)
        mean, sd = self.scaling
        return below(0, x[self.slope].missing, 0, (x[self.slope].value - mean) / sd)

    def record(self) -> Record:
        own = {"slope": self.slope, "scaling": self.scaling, "widening": self.widening}
        return super().record() | own

    @classmethod
    def restored(cls, record: Record, term: Callable[[Record], Any], common: Common) -> Self:
        return cls(*common, record["slope"], tuple(record["scaling"]), record["widening"])
