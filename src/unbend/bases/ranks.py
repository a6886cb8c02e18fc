"""A numeric column by its ranks: bins of equal count, and smooth functions on them."""

import numpy as np
from scipy.special import ndtri

from unbend.arrays import Floats

_BINS = 64  # more would see finer patterns, but a pair's table grows with their square


def equal_count_bins(values: Floats, mass: Floats) -> tuple[Floats, Floats]:
    """Return each bin's lowest value and its median, given sorted distinct values and weights."""
    total = np.cumsum(mass)
    cuts = np.searchsorted(total, shares := np.arange(_BINS) * total[-1] / _BINS)
    cuts += total[cuts] - mass[cuts] / 2 < shares  # a value goes where most of its weight is
    firsts = np.unique(cuts[cuts < len(values)])
    halfway = total[firsts] - mass[firsts] + np.add.reduceat(mass, firsts) / 2
    return values[firsts], values[np.searchsorted(total[:-1], halfway)]


def rank_functions(p: Floats, count: int) -> Floats:
    """Return orthonormal functions of mean 0 on the bins, as columns with the smoothest first.

    The first is the normal score, which is exact for normal pairs. Then come cos 2πu, cos 3πu and
    so on, where u is the rank.
    """
    density = np.exp(-(ndtri(np.cumsum(p[:-1]).clip(0, 1)) ** 2) / 2)
    score = -np.diff(density, prepend=0, append=0) / p
    # A heavy tie would squeeze the other bins into a corner, where all cosines look alike.
    widths = np.minimum(p, 4 * np.median(p))  # ordinary ties keep their width
    u = (np.cumsum(widths) - widths / 2) / widths.sum()
    raw = np.cos(np.pi * np.outer(u, np.arange(count + 1)))
    raw[:, 1] = score
    root = np.sqrt(p)[:, None]
    axes, triangle = np.linalg.qr(root * raw)
    return np.asarray((axes * np.copysign(1, np.diag(triangle)) / root)[:, 1:])
