"""The record of a curve or a linear model."""

from dataclasses import replace
from typing import Any

import numpy as np

from unbend.arrays import Floats, Record
from unbend.bases.polynomial import Affine, Polynomial
from unbend.bases.spline import Spline
from unbend.curves.design import Design
from unbend.curves.fit import Fit, Settings
from unbend.curves.law import LawFit
from unbend.curves.regression import Kept, Regression
from unbend.curves.spline import SplineBasis
from unbend.curves.spread import Spread
from unbend.curves.statistics import SAMPLE_ROWS, Basis, Batch, Statistics
from unbend.curves.tangent import Tangent
from unbend.errors import known_kind
from unbend.laws.law import Law
from unbend.moments.factor import Factor
from unbend.storage.columns import restored_schema, schema_record

_SUMS = "weight", "log_variance", "variance", "unfaded_weight", "rows"  # as in `Factor.sums`
_BASES = {"linear": Affine, "legendre": Polynomial, "spline": SplineBasis}
_PRIOR = "precision", "mean", "choose_degree"
_NOISE = "sd", "relative", "given_as", "column"
_SPREAD = "top", "floor", "power", "typical"
_PROFILED = "tangled", "interval", "edges"
_FIELDS = "residual", "edf", "alpha", "variance", "dof", "log_evidence"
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
        "kept": regression.kept and _kept_record(regression.kept),
    }


def _kept_record(kept: Kept) -> Record:
    rows, spread = kept.rows, kept.spread and vars(kept.spread)
    return {
        "rows": {"x": rows.x[0], "y": rows.y, "weights": rows.weights, "sigma": rows.sigma},
        "law": _law_record(kept.law) if isinstance(kept.law, Law) else kept.law,
        "has_spread": kept.has_spread,
        "spread": spread and {key: spread[key] for key in _SPREAD},
        "sigma": kept.sigma,
        "probabilities": kept.probabilities and list(kept.probabilities.items()),
    }


def _restored_kept(record: Record, count: int) -> Kept:
    def column(own: Any) -> Any:
        return _shaped(own, count) if np.ndim(own) else own

    x, y, weights, sigma = (column(record["rows"][key]) for key in ("x", "y", "weights", "sigma"))
    law, spread, chances = record["law"], record["spread"], record["probabilities"]
    return Kept(
        Batch([x], y, weights, sigma),
        _restored_law(law) if isinstance(law, dict) else law,
        record["has_spread"],
        spread and Spread(*(spread[key] for key in _SPREAD)),
        column(record["sigma"]),
        chances and dict(chances),
    )


def _law_record(law: Law) -> Record:
    given = {"bounds": list(law.bounds.items()), "start": list(law.start.items())}
    return {"name": law.name, "formula": law.text, "x": law.x, **given}


def _restored_law(record: Record) -> Law:
    """The formula is parsed and checked again, as if a user had typed it."""
    law = Law.of(record["formula"], record["x"], dict(record["start"]), dict(record["bounds"]))
    return replace(law, name=str(record["name"]))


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
    if kept := record.get("kept"):
        found.kept = _restored_kept(kept, factor.n_rows)
    posterior = record["posterior"]
    return found.with_fit(_restored_fit(posterior, origin, width)) if posterior else found


def _fit_record(fit: Fit) -> Record:
    scalars = (getattr(fit, field) for field in _FIELDS)
    return dict(zip(_SCALARS, scalars, strict=True)) | {
        "basis": _basis_record(fit.basis),
        "mean": fit.mean,
        "covariance_root": fit.root,
        "raw_coefficients": fit.coef,
        "log_evidence_by_degree": fit.by_degree,
        "rivals": [{"chance": chance, **_fit_record(rival)} for chance, rival in fit.rivals],
        **({key: getattr(fit, key) for key in _PROFILED} if isinstance(fit, LawFit) else {}),
    }


def _restored_fit(record: Record, origin: float, width: int) -> Fit:
    coef, root = record["raw_coefficients"], record["covariance_root"]
    basis: Any = record["basis"]
    basis = (
        Tangent(_restored_law(basis), coef)
        if basis["kind"] == "law"
        else _restored_basis(basis, width)
    )
    size = len(basis.law.names) if isinstance(basis, Tangent) else basis.size
    rivals = (
        (own["chance"], _restored_fit(own, origin, width)) for own in record.get("rivals", ())
    )
    own = dict(zip(_FIELDS, (record[key] for key in _SCALARS), strict=True))
    own |= {"mean": _shaped(record["mean"], size), "root": _shaped(root, size, root.shape[1])}
    own |= {"basis": basis, "coef": _shaped(coef, size), "rivals": (*rivals,)}
    own |= {"by_degree": record["log_evidence_by_degree"]}
    if isinstance(basis, Tangent):
        return LawFit(origin=0.0, **own, **{key: record[key] for key in _PROFILED})
    return Fit(origin=origin, **own)


def _basis_record(basis: Basis | Tangent) -> Record:
    if isinstance(basis, Tangent):
        return {"kind": "law", **_law_record(basis.law)}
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
