"""Decide from a column's statistics how to read it, and what to tell the user."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from unicodedata import normalize

import numpy as np
import polars as pl

from unbend.columns.column import Column, Kind, levels_of
from unbend.errors import InputError, listed
from unbend.reader import spellings
from unbend.reader.options import Options
from unbend.reader.series import levels
from unbend.reader.statistics import ColumnStats, NumberRange, shortened

_KINDS: dict[str, Kind] = {
    **dict.fromkeys(("point", "comma", "clock"), "number"),
    **dict.fromkeys(spellings.ORDERS, "date"),
    **dict.fromkeys(("truth", "text"), "level"),
}
_MARKS = {"point": ".", "comma": ","}
# Monthly dates in order travel up to twice as far when their years and days are swapped, and daily
# ones much further. Nearer to 1, rows in no order would more often get a warning by chance.
_FURTHER = 1.5
_NAMED = 20  # columns in one warning: more would bury its remedy
# Signs and the marks inside numbers have meaning: A- is not A, and 1.2 is not 12.
_SLIPS = re.compile(
    r"[\u0300-\u036f\u00ad\u200b-\u200d\ufeff]"  # accents, and characters that do not show
    r"|\.(?!\d)|['’`]"
)
_BETWEEN_WORDS = re.compile(r"[ _]+|(?<=[^\W\d])[-–](?=[^\W\d])")
_AROUND = ' ,;:!?"“”'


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
            if kind is None and worded and _is_censored(stats):
                raise _misfit_error(name, stats, [*_MARKS], any_kind=True)
            if kind is None and (worded or best == "truth"):
                return self._text(name, stats)
            raise _misfit_error(name, stats, ways, any_kind=kind is None)
        inferred = ColumnType(best, tuple(stats.absent), self.options.na)
        rivals = [way for way in ways if _KINDS[way] == _KINDS[best] and stats.suits(way)]
        if len(rivals) > 1 and "ambiguous" in stats.first:
            inferred = self._break_tie(name, stats, inferred, learned)
        elif len(rivals) > 1:
            inferred = replace(inferred, decisive=False)
        if inferred.spelling in ("dmy", "mdy") and not self.options.dates and learned != "dmy":
            inferred = replace(inferred, warnings=_year_first_warning(name, stats))
        return _with_messages(name, stats, inferred)

    def _as_level(self, name: str, stats: ColumnStats, learned: str | None) -> ColumnType:
        try:
            inferred = self(name, stats, None, learned)
        except InputError:
            return self._text(name, stats)
        # Past 2**53, floats lose digits.
        inexact = any(abs(span.peak[0]) >= 2**53 for span in stats.ranges.values())
        if learned == "text" or "zeros" in stats.first or inexact or inferred.spelling == "clock":
            return self._text(name, stats)
        return replace(inferred, warnings=[]) if inferred.kind != "level" else inferred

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
        has_point = "." in text and self.sep in (",", " ", None)
        if has_point and (learned != "comma" or self.decimal == "point"):
            return replace(inferred, decisive=False)
        if not has_point and (settled := self.decimal or (learned if learned in _MARKS else None)):
            return replace(inferred, spelling=settled)
        way, other = ("comma", ".") if "," in text and self.sep == ";" else ("point", ",")
        value = spellings.number(pl.Series([text]), way)[0]
        warning = (
            f"Column {name!r} holds numbers such as {text!r} at {place}, whose mark could be a "
            f"decimal or a thousands separator. It was read as {value:.10g}. Give --decimal "
            f"'{_MARKS[way]}' to confirm that, or --decimal '{other}'."
        )
        ambiguous = "," in text or self.sep == ";" or has_point
        return replace(inferred, spelling=way, warnings=[warning] if ambiguous else [])

    def _text(self, name: str, stats: ColumnStats) -> ColumnType:
        words, options = stats.words or {}, self.options
        absent = {k for k in stats.absent if k in spellings.SURELY_MISSING or k in options.na}
        if len(words) > 2 and all(len(k) == 2 and k.isalpha() and k.isupper() for k in words):
            absent -= {"NA"} - {*options.na}  # among other two-letter codes it is Namibia
        warnings = _variant_warnings(name, words, options.ignore_case)
        text = ColumnType("text", tuple(absent), ignore_case=options.ignore_case)
        return replace(text, remarks=_missing_remark(absent), warnings=warnings)


def pooled(warnings: Mapping[str, list[str]]) -> list[str]:
    """Merge the columns' warnings into one for each remedy, which is a warning's last sentence."""
    causes = defaultdict[str, dict[str, str]](dict)
    for name, of_column in warnings.items():
        for cause, _, remedy in (warning.rpartition(". ") for warning in of_column):
            causes[remedy][name] = cause
    merged = []
    for remedy, columns in causes.items():
        first, *others = columns
        more = f" The same goes for {listed(others, _NAMED)}." if others else ""
        merged.append(f"{columns[first]}.{more} {remedy}")
    return merged


def _year_first_warning(name: str, stats: ColumnStats) -> list[str]:
    """Warn if the dates would lie much closer together with the year first."""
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


def _missing_remark(absent: Set[str]) -> list[str]:
    return [f"{listed(sorted(gaps))} as missing"] if (gaps := absent - {""}) else []


def _with_messages(name: str, stats: ColumnStats, inferred: ColumnType) -> ColumnType:
    phrases = {"clock": "times, as seconds"}
    if inferred.decisive:
        phrases |= {"comma": "decimal commas", "dmy": "the day first", "mdy": "the month first"}
    remarks = [phrases[inferred.spelling]] if inferred.spelling in phrases else []
    remarks += _missing_remark(stats.absent)
    warnings = [*inferred.warnings]
    if inferred.spelling in _MARKS:
        _check_signs(name, stats)
        remarks += [f"the sign {sign} taken off, and no rescaling" for sign in stats.signs]
        warnings += stats.ranges.get(inferred.spelling, NumberRange()).warnings(name)
        if zeros := stats.first.get("zeros"):
            warnings.append(
                f"Column {name!r} has leading zeros, as in {zeros[1]!r} at {zeros[0]}, and "
                "was read as numbers. If they are codes, name it in --categorical."
            )
    return replace(inferred, remarks=remarks, warnings=warnings)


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


def _variant_warnings(name: str, places: Mapping[str, str], ignore_case: bool) -> list[str]:
    """Warn of the first pair of levels that differ only in case, and of the first in spelling."""
    by_case, by_letters, warnings = dict[str, str](), dict[str, str](), dict[str, str]()
    for word, place in places.items():
        if (twin := by_case.setdefault(word.lower(), word)) != word:
            if ignore_case:
                continue
            how, remedy = "case", "To pool them, give --ignore-case."
        elif (twin := by_letters.setdefault(_tidied(word), word)) != word:
            how, remedy = "punctuation, spaces or accents", "To pool them, spell them alike."
        else:
            continue
        warnings.setdefault(
            how,
            f"Column {name!r} has levels that differ only in {how}, such as {shortened(twin)!r} "
            f"and {shortened(word)!r} at {place}. They were kept apart. {remedy}",
        )
    return list(warnings.values())


def _tidied(word: str) -> str:
    letters = _SLIPS.sub("", normalize("NFKD", word.casefold()))
    return _BETWEEN_WORDS.sub(" ", letters).strip(_AROUND) or word
