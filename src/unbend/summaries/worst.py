"""The table of the rows that fit worst, with enough of each to find it by."""

from collections.abc import Iterable, Sequence

import numpy as np

from unbend.arrays import Record
from unbend.display.page import LEVEL, Table, figures, to_error
from unbend.driver.family import Family
from unbend.fitting.checks.checks import DETAIL, Checks
from unbend.likelihoods.amounts import Amounts
from unbend.likelihoods.binary import Binary
from unbend.likelihoods.censored import Censored
from unbend.summaries.targets import event
from unbend.summaries.terms import shown
from unbend.tables.variable import Variable

GUIDE = "The table lists the largest surprises."
_LISTED, _FROM_0 = 5, " (counting from 0)"


def places(given: Iterable[str]) -> tuple[list[str], str]:
    """Return the places without their note on how rows are counted, and that note if any has it."""
    given = [*given]
    note = _FROM_0 if any(_FROM_0 in place for place in given) else ""
    return [place.replace(_FROM_0, "") for place in given], note


def table(family: Family, target: Variable, checks: Checks, columns: Sequence[Variable]) -> Table:
    rows = checks.worst[:_LISTED]
    where, note = places(row["place"] for row in rows)
    x = [dict(row.get(DETAIL, {}).get("columns", ())) for row in rows]
    columns = [v for v in columns if any(v.name in known for known in x)]
    name, predicted = target.name, "predicted"
    if target.labels:
        predicted = f"chance that {event(target)}" if isinstance(family, Binary) else "its chance"
    elif DETAIL in rows[0]:
        predicted += f" ({LEVEL:.0%} interval)"
    elif isinstance(family, Censored):  # an earlier release did not keep which rows were bounds
        name += ", or its bound"
    cells = [
        [
            place,
            *(_value(v, known) for v in columns),
            _actual(family, target, row),
            _predicted(family, target, row),
        ]
        for place, known, row in zip(where, x, rows, strict=True)
    ]
    header = [f"fits worst{note}", *(v.name for v in columns), name, predicted]
    numeric = [k for k, v in enumerate([*columns, target], 1) if not v.labels]
    return Table(header, cells, [*numeric, len(header) - 1])


def _value(column: Variable, known: dict[str, float]) -> str:
    if column.name not in known or (column.labels and known[column.name] < 0):
        return ""
    return shown(column, known[column.name])


def _actual(family: Family, target: Variable, row: Record) -> str:
    value, size = target.show(row["actual"]), row.get(DETAIL, {}).get("size", 0)
    if not (isinstance(family, Censored) and size):
        return value
    if size < 0:
        return f"below {value}"
    return f"still going at {value}" if family.lifetime else f"above {value}"


def _predicted(family: Family, target: Variable, row: Record) -> str:
    if target.labels:
        chance = row["mean" if isinstance(family, Binary) else "density"]
        return (
            f"{chance:.1%}" if 0.001 <= chance <= 0.999 else "<0.1%" if chance < 0.5 else ">99.9%"
        )
    centre = row["mean" if isinstance(family, Amounts | Binary) else "median"]
    if DETAIL not in row:
        return figures(centre)
    value, low, high = to_error(centre, *(ends := row[DETAIL]["interval"]))
    if family.discrete and np.array_equal(ends, np.round(ends)):
        low, high = (f"{end:,.0f}" for end in ends)
    return f"{value} ({low} to {high})"
