"""A row's columns as the leaves of an export's expression trees.

A leaf holds its `Variable`. It is "missing", which is 1 or 0; "value", a number or days from 1970,
and 0 where missing; or "level", which is 1 more than the code, and 0 for an unseen level.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from unbend.arrays import Floats
from unbend.bases.building import (
    LOWEST,
    Cells,
    Lookup,
    Place,
    below,
    horner,
    modulo,
    placing,
    total,
)
from unbend.bases.expression import Node, node
from unbend.bases.spline import Spline
from unbend.columns import clock
from unbend.columns.column import Column
from unbend.errors import InputError
from unbend.tables import calendar
from unbend.tables.groupings import Grouping, step, unstepped
from unbend.tables.index import NEVER
from unbend.tables.schema import Schema
from unbend.tables.variable import Variable

_CLOCK_DAYS = 20 * 365  # on each side of the data, for which a zone's changes are listed


@dataclass(frozen=True, eq=False)
class Symbol:
    variable: Variable
    value: Node
    missing: Node
    levels: Lookup | None = None
    _pieces: dict[bytes, tuple[Lookup, Node, Place]] = field(default_factory=dict)

    @classmethod
    def of(cls, variable: Variable) -> Self:
        """Return the symbol of a column that is read from the row."""
        missing = Node("missing", value=variable)
        if variable.kind != "level":
            value = Node("value", value=variable)
            return cls(variable, _local(variable, value) if variable.periodic else value, missing)
        table = Lookup(variable.name, variable.labels, "level")
        gap = variable.labels.index(None) + 1 if None in variable.labels else 0
        level = below(0, missing, gap, Node("level", value=(variable, table)))
        return cls(variable, level, missing, table)

    @cached_property
    def unknown(self) -> Node:
        """An expression that is 1 where the value is unseen in training."""
        if self.variable.kind == "level":
            return below(self.value, 0.5)
        return node(0) if self.variable.has_missing else self.missing

    @property
    def outside(self) -> Node:
        """An expression that is above 0 where the value is unknown or beyond the range."""
        v = self.variable
        if v.kind == "level" or v.periodic or v.low > v.high:
            return self.unknown
        beyond = below(self.value, v.low - _slack(v)) + below(v.high + _slack(v), self.value)
        return below(0, self.missing, self.unknown, beyond)

    @cached_property
    def _levels(self) -> Lookup:
        return self.levels or Lookup(self.variable.name, self.variable.labels, "level")

    def by_level(self, name: str, values: Floats) -> Node:
        """Look up the row's level in `values`. A level that has no value gives 0."""
        padded = np.pad(values, (1, len(self.variable.labels) - len(values)))
        return Cells(self._levels, name, padded)(self.value)

    def curve(self, spline: Spline, name: str, slots: Floats) -> Node:
        """Express a spline as a cubic in u, the position within the row's piece."""
        table, row, u = self._piece(spline)
        _, _, start, cubics = spline.pieces
        four = np.pad(slots, (0, 3))[start[:, None] + np.arange(4)]
        return horner(table, name, np.einsum("kpf,kf->kp", cubics, four))(row, u)

    def _piece(self, spline: Spline) -> tuple[Lookup, Node, Place]:
        """Return the table of pieces, the row in it, and u. The last row is for missing values."""
        if (key := spline.knots.tobytes()) not in self._pieces:
            x, first = self.value, spline.knots[0]
            origin, scale, _, _ = spline.pieces
            x = first + modulo(x - first, np.ptp(spline.knots)) if spline.periodic else x
            table = Lookup(self.variable.name, np.r_[LOWEST, spline.knots], "from")
            row = below(0, self.missing, len(origin) - 1, Node("find", (x,), table))
            self._pieces[key] = table, row, placing(table, origin, scale)(row, x)
        return self._pieces[key]


class Symbols(dict[str, Symbol]):
    """The symbols, by the names under which their columns are encoded."""

    @classmethod
    def of(cls, schema: Schema) -> Self:
        x, index = cls((v.name, Symbol.of(v)) for v in schema.variables), schema.index
        if index.time and index.trend:
            time = x.setdefault(index.time.name, Symbol.of(index.time))
            x.setdefault(index.trend.name, Symbol(index.trend, time.value, time.missing))
            cycles, has_cycles = calendar.cycles(index.time), index.cycles or index.never
            local = _local(index.time, time.value) if has_cycles else time.value
            for v in index.cycles:
                place = cycles[v.name].expressed(local)
                place = below(0, time.missing, 0, place + 1) if v.labels else place
                x[v.name] = Symbol(v, place, time.missing)
            if any(index.never.values()):
                marks = total(cycles[k].is_among(local, parts) for k, parts in index.never.items())
                never = below(0, time.missing, 0, below(0, marks))
                x[NEVER] = Symbol(Variable(NEVER, "number"), never, time.missing)
        read = dict(x)
        for grouping in sorted(index.groupings, key=lambda grouping: len(grouping.path)):
            x[grouping.variable.name] = _of_groups(grouping, read)
        x.update({f"\0{name}": symbol for name, symbol in read.items()})  # so that each is `read`
        for key, name in schema.observation.sizes.items():
            x[key] = Symbol.of(Variable(name, "number"))
        return x

    def by_level(self, column: str | None, name: str, values: Floats) -> Node:
        """Look up a column's level in `values`. With no column, there is only the one value."""
        return self[column].by_level(name, values) if column else node(values[0])

    def having(self, name: str, value: Node) -> Self:
        return type(self)({**self, name: Symbol(Variable(name, "number"), value, node(0))})

    def read(self) -> list[Variable]:
        """Return the columns that are read from the row, each once."""
        columns: dict[str, Variable] = {}
        for symbol in self.values():
            columns.setdefault(symbol.missing.value.name, symbol.missing.value)
        return list(columns.values())

    def outside(self, names: list[str], more: Node | float = 0.0) -> Node:
        flags = total([*(self[name].outside for name in names), more])
        return Cells(Lookup("outside", range(2)), "is outside", [False, True])(below(0, flags))


def _local(time: Variable, days: Node) -> Node:
    """Express a time by the clock of its zone."""
    if time.zone is None:
        return days
    if not isinstance(time.zone, str):
        raise InputError(
            f"The cycles of {time.name!r} follow the offset from UTC that each row states, which "
            "an export cannot do. Give the times a named zone, such as Europe/Oslo, and fit again."
        )
    turns = clock.changes(time.zone, time.low - _CLOCK_DAYS, time.high + _CLOCK_DAYS)
    table = Lookup(f"{time.name} clock", np.r_[LOWEST, turns - 1e-8], "from")  # less for rounding
    ahead = clock.ahead(time.zone, np.r_[time.low - _CLOCK_DAYS, turns])
    return days + Cells(table, "days ahead of UTC", ahead + 1e-9)(Node("find", (days,), table))


def _of_groups(grouping: Grouping, read: dict[str, Symbol]) -> Symbol:
    """Return the symbol of a group's code. `read` holds each column's one symbol, and gains more.

    The code is looked up by a number that has a digit for each step of the group's path.
    """
    groups, is_nested = grouping.variable, len(grouping.path) > 1
    if not (is_nested or grouping.column in read):
        return read.setdefault(grouping.column, Symbol.of(replace(groups, name=grouping.column)))
    paths = (str(label).split("/") if is_nested else [step(label)] for label in groups.labels)
    key, keys = node(0), np.zeros(len(groups.labels))
    for name, texts in zip(grouping.path, zip(*paths, strict=True), strict=True):
        steps, digits = np.unique(texts, return_inverse=True)
        labels = tuple(map(unstepped, steps.tolist()))
        column = read.setdefault(name, Symbol.of(Variable(name, "level", labels)))
        key = key * (len(steps) + 1) + _digit(column, f"in {groups.name}", steps.tolist())
        keys = keys * (len(steps) + 1) + digits + 1
    return Symbol(groups, _place(groups.name, key, keys, 0.5), column.missing)


def _digit(column: Symbol, title: str, steps: list[str]) -> Node:
    """Express the place of a column's value among these, counted from 1, or else 0."""
    if (v := column.variable).kind == "level":
        places = {text: place for place, text in enumerate(steps, 1)}
        return column.by_level(title, np.array([places.get(step(k), 0.0) for k in v.labels], float))
    values = Column("level", np.arange(float(len(steps))), (*steps,)).as_kind(v.kind, v.name).values
    return below(0, column.missing, 0, _place(title, column.value, values, _slack(v)))


def _place(title: str, value: Node, keys: Floats, slack: float) -> Node:
    """Express the place of the key that is within `slack` of a value, from 1, or else 0."""
    order = np.argsort(keys)
    table = Lookup(title, np.r_[LOWEST, keys[order] - slack], "from")
    row = Node("find", (value,), table)
    end, place = (
        Cells(table, name, np.r_[0, column])(row)
        for name, column in [("to", keys[order] + slack), ("place", order + 1)]
    )
    return below(end, value, 0, place)


def _slack(v: Variable) -> float:
    """Return by how much an export's reading of a number or a date may be rounded."""
    return 1e-13 * max(abs(v.low), abs(v.high)) + (1e-9 if v.kind == "date" else 0)
