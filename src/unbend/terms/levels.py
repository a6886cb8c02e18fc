"""An effect for each level of a column, all shrunk toward 0 by one precision."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from unbend.arrays import Encoded, Floats, Record
from unbend.bases.expression import Node
from unbend.moments.strips import LevelStrips, Strips
from unbend.tables.symbols import Symbols
from unbend.terms.term import Common, Covariate, Effect, MainEffect


@dataclass(frozen=True, eq=False)
class LevelsTerm(MainEffect):
    kind, smooth = "levels", False

    steps: tuple[int, ...] = field(default=(), kw_only=True)  # if monotone: the sign of each one

    @classmethod
    def suits(cls, column: Covariate) -> bool:
        return column.variable.kind == "level"

    @classmethod
    def of(cls, column: Covariate, intervals: int, main: bool) -> Self:
        """Only a free `main` one is diagonal: other uses choose, mix or constrain the features."""
        v, size = column.variable, len(column.variable.labels)
        steps = (
            (column.direction,) * (size - 1 - v.has_missing) if main and column.direction else ()
        )
        return cls((v,), np.eye(size, 0 if main and not steps else size), (size,), steps=steps)

    def constraints(self) -> Floats:
        if not self.steps:
            return super().constraints()
        rises = np.diff(self.features, axis=0)[: len(self.steps)]
        return np.asarray(np.array(self.steps)[:, None] * rises)

    def shown(self, effect: Effect, x: Encoded, points: int) -> Floats:
        at = super().shown(effect, x, points)
        return np.sort(at) if self.variable.ordered else at

    def record(self) -> Record:
        return super().record() | ({"steps": self.steps} if self.steps else {})

    @classmethod
    def restored(cls, record: Record, term: Callable[[Record], Any], common: Common) -> Self:
        return cls(*common, steps=tuple(record.get("steps", ())))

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
        return replace(self, features=np.eye(size, size if self.steps else 0), blocks=(size,))

    def plotted(self, x: Floats) -> Floats:
        jitter = np.random.default_rng([*map(ord, self.name)])  # another for each column
        return x + jitter.uniform(-0.3, 0.3, len(x))
