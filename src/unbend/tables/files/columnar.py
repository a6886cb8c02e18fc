"""Parquet files and Polars LazyFrames as Tables. Their columns come typed."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import polars as pl

from unbend.errors import InputError, warn
from unbend.passes.threads import merged
from unbend.tables.column import Kind
from unbend.tables.files import spellings
from unbend.tables.files.decoding import reading
from unbend.tables.files.options import Options
from unbend.tables.files.ranges import NumberRange
from unbend.tables.files.series import File, kind_of, typed
from unbend.tables.table import Chunk, Part, Reading, Table, chunk_rows, spans

SIGNATURE = b"PAR1"
_READS = 4  # for each chunk: more reads take less memory, and more time
_INDEXES = "__null_dask_index__", "__index_level_"
_FAULTS = pl.exceptions.PolarsError, pl.exceptions.PanicException


class ParquetFile:
    """With `hive`, folders such as year=2024 are columns."""

    def __init__(self, path: Path, name: str, hive: bool) -> None:
        self.path, self.name, self.hive = path, name, hive
        with reading(name, *_FAULTS):
            self.schema = self.scan().collect_schema()
            self.n_rows = int(self.scan().select(pl.len()).collect().item())
        # pandas and Dask store a frame's row labels as a column.
        self.names = [k for k in self.schema if not k.startswith(_INDEXES)]

    def scan(self) -> pl.LazyFrame:
        return pl.scan_parquet(self.path, glob=False, hive_partitioning=self.hive)

    def read(self, names: Sequence[str], first: int, stop: int) -> pl.DataFrame:
        with reading(self.name, *_FAULTS):
            rows = self.scan().slice(first, stop - first)
            # Polars fetches a whole row group for a slice of it, so the columns come a few at a
            # time. The streaming engine would also decode it all.
            step = -(-len(names) // _READS) or 1
            some = (names[k : k + step] for k in range(0, len(names), step))
            picked = (rows.select(pl.selectors.by_name(each)) for each in some)
            return pl.DataFrame([s for each in picked for s in each.collect(engine="in-memory")])


class ParquetTable(File):
    def __init__(self, files: list[ParquetFile], options: Options) -> None:
        self.files, self.options, self.names = files, options, files[0].names
        self.firsts = np.cumsum([0, *(file.n_rows for file in files)]).tolist()
        self.n_rows = self.firsts[-1]

    def kind(self, name: str) -> Kind:
        filled = (file for file in self.files if file.schema[name] != pl.Null)
        found = {kind_of(name, file.schema[name]): file.name for file in filled}
        if len(found) > 1:
            where = " and ".join(f"{kind}s in {file}" for kind, file in found.items())
            raise InputError(f"Column {name!r} holds {where}. Write the files with one type.")
        return next(iter(found), "number")

    def parts(self, kinds: Mapping[str, Kind]) -> Iterator[Part]:
        for file, offset in zip(self.files, self.firsts, strict=False):
            for span in spans(file.n_rows, len(kinds)):
                yield partial(_read_chunk, file, span, offset, kinds, self.options)

    def place(self, row: int) -> str:
        at = int(np.searchsorted(self.firsts, row, "right")) - 1
        of_file = f" of {self.files[at].name}" if len(self.files) > 1 else ""
        return super().place(row - self.firsts[at]) + of_file

    def notes(self, kinds: Mapping[str, Kind]) -> list[str]:
        """Codes for missing are looked for in the first, the middle and the last chunk."""
        numbers = {name: kind for name, kind in kinds.items() if kind == "number"}
        parts = list(self.parts(numbers))
        chunks = [parts[k]() for k in sorted({0, len(parts) // 2, len(parts) - 1})]

        def range_in(chunk: Chunk, name: str) -> NumberRange:
            return NumberRange.of(chunk[name].values, lambda row: self.place(int(chunk.rows[row])))

        ranges = {name: merged(range_in(chunk, name) for chunk in chunks) for name in numbers}
        return [told for name in numbers for told in ranges[name].warnings(name)]

    def reading(self, kinds: Mapping[str, Kind]) -> Reading:
        return Reading(na=self.options.na, ignore_case=self.options.ignore_case)

    def cells(self) -> Iterator[pl.DataFrame]:
        for file in self.files:
            for span in spans(file.n_rows, len(self.names)):
                yield file.read(self.names, *span)

    def collect(self) -> pl.DataFrame:
        frame = pl.concat(self.cells(), how="vertical_relaxed")
        warn(self.notes({series.name: "number" for series in frame if series.dtype.is_numeric()}))
        return _cleaned(frame, self.options)


class LazyTable(Table):
    """The query runs again for each pass, on Polars' streaming engine."""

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

    def parts(self, kinds: Mapping[str, Kind]) -> Iterator[Part]:
        query, first = self.frame.select(pl.selectors.by_name(list(kinds) or self.names[:1])), 0
        with reading("the LazyFrame", *_FAULTS):
            for frame in query.collect_batches(chunk_size=chunk_rows(len(kinds))):
                yield partial(_chunk, frame, first, kinds)
                first += len(frame)
        if first != self.n_rows:
            raise InputError("The LazyFrame gives other rows each time it runs. Collect it first.")
        if not first:
            yield partial(_chunk, pl.DataFrame(schema=self.schema), 0, kinds)


def _read_chunk(
    file: ParquetFile, span: tuple[int, int], offset: int, kinds: Mapping[str, Kind], how: Options
) -> Chunk:
    frame = _cleaned(file.read(list(kinds), *span), how)
    return Chunk(offset + np.arange(*span), {k: typed(frame[k], kinds[k]) for k in kinds})


def _chunk(frame: pl.DataFrame, first: int, kinds: Mapping[str, Kind]) -> Chunk:
    columns = {name: typed(frame[name], kind) for name, kind in kinds.items()}
    return Chunk(first + np.arange(len(frame)), columns)


def _cleaned(frame: pl.DataFrame, options: Options) -> pl.DataFrame:
    na, ignore_case = options.na, options.ignore_case

    def cleaned(series: pl.Series) -> pl.Series:
        if series.dtype in (pl.String, pl.Categorical, pl.Enum):
            series = series.cast(pl.String).replace(list(dict.fromkeys(na)), None)
            return series.str.to_lowercase() if ignore_case else series
        if not series.dtype.is_numeric():
            return series
        # By way of text, a single-precision -999.9 is the code that it was meant to be.
        values = spellings.floats(series.cast(pl.String) if series.dtype == pl.Float32 else series)
        return series.set(pl.Series(np.isnan(spellings.declared(values, na))), None)

    return pl.DataFrame([*map(cleaned, frame)]) if na or ignore_case else frame
