"""The search for pairs of columns that act together: by score tests, and then by the evidence."""

from functools import cached_property
from itertools import combinations
from math import prod

import numpy as np

from unbend.arrays import Floats
from unbend.driver.penalised.posterior import LinearPredictor
from unbend.driver.penalised.regression import LEAST_GAIN, Regression
from unbend.driver.predictor import Working
from unbend.driver.screening import ScoreTest
from unbend.errors import InputError, no_such
from unbend.frames.frame import ModelFrame
from unbend.limits import MOST_PAIR_SLOTS
from unbend.moments import strips
from unbend.passes.threads import in_order
from unbend.solve import evidence
from unbend.terms.pair import Margin, PairTerm

Pair = tuple[str, str]

MOST_PAIRS = 25  # that "auto" adds: more would be slow, and too many to read
_CHANGING = 2.0  # in log evidence, for a cycle that changes its shape, as most real ones do
# These bound the search's time.
_AT_A_TIME = 12
_MOST_TRIED = 50  # pairs a round; past that, a cheaper score picks them
_MOST_COLUMNS, _ROWS = 200, 2**14
_MOST_FEATURES = 60  # in a pair of numbers
_MOST_SLOTS = 400  # in a pair that the user did not name


class PairSearch:
    """Adds at most `most` pairs. It keeps only the bases that it has built."""

    def __init__(self, frame: ModelFrame, most: int, n_shares: int = 1) -> None:
        self.frame, self.most, self.rows = frame, most, frame.sample
        self.variables = {v.name: v for v in frame.variables}
        # A product could undo a monotone column's direction.
        self.free = [name for name in self.variables if name not in frame.options.monotone]
        self.n_pairs = len(self.free) * (len(self.free) - 1) / 2
        self.n_shares = n_shares  # of the family: each has its own search, and its own chance finds
        # A cycle may also change its shape as time goes on.
        self.changing: list[Pair] = []
        if (trend := frame.index.trend) and trend.name not in self.variables:
            self.variables[trend.name] = trend
            self.changing = [(cycle.name, trend.name) for cycle in frame.index.cycles]
        self.mass = float(self.rows.repeats.sum())
        self._margins: dict[str, Margin] = {}

    def named(self, pair: Pair) -> PairTerm:
        for name in pair:
            if name not in self.variables:
                raise InputError(f"In `interactions`: {no_such('predictor', name, self.variables)}")
            if name not in self.free:
                raise InputError(
                    f"An interaction could undo the direction of {name!r}. Take it out of "
                    "`interactions` or out of `monotone`."
                )
        if ":".join(pair) in self.variables:
            raise InputError(f"A column has the interaction's name {':'.join(pair)!r}. Rename it.")
        if (slots := self._slots(pair)) > MOST_PAIR_SLOTS:
            raise InputError(
                f"The interaction of {pair[0]!r} and {pair[1]!r} would have {slots:,} cells, and "
                f"the limit is {MOST_PAIR_SLOTS:,}. Pool rare levels."
            )
        return self._term(pair)

    def proposed(self, solution: Regression, working: Working) -> list[PairTerm]:
        """Return the pairs that promise most on the residuals, weighted as they now should be."""
        had, eta = solution.design.pairs, solution.eta
        sets = len(solution.design.groups.covariance) if solution.design.groups else 1
        spare = (self.frame.room // sets - solution.design.n_features) // _MOST_FEATURES
        room = min(self.most - len(had), _AT_A_TIME, spare)
        if room <= 0 or not (self.n_pairs or self.changing) or self.frame.is_wide:
            return []
        test = ScoreTest.of(solution, working)
        weights, left = test.weights, test.left.x[:, 1]
        pairs = [
            pair
            for pair in [*self.changing, *self._ranked(eta, working, weights * left)]
            if pair not in had and self._slots(pair) <= _MOST_SLOTS
            if ":".join(pair) not in self.variables
        ][:_MOST_TRIED]
        # A share of a large sample shows whether there are pairs, but understates the weaker ones.
        step = 1 if had else max(len(left) // _ROWS, 1)
        x, weights = working.rows.take(slice(None, None, step)).x, weights[::step]
        residuals = strips.DenseStrips(left[::step])

        def promise(pair: Pair) -> float:
            term = self._product(pair)
            products = strips.products([term.strips(x), residuals], weights)
            features = term.purified(products[:-2, :-2], self.mass / step).features
            summed = features.T @ products[:-2]
            xx, xr = summed[:, :-2] @ features, summed[:, -1]
            sizes = term.blocks[0], len(xr)
            return step * max(evidence.promise(xx[:k, :k], xr[:k]) for k in sizes)

        gains = [*in_order(promise, pairs)]
        # A score test understates a pair, since the other terms have taken some of its effect.
        best = [
            k for k in np.argsort(gains)[::-1][:room] if gains[k] > 0.4 * self._bar_of(pairs[k])
        ]
        return [*in_order(self._term, (pairs[k] for k in best))]

    def pruned(self, solution: Regression) -> Regression:
        """Drop the pairs that do not earn their place. Of two alike, one may then do."""
        while self.most:
            worth = {t: solution.worth(t) for t in solution.design.fixed if len(t.columns) == 2}
            weak = sorted(
                (t for t in worth if worth[t] < self._bar_of(t.columns)), key=lambda t: worth[t]
            )
            if not weak:
                break
            solution = solution.without(weak[: (len(weak) + 1) // 2])
        return solution

    def _bar_of(self, pair: tuple[str, ...]) -> float:
        return _CHANGING if pair in self.changing else self._bar

    @cached_property
    def _bar(self) -> float:
        """The log evidence that a pair must add: odds of 90 to 1, times the number of pairs."""
        return max(
            4.5 + float(np.log(max(self.n_pairs, 3) * self.n_shares)), LEAST_GAIN * self.mass
        )

    def _ranked(self, eta: LinearPredictor, working: Working, left: Floats) -> list[Pair]:
        """Return all the pairs or, of many, the best by their three simplest functions."""
        if self.n_pairs <= _MOST_TRIED:
            return list(combinations(self.free, 2))
        sizes = dict(zip(self.variables, eta.variances, strict=False))
        # A column with more levels is in no pair that is tried, since the other has two slots.
        small = [name for name in self.free if 2 * len(self.variables[name].labels) <= _MOST_SLOTS]
        leading = sorted(small, key=lambda name: -sizes[name])[:_MOST_COLUMNS]
        names, step = [name for name in self.free if name in leading], -(-len(left) // _ROWS)
        scores = np.zeros((len(names), 3, len(left[::step])), np.float32)  # enough to rank by
        for functions, margin in zip(scores, map(self._margin, names), strict=True):
            basis = margin.term.strips({k: working.rows.x[k][::step] for k in margin.term.columns})
            for score, function in zip(functions, margin.functions.T, strict=False):
                score[:] = strips.linear_form([basis], function)
        flat = scores.reshape(-1, scores.shape[2])
        flat /= flat.std(axis=1, keepdims=True) + 1e-30
        left, squares = left[::step] / (np.abs(left).max() or 1), flat * flat
        sums = ((flat * left.astype(np.float32)) @ flat.T) ** 2 / (squares @ squares.T + 1e-30)
        i, j = np.triu_indices(len(names), 1)
        order = np.argsort(-sums.reshape(len(names), 3, len(names), 3).sum(axis=(1, 3))[i, j])
        return [(names[i[k]], names[j[k]]) for k in order[: 4 * _MOST_TRIED]]

    def _slots(self, pair: Pair) -> int:
        return prod(len(self.variables[k].labels) or len(self._margin(k).functions) for k in pair)

    def _margin(self, name: str) -> Margin:
        """A pair's cells grow with the square root of the rows, so each side's with the fourth."""
        if name not in self._margins:
            term = self.frame.term(name, int(np.clip(1.6 * self.mass**0.25, 2, 9)))
            products = strips.products([term.strips(self.rows.x)], self.rows.weights)
            self._margins[name] = Margin.of(term, products / self.mass)
        return self._margins[name]

    def _product(self, pair: Pair) -> PairTerm:
        levels = max(len(self.variables[name].labels) for name in pair)
        most = max(int(np.clip(self.mass**0.5, 6, _MOST_FEATURES)), 5 * levels)
        return PairTerm.of(self._margin(pair[0]), self._margin(pair[1]), most)

    def _term(self, pair: Pair) -> PairTerm:
        term = self._product(pair)
        products = strips.products([term.strips(self.rows.x)], self.rows.weights)
        return term.purified(products, self.mass)
