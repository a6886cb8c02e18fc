"""A model's `effect`, `profile` and `explain`, and what they return."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from unbend.answers.averages import Averages, Averaging, Axis
from unbend.answers.estimates import estimated
from unbend.answers.question import Question
from unbend.answers.shares import Shares, Sharing
from unbend.answers.simulation import simulated
from unbend.arguments import flag, tails, whole
from unbend.arrays import Encoded, Floats, Record
from unbend.columns.table import Chunk
from unbend.display.page import Table, figures
from unbend.errors import InputError, counted, no_such, printable, warn
from unbend.fitting.additive.model import AdditiveFit
from unbend.fitting.model import FittedModel
from unbend.limits import MOST_DRAWS
from unbend.models.result import jsonable
from unbend.passes.threads import serial_blas
from unbend.summaries.answers import sentence
from unbend.tables.applying import on_rows, watched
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
        return dict(jsonable({k: value for k, value in asdict(self).items() if k != "_sentence"}))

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
        shares = [("(baseline)", 0 * total + self.baseline), *self.terms.items(), ("(sum)", total)]
        rows = [[name, *map(figures, values[:5])] for name, values in shares]
        header = [counted(len(total), "row"), *map(str, range(len(rows[0]) - 1))]
        return table(Table(header, rows, range(1, len(header))))


@dataclass(frozen=True, repr=False, eq=False)
class Estimate:
    """Each row's mean, probability or quantile, and how well the data tell it.

    Attributes:
        estimate: One for each row.
        lower, upper: The ends of its interval at `level`.
    """

    estimate: Floats
    lower: Floats
    upper: Floats
    level: float

    def to_dict(self) -> dict[str, Any]:
        """The attributes, as JSON's own types."""
        return dict(jsonable(asdict(self)))

    def __repr__(self) -> str:
        from unbend.display.text import table

        first = np.array([self.estimate, self.lower, self.upper]).T[:10]
        header = [counted(len(self.estimate), "row"), "estimate", f"{self.level:.0%} from", "to"]
        rows = [[str(k), *map(figures, values)] for k, values in enumerate(first)]
        return table(Table(header, rows, range(1, 4)))


class Answering:
    """The methods by which any model answers in the target's units."""

    @property
    def _model(self) -> FittedModel:
        raise NotImplementedError

    def effect(
        self,
        column: str,
        start: Any,
        end: Any,
        *,
        ratio: bool = False,
        data: Any = None,
        level: float = 0.95,
        of_class: Any = None,
    ) -> Change:
        """mean(ŷ with the column at `end`) - mean(ŷ with it at `start`), in the target's units.

        ŷ is the predicted mean, the probability of a class, or a lifetime's median. The rows keep
        their other columns, so the effect takes in the column's pairs and its part in the spread.

        Args:
            column: The name of a predictor, of a column of groups, or of the time.
            start, end: Two of its values.
            ratio: Divide the two means, so that 1.12 is a rise of 12%.
            data: The rows to average over; by default, the training rows.
            level: The probability that the interval holds the true effect.
            of_class: The class whose probability it is about. Of two, the later by default.

        Example:
            >>> import numpy as np, unbend
            >>> rng = np.random.default_rng(0)
            >>> area = rng.uniform(40, 200, 500)
            >>> model = unbend.fit({"area": area}, 3000 * area * rng.lognormal(0, 0.1, 500))
            >>> round(model.effect("area", 100, 110).estimate, -4)
            30000.0
            >>> round(model.effect("area", 100, 110, ratio=True).estimate, 1)
            1.1
        """
        question = Question.of(self._model, of_class)
        return _effect(question, column, (start, end), ratio, data, level)

    def profile(
        self,
        column: str,
        *,
        points: int = 50,
        data: Any = None,
        level: float = 0.95,
        of_class: Any = None,
    ) -> dict[str, Any]:
        """mean(ŷ) at each value of a column, as a dict: the column, "mean", "lower" and "upper".

        Args:
            points: How many values of a number or a date. Levels are all listed.
            column, data, level, of_class: As for `effect`.

        Example:
            >>> import unbend
            >>> data = {"x": [1, 2, 3, 4, 5, 6, 7], "y": [2.1, 3.9, 6.0, 8.1, 9.9, 12.0, 14.1]}
            >>> unbend.fit(data, "y", response="identity").profile("x", points=3)["mean"].round()
            array([ 2.,  8., 14.])
        """
        return _profile(Question.of(self._model, of_class), column, points, data, level)


def _effect(
    question: Question, column: Any, ends: tuple[Any, Any], ratio: Any, data: Any, level: float
) -> Change:
    tails(level)
    variable = Axis.of(question.model, column).variable
    is_time, averaging = variable == question.model.schema.index.time, Averaging(question)
    at = np.array([_value(variable, end, is_time) for end in ends])
    averages = _averages(averaging, variable.name, at, data)
    if flag("ratio", ratio) and not np.all(averages.values > 0):
        raise InputError(
            f"A ratio needs a positive {question.name()}, and here it is "
            f"{figures(averages.values.min())}. Leave `ratio` out."
        )
    change = averaging.change(averages, averaging.critical_value(variable.name, level), ratio)
    said = sentence(question, variable, at, change, level, ratio=ratio)
    estimate, lower, upper = change.tolist()
    return Change(estimate, lower, upper, level, ratio, variable.name, *ends, said)


def _profile(question: Question, column: Any, points: int, data: Any, level: float) -> Record:
    tails(level)
    axis = Axis.of(question.model, column, whole("points", points, 2))
    averaging, name = Averaging(question), axis.variable.name
    t = averaging.critical_value(name, level)
    band = averaging.band(_averages(averaging, name, axis.grid, data), t)
    eta = question.model.eta[question.model.family.parts[0]]
    if (sides := eta.sides({name: axis.grid})) is not None:
        band[1:] = band[0] + t * np.sqrt(sides) * [[-1], [1]]  # a law in this column alone
    table = {name: axis.variable.decode(axis.grid)}
    for key, values in zip(("mean", "lower", "upper"), band, strict=True):
        table[f"{key}_" if key in table else key] = values
    return table


def estimate(
    model: AdditiveFit, data: Any, quantile: float | None, level: float, of_class: Any
) -> Estimate:
    tails(level)
    question = Question.of(model, of_class)
    if quantile is not None and question.classes:
        raise InputError(
            f"The target {model.schema.target.name!r} holds classes, so the estimate is of a "
            "probability. Leave `quantile` out."
        )
    if quantile is not None and not (isinstance(quantile, Real) and 0 < quantile < 1):
        raise InputError(
            f"`quantile` is one share between 0 and 1, such as 0.1; it is {quantile!r}."
        )
    question = replace(question, quantile=quantile, of_mean=True)
    task = partial(estimated, model, question, level)
    return Estimate(*on_rows(model.schema, data, task, 3, model.familiar), level)  # type: ignore[call-arg]


def simulation(model: AdditiveFit, data: Any, size: int, rng: Any) -> Any:
    source, size = model.schema.source(data), whole("size", size, 1)
    if size * source.table.n_rows > MOST_DRAWS:
        raise InputError(
            f"{size:,} draws of {counted(source.table.n_rows, 'row')} pass the limit of "
            f"{MOST_DRAWS:,} values. Draw fewer at a time."
        )
    # New groups get codes of their own, so that the rows of one share its effect.
    index = model.schema.index.with_groups_of(source)
    schema = replace(model.schema, index=index)
    chunks = [
        *watched(source, schema.variables, schema.encode, _unchanged, familiar=model.familiar)
    ]
    x = {name: np.concatenate([chunk[name] for chunk in chunks]) for name in chunks[0]}
    with serial_blas():
        draws = simulated(model, x, size, np.random.default_rng(rng))
    labels = model.schema.target.labels
    return np.array(labels)[draws.astype(np.int64)] if labels else draws


def _unchanged(x: Encoded, chunk: Chunk) -> Encoded:
    return x


def explanations(
    model: AdditiveFit, data: Any, of_class: Any, quiet: bool
) -> Iterator[Explanation]:
    """Yield one for each chunk of rows."""
    schema, sharing = model.schema, Sharing(model, Question.of(model, of_class))
    source, task = schema.source(data), partial(_explained, sharing)
    if quiet:
        return source.map(lambda chunk: task(schema.encode(chunk), chunk))
    return watched(source, schema.variables, schema.encode, task, familiar=model.familiar)


def _explained(sharing: Sharing, x: Encoded, chunk: Chunk) -> Explanation:
    return Explanation(sharing.baseline, sharing(x))


def _averages(averaging: Averaging, name: str, at: Floats, data: Any) -> Averages:
    with serial_blas():
        return averaging({name: at}) if data is None else averaging.over(data, {name: at})


def _value(variable: Variable, given: Any, is_time: bool) -> float:
    name = variable.name
    if np.ndim(given):
        raise InputError(f"Give one value of {name!r} for each end. For many, use `profile`.")
    at = variable.read([given])
    if variable.unknown(at)[0]:
        if variable.labels:
            absent = no_such("level", str(given), map(str, variable.labels))
            raise InputError(f"In {name!r}: {absent}")
        raise InputError(f"{name!r} was never missing in the training rows. Give it a value.")
    if variable.outside(at)[0] and not is_time:
        span = f"{variable.show(variable.low)} to {variable.show(variable.high)}"
        warn(
            [
                f"The value {variable.show(at[0])} of {name!r} is outside the range of the "
                f"training data ({span}). The effect is extrapolated, so trust it less."
            ]
        )
    return float(at[0])
