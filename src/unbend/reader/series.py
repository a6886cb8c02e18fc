"""Polars series as typed columns, and the base of the tables that Polars reads."""

import copy
from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Self

import numpy as np
import polars as pl

from unbend.columns.column import Column, Kind
from unbend.columns.missing import NumberRange
from unbend.columns.reading import Reading, code_remarks
from unbend.columns.table import Table
from unbend.columns.values import NESTED, to_column
from unbend.errors import InputError, warn
from unbend.reader.options import Options
from unbend.reader.spellings import normalised

TEXT_TYPES = pl.String, pl.Categorical, pl.Enum


class File(Table):
    """One file or several. Nothing but the first rows is read until an analysis needs it."""

    uses_polars = True
    paths: list[Path]
    doubts: Sequence[str] = ()  # warnings about the header, which may explain a refusal
    spool: object = None  # keeps temporary copies alive

    def __init__(self, names: list[str], options: Options) -> None:
        self.names, self.options = names, options
        self.learned = Reading(as_written=options.as_written)

    def as_at(self, fitting: Reading) -> Self:
        table = copy.copy(self)
        given = self.options
        table.options = replace(
            given,
            na=tuple(dict.fromkeys(given.na + fitting.na)),
            ignore_case=given.ignore_case or fitting.ignore_case,
            as_written=tuple(dict.fromkeys(given.as_written + fitting.as_written)),
            first_year=given.first_year or fitting.first_year,
        )
        table.learned = replace(fitting, as_written=table.options.as_written)
        return table

    def reading(self, kinds: Mapping[str, Kind]) -> Reading:
        keys = "na", "ignore_case", "as_written", "first_year"
        return Reading(**{key: getattr(self.options, key) for key in keys})

    def collect(self) -> pl.DataFrame:
        """Read the whole table into memory, with each column typed."""
        frame = self.typed()
        wanted = (
            k for k in frame if k.dtype.is_numeric() and k.name not in self.options.as_written
        )
        numbers = {k.name: k.alias("").cast(pl.Float64).to_numpy() for k in wanted}
        codes = {name: NumberRange.of(values).codes for name, values in numbers.items()}
        warn(code_remarks(codes))
        for name in filter(codes.get, codes):
            column = frame[name].alias("").set(pl.Series(np.isin(numbers[name], codes[name])), None)
            frame.replace_column(frame.get_column_index(name), column.alias(name))
        return frame

    @property
    def remarks(self) -> list[str]:
        """What the reader made of the file's layout, and of the columns read so far."""
        return []

    @abstractmethod
    def cells(self) -> Iterator[pl.DataFrame]:
        """Yield the rows as they were written, in order."""

    @abstractmethod
    def typed(self) -> pl.DataFrame:
        """Return the whole table with each column typed, and any codes such as -999 still in it."""


def levels(cells: pl.Series) -> Column:
    """Code text as levels. Equivalent Unicode forms are one level."""
    cells = cells.alias("")  # Polars' methods take a name such as ^x$ for a pattern
    labels = cells.drop_nulls().unique(maintain_order=True)
    if not normalised(labels).equals(labels):
        cells = normalised(cells)
        labels = cells.drop_nulls().unique(maintain_order=True)
    codes = cells.cast(pl.Enum(labels)).to_physical().cast(pl.Float64)
    return Column("level", codes.to_numpy(), tuple(labels))


def typed(series: pl.Series, kind: Kind | None) -> Column:
    if series.dtype in TEXT_TYPES:
        return levels(series.cast(pl.String)).as_kind(kind, series.name)
    if series.dtype.is_float() or (series.dtype.is_numeric() and kind == "number"):
        return Column("number", series.cast(pl.Float64).to_numpy()).as_kind(kind, series.name)
    series = series.cast(pl.Datetime("us")) if series.dtype == pl.Date else series
    return to_column(series, series.name, kind)


def kind_of(name: str, dtype: pl.DataType) -> Kind:
    if dtype.is_nested():
        raise InputError(NESTED.format(name))
    if dtype in (pl.Date, pl.Datetime):
        return "date"
    return "number" if dtype.is_numeric() or dtype in (pl.Duration, pl.Time, pl.Null) else "level"
