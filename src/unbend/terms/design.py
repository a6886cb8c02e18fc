"""A design: the terms of one linear predictor, side by side."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import accumulate, pairwise

import numpy as np
from scipy.linalg import block_diag

from unbend.arrays import Bools, Encoded, Floats, Ints
from unbend.bases.arrowhead import Arrowhead, diagonal_span
from unbend.moments.strips import Strips, add_forms
from unbend.tables.calendar import trend_of
from unbend.tables.variable import Variable
from unbend.terms.drift import DriftTerm
from unbend.terms.group import GroupTerm
from unbend.terms.term import Term

Map = Callable[[Floats], Floats]  # a matrix, as what it does to the columns of another


@dataclass(frozen=True)
class Design:
    """The random terms come last. The others are `fixed`, and they alone have features."""

    terms: tuple[Term, ...] = ()

    @cached_property
    def fixed(self) -> tuple[Term, ...]:
        return tuple(term for term in self.terms if not term.random)

    @property
    def independent(self) -> bool:
        """Whether the rows' errors are independent, once the fixed terms are known."""
        return len(self.fixed) == len(self.terms)

    @cached_property
    def groups(self) -> GroupTerm | None:
        return next((term for term in self.terms if isinstance(term, GroupTerm)), None)

    @cached_property
    def drift(self) -> DriftTerm | None:
        return next((term for term in self.terms if isinstance(term, DriftTerm)), None)

    @property
    def has_trend(self) -> bool:
        """Whether its drift has a slope, or goes about a line in time."""
        if self.drift is None:
            return False
        line = trend_of(self.drift.variables[0]).name
        return bool(self.drift.process.slope) or any(term.name == line for term in self.fixed)

    def with_terms(self, *terms: Term | None) -> "Design":
        """Return the design with these terms, each in place of any that has its name."""
        by_name = {term.name: term for term in (*self.terms, *terms) if term}
        return Design(tuple(sorted(by_name.values(), key=lambda term: term.random)))

    def without(self, terms: Iterable[Term | None]) -> "Design":
        dropped = {*terms}
        return Design(tuple(term for term in self.terms if term not in dropped))

    def with_variables(self, variables: Mapping[str, Variable]) -> "Design":
        return Design(tuple(term.with_variables(variables) for term in self.terms))

    @cached_property
    def features(self) -> list[slice]:
        """Where each term's features stand among all."""
        return _slices(sum(term.blocks) for term in self.fixed)

    @cached_property
    def blocks(self) -> Ints:
        return np.array([size for term in self.fixed for size in term.blocks], np.int64)

    @cached_property
    def drawn(self) -> Bools:
        """Whether each block's effects are drawn from a population."""
        return np.array([term.drawn for term in self.fixed for _ in term.blocks], bool)

    @cached_property
    def eliminated(self) -> slice:
        """The features of the largest diagonal term, which are an arrowhead's diagonal block."""
        sizes = [sum(term.blocks) for term in self.fixed]
        return diagonal_span(sizes, [term.diagonal and self.independent for term in self.fixed])

    @cached_property
    def slots(self) -> list[slice]:
        return _slices(len(term.features) for term in self.fixed)

    @property
    def n_features(self) -> int:
        return int(self.blocks.sum())

    @property
    def pairs(self) -> list[tuple[str, ...]]:
        return [term.columns for term in self.fixed if len(term.columns) == 2]

    def strips(self, x: Encoded) -> list[Strips]:
        return [term.strips(x) for term in self.fixed]

    def matrix(self, x: Encoded, width: int, centre: Floats | None = None) -> Floats:
        """Return X, padded with zeros to this width. A value never met gets `centre`."""
        out = np.zeros((len(next(iter(x.values()))), width))
        if centre is not None:
            out[:, : len(centre)] = centre
        for term, span in zip(self.fixed, self.features, strict=True):
            if term.drawn:  # its centre is 0, and its identity would be large
                term.strips(x).write(out[:, span])
                continue
            features = np.eye(len(term.features)) if term.diagonal else term.features
            features = features if centre is None else features - np.outer(term.unit, centre[span])
            add_forms(term.strips(x), features, span.start, out)
        return out

    def reduce(self, products: Arrowhead) -> Arrowhead:
        """Turn products of slots into products of features. Any further rows pass through."""
        maps: list[Map] = [term.to_features for term in self.fixed]
        return mapped(products, maps, self.slots, self.features)

    def to_features(self, sums: Floats) -> Floats:
        """Turn sums of slots into sums of features, along the last axis."""
        flat, n_slots = sums.reshape(-1, sums.shape[-1]), sum(len(t.features) for t in self.fixed)
        out = np.empty((len(flat), self.n_features + flat.shape[1] - n_slots))
        for term, slots, span in zip(self.fixed, self.slots, self.features, strict=True):
            out[:, span] = flat[:, slots] if term.diagonal else flat[:, slots] @ term.features
        out[:, self.n_features :] = flat[:, n_slots:]
        return out.reshape(*sums.shape[:-1], -1)

    def constraints(self) -> Floats:
        """Return the rows A for which the coefficients must satisfy A w ≥ 0."""
        return np.asarray(block_diag(np.zeros((0, 0)), *(t.constraints() for t in self.fixed)))

    def carried(self, old: "Design", values: Floats, fill: float, by_block: bool = False) -> Floats:
        """Rearrange the old design's values by feature or block, with `fill` for new ones."""
        if old.fixed == self.fixed:
            return values.copy()
        size = len if by_block else sum
        spans = _slices(size(term.blocks) for term in old.fixed)
        by_name = {term.name: values[span] for term, span in zip(old.fixed, spans, strict=True)}
        filled = (
            np.r_[by_name.get(term.name, []), np.full(n := size(term.blocks), fill)][:n]
            for term in self.fixed
        )
        return np.concatenate([np.zeros(0), *filled])


def block_product(maps: Sequence[Map], spans: Sequence[slice], array: Floats) -> Floats:
    """Apply each map to its span of the array's rows. The rows after the last span stay."""
    *parts, rest = np.split(array, np.cumsum([span.stop - span.start for span in spans], dtype=int))
    return np.concatenate([*(apply(part) for apply, part in zip(maps, parts, strict=True)), rest])


def mapped(matrix: Arrowhead, maps: list[Map], spans: list[slice], onto: list[slice]) -> Arrowhead:
    """Apply the maps to both sides of a matrix. Its diagonal block is only moved."""
    outside = [k for k, span in enumerate(spans) if span != matrix.span]
    product = partial(block_product, [maps[k] for k in outside], [spans[k] for k in outside])
    dense = product(product(matrix.dense).T)
    if len(outside) == len(spans):
        return Arrowhead.of(dense)
    start = onto[spans.index(matrix.span)].start
    return Arrowhead(dense, product(matrix.cross.T).T, matrix.diagonal, start)


def _slices(sizes: Iterable[int]) -> list[slice]:
    return [slice(*ends) for ends in pairwise(accumulate(sizes, initial=0))]
