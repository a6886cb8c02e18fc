"""Run a fitted model over new rows, and warn of what it has not met."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np

from unbend.arrays import Floats
from unbend.errors import warn
from unbend.models.novelty import Novelty
from unbend.models.schema import Schema
from unbend.models.source import Source
from unbend.passes.threads import merged, serial_blas
from unbend.tables.table import Chunk

# From encoded columns to some new ones.
RowFunction = Callable[[dict[str, Floats]], Iterable[Floats]]


def by_chunk(schema: Schema, data: Any, function: RowFunction) -> Iterator[Floats]:
    """The new columns by rows, for each chunk."""
    return _checked(schema, schema.source(data), function, None)


def on_rows(schema: Schema, data: Any, function: RowFunction, n_columns: int) -> Floats:
    """The new columns by rows."""
    source = schema.source(data)
    if source.table.remote:
        return np.hstack([*_checked(schema, source, function, None)])
    out = np.empty((n_columns, source.table.n_rows))
    for _ in _checked(schema, source, function, out):
        pass
    return out


def _checked(
    schema: Schema, source: Source, function: RowFunction, out: Floats | None
) -> Iterator[Floats]:
    met = []
    with serial_blas():
        for values, novelty in source.map(partial(_apply, schema, function, out)):
            met.append(novelty)
            yield values
    warn(source.notes() + merged(met).warnings(source.table.place))


def _apply(
    schema: Schema, function: RowFunction, out: Floats | None, chunk: Chunk
) -> tuple[Floats, Novelty]:
    x, first = schema.encode(chunk), int(chunk.rows[:1].sum())
    novelty = Novelty.of(schema.variables, x, chunk)
    if out is None:
        return np.array([*function(x)]), novelty
    for column, values in zip(out, function(x), strict=True):
        column[first : first + len(chunk)] = values
    return out, novelty
