"""The Kalman filter that turns rows with drifting noise into independent ones.

The noise is white, plus a fast and a slow Ornstein-Uhlenbeck level. The slow one may have a slope,
which is a third such process, so that a trend goes on for a while. A row's innovation, the error
of its forecast from the earlier rows, is independent of them. The filter is linear, so it runs over
the features and the target alike, and the usual sums then apply to the standardised innovations.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from unbend.arrays import Floats, Ints

_REMEMBERED = 256  # earlier states: enough to draw the drift, and to follow it through the past


_SQUARE = np.array([[0, 1, 3], [1, 2, 4], [3, 4, 5]])  # where `known` holds each entry


class Process(NamedTuple):
    """The variances, and the rate at which each part forgets: 1 / its correlation time."""

    white: float
    fast: float
    slow: float
    fast_rate: float
    slow_rate: float
    slope: float = 0.0
    slope_rate: float = 1.0

    @property
    def stationary(self) -> Floats:
        """The covariance of the fast level, the slow one and the slope, before any row."""
        both = self.slope / (self.slow_rate + self.slope_rate)
        slow = self.slow + (both and both / self.slow_rate)
        return np.array([[self.fast, 0, 0], [0, slow, both], [0, both, self.slope]])

    @property
    def variance(self) -> float:
        """That of a row which nothing came before."""
        return self.white + float(self.stationary[:2, :2].sum())

    def times(self, factor: float) -> "Process":
        sizes = {name: factor * getattr(self, name) for name in ("white", "fast", "slow", "slope")}
        return self._replace(**sizes)

    def carries(self, gaps: Floats) -> Floats:
        """Return the matrix that carries a state's mean over each gap, where NaN is endless."""
        gaps, carries = np.nan_to_num(gaps, nan=1e300, posinf=1e300), np.zeros((len(gaps), 3, 3))
        kept = np.exp(-np.outer(np.abs(gaps), [self.fast_rate, self.slow_rate, self.slope_rate]))
        carries[:, range(3), range(3)] = kept
        if self.slope:
            carries[:, 1, 2] = (kept[:, 1] - kept[:, 2]) / (self.slope_rate - self.slow_rate)
            carries[:, 1, 2] *= np.sign(gaps)
        return carries


@dataclass(frozen=True)
class States:
    """Some states of the filter. One that has met no row has the time -∞."""

    series: Ints
    time: Floats
    known: Floats  # how much of the state's covariance the rows have removed, as in `_SQUARE`
    levels: Floats  # states, by the two levels and the slope, by columns

    @classmethod
    def blank(cls, count: int, columns: int) -> Self:
        never = np.full(count, -np.inf)
        return cls(np.arange(count), never, np.zeros((count, 6)), np.zeros((count, 3, columns)))

    def __len__(self) -> int:
        return len(self.time)

    @property
    def removed(self) -> Floats:
        """`known`, as a matrix for each state."""
        return self.known[:, _SQUARE]

    def take(self, which: Ints) -> Self:
        return type(self)(*(array[which] for array in vars(self).values()))

    def joined(self, other: Self) -> Self:
        both = zip(vars(self).values(), vars(other).values(), strict=True)
        return type(self)(*map(np.concatenate, both))

    def whiten(
        self,
        process: Process,
        series: Ints,
        time: Floats,
        rows: Floats,
        noise: Floats | float = 0.0,
        keeping: tuple[Ints, Self] | None = None,
        gains: Floats | None = None,
    ) -> Floats:
        """Do as `Filter.whiten` does, from one state for each series.

        `keeping` holds a mark for each row, and states. A mark other than -1 says in which of those
        to save the state after that row.
        """
        from unbend.moments.kernels import whiten

        marks, kept = keeping or (np.full(len(time), -1), self)
        variances, prior = np.full(len(time), process.white) + noise, process.stationary[:2].sum(0)
        series, time = np.array(series, np.int64), np.array(time, float)  # one layout to compile
        latest, saved = ((states.time, states.known, states.levels) for states in (self, kept))
        outputs = variances, np.zeros((0, 3)) if gains is None else gains
        whiten(np.array(process, float), prior, series, time, rows, latest, saved, marks, *outputs)
        return np.asarray(variances)

    def ahead(self, process: Process, time: Floats) -> tuple[Floats, Floats]:
        """Forecast a row at a later time from each state: its columns, and its variance."""
        kept = process.carries(time - self.time)[:, :2].sum(axis=1)
        removed = np.einsum("ij,ijk,ik->i", kept, self.removed, kept)
        variance = np.maximum(process.variance - removed, process.white)
        return np.einsum("ik,ikc->ic", kept, self.levels), variance

    def errors(self, process: Process, series: Ints, time: Floats, normals: Floats) -> Floats:
        """Turn normals, which are rows by 3 by draws, into joint errors of the `ahead` levels.

        Rows go on from one another if they are of one series and are forecast from one state.
        """
        order, prior = np.lexsort((time, series)), process.stationary
        series, time, origins = series[order], time[order], self.take(order)
        follows = (series >= 0) & (series == np.roll(series, 1)) & (time >= np.roll(time, 1))
        follows &= (origins.time == np.roll(origins.time, 1)) & (np.arange(len(time)) > 0)
        carries = process.carries(time - np.where(follows, np.roll(time, 1), origins.time))
        known = np.where(follows[:, None, None], prior, origins.removed)
        scales = np.sqrt(prior.diagonal()) + 1e-150  # the slope's units are far from the levels'
        sizes, axes = np.linalg.eigh(
            (prior - carries @ known @ carries.mT) / scales / scales[:, None]
        )
        states = scales[:, None] * axes * np.sqrt(sizes.clip(0))[:, None] @ normals[order]
        for k in np.flatnonzero(follows):
            states[k] += carries[k] @ states[k - 1]
        return np.asarray(states[:, :2].sum(axis=1)[np.argsort(order)])

    def left_out(
        self, process: Process, series: Ints, time: Floats, values: Floats, noise: Floats
    ) -> tuple[Floats, Floats]:
        """Return each value's error from all the others, earlier and later, and its variance."""
        from unbend.moments.kernels import smooth

        rows, gains = values[:, None].copy(), np.full((len(time), 3), np.nan)
        weights = 1 / self.whiten(process, series, time, rows, noise, gains=gains)
        scores, where = rows[:, 0] * np.sqrt(weights), (np.array(series, np.int64), np.array(time))
        if len(time):
            smooth(np.array(process, float), *where, gains, scores, weights)
        return scores / weights, 1 / weights


@dataclass
class Filter:
    """The latest state of each series, and a few earlier ones. It changes as rows pass."""

    latest: States
    earlier: States
    places: Ints  # how many rows came before each earlier state's own
    count: int = 0

    @classmethod
    def blank(cls, n_series: int, columns: int) -> Self:
        none = np.zeros(0, np.int64)
        return cls(States.blank(n_series, columns), States.blank(0, columns), none)

    def whiten(
        self,
        process: Process,
        series: Ints,
        time: Floats,
        rows: Floats,
        noise: Floats | float = 0.0,
    ) -> Floats:
        """Replace the rows by their standardised innovations, and return the variances.

        `noise` adds to each row's white variance. A row of series -1, or one from before its
        series' latest, stands alone.
        """
        places, self.count = self.count + np.arange(len(time)), self.count + len(time)
        stride = 2 ** int(self.count // _REMEMBERED).bit_length()
        marked = np.flatnonzero(places % stride == 0)
        marks, new = np.full(len(time), -1, np.int64), States.blank(len(marked), rows.shape[1])
        marks[marked] = np.arange(len(marked))
        variances = self.latest.whiten(process, series, time, rows, noise, (marks, new))
        if len(marked):
            new.series[:] = series[marked]
            places, both = np.r_[self.places, places[marked]], self.earlier.joined(new)
            kept = np.flatnonzero((places % stride == 0) & np.isfinite(both.time))
            self.places, self.earlier = places[kept], both.take(kept)
        return variances

    def before(self, series: Ints, time: Floats, or_after: bool = False) -> States:
        """Return the state to forecast each row from: the last of its series before its time.

        With `or_after`, a row that has none is worked out backward, from the first one after it.
        """
        origins = States.blank(len(time), self.latest.levels.shape[2])
        has_series = (series >= 0) & (series < len(self.latest))
        later = has_series & (time >= self.latest.time[np.where(has_series, series, 0)])
        some = has_series & ~np.isnan(time) if or_after else later
        picks = [(some, self.latest.take(series[some]))]
        if len(self.earlier):
            # Complex numbers sort by their real part first.
            order = np.argsort(keys := self.earlier.series + 1j * self.earlier.time)
            at = np.searchsorted(keys[order], series + 1j * np.nan_to_num(time)) - 1
            after = order[(at + 1).clip(max=len(order) - 1)]
            first = some & ~later & (self.earlier.series[after] == series)
            picks.append((first, self.earlier.take(after[first])))
            past = ~later & ~np.isnan(time) & (at >= 0) & (self.earlier.series[order[at]] == series)
            picks.append((past, self.earlier.take(order[at[past]])))
        for which, states in picks:
            origins.time[which], origins.known[which] = states.time, states.known
            origins.levels[which] = states.levels
        return origins

    def carried(self, columns: Ints, n_series: int) -> Self:
        """Return a copy with more series and with these columns, where -1 is a new column."""

        def moved(states: States) -> States:
            levels = np.where(columns >= 0, states.levels[:, :, columns], 0)
            return States(states.series, states.time, states.known, np.ascontiguousarray(levels))

        new = States.blank(n_series, len(columns)).take(np.arange(len(self.latest), n_series))
        latest = moved(self.latest).joined(new)
        return type(self)(latest, moved(self.earlier), self.places, self.count)
