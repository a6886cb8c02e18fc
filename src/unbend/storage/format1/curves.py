"""Format 1's curves and linear models."""

from collections.abc import Callable
from typing import Any

from unbend.arrays import Record
from unbend.storage.format1.columns import columns

_SUMS = "weight", "log_variance", "variance", "unfaded_weight", "rows"


def _regression(old: Any) -> Record:
    settings, factor, seen = old.settings, old.record.factor, old.record.seen
    sums = dict(zip(_SUMS, factor.sums.tolist(), strict=True))
    return {
        "kind": "curve" if old.tag == "Curve" else "linear",
        "columns": columns(old.inputs.schema),
        "columns_with_baseline": old.inputs.contrasts,
        "rows_dropped": old.n_dropped,
        "warnings": old.notes,
        "prior": {
            "precision": settings.alpha,
            "mean": settings.mean,
            "choose_degree": settings.choose_degree,
        },
        "noise": {
            "sd": settings.sigma,
            "relative": settings.relative,
            "given_as": settings.stated,
            "column": old.inputs.sigma,
        },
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


def _posterior(old: Any) -> Record:
    return {
        "basis": _basis(old.basis),
        "mean": old.mean,
        "covariance_root": old.root,
        "raw_coefficients": old.coef,
        "prior_precision": old.alpha,
        "noise_variance": old.variance,
        "noise_dof": old.dof,
        "rss": old.residual,
        "edf": old.edf,
        "log_evidence": old.log_evidence,
        "log_evidence_by_degree": old.by_degree,
        "rivals": [],
    }


def _basis(old: Any) -> Record:
    if old.tag == "Smooth":
        return {
            "kind": "spline",
            "knots": old.component.basis.knots,
            "features": old.component.features,
            "block_sizes": old.component.blocks,
        }
    linear = {"kind": "linear", "intercept": old.intercept, "centre": old.centre}
    if old.tag == "Affine":
        return linear
    return linear | {"kind": "legendre", "degree": old.degree, "half_range": old.radius}


READERS: dict[str, Callable[[Any], Record]] = {"Curve": _regression, "LinearModel": _regression}
