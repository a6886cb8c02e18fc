"""The moments kernel on one core, beside the least that its memory updates can cost.

For each pair of columns, a row adds a 4 by 4 block at a place that the data choose. That is four
loads, four multiply-adds and four stores of four doubles. The limit is a loop that does only
those, at random places in the first-level cache, with no rows to read.
"""

import numba
import numpy as np
from harness import best_time
from threadpoolctl import threadpool_limits

from unbend.bases.spline import Spline
from unbend.moments import strips
from unbend.moments.compiled import fma, load, splat, store

ROWS, COLUMNS, INTERVALS = 2**20, 10, 20
PAIRS = COLUMNS * (COLUMNS + 1) // 2


@numba.njit
def bare_updates(sums, places, repeats):
    step = splat(1.0)
    for _ in range(repeats):
        for at in places:
            for k in range(0, 16, 4):
                store(sums, at + k, fma(step, step, load(sums, at + k)))


@numba.njit
def counted(bins, counts):
    """All that a pass over bytes does for each pair. Its sums are only close to the exact ones."""
    for a in range(len(bins)):
        for b in range(a, len(bins)):
            for i in range(bins.shape[1]):
                counts[bins[a, i], bins[b, i]] += np.float32(1)


def main():
    rng = np.random.default_rng(0)
    spline = Spline(np.linspace(0, 1, INTERVALS + 1))
    inputs = [strips.SplineStrips(spline, column) for column in rng.random((COLUMNS, ROWS))]
    kernel = best_time(lambda: strips.products(inputs, None))[0] / ROWS / PAIRS

    sums = np.zeros(128 * 16 + 8)
    aligned, places = sums[-sums.ctypes.data % 64 // 8 :], 16 * rng.integers(0, 128, 1024)
    limit = best_time(lambda: bare_updates(aligned, places, 50_000))[0] / 50_000 / len(places)

    dense = np.hstack([strips.matrix(spline, basis.x[: 2**15]) for basis in inputs])
    with threadpool_limits(1):
        blas = best_time(lambda: dense.T @ dense)[0] / len(dense) / PAIRS

    bins, counts = rng.integers(0, 256, (COLUMNS, ROWS), np.uint8), np.zeros((256, 256), np.float32)
    counting = best_time(lambda: counted(bins, counts))[0] / ROWS / PAIRS

    print("nanoseconds for one row and one pair of columns:")
    print(f"  kernel, with the splines evaluated  {1e9 * kernel:6.2f}")
    print(f"  bare updates                        {1e9 * limit:6.2f}  {limit / kernel:.0%} of it")
    print(f"  counting a pair of bytes            {1e9 * counting:6.2f}")
    print(f"  BLAS on a ready design matrix       {1e9 * blas:6.2f}  {blas / kernel:.1f}x")


if __name__ == "__main__":
    main()
