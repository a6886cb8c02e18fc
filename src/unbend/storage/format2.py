"""The frozen migration from format 2 to format 3. It needs no class of a model."""

import numpy as np

from unbend.arrays import Record

_SIGMA = "\0sigma"
_SHAPE = (
    *("log_smooth", "log_rough", "log_rate", "log_nugget", "signal_power", "noise_power"),
    *("logit_local", "log_doubt", "log_dof"),
)


def upgraded(old: Record) -> Record:
    old = old | {"keeps_rows": True}
    if "columns" in old:
        old = old | {"columns": _columns(old["columns"])}
    match old["kind"]:
        case "additive":
            parts = {name: _predictor(part) for name, part in old["parts"].items()}
            family, remainder = _family(old["likelihood"]), _remainder(old["likelihood"])
            if "correction" in family:
                parts["correction"] = _factor(*old["likelihood"]["totals"])
            old = old | {"sums": {name: _sums(sums) for name, sums in old["sums"].items()}}
            return old | {"parts": parts, "likelihood": family, "remainder": remainder}
        case "ace":
            return old | {"modes": [*map(_predictor, old["modes"])]}
        case "curve" | "linear":
            return _curve(old)
    return old


def _columns(old: Record) -> Record:
    """There may now be several groupings, and more is kept of how the table was read."""
    one = {"groups": old["groups"], "path": [old["groups_column"]], "role": "largest"}
    old = old | {"codes_by_column": [], "as_written": [], "percents": [], "first_year": None}
    return old | {"weight_unit": None, "groupings": [one] if old["groups"] else [], "never": []}


def _predictor(old: Record) -> Record:
    """The groups and the drift are now among the terms."""
    terms, groups, drift = [*old["terms"]], old["groups"], old["drift"]
    if groups:
        terms.append(groups.pop("term") | {"averaged": False})
    if drift:
        bare = {"columns": [drift.pop("time")], "features": np.zeros((0, 0)), "blocks": []}
        level = {"slope_variance": 0.0, "slope_rate": 1.0, "latent": 0.0}
        terms.append({"kind": "drift"} | bare | level | drift)
    return old | {"terms": terms, "shrinkage": None, "serial": None}


def _sums(old: Record) -> Record:
    """The state of a drift now has a slope."""

    def sloped(states: Record) -> Record:
        removed = np.pad(states["covariance_removed"], [(0, 0), (0, 3)])
        levels = np.pad(states["levels"], [(0, 0), (0, 1), (0, 0)])
        return states | {"covariance_removed": removed, "levels": levels}

    state = old["filter"]
    return old | {"filter": state and state | {k: sloped(state[k]) for k in ("latest", "earlier")}}


def _factor(actual: float, predicted: float) -> Record:
    """The factor that made the means add up is now a correction with only an intercept."""
    shift, none = np.log(actual / predicted) if actual and predicted else 0.0, np.zeros(0)
    return {
        "terms": [],
        "derived_columns": [],
        "coefficients": np.array([shift]),
        "covariance": np.zeros((1, 1)),
        "band_covariances": [],
        "feature_means": none,
        "term_variances": none,
        "dispersion": 1.0,
        "dof": np.inf,
        "unit": 1.0,
        "tests": None,
        "shrinkage": None,
        "serial": None,
        "groups": None,
    }


def _family(old: Record) -> Record:
    """A family's keys are now the names of its fields."""
    if "totals" in old:
        correction = {"kind": "correction", "multiplies": True, "rescales": True}
        correction["total"] = old["totals"][0]
        old = {key: old[key] for key in old if key != "totals"} | {"correction": correction}
    match old["kind"]:
        case "count":
            return {key: old[key] for key in old if key != "mean"} | {"typical": old["mean"]}
        case "hurdle":
            occurrence = {"kind": "binary"} | old["occurrence"]
            return old | {"occurrence": occurrence, "size": _family(old["size"])}
        case "censored":
            name, power = ("log", 0.0) if old["log"] else ("identity", 1.0)
            link = {"kind": "response", "core": {"kind": "power", "power": power}, "closest": name}
            kept = {key: old[key] for key in old if key not in ("log", "shape")}
            noise = {"kind": "log_gamma", "shape": old["shape"]}
            return kept | {"link": link | {"positive": old["log"]}, "noise": noise}
        case "continuous" | "continuous with remainder":
            noise = {"limits": old["spread_limits"], "typical": old["spread_typical"]}
            return {key: old[key] for key in ("highest", "origin", "width", "tail_dof")} | {
                "kind": "continuous",
                "request": {"kind": "request", "heavy_tails": old["weight_dof"] is not None},
                "median": old["median_column"],
                "link": _response(old["transform"]),
                "noise": {"kind": "noise", "dof": old["weight_dof"] or np.inf} | noise,
                "monotone": old["monotone_mean"],
            }
    return old


def _response(old: Record) -> Record:
    keys = "kind", "power", "knots", "coefficients", "log"
    core: Record = {key: old[key] for key in keys if key in old}
    if old["kind"] == "table":
        core |= {"nodes": old["nodes"], "low": old["from"], "high": old["to"]}
    ends = {"ends": old["ends"], "slopes": old["end_slopes"], "censored": old["stops_at_zero"]}
    kept = {key: old[key] for key in ("closest", "positive")}
    return {"kind": "response", "core": core} | kept | ends


def _remainder(family: Record) -> Record | None:
    """The remainder was part of the family."""
    if family["kind"] != "continuous with remainder":
        return None
    process = family["process"]
    return dict(family["remainder"]) | {
        "coordinates": family["coordinates"],
        "rows": family["rows"] | {"weights": None},
        "process": process and {"scales": process["scales"], "shape": [process[k] for k in _SHAPE]},
    }


def _curve(old: Record) -> Record:
    """A curve now holds either its sums or its rows, and an old one set no outlier aside."""
    new = old | {"outliers": {"set_aside": False, "count": 0}, "spread": None, "chose_shape": False}
    new["prior"] = old["prior"] | {"guarded": False}
    new["noise"] = old["noise"] | {"in_x": None}
    new["posterior"] = old["posterior"] and _posterior(old["posterior"], old["target_origin"])
    if (kept := old["kept"]) is None:
        sample, sums = old["sample"], old["sums"]
        repeats = np.full(len(sample), sums["unfaded_weight"] / (sums["rows"] or 1))
        numbers = np.arange(len(sample)) * sums["rows"] // (len(sample) or 1)
        return new | {"sample": np.column_stack([sample, repeats, numbers])}
    rows, noise, name = kept["rows"], old["noise"], old["columns"]["predictors"][0]["name"]
    columns = [(name, rows["x"]), (_SIGMA, rows["sigma"] + np.zeros(len(rows["x"])))]
    return new | {
        "rows": {"predictors": columns, "target": rows["y"], "weights": rows["weights"]},
        "law": _law(kept["law"]) if isinstance(kept["law"], dict) else kept["law"],
        "probabilities": kept["probabilities"],
        "precision": kept["sigma"] ** -2.0 + np.zeros(len(rows["x"])),
        "likelihood": {
            "kind": "gaussian",
            "sigma": noise["sd"] or (old["sums"]["variance"] / old["sums"]["weight"]) ** 0.5,
            "known": not noise["relative"],
            "learns_spread": kept["has_spread"],
            "spread": kept["spread"] and {"kind": "power_spread"} | kept["spread"],
        },
    }


def _posterior(old: Record, origin: float) -> Record:
    is_law, rivals = old["basis"]["kind"] == "law", [_posterior(r, origin) for r in old["rivals"]]
    basis = _law(old["basis"]) if is_law else old["basis"]
    new = {"target_origin": 0.0 if is_law else origin, "coefficients_root": None, "anchors": None}
    return old | new | {"basis": basis, "rivals": rivals}


def _law(old: Record) -> Record:
    return old | {"inputs": [old["x"]]}
