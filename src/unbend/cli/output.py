"""Results to stdout and to files."""

import json
import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from unbend.atomic import FilePath, replaceable, replacing, writing
from unbend.cli.terminal import end_progress, say
from unbend.errors import InputError
from unbend.passes.progress import announce

if TYPE_CHECKING:
    from unbend.reader.series import File


@dataclass(frozen=True)
class Outputs:
    """Where the flags of these names send a result."""

    out: str | None
    model: str | None
    report: str | None
    json: bool | None
    rows: bool | None
    remarks: list[str] = field(default_factory=list)  # of the results that were delivered

    def check(self, tables: Iterable[FilePath], saved: str | None, is_table: bool) -> None:
        """Refuse, before any work, an output that cannot be written or is a file in use."""
        if self.report:
            from unbend.display.html import check_report

            check_report(self.report)
        for given in filter(None, [self.out, self.model, self.report]):
            ending = Path(given).suffix.lower()
            is_workbook = is_table and given == self.out and ending == ".xlsx"
            if ending in (".xlsx", ".xls", ".parquet", ".gz") and not is_workbook:
                raise InputError(f"unbend writes no {ending} files. For rows, name a .csv file.")
        _check(tables, self.out, self.model, self.report)
        if saved:  # only a model may replace it
            _check([saved], self.out, self.report)

    def deliver(self, result: Any, more: Mapping[str, Any] | None = None) -> None:
        from unbend.display.text import summary

        self.remarks.extend(result.remarks)
        if self.report:
            announce("Drawing the report")
            result.report(self.report)
        if self.model:
            result.save(self.model, rows=self.rows)
        try:
            if self.json:
                print_json(result.to_dict() | {**(more or {})})
            else:  # the warnings and notes go to stderr
                print_text(summary(result.page()))
        except InputError:
            if self.model:  # or an update would be run again, and count its rows twice
                say("Note", f"The model was saved to {self.model} before this error.")
            raise

    def write_table(self, columns: Mapping[str, Any]) -> None:
        """Write a table of results, as CSV or as a workbook."""
        from unbend.reader.writing import workbook

        columns = {
            k: [str(cell) for cell in v] if v.dtype == object else v for k, v in columns.items()
        }
        if self.out and Path(self.out).suffix.lower() == ".xlsx":
            content = workbook(columns)
            with replacing(self.out) as file:
                file.write(content)
        else:
            self.write_rows(None, [columns])

    def write_rows(self, table: "File | None", added: Iterable[Mapping[str, Any]]) -> None:
        """Write CSV: the table's cells, if there is one, and beside them the chunks `added`."""
        from unbend.reader.writing import csv_pieces

        if self.out:
            with replacing(self.out) as file:
                file.writelines(csv_pieces(table, added))
        elif not self.json:
            if sys.stdout.isatty():
                end_progress()
            for piece in csv_pieces(table, added):
                _write(piece)


def _check(inputs: Iterable[FilePath], *outputs: str | None) -> None:
    used = {Path(path).expanduser().resolve() for path in inputs}
    for given in filter(None, outputs):
        path = Path(given).expanduser().resolve()
        if path in used:
            raise InputError(f"Writing {given} would replace a file in use here. Name another.")
        replaceable(given)
        used.add(path)


def print_json(value: Any) -> None:
    from unbend.models.result import jsonable

    print_text(json.dumps(jsonable(value), allow_nan=False))


def print_text(text: str) -> None:
    end_progress()
    _write(f"{text}\n".encode(sys.stdout.encoding, "backslashreplace"))


def _write(data: bytes) -> None:
    """Write to stdout unbuffered, since a buffer would keep what failed and fail again at exit."""
    stream, left = getattr(sys.stdout.buffer, "raw", sys.stdout.buffer), memoryview(data)
    with writing("to standard output"):
        while left:  # a disk that fills takes a part, and refuses only the next write
            left = left[stream.write(left) :]
