"""Searches along one number. SciPy's take longer to import than a small fit takes to run."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from unbend.arrays import Floats

Function = Callable[[float], float]


def root(function: Function, a: float, b: float) -> float:
    """Find a zero between ends of opposite sign, by the Illinois method."""
    at_a, at_b = function(a), function(b)
    for _ in range(100):  # a bound on the time: more steps than bisection would need
        step = at_b * (a - b) / (at_b - at_a) if at_b != at_a else 0.0
        if abs(step) < 1e-13 * max(1, abs(b)):  # what is left is close to rounding
            break
        at_new = function(b + step)
        a, at_a = (b, at_b) if at_new * at_b < 0 else (a, at_a / 2)
        b, at_b = b + step, at_new
    return float(b)


def peak(values: ArrayLike, slope: Function, grid: Floats) -> float:
    """Find the maximum: first among the grid's `values`, and then as the root of the slope."""
    best = int(np.argmax(values))
    low, high = grid[max(best - 1, 0)], grid[min(best + 1, len(grid) - 1)]
    return root(slope, low, high) if slope(low) > 0 > slope(high) else float(grid[best])
