"""How a user's columns become the features of a curve or a linear model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from unbend.arrays import Floats
from unbend.columns.column import Kind
from unbend.columns.table import Chunk, Frame, Table
from unbend.errors import InputError, counted
from unbend.frames.rows import Rows
from unbend.limits import MOST_LEVELS
from unbend.tables.codes import surveyed
from unbend.tables.observation import (
    ROLES,
    SIGMA,
    SIGMA_X,
    X_NOISE,
    X_SHIFT,
    Y_SHIFT,
    Observation,
    marks_in,
)
from unbend.tables.schema import Schema
from unbend.tables.source import Screen, Source, refuse
from unbend.tables.sources import is_table, open_table
from unbend.tables.usable import unusable
from unbend.tables.variable import UNSEEN, Variable

Roles = Mapping[str, str]  # the column of the "target", and any of "weights" and "sigma"


@dataclass(frozen=True)
class Features:
    """A number or date is one feature, and each level an indicator."""

    schema: Schema
    sigma: str | None = None  # the column that held it
    contrasts: tuple[str, ...] = ()  # the columns whose first level has no indicator
    sigma_x: str | float | None = None  # the error in x: its column, or one size for all

    @classmethod
    def of(cls, source: Source, roles: Roles, variables: list[Variable]) -> Self:
        target = Variable(name := roles["target"], source.kinds[name])
        observation = Observation(
            {k: roles[k] for k in ROLES if k in roles}, bool(source.screen.marks)
        )
        about = roles.get("weights"), source.table.array_width, source.reading
        schema = Schema(target, (*variables,), *about, observation=observation)
        return cls(replace(schema, weight_unit=source.screen.unit), roles.get("sigma"))

    @property
    def target(self) -> str:
        return self.schema.target.name

    @property
    def roles(self) -> Roles:
        roles = {"target": self.target, "weights": self.schema.weights, "sigma": self.sigma}
        roles["sigma_x"] = self.sigma_x if isinstance(self.sigma_x, str) else None
        return {role: name for role, name in roles.items() if name is not None}

    def contrasted(self, intercept: bool, prior: bool) -> Self:
        """Least squares needs a baseline level, and two levels read best with one."""
        levels = [v for v in self.schema.variables if v.kind == "level"]
        levels = levels[not intercept :]  # the first such column stands in for the intercept
        chosen = (v.name for v in levels if len(v.labels) == 2 or (len(v.labels) > 2 and not prior))
        return replace(self, contrasts=(*chosen,))

    @cached_property
    def columns(self) -> list[tuple[Variable, int | None]]:
        """Each feature's column, and its level if it has one."""
        features: list[tuple[Variable, int | None]] = []
        for v in self.schema.variables:
            codes = range(v.name in self.contrasts, len(v.labels)) if v.kind == "level" else [None]
            features += [(v, code) for code in codes]
        return features

    @property
    def names(self) -> list[str]:
        return [v.name if code is None else f"{v.name}={v.show(code)}" for v, code in self.columns]

    @cached_property
    def plain(self) -> list[str] | None:
        """The columns' names, if all hold numbers, so that a row can skip the table's checks."""
        names = [v.name for v in self.schema.variables]
        if self.schema.array_width == len(names) and names != [f"x{j}" for j in range(len(names))]:
            return None  # a row comes in the array's order, which is not the features'
        return names if all(v.kind == "number" for v in self.schema.variables) else None

    def table(self, data: Any) -> Table:
        """A table is matched by name. Bare values are matched by place."""
        variables = self.schema.variables
        if is_table(data) or self.schema.is_row(data):
            return self.schema.table(data)
        if len(variables) == 1 and np.ndim(data) < 2:
            return self.schema.table({variables[0].name: data})
        rows = np.asanyarray(data, dtype=None if isinstance(data, np.ndarray) else object)
        table = open_table(np.atleast_2d(rows))
        if table.array_width == self.schema.array_width:
            return self.schema.table(table)
        if table.array_width != len(variables):
            raise InputError(
                f"The model takes {counted(len(variables), 'feature')}, and these rows have "
                f"{table.array_width}. Give rows by features."
            )
        assert isinstance(table, Frame)
        names = (v.name for v in variables)
        return self.schema.table(dict(zip(names, table.cells.values(), strict=True)))

    def expand(self, x: Mapping[str, Floats]) -> list[Floats]:
        """Turn encoded columns into features. A missing level is NaN; a new one is a blend."""
        blends = {
            v.name: np.where(x[v.name] == UNSEEN, 1 / len(v.labels), 0 * x[v.name])
            for v in self.schema.variables
            if v.kind == "level"
        }
        return [
            x[v.name] if code is None else (x[v.name] == code) + blends[v.name]
            for v, code in self.columns
        ]

    def collapse(self, features: Floats) -> dict[str, Floats]:
        """Turn the features of training rows back into encoded columns."""
        x = {v.name: np.zeros(features.shape[1]) for v in self.schema.variables}
        for (v, code), values in zip(self.columns, features, strict=False):
            x[v.name] += values * (1 if code is None else code)
        return x

    def unseen_variance(self, features: Sequence[Floats], slopes: Floats) -> Floats | float:
        """A new level may be as far from the blend as the known ones are."""
        total: Floats | float = 0.0
        for v in self.schema.variables:
            if (n_levels := len(v.labels)) > 1:
                places = [k for k, (column, _) in enumerate(self.columns) if column is v]
                effects = np.pad(slopes[places], (n_levels - len(places), 0))
                is_new = features[places[0]] % 1 > 0
                total = total + is_new * effects.var(ddof=1) * (1 + 1 / n_levels)
        return total

    def encode(self, chunk: Chunk) -> dict[str, Floats]:
        x = self.schema.encode(chunk)
        for v in self.schema.variables:
            if v.kind == "level":
                x[v.name] = np.where(np.isnan(chunk[v.name].values), np.nan, x[v.name])
        return x

    def rows(self, roles: Roles, strict: bool, chunk: Chunk, unit: float | None) -> Rows:
        """With `strict`, for an update, a row that cannot be used is refused."""
        x, target = self.encode(chunk), replace(self.schema.target, name=roles["target"])
        y = target.encode(chunk[target.name])
        if strict:
            for name, values in [*x.items(), (target.name, chunk[target.name].values)]:
                fault = f"Column {name!r} is missing (NaN)"
                refuse(chunk, np.isnan(values), fault, "Fill it in, or leave the row out.")
            for v in self.schema.variables:
                if v.kind == "level":
                    fault = f"Column {v.name!r} has a level that the model has no coefficient for"
                    refuse(chunk, x[v.name] == UNSEEN, fault, "Fit again with all the rows.")
        x |= {SIGMA: sigmas(chunk, roles["sigma"])} if "sigma" in roles else {}
        if self.sigma_x:
            x |= dict.fromkeys([X_SHIFT, Y_SHIFT, X_NOISE], np.zeros(len(y)))
            x[SIGMA_X] = sigmas_of_x(chunk, self.sigma_x)
        weights = Screen(weights=roles.get("weights"), unit=unit).weights_of(chunk)
        return Rows(chunk.rows, x, y, weights)


def training_source(
    table: Table, roles: Roles, kinds: Mapping[str, Kind], two_classes: bool = False
) -> Source:
    """Unless the target has `two_classes` it holds numbers, and its cells may be bounds."""
    target, observation = roles["target"], Observation({k: roles[k] for k in ROLES if k in roles})
    marks = None if two_classes else marks_in(table, target, False)
    observed = observation.kinds(table, True)
    wanted: dict[str, Kind] = {**kinds, **dict.fromkeys(roles.values(), "number"), **observed}
    wanted[target] = "level" if two_classes else "number"
    return Source(
        table, wanted, Screen((target, *kinds, *observed), roles.get("weights"), marks=marks)
    )


def usable_variables(
    table: Table, roles: Roles, kinds: Mapping[str, Kind]
) -> tuple[Table, list[Variable], list[str]]:
    """Return the table less any codes, the predictors, and a warning for each that is left out."""
    variables, notes = {name: Variable(name, kind) for name, kind in kinds.items()}, []
    if levels := [name for name, kind in kinds.items() if kind == "level"]:
        source = training_source(table, roles, dict.fromkeys(levels, "level"))
        source = replace(source, screen=replace(source.screen, needed=(roles["target"],)))
        source, survey = surveyed(source, 0, MOST_LEVELS)
        table = source.table
        for name in levels:
            tally = replace(survey.tallies[name], n_missing=0)
            fault = unusable(name, survey, survey.sample, source.screen, missing_counts=False)
            if fault == "is constant":  # kept, as a number is, so that an update cannot ignore it
                fault = None
            if fault := fault or ("has too many levels" if tally.levels is None else None):
                notes.append(f"Column {name!r} {fault}, so it is left out.")
                del variables[name]
            else:
                variables[name] = variables[name].including(tally)
    if not variables:
        raise InputError(f"There is no feature to use for {roles['target']!r}. {' '.join(notes)}")
    return table, list(variables.values()), notes


def sigmas(chunk: Chunk, column: str) -> Floats:
    values = chunk[column].values
    remedy = "It is the standard deviation of a reading: give a number above 0."
    refuse(chunk, ~(values > 0), f"The sigma in {column!r} is missing, 0 or negative", remedy)
    return values


def sigmas_of_x(chunk: Chunk, given: str | float) -> Floats:
    if not isinstance(given, str):
        return np.full(len(chunk), given)
    values, remedy = chunk[given].values, "Give a number, which is 0 where x is exact."
    refuse(chunk, ~(values >= 0), f"The error in {given!r} is missing or negative", remedy)
    return values
