"""Rows in groups and in time: how often 90% intervals hold, and a useless column looks real.

    python benchmarks/alike.py [STRUCTURE [TABLES [FAMILY ...]]]

A discrete target's interval holds more than its level, so there a row counts by the share of its
probability that lies between the 5% and the 95% points.
"""

import sys
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
from scipy.signal import lfilter
from scipy.special import expit

import unbend

FAMILIES = "continuous", "binary", "count", "hurdle", "ordinal", "categorical", "lifetime"


def drawn(family, eta, rng):
    """Return the columns of a target with this η."""
    n = len(eta)
    match family:
        case "continuous":
            return {"y": eta + rng.normal(size=n)}
        case "binary":
            return {"y": (rng.random(n) < expit(eta)).astype(int)}
        case "count":
            return {"y": rng.poisson(np.exp(1 + eta / 2))}
        case "hurdle":
            return {"y": (rng.random(n) < expit(1 + eta)) * rng.lognormal(eta / 2, 0.5)}
        case "ordinal":
            return {"y": np.digitize(eta + rng.logistic(size=n), [-1, 0, 1.5])}
        case "categorical":
            return {"y": np.argmax(np.outer([1, 0, 0], eta) + rng.gumbel(size=(3, n)), axis=0)}
    life, end = np.exp(eta / 2) * rng.weibull(2, n), rng.uniform(0, 5, n)
    return {"y": np.minimum(life, end), "ended": life <= end, "life": life}


def fitted(family, table, **structure):
    options = {"event": "ended", "exclude": "life"} if family == "lifetime" else {"family": family}
    return unbend.fit(table, "y", **options, **structure)


def held(model, rows):
    y = rows.get("life", rows["y"])
    predicted = model.predict_dist({k: rows[k] for k in rows if k != "ended"})
    if model.classes:
        totals = np.pad(predicted.probabilities.cumsum(axis=1), [(0, 0), (1, 0)])
        below, above = (totals[np.arange(len(y)), y + k] for k in (0, 1))
    else:
        below, above = predicted.cdf(y - 1e-9), predicted.cdf(y) + 1e-12
    return np.mean((above.clip(0.05, 0.95) - below.clip(0.05, 0.95)) / (above - below))


def seems_real(model, name):
    """A hurdle's two parts each have their own test, and the first stands for both."""
    return model.terms[name].pvalue < 0.05


def grouped(family, rng, n_groups, size):
    """Of known groups, of new ones; and whether a column of the groups, or of rows, seems real."""
    effects, useless = rng.normal(size=(2, n_groups + 300))

    def table(groups):
        x, other = rng.normal(size=(2, len(groups)))
        target = drawn(family, np.sin(x) + effects[groups], rng)
        return {"x": x, "useless": useless[groups], "other": other, "group": groups} | target

    model = fitted(family, table(np.arange(n_groups * size) % n_groups), groups="group")
    known, new = table(np.arange(600) % n_groups), table(n_groups + np.arange(600) % 300)
    return (
        held(model, known),
        held(model, new),
        *(seems_real(model, k) for k in ("useless", "other")),
    )


def several(family, rng, groups, n_first, n_second, size):
    """Of known groups, of new ones of the first kind; and whether a column of those seems real."""
    first_effects, useless = rng.normal(size=(2, n_first + 300))
    second_effects = rng.normal(0, 0.7, (n_first + 300, n_second))

    def table(first, second):
        x, parent = rng.normal(size=len(first)), first if "/" in groups else 0
        target = drawn(
            family, np.sin(x) + first_effects[first] + second_effects[parent, second], rng
        )
        return {"x": x, "useless": useless[first], "a": first, "b": second} | target

    cells = np.divmod(np.arange(n_first * n_second * size) // size, n_second)
    model = fitted(family, table(*cells), groups=groups.split(","))
    known, new = table(*cells), table(n_first + np.arange(600) % 300, np.arange(600) % n_second)
    return held(model, known), held(model, new), seems_real(model, "useless")


def series(family, rng, correlation, n):
    """The drift has variance 1, and so has a useless column that drifts like it."""
    shocks = rng.normal(size=(2, 2 * n)) * np.sqrt(1 - correlation**2)
    drift, useless = lfilter([1], [1, -correlation], shocks)[:, n // 2 :]
    x = rng.normal(size=len(drift))
    return {"x": x, "useless": useless, "t": np.arange(len(x))} | drawn(
        family, np.sin(x) + drift, rng
    )


def part(table, first, end):
    return {name: column[first:end] for name, column in table.items()}


def timed(family, rng, correlation, n):
    """One step ahead, and a fifth of the span or more; and whether a drifting column seems real."""
    table, near = series(family, rng, correlation, n), []
    model = fitted(family, part(table, 0, n), time="t")
    far, alarm = held(model, part(table, n + n // 5, None)), seems_real(model, "useless")
    for k in range(n, n + 10):
        near.append(held(model, part(table, k, k + 1)))
        model.update(part(table, k, k + 1))
    return np.mean(near), far, alarm


def unnamed(family, rng, n):
    """Whether a useless column seems real: in order, by a date, in clinics, and shuffled."""
    table = part(series(family, rng, 0.9, n), 0, n)
    day, order = np.datetime64("2024-01-01") + table.pop("t"), rng.permutation(n)
    dated = {name: column[order] for name, column in (table | {"day": day}).items()}
    clinic, x = rng.permutation(n) % 20, rng.normal(size=n)
    clinics = {"x": x, "useless": rng.permutation(20)[clinic] % 2, "clinic": clinic}
    clinics |= drawn(family, np.sin(x) + rng.normal(0, 0.7, 20)[clinic], rng)
    plain = {"x": x, "useless": table["useless"]} | drawn(family, np.sin(x), rng)
    return [seems_real(fitted(family, each), "useless") for each in (table, dated, clinics, plain)]


CASES = {
    "groups": (grouped, [(30, 10), (10, 50), (100, 3)]),
    "nested": (several, [("a/b", 12, 4, 6)]),
    "crossed": (several, [("a,b", 15, 25, 1)]),
    "time": (timed, [(0.9, 300)]),
    "unnamed": (unnamed, [(300,)]),
}


def once(simulate, family, case, seed):
    warnings.simplefilter("ignore", unbend.DataWarning)
    return simulate(family, np.random.default_rng(seed), *case)


if __name__ == "__main__":
    seeds = range(int(sys.argv[2]) if sys.argv[2:] else 100)
    with ProcessPoolExecutor(2) as pool:
        for name in sys.argv[1:2] or CASES:
            simulate, cases = CASES[name]
            for family in sys.argv[3:] or FAMILIES:
                for case in cases if family == "continuous" else cases[:1]:
                    shares = np.mean(
                        [*pool.map(partial(once, simulate, family, case), seeds)], axis=0
                    )
                    print(name, family, case, *(f"{share:.1%}" for share in shares), flush=True)
