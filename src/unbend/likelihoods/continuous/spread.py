"""The noise: how heavy its tails are, and its spread, which is a second linear predictor."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from unbend.arrays import Floats
from unbend.bases.quantiles import distinct, middle, quantiles
from unbend.driver.coarse import coarse_design
from unbend.driver.irls import Fit, irls
from unbend.driver.likelihood import Likelihood
from unbend.driver.penalised.posterior import LinearPredictor
from unbend.driver.penalised.regression import LEAST_GAIN, Regression
from unbend.driver.predictor import Etas, Working
from unbend.frames.frame import ModelFrame
from unbend.frames.rows import Rows
from unbend.solve import evidence, student

SPREAD = "spread"

_STEPS = 4  # of Fisher's scoring in each round; the next round goes on from there
_WIDEST = 30.0  # sd over the median sd. With more, the fit gives up on its hardest rows
_FEWEST_ROWS = 30  # fewer cannot tell even a doubled sd from chance


@dataclass(frozen=True)
class Noise(Likelihood):
    """Errors are √(variance · ratio) T, where log(ratio) / 2 is a sum of terms.

    To the driver it is the likelihood of rows whose target is the squared error.
    """

    variance: float = 1.0
    dof: float = np.inf
    limits: tuple[float, float] = (0.0, 0.0)  # as far as the sum went on the training rows
    typical: float = 1.0  # the mean of exp(2 · sum) there

    @classmethod
    def of(cls, errors: Rows, log_sd: Floats, heavy: bool) -> Self:
        typical = errors.mean(ratios := np.exp(2 * log_sd))
        squares, limits = errors.y * typical / ratios, (float(log_sd.min()), float(log_sd.max()))
        if heavy:
            return cls(*student.fitted(squares, errors.repeats), limits, typical)
        return cls(max(errors.mean(squares), 1e-200), np.inf, limits, typical)

    def ratio(self, log_sd: Floats) -> Floats:
        """The noise's variance in each row, as a multiple of the typical."""
        return np.asarray(np.exp(2 * log_sd.clip(*self.limits)) / self.typical)

    def working(self, part: str, rows: Rows, eta: Etas) -> Working:
        """Fisher's scoring under Student's t, whose score is bounded, so no one row decides."""
        ratio, dof = self.ratio(eta[part](rows.x)), min(self.dof, 30)
        t2 = rows.y / (self.variance * ratio)
        score = (student.weights(t2, dof) * t2 - 1) * (dof + 3) / (2 * dof)
        return Working(rows, np.log(ratio) / 2 + score)


def with_spread(
    frame: ModelFrame,
    errors: Rows,
    heavy: bool,
    even: Noise,
    last: Fit[Noise, Regression],
    rivals: list[str],
) -> Fit[Noise, Regression] | None:
    """Return the noise with a spread in the columns of `errors`, if the evidence supports one.

    It follows at most one of the `rivals`.
    """
    if frame.survey.mass < _FEWEST_ROWS:
        return None
    # Errors far below the rest are exact ties, which would draw the spread down without end.
    errors = replace(errors, y=errors.y + 0.01 * even.variance)
    flat = {SPREAD: LinearPredictor.constant(0.0)}
    design = coarse_design(frame, even.working(SPREAD, errors, flat), rivals)
    fit: Fit[Noise, Regression] = Fit(even, flat)
    if not design.terms:
        return None
    if SPREAD in last.eta:
        log_sd = last.eta[SPREAD](errors.x).clip(*last.likelihood.limits)
        fit = Fit(Noise.of(errors, log_sd, heavy), last.eta)
    for step in range(_STEPS):
        solution = irls(errors, fit, {SPREAD: design}, steps=1).solutions[SPREAD]
        if not _is_real(solution):
            return None
        if step == 1:
            worth = {term: solution.worth(term) for term in design.terms}
            least = min(max(1.0, LEAST_GAIN * solution.sums.gram.count / 4), max(worth.values()))
            solution = solution.without(term for term in worth if worth[term] < least)
            design = solution.design
        ends = middle(solution.fitted, errors.weights) + np.log([1 / _WIDEST, _WIDEST])
        log_sd = solution.fitted.clip(*ends)
        fit = Fit(Noise.of(errors, log_sd, heavy), {}).having({SPREAD: solution})
    capped = log_sd.clip(max=_cap(errors, log_sd, fit.likelihood))
    return replace(fit, likelihood=Noise.of(errors, capped, heavy))


def _cap(errors: Rows, log_sd: Floats, noise: Noise) -> float:
    """Return a cap on log sd. Two causes of noise multiply in the sum, though they may only add."""

    def likelihood(cap: float) -> float:
        cut = (log_sd - cap).clip(0)
        t2 = errors.y * np.exp(2 * cut) / (noise.variance * noise.ratio(log_sd))
        return float(errors.repeats @ (student.logpdf(t2, noise.dof) + cut) - 2 * cut.any())

    caps = quantiles(*distinct(log_sd, errors.repeats), 50)[-5:]  # in the top tenth
    return float(max([log_sd.max(), *caps], key=likelihood))


def _is_real(solution: Regression) -> bool:
    """Whether it beats an even spread by more than chance would, which gains with each term."""
    data, chance = solution.tuned.ridge.data, 4 + len(solution.design.terms) / 4
    flat = evidence.one_response(data.yy.clip(1e-200), data.count - 1)[1]
    return bool(solution.tuned.log_evidence - flat > max(chance, LEAST_GAIN * data.count))
