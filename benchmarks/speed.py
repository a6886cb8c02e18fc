"""Speed on small, wide and timed tables, each as a ratio within one run, and beside a release.

    speed.py [JOB ...] [--against COMMIT] [--no-peers]

A job is a pair of tasks. Its ratio is the first's time over the second's, so lower is better. The
peers that need R or other packages are timed once, and serve both commits.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import warnings
from functools import partial
from pathlib import Path

import ace
import additive
import numpy as np
import pandas as pd
from harness import best_time, checked_out, in_r, wang_murphy
from scipy.optimize import curve_fit

import unbend


def seconds(work, *given, repeats=3, **options):
    return best_time(partial(work, *given, **options), repeats)[0]


def yes_or_no(width):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(1000, width))
    return x, np.sin(1.5 * x[:, 0]) + x[:, 1] > rng.logistic(size=1000)


def binary(width):
    return seconds(unbend.fit, *yes_or_no(width), family="binary", repeats=2)


def megabytes():
    with tempfile.TemporaryDirectory() as folder:
        unbend.fit(*yes_or_no(100), family="binary").save(path := Path(folder) / "m.unbend")
        return path.stat().st_size / 1e6


def classes(count):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(2000, 5))
    y = np.argmax(x @ rng.normal(size=(5, count)) + rng.gumbel(size=(2000, count)), axis=1)
    return seconds(unbend.fit, x, y, family="categorical", repeats=1)


def series(timed):
    (x, _, y), shocks = wang_murphy(1500, 5), np.random.default_rng(1).normal(0, 0.05, 1500)
    drift = np.convolve(shocks, 0.9 ** np.arange(100))[:1500]
    if timed:
        return seconds(unbend.fit, x, y + drift, time=np.arange(1500))
    return seconds(unbend.fit, x, y + np.random.default_rng(2).permutation(drift))


def decay(n):
    x = np.linspace(0, 10, n)
    return x, 5 * np.exp(-0.8 * x) + np.random.default_rng(0).normal(1, 0.05, n)


def of_curve_fit(n):
    def law(x, a, rate, c):
        return a * np.exp(-rate * x) + c

    return seconds(curve_fit, law, *decay(n), [4, 1, 0.8], repeats=200)


def boosting():
    from sklearn.ensemble import HistGradientBoostingRegressor

    x, _, y = wang_murphy(100_000, 100)
    return seconds(HistGradientBoostingRegressor().fit, np.array([*x.values()]).T.copy(), y)


def power():
    table = pd.read_csv(Path(os.environ["UNBEND_DATA"]) / "uci" / "power.csv").to_numpy()
    return table[:, :-1], table[:, -1]


def ngboost():
    """With its default 500 trees, which is quicker than growing them until they stop helping."""
    from ngboost import NGBRegressor

    return seconds(NGBRegressor(verbose=False).fit, *power(), repeats=1)


def bam():
    x, truth, y = wang_murphy(1_000_000)
    return additive.of_bam(x | {"y": y, "truth": truth})[0]


def acepack():
    x, _, z = wang_murphy(1_000_000)
    return in_r(ace.ACEPACK, x | {"y": np.log(z)})[0]


def related():
    x = np.random.default_rng(0).normal(size=(100_000, 30))
    x[:, 1::3] += x[:, ::3] ** 2
    return pd.DataFrame(x).add_prefix("x")


def of_phik():
    import phik

    table = related()
    matrix = partial(phik.phik_matrix, table, interval_cols=[*table])
    return min(seconds(matrix, njobs=jobs, repeats=1) for jobs in (1, -1))


def tall():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(1_000_000, 50))
    return x, x @ rng.normal(size=50) + rng.normal(size=len(x))


def ridge():
    from sklearn.linear_model import BayesianRidge

    return seconds(BayesianRidge().fit, *tall(), repeats=2)


def linear(x, y):
    return unbend.fit_linear(x, y).coef_sd


def plain(*size):
    return seconds(unbend.fit, *wang_murphy(*size)[::2], repeats=2)


# The first of each pair is unbend's. So is the second, unless the job is among `PEERS`.
JOBS = {
    "columns": (partial(binary, 100), partial(binary, 10)),
    "megabytes": (megabytes, lambda: 1.0),
    "wide": (partial(plain, 100_000, 100), boosting),
    "classes": (partial(classes, 50), partial(classes, 5)),
    "time": (partial(series, True), partial(series, False)),
    "law": (
        lambda: seconds(unbend.fit_curve, *decay(20), law="exponential", repeats=20),
        partial(of_curve_fit, 20),
    ),
    "curve": (lambda: seconds(unbend.fit_curve, *decay(100)), partial(of_curve_fit, 100)),
    "auto": (
        lambda: seconds(unbend.fit_curve, *decay(100), law="auto"),
        partial(of_curve_fit, 100),
    ),
    "power": (lambda: seconds(unbend.fit, *power()), ngboost),
    "million": (partial(plain, 1_000_000), bam),
    "ace": (lambda: ace.ours(1_000_000)[0], acepack),
    "scan": (lambda: seconds(unbend.scan, related()), of_phik),
    "linear": (lambda: seconds(linear, *tall()), ridge),
}
PEERS = "wide", "power", "million", "ace", "scan", "linear"


def own_times(name):
    first, second = JOBS[name]
    return first(), None if name in PEERS else second()


def in_release(source, name):
    command, settings = [sys.executable, __file__, name, "--json"], {"PYTHONPATH": source}
    return json.loads(subprocess.check_output(command, env=os.environ | settings))


def show(name, version, first, second):
    ratio = (
        f"over {second:.3g} is {first / second:.3g}, or 1/{second / first:.3g}" if second else ""
    )
    print(f"{name}, {version}: {first:.3g} {ratio}", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    parser = argparse.ArgumentParser()
    parser.add_argument("jobs", nargs="*", default=[*JOBS])
    parser.add_argument("--against")
    parser.add_argument("--no-peers", action="store_true")
    parser.add_argument("--json", action="store_true", help=argparse.SUPPRESS)
    asked = parser.parse_args()
    for job in asked.jobs:
        ours, other = own_times(job)
        if asked.json:
            print(json.dumps([ours, other]))
            continue
        peer = JOBS[job][1]() if job in PEERS and not asked.no_peers else None
        show(job, "now", ours, other or peer)
        if asked.against:
            with checked_out(asked.against) as source:
                ours, other = in_release(source, job)
            show(job, asked.against, ours, other or peer)
