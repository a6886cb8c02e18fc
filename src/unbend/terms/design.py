"""A design: terms side by side."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise

import numpy as np

from unbend.arrays import Encoded, Floats, Ints
from unbend.moments.strips import Strips
from unbend.terms.term import Term


@dataclass(frozen=True)
class Design:
    terms: tuple[Term, ...] = ()

    @cached_property
    def features(self) -> list[slice]:
        """Where each term's features stand among all."""
        return _slices(sum(term.blocks) for term in self.terms)

    @cached_property
    def blocks(self) -> Ints:
        return np.array([size for term in self.terms for size in term.blocks], np.int64)

    @property
    def n_features(self) -> int:
        return int(self.blocks.sum())

    @property
    def pairs(self) -> list[tuple[str, ...]]:
        return [term.columns for term in self.terms if len(term.columns) == 2]

    def strips(self, x: Encoded) -> list[Strips]:
        return [term.strips(x) for term in self.terms]

    def reduce(self, products: Floats) -> Floats:
        """Products of slots into products of features. Rows past the design's pass through."""
        maps = [term.features.T for term in self.terms]
        return block_product(maps, block_product(maps, products).T)

    def constraints(self) -> Floats:
        """Rows A such that the coefficients must satisfy A w ≥ 0."""
        rows = (
            np.pad(term.constraints(), [(0, 0), (own.start, self.n_features - own.stop)])
            for term, own in zip(self.terms, self.features, strict=True)
        )
        return np.vstack([np.zeros((0, self.n_features)), *rows])

    def carried(self, old: "Design", values: Floats, fill: float, by_block: bool = False) -> Floats:
        """A value for each of the old design's features or blocks, with `fill` for what is new."""
        size = len if by_block else sum
        spans = _slices(size(term.blocks) for term in old.terms)
        had = {term.columns: values[span] for term, span in zip(old.terms, spans, strict=True)}
        filled = (
            np.r_[had.get(term.columns, []), np.full(n := size(term.blocks), fill)][:n]
            for term in self.terms
        )
        return np.concatenate([np.zeros(0), *filled])


def block_product(blocks: list[Floats], array: Floats) -> Floats:
    """A block-diagonal matrix, continued by the identity, times `array`."""
    *parts, rest = np.split(array, np.cumsum([block.shape[1] for block in blocks], dtype=int))
    return np.concatenate([*map(np.matmul, blocks, parts), rest])


def _slices(sizes: Iterable[int]) -> list[slice]:
    return [slice(*ends) for ends in pairwise(accumulate(sizes, initial=0))]
