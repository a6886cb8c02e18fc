"""Which of a table's columns plays which role: target, weights, groups or predictor."""

from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any

from unbend.arguments import Names, names
from unbend.columns.table import Table
from unbend.errors import InputError, counted
from unbend.limits import MOST_COLUMNS
from unbend.tables.sources import open_table


def with_roles(data: Any, **roles: Any) -> tuple[Table, dict[str, str]]:
    """Open `data`, and name the column in each role. A role given as an array joins the table."""
    table = open_table(data)
    columns: dict[str, str] = {}
    beside: dict[str, Any] = {}
    for role, given in roles.items():
        if isinstance(given, list | tuple) and _are_names(given, table):
            raise InputError(f"`{role}` takes one column's name, and not the list {given!r}.")
        if isinstance(given, str | Integral):
            table.require([str(given)])
            columns[role] = str(given)
        elif (name := _name(given)) and name not in columns.values() and table.holds(name, given):
            columns[role] = name  # or it would stay a predictor of itself
        elif given is not None:
            name = name or ("y" if role == "target" else role)
            while name in table.names or name in beside:
                name += "_"
            columns[role], beside[name] = name, given
    if len(set(columns.values())) < len(columns):
        raise InputError(f"One column cannot play two roles: {columns}. Name different columns.")
    return table.joined(beside) if beside else table, columns


def pair_table(x: Any, y: Any, data: Any) -> tuple[Table, str, str]:
    """Return the table and names of two columns, given as arrays or as names in `data`."""
    if data is not None:
        table, roles = with_roles(data, x=x, y=y)
        return table, roles["x"], roles["y"]
    if isinstance(x, str) or isinstance(y, str):
        raise InputError("x and y must be arrays. To give columns' names, give `data` too.")
    first, second = _name(x) or "x", _name(y) or "y"
    if first == second:
        first, second = "x", "y"
    return open_table({first: x, second: y}), first, second


def namesake(target: Any, columns: list[str]) -> list[str]:
    """Warn of a target such as log(df.y), if y is still among the predictors."""
    if (name := _name(target)) not in columns:
        return []
    return [
        f"The target is a series named {name!r}, and the column {name!r} is a predictor. If the "
        "target was made from it, exclude it."
    ]


def _are_names(given: Sequence[Any], table: Table) -> bool:
    are_columns = all(isinstance(name, str) and name in table.names for name in given)
    return are_columns and 0 < len(given) < table.n_rows


def _name(series: Any) -> str | None:
    name = getattr(series, "name", None)
    return name if name and isinstance(name, str) else None


def predictors(
    table: Table, roles: Mapping[str, str], features: Names | None, exclude: Names | None
) -> list[str]:
    """Return the `features`, or else every column without a role, less those to `exclude`."""
    wanted, unwanted = names(features), names(exclude)
    table.require(wanted + unwanted)
    if roles.get("target") in wanted:
        raise InputError(f"{roles['target']!r} is the target. Take it out of `features`.")
    if features is None:
        wanted = [k for k in table.names if not (k in roles.values() or table.numbers_rows(k))]
    chosen = [name for name in wanted if name not in unwanted]
    if len(chosen) > MOST_COLUMNS:
        raise InputError(
            f"{counted(len(chosen), 'column')} are more than the limit of {MOST_COLUMNS:,}. "
            "Choose some with `features` or `exclude`."
        )
    return chosen
