"""The additive regression of θ(y), kept as moments so that it can go on learning."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from unbend.arrays import Floats
from unbend.bases.design import Design
from unbend.models.additive.draft import centred
from unbend.models.additive.predictor import Predictor
from unbend.models.shapes.rows import Encoder, Rows, dense
from unbend.models.shapes.surface import Surface, Usage
from unbend.moments.gram import Gram
from unbend.solve.ridge import Ridge
from unbend.tables.table import Chunk


@dataclass(frozen=True)
class Sums:
    """What a regression keeps of its rows. It merges."""

    gram: Gram
    usage: Usage

    @classmethod
    def of(cls, design: Design, gram: Gram, rows: Rows, weighted: bool) -> Self:
        return cls(
            gram,
            Usage.of_rows(design, rows) if weighted else Usage.of(design, centred(gram, design)),
        )

    def merge(self, other: Self) -> Self:
        return type(self)(self.gram.merge(other.gram), self.usage.merge(other.usage))


def sums(
    encode: Encoder, design: Design, predictor: Predictor, pilot: Surface, chunk: Chunk
) -> Sums:
    """A chunk's sums, with its rows weighted by what the `pilot` fit expects of them."""
    rows = encode(chunk)
    z = predictor.response(rows.y) - predictor.origin
    weights = predictor.weights(pilot, rows, z)
    weighted = weights is not None and bool(np.any(weights != 1))
    return Sums.of(design, rows.gram(design, dense(z), weights), rows, weighted)


@dataclass(frozen=True)
class Regression:
    sums: Sums
    precision: Floats  # one for each block
    surface: Surface

    @classmethod
    def solve(cls, design: Design, sums: Sums, precision: Floats, tails: float | None) -> Self:
        ridge = Ridge(centred(sums.gram, design), np.repeat(precision, design.blocks))
        surface = Surface.of(design, ridge, np.ones(1), sums.usage, banded=True)
        # Under Student's t a row tells less than its weight says: (dof + 1) / (dof + 3) of it.
        return cls(sums, precision, surface.widened(1 + 2 / (1 + (tails or np.inf))))

    def adding(self, design: Design, more: Sums, tails: float | None) -> Self:
        """With more rows. Their design may have new features at the end of each term."""
        gram, usage, had_gram, had_usage = more.gram, more.usage, self.sums.gram, self.sums.usage
        old = self.surface.design
        kept = np.r_[
            *(
                new.start + np.arange(f.stop - f.start)
                for f, new in zip(old.features, design.features, strict=True)
            )
        ]
        every = np.r_[kept, design.n_features + np.arange(2)]
        matrix, sums = np.zeros_like(gram.matrix), np.zeros_like(usage.sums)
        matrix[np.ix_(every, every)], sums[kept] = had_gram.matrix, had_usage.sums
        squares = tuple(
            np.pad(square, (0, len(new) - len(square)))
            for square, new in zip(had_usage.squares, usage.squares, strict=True)
        )
        # A first missing value gets a block of its own, free to be as large as the term.
        precision: list[float] = []
        had = iter(self.precision)
        for part, grown, size in zip(
            old.components, design.components, self.surface.variances, strict=True
        ):
            precision += [next(had) for _ in part.blocks]
            precision += [1 / (1 + size / self.surface.noise)] * (
                len(grown.blocks) - len(part.blocks)
            )
        before = Sums(Gram(matrix, had_gram.count), Usage(had_usage.count, sums, squares))
        return self.solve(design, before.merge(more), np.array(precision), tails)
