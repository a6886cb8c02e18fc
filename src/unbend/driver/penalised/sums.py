"""From rows to the sums that a penalised regression needs. Sums merge, so rows can stream."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce
from operator import iadd
from typing import Any, Self

import numpy as np

from unbend.arrays import Floats, Ints
from unbend.bases.arrowhead import Arrowhead
from unbend.driver.penalised import tiles
from unbend.driver.predictor import Working
from unbend.frames.rows import Rows
from unbend.moments import strips
from unbend.moments.gram import Folded, Gram
from unbend.moments.kalman import Filter
from unbend.passes.threads import in_order, is_pooled, n_threads
from unbend.solve.ridge import Centred
from unbend.terms.design import Design
from unbend.terms.term import Term

_MOST_KEPT = 3000  # slots, whose products take 72 MB
_WORTH_SHARING = 2e6  # rows times pairs of terms, from which threads gain


@dataclass(frozen=True)
class FeatureSums:
    """Each term's features and their products, summed over the rows by their repeats alone.

    They centre a term and give its variance, whatever weights the likelihood gave the rows.
    """

    count: float
    sums: Floats
    squares: tuple[Arrowhead, ...]  # each is all dense, or all diagonal

    @classmethod
    def of(cls, design: Design, data: Centred) -> Self:
        """Take them from a regression that weighted its rows by their repeats alone."""
        count, mean, squares = data.count, data.x_mean, []
        for term, f in zip(design.fixed, design.features, strict=True):
            if term.diagonal:
                square = data.squares[f] / data.mass + mean[f] ** 2
            else:
                square = data.shifted.block(f) / data.mass + np.outer(mean[f], mean[f])
            squares.append(Arrowhead.of(count * square))
        return cls(count, count * mean, tuple(squares))

    @classmethod
    def of_rows(cls, design: Design, rows: Rows) -> Self:
        known = rows.feature_sums
        for term in (term for term in design.fixed if term not in known):
            products = strips.arrowhead([term.strips(rows.x)], rows.weights)
            known[term] = term.to_features(products @ term.unit), Design((term,)).reduce(products)
        sums, squares = ([known[term][k] for term in design.fixed] for k in (0, 1))
        return cls(float(rows.repeats.sum()), np.concatenate([[], *sums]), tuple(squares))

    def merge(self, other: Self) -> Self:
        squares = tuple(a + b for a, b in zip(self.squares, other.squares, strict=True))
        return type(self)(self.count + other.count, self.sums + other.sums, squares)


@dataclass(frozen=True)
class Sums:
    """All that a regression needs of its rows: the weighted products of [X 1 z]."""

    gram: Gram
    features: FeatureSums
    deviance: float = np.nan

    @classmethod
    def of(
        cls, design: Design, working: Working, state: Filter | None = None, features: bool = True
    ) -> Self:
        products = gram(design, working.rows, working.z, working.weights, state)
        if not features:
            return cls(products, FeatureSums(0.0, np.zeros(0), ()), working.deviance)
        if working.weights is None and design.independent:
            unweighted = FeatureSums.of(design, centred(products, design))
            return cls(products, unweighted, working.deviance)
        return cls(products, FeatureSums.of_rows(design, working.rows), working.deviance)

    def merge(self, other: Self) -> Self:
        products, features = self.gram.merge(other.gram), self.features.merge(other.features)
        return type(self)(products, features, self.deviance + other.deviance)

    def times(self, factor: float) -> Self:
        """Return the sums as if every row were repeated so many times."""
        squares = tuple(factor * square for square in self.features.squares)
        features = FeatureSums(factor * self.features.count, factor * self.features.sums, squares)
        return type(self)(self.gram.times(factor), features)

    def carried(self, old: Design, design: Design) -> Self:
        """Rearrange them for a design with fewer terms, or with features that no row has used."""
        places = design.carried(old, np.arange(float(old.n_features)), -1).astype(np.int64)
        columns = np.r_[places, old.n_features + np.arange(2)]
        had = dict(zip((term.name for term in old.fixed), self.features.squares, strict=True))

        def grown(term: Term) -> Arrowhead:
            square, wanted = had[term.name], np.arange(sum(term.blocks))
            wanted = np.where(wanted < len(square), wanted, -1)
            return square.take(wanted, Design((term,)).eliminated)

        squares = tuple(map(grown, design.fixed))
        features = FeatureSums(self.features.count, np.r_[self.features.sums, 0][places], squares)
        matrix = self.gram.matrix.take(columns, design.eliminated)
        random = tiles.carried(self.gram, design, columns)
        return type(self)(Gram(matrix, self.gram.count, *random), features)


def centred(products: Gram, design: Design) -> Centred:
    """Return the regression's data, with the intercept and any groups integrated out.

    The columns after the design's must be dense, with the constant first.
    """
    if not design.independent:
        return tiles.centred(products, design)
    n_responses = len(products.matrix) - design.n_features
    return Centred.of(products.matrix, products.count, np.eye(n_responses))


def gram(
    design: Design, rows: Rows, z: Floats, precision: Floats | None, state: Filter | None = None
) -> Gram:
    """Return the products of [X 1 z], with each row weighted by its repeats and its precision.

    Under drift, the rows are in time order, and follow those that left the filter at `state`.
    """
    weights = rows.repeats if precision is None else rows.repeats * precision
    worth_sharing = len(rows) * (len(design.fixed) + 1) ** 2 >= _WORTH_SHARING
    shares = np.array_split(np.arange(len(rows)), min(n_threads(), 4) if worth_sharing else 1)
    if not design.independent:
        return tiles.gram(design, rows, z, weights, shares, state)
    bases = [*design.strips(rows.x), strips.DenseStrips(z)]
    if worth_sharing and not is_pooled() and not any(basis.diagonal for basis in bases):
        return _reusing(design, rows, bases, weights, shares).reduced(design.reduce)
    parts = ((share, rows.repeats[share]) for share in shares)
    return grams(rows, bases, precision, parts).total().reduced(design.reduce)


def grams(
    rows: Rows,
    bases: list[strips.Strips],
    precision: Floats | None,
    parts: Iterable[tuple[Ints, Floats]],
) -> Folded:
    """Return the products of the bases' slots in each part: some rows, and their repeats."""
    even = precision is None and rows.weights is None

    def summed(part: tuple[Ints, Floats]) -> Gram:
        which, repeats = part
        weights = repeats if precision is None else repeats * precision[which]
        return Gram(strips.arrowhead(bases, None if even else weights, which), repeats.sum())

    return Folded(tuple(in_order(summed, parts)))


def _reusing(
    design: Design, rows: Rows, bases: list[strips.Strips], weights: Floats, shares: list[Ints]
) -> Gram:
    """A new θ, or one more pair, leaves the products among the other terms as they were."""
    even, known = bool(np.all(weights == 1)), dict[int, slice]()
    last: Any = None
    for old, old_weights, products in rows.last_products:
        if np.array_equal(old_weights, weights):
            had, last = dict(zip(old.fixed, old.slots, strict=True)), products
            known = {k: had[term] for k, term in enumerate(design.fixed) if term in had}

    def summed(share: Ints) -> Floats:
        return strips.extended(bases, None if even else weights[share], share, known)

    total = reduce(iadd, in_order(summed, shares))
    if known:
        now, then = np.r_[*(design.slots[k] for k in known)], np.r_[*known.values()]
        total[np.ix_(now, now)] = last[np.ix_(then, then)]
    rows.last_products[:] = [(design, weights, total)] if len(total) <= _MOST_KEPT else []
    return Gram(Arrowhead.of(total), float(rows.repeats.sum()))
