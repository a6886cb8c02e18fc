"""Each column's share of a prediction, by Aumann and Shapley's rule.

In the average row every term is 0. On the straight path from there to a row, each η moves by the
sum of its terms, and what a step adds to the answer is shared among them in proportion.
"""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from unbend.answers.question import Question
from unbend.arrays import Encoded, Floats
from unbend.driver.predictor import Forecast, n_rows
from unbend.fitting.additive.model import AdditiveFit

_STEPS = 8  # the error of a share falls with their square
_LEAST_STEP = 1e-6  # of the terms' sizes: where they cancel, the slope is still needed

Shares = dict[str, Floats]  # by column


@dataclass(frozen=True)
class Sharing:
    model: AdditiveFit
    question: Question

    @cached_property
    def baseline(self) -> float:
        x = self.model.rows.take(slice(1)).x
        return float(self._answer(x, {key: np.array([at]) for key, at in self._start.items()})[0])

    def __call__(self, x: Encoded) -> Shares:
        (moves, variances), n = self._moves(x), n_rows(x)
        point = {key: np.full(n, at) for key, at in self._start.items()}
        now, shares = np.full(n, self.baseline), {name: np.zeros(n) for name in variances}
        steps = _STEPS if len(moves) > 1 else 1
        for step in range(steps):
            for key in [*moves][:: (-1) ** step]:  # so that none always goes first
                parts = np.reshape([*moves[key].values()], (len(moves[key]), n)) / steps
                move, least = parts.sum(axis=0), _LEAST_STEP * np.abs(parts).sum(axis=0) + 1e-300
                move = np.where(np.abs(move) > least, move, least)
                point[key] = point[key] + move
                before, now = now, self._answer(x, point)
                for name, part in zip(moves[key], parts, strict=True):
                    shares[name] += (now - before) * (part / move)
        # The variance of η moves a mean a little too. That goes to the columns that bring it.
        of_terms, total = self.question(x)[0], sum(variances.values())
        left = of_terms - self.baseline - sum(shares.values())
        shares = {name: share + left * (variances[name] / total) for name, share in shares.items()}
        if self.model.remainder:
            name = "remainder_" if "remainder" in shares else "remainder"
            shares[name] = self.question.answers(self.model.predictive(x))[0] - of_terms
        return shares

    def _moves(self, x: Encoded) -> tuple[dict[str, Shares], Shares]:
        """Return what each column adds to each η and to its variance. A pair is split evenly."""
        n, moves = n_rows(x), dict[str, Shares]()
        variances = defaultdict[str, Floats](lambda: np.full(n, 1e-300))
        for part, eta in self.model.reported.items():
            moves[part] = defaultdict(lambda: np.zeros(n))
            for effect in (e for e in eta.all_effects if x.keys() >= {*e.term.columns}):
                value, variance = effect.moments(x) / (size := len(effect.term.credited))
                for name in effect.term.credited:
                    moves[part][name] += value
                    variances[name] += variance + effect.unseen_variance(x) / size
        for key, name in self.model.schema.observation.sizes.items():
            moves[key] = {name: x[key] - self._start[key]}
            variances[name] += 0
        return moves, variances

    @cached_property
    def _start(self) -> dict[str, float]:
        """The average row: each η, and any exposure or trials."""
        rows, sizes = self.model.rows, self.model.schema.observation.sizes
        intercepts = {part: eta.intercept for part, eta in self.model.reported.items()}
        return intercepts | {key: rows.mean(rows.x[key]) for key in sizes}

    @cached_property
    def _variances(self) -> dict[str, float]:
        """That of each η in a typical row."""
        forecasts = self.question.forecasts(self.model.rows.thinned(200).x)
        return {part: float(np.median(forecasts[part].variance)) for part in forecasts}

    def _answer(self, x: Encoded, point: dict[str, Floats]) -> Floats:
        etas = {k: Forecast(point[k], 0 * point[k] + size) for k, size in self._variances.items()}
        sizes = {key: point[key] for key in point if key not in etas}
        return np.asarray(self.question.at({**x, **sizes}, etas)[0])
