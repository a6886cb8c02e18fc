"""Open whatever a user passes as `data` as a Table."""

import os
from collections import Counter
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

import numpy as np

from unbend.columns.proxy import fork_safe
from unbend.columns.table import Frame, Matrix, Table
from unbend.errors import InputError, listed
from unbend.forks import polars_would_hang
from unbend.tables.partitioned import Partitioned, is_dask


def open_table(data: Any) -> Table:
    if isinstance(data, Table):
        stuck = data.uses_polars and polars_would_hang()
        return fork_safe(partial(open_table, data)) if stuck else data
    if isinstance(data, str | os.PathLike):
        from unbend.reader.opening import open_file

        return open_file(data)
    if isinstance(data, Mapping) and data and all(map(is_dask, data.values())):
        (first, series), *rest = zip(_names(data), data.values(), strict=True)
        return Partitioned(series.to_frame(first), [first]).joined(dict(rest))
    if isinstance(data, Mapping):
        return _from_columns(data)
    if isinstance(data, list | tuple) and data and isinstance(data[0], Mapping):
        names = dict.fromkeys(name for record in data for name in record)
        return _from_columns({name: [record.get(name) for record in data] for name in names})
    if isinstance(data, list | tuple) and data and all(map(_is_file, data)):
        raise InputError(
            "The data is a list of files. Give their folder, or a glob such as '*.csv'."
        )
    if isinstance(data, np.ndarray | list | tuple):
        return _from_array(data)
    if is_dask(data) and hasattr(data, "dtypes"):
        frame = data if data.ndim == 2 else data.to_frame()
        return Partitioned(frame, _names(frame.columns))
    return _from_frame(data)


def is_table(data: Any) -> bool:
    """Whether the data brings its own columns' names, unlike an array or a series."""
    if isinstance(data, list | tuple):
        return bool(data) and isinstance(data[0], Mapping)
    if isinstance(data, np.ndarray):
        return bool(data.dtype.names)
    return isinstance(data, Table | str | os.PathLike | Mapping) or hasattr(type(data), "columns")


def _is_file(item: Any) -> bool:
    return isinstance(item, str | os.PathLike) and os.path.isfile(item)  # noqa: PTH113


def _names(given: Iterable[Any]) -> list[str]:
    names = [str(name) for name in given]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"More than one column is named {listed(repeated)}. Rename them.")
    return names


def _from_columns(columns: Mapping[Any, Any]) -> Frame:
    cells = dict(zip(_names(columns), map(_as_column, columns.values()), strict=True))
    lengths = {len(values): name for name, values in reversed(cells.items())}
    if len(lengths) > 1:
        sizes = " and ".join(f"{name!r} has {n:,}" for n, name in reversed(lengths.items()))
        raise InputError(f"The columns' lengths differ: {sizes} values. Give them one length.")
    return Frame(cells, next(iter(lengths), 0))


def _as_column(values: Any) -> Any:
    sized = hasattr(values, "__len__") and not isinstance(values, str)
    return values if sized and getattr(values, "ndim", 1) > 0 else [values]


def _from_array(data: Any) -> Frame:
    array = np.asanyarray(data, dtype=None if isinstance(data, np.ndarray) else object)
    if array.dtype.names:
        return _from_columns({name: array[name] for name in array.dtype.names})
    if array.ndim == 1:
        array = array[:, None]
    if array.ndim != 2:
        raise InputError(f"The data has the shape {array.shape}. Give rows by columns.")
    if type(array) is np.ndarray and array.dtype.kind == "f" and array.flags.c_contiguous:
        return Matrix(array)
    return Frame({f"x{j}": array[:, j] for j in range(array.shape[1])}, len(array), array.shape[1])


def _from_frame(data: Any) -> Table:
    import narwhals as nw

    try:
        frame = nw.from_native(data, pass_through=True, allow_series=True)
    except nw.exceptions.DuplicateError:
        _names(getattr(data, "column_names", data.columns))
        raise
    if isinstance(frame, nw.Series):
        return Frame({str(frame.name or "x0"): data}, len(frame))
    if isinstance(frame, nw.LazyFrame) and frame.implementation.is_polars():
        from unbend.reader.columnar import LazyTable

        return fork_safe(partial(LazyTable, frame.to_native()))
    if isinstance(frame, nw.LazyFrame):
        frame = frame.collect()
    if not isinstance(frame, nw.DataFrame):
        raise InputError(
            f"Cannot read a {type(data).__name__} as a table. Give a data frame, a dict of "
            "columns, a 2-D array or a file's path."
        )
    columns = (series.to_native() for series in frame.iter_columns())
    return Frame(dict(zip(_names(frame.columns), columns, strict=True)), len(frame))
