"""Rows in groups and in time: how often 90% intervals hold, and a useless column looks real.

python benchmarks/alike.py [groups|time|plain] [TABLES]
"""

import sys
import warnings

import numpy as np
from scipy.signal import lfilter

import unbend


def held(model, rows):
    return model.evaluate(rows, level=0.9)["coverage"]


def grouped(rng, n_groups, size, between=1.0):
    """Of known groups, of new ones; and whether a column of the groups, or of rows, seems real."""
    effects, useless = rng.normal(size=(2, n_groups + 300))

    def table(groups):
        x, other, noise = rng.normal(size=(3, len(groups)))
        y = np.sin(x) + between * effects[groups] + noise
        return {"x": x, "useless": useless[groups], "other": other, "group": groups, "y": y}

    model = unbend.fit(table(np.arange(n_groups * size) % n_groups), "y", groups="group")
    known, new = table(np.arange(600) % n_groups), table(n_groups + np.arange(600) % 300)
    alarms = (model.terms[name].pvalue < 0.05 for name in ("useless", "other"))
    return held(model, known), held(model, new), *alarms


def timed(rng, correlation, n):
    """One step ahead, and over a fifth of the span; and whether a drifting column seems real."""
    noise, useless = lfilter([1], [1, -correlation], rng.normal(size=(2, 3 * n)))[:, n:]
    x = rng.normal(size=2 * n)
    table = {"x": x, "useless": useless, "t": np.arange(2 * n), "y": 2 * np.sin(x) + noise}

    def rows(first, end):
        return {name: column[first:end] for name, column in table.items()}

    model = unbend.fit(rows(0, n), "y", time="t")
    far, alarm, near = (
        held(model, rows(n + n // 5, 2 * n)),
        model.terms["useless"].pvalue < 0.05,
        [],
    )
    for k in range(n, n + 20):
        near.append(held(model, rows(k, k + 1)))
        model.update(rows(k, k + 1))
    return np.mean(near), far, alarm


def plain(rng, n):
    """Independent rows: whether a useless number, or useless levels, seem real; and any warning."""
    x, useless, noise = rng.normal(size=(3, n))
    table = {"x": x, "useless": useless, "level": rng.choice([*"abcd"], n), "y": np.sin(x) + noise}
    model = unbend.fit(table, "y")
    alarms = (model.terms[name].pvalue < 0.05 for name in ("useless", "level"))
    return *alarms, any("Neighbouring" in warning for warning in model.warnings)


CASES = {
    "groups": (grouped, [(5, 100), (10, 50), (10, 5), (30, 10), (30, 10, 0.3), (100, 3), (300, 5)]),
    "time": (timed, [(0.5, 300), (0.8, 300), (0.95, 300), (0.95, 1500)]),
    "plain": (plain, [(30,), (300,)]),
}

if __name__ == "__main__":
    warnings.simplefilter("ignore", unbend.DataWarning)
    for name in sys.argv[1:2] or CASES:
        simulate, cases = CASES[name]
        for case in cases:
            seeds = range(int(sys.argv[2]) if sys.argv[2:] else 200)
            found = [simulate(np.random.default_rng(seed), *case) for seed in seeds]
            print(name, case, *(f"{share:.1%}" for share in np.mean(found, axis=0)), flush=True)
