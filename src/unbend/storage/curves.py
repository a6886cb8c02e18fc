"""The record of a curve or a linear model."""

from dataclasses import replace
from typing import Any

import numpy as np

from unbend.arrays import Floats, Record
from unbend.bases.polynomial import Affine, Polynomial
from unbend.bases.spline import Spline
from unbend.driver.conjugate.posterior import CurvePosterior, Settings
from unbend.driver.conjugate.spline import SplineBasis
from unbend.driver.conjugate.statistics import REPEATS, SAMPLE_ROWS, Basis, Statistics
from unbend.driver.nonlinear import LawPosterior, Tangent
from unbend.errors import known_kind
from unbend.fitting.curves.state import CurveState, Kept
from unbend.frames.features import Features
from unbend.laws.law import Law
from unbend.moments.factor import Factor
from unbend.storage.columns import restored_rows, restored_schema, rows_record, schema_record
from unbend.storage.likelihoods import family_record, restored_family

_SUMS = "weight", "log_variance", "variance", "unfaded_weight", "rows"  # as in `Factor.sums`
_BASES = {"linear": Affine, "legendre": Polynomial, "spline": SplineBasis}
_PRIOR = "precision", "mean", "choose_degree"
_NOISE = "sd", "relative", "given_as", "column"
_PROFILED = "tangled", "interval", "edges"
# The file's key for each field that is stored as it stands.
_POSTERIOR = {
    "origin": "target_origin",
    "mean": "mean",
    "root": "covariance_root",
    "coef": "raw_coefficients",
    "residual": "rss",
    "edf": "edf",
    "alpha": "prior_precision",
    "variance": "noise_variance",
    "dof": "noise_dof",
    "log_evidence": "log_evidence",
    "by_degree": "log_evidence_by_degree",
}


def curve_record(state: CurveState) -> Record:
    features, settings, learned = state.features, state.settings, state.learned
    prior = settings.alpha, settings.mean, settings.choose_degree
    noise = settings.sigma, settings.relative, settings.stated, features.sigma
    return {
        "kind": "curve" if state.is_curve else "linear",
        "columns": schema_record(features.schema),
        "columns_with_baseline": features.contrasts,
        "rows_dropped": state.n_dropped,
        "outliers": {"set_aside": state.robust, "count": state.n_outliers},
        "warnings": state.notes,
        "prior": dict(zip(_PRIOR, prior, strict=True)),
        "noise": dict(zip(_NOISE, noise, strict=True)),
        "forgetting": settings.forgetting,
        "basis": _basis_record(learned.basis),
        "posterior": None if state.why_unsolved else _posterior_record(state.posterior),
    } | (_kept_record(learned) if isinstance(learned, Kept) else _sums_record(learned))


def restored_curve(record: Record) -> CurveState:
    alpha, mean, choose_degree = (record["prior"][key] for key in _PRIOR)
    sigma, relative, stated, column = (record["noise"][key] for key in _NOISE)
    settings = Settings(
        alpha, (*mean,), sigma, relative, stated, float(record["forgetting"]), choose_degree
    )
    features = Features(
        restored_schema(record["columns"]), column, (*record["columns_with_baseline"],)
    )
    basis = _restored_basis(record["basis"], width := len(features.columns))
    learned = (
        _restored_kept(record, basis) if "rows" in record else _restored_sums(record, basis, width)
    )
    outliers = record["outliers"]["set_aside"], record["outliers"]["count"]
    state = CurveState(
        features, settings, learned, record["rows_dropped"], (*record["warnings"],), *outliers
    )
    return (
        state.with_posterior(_restored_posterior(record["posterior"], width))
        if record["posterior"]
        else state
    )


def _sums_record(statistics: Statistics) -> Record:
    return {
        "target_origin": statistics.origin,
        "triangular_factor": statistics.factor.upper,
        "sums": dict(zip(_SUMS, statistics.factor.sums, strict=True)),
        "ranges": statistics.seen[:2, :REPEATS],
        "sample": statistics.sample,
    }


def _restored_sums(record: Record, basis: Basis, width: int) -> Statistics:
    upper = _shaped(record["triangular_factor"], basis.size + 1, basis.size + 1)
    sums = np.array([record["sums"][key] for key in _SUMS], float)
    factor = Factor(upper, sums, float(record["forgetting"]))
    seen, size = Statistics.empty(basis, factor.forgetting).seen, min(factor.n_rows, SAMPLE_ROWS)
    seen[:2, :REPEATS] = _shaped(record["ranges"], 2, width + 2)
    seen[2 : 2 + size] = _shaped(record["sample"], size, width + 4)
    return Statistics(basis, float(record["target_origin"]), factor, seen)


def _kept_record(kept: Kept) -> Record:
    return {
        "rows": rows_record(kept.rows) | {"numbers": kept.rows.numbers},
        "law": _law_record(kept.law) if isinstance(kept.law, Law) else kept.law,
        "likelihood": family_record(kept.family),
        "probabilities": kept.probabilities and list(kept.probabilities.items()),
        "precision": kept.precision,
    }


def _restored_kept(record: Record, basis: Basis) -> Kept:
    law = _restored_law(record["law"]) if isinstance(record["law"], dict) else record["law"]
    family, chances = restored_family(record["likelihood"]), record["probabilities"]
    rows = restored_rows(record["rows"])
    return Kept(
        rows,
        basis,
        law,
        family,
        chances and dict(chances),
        _shaped(record["precision"], len(rows)),
    )


def _law_record(law: Law) -> Record:
    given = {"bounds": list(law.bounds.items()), "start": list(law.start.items())}
    return {"name": law.name, "formula": law.text, "inputs": law.inputs, **given}


def _restored_law(record: Record) -> Law:
    """The formula is parsed and checked again, as if a user had typed it."""
    law = Law.of(record["formula"], record["inputs"], dict(record["start"]), dict(record["bounds"]))
    return replace(law, name=str(record["name"]))


def _posterior_record(fit: CurvePosterior) -> Record:
    return {key: getattr(fit, field) for field, key in _POSTERIOR.items()} | {
        "basis": _basis_record(fit.basis),
        "rivals": [{"chance": chance, **_posterior_record(rival)} for chance, rival in fit.rivals],
        **({key: getattr(fit, key) for key in _PROFILED} if isinstance(fit, LawPosterior) else {}),
    }


def _restored_posterior(record: Record, width: int) -> CurvePosterior:
    values = {field: record[key] for field, key in _POSTERIOR.items()}
    values["rivals"] = tuple((r["chance"], _restored_posterior(r, width)) for r in record["rivals"])
    if record["basis"]["kind"] == "law":
        law = _restored_law(record["basis"])
        values["basis"] = Tangent(law, _shaped(values["coef"], len(law.names)))
        fit: CurvePosterior = LawPosterior(**values, **{key: record[key] for key in _PROFILED})
    else:
        fit = CurvePosterior(**values, basis=_restored_basis(record["basis"], width))
    for column in (fit.mean, fit.coef, fit.root.sum(axis=1)):
        _shaped(column, fit.basis.size)
    return fit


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
