"""An effect for each level of a column, all shrunk toward 0 by one precision."""

from dataclasses import replace
from typing import Self

import numpy as np

from unbend.arrays import Encoded, Floats
from unbend.bases.expression import Node
from unbend.moments.strips import LevelStrips, Strips
from unbend.tables.symbols import Symbols
from unbend.terms.term import Covariate, MainEffect


class LevelsTerm(MainEffect):
    kind, smooth = "levels", False

    @classmethod
    def suits(cls, column: Covariate) -> bool:
        return column.variable.kind == "level"

    @classmethod
    def of(cls, column: Covariate, intervals: int, main: bool) -> Self:
        """Only a `main` one is diagonal: other uses choose and mix the features."""
        size = len(column.variable.labels)
        return cls((column.variable,), np.eye(size, 0 if main else size), (size,))

    @property
    def diagonal(self) -> bool:
        return int(self.features.shape[1]) < sum(self.blocks)

    @property
    def unit(self) -> Floats:
        return np.ones(len(self.features))

    def strips(self, x: Encoded) -> Strips:
        return LevelStrips(x[self.name], len(self.features), self.diagonal)

    def expressed(self, x: Symbols, name: str, slots: Floats) -> Node:
        return x[self.name].by_level(name, slots)

    def landmarks(self) -> Floats:
        return self.grid(0)[self.name]

    def new_value_variance(self, variance: float) -> float:
        """Return the variance of one more draw about the mean of the levels that were met."""
        return variance * (len(self.features) + 1) / max(len(self.features) - 1, 1)

    def grown(self) -> Self:
        size = len(self.variable.labels)
        return replace(self, features=np.zeros((size, 0)), blocks=(size,))

    def plotted(self, x: Floats) -> Floats:
        jitter = np.random.default_rng([*map(ord, self.name)])  # another for each column
        return x + jitter.uniform(-0.3, 0.3, len(x))
