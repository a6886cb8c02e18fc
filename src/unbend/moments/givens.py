"""One more row into a factor, in place, by Givens rotations.

A call from Python costs about a microsecond, which NumPy's checks would multiply by ten. So each
kernel checks its own row, and returns False, with nothing changed, for one that it cannot take.
"""

import numpy as np

from unbend.arrays import Floats
from unbend.moments.compiled import kernel
from unbend.moments.factor import COUNT, LARGEST, LOG_VARIANCE, N_ROWS, STEPS, VARIANCE


@kernel
def add_affine(
    upper: Floats,
    sums: Floats,
    forgetting: float,
    seen: Floats,
    origin: float,
    centre: Floats,
    x: Floats,
    y: float,
    sigma: float,
    far: float,
) -> bool:
    """Add a row of `Affine` features."""
    if len(x) != len(centre):
        return False
    row = np.ones(len(upper))
    shift = len(upper) - 1 - len(x)
    for j in range(len(x)):
        row[shift + j] = x[j] - centre[j]
    row[-1] = y - origin
    return _add(upper, sums, forgetting, seen, row, x, y, sigma, far)


@kernel
def add_polynomial(
    upper: Floats,
    sums: Floats,
    forgetting: float,
    seen: Floats,
    origin: float,
    centre: float,
    radius: float,
    intercept: bool,
    x: float,
    y: float,
    sigma: float,
    far: float,
) -> bool:
    """Add a row of `Polynomial` features, unless x is beyond the range that the basis suits."""
    u = (x - centre) / radius
    no_radius = seen[0, 0] >= seen[1, 0] and x != seen[1, 0]  # all rows so far had one other x
    if no_radius or not abs(u) <= 1 + 1e-9:  # the slack is for rounding
        return False
    row = np.empty(len(upper))
    before, now = 0.0, 1.0 if intercept else x
    for k in range(len(row) - 1):
        row[k] = now
        before, now = now, (now * u * (2 * k + 1) - before * k) / (k + 1)
    row[-1] = y - origin
    return _add(upper, sums, forgetting, seen, row, np.full(1, x), y, sigma, far)


@kernel
def _add(
    upper: Floats,
    sums: Floats,
    forgetting: float,
    seen: Floats,
    row: Floats,
    x: Floats,
    y: float,
    sigma: float,
    far: float,
) -> bool:
    if not sums[N_ROWS] or not 0 < sigma < np.inf:
        return False
    for j in range(len(row)):
        row[j] /= sigma
        if not abs(row[j]) < LARGEST:
            return False
    if far and _is_far(upper, row, sums[COUNT], far):
        return False
    fade = np.sqrt(forgetting)
    for j in range(len(row)):
        pivot = fade * upper[j, j]
        length = np.sqrt(pivot**2 + row[j] ** 2)
        if not 1 / LARGEST < length < LARGEST:
            length = np.hypot(pivot, row[j])
        # Below 1e-300 a float soon loses digits, so there is nothing to rotate.
        cos, sin = (pivot / length, row[j] / length) if length > 1e-300 else (1.0, 0.0)
        upper[j, j] = length
        for k in range(j + 1, len(row)):
            above = fade * upper[j, k]
            upper[j, k], row[k] = cos * above + sin * row[k], cos * row[k] - sin * above
    _remember(seen, int(sums[N_ROWS]), x, y, sigma)
    sums[COUNT] = forgetting * sums[COUNT] + 1
    sums[LOG_VARIANCE] = forgetting * sums[LOG_VARIANCE] + 2 * np.log(sigma)
    sums[VARIANCE] = forgetting * sums[VARIANCE] + sigma**2
    sums[STEPS] += 1
    sums[N_ROWS] += 1
    return True


@kernel
def _is_far(upper: Floats, row: Floats, count: float, far: float) -> bool:
    """Whether least squares on the rows so far misses this one by so many standard errors."""
    left, variance, size = row.copy(), 1.0, len(row) - 1
    for j in range(size):
        if abs(upper[j, j]) > 1e-9 * abs(upper[0, 0]):
            share = left[j] / upper[j, j]
            variance += share**2
            for k in range(j + 1, size + 1):
                left[k] -= share * upper[j, k]
    # With few rows the sums say little, and a row that they know nothing of may be anything.
    if count < size + 5 or variance > far**2:
        return True
    return bool(left[size] ** 2 * (count - size) > far**2 * variance * upper[size, size] ** 2)


@kernel
def _remember(seen: Floats, n_rows: int, x: Floats, y: float, sigma: float) -> None:
    """Widen the ranges in the first two rows of `seen`, and keep a reservoir sample in the rest."""
    golden = (n_rows * 0.6180339887498949) % 1  # evenly spread, and needs no generator
    slot = 2 + (n_rows if n_rows < len(seen) - 2 else int(golden * (n_rows + 1)))
    for j in range(len(x) + 2):
        value = x[j] if j < len(x) else y if j == len(x) else sigma
        seen[0, j], seen[1, j] = min(seen[0, j], value), max(seen[1, j], value)
        if slot < len(seen):
            seen[slot, j] = value
    if slot < len(seen):
        seen[slot, -2], seen[slot, -1] = 1, n_rows  # its repeats, and its number
