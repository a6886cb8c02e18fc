"""A numeric column by its ranks: bins of equal count, and smooth functions on them."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import ndtri

from unbend.arrays import Floats

_BINS = 64
_FEW_VALUES = 12
FEWEST_LEVEL_ROWS = 5  # that can stand by themselves


@dataclass(frozen=True)
class Bins:
    """Bin k holds the values from `lows[k]` up to the next. With `discrete`, each has one value."""

    lows: Floats
    middles: Floats
    discrete: bool

    @classmethod
    def of(cls, values: Floats, mass: Floats) -> Self:
        """From the distinct values, rising, and their weights. Ties stay together."""
        if len(values) <= 2 or len(values) <= min(_FEW_VALUES, mass.sum() / FEWEST_LEVEL_ROWS):
            return cls(values, values, True)
        total = np.cumsum(mass)
        cuts = np.searchsorted(total - mass / 2, np.arange(_BINS) * total[-1] / _BINS)
        firsts = np.unique(cuts[cuts < len(values)])
        halfway = (total - mass)[firsts] + np.add.reduceat(mass, firsts) / 2
        return cls(values[firsts], values[np.searchsorted(total[:-1], halfway)], False)


def rank_functions(p: Floats, count: int) -> Floats:
    """Bins by functions, smoothest first, each of mean 0 and variance 1 and all uncorrelated.

    The first is the normal score, which is exact for normal pairs. Then come cos 2πu, cos 3πu and
    so on, where u is the rank.
    """
    density = np.exp(-(ndtri(np.cumsum(p[:-1]).clip(0, 1)) ** 2) / 2)
    score = -np.diff(density, prepend=0, append=0) / p
    # A heavy tie would squeeze the other bins into a corner, where all cosines look alike.
    widths = np.minimum(p, 4 * np.median(p))
    u = (np.cumsum(widths) - widths / 2) / widths.sum()
    raw = np.cos(np.pi * np.outer(u, np.arange(count + 1)))
    raw[:, 1] = score
    root = np.sqrt(p)[:, None]
    axes, triangle = np.linalg.qr(root * raw)
    return np.asarray((axes * np.copysign(1, np.diag(triangle)) / root)[:, 1:])
