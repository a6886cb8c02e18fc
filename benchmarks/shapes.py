"""Tables of awkward shapes, under a cap of 2 GB: a factor of many levels, and a wide table."""

import resource
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np

import unbend

ROWS = 20_000


def timed(work, *args):
    """The CPU time, and the result."""
    start = time.process_time()
    result = work(*args)
    return time.process_time() - start, result


def factor(levels):
    rng = np.random.default_rng(0)
    x, codes = rng.normal(size=ROWS), rng.permutation(ROWS) % levels
    y = np.sin(x) + rng.normal(size=levels)[codes] + rng.normal(size=ROWS)
    data, times = {"x": x, "level": [f"L{code}" for code in codes], "y": y}, {}
    times["fit"], model = timed(unbend.fit, data, "y")
    times["binary"] = timed(unbend.fit, data | {"y": y > 0}, "y")[0]
    times["ace"] = timed(unbend.ace, data, "y")[0]
    times["predict"] = timed(model.predict_quantiles, data, [0.05, 0.95])[0]
    times["summary"] = timed(str, model)[0]
    times["update"] = timed(model.update, data)[0]
    with tempfile.TemporaryDirectory() as folder:
        times["save"] = timed(model.save, path := Path(folder) / "model.unbend")[0]
        times["load"], size = timed(unbend.load, path)[0], path.stat().st_size
    return ", ".join(f"{k} {each:.2f} s" for k, each in times.items()) + f"; {size / 1e6:.1f} MB"


def wide(seed, rows=50, columns=200):
    """The fit's time, and the share of new rows that its 90% intervals hold."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows + 1000, columns))
    y = 2 * x[:, 0] + x[:, 1] + rng.normal(size=len(x))
    seconds, model = timed(unbend.fit, x[:rows], y[:rows])
    lower, upper = model.predict_quantiles(x[rows:], [0.05, 0.95]).T
    return seconds, np.mean((lower <= y[rows:]) & (y[rows:] <= upper))


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_DATA, (2 * 10**9, 2 * 10**9))
    warnings.simplefilter("ignore", unbend.DataWarning)
    factor(10)  # compiles the kernels
    for count in (50, 2000, 5000):
        print(f"{ROWS:,} rows, {count:,} levels: {factor(count)}", flush=True)
    seconds, held = np.mean([wide(seed) for seed in range(5)], axis=0)
    print(f"50 rows by 200 columns: {seconds:.1f} s, and 90% intervals hold {held:.1%}")
    print(f"Peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.2f} GB")
