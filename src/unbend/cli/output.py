"""Results to stdout and to files."""

import json
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

from unbend.atomic import FilePath, replacing
from unbend.cli.terminal import end_progress
from unbend.errors import InputError
from unbend.passes.progress import announce

if TYPE_CHECKING:
    from unbend.tables.files.series import File

Columns = Mapping[str, Any]


def check_outputs(inputs: Iterable[FilePath], *outputs: str | None) -> None:
    """Refuse, before any work, an output that has no folder or would replace a file in use."""
    used = {Path(path).expanduser().resolve() for path in inputs}
    for given in filter(None, outputs):
        path = Path(given).expanduser().resolve()
        if path in used:
            raise InputError(f"Writing {given} would replace a file in use here. Name another.")
        if path.is_dir() or not path.parent.is_dir():
            fault = "it is a folder" if path.is_dir() else "its folder does not exist"
            raise InputError(f"Cannot write {given}: {fault}.")
        if path.suffix.lower() in (".xlsx", ".xls", ".parquet", ".gz"):
            raise InputError(f"unbend writes no {path.suffix} files. For rows, name a .csv file.")
        used.add(path)


def deliver(result: Any, as_json: bool, report: str | None, model: str | None = None) -> None:
    from unbend.display.text import summary

    if report:
        announce("Drawing the report")
        result.report(report)
    if model:
        result.save(model)
    if as_json:
        print_json(result.to_dict())
    else:  # the warnings and notes go to stderr
        _print(summary(result.page()))


def print_json(value: Any) -> None:
    from unbend.models.result import jsonable

    _print(json.dumps(jsonable(value), allow_nan=False))


def _print(text: str) -> None:
    end_progress()
    print(text.encode(sys.stdout.encoding, "backslashreplace").decode(sys.stdout.encoding))


def write_rows(table: "File | None", added: Iterable[Columns], out: str | None) -> None:
    """CSV: the table's own cells, if there is one, and beside them the chunks of `added`."""
    from unbend.tables.files.writing import csv_pieces

    with _destination(out) as file:
        file.writelines(csv_pieces(table, added))


@contextmanager
def _destination(out: str | None) -> Iterator[BinaryIO]:
    if out:
        with replacing(out) as file:
            yield file
    else:
        if sys.stdout.isatty():
            end_progress()
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
