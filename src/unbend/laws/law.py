"""A law: a formula in some columns, and bounds on its coefficients."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from numbers import Real
from typing import Any, Self

import numpy as np

from unbend.arrays import Bools, Floats, Ints
from unbend.bases.expression import Node
from unbend.errors import InputError, listed, no_such
from unbend.laws.named import NAMED, Named, named
from unbend.laws.parsing import parse
from unbend.laws.tape import Tape
from unbend.limits import MOST_UNKNOWNS

REMEMBERED = 256  # formulas, of which what follows from the text alone is worked out once

_parsed = lru_cache(REMEMBERED)(parse)


@dataclass(frozen=True)
class Law:
    name: str  # or the formula itself
    text: str
    inputs: tuple[str, ...] = ("x",)  # what the formula calls each column
    bounds: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    start: Mapping[str, float] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        given: Any,
        columns: Sequence[str] = ("x",),
        start: Any = None,
        bounds: Any = None,
        others: Collection[str] = (),
    ) -> "Law":
        """Check the user's arguments. The formula uses `columns`, and `others` are in the table."""
        if not isinstance(given, str):
            raise InputError(f"`law` must be text, such as 'a*exp(-x/tau)+c'; it is {given!r}.")
        known = named(given, columns)
        name, text, positive = (
            (known.name, known.text, known.positive) if known else (given, given, ())
        )
        if not known and given.replace("_", "").strip().isalnum():
            absent = no_such("law", given, ["auto", "polynomial", *NAMED]).partition(" The laws")[0]
            raise InputError(
                f"{absent} Give 'auto', a formula in x, or one of: {', '.join(NAMED)}."
            )
        law = _plain(name, text, _inputs(given, text, (*columns,)), positive)
        names = law.names
        if not 1 <= len(names) <= MOST_UNKNOWNS:
            raise InputError(
                f"The formula has {len(names)} coefficients, and must have from 1 to "
                f"{MOST_UNKNOWNS}. Give a name to each number that is to be fitted."
            )
        # The user did not choose a named law's names, so those cannot be meant as columns.
        if not known and (taken := [k for k in names if k in (*columns, *others)]):
            raise InputError(
                f"The formula would fit {listed(taken)} as a coefficient, but the name is also a "
                "column of the table. To use that column, list it in `x`. Otherwise rename the "
                "coefficient."
            )
        ends = {k: _ends(k, pair) for k, pair in _by_name("bounds", bounds, names).items()}
        ends = {**law.bounds, **ends}
        starts = {k: _within(k, at, ends) for k, at in _by_name("start", start, names).items()}
        law = replace(law, bounds=ends, start=starts) if bounds or start else law
        if not law.free.any():
            raise InputError(
                "`bounds` fix every coefficient, so there is nothing to fit. Free one."
            )
        return law

    @cached_property
    def tree(self) -> Node:
        return _parsed(self.text)

    @cached_property
    def named(self) -> Named | None:
        return None if self.name == self.text else named(self.name)

    @cached_property
    def names(self) -> list[str]:
        """The coefficients, in order of first appearance."""
        used = dict.fromkeys(node.value for node in self.tree if node.op == "name")
        return [name for name in used if name not in self.inputs]

    @cached_property
    def ends(self) -> Floats:
        """The lowest values of the coefficients, and the highest."""
        return np.array([self.bounds.get(name, (-np.inf, np.inf)) for name in self.names], float).T

    @cached_property
    def free(self) -> Bools:
        return np.asarray(self.ends[0] < self.ends[1])

    @cached_property
    def is_periodic(self) -> bool:
        waves = (node for node in self.tree if node.op in ("sin", "cos", "tan"))
        return any(node.degree(self.inputs) and node.degree(self.names) for node in waves)

    @cached_property
    def plateaus(self) -> list[int]:
        """The places of a named logistic's `bottom` and `top`, which should be in that order."""
        is_logistic = self.name in NAMED and "top" in self.names
        return [*map(self.names.index, ("bottom", "top"))] if is_logistic else []

    @property
    def is_ordered(self) -> bool:
        """Whether it has such plateaus, and no bounds that may rule their order out."""
        bottom, top, hill = map(self.bounds.get, ["bottom", "top", "hill"])
        return bool(self.plateaus) and bottom == top and hill is None

    def of_chances(self) -> Self:
        """Return it with any plateaus between 0 and 1, unless the user has bounded them."""
        ends = {self.names[j]: (0.0, 1.0) for j in self.plateaus}
        return replace(self, bounds=ends | dict(self.bounds)) if ends else self

    @cached_property
    def factors(self) -> Bools:
        """The coefficients that multiply or divide something, or are a power."""
        products = (node for node in self.tree if node.op in ("*", "/", "^"))
        args = (k.args[0] if k.op == "negative" else k for node in products for k in node.args)
        return np.isin(self.names, [arg.value for arg in args if arg.op == "name"])

    @cached_property
    def can_be_level(self) -> bool:
        """Whether its linear coefficients alone can make it any constant."""
        linear = self.linear(np.ones(len(self.names), bool))
        trials = np.vstack([np.eye(len(linear))[linear], linear])
        others = 0.7 + np.arange(len(linear)) / 7
        x = np.outer(1 + np.arange(len(self.inputs)) / 3, [0.4, 0.9, 1.7])
        values = self.at(x, np.where(linear, trials, others))[0]
        return (
            bool(np.any((np.ptp(values, axis=1) < 1e-12) & (values[:, 0] != 0)))
            and not linear.all()
        )

    @cached_property
    def solvable(self) -> Bools:
        """Some free coefficients, in which together the formula is linear."""
        return self.linear(self.free)

    @cached_property
    def nonlinear(self) -> Ints:
        """The places of the other free coefficients, which need a start."""
        return np.flatnonzero(self.free & ~self.solvable)

    def linear(self, among: Bools) -> Bools:
        """Return some of these coefficients, in which together the formula is linear."""
        chosen: list[str] = []
        for name in np.array(self.names)[among].tolist():
            if self.tree.degree([*chosen, name]) == 1:
                chosen.append(name)
        return np.isin(self.names, chosen)

    def tape(self, wanted: Any, seeded: bool = False, zeroed: bool = False) -> Tape:
        """Return it as a function of the coefficients and then the inputs."""
        places = (*np.asarray(wanted).tolist(),)
        return _tape(self.text, (*self.names, *self.inputs), places, seeded, zeroed)

    @np.errstate(all="ignore")
    def at(self, x: Any, points: Floats, wanted: Any = ()) -> tuple[Floats, Floats]:
        """Return the values at x, and the slopes in the `wanted` coefficients, for each point.

        x is inputs by rows, and `points` is any number of rows of coefficients. A slope that is not
        finite, as on a plateau that overflows, has the limit 0.
        """
        coef = points[0] if len(points) == 1 else points.T[:, :, None]  # numbers are quicker
        value, *slopes = self.tape(wanted)(*coef, *np.atleast_2d(x))
        value = value[None] if len(points) == 1 else value
        full = np.empty((len(slopes), *value.shape))
        for k, slope in enumerate(slopes):
            full[k] = slope
        if slopes and not np.isfinite(full.sum()):
            full[~np.isfinite(full)] = 0
        return value, full


@lru_cache(REMEMBERED)
def _plain(name: str, text: str, inputs: tuple[str, ...], positive: tuple[str, ...]) -> Law:
    return Law(name, text, inputs, dict.fromkeys(positive, (0.0, np.inf)))


@lru_cache(8 * REMEMBERED)
def _tape(text: str, names: tuple[str, ...], wanted: tuple[int, ...], *options: bool) -> Tape:
    return Tape(_parsed(text), names, [names[j] for j in wanted], *options)


@lru_cache(REMEMBERED)
def _inputs(given: str, text: str, columns: tuple[str, ...]) -> tuple[str, ...]:
    """Return the formula's name for each column. A single column may be called x."""
    used = {node.value for node in _parsed(text) if node.op == "name"}
    if len(columns) == 1 and "x" in used:
        return ("x",)
    if len(columns) == 1 and columns[0] not in used:
        raise InputError(f"The formula {given!r} has no x. Write it in x, as in 'a*x^b'.")
    if unused := [name for name in columns if name not in used]:
        raise InputError(
            f"The law {given!r} does not use {listed(unused)}. With several columns in `x`, give a "
            "formula that uses each by its name, which may hold only letters, digits and _."
        )
    if "x" in used - {*columns}:
        raise InputError(
            f"The formula has an x, and there are several columns: {listed(columns)}. Use each by "
            "its name."
        )
    return tuple(columns)


def _by_name(argument: str, given: Any, names: list[str]) -> Mapping[str, Any]:
    if given is not None and not isinstance(given, Mapping):
        raise InputError(f"`{argument}` must be a dict, by the coefficients' names: {names}.")
    for name in given or {}:
        if name not in names:
            raise InputError(f"In `{argument}`: {no_such('coefficient', str(name), names)}")
    return given or {}


def _ends(name: str, given: Any) -> tuple[float, float]:
    try:
        low, high = given
        low, high = float(-np.inf if low is None else low), float(np.inf if high is None else high)
    except (TypeError, ValueError):
        low = high = np.nan
    if not (low <= high and low < np.inf and high > -np.inf):
        raise InputError(
            f"`bounds` gives {given!r} for {name!r}. Give (lowest, highest), with None for no "
            "bound, or the same number twice to fix it."
        )
    return low, high


def _within(name: str, given: Any, ends: Mapping[str, tuple[float, float]]) -> float:
    low, high = ends.get(name, (-np.inf, np.inf))
    if not (isinstance(given, Real) and np.isfinite(float(given)) and low <= float(given) <= high):
        raise InputError(
            f"`start` gives {given!r} for {name!r}. Give a finite number from {low:g} to {high:g}."
        )
    return float(given)
