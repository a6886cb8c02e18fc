"""Type inference: from a column's statistics to how it is read, and what the user is told."""

from collections import defaultdict
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from unbend.columns.column import Column, Kind, levels_of
from unbend.errors import InputError, listed
from unbend.reader import spellings
from unbend.reader.options import Options
from unbend.reader.ranges import NumberRange
from unbend.reader.series import levels
from unbend.reader.statistics import ColumnStats
from unbend.reader.variants import variant_warnings

_KINDS: dict[str, Kind] = {
    **dict.fromkeys(("point", "comma", "clock"), "number"),
    **dict.fromkeys(spellings.ORDERS, "date"),
    **dict.fromkeys(("truth", "text"), "level"),
}
_MARKS = {"point": ".", "comma": ","}
# Monthly dates in order travel up to twice as far when their years and days are swapped, and daily
# ones much further. Nearer to 1, rows in no order would be doubted more often by chance.
_FURTHER = 1.5
_NAMED = 20  # columns in one warning: more would bury its remedy


@dataclass(frozen=True)
class ColumnType:
    spelling: str
    absent: tuple[str, ...] = ()
    na: tuple[str, ...] = ()
    ignore_case: bool = False
    decisive: bool = True  # False where a rival spelling would have given the same values
    remarks: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @property
    def kind(self) -> Kind:
        return _KINDS[self.spelling]

    def text(self, raw: pl.Series) -> pl.Series:
        cells = spellings.words(raw)
        if self.absent:
            cells = cells.set(cells.is_in(list(self.absent)).fill_null(False), None)
        return cells.str.to_lowercase() if self.ignore_case else cells

    def cast(self, name: str, raw: pl.Series, kind: Kind) -> Column:
        if self.spelling == "text":
            return levels(self.text(raw))
        values = spellings.floats(raw) if self.spelling == "point" else None
        if values is None or np.isnan(values).sum() > raw.null_count():
            values = spellings.parse(self.text(raw), self.spelling)
        if self.spelling in _MARKS:
            values = spellings.declared(values, self.na)
        if self.spelling == "truth":
            return Column("level", values, (False, True)).as_kind(kind, name)
        return levels_of(values, self.kind == "date") if kind == "level" else Column(kind, values)


@dataclass(frozen=True)
class TypeInference:
    options: Options
    sep: str | None
    decimal: str | None  # the spelling that the file's other columns leave no doubt of

    def __call__(
        self, name: str, stats: ColumnStats, kind: Kind | None, learned: str | None
    ) -> ColumnType:
        """`kind` is what the column must be read as, and `learned` how it was at fitting."""
        if kind == "level":
            return self._as_level(name, stats, learned)
        ways = [way for way in self._ways(learned) if kind in (None, _KINDS[way]) or way == "truth"]
        best = max(ways, key=lambda way: stats.fits[way])
        if not stats.suits(best):
            worded = 2 * max(stats.fits.values(), default=0) <= stats.n_filled
            if kind is None and worded and _is_censored(stats):
                raise InputError(_stray(name, stats, [*_MARKS], free=True))
            if kind is None and (worded or best == "truth"):
                return self._text(name, stats)
            raise InputError(_stray(name, stats, ways, kind is None))
        found = ColumnType(best, tuple(stats.absent), self.options.na)
        rivals = [way for way in ways if _KINDS[way] == _KINDS[best] and stats.suits(way)]
        if len(rivals) > 1 and "open" in stats.first:
            found = self._settled(name, stats, found, learned)
        elif len(rivals) > 1:
            found = replace(found, decisive=False)
        if found.spelling in ("dmy", "mdy") and not self.options.dates and learned != "dmy":
            found = replace(found, warnings=_year_first(name, stats))
        return _explained(name, stats, found)

    def _as_level(self, name: str, stats: ColumnStats, learned: str | None) -> ColumnType:
        try:
            found = self(name, stats, None, learned)
        except InputError:
            return self._text(name, stats)
        long = any(abs(k.peak[0]) >= 2**53 for k in stats.ranges.values())  # floats lose digits
        if learned == "text" or "zeros" in stats.first or long or found.spelling == "clock":
            return self._text(name, stats)
        return replace(found, warnings=[]) if found.kind != "level" else found

    def _ways(self, learned: str | None) -> list[str]:
        marks = [way for way, mark in _MARKS.items() if self.options.decimal in (None, mark)]
        usual = ["ymd"] * (learned == "ymd") + ["dmy", "mdy"]
        orders = [self.options.dates] if self.options.dates else usual
        return [*marks, *orders, "clock", "truth"]

    def _settled(
        self, name: str, stats: ColumnStats, found: ColumnType, learned: str | None
    ) -> ColumnType:
        """Between two spellings that both fit every cell."""
        place, text = stats.first["open"]
        if found.kind == "date":
            if learned in spellings.ORDERS and stats.suits(learned):
                return replace(found, spelling=learned)
            year = ", or --dates ymd if the year is first" * stats.suits("ymd")
            raise InputError(
                f"Column {name!r} holds dates such as {text!r} at {place}, which could be "
                f"day-first or month-first. Give --dates dmy or --dates mdy{year}."
            )
        pointed = "." in text and self.sep in (",", " ", None)
        if pointed and (learned != "comma" or self.decimal == "point"):
            return replace(found, decisive=False)
        if not pointed and (known := self.decimal or (learned if learned in _MARKS else None)):
            return replace(found, spelling=known)
        way, other = ("comma", ".") if "," in text and self.sep == ";" else ("point", ",")
        value = spellings.number(pl.Series([text]), way)[0]
        told = (
            f"Column {name!r} holds numbers such as {text!r} at {place}, whose mark could be a "
            f"decimal or a thousands separator. It was read as {value:.10g}. Give --decimal "
            f"'{_MARKS[way]}' to confirm that, or --decimal '{other}'."
        )
        doubtful = "," in text or self.sep == ";" or pointed
        return replace(found, spelling=way, warnings=[told] * doubtful)

    def _text(self, name: str, stats: ColumnStats) -> ColumnType:
        words, options = stats.words or {}, self.options
        absent = {k for k in stats.absent if k in spellings.SURELY_MISSING or k in options.na}
        if len(words) > 2 and all(len(k) == 2 and k.isalpha() and k.isupper() for k in words):
            absent -= {"NA"} - {*options.na}  # among other two-letter codes it is Namibia
        warnings = variant_warnings(name, words, options.ignore_case)
        found = ColumnType("text", tuple(absent), ignore_case=options.ignore_case)
        return replace(found, remarks=_as_missing(absent), warnings=warnings)


def pooled(warnings: Mapping[str, list[str]]) -> list[str]:
    """The columns' warnings, as one for each remedy. The remedy is the last sentence."""
    causes = defaultdict[str, dict[str, str]](dict)
    for name, told in warnings.items():
        for warning in told:
            cause, _, remedy = warning.rpartition(". ")
            causes[remedy][name] = cause
    found = []
    for remedy, columns in causes.items():
        first, *others = columns
        more = f" The same goes for {listed(others, _NAMED)}." * bool(others)
        found.append(f"{columns[first]}.{more} {remedy}")
    return found


def _year_first(name: str, stats: ColumnStats) -> list[str]:
    """A warning, if the dates would lie much closer together with the year first."""
    if "year" not in stats.first or not stats.suits("ymd"):
        return []
    if stats.travels["dmy"].length <= _FURTHER * stats.travels["ymd"].length:
        return []
    place, text = stats.first["year"]
    return [
        f"Column {name!r} holds dates such as {text!r} at {place}. They were read with the day "
        "first, but lie much closer together with the year first. Give --dates ymd to read them "
        "so, or --dates dmy to confirm the day first."
    ]


def _as_missing(absent: Set[str]) -> list[str]:
    return [f"{listed(sorted(gaps))} as missing"] if (gaps := absent - {""}) else []


def _explained(name: str, stats: ColumnStats, found: ColumnType) -> ColumnType:
    said = {"clock": "times, as seconds"}
    if found.decisive:
        said |= {"comma": "decimal commas", "dmy": "the day first", "mdy": "the month first"}
    remarks = [said[found.spelling]] if found.spelling in said else []
    remarks, warnings = remarks + _as_missing(stats.absent), [*found.warnings]
    if found.spelling in _MARKS:
        _check_signs(name, stats)
        remarks += [f"the sign {sign} taken off, and no rescaling" for sign in stats.signs]
        warnings += stats.ranges.get(found.spelling, NumberRange()).warnings(name)
        if zeros := stats.first.get("zeros"):
            warnings.append(
                f"Column {name!r} has leading zeros, as in {zeros[1]!r} at {zeros[0]}, and "
                "was read as numbers. If they are codes, name it in --categorical."
            )
    return replace(found, remarks=remarks, warnings=warnings)


def _stray(name: str, stats: ColumnStats, ways: Sequence[str], free: bool) -> str:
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
    return (
        f"Column {name!r} holds {text!r} at {place}, where a {noun} is needed. Correct it, "
        f"{remedies}.{' If the column holds levels, name it in --categorical.' * free}"
    )


def _is_censored(stats: ColumnStats) -> bool:
    """Whether the cells are measurements, though most are a word such as ND or <0.5."""
    words = pl.Series([*(stats.words or {})], dtype=pl.String)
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
