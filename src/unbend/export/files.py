"""Write an export in the form that its name asks for."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from unbend.arguments import flag, one_of
from unbend.atomic import FilePath, replaceable, replacing
from unbend.errors import InputError, warn
from unbend.export.program import Program
from unbend.passes.threads import serial_blas


def write(
    path: FilePath,
    programs: Callable[[bool], Mapping[str, Program]],
    table: Any,
    outside: Any,
    dialect: Any,
) -> None:
    """`programs` takes whether to mark rows that are outside. Only a workbook holds several."""
    from unbend.export import python, sql, workbook

    if (ending := Path(path).suffix.lower()) not in (".xlsx", ".sql", ".py"):
        raise InputError(
            f"An export is an .xlsx, an .sql or a .py file, and {path} is not. Rename it."
        )
    if not (isinstance(table, str) and table):
        raise InputError(f"`table` must be the name of a table; it is {table!r}.")
    if dialect is not None:
        one_of("dialect", dialect, ["postgres", "duckdb", "sqlite"])
    replaceable(path)
    with serial_blas():
        sheets = programs(flag("outside", outside) or ending == ".xlsx")
    first = next(iter(sheets.values()))
    warn([*first.cautions])
    if ending == ".xlsx":
        content = workbook.workbook(sheets)
    else:
        content = (
            sql.select(first, table, dialect) if ending == ".sql" else python.module(first)
        ).encode()
    with replacing(path) as file:
        file.write(content)
