"""The columns that a time implies: its place in the day, the week and the year."""

from collections.abc import Callable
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


def cycles(time: Variable) -> dict[str, Cycle]:
    """Return a date's cycles by the names of their columns, such as 'date (day of week)'."""
    return {f"{time.name} ({cycle.column.name})": cycle for cycle in _CYCLES if time.kind == "date"}


def shows(cycle: Cycle, days: Floats) -> bool:
    """Whether these dates can separate the cycle from a trend, and from daylight saving time."""
    places = np.unique(np.round(cycle.place(days), 2))
    within = np.diff(np.unique(days)).min(initial=np.inf) < cycle.days  # months show no week
    return bool(len(places) > 2 and within and np.ptp(days) >= 1.5 * cycle.days)
