"""A second test for the terms that seem no more than chance, though they are large.

Where a level has no events its weights vanish, and so does the power of Wald's test (Hauck and
Donner 1977). Only a likelihood with exact weights can do that.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from unbend.driver.irls import Fit
from unbend.driver.penalised.inference import finished
from unbend.driver.penalised.posterior import LinearPredictor
from unbend.driver.penalised.regression import Regression
from unbend.driver.penalised.sums import Sums
from unbend.frames.rows import Rows


def retested(
    fit: Fit[Any, Regression], part: str, rows: Rows, eta: LinearPredictor
) -> LinearPredictor:
    """Test those terms again, by the weights that the sample would have without them."""
    assert eta.tests is not None
    whole, tests = fit.solutions[part], eta.tests.copy()
    for j in _suspects(eta):
        name = whole.design.terms[j].name
        without = {k: _without(fit.eta[k], name) for k in fit.eta}
        sums = Sums.of(whole.design, fit.likelihood.working(part, rows, without))
        again = Regression.of(whole.design, sums, whole.scale, whole.tuned.precision, None)
        tests[j, 0] = finished(again, serial=eta.serial).effects[j].pvalue
    return replace(eta, tests=tests)


def with_earlier_tests(eta: LinearPredictor, before: LinearPredictor) -> LinearPredictor:
    """After an update the sample is gone, so those terms keep the p-values that they had."""
    assert eta.tests is not None
    tests = eta.tests.copy()
    for j in _suspects(eta):
        tests[j, 0] = min(tests[j, 0], before.effects[j].pvalue)
    return replace(eta, tests=tests)


def _suspects(eta: LinearPredictor) -> list[int]:
    assert eta.tests is not None
    large = (eta.variances > eta.dispersion / 10) & (eta.tests[: len(eta.variances), 0] > 1e-4)
    return [*map(int, np.flatnonzero(large))] if np.isinf(eta.dof) else []


def _without(eta: LinearPredictor, name: str) -> LinearPredictor:
    w = eta.coefficients.copy()
    for term, span in zip(eta.design.fixed, eta.design.features, strict=True):
        w[span] *= term.name != name
    return replace(eta, coefficients=w)
