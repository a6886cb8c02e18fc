"""How wide the intervals are: the one place that sets it, from the errors on held-out rows."""

import numpy as np

from unbend.arrays import Floats
from unbend.bases.quantiles import distinct
from unbend.predictive.scores import LEVEL
from unbend.solve import student

_ENOUGH_ROWS = 300  # at which a share of 90% is known to within two points
_MOST_OPTIMISM = 0.3


def width(squares: Floats, repeats: Floats, dof: float, heavy: bool) -> tuple[float, float]:
    """Return the factor on the scale, and T's degrees of freedom, that suit these squared errors.

    `dof` is what the fit's own estimate of the noise has.
    """
    variance, tails = student.fitted(squares, repeats) if heavy else (0, np.inf)
    if tails >= dof:
        tails = np.inf
        variance = max(1.0, np.average(squares, weights=repeats) * (1 - 2 / max(dof, 3)))
    # Where the errors are not quite t, enough rows can set the width by what it must hold.
    values, mass = distinct(squares, repeats)
    # Even a few rule out a width that holds two standard errors less than it should.
    shares = LEVEL - np.array([0, 2]) * np.sqrt(LEVEL * (1 - LEVEL) / mass.sum())
    reached = values[np.searchsorted(np.cumsum(mass), shares * mass.sum())]
    holding, least = reached / student.critical_value(LEVEL, min(tails, dof)) ** 2
    share = mass.sum() / (mass.sum() + _ENOUGH_ROWS)
    blend = variance ** (1 - share) * max(holding, 1e-4 * variance) ** share
    return float(np.sqrt(max(blend, least))), tails


def optimism(choices: int, count: float) -> float:
    """How much more new rows will err, when so many things were chosen with these rows in view.

    As in Akaike's rule, each choice takes about one row's variance from the errors.
    """
    return 1 + min(choices / count / 2, _MOST_OPTIMISM)
