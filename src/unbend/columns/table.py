"""A table: named columns that can be read again and again, a part at a time."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np

from unbend.arrays import Floats, Ints
from unbend.columns.column import Column, Kind, stack
from unbend.columns.labels import Label
from unbend.columns.missing import NumberRange
from unbend.columns.reading import Reading
from unbend.columns.values import declared_order, to_column
from unbend.errors import InputError, listed, no_such
from unbend.passes import cluster, threads

Out = TypeVar("Out")

ROW_LABELS = "__null_dask_index__", "__index_level_"  # how Dask and pandas name a stored index

CHUNK_ROWS = 2**17  # 1 MB a column: longer chunks cost memory, and shorter ones overhead
_CHUNK_CELLS = 2**21  # 16 MB for each thread: the allocator reuses no larger block
_FEWEST_CHUNK_ROWS = 2**14  # so that work on the rows outweighs merging a wide table's sums


def chunk_rows(n_columns: int) -> int:
    """Wide tables get shorter chunks."""
    return min(CHUNK_ROWS, max(_CHUNK_CELLS // max(n_columns, 1), _FEWEST_CHUNK_ROWS))


def spans(n_rows: int, n_columns: int) -> Iterator[tuple[int, int]]:
    """Return each chunk's start and stop rows. The lengths are alike, to share work evenly."""
    count = max(-(-n_rows // chunk_rows(n_columns)), 1)
    return pairwise(k * n_rows // count for k in range(count + 1))


@dataclass(frozen=True)
class Chunk:
    """Some rows of a table, with their numbers in it."""

    rows: Ints
    columns: Mapping[str, Column]

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, name: str) -> Column:
        return self.columns[name]

    def take(self, which: Any) -> "Chunk":
        return Chunk(self.rows[which], {k: c.take(which) for k, c in self.columns.items()})

    @staticmethod
    def stack(chunks: Iterable["Chunk"]) -> "Chunk":
        parts = list(chunks)
        columns = {name: stack([part[name] for part in parts]) for name in parts[0].columns}
        return Chunk(np.concatenate([part.rows for part in parts]), columns)


# A part reads its chunk when it is called, so that the reading can happen on another thread.
Part = Callable[[], Chunk]


class Table(ABC):
    names: list[str]
    remote = False  # whether its passes run on Dask
    uses_polars = False
    array_width: int | None = None  # for a bare array, whose columns have only their places
    unnamed: Sequence[str] = ()  # the columns that a file gave no heading
    learned = Reading()  # how to read it: as a model's training table was, or with codes just found

    @cached_property
    def n_rows(self) -> int:
        """The number of rows. A subclass sets it or counts them, which may take a pass."""
        raise NotImplementedError

    @abstractmethod
    def kind(self, name: str) -> Kind:
        """Return the column's kind when none is asked for."""

    @abstractmethod
    def parts(self, kinds: Mapping[str, Kind]) -> Iterator[Part]:
        """Yield the named columns, read as the given kinds. An empty table has one empty part."""

    def views(self, kinds: Mapping[str, Kind]) -> Iterator[Part] | None:
        """Yield parts that copy nothing, whatever the strides, if the table is in memory."""
        return None

    def place(self, row: int) -> str:
        """Say where the user will find a row."""
        return f"row {row} (counting from 0)"

    def notes(self, kinds: Mapping[str, Kind]) -> list[str]:
        """Return warnings about how these columns were read."""
        return _misaligned(self.as_given(kinds))

    def order(self, name: str) -> tuple[Label, ...]:
        """Return the column's levels, lowest first, if the table declares an order."""
        return declared_order(self.as_given([name]).get(name, ()))

    def as_given(self, names: Iterable[str]) -> dict[str, Any]:
        """Return the user's original objects for those of these columns that are in memory."""
        return {}

    def reading(self, kinds: Mapping[str, Kind]) -> Reading:
        return Reading()

    def as_at(self, fitting: Reading) -> "Table":
        """Return this table, set to be read as a model's training table was."""
        table = copy.copy(self)
        table.learned = fitting
        return table

    def numbers_rows(self, name: str) -> bool:
        """Whether the column is an index that a program wrote, and so no predictor."""
        return name.startswith(ROW_LABELS)

    def ranges(self, names: Sequence[str]) -> dict[str, NumberRange]:
        """Summarise these columns of numbers."""
        by_part = self.run(_ranges, self.parts(dict.fromkeys(names, "number")))
        return dict(zip(names, map(threads.merged, zip(*by_part, strict=True)), strict=True))

    def run(self, task: Callable[[Any], Out], items: Iterable[Any]) -> Iterator[Out]:
        """Map the task over the items in order, on Dask or on local threads."""
        return cluster.in_order(task, items) if self.remote else threads.in_order(task, items)

    def joined(self, beside: Mapping[str, Any]) -> "Table":
        """Return the table with these columns added."""
        return Joined(self, beside)

    def holds(self, name: str, values: Any) -> bool:
        """Whether these values are known to be the table's own column of that name."""
        return False

    def require(self, names: Iterable[str]) -> None:
        for name in names:
            if name not in self.names:
                raise InputError(no_such("column", name, self.names))


def _ranges(part: Part) -> list[NumberRange]:
    return [NumberRange.of(column.values) for column in part().columns.values()]


class Frame(Table):
    """Columns in memory. Each is typed when first asked for, so the rest may hold anything."""

    def __init__(self, cells: Mapping[str, Any], n_rows: int, array_width: int | None = None):
        self.cells, self.names, self.array_width = cells, list(cells), array_width
        self.n_rows = n_rows
        self._typed: dict[tuple[str, Kind | None], Column] = {}

    def column(self, name: str, kind: Kind | None = None) -> Column:
        if (name, kind) not in self._typed:
            column = to_column(self.cells[name], name, kind)
            self._typed[name, kind] = self._typed[name, column.kind] = column
        return self._typed[name, kind]

    def kind(self, name: str) -> Kind:
        return self.column(name).kind

    def as_given(self, names: Iterable[str]) -> dict[str, Any]:
        return {name: self.cells[name] for name in names if name in self.cells}

    def holds(self, name: str, values: Any) -> bool:
        if name not in self.cells:
            return False
        held, given = self.column(name), to_column(values, name)
        return held.labels == given.labels and np.array_equal(held.values, given.values, True)

    def parts(self, kinds: Mapping[str, Kind]) -> Iterator[Part]:
        return (partial(_packed, part) for part in self._cuts(kinds, len(kinds)))

    def views(self, kinds: Mapping[str, Kind]) -> Iterator[Part] | None:
        return self._cuts(kinds, 1)  # they take no memory, so a wide table's are as long as any

    def _cuts(self, kinds: Mapping[str, Kind], width: int) -> Iterator[Part]:
        columns = {name: self.column(name, kind) for name, kind in kinds.items()}
        for span in spans(self.n_rows, width):
            yield partial(_cut, columns, *span)


def _cut(columns: Mapping[str, Column], first: int, stop: int) -> Chunk:
    cut = {name: column.take(slice(first, stop)) for name, column in columns.items()}
    return Chunk(np.arange(first, stop), cut)


def _packed(part: Part) -> Chunk:
    cut = dict((chunk := part()).columns)
    for name, column in cut.items():
        if not column.values.flags.c_contiguous:
            cut[name] = replace(column, values=np.ascontiguousarray(column.values))
    return Chunk(chunk.rows, cut)


class Matrix(Frame):
    """A 2-D array of floats that is stored row by row."""

    def __init__(self, array: Floats) -> None:
        super().__init__({f"x{j}": column for j, column in enumerate(array.T)}, *array.shape)
        self.array = array

    def kind(self, name: str) -> Kind:
        return "number"

    def parts(self, kinds: Mapping[str, Kind]) -> Iterator[Part]:
        # Transposing handles every column, which is wasted if only a few are wanted.
        if {*kinds.values()} != {"number"} or 4 * len(kinds) < len(self.names):
            return super().parts(kinds)
        return (partial(self._transposed, kinds, *span) for span in spans(self.n_rows, len(kinds)))

    def views(self, kinds: Mapping[str, Kind]) -> Iterator[Part] | None:
        return super().views(kinds) if self.array.dtype == float else None

    def _transposed(self, names: Iterable[str], first: int, stop: int) -> Chunk:
        # A column at a time would read the whole chunk from memory again for each column.
        block, transposed = self.array[first:stop], np.empty((len(self.names), stop - first))
        for at in range(0, len(block), 1024):  # few enough rows to stay in the cache
            transposed[:, at : at + 1024] = block[at : at + 1024].T
        columns = {name: Column("number", transposed[int(name[1:])]) for name in names}
        return Chunk(np.arange(first, stop), columns)


class Joined(Table):
    """A table, and arrays that were given beside it as its target, weights or groups."""

    def __init__(self, table: Table, beside: Mapping[str, Any]) -> None:
        self.table, self.beside, self.n_rows = table, Frame(beside, table.n_rows), table.n_rows
        self.names, self.array_width = [*table.names, *beside], table.array_width
        self.learned = table.learned
        for name in beside:
            if (length := len(self.beside.column(name))) != table.n_rows:
                raise InputError(
                    f"The lengths differ: {name!r} has {length:,} values and the table has "
                    f"{table.n_rows:,} rows. Give one value for each row."
                )

    def kind(self, name: str) -> Kind:
        return (self.beside if name in self.beside.names else self.table).kind(name)

    def order(self, name: str) -> tuple[Label, ...]:
        return (self.beside if name in self.beside.names else self.table).order(name)

    def as_at(self, fitting: Reading) -> Table:
        table = copy.copy(self)
        table.table, table.learned = self.table.as_at(fitting), fitting
        return table

    def numbers_rows(self, name: str) -> bool:
        return name not in self.beside.names and self.table.numbers_rows(name)

    def _table_kinds(self, kinds: Mapping[str, Kind]) -> dict[str, Kind]:
        return {name: kind for name, kind in kinds.items() if name not in self.beside.names}

    def parts(self, kinds: Mapping[str, Kind]) -> Iterator[Part]:
        return self._with_beside(self.table.parts(self._table_kinds(kinds)), kinds)

    def views(self, kinds: Mapping[str, Kind]) -> Iterator[Part] | None:
        parts = self.table.views(self._table_kinds(kinds))
        return None if parts is None else self._with_beside(parts, kinds)

    def _with_beside(self, parts: Iterator[Part], kinds: Mapping[str, Kind]) -> Iterator[Part]:
        more = {k: self.beside.column(k, kinds[k]) for k in self.beside.names if k in kinds}
        for part in parts:
            yield partial(_join, part, more)

    def place(self, row: int) -> str:
        return self.table.place(row)

    def notes(self, kinds: Mapping[str, Kind]) -> list[str]:
        notes = self.table.notes(self._table_kinds(kinds)) + super().notes(kinds)
        return list(dict.fromkeys(notes))

    def as_given(self, names: Iterable[str]) -> dict[str, Any]:
        return self.table.as_given(names) | self.beside.as_given(names)

    def reading(self, kinds: Mapping[str, Kind]) -> Reading:
        return self.table.reading(self._table_kinds(kinds))


def _join(part: Part, more: Mapping[str, Column]) -> Chunk:
    chunk = part()
    return Chunk(chunk.rows, {**chunk.columns, **{k: c.take(chunk.rows) for k, c in more.items()}})


def _index_of(values: Any) -> Any:
    """Return the row labels of a pandas object, or None for anything else."""
    return values.index if hasattr(type(values), "iat") else None


def indexed_like(given: Any, values: Any) -> Any:
    """Return the values as a series with the index of `given`, if that is a pandas object."""
    if (index := _index_of(given)) is None:
        return values
    from narwhals.dependencies import get_pandas

    return get_pandas().Series(values, index)


def _misaligned(columns: Mapping[str, Any]) -> list[str]:
    """Warn of any series whose index holds the first series' labels in another order.

    Columns are matched by position, where pandas would have matched them by label.
    """
    indexes = {
        k: index for k, column in columns.items() if (index := _index_of(column)) is not None
    }
    if not indexes:
        return []
    (first, labels), *rest = indexes.items()
    odd = [name for name, index in rest if not index.equals(labels) and {*index} == {*labels}]
    if not odd:
        return []
    return [
        f"The index of {listed(odd)} is in another order than that of {first!r}. Rows were matched "
        "by position. If that is right, give an array. To match them by label, use `reindex`."
    ]
