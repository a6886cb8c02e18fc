"""The settings that are allowed: a range or a list of values for each column.

A point holds a number for each column, which for a level is its place in the list.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from math import prod
from numbers import Integral, Real
from typing import Any, Self

import numpy as np

from unbend.arrays import Floats
from unbend.columns.column import Column, dates
from unbend.columns.labels import Label, plain
from unbend.columns.table import Chunk
from unbend.errors import InputError, no_such
from unbend.tables.variable import UNSEEN, Variable

_LOG_RANGE = 100  # a positive column that spans this factor is searched on a log scale


@dataclass(frozen=True)
class Factor:
    """One column. Its settings are its `choices`, or else anything from `low` to `high`."""

    variable: Variable
    low: float
    high: float
    choices: Floats | None = None
    whole: bool = False

    @classmethod
    def of(cls, variable: Variable, whole: bool) -> Self:
        if variable.kind != "level":
            return cls(variable, variable.low, variable.high, whole=whole)
        return cls.among(
            variable, [k for k, label in enumerate(variable.labels) if label is not None]
        )

    @classmethod
    def among(cls, variable: Variable, values: Any) -> Self:
        choices = np.unique(np.asarray(values, float))
        return cls(
            variable, float(choices[0]), float(choices[-1]), choices, not np.any(choices % 1)
        )

    @classmethod
    def new(cls, name: str, bound: Any) -> Self:
        """Return a column that no row has shown yet, as its bound says it is."""
        values = _values(name, bound)
        if all(k is None or (isinstance(k, Real) and not isinstance(k, bool)) for k in values):
            return cls.of(Variable(name, "number"), False).bounded(bound)
        return cls.of(Variable(name, "level", (*dict.fromkeys(map(plain, values)),)), False)

    def bounded(self, bound: Any, argument: str = "bounds") -> Self:
        """A pair of numbers is a range, and any other collection lists the values."""
        name, values = self.name, _values(self.name, bound, argument)
        is_range = (
            self.variable.kind != "level" and len(values) == 2 and isinstance(bound, list | tuple)
        )
        if not is_range:
            return self.among(self.variable, [self.read(value, argument) for value in values])
        ends = zip(values, (self.low, self.high), strict=True)
        low, high = (usual if end is None else self.read(end, argument) for end, usual in ends)
        if not -np.inf < low <= high < np.inf:
            raise InputError(
                f"`{argument}` gives {bound!r} for {name!r}. Give (lowest, highest), with the "
                "lowest "
                "first; None keeps an end that the data have."
            )
        whole = self.whole and all(end is None or isinstance(end, Integral) for end in values)
        return replace(self, low=low, high=high, choices=None, whole=whole)

    def read(self, value: Any, argument: str) -> float:
        try:
            code = float(self.variable.read([value])[0])
        except InputError as error:
            raise InputError(f"In `{argument}`: {error}") from None
        if self.variable.kind == "level" and code == UNSEEN:
            absent = no_such("level", str(value), map(str, self.variable.labels))
            raise InputError(f"In `{argument}`, for {self.name!r}: {absent}")
        if np.isnan(code):
            raise InputError(f"`{argument}` has no value for {self.name!r}. Give one.")
        return code

    @property
    def name(self) -> str:
        return self.variable.name

    @property
    def is_level(self) -> bool:
        return self.variable.kind == "level"

    @property
    def is_log(self) -> bool:
        return self.variable.kind == "number" and 0 < _LOG_RANGE * self.low <= self.high

    @property
    def count(self) -> float:
        """How many settings it has."""
        if self.choices is not None:
            return len(self.choices)
        return self.high - self.low + 1 if self.whole or self.low == self.high else np.inf

    def at(self, shares: Floats) -> Floats:
        """Return the settings that lie these shares of the way along."""
        if self.choices is not None:
            return self.choices.take((shares * len(self.choices)).astype(int), mode="clip")
        low, high = self.low - self.whole / 2, self.high + self.whole / 2
        values = low * (high / low) ** shares if self.is_log else low + shares * (high - low)
        values = np.where(shares <= 0, low, np.where(shares >= 1, high, values))
        return np.asarray((values.round() if self.whole else values).clip(self.low, self.high))

    def share(self, values: Floats) -> Floats:
        """Return the inverse of `at`."""
        if self.choices is not None:
            return np.asarray(
                (np.abs(values[:, None] - self.choices).argmin(axis=1) + 0.5) / len(self.choices)
            )
        low, high = self.low - self.whole / 2, self.high + self.whole / 2
        if self.is_log:
            return np.asarray(np.log(values.clip(low) / low) / np.log(high / low))
        return (values - low) / (high - low or 1)

    def column(self, values: Floats) -> Column:
        return Column(self.variable.kind, values, self.variable.labels)

    def shown(self, values: Floats) -> Any:
        """Return settings as the user writes them."""
        if self.is_level:
            labels: list[Label] = self.variable.decode(values).tolist()
            are_numbers = len({*map(type, labels)}) == 1 and not isinstance(labels[0], str)
            return np.array(labels, None if are_numbers else object)
        if self.variable.kind == "date":
            return dates(values)
        return values.astype(np.int64) if self.whole and self.high < 2**53 else values


@dataclass(frozen=True)
class Space:
    factors: Sequence[Factor]

    def bounded(self, bounds: Any, argument: str = "bounds") -> Self:
        factors = {factor.name: factor for factor in self.factors}
        for name, bound in by_column(argument, bounds).items():
            if name not in factors:
                raise InputError(f"In `{argument}`: {no_such('column', name, factors)}")
            factors[name] = factors[name].bounded(bound, argument)
        return type(self)([*factors.values()])

    @property
    def count(self) -> float:
        return prod(factor.count for factor in self.factors)

    def every(self) -> Floats:
        """Return all the points of a finite space, as rows."""
        each = (
            np.arange(k.low, k.high + 0.5) if k.choices is None else k.choices for k in self.factors
        )
        return np.array([*product(*each)], float)

    def at(self, shares: Floats) -> Floats:
        return np.column_stack(
            [k.at(share) for k, share in zip(self.factors, shares.T, strict=True)]
        )

    def shares(self, points: Floats) -> Floats:
        return np.column_stack(
            [k.share(values) for k, values in zip(self.factors, points.T, strict=True)]
        )

    def spread(self, power: int, rng: np.random.Generator) -> Floats:
        """Return the shares of 2^power points that fill it evenly."""
        from scipy.stats.qmc import Sobol

        return np.asarray(Sobol(len(self.factors), rng=rng).random_base2(power))

    def chunk(self, points: Floats) -> Chunk:
        columns = {
            k.name: k.column(np.ascontiguousarray(v))
            for k, v in zip(self.factors, points.T, strict=True)
        }
        return Chunk(np.arange(len(points)), columns)

    def table(self, points: Floats) -> dict[str, Any]:
        return {k.name: k.shown(values) for k, values in zip(self.factors, points.T, strict=True)}


def by_column(argument: str, given: Any) -> dict[str, Any]:
    if given is not None and not isinstance(given, Mapping):
        raise InputError(f"`{argument}` must be a dict, by the columns' names; it is {given!r}.")
    return {str(name): value for name, value in (given or {}).items()}


def goal_of(given: Any) -> str | float:
    if isinstance(given, str) and given in ("max", "min"):
        return given
    if not isinstance(given, Real) or isinstance(given, bool) or not np.isfinite(float(given)):
        raise InputError(f"`goal` must be 'max', 'min' or a number to hit; it is {given!r}.")
    return float(given)


def limit_of(name: str, low: Any, high: Any) -> tuple[float, float]:
    ends = -np.inf if low is None else low, np.inf if high is None else high
    if not (all(isinstance(end, Real) for end in ends) and ends[0] <= ends[1]):
        raise InputError(
            f"The limits of {name!r} are {low!r} and {high!r}, which nothing can meet. Give the "
            "lowest and then the highest, with None for no limit."
        )
    return float(ends[0]), float(ends[1])


def _values(name: str, bound: Any, argument: str = "bounds") -> list[Any]:
    values = [*bound] if isinstance(bound, Iterable) and not isinstance(bound, str) else [bound]
    if not values:
        raise InputError(f"`{argument}` allows no value of {name!r}. Give a range or some levels.")
    return values
