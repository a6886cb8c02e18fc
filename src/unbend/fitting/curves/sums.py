"""Curves that keep only sums: the first rows, more of them, and those of another model."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from unbend.bases.polynomial import Affine, Polynomial
from unbend.columns.table import Chunk
from unbend.driver.conjugate import posterior
from unbend.driver.conjugate.posterior import Settings
from unbend.driver.conjugate.spline import SplineBasis
from unbend.driver.conjugate.statistics import Basis, Statistics
from unbend.errors import InputError, counted, listed
from unbend.fitting.curves.state import CurveState
from unbend.frames.features import Features, Roles
from unbend.frames.rows import Rows
from unbend.moments.factor import LARGEST
from unbend.passes.threads import serial_blas
from unbend.tables.observation import SIGMA
from unbend.tables.source import Out, Source
from unbend.terms import knots

_MOST_REFINED = 1_000_000  # rows times coefficients: all are held at once, as pairs of floats
_MANY_CELLS = 2**24  # NumPy sums fewer in less time than Numba takes to load
_WIDEST = 128  # columns: more spill from the kernel's cache, and BLAS is as quick


def prior(features: Features, basis: Basis, settings: Settings) -> CurveState:
    """Return a state that has no rows yet."""
    if (size := len(settings.mean)) > 1 and (size != basis.size or settings.choose_degree):
        needs = "a fixed `degree`" if settings.choose_degree else counted(basis.size, "coefficient")
        raise InputError(
            f"`mean` has {size} values, which needs {needs} to match. "
            "Give one number, or one for each coefficient with the intercept first."
        )
    return CurveState(features, settings, Statistics.empty(basis, settings.forgetting))


def rows_of(
    state: CurveState,
    chunk: Chunk,
    roles: Roles | None = None,
    sigma: Any = None,
    strict: bool = False,
    unit: float | None = None,
) -> Rows:
    """Return the chunk's rows, each with its sigma."""
    features = state.features
    rows = features.rows(
        roles or features.roles, strict, chunk, unit or features.schema.weight_unit
    )
    return replace(rows, x={SIGMA: np.full(len(rows), sigma or state.settings.sigma), **rows.x})


def with_first_rows(empty: CurveState, source: Source) -> CurveState:
    """These rows need not yet determine the fit."""
    state = of_rows(empty, source, empty.features.roles, empty.settings.sigma, strict=False)
    check_some_rows(state.n_rows, source)
    return replace(state, notes=(*empty.notes, *state.notes))


def again(state: CurveState, source: Source) -> CurveState:
    """Sum these rows in place of the state's own. Its curve gives any spread its means."""
    learned = Statistics.empty(state.learned.basis, state.settings.forgetting)
    empty = replace(state, learned=learned, notes=()).with_posterior(state.posterior)
    return with_first_rows(empty, source)


def check_some_rows(count: int, source: Source) -> None:
    if not count:
        raise InputError(
            f"Too few rows: none of the {counted(source.table.n_rows, 'row')} has a value in "
            f"{source.screen.needed[0]!r} and in every feature. Fill the gaps, or exclude the "
            "columns that are empty."
        )


def of_rows(
    like: CurveState, source: Source, roles: Roles, sigma: float | None, strict: bool
) -> CurveState:
    """Take one pass, and return the state of these rows alone."""
    features, basis, forgetting = like.features, like.learned.basis, like.settings.forgetting

    large = source.table.n_rows * basis.size >= _MANY_CELLS
    compiled = large and isinstance(basis, Affine) and basis.size <= _WIDEST

    def summed(how: Callable[..., Out], chunk: Chunk) -> Out:
        rows = features.rows(roles, strict, chunk, source.screen.unit)
        x, sigmas = features.expand(rows.x), rows.x.get(SIGMA, sigma or 1.0)
        if like.spread:
            sigmas = like.spread(like.posterior.curve(x))
        return how(basis, forgetting, x, rows, sigmas)

    def either(*given: Any) -> Statistics:
        quick = Statistics.in_place(*given) if compiled else None
        return quick or partial(Statistics.of, hard=compiled)(*given)

    with serial_blas():
        total = None
        if compiled and not (strict or like.spread or "sigma" in roles):  # which read rows first
            total = source.unscreened(partial(summed, Statistics.in_place))
        total = total or source.total(partial(summed, either))
    if not np.all(np.abs(total.factor.upper) < LARGEST) or abs(total.origin) > LARGEST:
        raise InputError("The values are so large that their squares overflow. Change their units.")
    n_dropped, notes = source.table.n_rows - total.n_rows, (*source.notes(),)
    return replace(like, learned=total, n_dropped=n_dropped, notes=notes, n_outliers=0)


def with_knots(
    empty: CurveState, state: CurveState, source: Source
) -> tuple[CurveState, CurveState]:
    """Return both states with more knots, if a spline's residuals show a step or a peak.

    Knots are added only where the evidence sets the prior, since it must judge them too.
    """
    if (
        not isinstance(basis := empty.learned.basis, SplineBasis)
        or empty.settings.alpha is not None
    ):
        return empty, state
    rows, fit = rows_of(state, source.survey(0, 0).sample), state.posterior
    (x,), sigma = state.features.expand(rows.x), rows.x[SIGMA]
    fitted = fit.curve([x])
    residuals = knots.Residuals(rows.y, rows.y - fitted, rows.repeats, (sigma.min() / sigma) ** 2)
    smooth = knots.Smooth(basis.spline, basis.features, basis.blocks)
    effect = fitted - fit.origin - fit.mean[0]
    if residuals.alarm(basis.spline, x) > 0 and (
        finer := knots.refined(smooth, x, effect, residuals)
    ):
        learned = Statistics.empty(SplineBasis(*finer[0]), empty.settings.forgetting)
        return (empty := replace(empty, learned=learned)), with_first_rows(empty, source)
    return empty, state


def refined(state: CurveState, source: Source) -> CurveState:
    """Refine least squares to its last digits, while the rows are at hand."""
    settings, fit = state.settings, state.posterior
    small = source.table.n_rows * fit.basis.size <= _MOST_REFINED and not source.table.remote
    if (
        not small
        or settings.alpha != 0
        or settings.forgetting < 1
        or isinstance(fit.basis, SplineBasis)
    ):
        return state
    rows = rows_of(state, source.gathered())
    return state.with_posterior(
        posterior.refined(fit, state.features.expand(rows.x), rows, rows.x[SIGMA])
    )


def merged(first: CurveState, later: CurveState) -> CurveState:
    assert isinstance(first.learned, Statistics)
    assert isinstance(later.learned, Statistics)
    return replace(
        first,
        learned=first.learned.merge(later.learned.renumbered(first.n_rows + first.n_dropped)),
        n_dropped=first.n_dropped + later.n_dropped,
        n_outliers=first.n_outliers + later.n_outliers,
        notes=(*dict.fromkeys(first.notes + later.notes),),
    )


def check_alike(first: CurveState, second: CurveState) -> None:
    """Refuse two models whose statistics do not mean the same."""
    mine, theirs = _specification(first), _specification(second)
    unlike = [name for name in mine if name in theirs and mine[name] != theirs[name]]
    if "knots" in unlike:
        raise InputError(
            "The splines have different knots, so their bases cannot be reconciled. "
            "Use `update` to give one of them the other's rows."
        )
    one, other = first.features, second.features
    if "features" in unlike:
        odd = sorted({*one.names} ^ {*other.names})
        unlike[-1] = f"features (only one has {listed(odd)})" if odd else "the features' order"
    for role, a, b in [("y", one.target, other.target), ("x", one.names[0], other.names[0])]:
        if not unlike and len({a, b} - {role, role + "_"}) > 1:  # bare arrays go with any name
            unlike.append(f"their columns ({a!r}; {b!r})")
    if unlike:
        raise InputError(
            f"The models cannot merge: they differ in {' and '.join(unlike)}. Fit both alike."
        )


def _specification(state: CurveState) -> dict[str, Any]:
    settings, basis = state.settings, state.learned.basis
    common = {
        "alpha": settings.alpha,
        "prior mean": settings.mean,
        "noise (beta or sigma)": (settings.sigma, settings.relative),
        "forgetting": settings.forgetting,
        "basis": type(basis),
        "intercept": basis.intercept,
        "kinds of column": [column.kind for column in state.features.schema.variables],
    }
    if isinstance(basis, SplineBasis):
        return common | {"knots": basis.spline.knots.tolist()}
    if isinstance(basis, Polynomial):
        return common | {"degree": (basis.degree, settings.choose_degree)}
    return common | {"features": state.features.names}
