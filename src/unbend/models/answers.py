"""What a model's `effect`, `profile` and `explain` do, and what they return."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

import numpy as np

from unbend.arguments import flag, tails, whole
from unbend.arrays import Encoded, Floats, Record
from unbend.display.page import Table, figures
from unbend.errors import InputError, counted, no_such, printable, warn
from unbend.gam.averages import Averages, Averaging, main_effect
from unbend.gam.question import Question
from unbend.gam.shares import Shares, Sharing
from unbend.models.result import jsonable
from unbend.passes.threads import serial_blas
from unbend.summaries.answers import sentence
from unbend.tables.applying import watched
from unbend.tables.table import Chunk
from unbend.tables.variable import Variable


@dataclass(frozen=True, repr=False)
class Change:
    """How much the prediction changes when one column goes from `start` to `end`.

    Attributes:
        estimate: The difference or, with `ratio`, the quotient.
        lower, upper: The ends of its interval at `level`.
    """

    estimate: float
    lower: float
    upper: float
    level: float
    ratio: bool
    column: str
    start: Any
    end: Any
    _sentence: str

    def to_dict(self) -> dict[str, Any]:
        """The attributes, as JSON's own types."""
        return dict(jsonable({k: own for k, own in asdict(self).items() if k != "_sentence"}))

    def __repr__(self) -> str:
        return printable(self._sentence)


@dataclass(frozen=True, repr=False, eq=False)
class Explanation:
    """Each row's prediction, as `baseline` plus a share for each column.

    Attributes:
        baseline: The prediction for the average row.
        terms: For each column, its share in each row.
    """

    baseline: float
    terms: Shares

    def to_dict(self) -> dict[str, Any]:
        """The attributes, as JSON's own types."""
        return dict(jsonable(asdict(self)))

    def __repr__(self) -> str:
        from unbend.display.text import table

        total = self.baseline + sum(self.terms.values(), np.zeros(1))
        each = [("(baseline)", 0 * total + self.baseline), *self.terms.items(), ("(sum)", total)]
        rows = [[name, *map(figures, own[:5])] for name, own in each]
        header = [counted(len(total), "row"), *map(str, range(len(rows[0]) - 1))]
        return table(Table(header, rows, range(1, len(header))))


def effect(
    question: Question, column: Any, ends: tuple[Any, Any], ratio: Any, data: Any, level: float
) -> Change:
    tails(level)
    (variable,) = main_effect(question.gam, column).term.variables
    at, averaging = np.array([_value(variable, end) for end in ends]), Averaging(question)
    found = _averages(averaging, variable.name, at, data)
    if flag("ratio", ratio) and not np.all(found.values > 0):
        raise InputError(
            f"A ratio needs a positive {question.name()}, and here it is "
            f"{figures(found.values.min())}. Leave `ratio` out."
        )
    change = averaging.change(found, averaging.reach(variable.name, level), ratio)
    told = sentence(question, variable, at, change, level, ratio=ratio)
    estimate, lower, upper = change.tolist()
    return Change(estimate, lower, upper, level, ratio, variable.name, *ends, told)


def profile(question: Question, column: Any, points: int, data: Any, level: float) -> Record:
    tails(level)
    term, averaging = main_effect(question.gam, column).term, Averaging(question)
    at = term.grid(whole("points", points, 2))[term.name]
    found = _averages(averaging, term.name, at, data)
    table = {term.name: term.variables[0].decode(at)}
    band = averaging.band(found, averaging.reach(term.name, level))
    for key, values in zip(("mean", "lower", "upper"), band, strict=True):
        table[key + "_" * (key in table)] = values
    return table


def explanations(question: Question, data: Any, quiet: bool = False) -> Iterator[Explanation]:
    """One for each chunk of rows."""
    schema, sharing = question.gam.schema, Sharing(question)
    source, task = schema.source(data), partial(_explained, sharing)
    if quiet:
        return source.map(lambda chunk: task(schema.encode(chunk), chunk))
    return watched(source, schema.variables, schema.encode, task, familiar=question.gam.familiar)


def _explained(sharing: Sharing, x: Encoded, chunk: Chunk) -> Explanation:
    return Explanation(sharing.baseline, sharing(x))


def _averages(averaging: Averaging, name: str, at: Floats, data: Any) -> Averages:
    with serial_blas():
        return averaging({name: at}) if data is None else averaging.over(data, {name: at})


def _value(variable: Variable, given: Any) -> float:
    name = variable.name
    if np.ndim(given):
        raise InputError(f"Give one value of {name!r} for each end. For many, use `profile`.")
    at = variable.read([given])
    if variable.unknown(at)[0]:
        if variable.labels:
            absent = no_such("level", str(given), map(str, variable.labels))
            raise InputError(f"In {name!r}: {absent}")
        raise InputError(f"{name!r} was never missing in the training rows. Give it a value.")
    if variable.outside(at)[0]:
        span = f"{variable.show(variable.low)} to {variable.show(variable.high)}"
        warn(
            [
                f"The value {variable.show(at[0])} of {name!r} is outside the range of the "
                f"training data ({span}). The effect is extrapolated, so trust it less."
            ]
        )
    return float(at[0])
