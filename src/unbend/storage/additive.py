"""The records of what `fit` and `ace` return."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from unbend.arrays import Record
from unbend.bases.arrowhead import Arrowhead
from unbend.dependence.ace import Ace
from unbend.driver.penalised.mixed import Groups, MixedPredictor
from unbend.driver.penalised.posterior import LinearPredictor
from unbend.driver.penalised.regression import Learned
from unbend.driver.penalised.sums import FeatureSums, Sums
from unbend.errors import known_kind
from unbend.fitting.additive.model import AdditiveFit
from unbend.fitting.additive.nearest import Process, Shape
from unbend.fitting.additive.remainder import Remainder
from unbend.moments.gram import Gram
from unbend.moments.kalman import Filter, States
from unbend.storage.columns import CHECKS, COLUMN, ROWS, SCHEMA
from unbend.storage.layout import INLINE, Codec, Layout, optional, tuple_of
from unbend.storage.likelihoods import FAMILY
from unbend.tables.variable import Variable
from unbend.terms import KINDS
from unbend.terms.coordinates import Coordinates
from unbend.terms.design import Design

_BLOCKS = Layout(Arrowhead, "dense", "cross", "diagonal", "start")
_MATRIX = Codec(
    lambda matrix: _BLOCKS.write(matrix) if len(matrix.diagonal) else matrix.dense,
    lambda stored: Arrowhead.of(stored) if isinstance(stored, np.ndarray) else _BLOCKS.read(stored),
)
_PREDICTOR = Layout(
    LinearPredictor,
    "coefficients",
    "dispersion",
    "dof",
    "tests",
    "unit",
    "shrinkage",
    "serial",
    centre="feature_means",
    variances="term_variances",
    covariance=_MATRIX,
    bands=("band_covariances", tuple_of(_MATRIX)),
)

_STATES = Layout(States, "series", "levels", time="times", known="covariance_removed")
_FILTER = optional(Layout(Filter, "places", "count", latest=_STATES, earlier=_STATES))
_GRAM = Layout(
    Gram,
    "count",
    matrix=("products", _MATRIX),
    by_group="group_products",
    state=("filter", _FILTER),
)
_FEATURE_SUMS = Layout(
    FeatureSums, "count", sums="feature_sums", squares=("feature_products", tuple_of(_MATRIX))
)
_SUMS = Layout(Sums, features=(INLINE, _FEATURE_SUMS), gram=(INLINE, _GRAM))
_LEARNED = Layout(Learned, sums=(INLINE, _SUMS), precision="precisions")

_REMAINDER = Layout(
    Remainder,
    "width",
    "tail_dof",
    "share",
    coordinates=Layout(Coordinates, "columns", "levels", "periods", "centre", "scale"),
    kept=("rows", ROWS),
    process=optional(Layout(Process, "scales", shape=Codec(read=lambda values: Shape(*values)))),
)
_TRAINING = "n_rows", "n_dropped", "warnings"
_ADDITIVE = Layout(
    AdditiveFit,
    *_TRAINING,
    "reason",
    rows=("plotted_rows", ROWS),
    checks=CHECKS,
    remainder=optional(_REMAINDER),
    farthest="strangest_row",
)
_ACE = Layout(Ace, *_TRAINING, "closest", "r2", "r2_cv", shown=("plotted_rows", ROWS))


def additive_record(model: AdditiveFit) -> Record:
    columns = *model.schema.variables, *model.schema.index.variables
    return _ADDITIVE.write(model) | {
        "kind": "additive",
        "columns": SCHEMA.write(model.schema),
        "likelihood": FAMILY.write(model.family),
        "parts": {part: _predictor_record(eta, columns) for part, eta in model.eta.items()},
        "sums": {part: _LEARNED.write(learned) for part, learned in model.learned.items()},
    }


def restored_additive(record: Record) -> AdditiveFit:
    schema, family = SCHEMA.read(record["columns"]), FAMILY.read(record["likelihood"])
    columns = *schema.variables, *schema.index.variables
    learned = {part: _LEARNED.read(sums) for part, sums in record["sums"].items()}
    parts = record["parts"].items()
    etas = {part: _restored_predictor(eta, columns, learned.get(part)) for part, eta in parts}
    return _ADDITIVE.read(record, schema=schema, family=family, eta=etas, learned=learned)


def ace_record(ace: Ace) -> Record:
    return _ACE.write(ace) | {
        "kind": "ace",
        "columns": SCHEMA.write(ace.schema),
        "transform": ace.theta.record(),
        "modes": [_predictor_record(eta, ace.schema.variables) for eta in ace.modes],
    }


def restored_ace(record: Record) -> Ace:
    schema = SCHEMA.read(record["columns"])
    theta = _restored_term([schema.target], record["transform"])
    modes = tuple(_restored_predictor(mode, schema.variables) for mode in record["modes"])
    return _ACE.read(record, schema=schema, theta=theta, modes=modes)


def _predictor_record(eta: LinearPredictor, columns: Sequence[Variable]) -> Record:
    derived = {v for term in eta.design.fixed for v in term.variables} - {*columns}
    groups = eta.groups if isinstance(eta, MixedPredictor) else None
    return _PREDICTOR.write(eta) | {
        "derived_columns": [COLUMN.write(v) for v in sorted(derived, key=lambda v: v.name)],
        "terms": [term.record() for term in eta.design.terms],
        "groups": groups and {"effects": groups.effects, "widening": groups.widening},
    }


def _restored_predictor(
    record: Record, columns: Sequence[Variable], learned: Learned | None = None
) -> LinearPredictor:
    columns = [*columns, *map(COLUMN.read, record["derived_columns"])]
    design = Design(tuple(_restored_term(columns, term) for term in record["terms"]))
    eta = _PREDICTOR.read(record, design=design)
    if design.independent or learned is None:
        return eta
    gram: Any = learned.sums.gram
    groups = record["groups"] and Groups(gram.by_group, **record["groups"])
    return MixedPredictor.around(eta, groups, gram.state)


def _restored_term(columns: Sequence[Variable], record: Record) -> Any:
    kind = known_kind("term", record["kind"], {kind.kind: kind for kind in KINDS})
    by_name = {column.name: column for column in columns}
    variables = tuple(by_name[name] for name in record["columns"])
    common = variables, record["features"], tuple(record["blocks"])
    return kind.restored(record, partial(_restored_term, columns), common)
