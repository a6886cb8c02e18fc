"""How a user's columns become the features of a linear model, at fitting and ever after."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from unbend.arrays import Floats
from unbend.errors import InputError, counted
from unbend.models.linear.record import Batch, Record
from unbend.tables.schema import Schema
from unbend.tables.source import refuse
from unbend.tables.sources import is_table, open_table
from unbend.tables.table import Chunk, Frame, Table
from unbend.tables.variable import UNSEEN, Variable


@dataclass(frozen=True)
class Inputs:
    """A number or date is one feature, and each level an indicator."""

    schema: Schema
    sigma: str | None = None  # the column that held it
    contrasts: tuple[str, ...] = ()  # the columns whose first level has no indicator

    def contrasted(self, intercept: bool, prior: bool) -> Self:
        """Least squares needs a baseline level, and two levels read best with one."""
        levels = [v for v in self.schema.variables if v.kind == "level"]
        levels = levels[not intercept :]  # the first such column stands in for the intercept
        chosen = (v.name for v in levels if len(v.labels) == 2 or (len(v.labels) > 2 and not prior))
        return replace(self, contrasts=(*chosen,))

    def levels(self, variable: Variable) -> range:
        return range(int(variable.name in self.contrasts), len(variable.labels))

    @cached_property
    def features(self) -> list[tuple[Variable, int | None]]:
        """Each feature's column, and its level if it has one."""
        return [
            (v, code)
            for v in self.schema.variables
            for code in (self.levels(v) if v.kind == "level" else [None])
        ]

    @property
    def names(self) -> list[str]:
        return [v.name if code is None else f"{v.name}={v.show(code)}" for v, code in self.features]

    @cached_property
    def plain(self) -> list[str] | None:
        """The columns' names, if all hold numbers, so that a row can skip the table's checks."""
        names = [v.name for v in self.schema.variables]
        if self.schema.array_width == len(names) and names != [f"x{j}" for j in range(len(names))]:
            return None  # a row comes in the array's order, which is not the features'
        return names if all(v.kind == "number" for v in self.schema.variables) else None

    def ranged(self, record: Record) -> list[Variable]:
        """The variables, with the ranges that the record has seen."""
        ends = zip(self.features, record.low, record.high, strict=True)
        found = {v.name: replace(v, low=low, high=high) for (v, _), low, high in ends}
        return [replace(v, has_missing=True) for v in found.values()]

    def table(self, data: Any) -> Table:
        """A table is matched by name. Bare values are matched by place."""
        variables = self.schema.variables
        if is_table(data) or self.schema.is_row(data):
            return self.schema.table(data)
        if len(variables) == 1 and np.ndim(data) < 2:
            return open_table({variables[0].name: data})
        rows = np.asarray(data, dtype=None if isinstance(data, np.ndarray) else object)
        table = open_table(np.atleast_2d(rows))
        if table.array_width == self.schema.array_width:
            return table
        if table.array_width != len(variables):
            raise InputError(
                f"The model takes {counted(len(variables), 'feature')}, and these rows have "
                f"{table.array_width}. Give rows by features."
            )
        assert isinstance(table, Frame)
        return open_table(dict(zip((v.name for v in variables), table.cells.values(), strict=True)))

    def expand(self, x: Mapping[str, Floats]) -> list[Floats]:
        """Encoded columns as features. A missing level is NaN, and a new one an even blend."""
        blends = {
            v.name: np.where(x[v.name] == UNSEEN, 1 / len(v.labels), 0 * x[v.name])
            for v in self.schema.variables
            if v.kind == "level"
        }
        return [
            x[v.name] if code is None else (x[v.name] == code) + blends[v.name]
            for v, code in self.features
        ]

    def unseen_variance(self, features: Sequence[Floats], slopes: Floats) -> Floats | float:
        """A new level may be as far from the blend as the known ones are."""
        total: Floats | float = 0.0
        for v in self.schema.variables:
            if (n_levels := len(v.labels)) > 1:
                own = [k for k, (column, _) in enumerate(self.features) if column is v]
                effects = np.pad(slopes[own], (n_levels - len(own), 0))
                total = total + (features[own[0]] % 1 > 0) * effects.var(ddof=1) * (
                    1 + 1 / n_levels
                )
        return total

    def encode(self, chunk: Chunk) -> dict[str, Floats]:
        x = self.schema.encode(chunk)
        for v in self.schema.variables:
            if v.kind == "level":
                x[v.name] = np.where(np.isnan(chunk[v.name].values), np.nan, x[v.name])
        return x

    def batch(
        self, roles: Mapping[str, str], sigma: float | None, strict: bool, chunk: Chunk
    ) -> Batch:
        """With `strict`, for an update, a row that cannot be used is refused."""
        x, y = self.encode(chunk), chunk[roles["target"]].values
        if strict:
            for name, values in [*x.items(), (roles["target"], y)]:
                fault = f"Column {name!r} is missing (NaN)"
                refuse(chunk, np.isnan(values), fault, "Fill it in, or leave the row out.")
            for v in self.schema.variables:
                if v.kind == "level":
                    fault = f"Column {v.name!r} has a level that the model has no coefficient for"
                    refuse(chunk, x[v.name] == UNSEEN, fault, "Fit again with all the rows.")
        weights = chunk[roles["weights"]].values if "weights" in roles else None
        return Batch(self.expand(x), y, weights, sigmas(chunk, roles.get("sigma"), sigma))


def sigmas(chunk: Chunk, column: str | None, otherwise: float | None) -> Floats | float:
    if column is None:
        assert otherwise is not None
        return otherwise
    values = chunk[column].values
    remedy = "It is the standard deviation of a reading: give a number above 0."
    refuse(chunk, ~(values > 0), f"The sigma in {column!r} is missing, 0 or negative", remedy)
    return values
