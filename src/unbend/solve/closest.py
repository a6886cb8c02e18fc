"""The simple function that a shape is close to, if any."""

import numpy as np

from unbend.arrays import Floats
from unbend.bases.response import POWERS, Power

FUNCTIONS = {
    "identity": "a straight line",
    "log": "log",
    "sqrt": "a square root",
    "square": "a square",
    "reciprocal": "a reciprocal",
}
_CLOSE = 0.02  # the share of a shape's variance that the simple function may miss
_STRAIGHT = 0.002  # within this of a line, other names add nothing


def unexplained(x: Floats, y: Floats) -> float:
    """Return 1 - r². Each side is divided by its range first, so that no square overflows."""
    return 1 - float(np.corrcoef(x / np.ptp(x), y / np.ptp(y))[0, 1]) ** 2


def closest(x: Floats, shape: Floats) -> str | None:
    """Name the g for which a + b g(x) is close to `shape`. x must be spread as the data are."""
    if np.ptp(shape) == 0 or np.ptp(x) == 0:
        return None
    x = x / np.abs(x).max()
    missed = {}
    for name, power in POWERS.items():
        if power in (1, 2) or x.min() > 0 or (power > 0 and x.min() == 0):
            simple = x**2 if power == 2 else Power(power).forward(x)
            if np.ptp(simple) > 0:
                missed[name] = unexplained(simple, shape)
    best = min(missed, key=missed.__getitem__)
    # Another name must halve what a line misses.
    if missed["identity"] < min(max(_STRAIGHT, 2 * missed[best]), _CLOSE):
        return "identity"
    return best if missed[best] < _CLOSE else None


def scale_sentence(target: str, name: str | None) -> str:
    """Say what it means that θ is close to the named function."""
    if name is None:
        return f"The effects add up on a curved scale of {target} that no simple function matches."
    phrases = {"identity": f"{target} itself", "log": f"log({target}): they multiply {target}"}
    scale = phrases.get(name, f"{FUNCTIONS[name]} of {target}")
    return f"The effects add up on a scale close to {scale}."
