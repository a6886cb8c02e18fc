"""The flags that commands share. Each is named after its Python argument."""

from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from unbend.errors import InputError

if TYPE_CHECKING:
    from unbend.tables.files.series import File

    Table = File
else:
    Table = object  # `with_file` opens it; to import it here would slow --help


def column(text: str, *spelling: str) -> Any:
    return Option(*spelling, metavar="COL", help=text)


def columns(text: str) -> Any:
    return Option(metavar="COLS", help=text)


ModelFile = Annotated[str, Argument(metavar="MODEL", help="A file that --model wrote.")]

Target = Annotated[str, column("The column to explain.")]
Features = Annotated[list[str] | None, columns("Use only these columns: a,b,c.")]
Exclude = Annotated[list[str] | None, columns("Leave these columns out.")]
Categorical = Annotated[list[str] | None, columns("Treat these columns as levels.")]
Weights = Annotated[str | None, column("How many times each row counts.")]
Sigma = Annotated[
    str | None, Option(metavar="COL|NUMBER", help="The known standard deviation of a reading.")
]
Modes = Annotated[int, Option(help="How many solutions to find.")]
Seed = Annotated[int, Option(help="Sets the folds and samples.")]
Level = Annotated[float, Option(help="The probability that an interval holds.")]

Json = Annotated[bool, Option("--json", help="Print JSON in place of text.")]
ModelOut = Annotated[str | None, Option("--model", metavar="OUT", help="Save the model here.")]
Report = Annotated[str | None, Option(metavar="OUT.html", help="Write a report here.")]
Out = Annotated[str | None, Option(metavar="OUT.csv", help="Write the rows here.")]


def split(given: list[str] | None, known: list[str]) -> list[str]:
    """Names from a repeated flag, cut at commas unless the comma is part of a column's name."""
    return [
        name.strip()
        for text in given or []
        for name in ([text] if text in known else text.split(","))
        if name.strip()
    ]


def chosen(known: list[str], *given: list[str] | None) -> dict[str, Any]:
    """--features, --exclude and --categorical, as Python's arguments."""
    features, exclude, categorical = (split(names, known) for names in given)
    return {"features": features or None, "exclude": exclude, "categorical": categorical}


def assignments(flag: str, given: list[str] | None, known: list[str]) -> dict[str, float]:
    """COL=NUMBER pairs."""
    found = {}
    for text in given or []:
        for pair in [text] if text.rpartition("=")[0] in known else text.split(","):
            name, _, value = pair.rpartition("=")
            if not name:
                raise InputError(f"{flag} takes COL=NUMBER, and {pair!r} has no number. Add one.")
            found[name.strip()] = number(flag, value)
    return found


def number(flag: str, text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise InputError(f"{flag} takes numbers, and {text!r} is not one.") from None


def numbers(flag: str, text: str) -> list[float]:
    return [number(flag, each) for each in split([text], [])]


def auto_or(flag: str, text: str) -> Any:
    """The word auto, or a number."""
    return text if text == "auto" else int(text) if text.isdecimal() else number(flag, text)


def column_or_number(text: str | None, known: list[str]) -> str | float | None:
    try:
        return text if text is None or text in known else float(text)
    except ValueError:
        return text
