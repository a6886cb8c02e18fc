"""Columns as they are, less a centre that keeps a large offset from costing digits."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from unbend.arrays import Floats


@dataclass(frozen=True)
class Affine:
    """1 and x - centre. With no intercept, x alone. Its methods are those of `Polynomial`."""

    centre: Floats
    intercept: bool = True

    @property
    def size(self) -> int:
        return len(self.centre) + self.intercept

    def on(self, low: Floats, high: Floats) -> Self:
        return replace(self, centre=low + (high - low) / 2) if self.intercept else self

    def columns(self, x: Sequence[Any]) -> Iterator[Any]:
        if self.intercept:
            yield x[0] * 0.0 + 1.0
        for column, centre in zip(x, self.centre, strict=True):
            yield column - centre

    def raw_columns(self, x: Sequence[Floats]) -> Floats:
        return np.array([*[np.ones(len(x[0]))] * self.intercept, *x])

    def in_raw(self, lift: Callable[[Floats], Any] = np.asarray) -> Iterator[Any]:
        return map(lift, self._shift(-self.centre).T)

    def change(self, new: Self, varies: bool) -> Floats:
        return self._shift(self.centre - new.centre)

    def _shift(self, by: Floats) -> Floats:
        matrix = np.eye(self.size)
        if self.intercept:
            matrix[0, 1:] = by
        return matrix
