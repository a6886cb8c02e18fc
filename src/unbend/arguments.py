"""Checks on the arguments that several analyses take."""

from collections.abc import Iterable
from numbers import Integral, Real
from typing import Any

import numpy as np

from unbend.arrays import Floats
from unbend.errors import InputError, listed

Names = str | Iterable[str]


def several(given: Any) -> list[Any]:
    """Turn None, one item or many into a list."""
    if given is None:
        return []
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]


def names(given: Names | None) -> list[str]:
    """Turn one name or several into a list without repeats."""
    return list(dict.fromkeys(map(str, several(given))))


def whole(name: str, value: Any, least: int = 0, most: float = np.inf) -> int:
    is_whole = isinstance(value, Integral) and not isinstance(value, bool)
    if not is_whole or not least <= int(value) <= most:
        span = f"{least} or more" if most == np.inf else f"from {least} to {most:,}"
        raise InputError(f"`{name}` must be a whole number, {span}; it is {value!r}.")
    return int(value)


def positive(name: str, value: Any, *, zero: bool = False) -> float:
    if not isinstance(value, Real) or not (0 < float(value) < np.inf or (zero and value == 0)):
        least = "0 or more" if zero else "above 0"
        raise InputError(f"`{name}` must be a finite number, {least}; it is {value!r}.")
    return float(value)


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise InputError(f"`{name}` must be True or False; it is {value!r}.")
    return bool(value)


def one_of(name: str, value: Any, choices: Iterable[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"`{name}` must be one of {listed(choices, 20)}; it is {value!r}.")
    return value


def tails(level: Any) -> Floats:
    """Return the two probabilities between which a central interval holds `level`."""
    if not isinstance(level, Real) or not 0 < float(level) < 1:
        raise InputError(f"`level` must lie between 0 and 1, such as 0.95; it is {level!r}.")
    return np.array([(1 - float(level)) / 2, (1 + float(level)) / 2])


def probabilities(given: Any) -> Floats:
    try:
        q = np.asarray(given, float)
    except (TypeError, ValueError):
        q = np.array(np.nan)
    if not np.all((q >= 0) & (q <= 1)):
        raise InputError(f"Quantiles must lie between 0 and 1, such as 0.9; they are {given!r}.")
    return q


def shaped_like(values: Floats, given: Iterable[Any]) -> Floats:
    """Return a scalar if every input was a scalar, and otherwise the array."""
    alone = all(isinstance(x, str) or not hasattr(x, "__len__") for x in given)
    return values[0] if alone else values
