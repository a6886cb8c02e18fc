"""The posterior that users see, with each term's band and p-value."""

from dataclasses import replace

import numpy as np
from scipy.special import chdtrc

from unbend.arrays import Floats
from unbend.driver.penalised.mixed import MixedPredictor
from unbend.driver.penalised.posterior import LinearPredictor
from unbend.driver.penalised.regression import MixedRegression, Regression
from unbend.driver.penalised.sums import centred
from unbend.solve import evidence, significance, student
from unbend.solve.mixed import Mixed
from unbend.solve.ridge import Ridge
from unbend.terms.design import Design


def finished(regression: Regression, inflation: float = 1.0) -> LinearPredictor:
    """`inflation` is the posterior's variance, as a multiple of what the weights imply."""
    design = regression.design
    wide = evidence.cautious(regression.tuned.ridge, design.blocks)
    eta = regression.posterior(wide).scaled(inflation)
    eta = eta.allowing_for(wide.coefficients(np.ones(1), design.constraints()))
    mixes = np.array([[(inflation * eta.unit) ** -0.5]])
    if isinstance(regression, MixedRegression) and isinstance(eta, MixedPredictor):
        eta = replace(eta, state=regression.sums.gram.state)
        if regression.mixed:
            return _with_groups(regression, regression.mixed, eta, wide, mixes)
    return replace(eta, tests=tests(design, wide, mixes, np.full(len(design.fixed), eta.dof)))


def tests(design: Design, ridge: Ridge, mixes: Floats, dofs: Floats) -> Floats:
    """Return each fixed term's p-value, and the degrees of freedom behind it."""
    pvalues = [
        significance.pvalue(ridge, design.blocks, span, mixes, dof)
        for span, dof in zip(design.features, dofs, strict=True)
    ]
    return np.column_stack([pvalues, dofs])


def _with_groups(
    regression: MixedRegression, mixed: Mixed, eta: MixedPredictor, wide: Ridge, mixes: Floats
) -> MixedPredictor:
    """Allow for D being an estimate: in each term's degrees of freedom, and for a new group."""
    assert eta.groups is not None
    design, between = regression.design, max(mixed.dof(regression.score_covariances), 1e-300)

    def dof(share: Floats) -> Floats:
        """Satterthwaite's, for a variance of which this share is between the groups."""
        return np.asarray(1 / (share**2 / between + (1 - share) ** 2 / eta.dof + 1e-9)).clip(1)

    noise = sum(design.drift.process[:3]) if design.drift else regression.scale.dispersion or 1.0
    share = np.trace(mixed.covariance) / (np.trace(mixed.covariance) + noise)
    excess = student.widening(float(dof(share))) ** 2 - 1
    groups = eta.groups._replace(widening=float(1 + excess / share))
    of_groups = _pvalue_of_groups(regression, len(mixed.covariance)), float(dof(np.array(0.5)))
    of_fixed = tests(design, wide, mixes, dof(_shares_between(regression, wide)))
    return replace(eta, groups=groups, tests=np.vstack([of_fixed, of_groups]))


def _shares_between(regression: Regression, wide: Ridge) -> Floats:
    """Return the share of each term's variance that is due to the groups: its elasticity in D.

    It is about 1 for a column that is constant within groups, and 0 for one that is balanced.
    """
    design = regression.design
    assert design.groups is not None
    larger = design.with_terms(replace(design.groups, covariance=1.01 * design.groups.covariance))
    moved = Ridge(centred(regression.sums.gram, larger), wide.precision)

    def information(ridge: Ridge, span: slice) -> float:
        total = np.trace(np.linalg.inv(ridge.covariance.block(span))) - ridge.precision[span].sum()
        return float(max(total, 1e-6 * ridge.precision[span].sum()))

    ratios = [information(wide, span) / information(moved, span) for span in design.features]
    return np.asarray(np.log(ratios) / np.log(1.01)).clip(0, 1)


def _pvalue_of_groups(regression: Regression, size: int) -> float:
    """Test by the likelihood ratio, whose null is half at 0, since no variance is negative."""
    design, start = (
        regression.design.without([regression.design.groups]),
        regression.tuned.precision,
    )
    without = Regression.of(design, regression.sums, regression.scale, start, 0.01)
    ratio = 2 * (regression.log_evidence - without.log_evidence)
    return float(chdtrc(size * (size + 1) / 2, ratio) / 2) if ratio > 0 else 1.0
