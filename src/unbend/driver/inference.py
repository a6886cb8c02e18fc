"""The posterior that users see: with its bands, its p-values, and the doubt in D."""

from dataclasses import replace

import numpy as np
from scipy.special import chdtrc

from unbend.arrays import Floats
from unbend.driver.irls import Fit, Likelihood
from unbend.driver.posterior import LinearPredictor
from unbend.driver.regression import Regression, Sums, centred
from unbend.frames.rows import Rows
from unbend.solve import evidence, significance, student
from unbend.solve.ridge import Ridge
from unbend.terms.design import Design

_MATCHED = 0.9  # the level at which a new group's interval is as wide as Student's


def finished(found: Regression, inflation: float = 1.0) -> LinearPredictor:
    """`inflation` is the posterior's variance, as a multiple of what the weights imply."""
    design, wide = found.design, evidence.cautious(found.tuned.ridge, found.design.blocks)
    eta = replace(found.posterior(wide).scaled(inflation), state=found.sums.gram.state)
    mixes = np.array([[(inflation * eta.unit) ** -0.5]])
    if eta.groups is None:
        return replace(eta, tests=tests(design, wide, mixes, np.full(len(design.terms), eta.dof)))
    between = max(found.mixed.dof(found.score_covariances), 1e-300)

    def dof(share: Floats) -> Floats:
        """Satterthwaite's, for a variance of which this share is between the groups."""
        return np.asarray(1 / (share**2 / between + (1 - share) ** 2 / eta.dof + 1e-9)).clip(1)

    size = np.trace(found.mixed.covariance)
    noise = sum(design.drift.process[:3]) if design.drift else found.scale.dispersion or 1.0
    share = size / (size + noise)
    ratio = student.critical_value(_MATCHED, float(dof(share))) / student.critical_value(
        _MATCHED, np.inf
    )
    groups = replace(eta.groups, widening=float(1 + (ratio**2 - 1) / share))
    own = _pvalue_of_groups(found), float(dof(np.array(0.5)))
    found_tests = np.vstack([tests(design, wide, mixes, dof(_shares(found, wide))), own])
    return replace(eta, groups=groups, tests=found_tests)


def _in_doubt(eta: LinearPredictor) -> list[int]:
    """The terms that seem no more than chance, though they are large.

    Where a level has no events its weights vanish, and so does the test's power (Hauck and Donner
    1977). Only a likelihood with exact weights can do that.
    """
    assert eta.tests is not None
    large = (eta.variances > eta.dispersion / 10) & (eta.tests[: len(eta.variances), 0] > 1e-4)
    return [*map(int, np.flatnonzero(large))] if np.isinf(eta.dof) else []


def rescored(fit: Fit[Likelihood], part: str, rows: Rows, eta: LinearPredictor) -> LinearPredictor:
    """With those terms tested again, by the weights that the sample would have without them."""
    assert eta.tests is not None
    found, tests = fit.regressions[part], eta.tests.copy()
    for j in _in_doubt(eta):
        name = found.design.terms[j].name
        without = {k: _without(own, name) for k, own in fit.eta.items()}
        sums = Sums.of(found.design, fit.likelihood.working(part, rows, without))
        again = finished(
            Regression.of(found.design, sums, found.scale, found.tuned.precision, None)
        )
        tests[j, 0] = again.effects[j].pvalue
    return replace(eta, tests=tests)


def _without(eta: LinearPredictor, name: str) -> LinearPredictor:
    w = eta.coefficients.copy()
    for term, own in zip(eta.design.terms, eta.design.features, strict=True):
        w[own] *= term.name != name
    return replace(eta, coefficients=w)


def retested(eta: LinearPredictor, before: LinearPredictor) -> LinearPredictor:
    """After an update the sample is gone, so those terms keep the p-values that they had."""
    assert eta.tests is not None
    tests = eta.tests.copy()
    for j in _in_doubt(eta):
        tests[j, 0] = min(tests[j, 0], before.effects[j].pvalue)
    return replace(eta, tests=tests)


def tests(design: Design, ridge: Ridge, mixes: Floats, dofs: Floats) -> Floats:
    """Each term's p-value, and the degrees of freedom behind it."""
    each = zip(design.features, dofs, strict=True)
    found = [significance.pvalue(ridge, design.blocks, own, mixes, dof) for own, dof in each]
    return np.column_stack([found, dofs])


def _shares(found: Regression, wide: Ridge) -> Floats:
    """The share of each term's variance that is due to the groups: its elasticity in D.

    It is about 1 for a column that is constant within groups, and 0 for one that is balanced.
    """
    assert found.design.groups is not None
    groups = replace(found.design.groups, covariance=1.01 * found.mixed.covariance)
    moved = Ridge(centred(found.sums.gram, replace(found.design, groups=groups)), wide.precision)

    def information(ridge: Ridge, own: slice) -> float:
        total = np.trace(np.linalg.inv(ridge.covariance.block(own))) - ridge.precision[own].sum()
        return float(max(total, 1e-6 * ridge.precision[own].sum()))

    ratios = [information(wide, own) / information(moved, own) for own in found.design.features]
    return np.asarray(np.log(ratios) / np.log(1.01)).clip(0, 1)


def _pvalue_of_groups(found: Regression) -> float:
    """By the likelihood ratio, whose null is half at 0, since a variance cannot be negative."""
    alone = replace(found.design, groups=None)
    without = Regression.of(alone, found.sums, found.scale, found.tuned.precision, 0.01)
    ratio, size = 2 * (found.log_evidence - without.log_evidence), len(found.mixed.covariance)
    return float(chdtrc(size * (size + 1) / 2, ratio) / 2) if ratio > 0 else 1.0
