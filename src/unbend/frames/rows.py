"""Chunks of a table as the encoded rows that the engine sums."""

import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from operator import iadd
from typing import Any

import numpy as np

from unbend.arrays import Bools, Encoded, Floats, Ints
from unbend.bases.arrowhead import Arrowhead
from unbend.columns.column import Label
from unbend.columns.table import Chunk
from unbend.driver import dense
from unbend.errors import listed
from unbend.moments import strips
from unbend.moments.folds import N_FOLDS, Folds, fold_of
from unbend.moments.gram import Folded, Gram
from unbend.moments.kalman import Filter
from unbend.passes.threads import in_order, is_pooled, n_threads
from unbend.tables.index import Index
from unbend.tables.observation import Observation
from unbend.tables.source import refuse
from unbend.tables.variable import Variable
from unbend.terms.design import Design

_MOST_KEPT = 3000  # slots, whose products take 72 MB
_WORTH_SHARING = 2e6  # rows times pairs of terms, from which threads gain


@dataclass(frozen=True)
class Rows:
    numbers: Ints  # in the table
    x: Encoded
    y: Floats
    weights: Floats | None
    group_folds: Ints | None = None
    copies: Floats | None = None  # the weight of each row with its exact copies, where it has any

    def __len__(self) -> int:
        return len(self.y)

    @property
    def repeats(self) -> Floats:
        return np.ones(len(self)) if self.weights is None else self.weights

    def mean(self, values: Any) -> float:
        return float(np.average(values, weights=self.weights))

    def take(self, which: Any, weights: Floats | None = None) -> "Rows":
        """Some of the rows, with other weights if those are given."""
        return Rows(
            self.numbers[which],
            {name: x[which] for name, x in self.x.items()},
            self.y[which],
            self.weights[which] if weights is None and self.weights is not None else weights,
            None if self.group_folds is None else self.group_folds[which],
            None if self.copies is None else self.copies[which],
        )

    def thinned(self, most: int) -> "Rows":
        return self.take(slice(None, None, max(1, -(-len(self) // most))))

    @staticmethod
    def stack(parts: Sequence["Rows"]) -> "Rows":
        x = {name: np.concatenate([own.x[name] for own in parts]) for name in parts[0].x}
        each = zip(*((own.numbers, own.y, own.repeats) for own in parts), strict=True)
        numbers, y, weights = map(np.concatenate, each)
        return Rows(numbers, x, y, weights)

    def mixed(self, n_old: int, new: "Rows", n_new: int, most: int) -> "Rows":
        """From this sample of the old rows and one of the new, a sample of them all."""
        rng = np.random.default_rng(n_old)
        # Each is ranked as the first few of its own rows would be, in a shuffle of all of them.
        keys = [rng.random(len(own)) * len(own) / n for own, n in [(self, n_old), (new, n_new)]]
        return Rows.stack([self, new]).take(np.sort(np.argsort(np.concatenate(keys))[:most]))

    def folds(self, seed: int) -> Folds:
        if self.group_folds is None:
            return Folds(fold_of(self.numbers, seed), self.weights, dealt=True)
        return Folds(self.group_folds, self.weights, dealt=False)

    def gram(
        self, design: Design, z: Floats, precision: Floats | None, state: Filter | None = None
    ) -> Gram:
        """Products of [X 1 z], with each row weighted by its repeats and precision.

        Under drift, the rows are in time order, and follow those that left the filter at `state`.
        """
        if design.drift:
            weights = self.repeats if precision is None else self.repeats * precision
            return dense.gram(design, self.x, z, weights, float(self.repeats.sum()), state)
        bases = [*design.strips(self.x), strips.DenseStrips(z)]
        worth = len(self) * len(bases) ** 2 >= _WORTH_SHARING
        shares = np.array_split(np.arange(len(self)), min(n_threads(), 4) if worth else 1)
        if design.groups:
            return self._grouped(design, z, 1.0 if precision is None else precision, shares)
        if worth and not is_pooled() and not any(basis.diagonal for basis in bases):
            return self._reusing(design, bases, precision, shares).reduced(design.reduce)
        parts = ((rows, self.repeats[rows]) for rows in shares)
        return self.grams(bases, precision, parts).total().reduced(design.reduce)

    @cached_property
    def _last(self) -> list[tuple[Design, Floats, Floats]]:
        """The design, the weights and the products of slots, from the last call of `gram`."""
        return []

    def _reusing(
        self, design: Design, bases: list[strips.Strips], precision: Any, shares: list[Ints]
    ) -> Gram:
        """A new θ, or one more pair, leaves the products among the other terms as they were."""
        weights = self.repeats * (1.0 if precision is None else precision)
        even, known = bool(np.all(weights == 1)), dict[int, slice]()
        for old, before, _ in self._last:
            had = (
                dict(zip(old.terms, old.slots, strict=True))
                if np.array_equal(before, weights)
                else {}
            )
            known = {k: had[term] for k, term in enumerate(design.terms) if term in had}

        def summed(rows: Ints) -> Floats:
            return strips.extended(bases, None if even else weights[rows], rows, known)

        total = reduce(iadd, in_order(summed, shares))
        if known:
            now, then = np.r_[*(design.slots[k] for k in known)], np.r_[*known.values()]
            total[np.ix_(now, now)] = self._last[0][2][np.ix_(then, then)]
        self._last[:] = [(design, weights, total)] * (len(total) <= _MOST_KEPT)
        return Gram(Arrowhead.of(total), float(self.repeats.sum()))

    def _grouped(self, design: Design, z: Floats, precision: Any, shares: list[Ints]) -> Gram:
        """With each group's own sums, as `Mixed` takes them."""
        assert design.groups is not None
        codes, within = design.groups.codes(self.x), design.groups.within(self.x)
        weights = dense.alone_weighted(design, codes, within, self.repeats * precision)
        bases = [*design.strips(self.x), strips.DenseStrips(z)]
        total = sum(in_order(lambda rows: strips.products(bases, weights[rows], rows), shares))
        bases[-1] = strips.DenseStrips(np.column_stack([z, within]))
        own = strips.by_level(bases, codes, design.groups.n_groups, weights[:, None] * within)
        matrix = design.reduce(Arrowhead.of(np.asarray(total)))
        return Gram(matrix, float(self.repeats.sum()), design.to_features(own))

    def grams(
        self,
        bases: list[strips.Strips],
        precision: Floats | None,
        parts: Iterable[tuple[Ints, Floats]],
    ) -> Folded:
        """Products of the bases' slots in each part, which is given as rows and their repeats."""

        def summed(part: tuple[Ints, Floats]) -> Gram:
            rows, repeats = part
            weights = repeats if precision is None else repeats * precision[rows]
            even = precision is None and self.weights is None
            return Gram(strips.arrowhead(bases, None if even else weights, rows), repeats.sum())

        return Folded(tuple(in_order(summed, parts)))


Fault = tuple[Bools, str, str]  # the rows whose target a family cannot take, why, and the remedy
Faults = Callable[[Rows], Iterable[Fault]]


@dataclass(frozen=True)
class Encoder:
    """Turns a chunk into Rows. `group_folds` holds the groups that the sample met."""

    target: Variable
    variables: tuple[Variable, ...]
    weights: str | None = None
    groups: str | None = None
    group_folds: Mapping[Label, int] | None = None
    divisor: float = 1.0  # of every weight, where rows are copies of each other
    index: Index = field(default_factory=Index)
    observation: Observation = field(default_factory=Observation)
    faults: Faults | None = None

    def check(self, chunk: Chunk, rows: Rows) -> None:
        for bad, fault, remedy in self.faults(rows) if self.faults else ():
            refuse(chunk, bad, f"The target {self.target.name!r} {fault}", remedy)

    def __call__(self, chunk: Chunk) -> Rows:
        target, y = self.target, self.target.encode(chunk[self.target.name])
        if target.labels:
            fault = f"The target {target.name!r} is none of its classes ({listed(target.labels)})"
            refuse(chunk, target.unknown(y), fault, "Correct it, or fit with another `family`.")
        x = {v.name: v.encode(chunk[v.name]) for v in self.variables} | self.index.encode(chunk)
        x |= self.observation.encode(chunk)
        rows = Rows(chunk.rows, x, y, None if self.weights is None else chunk[self.weights].values)
        self.check(chunk, rows)
        if self.divisor != 1:
            rows = replace(rows, weights=rows.repeats / self.divisor)
        if self.groups is None or self.group_folds is None:
            return rows
        known, groups = self.group_folds, chunk[self.groups].as_kind("level", self.groups)
        folds = (known[k] if k in known else _hashed(k) for k in groups.labels)
        return replace(rows, group_folds=groups.recode(folds, known[None]).astype(np.int64))


def _hashed(label: Label) -> int:
    return zlib.crc32(str(label).encode(errors="replace")) % N_FOLDS
