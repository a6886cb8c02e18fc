"""An average of Gaussian processes, for the few rows of an experiment.

    k(a, b) = Π (1 - wⱼ + wⱼ kⱼ(aⱼ, bⱼ))

Each kⱼ is Matérn's 5/2 for a number, and equality for a level. So the sum has main effects, pairs
and so on, each weaker than the last. With few rows the main risk is to choose one w, length and
noise, so many sets are drawn from their prior, resampled by the evidence, and moved by Metropolis's
rule. A set also bends the target's scale. The first axis of an array runs over the sets.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy.special import expit, ndtr, ndtri, stdtrit

from unbend.arrays import Bools, Floats, Ints

_DRAWN, _KEPT = 192, 16
_STAGES, _MOVES = 6, 4  # from the prior to the posterior; Metropolis's steps at each
_CELLS = 2**16  # sets times points times rows at a time
_LEVEL = 0.25  # the variance of the mean log odds, over the signal's
_NEWTON = 6  # steps, for a target of yes or no


class Sets(NamedTuple):
    """Hyperparameters, from coordinates whose prior is the standard normal."""

    weights: Floats
    rates: Floats  # 1 over the lengths
    noise: Floats  # its variance over the signal's; for yes or no, the signal's own variance
    bend: Floats

    @classmethod
    def of(cls, coordinates: Floats) -> Self:
        size = (coordinates.shape[1] - 4) // 2
        weights, lengths = coordinates[:, :size], coordinates[:, size:-4]
        weight, length, noise, bend = coordinates[:, -4:].T
        weights = expit(0.5 + 1.5 * weight[:, None] + 1.2 * weights)
        lengths = 0.6 * np.exp(0.5 * length[:, None] + 0.5 * lengths)
        return cls(
            weights, 1 / lengths, 1e-6 + np.exp(-4.5 + 2.5 * noise), (0.8 * bend).clip(-2.5, 2.5)
        )


def kernel(
    sets: Sets, a: Floats, b: Floats, is_level: Bools, precision: type = np.float64
) -> Floats:
    """Return it between the rows of a and those of b, whose numbers run from about 0 to 1."""
    apart = np.abs(a.T[:, :, None] - b.T[:, None]).reshape(len(is_level), -1)
    return _at_distances(sets, apart.astype(precision), is_level).reshape(-1, len(a), len(b))


def _at_distances(sets: Sets, apart: Floats, is_level: Bools) -> Floats:
    total = np.ones((len(sets.noise), apart.shape[1]), apart.dtype)
    weights, rates = (
        k.T[..., None].astype(apart.dtype) for k in (sets.weights, np.sqrt(5) * sets.rates)
    )
    for weight, rate, distance, is_one in zip(weights, rates, apart, is_level, strict=True):
        if is_one:
            total *= 1 - weight * (distance > 0)
            continue
        r = rate * distance
        factor = (weight / 3 * r + weight) * r + weight
        factor *= np.exp(-r)
        factor += 1 - weight
        total *= factor
    return total


class Design(NamedTuple):
    """Some rows, with the distances between each two worked out once."""

    x: Floats
    is_level: Bools
    below: tuple[Ints, ...]
    apart: Floats

    @classmethod
    def of(cls, x: Floats, is_level: Bools) -> Self:
        i, j = np.tril_indices(len(x), -1)
        return cls(x, is_level, (i, j), np.ascontiguousarray(np.abs(x[i] - x[j]).T))


@dataclass(frozen=True)
class Scale:
    """z = asinh((y - end) / s), which is like a log away from one end of the readings."""

    low: float
    high: float
    bend: Floats  # 0 for no bend; above it the low end is stretched, and below it the high end

    @cached_property
    def _shape(self) -> tuple[Floats, Floats]:
        sharpness = (10 ** np.abs(self.bend) - 1 + 1e-3)[:, None]
        return np.where(self.bend > 0, self.low, self.high)[:, None], sharpness / (
            self.high - self.low or 1
        )

    def __call__(self, y: Floats) -> Floats:
        end, rate = self._shape
        return np.asarray(
            np.arcsinh((y - end) * rate) / np.arcsinh((self.high - self.low or 1) * rate)
        )

    def log_slope(self, y: Floats) -> Floats:
        end, rate = self._shape
        return np.asarray(
            np.log(
                rate
                / np.hypot(1, (y - end) * rate)
                / np.arcsinh((self.high - self.low or 1) * rate)
            )
        )

    def inverse(self, z: Floats) -> Floats:
        end, rate = self._shape
        return np.asarray(
            end + np.sinh((z * np.arcsinh((self.high - self.low or 1) * rate)).clip(-30, 30)) / rate
        )


class Odds(Scale):
    """For yes or no, z is the log odds of a chance."""

    def __call__(self, y: Floats) -> Floats:
        return np.asarray(np.log(y / (1 - y)) + 0 * self.bend[:, None])

    def inverse(self, z: Floats) -> Floats:
        return np.asarray(expit(z))


@dataclass(frozen=True)
class Process:
    """z = level + signal + noise at the rows x. The level has a flat prior, or a wide one."""

    sets: Sets
    x: Floats
    is_level: Bools
    scale: Scale
    z: Floats
    noise: Floats  # of each row, over `variance`
    variance: Floats  # of the signal

    @classmethod
    def fitted(
        cls, x: Floats, y: Floats, is_level: Bools, is_binary: bool, rng: np.random.Generator
    ) -> Self:
        """By sequential Monte Carlo, which takes in the likelihood a share at a time."""
        build, design = cls._of_chances if is_binary else cls._of_readings, Design.of(x, is_level)

        def evidence(coordinates: Floats) -> Floats:
            return np.nan_to_num(build(Sets.of(coordinates), design, y)[1], nan=-np.inf)

        points = rng.normal(size=(_DRAWN, 2 * x.shape[1] + 4))
        logs, step = evidence(points), 0.45
        for before, power in zip(
            powers := np.r_[0, np.geomspace(0.3, 1, _STAGES)], powers[1:], strict=False
        ):
            shares = np.cumsum(np.exp((power - before) * (logs - logs.max())))
            kept = np.searchsorted(shares, (np.arange(_KEPT) + rng.random()) / _KEPT * shares[-1])
            points, logs = points[kept], logs[kept]
            for _ in range(_MOVES):  # these steps leave the prior as it is (Cotter et al. 2013)
                sizes = np.where(rng.random(points.shape) < 0.4, step, 0)
                trial = np.sqrt(1 - sizes**2) * points + sizes * rng.normal(size=points.shape)
                taken = np.log(rng.random(_KEPT)) < power * ((tried := evidence(trial)) - logs)
                points[taken], logs[taken] = trial[taken], tried[taken]
                step = min(step * np.exp(taken.mean() - 0.3), 0.9)
        return build(Sets.of(points), design, y)[0]

    @classmethod
    def _of_readings(cls, sets: Sets, design: Design, y: Floats) -> tuple[Self, Floats]:
        """The signal's variance is integrated out."""
        scale, count = Scale(float(y.min()), float(y.max()), sets.bend), len(y)
        z, noise = scale(y), sets.noise[:, None] + np.zeros(count)
        # One factor of the bordered matrix gives the determinant, the level and the misfit.
        lower, each = np.zeros((len(z), count + 2, count + 2)), np.arange(count + 2)
        lower[:, design.below[0], design.below[1]] = _at_distances(
            sets, design.apart, design.is_level
        )
        lower[:, each, each] = np.where(each < count, 1 + sets.noise[:, None], 1e30)
        lower[:, -2, :count], lower[:, -1, :count] = 1, z
        root = np.linalg.cholesky(lower)
        one, left = root[:, -2, :count], root[:, -1, :count]
        mass = np.sum(one**2, axis=1)
        misfit = np.sum(left**2, axis=1) - np.sum(one * left, axis=1) ** 2 / mass + 1e-12
        logs = np.log(np.einsum("sii->si", root)[:, :count]).sum(axis=1) + np.log(mass) / 2
        evidence = (
            scale.log_slope(y).mean(axis=1) * (count - 1) - logs - (count - 1) / 2 * np.log(misfit)
        )
        return cls(sets, *design[:2], scale, z, noise, misfit / (count - 1)), evidence

    @classmethod
    def _of_chances(cls, sets: Sets, design: Design, y: Floats) -> tuple[Self, Floats]:
        """By Laplace's method, whose working response stands for the readings."""
        x, is_level = design[:2]
        variance, eye = 9 * np.exp(sets.bend), np.eye(len(y))
        prior, f = (
            variance[:, None, None] * (kernel(sets, x, x, is_level) + _LEVEL),
            np.zeros((len(variance), len(y))),
        )
        for _ in range(_NEWTON):
            noise = 1 / ((p := expit(f)) * (1 - p)).clip(1e-4)
            z, covariance = f + (y - p) * noise, prior + noise[:, None] * eye
            pull = np.linalg.solve(covariance, z[..., None])[..., 0]
            f = z - noise * pull
        cost = np.sum(pull * f - np.log(noise), axis=1) + np.linalg.slogdet(covariance)[1]
        evidence = -np.logaddexp(0, (1 - 2 * y) * f).sum(axis=1) - cost / 2
        return cls(
            sets, x, is_level, Odds(0, 1, sets.bend), z, noise / variance[:, None], variance
        ), evidence

    @cached_property
    def _solved(self) -> tuple[Floats, Floats]:
        """The inverse of the rows' covariance's root, and that times z about its mean."""
        covariance = kernel(self.sets, self.x, self.x, self.is_level) + self._level
        root = np.linalg.inv(
            np.linalg.cholesky(covariance + self.noise[:, None] * np.eye(len(self.x)))
        )
        return root, np.einsum("sij,sj->si", root, self.z - self._centre)

    @property
    def _level(self) -> float:
        return _LEVEL if isinstance(self.scale, Odds) else 30.0

    @property
    def _centre(self) -> Floats:
        return np.asarray(self.z.mean(axis=1, keepdims=True) * (not isinstance(self.scale, Odds)))

    def at(self, points: Floats) -> tuple[Floats, Floats]:
        """Return the mean and the sd of z without its noise, by sets by points."""
        (root, left), means, sds = self._solved, [], []
        for some in np.array_split(points, len(points) * self.z.size // _CELLS + 1):
            across = (
                kernel(self.sets, some, self.x, self.is_level, np.float32) + np.float64(self._level)
            ) @ root.mT
            means.append((across @ left[..., None])[..., 0] + self._centre)
            sds.append(
                np.sqrt(
                    (1 + self._level - np.einsum("spn,spn->sp", across, across)).clip(1e-8)
                    * self.variance[:, None]
                )
            )
        return np.hstack(means), np.hstack(sds)

    def expecting(self, points: Floats) -> Self:
        """Return it as if these runs had come out as expected."""
        z = self.at(points)[0]
        noise = 4 / self.variance if isinstance(self.scale, Odds) else self.sets.noise
        return replace(
            self,
            x=np.vstack([self.x, points]),
            z=np.hstack([self.z, z]),
            noise=np.hstack([self.noise, noise[:, None] + 0 * z]),
        )

    def chance(self, points: Floats, low: float, high: float) -> Floats:
        """Return the chance that the mean at each point is within these limits."""
        mean, sd = self.at(points)
        ends = (
            np.clip([low, high], 1e-9, 1 - 1e-9)
            if isinstance(self.scale, Odds)
            else np.array([low, high])
        )
        low_z, high_z = self.scale(ends).T[..., None]
        return np.asarray(np.mean(ndtr((high_z - mean) / sd) - ndtr((low_z - mean) / sd), axis=0))

    def summary(self, points: Floats, level: float) -> Floats:
        """Return the mean of a new reading and its interval; or of a chance, and that one's."""
        mean, sd = self.at(points)
        if is_reading := not isinstance(self.scale, Odds):
            sd = np.sqrt(sd**2 + (self.sets.noise * self.variance)[:, None])
        shares = (np.arange(200) + 0.5) / 200
        steps = stdtrit(max(len(self.x) - 1, 2), shares) if is_reading else ndtri(shares)
        z = mean[:, None] + sd[:, None] * steps[:, None]
        values = self.scale.inverse(z.reshape(len(z), -1)).reshape(-1, len(points))
        lower, upper = np.quantile(values, [(1 - level) / 2, (1 + level) / 2], axis=0)
        return np.array([values.clip(lower, upper).mean(axis=0), lower, upper])
