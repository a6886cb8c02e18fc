"""How the public interface is observed: once in a release, and then in today's code."""

import csv
import inspect
import json
import numbers
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import polars as pl

import unbend
import unbend.sklearn

ESTIMATORS = (
    "AdditiveRegressor",
    "BayesianRegressor",
    "ACETransformer",
    "MaximalCorrelationSelector",
)


def table(n=240):
    """Effects so plain that any sound fit finds the same terms, and a spread that grows with a."""
    rng = np.random.default_rng(0)
    a, b, hour = rng.uniform(0, 1, (3, n)) * [[1], [1], [24]]
    kind, e = rng.integers(0, 2, n), rng.normal(size=n)
    columns = {"a": a, "b": b, "hour": hour, "kind": np.array(["p", "q"])[kind], "same": 1}
    columns |= {"count": 1 + np.arange(n) % 2, "well": np.arange(n) % 20, "s": 0.1 + b / 10}
    y = np.sin(6 * a) + 3 * b * (1 + kind) + np.sin(hour * np.pi / 12) + 0.04 * np.exp(3 * a) * e
    return pl.DataFrame(columns | {"y": y, "line": 1 + 2 * a + 0.1 * e, "bowl": (a - 0.5) ** 2})


def specimens():
    """One of each thing that a user can hold."""
    rows, features = table(), ["a", "b", "hour", "kind"]
    fit = unbend.fit(
        rows, "y", features=features, interactions=[("b", "kind")], response="identity"
    )
    ace = unbend.ace(rows, "y", features=features, modes=2)
    curve = unbend.fit_curve("a", "line", data=rows, sigma=0.1)
    pair = unbend.maximal_correlation(counts=[[30, 8, 5], [6, 25, 9]], method="power")
    X, y = rows["a", "b"].to_numpy(), rows["line"].to_numpy()
    return {
        "unbend": unbend,
        "unbend.sklearn": unbend.sklearn,
        "fit": fit,
        "fit.response": fit.response,
        "fit.term": fit.terms["a"],
        "fit.term of a pair": fit.terms["b:kind"],
        "fit.term of the spread": fit.spread["a"],
        "fit.distribution": fit.predict_dist(rows),
        "ace": ace,
        "ace.response": ace.response,
        "ace.term": ace.terms["a"],
        "fit_curve": curve,
        "fit_curve.distribution": curve.predict_dist([0.5]),
        "fit_curve.invert": curve.invert([1.5, 2.0]),
        "fit_linear": unbend.fit_linear(rows, "line", features=["a", "kind"]),
        "curve_prior": unbend.curve_prior(2, alpha=1, beta=1),
        "linear_prior": unbend.linear_prior(["a", "b"], alpha=1, beta=1),
        "maximal_correlation": pair,
        "maximal_correlation.history": pair.history,
        "scan": unbend.scan(rows["a", "line", "bowl", "kind"]),
    } | {name: getattr(unbend.sklearn, name)().fit(X, y) for name in ESTIMATORS}


def dictionaries(things):
    """Every dict that Python's interface returns."""
    fit, ace, curve, rows = things["fit"], things["ace"], things["fit_curve"], table()
    return {f"{k}.to_dict()": v.to_dict() for k, v in things.items() if hasattr(v, "to_dict")} | {
        "fit.diagnostics": fit.diagnostics,
        "fit.evaluate()": fit.evaluate(rows),
        "fit.term.table()": fit.terms["a"].table(),
        "ace.response.table()": ace.response.table(),
        "fit_curve.evaluate()": curve.evaluate(rows["a"], rows["line"]),
        "scan.pairs": things["scan"].pairs,
    }


def described(value):
    """A callable's parameters, an exception's built-in base, or else the sort of value it is."""
    if inspect.isclass(value) and issubclass(value, Exception):
        return next(base.__name__ for base in value.__mro__ if base.__module__ == "builtins")
    if inspect.isroutine(value) or inspect.isclass(value):
        return [
            [p.name, p.kind.name, None if p.default is p.empty else repr(p.default)]
            for p in inspect.signature(value).parameters.values()
        ]
    if isinstance(value, np.ndarray):
        return f"{value.ndim}-D array"
    sorts = {bool: "bool", numbers.Real: "number", str: "str", Mapping: "dict", Sequence: "list"}
    return next((name for sort, name in sorts.items() if isinstance(value, sort)), "anything")


def keys_in(value, place="."):
    """The keys of each dict within the value, in order. A list is known by its first item."""
    if isinstance(value, list) and value:
        return keys_in(value[0], f"{place}/0")
    if not isinstance(value, Mapping):
        return {}
    found = {place: list(value)}
    for key, item in value.items():
        found |= keys_in(item, f"{place}/{key}")
    return found


def write_inputs():
    """The files that the recorded commands read, in the current folder."""
    table().write_csv("t.csv")
    Path("counts.csv").write_text("x,u,v,w\np,30,8,5\nq,6,25,9\n")
    Path("readings.csv").write_text("sample,line\nwell,1.5\nwell,1.55\ntap,2.2\ntap,2.1\n")
    Path("log.csv").write_text(
        "Well 7\nx;y;day\n1;2,5;01/02/2024\n2;-999;02/02/2024\n3;6,5;03/02/2024\n4;8,4\n"
        "5;10,6;05/02/2024\nnot data\n6;12,4;06/02/2024\n"
    )


def output_of(command, run):
    """The keys of the JSON that a command prints, and the columns of the rows that it writes."""
    words = shlex.split(command)[1:]
    code, out, err = run(*words)
    assert code == 0, f"{command}\n{err}"
    found = keys_in(json.loads(out)) if "--json" in words else {}
    if "--out" in words:
        out = Path(words[words.index("--out") + 1]).read_text(encoding="utf-8")
    if "--out" in words or not found:
        found["columns"] = next(csv.reader(out.splitlines()))
    return found
