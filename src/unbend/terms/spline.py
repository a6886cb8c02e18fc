"""A smooth effect of a number or a date: a penalised cubic spline, perhaps straight or monotone."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import groupby
from typing import Any, Self

import numpy as np

from unbend.arrays import Bools, Encoded, Floats, Record
from unbend.bases.expression import Node
from unbend.bases.quantiles import blurred, bulk, quantile_knots, quantiles
from unbend.bases.spline import Spline
from unbend.display.page import Band, Layer, Line, Marks, Panel, Points, figures
from unbend.moments.strips import SplineStrips, Strips, matrix
from unbend.solve.closest import FUNCTIONS, closest
from unbend.tables.symbols import Symbols
from unbend.terms.term import FEW_VALUES, Common, Covariate, Effect, MainEffect

_LONG = 3.0  # times the range of the middle 80%: an exponential's tail is shorter


@dataclass(frozen=True, eq=False)
class SplineTerm(MainEffect):
    """A spline of one column. A `direction` of +1 or -1 makes it monotone."""

    kind = "spline"

    spline: Spline
    quantiles: Floats  # of the column: they stand for its rows
    direction: int = 0
    added: Floats = field(default_factory=lambda: np.zeros(0))  # the knots that residuals asked for

    @classmethod
    def of(cls, column: Covariate, intervals: int, main: bool) -> Self:
        straight = column.straight or len(column.values) <= 2
        spline = cls.basis(column, 1 if straight else intervals, main)
        marks = quantiles(column.values, column.mass)
        blocks = spline.blocks(matrix(spline, marks).mean(axis=0), straight)
        sizes = tuple(block.shape[1] for block in blocks)
        direction = column.direction if main else 0
        marks = blurred(marks, column.mass.sum())
        return cls((column.variable,), np.hstack(blocks), sizes, spline, marks, direction)

    @classmethod
    def basis(cls, column: Covariate, intervals: int, main: bool) -> Spline:
        knots = quantile_knots(column.values, column.mass, intervals)
        if len(knots) == 1:  # only whether it is missing varies
            knots = np.r_[knots, knots[0] + max(1.0, abs(knots[0]))]
        return Spline(knots, extends=main, missing=column.variable.has_missing)

    @property
    def bends(self) -> bool:
        return self.blocks[0] < sum(self.blocks) - self.spline.missing

    @property
    def long_tails(self) -> Bools:
        """Whether it bends and has a long tail, below and above."""
        low, high = self.quantiles[np.array([1, 9]) * len(self.quantiles) // 10]
        tails = np.array([low - self.spline.knots[0], self.spline.knots[-1] - high])
        return np.asarray((tails > _LONG * (high - low)) & self.bends)

    def held_past_tails(self) -> Self:
        """Return the term holding still past any long tail, where few rows set its slope."""
        if not (self.spline.extends and self.long_tails.any()):
            return self
        features = self.features.copy()
        features[np.array([0, self.spline.n_splines + 1])[self.long_tails]] = 0
        return replace(self, features=features)

    def refined(self, spline: Spline, features: Floats, blocks: tuple[int, ...]) -> Self:
        """Return the term on a spline with more knots, whose new features follow the old."""
        added = np.union1d(self.added, np.setdiff1d(spline.knots, self.spline.knots))
        return replace(self, spline=spline, features=features, blocks=blocks, added=added)

    @property
    def unit(self) -> Floats:
        return self.spline.unit

    @property
    def wants_log(self) -> bool:
        return self.variable.wants_log(self.quantiles)

    def strips(self, x: Encoded) -> Strips:
        return SplineStrips(self.spline, x[self.name])

    def expressed(self, x: Symbols, name: str, slots: Floats) -> Node:
        return x[self.name].curve(self.spline, name, slots)

    def landmarks(self) -> Floats:
        return np.append(self.spline.knots, [np.nan] if self.spline.missing else [])

    def grid(self, points: int) -> dict[str, Floats]:
        """Space the points between evenly and as the data are. Any added knots get half."""
        x = np.unique(np.r_[self.variable.low, self.quantiles, self.added, self.variable.high])
        if len(x) > 1:
            place = np.linspace(0, 1, len(x)) + (x - x[0]) / (x[-1] - x[0])
            if len(self.added):
                place += np.interp(x, self.added, np.linspace(0, 2, len(self.added)))
            x = np.interp(np.linspace(0, place[-1], points), place, x)
        return {self.name: x}

    def constraints(self) -> Floats:
        if not self.direction:
            return super().constraints()
        return self.direction * self.spline.rises() @ self.features

    def block_variances(self) -> Floats:
        return self._block_variances

    @cached_property
    def _block_variances(self) -> Floats:
        values = matrix(self.spline, np.r_[self.quantiles, self.landmarks()]) @ self.features
        return np.add.reduceat(values.var(axis=0), np.cumsum(self.blocks) - self.blocks)

    def grown(self) -> Self:
        if self.spline.missing or not self.variable.has_missing:
            return self
        spline = replace(self.spline, missing=True)
        features = np.hstack([np.pad(self.features, [(0, 1), (0, 0)]), spline.gap()])
        return replace(self, spline=spline, features=features, blocks=(*self.blocks, 1))

    def closest(self, effect: Effect) -> str | None:
        if self._is_flat(effect):
            return None
        name = closest(self.quantiles, effect({self.name: self.quantiles}))
        return name if self.variable.kind == "number" or name == "identity" else None

    def describe(self, effect: Effect) -> str:
        if not effect.missing_is_clear:
            return self.course(effect)
        gap = f"{'higher' if (effect.missing or 0) > 0 else 'lower'} where missing"
        return gap if self._is_flat(effect) else f"{self.course(effect)}; {gap}"

    def course(self, effect: Effect) -> str:
        """Describe the rises and falls, leaving out any under a seventh of the range of f."""
        values = effect({self.name: self.quantiles})
        least, steps = np.ptp(values) / 7, list[str]()
        low = high = values[0]
        for value in values:
            low, high = min(low, value), max(high, value)
            if max(value - low, high - value) > least:
                steps.append("rises" if value - low > least else "falls")
                low = high = value
        moves = [move for move, _ in groupby(steps)]
        text = ", then ".join(moves) if len(moves) <= 3 else "rises and falls several times"
        name = self.closest(effect)
        return f"{text}, close to {FUNCTIONS[name]}" if name else text or "differs in a few rows"

    def folded(self, x: Floats) -> Floats:
        return self.spline.wrapped(x)

    def shown(self, effect: Effect, x: Encoded, points: int) -> Floats:
        """Return its few values, or a grid without the far ones, and NaN if that matters."""
        values = self.folded(x.get(self.name, self.quantiles))
        at = np.unique(values := values[~np.isnan(values)])
        if len(at) > min(FEW_VALUES, len(values) / 2):
            low, high = np.exp(bulk(np.log(values))) if self.wants_log else bulk(values)
            count = 2 * points if len(self.added) else points
            grid = self.grid(20 * count)[self.name]
            grid = np.r_[low, grid[(low < grid) & (grid < high)], high]
            at = np.interp(np.linspace(0, len(grid) - 1, count), range(len(grid)), grid)
        return np.append(at, np.nan) if effect.missing_is_clear or not len(at) else at

    def picture(
        self, at: Floats, band: Floats, label: str, x: Encoded, dots: Floats | None
    ) -> Panel:
        gap = "".join(f" (if missing: {figures(height)})" for height in band[0, np.isnan(at)])
        axis, (value, lower, upper) = self.plotted(at[~np.isnan(at)]), band[:, ~np.isnan(at)]
        layers: list[Layer] = [Band(axis, lower, upper), Line(axis, value)]
        if len(value) <= FEW_VALUES:
            layers = [Marks(axis, value, lower, upper)]
        elif dots is not None:
            layers.insert(0, Points(self.plotted(x[self.name]), dots))
        return Panel(self.name, self.name + gap, label, layers, log_x=self.wants_log)

    def record(self) -> Record:
        basis = {
            "knots": self.spline.knots,
            "quantiles": self.quantiles,
            "direction": self.direction,
        }
        basis |= {"added_knots": self.added} if len(self.added) else {}
        return (
            super().record() | basis | {"extends": self.spline.extends, "gap": self.spline.missing}
        )

    @classmethod
    def restored(cls, record: Record, term: Callable[[Record], Any], common: Common) -> Self:
        spline = Spline(record["knots"], record["extends"], common[0][0].periodic, record["gap"])
        added = record.get("added_knots", np.zeros(0))
        return cls(*common, spline, record["quantiles"], record["direction"], added)

    def _is_flat(self, effect: Effect) -> bool:
        """Whether the curve says next to nothing, beside the effect of a missing value."""
        values = effect({self.name: self.quantiles})
        return effect.missing_is_clear and bool(values.var() < 0.02 * effect.variance)
