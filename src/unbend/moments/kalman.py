"""The Kalman filter that turns rows with drifting noise into independent ones.

The noise is white, plus a fast and a slow Ornstein-Uhlenbeck level. A row's innovation, the error
of its forecast from the earlier rows, is independent of them. The filter is linear, so it runs over
the features and the target alike, and the usual sums then apply to the standardised innovations.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from unbend.arrays import Floats, Ints

_REMEMBERED = 256  # earlier states: enough to draw the drift, and to follow it through the past


class Process(NamedTuple):
    """Three variances, and the rate at which each level forgets: 1 / its correlation time."""

    white: float
    fast: float
    slow: float
    fast_rate: float
    slow_rate: float


@dataclass(frozen=True)
class States:
    """Some states of the filter. One that has met no row has the time -∞."""

    series: Ints
    time: Floats
    known: Floats  # how much of the levels' covariance the rows have removed: fast, both, slow
    levels: Floats  # states by the two levels by columns

    @classmethod
    def blank(cls, count: int, columns: int) -> Self:
        never = np.full(count, -np.inf)
        return cls(np.arange(count), never, np.zeros((count, 3)), np.zeros((count, 2, columns)))

    def __len__(self) -> int:
        return len(self.time)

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
        keeping: tuple[Ints, Self] | None = None,
    ) -> Floats:
        """Do as `Filter.whiten` does, from one state for each series.

        `keeping` holds a mark for each row, and states. A mark other than -1 says in which of those
        to save the state after that row.
        """
        from unbend.moments.kernels import whiten

        (marks, kept), variances = keeping or (np.full(len(time), -1), self), np.empty(len(time))
        series, time = np.array(series, np.int64), np.array(time, float)  # one layout to compile
        latest, saved = ((states.time, states.known, states.levels) for states in (self, kept))
        whiten(np.array(process), series, time, rows, latest, saved, marks, variances)
        return variances

    def ahead(self, process: Process, time: Floats) -> tuple[Floats, Floats]:
        """Forecast a row at a later time from each state: its columns, and its variance."""
        gap = np.nan_to_num(time - self.time, nan=np.inf, posinf=np.inf)
        fast, slow = kept = np.exp(-np.outer([process.fast_rate, process.slow_rate], gap))
        removed = np.einsum("ki,ik->i", [fast**2, 2 * fast * slow, slow**2], self.known)
        variance = np.maximum(sum(process[:3]) - removed, process.white)
        return np.einsum("ki,ikc->ic", kept, self.levels), variance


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

    def whiten(self, process: Process, series: Ints, time: Floats, rows: Floats) -> Floats:
        """Replace the rows by their standardised innovations, and return the variances.

        A row of series -1, or one from before its series' latest, stands alone.
        """
        places, self.count = self.count + np.arange(len(time)), self.count + len(time)
        stride = 2 ** int(self.count // _REMEMBERED).bit_length()
        marked = np.flatnonzero(places % stride == 0)
        marks, new = np.full(len(time), -1, np.int64), States.blank(len(marked), rows.shape[1])
        marks[marked] = np.arange(len(marked))
        variances = self.latest.whiten(process, series, time, rows, (marks, new))
        if len(marked):
            new.series[:] = series[marked]
            places, both = np.r_[self.places, places[marked]], self.earlier.joined(new)
            kept = np.flatnonzero((places % stride == 0) & np.isfinite(both.time))
            self.places, self.earlier = places[kept], both.take(kept)
        return variances

    def before(self, series: Ints, time: Floats) -> States:
        """Return the state to forecast each row from: the last of its series before its time."""
        origins = States.blank(len(time), self.latest.levels.shape[2])
        has_series = (series >= 0) & (series < len(self.latest))
        later = has_series & (time >= self.latest.time[np.where(has_series, series, 0)])
        picks = [(later, self.latest.take(series[later]))]
        if len(self.earlier):
            # Complex numbers sort by their real part first.
            order = np.argsort(keys := self.earlier.series + 1j * self.earlier.time)
            at = np.searchsorted(keys[order], series + 1j * np.nan_to_num(time)) - 1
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
