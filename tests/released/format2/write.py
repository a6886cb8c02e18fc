"""How this folder was written, by the release at commit 609a746.

Run it with that release alone, and never again on existing files: they are the record that later
releases are held to. From tests/, with a checkout of the release at RELEASE:

    PYTHONPATH=RELEASE/src python -m released.format2.write

All the rows are simulated.
"""

import json
import warnings
from importlib import import_module
from pathlib import Path

import numpy as np
import polars as pl
from released.questions import answers, heard, learn
from scipy.special import expit

import unbend

HERE = Path(__file__).parent
earlier = import_module("released.format1-more.write")


def table(n, seed, margin=0.0, first_step=0):
    """The columns of format 1's table, and a target for each kind that came after it."""
    rows, rng = earlier.table(n, seed, margin), np.random.default_rng([seed, 2])
    a, b, e = rows["a"].to_numpy(), rows["b"].to_numpy(), rng.normal(size=n)
    well = np.array([int(name[1:]) for name in rows["well"]])
    level, slope = np.random.default_rng(9).normal(size=(2, 12))[:, well]
    eta, trials, years = np.sin(2 * a) + b - 1, rng.integers(5, 30, n), rng.uniform(0.5, 2, n)
    life, faint = np.exp(2 + 0.7 * eta) * rng.weibull(2, n), np.exp(eta + 0.3 * e)
    drift, dose = np.zeros(n), 0.05 * 3 ** (3.5 * a)
    for k in range(1, n):
        drift[k] = 0.9 * drift[k - 1] + 0.3 * e[k]
    signal = 0.1 + 2 * dose / (3 + dose)
    more = {
        "trials": trials,
        "years": years,
        "step": first_step + np.arange(n),
        "dose": dose,
        "yes": np.where(rng.random(n) < expit(2 * eta), "yes", "no"),
        "paired": rng.random(n) < expit(eta + level),
        "hits": rng.binomial(trials, expit(eta + 0.4 * e)),
        "grade": np.digitize(2 * eta + rng.logistic(size=n), [-1, 0.5, 2]),
        "colour": np.array(["red", "green", "blue"])[np.digitize(eta + 0.5 * e, [-0.3, 0.6])],
        "claims": rng.poisson(years * np.exp(eta + 0.5 * e)),
        "cost": (rng.random(n) < expit(eta)) * rng.gamma(3, 50 * np.exp(0.5 * b)),
        "life": np.minimum(life, 12),
        "failed": life < 12,
        "faint": np.maximum(faint, 0.6),
        "unseen": faint < 0.6,
        "grouped": eta + level + 0.7 * slope * b + 0.2 * e,
        "drifting": eta + drift + 0.05 * rng.normal(size=n),
        "panel": eta + level + drift + 0.1 * rng.normal(size=n),
        "tangled": np.sin(3 * a * b * (1 + rows["s"].to_numpy() * 3)) + 0.05 * e,
        "stair": (a > 1) + 0.03 * e,
        "signal": signal * (1 + 0.06 * e),
        "decay": 5 * np.exp(-1.5 * a) + 1 + 0.1 * e,
    }
    return rows.hstack(pl.DataFrame(more)).with_columns(pl.col(pl.Float64).round(4))


def fits(rows):
    def fit(name, target, features="a b kind", data=rows, how=None, **options):
        model = unbend.fit(data, target, features=features.split(), **options)
        return f"v2-{name}", model, {"effect": ["a", 0.5, 1.5]} | (how or {})

    yield fit("continuous", "grown")
    yield fit("flexible", "stepped", monotone={"b": 1}, weights="count")
    yield fit("pairs-spread-tails", "wild", "a b kind site", table(500, 3), response="identity")
    yield fit("knots", "stair", "a gappy day")
    yield fit("binary", "yes")
    yield fit("binary-groups", "paired", groups="well")
    yield fit("binomial", "hits", trials="trials")
    yield fit("ordinal", "grade", family="ordinal", how={"of_class": 2})
    yield fit("categorical", "colour", how={"of_class": "red"})
    yield fit("count", "claims", family="count", exposure="years")
    yield fit("hurdle", "cost", family="hurdle")
    yield fit("lifetime", "life", event="failed")
    yield fit("below-limit", "faint", below_limit="unseen")
    yield fit("groups", "grouped", groups="well")
    yield fit("time", "drifting", time="step")
    yield fit("groups-time", "panel", groups="well", time="step")
    name, model, how = fit("remainder", "tangled", "a b s", table(400, 5), remainder=True)
    assert "remainder" in model.explain(rows).terms
    yield name, model, how
    yield fit("remainder-empty", "y", remainder=True)
    name, model, how = fit("updated", "claims", family="count", groups="well")
    model.update(table(60, 4))
    yield name, model, how


def curves(rows):
    def curve(name, x, y, data=rows, **options):
        how = {"x": x} | ({"sigma": "s"} if "sigma" in options else {})
        return f"v2-{name}", unbend.fit_curve(x, y, data=data, **options), how

    yield curve("polynomial", "a", "bend")
    yield curve("least-squares", "a", "bend", degree=2, alpha=0, weights="count")
    yield curve("forgetting", "a", "bend", degree=2, forgetting=0.95)
    yield curve("spline", "a", "stair", table(150, 0), basis="spline")
    yield curve("polynomial-spread", "a", "signal", degree=4, spread=True)
    yield curve("spline-spread", "a", "signal", basis="spline", spread=True)
    yield curve("law", "a", "decay", law="exponential")
    yield curve("law-spread", "dose", "signal", law="4pl", spread=True)
    yield curve("law-sigma", "a", "uneven", law="c + k*a^p", sigma="s", weights="count")
    yield curve("law-bounds", "a", "decay", law="h*exp(-x/tau) + c", bounds={"c": (1, 1)})
    yield curve("law-tangled", "a", "uneven", law="c + p*q*x")
    yield curve("law-auto", "a", "decay", rows[:15], law="auto")
    yield curve("law-auto-polynomial", "a", "uneven", law="auto")
    prior = unbend.curve_prior(2, alpha=0.1, beta=100, mean=[1, 0.5, 0])
    yield "v2-prior", prior, {"x": "a", "y": "bend"}
    yield "v2-linear", unbend.fit_linear(rows, "y", features=["a", "b", "kind", "site"]), {}


def others(rows):
    yield "v2-ace", unbend.ace(rows, "grown", features=["a", "b", "kind"], modes=2), {}
    yield "v2-pair", unbend.maximal_correlation("a", "y", data=rows), {}


def main():
    (HERE / "answers").mkdir()  # which refuses if the files exist
    warnings.simplefilter("ignore", unbend.DataWarning)  # each model keeps its own
    rows, odd = table(200, 0), earlier.odd_rows()
    table(12, 1, margin=0.1, first_step=200).write_csv(HERE / "rows.csv")
    odd = (
        table(4, 2, margin=0.2, first_step=300).with_columns(*odd).with_columns(well=pl.lit("new"))
    )
    odd.with_columns(a=pl.Series([0.0, 2.5, 1.0, 0.5])).write_csv(HERE / "odd.csv")
    for name, fitted, how in [*fits(rows), *curves(rows[:40]), *others(rows)]:
        fitted.save(path := HERE / f"{name}.unbend")
        model = unbend.load(path)
        record = {"how": how, "answers": answers(model, HERE, how)}
        if hasattr(model, "update"):
            record["updated"] = heard(learn, model, HERE, how)
        with (HERE / "answers" / f"{name}.json").open("x") as file:
            file.write(json.dumps(record, separators=(",", ":"), allow_nan=False) + "\n")


if __name__ == "__main__":
    main()
