"""What every command shares: its FILE, the flags that say how to read it, and where to work."""

import inspect
import re
from collections.abc import Callable
from contextlib import ExitStack
from functools import wraps
from typing import Annotated, Any

from typer import Argument, Option

import unbend
from unbend.cli import flags, terminal
from unbend.errors import InputError


def _flag(name: str, kind: Any, text: str, metavar: str | None = None) -> inspect.Parameter:
    option = Option("--" + name.replace("_", "-"), metavar=metavar, help=text)
    default, annotation = False if kind is bool else None, Annotated[kind, option]
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation
    )


_FILE = Annotated[
    str,
    Argument(metavar="FILE", help="CSV, TSV, Excel or Parquet; a folder or glob; or - for stdin."),
]
_LISTS = "na", "names", "skip_lines", "keep_lines"
_READING = [
    _flag("sep", str | None, "The file's separator.", "CHAR"),
    _flag("encoding", str | None, "Its encoding, such as cp1251.", "NAME"),
    _flag("sheet", str | None, "A workbook's sheet: a name, or a number from 1.", "NAME"),
    _flag("na", list[str] | None, "Values that stand for missing: --na=-999,ND.", "CODES"),
    _flag("decimal", str | None, "The decimal mark.", ".|,"),
    _flag("dates", str | None, "The order in 01/02/03.", "dmy|mdy|ymd"),
    _flag("header", int | None, "The line with the names, from 1; 0 for none.", "LINE"),
    _flag("names", list[str] | None, "Names for all the columns.", "A,B,C"),
    _flag("skip_lines", list[str] | None, "Leave these lines out.", "LINES"),
    _flag("keep_lines", list[str] | None, "These lines are data, not units or totals.", "LINES"),
    _flag("ragged", str | None, "What to do with a row of another length.", "skip|fill"),
    _flag("ignore_case", bool, "Pool levels that differ only in case."),
]
_RUNNING = [
    _flag("threads", int | None, "Use at most so many threads.", "N"),
    _flag("scheduler", str | None, "Read the file on this Dask cluster.", "ADDRESS"),
]


def _check_codes(given: list[str]) -> None:
    for text in given:
        if re.fullmatch(r"[-+]?\d+,\d+", text):
            one, two = text.split(",")
            raise InputError(
                f"--na={text} could be one code or two. Give --na={one}.{two} for one, whatever "
                f"the file's decimal mark, or --na={one} --na={two} for two."
            )


def with_file(command: Callable[..., None]) -> Callable[..., None]:
    """Turn a function of an open `table` into a command that takes FILE and the reader's flags."""

    @wraps(command)
    def opened(file: str, threads: int | None, scheduler: str | None, **given: Any) -> None:
        from unbend.passes import cluster

        options = {flag.name: given.pop(flag.name) for flag in _READING}
        _check_codes(options["na"] or [])
        options |= {name: flags.split(options[name], []) for name in _LISTS}
        with ExitStack() as stack:
            if threads is not None:
                unbend.set_threads(threads)
                stack.callback(unbend.set_threads, None)
            if scheduler:
                stack.enter_context(cluster.connected(scheduler))
            stack.enter_context(terminal.progress())
            table = unbend.open_file(file, **options)
            table.remote = bool(scheduler) and table.spool is None  # workers cannot see a spool
            try:
                command(table=table, **given)
            except InputError as error:
                raise InputError(" ".join([str(error), *table.doubts[:3]])) from None
        if scheduler and not table.remote:
            terminal.say("Note", "The file had to be copied to be read, so it was read here.")
        for remark in table.remarks:
            terminal.say("Note", remark)

    own = [
        each.replace(name="file", annotation=_FILE) if each.name == "table" else each
        for each in inspect.signature(command).parameters.values()
    ]
    parameters = [*own, *_READING, *_RUNNING]
    opened.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    opened.__annotations__ = {each.name: each.annotation for each in parameters}
    return opened
