"""The span of a column of values, and the numbers in it that are likely codes for missing."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from unbend.arrays import Floats

# What loggers and surveys write for no reading.
_NINES = [999, 999.9, 999.99, 9999, 9999.9, 9999.99, 99999, 999999, 9999999, 1e30, 9.9e37]
_CODES = np.array([*_NINES, *(-np.array(_NINES)), -99, -99.9, -99.99, -999.25, -32767, -32768])
_CODES = np.r_[_CODES, _CODES.astype(np.float32)]  # as single precision stores them

Place = Callable[[int], str]  # where the user finds a row or a line


@dataclass(frozen=True)
class NumberRange:
    """A summary of a column's numbers. `low` and `high` ignore the codes for missing."""

    total: float = 0.0
    low: float = np.inf
    high: float = -np.inf
    peak: tuple[float, str] = (0.0, "")  # the value furthest from 0, and its place
    codes: dict[float, str] = field(default_factory=dict)  # each at its first place

    @classmethod
    def of(cls, values: Floats, place: Place) -> Self:
        if not (finite := np.isfinite(values)).any():
            return cls()
        if not finite.all():
            rows = np.flatnonzero(finite)
            return cls.of(values[rows], lambda at: place(rows[at]))
        ends = sorted([int(values.argmin()), int(values.argmax())])
        top = max(ends, key=lambda at: abs(values[at]))
        rest, places = values[ends], {}  # with no code between them, the two ends are enough
        if len(within := _CODES[(rest.min() <= _CODES) & (rest.max() >= _CODES)]):
            coded = np.flatnonzero(np.isin(values, within))
            codes, firsts = np.unique(values[coded], return_index=True)
            places = dict(zip(codes.tolist(), map(place, coded[firsts].tolist()), strict=True))
            rest = np.delete(values, coded)
        low, high = float(rest.min(initial=np.inf)), float(rest.max(initial=-np.inf))
        with np.errstate(over="ignore"):
            total = float(values.sum())
        return cls(total, low, high, (float(values[top]), place(top)), places)

    def merge(self, other: Self) -> Self:
        return type(self)(
            self.total + other.total,
            min(self.low, other.low),
            max(self.high, other.high),
            max(self.peak, other.peak, key=lambda peak: abs(peak[0])),
            other.codes | self.codes,
        )

    def warnings(self, name: str) -> list[str]:
        """Warn of each code that is further from the rest than their span, or the only negative."""
        span = max(self.high - self.low, 0)
        return [
            f"Column {name!r} holds {code:.7g}, first at {place}, which looks like a code for a "
            f"missing value. It was read as a number. To declare it missing, give --na={code:.7g}."
            for code, place in self.codes.items()
            if code > self.high + span
            or code < self.low - span
            or (code <= -999 and code < self.low and self.low > code / 2)  # far below the rest
            or code < 0 <= self.low
        ]


@dataclass(frozen=True)
class Travel:
    """The sum of the absolute steps from each value of a column to the next."""

    first: float
    last: float
    length: float

    @classmethod
    def of(cls, values: Floats) -> Self:
        """At least one value must be finite."""
        values = values[np.isfinite(values)]
        return cls(float(values[0]), float(values[-1]), float(np.abs(np.diff(values)).sum()))

    def merge(self, other: Self) -> Self:
        step = abs(other.first - self.last)
        return type(self)(self.first, other.last, self.length + step + other.length)
