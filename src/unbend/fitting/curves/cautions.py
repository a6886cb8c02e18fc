"""Warnings about a curve as it now stands. Each trades misses against false alarms."""

from collections.abc import Iterator

import numpy as np
from scipy.special import chdtrc

from unbend.driver.conjugate.statistics import Statistics
from unbend.driver.nonlinear import PROFILED, LawPosterior
from unbend.errors import listed
from unbend.fitting.curves.state import NO_RESIDUAL, CurveState
from unbend.fitting.curves.sums import rows_of
from unbend.likelihoods.gaussian import Gaussian
from unbend.solve import serial, student
from unbend.solve.posterior import explaining, first_undetermined, keeping
from unbend.tables.observation import SIGMA, X_NOISE
from unbend.tables.source import Source

FALSE_ALARMS = 1e-3  # the share of sound fits that a significance test may warn of
_LOPSIDED = 3.0  # times what the standard error says: past it, that error misleads


def cautions(state: CurveState) -> Iterator[str]:
    if state.why_unsolved:
        return
    fit, settings, (low, high) = state.posterior, state.settings, state.ranges[:, 0]
    if np.isnan(fit.variance):
        yield NO_RESIDUAL
    dof = state.count - fit.edf
    given = settings.stated == "sigma" and not settings.relative
    if given and dof >= 1 and chdtrc(dof, fit.residual) < FALSE_ALARMS:
        yield (
            f"The rows scatter {np.sqrt(fit.residual / dof):.2g} times as much as `sigma` "
            "says, so the intervals are too narrow. Fit a freer shape, or set `relative_sigma`."
        )
    if settings.relative and settings.alpha != 0 and fit.basis.size >= state.count:
        yield (
            "There are as many coefficients as rows, so the noise is hard to tell from the "
            "signal. Give `beta` or `sigma` if you know it."
        )
    if settings.choose_degree and not state.law and len(fit.by_degree) == 1 and low < high:
        yield (
            "There are too few rows to weigh a slope against the noise, so the curve is flat. For "
            "the line through them, give degree=1 and alpha=0."
        )
    chose_degree = settings.choose_degree and not state.law
    if chose_degree and fit.basis.size == state.learned.basis.size and not state.plain:
        yield (
            f"The evidence chose degree {fit.by_degree.argmax()}, the highest that is tried, "
            "so a polynomial may not suit these data. Try law='auto' or basis='spline'."
        )
    if state.features.sigma_x and settings.relative and _is_all_from_x(state):
        yield (
            "`sigma_x` alone accounts for all the scatter, so y is taken as exact, and the errors "
            "follow the scatter itself. Check `sigma_x`, or give `sigma` too."
        )
    if state.n_fitted <= 1:
        return
    if isinstance(state.learned, Statistics) and not state.is_curve:
        yield from _redundant(state, state.learned)
    elif settings.forgetting == 1:
        yield from _of_law(state, fit) if isinstance(fit, LawPosterior) else _swings(state)
        yield from _misses(state)


def _is_all_from_x(state: CurveState) -> bool:
    x = state.sample.x
    return bool(np.median(x[X_NOISE] / x[SIGMA]) > 1e4)


def neighbours(state: CurveState, source: Source) -> list[str]:
    """Warn of errors that are alike in the order of the rows: in the sample, or the first rows."""
    if state.settings.forgetting < 1:
        return []  # it is itself for a drift
    samples = [sample := state.sample]
    if state.n_fitted > len(sample):
        samples.append(
            state.kept.rows.take(slice(2048)) if state.kept else rows_of(state, source.head())
        )
    errors = [state.residuals(rows) for rows in samples]
    alike = max(map(serial.of_errors, errors, (rows.y for rows in samples)))
    if not (alike and np.mean(errors[0] ** 2) > serial.EXACT * _spread_of_target(state)):
        return []
    if state.is_curve and _misses(state):
        return []  # a stiff curve has its own warning
    remedy = "If they follow each other or come in batches, use `fit` with `time` or `groups`."
    return serial.warning(alike, remedy)


@np.errstate(all="ignore")
def _of_law(state: CurveState, fit: LawPosterior) -> list[str]:
    sizes, law = np.abs(fit.coef[fit.coef != 0]), fit.law
    for name, low, high in zip(law.inputs, *state.ranges, strict=False):
        # A float ends at 1e308, and the search cannot count a wave's periods back to a far origin.
        far = min(abs(low), abs(high)) / (high - low)
        if far > 10 and (np.any(np.abs(np.log10(sizes)) > 280) or (law.is_periodic and far > 1e3)):
            return [
                f"The values of {name} are so far from 0, beside their range, that the "
                "coefficients lose their digits, and this may not be its best fit. Subtract "
                f"{low:.6g} from {name}."
            ]
    names, warnings = np.array(law.names), []
    guesses = student.critical_value(PROFILED, fit.dof) * fit.coef_sd
    if tangled := names[fit.tangled].tolist():
        what = f"tell {listed(tangled, 30)} apart" if tangled[1:] else f"tell {tangled[0]!r} at all"
        warnings.append(
            f"The data cannot {what}: other values fit just as well, so the errors are "
            "infinite. The curve itself is sound. Simplify the law, or fix one with `bounds`."
        )
    at_bound = np.abs(law.ends - fit.coef).min(axis=0) < 1e-6 * guesses
    if held := names[law.free & ~fit.tangled & at_bound].tolist():
        warnings.append(
            f"The fit is held at the bound of {listed(held)}, so the errors are only a guide. Use "
            "`coef_interval`, or widen the bound."
        )
    if fit.limits.interval is None:  # the law is so straight that none is lopsided
        return warnings
    loose = ~fit.tangled & (np.abs(fit.interval - fit.coef).max(axis=0) > _LOPSIDED * guesses)
    if loose.any():
        j = int(
            np.argmax(np.where(loose, np.abs(fit.interval - fit.coef).max(axis=0) / guesses, 0))
        )
        warnings.append(
            f"The data do not pin down {listed(names[loose].tolist())}: the {PROFILED:.0%} "
            f"interval of {law.names[j]!r} runs from {fit.interval[0, j]:.4g} to "
            f"{fit.interval[1, j]:.4g}. Use `coef_interval`, and not the standard errors. Measure "
            "over a wider range, or fix one with `bounds`."
        )
    return warnings


def _swings(state: CurveState) -> list[str]:
    """Warn if a cubic or freer curve leaves its fitted values by half the range of y."""
    fit, ((first, low), (last, high)) = state.posterior, state.ranges
    if fit.basis.size < 4 or low == high:
        return []
    mean = fit.curve([np.linspace(first, last, 200)])  # enough points to see a swing
    far, fitted = mean[np.abs(mean - (low + high) / 2).argmax()], state.eta(state.sample.x)
    if max(fitted.min() - far, far - fitted.max(), 0) < (high - low) / 2 or low <= far <= high:
        return []
    return [
        f"Between the rows the curve swings to {far:.3g}, though {state.features.target!r} runs "
        f"only from {low:.3g} to {high:.3g}. Lower the degree, or try law='auto' or basis='spline'."
    ]


def likeness(state: CurveState, least: float = 0.4, errors: float = 4.5) -> float:
    """Return the correlation of neighbouring residuals, by von Neumann's ratio.

    It is 0 unless it is at least so large, and so many standard errors from 0.
    """
    if (least := max(least, errors / len(sample := state.sample) ** 0.5)) >= 1:
        return 0.0
    residuals, columns = state.residuals(sample), state.features.expand(sample.x)
    if not (squares := residuals @ residuals) > state.posterior.variance / 2 * len(sample):
        return 0.0  # well within the noise
    steps = (np.diff(residuals[x.argsort(kind="stable")]) for x in columns)
    if (alike := 1 - min(step @ step for step in steps) / (2 * squares)) < least:
        return 0.0
    # Under a thousandth of the spread of y, a pattern does no harm.
    return float(alike) if squares > 1e-6 * _spread_of_target(state) * len(sample) else 0.0


def _misses(state: CurveState) -> list[str]:
    if not (alike := likeness(state)):
        return []
    return [
        f"Neighbouring rows miss the curve alike (their residuals correlate by {alike:.2f}), so "
        "the bands are not to be trusted. The shape is too stiff, or the noise drifts. For a "
        "drift, use `fit` with `time`."
    ]


def _spread_of_target(state: CurveState) -> float:
    """Return its variance in the units of the residuals, beside which they may be mere rounding."""
    sample = state.sample
    return float(np.var(sample.y / sample.x[SIGMA])) if isinstance(state.family, Gaussian) else 0.0


def _redundant(state: CurveState, statistics: Statistics) -> Iterator[str]:
    first, constant = int(statistics.basis.intercept), statistics.constant
    for k in np.flatnonzero(constant) if first and not state.settings.alpha else ():
        name = state.features.names[k]
        yield f"Column {name!r} is constant, so it is left out: its coefficient is held at 0."
    # A column's indicators always add up to the intercept, so the last one says nothing new.
    last = [len(v.labels) > 2 and code == len(v.labels) - 1 for v, code in state.features.columns]
    used = np.flatnonzero(~constant & ~np.array(last))
    if statistics.n_rows > len(used) + first:
        used = np.r_[:first, first + used]
        upper, names = keeping(statistics.factor.upper, used), state.coef_names
        if lost := first_undetermined(upper):
            involved = [k for k in [*explaining(upper, lost), lost] if k >= first]
            yield (
                f"Columns {listed(names[used[k]] for k in involved)} are duplicates (perfectly "
                "collinear), so only the prior shares their effect out. Exclude one."
            )
