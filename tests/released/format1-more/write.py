"""How this folder was written, by unbend 0.1.0 (commit 5f0ecaa).

Run it with that release alone, and never again on existing files: they are the record that later
releases are held to. From tests/, with a checkout of the release at RELEASE:

    PYTHONPATH=RELEASE/src python -m released.format1-more.write

It also stores fuller answers for the files in ../format1. All the rows are simulated.
"""

import json
import warnings
from contextlib import chdir
from pathlib import Path

import numpy as np
import polars as pl
from released.questions import answers, heard, learn
from scipy.sparse import coo_array

import unbend

HERE = Path(__file__).parent
PLAIN = {"interactions": 0, "spread": False, "heavy_tails": False}


def table(n, seed, margin=0.0):
    """Columns of every type, and a target for each case. `margin` keeps rows off the edges."""
    rng = np.random.default_rng(seed)
    a, b, time = rng.uniform(margin, 1 - margin, (3, n)) * [[2], [2], [1]]
    hour, days = 24 * rng.permutation(time), (730 * time).astype(int)
    kind, site, well = rng.integers(0, 3, n), rng.integers(0, 2, n), rng.integers(0, 12, n)
    e, s, lost = rng.normal(size=n), rng.uniform(0.1, 0.4, n), rng.random((2, n)) < 0.15
    eta = np.sin(2 * a) + 0.5 * b + 0.4 * kind
    z = eta + 0.1 * e
    pairs = 2 * (a - 1) * (b - 1) + (b - 1) * (kind - 1) + (kind - 1) * (2 * site - 1)
    kinds = np.array(["p", "q", "r"])[kind]
    frame = pl.DataFrame(
        {
            "a": a,
            "b": b,
            "hour": hour,
            "day": np.datetime64("2023-01-01") + days,
            "kind": kinds,
            "site": np.array(["east", "west"])[site],
            "flag": site == 1,
            "code": 10 * (kind + 1),
            "well": [f"w{k}" for k in well],
            "count": rng.integers(1, 4, n),
            "s": s,
            "gappy": pl.Series(np.where(lost[0], np.nan, a)).fill_nan(None),
            "patchy": [None if gap else str(k) for gap, k in zip(lost[1], kinds, strict=True)],
            "y": eta + 0.2 * e,
            "bend": 1 + a - 0.2 * a**2 + 0.02 * e,
            "uneven": 1 + 2 * a + s * e,
            "daily": np.sin(2 * np.pi * hour / 24) + a + 0.2 * e,
            "trend": 3 * time + 0.4 * np.sin(2 * np.pi * days / 365) + 0.1 * e,
            "clock": (5 * a + 7 * b + 12 + e) % 24,
            "wild": eta + pairs + 0.06 * np.exp(a) * rng.standard_t(3, n),
            "stepped": 5 + z + 2 * np.tanh(3 * (z - 1.2)),
            "zeros": np.maximum(z + np.tanh(3 * (z - 1.2)) + 0.7, 0),
            "signed": np.sinh(2 * (z - 1.2)),
            "squared": (z + 1.2) ** 2,
            "inverse": 1 / (z + 1.6),
            "grown": np.exp(z),
        }
    )
    return frame.with_columns(pl.col(pl.Float64).round(4))


def odd_rows():
    """Rows beyond the data, with gaps, and with a level never met."""
    return table(4, 2, 0.2).with_columns(
        a=pl.Series([-0.4, 2.5, 1.0, 0.5]),
        gappy=pl.Series([None, 2.5, 1.0, None]),
        hour=pl.Series([-3.0, 30.0, 12.0, 24.0]),
        day=pl.Series(["2022-11-01", "2025-03-01", "2024-02-29", "2023-06-01"]),
        kind=pl.Series(["p", "q", "new", "r"]),
        patchy=pl.Series([None, "q", "new", "r"]),
    )


def write_export(rows, name):
    """A file as an instrument writes it: a title, semicolons, decimal commas and -999."""
    text = rows.select(pl.col("gappy").fill_null(-999), "b", "kind", "y").write_csv(separator=";")
    with (HERE / name).open("x") as file:
        file.write("Bench 7\n" + text.replace(".", ","))


def fits(rows):
    def fit(target, features, data=rows, **options):
        return unbend.fit(data, target, features=features.split(), **options)

    simple = PLAIN | {"response": "identity"}
    yield "fit-monotone", fit("y", "a b kind", monotone={"a": -1, "b": 1}, **simple), {}
    yield "fit-periodic", fit("daily", "hour a", periodic={"hour": 24}, linear=["a"], **simple), {}
    yield "fit-dates", fit("trend", "day flag", **simple), {}
    yield "fit-periodic-dates", fit("trend", "day", periodic={"day": 365}, **simple), {}
    yield "fit-missing", fit("y", "gappy patchy", response="identity"), {}
    for name, target in ("positive", "stepped"), ("zeros", "zeros"), ("negative", "signed"):
        model = fit(target, "a b kind", linear=["b"], **PLAIN)
        assert model.response.closest is None
        yield f"fit-flexible-{name}", model, {}
    for name, target in ("sqrt", "squared"), ("reciprocal", "inverse"):
        model = fit(target, "a b kind", linear=["b"], **PLAIN)
        assert model.response.closest == name
        yield f"fit-{name}", model, {}
    yield "fit-log", fit("grown", "a code", categorical=["code"], response="log"), {}
    pairs = [("a", "b"), ("b", "kind"), ("kind", "site")]
    model = fit("wild", "a b kind site", table(500, 3), interactions=pairs, response="identity")
    assert model.spread
    assert model.tail_dof < 10
    yield "fit-pairs-spread-tails", model, {}
    yield "fit-weights-groups", fit("y", "a kind", weights="count", groups="well"), {}
    bare = unbend.fit(rows["a", "b"].to_numpy(), rows["y"].to_numpy(), linear=["x1"], **simple)
    yield "fit-array", bare, {"x": ["a", "b"], "y": "y"}
    export = unbend.open_file("export-training.csv", na=[-999])
    yield "fit-export", unbend.fit(export, "y", exclude=["b"], **simple), {"file": "export.csv"}
    model = fit("y", "gappy patchy", rows.drop_nulls().filter(pl.col("kind") != "r"), **simple)
    model.update(table(60, 4))
    yield "fit-updated", model, {}


def aces(rows):
    def ace(target, features, **options):
        return unbend.ace(rows, target, features=features.split(), **options)

    yield "ace-levels", ace("kind", "wild gappy", modes=2), {}
    shapes = {"monotone": {"a": 1, "daily": 1}, "periodic": {"hour": 24}}
    yield "ace-monotone-periodic", ace("daily", "a hour", **shapes), {}
    yield "ace-periodic-target", ace("clock", "a b", periodic={"clock": 24}), {}
    yield "ace-dates", ace("day", "trend patchy", weights="count"), {}


def linears(rows):
    def curve(name, x, y, **options):
        how = {"x": x} | ({"sigma": "s"} if "sigma" in options else {})
        return name, unbend.fit_curve(x, y, data=rows, **options), how

    def linear(features, **options):
        return unbend.fit_linear(rows, "y", features=features.split(), **options)

    yield curve("curve-forgetting", "a", "bend", forgetting=0.95)
    yield curve("curve-sigma", "a", "uneven", degree=1, sigma="s")
    yield curve("curve-relative-sigma", "a", "uneven", degree=1, sigma="s", relative_sigma=True)
    yield curve("curve-dates", "day", "trend", degree=2)
    yield curve("curve-least-squares", "a", "bend", degree=2, alpha=0, weights="count")
    yield curve("curve-no-intercept", "a", "bend", degree=3, intercept=False, alpha=0.5, beta=25)
    yield curve("curve-spline", "a", "y", basis="spline")
    bare = {"x": "a", "y": "bend"}
    yield "curve-prior", unbend.curve_prior(2, alpha=0.1, beta=100, mean=[1, 0.5, 0]), bare
    model = unbend.curve_prior(2, alpha=0.01, beta=2500, forgetting=0.98)
    for x, y in rows["a", "bend"].iter_rows():
        model.update(x, y)
    yield "curve-row-by-row", model, bare
    yield "linear-levels", linear("a b kind site"), {}
    yield "linear-least-squares", linear("a day code", categorical=["code"], alpha=0), {}
    yield "linear-forgetting", linear("a b", forgetting=0.9), {}
    yield "linear-sigma", linear("a b kind", sigma="s", intercept=False), {"sigma": "s"}
    yield "linear-prior", unbend.linear_prior(["a", "b"], alpha=0.5, beta=4), {"y": "y"}


def pairs(rows):
    rng, measure = np.random.default_rng(5), unbend.maximal_correlation
    x = rng.integers(0, 270, 4000)  # 270² cells are too many to be stored dense
    y = np.where(rng.random(4000) < 0.8, x + rng.integers(0, 30, 4000), rng.permutation(x)) % 270
    yield "pair-sparse", measure(counts=coo_array((np.ones(4000), (x, y))).tocsr()), {}
    counts = [[30, 8, 2, 5], [6, 25, 9, 4], [3, 7, 28, 12]]
    yield "pair-power", measure(counts=counts, method="power", modes=2), {}
    yield "pair-probabilities", measure(counts=np.divide(counts, np.sum(counts))), {}
    yield "pair-dates", measure("day", "trend", data=rows), {}
    yield "pair-steps", measure("code", "patchy", data=rows, method="ace", weights="count"), {}


def record(path, how):
    model = unbend.load(path)
    found = {"how": how, "answers": answers(model, path.parent, how)}
    if hasattr(model, "update"):
        found["updated"] = heard(learn, model, path.parent, how)
    with (HERE / "answers" / f"{path.stem}.json").open("x") as file:
        file.write(json.dumps(found, separators=(",", ":"), allow_nan=False) + "\n")


def main():
    (HERE / "answers").mkdir()  # which refuses if the files exist
    warnings.simplefilter("ignore", unbend.DataWarning)  # each model keeps its own
    rows, usual = table(150, 0), table(12, 1, margin=0.1)
    usual.write_csv(HERE / "rows.csv")
    odd_rows().write_csv(HERE / "odd.csv")
    write_export(rows, "export-training.csv")
    write_export(usual, "export.csv")
    with chdir(HERE):  # so that no model holds the folder's path
        cases = [*fits(rows), *aces(rows), *linears(rows[:40]), *pairs(rows)]
    for name, model, how in cases:
        model.save(HERE / f"{name}.unbend")
        record(HERE / f"{name}.unbend", how)
    for path in sorted(HERE.with_name("format1").glob("*.unbend")):
        curve = hasattr(unbend.load(path), "invert")
        record(path, {"x": "a", "y": "y"} if curve else {})


if __name__ == "__main__":
    main()
