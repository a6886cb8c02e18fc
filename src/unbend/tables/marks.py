"""A target's cells such as <0.05 or >100, which are bounds and not values."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from unbend.columns.column import Column, Label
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
    """How to read one column that has such cells."""

    name: str
    decimal: str = "."

    def __call__(self, chunk: Chunk) -> Chunk:
        """With that column as numbers, and a column of bounds beside it."""
        if (column := chunk[self.name]).kind != "level":
            return chunk
        both = np.array([self.read(k) or (np.nan, 0) for k in column.labels]).reshape(-1, 2)
        values, sides = (Column("number", column.recode(each)) for each in both.T)
        return Chunk(chunk.rows, {**chunk.columns, self.name: values, BOUND: sides})

    def read(self, label: Label) -> tuple[float, float] | None:
        """A cell's number and its side; None if it has no number."""
        if not isinstance(label, str):
            return None if label is None or isinstance(label, bool) else (float(label), 0.0)
        if not (found := _CELL.fullmatch(label)):
            return None
        text, other = found[2], "," if self.decimal == "." else "."
        if other in text and not re.fullmatch(_THOUSANDS.format(other, self.decimal), text):
            return None
        try:
            return float(text.replace(other, "").replace(",", ".")), _SIDES[found[1] or ""]
        except ValueError:
            return None


@dataclass(frozen=True)
class Census:
    """What a column of text holds, read with each decimal mark. It merges."""

    bound: tuple[int, str] | None  # the first such cell, and its row
    strays: tuple[tuple[int, str] | None, ...]  # the first cell that each reading fails on
    doubtful: tuple[int, str] | None  # the first with a comma, such as 1,250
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
            return next(
                ((row, str(k)) for (row, k), on in zip(cells, wanted, strict=True) if on), None
            )

        numbers = [k for (_, k), each in zip(cells, either, strict=True) if each]
        return cls(
            first(each and each[1] for each in either),
            tuple(first(each is None for each in reading) for reading in (point, comma)),
            first("," in str(k) for _, k in cells),
            frozenset(numbers[:_FEWEST]),
        )

    def merge(self, later: "Census") -> "Census":
        strays = tuple(a or b for a, b in zip(self.strays, later.strays, strict=True))
        numbers = self.numbers if len(self.numbers) >= _FEWEST else self.numbers | later.numbers
        return Census(self.bound or later.bound, strays, self.doubtful or later.doubtful, numbers)

    def marks(self, name: str, place: Callable[[int], str], numeric: bool) -> Marks | None:
        """None if it is no column of measurements. `numeric` means that it must be one."""
        point, comma = self.strays
        row, text = max(point, comma) if point and comma else (0, "")
        if not (self.bound or _UNDETECTED.fullmatch(text)) or not (
            numeric or len(self.numbers) >= _FEWEST
        ):
            return None
        if text:
            raise InputError(
                f"The target {name!r} holds numbers, but {text!r} at {place(row)}. If that means "
                "under a limit, write the limit, as in <0.05. Leaving such rows out would bias "
                "the fit."
            )
        if self.doubtful and not (point or comma):
            row, text = self.doubtful
            raise InputError(
                f"The target {name!r} holds {text!r} at {place(row)}, whose comma could be a "
                "decimal or a thousands separator. Write its numbers without commas."
            )
        return Marks(name, "," if point else ".")
