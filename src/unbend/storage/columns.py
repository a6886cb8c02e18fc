"""The records of the columns that a model reads, and of the rows that it keeps."""

import numpy as np

from unbend.arrays import Record
from unbend.columns.table import Reading
from unbend.frames.rows import Rows
from unbend.tables.index import Index
from unbend.tables.observation import Observation
from unbend.tables.schema import Schema
from unbend.tables.variable import Variable


def column_record(column: Variable) -> Record:
    return {
        "name": column.name,
        "kind": column.kind,
        "levels": column.labels,
        "range": [column.low, column.high],
        "has_missing": column.has_missing,
        "periodic": column.periodic,
    }


def restored_column(record: Record) -> Variable:
    low, high = record["range"]
    name, kind, levels = record["name"], record["kind"], tuple(record["levels"])
    return Variable(name, kind, levels, low, high, record["has_missing"], record["periodic"])


def schema_record(schema: Schema) -> Record:
    return {
        "target": column_record(schema.target),
        "predictors": [column_record(column) for column in schema.variables],
        "weights": schema.weights,
        "array_width": schema.array_width,
        "remarks": schema.reading.remarks,
        "spellings": list(schema.reading.spellings.items()),
        "missing_codes": schema.reading.na,
        "ignore_case": schema.reading.ignore_case,
        "groups_column": (index := schema.index).column,
        "groups": index.groups and column_record(index.groups),
        "time": index.time and column_record(index.time),
        "cycles": [*map(column_record, index.cycles)],
        "observed_by": dict(schema.observation.columns),
        "marked_bounds": schema.observation.marked,
    }


def restored_schema(record: Record) -> Schema:
    spellings, codes = dict(record["spellings"]), tuple(record["missing_codes"])
    groups, time = (record[key] and restored_column(record[key]) for key in ("groups", "time"))
    cycles = tuple(map(restored_column, record["cycles"]))
    return Schema(
        restored_column(record["target"]),
        tuple(map(restored_column, record["predictors"])),
        record["weights"],
        record["array_width"],
        Reading(record["remarks"], spellings, codes, record["ignore_case"]),
        Index(record["groups_column"], groups, time, cycles),
        Observation(record["observed_by"], record["marked_bounds"]),
    )


def rows_record(rows: Rows) -> Record:
    return {"predictors": list(rows.x.items()), "target": rows.y, "weights": rows.weights}


def restored_rows(record: Record) -> Rows:
    x, y, weights = dict(record["predictors"]), record["target"], record["weights"]
    if any(
        np.shape(column) != (len(y),)
        for column in [y, *x.values(), y if weights is None else weights]
    ):
        raise ValueError("the columns of its rows differ in length")
    return Rows(record.get("numbers", np.arange(len(y))), x, y, weights)
