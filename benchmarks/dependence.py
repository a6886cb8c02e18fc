"""`scan` beside phik, the test's power beside distance correlation, and a very large table."""

import resource
import time
import warnings

import dcor
import numpy as np
import pandas as pd
import phik
from harness import best_time, compare
from scipy.sparse import coo_array
from scipy.stats import pearsonr

import unbend

PATTERNS = {
    "line": lambda x, e, s: x + 1.3 * e,
    "parabola": lambda x, e, s: 4 * (x - 0.5) ** 2 + 1.2 * e,
    "two waves": lambda x, e, s: np.sin(4 * np.pi * x) + 2.2 * e,
    "four waves": lambda x, e, s: np.sin(8 * np.pi * x) + 1.8 * e,
    "circle": lambda x, e, s: s * np.sqrt(1 - (2 * x - 1) ** 2) + 0.6 * e,
    "step": lambda x, e, s: (x > 0.5) + 2.3 * e,
    "fan": lambda x, e, s: (0.7 + x) * e,
    "cross": lambda x, e, s: s * (x - 0.5) + 0.3 * e,
}


def large_table(levels=100_000, pairs=5_000_000):
    """Independent levels are the hardest case: no mode stands out for Lanczos's method."""
    x, y = np.random.default_rng(0).integers(0, levels, (2, pairs))
    for form, given in [
        ("counts", {"counts": coo_array((np.ones(pairs), (x, y)))}),
        ("columns", {"x": x, "y": y, "categorical": True}),
    ]:
        start = time.perf_counter()
        pair = unbend.maximal_correlation(**given)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
        print(
            f"{levels:,} levels a side, as {form}: {time.perf_counter() - start:.1f} s, "
            f"peak {peak:.2f} GB, rho {pair.rho:.6f}, converged {pair.converged}"
        )


def speed(n=100_000, width=30):
    x = np.random.default_rng(0).normal(size=(n, width))
    x[:, 1::3] += x[:, ::3] ** 2
    table = pd.DataFrame(x).add_prefix("x")
    ours = best_time(lambda: unbend.scan(table))[0]
    theirs = min(
        best_time(
            lambda jobs=jobs: phik.phik_matrix(table, interval_cols=list(table), njobs=jobs), 1
        )[0]
        for jobs in (1, -1)
    )
    compare(f"scan of {n:,} x {width}", ours, "phik", theirs)


def power(n=200, repeats=1000):
    rng = np.random.default_rng(0)
    rates = {}
    for name, pattern in PATTERNS.items():
        found, null = [], []
        for _ in range(repeats):
            x = rng.random(n)
            y = pattern(x, rng.normal(size=n), rng.choice([-1, 1], n))
            ours, line = unbend.maximal_correlation(x, y).pvalue, pearsonr(x, y).pvalue
            found.append([ours <= 0.05, dcor.distance_correlation(x, y), line <= 0.05])
            null.append(dcor.distance_correlation(x, rng.permutation(y)))
        found = np.array(found)
        found[:, 1] = found[:, 1] > np.quantile(null, 0.95)
        rates[name] = found.mean(axis=0)
    table = pd.DataFrame(rates, ["unbend", "distance correlation", "Pearson"])
    print(table.assign(mean=table.mean(axis=1)).round(2).to_string())


def level(repeats=2000):
    draws = {
        "numbers": lambda rng, n: rng.normal(size=n),
        "heavy ties": lambda rng, n: np.maximum(rng.normal(size=n), 0.3),
        "sparse tables": lambda rng, n: rng.geometric(0.3, n),
    }
    rng = np.random.default_rng(0)
    for name, draw in draws.items():
        rates = []
        for n in (20, 100, 1000, 10_000):
            pairs = ((draw(rng, n), draw(rng, n)) for _ in range(repeats))
            pvalues = [
                unbend.maximal_correlation(x, y, categorical="tables" in name).pvalue
                for x, y in pairs
                if np.ptp(x) and np.ptp(y)
            ]
            rates.append(f"n = {n}: {np.mean(np.less_equal(pvalues, 0.05)):.3f}")
        print(f"rejected at 5%, {name}:", ", ".join(rates), flush=True)


def coverage(repeats=500):
    rng = np.random.default_rng(0)

    def normal(rho, n):
        x, e = rng.normal(size=(2, n))
        return {"x": x, "y": rho * x + np.sqrt(1 - rho**2) * e}

    def table(rho, n):
        p = rho * np.eye(4) / 4 + (1 - rho) / 16
        return {"counts": rng.multinomial(n, p.ravel()).reshape(4, 4)}

    for draw in (normal, table):
        for n in (200, 2000):
            held = []
            for rho in (0, 0.1, 0.2, 0.3, 0.5, 0.7, 0.9):
                pairs = (unbend.maximal_correlation(**draw(rho, n)) for _ in range(repeats))
                lower, upper = np.transpose([pair.interval() for pair in pairs])
                held.append(np.mean((lower <= rho) & (rho <= upper)))
            print(f"95% intervals held, {draw.__name__}, n = {n}:", np.round(held, 3), flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    large_table()
    speed()
    power()
    level()
    coverage()
