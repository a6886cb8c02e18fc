"""A sheet of a workbook as text cells, so that it is read like any other file."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from zipfile import ZipFile

import fastexcel
import numpy as np
import polars as pl

from unbend.errors import InputError, listed, no_such
from unbend.reader import xlsx
from unbend.reader.cells import Cells, RawTable
from unbend.reader.decoding import reading
from unbend.reader.layout import HEAD_ROWS, Layout, find_layout
from unbend.reader.options import Options

SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # xlsx, xlsb and ods; xls
_EARLY = r"^1(8\d|9[0-4])\d-\d\d-\d\d \d\d:"  # up to 1950: a duration of 400,000 hours

Load = Callable[..., fastexcel.ExcelSheet]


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
            load = partial(book.load_sheet, sheet, header_row=None, skip_rows=0)
            if not (frame := _text(load, options.decimal or ".")).is_empty():
                break
        rows = frame.head(HEAD_ROWS + (options.header or 0)).fill_null("").rows()
        head = [(line, list(cells)) for line, cells in enumerate(rows, 1)]
        layout = find_layout(head, title, options, "row")
        above, warnings = layout.first_line - 1, []
        frame = _with_times(load, frame.slice(above), above)
        if worksheet:
            frame = _unmerged(frame, worksheet.merges(above), above)
            names = dict(enumerate(layout.names))
            faults = {names[k]: fault for k, fault in worksheet.faults().items() if k in names}
            percents = frozenset(names[k] for k in worksheet.percents(above) if k in names)
            layout = replace(layout, faults=faults | layout.faults, percents=percents)
    if wanted is None and len(sheets) > 1:
        warnings.append(
            f"{name} has the sheets {listed(sheets, 10)}, and {sheet!r} was read. "
            "Choose one with --sheet."
        )
    layout = replace(layout, warnings=[*warnings, *layout.warnings])
    block = partial(_cells, frame, layout)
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


def _text(load: Load, decimal: str) -> pl.DataFrame:
    texts, numbers = load(dtypes="string").to_polars(), load(dtypes="float").to_polars()
    columns = []
    for text, number in zip(texts, numbers, strict=True):
        if text.null_count() == len(text):
            columns.append(text)
            continue
        # As text, a number is rounded to nine decimals. What was typed as text is kept.
        rounded = text.cast(pl.Float64, strict=False)
        exact = number.cast(pl.String).zip_with((rounded != number).fill_null(False), text)
        if decimal == ",":
            exact = exact.str.replace(".", ",", literal=True).zip_with(rounded.is_not_null(), text)
        columns.append(exact.alias(text.name))
    return pl.DataFrame(columns)


def _with_times(load: Load, frame: pl.DataFrame, above: int) -> pl.DataFrame:
    """Write times and durations as h:mm:ss. As text they come as dates near 1900."""
    firsts = {k.name: rows[0] for k in frame if len(rows := k.str.contains(_EARLY).arg_true())}
    spans = load(dtypes="duration").to_polars().slice(above) if firsts else frame
    for name, row in firsts.items():
        milliseconds = spans[name].dt.total_milliseconds()
        days, others = milliseconds / 86_400_000, {k: "string" for k in frame.columns if k != name}
        # Only a guess at a column's type, made on one cell, shows that its format is [h]:mm.
        guess = load(skip_rows=above + row, n_rows=1, dtypes=others).selected_columns
        elapsed = guess[frame.columns.index(name)].dtype == "duration"
        # No date is under one day, and such times may run on past midnight.
        if not (elapsed or ((days < 1).any() and (days < 366).all())):
            milliseconds = milliseconds.set((days >= 1).fill_null(False), None)
        frame = frame.with_columns(_clock(milliseconds).fill_null(frame[name]).alias(name))
    return frame.with_columns(pl.all().str.replace(r"^(\d{4}-\d\d-\d\d) 00:00:00$", "$1"))


def _unmerged(frame: pl.DataFrame, merges: dict[int, list[range]], above: int) -> pl.DataFrame:
    """Give every row of a merged cell its value, as the sheet shows it."""
    for k, spans in merges.items():
        rows = np.arange(len(frame))
        for span in spans:
            rows[span.start - above : span.stop - above] = span.start - above
        frame = frame.with_columns(frame[:, k].gather(rows)) if k < frame.width else frame
    return frame


def _clock(milliseconds: pl.Series) -> pl.Series:
    size = pl.lit(milliseconds).abs()
    sign = pl.when(pl.lit(milliseconds) < 0).then(pl.lit("-")).otherwise(pl.lit(""))
    hours = (size // 3_600_000).cast(pl.String).str.zfill(2)
    rest = (size % 3_600_000 * 1_000_000).cast(pl.Time).dt.to_string(":%M:%S%.f")
    return pl.select(sign + hours + rest).to_series()
