"""What the benchmarks share: timing, the simulated table, and running R."""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np

ROOT = Path(__file__).parents[1]
PLAIN = {"interactions": 0, "spread": False, "heavy_tails": False}


def best_time(work, repeats=5):
    """The least of `repeats` warm timings, and the result."""
    result, times = work(), []
    for _ in range(repeats):
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
    return min(times), result


def wang_murphy(n, columns=10, seed=0):
    """Wang and Murphy (2004), padded with columns of noise: x, the additive truth, and it noisy."""
    rng = np.random.default_rng(seed)
    x = rng.uniform(-1, 1, (columns, n))
    truth = 4 + np.sin(4 * x[0]) + abs(x[1]) + x[2] ** 2 + x[3] ** 3 + x[4]
    return {f"x{j}": column for j, column in enumerate(x)}, truth, truth + 0.1 * rng.normal(size=n)


def in_r(script, columns, **environment):
    """Run R with the columns in the data frame `d`, and return the numbers that it prints."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "columns.bin"
        table = np.array(list(columns.values()))
        table.tofile(path)
        names = ", ".join(f'"{name}"' for name in columns)
        load = (
            f'd <- as.data.frame(matrix(readBin("{path}", "double", {table.size}), '
            f"ncol = {len(table)})); names(d) <- c({names});"
        )
        command = [os.environ.get("RSCRIPT", "Rscript"), "-e", load + " ".join(script.split())]
        printed = subprocess.check_output(command, text=True, env=os.environ | environment)
        return [float(word) for word in printed.split()]


def peak_memory(code):
    """The most gigabytes that a fresh Python holds while it runs the code. It needs Linux."""
    status = "; print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    return int(subprocess.check_output([sys.executable, "-c", code + status]).split()[-1]) / 976_562


@contextmanager
def checked_out(commit):
    """Yield a folder from which to import unbend as it was at a commit of this repository."""
    with tempfile.TemporaryDirectory() as folder:
        archive = subprocess.check_output(["git", "archive", commit, "src"], cwd=ROOT)
        subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
        yield f"{folder}/src"


def compare(task, ours, peer, theirs):
    print(f"{task}: unbend {ours:.3g} s, {peer} {theirs:.3g} s, {theirs / ours:.1f}x", flush=True)
