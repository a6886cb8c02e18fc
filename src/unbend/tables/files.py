"""A CSV file as a Table. Cells are read as text and cast on purpose."""

import os
from collections.abc import Iterator, Mapping

import polars as pl

from unbend.errors import InputError
from unbend.tables.column import Kind
from unbend.tables.table import Frame, Part, Table

_MISSING = ["", "NA", "N/A", "NaN", "nan", "null"]


class CsvFile(Table):
    def __init__(self, path: str | os.PathLike[str]) -> None:
        try:
            self.cells = pl.read_csv(os.fspath(path), infer_schema=False, glob=False)
        except (OSError, pl.exceptions.PolarsError) as error:
            raise InputError(f"Cannot read {path}: {str(error).splitlines()[0]}") from None
        self.names, self.n_rows = self.cells.columns, len(self.cells)
        self._frame = Frame({cells.name: _cast(cells) for cells in self.cells}, self.n_rows)

    def kind(self, name: str) -> Kind:
        return self._frame.kind(name)

    def parts(self, kinds: Mapping[str, Kind]) -> Iterator[Part]:
        return self._frame.parts(kinds)

    def place(self, row: int) -> str:
        return f"line {row + 2}"


def open_file(path: str | os.PathLike[str]) -> CsvFile:
    return CsvFile(path)


def _cast(cells: pl.Series) -> pl.Series:
    cells = cells.str.strip_chars().replace(_MISSING, None)
    for typed in (
        cells.cast(pl.Float64, strict=False),
        cells.str.to_date("%Y-%m-%d", strict=False),
        cells.str.to_lowercase().replace_strict({"true": True, "false": False}, default=None),
    ):
        if typed.null_count() == cells.null_count():
            return typed
    return cells
