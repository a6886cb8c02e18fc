"""From a column's census to the way that it is read, and what the user should know of that."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from unbend.errors import InputError, listed
from unbend.tables.column import Column, Kind, levels_of
from unbend.tables.files import spellings
from unbend.tables.files.census import Census
from unbend.tables.files.options import Options
from unbend.tables.files.series import levels

_KINDS: dict[str, Kind] = {
    **dict.fromkeys(("point", "comma", "clock"), "number"),
    **dict.fromkeys(("dmy", "mdy", "ymd"), "date"),
    **dict.fromkeys(("truth", "text"), "level"),
}
_MARKS = {"point": ".", "comma": ","}


@dataclass(frozen=True)
class Verdict:
    spelling: str
    absent: tuple[str, ...] = ()
    na: tuple[str, ...] = ()
    ignore_case: bool = False
    telling: bool = True  # False where a rival spelling would have given the same values
    remarks: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @property
    def kind(self) -> Kind:
        return _KINDS[self.spelling]

    def text(self, raw: pl.Series) -> pl.Series:
        cells = raw.str.strip_chars()
        if self.absent:
            cells = cells.set(cells.is_in(list(self.absent)).fill_null(False), None)
        return cells.str.to_lowercase() if self.ignore_case else cells

    def cast(self, raw: pl.Series, kind: Kind) -> Column:
        if self.spelling == "text":
            return levels(self.text(raw))
        values = spellings.floats(raw) if self.spelling == "point" else None
        if values is None or np.isnan(values).sum() > raw.null_count():
            values = spellings.parse(self.text(raw), self.spelling)
        if self.spelling in _MARKS:
            values = spellings.declared(values, self.na)
        if self.spelling == "truth":
            return Column("level", values, (False, True)).as_kind(kind, raw.name)
        return levels_of(values, self.kind == "date") if kind == "level" else Column(kind, values)


@dataclass(frozen=True)
class Judge:
    options: Options
    sep: str | None
    decimal: str | None  # the spelling that the file's other columns leave no doubt of

    def __call__(
        self, name: str, census: Census, kind: Kind | None, learned: str | None
    ) -> Verdict:
        """`kind` is what the column must be read as, and `learned` how it was at fitting."""
        if kind == "level":
            try:
                verdict = self(name, census, None, learned)
            except InputError:
                return self._text(name, census)
            long = max((abs(e.peak[0]) for e in census.extents.values()), default=0) >= 2**53
            if learned == "text" or "zeros" in census.first or long or verdict.spelling == "clock":
                return self._text(name, census)
            return replace(verdict, warnings=[]) if verdict.kind != "level" else verdict
        ways = [way for way in self._ways(learned) if kind in (None, _KINDS[way]) or way == "truth"]
        best = max(ways, key=lambda way: census.fits[way])
        if not census.suits(best):
            worded = 2 * max(census.fits.values(), default=0) <= census.n_filled
            if kind is None and worded and _is_censored(census):
                raise InputError(self._stray(name, census, [*_MARKS], free=True))
            if kind is None and worded:
                return self._text(name, census)
            if kind is None and best == "truth":
                return self._text(name, census)
            raise InputError(self._stray(name, census, ways, kind is None))
        verdict = Verdict(best, tuple(census.absent), self.options.na)
        rivals = [way for way in ways if _KINDS[way] == _KINDS[best] and census.suits(way)]
        if len(rivals) > 1 and "open" in census.first:
            verdict = self._settled(name, census, verdict, learned)
        elif len(rivals) > 1:
            verdict = replace(verdict, telling=False)
        self._explain(name, census, verdict)
        return verdict

    def _ways(self, learned: str | None) -> list[str]:
        marks = [way for way, mark in _MARKS.items() if self.options.decimal in (None, mark)]
        usual = ["ymd"] * (learned == "ymd") + ["dmy", "mdy"]
        orders = [self.options.dates] if self.options.dates else usual
        return [*marks, *orders, "clock", "truth"]

    def _settled(self, name: str, census: Census, verdict: Verdict, learned: str | None) -> Verdict:
        """Between two spellings that both fit every cell."""
        place, text = census.first["open"]
        if verdict.kind == "date":
            if learned in ("dmy", "mdy", "ymd") and census.suits(learned):
                return replace(verdict, spelling=learned)
            raise InputError(
                f"Column {name!r} holds dates such as {text!r} at {place}, which could be "
                "day-first or month-first. Give --dates dmy or --dates mdy."
            )
        pointed = "." in text and self.sep in (",", " ", None)
        if pointed and (learned != "comma" or self.decimal == "point"):
            return replace(verdict, telling=False)
        if not pointed and (known := self.decimal or (learned if learned in _MARKS else None)):
            return replace(verdict, spelling=known)
        way, other = ("comma", ".") if "," in text and self.sep == ";" else ("point", ",")
        value = spellings.number(pl.Series([text]), way)[0]
        told = (
            f"Column {name!r} holds numbers such as {text!r} at {place}, whose mark could be a "
            f"decimal or a thousands separator. It was read as {value:.10g}. Give --decimal "
            f"'{_MARKS[way]}' to confirm that, or --decimal '{other}'."
        )
        doubtful = "," in text or self.sep == ";" or pointed
        return replace(verdict, spelling=way, warnings=[told] * doubtful)

    def _explain(self, name: str, census: Census, verdict: Verdict) -> None:
        said = {"clock": "times, as seconds"}
        if verdict.telling:
            said |= {"comma": "decimal commas", "dmy": "the day first", "mdy": "the month first"}
        found = [said[verdict.spelling]] if verdict.spelling in said else []
        found += [f"{listed(sorted(gaps))} as missing" for gaps in [census.absent - {""}] if gaps]
        if verdict.spelling in _MARKS:
            _check_signs(name, census)
            found += [f"the sign {sign} taken off, and no rescaling" for sign in census.signs]
            if extent := census.extents.get(verdict.spelling):
                verdict.warnings.extend(extent.warnings(name))
            if zeros := census.first.get("zeros"):
                verdict.warnings.append(
                    f"Column {name!r} has leading zeros, as in {zeros[1]!r} at {zeros[0]}, and "
                    "was read as numbers. If they are codes, name it in --categorical."
                )
        verdict.remarks.extend(found)

    def _stray(self, name: str, census: Census, ways: Sequence[str], free: bool) -> str:
        best = max(ways, key=lambda way: census.fits[way])
        place, text = census.first[f"not {best}"]
        noun = {"truth": "number", "clock": "time"}.get(best, _KINDS[best])
        remedies = f"declare it missing with --na={text!r}, or leave the row out with --skip-lines"
        if spellings.looks_like_value(text) and best in _MARKS:
            remedies = "or check --decimal: one column cannot mix decimal points and commas"
        elif spellings.looks_like_value(text) and noun == "date":
            remedies = "or check --dates: one column cannot mix day-first and month-first"
        return (
            f"Column {name!r} holds {text!r} at {place}, where a {noun} is needed. Correct it, "
            f"{remedies}.{' If the column holds levels, name it in --categorical.' * free}"
        )

    def _text(self, name: str, census: Census) -> Verdict:
        words, options = census.words or {}, self.options
        absent = {k for k in census.absent if k in spellings.SURELY_MISSING or k in options.na}
        if len(words) > 2 and all(len(k) == 2 and k.isalpha() and k.isupper() for k in words):
            absent -= {"NA"} - {*options.na}  # Namibia, or North America
        verdict = Verdict("text", tuple(absent), ignore_case=options.ignore_case)
        if gaps := absent - {""}:
            verdict.remarks.append(f"{listed(sorted(gaps))} as missing")
        met: dict[str, str] = {}
        for word, place in words.items():
            if (twin := met.setdefault(word.lower(), word)) != word and not options.ignore_case:
                verdict.warnings.append(
                    f"Column {name!r} has levels that differ only in case, such as {twin!r} and "
                    f"{word!r} at {place}. They were kept apart. To pool them, give --ignore-case."
                )
                break
        return verdict


def _is_censored(census: Census) -> bool:
    """Whether the cells are measurements, though most are a word such as ND or <0.5."""
    words = pl.Series([*(census.words or {})], dtype=pl.String)
    numbers = max(np.isfinite(spellings.number(words, way)).sum() for way in _MARKS)
    return bool(numbers >= 8 and len(words) - numbers <= 3)


def _check_signs(name: str, census: Census) -> None:
    cells = [*census.signs.values()]
    if "%" in census.signs and "bare" in census.first:
        cells.append(census.first["bare"])
    if len(cells) > 1:
        (here, one), (there, other) = cells[:2]
        raise InputError(
            f"Column {name!r} mixes units: {one!r} at {here} and {other!r} at {there}. "
            "Convert them to one, or exclude the column."
        )
