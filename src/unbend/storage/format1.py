"""The frozen reader of format 1, which stored the classes of its day, each by its fields.

It turns a file into the record that format 2 would hold, and needs no class of a model for that, so
the code is free to change. Where most keys are as they were, a record is the old fields with the
new keys added: a key that format 2 lacks is never read.
"""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np

from unbend.arrays import Record

_SUMS = "weight", "log_variance", "variance", "unfaded_weight", "rows"


def read(packed: Any, array: Callable[[int], Any]) -> Record:
    old = _unpacked(packed, array)
    readers = {"AdditiveModel": _additive, "AceResult": _ace, "MaximalCorrelation": _correlation}
    return (readers | {"Curve": _regression, "LinearModel": _regression})[old.tag](old)


def with_tests(record: Record) -> Record:
    """Add the p-values, which format 1 lacked, from the sums of a record in today's format."""
    if record["kind"] != "additive":
        return record
    from unbend.driver.penalised.inference import finished
    from unbend.driver.penalised.regression import Regression
    from unbend.storage.additive import restored_additive

    model = restored_additive(record)
    for part, (sums, precision) in model.learned.items():
        design, scale = model.eta[part].design, model.family.scale(part)
        solution = Regression.of(design, sums, scale, precision, None)
        record["parts"][part]["tests"] = finished(solution, model.family.inflation).tests
    return record


def _unpacked(packed: Any, array: Callable[[int], Any]) -> Any:
    """Unpack each object with one key, which is a type that JSON lacks or a class's `tag`."""
    if isinstance(packed, list):
        return [_unpacked(item, array) for item in packed]
    if not isinstance(packed, dict):
        return packed
    ((tag, content),) = packed.items()
    if tag == "array":
        return array(content)
    if tag in (plain := {"float": float, "tuple": list, "dict": dict, "sparse": list}):
        return plain[tag](_unpacked(content, array))
    return SimpleNamespace(tag=tag, **{k: _unpacked(v, array) for k, v in content.items()})


def _column(old: SimpleNamespace) -> Record:
    return vars(old) | {"levels": old.labels, "range": [old.low, old.high]}


def _columns(old: SimpleNamespace) -> Record:
    return {
        **vars(old),
        **vars(old.reading),
        "target": _column(old.target),
        "predictors": [*map(_column, old.variables)],
        "spellings": list(old.reading.spellings.items()),
        "missing_codes": old.reading.na,
        "groups_column": "",
        "groups": None,
        "time": None,
        "cycles": [],
        "observed_by": {},
        "marked_bounds": False,
    }


def _additive(old: SimpleNamespace) -> Record:
    predictor, spread, sums = old.predictor, old.predictor.spread, old.regression.sums
    checks, parts = old.checks, {"mean": _predictor(old.regression.surface, old.marks, [])}
    if spread:
        marks = old.marks | {spread.median.name: spread.marks}
        parts["spread"] = _predictor(spread.surface, marks, [_column(spread.median)])
    return _common("additive", old) | {
        "likelihood": {
            "kind": "continuous",
            "transform": _transform(predictor.response),
            "origin": predictor.origin,
            "highest": predictor.highest,
            "median_column": spread.median.name if spread else "",
            "weight_dof": predictor.tails,
            "spread_limits": spread.limits if spread else [0.0, 0.0],
            "spread_typical": spread.typical if spread else 1.0,
            "width": predictor.width,
            "tail_dof": predictor.dof,
            "monotone_mean": [],
        },
        "reason": "",
        "strangest_row": np.inf if old.n_rows > len(old.glimpse.y) else 0.0,
        "parts": parts,
        "sums": {
            "mean": {
                "count": sums.gram.count,
                "products": sums.gram.matrix,
                "feature_sums": sums.usage.sums,
                "feature_products": sums.usage.squares,
                "precisions": old.regression.precision,
                "group_products": None,
                "filter": None,
            }
        },
        "checks": {
            "scores": checks.scores | {"question": "new group" if checks.groups else "new row"},
            "coverage": checks.held,
            "worst_rows": checks.worst,
            "plotted": checks.dots,
            "groups": checks.groups,
            "rows_checked": checks.n_checked,
            "rows_then": checks.n_rows,
        },
    }


def _ace(old: SimpleNamespace) -> Record:
    theta, name = old.response, old.schema.target.name
    marks = {name: getattr(theta.basis, "knots", None)}
    slots = {"features": theta.coefficients.T, "blocks": [len(theta.coefficients)]}
    return _common("ace", old) | {
        "transform": _term(theta.basis, [name], marks, 0) | slots,
        "closest": theta.closest,
        "modes": [_predictor(surface, old.marks, []) for surface in old.surfaces],
        "r2": old.r2_modes,
    }


def _common(kind: str, old: SimpleNamespace) -> Record:
    rows = {"predictors": list(old.glimpse.x.items()), "target": old.glimpse.y, "weights": None}
    return vars(old) | {"kind": kind, "columns": _columns(old.schema), "plotted_rows": rows}


def _transform(old: SimpleNamespace) -> Record:
    if old.core.tag == "Power":
        core = {"kind": "power", "power": old.core.power}
    else:
        core = {"kind": "table", "nodes": old.core.nodes, "from": old.core.low, "to": old.core.high}
    ends = {"ends": old.ends, "end_slopes": old.slopes, "closest": old.closest}
    return core | ends | {"positive": old.positive, "stops_at_zero": old.censored}


def _predictor(old: SimpleNamespace, marks: Any, derived: list[Record]) -> Record:
    return vars(old) | {
        "derived_columns": derived,
        "terms": [
            _term(part.basis, part.columns, marks, part.direction)
            | {"features": part.features, "blocks": part.blocks}
            for part in old.design.components
        ],
        "feature_means": old.centre,
        "coefficients": old.weights,
        "band_covariances": old.bands,
        "term_variances": old.variances,
        "dispersion": old.noise,
        "unit": 1.0,
        **dict.fromkeys(["tests", "groups", "drift"]),
    }


def _term(old: SimpleNamespace, names: list[str], marks: Any, direction: int) -> Record:
    """Return a term with no features, which is all that a pair needs of its margins."""
    bare: Record = {"columns": names, "blocks": [], "features": np.zeros((0, 0))}
    if old.tag == "Tensor":
        sides = zip((old.first, old.second), names, strict=True)
        return bare | {"kind": "pair", "margins": [_term(b, [k], marks, 0) for b, k in sides]}
    if old.tag == "Levels":
        return bare | {"kind": "levels", "features": np.zeros((old.size, 0))}
    return bare | {
        "kind": "periodic" if old.periodic else "spline",
        "knots": old.knots,
        "quantiles": marks[names[0]],
        "direction": direction,
        "extends": old.extends,
        "gap": old.missing,
    }


def _regression(old: SimpleNamespace) -> Record:
    settings, factor, seen = old.settings, old.record.factor, old.record.seen
    sums = dict(zip(_SUMS, factor.sums.tolist(), strict=True))
    noise = {"sd": settings.sigma, "given_as": settings.stated, "column": old.inputs.sigma}
    return {
        "kind": "curve" if old.tag == "Curve" else "linear",
        "columns": _columns(old.inputs.schema),
        "columns_with_baseline": old.inputs.contrasts,
        "rows_dropped": old.n_dropped,
        "warnings": old.notes,
        "prior": vars(settings) | {"precision": settings.alpha},
        "noise": vars(settings) | noise,
        "forgetting": settings.forgetting,
        "basis": _basis(old.record.basis),
        "target_origin": old.record.origin,
        "triangular_factor": factor.upper,
        "sums": sums,
        "ranges": seen[:2],
        "sample": seen[2 : 2 + int(sums["rows"])],
        "posterior": None if old.solved is None else _posterior(old.solved),
        "kept": None,
    }


def _posterior(old: SimpleNamespace) -> Record:
    return vars(old) | {
        "basis": _basis(old.basis),
        "covariance_root": old.root,
        "raw_coefficients": old.coef,
        "prior_precision": old.alpha,
        "noise_variance": old.variance,
        "noise_dof": old.dof,
        "rss": old.residual,
        "log_evidence_by_degree": old.by_degree,
        "rivals": [],
    }


def _basis(old: SimpleNamespace) -> Record:
    if old.tag == "Smooth":
        knots, features = old.component.basis.knots, old.component.features
        blocks = old.component.blocks
        return {"kind": "spline", "knots": knots, "features": features, "block_sizes": blocks}
    linear = {"kind": "linear", "intercept": old.intercept, "centre": old.centre}
    if old.tag == "Affine":
        return linear
    return linear | {"kind": "legendre", "degree": old.degree, "half_range": old.radius}


def _correlation(old: SimpleNamespace) -> Record:
    counts, history = old.table.counts, old.history
    sparse = isinstance(counts, list)  # values, their columns, each row's start, and the shape
    return vars(old) | {
        "kind": "maximal_correlation",
        "x": _axis(old.table.x, old.scores[0], history.f),
        "y": _axis(old.table.y, old.scores[1], history.g),
        "counts": {"csr": counts[:3]} if sparse else counts,
        "singular_values": old.spectrum,
        "solver": {"method": old.method, "converged": old.converged, "rho_by_step": history.rho},
        "common_levels": old.strength and _common_levels(old.strength),
        "plotted_rows": old.dots,
    }


def _axis(old: SimpleNamespace, scores: Any, by_step: Any) -> Record:
    bins = old.bins and vars(old.bins) | {"edges": old.bins.lows, "medians": old.bins.middles}
    column = _column(old.variable)
    return {"column": column, "bins": bins, "scores": scores, "scores_by_step": by_step}


def _common_levels(old: SimpleNamespace) -> Record:
    return vars(old) | {
        "singular_value": old.r,
        "n_functions": old.sizes,
        "total": old.n,
        "fourth_moments": old.moments,
        "multiplicity": old.rivals,
    }
