"""The posterior that users see, with each term's band and p-value."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import chdtrc

from unbend.arrays import Floats
from unbend.driver.penalised.mixed import MixedPredictor
from unbend.driver.penalised.posterior import LinearPredictor
from unbend.driver.penalised.regression import MixedRegression, Regression
from unbend.driver.penalised.sums import centred
from unbend.solve import evidence, significance, student
from unbend.solve.ridge import Ridge
from unbend.terms.design import Design
from unbend.terms.group_levels import GroupLevels
from unbend.terms.term import Term

_NUDGE = 1.01
_SHARED = 1.5  # raises the p-value of a line, since its bends had their own chance to seem real
_FEWEST_STRETCHES = 12  # of two correlation times. Where there are fewer, the steps tell its size


def finished(
    regression: Regression, inflation: float = 1.0, serial: Floats | None = None
) -> LinearPredictor:
    """`inflation` is the posterior's variance, as a multiple of what the weights imply.

    `serial` is a further factor for each term, where neighbouring rows are alike.
    """
    design = regression.design
    wide = evidence.cautious(regression.tuned.ridge, design.blocks)
    eta = regression.posterior(wide).scaled(inflation)
    eta = eta.allowing_for(wide.coefficients(np.ones(1), design.constraints()))
    mixes = np.array([[(inflation * eta.unit) ** -0.5]])
    if isinstance(eta, MixedPredictor):
        eta = replace(eta, state=regression.sums.gram.state, path=None)
    levels = [*_levels(regression, wide)]
    shares = np.reshape([level.shares for level in levels], (len(levels), len(design.fixed)))
    shares /= np.maximum(shares.sum(axis=0), 1)
    dofs = _satterthwaite(shares, np.array([[level.dof] for level in levels]), eta.dof)
    dofs = np.minimum(dofs, _of_drift(regression)) if design.drift else dofs
    if serial is not None:
        bands = tuple(
            factor * band for factor, band in zip(serial.tolist(), eta.bands, strict=True)
        )
        eta = replace(eta, bands=bands, serial=serial)
        dofs = np.minimum(dofs, (regression.sums.gram.count / serial).clip(1))
    eta = replace(eta, tests=pvalues(design, wide, mixes, dofs, 1.0 if serial is None else serial))
    for level in levels:
        eta = _widened(regression, eta, level)
    return eta


def pvalues(
    design: Design, ridge: Ridge, mixes: Floats, dofs: Floats, factors: Any = 1.0
) -> Floats:
    """Return each fixed term's p-value, and the degrees of freedom behind it."""
    values = [
        significance.pvalue(ridge, design.blocks, span, mixes / np.sqrt(factor), dof)
        for span, dof, factor in zip(
            design.features, dofs, factors + 0 * dofs.clip(max=1), strict=True
        )
    ]
    values = [
        -np.expm1(_SHARED * np.log1p(-p)) if t.simplified else p
        for t, p in zip(design.fixed, values, strict=True)
    ]
    return np.column_stack([values, dofs])


class _Level(NamedTuple):
    """What is known of the variance between the groups of one term."""

    term: Term
    variance: float  # in units of the noise
    dof: float
    # The share of each fixed term's variance that is due to it, which is the elasticity in it. That
    # is about 1 for a column that is constant within the groups, and 0 for one that is balanced.
    shares: Floats


def _levels(regression: Regression, wide: Ridge) -> Iterator[_Level]:
    design, spans = regression.design, regression.design.features
    if not (design.groups or design.drawn.any()):
        return
    tested = [j for j, term in enumerate(design.fixed) if not term.drawn]
    tested = [j for j in tested if spans[j] != wide.covariance.span]

    def information(ridge: Ridge, span: slice) -> float:
        total = np.trace(np.linalg.inv(ridge.covariance.block(span))) - ridge.precision[span].sum()
        return float(max(total, 1e-6 * ridge.precision[span].sum()))

    def shares(moved: Ridge) -> Floats:
        ratios = np.ones(len(spans))
        ratios[tested] = [
            information(wide, spans[j]) / information(moved, spans[j]) for j in tested
        ]
        return np.asarray(np.log(ratios) / np.log(_NUDGE)).clip(0, 1)

    if design.drawn.any():
        squares = wide.coupling(np.zeros(design.n_features), design.blocks).diagonal()
        drawn = ((term, span) for term, span in zip(design.fixed, spans, strict=True) if term.drawn)
        for (term, span), square in zip(drawn, squares[design.drawn], strict=True):
            size, looser = wide.precision[span.start], wide.precision.copy()
            looser[span] /= _NUDGE
            # This is tr (I - λS)², which is twice the information on log λ.
            dof = term.blocks[0] - 2 * size * wide.variances[span].sum() + size**2 * square
            yield _Level(term, 1 / size, dof, shares(Ridge(wide.data, looser)))
    if isinstance(regression, MixedRegression) and regression.mixed and (groups := design.groups):
        larger = design.with_terms(replace(groups, covariance=_NUDGE * groups.covariance))
        moved = Ridge(centred(regression.sums.gram, larger), wide.precision)
        dof = regression.mixed.dof(regression.score_covariances)
        yield _Level(groups, float(np.trace(groups.covariance)), dof, shares(moved))


def _of_drift(regression: Regression) -> Floats:
    """Return the degrees of freedom that the drift's size leaves each term.

    A column that drifts too loses most of its variation to the filter, and so depends on that size.
    """
    design, sums = regression.design, regression.sums.features
    assert design.drift is not None
    (time,), process = design.drift.variables, design.drift.process
    n_series = len(regression.sums.gram.state.latest) if regression.sums.gram.state else 1
    dof = max(n_series * (time.high - time.low) * process.fast_rate / 2, _FEWEST_STRETCHES)
    filtered = regression.tuned.ridge.data.squares * (regression.scale.dispersion or 1.0)
    plain = np.concatenate([[], *(s.diag() for s in sums.squares)]) - sums.sums**2 / sums.count
    left = np.array([filtered[f].sum() / max(plain[f].sum(), 1e-300) for f in design.features])
    return np.asarray(dof / (1 - left).clip(1e-3, 1) ** 2)


def _satterthwaite(shares: Floats, dofs: Any, rest: float) -> Floats:
    """Return the degrees of freedom of variances that have these shares from each level."""
    if not len(shares):
        return np.full(shares.shape[1:], rest)
    between = np.sum(shares**2 / np.maximum(dofs, 1e-300), axis=0)
    return np.asarray(1 / (between + (1 - shares.sum(axis=0)) ** 2 / rest + 1e-9)).clip(1)


def _widened(regression: Regression, eta: Any, level: _Level) -> Any:
    """Allow for the level's variance being an estimate, in the interval of a new group."""
    design = regression.design
    noise = design.drift.process.variance if design.drift else 0.0
    noise += regression.scale.dispersion or float(not design.drift)
    share = level.variance / (level.variance + noise)
    dof, halfway = _satterthwaite(np.array([[share, 0.5]]), level.dof, eta.dof).tolist()
    widening = 1 + (student.widening(dof) ** 2 - 1) / share
    if isinstance(level.term, GroupLevels):
        return replace(eta, design=eta.design.with_terms(replace(level.term, widening=widening)))
    test = _pvalue_of_groups(regression, len(eta.mixed.covariance)), halfway
    groups = eta.groups._replace(widening=widening)
    return replace(eta, groups=groups, tests=np.vstack([eta.tests, test]))


def _pvalue_of_groups(regression: Regression, size: int) -> float:
    """Test by the likelihood ratio, whose null is half at 0, since no variance is negative."""
    design, start = (
        regression.design.without([regression.design.groups]),
        regression.tuned.precision,
    )
    without = Regression.of(design, regression.sums, regression.scale, start, 0.01)
    ratio = 2 * (regression.log_evidence - without.log_evidence)
    return float(chdtrc(size * (size + 1) / 2, ratio) / 2) if ratio > 0 else 1.0
