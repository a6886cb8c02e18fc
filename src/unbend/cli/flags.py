"""What a flag is, and those that commands share. Each is named after its Python argument.

A parser turns what was typed after a flag into that argument, given the names of the `columns`.
Each of its complaints is the rest of a sentence that begins with the flag.
"""

import csv
from collections.abc import Callable
from dataclasses import dataclass
from inspect import Parameter
from typing import Annotated, Any

from typer import Option

from unbend.errors import InputError

REQUIRED = Parameter.empty


@dataclass(frozen=True)
class Flag:
    name: str
    kind: Any
    help: str
    metavar: str | None = None
    default: Any = None
    parse: Callable[[Any, list[str]], Any] = lambda given, columns: given

    @property
    def spelling(self) -> str:
        return "--" + self.name.replace("_", "-")

    def parameter(self) -> Parameter:
        """Return the flag as a parameter for Typer. One that may be on by default has a --no."""
        may_be_on = self.default is True or self.kind == bool | None
        opposite = f"/--no-{self.spelling[2:]}" if may_be_on else ""
        option = Option(self.spelling + opposite, metavar=self.metavar, help=self.help)
        kind = Annotated[self.kind, option]  # type: ignore[name-defined]
        return Parameter(self.name, Parameter.KEYWORD_ONLY, default=self.default, annotation=kind)

    def argument(self, given: Any, columns: list[str]) -> Any:
        try:
            return self.parse(given, columns)
        except InputError as error:
            raise InputError(f"{self.spelling} {error}") from None


def split(given: list[str] | None, columns: list[str]) -> list[str]:
    """Return the names in a repeated flag, cut at each comma that is not in a column's name."""
    return [
        name.strip()
        for text in given or []
        for name in ([text] if text in columns else text.split(","))
        if name.strip()
    ]


def split_or_none(given: list[str] | None, columns: list[str]) -> list[str] | None:
    return split(given, columns) or None


def assignments(given: list[str] | None, columns: list[str]) -> dict[str, float]:
    """Read COL=NUMBER pairs."""
    by_name = {}
    for text in given or []:
        for pair in [text] if text.rpartition("=")[0] in columns else text.split(","):
            name, _, value = pair.rpartition("=")
            if not name:
                raise InputError(f"takes COL=NUMBER, and {pair!r} has no number. Add one.")
            by_name[name.strip()] = _number(value)
    return by_name


def orders(given: list[str] | None, columns: list[str]) -> dict[str, list[str]]:
    """Read COL=A,B,C. A level that holds a comma is quoted, as in a CSV file."""
    by_name = {}
    for text in given or []:
        name = next((k for k in columns if text.startswith(f"{k}=")), text.partition("=")[0])
        if not (levels := text[len(name) + 1 :]):
            raise InputError(f"takes COL=LOW,...,HIGH, and {text!r} has no levels. Add them.")
        by_name[name] = [level.strip() for level in next(csv.reader([levels]))]
    return by_name


def guesses(given: list[str] | None, columns: list[str]) -> dict[str, float] | None:
    return assignments(given, []) or None


def ranges(given: list[str] | None, columns: list[str]) -> dict[str, Any] | None:
    """Read NAME=LOW:HIGH, or NAME=VALUE to fix it."""
    by_name = {}
    for pair in split(given, []):
        name, _, text = pair.partition("=")
        low, colon, high = text.partition(":")
        if not text:
            raise InputError(f"takes NAME=LOW:HIGH, and {pair!r} has no bounds. Add them.")
        ends = low, high if colon else low
        by_name[name.strip()] = [_number(end) if end else None for end in ends]
    return by_name or None


def interactions(given: list[str] | None, columns: list[str]) -> Any:
    """Read the word auto, a count, or pairs. A column's own name may hold a colon or a comma."""
    given = given or ["auto"]
    if len(given) == 1 and (given[0] == "auto" or given[0].isdecimal()):
        return auto_or_number(given[0], columns)

    def readings(text: str) -> list[tuple[str, str]]:
        cuts = [(text[:k].strip(), text[k + 1 :].strip()) for k, c in enumerate(text) if c == ":"]
        return sorted(cuts, key=lambda pair: not {*pair} <= {*columns})

    whole = [text for text in given if readings(text) and {*readings(text)[0]} <= {*columns}]
    texts = split(given, whole)
    if not all(map(readings, texts)):
        raise InputError("takes auto, the most to add, or pairs such as a:b,c:d.")
    return [readings(text)[0] for text in texts]


def numbers(text: str, columns: list[str]) -> list[float]:
    return [_number(text) for text in split([text], [])]


def auto_or_number(text: str, columns: list[str]) -> str | float:
    return text if text == "auto" else int(text) if text.isdecimal() else _number(text)


def auto_or_flag(given: bool | None, columns: list[str]) -> str | bool:
    return "auto" if given is None else given


def column_or_number(text: str | None, columns: list[str]) -> str | float | None:
    try:
        return text if text is None or text in columns else float(text)
    except ValueError:
        return text


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise InputError(f"takes numbers, and {text!r} is not one.") from None


_GROUPS = "Rows that share these are alike: subject,item if crossed, or lot/wafer if nested."
TARGET = Flag("target", str, "The column to explain.", "COL", REQUIRED)
CATEGORICAL = Flag("categorical", list[str], "Treat these columns as levels.", "COLS", parse=split)
WEIGHTS = Flag("weights", str, "How many times each row counts, or how much it matters.", "COL")
WEIGHTING = WEIGHTS, Flag("relative_weights", bool | None, "The weights add no certainty.")
COLUMNS = (
    Flag("features", list[str], "Use only these columns: a,b,c.", "COLS", parse=split_or_none),
    Flag("exclude", list[str], "Leave these columns out.", "COLS", parse=split),
    CATEGORICAL,
)
ADDITIVE = (
    *COLUMNS,
    Flag("linear", list[str], "Keep these columns' effects straight.", "COLS", parse=split),
    Flag("monotone", list[str], "Must rise (+1) or fall (-1).", "COL=+1", parse=assignments),
    Flag("periodic", list[str], "Repeats with this period.", "COL=24", parse=assignments),
    Flag("order", list[str], "A column's levels, lowest first.", "COL=LOW,HIGH", parse=orders),
    *WEIGHTING,
    Flag("groups", list[str], _GROUPS, "COLS", parse=split_or_none),
)
SIGMA = Flag(
    "sigma",
    str,
    "The known standard deviation of a reading.",
    "COL|NUMBER",
    parse=column_or_number,
)
MODES = Flag("modes", int, "How many solutions to find.", default=1)
SEED = Flag("seed", int, "Sets the folds and samples.", default=0)
LEVEL = Flag("level", float, "The probability that an interval holds.", default=0.95)

OUT = Flag("out", str, "Write the rows here.", "OUT.csv")
TABLE = Flag("out", str, "Write the table here, as CSV or as a workbook.", "OUT.csv|OUT.xlsx")
REPORT = Flag("report", str, "Write a report here.", "OUT.html")
JSON = Flag("json", bool, "Print JSON in place of text.", default=False)
ROWS = Flag("rows", bool | None, "Keep some training rows in the saved model, to draw as dots.")
OUTPUTS = Flag("model", str, "Save the model here.", "OUT"), ROWS, REPORT, JSON
