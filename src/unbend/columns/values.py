"""Any sequence of values in memory (a list, an array, a series) as a typed column."""

import datetime as dt
from decimal import Decimal
from numbers import Integral, Real
from typing import Any

import numpy as np

from unbend.columns import clock
from unbend.columns.column import Column, Kind, date_labels, day, days, levels_of, offset
from unbend.columns.labels import Label, plain
from unbend.columns.missing import MISSING
from unbend.errors import InputError

NESTED = "Column {!r} holds lists or records. Give it one value a row, or exclude it."

_NOT_NUMBERS = str, dt.date, dt.time, dt.timedelta, np.datetime64, np.timedelta64


def to_column(values: Any, name: str, kind: Kind | None = None) -> Column:
    """Read `values` as `kind`, or as what they are. Durations and times of day become seconds."""
    if hasattr(type(values), "iat") and values.ndim == 1 and values.dtype is np.dtype(float):
        values = values.to_numpy()  # a plain pandas series, for which Narwhals is the only cost
    if not isinstance(values, np.ndarray | list | tuple | range):
        import narwhals as nw

        series = nw.from_native(values, series_only=True, pass_through=True)
        if isinstance(series, nw.Series):
            return _from_series(series, name, kind).as_kind(kind, name)
    return _from_array(_flat(values, name), name, kind).as_kind(kind, name)


def declared_order(values: Any) -> tuple[Label, ...]:
    """Return the levels of an ordered categorical, lowest first, or () for anything else."""
    dtype: Any = getattr(values, "dtype", None)
    if getattr(dtype, "ordered", False) or type(dtype).__name__ == "Enum":  # pandas; Polars
        return tuple(map(plain, dtype.categories))
    if getattr(getattr(values, "type", None), "ordered", False):  # Arrow
        return tuple(map(plain, values.unique().dictionary.to_pylist()))
    return ()


def unmasked(values: Any) -> Any:
    """Return a masked array as a plain one, with NaN for what was masked."""
    if not np.ma.is_masked(values):
        return values
    return values.astype(float if values.dtype.kind == "f" else object).filled(np.nan)


def floats_would_spoil(values: Any) -> bool:
    """Whether some cell is text, a date, or a whole number with more digits than a float."""
    array = np.asarray(values, object if isinstance(values, list | tuple) else None)
    if array.dtype.kind in "iu":
        return bool(np.any(np.abs(array) > 2**53))
    if array.dtype != object:
        return array.dtype.kind in "UMm"
    return any(
        isinstance(cell, _NOT_NUMBERS) or (isinstance(cell, Integral) and abs(int(cell)) > 2**53)
        for cell in array.flat
    )


def as_cells(rows: Any) -> Any:
    """Protect rows from `np.asarray`, which drops a mask and gives a list's cells one type."""
    mixed = isinstance(rows, list | tuple) and floats_would_spoil(rows)
    return np.array(rows, object) if mixed else unmasked(rows)


def _flat(values: Any, name: str) -> Any:
    # NumPy would drop a mask, and make floats of the integers in a pandas array with a gap.
    if isinstance(values, np.ma.MaskedArray) or hasattr(getattr(values, "dtype", 0), "na_value"):
        values = values.tolist()
    elif hasattr(values, "to_pylist"):
        values = values.to_pylist()
    # NumPy would turn a list's numbers into text if one item were text.
    array = np.array(values, object) if isinstance(values, list | tuple) else np.asarray(values)
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim > 1:
        raise InputError(f"{name!r} has the shape {array.shape}. Give one column of values.")
    return np.atleast_1d(array)


def _from_series(series: Any, name: str, kind: Kind | None) -> Column:
    import narwhals as nw

    series, dtype = series.alias("values"), series.dtype  # Polars would take ^x$ for a pattern
    if dtype == nw.Datetime and dtype.time_zone:
        clocks = series.dt.convert_time_zone("UTC"), series
        utc, local = (np.asarray(k.dt.replace_time_zone(None).to_numpy()) for k in clocks)
        offsets = np.nan_to_num((local - utc) / np.timedelta64(1, "D"))
        return Column("date", days(utc), (), offsets, clock.known(dtype.time_zone))
    if dtype in (nw.Int128, nw.UInt128, nw.Decimal):  # which NumPy cannot hold
        return _from_objects(series.to_list(), name, kind)
    if dtype.is_integer() and kind == "level":
        # Beside a missing value, NumPy would make floats of them, and long codes would merge.
        present = levels_of(series.drop_nulls().to_numpy())
        codes = np.full(len(series), np.nan)
        codes[~series.is_null().to_numpy()] = present.values
        return Column("level", codes, present.labels)
    if dtype.is_numeric() or dtype in (nw.Datetime, nw.Duration, nw.Boolean):
        return _from_array(series.to_numpy(), name, kind)
    is_coded = dtype in (nw.Categorical, nw.Enum)
    return _from_objects(series.to_list(), name, "level" if is_coded else kind)


def _from_array(array: Any, name: str, kind: Kind | None) -> Column:
    match array.dtype.kind:
        case "b":
            return Column("level", array.astype(float), (False, True))
        case "i" | "u" if kind == "level":  # long codes would not survive as floats
            return levels_of(array)
        case "i" | "u" | "f":
            return Column("number", np.asarray(array, float))
        case "M":
            return Column("date", days(array))
        case "m":
            return Column("number", array / np.timedelta64(1, "s"))
    return _from_objects(array.tolist(), name, kind)


def _from_objects(items: list[Any], name: str, kind: Kind | None) -> Column:
    try:
        index = {item: code for code, item in enumerate(dict.fromkeys(items))}
    except TypeError:
        raise InputError(NESTED.format(name)) from None
    coded = Column("level", np.fromiter(map(index.__getitem__, items), float, len(items)))
    typed = {item: _kind_and_value(item, name) for item in index if not _is_missing(item)}
    values = {k: v for k, v in typed.items() if not (isinstance(k, str) and _is_gap(k))} or typed
    kinds = {item_kind for item_kind, _ in values.values()} or {"number"}
    if kinds == {"date"} or (kinds == {"number"} and kind != "level"):
        numbers = coded.recode(values[item][1] if item in values else np.nan for item in index)
        if not (zones := {str(k.tzinfo) for k in values if getattr(k, "tzinfo", None)}):
            return Column(kinds.pop(), numbers)
        offsets = coded.recode(offset(item) if item in values else 0 for item in index)
        return Column("date", numbers, (), offsets, "" if [*zones][1:] else clock.known(*zones))
    labels: dict[Any, int] = {}
    codes = {}
    for item, (item_kind, value) in typed.items():
        label = date_labels(np.array([value]))[0] if item_kind == "date" else plain(value)
        codes[item] = labels.setdefault(label, len(labels))
    return Column("level", coded.recode(codes.get(item, np.nan) for item in index), tuple(labels))


def _kind_and_value(item: Any, name: str) -> tuple[Kind, Any]:
    match item:
        case str() | bool() | np.bool_():
            return "level", item
        case dt.timedelta() | np.timedelta64():
            return "number", np.timedelta64(item) / np.timedelta64(1, "s")
        case Real():
            return "number", item
        case Decimal():
            return "number", int(item) if item.is_finite() and item == int(item) else float(item)
        case dt.date() | np.datetime64():
            return "date", day(item)
        case dt.time():
            seconds = 3600 * item.hour + 60 * item.minute + item.second
            return "number", seconds + item.microsecond / 1e6
        case complex():
            raise InputError(f"Column {name!r} holds complex numbers. Split it into two columns.")
    return "level", item


def _is_gap(text: str) -> bool:
    """Whether the text would be missing among numbers or dates."""
    return len(text) < 20 and text.strip().lower() in MISSING  # the length spares most of the work


def _is_missing(item: Any) -> bool:
    try:
        return item is None or bool(item != item)
    except TypeError:  # pandas.NA is neither equal nor unequal
        return True
