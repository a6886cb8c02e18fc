"""Run many curves over new rows, learn from more, and check them on rows held out."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from numbers import Real
from typing import Any, TypeVar

import numpy as np

from unbend.arrays import Bools, Encoded, Floats
from unbend.bases.polynomial import Polynomial
from unbend.columns.table import Chunk, Table
from unbend.errors import InputError, counted, listed, no_such, warn
from unbend.fitting.checks.checks import Checks
from unbend.fitting.checks.holdout import HeldOut, Split, held_out, splits
from unbend.fitting.curves import kept, prediction
from unbend.fitting.curves.state import CurveState, Kept
from unbend.fitting.many import pipeline
from unbend.fitting.many.posterior import Posterior
from unbend.fitting.many.predictor import ManyPredictor
from unbend.fitting.many.state import Many
from unbend.frames.rows import Rows
from unbend.passes.threads import serial_blas
from unbend.tables.observation import CURVE
from unbend.tables.source import Source
from unbend.tables.variable import UNSEEN, Variable
from unbend.tables.weights import joining
from unbend.tables.wide import Stacked

Out = TypeVar("Out")

_CHECKED = 2**13  # rows, which tell an error to about 1%


def as_one(fit: Many) -> CurveState:
    """Return all the rows as one curve that is not fitted. It knows how to read new rows."""
    return CurveState(
        fit.features, fit.settings, Kept(fit.rows, Polynomial(0, True), None, fit.family)
    )


def labels_needed(fit: Many, table: Table) -> dict[str, Any]:
    """Return the kinds of the columns of labels. Rows with no subject are of a new one."""
    by, groups = fit.request.by, fit.request.groups
    if by and by.name not in table.names:
        raise InputError(
            f"{no_such('column', by.name, table.names)} It says which curve each row follows. "
            f"Add it, or take one curve, as in curve[{by.labels[0]!r}]."
        )
    return {v.name: "level" for v in (by, groups) if v and v.name in table.names}


def units_of(fit: Many, chunk: Chunk) -> Floats:
    """Return each row's unit, or NaN if its level has no curve."""
    by, groups = fit.request.by, fit.request.groups
    levels = by.encode(chunk[by.name]) if by else np.zeros(len(chunk))
    subjects = np.full(len(chunk), UNSEEN)
    if groups and groups.name in chunk.columns:
        subjects = groups.encode(chunk[groups.name])
    return _units(fit, np.where(levels == UNSEEN, np.nan, levels), subjects)


def _units(fit: Many, levels: Floats, subjects: Floats) -> Floats:
    if not (fit.request.groups and fit.population):
        return levels
    width = len(fit.request.groups.labels)
    keys = fit.population.levels * width + fit.population.subjects
    wanted = np.where(subjects == UNSEEN, -1, levels * width + subjects)
    found = np.searchsorted(keys, wanted).clip(max=len(keys) - 1)
    return np.where(
        keys[found] == wanted, found, fit.n_curves + fit.population.typical.shape[1] + levels
    )


def by_chunk(
    fit: Many, data: Any, task: Callable[[Encoded], Out], sigma: Any = False
) -> Iterator[Out]:
    """Yield the task's result for each chunk. Rows have a sigma, unless that is False."""
    state, lost = as_one(fit), list[int]()
    table = fit.features.table(data)

    def with_units(x: Encoded, chunk: Chunk) -> tuple[Out, int]:
        units = units_of(fit, chunk)
        return task({**x, CURVE: units}), int(np.sum(~has_curve(fit, units)))

    for out, count in prediction.over_table(
        state, table, with_units, sigma, labels_needed(fit, table)
    ):
        lost.append(count)
        yield out
    if sum(lost) and fit.request.by:
        warn(
            [
                f"In {counted(sum(lost), 'row')}, {fit.request.by.name!r} has a level that has no "
                "curve. Results there are NaN."
            ]
        )


def has_curve(fit: Many, units: Floats) -> Bools:
    return ~np.isnan(units) if fit.population else np.isin(units, fit.fitted)


def labelled(
    fit: Many, data: Any, y: Any, weights: Any, sigma: Any
) -> tuple[Rows, Chunk, Source, list[str]]:
    """Read new rows with their targets."""
    state, table = as_one(fit), fit.features.table(data)
    if y is None and (by := fit.request.by) and not {by.name, fit.features.target} & {*table.names}:
        table = _stacked(fit, by, table)
    column, number = state.sigma_for(sigma, table.names)
    if column is None and number is None:
        raise InputError("Each row of this model has its own sigma. Give `sigma` for the new rows.")
    if table.n_rows == 1:
        y, weights = (np.full(1, v) if isinstance(v, Real) else v for v in (y, weights))
    more = {"sigma": column, "sigma_x": fit.features.roles.get("sigma_x")}
    source, roles = fit.features.schema.labelled(table, y, weights, **more)
    labels = labels_needed(fit, table)
    needed = (
        *source.screen.needed,
        *fit.features.names,
        *([fit.request.by.name] if fit.request.by else []),
    )
    source = replace(
        source, kinds={**source.kinds, **labels}, screen=replace(source.screen, needed=needed)
    )
    source = joining(source, fit.features.schema.weight_unit)
    kept.check_size(len(fit.rows) + source.table.n_rows)
    rows, notes = kept.checked_rows(
        state, fit.family, source, roles, chunk := source.gathered(), number
    )
    return rows, chunk, source, notes


def _stacked(fit: Many, by: Variable, table: Table) -> Table:
    """Curves that came from a wide table take more rows in that form, under their own names."""
    schema = fit.features.schema
    others = [
        *fit.features.names,
        *fit.features.roles.values(),
        *schema.observation.columns.values(),
    ]
    if not (curves := [name for name in table.names if name in by.labels]):
        return table
    long = Stacked(table, curves, [name for name in others if name in table.names])
    return long if (long.by, long.target) == (by.name, fit.features.target) else table


def updated(fit: Many, data: Any, y: Any, weights: Any, sigma: Any) -> tuple[Many, list[str]]:
    """Fit again with these rows too. Only a new row can be named, and so set aside."""
    new, chunk, source, notes = labelled(fit, data, y, weights, sigma)
    if (groups := fit.request.groups) and (
        groups.name not in chunk.columns or np.isnan(chunk[groups.name].values).any()
    ):
        raise InputError(f"Each new row needs its subject. Give it in {listed([groups.name])}.")
    new, request = pipeline.with_labels(new, chunk, fit.request, source)
    first = len(fit.rows) + len(fit.outlying_curves) + fit.n_dropped
    rows = Rows.stack([pipeline.labelled(fit), replace(new, numbers=first + new.numbers)])
    dropped = fit.n_dropped + source.table.n_rows - len(new)
    after, far = pipeline.refitted(replace(fit, request=request, n_dropped=dropped), rows, first)
    after = pipeline.noting(replace(after, notes=()), far - first, source.table.place)
    notes += after.notes
    return replace(after, notes=(*dict.fromkeys([*fit.notes, *notes]),)), notes


@serial_blas()
def checks(fit: Many) -> Checks | None:
    """Hold out rows of some whole curves, and fit those curves again."""
    rows = pipeline.labelled(fit)
    rows = rows.take(np.isin(fit.curve_of, fit.fitted[:: -(-len(rows) // _CHECKED)]))
    like = replace(fit, request=replace(fit.request, robust=False), remote=False)

    def predicted(split: Split) -> HeldOut:
        left = rows.repeats - np.bincount(split.test, split.repeats, len(rows))
        rest = pipeline.refitted(like, rows.take(left > 0, left[left > 0]))[0]
        test = rows.take(split.test, split.repeats)
        units = _units(rest, test.x[pipeline.LEVEL], test.x[pipeline.SUBJECT])
        test = replace(test, x={**test.x, CURVE: units}).take(has_curve(rest, units))
        return HeldOut.of(
            rest.family, test, ManyPredictor(Posterior.of(rest)).model.predictive(test.x)
        )

    if (held := held_out(splits(rows, 0), predicted)) is None:
        return None
    return Checks.of(fit.family, held, "row {} (counting from 0)".format, len(fit.rows))
