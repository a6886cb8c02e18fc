"""What is asked of a saved model, through the public interface alone.

A release's answers are stored, and today's are compared with them. `how` says how rows reach the
model: `file` is a file to pass by its path, `x` the column or columns to pass bare, `y` the
target's column, and `sigma` the column of each row's noise. `effect` is a column and two of its
values, and `of_class` the class to ask about.
"""

import datetime as dt
import warnings
from functools import cache

import numpy as np

import unbend

read_table = cache(unbend.read_table)


def kind_of(model):
    signs = {"rho": "pair", "r2_cv": "ace", "coef_names": "linear", "tail_dof": "fit"}
    return next(kind for name, kind in signs.items() if name in dir(model))


def plain(value):
    """The value in JSON's own types, with twelve digits to a number."""
    match value:
        case dict():
            return {key: plain(item) for key, item in value.items()}
        case np.ndarray() | np.generic():
            return plain(value.tolist())
        case list() | tuple():
            return [plain(item) for item in value]
        case float():
            return float(f"{value:.12g}") if np.isfinite(value) else str(value)
        case dt.date():
            return value.isoformat()
    return value


def heard(question, *args):
    """The answer, and whether a DataWarning came with it. Any other warning is an error."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("error")
        warnings.simplefilter("always", unbend.DataWarning)
        return plain(question(*args)) | {"warns": bool(caught)}


def rows_for(model, path, how):
    """The inputs, the targets and the keyword arguments that give this model a file's rows."""
    if "file" in how:
        return path.with_name(how["file"]), None, {}
    rows = read_table(path)
    x = rows[how["x"]].to_numpy() if "x" in how else rows
    extra = {"sigma": rows[how["sigma"]].to_numpy()} if "sigma" in how else {}
    return x, rows[how.get("y") or model.target].to_numpy(), extra


def answers(model, folder, how):
    """All that a model says of itself, of usual rows, and of odd ones if the folder has some."""
    of_model, of_rows = QUESTIONS[kind_of(model)]
    found = {"to_dict": plain(findings(model)), "model": heard(of_model, model)}
    for name in ("rows",) if "file" in how else ("rows", "odd"):
        if (path := folder / f"{name}.csv").exists() and of_rows:
            found[name] = heard(of_rows, model, *rows_for(model, path, how))
    if "effect" in how:
        found["effects"] = heard(_effects, model, read_table(folder / "rows.csv"), how)
    return found


def learn(model, folder, how):
    """Update the model with the usual rows, and predict them."""
    x, y, extra = rows_for(model, folder / "rows.csv", how)
    model.update(x, y, **extra)
    if has_classes(model):
        return {"n_rows": model.n_rows, "probabilities": model.predict_proba(x)}
    found = model.predict_dist(x, **extra)
    quartiles = model.predict_quantiles(x, [0.25, 0.5, 0.75], **extra)
    return {"n_rows": model.n_rows, "mean": found.mean(), "sd": found.std(), "quartiles": quartiles}


def has_classes(model):
    return bool(getattr(model, "classes", None)) and model.classes != [0, 1]


def findings(model):
    """`to_dict()`, with the number of messages in place of their wording."""
    found = model.to_dict()
    return found | {name: len(found[name]) for name in ("warnings", "remarks")}


def _term(term, **mode):
    table = term.table(7, 0.8, **mode)
    x = [table[name] for name in term.columns]
    band = term.band(x[0] if len(x) == 1 else x, **mode)
    facts = {key: getattr(term, key) for key in ("name", "importance", "closest", "missing")}
    return facts | {"table": table, "values": term(*x, **mode), "band": band}


def _predictions(model, x, y, extra):
    found = model.predict_dist(x, **extra)
    return {
        "predict": model.predict(x),
        "mean": found.mean(),
        "std": found.std(),
        "interval": found.interval(0.9),
        "quantiles": model.predict_quantiles(x, [0.01, 0.5, 0.8], **extra),
        "logpdf": found.logpdf(found.ppf(0.3) if y is None else y),
        "cdf": found.cdf(found.mean() if y is None else y),
        "outside": model.outside(x),
    }


def _effects(model, rows, how):
    which = {"of_class": how.get("of_class")}
    return {
        "effect": model.effect(*how["effect"], **which).to_dict(),
        "profile": model.profile(how["effect"][0], points=4, **which),
        "explain": model.explain(rows, **which).to_dict(),
    }


def _fit(model):
    if model.family != "continuous":
        parts = model.parts.items()
        return {str(k): {name: _term(t) for name, t in part.terms.items()} for k, part in parts}
    return {
        "terms": {name: _term(term) for name, term in model.terms.items()},
        "spread": {name: _term(term) for name, term in model.spread.items()},
        "inverse": model.response.inverse(model.intercept + np.linspace(-0.5, 0.5, 5)),
    }


def _fit_rows(model, x, y, extra):
    if has_classes(model):
        return {"probabilities": model.predict_proba(x), "evaluate": model.evaluate(x, y)}
    found = _predictions(model, x, y, extra)
    if model.family != "continuous":
        return found | {"transform": model.transform(x), "evaluate": model.evaluate(x, y)}
    return found | {
        "transform": model.transform(x),
        "response": model.response(found["quantiles"].ravel()),
        "evaluate": model.evaluate(x, y, level=0.8),
    }


def _ace(model):
    modes = range(len(model.r2_modes))
    return {
        "terms": [{name: _term(t, mode=k) for name, t in model.terms.items()} for k in modes],
        "response": model.response.table(),
    }


def _ace_rows(model, x, y, extra):
    modes = range(len(model.r2_modes))
    return {
        "transform": [model.transform(x, mode=k) for k in modes],
        "response": [model.response(y, mode=k) for k in modes],
    }


def _linear(model):
    names = "coef", "coef_sd", "coef_names", "noise_sd", "dof"
    found = {name: getattr(model, name) for name in names}
    return found | {"coef_interval": model.coef_interval(0.8)}


def _linear_rows(model, x, y, extra):
    found = _predictions(model, x, y, extra) | {
        "std_of_mean": model.predict_dist(x, noise=False).std(),
        "evaluate": model.evaluate(x, y, level=0.8, **extra),
    }
    if getattr(model, "law", None) in (None, "polynomial"):
        found["design_matrix"] = model.design_matrix(x)
    if hasattr(model, "detection_limits") and model.n_rows:
        noise = {name: sigma[0] for name, sigma in extra.items()}
        found["invert"] = findings(model.invert(y[:4], replicates=2, level=0.9, **noise))
    return found


def _pair(model):
    modes, b = range(len(model.spectrum)), model.b_matrix
    return {
        "f": [model.f(model.x_levels[:20], k) for k in modes],
        "g": [model.g(model.y_levels[:20], k) for k in modes],
        "vectors": [model.x_vectors[:20], model.y_vectors[:20]],
        "b_matrix": b @ np.cos(np.arange(b.shape[1])),  # a product, since it may be sparse
        "interval": model.interval(0.8) if model.n_rows else None,
        "history": {"rho": list(model.history), "f": model.history.f, "g": model.history.g},
    }


QUESTIONS = {
    "fit": (_fit, _fit_rows),
    "ace": (_ace, _ace_rows),
    "linear": (_linear, _linear_rows),
    "pair": (_pair, None),
}
