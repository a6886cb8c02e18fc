"""Count what a column's cells could be, so that the whole file decides how they are cast."""

import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Self, TypeVar

import numpy as np
import polars as pl

from unbend.arrays import Bools, Floats, Ints
from unbend.columns.missing import MISSING, NumberRange
from unbend.limits import MOST_LEVELS
from unbend.reader import spellings

TOTAL = r"(?i)^(?:(?:grand |sub-? ?)?totals?|.{1,40} (?:sub)?total|(?:subtotal|total for) .*):?$"
_AHEAD = 5 * 365  # days from today, past which a year of two digits may be of the century before
_PROBE = 64  # cells on which a spelling is tried first, which spares parsing them all in every way
_HOPELESS = 0.8  # share of misfits that rules a spelling out; well past the half that means words
_SHOWN = 80  # characters of a cell in a message: about a line

Place = Callable[[int], str]  # where the user finds a row or a line
Cell = tuple[str, str]  # its place, and its text
Summary = TypeVar("Summary", NumberRange, "Travel", "ColumnStats")


@dataclass(frozen=True)
class Travel:
    """The sum of the absolute steps from each value of a column to the next."""

    first: float
    last: float
    length: float

    @classmethod
    def of(cls, values: Floats) -> Self:
        """Sum the steps between the finite values, of which there must be at least one."""
        values = values[np.isfinite(values)]
        return cls(float(values[0]), float(values[-1]), float(np.abs(np.diff(values)).sum()))

    def merge(self, other: Self) -> Self:
        step = abs(other.first - self.last)
        return type(self)(self.first, other.last, self.length + step + other.length)


@dataclass(frozen=True)
class ColumnStats:
    n_filled: int = 0
    fits: Counter[str] = field(default_factory=Counter)  # for each spelling
    # The first cell of each sort. "not point" and the like misfit that spelling; "ambiguous" is
    # read differently by rival spellings; "year" could start or end with its year; "late dmy" and
    # the like has a year of two digits that lies well ahead; "zeros" has leading zeros; "total"
    # names a total; and "bare" is a number with no currency or percent.
    first: dict[str, Cell] = field(default_factory=dict)
    signs: dict[str, Cell] = field(default_factory=dict)
    absent: frozenset[str] = frozenset()  # the spellings of missing that it uses
    words: dict[str, str] | None = field(default_factory=dict)  # with places; None if too many
    ranges: dict[str, NumberRange] = field(default_factory=dict)
    travels: dict[str, Travel] = field(default_factory=dict)  # for each order of dates
    is_plain: bool = False  # of one block: whether Polars reads every cell as a number by itself

    @classmethod
    def of(cls, raw: pl.Series, na: Sequence[str], place: Place) -> Self:
        if raw.dtype.is_float():
            fits, ranges = Counter(point=raw.count()), NumberRange.of(raw.to_numpy(), place)
            return cls(raw.count(), fits, ranges={"point": ranges}, is_plain=True)
        cells, plain, absent = _present(raw, na)
        if not (n_filled := cells.count()):
            return cls(absent=absent)
        stats = cls(n_filled, absent=absent, is_plain=cells is raw)
        all_plain = stats.is_plain or _all_parsed(plain, n_filled)
        filled = cells.is_not_null().to_numpy() if cells.has_nulls() else np.ones(n_filled, bool)
        rows = np.flatnonzero(filled)[:: -(-n_filled // _PROBE)]

        def note(sort: str, where: Bools, among: Ints | None = None) -> None:
            if where[at := int(where.argmax())]:
                at = at if among is None else int(among[at])
                stats.first[sort] = place(at), shortened(cells[at])

        def matching(pattern: str) -> Bools:
            return cells.str.contains(pattern).fill_null(False).to_numpy()

        for rivals, parser in spellings.PARSERS.items():
            parsed: dict[str, Floats] = {}
            probed = dict.fromkeys(rivals, np.full(len(rows), np.nan))
            if n_filled not in stats.fits.values():
                probe = cells.gather(rows)
                is_plain = "point" in rivals and all_plain
                probed = spellings.probe_plain(probe) if is_plain else parser(probe, rivals)
                likely = [way for way in rivals if np.isnan(probed[way]).mean() < _HOPELESS]
                if likely == ["point"] and all_plain:
                    parsed = {"point": plain}
                elif likely:
                    parsed = parser(cells, likely)
            for way in rivals:
                if way not in parsed:
                    note(f"not {way}", np.isnan(probed[way]), rows)
                    continue
                note(f"not {way}", misfits := np.isnan(parsed[way]) & filled)
                stats.fits[way] = n_filled - int(np.count_nonzero(misfits))
                if way in ("point", "comma"):
                    stats.ranges[way] = NumberRange.of(spellings.declared(parsed[way], na), place)
                if way in spellings.ORDERS:
                    stats.travels[way] = Travel.of(parsed[way])
                    if (late := parsed[way] > time.time() / 86_400 + _AHEAD).any():
                        note(f"late {way}", late & ~matching(r"\d{4}"))
            if len(rivals) > 1 and rivals[0] in parsed and rivals[1] in parsed:
                with np.errstate(invalid="ignore"):
                    note("ambiguous", np.abs(parsed[rivals[0]] - parsed[rivals[1]]) > 0)
            if "dmy" in parsed and "ymd" in parsed:
                note("year", np.abs(parsed["dmy"] - parsed["ymd"]) > 0)

        if stats.fits["comma"]:  # whole numbers fit this spelling too
            note("zeros", matching(r"^0\d+$"))
        if stats.ranges and not all_plain:
            signs = cells.str.extract(f"({spellings.SIGN})")
            firsts = signs.arg_unique().to_list()
            stats.signs.update({signs[at]: (place(at), cells[at]) for at in firsts if signs[at]})
        if stats.ranges:
            note("bare", np.abs(spellings.declared(plain, na)) > 0)
        if n_filled in stats.fits.values():
            return stats
        note("total", matching(TOTAL))
        firsts = cells.arg_unique().to_list() if cells.n_unique() <= MOST_LEVELS else []
        words = {word: place(at) for at in firsts if (word := cells[at])}
        return replace(stats, words=words or None)

    def merge(self, other: Self) -> Self:
        words = None if self.words is None or other.words is None else self.words | other.words
        return type(self)(
            self.n_filled + other.n_filled,
            self.fits + other.fits,
            other.first | self.first,
            other.signs | self.signs,
            self.absent | other.absent,
            words | (self.words or {}) if words is not None and len(words) <= MOST_LEVELS else None,
            merged_by_key(self.ranges, other.ranges),
            merged_by_key(self.travels, other.travels),
        )

    @property
    def is_decimal(self) -> bool:
        """Whether these plain numbers rule out each spelling but the decimal point."""
        return self.is_plain and not self.fits["comma"] and "bare" in self.first

    @property
    def has_leading_zeros(self) -> bool:
        """Whether these are whole numbers, of which some are written as codes are."""
        whole = self.suits("point") and self.suits("comma") and "ambiguous" not in self.first
        return whole and "zeros" in self.first

    def suits(self, spelling: str) -> bool:
        return self.fits[spelling] == self.n_filled


def shortened(cell: str) -> str:
    return cell if len(cell) <= _SHOWN else f"{cell[:_SHOWN]}…"


def merged_by_key(one: dict[str, Summary], other: dict[str, Summary]) -> dict[str, Summary]:
    return one | other | {way: one[way].merge(other[way]) for way in one if way in other}


def _all_parsed(values: Floats, n_filled: int) -> bool:
    return len(values) - int(np.count_nonzero(np.isnan(values))) == n_filled


def _present(raw: pl.Series, na: Sequence[str]) -> tuple[pl.Series, Floats, frozenset[str]]:
    """Return the trimmed cells (null if missing), their plain values, and the missing words."""
    plain = spellings.floats(raw)
    if _all_parsed(plain, len(raw) - raw.null_count()) and not na:
        return raw, plain, frozenset()
    cells = spellings.words(raw)
    gone = cells.str.to_lowercase().is_in(list(MISSING)) | cells.is_in(list(na))
    absent = frozenset(cells.filter(gone).unique().to_list())
    cells = cells.set(gone.fill_null(False), None)
    return cells, spellings.floats(cells), absent
