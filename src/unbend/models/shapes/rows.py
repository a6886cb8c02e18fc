"""Chunks of a table as the encoded rows that the engine sums."""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from unbend.arrays import Floats, Ints
from unbend.bases.design import Basis, Design
from unbend.bases.simple import Dense
from unbend.moments import strips
from unbend.moments.folds import N_FOLDS, Folds, fold_of
from unbend.moments.gram import Folded, Gram
from unbend.moments.strips import Inputs
from unbend.passes.threads import in_order, merged, n_threads
from unbend.tables.column import Label
from unbend.tables.schema import Schema
from unbend.tables.table import Chunk
from unbend.tables.variable import Variable

_WORTH_SHARING = 2e6  # rows times pairs of terms, from which threads gain

Response = tuple[Basis, Floats]  # a basis, and what it reads


@dataclass(frozen=True)
class Rows:
    numbers: Ints  # in the table
    x: Mapping[str, Floats]
    y: Floats
    weights: Floats | None
    group_folds: Ints | None = None
    copies: Floats | None = None  # the weight of each row with its exact copies, where it has any

    def __len__(self) -> int:
        return len(self.y)

    @property
    def repeats(self) -> Floats:
        return np.ones(len(self)) if self.weights is None else self.weights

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

    def folds(self, seed: int) -> Folds:
        if self.group_folds is None:
            return Folds(fold_of(self.numbers, seed), self.weights, dealt=True)
        return Folds(self.group_folds, self.weights, dealt=False)

    def gram(self, design: Design, response: Response, precision: Floats | None = None) -> Gram:
        """Products of the design's features and the response's slots."""
        inputs = [*design.read(self.x), response]
        worth = len(self) * len(inputs) ** 2 >= _WORTH_SHARING
        shares = np.array_split(np.arange(len(self)), min(n_threads(), 4) if worth else 1)
        work = ((rows, self.repeats[rows]) for rows in shares)
        return merged(in_order(partial(self._summed, inputs, precision), work)).reduced(design)

    def folded(
        self, design: Design, response: Response, seed: int, precision: Floats | None = None
    ) -> Folded:
        """The same for each fold, and not yet reduced from the design's slots."""
        task = partial(self._summed, [*design.read(self.x), response], precision)
        return Folded(tuple(in_order(task, self.folds(seed))))

    def _summed(self, inputs: Inputs, precision: Floats | None, part: tuple[Ints, Floats]) -> Gram:
        rows, weights = part
        scaled = weights if precision is None else weights * precision[rows]
        even = precision is None and self.weights is None
        return Gram(strips.products(inputs, None if even else scaled, rows), float(weights.sum()))


def dense(*columns: Floats) -> Response:
    """Response columns, after the constant 1."""
    matrix = np.column_stack([np.ones(len(columns[0])), *columns])
    return Dense(matrix.shape[1]), matrix


@dataclass(frozen=True)
class Encoder:
    """Turns a chunk into Rows. `group_folds` holds the groups that the sample met."""

    target: Variable
    variables: tuple[Variable, ...]
    weights: str | None = None
    groups: str | None = None
    group_folds: Mapping[Label, int] | None = None

    @classmethod
    def of(cls, schema: Schema, roles: Mapping[str, str]) -> "Encoder":
        """For new labelled rows, whose target may stand under another name."""
        return cls(
            replace(schema.target, name=roles["target"]), schema.variables, roles.get("weights")
        )

    def __call__(self, chunk: Chunk) -> Rows:
        rows = Rows(
            chunk.rows,
            {v.name: v.encode(chunk[v.name]) for v in self.variables},
            self.target.encode(chunk[self.target.name]),
            None if self.weights is None else chunk[self.weights].values,
        )
        if self.groups is None or self.group_folds is None:
            return rows
        known, groups = self.group_folds, chunk[self.groups].as_kind("level", self.groups)
        folds = (known[k] if k in known else _hashed(k) for k in groups.labels)
        return replace(rows, group_folds=groups.recode(folds, known[None]).astype(np.int64))


def _hashed(label: Label) -> int:
    return zlib.crc32(str(label).encode(errors="replace")) % N_FOLDS
