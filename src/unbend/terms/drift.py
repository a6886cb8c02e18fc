"""A level that drifts in time: a Gaussian process, which Kalman's filter integrates out."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from unbend.arrays import Encoded, Floats, Ints, Record
from unbend.errors import InputError
from unbend.moments.kalman import Filter, Process
from unbend.tables.variable import Variable
from unbend.terms.term import Common, Effect, MainEffect, RandomTerm

_PROCESS = (
    *("white_variance", "fast_variance", "slow_variance", "fast_rate", "slow_rate"),
    *("slope_variance", "slope_rate"),
)


@dataclass(frozen=True, eq=False)
class DriftTerm(RandomTerm):
    """A measurement's drift is part of its noise, and is scaled so that a typical row, given those
    before it, has variance 1. Any other is `latent`: it is part of η, and has no white noise.
    """

    kind = "drift"

    series: str | None  # the column of groups, if each group drifts by itself
    process: Process
    widening: float = 1.0  # of the drift in a forecast, since its size is only an estimate
    latent: float = 0.0  # if it is: the most variance that a forecast of it may have

    @classmethod
    def of(cls, time: Variable, series: str | None) -> Self:
        """Return a term that does not drift yet."""
        return cls((time,), np.zeros((0, 0)), (), series, Process(1, 0, 0, 0, 0))

    @property
    def name(self) -> str:
        return f"{self.columns[0]} (drift)"

    @property
    def credited(self) -> tuple[str, ...]:
        return (self.name,)

    @property
    def correlation_time(self) -> float:
        """The time in which the fast level's correlation falls to 1/e."""
        return 1 / self.process.fast_rate

    @property
    def roams(self) -> bool:
        """Whether it may be so far from 0 that a row with no state to go by would have no mean."""
        return bool(self.latent or self.process.slope)

    def of_rows(self, x: Encoded) -> tuple[Ints, Floats]:
        """Return each row's series, which is -1 if it has none, and its time."""
        time = x[self.columns[0]]
        return (np.zeros(len(time)) if self.series is None else x[self.series]).astype(int), time

    def n_series(self, x: Encoded) -> int:
        return int(self.of_rows(x)[0].max(initial=0)) + 1

    def whiten(
        self, x: Encoded, rows: Floats, state: Filter | None = None, noise: Floats | float = 0.0
    ) -> Floats:
        """Filter rows that are in time order, in place, and return the variance that each had."""
        state = state or Filter.blank(self.n_series(x), rows.shape[1])
        return state.whiten(self.process, *self.of_rows(x), rows, noise)

    def grid(self, points: int) -> dict[str, Floats]:
        (time,) = self.variables
        return {time.name: np.linspace(time.low, time.high, points)}

    def describe(self, effect: Effect) -> str:
        return "drifts"

    @property
    def factors(self) -> tuple[MainEffect, ...]:
        raise InputError(
            f"The drift in {self.columns[0]!r} cannot be exported: a forecast starts from the "
            "latest rows, and `update` moves it on. Use `predict`, or fit without `time`, and "
            "give any cycle as a `periodic` column."
        )

    def record(self) -> Record:
        process = dict(zip(_PROCESS, self.process, strict=True))
        own = {"series": self.series, "widening": self.widening, "latent": self.latent}
        return super().record() | own | process

    @classmethod
    def restored(cls, record: Record, term: Callable[[Record], Any], common: Common) -> Self:
        process = Process(*(record[key] for key in _PROCESS))
        return cls(*common, record["series"], process, record["widening"], record["latent"])


@dataclass(frozen=True, eq=False)
class DriftEffect(Effect):
    """The drift's level in each row, as the filter forecasts it from the rows before."""

    forecast: Callable[[Encoded], Floats]  # the level and its variance

    def __call__(self, x: Encoded) -> Floats:
        return np.asarray(self.forecast(x)[0])

    def moments(self, x: Encoded) -> Floats:
        return self.forecast(x)
