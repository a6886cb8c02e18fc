"""Write rows as CSV or as a workbook, in a way that is safe to open in a spreadsheet."""

import io
import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import polars as pl

from unbend.errors import InputError, warn
from unbend.reader.series import TEXT_TYPES, File

_MOST_ROWS = 2**20  # in a sheet
_FORMULA = r"^(?:\s*[-+=@＝＋－＠]|[\t\r])"
_HARMLESS = r"^\s*(?:[-+][\d\s.,'’%‰$€£¥]*(?:[eE][-+]?\d+)?|-+|[-+](?i:inf|nan))\s*$"


def csv_pieces(table: File | None, added: Iterable[Mapping[str, Any]]) -> Iterator[bytes]:
    """Yield the table's cells as they were written, with each chunk of `added` beside its rows."""
    blocks, names = (table.cells(), table.names) if table else (iter([]), [])
    pending = pl.DataFrame()
    for k, columns in enumerate(added):
        new_columns = pl.DataFrame(dict(columns), nan_to_null=True)
        if not k:
            pending = next(blocks, pending)
            header = _escape_formulas(pl.Series(names + _free_names(new_columns.columns, names)))
            yield _csv(pl.Series([name]) for name in header)
        while table and len(pending) < len(new_columns):
            pending = pl.concat([pending, next(blocks)], how="vertical_relaxed")
        yield _csv(map(_escape_formulas, [*pending.head(len(new_columns)), *new_columns]))
        pending = pending.slice(len(new_columns))


def workbook(columns: Mapping[str, Any]) -> bytes:
    """Return a workbook of one sheet. Text stays text, NaN is empty, and infinity is "inf"."""
    from xlsxwriter import Workbook

    if (count := len(next(iter(columns.values())))) >= _MOST_ROWS:
        raise InputError(f"A sheet cannot hold {count:,} rows. Name a .csv file.")
    with Workbook(content := io.BytesIO(), {"constant_memory": True}) as book:
        sheet, bold = book.add_worksheet("Results"), book.add_format({"bold": True})
        sheet.freeze_panes(1, 1)
        sheet.autofilter(0, 0, count, len(columns) - 1)
        for k, name in enumerate(columns):
            sheet.set_column(k, k, max(len(name) + 4, 12))
            sheet.write_string(0, k, name, bold)
        for number, row in enumerate(zip(*columns.values(), strict=True), 1):
            for k, cell in enumerate(row):
                if not isinstance(cell, str) and math.isfinite(cell):
                    sheet.write_number(number, k, cell)
                elif cell == cell and cell != "":
                    sheet.write_string(number, k, str(cell))
    return content.getvalue()


def _csv(columns: Iterable[pl.Series]) -> bytes:
    frame = pl.DataFrame({str(k): column for k, column in enumerate(columns)})
    return frame.write_csv(include_header=False).encode()


def _escape_formulas(cells: pl.Series) -> pl.Series:
    """Put an apostrophe before any text that a spreadsheet would run as a formula."""
    cells = cells.alias("")  # Polars would take a name such as ^x$ for a pattern
    if cells.dtype.is_nested() or cells.dtype in (pl.Binary, pl.Duration):  # CSV has no such cells
        cells = pl.Series([None if k is None else str(k) for k in cells.to_list()], dtype=pl.String)
    if cells.dtype not in TEXT_TYPES:
        return cells
    cells = cells.cast(pl.String)
    live = (cells.str.contains(_FORMULA) & ~cells.str.contains(_HARMLESS)).fill_null(False)
    return (("'" + cells).zip_with(live, cells) if live.any() else cells).replace("", None)


def _free_names(wanted: list[str], taken: list[str]) -> list[str]:
    names = []
    for name in wanted:
        free = name
        while free in taken:
            free += "_new"
        if free != name:
            warn([f"The input has a column {name!r} already, so the new one is {free!r}."])
        names.append(free)
    return names
