"""The columns that a time implies: its place in the day, the week and the year."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from unbend.arrays import Floats
from unbend.bases.building import Cells, Lookup, floor, modulo
from unbend.bases.expression import Node
from unbend.tables.variable import UNSEEN, Variable

_YEAR = 365.2425
_STEPS = np.array(
    [1 / 86_400, 1 / 1440, 1 / 96, 1 / 48, 1 / 24, 1, 7, _YEAR / 12, _YEAR / 4, _YEAR]
)
_MONTHS = (
    *("January", "February", "March", "April", "May", "June"),
    *("July", "August", "September", "October", "November", "December"),
)
_DAYS = "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"


class Cycle(NamedTuple):
    word: str  # as in 'a daily cycle'
    days: float
    place: Callable[[Floats], Floats]  # maps days since 1970 to the place in the cycle
    column: Variable
    expressed: Callable[[Node], Node]  # `place` as an expression, for an export

    def part(self, days: Floats) -> Floats:
        """Return the hour, the weekday or the month, from 0. The slack is for a month's start."""
        return np.floor(self.place(days) - self._start) % self.n_parts

    def is_among(self, days: Node, parts: tuple[int, ...]) -> Node:
        """Express whether a time's `part` is one of these."""
        marks = np.isin(np.arange(self.n_parts), parts).astype(float)
        part = modulo(floor(self.expressed(days) - self._start), self.n_parts)
        return Cells(Lookup(self.column.name, range(self.n_parts)), "never seen", marks)(part)

    @property
    def _start(self) -> float:
        return 0 if self.column.labels else self.column.low - 0.1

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


def in_words(column: Variable, place: float) -> str:
    """Return a place in the day as 14:30, or one in the year as 'mid-July'; or else nothing."""
    if column.name.endswith(f" ({_HOUR.name})"):
        return "{:02d}:{:02d}".format(*divmod(round(60 * place) % 1440, 60))
    if column.name.endswith(f" ({_MONTH.name})"):
        month, third = divmod(int(3 * (place - 1)) % 36, 3)
        return ("early ", "mid-", "late ")[third] + _MONTHS[month]
    return ""


def trend_of(time: Variable) -> Variable:
    """Return a copy of the time under another name, for the terms that change with it."""
    return replace(time, name=f"{time.name} (trend)")


def has_calendar(time: Variable) -> bool:
    """Whether it holds dates, or numbers that may be years, such as 2024.25."""
    return time.kind == "date" or 1500 < time.low < time.high < 2200


def following(time: Variable, spacing: float, count: int) -> Floats:
    """Return so many times after the last, at the round step that is nearest to this spacing."""
    steps = np.arange(1, count + 1)
    if time.kind != "date":
        step = max(round(spacing), 1) if time.whole else float(f"{spacing:.3g}")
        return np.round(time.high + step * steps, 3 - int(np.floor(np.log10(step))))
    step = _STEPS[np.abs(np.log(_STEPS / spacing)).argmin()]
    if step < 28:
        return np.asarray(time.high + step * steps)
    month = np.datetime64(int(np.floor(time.high)), "D").astype("M8[M]")
    months = month + np.r_[0, steps] * np.timedelta64(round(step / _YEAR * 12), "M")
    starts = months.astype("M8[D]").astype(float)
    return np.asarray(starts[1:] + min(time.high - starts[0], 27))  # a day that every month has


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
