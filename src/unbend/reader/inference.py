"""Decide from a column's statistics how to read it, or refuse where two readings differ."""

from collections.abc import Sequence, Set
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from unbend.columns.column import Column, Kind, levels_of
from unbend.columns.labels import is_identifier, look_alikes, numeral
from unbend.columns.missing import SURELY_MISSING, na_is_a_label
from unbend.columns.reading import NUMBERS, TEXT
from unbend.errors import InputError, listed
from unbend.reader import spellings
from unbend.reader.options import Options
from unbend.reader.series import levels
from unbend.reader.statistics import ColumnStats, shortened

_KINDS: dict[str, Kind] = {
    **dict.fromkeys(("point", "comma", "clock"), "number"),
    **dict.fromkeys(spellings.ORDERS, "date"),
    **dict.fromkeys(("truth", TEXT), "level"),
}
_UNIT = r"^([-+\d.,]+) ?([^\d\s.,]\S{0,9})$"  # a number, and then its unit
_MARKS = {"point": ".", "comma": ","}
# Monthly dates in order travel twice as far when their years and days are swapped, and daily ones
# much further. Nearer to 1, rows in no order would more often pass by chance.
_FURTHER = 1.5


@dataclass(frozen=True)
class ColumnType:
    spelling: str
    options: Options
    absent: tuple[str, ...] = ()
    decisive: bool = True  # False where a rival spelling would have given the same values
    numerals: bool = False  # whether labels that are plain numbers become those numbers
    factor: float = 1.0  # which brings percentages into the units that a model learned
    remarks: list[str] = field(default_factory=list)
    fault: str = ""  # why it cannot be analysed as it stands

    @property
    def kind(self) -> Kind:
        return _KINDS[self.spelling]

    def text(self, raw: pl.Series) -> pl.Series:
        cells = spellings.words(raw)
        if self.absent:
            cells = cells.set(cells.is_in(list(self.absent)).fill_null(False), None)
        return (
            cells.str.to_lowercase()
            if self.options.ignore_case and self.spelling == TEXT
            else cells
        )

    def cast(self, name: str, raw: pl.Series, kind: Kind) -> Column:
        if self.spelling == TEXT:
            column = levels(self.text(raw))
            labels = (numeral(str(label)) for label in column.labels)
            return replace(column, labels=(*labels,)) if self.numerals else column
        if self.kind == "date":
            year = self.options.first_year or spellings.FIRST_YEAR
            read = spellings.dates(self.text(raw), [self.spelling], year)
            days = Column("date", read[self.spelling], offsets=read.get(spellings.OFFSETS))
            return days.as_kind(kind, name)
        values = spellings.floats(raw) if self.spelling == "point" else None
        if values is None or np.isnan(values).sum() > raw.null_count():
            values = spellings.parse(self.text(raw), self.spelling)
        if self.spelling == "truth":
            return Column("level", values, (False, True)).as_kind(kind, name)
        if self.spelling in _MARKS:
            values = spellings.declared(values, self.options.na)
        values = values if self.factor == 1 else values * self.factor
        return levels_of(values) if kind == "level" else Column(kind, values)


@dataclass(frozen=True)
class TypeInference:
    options: Options
    sep: str | None
    decimal: str | None  # the decimal mark, if the file's other columns settle it

    def __call__(
        self, name: str, stats: ColumnStats, kind: Kind | None, learned: str | None
    ) -> ColumnType:
        """Choose how to read a column, given any required `kind` and its spelling at fitting."""
        if kind == "level":
            return self._as_level(name, stats, learned)
        allowed = self._allowed_spellings(learned)
        ways = [way for way in allowed if kind in (None, _KINDS[way]) or way == "truth"]
        best = max(ways, key=lambda way: stats.fits[way])
        if not stats.suits(best):
            worded = 2 * max(stats.fits.values(), default=0) <= stats.n_filled
            if kind is None and worded and _are_measurements(stats):
                raise _misfit_error(name, stats, [*_MARKS], any_kind=True)
            if kind is None and (worded or best == "truth"):
                return self._text(name, stats)
            raise _misfit_error(name, stats, ways, any_kind=kind is None)
        if kind is None and stats.has_leading_zeros:
            return self._text(name, stats)
        inferred = ColumnType(best, self.options, tuple(stats.absent))
        rivals = [way for way in ways if _KINDS[way] == _KINDS[best] and stats.suits(way)]
        if len(rivals) > 1 and "ambiguous" in stats.first:
            inferred = self._break_tie(name, stats, inferred, learned)
        elif len(rivals) > 1:
            inferred = replace(inferred, decisive=False)
        if inferred.kind == "date":
            self._check_years(name, stats, inferred.spelling, learned)
        return _with_remarks(name, stats, inferred)

    def _as_level(self, name: str, stats: ColumnStats, learned: str | None) -> ColumnType:
        """Labels are text. Only dates, truth and what a model learned as numbers go by value."""
        by_value = learned in (NUMBERS, *_MARKS)
        try:
            inferred = self(name, stats, "number" if by_value else None, learned)
        except InputError:
            return self._text(name, stats)
        # Past 2**53, floats lose digits.
        exact = all(abs(span.peak[0]) < 2**53 for span in stats.ranges.values())
        goes_by_value = (by_value and exact) or inferred.kind != "number"
        return inferred if goes_by_value and learned != TEXT else self._text(name, stats)

    def _allowed_spellings(self, learned: str | None) -> list[str]:
        marks = [way for way, mark in _MARKS.items() if self.options.decimal in (None, mark)]
        usual = ["ymd", "dmy", "mdy"] if learned == "ymd" else ["dmy", "mdy"]
        orders = [self.options.dates] if self.options.dates else usual
        return [*marks, *orders, "clock", "truth"]

    def _break_tie(
        self, name: str, stats: ColumnStats, inferred: ColumnType, learned: str | None
    ) -> ColumnType:
        """Choose between two spellings that both fit every cell."""
        place, text = stats.first["ambiguous"]
        if inferred.kind == "date":
            if learned in spellings.ORDERS and stats.suits(learned):
                return replace(inferred, spelling=learned)
            year = ", or --dates ymd if the year is first" if stats.suits("ymd") else ""
            raise InputError(
                f"Column {name!r} holds dates such as {text!r} at {place}, which could be "
                f"day-first or month-first. Give --dates dmy or --dates mdy{year}."
            )
        if "." in text and self.sep in (",", " ", None):  # such files seldom group by points
            if learned != "comma" or self.decimal == "point":
                return replace(inferred, decisive=False)
        elif settled := self.decimal or (learned if learned in _MARKS else None):
            return replace(inferred, spelling=settled)
        elif "." in text and self.sep != ";":
            return inferred
        raise InputError(
            f"Column {name!r} holds numbers such as {text!r} at {place}, whose mark could be a "
            "decimal or a thousands separator. Give the decimal mark: --decimal '.' or "
            "--decimal ','."
        )

    def _check_years(self, name: str, stats: ColumnStats, order: str, learned: str | None) -> None:
        """Refuse a year of two digits whose place or whose century is in doubt."""
        unsettled = order != "ymd" and not self.options.dates and learned != order
        if unsettled and "year" in stats.first and stats.suits("ymd"):
            place, text = stats.first["year"]
            if stats.travels["ymd"].length < _FURTHER * stats.travels[order].length:
                raise InputError(
                    f"Column {name!r} holds dates such as {text!r} at {place}, whose year could be "
                    f"first or last. Give --dates ymd or --dates {order}."
                )
        if (late := stats.first.get(f"late {order}")) and not self.options.first_year:
            raise InputError(
                f"Column {name!r} holds dates such as {late[1]!r} at {late[0]}, whose year could "
                "be in the 1900s or the 2000s. Give the earliest year that it can be, as in "
                "--first-year 1930 or --first-year 2000."
            )

    def _text(self, name: str, stats: ColumnStats) -> ColumnType:
        words, options = stats.words or {}, self.options
        as_written, of_numbers = name in options.as_written, stats.suits("point")
        gone = {"", *options.na} if as_written else {*SURELY_MISSING, *options.na}
        gone |= set() if as_written or na_is_a_label(words) else {"NA"}
        absent = (
            stats.absent
            if of_numbers and stats.n_filled and not as_written
            else stats.absent & gone
        )
        remarks = _missing_remark(absent)
        remarks += ["leading zeros, as levels"] if stats.has_leading_zeros else []
        numerals = of_numbers and not stats.has_leading_zeros
        text = ColumnType(TEXT, options, tuple(absent), numerals=numerals, remarks=remarks)
        places = {word.lower(): at for word, at in words.items()} if options.ignore_case else words
        if (
            as_written
            or is_identifier(len(words), stats.n_filled)
            or not (pair := look_alikes(places))
        ):
            return text
        first, second = map(shortened, pair)
        remedy = "give --ignore-case" if first.lower() == second.lower() else "spell them alike"
        fault = (
            f"Column {name!r} has levels that differ only in case, punctuation, spaces or accents, "
            f"such as {first!r} and {second!r} at {places[pair[1]]}. To pool them, {remedy}. To "
            "keep them apart, name the column in --as-written."
        )
        return replace(text, fault=fault)


def _missing_remark(absent: Set[str]) -> list[str]:
    return [f"{listed(sorted(gaps))} as missing"] if (gaps := absent - {""}) else []


def _with_remarks(name: str, stats: ColumnStats, inferred: ColumnType) -> ColumnType:
    phrases = {"clock": "times, as seconds"}
    if inferred.decisive:
        phrases |= {"comma": "decimal commas", "dmy": "the day first", "mdy": "the month first"}
    remarks = [phrases[inferred.spelling]] if inferred.spelling in phrases else []
    remarks += _missing_remark(stats.absent)
    if inferred.spelling in _MARKS:
        _check_signs(name, stats)
        remarks += [f"the sign {sign} taken off" for sign in stats.signs]
    return replace(inferred, remarks=remarks)


def _misfit_error(name: str, stats: ColumnStats, ways: Sequence[str], any_kind: bool) -> InputError:
    best = max(ways, key=lambda way: stats.fits[way])
    place, text = stats.first[f"not {best}"]
    noun = {"truth": "number", "clock": "time"}.get(best, _KINDS[best])
    year_first = stats.suits("ymd") and any(_KINDS[way] == "date" for way in ways)
    remedies = f"declare it missing with --na={text!r}, or leave the row out with --skip-lines"
    if year_first:
        noun, remedies = "date", "or give --dates ymd if the year is first"
    elif spellings.looks_like_value(text) and best in _MARKS:
        remedies = "or check --decimal: one column cannot mix decimal points and commas"
    elif spellings.looks_like_value(text) and noun == "date":
        remedies = "or check --dates: one column cannot mix day-first and month-first"
    levels_hint = " If the column holds levels, name it in --categorical." if any_kind else ""
    return InputError(
        f"Column {name!r} holds {text!r} at {place}, where a {noun} is needed. Correct it, "
        f"{remedies}.{levels_hint}"
    )


def _are_measurements(stats: ColumnStats) -> bool:
    """Whether the cells are measurements, though most are such as ND, <0.5 or 3 kg."""
    words = pl.Series([*(stats.words or {})], dtype=pl.String)
    if words.str.extract(_UNIT, 2).n_unique() == 1:
        words = words.str.replace(_UNIT, "$1")
    numbers = max(np.isfinite(spellings.number(words, way)).sum() for way in _MARKS)
    return bool(numbers >= 8 and len(words) - numbers <= 3)  # fewer numbers could be labels


def _check_signs(name: str, stats: ColumnStats) -> None:
    cells = [*stats.signs.values()]
    if "%" in stats.signs and "bare" in stats.first:
        cells.append(stats.first["bare"])
    if len(cells) > 1:
        (here, one), (there, other) = cells[:2]
        raise InputError(
            f"Column {name!r} mixes units: {one!r} at {here} and {other!r} at {there}. "
            "Convert them to one, or exclude the column."
        )
