"""What a column's cells could be. It merges, so the whole file has its say before any is cast."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self, TypeVar

import numpy as np
import polars as pl

from unbend.arrays import Bools, Floats, Ints
from unbend.limits import MOST_LEVELS
from unbend.reader import spellings
from unbend.reader.ranges import NumberRange, Place, Travel

TOTAL = r"(?i)^(?:(?:grand |sub-? ?)?totals?|.+ (?:sub)?total):?$"
_PROBE = 64  # cells on which a spelling is tried first, which spares parsing them all in every way
_HOPELESS = 0.8  # of them misfit; well past the half at which a column is taken for words
_SHOWN = 80  # characters of a cell in a message: about a line

Cell = tuple[str, str]  # its place, and its text
Summary = TypeVar("Summary", NumberRange, Travel)


@dataclass(frozen=True)
class ColumnStats:
    n_filled: int = 0
    fits: Counter[str] = field(default_factory=Counter)  # for each spelling
    # The first cell of each sort: "not point" and the like; "open", which rival spellings read
    # differently; "year", which could start or end with one; "zeros", which has leading ones;
    # "total"; "bare", which has no sign.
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
        found = cls(n_filled, absent=absent, is_plain=cells is raw)
        all_plain = found.is_plain or _all(plain, n_filled)
        filled = cells.is_not_null().to_numpy() if cells.has_nulls() else np.ones(n_filled, bool)
        rows = np.flatnonzero(filled)[:: -(-n_filled // _PROBE)]

        def note(sort: str, where: Bools, among: Ints | None = None) -> None:
            if where[at := int(where.argmax())]:
                at = at if among is None else int(among[at])
                found.first[sort] = place(at), shortened(cells[at])

        for rivals, parser in spellings.PARSERS.items():
            read: dict[str, Floats] = {}
            probed = dict.fromkeys(rivals, np.full(len(rows), np.nan))
            if n_filled not in found.fits.values():
                some = cells.gather(rows)
                is_plain = "point" in rivals and all_plain
                probed = spellings.of_plain(some) if is_plain else parser(some, rivals)
                likely = [way for way in rivals if np.isnan(probed[way]).mean() < _HOPELESS]
                read = {"point": plain} if likely == ["point"] and all_plain else {}
                read = read or (parser(cells, likely) if likely else {})
            for way in rivals:
                if way not in read:
                    note(f"not {way}", np.isnan(probed[way]), rows)
                    continue
                note(f"not {way}", misfits := np.isnan(read[way]) & filled)
                found.fits[way] = n_filled - int(np.count_nonzero(misfits))
                if way in ("point", "comma"):
                    found.ranges[way] = NumberRange.of(spellings.declared(read[way], na), place)
                if way in spellings.ORDERS:
                    found.travels[way] = Travel.of(read[way])
            if len(rivals) > 1 and rivals[0] in read and rivals[1] in read:
                with np.errstate(invalid="ignore"):
                    note("open", np.abs(read[rivals[0]] - read[rivals[1]]) > 0)
            if "dmy" in read and "ymd" in read:
                note("year", np.abs(read["dmy"] - read["ymd"]) > 0)

        def matching(pattern: str) -> Bools:
            return cells.str.contains(pattern).fill_null(False).to_numpy()

        if found.fits["comma"]:  # as it does for whole numbers
            note("zeros", matching(r"^0\d+$"))
        if found.ranges and not all_plain:
            signs = cells.str.extract(f"({spellings.SIGN})")
            for at in signs.arg_unique().to_list():
                found.signs.update({signs[at]: (place(at), cells[at])} if signs[at] else {})
        if found.ranges:
            note("bare", np.abs(spellings.declared(plain, na)) > 0)
        if n_filled in found.fits.values():
            return found
        note("total", matching(TOTAL))
        firsts = cells.arg_unique().to_list() if cells.n_unique() <= MOST_LEVELS else []
        words = {word: place(at) for at in firsts if (word := cells[at])}
        return replace(found, words=words or None)

    def merge(self, other: Self) -> Self:
        words = None if self.words is None or other.words is None else self.words | other.words
        return type(self)(
            self.n_filled + other.n_filled,
            self.fits + other.fits,
            other.first | self.first,
            other.signs | self.signs,
            self.absent | other.absent,
            words | (self.words or {}) if words is not None and len(words) <= MOST_LEVELS else None,
            _merged(self.ranges, other.ranges),
            _merged(self.travels, other.travels),
        )

    @property
    def is_decimal(self) -> bool:
        """Whether these plain numbers rule out each spelling but the decimal point."""
        return self.is_plain and not self.fits["comma"] and "bare" in self.first

    def suits(self, spelling: str) -> bool:
        return self.fits[spelling] == self.n_filled


def shortened(cell: str) -> str:
    return cell if len(cell) <= _SHOWN else f"{cell[:_SHOWN]}…"


def _merged(one: dict[str, Summary], other: dict[str, Summary]) -> dict[str, Summary]:
    return one | other | {way: one[way].merge(other[way]) for way in one if way in other}


def _all(values: Floats, n_filled: int) -> bool:
    return len(values) - int(np.count_nonzero(np.isnan(values))) == n_filled


def _present(raw: pl.Series, na: Sequence[str]) -> tuple[pl.Series, Floats, frozenset[str]]:
    """Trimmed cells, null where missing; those that are plain numbers; and what stood for null."""
    plain = spellings.floats(raw)
    if _all(plain, len(raw) - raw.null_count()) and not na:
        return raw, plain, frozenset()
    cells = spellings.words(raw)
    gone = cells.str.to_lowercase().is_in(list(spellings.MISSING)) | cells.is_in(list(na))
    absent = frozenset(cells.filter(gone).unique().to_list())
    cells = cells.set(gone.fill_null(False), None)
    return cells, spellings.floats(cells), absent
