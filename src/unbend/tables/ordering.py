"""A table's rows in time order, and a sample that keeps neighbours together."""

from collections.abc import Iterator, Mapping
from copy import copy
from dataclasses import replace
from functools import partial

import numpy as np

from unbend.arrays import Floats, Ints
from unbend.columns.column import Kind
from unbend.columns.table import Chunk, Part, Table, spans
from unbend.errors import InputError
from unbend.limits import MOST_SORTED
from unbend.tables.index import Index
from unbend.tables.source import Source
from unbend.tables.survey import SAMPLE_ROWS, compacted

RUN = 256  # rows: longer runs show slower drift directly, and fewer parts of the table


def spread_evenly(counts: Ints) -> Floats:
    """Return multiples of the golden ratio modulo 1, which keep step with no cycle."""
    return np.asarray((5**0.5 - 1) / 2 * counts % 1, float)


def by_time(chunk: Chunk, time: str) -> Chunk:
    return chunk.take(np.argsort(chunk[time].values, kind="stable"))


def ordered(source: Source, index: Index) -> Source:
    """Return the source with each series in time order. Only what fits in memory can be sorted."""
    assert index.time is not None
    table, name = source.table, index.time.name
    if (row := _first_step_back(source, index)) is None:
        return source
    in_memory = len(table.as_given(source.kinds)) == len(source.kinds)
    if not in_memory and table.n_rows * len(source.kinds) > MOST_SORTED:
        raise InputError(
            f"Column {name!r} goes back in time at {table.place(row)}, and the table is too large "
            f"to sort in memory. Sort it by {name!r} first."
        )
    return replace(source, table=InMemory(table, by_time(source.gathered(), name)))


def in_runs(source: Source, index: Index, n_rows: int, seed: int) -> Chunk:
    """Sample an ordered source's rows, in runs of neighbours within each series."""
    counts, pieces = np.zeros(_n_series(index), np.int64), []
    offsets = np.random.default_rng(seed).random(len(counts))
    for chunk in source.map(copy):
        places, series, _ = _by_series(index, replace(chunk, rows=np.arange(len(chunk))))
        ranks = counts[series] + np.arange(len(series)) - np.searchsorted(series, series)
        counts += np.bincount(series, minlength=len(counts))
        kept = (offsets[series] + spread_evenly(ranks // RUN)) % 1 < SAMPLE_ROWS / n_rows
        pieces.append(compacted(chunk.take(np.sort(places[kept]))))
    return Chunk.stack(pieces)


def _first_step_back(source: Source, index: Index) -> int | None:
    latest = np.full(_n_series(index), -np.inf)
    narrow = Source(source.table, {name: source.kinds[name] for name in index.kinds(source.table)})
    for numbers, series, time in narrow.map(partial(_by_series, index)):
        before = np.where(np.diff(series, prepend=-1) > 0, latest[series], np.roll(time, 1))
        if (time < before).any():
            return int(numbers[time < before].min())
        np.maximum.at(latest, series, time)
    return None


def _n_series(index: Index) -> int:
    return len(index.groups.labels) if index.groups else 1


def _by_series(index: Index, chunk: Chunk) -> tuple[Ints, Ints, Floats]:
    """Return the numbers, series and times of the rows with a series and a time, by series."""
    assert index.time is not None
    x = replace(index, cycles=()).encode(chunk)
    time = x[index.time.name]
    series = (x[index.groups.name] if index.groups else np.zeros(len(time))).astype(np.int64)
    order = np.argsort(series, kind="stable")
    order = order[(series[order] >= 0) & ~np.isnan(time[order])]
    return chunk.rows[order], series[order], time[order]


class InMemory(Table):
    """Some of a table's rows in memory, in any order. They keep their numbers."""

    def __init__(self, table: Table, rows: Chunk) -> None:
        self.table, self.rows, self.names, self.n_rows = table, rows, [*rows.columns], len(rows)

    def kind(self, name: str) -> Kind:
        return self.rows[name].kind

    def parts(self, kinds: Mapping[str, Kind]) -> Iterator[Part]:
        return (partial(self.rows.take, slice(*span)) for span in spans(self.n_rows, len(kinds)))

    def place(self, row: int) -> str:
        return self.table.place(row)
