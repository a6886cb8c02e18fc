"""`update`: new rows join a curve's sums, or its kept rows are fitted again with them."""

from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from unbend.columns.table import Chunk
from unbend.driver import outliers
from unbend.driver.conjugate.spline import SplineBasis
from unbend.driver.conjugate.statistics import Statistics
from unbend.errors import InputError
from unbend.fitting.curves import kept, shape, sums
from unbend.fitting.curves.state import CurveState
from unbend.frames.features import Roles
from unbend.frames.rows import Rows
from unbend.passes.threads import serial_blas
from unbend.tables.observation import SIGMA
from unbend.tables.source import Source
from unbend.tables.weights import joining

_WORST = 50  # rows of each chunk, among which to look for outliers


def updated(
    before: CurveState, x: Any, y: Any, weights: Any, sigma: Any
) -> tuple[CurveState, list[str]]:
    """Return the state with these rows too, and warnings about them. None may be incomplete."""
    if before.borrows:
        raise InputError(
            "This curve was fitted together with others, which new rows would move too. Call "
            "`update` on the whole set."
        )
    table = before.features.table(x)
    column, number = before.sigma_for(sigma, table.names)
    if column is None and number is None:
        raise InputError("Each row of this model has its own sigma. Give `sigma` for the new rows.")
    if table.n_rows == 1:
        y, weights = (np.full(1, v) if isinstance(v, Real) else v for v in (y, weights))
    source, roles = before.features.schema.labelled(
        table, y, weights, sigma=column, sigma_x=before.features.roles.get("sigma_x")
    )
    source = replace(source, screen=replace(source.screen, needed=()))
    source = joining(source, before.features.schema.weight_unit)
    if before.kept:
        after, notes = _refitted(before, before.kept.rows, source, roles, number)
    else:
        after, notes = _summed(before, source, roles, number)
    if isinstance(basis := before.learned.basis, SplineBasis):
        low, high = basis.spline.knots[[0, -1]]
        now, then = after.ranges[:, 0], before.ranges[:, 0]
        # New rows often pass the ends a little, and a straight line serves for so short a way.
        if max(low - now[0], now[1] - high) > (high - low) / 10 and np.any(now != then):
            notes.append(
                f"The new rows take {before.features.names[0]!r} well outside the spline's knots, "
                "where it can only go on straight. Fit again to let it bend."
            )
    after.notes = (*dict.fromkeys([*before.notes, *notes]),)
    return after, notes


def _summed(
    before: CurveState, source: Source, roles: Roles, sigma: float | None
) -> tuple[CurveState, list[str]]:
    """Add the rows to the sums, less any lone ones that the model so far misses by far."""
    added = sums.of_rows(before, source, roles, sigma, strict=True)
    recur = before.n_outliers + 1 >= outliers.RECURRING
    if recur or not before.robust or before.why_unsolved or not before.posterior.dof >= 2:
        return sums.merged(before, added), [*added.notes]

    def worst(chunk: Chunk) -> Chunk:
        errors = before.residuals(sums.rows_of(before, chunk, roles, sigma))
        return chunk.take(np.argsort(-np.abs(errors))[:_WORST])

    new, old = sums.rows_of(before, source.gathered(worst), roles, sigma), before.sample
    rows, is_new = Rows.stack([old, new]), np.arange(len(old) + len(new)) >= len(old)
    missed = kept.errors(before, rows, is_new)
    far = rows.numbers[outliers.lone(missed.far() & is_new, missed.scaled)].tolist()
    if not far:
        return sums.merged(before, added), [*added.notes]
    source = replace(source, screen=replace(source.screen, outliers=(*far,)))
    added = sums.of_rows(before, source, roles, sigma, strict=True)
    added = replace(added, n_dropped=added.n_dropped - len(far), n_outliers=len(far))
    note = outliers.warning(
        before.features.target, sorted(far), source.table.place, outliers.SET_ASIDE
    )
    return sums.merged(before, added), [*added.notes, note]


@serial_blas()
def merged(first: CurveState, second: CurveState) -> CurveState:
    """Return the state of both sets of rows. Two plain curves choose their shape again."""
    if any(state.kept and not state.plain for state in (first, second)):
        raise InputError(
            "A law, or a curve with `spread`, has no sums to merge. Use `update` to give one the "
            "other's rows."
        )
    one, other = (as_sums(state, weighted=False) for state in (first, second))
    sums.check_alike(one, other)
    both = sums.merged(one, other)
    rows = [state.kept.rows if state.kept else state.sample for state in (first, second)]
    has_all = sum(map(len, rows)) == both.n_fitted and all(some.are_real for some in rows)
    if not (has_all and (first.kept or second.kept)):
        return both
    (x,), name = second.features.expand(rows[1].x), first.features.names[0]
    rows[1] = replace(rows[1], x={name: x, SIGMA: rows[1].x[SIGMA]})
    spread = False if both.settings.stated else None
    law = shape.as_law(both, Rows.stack(rows), spread)
    return kept.profiled(law) if law else both


def as_sums(state: CurveState, weighted: bool = True) -> CurveState:
    """Return sums in place of any kept rows: `weighted` by their spread, for the same posterior."""
    if state.kept is None:
        return state
    rows, spread = state.kept.rows, getattr(state.family, "spread", None) if weighted else None
    x = state.features.expand(rows.x)
    sigma = spread(state.posterior.curve(x)) if spread else rows.x[SIGMA]
    summed = replace(
        state, learned=Statistics.of(state.kept.basis, 1.0, x, rows, sigma), spread=spread
    )
    return summed.with_posterior(state.posterior) if weighted else summed


@serial_blas()
def _refitted(
    before: CurveState, old: Rows, source: Source, roles: Roles, sigma: float | None
) -> tuple[CurveState, list[str]]:
    """Only a new row can be set aside, since only a new one can be named."""
    kept.check_size(len(old) + source.table.n_rows)
    new, notes = kept.checked_rows(before, before.family, source, roles, source.gathered(), sigma)
    first, after = before.n_rows + before.n_dropped, before.with_posterior(before.posterior)
    after.n_dropped += source.table.n_rows - len(new)
    if not len(new):
        return after, notes
    rows = Rows.stack([old, replace(new, numbers=first + new.numbers)])
    after = kept.refitted(after, rows)
    if after.robust and (far := [k for k in kept.outlying(after, rows) if k >= first]):
        after = kept.refitted(after, rows.take(~np.isin(rows.numbers, far)))
        after.n_outliers += len(far)
        numbers = [k - first for k in far]
        notes.append(
            outliers.warning(after.features.target, numbers, source.table.place, outliers.SET_ASIDE)
        )
    return kept.profiled(after), notes
