"""A regression on the sample, while its terms are still being chosen."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from unbend.arrays import Floats
from unbend.bases.design import Component, Design
from unbend.models.shapes.rows import Rows, dense
from unbend.models.shapes.surface import Surface
from unbend.moments.gram import Gram
from unbend.passes.threads import in_order
from unbend.solve import evidence
from unbend.solve.ridge import Centred

ROUGH = 0.3  # in log evidence: tuning that is close enough to choose terms by
_MANY = 4096  # rows


def centred(gram: Gram, design: Design) -> Centred:
    """For a Gram whose response columns are dense, with the constant first."""
    return Centred.of(gram.matrix, gram.count, np.eye(len(gram.matrix) - design.n_features))


@dataclass(frozen=True)
class Draft:
    """z on the design. `weights` is each row's precision, or None where all are alike."""

    rows: Rows
    design: Design
    z: Floats
    weights: Floats | None
    gram: Gram
    tuned: evidence.Tuned

    @classmethod
    def of(
        cls,
        rows: Rows,
        design: Design,
        z: Floats,
        weights: Floats | None = None,
        start: Floats | None = None,
        tolerance: float = ROUGH,
    ) -> Self:
        gram = rows.gram(design, dense(z), weights)
        tuned = evidence.tune(
            centred(gram, design), design.blocks, start=start, tolerance=tolerance
        )
        return cls(rows, design, z, weights, gram, tuned)

    @cached_property
    def surface(self) -> Surface:
        return Surface.of(self.design, self.tuned.ridge, np.ones(1))

    @cached_property
    def fitted(self) -> Floats:
        return self.surface.value(self.rows.x)

    @cached_property
    def squares(self) -> Floats:
        """Squared residuals, each over 1 - leverage, so that a close fit does not flatter them."""
        mean = self.tuned.ridge.edf / self.gram.count
        if len(self.z) > _MANY and mean < 0.05:
            return np.asarray((self.z - self.fitted) ** 2 / (1 - mean))
        pieces = (self.rows.take(slice(k, k + _MANY)).x for k in range(0, len(self.z), _MANY))
        variance = np.concatenate([v for _, v in in_order(self.surface.value_and_variance, pieces)])
        leverage = variance / self.surface.noise * (1 if self.weights is None else self.weights)
        leverage *= 1 if self.rows.copies is None else self.rows.copies
        return np.asarray((self.z - self.fitted) ** 2 / (1 - leverage.clip(max=0.95)))

    def start(self, design: Design) -> Floats:
        """These precisions for another design's blocks, with NaN for the terms that are new."""
        names = [part.columns for part in self.design.components]
        known = dict(zip(names, self.design.block_spans, strict=True))
        precision = np.full(len(design.blocks), np.nan)
        for part, span in zip(design.components, design.block_spans, strict=True):
            if part.columns in known and len(
                old := self.tuned.precision[known[part.columns]]
            ) == len(part.blocks):
                precision[span] = old
        return precision

    def worth(self, j: int) -> float:
        """The log evidence that term j adds."""
        return evidence.worth(self.tuned, self.design.features[j])

    def keeping(self, parts: Sequence[Component]) -> Self:
        """With only these of its terms. The rows are not read again."""
        design, names = Design(tuple(parts)), {part.columns for part in parts}
        sizes = [f.stop - f.start for f in self.design.features]
        kept = np.repeat([*(p.columns in names for p in self.design.components), True], [*sizes, 2])
        gram = Gram(self.gram.matrix[np.ix_(kept, kept)], self.gram.count)
        data, start = centred(gram, design), self.start(design)
        tuned = evidence.tune(data, design.blocks, start=start, tolerance=ROUGH)
        return type(self)(self.rows, design, self.z, self.weights, gram, tuned)

    def without_each_fold(self, seed: int, retune: bool = False) -> Iterator[Surface]:
        """The fit to the other four folds, for each fold. `retune` chooses its smoothness too."""
        folds = self.rows.folded(self.design, dense(self.z), seed, self.weights)
        folds = folds.reduced(self.design)

        def without(fold: int) -> Surface:
            rest = centred(folds.without(fold), self.design)
            if retune:
                tuned = evidence.tune(rest, self.design.blocks, tolerance=0.05)
            else:
                tuned = evidence.at(rest, self.design.blocks, self.tuned.precision)
            return Surface.of(self.design, tuned.ridge, np.ones(1))

        return in_order(without, range(len(folds.folds)))
