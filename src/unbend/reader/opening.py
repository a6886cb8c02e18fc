"""Open a path, a folder, a pattern or standard input as a Table."""

import glob
import gzip
import os
import re
import sys
from collections.abc import Iterable
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, cast
from urllib.parse import unquote

import polars as pl

from unbend.atomic import FilePath
from unbend.columns.proxy import fork_safe
from unbend.errors import InputError, listed
from unbend.forks import polars_would_hang
from unbend.reader import columnar, decoding, workbook
from unbend.reader.cells import RawTable
from unbend.reader.columnar import ParquetFile, ParquetTable
from unbend.reader.delimited import open_delimited
from unbend.reader.layout import Partition
from unbend.reader.options import Options
from unbend.reader.series import File
from unbend.reader.text import TextTable

_PARQUET = (".parquet", ".parq", ".pq")
_ENDINGS = (*_PARQUET, ".csv", ".tsv", ".csv.gz", ".tsv.gz", ".xlsx")
_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"  # as Hive, Spark and Arrow name a missing value's folder


def open_file(
    path: FilePath,
    *,
    sep: str | None = None,
    encoding: str | None = None,
    sheet: str | int | None = None,
    na: Any = (),
    decimal: str | None = None,
    dates: str | None = None,
    header: int | None = None,
    names: Iterable[str] = (),
    skip_lines: Iterable[int] = (),
    keep_lines: Iterable[int] = (),
    ragged: str | None = None,
    ignore_case: bool = False,
    as_written: Iterable[str] = (),
    first_year: int | None = None,
    skip_totals: bool = False,
) -> File:
    """Open a file to pass as `data`. Analyses read it in chunks, so it need not fit in memory.

    A path alone does the same. This is for when the reader must be told something.

    Args:
        path: CSV or TSV (gzipped or not), Excel or Parquet; a folder or a glob of such files; or
            "-" for standard input.
        sep: The separator.
        encoding: Such as "utf-8" or "cp1251".
        sheet: A workbook's sheet: its name, or its number from 1.
        na: More values that stand for missing, such as ["ND", -1].
        decimal: The decimal mark, "." or ",".
        dates: The order in 01/02/03: "dmy", "mdy" or "ymd".
        header: The line that holds the names, counted from 1; or 0 if none does.
        names: Names for all the columns.
        skip_lines: Lines to leave out.
        keep_lines: Lines that are data, though they look like units, totals or footnotes.
        ragged: "skip" rows with too few or too many cells, or "fill" short ones with missing.
        ignore_case: Read levels in lower case, so that Red and RED are one.
        as_written: Columns in which -999 is a number, NA is a label, and Red and RED differ.
        first_year: The earliest year that two digits can stand for, such as 1930.
        skip_totals: Leave out every row that has a cell such as "Total" or "North Total".

    Example:
        >>> import pathlib, tempfile, unbend
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     path = pathlib.Path(folder, "log.csv")
        ...     _ = path.write_text("x;y\\n1;2,5\\n2;-999\\n3;6,5\\n4;8,5\\n")
        ...     table = unbend.open_file(path, na=[-999])
        ...     unbend.fit_curve("x", "y", data=table, degree=1).coef.round(3)
        array([0.5, 2. ])
    """
    given: list[Any] = [sep, encoding, sheet, na, decimal, dates, header, names]
    given += skip_lines, keep_lines, ragged, ignore_case, as_written, first_year, skip_totals
    return cast(File, fork_safe(partial(_opened, os.fspath(path), Options(*given).checked())))


def _opened(name: str, options: Options) -> File:
    paths, copies = _paths(name), decoding.TemporaryCopies()
    files = [_open(k, name if len(paths) == 1 else str(k), options, copies) for k in paths]
    partitions = [_partition(path, Path(name).expanduser()) for path in paths]
    parquet = [file for file in files if isinstance(file, ParquetFile)]
    text = [file for file in files if isinstance(file, RawTable)]
    if parquet and text:
        raise InputError(
            f"{parquet[0].name} is Parquet and {text[0].name} is not. Choose one kind with a "
            "pattern such as '*.parquet'."
        )
    if parquet:
        parquet = [*map(ParquetFile.with_partition, parquet, _typed(partitions))]
    text = [*map(RawTable.with_partition, text, partitions)]
    files = [*parquet, *text]
    for file in files:
        if odd := sorted({*files[0].names} ^ {*file.names}):
            raise InputError(
                f"{file.name} and {files[0].name} do not have the same columns: only one has "
                f"{listed(odd)}. Correct the file, or move it away."
            )
    table = ParquetTable(parquet, options) if parquet else TextTable(text, options)
    table.require(options.as_written)
    table.paths, table.spool = paths, copies if copies.folder else None
    return table


def read_table(path: FilePath, **options: Any) -> pl.DataFrame:
    """Read a whole file into a Polars DataFrame, with the analyses' reader.

    A column that an analysis would refuse stays text, with a warning, so that nothing is lost.

    Args:
        path: As for `open_file`.
        options: Those of `open_file`: `sep`, `encoding`, `sheet`, `na` and the rest.

    Example:
        >>> import pathlib, tempfile, unbend
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     path = pathlib.Path(folder, "prices.csv")
        ...     _ = path.write_text("Prices\\n\\nitem;price\\ntea;1.200,50\\njam;n/a\\n")
        ...     unbend.read_table(path).to_dict(as_series=False)
        {'item': ['tea', 'jam'], 'price': [1200.5, None]}
    """
    if polars_would_hang():
        raise InputError(
            "`read_table` returns a Polars table, and Polars hangs in a forked process. Give the "
            "analysis the path or `open_file(path)`, or start processes with 'spawn'."
        )
    return open_file(path, **options).collect()


def _paths(name: str) -> list[Path]:
    path = Path(name).expanduser()
    if name == "-" or (os.path.lexists(path) and not path.is_dir()):
        return [path]
    if path.is_dir():
        inside = (file for file in path.rglob("*") if file.name.lower().endswith(_ENDINGS))
        paths = [p for p in inside if not any(k[0] in "._~" for k in p.relative_to(path).parts)]
        fault = f"The folder {name} holds no CSV, TSV, Excel or Parquet file."
    else:
        paths = [*map(Path, glob.glob(str(path), recursive=True))]  # noqa: PTH207
        fault = f"Cannot read {name}: there is no such file. Check its name and its folder."
    if not (paths := [file for file in paths if file.is_file()]):
        raise InputError(fault)
    return sorted(paths, key=_natural_order)


def _partition(path: Path, folder: Path) -> Partition:
    """Return the columns that subfolders such as year=2024 give to a file."""
    if not folder.is_dir():
        return {}
    pairs = (name.split("=", 1) for name in path.relative_to(folder).parts[:-1] if "=" in name[1:])
    return {unquote(k): None if text == _NO_VALUE else unquote(text) or None for k, text in pairs}


def _typed(partitions: list[Partition]) -> list[dict[str, pl.Series]]:
    """Return each file's values as series of one item, in a type that suits all the files."""
    columns = {}
    for name in dict.fromkeys(chain(*partitions)):
        text = pl.DataFrame({"value": [part.get(name) for part in partitions]}).write_csv().encode()
        columns[name] = pl.read_csv(text, try_parse_dates=True, infer_schema_length=None)["value"]
    return [{name: columns[name][k : k + 1] for name in part} for k, part in enumerate(partitions)]


def _natural_order(path: Path) -> list[str | int]:
    """Sort part.2 before part.10."""
    return [int(k) if k.isdecimal() else k for k in re.split(r"(\d+)", str(path))]


def _open(
    path: Path, name: str, options: Options, copies: decoding.TemporaryCopies
) -> RawTable | ParquetFile:
    name = "standard input" if name == "-" else name
    if (ending := path.suffix.lower()) in (".zip", ".7z", ".bz2", ".xz", ".zst"):
        raise InputError(f"{name} is packed, and unbend unpacks only gzip. Unpack it first.")
    if ending == ".unbend":
        raise InputError(f"{name} is a model, where a table is needed. Check the files' order.")
    with decoding.reading(name):
        if str(path) == "-":
            path = copies.copy(sys.stdin.buffer)
        elif not path.is_file():  # a pipe can be read only once
            with path.open("rb") as pipe:
                path = copies.copy(pipe)
        if decoding.signature(path := path.absolute()).startswith(b"\x1f\x8b"):
            with gzip.open(path) as packed:
                path = copies.copy(packed)
        if decoding.signature(path) in workbook.SIGNATURES:
            return workbook.open_workbook(path, name, options)
        if options.sheet is not None:
            raise InputError(f"{name} is not a workbook, so it has no sheets. Leave --sheet out.")
        if columnar.is_parquet(path) or ending in _PARQUET:
            if options.names or options.skip_lines:
                raise InputError(
                    f"{name} is Parquet, which has its own names and no lines. Leave out --names "
                    "and --skip-lines."
                )
            return ParquetFile.of(path, name)
        path, remarks = decoding.as_utf8(path, options.encoding, copies)
        return open_delimited(path, name, options, remarks)
