"""Columns are matched by position. This warns where pandas would have matched them otherwise."""

from collections.abc import Mapping
from typing import Any

from unbend.errors import listed


def index_of(values: Any) -> Any:
    """Return the row labels of a pandas object, or None for anything else."""
    return values.index if hasattr(type(values), "iat") else None


def indexed_like(given: Any, values: Any) -> Any:
    """Return the values as a series with the index of `given`, if that is a pandas object."""
    if (index := index_of(given)) is None:
        return values
    from narwhals.dependencies import get_pandas

    return get_pandas().Series(values, index)


def misaligned(columns: Mapping[str, Any]) -> list[str]:
    """Warn of any series whose index holds the first series' labels in another order."""
    indexes = {k: index for k, column in columns.items() if (index := index_of(column)) is not None}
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
