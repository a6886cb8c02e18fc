"""A target's cells such as <0.05 or >100, which are bounds and not values."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import compress

import numpy as np

from unbend.columns.column import Column
from unbend.columns.labels import Label
from unbend.columns.table import Chunk
from unbend.errors import InputError

BOUND = "\0bound"  # +1 where the true value lies above the one given, -1 below, and 0 at it
_FEWEST = 8  # different cells: with fewer, cells such as 1, 2 and >2 are likelier to be classes
_SIDES = {"<": -1.0, "≤": -1.0, ">": 1.0, "≥": 1.0, "": 0.0}
_CELL = re.compile(r"\s*(?:([<>≤≥])=?)?\s*([-+]?(?:\d[\d.,]*|[.,]\d+)(?:[eE][-+]?\d+)?)\s*")
_UNDETECTED = re.compile(r"<.*|n\.?d\.?|not detected|bdl|bql|blq|lod|loq", re.IGNORECASE)
_THOUSANDS = r"[-+]?[1-9]\d{{0,2}}(?:[{0}]\d{{3}})+(?:[{1}]\d*)?"


@dataclass(frozen=True)
class Marks:
    """A reader of a column that has censored cells, such as <0.05."""

    name: str
    decimal: str = "."

    def __call__(self, chunk: Chunk) -> Chunk:
        """Return the chunk with that column as numbers, and a column of bounds beside it."""
        if (column := chunk[self.name]).kind != "level":
            return chunk
        cells = np.array([self.read(k) or (np.nan, 0) for k in column.labels]).reshape(-1, 2)
        values, sides = (Column("number", column.recode(numbers)) for numbers in cells.T)
        return Chunk(chunk.rows, {**chunk.columns, self.name: values, BOUND: sides})

    def read(self, label: Label) -> tuple[float, float] | None:
        """Return a cell's number and the side of its bound, or None if it has no number."""
        if not isinstance(label, str):
            return None if label is None or isinstance(label, bool) else (float(label), 0.0)
        if not (match := _CELL.fullmatch(label)):
            return None
        text, other = match[2], "," if self.decimal == "." else "."
        if other in text and not re.fullmatch(_THOUSANDS.format(other, self.decimal), text):
            return None
        try:
            return float(text.replace(other, "").replace(",", ".")), _SIDES[match[1] or ""]
        except ValueError:
            return None


@dataclass(frozen=True)
class Census:
    """A summary of a column of text, read once with a decimal point and once with a comma."""

    bound: tuple[int, str] | None  # the row and text of the first bound
    strays: tuple[tuple[int, str] | None, ...]  # the first cell that each reading fails on
    with_comma: tuple[int, str] | None  # the first cell with a comma, such as 1,250
    numbers: frozenset[Label]  # a few of the cells that hold one

    @classmethod
    def of(cls, name: str, chunk: Chunk) -> "Census":
        column = chunk[name]
        codes, firsts = np.unique(column.values, return_index=True)
        cells = sorted(
            (int(chunk.rows[at]), column.labels[int(k)])
            for k, at in zip(codes, firsts, strict=True)
            if k == k
        )
        point, comma = ([Marks(name, mark).read(k) for _, k in cells] for mark in ".,")
        either = [a or b for a, b in zip(point, comma, strict=True)]

        def first(wanted: Iterable[object]) -> tuple[int, str] | None:
            return next(((row, str(label)) for row, label in compress(cells, wanted)), None)

        numbers = [label for _, label in compress(cells, either)]
        return cls(
            first(parsed and parsed[1] for parsed in either),
            tuple(first(parsed is None for parsed in reading) for reading in (point, comma)),
            first("," in str(k) for _, k in cells),
            frozenset(numbers[:_FEWEST]),
        )

    def merge(self, later: "Census") -> "Census":
        strays = tuple(a or b for a, b in zip(self.strays, later.strays, strict=True))
        numbers = self.numbers if len(self.numbers) >= _FEWEST else self.numbers | later.numbers
        with_comma = self.with_comma or later.with_comma
        return Census(self.bound or later.bound, strays, with_comma, numbers)

    def marks(self, name: str, place: Callable[[int], str], numeric: bool) -> Marks | None:
        """Return None unless the cells are censored measurements. `numeric` rules out classes."""
        point, comma = self.strays
        row, text = max(point, comma) if point and comma else (0, "")
        is_censored = self.bound or _UNDETECTED.fullmatch(text)
        if not is_censored or not (numeric or len(self.numbers) >= _FEWEST):
            return None
        if text:
            raise InputError(
                f"The target {name!r} holds numbers, but {text!r} at {place(row)}. If that means "
                "under a limit, write the limit, as in <0.05. Leaving such rows out would bias "
                "the fit."
            )
        if self.with_comma and not (point or comma):
            row, text = self.with_comma
            raise InputError(
                f"The target {name!r} holds {text!r} at {place(row)}, whose comma could be a "
                "decimal or a thousands separator. Write its numbers without commas."
            )
        return Marks(name, "," if point else ".")
