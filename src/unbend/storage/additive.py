"""The records of what `fit` and `ace` return."""

from unbend.arrays import Floats, Record
from unbend.errors import known_kind
from unbend.gam.ace import Ace
from unbend.gam.fitting import Gam
from unbend.gam.posterior import FeatureSums
from unbend.gam.regression import Sums
from unbend.gam.validation import Checks
from unbend.likelihoods import FAMILIES
from unbend.moments.gram import Gram
from unbend.storage import terms
from unbend.storage.columns import restored_schema, schema_record


def gam_record(gam: Gam) -> Record:
    checks, columns = gam.checks, gam.schema.variables
    return _common("additive", gam) | {
        "likelihood": {"kind": gam.family.name, **gam.family.record()},
        "reason": gam.reason,
        "parts": {part: terms.predictor_record(eta, columns) for part, eta in gam.eta.items()},
        "sums": {part: _sums_record(own, gam.precision[part]) for part, own in gam.sums.items()},
        "checks": {
            "scores": checks.scores,
            "coverage": checks.held,
            "worst_rows": checks.worst,
            "plotted": checks.dots,
            "groups": checks.groups,
            "rows_checked": checks.n_checked,
            "rows_then": checks.n_rows,
        },
    }


def restored_gam(record: Record) -> Gam:
    schema, likelihood = restored_schema(record["columns"]), record["likelihood"]
    keys = "scores", "coverage", "worst_rows", "plotted", "groups", "rows_checked", "rows_then"
    return Gam(
        schema,
        known_kind("likelihood", likelihood["kind"], FAMILIES).restored(likelihood),
        {k: terms.restored_predictor(own, schema.variables) for k, own in record["parts"].items()},
        {part: _restored_sums(own) for part, own in record["sums"].items()},
        {part: own["precisions"] for part, own in record["sums"].items()},
        Checks(*(record["checks"][key] for key in keys)),
        terms.restored_rows(record["plotted_rows"]),
        *(record[key] for key in ("n_rows", "n_dropped", "warnings", "reason")),
    )


def ace_record(ace: Ace) -> Record:
    modes = [terms.predictor_record(eta, ace.schema.variables) for eta in ace.modes]
    theta = {"transform": ace.theta.record(), "closest": ace.closest}
    return _common("ace", ace) | theta | {"modes": modes, "r2": ace.r2, "r2_cv": ace.r2_cv}


def restored_ace(record: Record) -> Ace:
    schema = restored_schema(record["columns"])
    return Ace(
        schema,
        terms.restored_term([schema.target], record["transform"]),
        record["closest"],
        tuple(terms.restored_predictor(mode, schema.variables) for mode in record["modes"]),
        record["r2"],
        record["r2_cv"],
        terms.restored_rows(record["plotted_rows"]),
        *(record[key] for key in ("n_rows", "n_dropped", "warnings")),
    )


def _common(kind: str, model: Gam | Ace) -> Record:
    rows = {"n_rows": model.n_rows, "n_dropped": model.n_dropped, "warnings": model.warnings}
    shown = terms.rows_record(model.shown)
    return {"kind": kind, "columns": schema_record(model.schema), **rows, "plotted_rows": shown}


def _sums_record(sums: Sums, precision: Floats) -> Record:
    features = {"feature_sums": sums.features.sums, "feature_products": sums.features.squares}
    return {
        "count": sums.gram.count,
        "products": sums.gram.matrix,
        **features,
        "precisions": precision,
    }


def _restored_sums(record: Record) -> Sums:
    features = FeatureSums(record["count"], record["feature_sums"], (*record["feature_products"],))
    return Sums(Gram(record["products"], record["count"]), features)
