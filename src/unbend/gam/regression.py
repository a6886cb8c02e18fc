"""One step of IRLS: penalised weighted least squares, with smoothness by the evidence (REML)."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import NamedTuple, Self

import numpy as np

from unbend.arrays import Floats
from unbend.bases.arrowhead import Arrowhead
from unbend.gam.posterior import FeatureSums, LinearPredictor
from unbend.gam.rows import Rows
from unbend.moments.gram import Gram
from unbend.moments.strips import DenseStrips
from unbend.passes.threads import in_order
from unbend.solve import evidence
from unbend.solve.ridge import Centred
from unbend.terms.design import Design
from unbend.terms.term import Term

ROUGH = 0.3  # in log evidence: tuning that is close enough to choose terms by
_MANY = 4096  # rows, among which a mean leverage under 5% can stand for each row's own


@dataclass(frozen=True)
class Working:
    """The working response z of some rows, and its weights, which are None where all are 1."""

    rows: Rows
    z: Floats
    weights: Floats | None = None
    deviance: float = np.nan  # at the η that gave z; NaN where a step cannot overshoot

    @property
    def precision(self) -> Floats:
        return np.ones(len(self.z)) if self.weights is None else self.weights


@dataclass(frozen=True)
class Sums:
    """All that a regression needs of its rows: the products of [X 1 z]. It merges."""

    gram: Gram
    features: FeatureSums
    deviance: float = np.nan

    @classmethod
    def of(cls, design: Design, working: Working) -> Self:
        gram = working.rows.gram(design, working.z, working.weights)
        if working.weights is None:
            return cls(gram, FeatureSums.of(design, centred(gram, design)), working.deviance)
        return cls(gram, FeatureSums.of_rows(design, working.rows), working.deviance)

    def merge(self, other: Self) -> Self:
        gram, features = self.gram.merge(other.gram), self.features.merge(other.features)
        return type(self)(gram, features, self.deviance + other.deviance)

    def times(self, factor: float) -> Self:
        """As if every row were repeated so many times."""
        gram, own = Gram(factor * self.gram.matrix, factor * self.gram.count), self.features
        squares = tuple(factor * square for square in own.squares)
        return type(self)(gram, FeatureSums(factor * own.count, factor * own.sums, squares))

    def carried(self, old: Design, design: Design) -> Self:
        """For a design with fewer terms, or with new features that none of these rows used."""
        places = design.carried(old, np.arange(float(old.n_features)), -1).astype(np.int64)
        every = np.r_[places, old.n_features + np.arange(2)]
        matrix = self.gram.matrix.take(every, design.eliminated)
        had = dict(zip((term.columns for term in old.terms), self.features.squares, strict=True))

        def grown(term: Term) -> Arrowhead:
            square, own = had[term.columns], np.arange(sum(term.blocks))
            return square.take(np.where(own < len(square), own, -1), Design((term,)).eliminated)

        squares = tuple(map(grown, design.terms))
        features = FeatureSums(self.features.count, np.r_[self.features.sums, 0][places], squares)
        return type(self)(Gram(matrix, self.gram.count), features)


class Learned(NamedTuple):
    """What a model keeps of a regression, so that it can go on learning at the same smoothness."""

    sums: Sums
    precision: Floats  # of each block


@dataclass(frozen=True)
class Scale:
    """What a likelihood knows of the sizes in its regression."""

    # None to estimate the variance of z at weight 1. Where the weights are exact, it is instead
    # the variance of a latent noise on the scale of η, which the importances are set against.
    dispersion: float | None = None
    largest_effect: float = np.inf  # the most that a block's prior sd may be, on a typical row


@dataclass(frozen=True)
class Regression:
    """The solution for some sums. It has their `working` rows if those are in memory."""

    design: Design
    sums: Sums
    scale: Scale
    tuned: evidence.Tuned
    working: Working | None = None

    @classmethod
    def of(
        cls,
        design: Design,
        sums: Sums,
        scale: Scale,
        start: Floats | None = None,
        tolerance: float | None = ROUGH,
        working: Working | None = None,
    ) -> Self:
        """With the precisions tuned from `start` to this tolerance, or held there if it is None."""
        data = centred(sums.gram, design)
        respond = evidence.known_noise if scale.dispersion else evidence.one_response
        if tolerance is None and start is not None:
            return cls(design, sums, scale, evidence.at(data, design.blocks, start, respond))
        floor: Floats | float = 0.0
        if scale.largest_effect < np.inf:
            floor = np.concatenate([term.block_variances() for term in design.terms])
            floor = floor / scale.largest_effect**2
        tuned = evidence.tune(data, design.blocks, respond, start, tolerance or ROUGH, floor)
        return cls(design, sums, scale, tuned, working)

    @classmethod
    def on(cls, design: Design, working: Working, start: Floats | None = None) -> Self:
        """For rows in memory, and a dispersion to estimate."""
        return cls.of(design, Sums.of(design, working), Scale(), start, working=working)

    @cached_property
    def eta(self) -> LinearPredictor:
        return self.posterior()

    def posterior(self, banded: bool = False) -> LinearPredictor:
        """Only one that users will see need be `banded`."""
        ridge, known = self.tuned.ridge, self.scale.dispersion
        wide = evidence.cautious(ridge, self.design.blocks) if banded else None
        return LinearPredictor.of(self.design, ridge, np.ones(1), self.sums.features, known, wide)

    @property
    def sample(self) -> Working:
        assert self.working is not None
        return self.working

    @cached_property
    def fitted(self) -> Floats:
        return self.eta(self.sample.rows.x)

    @cached_property
    def squares(self) -> Floats:
        """Squared residuals, each over 1 - leverage, so that a close fit does not flatter them."""
        rows, leverage = self.sample.rows, self.tuned.ridge.edf / self.sums.gram.count
        if len(rows) <= _MANY or leverage >= 0.05:
            pieces = (rows.take(slice(k, k + _MANY)).x for k in range(0, len(rows), _MANY))
            variance = np.hstack([*in_order(self.eta.moments, pieces)])[1] / self.eta.dispersion
            copies = 1 if rows.copies is None else rows.copies
            leverage = variance * self.sample.precision * copies
        return np.asarray((self.sample.z - self.fitted) ** 2 / (1 - np.minimum(leverage, 0.95)))

    def start(self, design: Design) -> Floats:
        """These precisions for another design's blocks, with NaN for those that are new."""
        return design.carried(self.design, self.tuned.precision, np.nan, by_block=True)

    def worth(self, j: int) -> float:
        """The log evidence that term j adds to the others."""
        return evidence.worth(self.tuned, self.design.features[j])

    def keeping(self, kept: Iterable[bool]) -> Self:
        """With only the terms that are marked. The rows are not read again."""
        design = Design(tuple(compress(self.design.terms, kept)))
        sums = self.sums.carried(self.design, design)
        return self.of(design, sums, self.scale, self.start(design), working=self.working)

    def without_each_fold(self, seed: int, retune: bool) -> Iterator[LinearPredictor]:
        """The fit to the other four folds, for each fold. `retune` chooses its smoothness too."""
        design, rows = self.design, self.sample.rows
        bases = [*design.strips(rows.x), DenseStrips(self.sample.z)]
        folds = rows.grams(bases, self.sample.weights, rows.folds(seed)).reduced(design.reduce)

        def without(fold: int) -> LinearPredictor:
            gram = folds.without(fold)
            sums = Sums(gram, FeatureSums.of(design, centred(gram, design)))
            start, tolerance = (None, 0.05) if retune else (self.tuned.precision, None)
            found = self.of(design, sums, self.scale, start, tolerance)
            precision = evidence.without_unused(found.tuned, design.blocks)
            if np.any(precision != found.tuned.precision):
                found = self.of(design, sums, self.scale, precision, None)
            return found.eta

        return in_order(without, range(len(folds.folds)))


def centred(gram: Gram, design: Design) -> Centred:
    """For a Gram whose response columns are dense, with the constant first."""
    return Centred.of(gram.matrix, gram.count, np.eye(len(gram.matrix) - design.n_features))
