"""The records of terms and linear predictors, and of the rows that a model keeps to draw."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from unbend.arrays import Record
from unbend.errors import known_kind
from unbend.gam.posterior import LinearPredictor
from unbend.gam.rows import Rows
from unbend.storage.columns import column_record, restored_column
from unbend.tables.variable import Variable
from unbend.terms import KINDS
from unbend.terms.design import Design
from unbend.terms.term import Term


def restored_term(columns: Sequence[Variable], record: Record) -> Term:
    kind = known_kind("term", record["kind"], {kind.kind: kind for kind in KINDS})
    own = tuple(map({column.name: column for column in columns}.__getitem__, record["columns"]))
    common = own, record["features"], tuple(record["blocks"])
    return kind.restored(record, partial(restored_term, columns), common)


def predictor_record(eta: LinearPredictor, columns: Sequence[Variable]) -> Record:
    derived = {v for term in eta.design.terms for v in term.variables} - {*columns}
    return {
        "derived_columns": [column_record(v) for v in sorted(derived, key=lambda v: v.name)],
        "terms": [term.record() for term in eta.design.terms],
        "feature_means": eta.centre,
        "coefficients": eta.coefficients,
        "covariance": eta.covariance,
        "band_covariances": eta.bands,
        "term_variances": eta.variances,
        "dispersion": eta.dispersion,
        "dof": eta.dof,
    }


def restored_predictor(record: Record, columns: Sequence[Variable]) -> LinearPredictor:
    columns = [*columns, *map(restored_column, record["derived_columns"])]
    return LinearPredictor(
        Design(tuple(restored_term(columns, term) for term in record["terms"])),
        record["feature_means"],
        record["coefficients"],
        record["covariance"],
        tuple(record["band_covariances"]),
        *(record[key] for key in ("term_variances", "dispersion", "dof")),
    )


def rows_record(rows: Rows) -> Record:
    return {"predictors": list(rows.x.items()), "target": rows.y}


def restored_rows(record: Record) -> Rows:
    return Rows(
        np.arange(len(record["target"])), dict(record["predictors"]), record["target"], None
    )
