"""The commands that say what to set, and what to try next."""

import csv
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

import unbend
from unbend.cli.command import Saved, command
from unbend.cli.flags import JSON, LEVEL, REPORT, REQUIRED, SEED, TABLE, Flag, split_or_none
from unbend.cli.models import load_for
from unbend.cli.output import Outputs, print_json
from unbend.errors import InputError

if TYPE_CHECKING:
    from unbend.reader.series import File

_GOAL = "max, min or a value to hit."
_BOUNDS = "A column's range or levels: heat=20:80, solvent=water,ethanol."
_Many = list[str] | None


def _goal(text: str, columns: Any = ()) -> Any:
    return _value(text)


def _value(text: str) -> Any:
    """Whole numbers stay whole, since a bound with a decimal point frees a column of them."""
    for kind in (int, float):
        with suppress(ValueError):
            return kind(text)
    return text.strip() or None


def _pairs(given: _Many, columns: Any = ()) -> dict[str, Any]:
    """Read NAME=LOW:HIGH as a range, and NAME=A,B,C as values. A comma may also part columns."""
    by_name: dict[str, Any] = {}
    for text in given or []:
        name = None
        for cell in next(csv.reader([text]), []):
            named, equals, value = cell.rpartition("=")
            name = named.strip() if equals else name
            if not name:
                raise InputError(
                    f"takes NAME=LOW:HIGH or NAME=A,B, and {text!r} has no name. Add it."
                )
            ends = [*map(_value, value.split(":"))]
            if len(ends) == 2 and not any(isinstance(end, str) for end in ends):
                by_name[name] = tuple(ends)
            else:
                # The keys of a dict keep their order, and two numbers in them are no range.
                earlier = {} if equals or isinstance(by_name[name], tuple) else by_name[name]
                by_name[name] = earlier | {_label(value.strip()): None}
    return by_name


def _label(text: str) -> Any:
    """A label such as 1.10 or 007 stays as it is written."""
    return value if str(value := _value(text)) == text else text


@command(
    Flag("target", str, "The column of results.", "COL", REQUIRED),
    Flag("goal", str, _GOAL, "GOAL", REQUIRED, _goal),
    Flag("n", int, "How many runs.", default=1),
    Flag("features", list[str], "Set only these columns: a,b,c.", "COLS", parse=split_or_none),
    Flag("bounds", list[str], _BOUNDS, "COL=LOW:HIGH", parse=_pairs),
    Flag("candidates", str, "A table of the runs that are possible.", "FILE"),
    Flag("limits", list[str], "Keep another result within these.", "COL=LOW:HIGH", parse=_pairs),
    SEED,
    TABLE,
    JSON,
    optional_file=True,
)
def suggest(table: "File | None", outputs: Outputs, **options: Any) -> None:
    """Say which runs to try next, from the table of those so far, as CSV.

    With no FILE, give a first design that fills the space.

    Example: unbend suggest runs.csv --target yield --goal max --n 3 --bounds heat=20:80
    """
    if options["candidates"]:
        outputs.check([options["candidates"]], None, True)
    columns = unbend.suggest(table, **options)
    if outputs.json:
        print_json(columns)
    outputs.write_table(columns)


def optimize(
    saved: Saved,
    goal: Annotated[str, Option("--goal", metavar="GOAL", help=_GOAL)],
    bounds: Annotated[_Many, Option(metavar="COL=LOW:HIGH", help=_BOUNDS)] = None,
    given: Annotated[_Many, Option(metavar="COL=VALUE", help="Fix a column.")] = None,
    limits: Annotated[
        _Many, Option(metavar="MODEL=LOW:HIGH", help="Keep another model's response within these.")
    ] = None,
    level: Annotated[float, Option(help=LEVEL.help)] = LEVEL.default,
    of_class: Annotated[
        str | None, Option(metavar="CLASS", help="The class whose chance it is about.")
    ] = None,
    report: Annotated[str | None, Option(metavar=REPORT.metavar, help=REPORT.help)] = None,
    json: Annotated[bool, Option("--json", help=JSON.help)] = False,
) -> None:
    """Find the settings at which a saved model is highest, lowest or nearest a value.

    Example: unbend optimize yield.unbend --goal max --limits impurity.unbend=:2 --report best.html
    """
    ranges, fixed, others = (
        Flag(name, str, "", parse=_pairs).argument(texts, [])
        for name, texts in [("bounds", bounds), ("given", given), ("limits", limits)]
    )
    (outputs := Outputs(None, None, report, json, None)).check(map(Path, others), saved, False)
    if odd := [path for path, ends in others.items() if not isinstance(ends, tuple)]:
        raise InputError(f"--limits takes MODEL=LOW:HIGH, and {odd[0]!r} has no range. Add one.")
    fixed = {name: [*values] for name, values in fixed.items()}
    limited = [(load_for(path, "optimize"), *ends) for path, ends in others.items()]
    options = {
        "bounds": ranges,
        "given": fixed,
        "limits": limited,
        "level": level,
        "of_class": of_class,
    }
    outputs.deliver(load_for(saved, "optimize").optimize(_goal(goal), **options))
