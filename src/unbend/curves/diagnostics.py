"""Checks on a fit, and the warnings that they give. Each trades misses against false alarms."""

import numpy as np
from scipy.special import chdtrc

from unbend.curves.advice import uneven_noise
from unbend.curves.law import LawFit
from unbend.curves.regression import NO_RESIDUAL, Regression
from unbend.curves.statistics import Batch
from unbend.errors import listed
from unbend.solve import serial
from unbend.solve.posterior import explaining, first_undetermined, keeping
from unbend.tables.source import Source

FALSE_ALARMS = 1e-3  # the share of sound fits that a significance test may warn of


def doubts(regression: Regression) -> list[str]:
    """Warnings about the model as it now stands."""
    if regression.why_unsolved:
        return []
    fit, settings, statistics = regression.fit, regression.settings, regression.statistics
    found = [NO_RESIDUAL] * bool(np.isnan(fit.variance))
    if settings.stated == "sigma" and not settings.relative:
        dof = regression.residual_dof
        if dof >= 1 and chdtrc(dof, fit.residual) < FALSE_ALARMS:
            found.append(
                f"The rows scatter {np.sqrt(fit.residual / dof):.2g} times as much as `sigma` "
                "says, so the intervals are too narrow. Fit a freer shape, or set `relative_sigma`."
            )
    if settings.relative and settings.alpha != 0 and fit.basis.size >= statistics.factor.count:
        found.append(
            "There are as many coefficients as rows, so the noise is hard to tell from the "
            "signal. Give `beta` or `sigma` if you know it."
        )
    if settings.choose_degree and len(fit.by_degree) == 1 and statistics.low < statistics.high:
        found.append(
            "There are too few rows to weigh a slope against the noise, so the curve is flat. For "
            "the line through them, give degree=1 and alpha=0."
        )
    if settings.choose_degree and fit.basis.size == statistics.basis.size:
        found.append(
            f"The evidence chose degree {fit.by_degree.argmax()}, the highest that is tried, "
            "so a polynomial may not suit these data. Try law='auto' or basis='spline'."
        )
    if not regression.is_curve and statistics.n_rows > 1:
        found += _redundant(regression)
    elif statistics.n_rows > 1 and settings.forgetting == 1:
        found += (
            fit.doubts(regression.statistics.low[0], regression.statistics.high[0])
            if isinstance(fit, LawFit)
            else _swings(regression)
        )
        found += _misses(regression) or uneven_noise(regression)
    return found


def _swings(regression: Regression) -> list[str]:
    """Whether a cubic or freer curve leaves its fitted values by half the range of y."""
    statistics, fit, target = regression.statistics, regression.fit, regression.design.target
    low, high = statistics.seen[:2, -2]
    if fit.basis.size < 4 or low == high:
        return []
    mean = fit.at([np.linspace(statistics.low[0], statistics.high[0], 200)])[0]  # to see a swing
    far = mean[np.abs(mean - (low + high) / 2).argmax()]
    fitted = fit.at([statistics.sample[:, 0]])[0]
    if max(fitted.min() - far, far - fitted.max(), 0) < (high - low) / 2 or low <= far <= high:
        return []
    return [
        f"Between the rows the curve swings to {far:.3g}, though {target!r} runs only from "
        f"{low:.3g} to {high:.3g}. Lower the degree, or try law='auto' or basis='spline'."
    ]


def _misses(regression: Regression) -> list[str]:
    """Von Neumann's test: independent residuals differ from their neighbours by twice as much."""
    sample = regression.statistics.sample
    x, y, sigma = sample[np.argsort(sample[:, 0], kind="stable")].T
    left = (y - regression.fit.at([x])[0]) / sigma
    if not np.mean(left**2) > max(regression.fit.variance / 2, 1e-6 * np.var(y / sigma)):
        return []  # well within the noise, or under a thousandth of the spread of y
    alike = 1 - np.sum(np.diff(left) ** 2) / (2 * np.sum(left**2))
    if alike < max(0.4, 4.5 / np.sqrt(len(x))):  # large enough to matter, and 4.5 standard errors
        return []
    return [
        f"Neighbouring rows miss the curve alike (their residuals correlate by {alike:.2f}), so "
        "the bands are not to be trusted. The shape is too stiff, or the noise drifts. For a "
        "drift, use `fit` with `time`."
    ]


def neighbours(regression: Regression, source: Source) -> list[str]:
    """Whether errors are alike in the order of the rows: in the sample, or in the first rows."""
    design, settings, statistics = regression.design, regression.settings, regression.statistics
    if regression.why_unsolved or settings.forgetting < 1:  # which is itself for a drift
        return []
    if regression.is_curve and statistics.n_rows > 1 and _misses(regression):
        return []
    *x, y, sigma = statistics.sample.T
    each = [Batch(x, y, None, sigma)]
    if statistics.n_rows > len(y):
        each.append(design.batch(design.roles, settings.sigma, False, source.head()))
    errors = [(rows.y - regression.fit.at(rows.x)[0]) / rows.sigma for rows in each]
    if not np.mean(errors[0] ** 2) > serial.EXACT * np.var(y / sigma):
        return []
    remedy = "If they follow each other or come in batches, use `fit` with `time` or `groups`."
    return serial.warning(max(map(serial.of_errors, errors, (rows.y for rows in each))), remedy)


def _redundant(regression: Regression) -> list[str]:
    statistics, names, found = regression.statistics, regression.design.names, []
    first, constant = int(statistics.basis.intercept), statistics.constant
    if first and not regression.settings.alpha:
        found += [
            f"Column {names[k]!r} is constant, so it is left out: its coefficient is held at 0."
            for k in np.flatnonzero(constant)
        ]
    # A column's indicators always add up to the intercept, so the last one says nothing new.
    last = [
        len(v.labels) > 2 and code == len(v.labels) - 1 for v, code in regression.design.features
    ]
    kept = np.flatnonzero(~constant & ~np.array(last))
    if statistics.n_rows > len(kept) + first:
        kept = np.r_[:first, first + kept]
        upper, names = keeping(statistics.factor.upper, kept), regression.coef_names
        if lost := first_undetermined(upper):
            involved = [k for k in [*explaining(upper, lost), lost] if k >= first]
            found.append(
                f"Columns {listed(names[kept[k]] for k in involved)} are duplicates (perfectly "
                "collinear), so only the prior shares their effect out. Exclude one."
            )
    return found
