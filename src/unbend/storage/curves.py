"""The record of a curve or a linear model."""

from typing import Any

import numpy as np

from unbend.arrays import Floats, Record
from unbend.bases.polynomial import Affine, Polynomial
from unbend.bases.spline import Spline
from unbend.curves.design import Design
from unbend.curves.fit import Fit, Settings
from unbend.curves.regression import Regression
from unbend.curves.spline import SplineBasis
from unbend.curves.statistics import SAMPLE_ROWS, Basis, Statistics
from unbend.errors import known_kind
from unbend.moments.factor import Factor
from unbend.storage.columns import restored_schema, schema_record

_SUMS = "weight", "log_variance", "variance", "unfaded_weight", "rows"  # as in `Factor.sums`
_BASES = {"linear": Affine, "legendre": Polynomial, "spline": SplineBasis}
_PRIOR = "precision", "mean", "choose_degree"
_NOISE = "sd", "relative", "given_as", "column"
_SCALARS = "rss", "edf", "prior_precision", "noise_variance", "noise_dof", "log_evidence"


def regression_record(regression: Regression) -> Record:
    design, settings, statistics = regression.design, regression.settings, regression.statistics
    prior = settings.alpha, settings.mean, settings.choose_degree
    noise = settings.sigma, settings.relative, settings.stated, design.sigma
    return {
        "kind": "curve" if regression.is_curve else "linear",
        "columns": schema_record(design.schema),
        "columns_with_baseline": design.contrasts,
        "rows_dropped": regression.n_dropped,
        "warnings": regression.notes,
        "prior": dict(zip(_PRIOR, prior, strict=True)),
        "noise": dict(zip(_NOISE, noise, strict=True)),
        "forgetting": settings.forgetting,
        "basis": _basis_record(statistics.basis),
        "target_origin": statistics.origin,
        "triangular_factor": statistics.factor.upper,
        "sums": dict(zip(_SUMS, statistics.factor.sums, strict=True)),
        "ranges": statistics.seen[:2],
        "sample": statistics.sample,
        "posterior": None if regression.why_unsolved else _fit_record(regression.fit),
    }


def restored_regression(record: Record) -> Regression:
    alpha, mean, choose_degree = (record["prior"][key] for key in _PRIOR)
    sigma, relative, stated, column = (record["noise"][key] for key in _NOISE)
    forgetting, origin = float(record["forgetting"]), float(record["target_origin"])
    settings = Settings(alpha, (*mean,), sigma, relative, stated, forgetting, choose_degree)
    design = Design(restored_schema(record["columns"]), column, (*record["columns_with_baseline"],))
    width = len(design.features)
    basis = _restored_basis(record["basis"], width)
    upper = _shaped(record["triangular_factor"], basis.size + 1, basis.size + 1)
    factor = Factor(upper, np.array([record["sums"][key] for key in _SUMS], float), forgetting)
    seen, n_kept = Statistics.empty(basis, forgetting).seen, min(factor.n_rows, SAMPLE_ROWS)
    seen[:2] = _shaped(record["ranges"], 2, width + 2)
    seen[2 : 2 + n_kept] = _shaped(record["sample"], n_kept, width + 2)
    statistics = Statistics(basis, origin, factor, seen)
    found = Regression(design, settings, statistics, record["rows_dropped"], (*record["warnings"],))
    posterior = record["posterior"]
    return found.with_fit(_restored_fit(posterior, origin, width)) if posterior else found


def _fit_record(fit: Fit) -> Record:
    scalars = fit.residual, fit.edf, fit.alpha, fit.variance, fit.dof, fit.log_evidence
    return dict(zip(_SCALARS, scalars, strict=True)) | {
        "basis": _basis_record(fit.basis),
        "mean": fit.mean,
        "covariance_root": fit.root,
        "raw_coefficients": fit.coef,
        "log_evidence_by_degree": fit.by_degree,
    }


def _restored_fit(record: Record, origin: float, width: int) -> Fit:
    basis, root = _restored_basis(record["basis"], width), record["covariance_root"]
    mean, coef = (_shaped(record[key], basis.size) for key in ("mean", "raw_coefficients"))
    root, by_degree = _shaped(root, basis.size, root.shape[1]), record["log_evidence_by_degree"]
    scalars = (record[key] for key in _SCALARS)
    return Fit(mean, root, *scalars, basis=basis, origin=origin, coef=coef, by_degree=by_degree)


def _basis_record(basis: Basis) -> Record:
    if isinstance(basis, SplineBasis):
        knots, features = basis.spline.knots, basis.features
        return {"kind": "spline", "knots": knots, "features": features, "block_sizes": basis.blocks}
    linear = {"kind": "linear", "intercept": basis.intercept, "centre": basis.centre}
    if isinstance(basis, Affine):
        return linear
    return linear | {"kind": "legendre", "degree": basis.degree, "half_range": basis.radius}


def _restored_basis(record: Record, width: int) -> Basis:
    kind = known_kind("basis", record["kind"], _BASES)
    if kind is Affine:
        return Affine(_shaped(record["centre"], width), bool(record["intercept"]))
    if kind is Polynomial:
        centre, radius = record["centre"], record["half_range"]
        return Polynomial(record["degree"], bool(record["intercept"]), centre, radius)
    spline = Spline(_shaped(record["knots"], max(len(record["knots"]), 2)), extends=True)
    blocks = tuple(record["block_sizes"])
    return SplineBasis(spline, _shaped(record["features"], spline.size, sum(blocks)), blocks)


def _shaped(array: Any, *shape: int) -> Floats:
    """The kernels do not check their bounds."""
    if np.shape(array) != shape:
        raise ValueError(f"an array has the shape {np.shape(array)}, where {shape} belongs")
    return np.asarray(array, float)
