"""What two columns do together, on top of their own effects: a tensor product of their bases."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from unbend.arrays import Encoded, Floats, Record
from unbend.bases.quantiles import bulk
from unbend.display.page import Heat, Layer, Panel, Points
from unbend.moments.strips import ProductStrips, Strips
from unbend.tables.variable import Variable
from unbend.terms.term import Common, Effect, MainEffect, Term

_RIDGE = 1e-3  # keeps two nearly equal columns from cancelling each other with huge shapes
_BEYOND_CHANCE = 2.5  # as in James and Stein's rule, but more cautious than their 1


@dataclass(frozen=True)
class Margin:
    """One column's functions for use in products, with the prior's variance for each, falling."""

    term: MainEffect
    functions: Floats  # slots by functions
    scales: Floats

    @classmethod
    def of(cls, term: MainEffect, products: Floats) -> Self:
        """Take the features' principal axes, given the slots' mean products over the rows."""
        centred = term.features - np.outer(term.unit, products @ term.unit @ term.features)
        if not term.smooth:
            return cls(term, centred, np.ones(len(centred)))
        sizes, axes = np.linalg.eigh(centred.T @ products @ centred)
        kept = np.flatnonzero(sizes > 1e-10 * sizes[-1])[::-1]  # the rest is rounding
        return cls(term, centred @ axes[:, kept] / np.sqrt(sizes[-1]), sizes[kept] / sizes[-1])


@dataclass(frozen=True, eq=False)
class PairTerm(Term):
    kind = "pair"

    margins: tuple[MainEffect, ...]

    @classmethod
    def of(cls, first: Margin, second: Margin, most: int) -> Self:
        """Keep the `most` smoothest products, in blocks by the columns in which they bend."""
        scales = np.outer(first.scales, second.scales).ravel()
        order = np.argsort(-scales, kind="stable")
        kept = order[scales[order] >= scales[order[:most][-1]]]
        i, j = np.divmod(kept, len(second.scales))
        features = first.functions[:, None, i] * second.functions[None, :, j]
        which = (i > 0) * first.term.smooth + 2 * (j > 0) * second.term.smooth
        blocks = [
            features.reshape(-1, len(kept))[:, which == k] / np.sqrt(scales[kept][which == k][0])
            for k in np.unique(which)
        ]
        sizes, margins = tuple(block.shape[1] for block in blocks), (first.term, second.term)
        return cls(first.term.variables + second.term.variables, np.hstack(blocks), sizes, margins)

    def purified(self, products: Floats, count: float) -> Self:
        """Project out what either column could fit alone, so that the main effects keep it."""
        first, second = (margin.unit for margin in self.margins)
        across = np.eye(len(first))[:, None] * second[:, None]
        down = first[:, None, None] * np.eye(len(second))
        alone = np.concatenate([across, down], axis=2).reshape(len(products), -1)
        summed = products @ self.features
        inner, cross = alone.T @ products @ alone, alone.T @ summed
        inner += np.diag(_RIDGE * np.diag(inner) + 1e-12 * np.trace(inner))
        shares = np.linalg.solve(inner, cross)
        # What they could do by chance stays, or it would show as wiggles in the main effects.
        chance = len(inner) / count * np.sum(self.features * summed, axis=0)
        real = 1 - _BEYOND_CHANCE * chance / (np.sum(cross * shares, axis=0) + 1e-300)
        return replace(self, features=self.features - alone @ (shares * real.clip(0)))

    @property
    def unit(self) -> Floats:
        return np.outer(self.margins[0].unit, self.margins[1].unit).ravel()

    @property
    def factors(self) -> tuple[MainEffect, ...]:
        return self.margins

    def strips(self, x: Encoded) -> Strips:
        return ProductStrips(*(margin.strips(x) for margin in self.margins))

    def grid(self, points: int) -> dict[str, Floats]:
        axes = np.meshgrid(*(m.grid(points)[m.name] for m in self.margins), indexing="ij")
        return {name: axis.ravel() for name, axis in zip(self.columns, axes, strict=True)}

    def with_variables(self, variables: Mapping[str, Variable]) -> Self:
        margins = tuple(margin.with_variables(variables) for margin in self.margins)
        return replace(super().with_variables(variables), margins=margins)

    def describe(self, effect: Effect) -> str:
        first, second = self.columns[:: 1 if self.margins[0].smooth else -1]
        return f"the effect of {first} depends on {second}"

    def panel(
        self, effect: Effect, label: str, x: Encoded, left: Floats | None, level: float
    ) -> Panel:
        """Draw the effect as a heat map. Levels go down the side, where their names fit."""
        across, down = both = sorted(self.margins, key=lambda margin: len(margin.variable.labels))
        axes = across.grid(60) | down.grid(60)
        for margin in both:
            low, high = bulk(margin.folded(x[margin.name]))
            if margin.smooth and low < high:
                axes[margin.name] = np.unique(axes[margin.name].clip(low, high))
        mesh = np.meshgrid(*axes.values())
        values = effect(dict(zip(axes, map(np.ravel, mesh), strict=True))).reshape(mesh[0].shape)
        # The rows set the colours: far from them the effect may be anything.
        reach = float(np.quantile(np.abs(effect(x)), 0.99)) or 1.0
        ticks = [
            m.variable.decode(axes[m.name]) if m.smooth else [*map(m.variable.show, axes[m.name])]
            for m in both
        ]
        step = -(-len(x[across.name]) // 400)  # more dots would hide the colours
        layers: list[Layer] = [
            Heat(values, ticks[0], ticks[1], label, (-reach, reach)),
            Points(*(m.plotted(x[m.name][::step]) for m in both)),
        ]
        return Panel(self.name, across.name, down.name, layers, across.wants_log, down.wants_log)

    def record(self) -> Record:
        return super().record() | {"margins": [margin.record() for margin in self.margins]}

    @classmethod
    def restored(cls, record: Record, term: Callable[[Record], Any], common: Common) -> Self:
        return cls(*common, tuple(map(term, record["margins"])))
