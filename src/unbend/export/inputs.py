"""How an export reads a cell, which is how its model does."""

import datetime as dt
import re
import string
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from unbend.columns.labels import NARROW, Label, spelled
from unbend.columns.missing import MISSING
from unbend.columns.reading import NUMBERS, Reading
from unbend.tables.variable import Variable

FAR = 1e50  # times the largest training value: past that a number gets no prediction
_FEW_LEVELS = 1000  # more would make too long a list with their full-width forms
_WIDENING = str.maketrans({plain: wide for wide, plain in NARROW.items()})
_ASCII_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)
_STAMP = re.compile(r"\d{4}-\d\d-\d\d(T[\d:.]+)?")


@dataclass(frozen=True)
class Input:
    variable: Variable
    reading: Reading

    @property
    def name(self) -> str:
        return self.variable.name

    @property
    def kind(self) -> str:
        return self.variable.kind

    @property
    def trims(self) -> bool:
        return self.kind != "level" or self.name in self.reading.spellings

    @property
    def lowers(self) -> bool:
        return self.kind == "level" and self.reading.lowers(self.name)

    @property
    def by_value(self) -> bool:
        """Whether the text 2.50 is the level 2.5."""
        return self.reading.spellings.get(self.name) == NUMBERS

    @property
    def gaps(self) -> list[str]:
        """The texts that are missing: among values, in lower case."""
        if self.kind != "level":
            return sorted(MISSING | {code.lower() for code in self.reading.na})
        labels = self.reading.missing_labels(self.name)
        return sorted({k if isinstance(k, str) else f"{k:.15g}" for k in labels})

    @property
    def codes(self) -> list[float]:
        return self.reading.missing_numbers(self.name) if self.kind == "number" else []

    @property
    def limit(self) -> float:
        """The largest size of a value. Only NumPy survives an overflow."""
        size = max(abs(self.variable.low), abs(self.variable.high))
        return 3e6 if self.kind == "date" else FAR * float(size if 0 < size < np.inf else 1)

    @cached_property
    def levels(self) -> dict[str, int]:
        """Each level's row, by every text that stands for it. Its own text comes first."""
        labels = [(row, k) for row, k in enumerate(self.variable.labels, 1) if k is not None]
        others = {text: row for row, label in labels for text in self._spellings(label)}
        own = {str(label): row for row, label in labels}
        rows = {k.translate(_ASCII_LOWER): others[k] for k in others} if self.lowers else others
        return rows | own

    @property
    def has_numerals(self) -> bool:
        """Whether some level is a number, which a database may pad with zeros."""
        return any(not isinstance(spelled(text), str) for text in self.levels)

    def _spellings(self, label: Label) -> Iterator[str]:
        value = spelled(label) if isinstance(label, str) else label
        yield str(label)
        if isinstance(value, bool):
            yield from (str(value), str(value).lower(), str(value).upper(), f"{value:d}")
        elif isinstance(value, int):
            yield str(value)
        elif isinstance(value, float):  # SQLite writes fifteen digits, and always a point
            yield from (str(value), np.format_float_positional(value, trim="-"))
            yield re.sub(r"^(-?\d+)(e|$)", r"\1.0\2", f"{value:.15g}")
        elif moment := moment_of(label):
            times = moment.isoformat("T"), moment.isoformat(" ")
            yield from (time + zone for time in times for zone in ("", "Z", "+00", "+00:00"))
        elif isinstance(value, str):
            # Some databases lower only the letters of ASCII.
            cases = [value.upper(), value.title(), value.capitalize()] if self.lowers else []
            for text in (value, *cases):
                yield from (text, unicodedata.normalize("NFD", text))
                if len(self.variable.labels) <= _FEW_LEVELS:
                    yield text.translate(_WIDENING)


def moment_of(label: Label) -> dt.datetime | None:
    """Return the time that a label is, if it is one."""
    try:
        return dt.datetime.fromisoformat(str(label)) if _STAMP.fullmatch(str(label)) else None
    except ValueError:
        return None
