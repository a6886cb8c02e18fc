"""Learn the model's form on the sample: θ, the interactions, the spread and the tails, in turn."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from unbend.arrays import Bools, Floats
from unbend.bases.design import Design
from unbend.bases.quantiles import distinct, middle, quantiles
from unbend.bases.response import Response
from unbend.errors import InputError
from unbend.limits import MOST_COEFFICIENTS
from unbend.models.additive.draft import Draft
from unbend.models.additive.interactions import Pair, Search
from unbend.models.additive.noise import Noise, learn_noise
from unbend.models.additive.response import Candidates, named_response
from unbend.models.shapes.layout import Layout
from unbend.passes.progress import announce
from unbend.solve import student

_ROUNDS = 4
_LEAST_GAIN = 0.003  # in log evidence a row, for another round
_GROSS = 10.0  # scales from the fit, past which a row has no say in θ
_MOST_GROSS = 0.1  # of the rows
_MOST_TIED = 0.5


@dataclass(frozen=True)
class Form:
    """What `fit` was asked for."""

    response: str
    pairs: list[Pair]
    most_pairs: int  # to look for
    spread: bool
    heavy_tails: bool


class Learner:
    """Holds the latest θ, draft and noise. The draft's z is θ(y) less `origin`."""

    response: Response
    origin: float
    draft: Draft

    def __init__(self, layout: Layout, form: Form) -> None:
        self.layout, self.form, self.rows = layout, form, layout.study.sample
        self._values, mass = distinct(self.rows.y, self.rows.weights)
        if mass.max() > _MOST_TIED * mass.sum():  # the other rows would all look like outliers
            self.form = replace(form, heavy_tails=False)
        self.search = Search(layout, form.most_pairs)
        self.noise = Noise(np.ones(len(self.rows)), 1.0, np.inf)
        self.gross = np.zeros(len(self.rows), bool)
        self.weights: Floats | None = None
        self._candidates: tuple[Bools, Candidates] | None = None

    def run(self) -> "Learner":
        parts = *self.layout.main_effects().components, *map(self.search.named, self.form.pairs)
        if Design(parts).n_features > MOST_COEFFICIENTS:
            raise InputError(
                f"With its interactions, the model would pass the limit of {MOST_COEFFICIENTS:,} "
                "coefficients. Name fewer."
            )
        if self.form.heavy_tails:
            self.gross = _few(_far_out(self.rows.y, self.rows.repeats), self.rows.repeats)
            self.weights = np.where(self.gross, 0.0, 1.0) if self.gross.any() else None
        self._refit(Design(parts), None)
        if (foreseen := self.gross & self._foreseen()).any():
            self.gross &= ~foreseen
            self.weights = np.where(self.gross, 0.0, 1.0) if self.gross.any() else None
            self._refit(self.draft.design, self.draft.tuned.precision)
        settled = False
        for step in range(_ROUNDS):
            announce("Refining the model", step / _ROUNDS)
            before, likelihood = self.draft, self._likelihood()
            self._weigh()
            more = self.search.candidates(before, self.weights)
            if not more and self.weights is None and before.weights is None:
                return self
            design = Design((*before.design.components, *more))
            if settled:
                self.draft = Draft.of(
                    self.rows, design, before.z, self.weights, before.start(design)
                )
            else:
                self._refit(design, before.start(design))
                settled = _alike(before, self.draft, ~self.gross)
            self.draft = self.search.pruned(self.draft)
            if self._likelihood() - likelihood < _LEAST_GAIN and step > 0:
                break
        self._weigh()
        last = self.draft
        self.draft = Draft.of(self.rows, last.design, last.z, self.weights, last.tuned.precision)
        return self

    def _refit(self, design: Design, start: Floats | None) -> None:
        """Choose θ and the smoothness, with the rows weighted as they stand."""
        target, rows, kept = self.layout.study.target, self.rows, ~self.gross
        if self.form.response != "auto":
            self.response = named_response(self.form.response, target)
        else:
            inner = rows if kept.all() else rows.take(kept)
            if self._candidates is None or np.any(self._candidates[0] != kept):
                self._candidates = kept, Candidates(target, inner)
            weights = None if self.weights is None else self.weights[kept]
            self.response, start = self._candidates[1].choose(design, inner, weights, start)
        z = self.response(rows.y)
        self.origin = float(np.average(z, weights=rows.repeats * kept))
        self.draft = Draft.of(rows, design, z - self.origin, self.weights, start)

    def _foreseen(self) -> Bools:
        """Rows that the columns themselves put far out, on the side where they lie."""
        if not self.gross.any():
            return self.gross
        fitted, z = self.draft.fitted, self.draft.z
        low, high = quantiles(*distinct(fitted, self.rows.weights), 5)[[0, -1]]
        far = np.where(z > 0, fitted > high, fitted < low)
        return np.asarray(far & (np.average(far, weights=self.rows.repeats * self.gross) > 0.5))

    def _weigh(self) -> None:
        """Learn the noise from the draft's errors, and from it each row's weight."""
        form, draft = self.form, self.draft
        if not (form.spread or form.heavy_tails):
            return
        median = self.response.inverse(self.origin + draft.fitted)
        noise = learn_noise(
            self.layout,
            draft.squares + self._rounding(),
            median,
            form.spread,
            form.heavy_tails,
            self.noise,
        )
        t2 = draft.squares / (noise.scale * noise.variances)
        trust = student.trust(t2, noise.dof) if form.heavy_tails else 1.0
        weights = trust / noise.variances
        self.noise, self.weights = noise, None if np.all(weights == 1) else weights
        self.gross = _few(form.heavy_tails & (t2 > _GROSS**2), self.rows.repeats)

    def _rounding(self) -> Floats:
        """The variance from recording the target in steps. Else ties look like no noise."""
        y, weights, values = self.rows.y, self.rows.weights, self._values
        if len(values) > self.rows.repeats.sum() / 5:
            return np.zeros(len(y))
        half = np.median(np.diff(values)) / 2
        below, above = np.maximum(y - half, values[0]), np.minimum(y + half, values[-1])
        variance = (2 * half * (self.response(above) - self.response(below)) / (above - below)) ** 2
        # Errors smaller than rounding would leave show that the steps are exact.
        rounded = middle(variance, weights) / 12 < np.average(self.draft.squares, weights=weights)
        return np.asarray(rounded * variance / 12)

    def _likelihood(self) -> float:
        """The log evidence a row, in the target's units, as if the weights were known."""
        rows, kept, weights = self.rows, ~self.gross, self.draft.weights
        each = np.log(self.response.slope(rows.y[kept]).clip(1e-300))
        each += 0 if weights is None else np.log(weights[kept].clip(1e-300)) / 2
        mean = np.average(each, weights=rows.repeats[kept])
        return float(self.draft.tuned.log_evidence / self.draft.gram.count + mean)


def _alike(before: Draft, after: Draft, kept: Bools) -> bool:
    """Whether θ has moved by only a small part of the noise."""
    (old, both), (_, new) = np.cov(before.z, after.z, aweights=after.rows.repeats * kept, ddof=0)
    noise = middle((after.z - after.fitted) ** 2, after.rows.weights)
    return bool(new - both**2 / old < 0.05 * noise)


def _far_out(y: Floats, repeats: Floats) -> Bools:
    """Values so far from the bulk that θ should first be learned without them."""

    def fences(values: Floats, weights: Floats) -> Any:
        low, high = quantiles(*distinct(values, weights), 5)[[0, -1]]
        reach = 2 * (high - low) or np.inf
        return low - reach, high + reach

    low, high = fences(y, repeats)
    if (above := y > 0).any() and low < np.inf and np.average(y < 0, weights=repeats) < _MOST_GROSS:
        high = max(high, np.exp(min(fences(np.log(y[above]), repeats[above])[1], 700)))
    return np.asarray((y < low) | (y > high))


def _few(flagged: Bools, repeats: Floats) -> Bools:
    """The flags, unless they are too many to be outliers."""
    return flagged & (np.average(flagged, weights=repeats) <= _MOST_GROSS)
