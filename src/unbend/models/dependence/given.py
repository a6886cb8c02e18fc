"""A table of counts or probabilities, as the user gives it."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from unbend.errors import InputError, listed
from unbend.models.dependence.crosstab import Axis, Crosstab
from unbend.moments.counts import LARGEST_DENSE
from unbend.tables.column import Kind, Label, plain
from unbend.tables.source import Source
from unbend.tables.sources import is_table, open_table
from unbend.tables.variable import Variable


def read_counts(given: Any) -> tuple[Crosstab, list[str], list[str]]:
    """The table without its empty rows and columns; warnings about it; and the reader's remarks."""
    names, labels, notes, remarks = ["x", "y"], None, list[str](), list[str]()
    if hasattr(given, "tocsr"):
        from scipy.sparse import csr_array

        counts: Any = csr_array(given, dtype=float, copy=True)
        counts.sum_duplicates()
    elif hasattr(given, "iloc") and given.ndim == 2 and not _names_in_first(given):
        counts, labels = _numbers(given), [given.index, given.columns]
        names = [str(axis.name or name) for axis, name in zip(labels, names, strict=True)]
    elif is_table(given):
        counts, labels, names[0], source = _from_table(given, notes)
        remarks = source.reading.remarks
    else:
        counts = _numbers(given)
    if counts.ndim != 2:
        raise InputError(f"`counts` has the shape {counts.shape}. Give rows (x) by columns (y).")
    names = names if names[0] != names[1] else ["x", "y"]
    x, y = map(_axis, names, labels or [range(size) for size in counts.shape])
    _check_cells(counts, x, y)
    table = Crosstab(
        x, y, counts if counts.shape[0] * counts.shape[1] > LARGEST_DENSE else _dense(counts)
    )
    return table.without_empty(), notes + _margins(table), remarks


def _dense(counts: Any) -> Any:
    return counts if isinstance(counts, np.ndarray) else counts.toarray()


def _names_in_first(frame: Any) -> bool:
    """Whether the first column may name the rows, as it does after `reset_index`."""
    if not frame.size or isinstance(frame.iloc[0, 0], str):
        return bool(frame.size)
    first, bare = frame.iloc[:, 0], list(frame.index) == list(range(len(frame)))
    rising = len(first) > 2 and first.is_unique and first.is_monotonic_increasing
    return bare and rising and isinstance(first.name, str)


def _numbers(given: Any) -> Any:
    try:
        return np.array(given, float)
    except (TypeError, ValueError):
        raise InputError(
            "`counts` must be a table of numbers, with rows of one length. For two columns of "
            "values, give `x` and `y`."
        ) from None


def _from_table(given: Any, notes: list[str]) -> tuple[Any, list[Any], str, Source]:
    """A table with no index. Its first column names the rows, if it is text or has no name."""
    table = open_table(given)
    if len(table.names) < 2:
        raise InputError("The table of counts has fewer than two columns. Give rows by columns.")
    first, *rest = table.names
    labelled = table.kind(first) != "number" or list(table.unnamed) == [first]
    columns = rest if labelled else table.names
    kinds: dict[str, Kind] = {first: "level", **dict.fromkeys(columns, "number")}
    source = Source(table, kinds)
    rows = source.gathered()
    notes += source.notes()
    counts = np.column_stack([rows[name].values for name in columns])
    if labelled:
        labels = [None if k != k else rows[first].labels[int(k)] for k in rows[first].values]
        return counts, [labels, columns], "x" if first in table.unnamed else first, source
    if not table.unnamed:
        notes.append(
            f"The first column, {first!r}, holds numbers, so it was read as counts. "
            "If it names the rows, leave its heading empty or write the names as text."
        )
    return counts, [range(len(counts)), columns], "x", source


def _axis(name: str, given: Sequence[Any]) -> Axis:
    labels: tuple[Label, ...] = tuple(map(plain, given))
    if len(set(labels)) < len(labels):
        twice = next(label for k, label in enumerate(labels) if label in labels[:k])
        raise InputError(f"The table has the level {twice!r} of {name!r} twice. Add the two up.")
    return Axis(Variable(name, "level", labels))


def _check_cells(counts: Any, x: Axis, y: Axis) -> None:
    values = counts.ravel() if isinstance(counts, np.ndarray) else counts.data
    if (bad := ~((values >= 0) & (values < np.inf))).any():
        at = int(bad.argmax())
        if isinstance(counts, np.ndarray):
            row, column = divmod(at, counts.shape[1])
        else:
            row, column = np.searchsorted(counts.indptr, at, "right") - 1, counts.indices[at]
        fault = "negative" if values[at] < 0 else "infinite" if values[at] > 0 else "missing (NaN)"
        raise InputError(
            f"The count in row {x.variable.labels[row]!r}, column {y.variable.labels[column]!r} is "
            f"{fault}. Counts must be finite, and 0 or more. Fill an empty cell with 0."
        )
    if not values.any():
        raise InputError("The table of counts is empty or all zeros. Give it some counts.")


def _margins(table: Crosstab) -> list[str]:
    found = [
        axis.variable.labels[-1]
        for axis, counts in [(table.x, table.counts), (table.y, table.counts.T)]
        if counts.shape[0] > 2
        and np.allclose(2 * counts[[-1]].sum(axis=0), counts.sum(axis=0), 1e-12, 0)
    ]
    if not found:
        return []
    return [
        f"The last row or column ({listed(found)}) is the sum of the others, and was counted as "
        "a level. If it holds totals, remove it."
    ]
