"""An interval for each row's true mean, probability or quantile, which has none of its noise.

All the errors that bear on the answer are summed by the delta method, and the sum is read as an
error in η. The interval's ends are the answers there, so they follow the link and its bounds.
"""

from dataclasses import replace

import numpy as np

from unbend.answers.averages import Averaging
from unbend.answers.question import Question
from unbend.arrays import Encoded, Floats
from unbend.driver.predictor import n_rows
from unbend.fitting.additive.model import AdditiveFit
from unbend.solve import student

_ROWS = 1024  # at a time, since each has a deviation for every coefficient


def estimated(model: AdditiveFit, question: Question, level: float, x: Encoded) -> Floats:
    """Return three rows: the estimates, and the ends of their intervals."""
    pieces = ({k: x[k][first : first + _ROWS] for k in x} for first in range(0, n_rows(x), _ROWS))
    return np.hstack([np.zeros((3, 0)), *(_some(model, question, level, some) for some in pieces)])


@np.errstate(all="ignore")
def _some(model: AdditiveFit, asked: Question, level: float, x: Encoded) -> Floats:
    truth, parts = replace(asked, of_truth=True), model.family.parts
    # The quantiles of a count move in jumps, so the error is found from its mean.
    smooth = replace(truth, quantile=None) if _jumps(model) else truth
    averaging, eta = Averaging(smooth, apart=True), model.eta[parts[0]]
    # A level that few groups tell has few degrees of freedom, whichever row is asked about.
    t = student.critical_value(
        level, min([eta.dof, *(e.dof for e in eta.effects if e.term.random)])
    )
    averages, predicted = averaging.each(x), asked.answers(model.predictive(x))[0]
    if asked.classes:
        ends = averaging.band(averages, t)[1:]
        return np.array([predicted, np.minimum(ends[0], predicted), np.maximum(ends[1], predicted)])
    forecasts, errors = truth.forecasts(x), averages.deviations[0]

    def moved(question: Question, shift: Floats | float) -> Floats:
        now = {k: forecasts[k]._replace(mean=forecasts[k].mean + shift) for k in parts}
        return np.asarray(question.at(x, forecasts | now)[0])

    step = 1e-3 * np.sqrt(eta.total_variance)
    slope = (moved(smooth, step) - moved(smooth, -step)) / (2 * step)
    reach = errors[:, 0] + t * np.linalg.norm(errors, axis=1) * np.array([[-1], [1]])
    centre, lower, upper = (
        moved(truth, np.nan_to_num(r / slope, posinf=0, neginf=0)) for r in (0 * slope, *reach)
    )
    remainder = predicted - asked(x)[0] if asked.has_remainder else 0.0
    estimate = predicted if asked.quantile is None else centre + remainder
    lower, upper = np.minimum(lower + remainder, estimate), np.maximum(upper + remainder, estimate)
    return np.array([estimate, lower, upper])


def _jumps(model: AdditiveFit) -> bool:
    return model.family.name != "continuous"
