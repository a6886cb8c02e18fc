"""Noise that drifts in time. It is no term of η, but it goes with them into every sum."""

from dataclasses import dataclass

import numpy as np

from unbend.arrays import Encoded, Floats, Ints
from unbend.moments.kalman import Filter, Process


@dataclass(frozen=True)
class Drift:
    """The process is scaled so that a typical row, given those before it, has variance 1."""

    time: str
    series: str | None  # the column of groups, if each has its own
    process: Process
    widening: float = 1.0  # of the drift in a forecast, since its own size is in doubt

    def of_rows(self, x: Encoded) -> tuple[Ints, Floats]:
        """Each row's series, which is -1 if it has none, and its time."""
        time = x[self.time]
        return (np.zeros(len(time)) if self.series is None else x[self.series]).astype(int), time

    def whiten(self, x: Encoded, rows: Floats, state: Filter | None = None) -> Floats:
        """Filter rows that are in time order, in place, and give the variance that each had."""
        series, time = self.of_rows(x)
        state = state or Filter.blank(series.max(initial=0) + 1, rows.shape[1])
        return state.whiten(self.process, series, time, rows)

    @property
    def correlation_time(self) -> float:
        """The time in which the fast level's correlation falls to 1/e."""
        return 1 / self.process.fast_rate
