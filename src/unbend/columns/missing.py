"""What stands for a missing value, in any table: some words, and codes such as -999."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from unbend.arrays import Floats

SPREADSHEET_ERRORS = frozenset(
    [
        *("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#CALC!"),
        *("#FIELD!", "#BLOCKED!", "#CONNECT!", "#BUSY!", "#UNKNOWN!", "#EXTERNAL!", "#PYTHON!"),
        *("#TIMEOUT!", "#GETTING_DATA", "#ERROR!"),
    ]
)
# Among labels these are missing as written. Among values, so is all of MISSING, in any case.
SURELY_MISSING = SPREADSHEET_ERRORS | {
    "",
    "N/A",
    "n/a",
    "NaN",
    "nan",
    "null",
    "NULL",
    "<NA>",
    "\\N",
}
MISSING = frozenset(text.lower() for text in SURELY_MISSING) | {
    *("na", "none", "nil", "missing", "n.a.", "n.a", "nat", "-nan", "#na", "(null)", "(blank)"),
    *("-", "--", "---", "–", "—", "?", "."),
}

# What loggers and surveys write for no reading.
_NINES = [999, 999.9, 999.99, 9999, 9999.9, 9999.99, 99999, 999999, 9999999, 1e30, 9.9e37]
CODES = np.array([*_NINES, *(-np.array(_NINES)), 99, -99, -99.9, -99.99, -999.25, -32767, -32768])
CODES = np.r_[CODES, CODES.astype(np.float32)]  # as single precision stores them
# These are codes in new rows too, though the training rows had none. A grid might pass any other.
USUAL_CODES = -999.0, -999.25, -999.9, -9999.0, -99999.0


def is_code(value: float, low: float, high: float) -> bool:
    """Whether one of CODES is further from the rest than their span, or is the only negative."""
    if value == 99:  # which is also a year and a score, so it must be further out
        return 0 < 3 * (high - low) < value - high
    return low <= high and (max(value - high, low - value) > high - low or value < 0 <= low)


def na_is_a_label(labels: Collection[object]) -> bool:
    """Among other abbreviations, NA may be North America or Namibia."""
    others = [k for k in labels if k not in ("NA", None) and k not in SURELY_MISSING]
    return bool(others) and all(isinstance(k, str) and k.isupper() and len(k) > 1 for k in others)


@dataclass(frozen=True)
class NumberRange:
    """A summary of a column's numbers. `low` and `high` ignore any of CODES."""

    total: float = 0.0
    low: float = np.inf
    high: float = -np.inf
    peak: tuple[float, str] = (0.0, "")  # the value furthest from 0, and its place
    suspects: frozenset[float] = field(default_factory=frozenset)  # those of CODES that it holds

    @classmethod
    def of(cls, values: Floats, place: Callable[[int], str] = str) -> Self:
        if not (finite := np.isfinite(values)).any():
            return cls()
        if not finite.all():
            rows = np.flatnonzero(finite)
            return cls.of(values[rows], lambda at: place(rows[at]))
        ends = sorted([int(values.argmin()), int(values.argmax())])
        top = max(ends, key=lambda at: abs(values[at]))
        rest, suspects = values[ends], values[:0]  # with no code between them, the ends are enough
        if len(within := CODES[(rest.min() <= CODES) & (rest.max() >= CODES)]):
            coded = np.isin(values, within)
            suspects, rest = np.unique(values[coded]), values[~coded]
        low, high = float(rest.min(initial=np.inf)), float(rest.max(initial=-np.inf))
        with np.errstate(over="ignore"):
            total = float(values.sum())
        return cls(total, low, high, (float(values[top]), place(top)), frozenset(suspects.tolist()))

    def merge(self, other: Self) -> Self:
        return type(self)(
            self.total + other.total,
            min(self.low, other.low),
            max(self.high, other.high),
            max(self.peak, other.peak, key=lambda peak: abs(peak[0])),
            self.suspects | other.suspects,
        )

    @property
    def codes(self) -> tuple[float, ...]:
        return tuple(sorted(k for k in self.suspects if is_code(k, self.low, self.high)))
