"""A program as a Python module that needs only the standard library."""

from textwrap import fill
from typing import Any

import numpy as np

from unbend.bases.building import Cells, Lookup
from unbend.bases.expression import FUNCTIONS, Node
from unbend.export.program import MISSING, Printer, Program, spellings
from unbend.tables.variable import Variable

_HELPERS = f"""
def _missing(row, name):
    if name not in row and name not in _OPTIONAL:
        raise KeyError(f"The row has no {{name!r}}. Give it, or None if it is missing.")
    return str(row.get(name)).strip().lower() in {MISSING!r}


def _number(row, name):
    try:
        value = 0.0 if _missing(row, name) else float(row[name])
    except (TypeError, ValueError):
        value = math.inf
    if math.isinf(value):
        raise ValueError(f"{{name!r}} must be a finite number, and it is {{row[name]!r}}.")
    return value


def _days(row, name):
    if _missing(row, name):
        return 0.0
    try:
        time = datetime.datetime.fromisoformat(str(row[name]).strip())
    except ValueError:
        raise ValueError(f"{{name!r}} must be a date, and it is {{row[name]!r}}.") from None
    return (time if time.tzinfo else time.replace(tzinfo=datetime.timezone.utc)).timestamp() / 86400


def _level(row, name, levels):
    absent = _missing(row, name) and not isinstance(row.get(name), str)
    return levels.get("" if absent else unicodedata.normalize("NFC", str(row[name])), 0)


def _quadratic(triangle, *a):
    return sum(a[k] * sum(map(operator.mul, own, a[k:])) for k, own in enumerate(triangle))
"""


class _Python(Printer):
    language = "Python"
    templates = {name: f"math.{name}({{}})" for name in [*FUNCTIONS, "floor"]} | {
        "abs": "abs({})",
        "^": "math.pow({}, {})",
        "min": "min({}, {})",
        "max": "max({}, {})",
        "below": "({2} if {0} < {1} else {3})",
        "blank": "None",
    }

    def __init__(self) -> None:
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
        levels = self.constant(table, table.title, spellings(table.keys))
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
    write = _Python()
    steps = "".join(
        f"    s{k} = {write(step)}" + (f"  # {step.label!r}\n" if step.label else "\n")
        for k, step in enumerate(program.steps)
    )
    outputs = "".join(f"        {k!r}: {write(tree)},\n" for k, tree in program.outputs.items())
    constants = "".join(
        f"# {about!r}\n{name} = {value.tolist() if isinstance(value, np.ndarray) else value!r}\n"
        for name, about, value in write.constants.values()
    )
    notes = "\n\n".join(fill(note, 96) for note in program.notes)
    return (
        f'"""{notes}\n"""\n\n'
        "import bisect\nimport datetime\nimport math\nimport operator\nimport unicodedata\n\n"
        f"TARGET = {program.target!r}\n"
        f"COLUMNS = {[v.name for v in program.inputs]!r}\n"
        f"_OPTIONAL = {[*program.optional]!r}\n\n\n"
        'def predict(row):\n    """From a dict of the COLUMNS, to a dict of what is predicted."""\n'
        f"{steps}    return {{\n{outputs}    }}\n\n{_HELPERS}\n\n{constants}"
    )
