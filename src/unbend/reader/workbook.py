"""A sheet of a workbook as text cells, so that it is read like any other file."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from zipfile import ZipFile

import fastexcel
import polars as pl

from unbend.errors import InputError, listed, no_such
from unbend.reader import xlsx
from unbend.reader.cells import Cells, RawTable
from unbend.reader.decoding import reading
from unbend.reader.layout import HEAD_ROWS, Layout, find_layout
from unbend.reader.options import Options

SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # xlsx, xlsb and ods; xls
_EARLY = r"^1(8\d|9[0-4])\d-\d\d-\d\d \d\d:"  # up to 1950: a duration of 400,000 hours


def open_workbook(path: Path, name: str, options: Options) -> RawTable:
    with reading(name, fastexcel.FastExcelError, *xlsx.FAULTS):
        book = fastexcel.read_excel(content := path.read_bytes())
        archive, worksheet = xlsx.archive_of(content), None
        sheets, wanted = book.sheet_names, options.sheet
        for sheet in _visible_first(book, archive) if wanted is None else _named(sheets, wanted):
            title = f"Sheet {sheet!r} of {name}"
            if archive:
                worksheet = xlsx.Worksheet(archive, sheet, title)
                book = fastexcel.read_excel(worksheet.with_errors_as_text() or content)
            if not (frame := _text(book, sheet, options.decimal or ".")).is_empty():
                break
    rows = frame.head(HEAD_ROWS + (options.header or 0)).fill_null("").rows()
    head = [(line, list(cells)) for line, cells in enumerate(rows, 1)]
    layout = find_layout(head, title, options, "row")
    warnings = worksheet.warnings(layout.first_line - 1) if worksheet else []
    if wanted is None and len(sheets) > 1:
        warnings.append(
            f"{name} has the sheets {listed(sheets, 10)}, and {sheet!r} was read. "
            "Choose one with --sheet."
        )
    layout = replace(layout, warnings=[*warnings, *layout.warnings])
    block = partial(_cells, frame.slice(layout.first_line - 1), layout)
    return RawTable(name, layout, partial(list, [block]))


def _cells(frame: pl.DataFrame, layout: Layout, _: object) -> Cells:
    return Cells.of_frame(frame, layout.first_line, layout.names)


def _visible_first(book: fastexcel.ExcelReader, archive: ZipFile | None) -> list[str]:
    if archive:  # fastexcel would have to load each sheet to tell
        hidden = xlsx.hidden_sheets(archive)
    else:
        load = partial(book.load_sheet, n_rows=0, dtypes="string")
        hidden = [sheet for sheet in book.sheet_names if load(sheet).visible != "visible"]
    return sorted(book.sheet_names, key=hidden.__contains__)


def _named(sheets: list[str], wanted: str | int) -> list[str]:
    if wanted in sheets:
        return [str(wanted)]
    if str(wanted).isdecimal() and 1 <= int(wanted) <= len(sheets):
        return [sheets[int(wanted) - 1]]
    raise InputError(f"{no_such('sheet', str(wanted), sheets)} Give a name, or a number from 1.")


def _text(book: fastexcel.ExcelReader, sheet: str, decimal: str) -> pl.DataFrame:
    load = partial(book.load_sheet, sheet, header_row=None, skip_rows=0)
    texts, numbers = load(dtypes="string").to_polars(), load(dtypes="float").to_polars()
    columns, times = [], _times(load, texts)
    for text, number in zip(texts, numbers, strict=True):
        if text.null_count() == len(text):
            columns.append(text)
            continue
        # As text, a number is rounded to nine decimals. What was typed as text is kept.
        rounded = text.cast(pl.Float64, strict=False)
        exact = number.cast(pl.String).zip_with((rounded != number).fill_null(False), text)
        if decimal == ",":
            exact = exact.str.replace(".", ",", literal=True).zip_with(rounded.is_not_null(), text)
        if text.name in times:
            exact = times[text.name].fill_null(exact)
        columns.append(exact.str.replace(r"^(\d{4}-\d\d-\d\d) 00:00:00$", "$1").alias(text.name))
    return pl.DataFrame(columns)


def _times(load: Callable[..., fastexcel.ExcelSheet], texts: pl.DataFrame) -> dict[str, pl.Series]:
    """Return times and durations as h:mm:ss, by column. As text they come as dates near 1900."""
    firsts = {k.name: rows[0] for k in texts if len(rows := k.str.contains(_EARLY).arg_true())}
    if not firsts:
        return {}
    spans, clocks = load(dtypes="duration").to_polars(), {}
    # Only a guess at a column's type, made on one cell, shows that its format is [h]:mm.
    guesses = {row: load(skip_rows=row, n_rows=1).selected_columns for row in {*firsts.values()}}
    for name, row in firsts.items():
        span = spans[name]
        days = span.dt.total_milliseconds() / 86_400_000
        elapsed = guesses[row][texts.columns.index(name)].dtype == "duration"
        # No date is under one day, and such times may run on past midnight.
        if not (elapsed or ((days < 1).any() and (days < 366).all())):
            span = span.set((days >= 1).fill_null(False), None)
        clocks[name] = _clock(span.dt.total_milliseconds())
    return clocks


def _clock(milliseconds: pl.Series) -> pl.Series:
    size = pl.lit(milliseconds).abs()
    sign = pl.when(pl.lit(milliseconds) < 0).then(pl.lit("-")).otherwise(pl.lit(""))
    hours = (size // 3_600_000).cast(pl.String).str.zfill(2)
    rest = (size % 3_600_000 * 1_000_000).cast(pl.Time).dt.to_string(":%M:%S%.f")
    return pl.select(sign + hours + rest).to_series()
