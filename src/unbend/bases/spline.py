"""Cubic B-splines for a numeric column, and the priors that keep their sum smooth."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from unbend.arrays import Floats, Ints

_INTERVALS = 20  # enough that the prior, and not the knots, sets the smoothness
_MOST_INTERVALS = 40  # more would follow finer detail, and slow the solve
_ROWS_AN_INTERVAL = 50  # for each one past the usual number
# How much more a shape may bend between its sparsest knots than its densest. It grows with the
# square of the intervals, or finer knots would stiffen a sparse end.
_STRETCH = 4.0


def n_intervals(mass: float) -> int:
    """Return the most intervals between knots that so many rows call for."""
    return int(np.clip(mass / _ROWS_AN_INTERVAL, _INTERVALS, _MOST_INTERVALS))


class Pieces(NamedTuple):
    """A basis as cubics. Piece k is used where k knots lie at or below x; the last is for NaN."""

    origin: Floats
    scale: Floats  # the local position is u = (x - origin) * scale
    start: Ints  # the first of the four functions that are not zero here
    cubics: Floats  # [piece, power of u, function]


@dataclass(frozen=True)
class Spline:
    """B-splines on `knots`, in slots: [under] B0 … Bk [over] [missing].

    Beyond the knots the B-splines hold still. With `extends`, the slots `under` and `over` hold
    the distance past each end, so that a straight line can go on. With `periodic`, the knots
    span one period; its `bends` need them evenly spaced.
    """

    knots: Floats
    extends: bool = False
    periodic: bool = False
    missing: bool = False

    @property
    def n_splines(self) -> int:
        return len(self.knots) + 2

    @property
    def size(self) -> int:
        return self.n_splines + 2 * self.extends + self.missing

    @property
    def splines(self) -> slice:
        """The slots of the B-splines."""
        return slice(int(self.extends), self.extends + self.n_splines)

    @property
    def unit(self) -> Floats:
        """The coefficients of the constant 1."""
        return self._slots(np.ones((self.n_splines, 1)), missing=1.0)[:, 0]

    @cached_property
    def _padded(self) -> Floats:
        """The knots on [0, 1], with three more at each end."""
        inner = (self.knots - self.knots[0]) / (self.knots[-1] - self.knots[0])
        if self.periodic:
            return np.concatenate([inner[-4:-1] - 1, inner, 1 + inner[1:4]])
        return np.concatenate([np.zeros(3), inner, np.ones(3)])

    @cached_property
    def pieces(self) -> Pieces:
        knots, shift = self.knots, int(self.extends)
        intervals = len(knots) - 1
        cubics = np.zeros((intervals + 3, 4, 4))
        cubics[1:-2] = _cubics(self._padded)
        cubics[0, 0, shift:] = cubics[1, 0, : 4 - shift]
        cubics[-2, 0, : 4 - shift] = cubics[-3].sum(axis=0)[shift:]
        cubics[0, 1, 0] = cubics[-2, 1, 3] = shift
        cubics[-1, 0, 0] = self.missing
        span = knots[-1] - knots[0]
        inner = shift + np.arange(intervals)
        return Pieces(
            origin=np.r_[knots[0], knots, 0.0],
            scale=1 / np.r_[span, np.diff(knots), span, 1.0],
            start=np.r_[0, inner, inner[-1] + shift, self.size - 1],
            cubics=cubics,
        )

    @property
    def _centres(self) -> Floats:
        """Greville's abscissae: as coefficients, they give the straight line from 0 to 1."""
        padded = self._padded
        return (padded[1:-3] + padded[2:-2] + padded[3:-1]) / 3

    @cached_property
    def _ranks(self) -> Floats:
        """Greville's abscissae for evenly spaced knots, which give a line in the rank of x."""
        even = (np.arange(-2, len(self.knots) + 2) / (len(self.knots) - 1)).clip(0, 1)
        return np.asarray((even[:-2] + even[1:-1] + even[2:]) / 3)

    def wrapped(self, x: Floats) -> Floats:
        """Move x by whole periods to lie among the knots."""
        return self.knots[0] + (x - self.knots[0]) % np.ptp(self.knots) if self.periodic else x

    def inserting(self, knots: Floats) -> Self:
        """Add these knots, except any that only rounding sets apart from another."""
        near, new = 1e-13 * np.ptp(self.knots), np.unique(knots)
        apart = np.abs(new[:, None] - self.knots).min(axis=1) > near
        apart &= np.diff(new, prepend=-np.inf) > near
        return replace(self, knots=np.union1d(self.knots, new[apart]))

    def expressing(self, other: "Spline", coefficients: Floats) -> Floats:
        """Re-express coefficients of another spline, whose knots are among these, in this one.

        A B-spline's coefficient is the blossom of the cubic at its three inner knots.
        """
        inner = np.lib.stride_tricks.sliding_window_view(self._padded[1:-1], 3)
        edges, pieces = (other.knots - self.knots[0]) / np.ptp(self.knots), other.pieces
        at = np.searchsorted(edges, inner[:, 1], "right").clip(1, len(edges) - 1)
        a, b, c = (inner.T - edges[at - 1]) / np.diff(edges)[at - 1]
        powers = [np.ones(len(a)), (a + b + c) / 3, (a * b + b * c + c * a) / 3, a * b * c]
        four = coefficients[pieces.start[at, None] + np.arange(4)]
        mix = np.einsum("pi,ipk->ik", powers, pieces.cubics[at])
        slots = self._slots(np.einsum("ik,ikf->if", mix, four))
        if other.size > other.n_splines:
            extra, other_extra = (np.delete(np.arange(s.size), s.splines) for s in (self, other))
            slots[extra] = coefficients[other_extra]
        return slots

    def blocks(self, typical: Floats, straight: bool = False) -> list[Floats]:
        """Return the features, as slots by features, in blocks with a prior precision each.

        `typical` is the mean of the slots over the rows. Features are centred on it, so that a
        missing value has the average effect until the data say otherwise.
        """
        if self.periodic:
            blocks = np.split(self.bends(), [2], axis=1)
        else:
            blocks = [self.line()] if straight else [self.line(), self.rank_line(), self.bends()]
        present = self.unit - self.gap()[:, 0]
        centred = [block - np.outer(present, typical @ block) for block in blocks]
        return [*centred, self.gap()] if self.missing else centred

    def line(self) -> Floats:
        """Return the coefficients of a straight line, as one column."""
        return self._slots(self._centres[:, None] - 0.5, slopes=(1.0, 1.0))

    def rank_line(self) -> Floats:
        """Return a line in the rank of x, which is how a log looks on a skewed column."""
        ranks = self._ranks
        quarter = max(1, len(ranks) // 4)
        # Past each end it goes on no faster than it rose there, nor than it rose overall.
        under, over = (
            min(1.0, (ranks[a] - ranks[b]) / (self._centres[a] - self._centres[b]))
            for a, b in [(0, quarter), (-1, -1 - quarter)]
        )
        return self._slots(ranks[:, None] - 0.5, slopes=(under, over))

    def bends(self) -> Floats:
        """Return curves, smoothest first, whose N(0, 1) mix is an integrated random walk."""
        if self.periodic:
            intervals = len(self.knots) - 1
            order = np.arange(2, intervals + 1)
            cycles = order // 2
            angle = 2 * np.pi * np.outer(np.arange(self.n_splines) % intervals, cycles) / intervals
            return self._slots(np.where(order % 2, np.sin(angle), np.cos(angle)) / cycles**2)
        ranks = self._ranks
        # The walk runs on an axis between x and its rank: detail goes where the rows are, and
        # the sparse ends still have room to bend.
        sparseness = np.diff(self._centres).clip(1e-300) / np.diff(ranks)
        stretch = np.log(_STRETCH * max(1, (len(self.knots) - 1) / _INTERVALS) ** 2)
        power = stretch / max(np.ptp(np.log(sparseness)), stretch)
        gaps = np.diff(ranks) * sparseness**power
        axis = np.r_[0, np.cumsum(gaps)] / gaps.sum()
        hinges = np.maximum(axis[:, None] - axis[1:-1], 0) * np.sqrt(axis[2:] - axis[:-2])
        straight = np.linalg.qr(np.vander(axis, 2)).Q
        shapes, sizes, _ = np.linalg.svd(hinges - straight @ (straight.T @ hinges), False)
        return self._slots(shapes * sizes / sizes[0] * np.sqrt(len(axis)) / 2)

    def steps(self) -> Floats:
        """Return smooth steps from 0 to 1. Any mix of them with no negative weight rises."""
        return self._slots(np.tri(self.n_splines)[:, 1:])

    def gap(self) -> Floats:
        """Return the indicator of a missing value, as one column."""
        return self._slots(np.zeros((self.n_splines, 1)), missing=1.0)

    def rises(self) -> Floats:
        """Return the matrix A for which coefficients c give a rising function if A c ≥ 0."""
        slots = np.eye(self.size)
        steps = np.diff(slots[self.splines], axis=0)
        return np.vstack([steps, slots[[0, self.n_splines + 1]]]) if self.extends else steps

    def _slots(
        self, splines: Floats, slopes: tuple[float, float] = (0.0, 0.0), missing: float = 0.0
    ) -> Floats:
        slots = np.full((self.size, splines.shape[1]), missing)
        slots[self.splines] = splines
        if self.extends:
            slots[0], slots[self.n_splines + 1] = slopes
        return slots


def _cubics(padded: Floats) -> Floats:
    """Run the Cox-de Boor recursion on each interval's polynomials in its local position."""
    at = np.arange(3, len(padded) - 4)[:, None, None]
    left, width = padded[at], padded[at + 1] - padded[at]
    cubics = np.zeros((len(at), 4, 4))
    cubics[:, 0, 0] = 1
    for degree in range(1, 4):
        ends = at + np.arange(1, degree + 1)
        first, last = padded[ends - degree], padded[ends]
        share = cubics[:, :, :degree] / (last - first)
        times_u = share[:, [3, 0, 1, 2]] * width
        cubics[:, :, :degree] = share * (last - left) - times_u
        cubics[:, :, 1 : degree + 1] += share * (left - first) + times_u
    return cubics
