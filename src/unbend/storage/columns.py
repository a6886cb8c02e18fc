"""The records of the columns that a model reads, of the rows that it keeps, and of its checks."""

import numpy as np

from unbend.arrays import Record
from unbend.columns.reading import Reading
from unbend.fitting.checks.checks import Checks
from unbend.frames.rows import Rows
from unbend.storage.layout import INLINE, PAIRS, TUPLE, Codec, Layout, optional, tuple_of
from unbend.tables.groupings import Grouping
from unbend.tables.index import Index
from unbend.tables.observation import Observation
from unbend.tables.schema import Schema
from unbend.tables.variable import Variable


def _column_record(column: Variable) -> Record:
    return {
        "name": column.name,
        "kind": column.kind,
        "levels": column.labels,
        "range": [column.low, column.high],
        "has_missing": column.has_missing,
        "periodic": column.periodic,
        "ordered": column.ordered,
        "zone": column.zone,
        "whole": column.whole,
    }


def _restored_column(record: Record) -> Variable:
    low, high = record["range"]
    name, kind, levels = record["name"], record["kind"], tuple(record["levels"])
    flags = record["has_missing"], record["periodic"], record.get("ordered", False)
    return Variable(
        name, kind, levels, low, high, *flags, record.get("zone"), record.get("whole", False)
    )


def _rows_record(rows: Rows) -> Record:
    numbers = {} if rows.are_real else {"numbers": rows.numbers}
    return {"predictors": list(rows.x.items()), "target": rows.y, "weights": rows.weights} | numbers


def _restored_rows(record: Record) -> Rows:
    x, y, weights = dict(record["predictors"]), record["target"], record["weights"]
    columns = [y, *x.values(), y if weights is None else weights]
    if any(np.shape(column) != (len(y),) for column in columns):
        raise ValueError("the columns of its rows differ in length")
    return Rows(record.get("numbers", np.arange(len(y))), x, y, weights)


COLUMN = Codec(_column_record, _restored_column)
ROWS = Codec(_rows_record, _restored_rows)
_READING = Layout(
    Reading,
    *("remarks", "ignore_case", "first_year"),
    spellings=PAIRS,
    na=("missing_codes", TUPLE),
    codes=("codes_by_column", Codec(PAIRS.write, lambda pairs: {k: (*v,) for k, v in pairs})),
    as_written=TUPLE,
    percents=PAIRS,
)
_INDEX = Layout(
    Index,
    groupings=tuple_of(Layout(Grouping, "role", variable=("groups", COLUMN), path=TUPLE)),
    time=optional(COLUMN),
    cycles=tuple_of(COLUMN),
    never=PAIRS,
)
_OBSERVED = Layout(Observation, columns=("observed_by", Codec(write=dict)), marked="marked_bounds")
SCHEMA = Layout(
    Schema,
    "weights",
    "weight_unit",
    "array_width",
    target=COLUMN,
    variables=("predictors", tuple_of(COLUMN)),
    reading=(INLINE, _READING),
    index=(INLINE, _INDEX),
    observation=(INLINE, _OBSERVED),
)
CHECKS = Layout(
    Checks,
    "scores",
    "coverage",
    "groups",
    worst="worst_rows",
    dots="plotted",
    n_checked="rows_checked",
    n_rows="rows_then",
)
