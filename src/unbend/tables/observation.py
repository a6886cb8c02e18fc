"""How the target was observed: out of how many trials, over what exposure, or only as a bound."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from unbend.arrays import Floats
from unbend.columns.column import Kind
from unbend.columns.labels import spelled
from unbend.columns.table import Chunk, Table
from unbend.errors import InputError, no_such
from unbend.tables.marks import BOUND, Census, Marks
from unbend.tables.source import Source, refuse

# They travel among a row's encoded columns, under names that no table has.
TRIALS, EXPOSURE, SIGMA = "\0trials", "\0exposure", "\0sigma"
SIGMA_X, CURVE = "\0sigma_x", "\0curve"
# With errors in x: how far a row moves to its foot on the curve, and what that adds to its sigma.
X_SHIFT, Y_SHIFT, X_NOISE = "\0x_shift", "\0y_shift", "\0x_noise"
_SIZES = {"trials": TRIALS, "exposure": EXPOSURE}
_FLAGS = "event", "below_limit"
ROLES = *_SIZES, *_FLAGS
TRUTH = {"true": 1, "yes": 1, "t": 1, "y": 1, "1": 1, "false": 0, "no": 0, "f": 0, "n": 0, "0": 0}


@dataclass(frozen=True)
class Observation:
    columns: Mapping[str, str] = field(default_factory=dict)  # by the argument that named each
    marked: bool = False  # whether the target had cells such as <0.05

    @property
    def censored(self) -> bool:
        return self.marked or any(role in self.columns for role in _FLAGS)

    @property
    def facts(self) -> frozenset[str]:
        """What a family must allow for: "trials", "exposure" or "censoring"."""
        sizes = frozenset(_SIZES.keys() & self.columns.keys())
        return sizes | {"censoring"} if self.censored else sizes

    @property
    def sizes(self) -> dict[str, str]:
        """The column of any trials or exposure, by its name among the encoded columns."""
        return {key: self.columns[role] for role, key in _SIZES.items() if role in self.columns}

    def kinds(self, table: Table, labelled: bool) -> dict[str, Kind]:
        """Return the columns to read. The censoring flags are needed only beside the target."""
        wanted = {k: role for role, k in self.columns.items() if labelled or role in _SIZES}
        for name, role in wanted.items():
            if name not in table.names:
                absent = no_such("column", name, table.names)
                raise InputError(
                    f"{absent} The model needs it as its `{role}`: add it to the data."
                )
        return {name: "number" if role in _SIZES else "level" for name, role in wanted.items()}

    def encode(self, chunk: Chunk) -> dict[str, Floats]:
        x = {}
        for role, name in self.columns.items():
            if role not in _SIZES or name not in chunk.columns:  # a curve may go without its trials
                continue
            x[_SIZES[role]] = size = chunk[name].values
            fault, remedy = f"The {role} {name!r} is negative or missing", "Give 0 or more."
            refuse(chunk, ~(size >= 0), fault, remedy)
            if role == "trials":
                fault = f"The trials {name!r} are not a whole number"
                refuse(chunk, size % 1 != 0, fault, "Correct it, or give it as `exposure`.")
        return x | ({BOUND: self._bounds(chunk)} if self.censored else {})

    def _bounds(self, chunk: Chunk) -> Floats:
        marks = chunk[BOUND].values if BOUND in chunk.columns else np.zeros(len(chunk))
        above = (marks > 0) | (self._flag(chunk, "event") == 0)
        below = (marks < 0) | (self._flag(chunk, "below_limit") == 1)
        fault = "The target is given as both a lower and an upper bound"
        refuse(chunk, above & below, fault, "Make it one of them, or leave the target empty.")
        return np.asarray(above.astype(float) - below)

    def _flag(self, chunk: Chunk, role: str) -> Floats:
        if (name := self.columns.get(role)) is None or name not in chunk.columns:
            return np.full(len(chunk), np.nan)
        column = chunk[name].as_kind("level", name)
        words = (str(spelled(str(label))).lower() for label in column.labels)
        flags = column.recode(TRUTH.get(word, -1) for word in words)
        fault = f"`{role}` names {name!r}, which is neither true nor false"
        refuse(chunk, flags < 0, fault, "Give it as true and false, yes and no, or 1 and 0.")
        return flags


def marks_in(table: Table, name: str, numeric: bool) -> Marks | None:
    """Return a reader for a target with cells such as <0.05, or None if it has none."""
    try:
        if table.kind(name) != "level":
            return None
    except InputError:  # a file's reader takes such a cell for a stray among numbers
        pass
    census = Source(table, {name: "level"}).total(partial(Census.of, name))
    return census.marks(name, table.place, numeric)
