"""The records of what `fit` and `ace` return."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from unbend.arrays import Floats, Record
from unbend.bases.arrowhead import Arrowhead
from unbend.dependence.ace import Ace
from unbend.driver.inference import finished
from unbend.driver.posterior import FeatureSums, Groups, LinearPredictor
from unbend.driver.regression import Learned, Regression, Sums
from unbend.errors import known_kind
from unbend.fitting.additive.pipeline import AdditiveFit
from unbend.fitting.checks.validation import Checks
from unbend.frames.rows import Rows
from unbend.likelihoods import FAMILIES
from unbend.moments.gram import Gram
from unbend.moments.kalman import Filter, Process, States
from unbend.storage.columns import column_record, restored_column, restored_schema, schema_record
from unbend.tables.survey import PLOTTED
from unbend.tables.variable import Variable
from unbend.terms import KINDS
from unbend.terms.design import Design
from unbend.terms.drift import Drift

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
_STATES = {"series": "series", "time": "times", "known": "covariance_removed", "levels": "levels"}
_PROCESS = "white_variance", "fast_variance", "slow_variance", "fast_rate", "slow_rate"
_TRAINING = "n_rows", "n_dropped", "warnings"


def gam_record(gam: AdditiveFit) -> Record:
    columns = *gam.schema.variables, *gam.schema.index.variables
    return _common("additive", gam) | {
        "likelihood": {"kind": gam.family.kind or gam.family.name, **gam.family.record()},
        "reason": gam.reason,
        "strangest_row": gam.farthest,
        "parts": {part: _predictor_record(eta, columns) for part, eta in gam.eta.items()},
        "sums": {part: _learned_record(*learned) for part, learned in gam.learned.items()},
        "checks": {key: getattr(gam.checks, field) for field, key in _CHECKS.items()},
    }


def restored_gam(record: Record) -> AdditiveFit:
    common, likelihood = _restored_common(record), record["likelihood"]
    columns = *common["schema"].variables, *common["schema"].index.variables
    family = known_kind("likelihood", likelihood["kind"], FAMILIES).restored(likelihood)
    eta = {part: _restored_predictor(own, columns) for part, own in record["parts"].items()}
    learned = {part: _restored_learned(own) for part, own in record["sums"].items()}
    for part, (sums, precision) in learned.items():
        own = replace(eta[part], state=sums.gram.state)
        if sums.gram.by_group is not None:
            held = record["parts"][part]["groups"]
            own = replace(own, groups=Groups(sums.gram.by_group, held["effects"], held["widening"]))
        if own.tests is None:  # format 1 had none
            found = Regression.of(own.design, sums, family.scale(part), precision, None)
            own = replace(own, tests=finished(found, family.inflation).tests)
        eta[part] = own
    return AdditiveFit(
        family=family,
        reason=record["reason"],
        farthest=record.get("strangest_row", np.inf if common["n_rows"] > PLOTTED else 0.0),
        eta=eta,
        learned=learned,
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


def _common(kind: str, model: AdditiveFit | Ace) -> Record:
    rows = {key: getattr(model, key) for key in _TRAINING}
    shown: Record = {"predictors": list(model.shown.x.items()), "target": model.shown.y}
    shown["weights"] = model.shown.weights
    return {"kind": kind, "columns": schema_record(model.schema), **rows, "plotted_rows": shown}


def _restored_common(record: Record) -> Record:
    """The fields that `AdditiveFit` and `Ace` share."""
    x, y = dict(record["plotted_rows"]["predictors"]), record["plotted_rows"]["target"]
    shown = Rows(np.arange(len(y)), x, y, record["plotted_rows"].get("weights"))
    schema = restored_schema(record["columns"])
    return {"schema": schema, "shown": shown} | {key: record[key] for key in _TRAINING}


def _predictor_record(eta: LinearPredictor, columns: Sequence[Variable]) -> Record:
    derived = {v for term in eta.design.terms for v in term.variables} - {*columns}
    return {
        "derived_columns": [column_record(v) for v in sorted(derived, key=lambda v: v.name)],
        "terms": [term.record() for term in eta.design.terms],
        "covariance": _matrix_record(eta.covariance),
        "band_covariances": [*map(_matrix_record, eta.bands)],
        **{key: getattr(eta, field) for field, key in _PREDICTOR.items()},
        "tests": eta.tests,
        "unit": eta.unit,
        "groups": _groups_record(eta),
        "drift": (drift := eta.design.drift)
        and {"time": drift.time, "series": drift.series, "widening": drift.widening}
        | dict(zip(_PROCESS, drift.process, strict=True)),
    }


def _groups_record(eta: LinearPredictor) -> Record | None:
    if eta.design.groups is None or eta.groups is None:
        return None
    own = {"effects": eta.groups.effects, "widening": eta.groups.widening}
    return {"term": eta.design.groups.record(), **own}


def _restored_predictor(record: Record, columns: Sequence[Variable]) -> LinearPredictor:
    columns = [*columns, *map(restored_column, record["derived_columns"])]
    groups, drift = record.get("groups"), record.get("drift")
    design = Design(
        tuple(_restored_term(columns, term) for term in record["terms"]),
        groups and _restored_term(columns, groups["term"]),
        drift
        and Drift(
            drift["time"],
            drift["series"],
            Process(*(drift[key] for key in _PROCESS)),
            drift["widening"],
        ),
    )
    fields = {field: record[key] for field, key in _PREDICTOR.items()}
    fields |= {"tests": record.get("tests"), "unit": record.get("unit", 1.0)}
    bands = tuple(map(_restored_matrix, record["band_covariances"]))
    covariance = _restored_matrix(record["covariance"])
    return LinearPredictor(design, covariance=covariance, bands=bands, **fields)


def _restored_term(columns: Sequence[Variable], record: Record) -> Any:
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


def _restored_learned(record: Record) -> Learned:
    squares = tuple(map(_restored_matrix, record["feature_products"]))
    features = FeatureSums(record["count"], record["feature_sums"], squares)
    state = _restored_filter(record["filter"]) if record.get("filter") else None
    products = _restored_matrix(record["products"])
    gram = Gram(products, record["count"], record.get("group_products"), state)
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
