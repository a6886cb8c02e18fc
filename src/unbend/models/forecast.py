"""Predictions as the columns that `unbend predict` writes."""

from collections.abc import Iterator, Sequence
from typing import Any, Protocol

from unbend.arguments import probabilities, tails
from unbend.arrays import Bools
from unbend.predictive.student import Predictive
from unbend.tables.table import Table


class Forecasts(Protocol):
    @property
    def target(self) -> str: ...

    def forecasts(self, data: Any) -> Iterator[Predictive]:
        """The distribution for each chunk of rows."""


def forecast_columns(
    model: Forecasts,
    table: Table,
    level: float,
    quantiles: Sequence[float],
    outside: Bools | None,
    **options: Any,
) -> Iterator[dict[str, Any]]:
    wanted = {"median": 0.5, **dict(zip(("lower", "upper"), tails(level), strict=True))}
    wanted |= {f"q{100 * q:.10g}": q for q in probabilities(quantiles)}
    first = 0
    for predicted in model.forecasts(table, **options):
        found = zip(wanted, predicted.quantiles([*wanted.values()]).T, strict=True)
        columns: dict[str, Any] = {"mean": predicted.mean(), **dict(found)}
        if outside is not None:
            columns["outside"] = outside[first : (first := first + len(predicted))]
        yield {f"{model.target}_{name}": values for name, values in columns.items()}
