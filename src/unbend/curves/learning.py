"""Rows into a regression: the first ones, more of them, and those of another model."""

from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from unbend.bases.polynomial import Polynomial
from unbend.curves.design import Design, Roles
from unbend.curves.diagnostics import neighbours
from unbend.curves.fit import Settings, refined
from unbend.curves.regression import Regression
from unbend.curves.spline import SplineBasis
from unbend.curves.statistics import Basis, Statistics
from unbend.errors import InputError, counted, listed
from unbend.limits import check_range
from unbend.moments.factor import LARGEST
from unbend.passes.threads import serial_blas
from unbend.tables.source import FRACTIONAL_WEIGHTS, Source
from unbend.tables.table import Chunk

_MOST_REFINED = 1_000_000  # rows times coefficients: all are held at once, as pairs of floats


def prior(design: Design, basis: Basis, settings: Settings) -> Regression:
    """A regression that has no rows yet."""
    if (size := len(settings.mean)) > 1 and (size != basis.size or settings.choose_degree):
        needs = "a fixed `degree`" if settings.choose_degree else counted(basis.size, "coefficient")
        raise InputError(
            f"`mean` has {size} values, which needs {needs} to match. "
            "Give one number, or one for each coefficient with the intercept first."
        )
    return Regression(design, settings, Statistics.empty(basis, settings.forgetting))


def with_first_rows(empty: Regression, source: Source) -> Regression:
    """These rows need not yet determine the fit."""
    roles = empty.design.roles
    statistics, notes = _read(empty, source, roles, empty.settings.sigma, strict=False)
    n_dropped = source.table.n_rows - statistics.n_rows
    if not statistics.n_rows:
        raise InputError(
            f"Too few rows: none of the {counted(n_dropped, 'row')} has a value in "
            f"{roles['target']!r} and in every feature. Fill the gaps, or exclude the columns "
            "that are empty."
        )
    return replace(empty, statistics=statistics, n_dropped=n_dropped, notes=(*empty.notes, *notes))


def fitted(empty: Regression, source: Source) -> Regression:
    """These rows must determine the fit. Least squares is refined while they are at hand."""
    regression = with_first_rows(empty, source)
    design, settings, statistics = regression.design, regression.settings, regression.statistics
    basis, (lowest, highest) = statistics.basis, statistics.seen[:2, -2]
    if settings.relative and statistics.n_rows > 1 and lowest == highest:
        raise InputError(
            f"The target {design.target!r} is constant, so it shows neither a curve nor its "
            "noise. Choose another target, or give `beta` or `sigma`."
        )
    needs_slope = regression.is_curve and basis.intercept and basis.size > 1
    if needs_slope and not settings.alpha and statistics.constant[0]:
        raise InputError(
            f"{design.names[0]!r} is constant, so it determines no curve. Give it two "
            "values or more, or give `alpha` a number above 0."
        )
    spans = np.diff(statistics.seen[:2, :-1], axis=0)[0]
    for name, span in zip([*design.names, design.target], spans, strict=True):
        check_range(name, span)
    notes = (*regression.notes, *neighbours(regression, source))
    regression = replace(regression, notes=notes).with_fit(regression.fit)
    small = source.table.n_rows * regression.fit.basis.size <= _MOST_REFINED
    plain = settings.alpha == 0 and settings.forgetting == 1 and not isinstance(basis, SplineBasis)
    if small and plain and not source.table.remote:
        rows = design.batch(design.roles, settings.sigma, False, source.gathered())
        return regression.with_fit(refined(regression.fit, rows))
    return regression


def rows_like(regression: Regression, x: Any, y: Any, weights: Any, sigma: Any) -> Regression:
    """A regression of these rows alone, to merge with this one. None of them may be incomplete."""
    design, basis = regression.design, regression.statistics.basis
    table = design.table(x)
    column, number = regression.sigma_for(sigma, table.names)
    if column is None and number is None:
        raise InputError("Each row of this model has its own sigma. Give `sigma` for the new rows.")
    if table.n_rows == 1:
        y, weights = (np.full(1, v) if isinstance(v, Real) else v for v in (y, weights))
    source, roles = design.schema.labelled(table, y, weights, sigma=column)
    source = replace(source, screen=replace(source.screen, needed=()))
    added, notes = _read(regression, source, roles, number, strict=True)
    if isinstance(basis, SplineBasis) and added.n_rows:
        low, high = basis.spline.knots[[0, -1]]
        # New rows often pass the ends a little, and a straight line serves for so short a way.
        if max(low - added.low[0], added.high[0] - high) > (high - low) / 10:
            notes.append(
                f"The new rows take {design.names[0]!r} well outside the spline's knots, where it "
                "can only go on straight. Fit again to let it bend."
            )
    return Regression(design, regression.settings, added, table.n_rows - added.n_rows, (*notes,))


def merged(first: Regression, later: Regression) -> Regression:
    statistics = first.statistics.merge(later.statistics)
    n_dropped, notes = first.n_dropped + later.n_dropped, dict.fromkeys(first.notes + later.notes)
    return replace(first, statistics=statistics, n_dropped=n_dropped, notes=(*notes,))


def _read(
    like: Regression, source: Source, roles: Roles, sigma: float | None, strict: bool
) -> tuple[Statistics, list[str]]:
    """One pass: the statistics of the source's rows, and warnings about them."""
    design, basis, forgetting = like.design, like.statistics.basis, like.settings.forgetting

    def task(chunk: Chunk) -> Statistics:
        return Statistics.of(basis, forgetting, design.batch(roles, sigma, strict, chunk))

    with serial_blas():
        total = source.total(task)
    if not np.all(np.abs(total.factor.upper) < LARGEST) or abs(total.origin) > LARGEST:
        raise InputError("The values are so large that their squares overflow. Change their units.")
    weights = [FRACTIONAL_WEIGHTS.format(source.screen.weights)] if total.fractional else []
    return total, source.notes() + weights


def check_alike(first: Regression, second: Regression) -> None:
    """Refuse two regressions whose statistics do not mean the same."""
    mine, theirs = _specification(first), _specification(second)
    unlike = [name for name in mine if name in theirs and mine[name] != theirs[name]]
    if "knots" in unlike:
        raise InputError(
            "The splines have different knots, so their bases cannot be reconciled. "
            "Use `update` to give one of them the other's rows."
        )
    one, other = first.design, second.design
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


def _specification(regression: Regression) -> dict[str, Any]:
    settings, basis = regression.settings, regression.statistics.basis
    common = {
        "alpha": settings.alpha,
        "prior mean": settings.mean,
        "noise (beta or sigma)": (settings.sigma, settings.relative),
        "forgetting": settings.forgetting,
        "basis": type(basis),
        "intercept": basis.intercept,
        "kinds of column": [column.kind for column in regression.design.schema.variables],
    }
    if isinstance(basis, SplineBasis):
        return common | {"knots": basis.spline.knots.tolist()}
    if isinstance(basis, Polynomial):
        return common | {"degree": (basis.degree, settings.choose_degree)}
    return common | {"features": regression.design.names}
