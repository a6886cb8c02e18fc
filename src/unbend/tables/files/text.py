"""Files of text cells as a Table."""

import copy
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property, partial
from typing import Self

import numpy as np
import polars as pl

from unbend.errors import InputError, counted, listed, warn
from unbend.tables.column import Kind, dates
from unbend.tables.files.account import Account, Piece, take_account
from unbend.tables.files.grid import Grid
from unbend.tables.files.options import Options
from unbend.tables.files.series import File
from unbend.tables.files.verdict import Judge, Verdict
from unbend.tables.table import Chunk, Part, Reading


class TextFile(File):
    def __init__(self, grids: list[Grid], options: Options) -> None:
        self.grids, self.options, self.learned = grids, options, Reading()
        self.names, self.unnamed = grids[0].layout.names, grids[0].layout.unnamed
        self.told: dict[str, Verdict] = {}  # the columns that some analysis has read
        self._variants: dict[tuple[object, ...], Self] = {}

    @cached_property
    def _account(self) -> Account:
        return take_account(self.grids, self.options, self.run)

    @cached_property
    def _firsts(self) -> list[int]:
        return [0, *np.cumsum([piece.n_rows for piece in self._account.pieces]).tolist()]

    @property
    def n_rows(self) -> int:
        return self._firsts[-1]

    def as_at(self, fitting: Reading) -> Self:
        na = tuple(dict.fromkeys(self.options.na + fitting.na))
        options = replace(
            self.options, na=na, ignore_case=self.options.ignore_case or fitting.ignore_case
        )
        if (key := (options, *fitting.spellings.items())) not in self._variants:
            table = self._variants[key] = copy.copy(self)
            table.options, table.learned = options, fitting
            if options != self.options:
                vars(table).pop("_account", None)
        return self._variants[key]

    def kind(self, name: str) -> Kind:
        return self._verdict(name, None).kind

    def parts(self, kinds: Mapping[str, Kind]) -> Iterator[Part]:
        verdicts = self._verdicts(kinds)
        self.told.update(verdicts)
        for piece, first in zip(self._account.pieces, self._firsts, strict=False):
            yield partial(_chunk, piece, first, verdicts, kinds)

    def place(self, row: int) -> str:
        at = int(np.searchsorted(self._firsts, row, "right")) - 1
        return self._account.pieces[at].place(row - self._firsts[at])

    @property
    def doubts(self) -> list[str]:
        return [told for grid in self.grids for told in grid.layout.warnings]

    def notes(self, kinds: Mapping[str, Kind]) -> list[str]:
        found = self.doubts + self._account.warnings
        found += [told for verdict in self._verdicts(kinds).values() for told in verdict.warnings]
        if len(self.unnamed) < len(self.names):
            found += [
                f"Column {self.names.index(name) + 1} has no heading, and is called {name!r}. "
                f"If it only numbers the rows, give --exclude {name}."
                for name in self.unnamed
                if kinds.get(name) == "number" and self._account.censuses[name].n_filled
            ]
        return list(dict.fromkeys(found))

    def reading(self, kinds: Mapping[str, Kind]) -> Reading:
        verdicts = self._verdicts(kinds)
        spellings = {name: v.spelling for name, v in verdicts.items() if v.telling}
        return Reading(
            self._remarks(verdicts), spellings, self.options.na, self.options.ignore_case
        )

    @property
    def remarks(self) -> list[str]:
        tables: list[TextFile] = [self, *self._variants.values()]
        used = next((table for table in tables if "_account" in vars(table)), self)
        return used._remarks(self.told)

    def cells(self) -> Iterator[pl.DataFrame]:
        used = next(iter(self._variants.values()), self)
        return (piece.cells().frame[self.names] for piece in used._account.pieces)

    def collect(self) -> pl.DataFrame:
        kinds, doubts = dict[str, Kind](), []
        for name in self.names:
            try:
                kinds[name] = self.kind(name)
            except InputError as error:
                kinds[name] = "level"
                doubts.append(f"{error} It was kept as text.")
            if "zeros" in self._account.censuses[name].first:
                kinds[name] = "level"
        self.told.update(verdicts := self._verdicts(kinds))
        warn(self.notes(kinds) + doubts)
        return pl.DataFrame([_series(raw, verdicts[raw.name]) for raw in pl.concat(self.cells())])

    @cached_property
    def _judge(self) -> Judge:
        sure = {
            way
            for census in self._account.censuses.values()
            for way, rival in [("point", "comma"), ("comma", "point")]
            if census.suits(way) and not census.suits(rival)
        }
        return Judge(self.options, self.grids[0].sep, sure.pop() if len(sure) == 1 else None)

    def _verdict(self, name: str, kind: Kind | None) -> Verdict:
        judge = replace(self._judge, options=self.options)
        return judge(name, self._account.censuses[name], kind, self.learned.spellings.get(name))

    def _verdicts(self, kinds: Mapping[str, Kind]) -> dict[str, Verdict]:
        return {name: self._verdict(name, kind) for name, kind in kinds.items()}

    def _remarks(self, verdicts: Mapping[str, Verdict]) -> list[str]:
        found = list(dict.fromkeys(told for grid in self.grids for told in grid.layout.remarks))
        if count := self._account.n_padding:
            lines = counted(count, self.grids[0].noun)
            found.append(f"Left out {lines} with no data: blank, a comment or the header again.")
        columns = defaultdict(list)
        for name, verdict in verdicts.items():
            for remark in verdict.remarks:
                columns[remark].append(name)
        return found + [f"Read {listed(names)} with {how}." for how, names in columns.items()]


def _chunk(
    piece: Piece, first: int, verdicts: Mapping[str, Verdict], kinds: Mapping[str, Kind]
) -> Chunk:
    frame = piece.cells().frame
    columns = {name: verdicts[name].cast(frame[name], kind) for name, kind in kinds.items()}
    return Chunk(first + np.arange(len(frame)), columns)


def _series(raw: pl.Series, verdict: Verdict) -> pl.Series:
    if verdict.spelling == "text":
        return verdict.text(raw)
    values = verdict.cast(raw, verdict.kind).values
    if verdict.kind == "date":
        stamps = pl.Series(raw.name, dates(values))
        return stamps if np.nan_to_num(values % 1).any() else stamps.cast(pl.Date)
    numbers = pl.Series(raw.name, values, nan_to_null=True)
    if verdict.spelling == "truth":
        return numbers.cast(pl.Boolean)
    text = verdict.text(raw)
    whole = text.cast(pl.Int64, strict=False)  # long ones would not survive as floats
    if not text.str.contains(r"[eE,]" if verdict.spelling == "comma" else r"[eE.]").any():
        whole = whole.fill_null(numbers.cast(pl.Int64, strict=False))  # as for 1,200
    exact = (whole.is_null() == numbers.is_null()).all() and whole.null_count() < len(whole)
    return whole if exact and not (whole != numbers).any() else numbers
