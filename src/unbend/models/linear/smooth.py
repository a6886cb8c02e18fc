"""The spline of `fit`, as the features of a curve."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from unbend.arrays import Floats
from unbend.bases.design import Component, spline_component
from unbend.bases.quantiles import quantile_knots
from unbend.bases.spline import Spline, n_intervals


@dataclass(frozen=True)
class Smooth:
    """1, then a spline's features. Its methods are those of `Polynomial`; its knots never move."""

    component: Component
    intercept: bool = True

    @classmethod
    def of(cls, name: str, values: Floats, mass: Floats, tuned: bool) -> Self:
        """Only a `tuned` prior can hold features that overlap, or more of them than values."""
        most = min(mass.sum() / 2 if tuned else len(values) // 4, n_intervals(mass.sum()))
        spline = Spline(quantile_knots(values, mass, max(int(most), 1)), extends=True)
        if tuned:
            return cls(spline_component(name, spline, np.zeros(spline.size), straight=False))
        return cls(Component.of((name,), spline, [spline.line(), spline.bends()]))

    @property
    def spline(self) -> Spline:
        assert isinstance(self.component.basis, Spline)
        return self.component.basis

    @property
    def size(self) -> int:
        return 1 + int(self.component.features.shape[1])

    def on(self, low: Floats, high: Floats) -> Self:
        return self

    def columns(self, x: Sequence[Floats]) -> Iterator[Floats]:
        return iter(self.raw_columns(x))

    def raw_columns(self, x: Sequence[Floats]) -> Floats:
        from unbend.moments import strips

        features = strips.matrix(self.spline, x[0]) @ self.component.features
        return np.vstack([x[0] * 0 + 1, features.T])

    def in_raw(self, lift: Callable[[Floats], Any] = np.asarray) -> Iterator[Any]:
        return map(lift, np.eye(self.size))

    def change(self, new: Self, varies: bool) -> Floats:
        return np.eye(self.size)
