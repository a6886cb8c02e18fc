"""The rows that an analysis can use, and passes over them."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice
from typing import TypeVar

import numpy as np

from unbend.arrays import Bools, Floats
from unbend.columns.column import Kind
from unbend.columns.reading import Reading, code_remarks
from unbend.columns.table import Chunk, Part, Table
from unbend.errors import InputError, listed
from unbend.passes.progress import announce
from unbend.passes.threads import Moments, merged
from unbend.tables.marks import Marks
from unbend.tables.survey import SAMPLE_ROWS, Survey, draw

Out = TypeVar("Out")
Fences = Mapping[str, tuple[float, float]]  # the least and the most that each column may be

_HEAD = 2048  # rows: enough to tell a correlation between neighbours to within 0.05

_MARKED = "In {!r}, a cell that starts with < is an upper bound, and one with > a lower bound."
_CROWDED = (
    "The numbers in {} have too many digits for a float, so close ones are read as the same. If "
    "they are identifiers, name them in --categorical. If not, subtract their offset."
)


class BadRowError(InputError):
    """A task raises this with a row, a fault and a remedy. `naming_rows` adds the row's place."""


def refuse(chunk: Chunk, bad: Bools, fault: str, remedy: str) -> None:
    if bad.any():
        raise BadRowError(int(chunk.rows[bad.argmax()]), fault, remedy)


@contextmanager
def naming_rows(table: Table) -> Iterator[None]:
    """Turn a BadRowError into the user's message."""
    try:
        yield
    except BadRowError as error:
        row, fault, remedy = error.args
        raise InputError(f"{fault} at {table.place(row)}. {remedy}") from None


@dataclass(frozen=True)
class Screen:
    """A filter on rows, which also refuses infinity and bad weights.

    It drops rows that have no weight, lack a `needed` value, pass the `fences`, or are `outliers`.
    """

    needed: tuple[str, ...] = ()
    weights: str | None = None
    fences: Fences = field(default_factory=dict)
    marks: Marks | None = None  # for a target whose cells may be bounds
    outliers: tuple[int, ...] = ()  # by their numbers in the table
    unit: float | None = None  # the weight that counts as one row, if the weights are relative

    def beyond(self, chunk: Chunk) -> Bools:
        beyond = np.isin(chunk.rows, self.outliers) if self.outliers else np.zeros(len(chunk), bool)
        for name, (low, high) in self.fences.items():
            beyond |= (chunk[name].values < low) | (chunk[name].values > high)
        return beyond

    def weights_of(self, chunk: Chunk) -> Floats | None:
        if self.weights is None:
            return None
        weights = chunk[self.weights].values
        return weights / self.unit if self.unit else weights

    def __call__(self, chunk: Chunk) -> Chunk:
        chunk = self.marks(chunk) if self.marks else chunk
        usable = ~self.beyond(chunk)
        for name, column in chunk.columns.items():
            values = column.values
            if np.inf in column.labels or -np.inf in column.labels:
                values = column.recode(k if isinstance(k, float) else 0 for k in column.labels)
            if np.isfinite(values).all():
                continue
            remedy = "Correct it, or leave it empty."
            refuse(chunk, np.isinf(values), f"Column {name!r} holds infinity", remedy)
            if name in self.needed:
                usable &= ~np.isnan(values)
        if (weights := self.weights_of(chunk)) is not None:
            fault = f"The weight in {self.weights!r} is negative or missing"
            refuse(chunk, usable & ~(weights >= 0), fault, "Give a weight of 0 or more.")
            usable &= weights > 0
        return chunk if usable.all() else chunk.take(usable)


@dataclass(frozen=True)
class Source:
    table: Table
    kinds: Mapping[str, Kind]
    screen: Screen = Screen()
    warnings: tuple[str, ...] = ()  # about which columns were taken

    def map(self, task: Callable[[Chunk], Out]) -> Iterator[Out]:
        """Yield the task's result for each chunk of usable rows."""
        self.table.require(self.kinds)
        yield from self._over(self.table.parts(self._stored), self.screen, task)

    def _over(
        self, parts: Iterable[Part], screen: Callable[[Chunk], Chunk], task: Callable[[Chunk], Out]
    ) -> Iterator[Out]:
        run = partial(_run, self.table.learned, screen, task)
        with naming_rows(self.table):
            for done, result in self.table.run(run, parts):
                announce("Working through the rows", done / max(self.table.n_rows, 1))
                yield result
            announce("Solving")

    def unscreened(self, task: Callable[[Chunk], Moments | None]) -> Moments | None:
        """Return the total of a task that reads the rows where they lie, or None if it cannot.

        The task stands in for the screen, so it must give None if any value is not finite.
        """
        self.table.require(self.kinds)
        plain = self.screen == Screen(self.screen.needed) and "level" not in self.kinds.values()
        if not plain or (parts := self.table.views(self.kinds)) is None:
            return None
        total: Moments | None = None
        for more in self._over(parts, copy, task):
            if more is None:
                return None
            total = more if total is None else total.merge(more)
        return total

    def head(self) -> Chunk:
        """Return the first few thousand usable rows."""
        self.table.require(self.kinds)
        parts = self.table.views(self._stored) or self.table.parts(self._stored)
        return Chunk.stack(self._over(islice(parts, 1), partial(_first, self.screen), copy))

    @property
    def _stored(self) -> Mapping[str, Kind]:
        """The kinds to ask the table for. The screen turns marked cells into numbers."""
        marks = self.screen.marks
        return {**self.kinds, marks.name: "level"} if marks else self.kinds

    def total(self, task: Callable[[Chunk], Moments]) -> Moments:
        return merged(self.map(task))

    def gathered(self, task: Callable[[Chunk], Chunk] = lambda chunk: chunk) -> Chunk:
        """Return all the usable rows at once, for a table that is known to be small."""
        return Chunk.stack(self.map(task))

    def survey(self, seed: int, most_levels: int, size: int | None = None) -> Survey:
        """Tally every column, and sample about `size` usable rows."""
        n_rows, size = self.table.n_rows, size or SAMPLE_ROWS
        task = partial(Survey.of, self.screen.weights_of, most_levels)
        survey = self.total(partial(task, draw(n_rows, size, seed)))
        if n_rows > size and 0 < survey.n_rows < 0.8 * n_rows:  # unusable rows thinned the sample
            survey = self.total(partial(task, draw(n_rows, size * n_rows // survey.n_rows, seed)))
        return survey

    @property
    def reading(self) -> Reading:
        reading, marks = self.table.reading(self._stored), self.screen.marks
        remarks, codes = [_MARKED.format(marks.name)] if marks else [], self.table.learned.codes
        return replace(
            reading, remarks=reading.remarks + remarks + code_remarks(codes), codes=codes
        )

    def notes(self, survey: Survey | None = None) -> list[str]:
        """Return warnings about how the rows were read."""
        notes = [*self.warnings, *self.table.notes(self._stored)]
        if survey is None:
            return notes
        if crowded := [k for k, tally in survey.tallies.items() if tally.is_crowded(survey.n_rows)]:
            notes.append(_CROWDED.format(listed(crowded)))
        return notes


def _first(screen: Screen, chunk: Chunk) -> Chunk:
    """Screen no more of the chunk than it takes to find the head."""
    size = _HEAD
    while len(usable := screen(chunk.take(slice(size)))) < _HEAD and size < len(chunk):
        size *= 4
    return usable.take(slice(_HEAD))


def _run(
    reading: Reading, screen: Callable[[Chunk], Chunk], task: Callable[[Chunk], Out], part: Part
) -> tuple[int, Out]:
    """Return how many of the table's rows are now done, and the task's result."""
    chunk = part()
    cleaned = {name: reading.cleaned(name, column) for name, column in chunk.columns.items()}
    return int(chunk.rows[-1:].sum()) + 1, task(screen(Chunk(chunk.rows, cleaned)))
