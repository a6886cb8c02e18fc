"""Many curves' deviances in one array, with their slopes and curvatures.

The last axis of every array runs over the curves, so each operation is one long loop. A curve with
fewer rows than the others is padded with rows of no weight.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np

from unbend.arrays import Bools, Floats
from unbend.laws.coordinates import Coordinates
from unbend.solve.stacked import diagonal, dot, times

# From the target, its further columns and the means, to each row's ℓ, ℓ' and -ℓ'' in its mean.
RowLikelihood = Callable[[Floats, Mapping[str, Floats], Floats], Any]

_CELLS = 2**15  # rows times curves at a time, which stay in the cache
_LONG = 64  # rows, from which a matrix product for each curve is the quicker way to its sums


class Prior(NamedTuple):
    """What is known besides a curve's own rows: it adds dᵀ(precision · d + 2 pull) to the deviance,
    where d is the point less the centre.
    """

    centre: Floats
    precision: Floats
    pull: Floats


class Local(NamedTuple):
    """Near the points, the deviance changes by dᵀ(information · d - 2 score)."""

    points: Floats
    deviance: Floats  # infinite where the curve is not defined
    score: Floats
    information: Floats


def _some(array: Any, which: Any) -> Any:
    """Unlike indexing, `take` keeps the curves' axis the one that is contiguous."""
    if isinstance(which, slice):
        return array[..., which]
    return array.take(np.flatnonzero(which) if which.dtype == bool else which, axis=-1)


def taken(arrays: Any, which: Any) -> Any:
    """Return a named tuple with only some of the curves in each of its arrays."""
    return type(arrays)(*(_some(array, which) for array in arrays))


def chosen(mask: Bools, these: Any, others: Any) -> Any:
    """Return a named tuple with `these` arrays' entries for the curves in the mask."""
    return type(these)(*(np.where(mask, a, b) for a, b in zip(these, others, strict=True)))


def put(arrays: Any, which: Any, parts: Any) -> None:
    """Write some curves' entries into each array of a tuple."""
    for whole, part in zip(arrays, parts, strict=True):
        whole[..., which] = part


@dataclass(frozen=True)
class Batch:
    """Each curve's deviance is Σ (root · (y - mean))², or else -2 Σ root² ℓ, and its prior's."""

    coordinates: Coordinates
    x: Floats  # inputs by rows by curves
    y: Floats
    roots: Floats  # of the rows' weights
    likelihood: RowLikelihood | None = None
    marks: Mapping[str, Floats] = field(default_factory=dict)  # what else it reads of a row
    prior: Prior | None = None

    @classmethod
    def of_prior(cls, coordinates: Coordinates, n_inputs: int, prior: Prior) -> Self:
        none = np.zeros((n_inputs, 0, prior.centre.shape[1]))
        return cls(coordinates, none, none[0], none[0], prior=prior)

    def take(self, which: Any) -> Self:
        x, y, roots = (_some(array, which) for array in (self.x, self.y, self.roots))
        marks = {name: _some(values, which) for name, values in self.marks.items()}
        prior = self.prior and taken(self.prior, which)
        return replace(self, x=x, y=y, roots=roots, marks=marks, prior=prior)

    def local(self, points: Floats) -> Local:
        if (pieces := self.y.size // _CELLS) < 2 or points.shape[1] < 2 * pieces:
            return self._local(points)
        edges = np.arange(pieces + 1) * points.shape[1] // pieces
        parts = (self.take(k).local(points[:, k]) for k in map(slice, edges, edges[1:]))
        return Local(*(np.concatenate(arrays, axis=-1) for arrays in zip(*parts, strict=True)))

    @np.errstate(all="ignore")
    def flat_deviance(self, start: Floats) -> Floats:
        """Return that of the best constant, without the prior. The search begins at `start`."""
        weights, level = self.roots**2, start
        for _ in range(8 if self.likelihood else 2):  # Fisher's scoring, which is exact for squares
            errors = self.y - level
            value, score, weight = -(errors**2) / 2, errors, np.ones(self.y.shape)
            if self.likelihood:
                value, score, weight = self.likelihood(self.y, self.marks, level + 0 * self.y)
            level = level + dot(weights, score) / dot(weights, weight)
        return -2 * dot(weights, value)

    @np.errstate(all="ignore")
    def _local(self, points: Floats) -> Local:
        """A slope that is not finite, as on a plateau that overflows, has the limit 0."""
        mean, slopes = self.coordinates.at(self.x, points)
        columns, roots = np.empty((len(points) + 1, *self.y.shape)), self.roots
        if self.likelihood:
            value, score, weight = self.likelihood(self.y, self.marks, mean)
            columns[-1], roots = roots * score / np.sqrt(weight), roots * np.sqrt(weight)
        else:
            np.multiply(self.y - mean, roots, out=columns[-1])
        for column, slope in zip(columns, slopes, strict=False):
            np.multiply(slope, roots, out=column)
            if not np.isfinite(column.sum()):
                column[~np.isfinite(column)] = 0
        sums = _products(columns)
        deviance = -2 * dot(self.roots**2, value) if self.likelihood else sums[-1, -1]
        score, information = sums[-1, :-1], sums[:-1, :-1]
        if self.prior:
            centre, precision, pull = self.prior
            push = times(precision, points - centre) + pull
            deviance = deviance + dot(points - centre, push + pull)
            score, information = score - push, information + precision
        is_finite = np.isfinite(deviance + (diagonal(information) + points).sum(axis=0))
        return Local(points, np.where(is_finite, deviance, np.inf), score, information)


def _products(columns: Floats) -> Floats:
    """Return each curve's sums of products of these columns."""
    if columns.shape[1] >= _LONG:
        by_curve = np.ascontiguousarray(columns.transpose(2, 0, 1))
        return np.ascontiguousarray((by_curve @ by_curve.mT).transpose(1, 2, 0))
    sums = np.empty((len(columns), len(columns), columns.shape[2]))
    for j, column in enumerate(columns):
        sums[j:, j] = np.einsum("inc,nc->ic", columns[j:], column, out=sums[j, j:])
    return sums
