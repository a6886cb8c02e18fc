"""A nearest-neighbour Gaussian process: each row is predicted from the few rows nearest to it.

    cov(rᵢ, rⱼ) = (sᵢ sⱼ)^α (A exp(-d² / 2) + B exp(-ρ d)) + [i = j] N sᵢ^(2β)

d is the distance, with a scale for each coordinate, and s is a row's spread. As in a Student
process, the variance also follows how large the neighbours' own residuals are.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import digamma, expit

from unbend.arrays import Floats
from unbend.passes.threads import in_order

NEIGHBOURS, _WHILE_FITTING = 64, 32
_STEPS, _BATCH, _RATE = 240, 64, 0.15  # of Adam's descent
_LEAST_NUGGET = 1e-4  # or repeated rows would make the likelihood infinite
_TILE = 256  # rows, whose neighbours fit in the cache


class Sites(NamedTuple):
    """Rows. Their residuals and spreads are in units of the typical noise."""

    points: Floats
    spreads: Floats
    residuals: Floats
    variances: Floats  # of the fit that the residuals are from

    def take(self, which: Any) -> "Sites":
        return Sites(*(own[which] for own in self))


class Shape(NamedTuple):
    """The parameters besides the scales, each on a scale that has no bounds."""

    log_smooth: float = -1.5  # A
    log_rough: float = -1.5  # B
    log_rate: float = 0.0  # ρ
    log_nugget: float = -0.7  # N
    signal_power: float = 1.0  # α
    noise_power: float = 1.0  # β
    logit_local: float = -1.0  # the say that the neighbours have in the variance
    log_fit_share: float = -0.5  # the share of the fit's own variance that is left
    log_dof: float = 2.0


@dataclass(frozen=True)
class Process:
    scales: Floats
    shape: Shape

    @classmethod
    def fitted(cls, folds: Sequence[tuple[Sites, Sites, Floats]], seed: int) -> Self:
        """Each fold has rows to learn from, rows to predict, and the weights of those.

        It maximises Student's likelihood of the latter, a batch at a time.
        """
        size, rng = folds[0][0].points.shape[1], np.random.default_rng(seed)
        point = np.r_[np.full(size, -np.log(size) / 2), Shape()]
        mean, square, trees = np.zeros(len(point)), np.zeros(len(point)), {}
        for step in range(_STEPS):
            own, k = cls(np.exp(point[:size]), Shape(*point[size:])), step % len(folds)
            known, wanted, weights = folds[k]
            if step // len(folds) % 4 == 0:  # the neighbours change slowly
                trees[k] = Field(own, known)
            count = min(_BATCH, len(weights))
            batch = wanted.take(rng.choice(len(weights), count, p=weights / weights.sum()))
            slope = _Local(own, trees[k].around(batch.points, _WHILE_FITTING), batch).slopes()
            mean, square = 0.8 * mean + 0.2 * slope, 0.97 * square + 0.03 * slope**2
            move = (
                mean / (1 - 0.8 ** (step + 1)) / np.sqrt(square / (1 - 0.97 ** (step + 1)) + 1e-8)
            )
            point = (point - _RATE * min(1, 2 - 2 * step / _STEPS) * move).clip(-12, 6)
        return cls(np.exp(point[:size]), Shape(*point[size:].tolist()))


@dataclass(frozen=True)
class Field:
    """A process, and the rows that it has seen."""

    process: Process
    known: Sites

    @cached_property
    def _tree(self) -> tuple[Any, Floats]:
        """On the principal axes, where a tree's cuts do most good."""
        from scipy.spatial import KDTree

        scaled = self.known.points * self.process.scales
        turn = self.process.scales[:, None] * np.linalg.eigh(scaled.T @ scaled)[1]
        return KDTree(self.known.points @ turn, 32, balanced_tree=False), turn

    def around(self, points: Floats, count: int) -> Sites:
        """Rows by neighbours. The search may miss a few of the farthest, and is far quicker so."""
        (tree, turn), count = self._tree, min(count, len(self.known.points))
        return self.known.take(tree.query(points @ turn, count, 0.7)[1].reshape(-1, count))

    def __call__(self, wanted: Sites) -> Floats:
        """The mean and the variance of each row's residual."""

        def tile(first: int) -> Floats:
            some = wanted.take(slice(first, first + _TILE))
            found = _Local(self.process, self.around(some.points, NEIGHBOURS), some)
            return np.array([found.mean, found.variance])

        _ = self._tree
        return np.hstack([np.zeros((2, 0)), *in_order(tile, range(0, len(wanted.points), _TILE))])


class _Local:
    """For each row, what its neighbours say of it."""

    def __init__(self, process: Process, near: Sites, rows: Sites) -> None:
        from unbend.moments.nearest import condition

        shape = self.shape = process.shape
        self.rows, self.kernel = rows, np.exp([shape.log_smooth, shape.log_rough, shape.log_rate])
        points = np.concatenate([near.points, rows.points[:, None]], axis=1)
        self.points = np.multiply(points.mT, process.scales[:, None], order="C")
        self.logs = np.log(np.column_stack([near.spreads, rows.spreads]))
        self.sizes, excess = (
            np.exp(shape.signal_power * self.logs),
            shape.noise_power - shape.signal_power,
        )
        self.nugget = np.exp(shape.log_nugget + 2 * excess * self.logs)
        self.residuals = residuals = near.residuals / self.sizes[:, :-1]
        found = condition(self.points, self.kernel, self.nugget + _LEAST_NUGGET, residuals)
        (self.weights, self.pulls), (self.left, mean) = found[:, :, :-1], found[:, :, -1]
        self.surprise = np.mean(residuals * self.pulls, axis=1)  # 1, if they are as expected
        self.local = 1 + expit(shape.logit_local) * (self.surprise - 1)
        self.mean = self.sizes[:, -1] * mean
        self.own = self.sizes[:, -1] ** 2 * self.left * self.local
        self.variance = self.own + np.exp(shape.log_fit_share) * rows.variances

    def slopes(self) -> Floats:
        """Of the mean negative log likelihood: in the log of each scale, and then in the shape."""
        from unbend.moments.nearest import slopes

        shape, errors, count = self.shape, self.rows.residuals - self.mean, self.pulls.shape[1]
        dof, say = 2 + np.exp(shape.log_dof), expit(shape.logit_local)
        trust = (dof + 1) / (dof * self.variance + errors**2)
        in_mean, in_log = -trust * errors, (1 - trust * errors**2) / 2
        in_own = in_log * self.own / self.variance
        in_surprise, in_pull = in_own * say / self.local / count, in_mean * self.sizes[:, -1]
        p = np.column_stack([-self.weights, np.ones(len(errors))])
        a = np.column_stack([self.pulls, np.zeros(len(errors))])
        first = in_pull[:, None] / 2 * a + (in_own / self.left)[:, None] * p
        second = in_pull[:, None] / 2 * p - in_surprise[:, None] * a
        in_diagonal = first * p + second * a  # of the slope in the covariance matrix
        both = np.stack([first, second], axis=1), np.stack([p, a], axis=1)
        *in_scales, in_smooth, in_rough, in_rate = slopes(self.points, self.kernel, *both)
        in_smooth, in_rough = [in_smooth, in_rough] + in_diagonal.sum() * self.kernel[:2]
        in_nugget = in_diagonal * self.nugget
        in_residuals = in_pull[:, None] * self.weights + 2 * in_surprise[:, None] * self.pulls
        in_noise = 2 * np.sum(in_nugget * self.logs)
        in_signal = (in_mean * self.mean + 2 * in_own) @ self.logs[:, -1] - in_noise
        in_signal -= np.sum(in_residuals * self.residuals * self.logs[:, :-1])
        in_dof = np.log1p(errors**2 / (dof * self.variance)) - (trust * errors**2 - 1) / dof
        in_dof += digamma(dof / 2) - digamma((dof + 1) / 2)
        found = Shape(
            *(in_smooth, in_rough, in_rate, in_nugget.sum()),
            *(
                in_signal,
                in_noise,
                np.sum(in_own * (self.surprise - 1) / self.local) * say * (1 - say),
            ),
            *(np.sum(in_log - in_own), in_dof.sum() / 2 * (dof - 2)),
        )
        return np.asarray(np.r_[in_scales, found] / len(errors))
