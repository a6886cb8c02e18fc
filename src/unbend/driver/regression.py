"""One step of IRLS: penalised weighted least squares, with smoothness by the evidence (REML)."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import NamedTuple, Self

import numpy as np

from unbend.arrays import Floats
from unbend.bases.arrowhead import Arrowhead
from unbend.driver.posterior import FeatureSums, Groups, LinearPredictor
from unbend.frames.rows import Rows
from unbend.moments.gram import Gram
from unbend.moments.kalman import Filter
from unbend.moments.strips import DenseStrips
from unbend.passes.threads import in_order, shared_blas
from unbend.solve import evidence, mixed
from unbend.solve.mixed import Mixed
from unbend.solve.ridge import Centred, Ridge
from unbend.terms.design import Design
from unbend.terms.term import Term

ROUGH = 0.3  # in log evidence: tuning that is close enough to choose terms by
_MOST_TURNS = 25  # between the smoothness and the groups' covariance: a backstop
_MOST_BETWEEN = 1e10  # D times a group's weight: past it, rounding hides what is constant in groups
_ROWS_A_PEAK = 10  # for each precision: with more, any start leads to about the same fit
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
    def of(
        cls, design: Design, working: Working, state: Filter | None = None, features: bool = True
    ) -> Self:
        gram = working.rows.gram(design, working.z, working.weights, state)
        if not features:
            return cls(gram, FeatureSums(0.0, np.zeros(0), ()), working.deviance)
        if working.weights is None and design.independent:
            return cls(gram, FeatureSums.of(design, centred(gram, design)), working.deviance)
        return cls(gram, FeatureSums.of_rows(design, working.rows), working.deviance)

    def merge(self, other: Self) -> Self:
        gram, features = self.gram.merge(other.gram), self.features.merge(other.features)
        return type(self)(gram, features, self.deviance + other.deviance)

    def times(self, factor: float) -> Self:
        """As if every row were repeated so many times."""
        gram, own = self.gram.times(factor), self.features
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
        by_group, state = self.gram.by_group, self.gram.state
        if by_group is not None and design.groups:
            every = np.r_[every, every[-1] + 1 + np.arange(by_group.shape[1])]
            more = design.groups.n_groups - len(by_group)
            by_group = np.pad(by_group[:, :, every] * (every >= 0), [(0, more), (0, 0), (0, 0)])
        state = state and state.carried(every, 0)
        return type(self)(Gram(matrix, self.gram.count, by_group, state), features)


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
        respond = evidence.known_noise if scale.dispersion else evidence.one_response
        if tolerance is None and start is not None:
            tuned = evidence.at(centred(sums.gram, design), design.blocks, start, respond)
            return cls(design, sums, scale, tuned, working)
        floor: Floats | float = 0.0
        if scale.largest_effect < np.inf:
            floor = np.concatenate([[], *(term.block_variances() for term in design.terms)])
            floor = floor / scale.largest_effect**2
        for _ in range(_MOST_TURNS):
            data, close = centred(sums.gram, design), tolerance or ROUGH
            tuned = evidence.tune(data, design.blocks, respond, start, close, floor)
            found = cls(design, sums, scale, tuned, working)
            design, gain = found._regrouped()
            if gain < close / 10:  # a turn's gain understates what is left
                break
            start = tuned.precision
        return found

    def _regrouped(self) -> tuple[Design, float]:
        """The design with a better covariance of the groups' effects, and the evidence gained."""
        design, ridge, gram = self.design, self.tuned.ridge, self.sums.gram
        if design.groups is None or gram.by_group is None:
            return design, 0.0
        now, w = self.mixed, ridge.coefficients(np.ones(1))
        residual = np.r_[-w, ridge.data.x_mean @ w - ridge.data.y_mean, 1]
        dof = np.inf if self.scale.dispersion else gram.count - 1
        most = min(self.scale.largest_effect**2, _MOST_BETWEEN / now.own[:, 0, 0].max())
        found = mixed.tuned(now, residual, self.score_covariances, ridge.misfit[0, 0], dof, most)
        return replace(design, groups=replace(design.groups, covariance=found[0])), found[1]

    @cached_property
    def score_covariances(self) -> Floats:
        """How far the other coefficients' doubt moves each group's sums, in units of the noise."""
        ridge, change = self.tuned.ridge, np.eye(self.design.n_features + 1)
        change[-1, :-1] = -ridge.data.origin
        return self.mixed.score_covariances(change @ ridge.covariance.dense @ change.T)

    @cached_property
    def mixed(self) -> Mixed:
        assert self.design.groups is not None
        assert self.sums.gram.by_group is not None
        return Mixed(self.sums.gram.by_group, self.design.groups.covariance)

    @property
    def log_occam(self) -> float:
        """What the features and the groups cost the evidence."""
        return self.tuned.ridge.log_occam + (self.mixed.log_occam if self.design.groups else 0)

    @property
    def log_evidence(self) -> float:
        return self.tuned.log_evidence - self.tuned.ridge.log_occam + self.log_occam

    @property
    def edf(self) -> float:
        return self.tuned.ridge.edf + (self.mixed.edf if self.design.groups else 0)

    def penalty(self, eta: LinearPredictor) -> float:
        """Minus twice the log prior of some coefficients, under these precisions."""
        total = self.tuned.ridge.precision @ eta.uncentred(self.design)[:-1] ** 2
        if self.design.groups and eta.groups:
            total += np.sum(np.linalg.solve(self.mixed.root, eta.groups.effects.T) ** 2)
        return float(total)

    @classmethod
    def on(cls, design: Design, working: Working, start: Floats | None = None) -> Self:
        """For rows in memory, and a dispersion to estimate."""
        return cls.of(design, Sums.of(design, working), Scale(), start, working=working)

    @cached_property
    def eta(self) -> LinearPredictor:
        return self.posterior()

    def posterior(self, for_bands: Ridge | None = None) -> LinearPredictor:
        ridge, known, mix = self.tuned.ridge, self.scale.dispersion, np.ones(1)
        eta = LinearPredictor.of(self.design, ridge, mix, self.sums.features, known, for_bands)
        if self.design.groups is None:
            return eta
        effects = self.mixed.effects(np.append(-eta.uncentred(self.design), 1))
        dof = max(eta.dof - self.mixed.edf, 1.0)
        return replace(eta, groups=Groups(self.mixed.sums, effects), dof=dof)

    @property
    def sample(self) -> Working:
        assert self.working is not None
        return self.working

    @cached_property
    def fitted(self) -> Floats:
        """Under drift, each row's prediction from those before it."""
        x, z = self.sample.rows.x, self.sample.z
        return self.eta(x) if self.design.independent else z - self.eta.errors(x, z)[0]

    @cached_property
    def leverage(self) -> Floats:
        """The share of each row's noise that the fit takes up."""
        rows, leverage = self.sample.rows, self.edf / self.sums.gram.count
        if len(rows) <= _MANY or leverage >= 0.05:
            if self.design.independent:
                pieces = (rows.take(slice(k, k + _MANY)).x for k in range(0, len(rows), _MANY))
                variance = np.hstack([*in_order(self.eta.moments, pieces)])[1]
            else:
                variance = self.eta.own_variances(rows.x)
            copies = 1 if rows.copies is None else rows.copies
            leverage = variance / self.eta.dispersion * self.sample.precision * copies
        return np.asarray(np.minimum(leverage, 0.95))

    @cached_property
    def squares(self) -> Floats:
        """Squared residuals, each over 1 - leverage, so that a close fit does not flatter them."""
        return np.asarray((self.sample.z - self.fitted) ** 2 / (1 - self.leverage))

    def start(self, design: Design) -> Floats:
        """These precisions for another design's blocks, with NaN for those that are new."""
        return design.carried(self.design, self.tuned.precision, np.nan, by_block=True)

    def worth(self, j: int) -> float:
        """The log evidence that term j adds to the others."""
        return evidence.worth(self.tuned, self.design.features[j])

    def keeping(self, kept: Iterable[bool]) -> Self:
        """With only the terms that are marked. The rows are not read again."""
        design = self.design.having(compress(self.design.terms, kept))
        sums = self.sums.carried(self.design, design)
        return self.of(design, sums, self.scale, self.start(design), working=self.working)

    def without_each_fold(self, seed: int, retune: bool) -> Iterator[LinearPredictor]:
        """The fit to the other four folds, for each fold. `retune` chooses its smoothness too."""
        design, rows = self.design, self.sample.rows
        bases = [*design.strips(rows.x), DenseStrips(self.sample.z)]
        folds = rows.grams(bases, self.sample.weights, rows.folds(seed)).reduced(design.reduce)
        # On few rows the evidence has several peaks, and the held-out rows must not pick one.
        afresh = retune and self.sums.gram.count < _ROWS_A_PEAK * len(design.blocks)
        start = None if afresh else self.tuned.precision

        def without(fold: int) -> LinearPredictor:
            gram = folds.without(fold)
            sums = Sums(gram, FeatureSums.of(design, centred(gram, design)))
            found = self.of(design, sums, self.scale, start, 0.05 if retune else None)
            precision = evidence.without_unused(found.tuned, design.blocks)
            if np.any(precision != found.tuned.precision):
                found = self.of(design, sums, self.scale, precision, None)
            return found.eta

        return in_order(without, range(len(folds.folds)))


def centred(gram: Gram, design: Design) -> Centred:
    """For a Gram whose response columns are dense, with the constant first. Groups go out here."""
    matrix, response = gram.matrix, np.eye(len(gram.matrix) - design.n_features)
    if design.groups is None or gram.by_group is None:
        return Centred.of(matrix, gram.count, response)
    taken = Mixed(gram.by_group, design.groups.covariance).taken
    with shared_blas(taken.size * len(matrix) / 2):
        data = Centred.of(Arrowhead.of(matrix.dense - taken.T @ taken), gram.count, response)
    return replace(data, gross=float(matrix.dense[design.n_features, design.n_features]))
