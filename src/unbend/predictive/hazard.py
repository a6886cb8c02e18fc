"""A hazard with a shape of its own, such as a bathtub, or one that falls to 0 for a cured share.

With Weibull's noise, θ(t) / σ is the log of the baseline's cumulative hazard. Bending θ gives
proportional hazards with a flexible baseline (Royston and Parmar 2002).
"""

from typing import Any

import numpy as np
from scipy.special import chdtrc

from unbend.arrays import Floats
from unbend.bases.quantiles import distinct
from unbend.bases.response import BentLog
from unbend.predictive.distribution import Distribution
from unbend.predictive.student import CEILING

_SHARES = np.array([0.03, 0.1, 0.22, 0.36, 0.5, 0.64, 0.78, 0.9, 0.97, 1.0])  # of events, at knots
_FEWEST_EVENTS = 30
_CHANCE = 0.01  # that a right shape fails the test, which costs only a second fit
_ROUGHNESS = 1.5  # the prior sd of the change in log slope at a knot


def bend(y: Floats, ended: Any, repeats: Floats, predicted: Distribution) -> BentLog | None:
    """Return a straight θ with knots to bend at, if the events come at other times than predicted.

    Between two knots, the events expected are the hazard that the rows gather while they last.
    """
    times, mass = distinct(y[ended & (y > 0)], repeats[ended & (y > 0)])
    if mass.sum() < _FEWEST_EVENTS or len(times) < len(_SHARES):
        return None
    knots = np.unique(times[np.searchsorted(np.cumsum(mass) / mass.sum(), _SHARES - 1e-9)])
    ends = np.r_[knots, np.inf]
    gathered = [-repeats @ np.log(predicted.sf(np.minimum(y, end)).clip(1e-300)) for end in ends]
    expected = np.diff(gathered, prepend=0)
    seen = np.diff([repeats @ (ended & (y <= end)) for end in ends], prepend=0)
    if chdtrc(len(knots) - 2, np.sum((seen - expected) ** 2 / (expected + 1))) > _CHANCE:
        return None
    slopes = (1.0,) * len(ends)
    return BentLog(tuple(np.log(knots).tolist()), slopes, CEILING * float(y.max()))


def log_prior(log_slopes: Floats) -> float:
    """Each slope is near the last, or a few rows past the last event would pass for a cure."""
    return float(-np.sum(np.diff(log_slopes) ** 2) / (2 * _ROUGHNESS**2))
