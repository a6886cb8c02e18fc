"""Files of text cells as a Table."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain

import numpy as np
import polars as pl

from unbend.columns.column import Kind, dates
from unbend.columns.missing import NumberRange
from unbend.columns.reading import Reading
from unbend.columns.table import Chunk, Part
from unbend.errors import InputError, counted, listed, warn
from unbend.reader.cells import RawTable
from unbend.reader.decoding import ASSUMED
from unbend.reader.inference import ColumnType, TypeInference
from unbend.reader.options import Options
from unbend.reader.profile import BlockReader, Profile, profile_of
from unbend.reader.series import File


class TextTable(File):
    def __init__(self, files: list[RawTable], options: Options) -> None:
        super().__init__(files[0].layout.names, options)
        self.files, self.unnamed = files, files[0].layout.unnamed
        self._faults = {k: fault for file in files for k, fault in file.layout.faults.items()}
        self.doubts = [warning for file in files for warning in file.layout.warnings]
        self._layout_remarks = [*dict.fromkeys(chain(*(file.layout.remarks for file in files)))]
        # A wrong encoding garbles names, so it is also reported where remarks are not shown.
        self._assumed = [ASSUMED] if ASSUMED in self._layout_remarks else []
        # The copies that `as_at` makes share these two.
        self._used: dict[str, ColumnType] = {}  # the columns that some analysis has read
        self._profiles: dict[tuple[str, ...], Profile] = {}  # by the codes for missing

    @property
    def _profile(self) -> Profile:
        if self.options.na not in self._profiles:
            self._profiles[self.options.na] = profile_of(self.files, self.options, self.run)
        return self._profiles[self.options.na]

    @property
    def _profile_used(self) -> Profile:
        """The profile that a model has read, if any. It has the most codes for missing."""
        return self._profiles[max(self._profiles, key=len)] if self._profiles else self._profile

    @property
    def n_rows(self) -> int:
        return self._profile.firsts[-1]

    def kind(self, name: str) -> Kind:
        return self._types({name: None})[name].kind

    def require(self, names: Iterable[str]) -> None:
        try:
            super().require(names)
        except InputError as error:
            raise InputError(" ".join([str(error), *self._assumed])) from None

    def parts(self, kinds: Mapping[str, Kind]) -> Iterator[Part]:
        self._used.update(types := self._types(kinds))
        if faults := self._faults_of(types):
            raise InputError(faults[0])
        for reader, first in zip(self._profile.readers, self._profile.firsts, strict=False):
            yield partial(_chunk, reader, first, types, kinds)

    def place(self, row: int) -> str:
        at = int(np.searchsorted(self._profile.firsts, row, "right")) - 1
        return self._profile.readers[at].place(row - self._profile.firsts[at])

    def numbers_rows(self, name: str) -> bool:
        """pandas and R write a first column with no heading, which pandas then calls Unnamed: 0."""
        bare = name == "Unnamed: 0" or (name in self.unnamed and self.unnamed != self.names)
        if not bare or name != self.names[0]:
            return False
        stats = self._profile.columns[name]
        return stats.suits("point") and stats.suits("comma") and "ambiguous" not in stats.first

    def ranges(self, names: Sequence[str]) -> dict[str, NumberRange]:
        columns, types = self._profile.columns, self._types(dict.fromkeys(names, "number"))
        return {k: columns[k].ranges.get(types[k].spelling, NumberRange()) for k in names}

    def notes(self, kinds: Mapping[str, Kind]) -> list[str]:
        return list(dict.fromkeys([*self.doubts, *self._profile.warnings]))

    def reading(self, kinds: Mapping[str, Kind]) -> Reading:
        types = self._types(kinds)
        spellings = {name: v.spelling for name, v in types.items() if v.decisive}
        percents = {name: whole for name in kinds if (whole := self._whole(name))}
        reading = replace(super().reading(kinds), spellings=spellings, percents=percents)
        return replace(reading, remarks=self._remarks(types))

    @property
    def remarks(self) -> list[str]:
        return self._remarks(self._used)

    def cells(self) -> Iterator[pl.DataFrame]:
        return (reader.cells().frame[self.names] for reader in self._profile_used.readers)

    def typed(self) -> pl.DataFrame:
        kinds, refusals = dict[str, Kind](), []
        for name in self._profile.statistics(self.names, self.run):
            try:
                kinds[name] = self.kind(name)
            except InputError as error:
                kinds[name] = "level"
                refusals.append(f"{error} It was kept as text.")
        self._used.update(types := self._types(kinds))
        warn(self._assumed + self.notes(kinds) + refusals + self._faults_of(types))
        cells = pl.concat(reader.cells().frame[self.names] for reader in self._profile.readers)
        return pl.DataFrame({k.name: _series(k.alias(""), types[k.name]) for k in cells})

    def _types(self, kinds: Mapping[str, Kind | None]) -> dict[str, ColumnType]:
        infer = TypeInference(self.options, self.files[0].sep, self._profile.decimal)
        columns, learned = self._profile.statistics(kinds, self.run), self.learned.spellings
        types = {k: infer(k, columns[k], kind, learned.get(k)) for k, kind in kinds.items()}
        for name, then in self.learned.percents.items():
            if name in types and (now := self._whole(name)):
                types[name] = replace(types[name], factor=then / now)
        return types

    def _whole(self, name: str) -> float | None:
        """Return what 100% is read as, if the column holds percentages."""
        if name in self.files[0].layout.percents:
            return 1.0
        return 100.0 if "%" in self._profile.columns[name].signs else None

    def _faults_of(self, types: Mapping[str, ColumnType]) -> list[str]:
        faults = (self._faults.get(name) or inferred.fault for name, inferred in types.items())
        return [*dict.fromkeys(filter(None, faults))]

    def _remarks(self, types: Mapping[str, ColumnType]) -> list[str]:
        remarks = [*self._layout_remarks]
        if count := self._profile_used.n_padding:
            lines = counted(count, self.files[0].layout.noun)
            sorts = "blank, a total, a comment" if self.options.skip_totals else "blank, a comment"
            remarks.append(f"Left out {lines} with no data: {sorts} or the header again.")
        if types and self.names[0] not in types and self.numbers_rows(self.names[0]):
            remarks.append(
                "The first column has no heading and seems to number the rows, so it is no "
                f"predictor. To use it, name {self.names[0]!r} in --features."
            )
        columns = defaultdict(list)
        for name, inferred in types.items():
            for remark in inferred.remarks:
                columns[remark].append(name)
        return remarks + [f"Read {listed(names)} with {how}." for how, names in columns.items()]


def _chunk(
    reader: BlockReader, first: int, types: Mapping[str, ColumnType], kinds: Mapping[str, Kind]
) -> Chunk:
    cells = reader.cells([name for name in kinds if types[name].spelling == "point"])
    columns = {name: types[name].cast(name, cells.column(name), k) for name, k in kinds.items()}
    return Chunk(first + np.arange(len(cells)), columns)


def _series(raw: pl.Series, inferred: ColumnType) -> pl.Series:
    if inferred.spelling == "text":
        return inferred.text(raw)
    values = inferred.cast("", raw, inferred.kind).values
    if inferred.kind == "date":
        stamps = pl.Series(dates(values))
        return stamps if np.nan_to_num(values % 1).any() else stamps.cast(pl.Date)
    numbers = pl.Series(values, nan_to_null=True)
    if inferred.spelling == "truth":
        return numbers.cast(pl.Boolean)
    text = inferred.text(raw)
    whole = text.cast(pl.Int64, strict=False)  # long ones would not survive as floats
    if not text.str.contains(r"[eE,]" if inferred.spelling == "comma" else r"[eE.]").any():
        whole = whole.fill_null(numbers.cast(pl.Int64, strict=False))  # as for 1,200
    exact = (whole.is_null() == numbers.is_null()).all() and whole.null_count() < len(whole)
    return whole if exact and not (whole != numbers).any() else numbers
