"""What a curve says of its law, its spread and its detection limits."""

import numpy as np

from unbend.answers.detection import Limits, is_calibration
from unbend.curves.regression import Regression
from unbend.display.page import Table, figures

_SHOWN = 5  # laws in the ranking


def choice(regression: Regression) -> list[str]:
    if not (regression.kept and (chances := regression.kept.probabilities)):
        return []
    (best, chance), *others = chances.items()
    found = [
        f"The evidence favours the law {best}, with probability {chance:.0%} among those tried."
    ]
    if regression.fit.rivals:
        near = [name for name, own in others if own > chance / 20] or ["other degrees"]
        found.append(
            f"Nearly as good: {', '.join(near)}. Predictions and readings allow for that, but the "
            "coefficients' intervals take the law as right."
        )
    return found


def ranking(regression: Regression) -> list[Table]:
    if not (regression.kept and (chances := regression.kept.probabilities)):
        return []
    best = max(chances.values())
    rows = [
        [name, f"{chance:.1%}", f"{np.log(best / chance):.1f}" if chance else "over 700"]
        for name, chance in [*chances.items()][:_SHOWN]
    ]
    return [Table(["law", "probability", "log evidence behind"], rows, (1, 2))]


def spread(regression: Regression) -> list[str]:
    if not (regression.kept and regression.kept.spread):
        return []
    mean = regression.fit.alone([regression.statistics.sample[:, 0]])[0]
    ends = mean[np.abs(mean).argsort()[[0, -1]]]
    least, most = np.sqrt(regression.noise_variance(ends, 1.0))
    return [
        f"The noise grows with the mean: its standard deviation is {figures(least, 2)} where that "
        f"is {figures(ends[0])}, and {figures(most, 2)} where it is {figures(ends[1])}."
    ]


def limits(regression: Regression) -> list[str]:
    if not is_calibration(regression):
        return []
    found = Limits(regression, 0.95, 1, regression.typical_sigma).solved()
    if np.isnan(found["detection"]):
        return []
    decision, detection, quantitation = (
        figures(x) if x > 0 else "out of reach" for x in found.values()
    )
    return [
        f"As a calibration, with one reading and at 95%, its decision limit is {decision}, its "
        f"detection limit {detection}, and its quantitation limit {quantitation}."
    ]
