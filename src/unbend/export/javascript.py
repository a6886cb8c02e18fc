"""A program as a JavaScript function, for the explorer of a report.

The function takes an array with a number for each of the program's inputs: a value, days from 1970,
or a level's place counted from 1. A new level is 0, and a missing value is NaN.
"""

from collections.abc import Hashable
from typing import Any

import numpy as np
from jinja2.utils import htmlsafe_json_dumps

from unbend.bases.building import Cells, Lookup
from unbend.bases.expression import FUNCTIONS, Node
from unbend.export.program import Printer, Program
from unbend.tables.variable import Variable

# The series for erf has only positive terms, so it keeps the digits that a law's slopes need.
_HELPERS = """
const find = (keys, x) => {
  let low = 0, high = keys.length;
  while (low < high) {
    const middle = (low + high) >> 1;
    if (x < keys[middle]) high = middle; else low = middle + 1;
  }
  return low;
};
const quadratic = (triangle, a) => triangle.reduce(
  (sum, own, j) => sum + a[j] * own.reduce((part, m, k) => part + m * a[j + k], 0), 0);
const erf = (x) => {
  if (Math.abs(x) > 6) return Math.sign(x);
  let sum = 0;
  for (let k = 0, term = x; k < 150; term *= 2 * x * x / (2 * ++k + 1)) sum += term;
  return 2 / Math.sqrt(Math.PI) * Math.exp(-x * x) * sum;
};
"""


class _JavaScript(Printer):
    language = "JavaScript"
    templates = {name: f"Math.{name}({{}})" for name in [*FUNCTIONS, "floor"]} | {
        "erf": "erf({})",
        "rounded": "({0})",
        "min": "Math.min({}, {})",
        "max": "Math.max({}, {})",
        "below": "({} < {} ? {} : {})",
        "blank": "NaN",
    }

    def __init__(self, program: Program, most_levels: int) -> None:
        self.most_levels = most_levels
        self.places = {name: place for place, name in enumerate(program.inputs)}
        self.of_levels = {tree.value[1] for tree in program.nodes() if tree.op == "level"}
        self.constants: dict[Hashable, tuple[str, Any]] = {}

    def constant(self, key: Hashable, value: Any) -> str:
        return self.constants.setdefault(key, (f"T{len(self.constants)}", value))[0]

    def number(self, value: Any) -> str:
        return _literal(float(value))

    def write_name(self, step: int) -> str:
        return f"s{step}"

    def write_value(self, column: Variable) -> str:
        return f"(row[{self.places[column.name]}] || 0)"

    def write_missing(self, column: Variable) -> str:
        return f"(+Number.isNaN(row[{self.places[column.name]}]))"

    def write_level(self, both: tuple[Variable, Lookup]) -> str:
        return self.write_value(both[0])

    def write_find(self, table: Lookup, x: Node) -> str:
        return f"find({self.constant(table, table.keys[1:])}, {self(x)})"

    def write_cell(self, cells: Cells, row: Node) -> str:
        values = cells.values
        if cells.table in self.of_levels:
            values = values[: self.most_levels + 1]
        return f"{self.constant(cells, values)}[{self(row)}]"

    def write_quadratic(self, table: Lookup, *args: Node) -> str:
        triangle = [np.r_[row[k], 2 * row[k + 1 :]].tolist() for k, row in enumerate(table.keys)]
        return f"quadratic({self.constant(table, triangle)}, [{', '.join(map(self, args))}])"


def function(program: Program, most_levels: int) -> str:
    """Write an expression for the function. It knows only the first `most_levels` of a column.

    The user's text stands only in literals, with the characters of HTML escaped.
    """
    write = _JavaScript(program, most_levels)
    steps = "".join(f"const s{k} = {write(step)};\n" for k, step in enumerate(program.steps))
    outputs = ", ".join(f"{_literal(k)}: {write(tree)}" for k, tree in program.outputs.items())
    constants = "".join(
        f"const {k} = {_literal(value)};\n" for k, value in write.constants.values()
    )
    return (
        f"(() => {{{_HELPERS}{constants}return (row) => {{\n{steps}return {{{outputs}}};\n}};}})()"
    )


def _literal(value: Any) -> str:
    return str(htmlsafe_json_dumps(value, separators=(",", ":"), default=np.ndarray.tolist))
