"""A sheet of a workbook as text cells, so that it is read like any other file."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import fastexcel
import polars as pl

from unbend.errors import InputError, listed, no_such
from unbend.tables.files.cells import Cells, RawTable
from unbend.tables.files.decoding import reading
from unbend.tables.files.layout import HEAD_ROWS, find_layout
from unbend.tables.files.options import Options

SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # xlsx, xlsb and ods; xls


def open_workbook(path: Path, name: str, options: Options) -> RawTable:
    with reading(name, fastexcel.FastExcelError):
        book = fastexcel.read_excel(path.read_bytes())
        for sheet in _candidates(book.sheet_names, options.sheet):
            if not (frame := _text(book, sheet, options.decimal or ".")).is_empty():
                break
    rows = frame.head(HEAD_ROWS + (options.header or 0)).fill_null("").rows()
    head = [(line, list(cells)) for line, cells in enumerate(rows, 1)]
    layout = find_layout(head, f"Sheet {sheet!r} of {name}", options, "row")
    if options.sheet is None and len(book.sheet_names) > 1:
        told = (
            f"{name} has the sheets {listed(book.sheet_names, 10)}, and {sheet!r} was read. "
            "Choose one with --sheet."
        )
        layout = replace(layout, warnings=[told, *layout.warnings])
    block = partial(Cells.of_frame, frame.slice(layout.first_line - 1), layout.first_line)
    return RawTable(name, layout, partial(list, [block]))


def _candidates(sheets: list[str], wanted: str | int | None) -> list[str]:
    if wanted is None:
        return sheets
    if wanted in sheets:
        return [str(wanted)]
    if str(wanted).isdecimal() and 1 <= int(wanted) <= len(sheets):
        return [sheets[int(wanted) - 1]]
    raise InputError(f"{no_such('sheet', str(wanted), sheets)} Give a name, or a number from 1.")


def _text(book: fastexcel.ExcelReader, sheet: str, decimal: str) -> pl.DataFrame:
    load = partial(book.load_sheet, sheet, header_row=None, skip_rows=0)
    texts, numbers = load(dtypes="string").to_polars(), load(dtypes="float").to_polars()
    columns = []
    for text, number in zip(texts, numbers, strict=True):
        # As text, a number is rounded to nine decimals. What was typed as text is kept.
        rounded = text.cast(pl.Float64, strict=False)
        exact = number.cast(pl.String).zip_with((rounded != number).fill_null(False), text)
        if decimal == ",":
            exact = exact.str.replace(".", ",", literal=True).zip_with(rounded.is_not_null(), text)
        exact = exact.str.replace(r"^1899-12-3[01] (\d)", "$1")  # a time with no date
        columns.append(exact.str.replace(r"^(\d{4}-\d\d-\d\d) 00:00:00$", "$1").alias(text.name))
    return pl.DataFrame(columns)
