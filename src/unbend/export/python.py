"""A program as a Python module that needs only the standard library."""

from textwrap import fill
from typing import Any

import numpy as np

from unbend.bases.building import Cells, Lookup
from unbend.bases.expression import FUNCTIONS, Node
from unbend.export.program import Printer, Program
from unbend.tables.variable import Variable

_HELPERS = """
def _text(row, name):
    if name not in row and name not in _OPTIONAL:
        raise KeyError(f"The row has no {name!r}. Give it, or None if it is missing.")
    value = row.get(name)
    if not isinstance(value, str) and str(value).lower() in ("none", "nan", "nat", "<na>"):
        return ""
    text = unicodedata.normalize("NFC", str(value)).translate(_NARROW)
    return text.strip() if _READING[name]["trims"] else text


def _missing(row, name):
    text, how = _text(row, name), _READING[name]
    if how["kind"] == "level":
        return text in how["gaps"]
    return text.lower() in how["gaps"] or _float(row[name]) in how["codes"]


def _float(value):
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        return math.inf


def _number(row, name):
    value = 0.0 if _missing(row, name) else _float(row[name])
    if not abs(value) <= _READING[name]["limit"]:
        raise ValueError(f"{name!r} must be a finite number in range, and it is {row[name]!r}.")
    return value


def _days(row, name):
    if _missing(row, name):
        return 0.0
    try:
        time = datetime.datetime.fromisoformat(_text(row, name))
    except ValueError:
        raise ValueError(f"{name!r} must be a date, and it is {row[name]!r}.") from None
    return (time if time.tzinfo else time.replace(tzinfo=datetime.timezone.utc)).timestamp() / 86400


def _level(row, name, levels):
    text, how = _text(row, name), _READING[name]
    number = text.rstrip("0").rstrip(".") if "." in text and _float(text) < math.inf else text
    if isinstance(row.get(name), str) and "." in number and not how["by_value"]:
        number = text  # as a label, 1.10 is not 1.1
    return levels.get(text.lower() if how["lowers"] else text) or levels.get(number, 0)


def _quadratic(triangle, *a):
    return sum(a[k] * sum(map(operator.mul, own, a[k:])) for k, own in enumerate(triangle))
"""


class _Python(Printer):
    language = "Python"
    templates = {name: f"math.{name}({{}})" for name in [*FUNCTIONS, "floor"]} | {
        "abs": "abs({})",
        "rounded": "({0})",
        "min": "min({}, {})",
        "max": "max({}, {})",
        "below": "({2} if {0} < {1} else {3})",
        "blank": "None",
    }

    def __init__(self, program: Program) -> None:
        self.inputs = program.inputs
        self.constants: dict[Any, tuple[str, str, Any]] = {}

    def constant(self, key: Any, about: str, value: Any) -> str:
        return self.constants.setdefault(key, (f"_T{len(self.constants)}", about, value))[0]

    def write_name(self, step: int) -> str:
        return f"s{step}"

    def write_value(self, column: Variable) -> str:
        return f"{'_days' if column.kind == 'date' else '_number'}(row, {column.name!r})"

    def write_missing(self, column: Variable) -> str:
        return f"_missing(row, {column.name!r})"

    def write_level(self, both: tuple[Variable, Lookup]) -> str:
        column, table = both
        levels = self.constant(table, table.title, self.inputs[column.name].levels)
        return f"_level(row, {column.name!r}, {levels})"

    def write_find(self, table: Lookup, x: Node) -> str:
        return f"bisect.bisect({self.constant(table, table.title, table.keys[1:])}, {self(x)})"

    def write_cell(self, cells: Cells, row: Node) -> str:
        about = f"{cells.table.title}, {cells.name}"
        return f"{self.constant(cells, about, cells.values)}[int({self(row)})]"

    def write_quadratic(self, table: Lookup, *args: Node) -> str:
        triangle = [np.r_[row[k], 2 * row[k + 1 :]].tolist() for k, row in enumerate(table.keys)]
        name = self.constant(table, table.title, triangle)
        return f"_quadratic({', '.join([name, *map(self, args)])})"


def module(program: Program) -> str:
    """Write the module. The user's names stand only as literals, even in comments."""
    write = _Python(program)
    steps = "".join(
        f"    s{k} = {write(step)}" + (f"  # {step.label!r}\n" if step.label else "\n")
        for k, step in enumerate(program.steps)
    )
    outputs = "".join(f"        {k!r}: {write(tree)},\n" for k, tree in program.outputs.items())
    constants = "".join(
        f"# {about!r}\n{name} = {value.tolist() if isinstance(value, np.ndarray) else value!r}\n"
        for name, about, value in write.constants.values()
    )
    keys = "kind", "trims", "lowers", "by_value", "gaps", "codes", "limit"
    reading = "".join(
        f"    {name!r}: { {key: getattr(column, key) for key in keys}!r},\n"
        for name, column in program.inputs.items()
    )
    notes = "\n\n".join(fill(note, 96) for note in program.notes)
    return (
        f'"""{notes}\n"""\n\n'
        "import bisect\nimport datetime\nimport math\nimport operator\nimport unicodedata\n\n"
        f"TARGET = {program.target!r}\n"
        f"COLUMNS = {[*program.inputs]!r}\n"
        f"_OPTIONAL = {[*program.optional]!r}\n\n\n"
        'def predict(row):\n    """From a dict of the COLUMNS, to a dict of what is predicted."""\n'
        f"{steps}    return {{\n{outputs}    }}\n\n{_HELPERS}\n\n"
        "_NARROW = {0x3000: 0x20, **{0xFF00 + k: 0x20 + k for k in range(1, 0x5F)}}\n"
        f"_READING = {{\n{reading}}}\n{constants}"
    )
