"""Rows into a regression: the first ones, more of them, and those of another model."""

from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from unbend.bases.polynomial import Polynomial
from unbend.columns.table import Chunk
from unbend.curves import kept
from unbend.curves.advice import better_law
from unbend.curves.design import Design, Roles
from unbend.curves.diagnostics import neighbours
from unbend.curves.fit import Settings, refined
from unbend.curves.regression import Kept, Regression
from unbend.curves.spline import SplineBasis
from unbend.curves.statistics import Basis, Statistics
from unbend.errors import InputError, counted, listed
from unbend.laws.law import Law
from unbend.limits import MOST_KEPT, check_range
from unbend.moments.factor import LARGEST
from unbend.passes.threads import serial_blas
from unbend.tables.source import FRACTIONAL_WEIGHTS, Source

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


def fitted(
    empty: Regression, source: Source, law: Law | str | None = None, spread: bool = False
) -> Regression:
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
    if law or spread:
        regression = _with_kept_rows(regression, source, law, spread)
    notes = (*regression.notes, *neighbours(regression, source), *better_law(regression))
    regression = replace(regression, notes=notes).with_fit(regression.fit)
    small = source.table.n_rows * regression.fit.basis.size <= _MOST_REFINED
    plain = settings.alpha == 0 and settings.forgetting == 1 and not isinstance(basis, SplineBasis)
    if small and plain and not (source.table.remote or regression.kept):
        rows = design.batch(design.roles, settings.sigma, False, source.gathered())
        return regression.with_fit(refined(regression.fit, rows))
    return regression


def _with_kept_rows(
    read: Regression, source: Source, law: Law | str | None, spread: bool
) -> Regression:
    """A regression that has read this source, fitted again from the rows themselves."""
    design = read.design
    _check_kept(read.statistics.n_rows)
    rows = design.batch(design.roles, read.settings.sigma, False, source.gathered())
    return kept.refitted(read, Kept(rows, law, spread))


def _check_kept(count: int) -> None:
    if count > MOST_KEPT:
        raise InputError(
            f"A law, or a curve with `spread`, keeps its rows, and {count:,} are more than the "
            f"limit of {MOST_KEPT:,}. Fit a sample of them, or their means with `weights`."
        )


def updated(
    before: Regression, x: Any, y: Any, weights: Any, sigma: Any
) -> tuple[Regression, Regression]:
    """The regression with these rows too, and that of them alone. None may be incomplete."""
    source, roles, number = _new_rows(before, x, y, weights, sigma)
    added = _alone(before, source, roles, number)
    if before.kept is None or not added.statistics.n_rows:
        after = merged(before, added)
        return after.with_fit(before.fit) if before.kept else after, added
    _check_kept(before.statistics.n_rows + added.statistics.n_rows)
    rows = before.kept.rows.joined(before.design.batch(roles, number, True, source.gathered()))
    return kept.refitted(merged(before, added), replace(before.kept, rows=rows)), added


def _new_rows(
    regression: Regression, x: Any, y: Any, weights: Any, sigma: Any
) -> tuple[Source, Roles, float | None]:
    design = regression.design
    table = design.table(x)
    column, number = regression.sigma_for(sigma, table.names)
    if column is None and number is None:
        raise InputError("Each row of this model has its own sigma. Give `sigma` for the new rows.")
    if table.n_rows == 1:
        y, weights = (np.full(1, v) if isinstance(v, Real) else v for v in (y, weights))
    source, roles = design.schema.labelled(table, y, weights, sigma=column)
    return replace(source, screen=replace(source.screen, needed=())), roles, number


def _alone(regression: Regression, source: Source, roles: Roles, sigma: float | None) -> Regression:
    design, basis, table = regression.design, regression.statistics.basis, source.table
    added, notes = _read(regression, source, roles, sigma, strict=True)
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
    if first.kept or second.kept:
        raise InputError(
            "A law, or a curve with `spread`, has no sums to merge. Use `update` to give one the "
            "other's rows."
        )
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
