"""Run a fitted model over new rows, and warn of values unlike the training data's."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, TypeVar

import numpy as np

from unbend.arrays import Encoded, Floats
from unbend.columns.table import Chunk
from unbend.errors import warn
from unbend.passes.threads import merged, serial_blas
from unbend.tables.familiar import Familiar, Strangers
from unbend.tables.novelty import Novelty
from unbend.tables.schema import Schema
from unbend.tables.source import Source
from unbend.tables.variable import Variable

Out = TypeVar("Out")
RowFunction = Callable[[Encoded], Iterable[Floats]]  # gives some new columns


def watched(
    source: Source,
    variables: Sequence[Variable],
    encode: Callable[[Chunk], Encoded],
    task: Callable[[Encoded, Chunk], Out],
    ranges: bool = True,
    familiar: Familiar | None = None,
) -> Iterator[Out]:
    """Yield the task's result for each chunk, and then warn of any unfamiliar values."""

    def run(chunk: Chunk) -> tuple[Out, Novelty, Strangers | None]:
        x = encode(chunk)
        strange = Strangers.of(familiar, x, chunk.rows) if familiar else None
        return task(x, chunk), Novelty.of(variables, x, chunk), strange

    novelties, strangers = [], []
    place = source.table.place
    with serial_blas():
        for out, novelty, strange in source.map(run):
            novelties.append(novelty)
            strangers += [strange] if strange else []
            yield out
    combinations = merged(strangers).warnings(familiar, place) if familiar else []
    warn(source.notes() + merged(novelties).warnings(place if ranges else None) + combinations)


def by_chunk(
    schema: Schema, data: Any, function: RowFunction, familiar: Familiar | None = None
) -> Iterator[Floats]:
    """Yield the function's values for each chunk, as an array of columns by rows."""
    task = partial(_apply, function, None)
    return watched(schema.source(data), schema.variables, schema.encode, task, familiar=familiar)


def on_rows(
    schema: Schema,
    data: Any,
    function: RowFunction,
    n_columns: int,
    familiar: Familiar | None = None,
) -> Floats:
    """Return the function's values for all the rows, as an array of columns by rows."""
    source = schema.source(data)
    # A worker cannot write into our array, so it sends its chunk back.
    out = None if source.table.remote else np.empty((n_columns, source.table.n_rows))
    task = partial(_apply, function, out)
    chunks = [*watched(source, schema.variables, schema.encode, task, familiar=familiar)]
    return np.hstack(chunks) if out is None else out


def _apply(function: RowFunction, out: Floats | None, x: Encoded, chunk: Chunk) -> Floats:
    if out is None:
        return np.array([*function(x)])
    first = int(chunk.rows[:1].sum())
    for column, values in zip(out, function(x), strict=True):
        column[first : first + len(chunk)] = values
    return out
