"""Parquet files and Polars LazyFrames as Tables. Their columns come typed."""

import base64
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Self

import numpy as np
import polars as pl

from unbend.arrays import Ints
from unbend.columns.column import Kind
from unbend.columns.labels import Label
from unbend.columns.table import ROW_LABELS, Chunk, Part, Table, chunk_rows, spans
from unbend.columns.values import declared_order
from unbend.errors import InputError
from unbend.reader import spellings
from unbend.reader.decoding import FileStamp, reading
from unbend.reader.options import Options
from unbend.reader.series import TEXT_TYPES, File, kind_of, typed

_READS = 4  # for each chunk: more reads take less memory, and more time
_MOST_DIGITS = 38  # in a decimal that Polars can read
_FAULTS = pl.exceptions.PolarsError, pl.exceptions.PanicException


def is_parquet(path: Path) -> bool:
    """Whether the file is Parquet. Text may start with PAR1 too, but no zero byte follows."""
    with path.open("rb") as file:
        return file.read(4) == b"PAR1" and b"\0" in file.read(2**16)  # room for long statistics


@dataclass(frozen=True)
class ParquetFile:
    name: str
    stamp: FileStamp
    schema: Mapping[str, pl.DataType]
    n_rows: int
    partition: Mapping[str, pl.Series] = field(default_factory=dict)

    @classmethod
    def of(cls, path: Path, name: str) -> Self:
        with reading(name, *_FAULTS):
            stamp, rows = FileStamp.of(path, name), _scan(path)
            schema, n_rows = rows.collect_schema(), int(rows.select(pl.len()).collect().item())
        return cls(name, stamp, schema, n_rows)

    def with_partition(self, partition: Mapping[str, pl.Series]) -> Self:
        """Add the partition's columns, except any that the file already has."""
        added = {name: value for name, value in partition.items() if name not in self.schema}
        schema = {**self.schema, **{name: value.dtype for name, value in added.items()}}
        return replace(self, schema=schema, partition=added)

    @property
    def names(self) -> list[str]:
        return [name for name in self.schema if not name.startswith(ROW_LABELS)]

    def kind(self, name: str) -> Kind:
        dtype = self.schema[name]
        if isinstance(dtype, pl.Decimal) and dtype.precision > _MOST_DIGITS:
            raise InputError(
                f"Column {name!r} of {self.name} holds decimals of {dtype.precision} digits, and "
                f"at most {_MOST_DIGITS} can be read. Write it as floats, or leave it out."
            )
        return kind_of(name, dtype)

    def read(self, names: Sequence[str], first: int, stop: int) -> pl.DataFrame:
        for name in names:
            if self.schema[name].is_decimal():
                self.kind(name)  # which refuses one that is too long
        constants = [pl.lit(value).first().alias(name) for name, value in self.partition.items()]
        # Polars fetches a whole row group for a slice of it, so the columns come a few at a
        # time. The streaming engine would also decode it all.
        step = -(-len(names) // _READS) or 1
        batches = (pl.selectors.by_name(names[k : k + step]) for k in range(0, len(names), step))
        with reading(self.name, *_FAULTS):
            try:
                rows = _scan(self.stamp.path).slice(first, stop - first).with_columns(constants)
                frames = [rows.select(batch).collect(engine="in-memory") for batch in batches]
            finally:  # if the file has changed, that is also why a read failed
                if self.stamp.has_changed():
                    raise InputError(f"{self.name} changed while it was read. Run it again.")
        return pl.DataFrame([_in_known_zone(series) for frame in frames for series in frame])


def _scan(path: Path) -> pl.LazyFrame:
    # Polars panics at a zone such as +05:30, and this variable is its one way to allow it.
    arrow_schema = base64.b64decode(pl.read_parquet_metadata(path).get("ARROW:schema", ""))
    if re.search(rb"[-+]\d\d:(?!00)\d\d\0", arrow_schema):
        os.environ["POLARS_IGNORE_TIMEZONE_PARSE_ERROR"] = "1"
    return pl.scan_parquet(path, glob=False, hive_partitioning=False)


def _in_known_zone(series: pl.Series) -> pl.Series:
    if str(getattr(series.dtype, "time_zone", ""))[:1] not in ("+", "-"):
        return series
    return series.alias("").dt.convert_time_zone("UTC").alias(series.name)


class ParquetTable(File):
    def __init__(self, files: list[ParquetFile], options: Options) -> None:
        super().__init__(files[0].names, options)
        self.files = files
        self.firsts = np.cumsum([0, *(file.n_rows for file in files)]).tolist()
        self.n_rows = self.firsts[-1]

    def kind(self, name: str) -> Kind:
        filled = (file for file in self.files if file.schema[name] != pl.Null)
        file_by_kind = {file.kind(name): file.name for file in filled}
        if len(file_by_kind) > 1:
            where = " and ".join(f"{kind}s in {file}" for kind, file in file_by_kind.items())
            raise InputError(f"Column {name!r} holds {where}. Write the files with one type.")
        return next(iter(file_by_kind), "number")

    def order(self, name: str) -> tuple[Label, ...]:
        return declared_order(pl.Series(dtype=self.files[0].schema[name]))

    def parts(self, kinds: Mapping[str, Kind]) -> Iterator[Part]:
        for file, offset in zip(self.files, self.firsts, strict=False):
            for span in spans(file.n_rows, len(kinds)):
                yield partial(_read_chunk, file, span, offset, kinds, self.options)

    def place(self, row: int) -> str:
        at = int(np.searchsorted(self.firsts, row, "right")) - 1
        of_file = f" of {self.files[at].name}" if len(self.files) > 1 else ""
        return super().place(row - self.firsts[at]) + of_file

    def cells(self) -> Iterator[pl.DataFrame]:
        for file in self.files:
            for span in spans(file.n_rows, len(self.names)):
                yield file.read(self.names, *span)

    def typed(self) -> pl.DataFrame:
        return _cleaned(pl.concat(self.cells(), how="vertical_relaxed"), self.options)


class LazyTable(Table):
    """A Polars query, which runs again for each pass on the streaming engine."""

    def __init__(self, frame: pl.LazyFrame) -> None:
        with reading("the LazyFrame", *_FAULTS):
            self.frame, self.schema = frame, frame.collect_schema()
        self.names = self.schema.names()

    @cached_property
    def n_rows(self) -> int:
        with reading("the LazyFrame", *_FAULTS):
            return int(self.frame.select(pl.len()).collect(engine="streaming").item())

    def kind(self, name: str) -> Kind:
        return kind_of(name, self.schema[name])

    def order(self, name: str) -> tuple[Label, ...]:
        return declared_order(pl.Series(dtype=self.schema[name]))

    def parts(self, kinds: Mapping[str, Kind]) -> Iterator[Part]:
        query, first = self.frame.select(pl.selectors.by_name(list(kinds) or self.names[:1])), 0
        with reading("the LazyFrame", *_FAULTS):
            for frame in query.collect_batches(chunk_size=chunk_rows(len(kinds))):
                yield partial(_chunk, frame, first + np.arange(len(frame)), kinds)
                first += len(frame)
        if first != self.n_rows:
            raise InputError("The LazyFrame gives other rows each time it runs. Collect it first.")
        if not first:
            yield partial(_chunk, pl.DataFrame(schema=self.schema), np.arange(0), kinds)


def _read_chunk(
    file: ParquetFile, span: tuple[int, int], offset: int, kinds: Mapping[str, Kind], how: Options
) -> Chunk:
    frame = _cleaned(file.read(list(kinds), *span), how)
    return _chunk(frame, offset + np.arange(*span), kinds)


def _chunk(frame: pl.DataFrame, rows: Ints, kinds: Mapping[str, Kind]) -> Chunk:
    return Chunk(rows, {name: typed(frame[name], kind) for name, kind in kinds.items()})


def _cleaned(frame: pl.DataFrame, options: Options) -> pl.DataFrame:
    """Apply the user's codes for missing, and `ignore_case`."""
    na, ignore_case = options.na, options.ignore_case
    if not (na or ignore_case):
        return frame

    def cleaned(series: pl.Series) -> pl.Series:
        if series.dtype in TEXT_TYPES:
            series = series.cast(pl.String).replace(list(dict.fromkeys(na)), None)
            return series.str.to_lowercase() if ignore_case else series
        if not series.dtype.is_numeric():
            return series
        # A single-precision -999.9 equals the code -999.9 only if it is converted through text.
        values = spellings.floats(series.cast(pl.String) if series.dtype == pl.Float32 else series)
        return series.set(pl.Series(np.isnan(spellings.declared(values, na))), None)

    # Polars' methods take a name such as ^x$ for a pattern.
    return pl.DataFrame([cleaned(column.alias("")).alias(column.name) for column in frame])
