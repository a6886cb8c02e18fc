"""A model's `optimize` and `invert`, and what they return."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from unbend.answers import optimum
from unbend.answers.optimum import Limit, Search
from unbend.answers.question import Question
from unbend.answers.reading_back import ReadBack, read_back
from unbend.answers.space import goal_of, limit_of
from unbend.arguments import tails
from unbend.arrays import Floats
from unbend.display.page import Page
from unbend.errors import InputError, warn
from unbend.fitting.model import FittedModel
from unbend.models.answers import Answering
from unbend.models.result import Result
from unbend.passes.threads import serial_blas
from unbend.summaries import decisions


class Optimum(Result):
    """The best settings that a model knows of.

    Attributes:
        settings: A value for each column.
        estimate: The mean, or the chance, there.
        lower, upper: The ends of its interval at `level`, which allows for its being the best of
            many.
        edges: The columns that stop at an end of their range.
        limits: For each limit, its response's estimate there, and the ends of that one's interval.
    """

    n_rows: int
    n_dropped: int
    warnings: list[str]
    remarks: list[str]

    def __init__(self, search: Search, point: Floats, ends: Floats, level: float) -> None:
        self._search, self._point, self.goal, self.level = search, point, search.goal, level
        self.n_rows, self.n_dropped, self.remarks = search.question.model.n_rows, 0, []
        table = search.space.table(point[None])
        self.settings = {name: values.tolist()[0] for name, values in table.items()}
        self.estimate, self.lower, self.upper = ends.tolist()
        self.edges = [
            name for name, edge in zip(table, optimum.on_edge(search, point), strict=True) if edge
        ]
        self.limits = [
            search.band(k.question, point[None], level)[:, 0].tolist() for k in search.limits
        ]
        self.warnings = [*decisions.cautions(search, point, self.estimate)]

    def _facts(self) -> dict[str, Any]:
        names = "goal", "settings", "estimate", "lower", "upper", "level", "edges", "limits"
        return {name: getattr(self, name) for name in names}

    @serial_blas()
    def page(self) -> Page:
        ends = self.estimate, self.lower, self.upper
        return decisions.optimum(
            self._search, self._point, ends, self.level, self.edges, self.warnings
        )


class Readings(Result):
    """One input, read back from each reading. For one reading, each attribute is one answer.

    Attributes:
        estimate: The value at which the reading is the median, or NaN where there is none.
        lower, upper: The ends of its interval at `level`.
        notes: Any of "beyond", "extrapolated", "ambiguous" and "unbounded".
    """

    n_rows: int
    n_dropped: int
    warnings: list[str]
    remarks: list[str]

    def __init__(self, found: ReadBack, target: str, level: float, alone: bool) -> None:
        self._found, self._target, self.level, variable = found, target, level, found.variable
        self.n_dropped, self.warnings, self.remarks = (
            int(np.isnan(found.readings).sum()),
            found.warnings,
            [],
        )
        self.n_rows = len(found.readings) - self.n_dropped
        ends = (
            np.where(np.isinf(found.ends), np.nan, found.ends)
            if variable.kind == "date"
            else found.ends
        )
        answers = [*map(variable.decode, ends), found.notes]
        self.estimate, self.lower, self.upper, self.notes = (k[0] if alone else k for k in answers)

    def _facts(self) -> dict[str, Any]:
        return {
            name: getattr(self, name) for name in ("estimate", "lower", "upper", "notes", "level")
        }

    def page(self) -> Page:
        return decisions.readings(self._found, self._target, self.level)


class Deciding(Answering):
    """The methods by which any model says what to set."""

    @serial_blas()
    def optimize(
        self,
        goal: str | float,
        *,
        bounds: Mapping[str, Any] | None = None,
        given: Mapping[str, Any] | None = None,
        limits: Sequence[tuple[Any, float | None, float | None]] = (),
        level: float = 0.95,
        of_class: Any = None,
    ) -> Optimum:
        """The settings at which the predicted mean is highest, lowest or nearest a value.

        For classes it is the chance of one, and for a lifetime the median.

        Args:
            goal: "max", "min" or the value to hit.
            bounds: For any column, (lowest, highest) or a list of values. By default the search
                keeps to the training data's ranges, and to combinations that they support.
            given: A value for each column that is fixed.
            limits: (model, lowest, highest) for other responses, with None for no limit.
            level: The probability that the interval holds the true mean at those settings.
            of_class: As for `effect`.

        Example:
            >>> import unbend
            >>> runs = {"heat": [20, 20, 50, 50, 80, 80] * 2, "stirred": [0] * 6 + [1] * 6}
            >>> runs["yield"] = [41, 42, 75, 74, 61, 60, 46, 47, 80, 79, 66, 65]
            >>> best = unbend.fit(runs, "yield").optimize("max")
            >>> round(best.settings["heat"]), best.settings["stirred"], round(best.estimate)
            (56, 1, 80)
        """
        tails(level)
        question, others = Question.of(self._model, of_class), [*map(_limit, _several(limits))]
        models = [question.model, *(limit.question.model for limit in others)]
        space, needs_support = optimum.space_of(models, bounds, given)
        point, rivals, search = optimum.best(
            Search(question, goal_of(goal), space, others, needs_support)
        )
        best = Optimum(search, point, optimum.interval(search, rivals, level), level)
        warn(best.warnings)
        return best

    @serial_blas()
    def invert(self, y: Any, *, column: str, given: Any = None, level: float = 0.95) -> Any:
        """From readings back to one column: where the median is y, and what could have given y.

        Args:
            y: One reading, or several.
            column: The name of the predictor to read back.
            given: A table of the other columns, with a row for each reading or one for all.
            level: The probability that an interval holds the true value.

        Example:
            >>> import numpy as np, unbend
            >>> rng = np.random.default_rng(0)
            >>> bar, heat = rng.uniform(0, 10, (2, 200))
            >>> volts = bar / 2 + heat / 10 + rng.normal(0, 0.01, 200)
            >>> sensor = unbend.fit({"bar": bar, "heat": heat}, volts)
            >>> print(f"{sensor.invert(2.5, column='bar', given={'heat': 5}).estimate:.1f}")
            4.0
        """
        found = read_back(self._model, y, column, given, level)
        return Readings(
            found,
            self._model.schema.target.name,
            level,
            np.ndim(y) == 0 and len(found.readings) == 1,
        )


def _several(limits: Any) -> list[Any]:
    if not isinstance(limits, list | tuple):
        raise InputError(f"`limits` is a list of (model, lowest, highest); it is {limits!r}.")
    return [limits] if limits and isinstance(limits[0], Deciding) else [*limits]


def _limit(given: Any) -> Limit:
    if not (isinstance(given, list | tuple) and len(given) == 3 and isinstance(given[0], Deciding)):
        raise InputError(
            "Each of `limits` is (model, lowest, highest), with a model from `fit` or `fit_curve`."
        )
    model: FittedModel = given[0]._model  # noqa: SLF001  (it is of this class)
    return Limit(Question.of(model, None), *limit_of(model.schema.target.name, *given[1:]))
