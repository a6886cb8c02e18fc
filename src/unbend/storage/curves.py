"""The record of a curve or a linear model."""

from dataclasses import replace

import numpy as np

from unbend.arrays import Record
from unbend.bases.polynomial import Affine, Polynomial
from unbend.bases.spline import Spline
from unbend.driver.conjugate.posterior import CurvePosterior, Settings
from unbend.driver.conjugate.spline import SplineBasis
from unbend.driver.conjugate.statistics import REPEATS, SAMPLE_ROWS, Basis, Statistics
from unbend.driver.nonlinear import Borrowed, LawPosterior, Profiles, Tangent
from unbend.errors import known_kind
from unbend.fitting.curves.state import CurveState, Kept
from unbend.frames.features import Features
from unbend.laws.coordinates import LawCoordinates
from unbend.laws.fits import Between
from unbend.laws.law import Law
from unbend.moments.factor import Factor
from unbend.storage.columns import ROWS, SCHEMA
from unbend.storage.layout import INLINE, PAIRS, TUPLE, Codec, Layout, optional
from unbend.storage.likelihoods import FAMILY
from unbend.storage.sizes import shaped

_SUMS = "weight", "log_variance", "variance", "unfaded_weight", "rows"  # as in `Factor.sums`
_BASES = {"linear": Affine, "legendre": Polynomial, "spline": SplineBasis}
_PROFILED = "tangled", "interval", "edges", "anchors"
_POSTERIOR = Layout[Record](
    dict,  # the fields that a law's posterior shares with any other
    "mean",
    "edf",
    "log_evidence",
    origin="target_origin",
    root="covariance_root",
    wide_root="coefficients_root",
    coef="raw_coefficients",
    residual="rss",
    alpha="prior_precision",
    variance="noise_variance",
    dof="noise_dof",
    by_degree="log_evidence_by_degree",
)
SETTINGS = Layout(
    Settings,
    alpha="prior.precision",
    mean=("prior.mean", TUPLE),
    choose_degree="prior.choose_degree",
    guarded="prior.guarded",
    sigma="noise.sd",
    relative="noise.relative",
    stated="noise.given_as",
    forgetting=Codec(read=float),
)
FEATURES = Layout(
    Features,
    schema=("columns", SCHEMA),
    sigma="noise.column",
    contrasts=("columns_with_baseline", TUPLE),
    sigma_x="noise.in_x",
)
_STATE = Layout(
    CurveState,
    features=(INLINE, FEATURES),
    settings=(INLINE, SETTINGS),
    n_dropped="rows_dropped",
    notes=("warnings", TUPLE),
    robust="outliers.set_aside",
    n_outliers="outliers.count",
    spread=FAMILY,
    plain="chose_shape",
)
_KEPT = Layout(Kept, family=("likelihood", FAMILY), probabilities=optional(PAIRS))

NUMBERED_ROWS = Codec(lambda rows: ROWS.write(rows) | {"numbers": rows.numbers}, ROWS.read)


def curve_record(state: CurveState) -> Record:
    learned = state.learned
    record = _kept_record(learned) if isinstance(learned, Kept) else _sums_record(learned)
    record["kind"] = "curve" if state.is_curve else "linear"
    record["basis"] = _basis_record(learned.basis)
    record["posterior"] = None if state.why_unsolved else _posterior_record(state.posterior)
    return _STATE.write(state) | record


def restored_curve(record: Record) -> CurveState:
    width = len(FEATURES.read(record).columns)
    basis = _restored_basis(record["basis"], width)
    if "rows" in record:
        state = _STATE.read(record, learned=_restored_kept(record, basis))
    else:
        state = _STATE.read(record, learned=_restored_sums(record, basis, width))
    posterior = record["posterior"]
    return state.with_posterior(_restored_posterior(posterior, width)) if posterior else state


def _sums_record(statistics: Statistics) -> Record:
    return {
        "target_origin": statistics.origin,
        "triangular_factor": statistics.factor.upper,
        "sums": dict(zip(_SUMS, statistics.factor.sums, strict=True)),
        "ranges": statistics.seen[:2, :REPEATS],
        "sample": statistics.sample,
    }


def _restored_sums(record: Record, basis: Basis, width: int) -> Statistics:
    upper = shaped(record["triangular_factor"], basis.size + 1, basis.size + 1)
    sums = np.array([record["sums"][key] for key in _SUMS], float)
    factor = Factor(upper, sums, float(record["forgetting"]))
    seen, size = Statistics.empty(basis, factor.forgetting).seen, min(factor.n_rows, SAMPLE_ROWS)
    seen[:2, :REPEATS] = shaped(record["ranges"], 2, width + 2)
    seen[2 : 2 + size] = shaped(record["sample"], size, width + 4)
    return Statistics(basis, float(record["target_origin"]), factor, seen)


def _kept_record(kept: Kept) -> Record:
    rows = NUMBERED_ROWS.write(kept.rows)
    law = _law_record(kept.law) if isinstance(kept.law, Law) else kept.law
    return _KEPT.write(kept) | {"rows": rows, "law": law, "precision": kept.precision}


def _restored_kept(record: Record, basis: Basis) -> Kept:
    law = _restored_law(record["law"]) if isinstance(record["law"], dict) else record["law"]
    rows = ROWS.read(record["rows"])
    precision = shaped(record["precision"], len(rows))
    return _KEPT.read(record, rows=rows, basis=basis, law=law, precision=precision)


def _law_record(law: Law) -> Record:
    given = {"bounds": list(law.bounds.items()), "start": list(law.start.items())}
    return {"name": law.name, "formula": law.text, "inputs": law.inputs, **given}


def _restored_law(record: Record) -> Law:
    """The formula is parsed and checked again, as if a user had typed it."""
    law = Law.of(record["formula"], record["inputs"], dict(record["start"]), dict(record["bounds"]))
    return replace(law, name=str(record["name"]))


COORDINATES = Layout(LawCoordinates, "units", "logged", law=Codec(_law_record, _restored_law))
_BORROWED = optional(
    Layout(
        Borrowed,
        *("precision", "pull", "is_whole"),
        coordinates=COORDINATES,
        between=optional(Layout(Between, "covariance", "dof")),
    )
)


def _posterior_record(fit: CurvePosterior) -> Record:
    borrowed = getattr(fit, "borrowed", None)
    return _POSTERIOR.write(fit) | {
        **({"borrowed": _BORROWED.write(borrowed)} if borrowed else {}),
        "basis": _basis_record(fit.basis),
        "rivals": [{"chance": chance, **_posterior_record(rival)} for chance, rival in fit.rivals],
        **({key: getattr(fit, key) for key in _PROFILED} if isinstance(fit, LawPosterior) else {}),
    }


def _restored_posterior(record: Record, width: int) -> CurvePosterior:
    values = _POSTERIOR.read(record)
    values["rivals"] = tuple((r["chance"], _restored_posterior(r, width)) for r in record["rivals"])
    if record["basis"]["kind"] == "law":
        law = _restored_law(record["basis"])
        values["basis"] = Tangent(law, shaped(values["coef"], len(law.names)))
        values["borrowed"] = _BORROWED.read(record.get("borrowed"))
        tangled, *limits = (record[key] for key in _PROFILED)
        fit: CurvePosterior = LawPosterior(**values, tangled=tangled, limits=Profiles(*limits))
    else:
        fit = CurvePosterior(**values, basis=_restored_basis(record["basis"], width))
    for column in (fit.mean, fit.coef, fit.root.sum(axis=1), fit.root_of_coef.sum(axis=1)):
        shaped(column, fit.basis.size)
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
        return Affine(shaped(record["centre"], width), bool(record["intercept"]))
    if kind is Polynomial:
        centre, radius = record["centre"], record["half_range"]
        return Polynomial(record["degree"], bool(record["intercept"]), centre, radius)
    spline = Spline(shaped(record["knots"], max(len(record["knots"]), 2)), extends=True)
    blocks = tuple(record["block_sizes"])
    return SplineBasis(spline, shaped(record["features"], spline.size, sum(blocks)), blocks)
