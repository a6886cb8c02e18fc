"""The additive regression of θ(y), kept as moments so that it can go on learning."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from unbend.arrays import Floats
from unbend.bases.design import Design
from unbend.models.additive.predictor import Predictor
from unbend.models.shapes.rows import Encoder, dense
from unbend.models.shapes.surface import Surface, Usage
from unbend.moments.gram import Gram
from unbend.solve.ridge import Centred, Ridge
from unbend.tables.table import Chunk


def centred(gram: Gram, design: Design) -> Centred:
    """For a Gram whose response columns are dense, with the constant first."""
    return Centred.of(gram.matrix, gram.count, np.eye(len(gram.matrix) - design.n_features))


def moments(encode: Encoder, design: Design, predictor: Predictor, chunk: Chunk) -> Gram:
    rows = encode(chunk)
    return rows.gram(design, dense(predictor.response(rows.y) - predictor.origin))


@dataclass(frozen=True)
class Regression:
    gram: Gram
    usage: Usage
    precision: Floats  # one for each block
    surface: Surface

    @classmethod
    def solve(cls, design: Design, gram: Gram, usage: Usage, precision: Floats) -> Self:
        ridge = Ridge(centred(gram, design), np.repeat(precision, design.blocks))
        return cls(
            gram, usage, precision, Surface.of(design, ridge, np.ones(1), usage, banded=True)
        )

    def adding(self, design: Design, gram: Gram, usage: Usage) -> Self:
        """With more rows. Their design may have new features at the end of each term."""
        old = self.surface.design
        kept = np.r_[
            *(
                new.start + np.arange(f.stop - f.start)
                for f, new in zip(old.features, design.features, strict=True)
            )
        ]
        every = np.r_[kept, design.n_features + np.arange(2)]
        matrix, sums = np.zeros_like(gram.matrix), np.zeros_like(usage.sums)
        matrix[np.ix_(every, every)], sums[kept] = self.gram.matrix, self.usage.sums
        squares = tuple(
            np.pad(square, (0, len(new) - len(square)))
            for square, new in zip(self.usage.squares, usage.squares, strict=True)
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
        return self.solve(
            design,
            Gram(matrix, self.gram.count).merge(gram),
            Usage(self.usage.count, sums, squares).merge(usage),
            np.array(precision),
        )
