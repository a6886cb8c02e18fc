"""A design: terms side by side, and the groups and drift that tie its rows together."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import accumulate, pairwise

import numpy as np

from unbend.arrays import Encoded, Floats, Ints
from unbend.bases.arrowhead import Arrowhead, diagonal_span
from unbend.moments.strips import Strips, add_forms
from unbend.tables.variable import Variable
from unbend.terms.drift import Drift
from unbend.terms.group import GroupTerm
from unbend.terms.term import Term

Map = Callable[[Floats], Floats]  # a matrix, as what it does to the columns of another


@dataclass(frozen=True)
class Design:
    terms: tuple[Term, ...] = ()
    groups: GroupTerm | None = None
    drift: Drift | None = None

    @property
    def independent(self) -> bool:
        """Whether the rows' errors are, once the terms are known."""
        return self.groups is None and self.drift is None

    def with_variables(self, variables: Mapping[str, Variable]) -> "Design":
        groups = self.groups and self.groups.with_variables(variables)
        return Design(
            tuple(term.with_variables(variables) for term in self.terms), groups, self.drift
        )

    def having(self, terms: Iterable[Term]) -> "Design":
        return replace(self, terms=tuple(terms))

    @cached_property
    def features(self) -> list[slice]:
        """Where each term's features stand among all."""
        return _slices(sum(term.blocks) for term in self.terms)

    @cached_property
    def blocks(self) -> Ints:
        return np.array([size for term in self.terms for size in term.blocks], np.int64)

    @cached_property
    def eliminated(self) -> slice:
        """The features of the largest diagonal term, which are an arrowhead's diagonal block."""
        sizes = [sum(term.blocks) for term in self.terms]
        return diagonal_span(sizes, [term.diagonal and self.independent for term in self.terms])

    @cached_property
    def slots(self) -> list[slice]:
        return _slices(len(term.features) for term in self.terms)

    @property
    def n_features(self) -> int:
        return int(self.blocks.sum())

    @property
    def pairs(self) -> list[tuple[str, ...]]:
        return [term.columns for term in self.terms if len(term.columns) == 2]

    def strips(self, x: Encoded) -> list[Strips]:
        return [term.strips(x) for term in self.terms]

    def matrix(self, x: Encoded, width: int, centre: Floats | None = None) -> Floats:
        """X itself, and zeros to make up the width. A value never met has the features `centre`."""
        out = np.zeros((len(next(iter(x.values()))), width))
        if centre is not None:
            out[:, : len(centre)] = centre
        for term, own in zip(self.terms, self.features, strict=True):
            features = np.eye(len(term.features)) if term.diagonal else term.features
            features = features if centre is None else features - np.outer(term.unit, centre[own])
            add_forms(term.strips(x), features, own.start, out)
        return out

    def reduce(self, products: Arrowhead) -> Arrowhead:
        """Products of slots into products of features. Rows past the design's pass through."""
        maps: list[Map] = [term.to_features for term in self.terms]
        return mapped(products, maps, self.slots, self.features)

    def to_features(self, sums: Floats) -> Floats:
        """The same for sums of slots, along the last axis."""
        flat, n_slots = sums.reshape(-1, sums.shape[-1]), sum(len(t.features) for t in self.terms)
        out = np.empty((len(flat), self.n_features + flat.shape[1] - n_slots))
        for term, slots, own in zip(self.terms, self.slots, self.features, strict=True):
            out[:, own] = flat[:, slots] if term.diagonal else flat[:, slots] @ term.features
        out[:, self.n_features :] = flat[:, n_slots:]
        return out.reshape(*sums.shape[:-1], -1)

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


def block_product(maps: Sequence[Map], spans: Sequence[slice], array: Floats) -> Floats:
    """Each map on its own run of the array's rows, which follow each other. The rest stay."""
    *parts, rest = np.split(array, np.cumsum([span.stop - span.start for span in spans], dtype=int))
    return np.concatenate([*(each(part) for each, part in zip(maps, parts, strict=True)), rest])


def mapped(matrix: Arrowhead, maps: list[Map], spans: list[slice], onto: list[slice]) -> Arrowhead:
    """Each map on both sides, from its span `onto` another. The diagonal block is only moved."""
    outside = [k for k, span in enumerate(spans) if span != matrix.span]
    product = partial(block_product, [maps[k] for k in outside], [spans[k] for k in outside])
    dense = product(product(matrix.dense).T)
    if len(outside) == len(spans):
        return Arrowhead.of(dense)
    start = onto[spans.index(matrix.span)].start
    return Arrowhead(dense, product(matrix.cross.T).T, matrix.diagonal, start)


def _slices(sizes: Iterable[int]) -> list[slice]:
    return [slice(*ends) for ends in pairwise(accumulate(sizes, initial=0))]
