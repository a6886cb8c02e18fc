"""Rows into a record, and the checks on updates and merges."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from unbend.arguments import positive
from unbend.arrays import Floats
from unbend.bases.polynomial import Polynomial
from unbend.errors import InputError, listed
from unbend.models.linear.record import Batch, Features, Record
from unbend.models.linear.settings import is_number
from unbend.models.linear.smooth import Smooth
from unbend.passes.threads import serial_blas
from unbend.tables.source import FRACTIONAL_WEIGHTS, Source
from unbend.tables.table import Chunk, Table

if TYPE_CHECKING:
    from unbend.models.linear.model import LinearModel

FLOAT = np.dtype(float)
_NUMBERS = (float, int, np.floating, np.integer)


@dataclass(frozen=True)
class _Read:
    record: Record
    fractional: bool

    def merge(self, later: Self) -> Self:
        return type(self)(self.record.merge(later.record), self.fractional or later.fractional)


def _read(
    batch: Callable[[Chunk], Batch], basis: Features, forgetting: float, chunk: Chunk
) -> _Read:
    rows = batch(chunk)
    with np.errstate(all="ignore"):
        record = Record.of(basis, forgetting, rows)
    return _Read(record, rows.weights is not None and bool(np.any(rows.weights % 1)))


def read(
    source: Source, batch: Callable[[Chunk], Batch], basis: Features, forgetting: float
) -> tuple[Record, list[str]]:
    """One pass: the record of the source's rows, and warnings about them."""
    with serial_blas():
        found = source.total(partial(_read, batch, basis, forgetting))
    if not np.all(np.abs(found.record.factor.upper) < 1e150) or abs(found.record.origin) > 1e150:
        raise InputError("The values are so large that their squares overflow. Change their units.")
    weights = [FRACTIONAL_WEIGHTS.format(source.screen.weights)] if found.fractional else []
    return found.record, source.notes() + weights


def sigma_for(model: "LinearModel", table: Table, sigma: Any) -> tuple[Any, float | None]:
    """The sigma of new rows: as a column or an array, or else as one number, if there is one."""
    if sigma is None:
        column = model._inputs.sigma
        return (column, None) if column in table.names else (None, model._settings.sigma)
    check_takes_sigma(model)
    return (None, positive("sigma", sigma)) if is_number(sigma) else (sigma, None)


def check_takes_sigma(model: "LinearModel") -> None:
    if not model._settings.stated:
        raise InputError(
            "The model estimates its own noise, so it cannot take a `sigma` now. Fit it with "
            "`sigma` or `beta`, or leave `sigma` out."
        )


def more(
    model: "LinearModel", x: Any, y: Any, weights: Any, sigma: Any
) -> tuple[Record, int, list[str]]:
    """The model's record with these rows added, how many had no weight, and warnings."""
    inputs, record, table = model._inputs, model._record, model._inputs.table(x)
    column, number = sigma_for(model, table, sigma)
    if column is None and number is None:
        raise InputError("Each row of this model has its own sigma. Give `sigma` for the new rows.")
    y, weights = (
        np.full(table.n_rows, v) if is_number(v) and table.n_rows == 1 else v for v in (y, weights)
    )
    source, roles = inputs.schema.labelled(table, y, weights, sigma=column)
    source = replace(source, screen=replace(source.screen, needed=()))
    batch = partial(inputs.batch, roles, number, True)
    added, notes = read(source, batch, record.basis, record.factor.forgetting)
    if isinstance(record.basis, Smooth) and added.n_rows:
        low, high = record.basis.spline.knots[[0, -1]]
        if max(low - added.low[0], added.high[0] - high) > (high - low) / 10:
            notes.append(
                f"The new rows take {inputs.names[0]!r} well outside the spline's knots, where it "
                "can only go on straight. Fit again to let it bend."
            )
    return record.merge(added), table.n_rows - added.n_rows, notes


def one_number(value: Any) -> float | None:
    if type(value) in (np.ndarray, list, tuple) and np.shape(value) == (1,):
        value = value[0]
    return float(value) if isinstance(value, _NUMBERS) else None


def one_row(x: Any, names: list[str]) -> Floats | None:
    if type(x) is dict:
        x = [*map(x.get, names)]
    elif type(x) not in (np.ndarray, list, tuple):
        return None
    try:
        row = np.asarray(x)
    except ValueError:  # ragged, which the table will explain
        return None
    if row.ndim == 1 and row.dtype is FLOAT:
        return row
    one = row.dtype.kind in "fiu" and row.shape in [(len(names),), (1, len(names))]
    return row.astype(float).ravel() if one else None


def check_alike(model: "LinearModel", other: Any) -> None:
    if type(other) is not type(model):
        raise InputError(
            f"A {type(model).__name__} cannot merge with a {type(other).__name__}. Fit both alike."
        )
    mine: Any = model._record.basis
    theirs: Any = other._record.basis
    unlike = model._settings.differences(other._settings)
    if type(mine) is not type(theirs):
        unlike.append("basis")
    elif isinstance(mine, Smooth):
        if not np.array_equal(mine.spline.knots, theirs.spline.knots):
            raise InputError(
                "The splines have different knots, so their bases cannot be reconciled. "
                "Use `update` to give one of them the other's rows."
            )
    elif isinstance(mine, Polynomial):
        if (mine.degree, model._settings.choose_degree) != (
            theirs.degree,
            other._settings.choose_degree,
        ):
            unlike.append("degree")
    elif model._inputs.names != other._inputs.names:
        odd = sorted({*model._inputs.names} ^ {*other._inputs.names})
        unlike.append(f"features (only one has {listed(odd)})" if odd else "the features' order")
    named = [(m.target, m._inputs.names[0]) for m in (model, other)]
    for (one, two), role in zip(zip(*named, strict=True), "yx", strict=True):
        if not unlike and len({one, two} - {role, role + "_"}) > 1:  # bare arrays go with any name
            unlike.append(f"their columns ({one!r}; {two!r})")
    kinds = [[v.kind for v in m._inputs.schema.variables] for m in (model, other)]
    unlike += ["kinds of column"] * (not unlike and kinds[0] != kinds[1])
    unlike += ["intercept"] * (mine.intercept != theirs.intercept)
    if unlike:
        raise InputError(
            f"The models cannot merge: they differ in {' and '.join(unlike)}. Fit both alike."
        )
