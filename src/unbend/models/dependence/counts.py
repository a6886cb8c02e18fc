"""A table of counts or probabilities, as the user gives it."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from unbend.columns.labels import Label, plain
from unbend.dependence.crosstab import LARGEST_DENSE, Axis, Crosstab
from unbend.errors import InputError, listed
from unbend.tables.source import Source
from unbend.tables.sources import is_table, open_table
from unbend.tables.variable import Variable


def read_counts(given: Any) -> tuple[Crosstab, int, list[str], list[str]]:
    """Return the table, its total (0 for probabilities), warnings and remarks.

    Empty rows and columns are dropped.
    """
    names, labels = ["x", "y"], None
    notes, remarks = list[str](), list[str]()
    if hasattr(given, "tocsr"):
        from scipy.sparse import csr_array

        counts: Any = csr_array(given, dtype=float, copy=True)
        counts.sum_duplicates()
        counts = counts.toarray() if np.prod(counts.shape) <= LARGEST_DENSE else counts
    elif hasattr(given, "iloc") and given.ndim == 2 and not _names_in_first(given):
        counts, labels = _numbers(given), [given.index, given.columns]
        names = [str(axis.name or name) for axis, name in zip(labels, names, strict=True)]
    elif is_table(given):
        counts, labels, names[0], notes, remarks = _from_table(given)
    else:
        counts = _numbers(given)
    if counts.ndim != 2:
        raise InputError(f"`counts` has the shape {counts.shape}. Give rows (x) by columns (y).")
    names = names if names[0] != names[1] else ["x", "y"]
    x, y = map(_axis, names, labels or [range(size) for size in counts.shape])
    table, cells = Crosstab(x, y, counts), counts.data if hasattr(counts, "tocsr") else counts
    _check_cells(table, cells.ravel())
    if sums := _totals_among_levels(table):
        notes.append(
            f"The last row or column ({listed(sums)}) is the sum of the others, and was counted as "
            "a level. If it holds totals, remove it."
        )
    total, fractional = counts.sum(), np.any(cells % 1)
    if fractional and abs(total - 1) > 1e-3:  # probabilities may have been rounded
        notes.append(
            f"The table's cells are not whole numbers and add up to {total:g}, so they were "
            "read as proportions. For a p-value and an interval, give counts."
        )
    return table.without_empty(), 0 if fractional else int(total), notes, remarks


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


def _from_table(given: Any) -> tuple[Any, list[Any], str, list[str], list[str]]:
    """Read a table with no index. Its first column names the rows, if it is text or unnamed."""
    table = open_table(given)
    if len(table.names) < 2:
        raise InputError("The table of counts has fewer than two columns. Give rows by columns.")
    first, *rest = table.names
    labelled = table.kind(first) != "number" or list(table.unnamed) == [first]
    columns = rest if labelled else table.names
    source = Source(table, {first: "level", **dict.fromkeys(columns, "number")})
    rows, notes, remarks = source.gathered(), source.notes(), source.reading.remarks
    counts = np.column_stack([rows[name].values for name in columns])
    if labelled:
        labels = [None if k != k else rows[first].labels[int(k)] for k in rows[first].values]
        return counts, [labels, columns], "x" if first in table.unnamed else first, notes, remarks
    if not table.unnamed:
        notes.append(
            f"The first column, {first!r}, holds numbers, so it was read as counts. "
            "If it names the rows, leave its heading empty or write the names as text."
        )
    return counts, [range(len(counts)), columns], "x", notes, remarks


def _axis(name: str, given: Sequence[Any]) -> Axis:
    labels: tuple[Label, ...] = tuple(map(plain, given))
    if len(set(labels)) < len(labels):
        twice = next(label for k, label in enumerate(labels) if label in labels[:k])
        raise InputError(f"The table has the level {twice!r} of {name!r} twice. Add the two up.")
    return Axis.of(Variable(name, "level", labels))


def _check_cells(table: Crosstab, values: Any) -> None:
    x, y, counts = table.x, table.y, table.counts
    if (bad := ~((values >= 0) & (values < np.inf))).any():
        at = int(bad.argmax())
        dense = isinstance(counts, np.ndarray)
        i, j = divmod(at, counts.shape[1]) if dense else (k[at] for k in counts.tocoo().coords)
        fault = "negative" if values[at] < 0 else "infinite" if values[at] > 0 else "missing (NaN)"
        raise InputError(
            f"The count in row {x.variable.labels[i]!r}, column {y.variable.labels[j]!r} is "
            f"{fault}. Counts must be finite, and 0 or more. Fill an empty cell with 0."
        )
    if not values.any():
        raise InputError("The table of counts is empty or all zeros. Give it some counts.")


def _totals_among_levels(table: Crosstab) -> list[Label]:
    return [
        axis.variable.labels[-1]
        for axis, counts in [(table.x, table.counts), (table.y, table.counts.T)]
        if counts.shape[0] > 2  # two levels may just be equal
        and np.allclose(2 * counts[[-1]].sum(axis=0), counts.sum(axis=0), 1e-12, 0)  # to rounding
    ]
