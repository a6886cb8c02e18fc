"""What a flag is, and those that commands share. Each is named after its Python argument."""

from collections.abc import Callable
from dataclasses import dataclass
from inspect import Parameter
from typing import Annotated, Any

from typer import Option

from unbend.cli.parsing import assignments, column_or_number, split, split_or_none
from unbend.errors import InputError

REQUIRED = Parameter.empty


@dataclass(frozen=True)
class Flag:
    name: str
    kind: Any
    help: str
    metavar: str | None = None
    default: Any = None
    parse: Callable[[Any, list[str]], Any] = lambda given, known: given

    @property
    def spelling(self) -> str:
        return "--" + self.name.replace("_", "-")

    def parameter(self) -> Parameter:
        """The flag as Typer reads it from a signature. One that may be on by default has a --no."""
        may_be_on = self.default is True or self.kind == bool | None
        opposite = f"/--no-{self.spelling[2:]}" if may_be_on else ""
        option = Option(self.spelling + opposite, metavar=self.metavar, help=self.help)
        kind = Annotated[self.kind, option]  # type: ignore[name-defined]
        return Parameter(self.name, Parameter.KEYWORD_ONLY, default=self.default, annotation=kind)

    def argument(self, given: Any, known: list[str]) -> Any:
        try:
            return self.parse(given, known)
        except InputError as error:
            raise InputError(f"{self.spelling} {error}") from None


TARGET = Flag("target", str, "The column to explain.", "COL", REQUIRED)
CATEGORICAL = Flag("categorical", list[str], "Treat these columns as levels.", "COLS", parse=split)
WEIGHTS = Flag("weights", str, "How many times each row counts.", "COL")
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
    WEIGHTS,
    Flag("groups", str, "Rows that share this are alike: a well, a batch.", "COL"),
)
SIGMA = Flag(
    "sigma", str, "The known standard deviation of a reading.", "COL|NUMBER", parse=column_or_number
)
MODES = Flag("modes", int, "How many solutions to find.", default=1)
SEED = Flag("seed", int, "Sets the folds and samples.", default=0)
LEVEL = Flag("level", float, "The probability that an interval holds.", default=0.95)

OUT = Flag("out", str, "Write the rows here.", "OUT.csv")
REPORT = Flag("report", str, "Write a report here.", "OUT.html")
JSON = Flag("json", bool, "Print JSON in place of text.", default=False)
OUTPUTS = Flag("model", str, "Save the model here.", "OUT"), REPORT, JSON
