"""Format 1's `Variable` and `Schema`."""

from typing import Any

from unbend.arrays import Record


def column(old: Any) -> Record:
    return {
        "name": old.name,
        "kind": old.kind,
        "levels": old.labels,
        "range": [old.low, old.high],
        "has_missing": old.has_missing,
        "periodic": old.periodic,
    }


def columns(old: Any) -> Record:
    return {
        "target": column(old.target),
        "predictors": [column(variable) for variable in old.variables],
        "weights": old.weights,
        "array_width": old.array_width,
        "remarks": old.reading.remarks,
        "spellings": list(old.reading.spellings.items()),
        "missing_codes": old.reading.na,
        "ignore_case": old.reading.ignore_case,
        "groups_column": "",
        "groups": None,
        "time": None,
        "cycles": [],
        "observed_by": {},
        "marked_bounds": False,
    }
