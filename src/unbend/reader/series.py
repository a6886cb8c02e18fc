"""Polars series as typed columns, and the base of the tables that Polars reads."""

import copy
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Self

import polars as pl

from unbend.columns.column import Column, Kind
from unbend.columns.table import Reading, Table
from unbend.columns.values import NESTED, to_column
from unbend.errors import InputError
from unbend.reader.options import Options

TEXT_TYPES = pl.String, pl.Categorical, pl.Enum


class File(Table):
    """One file or several. Nothing but the first rows is read until an analysis needs it."""

    uses_polars = True
    paths: list[Path]
    options: Options
    learned = Reading()  # how the model's training file was read
    doubts: Sequence[str] = ()  # warnings about the header, which may explain a refusal
    spool: object = None  # keeps temporary copies alive

    def as_at(self, fitting: Reading) -> Self:
        table = copy.copy(self)
        na = tuple(dict.fromkeys(self.options.na + fitting.na))
        ignore_case = self.options.ignore_case or fitting.ignore_case
        table.options = replace(self.options, na=na, ignore_case=ignore_case)
        table.learned = fitting
        return table

    @property
    def remarks(self) -> list[str]:
        """What the reader made of the file's layout, and of the columns read so far."""
        return []

    @abstractmethod
    def cells(self) -> Iterator[pl.DataFrame]:
        """Yield the rows as they were written, in order."""

    @abstractmethod
    def collect(self) -> pl.DataFrame:
        """Read the whole table into memory, with each column typed."""


def levels(cells: pl.Series) -> Column:
    """Code text as levels. Equivalent Unicode forms are one level."""
    cells = cells.alias("")  # Polars' methods take a name such as ^x$ for a pattern
    labels = cells.drop_nulls().unique(maintain_order=True)
    if not labels.str.normalize("NFC").equals(labels):
        cells = cells.str.normalize("NFC")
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
