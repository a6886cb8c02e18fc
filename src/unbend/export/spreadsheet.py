"""Trees as a spreadsheet's formulas."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from unbend.bases.building import below
from unbend.bases.expression import FUNCTIONS, Node
from unbend.errors import InputError, counted
from unbend.export.curves import mean_tree
from unbend.export.program import Printer
from unbend.fitting.curves.state import CurveState
from unbend.tables.variable import Variable

DAY_OF_1970 = 25569
_LONGEST = 8192  # characters in a formula
_RESERVED = re.compile(r"TRUE|FALSE|[A-Z]{1,3}0*[1-9]\d*", re.IGNORECASE)  # CO2 is a cell's address


class Spreadsheet(Printer):
    language, space = "A spreadsheet", ""
    templates = {name: f"{name.upper()}({{}})" for name in FUNCTIONS} | {
        "log": "LN({})",
        "log2": "LOG({},2)",
        "floor": "INT({})",
        "min": "MIN({},{})",
        "max": "MAX({},{})",
        "below": "IF({}<{},{},{})",
        "blank": '""',
        "rounded": "({0})",
    }

    def write_name(self, cell: Any) -> str:
        return str(cell)

    def write_is(self, level: tuple[Variable, int], cell: Node) -> str:
        """Write the test of whether the cell holds that level."""
        column, code = level
        if not isinstance(label := column.labels[code], str):
            return f"({self(cell)}={str(label).upper()})"
        text = '"' + label.replace('"', '""') + '"'
        template = "EXACT({},{})" if _case_matters(column.labels) else "({}={})"
        return template.format(self(cell), text)


def formula(state: CurveState, cells: Sequence[str]) -> str:
    """Return a curve's mean, in one cell."""
    variables = state.features.schema.variables
    bare = state.features.schema.array_width  # then x0, x1 and so on are our own placeholders
    names = [v.name if bare else _reference(v.name) for v in variables]
    cells = cells or (["x"] if state.has_one_input else names)
    if len(cells) != len(variables):
        wanted = counted(len(variables), "cell")
        raise InputError(f"The formula takes {wanted}: one for each column.")
    x = {
        v.name: Node("name", value=cell) - DAY_OF_1970 * (v.kind == "date")
        for v, cell in zip(variables, cells, strict=True)
    }
    features = [
        x[v.name] if code is None else Node("is", (x[v.name],), (v, code))
        for v, code in state.features.columns
    ]
    tree = mean_tree(state, features)
    if state.law and state.law.plateaus and state.law.name != "4pl_log":
        coef = dict(zip(state.coef_names, state.posterior.coef, strict=True))
        if coef["hill"] < 0:  # a spreadsheet will not raise 0 to a negative power
            tree = below(0, features[0], tree, coef["top"])
    if len(text := "=" + Spreadsheet()(tree)) > _LONGEST:
        raise InputError(
            f"The formula has {len(text):,} characters, and a cell holds {_LONGEST:,}. Use "
            "`export` to write a workbook instead."
        )
    return text


def _reference(name: str) -> str:
    """Keep a plain name. Any other would be run, so quote it as a table's column."""
    if re.fullmatch(r"[^\W\d][\w.]*", name) and not _RESERVED.fullmatch(name):
        return name
    return "[@[" + re.sub(r"[][#'@]", r"'\g<0>", name) + "]]"


@lru_cache(maxsize=1)  # a column's levels come one after another
def _case_matters(labels: tuple[Any, ...]) -> bool:
    """Whether a spreadsheet's =, which ignores case, would confuse two of the levels."""
    return len({str(label).casefold() for label in labels}) < len(labels)
