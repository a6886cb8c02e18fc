"""What about a target the model cannot do justice to."""

import numpy as np

from unbend.bases.quantiles import distinct
from unbend.display.page import figures
from unbend.models.additive.checks import LEVEL, Checks
from unbend.models.additive.learning import Learner


def cautions(learner: Learner, checks: Checks) -> list[str]:
    rows, name = learner.rows, learner.layout.study.target.name
    values, mass = distinct(rows.y, rows.weights)
    found, shares, n = [], mass / mass.sum(), mass.sum()
    counts = not np.any(values % 1) and values[0] >= 0
    if len(values) == 2:
        return [
            f"The target {name!r} has only two values, and the model takes it for a measurement. "
            "Its means and intervals are not probabilities: use a classifier for those."
        ]
    for end, beside, what in [(0, 1, "floor"), (-1, -2, "cap")]:
        many_zeros = values[end] == 0 and not end and shares[end] >= 0.1
        if mass[end] < 5 or not (many_zeros or shares[end] >= max(0.03, 3 * shares[beside])):
            continue
        tie = f"The target {name!r} is exactly {values[end]:g} in {shares[end]:.0%} of the rows"
        if values[end] == 0 and not end:
            found.append(
                f"{tie}. Intervals stop at 0, but the model cannot tell the chance of a zero, and "
                "its means may run low. For those, model the zeros and the sizes apart."
            )
        else:
            found.append(
                f"{tie}, which looks like a {what}. The model cannot tell how far past it those "
                f"rows would be, and intervals may pass it. Clip them at {values[end]:g}."
            )
    if counts and len(values) <= n / 5 and shares.max() >= 0.2:
        found.append(
            f"The target {name!r} takes a few whole numbers, as counts and ratings do, and the "
            "model is continuous. Its densities are not probabilities. Round intervals outward."
        )
    held, error = checks.scores["coverage"], np.sqrt(LEVEL * (1 - LEVEL) / n)
    if not found and held < LEVEL - 0.03 - 2 * error:
        found.append(
            f"On held-out rows, the {LEVEL:.0%} intervals for {name!r} held only {held:.0%}. "
            "Ask for a higher level, and look at the rows that fit worst."
        )
    (bias, error), mean = checks.bias, float(shares @ values)
    if abs(bias) > max(0.15 * float(shares @ np.abs(values)), 2 * error):
        found.append(
            f"On held-out rows, the predicted means of {name!r} average {figures(mean + bias)}, "
            f"and the actual values {figures(mean)}. Use the quantiles; for totals, fit with "
            "response='identity' and heavy_tails=False."
        )
    return found
