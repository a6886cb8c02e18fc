"""Programs as a workbook: a sheet of live formulas for each, and then one for each table."""

import datetime as dt
import io
import re
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
import xlsxwriter
from xlsxwriter.utility import xl_col_to_name

from unbend.bases.building import LOWEST, Cells, Lookup
from unbend.bases.expression import Node
from unbend.columns.labels import spelled
from unbend.errors import InputError, printable
from unbend.export.inputs import Input, moment_of
from unbend.export.program import Program, lookups
from unbend.export.spreadsheet import DAY_OF_1970, Spreadsheet
from unbend.tables.variable import Variable

_MOST_COLUMNS = 16_384  # a sheet's
_ROWS, _FORMULAS = (200, 1000), 120_000  # as many rows as keep the file quick to open
_DAY_0 = dt.datetime(1899, 12, 30)
_ROW = "\0"  # stands for the row's number in a formula
_HOW = (
    "On the first sheet, type or paste rows under the blue headings. Leave a missing value empty. "
    "A cell turns orange if it is outside the training data. Paste values only, and do not cut "
    "cells. For more rows, copy a whole row down: its steps are in hidden columns.",
    "Each later sheet is a table that the formulas look up. In a curve's, a row is one piece: a "
    "cubic in u. The last row is for a missing value, and among levels the first is for a new one.",
)


class _Book:
    def __init__(self, file: io.BytesIO) -> None:
        self.book = xlsxwriter.Workbook(file, {"in_memory": True})
        self.sheets: dict[Lookup, str] = {}
        self.columns: dict[Cells, int] = {}
        self.listings: dict[str, str] = {}

    def style(self, **style: Any) -> Any:
        return self.book.add_format(style)

    def sheet(self, title: str) -> Any:
        """Add a sheet, under a new name that needs no escaping in a formula."""
        base = name = re.sub(r"[^\w ,.()-]|[^\0-\uffff]", " ", title)[:26].strip() or "table"
        taken, count = {"history", *(k.name.lower() for k in self.book.worksheets())}, 1
        while name.lower() in taken:
            name = f"{base} {(count := count + 1)}"
        return self.book.add_worksheet(name)

    def put(self, sheet: Any, row: int, column: int, value: Any, style: Any = None) -> None:
        """Text is never taken for a formula, a link or markup."""
        if isinstance(value, str) and value.startswith("<r>"):  # XlsxWriter's sign of raw XML
            plain = self.style()
            sheet.write_rich_string(row, column, value[:1], plain, value[1:], style or plain)
        elif isinstance(value, str):
            sheet.write_string(row, column, value, style)
        elif value is not None:
            sheet.write(row, column, value, style)

    def table(self, table: Lookup, columns: list[Cells]) -> None:
        sheet, bold = self.sheet(table.title), self.style(bold=True)
        self.sheets[table], keys = f"'{sheet.name}'!", table.keys
        self.put(sheet, 0, 0, table.title, bold)
        if isinstance(keys, np.ndarray) and keys.ndim == 2:
            for k, row in enumerate(keys.tolist(), 2):
                sheet.write_row(k, 0, row)
            return
        keys = ["(new)", *keys] if table.key == "level" else np.asarray(keys).tolist()
        if columns and len(columns[0].values) > len(keys):
            keys.append("(missing)")
        every = [("row", range(len(keys))), (table.key, keys if table.key else [])]
        for j, (name, values) in enumerate(every + [(k.name, k.values) for k in columns]):
            self.put(sheet, 1, j, name, bold)
            plain = values.tolist() if isinstance(values, np.ndarray) else values
            for k, value in enumerate(plain, 2):
                self.put(sheet, k, j, value)
        self.columns |= {cells: j for j, cells in enumerate(columns, 2)}
        sheet.set_column(1, len(columns) + 1, 16)
        sheet.freeze_panes(2, 2)

    @cached_property
    def spellings(self) -> Any:
        return self.sheet("Spellings")

    def listing(self, title: str, values: tuple[Any, ...]) -> str:
        """Return a range on the sheet of spellings that holds these values."""
        if (key := repr(values)) not in self.listings:
            letter, sheet = xl_col_to_name(k := len(self.listings)), self.spellings
            for row, value in enumerate([title, *values]):
                self.put(sheet, row, k, value, None if row else self.style(bold=True))
            self.listings[key] = f"'{sheet.name}'!${letter}$2:${letter}${len(values) + 1}"
        return self.listings[key]

    def range(self, table: Lookup, column: int, size: int, skip: int = 0) -> str:
        letter = xl_col_to_name(column)
        return f"{self.sheets[table]}${letter}${3 + skip}:${letter}${2 + skip + size}"


class _Formulas(Spreadsheet):
    """One sheet's formulas. Its columns are the inputs, the outputs, "in use", and the steps."""

    def __init__(self, book: _Book, program: Program) -> None:
        self.book, self.used = book, len(program.inputs) + len(program.outputs)
        self.inputs = program.inputs
        self.cells = {name: f"${xl_col_to_name(k)}{_ROW}" for k, name in enumerate(program.inputs)}
        # A quadratic's arguments stand side by side, as a range.
        quadratics = (tree for tree in program.nodes() if tree.op == "quadratic")
        ranged = [arg.value for tree in quadratics for arg in tree.args]
        order = dict.fromkeys([*ranged, *range(len(program.steps))])
        self.places = {step: k for k, step in enumerate(order, self.used + 1)}

    def write_name(self, step: int) -> str:
        return f"{xl_col_to_name(self.places[step])}{_ROW}"

    def write_missing(self, column: Variable) -> str:
        return f"IF({self.is_missing(self.inputs[column.name])},1,0)"

    def is_missing(self, column: Input) -> str:
        text = self.text(column) if column.kind == "level" else f"LOWER({self.text(column)})"
        gaps = self.book.listing("missing", (*column.gaps, *column.codes))
        return f'SUMPRODUCT(--EXACT({gaps}&"",{text}))>0'

    def text(self, column: Input) -> str:
        text = f'IFERROR({self.cells[column.name]}&"","")'
        return f"TRIM({text})" if column.trims else text

    def value(self, column: Input) -> str:
        """Text may spell a number, but a spreadsheet would also take 10-20 for a date."""
        cell, text = self.cells[column.name], self.text(column)
        if column.kind == "date":
            is_iso = f'AND(MID({text},5,1)="-",MID({text},12,2)<"24")'
            of_text = f'IF({is_iso},VALUE(SUBSTITUTE({text},"T"," ")),NA())'
            return f"IF(ISNUMBER({cell}),{cell},{of_text})-{DAY_OF_1970}"
        dashes = f'FIND("-",SUBSTITUTE(SUBSTITUTE(LOWER({text}),"e-",""),"/","-"),2)'
        return f"IF(ISNUMBER({cell}),{cell},IF(ISERROR({dashes}),VALUE({text}),NA()))"

    def is_valid(self, column: Input) -> str:
        in_range = f"IFERROR(ABS({self.value(column)})<={column.limit:.3E},FALSE)"
        return f"IF({self.is_missing(column)},1,IF({in_range},1,0))"

    def write_value(self, column: Variable) -> str:
        read = self.inputs[column.name]
        return f"IF({self.is_missing(read)},0,{self.value(read)})"

    def write_level(self, both: tuple[Variable, Lookup]) -> str:
        """Find a level's row by EXACT, since MATCH ignores case and takes * and ? for wildcards."""
        column = self.inputs[both[0].name]
        typed: dict[Any, int] = {}  # a cell may hold a level as a number or as a date
        for row, label in enumerate(column.variable.labels, 1):
            if moment := moment_of(label):
                typed[(moment - _DAY_0) / dt.timedelta(1)] = row
            elif isinstance(
                value := spelled(label) if isinstance(label, str) else label, int | float
            ):
                typed[value] = row
        rows_of = {k: row for k, row in typed.items() if column.levels.get(str(k), row) == row}
        pairs = [*rows_of.items(), *column.levels.items()]
        keys, rows = (self.book.listing(column.name, k) for k in zip(*pairs, strict=True))
        text = f"LOWER({self.text(column)})" if column.lowers else self.text(column)
        return f'SUMPRODUCT(MAX(EXACT({keys}&"",{text})*{rows}))'

    def write_find(self, table: Lookup, x: Node) -> str:
        return f"(MATCH({self(x)},{self.book.range(table, 1, len(table.keys))},1)-1)"

    def write_cell(self, cells: Cells, row: Node) -> str:
        column = self.book.range(cells.table, self.book.columns[cells], len(cells.values))
        return f"INDEX({column},{self(row)}+1)"

    def write_quadratic(self, table: Lookup, *args: Node) -> str:
        vector, corner = f"{self(args[0])}:{self(args[-1])}", xl_col_to_name(len(args) - 1)
        matrix = f"{self.book.sheets[table]}$A$3:${corner}${len(args) + 2}"
        return f"SUMPRODUCT(MMULT({vector},{matrix})*{vector})"

    def __call__(self, tree: Node, least: int = 0) -> str:
        return self.write_name(tree.value) if tree.op == "name" else super().__call__(tree, least)


def workbook(programs: Mapping[str, Program]) -> bytes:
    """Return the file's bytes. The keys of `programs` are the names of their sheets."""
    book = _Book(file := io.BytesIO())
    sheets, about = [*map(book.sheet, programs)], book.sheet("About")
    about.set_column(0, 0, 110, book.style(text_wrap=True, valign="top"))
    notes = [note for program in programs.values() for note in program.notes]
    for k, note in enumerate([notes[0], _HOW[0], *notes[1:], _HOW[1]]):
        about.write_string(2 * k, 0, note)
    for table, columns in lookups(*programs.values()).items():
        book.table(table, columns)
    for sheet, program in zip(sheets, programs.values(), strict=True):
        _fill(book, sheet, program)
    book.book.close()
    return file.getvalue()


def _fill(book: _Book, sheet: Any, program: Program) -> None:
    write, first = _Formulas(book, program), len(program.inputs)
    if (width := write.used + 1 + len(program.steps)) + first > _MOST_COLUMNS:
        raise InputError(
            f"In a workbook this model needs {width:,} columns, and the limit is "
            f"{_MOST_COLUMNS:,}. Fit fewer columns, pairs or classes, or export it to Python."
        )
    n_rows = int(np.clip(_FORMULAS // width, *_ROWS))
    levels = {tree.value[0].name: tree.value[1] for tree in program.steps if tree.op == "level"}
    for k, column in enumerate(program.inputs.values()):
        _input(book, sheet, k, n_rows, column.variable, levels.get(column.name))
    trees = dict(enumerate(program.outputs.values(), first))
    trees |= {place: program.steps[step] for step, place in write.places.items()}
    used = f"${xl_col_to_name(write.used)}{_ROW}"
    formulas = {k: f'=IF({used}=0,"",{write(tree)})' for k, tree in trees.items()}
    filled = f"COUNTA($A{_ROW}:${xl_col_to_name(first - 1)}{_ROW})"
    checks = [
        write.is_valid(column) for column in program.inputs.values() if column.kind != "level"
    ]
    formulas |= {k: f"=IF({filled}=0,0,{check})" for k, check in enumerate(checks, width)}
    valid = f",{xl_col_to_name(width)}{_ROW}:{xl_col_to_name(width + len(checks) - 1)}{_ROW}"
    formulas[write.used] = f"=MIN({filled}{valid if checks else ''})"
    width += len(checks)
    heading = book.style(bold=True, bg_color="#dde2e9", align="right")
    for k, name in enumerate(program.headings(), first):
        book.put(sheet, 0, k, name, heading)
        sheet.set_column(k, k, _width(name), book.style(bg_color="#f3f5f8", align="right"))
    for k in range(write.used, width):
        book.put(sheet, 0, k, f"({trees[k].label or 'step' if k in trees else 'in use'} {k})")
    sheet.set_column(write.used, width - 1, None, None, {"hidden": True})
    for k, text in formulas.items():
        for row in range(1, n_rows + 1):  # with no value, so that every program works it out
            sheet.write_formula(row, k, text.replace(_ROW, str(row + 1)), None, "")
    sheet.freeze_panes(1, 0)


def _input(
    book: _Book, sheet: Any, k: int, n_rows: int, v: Variable, levels: Lookup | None
) -> None:
    book.put(sheet, 0, k, v.name, book.style(bold=True, bg_color="#1763ad", font_color="white"))
    text = all(label is None or isinstance(label, str) for label in v.labels) and v.labels
    shown = "@" if text else "yyyy-mm-dd hh:mm" if v.kind == "date" else "General"
    width = _width(v.name, 8 if v.kind == "date" else 0)
    sheet.set_column(k, k, width, book.style(num_format=shown))
    cells, cell = (1, k, n_rows, k), f"{xl_col_to_name(k)}2"
    if levels:
        source = book.range(levels, 1, len(levels.keys), 1)
        message = "The model has not met this level. It will get the average effect."
        rule = {"validate": "list", "source": f"={source}", "error_type": "warning"}
        sheet.data_validation(*cells, rule | {"error_message": message})
        odd = f'AND({cell}<>"",SUMPRODUCT(--EXACT({source}&"",{cell}&""))=0)'
    elif v.low <= v.high and not v.periodic:
        low, high = (max(end, LOWEST) + DAY_OF_1970 * (v.kind == "date") for end in (v.low, v.high))
        message = printable(f"The training data run from {v.show(v.low)} to {v.show(v.high)}.")
        sheet.data_validation(*cells, {"validate": "any", "input_message": message})
        odd = f'AND({cell}<>"",OR({cell}<{low:.17g},{cell}>{high:.17g}))'
    else:
        return
    orange = book.style(bg_color="#ffd9a0")
    sheet.conditional_format(*cells, {"type": "formula", "criteria": f"={odd}", "format": orange})


def _width(heading: str, extra: int = 0) -> int:
    return min(max(len(heading) + extra + 3, 12), 40)
