"""The first fit, with knots added wherever a column's residuals show a step or a peak."""

from collections.abc import Callable
from dataclasses import replace

from unbend.driver.family import Family
from unbend.driver.irls import Fit
from unbend.driver.penalised.regression import Regression
from unbend.likelihoods.glm import LARGEST_EFFECT
from unbend.terms.design import Design
from unbend.terms.knots import MOST_DETAILS, Residuals, Smooth, refined
from unbend.terms.spline import SplineTerm

_ROUNDS = 3  # a tall feature hides smaller ones, and bends θ, until it is fitted


def with_knots(
    start: Callable[[Design], Fit[Family, Regression]], fit: Fit[Family, Regression]
) -> Fit[Family, Regression]:
    """The family starts afresh on each finer design, so that its θ owes nothing to the misfit."""
    design = fit.eta[fit.likelihood.parts[0]].design
    most = design.n_features + MOST_DETAILS
    for _ in range(_ROUNDS):
        finer = design
        for part in fit.likelihood.parts:
            finer = _refined(finer, fit.solutions[part], most, len(fit.likelihood.parts))
        if finer is design:
            break
        design, fit = finer, start(finer)
    return fit


def residuals_of(solution: Regression) -> Residuals:
    working, scale = solution.sample, solution.scale
    exactness = float(scale.dispersion is not None), scale.largest_effect / LARGEST_EFFECT
    left = working.z - solution.fitted
    return Residuals(working.z, left, working.rows.repeats, working.precision, *exactness)


def _refined(design: Design, solution: Regression, most: int, n_parts: int) -> Design:
    """Columns take turns, the most suspect first, so that two alike do not both take one step."""
    rows, residuals = solution.sample.rows, residuals_of(solution)
    terms = enumerate(design.terms)
    splines = {j: t for j, t in terms if isinstance(t, SplineTerm) and len(t.spline.knots) > 2}

    def alarm(j: int) -> float:
        return residuals.alarm(splines[j].spline, rows.x[splines[j].name], n_parts * len(splines))

    for strength, j in sorted(((alarm(j), j) for j in splines), reverse=True):
        if strength <= 0 or alarm(j) <= 0:
            continue
        term, effect = splines[j], solution.eta.effects[j](rows.x)
        smooth, room = Smooth(term.spline, term.features, term.blocks), most - design.n_features
        if result := refined(smooth, rows.x[term.name], effect, residuals, room):
            residuals = replace(residuals, left=result[1])
            design = design.with_terms(term.refined(*result[0]))
    return design
