"""Format 1's models from `fit` and `ace`."""

from collections.abc import Callable
from typing import Any

import numpy as np

from unbend.arrays import Record
from unbend.storage.format1.columns import column, columns


def _additive(old: Any) -> Record:
    predictor, spread, sums = old.predictor, old.predictor.spread, old.regression.sums
    parts = {"mean": _predictor(old.regression.surface, old.marks, [])}
    if spread:
        marks = old.marks | {spread.median.name: spread.marks}
        parts["spread"] = _predictor(spread.surface, marks, [column(spread.median)])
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
            "scores": old.checks.scores
            | {"question": "new group" if old.checks.groups else "new row"},
            "coverage": old.checks.held,
            "worst_rows": old.checks.worst,
            "plotted": old.checks.dots,
            "groups": old.checks.groups,
            "rows_checked": old.checks.n_checked,
            "rows_then": old.checks.n_rows,
        },
    }


def _ace(old: Any) -> Record:
    theta, name = old.response, old.schema.target.name
    marks = {name: getattr(theta.basis, "knots", None)}
    slots = {"features": theta.coefficients.T, "blocks": [len(theta.coefficients)]}
    return _common("ace", old) | {
        "transform": _basis(theta.basis, [name], marks, 0) | slots,
        "closest": theta.closest,
        "modes": [_predictor(surface, old.marks, []) for surface in old.surfaces],
        "r2": old.r2_modes,
        "r2_cv": old.r2_cv,
    }


def _common(kind: str, old: Any) -> Record:
    return {
        "kind": kind,
        "columns": columns(old.schema),
        "n_rows": old.n_rows,
        "n_dropped": old.n_dropped,
        "warnings": old.warnings,
        "plotted_rows": {
            "predictors": list(old.glimpse.x.items()),
            "target": old.glimpse.y,
            "weights": None,
        },
    }


def _transform(old: Any) -> Record:
    if old.core.tag == "Power":
        core = {"kind": "power", "power": old.core.power}
    else:
        core = {"kind": "table", "nodes": old.core.nodes, "from": old.core.low, "to": old.core.high}
    ends = {"ends": old.ends, "end_slopes": old.slopes, "closest": old.closest}
    return core | ends | {"positive": old.positive, "stops_at_zero": old.censored}


def _predictor(old: Any, marks: Any, derived: list[Record]) -> Record:
    return {
        "derived_columns": derived,
        "terms": [
            _basis(part.basis, part.columns, marks, part.direction)
            | {"features": part.features, "blocks": part.blocks}
            for part in old.design.components
        ],
        "feature_means": old.centre,
        "coefficients": old.weights,
        "covariance": old.covariance,
        "band_covariances": old.bands,
        "term_variances": old.variances,
        "dispersion": old.noise,
        "dof": old.dof,
        "unit": 1.0,
        **dict.fromkeys(["tests", "groups", "drift"]),
    }


def _basis(old: Any, names: list[str], marks: Any, direction: int) -> Record:
    """A term with no features, which is all that a pair needs of its margins."""
    bare: Record = {"columns": names, "blocks": [], "features": np.zeros((0, 0))}
    if old.tag == "Tensor":
        sides = zip((old.first, old.second), names, strict=True)
        return bare | {"kind": "pair", "margins": [_basis(b, [k], marks, 0) for b, k in sides]}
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


READERS: dict[str, Callable[[Any], Record]] = {"AdditiveModel": _additive, "AceResult": _ace}
