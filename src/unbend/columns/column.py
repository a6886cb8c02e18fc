"""A typed column: numbers, dates or levels, always held as floats with NaN for missing."""

import datetime as dt
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from unbend.arrays import Floats
from unbend.columns.labels import Label, plain
from unbend.columns.missing import MISSING
from unbend.errors import InputError

Kind = Literal["number", "date", "level"]

_MICROSECONDS_A_DAY = 86_400e6
_MONTHS = "jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"
_PERIOD = re.compile(
    r"(?:(?P<before>[12]\d{3})[-/:. ]*)?(?:q(?:tr)? ?(?P<quarter>[1-4])|w(?P<week>[0-5]?\d)"
    rf"|(?:m|(?<=\d{{4}}[-/])|^)(?P<month>0?[1-9]|1[0-2])(?!\d)|(?P<name>{'|'.join(_MONTHS)})[a-z]*)"
    r"(?(before)|[-/,. ]*(?P<after>[12]\d{3}))"
)


@dataclass(frozen=True)
class Column:
    """Dates count days from 1970, in UTC. For levels, a value is a position in `labels`."""

    kind: Kind
    values: Floats
    labels: tuple[Label, ...] = ()
    offsets: Floats | None = None  # of dates with a zone: how far each row's clock is ahead of UTC
    zone: str = ""  # its name, if it has one

    def __len__(self) -> int:
        return len(self.values)

    def take(self, rows: Any) -> "Column":
        offsets = None if self.offsets is None else self.offsets[rows]
        return Column(self.kind, self.values[rows], self.labels, offsets, self.zone)

    def recode(self, codes: Iterable[float], missing: float = np.nan) -> Floats:
        """Replace the k-th level by `codes[k]`, and a missing value by `missing`."""
        table = np.append(codes if isinstance(codes, np.ndarray) else [*codes], float(missing))
        return table[np.nan_to_num(self.values, nan=-1).astype(np.int64)]

    def texts(self) -> list[str]:
        """Return each row's level as text, which is empty where it is missing."""
        texts = np.array([*map(str, self.labels), ""], object)
        return list(texts[np.nan_to_num(self.values, nan=-1).astype(np.int64)])

    def as_kind(self, kind: Kind | None, name: str) -> "Column":
        """Convert the values to another kind, or raise an InputError that shows one that fails."""
        if kind is None or kind == self.kind:
            return self
        if kind == "level":
            return levels_of(self.values, dates=self.kind == "date")
        if self.kind == "level":
            column = Column(kind, self.recode(_parse(label, kind, name) for label in self.labels))
            offsets = [*map(offset, self.labels)] if kind == "date" else []
            return replace(column, offsets=self.recode(offsets, 0)) if any(offsets) else column
        if np.isnan(self.values).all():
            return Column(kind, self.values)
        raise InputError(
            f"Column {name!r} holds {self.kind}s where {kind}s are needed. Convert it."
        )


def levels_of(values: Any, dates: bool = False) -> Column:
    """Code an array of numbers as levels."""
    present = values == values
    distinct, codes = np.unique(values[present], return_inverse=True)
    column = np.full(len(values), np.nan)
    column[present] = codes
    labels = date_labels(distinct) if dates else [plain(number) for number in distinct.tolist()]
    return Column("level", column, tuple(labels))


def stack(columns: Sequence[Column]) -> Column:
    """Join columns of one kind end to end."""
    first = columns[0]
    if all(column.labels == first.labels for column in columns):
        whole = replace(first, values=np.concatenate([c.values for c in columns]))
        if all(c.offsets is None for c in columns):
            return whole
        offsets = [np.zeros(len(c)) if c.offsets is None else c.offsets for c in columns]
        return replace(whole, offsets=np.concatenate(offsets))
    index: dict[Label, int] = {}
    parts = [c.recode([index.setdefault(k, len(index)) for k in c.labels]) for c in columns]
    return Column("level", np.concatenate(parts), tuple(index))


def days(dates: Any) -> Floats:
    stamps = np.asarray(dates, "datetime64[us]")
    return np.where(np.isnat(stamps), np.nan, stamps.astype(np.int64) / _MICROSECONDS_A_DAY)


def day(moment: Any) -> float:
    """Count the days from 1970 to one date or its ISO text. Unlike NumPy's, it may have a zone."""
    if isinstance(moment, str) and (first := first_day(moment.lower())):
        return float(days(first))
    with suppress(ValueError):  # NumPy reads more forms of text
        parsed = dt.datetime.fromisoformat(moment) if isinstance(moment, str) else moment
        if isinstance(parsed, dt.datetime) and parsed.tzinfo:
            return parsed.timestamp() / 86_400
    return float(days(moment))


def offset(moment: Any) -> float:
    """Return how far the clock of a time or its ISO text is ahead of UTC, in days."""
    with suppress(ValueError):
        parsed = dt.datetime.fromisoformat(moment) if isinstance(moment, str) else moment
        if isinstance(parsed, dt.datetime) and (ahead := parsed.utcoffset()):
            return ahead / dt.timedelta(1)
    return 0.0


def first_day(text: str) -> dt.date | None:
    """Return that of a quarter, a month or a week, written as 2024Q1, Jan 2024 or 2024 W05."""
    if not (match := _PERIOD.fullmatch(text)) or not (year := match["before"] or match["after"]):
        return None
    if match["week"]:
        return dt.date.fromisocalendar(int(year), 1, 1) + dt.timedelta(weeks=int(match["week"]) - 1)
    month = 3 * int(match["quarter"]) - 2 if match["quarter"] else int(match["month"] or 0)
    return dt.date(int(year), month or _MONTHS.index(match["name"]) + 1, 1)


def dates(days: Floats) -> Any:
    """Invert `days`, to the millisecond, which is all the precision that the float has."""
    stamps = np.round(np.nan_to_num(days) * 86_400e3).astype(np.int64).astype("datetime64[ms]")
    return np.where(np.isnan(days), np.datetime64("NaT", "ms"), stamps)


def date_labels(days: Floats) -> list[Label]:
    return list(np.datetime_as_string(dates(days), unit="auto").tolist())


def _parse(label: Label, kind: Kind, name: str) -> float:
    if str(label).strip().lower() in MISSING:
        return np.nan
    try:
        if kind == "date":
            return day(str(label))
        return float(str(label) if label is None else label)
    except ValueError:
        raise InputError(
            f"Column {name!r} holds the text {label!r} where a {kind} is needed. "
            "Correct it, or leave it empty."
        ) from None
