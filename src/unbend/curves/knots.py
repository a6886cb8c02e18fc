"""A spline curve, fitted again with more knots if its residuals show a step or a peak."""

import numpy as np

from unbend.curves import learning
from unbend.curves.design import Design
from unbend.curves.fit import Settings
from unbend.curves.regression import Regression
from unbend.curves.spline import SplineBasis
from unbend.moments import strips
from unbend.tables.source import Source
from unbend.terms.knots import Residuals, Smooth, refined


def spline_curve(design: Design, settings: Settings, source: Source) -> Regression:
    """Knots are added only where the evidence sets the prior, since it must judge them too."""
    survey, tuned = source.survey(0, 0), settings.alpha is None
    basis = SplineBasis.of(source, survey, design.names[0], tuned)
    curve = learning.fitted(learning.prior(design, basis, settings), source)
    if not tuned:
        return curve
    rows, fit = design.batch(design.roles, settings.sigma, False, survey.sample), curve.fit
    (x,), ones = rows.x, np.ones(len(rows.y))
    effect = strips.linear_form(
        [strips.SplineStrips(basis.spline, x)], basis.features @ fit.mean[1:]
    )
    left, repeats = rows.y - fit.origin - fit.mean[0] - effect, rows.weights
    precision = ones * (np.min(rows.sigma) / rows.sigma) ** 2
    residuals = Residuals(rows.y, left, ones if repeats is None else repeats, precision)
    smooth = Smooth(basis.spline, basis.features, basis.blocks)
    if residuals.alarm(basis.spline, x) > 0 and (finer := refined(smooth, x, effect, residuals)):
        return learning.fitted(learning.prior(design, SplineBasis(*finer[0]), settings), source)
    return curve
