"""Run a fitted model over new rows, and warn of what it has not met."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from unbend.arrays import Floats
from unbend.errors import warn
from unbend.models.novelty import Novelty
from unbend.models.schema import Schema
from unbend.passes.threads import merged, serial_blas
from unbend.tables.table import Chunk

# From encoded columns to an array with the rows along its last axis.
RowFunction = Callable[[dict[str, Floats]], Floats]


def by_chunk(schema: Schema, data: Any, function: RowFunction) -> Iterator[Floats]:
    source, met = schema.source(data), []
    with serial_blas():
        for values, novelty in source.map(partial(_apply, schema, function)):
            met.append(novelty)
            yield values
    warn(source.notes() + merged(met).warnings(source.table.place))


def on_rows(schema: Schema, data: Any, function: RowFunction) -> Floats:
    return np.concatenate([*by_chunk(schema, data, function)], axis=-1)


def _apply(schema: Schema, function: RowFunction, chunk: Chunk) -> tuple[Floats, Novelty]:
    x = schema.encode(chunk)
    return function(x), Novelty.of(schema.variables, x, chunk)
