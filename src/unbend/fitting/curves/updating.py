"""`update`: new rows join a curve's sums, or its kept rows are fitted again with them."""

from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from unbend.driver import outliers
from unbend.driver.conjugate.spline import SplineBasis
from unbend.errors import InputError
from unbend.fitting.curves import kept, sums
from unbend.fitting.curves.state import CurveState
from unbend.frames.features import Roles
from unbend.frames.rows import Rows
from unbend.passes.threads import serial_blas
from unbend.tables.source import Source


def updated(
    before: CurveState, x: Any, y: Any, weights: Any, sigma: Any
) -> tuple[CurveState, list[str]]:
    """Return the state with these rows too, and warnings about them. None may be incomplete."""
    table = before.features.table(x)
    column, number = before.sigma_for(sigma, table.names)
    if column is None and number is None:
        raise InputError("Each row of this model has its own sigma. Give `sigma` for the new rows.")
    if table.n_rows == 1:
        y, weights = (np.full(1, v) if isinstance(v, Real) else v for v in (y, weights))
    source, roles = before.features.schema.labelled(table, y, weights, sigma=column)
    source = replace(source, screen=replace(source.screen, needed=()))
    if before.kept:
        after, notes = _refitted(before, before.kept.rows, source, roles, number)
    else:
        added = sums.of_rows(before, source, roles, number, strict=True)
        after, notes = sums.merged(before, added), [*added.notes]
    if isinstance(basis := before.learned.basis, SplineBasis):
        (low, high), now, then = (
            basis.spline.knots[[0, -1]],
            after.ranges[:, 0],
            before.ranges[:, 0],
        )
        # New rows often pass the ends a little, and a straight line serves for so short a way.
        if max(low - now[0], now[1] - high) > (high - low) / 10 and np.any(now != then):
            notes.append(
                f"The new rows take {before.features.names[0]!r} well outside the spline's knots, "
                "where it can only go on straight. Fit again to let it bend."
            )
    after.notes = (*dict.fromkeys([*before.notes, *notes]),)
    return after, notes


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
        notes.append(outliers.warning(after.features.target, numbers, source.table.place, True))
    return kept.profiled(after), notes
