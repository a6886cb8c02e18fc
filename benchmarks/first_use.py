"""The README's first fit in a fresh process: with an empty cache of kernels, and then again."""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from timeit import timeit

CARS = Path(__file__).parents[1] / "examples" / "cars.csv"
COMMAND = [sys.executable, "-m", "unbend", "fit", CARS, "--target", "mpg", "--exclude", "name"]

if __name__ == "__main__":
    for _ in range(3):
        with tempfile.TemporaryDirectory() as cache:
            settings = os.environ | {"NUMBA_CACHE_DIR": cache}
            run = partial(subprocess.run, COMMAND, env=settings, capture_output=True, check=True)
            first, second = (timeit(run, number=1) for _ in range(2))
        print(f"first {first:.2f} s, second {second:.2f} s: {first / second:.2f} times as long")
