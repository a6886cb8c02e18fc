"""The columns that a time implies: its place in the day, the week and the year."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from unbend.arrays import Floats
from unbend.bases.building import floor, modulo
from unbend.bases.expression import Node
from unbend.tables.variable import UNSEEN, Variable

_YEAR = 365.2425
_DAYS = "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"


class Cycle(NamedTuple):
    word: str  # as in 'a daily cycle'
    days: float
    place: Callable[[Floats], Floats]  # maps days since 1970 to the place in the cycle
    column: Variable
    expressed: Callable[[Node], Node]  # `place` as an expression, for an export

    def part(self, days: Floats) -> Floats:
        """Return the hour, the weekday or the month, from 0. The slack is for a month's start."""
        place = self.place(days) - (0 if self.column.labels else self.column.low - 0.1)
        return np.floor(place) % self.n_parts

    @property
    def n_parts(self) -> int:
        return len(self.column.labels) or int(self.column.high - self.column.low)


def _hour(days: Floats) -> Floats:
    return np.round(days * 86_400e3) % 86_400e3 / 3_600e3  # whole milliseconds, as dates are held


def _weekday(days: Floats) -> Floats:
    return np.where(np.isnan(days), UNSEEN, (np.floor(days) + 3) % 7)  # 1970 began on a Thursday


def _month(days: Floats) -> Floats:
    return 1 + 12 * (days % _YEAR) / _YEAR


_HOUR = Variable("hour of day", "number", low=0, high=24, periodic=True)
_WEEKDAY = Variable("day of week", "level", _DAYS)
_MONTH = Variable("month of year", "number", low=1, high=13, periodic=True)
_CYCLES = (
    Cycle("daily", 1, _hour, _HOUR, lambda days: 24 * modulo(days, 1)),
    Cycle("weekly", 7, _weekday, _WEEKDAY, lambda days: floor(modulo(days + 3, 7))),
    Cycle("yearly", _YEAR, _month, _MONTH, lambda days: 1 + 12 / _YEAR * modulo(days, _YEAR)),
)
_OF_YEARS = Cycle("yearly", 1, lambda t: 1 + 12 * (t % 1), _MONTH, lambda t: 1 + 12 * modulo(t, 1))


def cycles(time: Variable) -> dict[str, Cycle]:
    """Return a time's cycles by the names of their columns, such as 'date (day of week)'."""
    every = _CYCLES if time.kind == "date" else (_OF_YEARS,)
    return {f"{time.name} ({cycle.column.name})": cycle for cycle in every}


def trend_of(time: Variable) -> Variable:
    """Return a copy of the time under another name, for the terms that change with it."""
    return replace(time, name=f"{time.name} (trend)")


def has_calendar(time: Variable) -> bool:
    """Whether it holds dates, or numbers that may be years, such as 2024.25."""
    return time.kind == "date" or 1500 < time.low < time.high < 2200


def never(cycle: Cycle, days: Floats) -> tuple[int, ...]:
    """Return the parts of the cycle that these times skip, by more than a step and past chance."""
    times, size = np.unique(days), cycle.n_parts
    if np.ptp(times) < 1.5 * cycle.days:
        return ()
    seen, step = np.unique(cycle.part(times)).astype(int), np.median(np.diff(times))
    gaps = zip(seen, np.diff(seen, append=seen[0] + size) - 1, strict=True)
    return tuple(
        (last + k) % size
        for last, length in ((int(last), int(length)) for last, length in gaps)
        if length / size * cycle.days >= 0.99 * step
        and (1 - length / size) ** len(times) < 0.01 / size
        for k in range(1, length + 1)
    )


def shows(cycle: Cycle, days: Floats) -> bool:
    """Whether these dates can separate the cycle from a trend, and from daylight saving time."""
    places = np.unique(np.round(cycle.place(days), 2))
    within = np.diff(np.unique(days)).min(initial=np.inf) < cycle.days  # months show no week
    return bool(len(places) > 2 and within and np.ptp(days) >= 1.5 * cycle.days)
