"""Run a fitted model over new rows, and warn of what it has not met."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, TypeVar

import numpy as np

from unbend.arrays import Encoded, Floats
from unbend.errors import warn
from unbend.passes.threads import merged, serial_blas
from unbend.tables.novelty import Novelty
from unbend.tables.schema import Schema
from unbend.tables.source import Source
from unbend.tables.table import Chunk
from unbend.tables.variable import Variable

Out = TypeVar("Out")
RowFunction = Callable[[Encoded], Iterable[Floats]]  # gives some new columns


def watched(
    source: Source,
    variables: Sequence[Variable],
    encode: Callable[[Chunk], Encoded],
    task: Callable[[Encoded, Chunk], Out],
    ranges: bool = True,
) -> Iterator[Out]:
    """The task's result for each chunk. The warnings come after the last."""

    def run(chunk: Chunk) -> tuple[Out, Novelty]:
        x = encode(chunk)
        return task(x, chunk), Novelty.of(variables, x, chunk)

    met = []
    with serial_blas():
        for out, novelty in source.map(run):
            met.append(novelty)
            yield out
    warn(source.notes() + merged(met).warnings(source.table.place if ranges else None))


def by_chunk(schema: Schema, data: Any, function: RowFunction) -> Iterator[Floats]:
    """The new columns by rows, for each chunk."""
    task = partial(_apply, function, None)
    return watched(schema.source(data), schema.variables, schema.encode, task)


def on_rows(schema: Schema, data: Any, function: RowFunction, n_columns: int) -> Floats:
    """The new columns by rows."""
    source = schema.source(data)
    # A worker cannot write into our array, so it sends its chunk back.
    out = None if source.table.remote else np.empty((n_columns, source.table.n_rows))
    chunks = [*watched(source, schema.variables, schema.encode, partial(_apply, function, out))]
    return np.hstack(chunks) if out is None else out


def _apply(function: RowFunction, out: Floats | None, x: Encoded, chunk: Chunk) -> Floats:
    if out is None:
        return np.array([*function(x)])
    first = int(chunk.rows[:1].sum())
    for column, values in zip(out, function(x), strict=True):
        column[first : first + len(chunk)] = values
    return out
