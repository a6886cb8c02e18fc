"""Interactions of two columns: those that the user names, or those that the evidence finds."""

from collections.abc import Iterable
from functools import cached_property
from itertools import combinations
from numbers import Integral
from typing import Any

import numpy as np

from unbend.arrays import Floats
from unbend.bases.design import Component
from unbend.bases.simple import Dense, Levels
from unbend.bases.spline import Spline
from unbend.bases.tensor import Margin, Tensor, product_blocks, pure
from unbend.errors import InputError, no_such
from unbend.limits import MOST_PAIR_SLOTS
from unbend.models.additive.draft import Draft
from unbend.models.shapes.layout import Layout
from unbend.moments import strips
from unbend.passes.threads import in_order
from unbend.solve import evidence

Pair = tuple[str, str]

AUTOMATIC = 25  # the most that "auto" adds
_AT_A_TIME = 12
_MOST_TRIED = 50  # pairs a round; past that, a cheaper score picks them
_MOST_COLUMNS = 200
_MOST_SLOTS = 400  # in a pair that the user did not name
_LEAST_GAIN = 0.001  # in log evidence a row: less would not show in a prediction


def wanted(given: Any) -> tuple[list[Pair], int]:
    """The `interactions` argument: the named pairs, and how many to look for."""
    if isinstance(given, str) and given == "auto":
        return [], AUTOMATIC
    if isinstance(given, Integral) and given is not True and int(given) >= 0:
        return [], int(given)
    pairs = list(given) if isinstance(given, Iterable) else [given]
    if not all(isinstance(p, tuple | list) and len(p) == len(set(map(str, p))) == 2 for p in pairs):
        raise InputError(
            "`interactions` must be 'auto', the most to add (0 or more), or a list of pairs of "
            f"different columns, such as [('a', 'b')]; it is {given!r}."
        )
    return [*{frozenset(map(str, p)): (str(p[0]), str(p[1])) for p in pairs}.values()], 0


class Search:
    def __init__(self, layout: Layout, most: int) -> None:
        self.layout, self.most, self.rows = layout, most, layout.study.sample
        self.variables = {v.name: v for v in layout.study.variables}
        # A product could undo a monotone column's direction.
        self.free = [name for name in self.variables if name not in layout.study.options.monotone]
        self.mass = float(self.rows.repeats.sum())
        self.intervals = int(np.clip(1.6 * self.mass**0.25, 2, 9))
        self.size = int(np.clip(self.mass**0.5, 6, 60))
        self._margins: dict[str, Margin] = {}
        self._made: dict[Pair, Component] = {}

    def named(self, pair: Pair) -> Component:
        for name in pair:
            if name not in self.variables:
                raise InputError(f"In `interactions`: {no_such('predictor', name, self.variables)}")
            if name not in self.free:
                raise InputError(
                    f"An interaction could undo the direction of {name!r}. Take it out of "
                    "`interactions` or out of `monotone`."
                )
        if ":".join(pair) in self.variables:
            raise InputError(f"A column has the interaction's name {':'.join(pair)!r}. Rename it.")
        if (slots := self._slots(pair)) > MOST_PAIR_SLOTS:
            raise InputError(
                f"The interaction of {pair[0]!r} and {pair[1]!r} would have {slots:,} cells, and "
                f"the limit is {MOST_PAIR_SLOTS:,}. Pool rare levels."
            )
        return self._component(pair)

    def candidates(self, draft: Draft, weights: Floats | None) -> list[Component]:
        """The pairs that promise most on the draft's residuals."""
        had = {part.columns for part in draft.design.components if len(part.columns) == 2}
        if (room := min(self.most - len(had), _AT_A_TIME)) <= 0 or len(self.free) < 2:
            return []
        weights = self.rows.repeats * (1 if weights is None else weights)
        left = draft.z - draft.fitted
        left = left - np.average(left, weights=weights)
        left /= np.sqrt(weights @ left**2 / draft.surface.dof) + 1e-300
        pairs = [pair for pair in self._ranked(draft, weights * left) if pair not in had]
        pairs = [pair for pair in pairs if self._suits(pair)][:_MOST_TRIED]
        gains = [*in_order(lambda pair: self._promise(pair, left, weights), pairs)]
        best = [k for k in np.argsort(gains)[::-1][:room] if gains[k] > self._bar * 0.4]
        return [self._component(pairs[k]) for k in best]

    def pruned(self, draft: Draft) -> Draft:
        """Without the interactions that do not earn their place. Of two alike, one may then do."""
        while self.most:
            parts = draft.design.components
            worth = {j: draft.worth(j) for j, part in enumerate(parts) if len(part.columns) == 2}
            weak = sorted((j for j in worth if worth[j] < self._bar), key=worth.__getitem__)
            if not weak:
                break
            dropped = weak[: (len(weak) + 1) // 2]
            draft = draft.keeping([part for j, part in enumerate(parts) if j not in dropped])
        return draft

    @cached_property
    def _bar(self) -> float:
        """The log evidence that a pair must add. Among more pairs, chance gives more."""
        n_pairs = len(self.free) * (len(self.free) - 1) / 2
        chance = 4.5 + float(np.log(max(n_pairs, 3)))
        return max(chance, _LEAST_GAIN * self.mass)

    def _ranked(self, draft: Draft, left: Floats) -> list[Pair]:
        """All the pairs; or, of many, the best by a few products of their simplest functions."""
        if len(self.free) * (len(self.free) - 1) / 2 <= _MOST_TRIED:
            return list(combinations(self.free, 2))
        sizes = dict(zip(self.variables, draft.surface.variances, strict=False))
        leading = sorted(self.free, key=lambda name: -sizes[name])[:_MOST_COLUMNS]
        names, step = [name for name in self.free if name in leading], -(-len(left) // 2**14)
        scores = np.zeros((len(names), 3, len(left[::step])))
        for each, name in zip(scores, names, strict=True):
            margin, x = self._margin(name), self.rows.x[name][::step]
            for score, function in zip(each, margin.functions.T, strict=False):
                score[:] = strips.linear_form([(margin.basis, x)], function)
        flat = scores.reshape(3 * len(names), -1)
        flat /= flat.std(axis=1, keepdims=True) + 1e-300
        sums = ((flat * left[::step]) @ flat.T) ** 2 / (flat**2 @ flat.T**2 + 1e-300)
        i, j = np.triu_indices(len(names), 1)
        order = np.argsort(-sums.reshape(len(names), 3, -1, 3).sum(axis=(1, 3))[i, j])
        return [(names[i[k]], names[j[k]]) for k in order[: 4 * _MOST_TRIED]]

    def _suits(self, pair: Pair) -> bool:
        return self._slots(pair) <= _MOST_SLOTS and ":".join(pair) not in self.variables

    def _slots(self, pair: Pair) -> int:
        first, second = (len(self.variables[k].labels) or self._margin(k).basis.size for k in pair)
        return first * second

    def _margin(self, name: str) -> Margin:
        if name not in self._margins:
            part = self.layout.component(self.variables[name], self.intervals, main=False)
            assert isinstance(part.basis, Spline | Levels)
            products = strips.products([part.read(self.rows.x)], self.rows.weights) / self.mass
            self._margins[name] = Margin.of(part.basis, part.features, products)
        return self._margins[name]

    def _raw(self, pair: Pair) -> Component:
        first, second = map(self._margin, pair)
        levels = max(len(self.variables[name].labels) for name in pair)
        blocks = product_blocks(first, second, max(self.size, 5 * levels))
        return Component.of(pair, Tensor(first.basis, second.basis), blocks)

    def _component(self, pair: Pair) -> Component:
        if pair not in self._made:
            part = self._raw(pair)
            products = strips.products([part.read(self.rows.x)], self.rows.weights)
            assert isinstance(part.basis, Tensor)
            features = pure(part.basis, part.features, products, self.mass)
            self._made[pair] = Component(pair, part.basis, features, part.blocks)
        return self._made[pair]

    def _promise(self, pair: Pair, left: Floats, weights: Floats) -> float:
        part = self._raw(pair)
        products = strips.products([part.read(self.rows.x), (Dense(1), left[:, None])], weights)
        assert isinstance(part.basis, Tensor)
        features = pure(part.basis, part.features, products[:-1, :-1], self.mass)
        xx, xr = features.T @ products[:-1, :-1] @ features, features.T @ products[:-1, -1]
        return max(evidence.promise(xx[:k, :k], xr[:k]) for k in (part.blocks[0], len(xr)))
