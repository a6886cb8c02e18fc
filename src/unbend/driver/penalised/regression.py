"""One step of IRLS: penalised weighted least squares, with smoothness by the evidence (REML)."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from unbend.arrays import Floats
from unbend.driver.likelihood import Scale
from unbend.driver.penalised.mixed import Groups, MixedPredictor, Path, group_effects, uncentred
from unbend.driver.penalised.posterior import LinearPredictor
from unbend.driver.penalised.sums import FeatureSums, Sums, centred, grams
from unbend.driver.predictor import Working
from unbend.moments.strips import DenseStrips
from unbend.passes.threads import in_order
from unbend.solve import evidence, mixed
from unbend.solve.mixed import Mixed
from unbend.solve.ridge import Ridge
from unbend.terms.design import Design
from unbend.terms.term import Term

ROUGH = 0.3  # in log evidence: tuning that is close enough to choose terms by
LEAST_GAIN = 0.001  # in log evidence a row: a term that adds less would not show in a prediction
_MOST_TURNS = 25  # between the smoothness and the groups' covariance: a backstop
_MOST_BETWEEN = 1e10  # D times a group's weight: past it, rounding hides what is constant in groups
_ROWS_A_PEAK = 10  # for each precision: with more, any start leads to about the same fit
_MANY = 4096  # rows, among which a mean leverage under 5% can stand for each row's own
_QUICK_TO_RETUNE = 200  # rows, even with pairs


class Learned(NamedTuple):
    """What a model keeps of a regression, so that it can go on learning at the same smoothness."""

    sums: Sums
    precision: Floats  # of each block


@dataclass(frozen=True)
class Regression:
    """The solution for some sums. It has their `working` rows if those are in memory."""

    design: Design
    sums: Sums
    scale: Scale
    tuned: evidence.Tuned
    working: Working | None = None

    @staticmethod
    def of(
        design: Design,
        sums: Sums,
        scale: Scale,
        start: Floats | None = None,
        tolerance: float | None = ROUGH,
        working: Working | None = None,
    ) -> "Regression":
        """Tune the precisions from `start` to this tolerance, or hold them there if it is None."""
        kind = Regression if design.independent else MixedRegression
        respond = evidence.known_noise if scale.dispersion else evidence.one_response
        if tolerance is None and start is not None:
            tuned = evidence.at(centred(sums.gram, design), design.blocks, start, respond)
            return kind(design, sums, scale, tuned, working)
        floor: Floats | float = 0.0
        if scale.largest_effect < np.inf:
            floor = np.concatenate([[], *(term.block_variances() for term in design.fixed)])
            floor = floor / scale.largest_effect**2
        for _ in range(_MOST_TURNS):
            data, close = centred(sums.gram, design), tolerance or ROUGH
            tuned = evidence.tune(data, design.blocks, respond, start, close, floor, design.drawn)
            regression = kind(design, sums, scale, tuned, working)
            design, gain = regression.with_variances_tuned()
            if gain < close / 10:  # a turn's gain understates what is left
                break
            start = tuned.precision
        return regression

    @staticmethod
    def on(
        design: Design, working: Working, start: Floats | None = None, scale: Scale | None = None
    ) -> "Regression":
        """Fit rows that are in memory. By default the dispersion is estimated."""
        sums = Sums.of(design, working)
        return Regression.of(design, sums, scale or Scale(), start, working=working)

    def with_variances_tuned(self) -> tuple[Design, float]:
        """Return the design with its random terms' variances improved, and the evidence gained."""
        return self.design, 0.0

    @property
    def log_occam(self) -> float:
        """What the terms cost the evidence."""
        return self.tuned.ridge.log_occam

    @property
    def log_evidence(self) -> float:
        return self.tuned.log_evidence - self.tuned.ridge.log_occam + self.log_occam

    @property
    def edf(self) -> float:
        return self.tuned.ridge.edf

    def penalty(self, eta: LinearPredictor) -> float:
        """Return minus twice the log prior of some coefficients, under these precisions."""
        return float(self.tuned.ridge.precision @ eta.uncentred(self.design)[:-1] ** 2)

    def distance(self, old: LinearPredictor) -> float:
        """Return how far η has moved: its root mean square, or more at any one knot or level."""
        step = np.append(self.eta.uncentred(self.design) - old.uncentred(self.design), 0)
        moves = [np.sqrt(max(float(step @ self.sums.gram.matrix @ step) / self._mass, 0))]
        for effect, span in zip(self.eta.fixed_effects, self.design.features, strict=True):
            if len(at := effect.term.landmarks()):
                change = replace(effect, coefficients=step[span])
                moves.append(np.abs(change({effect.term.name: at})).max())
        return float(max(moves))

    @cached_property
    def eta(self) -> LinearPredictor:
        return self.posterior()

    def posterior(self, for_bands: Ridge | None = None) -> LinearPredictor:
        ridge, known, mix = self.tuned.ridge, self.scale.dispersion, np.ones(1)
        return LinearPredictor.of(self.design, ridge, mix, self.sums.features, known, for_bands)

    @property
    def sample(self) -> Working:
        assert self.working is not None
        return self.working

    @cached_property
    def fitted(self) -> Floats:
        return self.eta(self.sample.rows.x)

    @cached_property
    def leverage(self) -> Floats:
        """The share of each row's noise that the fit takes up."""
        rows = self.sample.rows
        leverage: Any = self.edf / self.sums.gram.count
        if len(rows) <= _MANY or leverage >= 0.05:
            copies = 1 if rows.copies is None else rows.copies
            leverage = self._variances() / self.eta.dispersion * self.sample.precision * copies
        return np.asarray(np.minimum(leverage, 0.95))

    @cached_property
    def squares(self) -> Floats:
        """Squared residuals, each over 1 - leverage, so that a close fit does not flatter them."""
        return np.asarray((self.sample.z - self.fitted) ** 2 / (1 - self.leverage))

    def start(self, design: Design) -> Floats:
        """Return these precisions for another design's blocks, with NaN for those that are new."""
        return design.carried(self.design, self.tuned.precision, np.nan, by_block=True)

    def worth(self, term: Term) -> float:
        """Return the log evidence that a fixed term adds to the others."""
        return evidence.worth(self.tuned, self.design.features[self.design.fixed.index(term)])

    def with_terms(self, *terms: Term) -> "Regression":
        design = self.design.with_terms(*terms)
        return self.on(design, self.sample, self.start(design), self.scale)

    def without(self, terms: Iterable[Term]) -> "Regression":
        """Return the fit without some fixed terms. The rows are not read again."""
        design = self.design.without(terms)
        if len(design.terms) == len(self.design.terms):
            return self
        sums = self.sums.carried(self.design, design)
        return self.of(design, sums, self.scale, self.start(design), working=self.working)

    @property
    def retunes_folds(self) -> bool:
        """Whether a fit without a fold should choose its own smoothness, and can do so quickly."""
        count = self.sums.gram.count
        affordable = not self.design.pairs or count < _QUICK_TO_RETUNE
        return affordable and evidence.is_delicate(count, self.design.blocks)

    def without_each_fold(self, seed: int, retune: bool) -> Iterator[LinearPredictor]:
        """Yield the fit to the other folds, for each fold. `retune` chooses its smoothness too."""
        design, rows = self.design, self.sample.rows
        bases = [*design.strips(rows.x), DenseStrips(self.sample.z)]
        folded = grams(rows, bases, self.sample.weights, rows.folds(seed)).reduced(design.reduce)
        # On few rows the evidence has several peaks, and the held-out rows must not pick one.
        afresh = retune and self.sums.gram.count < _ROWS_A_PEAK * len(design.blocks)
        start = None if afresh else self.tuned.precision

        def without(fold: int) -> LinearPredictor:
            gram = folded.without(fold)
            sums = Sums(gram, FeatureSums.of(design, centred(gram, design)))
            rest = self.of(design, sums, self.scale, start, 0.05 if retune else None)
            precision = evidence.without_unused(rest.tuned, design.blocks)
            if np.any(precision != rest.tuned.precision):
                rest = self.of(design, sums, self.scale, precision, None)
            return rest.eta

        return in_order(without, range(len(folded.folds)))

    @property
    def _mass(self) -> float:
        """The rows' total weight, which is the square of the constant."""
        return float(self.sums.gram.matrix.dense[-2, -2])

    def _variances(self) -> Floats:
        rows = self.sample.rows
        pieces = (rows.take(slice(k, k + _MANY)).x for k in range(0, len(rows), _MANY))
        return np.asarray(np.hstack([*in_order(self.eta.moments, pieces)])[1])


class MixedRegression(Regression):
    """The solution for a design with random terms, which are integrated out of its sums."""

    eta: MixedPredictor

    @cached_property
    def mixed(self) -> Mixed | None:
        groups, by_group = self.design.groups, self.sums.gram.by_group
        return None if groups is None or by_group is None else Mixed(by_group, groups.covariance)

    @cached_property
    def score_covariances(self) -> Floats:
        """The covariance that the fixed terms give each group's sums, in units of the noise."""
        assert self.mixed is not None
        ridge = self.tuned.ridge
        return self.mixed.score_covariances(uncentred(ridge.covariance.dense, ridge.data.origin))

    def with_variances_tuned(self) -> tuple[Design, float]:
        """The drift's are left, since each trial of those has to filter the rows again."""
        if self.mixed is None or self.design.groups is None:
            return self.design, 0.0
        ridge, w = self.tuned.ridge, self.tuned.ridge.coefficients(np.ones(1))
        residual = np.r_[-w, ridge.data.x_mean @ w - ridge.data.y_mean, 1]
        known = self.scale.dispersion and not self.scale.shared
        dof = np.inf if known else self.sums.gram.count - 1
        most = min(self.scale.largest_effect**2, _MOST_BETWEEN / self.mixed.zz[:, 0, 0].max())
        fixed = residual, self.score_covariances, ridge.misfit[0, 0], dof
        covariance, gain = mixed.tuned(self.mixed, *fixed, most)
        return self.design.with_terms(replace(self.design.groups, covariance=covariance)), gain

    @property
    def log_occam(self) -> float:
        return super().log_occam + (self.mixed.log_occam if self.mixed else 0)

    @property
    def edf(self) -> float:
        return super().edf + (self.mixed.edf if self.mixed else 0)

    def penalty(self, eta: LinearPredictor) -> float:
        if self.mixed is None:
            return super().penalty(eta)
        effects = group_effects(eta, self.mixed.sums.shape[:2])
        return super().penalty(eta) + float(
            np.sum(np.linalg.solve(self.mixed.root, effects.T) ** 2)
        )

    def distance(self, old: LinearPredictor) -> float:
        if (groups := self.eta.groups) is None:
            return super().distance(old)
        change = groups.effects - group_effects(old, groups.effects.shape)
        return max(super().distance(old), float(np.abs(change).max()))

    def posterior(self, for_bands: Ridge | None = None) -> MixedPredictor:
        fixed = super().posterior(for_bands)
        eta = MixedPredictor.around(fixed, None, None)
        if self.mixed:
            effects = self.mixed.effects(np.append(-fixed.uncentred(self.design), 1))
            groups, dof = Groups(self.mixed.sums, effects), max(fixed.dof - self.mixed.edf, 1.0)
            eta = replace(eta, groups=groups, dof=dof)
        if not (self.working and self.design.drift and self.design.drift.latent):
            return eta
        order = np.argsort(numbers := self.working.rows.numbers)
        values = eta.smoothed(self.working, eta.sum(self.working.rows.x))
        return replace(eta, path=Path(numbers[order], values[:, order]))

    @cached_property
    def fitted(self) -> Floats:
        """Under drift, each row's prediction from those before it, or if it is latent, from all the
        others. It is then moved so that the error has the variance of the row's own noise.
        """
        if path := self.eta.path:
            working, (level, variance) = self.sample, path.at(self.sample.rows.numbers)[2:]
            errors = working.z - self.eta.sum(working.rows.x) - level
            return np.asarray(working.z - errors / np.sqrt(1 + variance * working.precision))
        return self.sample.z - self.eta.errors(self.sample.rows.x, self.sample.z)[0]

    @property
    def _mass(self) -> float:
        """The filter of a drift leaves little of the constant, so the rows are counted instead."""
        return self.sums.gram.count if self.design.drift else super()._mass

    def _variances(self) -> Floats:
        if path := self.eta.path:
            return np.asarray(path.at(self.sample.rows.numbers)[1] * self.eta.dispersion)
        return self.eta.training_variances(self.sample.rows.x)
