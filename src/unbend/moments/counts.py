"""Tables of counts, and the sums behind Pearson's correlation. Both merge by adding."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from unbend.arrays import Floats
from unbend.moments.strips import loops

Codes = NDArray[np.uint32]

LARGEST_DENSE = 2**16  # cells: half a megabyte. Larger tables are kept sparse.


def bin_codes(x: Floats, lows: Floats) -> Codes:
    """Return the last bin whose low end x reaches, or else the first. NaN is one past the last."""
    return np.asarray(loops(len(x)).bin_codes(x, lows))


def cross(x: Codes, y: Codes, shape: tuple[int, int], weights: Floats | None) -> Any:
    """Count each pair of codes. A code one past the last stands for a missing value."""
    height, width = shape
    if height * width <= LARGEST_DENSE:
        cells = np.zeros((height + 1, width + 1))
        loops(len(x)).count(x, y, np.zeros(0) if weights is None else np.array(weights), cells)
        return cells[:-1, :-1].copy()
    from scipy.sparse import csr_array

    both = (x < height) & (y < width)
    repeats = np.ones(np.count_nonzero(both)) if weights is None else weights[both]
    return csr_array((repeats, (x[both].astype(np.int32), y[both].astype(np.int32))), shape=shape)


def pair_sums(columns: Floats, weights: Floats | None) -> Floats:
    """Return the count, weight, Σx, Σx² and Σxy, for each x and y over the rows that have both.

    The input is columns by rows. Each column should lie near 0, so that its squares do not cancel.
    """
    missing = np.isnan(columns)
    gaps = bool(missing.any())
    present = ~missing * 1.0 if gaps else np.ones((1, columns.shape[1]))
    x = np.where(missing, 0, columns) if gaps else columns
    counted, weighted = (present, x) if weights is None else (present * weights, x * weights)
    products, sums = weighted @ x.T, [left @ present.T for left in (present, counted, weighted)]
    squares = (weighted * x) @ present.T if gaps else products.diagonal()[:, None]
    return np.array(np.broadcast_arrays(*sums, squares, products))


@np.errstate(divide="ignore", invalid="ignore")
def pearson(sums: Floats) -> Floats:
    _, weight, x, xx, xy = sums
    spread = np.sqrt(xx - x**2 / weight)
    return np.asarray((xy - x * x.T / weight) / (spread * spread.T)).clip(-1, 1)
