"""Tables of counts, and the sums behind Pearson's correlation. Both merge by adding."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from unbend.arrays import Floats
from unbend.moments.compiled import kernel

Codes = NDArray[np.uint32]

LARGEST_DENSE = 2**16  # cells: half a megabyte. Larger tables are kept sparse.


@kernel
def _count(x: Codes, y: Codes, weights: Floats, cells: Floats) -> None:
    if len(weights):
        for i in range(len(x)):
            cells[x[i], y[i]] += weights[i]
        return
    whole = np.zeros(cells.shape, np.uint32)  # half the size, so it stays in the nearest cache
    for i in range(len(x)):
        whole[x[i], y[i]] += np.uint32(1)
    cells += whole


@kernel
def bin_codes(x: Floats, lows: Floats) -> Codes:
    """The last bin whose low end x reaches, or else the first. NaN goes one past the last."""
    codes = np.zeros(len(x), np.uint32)
    for first in range(0, len(x), 512):  # a run stays in the nearest cache
        run, found = x[first : first + 512], codes[first : first + 512]
        for low in lows[1:]:  # counting vectorises, where a search would not
            for i in range(len(run)):
                found[i] += run[i] >= low
        for i in range(len(run)):
            found[i] = found[i] if run[i] == run[i] else len(lows)
    return codes


def cross(x: Codes, y: Codes, shape: tuple[int, int], weights: Floats | None) -> Any:
    """How often each pair of codes occurs. A code one past the last stands for missing."""
    height, width = shape
    if height * width <= LARGEST_DENSE:
        cells = np.zeros((height + 1, width + 1))
        _count(x, y, np.zeros(0) if weights is None else np.array(weights), cells)
        return cells[:-1, :-1].copy()
    from scipy.sparse import csr_array

    both = (x < height) & (y < width)
    repeats = np.ones(np.count_nonzero(both)) if weights is None else weights[both]
    return csr_array((repeats, (x[both].astype(np.int32), y[both].astype(np.int32))), shape=shape)


def pair_sums(columns: Floats, weights: Floats | None) -> Floats:
    """Rows, weight, Σx, Σx² and Σxy, for each x and y over the rows that have both.

    They come from columns by rows, each near 0 so that its squares do not cancel.
    """
    missing = np.isnan(columns)
    gaps = bool(missing.any())
    present = ~missing * 1.0 if gaps else np.ones((1, columns.shape[1]))
    x = np.where(missing, 0, columns) if gaps else columns
    counted, weighted = (present, x) if weights is None else (present * weights, x * weights)
    sums = [left @ present.T for left in (present, counted, weighted, weighted * x)]
    return np.array(np.broadcast_arrays(*sums, weighted @ x.T))


@np.errstate(divide="ignore", invalid="ignore")
def pearson(sums: Floats) -> Floats:
    _, weight, x, xx, xy = sums
    spread = np.sqrt(xx - x**2 / weight)
    return np.asarray((xy - x * x.T / weight) / (spread * spread.T)).clip(-1, 1)
