"""Each column's share of a prediction, by Aumann and Shapley's rule.

In the average row every term is 0. On the straight path from there to a row, each η moves by the
sum of its terms, and what a step adds to the answer is shared among them in proportion.
"""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from unbend.answers.question import Question, given
from unbend.arrays import Encoded, Floats
from unbend.driver.posterior import Forecast

_STEPS = 8  # the error of a share falls with their square
_LEAST_STEP = 1e-6  # of the terms' sizes: where they cancel, the slope is still needed

Shares = dict[str, Floats]  # by column


@dataclass(frozen=True)
class Sharing:
    question: Question

    @cached_property
    def baseline(self) -> float:
        x = self.question.gam.shown.take(slice(1)).x
        return float(self._answer(x, {key: np.array([at]) for key, at in self._start.items()})[0])

    def __call__(self, x: Encoded) -> Shares:
        moves, doubts = self._moves(x)
        n = len(next(iter(x.values())))
        point = {key: np.full(n, at) for key, at in self._start.items()}
        now, shares = np.full(n, self.baseline), {name: np.zeros(n) for name in doubts}
        steps = _STEPS if len(moves) > 1 else 1
        for step in range(steps):
            for key in [*moves][:: (-1) ** step]:  # so that none always goes first
                each = np.reshape([*moves[key].values()], (len(moves[key]), n)) / steps
                move, least = each.sum(axis=0), _LEAST_STEP * np.abs(each).sum(axis=0) + 1e-300
                move = np.where(np.abs(move) > least, move, least)
                point[key] = point[key] + move
                before, now = now, self._answer(x, point)
                for name, own in zip(moves[key], each, strict=True):
                    shares[name] += (now - before) * (own / move)
        # The doubt in η moves a mean a little too. That goes to the columns that bring it.
        readable, total = self.question(x)[0], sum(doubts.values())
        left = readable - self.baseline - sum(shares.values())
        shares = {name: own + left * (doubts[name] / total) for name, own in shares.items()}
        if self.question.gam.family.remainder is not None:
            name = "remainder" + "_" * ("remainder" in shares)
            shares[name] = self.question(x, self.question.gam.family)[0] - readable
        return shares

    def _moves(self, x: Encoded) -> tuple[dict[str, Shares], Shares]:
        """What each column adds to each η, and to the variance. A pair gives half to each."""
        gam, n = self.question.gam, len(next(iter(x.values())))
        moves, doubts = dict[str, Shares](), defaultdict[str, Floats](lambda: np.full(n, 1e-300))
        for part, eta in gam.reported.items():
            own = moves[part] = defaultdict(lambda: np.zeros(n))
            for effect in given(eta, x):
                value, variance = effect.moments(x) / len(effect.term.columns)
                for name in effect.term.columns:
                    own[name] += value
                    doubts[name] += variance + effect.unseen_variance(x) / len(effect.term.columns)
            if drift := eta.design.drift:
                found, name = eta.forecast(x), f"{drift.time} (drift)"
                own[name] = found.mean - eta.intercept - sum(own.values())
                doubts[name] += eta.dispersion * np.abs(np.subtract(found.noise, 1))
        for key, name in gam.schema.observation.sizes.items():
            moves[key] = {name: x[key] - self._start[key]}
            doubts[name] += 0
        return moves, doubts

    @cached_property
    def _start(self) -> dict[str, float]:
        """The average row: each η, and any exposure or trials."""
        gam = self.question.gam
        sizes = {key: gam.shown.mean(gam.shown.x[key]) for key in gam.schema.observation.sizes}
        return {part: eta.intercept for part, eta in gam.reported.items()} | sizes

    @cached_property
    def _variances(self) -> dict[str, float]:
        """That of each η in a typical row."""
        forecasts = self.question.forecasts(self.question.gam.shown.thinned(200).x)
        return {part: float(np.median(own.variance)) for part, own in forecasts.items()}

    def _answer(self, x: Encoded, point: dict[str, Floats]) -> Floats:
        each = {k: Forecast(point[k], 0 * point[k] + own) for k, own in self._variances.items()}
        sizes = {key: own for key, own in point.items() if key not in each}
        return np.asarray(self.question.at({**x, **sizes}, each)[0])
