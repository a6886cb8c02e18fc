"""The records of what `fit` and `ace` return."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from unbend.arrays import Floats, Record
from unbend.bases.arrowhead import Arrowhead
from unbend.errors import known_kind
from unbend.gam.ace import Ace
from unbend.gam.fitting import Gam
from unbend.gam.posterior import FeatureSums, LinearPredictor
from unbend.gam.regression import Learned, Sums
from unbend.gam.rows import Rows
from unbend.gam.validation import Checks
from unbend.likelihoods import FAMILIES
from unbend.moments.gram import Gram
from unbend.storage.columns import column_record, restored_column, restored_schema, schema_record
from unbend.tables.variable import Variable
from unbend.terms import KINDS
from unbend.terms.design import Design
from unbend.terms.term import Term

# The file's key for each field that is stored as it stands.
_PREDICTOR = {
    "centre": "feature_means",
    "coefficients": "coefficients",
    "variances": "term_variances",
    "dispersion": "dispersion",
    "dof": "dof",
}
_CHECKS = {
    "scores": "scores",
    "held": "coverage",
    "worst": "worst_rows",
    "dots": "plotted",
    "groups": "groups",
    "n_checked": "rows_checked",
    "n_rows": "rows_then",
}
_TRAINING = "n_rows", "n_dropped", "warnings"


def gam_record(gam: Gam) -> Record:
    columns = gam.schema.variables
    return _common("additive", gam) | {
        "likelihood": {"kind": gam.family.name, **gam.family.record()},
        "reason": gam.reason,
        "parts": {part: _predictor_record(eta, columns) for part, eta in gam.eta.items()},
        "sums": {part: _learned_record(*learned) for part, learned in gam.learned.items()},
        "checks": {key: getattr(gam.checks, field) for field, key in _CHECKS.items()},
    }


def restored_gam(record: Record) -> Gam:
    common, likelihood = _restored_common(record), record["likelihood"]
    columns = common["schema"].variables
    return Gam(
        family=known_kind("likelihood", likelihood["kind"], FAMILIES).restored(likelihood),
        reason=record["reason"],
        eta={part: _restored_predictor(own, columns) for part, own in record["parts"].items()},
        learned={part: _restored_learned(own) for part, own in record["sums"].items()},
        checks=Checks(**{field: record["checks"][key] for field, key in _CHECKS.items()}),
        **common,
    )


def ace_record(ace: Ace) -> Record:
    modes = [_predictor_record(eta, ace.schema.variables) for eta in ace.modes]
    theta = {"transform": ace.theta.record(), "closest": ace.closest}
    return _common("ace", ace) | theta | {"modes": modes, "r2": ace.r2, "r2_cv": ace.r2_cv}


def restored_ace(record: Record) -> Ace:
    common = _restored_common(record)
    target, columns = common["schema"].target, common["schema"].variables
    return Ace(
        theta=_restored_term([target], record["transform"]),
        modes=tuple(_restored_predictor(mode, columns) for mode in record["modes"]),
        **{key: record[key] for key in ("closest", "r2", "r2_cv")},
        **common,
    )


def _common(kind: str, model: Gam | Ace) -> Record:
    rows = {key: getattr(model, key) for key in _TRAINING}
    shown = {"predictors": list(model.shown.x.items()), "target": model.shown.y}
    return {"kind": kind, "columns": schema_record(model.schema), **rows, "plotted_rows": shown}


def _restored_common(record: Record) -> Record:
    """The fields that `Gam` and `Ace` share."""
    x, y = dict(record["plotted_rows"]["predictors"]), record["plotted_rows"]["target"]
    schema, shown = restored_schema(record["columns"]), Rows(np.arange(len(y)), x, y, None)
    return {"schema": schema, "shown": shown} | {key: record[key] for key in _TRAINING}


def _predictor_record(eta: LinearPredictor, columns: Sequence[Variable]) -> Record:
    derived = {v for term in eta.design.terms for v in term.variables} - {*columns}
    return {
        "derived_columns": [column_record(v) for v in sorted(derived, key=lambda v: v.name)],
        "terms": [term.record() for term in eta.design.terms],
        "covariance": _matrix_record(eta.covariance),
        "band_covariances": [*map(_matrix_record, eta.bands)],
        **{key: getattr(eta, field) for field, key in _PREDICTOR.items()},
    }


def _restored_predictor(record: Record, columns: Sequence[Variable]) -> LinearPredictor:
    columns = [*columns, *map(restored_column, record["derived_columns"])]
    design = Design(tuple(_restored_term(columns, term) for term in record["terms"]))
    fields = {field: record[key] for field, key in _PREDICTOR.items()}
    bands = tuple(map(_restored_matrix, record["band_covariances"]))
    covariance = _restored_matrix(record["covariance"])
    return LinearPredictor(design, covariance=covariance, bands=bands, **fields)


def _restored_term(columns: Sequence[Variable], record: Record) -> Term:
    kind = known_kind("term", record["kind"], {kind.kind: kind for kind in KINDS})
    by_name = {column.name: column for column in columns}
    own = tuple(by_name[name] for name in record["columns"])
    common = own, record["features"], tuple(record["blocks"])
    return kind.restored(record, partial(_restored_term, columns), common)


def _learned_record(sums: Sums, precision: Floats) -> Record:
    return {
        "count": sums.gram.count,
        "products": _matrix_record(sums.gram.matrix),
        "feature_sums": sums.features.sums,
        "feature_products": [*map(_matrix_record, sums.features.squares)],
        "precisions": precision,
    }


def _restored_learned(record: Record) -> Learned:
    squares = tuple(map(_restored_matrix, record["feature_products"]))
    features = FeatureSums(record["count"], record["feature_sums"], squares)
    gram = Gram(_restored_matrix(record["products"]), record["count"])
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
