"""The columns that put rows in groups. They may be crossed, or nested in one another."""

import re
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np

from unbend.arrays import Floats
from unbend.columns.column import Column
from unbend.columns.labels import Label
from unbend.columns.table import Chunk, Table
from unbend.limits import MOST_GROUPS
from unbend.tables.source import Source
from unbend.tables.survey import Survey, Tally
from unbend.tables.variable import UNSEEN, Variable

Path = tuple[str, ...]  # a column of groups, after those of its parents


@dataclass(frozen=True)
class Grouping:
    """A nested group is labelled by its whole path, so wafer 1 of lot A is "A/1".

    The solver integrates out the "largest" grouping. One that was "found" is a predictor too.
    """

    variable: Variable  # named after its column, unless a predictor has that name
    path: Path
    role: Literal["largest", "other", "found"] = "other"

    @property
    def column(self) -> str:
        return self.path[-1]

    def encode(self, chunk: Chunk) -> Floats:
        if not {*self.path} <= chunk.columns.keys():
            return np.full(len(chunk), UNSEEN)
        return self.variable.encode(self.read(chunk))

    def tally(self, source: Source, survey: Survey | None) -> Tally:
        """The survey stops at fewer levels, and may have read them as numbers."""
        if survey and len(survey.sample) == survey.n_rows:
            return self.tally_of(survey.sample)
        screen = replace(source.screen, fences={})
        kinds = {k: v for k, v in source.kinds.items() if k in (*screen.needed, screen.weights)}
        narrow = Source(source.table, kinds | dict.fromkeys(self.path, "level"), screen)
        return narrow.total(self.tally_of)

    def tally_of(self, chunk: Chunk) -> Tally:
        return Tally.of(self.read(chunk), chunk.rows, None, MOST_GROUPS)

    def including(self, tally: Tally) -> Self:
        return replace(self, variable=self.variable.including(replace(tally, n_missing=0)))

    def read(self, chunk: Chunk) -> Column:
        columns = [chunk[name].as_kind("level", name) for name in self.path]
        if len(columns) == 1:
            return columns[0]
        codes, values = np.array([c.values for c in columns]), np.full(len(chunk), np.nan)
        whole = ~np.isnan(codes).any(axis=0)
        paths, values[whole] = np.unique(codes[:, whole].astype(int), return_inverse=True, axis=1)
        steps = ([step(c.labels[k]) for k in row] for c, row in zip(columns, paths, strict=True))
        return Column("level", values, tuple(map("/".join, zip(*steps, strict=True))))


def step(label: Label) -> str:
    """Spell a label as one step of a path. A slash of its own becomes one that looks the same."""
    return str(label).replace("/", "\N{DIVISION SLASH}")


def unstepped(text: str) -> Label:
    """Undo `step`."""
    text = text.replace("\N{DIVISION SLASH}", "/")
    return int(text) if re.fullmatch("0|-?[1-9][0-9]*", text) else text


def paths(groups: Any, table: Table) -> list[Path]:
    """Read the `groups` argument. It gives no paths if it is an array of each row's group."""
    are_names = isinstance(groups, list | tuple) and len(groups) < table.n_rows
    given = groups if are_names else [groups]
    if not all(isinstance(text, str) for text in given):
        return []
    nests = [[text] if text in table.names else text.split("/") for text in given]
    nests = [[name if name in table.names else name.strip() for name in nest] for nest in nests]
    by_column = {nest[k]: tuple(nest[: k + 1]) for nest in nests for k in range(len(nest))}
    table.require(by_column)
    return [*by_column.values()]
