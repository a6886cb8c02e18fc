"""Chunks of a table as the encoded rows that the driver fits."""

import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from unbend.arrays import Bools, Encoded, Floats, Ints
from unbend.columns.labels import Label
from unbend.columns.table import Chunk
from unbend.errors import listed
from unbend.moments.folds import N_FOLDS, Folds, fold_of
from unbend.tables.index import Index
from unbend.tables.observation import Observation
from unbend.tables.source import refuse
from unbend.tables.variable import Variable


@dataclass(frozen=True)
class Rows:
    numbers: Ints  # in the table, or negative for stand-ins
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

    @property
    def are_real(self) -> bool:
        return bool(np.all(self.numbers >= 0))

    def mean(self, values: Any) -> float:
        return float(np.average(values, weights=self.weights))

    @cached_property
    def feature_sums(self) -> WeakKeyDictionary[Any, Any]:
        """Each term's own sums on these rows, which every step of a fit would find again."""
        return WeakKeyDictionary()

    def take(self, which: Any, weights: Floats | None = None) -> "Rows":
        """Return some of the rows, with other weights if those are given."""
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
        x = {name: np.concatenate([rows.x[name] for rows in parts]) for name in parts[0].x}
        columns = zip(*((rows.numbers, rows.y, rows.repeats) for rows in parts), strict=True)
        numbers, y, weights = map(np.concatenate, columns)
        return Rows(numbers, x, y, weights)

    def mixed(self, n_old: int, new: "Rows", n_new: int, most: int) -> "Rows":
        """Return a sample of all the rows, from this sample of the old ones and one of the new."""
        rng = np.random.default_rng(n_old)
        # Each is ranked as the first few of its own rows would be, in a shuffle of all of them.
        keys = [rng.random(len(rows)) * len(rows) / n for rows, n in [(self, n_old), (new, n_new)]]
        return Rows.stack([self, new]).take(np.sort(np.argsort(np.concatenate(keys))[:most]))

    def folds(self, seed: int) -> Folds:
        if self.group_folds is None:
            repeats = self.weights is None or not np.any(self.weights % 1)
            return Folds(fold_of(self.numbers, seed), self.weights, dealt=repeats)
        return Folds(self.group_folds, self.weights, dealt=False)

    @cached_property
    def last_products(self) -> list[Any]:
        """Room for the solver to keep these rows' products, and to reuse them at its next step."""
        return []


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
    divisor: float = 1.0  # of every weight: where they are relative, or rows are copies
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
