"""A penalised cubic spline, as the features of a curve."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from unbend.arrays import Floats
from unbend.bases.quantiles import distinct, quantile_knots
from unbend.bases.spline import Spline, n_intervals
from unbend.errors import InputError
from unbend.moments import strips
from unbend.tables.source import Source
from unbend.tables.survey import Survey


@dataclass(frozen=True)
class SplineBasis:
    """1, then a spline's features. Its methods are those of `Polynomial`; its knots never move."""

    spline: Spline
    features: Floats  # the spline's slots by features
    blocks: tuple[int, ...]  # how many features share each prior precision
    intercept: bool = True

    @classmethod
    def of(cls, source: Source, survey: Survey, name: str, tuned: bool) -> Self:
        """Only a `tuned` prior can hold features that overlap, or more of them than values."""
        sample, tally = survey.sample, survey.tallies[name]
        values, mass = distinct(sample[name].values, source.screen.weights_of(sample))
        if len(values) < 4:  # one cubic has four coefficients
            raise InputError(
                f"A spline needs at least 4 different values of {name!r}, and there are "
                f"{len(values)}. Use basis='polynomial'."
            )
        values[[0, -1]] = tally.lowest[0], tally.highest[0]
        most = min(mass.sum() / 2 if tuned else len(values) // 4, n_intervals(mass.sum()))
        spline = Spline(quantile_knots(values, mass, max(int(most), 1)), extends=True)
        blocks = spline.blocks(np.zeros(spline.size)) if tuned else [spline.line(), spline.bends()]
        return cls(spline, np.hstack(blocks), tuple(b.shape[1] for b in blocks if b.shape[1]))

    @property
    def size(self) -> int:
        return 1 + sum(self.blocks)

    def on(self, low: Floats, high: Floats) -> Self:
        return self

    def raw_columns(self, x: Sequence[Floats]) -> Floats:
        return np.vstack([x[0] * 0 + 1, (strips.matrix(self.spline, x[0]) @ self.features).T])

    columns = raw_columns

    def in_raw(self, lift: Callable[[Floats], Any] = np.asarray) -> Iterator[Any]:
        return map(lift, np.eye(self.size))

    def change(self, new: Self, varies: bool) -> Floats:
        return np.eye(self.size)
