"""How the time and memory of a plain call grow with ten times the rows, columns, levels and so on.

    growth.py [JOB ...]

Memory is the most that Python and NumPy hold during the call, without the table itself.
"""

import sys
import tracemalloc
import warnings
from functools import partial

import many_curves
import numpy as np
from harness import best_time, wang_murphy
from scipy.signal import lfilter

import unbend


def rows(count):
    return partial(unbend.fit, *wang_murphy(count)[::2])


def columns(count):
    return partial(unbend.fit, *wang_murphy(2000, count)[::2])


def levels(count):
    (x, _, y), rng = wang_murphy(20_000, 5), np.random.default_rng(1)
    x["level"] = codes = rng.integers(0, count, len(y))
    return partial(unbend.fit, x, y + rng.normal(0, 0.3, count)[codes], categorical="level")


def groups(count):
    """Of ten rows each."""
    (x, _, y), rng = wang_murphy(10 * count, 5), np.random.default_rng(1)
    codes = rng.permutation(len(y)) % count
    return partial(unbend.fit, x, y + rng.normal(0, 0.3, count)[codes], groups=codes)


def times(count):
    (x, _, y), shocks = wang_murphy(count, 5), np.random.default_rng(1).normal(0, 0.05, count)
    return partial(unbend.fit, x, y + lfilter([1], [1, -0.9], shocks), time=np.arange(count))


def curves(count):
    data = many_curves.plates(count)[0]
    return lambda: many_curves.fitted(data).table()


JOBS = {
    rows: (1000, 10_000, 100_000, 1_000_000),
    columns: (10, 100, 1000),
    levels: (50, 500, 5000),
    groups: (100, 1000, 10_000),
    times: (1500, 15_000, 150_000),
    curves: (1000, 10_000, 100_000),
}


def cost(work):
    """Return its seconds and its megabytes. Tracing is slow, so each has its own run."""
    seconds = best_time(work, 2)[0]
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return seconds, peak / 1e6


if __name__ == "__main__":
    warnings.simplefilter("ignore", unbend.DataWarning)
    for job, sizes in JOBS.items():
        for size in sizes if job.__name__ in (sys.argv[1:] or [job.__name__]) else ():
            seconds, megabytes = cost(job(size))
            print(f"{size:,} {job.__name__}: {seconds:.2f} s, {megabytes:.0f} MB", flush=True)
