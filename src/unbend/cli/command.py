"""What every command shares: its FILE, the flags that say how to read it, and where to work."""

import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import fields
from functools import wraps
from inspect import Parameter, Signature, signature
from typing import TYPE_CHECKING, Annotated, Any, get_origin

from typer import Argument

import unbend
from unbend.atomic import locked
from unbend.cli import terminal
from unbend.cli.flags import TABLE, Flag, split
from unbend.cli.output import Outputs
from unbend.errors import InputError

if TYPE_CHECKING:
    from unbend.reader.series import File

Command = Callable[..., None]

Saved = Annotated[str, Argument(metavar="MODEL", help="A file that --model wrote.")]
_FORMS = "CSV, TSV, Excel or Parquet; a folder or glob; or - for stdin."
_File = Annotated[str, Argument(metavar="FILE", help=_FORMS)]
_FILE = Parameter("file", Parameter.POSITIONAL_OR_KEYWORD, annotation=_File)
_OPTIONAL = _FILE.replace(
    default=None, annotation=Annotated[str | None, Argument(metavar="[FILE]", help=_FORMS)]
)
_KEPT = "These lines are data, not units or totals."
_READING = (
    Flag("sep", str, "The file's separator.", "CHAR"),
    Flag("encoding", str, "Its encoding, such as cp1251.", "NAME"),
    Flag("sheet", str, "A workbook's sheet: a name, or a number from 1.", "NAME"),
    Flag("na", list[str], "Values that stand for missing: --na=-999,ND.", "CODES", parse=split),
    Flag("decimal", str, "The decimal mark.", ".|,"),
    Flag("dates", str, "The order in 01/02/03.", "dmy|mdy|ymd"),
    Flag("header", int, "The line with the names, from 1; 0 for none.", "LINE"),
    Flag("names", list[str], "Names for all the columns.", "A,B,C", parse=split),
    Flag("skip_lines", list[str], "Leave these lines out.", "LINES", parse=split),
    Flag("keep_lines", list[str], _KEPT, "LINES", parse=split),
    Flag("ragged", str, "What to do with a row of another length.", "skip|fill"),
    Flag("ignore_case", bool, "Pool levels that differ only in case.", default=False),
    Flag("as_written", list[str], "Take no cell for a code or a slip.", "COLS", parse=split),
    Flag("first_year", int, "The earliest year that two digits stand for.", "YEAR"),
    Flag("skip_totals", bool, "Leave out rows such as North Total.", default=False),
)
_RUNNING = (
    Flag("threads", int, "Use at most so many threads.", "N"),
    Flag("scheduler", str, "Read the file on this Dask cluster.", "ADDRESS"),
)


def command(
    *flags: Flag, file_flag: Flag | None = None, optional_file: bool = False
) -> Callable[[Command], Command]:
    """Make a command that takes FILE, these flags and the reader's.

    The function gets the open table, the `Outputs`, and its other flags as Python's arguments.
    Its `Annotated` parameters come before FILE. If one is `saved`, --model defaults to it.
    Commands that write the same model take turns, so that none saves over another's work unseen.
    With a `file_flag`, that flag names the file, which is then optional.
    """

    def decorate(function: Command) -> Command:
        @wraps(function)
        def run(threads: int | None, scheduler: str | None, **given: Any) -> None:
            _check_codes(given["na"] or [])
            reading = {flag.name: flag.argument(given.pop(flag.name), []) for flag in _READING}
            file = given.pop(file_flag.name if file_flag else "file")
            remarks: list[str] = []
            with (
                _opened(file, reading, threads, scheduler, remarks)
                if file
                else nullcontext() as table
            ):
                names, paths = (table.names, table.paths) if table else ([], [])
                given |= {flag.name: flag.argument(given[flag.name], names) for flag in flags}
                if "model" in given:
                    given["model"] = given["model"] or given.get("saved")
                outputs = Outputs(*(given.pop(field.name, None) for field in fields(Outputs)[:-1]))
                outputs.check(paths, given.get("saved"), TABLE in flags)
                with locked(outputs.model) if outputs.model else nullcontext():
                    function(table, outputs, **given)
                remarks += [] if "saved" in given else outputs.remarks

        declared = signature(function).parameters.values()
        parameters = [p for p in declared if get_origin(p.annotation) is Annotated]
        parameters.append(
            file_flag.parameter() if file_flag else _OPTIONAL if optional_file else _FILE
        )
        parameters += [flag.parameter() for flag in (*flags, *_READING, *_RUNNING)]
        run.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {p.name: p.annotation for p in parameters}
        return run

    return decorate


@contextmanager
def _opened(
    file: str, reading: dict[str, Any], threads: int | None, scheduler: str | None, found: list[str]
) -> Iterator["File"]:
    """Open the file. Afterwards, print the reader's remarks and any that the analysis `found`."""
    from unbend.passes import cluster

    with ExitStack() as stack:
        if threads is not None:
            unbend.set_threads(threads)
            stack.callback(unbend.set_threads, None)
        if scheduler:
            stack.enter_context(cluster.connected(scheduler))
        stack.enter_context(terminal.progress())
        table = unbend.open_file(file, **reading)
        table.remote = bool(scheduler) and table.spool is None  # workers cannot see a spool
        try:
            yield table
        except InputError as error:  # a few doubts may explain it, and more would bury it
            raise InputError(" ".join([str(error), *table.doubts[:3]])) from None
    if scheduler and not table.remote:
        terminal.say("Note", "The file had to be copied to be read, so it was read here.")
    for remark in dict.fromkeys([*table.remarks, *found]):
        terminal.say("Note", remark)


def _check_codes(given: list[str]) -> None:
    for text in given:
        if re.fullmatch(r"[-+]?\d+,\d+", text):
            one, two = text.split(",")
            raise InputError(
                f"--na={text} could be one code or two. Give --na={one}.{two} for one, whatever "
                f"the file's decimal mark, or --na={one} --na={two} for two."
            )
