"""Predictions as the columns that `unbend predict` writes."""

from collections.abc import Iterator, Sequence
from typing import Any, Protocol

from unbend.arrays import Floats
from unbend.models.arguments import probabilities, tails
from unbend.models.distribution import Predictive
from unbend.tables.table import Table


class Forecasts(Protocol):
    @property
    def target(self) -> str: ...

    def _forecasts(self, data: Any) -> Iterator[Predictive]:
        """The distribution for each chunk of rows."""


def forecast_columns(
    model: Forecasts, table: Table, level: float, quantiles: Sequence[float], **options: Any
) -> Iterator[dict[str, Floats]]:
    wanted = {"median": 0.5, **dict(zip(("lower", "upper"), tails(level), strict=True))}
    wanted |= {f"q{100 * q:.10g}": q for q in probabilities(quantiles)}
    for predicted in model._forecasts(table, **options):
        found = zip(wanted, predicted.quantiles([*wanted.values()]).T, strict=True)
        columns = {"mean": predicted.mean(), **dict(found)}
        yield {f"{model.target}_{name}": values for name, values in columns.items()}
