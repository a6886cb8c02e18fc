"""Results to stdout and to files."""

import json
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

from unbend.atomic import replacing
from unbend.errors import InputError, warn

if TYPE_CHECKING:
    from unbend.tables.files import CsvFile

Columns = Mapping[str, Any]


def check_outputs(inputs: Iterable[str], *outputs: str | None) -> None:
    """Refuse, before any work, an output that has no folder or would replace a file in use."""
    used = {Path(path).resolve() for path in inputs}
    for given in filter(None, outputs):
        path = Path(given).expanduser().resolve()
        if path in used:
            raise InputError(f"Writing {given} would replace a file in use here. Name another.")
        if path.is_dir() or not path.parent.is_dir():
            fault = "it is a folder" if path.is_dir() else "its folder does not exist"
            raise InputError(f"Cannot write {given}: {fault}.")
        used.add(path)


def deliver(result: Any, as_json: bool, report: str | None, model: str | None = None) -> None:
    from unbend.display.text import summary

    if report:
        result.report(report)
    if model:
        result.save(model)
    if as_json:
        print_json(result.to_dict())
    else:  # the warnings went to stderr
        text = summary(result._page(), warnings=False)
        print(text.encode(sys.stdout.encoding, "backslashreplace").decode(sys.stdout.encoding))


def print_json(value: Any) -> None:
    from unbend.models.result import jsonable

    print(json.dumps(jsonable(value), allow_nan=False))


@contextmanager
def destination(out: str | None) -> Iterator[BinaryIO]:
    if out:
        with replacing(out) as file:
            yield file
    else:
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()


def write_rows(table: "CsvFile", added: Iterable[Columns], out: str | None) -> None:
    """CSV: the file's own cells, and beside each chunk of them the columns `added`."""
    import polars as pl

    first = 0
    with destination(out) as file:
        for columns in added:
            more = pl.DataFrame(dict(columns), nan_to_null=True)
            more.columns = _unused(more.columns, table.names, tell=not first)
            rows = table.cells.slice(first, len(more)).hstack(more)
            file.write(rows.write_csv(include_header=not first).encode())
            first += len(more)


def write_table(columns: Columns, out: str | None) -> None:
    import polars as pl

    with destination(out) as file:
        file.write(pl.DataFrame(dict(columns), nan_to_null=True).write_csv().encode())


def _unused(wanted: list[str], taken: list[str], tell: bool) -> list[str]:
    names = []
    for name in wanted:
        free = name
        while free in taken:
            free += "_new"
        if tell and free != name:
            warn([f"The input has a column {name!r} already, so the new one is {free!r}."])
        names.append(free)
    return names
