"""The records of what `fit` and `ace` return."""

from collections.abc import Sequence
from dataclasses import fields
from functools import partial
from typing import Any

import numpy as np

from unbend.arrays import Floats, Record
from unbend.bases.arrowhead import Arrowhead
from unbend.dependence.ace import Ace
from unbend.driver.penalised.mixed import Groups, MixedPredictor
from unbend.driver.penalised.posterior import LinearPredictor
from unbend.driver.penalised.regression import Learned
from unbend.driver.penalised.sums import FeatureSums, Sums
from unbend.errors import known_kind
from unbend.fitting.additive import nearest
from unbend.fitting.additive.model import AdditiveFit
from unbend.fitting.additive.nearest import Shape
from unbend.fitting.additive.remainder import Remainder
from unbend.fitting.checks.checks import Checks
from unbend.frames.rows import Rows
from unbend.moments.gram import Gram
from unbend.moments.kalman import Filter, States
from unbend.storage.columns import (
    column_record,
    restored_column,
    restored_rows,
    restored_schema,
    rows_record,
    schema_record,
)
from unbend.storage.likelihoods import family_record, restored_family
from unbend.tables.variable import Variable
from unbend.terms import KINDS
from unbend.terms.coordinates import Coordinates
from unbend.terms.design import Design

# The file's key for each field that is stored as it stands.
_PREDICTOR = {
    "centre": "feature_means",
    "coefficients": "coefficients",
    "variances": "term_variances",
    "dispersion": "dispersion",
    "dof": "dof",
    "tests": "tests",
    "unit": "unit",
}
_CHECKS = {
    "scores": "scores",
    "coverage": "coverage",
    "worst": "worst_rows",
    "dots": "plotted",
    "groups": "groups",
    "n_checked": "rows_checked",
    "n_rows": "rows_then",
}
_STATES = {"series": "series", "time": "times", "known": "covariance_removed", "levels": "levels"}
_REMAINDER = "width", "tail_dof", "share"
_TRAINING = "n_rows", "n_dropped", "warnings"


def additive_record(model: AdditiveFit) -> Record:
    columns = *model.schema.variables, *model.schema.index.variables
    return _common("additive", model, model.rows) | {
        "likelihood": family_record(model.family),
        "remainder": model.remainder and _remainder_record(model.remainder),
        "reason": model.reason,
        "strangest_row": model.farthest,
        "parts": {part: _predictor_record(eta, columns) for part, eta in model.eta.items()},
        "sums": {part: _learned_record(*learned) for part, learned in model.learned.items()},
        "checks": {key: getattr(model.checks, field) for field, key in _CHECKS.items()},
    }


def restored_additive(record: Record) -> AdditiveFit:
    common = _restored_common(record)
    columns = *common["schema"].variables, *common["schema"].index.variables
    learned = {part: restored_learned(sums) for part, sums in record["sums"].items()}
    parts = record["parts"].items()
    return AdditiveFit(
        family=restored_family(record["likelihood"]),
        eta={part: restored_predictor(eta, columns, learned.get(part)) for part, eta in parts},
        rows=restored_rows(record["plotted_rows"]),
        learned=learned,
        checks=Checks(**{field: record["checks"][key] for field, key in _CHECKS.items()}),
        remainder=record["remainder"] and _restored_remainder(record["remainder"]),
        reason=record["reason"],
        farthest=record["strangest_row"],
        **common,
    )


def ace_record(ace: Ace) -> Record:
    modes = [_predictor_record(eta, ace.schema.variables) for eta in ace.modes]
    theta = {"transform": ace.theta.record(), "closest": ace.closest}
    return (
        _common("ace", ace, ace.shown) | theta | {"modes": modes, "r2": ace.r2, "r2_cv": ace.r2_cv}
    )


def restored_ace(record: Record) -> Ace:
    common = _restored_common(record)
    target, columns = common["schema"].target, common["schema"].variables
    return Ace(
        theta=_restored_term([target], record["transform"]),
        modes=tuple(restored_predictor(mode, columns) for mode in record["modes"]),
        shown=restored_rows(record["plotted_rows"]),
        **{key: record[key] for key in ("closest", "r2", "r2_cv")},
        **common,
    )


def _common(kind: str, model: AdditiveFit | Ace, rows: Rows) -> Record:
    counts = {key: getattr(model, key) for key in _TRAINING}
    return {
        "kind": kind,
        "columns": schema_record(model.schema),
        **counts,
        "plotted_rows": rows_record(rows),
    }


def _restored_common(record: Record) -> Record:
    return {"schema": restored_schema(record["columns"])} | {key: record[key] for key in _TRAINING}


def _remainder_record(remainder: Remainder) -> Record:
    process, coordinates = remainder.process, remainder.coordinates
    return {key: getattr(remainder, key) for key in _REMAINDER} | {
        "coordinates": {key.name: getattr(coordinates, key.name) for key in fields(coordinates)},
        "rows": rows_record(remainder.kept),
        "process": process and {"scales": process.scales, "shape": process.shape},
    }


def _restored_remainder(record: Record) -> Remainder:
    process = record["process"] and nearest.Process(
        record["process"]["scales"], Shape(*record["process"]["shape"])
    )
    parts = Coordinates(**record["coordinates"]), restored_rows(record["rows"]), process
    return Remainder(*parts, **{key: record[key] for key in _REMAINDER})


def _predictor_record(eta: LinearPredictor, columns: Sequence[Variable]) -> Record:
    derived = {v for term in eta.design.fixed for v in term.variables} - {*columns}
    groups = eta.groups if isinstance(eta, MixedPredictor) else None
    return {
        "derived_columns": [column_record(v) for v in sorted(derived, key=lambda v: v.name)],
        "terms": [term.record() for term in eta.design.terms],
        "covariance": _matrix_record(eta.covariance),
        "band_covariances": [*map(_matrix_record, eta.bands)],
        **{key: getattr(eta, field) for field, key in _PREDICTOR.items()},
        "groups": groups and {"effects": groups.effects, "widening": groups.widening},
    }


def restored_predictor(
    record: Record, columns: Sequence[Variable], learned: Learned | None = None
) -> LinearPredictor:
    columns = [*columns, *map(restored_column, record["derived_columns"])]
    eta = LinearPredictor(
        Design(tuple(_restored_term(columns, term) for term in record["terms"])),
        covariance=_restored_matrix(record["covariance"]),
        bands=tuple(map(_restored_matrix, record["band_covariances"])),
        **{field: record[key] for field, key in _PREDICTOR.items()},
    )
    if eta.design.independent or learned is None:
        return eta
    gram: Any = learned.sums.gram
    return MixedPredictor.around(
        eta, record["groups"] and Groups(gram.by_group, **record["groups"]), gram.state
    )


def _restored_term(columns: Sequence[Variable], record: Record) -> Any:
    kind = known_kind("term", record["kind"], {kind.kind: kind for kind in KINDS})
    by_name = {column.name: column for column in columns}
    variables = tuple(by_name[name] for name in record["columns"])
    common = variables, record["features"], tuple(record["blocks"])
    return kind.restored(record, partial(_restored_term, columns), common)


def _learned_record(sums: Sums, precision: Floats) -> Record:
    return {
        "count": sums.gram.count,
        "products": _matrix_record(sums.gram.matrix),
        "feature_sums": sums.features.sums,
        "feature_products": [*map(_matrix_record, sums.features.squares)],
        "precisions": precision,
        "group_products": sums.gram.by_group,
        "filter": (state := sums.gram.state)
        and {
            "latest": _states_record(state.latest),
            "earlier": _states_record(state.earlier),
            "places": state.places,
            "count": state.count,
        },
    }


def _states_record(states: States) -> Record:
    return {key: getattr(states, field) for field, key in _STATES.items()}


def _restored_filter(record: Record) -> Filter:
    latest, earlier = (
        States(**{field: record[which][key] for field, key in _STATES.items()})
        for which in ("latest", "earlier")
    )
    return Filter(latest, earlier, record["places"], record["count"])


def restored_learned(record: Record) -> Learned:
    squares = tuple(map(_restored_matrix, record["feature_products"]))
    features = FeatureSums(record["count"], record["feature_sums"], squares)
    state = _restored_filter(record["filter"]) if record["filter"] else None
    products = _restored_matrix(record["products"])
    gram = Gram(products, record["count"], record["group_products"], state)
    return Learned(Sums(gram, features), record["precisions"])


def _matrix_record(matrix: Arrowhead) -> Record | Floats:
    if not len(matrix.diagonal):
        return matrix.dense
    blocks = {"dense": matrix.dense, "cross": matrix.cross, "diagonal": matrix.diagonal}
    return blocks | {"start": matrix.start}


def _restored_matrix(record: Record | Floats) -> Arrowhead:
    if isinstance(record, np.ndarray):
        return Arrowhead.of(record)
    return Arrowhead(record["dense"], record["cross"], record["diagonal"], record["start"])
