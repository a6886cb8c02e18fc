"""The first fit, with knots added wherever a column's residuals show a step or a peak."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from unbend.driver.family import Family
from unbend.driver.irls import Fit
from unbend.driver.regression import Regression, Sums, Working
from unbend.terms.design import Design
from unbend.terms.knots import MOST_DETAILS, Residuals, Smooth, refined
from unbend.terms.spline import SplineTerm

_ROUNDS = 3  # a tall feature hides smaller ones, and bends θ, until it is fitted


def with_knots(start: Callable[[Design], Fit[Family]], fit: Fit[Family]) -> Fit[Family]:
    """The family starts afresh on each finer design, so that its θ owes nothing to the misfit."""
    design = fit.eta[fit.likelihood.parts[0]].design
    most = design.n_features + MOST_DETAILS
    for _ in range(_ROUNDS):
        finer = design
        for part in fit.likelihood.parts:
            finer = _refined(finer, fit.regressions[part], most)
        if finer is design:
            break
        design, fit = finer, start(finer)
        fit = fit.having({part: _pardoning(fit.regressions[part]) for part in fit.likelihood.parts})
    return fit


def _refined(design: Design, found: Regression, most: int) -> Design:
    """Columns take turns, the most suspect first, so that two alike do not both take one step."""
    working, terms = _pardoned(found.sample, design), list(design.terms)
    rows, splines = working.rows, _splines(design)
    left, exact = working.z - found.fitted, found.scale.dispersion is not None
    residuals = Residuals(working.z, left, rows.repeats, working.precision, float(exact))

    def alarm(j: int) -> float:
        return residuals.alarm(splines[j].spline, rows.x[splines[j].name], len(splines))

    for strength, j in sorted(((alarm(j), j) for j in splines), reverse=True):
        if strength <= 0 or alarm(j) <= 0:
            continue
        term, effect = splines[j], found.eta.effects[j](rows.x)
        smooth, room = Smooth(term.spline, term.features, term.blocks), most - design.n_features
        if result := refined(smooth, rows.x[term.name], effect, residuals, room):
            terms[j], residuals = term.refined(*result[0]), replace(residuals, left=result[1])
            design = design.having(terms)
    return design


def _splines(design: Design) -> dict[int, SplineTerm]:
    """The terms that may bend, by their places."""
    terms = enumerate(design.terms)
    return {j: t for j, t in terms if isinstance(t, SplineTerm) and len(t.spline.knots) > 2}


def _pardoned(working: Working, design: Design) -> Working:
    """Rows set aside as outliers count again where they fill a run of three values: a peak."""
    if not (aside := working.precision == 0).any():
        return working
    repeats, weights = working.rows.repeats, working.precision.copy()
    for term in _splines(design).values():
        which = np.unique(term.spline.wrapped(working.rows.x[term.name]), return_inverse=True)[1]
        mostly = np.bincount(which, repeats * (aside - 0.5)) > 0
        middles = np.convolve(mostly, np.ones(3))[1:-1] == 3
        weights[aside & (np.convolve(middles, np.ones(3))[1:-1] > 0)[which]] = 1
    return working if np.all(weights == working.precision) else replace(working, weights=weights)


def _pardoning(found: Regression) -> Regression:
    design, start = found.design, found.tuned.precision
    if (working := _pardoned(found.sample, design)) is found.sample:
        return found
    return Regression.of(
        design, Sums.of(design, working), found.scale, start * np.nan, working=working
    )
